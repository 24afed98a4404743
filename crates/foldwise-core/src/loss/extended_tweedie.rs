//! Half the Tweedie deviance of any real power, under the log or the identity link.

use super::Link;
use super::function::{LossFunction, RowEvaluation, ScalarLoss};
use super::targets::WeightedTargets;
use crate::kernels::{exp, ln};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct ExtendedTweedie<const HAS_LOG_LINK: bool> {
    pub power: f64,
}

impl<const HAS_LOG_LINK: bool> ScalarLoss for ExtendedTweedie<HAS_LOG_LINK> {
    /// A prediction of at most 0 has an infinite loss and a NaN gradient.
    #[inline(always)]
    fn evaluate(self, raw_prediction: f64, target: f64) -> RowEvaluation {
        let prediction = if HAS_LOG_LINK { exp(raw_prediction) } else { raw_prediction };
        let log_prediction = if HAS_LOG_LINK { raw_prediction } else { ln(raw_prediction) };
        let log_target = ln(target.max(f64::MIN_POSITIVE));
        let target_exponent = 1.0 - self.power;
        let mean_exponent = 2.0 - self.power;
        let factor = exp(target_exponent * log_prediction);
        let saturated_term = if target > 0.0 { exp(mean_exponent * log_target) } else { 0.0 };
        // At the powers 1 and 2, a difference quotient is replaced by its limit.
        let target_part = if target_exponent == 0.0 {
            target * (log_target - log_prediction)
        } else {
            (saturated_term - target * factor) * target_exponent.recip()
        };
        let mean_part = if mean_exponent == 0.0 {
            log_prediction - log_target
        } else {
            (prediction * factor - saturated_term) * mean_exponent.recip()
        };
        let gradient_factor = if HAS_LOG_LINK { factor } else { factor / prediction };
        let is_feasible = prediction >= f64::MIN_POSITIVE;
        RowEvaluation {
            loss: if is_feasible { target_part + mean_part } else { f64::INFINITY },
            gradient: if is_feasible { gradient_factor * (prediction - target) } else { f64::NAN },
            hessian: if HAS_LOG_LINK { factor * prediction } else { gradient_factor },
        }
    }
}

impl<const HAS_LOG_LINK: bool> LossFunction for ExtendedTweedie<HAS_LOG_LINK> {
    const NAME: &'static str = "extended_tweedie";
    const LINKS: &'static [Link] = &[Link::Log, Link::Identity];
    const HAS_ESTIMATED_DISPERSION: bool = true;
    const NEEDS_POSITIVE_RAW_PREDICTIONS: bool = !HAS_LOG_LINK;

    fn validate_parameters(self) -> Result<()> {
        Error::unless(self.power.is_finite(), "the Tweedie power", "finite", self.power)
    }

    fn variance_power(self) -> Option<f64> {
        Some(self.power)
    }

    fn describe_valid_targets(self) -> &'static str {
        match self.power {
            ..=0.0 => "targets must be finite",
            ..2.0 => "the Tweedie family with a positive power needs targets >= 0",
            _ => "the Tweedie family with a power of at least 2 needs targets > 0",
        }
    }

    #[inline(always)]
    fn is_valid_target(self, target: f64) -> bool {
        target.is_finite() && (self.power <= 0.0 || target > 0.0 || (target == 0.0 && self.power < 2.0))
    }

    /// Under the identity link with offsets there is no closed form, and this is the mean of `target - offset`.
    fn compute_constant(self, rows: WeightedTargets<'_>) -> Vec<f64> {
        if HAS_LOG_LINK {
            return vec![rows.compute_log_link_constant(self.power)];
        }
        let mean_offset = if rows.offsets.is_empty() { 0.0 } else { rows.compute_mean(rows.offsets) };
        vec![rows.ensure_positive(rows.compute_mean(rows.targets)) - mean_offset]
    }

    /// The expected Hessian: the observed one can be negative.
    #[inline(always)]
    fn compute_hessian(self, prediction: f64, _target: f64) -> f64 {
        let exponent = if HAS_LOG_LINK { 2.0 - self.power } else { -self.power };
        exp(exponent * ln(prediction.max(f64::MIN_POSITIVE)))
    }

    fn compute_variance(self, mean: f64) -> f64 {
        mean.powf(self.power)
    }
}
