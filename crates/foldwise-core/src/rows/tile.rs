//! A cache-resident copy of a few rows, in the one layout that linear learners multiply.

use faer::MatRef;

use super::{Matrix, Sparse};
use crate::kernels::{Panel, add_product, dispatch, dot};

/// Some rows of a block. A row's *terms* are the constant 1, its dense features less the origin, and its sparse
/// features. A panel of coefficients has a row per term, in that order, and a column per output.
pub struct Tile<'a> {
    x: Matrix<'a>,
    origin: &'a [f64],
    pub(super) row_indices: &'a [u32],
    /// The constant, the dense features, and then any extra columns.
    pub(super) dense: Panel,
}

impl<'a> Tile<'a> {
    /// The most rows to load at once.
    pub const MAX_ROWS: usize = 128;

    /// An empty tile for rows of `x`, with `extra_count` more dense columns for the caller to fill.
    pub fn new(x: Matrix<'a>, origin: &'a [f64], extra_count: usize) -> Self {
        let dense = Panel::zeros(x.row_count().min(Self::MAX_ROWS), 1 + x.dense_count() + extra_count);
        Self { x, origin, row_indices: &[], dense }
    }

    /// The panel of `feature_count` row-major `coefficients` per output, with the outputs' `intercepts`.
    pub(crate) fn build_coefficients(intercepts: &[f64], coefficients: &[f64], feature_count: usize) -> Panel {
        Panel::from_fn(1 + feature_count, intercepts.len(), |term, output| match term {
            0 => intercepts[output],
            _ => coefficients[output * feature_count + term - 1],
        })
    }

    /// The coefficients that give `(x - centres) * directions`, for a tile whose origin is the first `dense_count` of
    /// `centres`.
    pub fn build_centring_coefficients(centres: &[f64], dense_count: usize, directions: MatRef<'_, f64>) -> Panel {
        Panel::from_fn(1 + centres.len(), directions.ncols(), |term, column| match term {
            0 => -(dense_count..centres.len()).map(|i| centres[i] * directions[(i, column)]).sum::<f64>(),
            _ => directions[(term - 1, column)],
        })
    }

    /// Replaces the tile's rows with those at `row_indices`.
    pub fn load(&mut self, row_indices: &'a [u32]) {
        self.row_indices = row_indices;
        self.x.load(row_indices, self.origin, &mut self.dense, 1);
        let stride = self.dense.stride();
        for constant in self.dense.padded_mut().iter_mut().step_by(stride) {
            *constant = 1.0;
        }
    }

    /// A loaded row's extra columns.
    pub fn extra_columns_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.dense.row_mut(row)[1 + self.x.dense_count()..]
    }

    /// The sum of the squares of a loaded row's features.
    pub fn compute_squared_norm(&self, row: usize) -> f64 {
        let dense = &self.dense.row(row)[1..][..self.x.dense_count()];
        let stored = self.sparse().map_or(&[][..], |sparse| sparse.row(self.row_indices[row] as usize).1);
        dot(dense, dense) + dot(stored, stored)
    }

    pub(super) fn sparse(&self) -> Option<Sparse<'a>> {
        self.x.sparse()
    }

    fn iter_rows(&self) -> impl Iterator<Item = usize> {
        self.row_indices.iter().map(|&row| row as usize)
    }

    /// Sets `products` to these rows times `coefficients`. The tile must have no extra columns.
    pub fn multiply(&self, coefficients: &Panel, products: &mut Panel) {
        products.set_rows(self.row_indices.len());
        products.padded_mut().fill(0.0);
        add_product(products, self.dense.view(), coefficients);
        let Some(sparse) = self.sparse() else { return };
        let stride = coefficients.stride();
        let sparse_coefficients = &coefficients.padded()[self.dense.width() * stride..];
        sparse.add_products(self.iter_rows(), sparse_coefficients, stride, products.padded_mut());
    }

    /// Adds each term's weighted sum of squares to `sums`.
    pub fn add_squares(&self, weights: &[f64], sums: &mut [f64]) {
        let (dense_sums, sparse_sums) = sums.split_at_mut(self.dense.width());
        dispatch!(|_| for (tile_row, (row, weight)) in self.iter_rows().zip(weights).enumerate() {
            for (sum, value) in dense_sums.iter_mut().zip(self.dense.row(tile_row)) {
                *sum += weight * value * value;
            }
            let Some((columns, values)) = self.sparse().map(|sparse| sparse.row(row)) else { continue };
            for (&column, value) in columns.iter().zip(values) {
                sparse_sums[column as usize] += weight * value * value;
            }
        })
    }

    /// Adds the transpose of these rows times `factors` to `sums`, which is shaped like the coefficients. The tile
    /// must have no extra columns.
    pub fn add_transposed_product(&self, factors: &Panel, sums: &mut Panel) {
        add_product(sums, self.dense.view().transposed(), factors);
        let Some(sparse) = self.sparse() else { return };
        let stride = sums.stride();
        let sparse_sums = &mut sums.padded_mut()[self.dense.width() * stride..];
        sparse.add_transposed_products(self.iter_rows(), factors.padded(), stride, sparse_sums);
    }
}
