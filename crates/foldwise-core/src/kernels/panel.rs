//! The matrix layout that kernels work in.

use std::mem::MaybeUninit;
use std::ops::Range;

use aligned_vec::{AVec, ConstAlign};
use faer::{MatMut, MatRef};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Real, View, dispatch};
use crate::pool;

const LINE_BYTES: usize = 64;

/// A small row-major matrix whose rows start on cache lines and are padded with zeros to whole vectors.
/// A single column is stored without padding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Panel<T = f64> {
    values: AVec<T, ConstAlign<LINE_BYTES>>,
    rows: usize,
    width: usize,
    stride: usize,
}

impl<T: Real> Panel<T> {
    /// A panel of zeros.
    pub fn zeros(rows: usize, width: usize) -> Self {
        let mut panel = Self::with_room(rows, width);
        panel.set_rows(rows);
        panel
    }

    /// Stacks `part(rows)` for runs of `part_rows` rows. They are made in parallel, and so is the first touch of the
    /// memory, which is the slower half of the work.
    #[allow(unsafe_code, reason = "zeroing the memory first would touch all of it on one thread")]
    pub fn stacked(rows: usize, width: usize, part_rows: usize, part: impl Fn(Range<usize>) -> Self + Sync) -> Self {
        let mut panel = Self::with_room(rows, width);
        let stride = panel.stride;
        // SAFETY: there is room for this many values, and `MaybeUninit` asks nothing of them.
        let room: &mut [MaybeUninit<T>] =
            unsafe { std::slice::from_raw_parts_mut(panel.values.as_mut_ptr().cast(), rows * stride) };
        pool::install(|| {
            room.par_chunks_mut(part_rows * stride).enumerate().for_each(|(index, room)| {
                let part = part(index * part_rows..index * part_rows + room.len() / stride);
                assert_eq!(part.padded().len(), room.len(), "a part must have the rows and the width asked for");
                room.iter_mut().zip(part.padded()).for_each(|(to, &value)| _ = to.write(value));
            })
        });
        // SAFETY: the parts have written every value.
        unsafe { panel.values.set_len(rows * stride) };
        Self { rows, ..panel }
    }

    /// No rows yet.
    fn with_room(rows: usize, width: usize) -> Self {
        let line = LINE_BYTES / size_of::<T>();
        let stride = match width.div_ceil(line) {
            _ if width <= 1 => 1,
            // Rows a multiple of eight lines apart would compete for a few sets of the cache.
            lines if lines % 8 == 0 => (lines + 1) * line,
            lines => lines * line,
        };
        let values = AVec::with_capacity(LINE_BYTES, rows * stride);
        #[cfg(target_os = "linux")]
        super::pages::prefer_huge(values.as_ptr(), rows * stride);
        Self { values, rows: 0, width, stride }
    }

    /// A panel of `cell(row, column)`.
    pub fn from_fn(rows: usize, width: usize, mut cell: impl FnMut(usize, usize) -> T) -> Self {
        let mut panel = Self::zeros(rows, width);
        for row in 0..rows {
            panel.row_mut(row).iter_mut().enumerate().for_each(|(column, value)| *value = cell(row, column));
        }
        panel
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns, without the padding.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// The distance from one row to the next in [`Self::padded`].
    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// Changes the number of rows. Rows that come back into use keep what they last held.
    pub fn set_rows(&mut self, rows: usize) {
        if self.values.len() < rows * self.stride {
            self.values.resize(rows * self.stride, T::default());
        }
        self.rows = rows;
    }

    /// One row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.stride..][..self.width]
    }

    /// One row, to change.
    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.stride..][..self.width]
    }

    /// All rows with their padding.
    #[inline(always)]
    pub fn padded(&self) -> &[T] {
        &self.values[..self.rows * self.stride]
    }

    /// All rows with their padding, to change.
    #[inline(always)]
    pub fn padded_mut(&mut self) -> &mut [T] {
        &mut self.values[..self.rows * self.stride]
    }

    /// Adds a panel of the same shape.
    pub fn add(&mut self, other: &Self) {
        self.padded_mut().iter_mut().zip(other.padded()).for_each(|(sum, &value)| *sum += value);
    }

    /// Multiplies each row by its factor.
    pub fn scale_rows(&mut self, factors: impl Iterator<Item = T>) {
        let stride = self.stride;
        dispatch!(|_| for (row, factor) in self.padded_mut().chunks_exact_mut(stride).zip(factors) {
            row.iter_mut().for_each(|value| *value = *value * factor);
        })
    }

    /// Copies the rows to `values`, one after another with no padding.
    pub fn copy_to(&self, values: &mut [T]) {
        if self.width == self.stride {
            return values.copy_from_slice(self.padded());
        }
        values.chunks_exact_mut(self.width).enumerate().for_each(|(row, to)| to.copy_from_slice(self.row(row)));
    }

    /// Copies a column to `values`.
    #[inline(always)]
    pub fn read_column(&self, column: usize, values: &mut [T]) {
        if self.stride == 1 {
            return values.copy_from_slice(self.padded());
        }
        values.iter_mut().zip(self.padded().chunks_exact(self.stride)).for_each(|(to, row)| *to = row[column]);
    }

    /// Copies `values` to a column.
    #[inline(always)]
    pub fn write_column(&mut self, column: usize, values: &[T]) {
        let stride = self.stride;
        if stride == 1 {
            return self.padded_mut().copy_from_slice(values);
        }
        self.padded_mut().chunks_exact_mut(stride).zip(values).for_each(|(row, &value)| row[column] = value);
    }

    /// The rows, one after another with no padding.
    pub fn to_vec(&self) -> Vec<T> {
        (0..self.rows).flat_map(|row| self.row(row)).copied().collect()
    }

    /// A copy of the picked rows.
    pub fn picked(&self, picks: &[usize]) -> Self {
        let mut picked = Self::zeros(picks.len(), self.width);
        picks.iter().enumerate().for_each(|(row, &pick)| picked.row_mut(row).copy_from_slice(self.row(pick)));
        picked
    }

    /// A copy with rows and columns exchanged.
    pub fn transposed(&self) -> Self {
        Self::from_fn(self.width, self.rows, |row, column| self.values[column * self.stride + row])
    }

    /// This panel as the left factor of a product.
    pub fn view(&self) -> View<'_, T> {
        View { values: self.padded(), rows: self.rows, width: self.width, row_step: self.stride, column_step: 1 }
    }

    /// This panel for faer.
    pub fn as_faer(&self) -> MatRef<'_, T> {
        MatRef::from_row_major_slice_with_stride(self.padded(), self.rows, self.width, self.stride)
    }

    /// This panel for faer to change.
    pub fn as_faer_mut(&mut self) -> MatMut<'_, T> {
        let (rows, width, stride) = (self.rows, self.width, self.stride);
        MatMut::from_column_major_slice_with_stride_mut(self.padded_mut(), width, rows, stride).transpose_mut()
    }
}
