//! Half the Gamma deviance, under the log link.

use statrs::function::gamma::ln_gamma;

use super::Link;
use super::function::{LossFunction, RowEvaluation, ScalarLoss};
use super::targets::WeightedTargets;
use crate::kernels::{exp, ln};

#[derive(Clone, Copy)]
pub(super) struct Gamma;

impl ScalarLoss for Gamma {
    #[inline(always)]
    fn evaluate(self, raw_prediction: f64, target: f64) -> RowEvaluation {
        let log_ratio = ln(target) - raw_prediction;
        let ratio = exp(log_ratio);
        let gradient = 1.0 - ratio;
        RowEvaluation { loss: -gradient - log_ratio, gradient, hessian: ratio }
    }
}

impl LossFunction for Gamma {
    const NAME: &'static str = "gamma";
    const LINKS: &'static [Link] = &[Link::Log];
    const HAS_ESTIMATED_DISPERSION: bool = true;

    fn variance_power(self) -> Option<f64> {
        Some(2.0)
    }

    fn describe_valid_targets(self) -> &'static str {
        "the Gamma family needs targets > 0"
    }

    #[inline(always)]
    fn is_valid_target(self, target: f64) -> bool {
        target > 0.0 && target < f64::INFINITY
    }

    fn compute_constant(self, rows: WeightedTargets<'_>) -> Vec<f64> {
        vec![rows.compute_log_link_constant(2.0)]
    }

    #[inline(always)]
    fn compute_hessian(self, prediction: f64, target: f64) -> f64 {
        target / prediction
    }

    fn compute_variance(self, mean: f64) -> f64 {
        mean * mean
    }

    fn compute_log_likelihood(self, rows: WeightedTargets<'_>, deviance: f64, dispersion: f64) -> Option<f64> {
        let shape = dispersion.recip();
        let normaliser = shape * shape.ln() - shape - ln_gamma(shape);
        Some(rows.total_weight() * normaliser - rows.compute_sum(f64::ln) - 0.5 * shape * deviance)
    }
}
