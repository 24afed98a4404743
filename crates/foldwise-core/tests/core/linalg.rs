//! Factorisations and products against their definitions, at sizes on both sides of the parallel thresholds.

use faer::Mat;
use foldwise_core::linalg::{Cholesky, matmul, split_by_rank};

use crate::support::{assert_close, generate_uniform};

fn generate_matrix(seed: u64, row_count: usize, column_count: usize) -> Mat<f64> {
    let values = generate_uniform(seed, row_count * column_count);
    Mat::from_fn(row_count, column_count, |i, j| values[i * column_count + j])
}

#[test]
fn matmul_matches_the_sum_of_products() {
    for column_count in [3, 300] {
        let left = generate_matrix(1, 5, 7);
        let right = generate_matrix(2, 7, column_count);
        let expected = Mat::from_fn(5, column_count, |i, j| (0..7).map(|k| left[(i, k)] * right[(k, j)]).sum::<f64>());
        assert!((matmul(left.as_ref(), right.as_ref()) - expected).norm_max() < 1e-14);
    }
}

#[test]
fn cholesky_inverts_a_positive_definite_matrix() {
    for size in [4, 130] {
        let x = generate_matrix(3, 3 * size, size);
        let gram = matmul(x.transpose(), x.as_ref());
        let factor = Cholesky::without_jitter(gram.clone());
        let inverse = factor.compute_inverse();
        assert!((matmul(inverse.as_ref(), gram.as_ref()) - Mat::<f64>::identity(size, size)).norm_max() < 1e-12);
        assert_close(&factor.compute_inverse_diagonal(), &Vec::from_iter((0..size).map(|i| inverse[(i, i)])), 1e-12);
    }
}

#[test]
fn split_by_rank_finds_the_null_space() {
    let x = matmul(generate_matrix(4, 20, 3).as_ref(), generate_matrix(5, 3, 5).as_ref());
    let (basis, residuals) = split_by_rank(matmul(x.transpose(), x.as_ref()).as_ref(), &[1e-10; 5]).unwrap();
    let orthonormal = matmul(x.as_ref(), basis.as_ref());
    assert_eq!((basis.ncols(), residuals.ncols()), (3, 2));
    assert!((matmul(orthonormal.transpose(), orthonormal.as_ref()) - Mat::<f64>::identity(3, 3)).norm_max() < 1e-10);
    assert!(matmul(x.as_ref(), residuals.as_ref()).norm_max() < 1e-10);
}
