//! Borrowed features: dense columns of either precision and memory order, then sparse ones.

use std::ops::Range;

use super::{Sparse, map_finite};
use crate::kernels::{Lanes, Panel, Real, View, all_finite, dispatch, load_shifted};
use crate::{Error, Result};

/// The rows that are densified at a time on their way to another layout.
const COPY_TILE_ROWS: usize = 16;

/// Dense features in the caller's precision.
#[derive(Clone, Copy, Debug)]
pub enum Dense<'a> {
    /// Double precision.
    F64(View<'a, f64>),
    /// Single precision.
    F32(View<'a, f32>),
}

macro_rules! with_view {
    ($dense:expr, |$view:ident| $body:expr) => {
        match $dense {
            Dense::F64($view) => $body,
            Dense::F32($view) => $body,
        }
    };
}

/// A borrowed, immutable matrix of features.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    dense: Dense<'a>,
    sparse: Option<Sparse<'a>>,
}

impl<'a> From<View<'a, f64>> for Matrix<'a> {
    fn from(view: View<'a, f64>) -> Self {
        Self { dense: Dense::F64(view), sparse: None }
    }
}

impl<'a> From<View<'a, f32>> for Matrix<'a> {
    fn from(view: View<'a, f32>) -> Self {
        Self { dense: Dense::F32(view), sparse: None }
    }
}

impl<'a> From<Sparse<'a>> for Matrix<'a> {
    fn from(sparse: Sparse<'a>) -> Self {
        Self::row_major(&[], sparse.row_count(), 0).with_sparse(sparse)
    }
}

impl<'a> Matrix<'a> {
    /// A dense row-major matrix. Panics unless `values` has the length `row_count * feature_count`.
    pub fn row_major(values: &'a [f64], row_count: usize, feature_count: usize) -> Self {
        View::row_major(values, row_count, feature_count).into()
    }

    /// These dense features followed by `sparse`. Panics unless both have the same number of rows.
    pub fn with_sparse(self, sparse: Sparse<'a>) -> Self {
        assert_eq!(self.row_count(), sparse.row_count(), "dense and sparse features must have the same row count");
        Self { sparse: (sparse.column_count() > 0).then_some(sparse), ..self }
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        with_view!(self.dense, |view| view.rows)
    }

    /// The number of features.
    pub fn feature_count(&self) -> usize {
        self.dense_count() + self.sparse.map_or(0, |sparse| sparse.column_count())
    }

    /// The number of dense features, which come first.
    #[inline(always)]
    pub fn dense_count(&self) -> usize {
        with_view!(self.dense, |view| view.width)
    }

    /// The dense features.
    pub fn dense(&self) -> Dense<'a> {
        self.dense
    }

    /// The sparse features, if there are any.
    pub fn sparse(&self) -> Option<Sparse<'a>> {
        self.sparse
    }

    /// A range of the rows.
    pub fn slice(self, rows: Range<usize>) -> Self {
        let sparse = self.sparse.map(|sparse| sparse.slice(rows.clone()));
        Self { sparse, ..with_view!(self.dense, |view| Self::from(view.slice(rows))) }
    }

    /// One value. To read many, use [`Self::load`].
    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        match (self.dense, &self.sparse) {
            (_, Some(sparse)) if column >= self.dense_count() => sparse.get(row, column - self.dense_count()),
            (Dense::F64(view), _) => view.get(row, column),
            (Dense::F32(view), _) => view.get(row, column).into(),
        }
    }

    /// Copies the dense features of the rows at `row_indices`, less `origin`, into `panel` from `first_column` on.
    /// Kernels thus see one layout and precision, whatever the caller's.
    pub fn load<T: Real>(&self, row_indices: &[u32], origin: &[f64], panel: &mut Panel<T>, first_column: usize) {
        panel.set_rows(row_indices.len());
        with_view!(self.dense, |view| dispatch!(|_| load_shifted(view, row_indices, origin, panel, first_column)))
    }

    /// As [`Self::load`] for all features, with the sparse ones densified.
    pub(crate) fn load_densified(&self, row_indices: &[u32], origin: &[f64], panel: &mut Panel) {
        self.load(row_indices, origin, panel, 0);
        let Some(sparse) = self.sparse else { return };
        for (panel_row, &row) in row_indices.iter().enumerate() {
            let densified = &mut panel.row_mut(panel_row)[self.dense_count()..];
            for (value, shift) in densified.iter_mut().zip(&origin[self.dense_count()..]) {
                // Negation would turn a shift of 0 into -0.
                *value = 0.0 - shift;
            }
            let (columns, values) = sparse.row(row as usize);
            for (&column, value) in columns.iter().zip(values) {
                densified[column as usize] += value;
            }
        }
    }

    /// Replaces the rows of `lanes` with these, with the sparse features densified.
    pub(crate) fn load_lanes<T: Real>(&self, lanes: &mut Lanes<T>) {
        with_view!(self.dense, |view| lanes.load(view, self.feature_count()));
        let Some(sparse) = self.sparse else { return };
        let dense_count = self.dense_count();
        for row in 0..lanes.padded_rows() {
            let (columns, values) = sparse.row(row.min(sparse.row_count() - 1));
            for (&column, &value) in columns.iter().zip(values) {
                lanes.set(row, dense_count + column as usize, T::rounded(value));
            }
        }
    }

    /// Copies all rows to the row-major `values`, with the sparse features densified.
    pub fn copy_to(&self, values: &mut [f64]) {
        match (self.dense, self.sparse) {
            (Dense::F64(view), None) if view.column_step == 1 && view.row_step == view.width => {
                values.copy_from_slice(&view.values[..values.len()])
            }
            _ => self.copy_tiles(values, self.feature_count(), Panel::copy_to),
        }
    }

    /// Densifies the rows a tile at a time, and has `write` copy each tile to its rows of `values`.
    fn copy_tiles(&self, values: &mut [f64], row_stride: usize, mut write: impl FnMut(&Panel, &mut [f64])) {
        let zeros = vec![0.0; self.feature_count()];
        let mut tile = Panel::zeros(0, self.feature_count());
        let row_indices = Vec::from_iter(0..self.row_count() as u32);
        let tile_values = values.chunks_mut(COPY_TILE_ROWS * row_stride.max(1));
        for (row_indices, values) in row_indices.chunks(COPY_TILE_ROWS).zip(tile_values) {
            self.load_densified(row_indices, &zeros, &mut tile);
            write(&tile, values);
        }
    }

    /// The rows in tiles of `tile_rows`, each with the index of its first row.
    pub fn iter_tiles(self, tile_rows: usize) -> impl ExactSizeIterator<Item = (usize, Self)> {
        let row_count = self.row_count();
        (0..row_count).step_by(tile_rows).map(move |start| (start, self.slice(start..row_count.min(start + tile_rows))))
    }

    /// The dense features alone.
    pub fn without_sparse(self) -> Self {
        Self { sparse: None, ..self }
    }

    /// The error to report when a result computed from these rows is not finite.
    pub fn explain_not_finite(&self) -> Error {
        self.check_finite("X", |_| true).err().unwrap_or(Error::Overflow)
    }

    /// Fails at the first NaN or infinity in a row for which `is_checked` holds. The error calls the matrix `input`.
    pub fn check_finite(&self, input: &'static str, is_checked: impl Fn(usize) -> bool) -> Result<()> {
        self.check_cells(input, |row, value| !value.is_finite() && is_checked(row))
    }

    /// Fails at the first value for which `is_invalid(row, value)` holds.
    pub(crate) fn check_cells(&self, input: &'static str, is_invalid: impl Fn(usize, f64) -> bool) -> Result<()> {
        for row in 0..self.row_count() {
            let stored_columns = self.sparse.map_or(&[][..], |sparse| sparse.row(row).0);
            let sparse_columns = stored_columns.iter().map(|&column| self.dense_count() + column as usize);
            for column in (0..self.dense_count()).chain(sparse_columns) {
                let value = self.get(row, column);
                if is_invalid(row, value) {
                    return Err(Error::NotFinite { input, row, column, value });
                }
            }
        }
        Ok(())
    }

    /// Fails at the first NaN or infinity. The check is vectorised.
    pub fn check_all_finite(&self) -> Result<()> {
        let is_finite = with_view!(self.dense, |view| view.runs().all(all_finite))
            && self.sparse.is_none_or(|sparse| all_finite(sparse.values()));
        if is_finite { Ok(()) } else { Err(self.explain_not_finite()) }
    }

    /// A dense copy, for learners that need all rows at once. Fails on NaN or infinity.
    pub fn to_panel(&self) -> Result<Panel> {
        let mut panel = Panel::zeros(self.row_count(), self.feature_count());
        let stride = panel.stride();
        map_finite(*self, panel.padded_mut(), |x, _, values| {
            let mut is_finite = true;
            x.copy_tiles(values, stride, |tile, values| {
                values.copy_from_slice(tile.padded());
                is_finite &= all_finite(values);
            });
            is_finite
        })?;
        Ok(panel)
    }

    /// Fails unless there are `expected` features, as many as a model was fitted on.
    pub fn check_feature_count(&self, expected: usize) -> Result<()> {
        let actual = self.feature_count();
        if actual == expected {
            return Ok(());
        }
        Err(Error::Shape(format!("X has {actual} features, but the model is expecting {expected} features as input")))
    }
}
