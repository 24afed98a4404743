//! The data of the diagnostic plots of scored rows.

use foldwise_core::stats::{argmax, compute_wilson_interval};

use super::ScoreAccumulator;
use crate::model::{CalibrationBin, Checks};
use crate::workflow::view::{compute_axis_range, count_points};

const MAX_CALIBRATION_BINS: usize = 10;
const MIN_CALIBRATION_BIN_SIZE: usize = 15;

pub fn compute_regression_plots(rows: &ScoreAccumulator) -> Checks {
    // Any further predictions are repeats for the same rows, which must not fill a cell.
    let predictions = &rows.retained.predictions[..rows.count_distinct_retained()];
    let actuals: Vec<[f64; 2]> =
        predictions.iter().zip(&rows.retained.metadata.targets).map(|(&x, &y)| [x, y]).collect();
    let residuals: Vec<[f64; 2]> =
        actuals.iter().map(|&[prediction, target]| [prediction, target - prediction]).collect();
    let [prediction_range, target_range] =
        [0, 1].map(|axis| compute_axis_range(actuals.iter().map(|point| point[axis])));
    let shared_range = (prediction_range.0.min(target_range.0), prediction_range.1.max(target_range.1));
    let (min_residual, max_residual) = compute_axis_range(residuals.iter().map(|point| point[1]));
    let residual_limit = min_residual.abs().max(max_residual.abs());
    Checks {
        predicted_actual: Some(count_points(&actuals, shared_range, shared_range)),
        residuals: Some(count_points(&residuals, prediction_range, (-residual_limit, residual_limit))),
        ..Checks::default()
    }
}

struct Forecast {
    probability: f64,
    outcome: f64,
    weight: f64,
}

/// For two classes, the calibration of the second's probability. For more, that of the most probable class.
pub fn compute_calibration(rows: &ScoreAccumulator, class_count: usize) -> Vec<CalibrationBin> {
    let make_forecast = |(row, probabilities): (usize, &[f64])| {
        let class = if class_count == 2 { 1 } else { argmax(probabilities) };
        let outcome = f64::from(rows.retained.metadata.targets[row] == class as f64);
        Forecast { probability: probabilities[class], outcome, weight: rows.retained.metadata.weights[row] }
    };
    // Any further predictions are repeats for the same rows.
    let predictions = rows.retained.predictions.chunks_exact(class_count).take(rows.row_count);
    let mut forecasts: Vec<Forecast> = predictions.enumerate().map(make_forecast).collect();
    forecasts.sort_unstable_by(|a, b| a.probability.total_cmp(&b.probability));
    let summarise_bin = |bin: &[Forecast]| {
        let sum = |get: fn(&Forecast) -> f64| bin.iter().map(|forecast| forecast.weight * get(forecast)).sum::<f64>();
        let weight = sum(|_| 1.0);
        let observed = sum(|forecast| forecast.outcome) / weight;
        let (low, high) = compute_wilson_interval(observed, weight * weight / sum(|forecast| forecast.weight));
        CalibrationBin {
            predicted: sum(|forecast| forecast.probability) / weight,
            observed,
            low,
            high,
            rows: bin.len(),
        }
    };
    let bin_count = (forecasts.len() / MIN_CALIBRATION_BIN_SIZE).clamp(1, MAX_CALIBRATION_BINS);
    forecasts.chunks(forecasts.len().div_ceil(bin_count)).map(summarise_bin).collect()
}
