//! Half the Poisson deviance, under the log link.

use statrs::function::gamma::ln_gamma;

use super::Link;
use super::function::{LossFunction, RowEvaluation, ScalarLoss};
use super::targets::WeightedTargets;
use crate::kernels::{exp, ln};

#[derive(Clone, Copy)]
pub(super) struct Poisson;

impl ScalarLoss for Poisson {
    #[inline(always)]
    fn evaluate(self, raw_prediction: f64, target: f64) -> RowEvaluation {
        let prediction = exp(raw_prediction);
        let gradient = prediction - target;
        let loss = gradient + target * (ln(target + f64::MIN_POSITIVE) - raw_prediction);
        RowEvaluation { loss, gradient, hessian: prediction }
    }
}

impl LossFunction for Poisson {
    const NAME: &'static str = "poisson";
    const LINKS: &'static [Link] = &[Link::Log];
    const HAS_ESTIMATED_DISPERSION: bool = false;

    fn variance_power(self) -> Option<f64> {
        Some(1.0)
    }

    fn describe_valid_targets(self) -> &'static str {
        "the Poisson family needs targets >= 0"
    }

    #[inline(always)]
    fn is_valid_target(self, target: f64) -> bool {
        (0.0..f64::INFINITY).contains(&target)
    }

    fn compute_constant(self, rows: WeightedTargets<'_>) -> Vec<f64> {
        vec![rows.compute_log_link_constant(1.0)]
    }

    #[inline(always)]
    fn compute_hessian(self, prediction: f64, _target: f64) -> f64 {
        prediction
    }

    fn compute_variance(self, mean: f64) -> f64 {
        mean
    }

    fn compute_log_likelihood(self, rows: WeightedTargets<'_>, deviance: f64, _dispersion: f64) -> Option<f64> {
        let saturated = rows.compute_sum(|y| if y > 0.0 { y * y.ln() - y - ln_gamma(y + 1.0) } else { 0.0 });
        Some(saturated - 0.5 * deviance)
    }
}
