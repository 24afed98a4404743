//! Link functions.

use serde::{Deserialize, Serialize};

use crate::kernels::{dispatch, exp, exp_in_place};

/// The function that maps a prediction to a raw prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    /// `prediction = raw_prediction`.
    Identity,
    /// `prediction = exp(raw_prediction)`.
    Log,
    /// `prediction = 1 / (1 + exp(-raw_prediction))`.
    Logit,
    /// A row's predictions are proportional to `exp(raw_prediction)` and sum to 1.
    Softmax,
}

impl Link {
    /// The name in lower case, as it is serialised.
    pub fn name(self) -> &'static str {
        match self {
            Self::Identity => "identity",
            Self::Log => "log",
            Self::Logit => "logit",
            Self::Softmax => "softmax",
        }
    }

    /// Replaces row-major raw predictions, `output_count` per row, with predictions.
    pub(super) fn apply_inverse(self, values: &mut [f64], output_count: usize) {
        match self {
            Self::Identity => {}
            Self::Log => exp_in_place(values),
            Self::Logit => dispatch!(|_| for value in values.iter_mut() {
                *value = 1.0 / (1.0 + exp(-*value));
            }),
            Self::Softmax => dispatch!(|_| apply_softmax(values, output_count)),
        }
    }
}

#[inline(always)]
fn apply_softmax(values: &mut [f64], class_count: usize) {
    for row in values.chunks_exact_mut(class_count) {
        let maximum = row.iter().copied().fold(f64::MIN, f64::max);
        for value in row {
            *value -= maximum;
        }
    }
    // One loop over all rows vectorises, however few the classes.
    for value in values.iter_mut() {
        *value = exp(*value);
    }
    for row in values.chunks_exact_mut(class_count) {
        let scale = 1.0 / row.iter().sum::<f64>();
        for value in row {
            *value *= scale;
        }
    }
}
