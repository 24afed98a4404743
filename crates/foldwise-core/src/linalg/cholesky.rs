//! The Cholesky factorisation of a positive semidefinite matrix.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltRegularization, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::cholesky::llt::inverse::{inverse, inverse_scratch};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, Par};
use rayon::prelude::*;

use crate::kernels::{add_scaled, dot};
use crate::pool;

const DEFAULT_JITTER: f64 = 1e-12;
/// The columns of the factor's inverse per task.
const COLUMNS_PER_TASK: usize = 48;

/// A Cholesky factorisation that never fails. The matrix is equilibrated to a unit diagonal, and a jitter just above
/// rounding error lets a semidefinite one be factorised. A row and column with a zero diagonal are left out.
#[derive(Clone, Debug)]
pub struct Cholesky {
    lower: Mat<f64>,
    scales: Vec<f64>,
}

impl Cholesky {
    /// Factorises a symmetric matrix, of which only the lower triangle is read, with a jitter of 1e-12.
    pub fn new(matrix: Mat<f64>) -> Self {
        Self::with_jitter(matrix, DEFAULT_JITTER)
    }

    /// As [`Self::new`], to full precision, for a well-conditioned matrix.
    pub fn without_jitter(matrix: Mat<f64>) -> Self {
        Self::with_jitter(matrix, 0.0)
    }

    /// As [`Self::new`], with the diagonal multiplied by `1 + jitter`.
    pub fn with_jitter(mut matrix: Mat<f64>, jitter: f64) -> Self {
        let size = matrix.nrows();
        let diagonal = matrix.diagonal().column_vector().iter();
        let scales: Vec<f64> = diagonal.map(|&value| if value > 0.0 { value.sqrt().recip() } else { 0.0 }).collect();
        for (j, column_scale) in scales.iter().enumerate() {
            let column = &mut matrix.col_as_slice_mut(j)[j..];
            for (value, row_scale) in column.iter_mut().zip(&scales[j..]) {
                *value = *value * row_scale * column_scale;
            }
            column[0] = 1.0 + jitter;
        }
        let regularisation = LltRegularization {
            dynamic_regularization_delta: 1.0,
            dynamic_regularization_epsilon: 0.01 * DEFAULT_JITTER,
        };
        let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default()));
        let stack = MemStack::new(&mut scratch);
        if cholesky_in_place(matrix.as_mut(), regularisation, Par::Seq, stack, Default::default()).is_err() {
            // Only NaN or infinity causes this, and every solve must propagate it.
            matrix.fill(f64::NAN);
        }
        Self { lower: matrix, scales }
    }

    /// Multiplies `vector` by the inverse.
    pub fn solve(&self, vector: &mut [f64]) {
        self.apply_scales(vector);
        for j in 0..vector.len() {
            let column = &self.lower.col_as_slice(j)[j..];
            let (solved, unsolved) = vector.split_at_mut(j + 1);
            solved[j] /= column[0];
            add_scaled(unsolved, -solved[j], &column[1..]);
        }
        for j in (0..vector.len()).rev() {
            let column = &self.lower.col_as_slice(j)[j..];
            vector[j] = (vector[j] - dot(&column[1..], &vector[j + 1..])) / column[0];
        }
        self.apply_scales(vector);
    }

    fn apply_scales(&self, vector: &mut [f64]) {
        for (value, scale) in vector.iter_mut().zip(&self.scales) {
            *value *= scale;
        }
    }

    /// The smallest pivot of the equilibrated matrix: near 0 if a column nearly depends on earlier ones.
    pub(crate) fn find_min_pivot(&self) -> f64 {
        self.lower.diagonal().column_vector().iter().map(|value| value * value).fold(1.0, f64::min)
    }

    /// The inverse.
    pub fn compute_inverse(&self) -> Mat<f64> {
        let size = self.scales.len();
        let mut result = Mat::zeros(size, size);
        let mut scratch = MemBuffer::new(inverse_scratch::<f64>(size, Par::Seq));
        inverse(result.as_mut(), self.lower.as_ref(), Par::Seq, MemStack::new(&mut scratch));
        for j in 0..size {
            for i in j..size {
                result[(i, j)] *= self.scales[i] * self.scales[j];
                result[(j, i)] = result[(i, j)];
            }
        }
        result
    }

    /// The diagonal of the inverse, at half the cost of [`Self::compute_inverse`].
    pub fn compute_inverse_diagonal(&self) -> Vec<f64> {
        // Each value is the squared norm of a column of the factor's inverse, which is lower triangular.
        let compute_range = |(task, scales): (usize, &[f64])| {
            let first = task * COLUMNS_PER_TASK;
            let size = self.scales.len() - first;
            let mut columns = Mat::identity(size, scales.len());
            solve_lower_triangular_in_place(self.lower.submatrix(first, first, size, size), columns.as_mut(), Par::Seq);
            let compute_squared_norm = |(index, scale): (usize, &f64)| {
                scale * scale * dot(columns.col_as_slice(index), columns.col_as_slice(index))
            };
            scales.iter().enumerate().map(compute_squared_norm).collect::<Vec<f64>>()
        };
        if self.scales.len() <= 2 * COLUMNS_PER_TASK {
            return self.scales.chunks(COLUMNS_PER_TASK).enumerate().flat_map(compute_range).collect();
        }
        let tasks = self.scales.par_chunks(COLUMNS_PER_TASK).with_max_len(1).enumerate();
        pool::install(|| tasks.flat_map_iter(compute_range).collect())
    }
}
