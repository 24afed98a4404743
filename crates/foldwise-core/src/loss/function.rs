//! The traits that each loss implements. [`Objective`](super::Objective) documents the methods that it forwards.

use super::Link;
use super::targets::WeightedTargets;
use crate::Result;
use crate::kernels::{Real, dispatch};

/// One loss under one link.
pub(super) trait LossFunction: BatchLoss {
    const NAME: &'static str;
    /// The supported links, the canonical one first.
    const LINKS: &'static [Link];
    const HAS_ESTIMATED_DISPERSION: bool;
    const HAS_CONSTANT_HESSIAN: bool = false;
    const HAS_CURVATURE: bool = true;
    const NEEDS_POSITIVE_RAW_PREDICTIONS: bool = false;

    fn validate_parameters(self) -> Result<()> {
        Ok(())
    }

    fn output_count(self) -> usize {
        1
    }

    fn class_count(self) -> Option<usize> {
        None
    }

    fn quantile(self) -> Option<f64> {
        None
    }

    fn bandwidth(self) -> Option<f64> {
        None
    }

    fn variance_power(self) -> Option<f64> {
        None
    }

    /// The target requirement as a clause of an error message.
    fn describe_valid_targets(self) -> &'static str {
        "targets must be finite"
    }

    #[inline(always)]
    fn is_valid_target(self, target: f64) -> bool {
        target.is_finite()
    }

    fn compute_constant(self, rows: WeightedTargets<'_>) -> Vec<f64>;

    fn compute_hessian(self, prediction: f64, target: f64) -> f64;

    fn compute_variance(self, mean: f64) -> f64;

    fn compute_log_likelihood(self, _rows: WeightedTargets<'_>, _deviance: f64, _dispersion: f64) -> Option<f64> {
        None
    }
}

/// The vectorised loops, on output-major slices.
pub(super) trait BatchLoss: Copy {
    fn compute_losses_and_gradients(self, raw_predictions: &mut [f64], targets: &[f64], losses: &mut [f64]);

    fn compute_gradients_and_hessians<T: Real>(
        self,
        raw_predictions: &[f64],
        targets: &[f64],
        gradients: &mut [T],
        hessians: &mut [T],
    );
}

/// A row's loss and its derivatives with respect to the raw prediction.
pub(super) struct RowEvaluation {
    pub loss: f64,
    pub gradient: f64,
    pub hessian: f64,
}

/// A loss with one output, whose [`BatchLoss`] loops follow from one row's formula.
pub(super) trait ScalarLoss: Copy {
    /// Must be `#[inline(always)]` and free of calls, so that each loop vectorises and drops the fields it ignores.
    fn evaluate(self, raw_prediction: f64, target: f64) -> RowEvaluation;
}

impl<L: ScalarLoss> BatchLoss for L {
    fn compute_losses_and_gradients(self, raw_predictions: &mut [f64], targets: &[f64], losses: &mut [f64]) {
        dispatch!(|_| for ((value, &target), loss) in raw_predictions.iter_mut().zip(targets).zip(losses.iter_mut()) {
            let row = self.evaluate(*value, target);
            *loss = row.loss;
            *value = row.gradient;
        })
    }

    fn compute_gradients_and_hessians<T: Real>(
        self,
        raw_predictions: &[f64],
        targets: &[f64],
        gradients: &mut [T],
        hessians: &mut [T],
    ) {
        dispatch!(|_| {
            let derivatives = gradients.iter_mut().zip(hessians.iter_mut());
            for ((&raw_prediction, &target), (gradient, hessian)) in
                raw_predictions.iter().zip(targets).zip(derivatives)
            {
                let row = self.evaluate(raw_prediction, target);
                *gradient = T::rounded(row.gradient);
                *hessian = T::rounded(row.hessian);
            }
        })
    }
}
