//! Half the squared error.

use std::f64::consts::TAU;

use super::Link;
use super::function::{LossFunction, RowEvaluation, ScalarLoss};
use super::targets::WeightedTargets;
use crate::kernels::exp;

#[derive(Clone, Copy)]
pub(super) struct Squared<const HAS_LOG_LINK: bool>;

impl<const HAS_LOG_LINK: bool> ScalarLoss for Squared<HAS_LOG_LINK> {
    #[inline(always)]
    fn evaluate(self, raw_prediction: f64, target: f64) -> RowEvaluation {
        let prediction = if HAS_LOG_LINK { exp(raw_prediction) } else { raw_prediction };
        let error = prediction - target;
        let gradient = if HAS_LOG_LINK { error * prediction } else { error };
        RowEvaluation { loss: 0.5 * error * error, gradient, hessian: self.compute_hessian(prediction, target) }
    }
}

impl<const HAS_LOG_LINK: bool> LossFunction for Squared<HAS_LOG_LINK> {
    const NAME: &'static str = "squared";
    const LINKS: &'static [Link] = &[Link::Identity, Link::Log];
    const HAS_ESTIMATED_DISPERSION: bool = true;
    const HAS_CONSTANT_HESSIAN: bool = !HAS_LOG_LINK;

    fn variance_power(self) -> Option<f64> {
        Some(0.0)
    }

    fn compute_constant(self, rows: WeightedTargets<'_>) -> Vec<f64> {
        if HAS_LOG_LINK {
            return vec![rows.compute_log_link_constant(0.0)];
        }
        let mean_offset = if rows.offsets.is_empty() { 0.0 } else { rows.compute_mean(rows.offsets) };
        vec![rows.compute_mean(rows.targets) - mean_offset]
    }

    /// Under the log link this is the Gauss-Newton approximation: the true Hessian is negative for large targets.
    #[inline(always)]
    fn compute_hessian(self, prediction: f64, _target: f64) -> f64 {
        if HAS_LOG_LINK { prediction * prediction } else { 1.0 }
    }

    fn compute_variance(self, _mean: f64) -> f64 {
        1.0
    }

    /// Evaluated at the maximum-likelihood variance, whatever the dispersion estimate.
    fn compute_log_likelihood(self, rows: WeightedTargets<'_>, deviance: f64, _dispersion: f64) -> Option<f64> {
        let total_weight = rows.total_weight();
        Some(-0.5 * total_weight * ((TAU * deviance / total_weight).ln() + 1.0))
    }
}
