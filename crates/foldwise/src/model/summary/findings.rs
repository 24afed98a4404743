//! Reasons to doubt a model's scores.

use serde::{Deserialize, Serialize};

use super::Scores;

/// A reason to doubt the scores, or a hazard that was handled.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The category.
    pub kind: FindingKind,
    /// The columns concerned.
    pub columns: Vec<String>,
    /// For dependence that did not change the split: the cross-validated RMSE or loss under a split that respects it.
    #[serde(rename = "stricter", skip_serializing_if = "Option::is_none")]
    pub strict_loss: Option<f64>,
    /// What was measured.
    pub evidence: Evidence,
}

/// The categories of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A column of row numbers or keys was left out.
    Identifier,
    /// The target can be read from other columns.
    Leak,
    /// Some rows are copies or near-copies of others.
    Duplicates,
    /// Rows are dependent within groups.
    Groups,
    /// The scored rows are distributed differently from the training rows.
    Drift,
    /// Residuals are autocorrelated.
    SerialDependence,
    /// A class has few rows.
    RareClass,
}

/// The measurements behind a [`Finding`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Evidence {
    /// The columns were left out as identifiers.
    Identifiers,
    /// The columns reveal `target`. `scores_without` are the test scores of a search that omits them.
    Leak { target: String, mechanism: LeakMechanism, scores_without: Box<Scores> },
    /// This `fraction` of the rows repeat another row exactly.
    Duplicates { fraction: f64, share_a_fold: bool },
    /// This `fraction` of the rows have a near-copy, or match another row in the columns.
    NearDuplicates { fraction: f64, is_exact_in_columns: bool, share_a_fold: bool },
    /// The column identifies repeated entities, and each shares a fold.
    RepeatedEntities { group_count: usize },
    /// The column's levels lie on both sides of the split, which has the cross-validated `loss`.
    SharedGroups { group_count: usize, loss: f64 },
    /// Residuals have this `correlation` along the date column, so the split became chronological.
    TimeDependence { correlation: f64 },
    /// Residuals have this `correlation` along the column, or else along the row order. `loss` is the cross-validated
    /// one of the split in use, unless that is already chronological.
    Autocorrelation { correlation: f64, loss: Option<f64> },
    /// Up to this `fraction` of the rows would have to change bins to match the training distribution.
    Drift { fraction: f64 },
    /// The same for the distribution of the predictions.
    PredictionDrift { fraction: f64 },
    /// None of `classes` has over `max_row_count` rows.
    RareClasses { classes: Vec<String>, max_row_count: usize },
    /// The scored rows have classes that the model cannot predict.
    UnseenClasses(Vec<String>),
    /// A finding from a format-1 file, which stored only its text.
    Text(String),
}

/// How columns reveal the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LeakMechanism {
    /// Each column alone nearly determines the target.
    SingleColumn,
    /// The target is an exact function of the columns together.
    Formula,
    /// Each column is filled for one class only.
    FilledForOneClass,
}

impl Finding {
    pub(crate) fn new(kind: FindingKind, columns: Vec<String>, evidence: Evidence) -> Self {
        Self { kind, columns, strict_loss: None, evidence }
    }
}
