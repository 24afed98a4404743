//! Spectral and rank-revealing decompositions.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt_pivoting::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_inverse::invert_upper_triangular;
use faer::{Mat, MatRef, Par, Side};

use super::matmul;
use crate::{Error, Result, pool};

/// The eigenvalues of a symmetric matrix in ascending order, and its eigenvectors as columns.
pub fn compute_eigendecomposition(matrix: MatRef<'_, f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let eigen = matrix.self_adjoint_eigen(Side::Lower).map_err(|_| Error::Decomposition("eigendecomposition"))?;
    Ok((eigen.S().column_vector().iter().copied().collect(), eigen.U().to_owned()))
}

/// The polar factor: the nearest matrix whose rows or columns, whichever are fewer, are orthonormal.
pub fn compute_nearest_orthogonal(matrix: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let svd = matrix.thin_svd().map_err(|_| Error::Decomposition("singular value decomposition"))?;
    Ok(matmul(svd.U(), svd.V().transpose()))
}

/// Splits vectors, given by their Gram matrix, into independent and dependent ones by pivoted Cholesky. A vector is
/// independent if its squared distance from the span of the earlier pivots is above its one of `thresholds`.
///
/// Returns two matrices whose columns are linear combinations of the vectors: an orthonormal basis of the
/// independent vectors' span, and each dependent vector's residual from that span.
pub fn split_by_rank(gram: MatRef<'_, f64>, thresholds: &[f64]) -> Result<(Mat<f64>, Mat<f64>)> {
    let size = thresholds.len();
    let compute_scale = |(i, &threshold): (usize, &f64)| {
        if gram[(i, i)] > threshold && threshold > 0.0 { threshold.sqrt().recip() } else { 0.0 }
    };
    // In these units every threshold is 1.
    let scales: Vec<f64> = thresholds.iter().enumerate().map(compute_scale).collect();
    let mut lower = gram.to_owned();
    for (j, column_scale) in scales.iter().enumerate() {
        for (value, row_scale) in lower.col_as_slice_mut(j).iter_mut().zip(&scales) {
            *value = *value * row_scale * column_scale;
        }
    }
    let mut permutation = Vec::from_iter(0..size);
    let mut rank = 0;
    if scales.iter().any(|&scale| scale > 0.0) {
        let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<usize, f64>(size, Par::Seq, Default::default()));
        let stack = MemStack::new(&mut scratch);
        let inverse_permutation = &mut vec![0; size];
        let (info, _) = cholesky_in_place(
            lower.as_mut(),
            &mut permutation,
            inverse_permutation,
            Par::Seq,
            stack,
            Default::default(),
        )
        .map_err(|_| Error::Overflow)?;
        rank = (0..info.rank).take_while(|&i| lower[(i, i)] >= 1.0).count();
    }
    pool::checkpoint()?;
    let mut inverse = Mat::zeros(rank, rank);
    invert_upper_triangular(inverse.as_mut(), lower.submatrix(0, 0, rank, rank).transpose(), Par::Seq);
    let mut basis = Mat::zeros(size, rank);
    for column in 0..rank {
        let combination = basis.col_as_slice_mut(column);
        for (&index, multiplier) in permutation.iter().zip(&inverse.col_as_slice(column)[..=column]) {
            combination[index] = multiplier * scales[index];
        }
    }
    let dependent = &permutation[rank..];
    let dependent_gram = Mat::from_fn(size, dependent.len(), |i, j| gram[(i, dependent[j])]);
    let coordinates = matmul(basis.transpose(), dependent_gram.as_ref());
    let mut residuals = -matmul(basis.as_ref(), coordinates.as_ref());
    for (column, &index) in dependent.iter().enumerate() {
        residuals[(index, column)] = 1.0;
    }
    Ok((basis, residuals))
}
