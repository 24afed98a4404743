//! A caller's numbers, read in place.

use std::ops::Range;

/// A borrowed matrix in either memory order.
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T = f64> {
    pub(crate) values: &'a [T],
    pub(crate) rows: usize,
    pub(crate) width: usize,
    pub(crate) row_step: usize,
    pub(crate) column_step: usize,
}

impl<'a, T: Copy> View<'a, T> {
    /// `rows` rows of `width` numbers, one after another. Panics unless that is the length of `values`.
    pub fn row_major(values: &'a [T], rows: usize, width: usize) -> Self {
        assert_eq!(values.len(), rows * width, "the shape must match the values");
        Self { values, rows, width, row_step: width, column_step: 1 }
    }

    /// `width` columns of `rows` numbers, one after another. Panics unless that is the length of `values`.
    pub fn column_major(values: &'a [T], rows: usize, width: usize) -> Self {
        Self::row_major(values, width, rows).transposed()
    }

    /// The same numbers with rows and columns exchanged.
    pub fn transposed(self) -> Self {
        Self { rows: self.width, width: self.rows, row_step: self.column_step, column_step: self.row_step, ..self }
    }

    /// Some consecutive rows.
    pub fn slice(self, rows: Range<usize>) -> Self {
        assert!(rows.end <= self.rows, "the rows must exist");
        Self { values: self.values.get(rows.start * self.row_step..).unwrap_or_default(), rows: rows.len(), ..self }
    }

    /// Whether a row's numbers stand apart, and so a column's together.
    pub fn is_column_major(&self) -> bool {
        self.column_step != 1
    }

    /// All the numbers, in as few consecutive runs as their layout allows.
    pub(crate) fn runs(self) -> impl Iterator<Item = &'a [T]> {
        let lines = if self.is_column_major() { self.transposed() } else { self };
        let (count, length) = if lines.row_step == lines.width || lines.width == 0 {
            (1, lines.rows * lines.width)
        } else {
            (lines.rows, lines.width)
        };
        (0..count).map(move |line| &lines.values[line * lines.row_step..][..length])
    }

    /// The first `width` columns.
    pub fn first_columns(self, width: usize) -> Self {
        Self { width: width.min(self.width), ..self }
    }

    /// One number.
    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> T {
        self.values[row * self.row_step + column * self.column_step]
    }
}
