//! Compressed sparse rows (CSR).

use std::ops::Range;

use crate::kernels::{add_scaled_inline, add_scaled_vectors, dispatch};
use crate::{Error, Result};

/// A borrowed CSR matrix, in which each row's column indices ascend.
#[derive(Clone, Copy, Debug)]
pub struct Sparse<'a> {
    column_count: usize,
    row_starts: &'a [usize],
    columns: &'a [u32],
    values: &'a [f64],
}

impl<'a> Sparse<'a> {
    /// Row `i` holds the entries `row_starts[i]..row_starts[i + 1]` of `columns` and `values`.
    pub fn new(column_count: usize, row_starts: &'a [usize], columns: &'a [u32], values: &'a [f64]) -> Result<Self> {
        if columns.len() != values.len() || !dispatch!(|_| is_canonical(column_count, row_starts, columns)) {
            return Err(Error::Shape(format!(
                "X is not a valid CSR matrix: each row needs ascending column indices below {column_count}, and one \
                 value per index"
            )));
        }
        Ok(Self { column_count, row_starts, columns, values })
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.row_starts.len() - 1
    }

    /// The number of columns.
    pub fn column_count(&self) -> usize {
        self.column_count
    }

    /// The number of stored entries.
    pub fn entry_count(&self) -> usize {
        self.values().len()
    }

    /// The column indices and values of a row's stored entries.
    #[inline(always)]
    pub fn row(&self, row: usize) -> (&'a [u32], &'a [f64]) {
        let entries = self.row_starts[row]..self.row_starts[row + 1];
        (&self.columns[entries.clone()], &self.values[entries])
    }

    /// One value.
    pub fn get(&self, row: usize, column: usize) -> f64 {
        let (columns, values) = self.row(row);
        columns.binary_search(&(column as u32)).map_or(0.0, |entry| values[entry])
    }

    /// The stored values of all rows.
    pub fn values(&self) -> &'a [f64] {
        &self.values[self.row_starts[0]..self.row_starts[self.row_count()]]
    }

    /// Adds the rows at `row_indices` times `coefficients` to `products`. Both are row-major with `stride`, which is
    /// 1 or a multiple of 8.
    pub(crate) fn add_products(
        &self,
        row_indices: impl Iterator<Item = usize>,
        coefficients: &[f64],
        stride: usize,
        products: &mut [f64],
    ) {
        let rows = row_indices.map(|row| self.row(row)).zip(products.chunks_exact_mut(stride));
        if stride == 1 {
            for ((columns, values), product) in rows {
                let terms = columns.iter().zip(values).map(|(&column, value)| coefficients[column as usize] * value);
                product[0] += terms.sum::<f64>();
            }
            return;
        }
        dispatch!(|_| for (row, products) in rows {
            let mut first_output = 0;
            while first_output < stride {
                let products = &mut products[first_output..];
                let coefficients = &coefficients[first_output..];
                first_output += match stride - first_output {
                    32.. => add_row_product::<32>(row, coefficients, stride, products),
                    16.. => add_row_product::<16>(row, coefficients, stride, products),
                    _ => add_row_product::<8>(row, coefficients, stride, products),
                };
            }
        })
    }

    /// Adds the transpose of the rows at `row_indices` times `factors` to `sums`, with `stride` as in
    /// [`Self::add_products`].
    pub(crate) fn add_transposed_products(
        &self,
        row_indices: impl Iterator<Item = usize>,
        factors: &[f64],
        stride: usize,
        sums: &mut [f64],
    ) {
        let rows = row_indices.map(|row| self.row(row)).zip(factors.chunks_exact(stride));
        if stride == 1 {
            for ((columns, values), factor) in rows {
                for (&column, value) in columns.iter().zip(values) {
                    sums[column as usize] += value * factor[0];
                }
            }
            return;
        }
        dispatch!(|simd| for ((columns, values), factors) in rows {
            for (&column, &value) in columns.iter().zip(values) {
                add_scaled_vectors(simd, &mut sums[column as usize * stride..][..stride], value, factors);
            }
        })
    }

    /// The transpose of the rows at `row_indices`.
    pub fn transposed(&self, row_indices: &[u32]) -> OwnedSparse {
        let rows = row_indices.iter().map(|&row| self.row(row as usize));
        let mut row_starts = vec![0; self.column_count + 1];
        for (columns, _) in rows.clone() {
            for &column in columns {
                row_starts[column as usize + 1] += 1;
            }
        }
        for column in 0..self.column_count {
            row_starts[column + 1] += row_starts[column];
        }
        let mut next_entries = row_starts.clone();
        let mut columns = vec![0; row_starts[self.column_count]];
        let mut values = vec![0.0; columns.len()];
        for (new_column, (source_columns, source_values)) in (0..).zip(rows) {
            for (&new_row, &value) in source_columns.iter().zip(source_values) {
                let entry = &mut next_entries[new_row as usize];
                columns[*entry] = new_column;
                values[*entry] = value;
                *entry += 1;
            }
        }
        OwnedSparse { column_count: row_indices.len(), row_starts, columns, values }
    }

    /// A copy with only the columns at the ascending `column_indices`.
    pub(super) fn select_columns(&self, column_indices: &[usize]) -> OwnedSparse {
        let mut new_indices = vec![None; self.column_count];
        for (new_index, &column) in (0..).zip(column_indices) {
            new_indices[column] = Some(new_index);
        }
        let mut selected = OwnedSparse::new(column_indices.len(), 0);
        for (columns, values) in (0..self.row_count()).map(|row| self.row(row)) {
            for (&column, &value) in columns.iter().zip(values) {
                if let Some(new_index) = new_indices[column as usize] {
                    selected.push(new_index, value);
                }
            }
            selected.end_row();
        }
        selected
    }

    /// A range of the rows.
    pub fn slice(self, rows: Range<usize>) -> Self {
        Self { row_starts: &self.row_starts[rows.start..=rows.end], ..self }
    }
}

/// Adds a row times the first `COUNT` columns of `coefficients`, accumulating in registers. Returns `COUNT`.
#[inline(always)]
fn add_row_product<const COUNT: usize>(
    (columns, values): (&[u32], &[f64]),
    coefficients: &[f64],
    stride: usize,
    products: &mut [f64],
) -> usize {
    let mut sums = [0.0; COUNT];
    for (&column, &value) in columns.iter().zip(values) {
        add_scaled_inline(&mut sums, value, &coefficients[column as usize * stride..][..COUNT]);
    }
    add_scaled_inline(&mut products[..COUNT], 1.0, &sums);
    COUNT
}

/// Whether each row's column indices ascend and are below `column_count`. They ascend if every descent is at the
/// start of a row, and counting descents vectorises where a loop over rows would not.
#[inline(always)]
fn is_canonical(column_count: usize, row_starts: &[usize], columns: &[u32]) -> bool {
    let (Some(&first_entry), Some(&end)) = (row_starts.first(), row_starts.last()) else { return false };
    if !row_starts.array_windows().fold(true, |is_sorted, [start, next]| is_sorted & (start <= next)) {
        return false;
    }
    let Some(stored) = columns.get(first_entry..end) else { return false };
    let Some(mut max_column) = stored.last().copied() else { return true };
    let mut descent_count = 0;
    // Chunks let the inner loop count in 32 bits.
    for (chunk, successors) in stored.chunks(1 << 16).zip(stored[1..].chunks(1 << 16)) {
        let mut chunk_descents = 0u32;
        for (&column, &next) in chunk.iter().zip(successors) {
            chunk_descents += u32::from(next <= column);
            max_column = max_column.max(column);
        }
        descent_count += chunk_descents as usize;
    }
    for &[start, next] in row_starts.array_windows() {
        if start < next && start > first_entry {
            descent_count -= usize::from(columns[start] <= columns[start - 1]);
        }
    }
    descent_count == 0 && (max_column as usize) < column_count
}

/// A CSR matrix that is built row by row.
#[derive(Clone, Debug)]
pub struct OwnedSparse {
    column_count: usize,
    row_starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl OwnedSparse {
    /// A matrix with no rows, and capacity for `entry_capacity` entries.
    pub fn new(column_count: usize, entry_capacity: usize) -> Self {
        Self {
            column_count,
            row_starts: vec![0],
            columns: Vec::with_capacity(entry_capacity),
            values: Vec::with_capacity(entry_capacity),
        }
    }

    /// Appends an entry to the current row. `column` must be above that of the previous entry.
    #[inline(always)]
    pub fn push(&mut self, column: u32, value: f64) {
        self.columns.push(column);
        self.values.push(value);
    }

    /// Ends the current row.
    #[inline(always)]
    pub fn end_row(&mut self) {
        self.row_starts.push(self.columns.len());
    }

    /// Appends a whole row.
    pub fn push_row(&mut self, (columns, values): (&[u32], &[f64])) {
        self.columns.extend_from_slice(columns);
        self.values.extend_from_slice(values);
        self.end_row();
    }

    /// The completed rows, borrowed.
    pub fn view(&self) -> Sparse<'_> {
        let Self { column_count, row_starts, columns, values } = self;
        Sparse { column_count: *column_count, row_starts, columns, values }
    }
}
