//! Consecutive rows with their targets, weights, offsets and folds.

use std::borrow::Cow;
use std::ops::Range;

use super::{Matrix, Memory, OwnedSparse, Shape, Split};
use crate::kernels::{Panel, sum};

/// Consecutive rows with their targets, weights, offsets and folds.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    /// The features.
    pub x: Matrix<'a>,
    /// The row-major targets, or empty for none. A class is given by its index.
    pub targets: &'a [f64],
    /// Each row's weight, or empty for weights of 1. A row of weight 0 is ignored, whatever its features.
    pub weights: &'a [f64],
    /// Terms added to the raw predictions: row-major with one per output, or empty for none.
    pub offsets: &'a [f64],
    /// Each row's fold, or empty for fold 0.
    pub folds: &'a [u16],
    /// The index of the first row among all rows of the driver.
    pub first_row: usize,
}

impl<'a> Block<'a> {
    /// Rows with features only.
    pub fn new(x: Matrix<'a>) -> Self {
        Self { x, targets: &[], weights: &[], offsets: &[], folds: &[], first_row: 0 }
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.x.row_count()
    }

    /// The dimensions of these rows.
    pub fn shape(&self) -> Shape {
        let divisor = self.row_count().max(1);
        Shape {
            row_count: self.row_count(),
            dense_count: self.x.dense_count(),
            sparse_count: self.x.feature_count() - self.x.dense_count(),
            stored_per_row: self.x.sparse().map_or(0, |sparse| sparse.entry_count().div_ceil(divisor)),
            target_count: self.targets.len() / divisor,
            offset_count: self.offsets.len() / divisor,
        }
    }

    /// A row's weight.
    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.get(row).copied().unwrap_or(1.0)
    }

    /// The weights of the rows at `row_indices`. It is empty if the block has no weights.
    #[inline(always)]
    pub fn iter_weights(&self, row_indices: &[u32]) -> impl Iterator<Item = f64> {
        let row_indices = if self.weights.is_empty() { &[] } else { row_indices };
        row_indices.iter().map(|&row| self.weights[row as usize])
    }

    /// The weights of the rows at `row_indices`, with 0 for each row outside `folds`.
    pub(crate) fn compute_fold_weights(&self, folds: &[u16], row_indices: &[u32]) -> Vec<f64> {
        let rows = row_indices.iter().map(|&row| row as usize);
        let includes_every_fold = folds.contains(&Split::EVERY_FOLD);
        if includes_every_fold || folds.is_empty() || self.folds.is_empty() {
            let is_included = includes_every_fold || folds.contains(&0);
            if is_included && !self.weights.is_empty() {
                return rows.map(|row| self.weights[row]).collect();
            }
            return vec![f64::from(is_included); row_indices.len()];
        }
        let mut indicators = vec![0.0; folds.iter().max().map_or(0, |&last| usize::from(last) + 1)];
        for &fold in folds {
            indicators[usize::from(fold)] = 1.0;
        }
        rows.map(|row| self.weight(row) * indicators.get(usize::from(self.folds[row])).unwrap_or(&0.0)).collect()
    }

    /// The sum of the weights.
    pub fn total_weight(&self) -> f64 {
        if self.weights.is_empty() { self.row_count() as f64 } else { sum(self.weights) }
    }

    /// A row's fold.
    #[inline(always)]
    pub fn fold(&self, row: usize) -> u16 {
        self.folds.get(row).copied().unwrap_or(0)
    }

    /// The indices of the rows with a positive weight.
    pub fn find_active_rows(&self) -> Vec<u32> {
        let rows = 0..self.row_count() as u32;
        if self.weights.is_empty() {
            rows.collect()
        } else {
            rows.filter(|&row| self.weights[row as usize] > 0.0).collect()
        }
    }

    /// The targets less their offsets, which is what least squares fits. Offsets that are not one per target belong
    /// to another objective, and are left out.
    pub(crate) fn compute_adjusted_targets(&self) -> Cow<'a, [f64]> {
        if self.offsets.len() != self.targets.len() {
            return self.targets.into();
        }
        self.targets.iter().zip(self.offsets).map(|(target, offset)| target - offset).collect()
    }

    /// These rows with no features.
    pub fn without_features(self) -> Self {
        Self { x: Matrix::row_major(&[], self.row_count(), 0), ..self }
    }

    /// A range of the rows.
    pub fn slice(self, rows: Range<usize>) -> Self {
        Self {
            targets: self.slice_values(self.targets, &rows),
            weights: self.slice_values(self.weights, &rows),
            offsets: self.slice_values(self.offsets, &rows),
            folds: self.slice_values(self.folds, &rows),
            first_row: self.first_row + rows.start,
            x: self.x.slice(rows),
        }
    }

    fn slice_values<T>(&self, values: &'a [T], rows: &Range<usize>) -> &'a [T] {
        let per_row = values.len() / self.row_count().max(1);
        &values[rows.start * per_row..rows.end * per_row]
    }

    /// A copy with only the features at the ascending indices `features`.
    pub fn select_features(&self, features: &[usize]) -> OwnedBlock {
        let dense_count = self.x.dense_count();
        let (dense_features, sparse_features) =
            features.split_at(features.partition_point(|&feature| feature < dense_count));
        let sparse_columns: Vec<usize> = sparse_features.iter().map(|feature| feature - dense_count).collect();
        let get_value = |row, index: usize| self.x.get(row, dense_features[index]);
        OwnedBlock {
            dense: Panel::from_fn(self.row_count(), dense_features.len(), get_value),
            sparse: self.x.sparse().map(|sparse| sparse.select_columns(&sparse_columns)),
            targets: self.targets.into(),
            weights: self.weights.into(),
            offsets: self.offsets.into(),
            folds: self.folds.into(),
        }
    }

    /// A copy of the rows at `row_indices`.
    pub fn gather(&self, row_indices: &[u32]) -> OwnedBlock {
        let shape = self.shape();
        let mut dense = Panel::zeros(row_indices.len(), shape.dense_count);
        self.x.load(row_indices, &vec![0.0; shape.dense_count], &mut dense, 0);
        let sparse = self.x.sparse().map(|source| {
            let mut gathered = OwnedSparse::new(shape.sparse_count, shape.stored_per_row * row_indices.len());
            for &row in row_indices {
                gathered.push_row(source.row(row as usize));
            }
            gathered
        });
        OwnedBlock {
            dense,
            sparse,
            targets: self.gather_values(self.targets, row_indices),
            weights: self.gather_values(self.weights, row_indices),
            offsets: self.gather_values(self.offsets, row_indices),
            folds: self.gather_values(self.folds, row_indices),
        }
    }

    fn gather_values<T: Copy>(&self, values: &[T], row_indices: &[u32]) -> Vec<T> {
        let per_row = values.len() / self.row_count().max(1);
        row_indices.iter().flat_map(|&row| &values[row as usize * per_row..][..per_row]).copied().collect()
    }
}

/// Rows that own their values, such as a sample or an encoded table. The fields are as in [`Block`].
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "see `Block`")]
pub struct OwnedBlock {
    pub dense: Panel,
    pub sparse: Option<OwnedSparse>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    pub offsets: Vec<f64>,
    pub folds: Vec<u16>,
}

impl OwnedBlock {
    /// These rows, borrowed.
    pub fn block(&self) -> Block<'_> {
        let dense = Matrix::from(self.dense.view());
        Block {
            x: self.sparse.as_ref().map_or(dense, |sparse| dense.with_sparse(sparse.view())),
            targets: &self.targets,
            weights: &self.weights,
            offsets: &self.offsets,
            folds: &self.folds,
            first_row: 0,
        }
    }

    /// These rows as a driver for learners.
    pub fn as_memory(&self) -> Memory<'_> {
        self.block().into()
    }
}
