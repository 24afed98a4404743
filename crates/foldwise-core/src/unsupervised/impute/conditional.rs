//! What a row's present cells say of its missing ones, under a normal distribution.

use std::ops::Range;

use faer::MatRef;
use serde::{Deserialize, Serialize};

use crate::kernels::{Panel, add_product, add_scaled_inline, dispatch};
use crate::linalg::Cholesky;
use crate::rows::{Matrix, Tile};

/// Past this size a blocked factorisation inverts faster than elimination.
const LARGEST_ELIMINATED: usize = 48;

/// A normal distribution over standardised features.
#[derive(Serialize, Deserialize)]
pub(super) struct Conditioner {
    pub means: Vec<f64>,
    /// One over each feature's deviation, or 0 for a constant.
    pub shrinks: Vec<f64>,
    pub precision: Panel,
}

/// A row's missing features, and their covariance given the present ones.
#[derive(Default)]
pub(super) struct Gaps {
    /// The consecutive rows that have just these gaps.
    pub rows: Range<usize>,
    pub columns: Vec<usize>,
    pub covariance: Vec<f64>,
}

impl Conditioner {
    /// Loads at most [`Tile::ROWS`] rows into `tile`, standardised and with each missing cell at its expected value.
    /// Hands `visit` each incomplete row's position, values and gaps.
    pub fn complete(&self, x: Matrix<'_>, tile: &mut Panel, mut visit: impl FnMut(usize, &mut [f64], &Gaps)) {
        let (width, mut gaps) = (x.feature_count(), Gaps::default());
        let mut raw = vec![0.0; x.row_count().min(Tile::MAX_ROWS) * width];
        x.copy_to(&mut raw);
        tile.set_rows(x.row_count());
        dispatch!(|_| for (row, raw) in raw.chunks_exact(width).enumerate() {
            for (((to, value), mean), shrink) in
                tile.row_mut(row).iter_mut().zip(raw).zip(&self.means).zip(&self.shrinks)
            {
                *to = if value.is_nan() { 0.0 } else { (value - mean) * shrink };
            }
        });
        let mut slopes = Panel::zeros(x.row_count(), self.precision.width());
        add_product(&mut slopes, tile.view().first_columns(width), &self.precision);
        for row in 0..x.row_count() {
            if row == gaps.rows.end {
                self.find_gaps(&raw[row * width..], row, &mut gaps);
            }
            let count = gaps.columns.len();
            if count == 0 {
                continue;
            }
            let (values, slopes) = (&mut tile.row_mut(row)[..width], slopes.row(row));
            for (&column, covariances) in gaps.columns.iter().zip(gaps.covariance.chunks_exact(count)) {
                values[column] =
                    -gaps.columns.iter().zip(covariances).map(|(&other, by)| slopes[other] * by).sum::<f64>();
            }
            visit(row, values, &gaps);
        }
    }

    /// Sets `gaps` to those of the first of `rows`, whose position is `first`.
    fn find_gaps(&self, rows: &[f64], first: usize, gaps: &mut Gaps) {
        let (row, later) = rows.split_at(self.means.len());
        gaps.columns.resize(row.len(), 0);
        let mut count = 0;
        for (column, value) in row.iter().enumerate() {
            gaps.columns[count] = column;
            count += usize::from(value.is_nan());
        }
        gaps.columns.truncate(count);
        let is_alike = |other: &&[f64]| count > 0 && other.iter().zip(row).all(|(a, b)| a.is_nan() == b.is_nan());
        gaps.rows = first..first + 1 + later.chunks_exact(row.len()).take_while(is_alike).count();
        gaps.covariance.clear();
        for &column in &gaps.columns {
            let precisions = self.precision.row(column);
            gaps.covariance.extend(gaps.columns.iter().map(|&other| precisions[other]));
        }
        invert(&mut gaps.covariance, count);
    }
}

/// Inverts a positive definite matrix in place.
pub(super) fn invert(matrix: &mut [f64], size: usize) {
    if size > LARGEST_ELIMINATED {
        let inverse = Cholesky::new(MatRef::from_column_major_slice(matrix, size, size).to_owned()).compute_inverse();
        return matrix
            .chunks_exact_mut(size)
            .enumerate()
            .for_each(|(j, to)| to.copy_from_slice(inverse.col_as_slice(j)));
    }
    for pivot in 0..size {
        let (above, rest) = matrix.split_at_mut(pivot * size);
        let (row, below) = rest.split_at_mut(size);
        let scale = std::mem::replace(&mut row[pivot], 1.0).recip();
        row.iter_mut().for_each(|value| *value *= scale);
        for other in above.chunks_exact_mut(size).chain(below.chunks_exact_mut(size)) {
            let multiple = std::mem::take(&mut other[pivot]);
            add_scaled_inline(other, -multiple, row);
        }
    }
}
