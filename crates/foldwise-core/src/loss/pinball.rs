//! The pinball loss, whose minimiser is a quantile.

use super::Link;
use super::function::{LossFunction, RowEvaluation, ScalarLoss};
use super::targets::WeightedTargets;
use crate::kernels::exp;
use crate::stats::compute_weighted_quantile;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Pinball<const HAS_LOG_LINK: bool> {
    pub quantile: f64,
}

impl<const HAS_LOG_LINK: bool> ScalarLoss for Pinball<HAS_LOG_LINK> {
    #[inline(always)]
    fn evaluate(self, raw_prediction: f64, target: f64) -> RowEvaluation {
        let prediction = if HAS_LOG_LINK { exp(raw_prediction) } else { raw_prediction };
        let slope = if target >= prediction { -self.quantile } else { 1.0 - self.quantile };
        let link_derivative = self.compute_hessian(prediction, target);
        RowEvaluation {
            loss: slope * (prediction - target),
            gradient: slope * link_derivative,
            hessian: link_derivative,
        }
    }
}

impl<const HAS_LOG_LINK: bool> LossFunction for Pinball<HAS_LOG_LINK> {
    const NAME: &'static str = "pinball";
    const LINKS: &'static [Link] = &[Link::Identity, Link::Log];
    const HAS_ESTIMATED_DISPERSION: bool = true;
    const HAS_CONSTANT_HESSIAN: bool = !HAS_LOG_LINK;
    const HAS_CURVATURE: bool = false;

    fn validate_parameters(self) -> Result<()> {
        Error::unless(self.quantile > 0.0 && self.quantile < 1.0, "quantile", "above 0 and below 1", self.quantile)
    }

    fn quantile(self) -> Option<f64> {
        Some(self.quantile)
    }

    fn compute_constant(self, rows: WeightedTargets<'_>) -> Vec<f64> {
        if rows.offsets.is_empty() {
            let quantile = compute_weighted_quantile(rows.targets, rows.weights, self.quantile);
            return vec![if HAS_LOG_LINK { rows.ensure_positive(quantile).ln() } else { quantile }];
        }
        if !HAS_LOG_LINK {
            let residuals = rows.map_rows(|target, offset| target - offset);
            return vec![compute_weighted_quantile(&residuals, rows.weights, self.quantile)];
        }
        // The loss is homogeneous, so a row's factor `exp(offset)` moves from its prediction to its weight.
        let ratios = rows.map_rows(|target, offset| target * exp(-offset));
        let mut weights = rows.map_rows(|_, offset| exp(offset));
        for (weight, row_weight) in weights.iter_mut().zip(rows.weights) {
            *weight *= row_weight;
        }
        vec![rows.ensure_positive(compute_weighted_quantile(&ratios, &weights, self.quantile)).ln()]
    }

    /// The loss has no curvature, so the derivative of the inverse link stands in for it.
    #[inline(always)]
    fn compute_hessian(self, prediction: f64, _target: f64) -> f64 {
        if HAS_LOG_LINK { prediction } else { 1.0 }
    }

    fn compute_variance(self, _mean: f64) -> f64 {
        1.0
    }
}
