//! Least squares by conjugate gradients, for rows too wide to factor.

use faer::Mat;

use super::{LeastSquares, NormalProducts, Residuals};
use crate::kernels::{add_scaled, dot};
use crate::preprocessing::Spread;
use crate::rows::Rows;
use crate::supervised::Linear;
use crate::{Error, Result, Stop};

/// Takes one pass per step for all targets together, and stops when the squared gradient has shrunk by the tolerance.
pub(super) fn solve(settings: &LeastSquares, rows: &impl Rows) -> Result<(Linear, Stop)> {
    let (shape, LeastSquares { intercept, ridge, limits, .. }) = (rows.shape(), *settings);
    let mut linear = Linear {
        coefficients: vec![0.0; shape.feature_count() * shape.target_count],
        intercepts: vec![0.0; shape.target_count],
    };
    let sums = Residuals::of(rows, &linear)?;
    let spreads = Spread::of_columns(rows)?;
    let weight = spreads.first().ok_or(Error::NoRows)?.weight();
    let centres: Vec<f64> = spreads.iter().map(|spread| if intercept { spread.mean() } else { 0.0 }).collect();
    let square = |(spread, centre): (&Spread, &f64)| weight * (spread.variance() + (spread.mean() - centre).powi(2));
    let inverse = |square: f64| if square > 0.0 { 1.0 / (square + ridge) } else { 0.0 };
    let inverses: Vec<f64> = spreads.iter().zip(&centres).map(square).map(inverse).collect();
    let scaled =
        |slopes: &[f64]| slopes.iter().zip(&inverses).map(|(slope, inverse)| slope * inverse).collect::<Vec<_>>();
    // Without a ridge, scaling the columns would change which of many exact fits is found.
    let steer = |slopes: &[f64]| if ridge > 0.0 { scaled(slopes) } else { slopes.to_vec() };

    let mut slopes = sums.centred_products(&centres);
    let gaps = |slopes: &Mat<f64>| -> Vec<f64> {
        (0..shape.target_count)
            .map(|target| dot(slopes.col_as_slice(target), &scaled(slopes.col_as_slice(target))))
            .collect()
    };
    let first_gaps = gaps(&slopes);
    let (mut directions, mut sizes) =
        (Mat::zeros(shape.feature_count(), shape.target_count), vec![f64::INFINITY; shape.target_count]);
    let mut steps = 0;
    let stop = loop {
        let gaps = gaps(&slopes);
        let open: Vec<usize> =
            (0..shape.target_count).filter(|&i| gaps[i] > limits.tolerance * first_gaps[i]).collect();
        match open.first() {
            None => break Stop::Converged { steps },
            Some(&target) if steps >= limits.max_iterations => break Stop::StepLimit { steps, gap: gaps[target] },
            _ => steps += 1,
        }
        for &target in &open {
            let mut direction = steer(slopes.col_as_slice(target));
            let size = dot(&direction, slopes.col_as_slice(target));
            add_scaled(&mut direction, size / sizes[target], directions.col_as_slice(target));
            directions.col_as_slice_mut(target).copy_from_slice(&direction);
            sizes[target] = size;
        }
        let (mut bent, _) = NormalProducts::new(centres.clone(), shape, directions.as_ref(), None).run(rows, None)?;
        for &target in &open {
            let (direction, bent) = (directions.col_as_slice(target), bent.col_as_slice_mut(target));
            add_scaled(bent, ridge, direction);
            let length = sizes[target] / dot(direction, bent);
            add_scaled(&mut linear.coefficients[target * shape.feature_count()..], length, direction);
            add_scaled(slopes.col_as_slice_mut(target), -length, bent);
        }
    };
    for (target, total) in sums.totals().enumerate().filter(|_| intercept) {
        linear.intercepts[target] = total / weight - dot(&centres, linear.output_coefficients(target));
    }
    Ok((linear, stop))
}
