//! The summary of `evaluate`.

use foldwise_core::loss::Objective;
use serde::{Deserialize, Serialize};

use super::{Checks, EffectGrid, Finding, Scores, Task};

/// What `evaluate` finds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// Regression or classification.
    pub task: Task,
    /// The model's target column, which the table need not have.
    pub target: String,
    /// The model's loss and link.
    pub objective: Objective,
    /// The number of rows in the table.
    pub rows: usize,
    /// The number of those that have a target, and were scored.
    pub scored: usize,
    /// The classes, if there are any.
    pub classes: Vec<String>,
    /// The scores. There are none if no row has a target.
    pub test: Scores,
    /// The test scores that `fit` reported, if the model has its summary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit_test: Option<Scores>,
    /// Diagnostic plots.
    #[serde(flatten)]
    pub checks: Checks,
    /// How all rows, with or without a target, differ from the training rows.
    pub drift: Drift,
    /// Drift, and classes that the model has never seen.
    pub findings: Vec<Finding>,
    /// What was skipped or assumed in reading.
    pub notes: Vec<String>,
    /// The arguments after `foldwise evaluate MODEL TABLE` that reproduce this.
    pub options: Vec<String>,
}

/// How new rows differ from the training rows. It is empty for too few rows to disclose.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Drift {
    /// Each column that the model reads but its time column, from the largest distance.
    pub columns: Vec<DistributionShift>,
    /// The prediction, the second of two classes' probability, or the predicted class of more. A model with a time
    /// column has none, since its predictions are expected to change.
    pub prediction: Option<DistributionShift>,
}

/// One variable's distribution in training and in new rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DistributionShift {
    /// The variable's name.
    pub name: String,
    /// The total variation distance: the fraction of the rows that would have to change bins to match training.
    pub distance: f64,
    /// The population stability index.
    pub psi: f64,
    /// The p-value of a chi-squared test for equal distributions.
    pub p_value: f64,
    /// Whether `distance` is both large and significant.
    pub has_drifted: bool,
    /// Each bin's inclusive upper edge, or its level. One bin of larger numbers or other levels follows, and then one
    /// of missing numbers or unseen levels.
    pub bins: EffectGrid,
    /// The fraction of the training rows in each bin.
    pub training: Vec<f64>,
    /// The fraction of the new rows in each bin, or 0 where they are too few to disclose.
    pub current: Vec<f64>,
}
