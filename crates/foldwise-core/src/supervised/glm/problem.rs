//! The input and the output of one minimisation in a batch.

use crate::Stop;
use crate::rows::Split;
use crate::supervised::Linear;

/// One minimisation in a batch.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The folds to train on, and to score on.
    pub split: Split,
    /// The weight of the penalty against the mean loss: finite and at least 0.
    pub strength: f64,
    /// A model near the minimiser, if one is known.
    pub warm_start: Option<Linear>,
}

/// The result of a [`Problem`].
#[derive(Clone, Debug)]
pub struct Solution {
    /// The fitted model.
    pub linear: Linear,
    /// Why the solver stopped.
    pub stop: Stop,
    /// The loss of the training rows, without the penalty.
    pub train: LossSum,
    /// The loss of the held-out rows.
    pub held_out: LossSum,
}

/// The weighted sum of some rows' losses, and the sum of their weights.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LossSum {
    /// The weighted sum of the losses.
    pub loss: f64,
    /// The sum of the weights.
    pub weight: f64,
}

impl LossSum {
    /// The weighted mean loss, which is NaN for no rows.
    pub fn mean(self) -> f64 {
        self.loss / self.weight
    }
}
