//! A few components of a wide table, by the block Lanczos method: its Krylov space grows by one block per pass.

use std::convert::Infallible;
use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Decomposition, ROUGH, eigen};
use crate::kernels::{Panel, dot};
use crate::rows::{Block, Pass, Rows, Shape, Tile, fold_in_order};
use crate::{Limits, Result, Stop, pool, random};

/// The basis grows to this many blocks, and then starts again from its best two.
const MOST_BLOCKS: usize = 6;
/// Tall matrices are multiplied this many rows at a time, on all threads.
const CHUNK: usize = 1024;

/// A few more directions than wanted speed convergence. With the column for the means they fill whole vectors.
pub(super) fn block_size(count: usize) -> usize {
    (count + 5).next_multiple_of(8) - 1
}

pub(super) fn decompose(rows: &impl Rows, count: usize, limits: Limits, seed: u64) -> Result<Decomposition> {
    let origin = rows.origin()?.dense;
    let product = |directions: MatRef<'_, f64>| Product::of(rows, &origin, directions);
    pool::install(|| iterate(&product, rows.shape().feature_count(), count, limits, seed))
}

fn iterate(
    product: &(dyn Fn(MatRef<'_, f64>) -> Result<Product> + Sync),
    width: usize,
    count: usize,
    limits: Limits,
    seed: u64,
) -> Result<Decomposition> {
    let (size, mut random) = (block_size(count).min(width), random::generator(seed));
    let mut next = Mat::from_fn(width, size, |_, _| random.random::<f64>() - 0.5);
    // `projected` is the cross-products as seen in the basis.
    let (mut basis, mut projected) = (Mat::with_capacity(width, size * MOST_BLOCKS), Mat::new());
    basis.resize_with(width, 0, |_, _| 0.0);
    let (mut steps, mut gap) = (0, f64::INFINITY);
    loop {
        steps += 1;
        // The second round mends or drops the directions that were only rounding.
        next = orthogonal(next.as_ref(), |own, largest| (own.max(1e-14 * largest) + f64::MIN_POSITIVE).sqrt().recip())?;
        remove_span(next.as_mut(), basis.as_ref());
        next = orthogonal(next.as_ref(), |own, _| if own > 1e-6 { own.sqrt().recip() } else { 0.0 })?;
        let known = basis.ncols();
        basis.resize_with(width, known + size, |i, j| next[(i, j - known)]);
        let Product { images, mean, weight, total } = product(next.as_ref())?;
        next = images;
        let parts = remove_span(next.as_mut(), basis.as_ref());
        projected.resize_with(known + size, known + size, |i, j| if i >= known { parts[(j, i - known)] } else { 0.0 });
        let (squares, turns) = eigen(projected.as_ref())?;

        // Only the newest block's images leave the basis, so they hold all of each axis's residual.
        let newest = turns.submatrix(known, 0, size, count);
        let residuals = inner(next.as_ref(), next.as_ref()) * newest;
        let residual = |axis: usize| {
            let length = (newest.col(axis).transpose() * residuals.col(axis)).max(0.0).sqrt();
            length / (squares[axis] + 1e-9 * squares[0] + f64::MIN_POSITIVE)
        };
        let earlier_gap = gap;
        gap = (0..count).map(residual).fold(0.0, f64::max);
        let more_digits_are_cheap = limits.tolerance < ROUGH && (1e-8..3e-3 * earlier_gap).contains(&gap);
        if (gap <= limits.tolerance && !more_digits_are_cheap) || steps >= limits.max_iterations {
            let stop = if gap <= limits.tolerance { Stop::Converged { steps } } else { Stop::StepLimit { steps, gap } };
            let axes = times(basis.as_ref(), turns.subcols(0, count));
            return Ok(Decomposition { mean, weight, total, squares: squares[..count].to_vec(), axes, stop });
        }
        if basis.ncols() >= MOST_BLOCKS * size {
            let best = times(basis.as_ref(), turns.subcols(0, 2 * size));
            basis.truncate(width, 2 * size);
            basis.copy_from(best);
            projected = Mat::from_fn(2 * size, 2 * size, |i, j| if i == j { squares[i] } else { 0.0 });
        }
    }
}

/// `left' * right`.
fn inner(left: MatRef<'_, f64>, right: MatRef<'_, f64>) -> Mat<f64> {
    let leaf = |chunks: Range<usize>| {
        let (first, rows) = (chunks.start * CHUNK, left.nrows().min(chunks.end * CHUNK) - chunks.start * CHUNK);
        Ok::<_, Infallible>(left.subrows(first, rows).transpose() * right.subrows(first, rows))
    };
    let Ok(sum) = fold_in_order(left.nrows().div_ceil(CHUNK), 1, &leaf, &|earlier, later| *earlier += later);
    sum
}

/// Adds `factor * tall * small` to `sums`.
fn add_times(mut sums: MatMut<'_, f64>, factor: f64, tall: MatRef<'_, f64>, small: MatRef<'_, f64>) {
    let mut parts = Vec::new();
    for first in (0..tall.nrows()).step_by(CHUNK) {
        let rows = CHUNK.min(tall.nrows() - first);
        let (part, rest) = sums.split_at_row_mut(rows);
        parts.push((part, tall.subrows(first, rows)));
        sums = rest;
    }
    parts.into_par_iter().for_each(|(sums, tall)| matmul(sums, Accum::Add, tall, small, factor, Par::Seq));
}

fn times(tall: MatRef<'_, f64>, small: MatRef<'_, f64>) -> Mat<f64> {
    let mut product = Mat::zeros(tall.nrows(), small.ncols());
    add_times(product.as_mut(), 1.0, tall, small);
    product
}

/// Takes from `directions` their parts along `basis`, and returns those.
fn remove_span(directions: MatMut<'_, f64>, basis: MatRef<'_, f64>) -> Mat<f64> {
    let parts = inner(basis, directions.as_ref());
    add_times(directions, -1.0, basis, parts.as_ref());
    parts
}

/// Orthogonal columns with the span of `directions`, each times `scale` of its own and the largest squared length.
fn orthogonal(directions: MatRef<'_, f64>, scale: fn(f64, f64) -> f64) -> Result<Mat<f64>> {
    let (squares, turns) = eigen(inner(directions, directions).as_ref())?;
    let scales: Vec<f64> = squares.iter().map(|&square| scale(square, squares[0])).collect();
    let turns = Mat::from_fn(turns.nrows(), turns.ncols(), |i, j| turns[(i, j)] * scales[j]);
    Ok(times(directions, turns.as_ref()))
}

/// The centred cross-products times some directions.
struct Product {
    images: Mat<f64>,
    mean: Vec<f64>,
    weight: f64,
    total: f64,
}

impl Product {
    fn of(rows: &impl Rows, origin: &[f64], directions: MatRef<'_, f64>) -> Result<Self> {
        let (width, size) = directions.shape();
        // The last column picks out the constant term, and so adds up the rows themselves.
        let terms = Panel::from_fn(1 + width, size + 1, |term, column| match (term, column == size) {
            (0, true) => 1.0,
            (1.., false) => directions[(term - 1, column)],
            _ => 0.0,
        });
        let (sums, squares) = rows.run(&ScatterTimes { origin: origin.to_vec(), terms })?;
        if !squares.is_finite() {
            return Err(rows.explain_not_finite());
        }
        let weight = sums.row(0)[size];
        let offsets: Vec<f64> = (1..=width).map(|term| sums.row(term)[size] / weight).collect();
        let images = Mat::from_fn(width, size, |i, j| sums.row(1 + i)[j] - offsets[i] * sums.row(0)[j]);
        let mean = offsets.iter().enumerate().map(|(i, offset)| origin.get(i).unwrap_or(&0.0) + offset).collect();
        Ok(Self { images, mean, weight, total: (squares - weight * dot(&offsets, &offsets)).max(0.0) })
    }
}

/// The pass that multiplies some directions by the rows' cross-products, without forming those.
#[derive(Serialize, Deserialize)]
#[doc(hidden)]
pub struct ScatterTimes {
    origin: Vec<f64>,
    terms: Panel,
}

impl Pass for ScatterTimes {
    const NAME: &'static str = "scatter times";
    /// The product, and the weighted sum of squared distances from the origin.
    type Statistics = (Panel, f64);

    fn empty(&self, _: Shape) -> Self::Statistics {
        (Panel::zeros(self.terms.rows(), self.terms.width()), 0.0)
    }

    fn add(&self, (sums, squares): &mut Self::Statistics, block: Block<'_>) {
        let present = block.find_active_rows();
        let (mut tile, mut scores) = (Tile::new(block.x, &self.origin, 0), Panel::zeros(0, self.terms.width()));
        for picks in present.chunks(Tile::MAX_ROWS) {
            tile.load(picks);
            tile.multiply(&self.terms, &mut scores);
            scores.scale_rows(block.iter_weights(picks));
            for (row, &pick) in picks.iter().enumerate() {
                *squares += block.weight(pick as usize) * tile.compute_squared_norm(row);
            }
            tile.add_transposed_product(&scores, sums);
        }
    }

    fn merge(&self, (sums, squares): &mut Self::Statistics, later: Self::Statistics) {
        sums.add(&later.0);
        *squares += later.1;
    }

    fn grain(&self, shape: Shape) -> usize {
        (8 * shape.feature_count() / shape.cells_per_row()).max((shape.row_count / 4).min(512))
    }
}
