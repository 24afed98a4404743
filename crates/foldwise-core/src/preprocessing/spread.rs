//! Each column's mean and variance. NaN is a missing value here.

use pulp::Simd;
use serde::{Deserialize, Serialize};

use crate::kernels::{Panel, Real, dispatch, sum};
use crate::rows::{Block, Pass, Rows, Shape, Tile};
use crate::{Error, Result};

/// The weight, mean and variance of the numbers in one column.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spread {
    weight: f64,
    /// The mean is `origin + offset`. Kept apart, they lose no digits of a column far from zero.
    origin: f64,
    offset: f64,
    squares: f64,
}

impl Spread {
    /// Numbers with this sum of weights, mean and variance.
    pub fn new(weight: f64, mean: f64, variance: f64) -> Self {
        Self { weight, origin: mean, offset: 0.0, squares: weight * variance }
    }

    /// The spread of every feature. Fails on infinity.
    pub fn of_columns(rows: &impl Rows) -> Result<Vec<Self>> {
        let (weight, mut columns) = rows.run(&ColumnSpreads)?;
        if weight == 0.0 {
            return Err(Error::NoRows);
        }
        for (spread, stored) in &mut columns[rows.shape().dense_count..] {
            spread.merge(Self::new(weight - *stored, 0.0, 0.0));
        }
        if columns.iter().any(|(spread, _)| !(spread.mean() + spread.squares).is_finite()) {
            return Err(Error::Overflow);
        }
        Ok(columns.into_iter().map(|(spread, _)| spread).collect())
    }

    /// Takes in more numbers.
    pub fn merge(&mut self, other: Self) {
        if self.weight == 0.0 {
            *self = other;
        } else if other.weight > 0.0 {
            let gap = (other.origin - self.origin) + (other.offset - self.offset);
            let share = other.weight / (self.weight + other.weight);
            self.squares += other.squares + gap * gap * self.weight * share;
            self.offset += gap * share;
            self.weight += other.weight;
        }
    }

    /// The sum of the weights.
    pub fn weight(self) -> f64 {
        self.weight
    }

    /// The weighted mean.
    pub fn mean(self) -> f64 {
        self.origin + self.offset
    }

    /// The variance, with the sum of the weights as divisor. It is exactly 0 for a constant column.
    pub fn variance(self) -> f64 {
        self.squares / self.weight
    }

    /// The standard deviation, or 1 for a column that varies by no more than its own rounding.
    pub fn scale(self) -> f64 {
        let deviation = self.variance().sqrt();
        if deviation <= f64::EPSILON * self.mean().abs() { 1.0 } else { deviation }
    }
}

/// The pass behind [`Spread::of_columns`].
#[derive(Serialize, Deserialize)]
#[doc(hidden)]
pub struct ColumnSpreads;

impl Pass for ColumnSpreads {
    const NAME: &'static str = "column spreads";
    /// The weight of all rows. For each column its spread and, if it is sparse, the weight of its stored entries.
    type Statistics = (f64, Vec<(Spread, f64)>);

    fn empty(&self, shape: Shape) -> Self::Statistics {
        (0.0, vec![Default::default(); shape.feature_count()])
    }

    fn add(&self, (total, columns): &mut Self::Statistics, block: Block<'_>) {
        let (dense, sparse) = columns.split_at_mut(block.x.dense_count());
        // A panel of one column would have no padding.
        let (zeros, mut tile) = (vec![0.0; dense.len()], Panel::zeros(0, dense.len().max(2)));
        for picks in block.find_active_rows().chunks(Tile::MAX_ROWS) {
            let weights: Vec<f64> = picks.iter().map(|&row| block.weight(row as usize)).collect();
            block.x.load(picks, &zeros, &mut tile, 0);
            dispatch!(|simd| merge_tile(simd, dense, &tile, &weights));
            *total += sum(&weights);
            let Some(entries) = block.x.sparse() else { continue };
            for (&row, &weight) in picks.iter().zip(&weights) {
                let (indices, values) = entries.row(row as usize);
                for (&column, &value) in indices.iter().zip(values) {
                    let (spread, stored) = &mut sparse[column as usize];
                    *stored += weight;
                    if !value.is_nan() {
                        spread.merge(Spread::new(weight, value, 0.0));
                    }
                }
            }
        }
    }

    fn merge(&self, (total, columns): &mut Self::Statistics, (later_total, later): Self::Statistics) {
        *total += later_total;
        for ((spread, stored), (later_spread, later_stored)) in columns.iter_mut().zip(later) {
            spread.merge(later_spread);
            *stored += later_stored;
        }
    }

    fn grain(&self, shape: Shape) -> usize {
        (16 * shape.feature_count() / shape.cells_per_row()).min(shape.row_count / 3)
    }
}

/// Reads the tile once for the means and again for the squares, so that nothing cancels.
#[inline(always)]
fn merge_tile<S: Simd>(simd: S, columns: &mut [(Spread, f64)], tile: &Panel, row_weights: &[f64]) {
    let (lanes, zero) = (f64::lanes::<S>(), simd.splat_f64s(0.0));
    for (index, columns) in columns.chunks_mut(lanes).enumerate() {
        let cells = f64::vectors::<S>(tile.padded()).0[index..].iter().step_by(tile.stride() / lanes).zip(row_weights);
        let (mut origins, mut weights, mut offsets, mut squares) = (zero, zero, zero, zero);
        for (&values, _) in cells.clone() {
            origins = simd.select_f64s(simd.equal_f64s(values, values), values, origins);
        }
        for (&values, &weight) in cells.clone() {
            let (known, weight) = (simd.equal_f64s(values, values), simd.splat_f64s(weight));
            weights = simd.add_f64s(weights, simd.select_f64s(known, weight, zero));
            let offset = simd.mul_f64s(weight, simd.sub_f64s(values, origins));
            offsets = simd.add_f64s(offsets, simd.select_f64s(known, offset, zero));
        }
        offsets = simd.div_f64s(offsets, simd.max_f64s(weights, simd.splat_f64s(f64::MIN_POSITIVE)));
        for (&values, &weight) in cells {
            let deviation = simd.sub_f64s(simd.sub_f64s(values, origins), offsets);
            let square = simd.mul_f64s(simd.mul_f64s(simd.splat_f64s(weight), deviation), deviation);
            squares = simd.add_f64s(squares, simd.select_f64s(simd.equal_f64s(values, values), square, zero));
        }
        let parts = [weights, origins, offsets, squares];
        let parts: &[f64] = bytemuck::cast_slice(&parts);
        for (lane, (spread, _)) in columns.iter_mut().enumerate() {
            let [weight, origin, offset, squares] = [0, 1, 2, 3].map(|part| parts[part * lanes + lane]);
            spread.merge(Spread { weight, origin, offset, squares });
        }
    }
}
