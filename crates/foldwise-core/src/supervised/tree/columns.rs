//! Reads one feature of some rows, from a matrix of any layout.

use crate::kernels::{Real, View};
use crate::rows::{Dense, Matrix};

/// Sets `values[i]` to `x[rows[i], feature]`.
pub(super) fn load_column(x: Matrix<'_>, feature: usize, rows: impl Iterator<Item = usize>, values: &mut [f64]) {
    match x.dense() {
        _ if feature >= x.dense_count() => {
            for (value, row) in values.iter_mut().zip(rows) {
                *value = x.get(row, feature);
            }
        }
        Dense::F64(view) => load_dense_column(view, feature, rows, values),
        Dense::F32(view) => load_dense_column(view, feature, rows, values),
    }
}

fn load_dense_column<T: Real>(
    view: View<'_, T>,
    feature: usize,
    rows: impl Iterator<Item = usize>,
    values: &mut [f64],
) {
    for (value, row) in values.iter_mut().zip(rows) {
        *value = view.get(row, feature).into();
    }
}
