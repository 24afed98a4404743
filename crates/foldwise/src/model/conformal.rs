//! Normalised conformal prediction intervals (Lei et al. 2018).

use foldwise_core::kernels::exp_in_place;
use foldwise_core::loss::Link;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use super::{ComponentSum, PredictionBounds};
use crate::data::Frame;
use crate::invariant::{Validation, check_length, check_that};
use crate::{Error, Result};

/// With fewer residuals than this outside an interval, its two tails are pooled.
const MIN_ASYMMETRIC_TAIL_COUNT: usize = 20;

/// A model of the residuals' scale, and the held-out residuals divided by that scale.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConformalModel {
    /// The logarithm of the scale. Its variables are the predictor's, followed by the raw prediction.
    pub log_scale: ComponentSum,
    /// Normalised residuals, ascending: all of them, or evenly spaced quantiles.
    pub residuals: Vec<f64>,
    /// Whether no training target was negative, so that an interval ends at 0.
    pub is_non_negative: bool,
    /// If many targets were exactly 0, the prediction up to which an interval includes 0.
    pub zero_threshold: Option<f64>,
    /// An interval's upper end is measured from the unclamped prediction, or from this value if that is lower.
    pub max_center: Option<f64>,
    /// For each variable that training never saw missing, the standard deviation of its terms on the link scale, and
    /// otherwise 0. It widens the interval of a row with a missing value or an unseen level.
    pub term_deviations: Vec<f64>,
}

/// Each row's expected residual magnitude under the model `log_scale`.
pub(crate) fn compute_residual_scales(
    log_scale: &ComponentSum,
    frame: &Frame<'_>,
    variable_count: usize,
    raw_predictions: &[f64],
) -> Result<Vec<f64>> {
    let mut inputs = frame.slice(0..frame.row_count);
    inputs.values.truncate(variable_count);
    inputs.values.push(raw_predictions.into());
    let mut scales = log_scale.compute_raw_predictions(&inputs)?;
    exp_in_place(&mut scales);
    Ok(scales)
}

/// The rows that an interval is computed for.
pub(super) struct PredictedRows<'a> {
    pub frame: &'a Frame<'a>,
    pub raw_predictions: &'a [f64],
    /// The inverse link of `raw_predictions`, not yet clamped to `bounds`.
    pub predictions: &'a [f64],
    pub link: Link,
    pub bounds: PredictionBounds,
}

impl ConformalModel {
    /// A new residual is equally likely in each of the `n + 1` gaps between `n` residuals. Returns how many of those
    /// an interval excludes.
    fn count_excluded_gaps(&self, coverage: f64) -> usize {
        ((1.0 - coverage) * (self.residuals.len() + 1) as f64 + 1e-9) as usize
    }

    pub(super) fn check_coverage(&self, coverage: f64) -> Result<()> {
        if !(coverage > 0.0 && coverage < 1.0) {
            return Err(Error::Options(format!("`--interval` must be between 0 and 1, such as 0.9, not {coverage}")));
        }
        if self.count_excluded_gaps(coverage) >= 1 {
            return Ok(());
        }
        let count = self.residuals.len();
        let max_coverage = (1e4 * (1.0 - 1.0 / (count + 1) as f64)).floor() / 1e4;
        Err(Error::Options(format!(
            "this model's {count} held-out errors support `--interval` up to {max_coverage}, not {coverage}"
        )))
    }

    /// The lower and upper quantiles of the normalised residuals.
    fn get_residual_quantiles(&self, coverage: f64) -> (f64, f64) {
        let excluded_count = self.count_excluded_gaps(coverage);
        let count = self.residuals.len();
        if excluded_count >= MIN_ASYMMETRIC_TAIL_COUNT {
            let lower = self.residuals[excluded_count / 2 - 1];
            return (lower.min(0.0), self.residuals[count - excluded_count.div_ceil(2)].max(0.0));
        }
        let mut magnitudes: Vec<f64> = self.residuals.iter().map(|residual| residual.abs()).collect();
        let magnitude = *magnitudes.select_nth_unstable_by(count - excluded_count, f64::total_cmp).1;
        (-magnitude, magnitude)
    }

    /// Each row's variance on the link scale from the terms of its missing variables.
    fn compute_missing_variances(&self, frame: &Frame<'_>) -> Vec<f64> {
        let mut variances = vec![0.0; frame.row_count];
        for (deviation, values) in self.term_deviations.iter().zip(&frame.values) {
            for (variance, value) in variances.iter_mut().zip(values.iter()) {
                *variance += if value.is_nan() { deviation * deviation } else { 0.0 };
            }
        }
        variances
    }

    /// The lower and the upper ends of each row's interval.
    pub(super) fn compute_intervals(&self, rows: &PredictedRows<'_>, coverage: f64) -> Result<[Vec<f64>; 2]> {
        let (lower_quantile, upper_quantile) = self.get_residual_quantiles(coverage);
        let scales =
            compute_residual_scales(&self.log_scale, rows.frame, self.term_deviations.len(), rows.raw_predictions)?;
        let missing_variances = self.compute_missing_variances(rows.frame);
        let normal_quantile = Normal::standard().inverse_cdf(0.5 + 0.5 * coverage);
        let compute_interval = |((&unclamped, scale), missing_variance): ((&f64, f64), f64)| {
            let prediction = rows.bounds.clamp(unclamped);
            let margin = normal_quantile * missing_variance.sqrt();
            let (margin_below, margin_above) = match rows.link {
                Link::Log => (prediction * (-margin).exp_m1(), prediction * margin.min(50.0).exp_m1()),
                Link::Identity | Link::Logit | Link::Softmax => (margin, margin),
            };
            let upper_center = unclamped.min(self.max_center.unwrap_or(f64::MAX)).max(prediction);
            let low = prediction - (lower_quantile * scale).hypot(margin_below);
            let high = upper_center + (upper_quantile * scale).hypot(margin_above);
            let includes_zero = self.zero_threshold.is_some_and(|threshold| prediction <= threshold);
            let low = if includes_zero { low.min(0.0) } else { low };
            (if self.is_non_negative && prediction >= 0.0 { low.max(0.0) } else { low }, high)
        };
        let (lows, highs) = rows.predictions.iter().zip(scales).zip(missing_variances).map(compute_interval).unzip();
        Ok([lows, highs])
    }

    pub(super) fn validate(&self, variable_count: usize) -> Validation {
        self.log_scale.validate(variable_count + 1, 1).map_err(|violation| violation.nest_in("log_scale"))?;
        check_length("term_deviations", self.term_deviations.len(), variable_count)?;
        check_that(!self.residuals.is_empty(), "residuals", "must not be empty")
    }
}
