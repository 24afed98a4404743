//! Least squares, ridge and the lasso against closed forms, on dense and sparse columns together.

use foldwise_core::rows::{Matrix, Memory, Moments, OwnedSparse};
use foldwise_core::supervised::{LeastSquares, elastic_net_path, fit_ridge_from_moments};
use foldwise_core::{Limits, Stop, random};
use rand::RngExt;

use crate::support::{assert_close, generate_uniform};

#[test]
fn a_polynomial_of_whole_numbers_is_recovered_to_the_last_digits() {
    let powers: Vec<f64> = (0..40).flat_map(|x| (1..=9).map(move |power| f64::from(x).powi(power))).collect();
    let targets: Vec<f64> = powers.chunks(9).map(|row| 1.0 + row.iter().sum::<f64>()).collect();
    let rows = Memory::new(Matrix::row_major(&powers, 40, 9)).with_targets(&targets).unwrap();
    let model = LeastSquares::default().fit(&rows).unwrap();
    assert_close(&model.linear().coefficients, &[1.0; 9], 1e-13);
    assert_close(&model.linear().intercepts, &[1.0], 1e-13);
}

#[test]
fn redundant_columns_of_any_size_get_the_least_norm() {
    let mut generator = random::generator(0);
    let (mut dense, mut levels, mut targets) = (Vec::new(), OwnedSparse::new(4, 9000), Vec::new());
    for row in 0..9000 {
        let (seconds, small) = (f64::from(generator.random_range(0..30_000_000)), 1e-6 * generator.random::<f64>());
        dense.extend([1.7e9 + seconds, 1.7e12 + 1e3 * seconds, small, 0.1]);
        levels.push_row((&[row % 3], &[1.0]));
        targets.push(1.000001e-7 * seconds + 3e6 * small + [1.0, 2.0, 6.0][row as usize % 3]);
    }
    let rows =
        Memory::new(Matrix::row_major(&dense, 9000, 4).with_sparse(levels.view())).with_targets(&targets).unwrap();
    let model = LeastSquares::default().fit(&rows).unwrap();
    assert_close(&model.linear().coefficients, &[1e-13, 1e-10, 3e6, 0.0, -2.0, -1.0, 3.0, 0.0], 1e-8);
}

#[test]
fn the_elastic_net_soft_thresholds_orthogonal_columns() {
    let x = [1.0, 1.0, 1.0, 1.0, -1.0, -1.0, -1.0, 1.0, -1.0, -1.0, -1.0, 1.0];
    let targets: Vec<f64> = x.chunks(3).map(|row| 5.0 + 3.0 * row[0] - 2.0 * row[1] + 0.5 * row[2]).collect();
    let moments =
        Moments::from_rows(&Memory::new(Matrix::row_major(&x, 4, 3)).with_targets(&targets).unwrap()).unwrap();
    let path = elastic_net_path(&moments, 0.5, &[4.0, 1.0], &[1.0, 2.0, 0.0], None).unwrap();
    assert_close(&path[0].linear.coefficients, &[1.0 / 3.0, 0.0, 0.5], 1e-10);
    assert_close(&path[1].linear.coefficients, &[2.5 / 1.5, -1.0 / 3.0, 0.5], 1e-10);
    assert_close(&path[1].linear.intercepts, &[5.0], 1e-10);
}

#[test]
fn a_lasso_path_reports_whether_each_solution_converged() {
    let x = generate_uniform(1, 50 * 8);
    let targets: Vec<f64> = x.chunks(8).map(|row| row.iter().sum()).collect();
    let moments =
        Moments::from_rows(&Memory::new(Matrix::row_major(&x, 50, 8)).with_targets(&targets).unwrap()).unwrap();
    let solve = |limits| elastic_net_path(&moments, 1.0, &[100.0, 1e-3], &[1.0; 8], limits).unwrap();
    // At the first strength the solution is 0, which takes no iteration.
    let truncated = solve(Some(Limits { max_iterations: 1, tolerance: 1e-9 }));
    assert!(truncated[0].stop.converged());
    assert!(matches!(truncated[1].stop, Stop::StepLimit { steps: 1, gap } if gap > 0.0), "{:?}", truncated[1]);
    assert!(solve(None).iter().all(|model| model.stop.converged() && model.duality_gap < 1e-9));
}

#[test]
fn ridge_from_moments_shrinks_orthogonal_features_by_their_penalties() {
    let x = [2.0, 1.0, 2.0, -1.0, 0.0, 1.0, 0.0, -1.0];
    let targets: Vec<f64> = x.chunks(2).map(|row| 5.0 + 3.0 * row[0] - 2.0 * row[1]).collect();
    let moments =
        Moments::from_rows(&Memory::new(Matrix::row_major(&x, 4, 2)).with_targets(&targets).unwrap()).unwrap();
    let linear = fit_ridge_from_moments(&moments, &[4.0, 12.0]).unwrap();
    assert_close(&linear.coefficients, &[1.5, -0.5], 1e-10);
    assert_close(&linear.intercepts, &[6.5], 1e-10);
}
