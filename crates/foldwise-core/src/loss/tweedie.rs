//! Half the Tweedie deviance, under the log link.

use super::Link;
use super::function::{LossFunction, RowEvaluation, ScalarLoss};
use super::targets::WeightedTargets;
use crate::kernels::{exp, ln};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Tweedie {
    pub power: f64,
}

impl Tweedie {
    /// The Hessian from `target * prediction^(1 - power)` and `prediction^(2 - power)`. Above a power of 2 the
    /// observed Hessian can be negative, so this is the expected one.
    #[inline(always)]
    fn combine_hessian(self, target_term: f64, mean_term: f64) -> f64 {
        let observed = (self.power - 1.0) * target_term + (2.0 - self.power) * mean_term;
        if self.power < 2.0 { observed } else { mean_term }
    }
}

impl ScalarLoss for Tweedie {
    #[inline(always)]
    fn evaluate(self, raw_prediction: f64, target: f64) -> RowEvaluation {
        let target_exponent = 1.0 - self.power;
        let mean_exponent = 2.0 - self.power;
        let target_term = target * exp(target_exponent * raw_prediction);
        let mean_term = exp(mean_exponent * raw_prediction);
        let target_power = exp(mean_exponent * ln(target + f64::MIN_POSITIVE));
        let saturated_term = if target > 0.0 { target_power } else { 0.0 };
        RowEvaluation {
            loss: (saturated_term - target_term) * target_exponent.recip()
                + (mean_term - saturated_term) * mean_exponent.recip(),
            gradient: mean_term - target_term,
            hessian: self.combine_hessian(target_term, mean_term),
        }
    }
}

impl LossFunction for Tweedie {
    const NAME: &'static str = "tweedie";
    const LINKS: &'static [Link] = &[Link::Log];
    const HAS_ESTIMATED_DISPERSION: bool = true;

    fn validate_parameters(self) -> Result<()> {
        let is_valid = self.power.is_finite() && self.power > 1.0 && self.power != 2.0;
        let requirement = "finite, above 1 and other than 2 (1 is the Poisson loss and 2 the Gamma loss)";
        Error::unless(is_valid, "the Tweedie power", requirement, self.power)
    }

    fn variance_power(self) -> Option<f64> {
        Some(self.power)
    }

    fn describe_valid_targets(self) -> &'static str {
        if self.power < 2.0 {
            "the Tweedie family needs targets >= 0"
        } else {
            "the Tweedie family with a power above 2 needs targets > 0"
        }
    }

    #[inline(always)]
    fn is_valid_target(self, target: f64) -> bool {
        target < f64::INFINITY && (target > 0.0 || (target == 0.0 && self.power < 2.0))
    }

    fn compute_constant(self, rows: WeightedTargets<'_>) -> Vec<f64> {
        vec![rows.compute_log_link_constant(self.power)]
    }

    #[inline(always)]
    fn compute_hessian(self, prediction: f64, target: f64) -> f64 {
        let factor = exp((1.0 - self.power) * ln(prediction));
        self.combine_hessian(target * factor, prediction * factor)
    }

    fn compute_variance(self, mean: f64) -> f64 {
        mean.powf(self.power)
    }
}
