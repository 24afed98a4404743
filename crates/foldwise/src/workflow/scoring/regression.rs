//! The scores of a predicted mean or quantile.

use foldwise_core::stats::Tail;

use super::accumulator::{compute_losses, has_deviance};
use super::metrics::ScoredSample;
use super::plots::compute_regression_plots;
use super::rates::{compute_gini, compute_lift};
use crate::model::{Checks, Score, Scores};

/// The largest half-width of an interval on the log scale.
const MAX_LOG_MARGIN: f64 = 10.0;

/// `reference_residuals` is as in [`SamplingModel`](super::SamplingModel).
pub fn score_numbers(sample: &ScoredSample<'_>, reference_residuals: &[f64]) -> (Scores, Checks) {
    let rows = sample.rows;
    let mut scores = Scores::default();
    let mut checks = compute_regression_plots(rows);
    if let Some(quantile) = rows.objective.quantile() {
        let reference: Vec<f64> =
            reference_residuals.iter().map(|residual| (quantile * residual).max((quantile - 1.0) * residual)).collect();
        scores.pinball = Some(sample.score_mean(|losses| losses.loss, Tail::Unknown(&reference)));
        scores.coverage = Some(sample.score_hit_rate());
        return (scores, checks);
    }
    let [absolute_reference, squared_reference]: [Vec<f64>; 2] =
        [1, 2].map(|power| reference_residuals.iter().map(|residual| residual.abs().powi(power)).collect());
    let mse = sample.score_mean(|losses| losses.squared_error, Tail::Unknown(&squared_reference));
    let [value, low, high, baseline] = [mse.value, mse.low, mse.high, mse.baseline].map(f64::sqrt);
    scores.rmse = Some(Score { value, low, high, baseline });
    scores.mae = Some(sample.score_mean(|losses| losses.absolute_error, Tail::Unknown(&absolute_reference)));
    scores.r2 = compute_r2(sample);
    scores.wape = compute_wape(sample);
    if has_deviance(rows.objective) && !rows.targets.has_invalid {
        scores.deviance = Some(sample.score_mean(|losses| losses.loss, Tail::Unknown(&[])));
        scores.deviance_explained = compute_deviance_explained(sample);
        scores.gini = compute_gini(sample);
        checks.lift = compute_lift(sample);
    }
    (scores, checks)
}

/// The delta-method interval on the log scale of `ratio`, the mean of `numerators` over that of `denominators`.
fn compute_ratio_interval(
    sample: &ScoredSample<'_>,
    ratio: f64,
    numerators: &[f64],
    denominators: &[f64],
) -> (f64, f64) {
    let [numerator_mean, denominator_mean] =
        [numerators, denominators].map(|values| sample.clusters.compute_mean(values).max(f64::MIN_POSITIVE));
    let influences: Vec<f64> = (numerators.iter().zip(denominators))
        .map(|(numerator, denominator)| numerator / numerator_mean - denominator / denominator_mean)
        .collect();
    let factor = sample.clusters.compute_uncertainty(&influences).margin.min(MAX_LOG_MARGIN).exp();
    (ratio / factor, ratio * factor)
}

fn compute_r2(sample: &ScoredSample<'_>) -> Option<Score> {
    let moments = sample.rows.targets;
    if moments.variance <= 1e-12 * sample.means.baseline.squared_error + (1e-14 * moments.mean).powi(2) {
        return None;
    }
    let retained = &sample.rows.retained;
    let squared_deviations: Vec<f64> =
        retained.metadata.targets.iter().map(|target| (target - moments.mean).powi(2)).collect();
    let unexplained = sample.means.model.squared_error / moments.variance;
    let squared_errors = retained.list_measures(|losses| losses.squared_error);
    let (low, high) = compute_ratio_interval(sample, unexplained, &squared_errors, &squared_deviations);
    let baseline = 1.0 - sample.means.baseline.squared_error / moments.variance;
    Some(Score { value: 1.0 - unexplained, low: 1.0 - high, high: 1.0 - low, baseline })
}

fn compute_wape(sample: &ScoredSample<'_>) -> Option<Score> {
    let moments = sample.rows.targets;
    let value = sample.means.model.absolute_error / moments.mean;
    if moments.has_negative || !value.is_finite() {
        return None;
    }
    let retained = &sample.rows.retained;
    let errors = retained.list_measures(|losses| losses.absolute_error);
    let (low, high) = compute_ratio_interval(sample, value, &errors, &retained.metadata.targets);
    Some(Score { value, low, high, baseline: sample.means.baseline.absolute_error / moments.mean })
}

/// The null model is the baseline times the factor that fits the scored rows best.
fn compute_deviance_explained(sample: &ScoredSample<'_>) -> Option<Score> {
    let means = sample.means;
    let best_factor = (1.0 - means.baseline_gradient / means.baseline_hessian).max(0.0);
    // A Tweedie deviance is homogeneous, so that factor lowers it by this multiple of one unit deviance.
    let (unit_deviances, _) = compute_losses(sample.rows.objective, &[1.0], &[best_factor]);
    let null_deviance = means.baseline.loss - means.baseline_hessian * unit_deviances[0];
    (null_deviance > 1e-9 * means.baseline.loss + 1e-12 * means.baseline_hessian).then(|| {
        let retained = &sample.rows.retained;
        let unexplained = means.model.loss / null_deviance;
        let deviances = retained.list_measures(|losses| losses.loss);
        let (low, high) = compute_ratio_interval(sample, unexplained, &deviances, &retained.baseline_losses);
        let baseline = 1.0 - means.baseline.loss / null_deviance;
        Score { value: 1.0 - unexplained, low: 1.0 - high, high: 1.0 - low, baseline }
    })
}
