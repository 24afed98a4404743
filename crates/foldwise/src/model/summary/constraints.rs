//! The summary of a model's monotone constraints.

use serde::{Deserialize, Serialize};

/// The columns that the prediction is monotone in, and what that costs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConstraintSummary {
    /// The prediction, or the second class's probability, never falls as one of these rises.
    pub increasing: Vec<String>,
    /// It never rises as one of these rises.
    pub decreasing: Vec<String>,
    /// The selected model's validation loss.
    pub validation_loss: f64,
    /// That of the same search without the constraints.
    pub unconstrained_validation_loss: f64,
}
