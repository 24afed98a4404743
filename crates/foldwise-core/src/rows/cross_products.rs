//! The weighted Gram matrix of a tile's terms.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::{Shape, Tile};
use crate::kernels::{Panel, add_gram, add_scaled_inline, dispatch};

/// The weighted cross-products of a [`Tile`]'s columns. Sparse features are added by index, never densified.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CrossProducts {
    extra_count: usize,
    dense: Panel,
    /// A row per sparse feature, with its products with the dense columns.
    mixed: Panel,
    /// The packed, row-major lower triangle for the sparse features.
    sparse: Vec<f64>,
}

/// The index at which `row` starts in a packed lower triangle.
fn get_row_start(row: usize) -> usize {
    row * (row + 1) / 2
}

impl CrossProducts {
    /// The most features whose cross-products are formed. At this count one matrix takes 0.5 GB.
    pub const MAX_FEATURES: usize = 8192;

    /// Zeros, for tiles of this shape with `extra_count` extra columns.
    pub fn new(shape: Shape, extra_count: usize) -> Self {
        let dense_columns = 1 + shape.dense_count + extra_count;
        Self {
            extra_count,
            dense: Panel::zeros(dense_columns, dense_columns),
            mixed: Panel::zeros(shape.sparse_count, dense_columns),
            sparse: vec![0.0; get_row_start(shape.sparse_count)],
        }
    }

    /// The grain size of a pass that accumulates `matrix_count` matrices.
    pub fn grain(shape: Shape, matrix_count: usize) -> usize {
        let Shape { dense_count, stored_per_row, .. } = shape;
        let cost_per_row = 64 + dense_count * (dense_count + stored_per_row) / 16 + stored_per_row.pow(2);
        48 * matrix_count * shape.feature_count().pow(2) / cost_per_row
    }

    /// Adds a tile's rows, with optional `weights` of at least 0. Weights scale the tile, which must then be reloaded.
    pub fn add(&mut self, tile: &mut Tile<'_>, weights: Option<&[f64]>) {
        if let Some(weights) = weights {
            tile.dense.scale_rows(weights.iter().map(|weight| weight.sqrt()));
        }
        add_gram(&mut self.dense, &tile.dense);
        let Some(sparse) = tile.sparse() else { return };
        dispatch!(|_| for (tile_row, &row) in tile.row_indices.iter().enumerate() {
            let dense = tile.dense.row(tile_row);
            let (columns, values) = sparse.row(row as usize);
            let root_weight = dense[0];
            for (entry, (&column, &value)) in columns.iter().zip(values).enumerate() {
                add_scaled_inline(self.mixed.row_mut(column as usize), root_weight * value, dense);
                let sums = &mut self.sparse[get_row_start(column as usize)..];
                let weighted_value = root_weight * root_weight * value;
                for (&other_column, other_value) in columns[..=entry].iter().zip(values) {
                    sums[other_column as usize] += weighted_value * other_value;
                }
            }
        })
    }

    /// Adds the cross-products of other rows.
    pub fn merge(&mut self, other: &Self) {
        self.dense.add(&other.dense);
        self.mixed.add(&other.mixed);
        add_scaled_inline(&mut self.sparse, 1.0, &other.sparse);
    }

    /// Whether every value added was finite, and no square overflowed.
    pub fn is_finite(&self) -> bool {
        (0..self.dense.width()).all(|i| self.dense.row(i)[i].is_finite())
            && (0..self.mixed.rows()).all(|i| self.sparse[get_row_start(i) + i].is_finite())
    }

    /// The symmetric matrix over the constant, the dense features, the sparse features and the extra columns.
    pub fn to_matrix(&self) -> Mat<f64> {
        let first_sparse = self.dense.width() - self.extra_count;
        let sparse_count = self.mixed.rows();
        let size = self.dense.width() + sparse_count;
        let get_index = |column: usize| if column < first_sparse { column } else { column + sparse_count };
        let mut matrix = Mat::zeros(size, size);
        let mut set_symmetric = |i: usize, j: usize, value: f64| {
            matrix[(i, j)] = value;
            matrix[(j, i)] = value;
        };
        for i in 0..self.dense.width() {
            for (j, &value) in self.dense.row(i)[..=i].iter().enumerate() {
                set_symmetric(get_index(i), get_index(j), value);
            }
        }
        for i in 0..sparse_count {
            for (j, &value) in self.mixed.row(i).iter().enumerate() {
                set_symmetric(first_sparse + i, get_index(j), value);
            }
            for (j, &value) in self.sparse[get_row_start(i)..][..=i].iter().enumerate() {
                set_symmetric(first_sparse + i, first_sparse + j, value);
            }
        }
        matrix
    }
}
