//! The parallel matrix product.

use faer::{Accum, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;

use crate::pool;

/// The columns of a product per task. It is fixed, so that the thread count changes no bit.
const COLUMNS_PER_TASK: usize = 128;

/// The product of two matrices.
pub fn matmul(left: MatRef<'_, f64>, right: MatRef<'_, f64>) -> Mat<f64> {
    let mut product = Mat::zeros(left.nrows(), right.ncols());
    let multiply = |(product, right): (MatMut<'_, f64>, MatRef<'_, f64>)| {
        faer::linalg::matmul::matmul(product, Accum::Replace, left, right, 1.0, Par::Seq)
    };
    if right.ncols() < 2 * COLUMNS_PER_TASK {
        multiply((product.as_mut(), right));
        return product;
    }
    let mut tasks = Vec::new();
    let mut remaining = product.as_mut();
    for first_column in (0..right.ncols()).step_by(COLUMNS_PER_TASK) {
        let column_count = COLUMNS_PER_TASK.min(remaining.ncols());
        let (columns, rest) = remaining.split_at_col_mut(column_count);
        tasks.push((columns, right.subcols(first_column, column_count)));
        remaining = rest;
    }
    pool::install(|| tasks.into_par_iter().for_each(multiply));
    product
}
