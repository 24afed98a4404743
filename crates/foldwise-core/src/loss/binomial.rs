//! The log loss of two classes, under the logit link.

use super::Link;
use super::function::{LossFunction, RowEvaluation, ScalarLoss};
use super::multinomial::{MIN_COMPLEMENT, compute_class_variance, fit_softmax_intercepts};
use super::targets::WeightedTargets;
use crate::kernels::{exp, ln};

#[derive(Clone, Copy)]
pub(super) struct Binomial;

impl ScalarLoss for Binomial {
    #[inline(always)]
    fn evaluate(self, raw_prediction: f64, target: f64) -> RowEvaluation {
        // Working with the odds of the less probable class keeps the digits of small probabilities.
        let odds = exp(-raw_prediction.abs());
        let predicted_class = if raw_prediction > 0.0 { 1.0 } else { 0.0 };
        let total = 1.0 + odds;
        let larger_probability = 1.0 / total;
        let smaller_probability = odds * larger_probability;
        // The second term corrects the rounding of `1 + odds`, as `ln_1p` would.
        let log_total = ln(total) + (odds - (total - 1.0)) * larger_probability;
        RowEvaluation {
            loss: log_total + (predicted_class - target) * raw_prediction,
            gradient: (predicted_class - target) - smaller_probability.copysign(predicted_class - 0.5),
            hessian: larger_probability * smaller_probability.max(MIN_COMPLEMENT),
        }
    }
}

impl LossFunction for Binomial {
    const NAME: &'static str = "binomial";
    const LINKS: &'static [Link] = &[Link::Logit];
    const HAS_ESTIMATED_DISPERSION: bool = false;

    fn class_count(self) -> Option<usize> {
        Some(2)
    }

    fn describe_valid_targets(self) -> &'static str {
        "the binomial loss requires targets from 0 to 1"
    }

    #[inline(always)]
    fn is_valid_target(self, target: f64) -> bool {
        (0.0..=1.0).contains(&target)
    }

    fn compute_constant(self, rows: WeightedTargets<'_>) -> Vec<f64> {
        let complements: Vec<f64> = rows.targets.iter().map(|target| 1.0 - target).collect();
        let fractions = [rows.compute_mean(&complements), rows.compute_mean(rows.targets)];
        let offsets = [&vec![0.0; rows.offsets.len()], rows.offsets].concat();
        let intercepts = fit_softmax_intercepts(rows, &fractions, &offsets);
        vec![intercepts[1] - intercepts[0]]
    }

    #[inline(always)]
    fn compute_hessian(self, prediction: f64, _target: f64) -> f64 {
        compute_class_variance(prediction)
    }

    fn compute_variance(self, mean: f64) -> f64 {
        compute_class_variance(mean)
    }

    fn compute_log_likelihood(self, _rows: WeightedTargets<'_>, deviance: f64, _dispersion: f64) -> Option<f64> {
        Some(-0.5 * deviance)
    }
}
