//! Quantile regression, against an exhaustive search of its vertices.

use foldwise_core::rows::{Matrix, Memory};
use foldwise_core::supervised::QuantileRegression;

use crate::support::{assert_close, generate_uniform};

#[test]
fn the_fit_is_the_best_vertex() {
    const ROW_COUNT: usize = 25;
    for (seed, quantile, strength) in [(1, 0.5, 0.0), (2, 0.1, 0.0), (3, 0.8, 0.05), (4, 0.5, 0.4)] {
        let x = generate_uniform(seed, ROW_COUNT);
        let y: Vec<f64> = generate_uniform(10 + seed, ROW_COUNT).iter().zip(&x).map(|(noise, x)| x + noise).collect();
        let weights: Vec<f64> = generate_uniform(20 + seed, ROW_COUNT).iter().map(|value| 1.0 + value).collect();
        let compute_objective = |intercept: f64, slope: f64| {
            let residuals = x.iter().zip(&y).map(|(x, y)| y - intercept - slope * x);
            let losses = residuals.map(|residual| residual * (quantile - f64::from(residual < 0.0)));
            let total: f64 = losses.zip(&weights).map(|(loss, weight)| loss * weight).sum();
            total / weights.iter().sum::<f64>() + strength * slope.abs()
        };
        // A vertex interpolates two rows, or one row with a slope of 0.
        let mut expected = f64::INFINITY;
        for i in 0..ROW_COUNT {
            for j in 0..=i {
                let slope = if i == j { 0.0 } else { (y[i] - y[j]) / (x[i] - x[j]) };
                expected = expected.min(compute_objective(y[i] - slope * x[i], slope));
            }
        }
        let rows = Memory::new(Matrix::row_major(&x, ROW_COUNT, 1)).with_targets(&y).unwrap();
        let settings = QuantileRegression::new(quantile).with_strength(strength);
        let model = settings.fit(&rows.with_weights(&weights).unwrap()).unwrap();
        assert!(model.stop.converged());
        assert_close(
            &[compute_objective(model.linear.intercepts[0], model.linear.coefficients[0])],
            &[expected],
            1e-12,
        );
    }
}

#[test]
fn offsets_are_subtracted_from_the_targets() {
    let x = [0.0, 1.0, 2.0, 3.0, 4.0];
    let rows = Memory::new(Matrix::row_major(&x, 5, 1)).with_targets(&[11.0, 3.0, 500.0, 2.0, 9.0]).unwrap();
    let model = QuantileRegression::new(0.5).fit(&rows.with_offsets(&[10.0, 0.0, 0.0, -5.0, 0.0]).unwrap()).unwrap();
    assert_close(&[model.linear.intercepts[0], model.linear.coefficients[0]], &[1.0, 2.0], 1e-11);
}
