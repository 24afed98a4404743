//! The pinball loss convolved with a logistic kernel (Fernandes, Guerre and Horta 2021).

use super::Link;
use super::binomial::Binomial;
use super::function::{LossFunction, RowEvaluation, ScalarLoss};
use super::pinball::Pinball;
use super::targets::WeightedTargets;
use crate::kernels::exp;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct SmoothedPinball<const HAS_LOG_LINK: bool> {
    pub quantile: f64,
    pub bandwidth: f64,
}

impl<const HAS_LOG_LINK: bool> SmoothedPinball<HAS_LOG_LINK> {
    #[inline(always)]
    fn evaluate_prediction(self, prediction: f64, target: f64) -> RowEvaluation {
        let excess = prediction - target;
        // The log loss of class 0 is the softplus function.
        let softplus = Binomial.evaluate(excess * self.bandwidth.recip(), 0.0);
        let link_derivative = if HAS_LOG_LINK { prediction } else { 1.0 };
        RowEvaluation {
            loss: self.bandwidth * softplus.loss - self.quantile * excess,
            gradient: (softplus.gradient - self.quantile) * link_derivative,
            hessian: softplus.hessian * self.bandwidth.recip() * link_derivative * link_derivative,
        }
    }
}

impl<const HAS_LOG_LINK: bool> ScalarLoss for SmoothedPinball<HAS_LOG_LINK> {
    #[inline(always)]
    fn evaluate(self, raw_prediction: f64, target: f64) -> RowEvaluation {
        self.evaluate_prediction(if HAS_LOG_LINK { exp(raw_prediction) } else { raw_prediction }, target)
    }
}

impl<const HAS_LOG_LINK: bool> LossFunction for SmoothedPinball<HAS_LOG_LINK> {
    const NAME: &'static str = "smoothed_pinball";
    const LINKS: &'static [Link] = &[Link::Identity, Link::Log];
    const HAS_ESTIMATED_DISPERSION: bool = true;

    fn validate_parameters(self) -> Result<()> {
        Pinball::<HAS_LOG_LINK> { quantile: self.quantile }.validate_parameters()?;
        Error::unless(self.bandwidth.is_normal() && self.bandwidth > 0.0, "bandwidth", "positive", self.bandwidth)
    }

    fn quantile(self) -> Option<f64> {
        Some(self.quantile)
    }

    fn bandwidth(self) -> Option<f64> {
        Some(self.bandwidth)
    }

    /// The minimiser of the unsmoothed loss, which is within the square of the bandwidth of this one's.
    fn compute_constant(self, rows: WeightedTargets<'_>) -> Vec<f64> {
        Pinball::<HAS_LOG_LINK> { quantile: self.quantile }.compute_constant(rows)
    }

    #[inline(always)]
    fn compute_hessian(self, prediction: f64, target: f64) -> f64 {
        self.evaluate_prediction(prediction, target).hessian
    }

    fn compute_variance(self, _mean: f64) -> f64 {
        1.0
    }
}
