//! Components of a table with fewer rows than columns, from the products of its rows.

use faer::Mat;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Components, Decomposition, FAINT, eigen, singular};
use crate::kernels::{Panel, add_gram, add_scaled, dot};
use crate::rows::{Block, CrossProducts, Pass, Rows, Shape, fold_in_order};
use crate::{Error, Result, Stop, pool};

/// How many columns are multiplied at once.
const CHUNK: usize = 256;
/// The rows are copied in full, sparse ones too, and this many cells take 16 GB.
const MOST_CELLS: usize = 1 << 31;

pub(super) fn decompose(rows: &impl Rows, components: Components) -> Result<Decomposition> {
    let (count, width) = (rows.shape().row_count, rows.shape().feature_count());
    if count > CrossProducts::MAX_FEATURES || count * width > MOST_CELLS {
        return Err(Error::TooWide {
            width,
            limit: if count > CrossProducts::MAX_FEATURES { CrossProducts::MAX_FEATURES } else { MOST_CELLS / count },
            method: "PCA without a number of components",
        });
    }
    let (mean, weight, centred) = centred_rows(rows)?;
    let centred = faer::MatRef::from_row_major_slice(&centred, count, width);
    let leaf = |chunks: std::ops::Range<usize>| {
        let mut sums = Panel::zeros(count, count);
        for first in chunks.map(|chunk| chunk * CHUNK) {
            pool::checkpoint()?;
            let mut columns = Panel::zeros(CHUNK.min(width - first), count);
            let part = centred.subcols(first, columns.rows());
            columns.as_faer_mut().copy_from(part.transpose());
            add_gram(&mut sums, &columns);
        }
        Ok::<_, Error>(sums)
    };
    let products = fold_in_order(width.div_ceil(CHUNK), 4, &leaf, &|earlier, later| earlier.add(&later))?;
    let total = products.as_faer().diagonal().column_vector().sum();
    let (mut squares, scores) = eigen(products.as_faer())?;
    let kept = components.count(&squares, weight, width);
    // Centring costs one dimension, so the last axis is any that is orthogonal to the others.
    let sound = kept.min(count - 1);
    let mut axes = Mat::zeros(width, kept);
    if squares[..sound].iter().all(|&square| square > FAINT * squares[0]) {
        let scores = Mat::from_fn(count, sound, |row, axis| scores[(row, axis)] / squares[axis].sqrt());
        let mut parts = Vec::new();
        pool::install(|| {
            let part = |first: usize| centred.subcols(first, CHUNK.min(width - first)).transpose() * &scores;
            (0..width).into_par_iter().step_by(CHUNK).map(part).collect_into_vec(&mut parts);
        });
        for (first, part) in (0..).step_by(CHUNK).zip(&parts) {
            axes.as_mut().submatrix_mut(first, 0, part.nrows(), sound).copy_from(part);
        }
        if sound < kept {
            complete(&mut axes);
        }
    } else {
        (squares, axes) = singular(centred)?;
        axes.truncate(width, kept);
    }
    squares[count - 1] = 0.0;
    Ok(Decomposition { mean, weight, total, squares, axes, stop: Stop::Converged { steps: 1 } })
}

/// The pass that brings back every row of positive weight, for a table that has few.
#[derive(Serialize, Deserialize)]
#[doc(hidden)]
pub struct AllRows;

impl Pass for AllRows {
    const NAME: &'static str = "all rows";
    /// Each row's features in turn, and its weight.
    type Statistics = (Vec<f64>, Vec<f64>);

    fn empty(&self, _: Shape) -> Self::Statistics {
        Default::default()
    }

    fn add(&self, (values, weights): &mut Self::Statistics, block: Block<'_>) {
        let (present, start) = (block.find_active_rows(), values.len());
        values.resize(start + present.len() * block.x.feature_count(), 0.0);
        for (row, values) in
            present.into_iter().map(|row| row as usize).zip(values[start..].chunks_exact_mut(block.x.feature_count()))
        {
            block.x.slice(row..row + 1).copy_to(values);
            weights.push(block.weight(row));
        }
    }

    fn merge(&self, (values, weights): &mut Self::Statistics, later: Self::Statistics) {
        values.extend(later.0);
        weights.extend(later.1);
    }

    fn grain(&self, shape: Shape) -> usize {
        shape.row_count
    }
}

/// The mean, the weight, and each row less the mean and times the root of its weight. Absent rows are zeros.
fn centred_rows(rows: &impl Rows) -> Result<(Vec<f64>, f64, Vec<f64>)> {
    let (count, width) = (rows.shape().row_count, rows.shape().feature_count());
    let (mut values, weights) = rows.run(&AllRows)?;
    if weights.is_empty() {
        return Err(Error::NoRows);
    }
    if !dot(&values, &values).is_finite() {
        return Err(rows.explain_not_finite());
    }
    values.resize(count * width, 0.0);
    let (present, weight) = (&mut values[..weights.len() * width], weights.iter().sum::<f64>());
    // Measured from the first row, the mean loses no digits and a constant column becomes exactly 0.
    let (mut mean, mut offset) = (present[..width].to_vec(), vec![0.0; width]);
    for (row, values) in present.chunks_exact_mut(width).enumerate() {
        add_scaled(values, -1.0, &mean);
        add_scaled(&mut offset, weights[row] / weight, values);
    }
    for (row, values) in present.chunks_exact_mut(width).enumerate() {
        let root = weights[row].sqrt();
        values.iter_mut().zip(&offset).for_each(|(value, offset)| *value = root * (*value - offset));
    }
    add_scaled(&mut mean, 1.0, &offset);
    Ok((mean, weight, values))
}

/// Makes the last column a unit vector orthogonal to the others, from the feature that they cover least.
fn complete(axes: &mut Mat<f64>) {
    let (width, last) = (axes.nrows(), axes.ncols() - 1);
    let mut covers = vec![0.0; width];
    for axis in 0..last {
        covers.iter_mut().zip(axes.col_as_slice(axis)).for_each(|(cover, loading)| *cover += loading * loading);
    }
    let feature = (0..width).min_by(|&a, &b| covers[a].total_cmp(&covers[b])).unwrap_or(0);
    let mut rest = vec![0.0; width];
    rest[feature] = 1.0;
    (0..last).for_each(|axis| add_scaled(&mut rest, -axes[(feature, axis)], axes.col_as_slice(axis)));
    add_scaled(axes.col_as_slice_mut(last), dot(&rest, &rest).sqrt().recip(), &rest);
}
