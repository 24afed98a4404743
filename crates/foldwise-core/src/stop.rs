//! When an iterative fit ends, and why it did.

use serde::{Deserialize, Serialize};

/// When an iterative fit gives up or is satisfied.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// The most steps to take.
    pub max_iterations: u32,
    /// The fit has converged when its estimated gap is below this share of the loss.
    pub tolerance: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_iterations: 1000, tolerance: 1e-12 }
    }
}

/// Why an iterative fit ended. `gap` estimates how far the loss is above its minimum.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are explained above")]
pub enum Stop {
    /// The tolerance was met.
    Converged { steps: u32 },
    /// The steps ran out first.
    StepLimit { steps: u32, gap: f64 },
    /// No step lowered the loss any further.
    Stalled { steps: u32, gap: f64 },
}

impl Stop {
    /// The number of steps taken.
    pub fn steps(self) -> u32 {
        let (Self::Converged { steps } | Self::StepLimit { steps, .. } | Self::Stalled { steps, .. }) = self;
        steps
    }

    /// Whether the tolerance was met.
    pub fn converged(self) -> bool {
        matches!(self, Self::Converged { .. })
    }
}
