//! The summary of `policy`. Its size does not grow with the rows.

use serde::{Deserialize, Serialize};

use super::{Score, TableSummary};

/// The summary of `policy`. All estimates are doubly robust, on test rows that nothing was fitted to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicySummary {
    /// The action's column.
    pub action: String,
    /// The reward's column.
    pub reward: String,
    /// The column of propensities, unless they were estimated.
    pub propensity: Option<String>,
    /// How the table was read.
    #[serde(flatten)]
    pub table: TableSummary,
    /// How the rows were divided. Of a very large log these are a sample.
    pub split: PolicySplit,
    /// The reward model's features: "linear", "curves" or "pairs".
    pub features: String,
    /// The saved policy's mean reward. Its baseline is the mean reward in the log.
    pub value: Score,
    /// How much more the policy earns per row than the log did. Its baseline is 0.
    pub gain: Score,
    /// Each action that has enough rows to disclose.
    pub actions: Vec<ActionSummary>,
    /// How far the log bears the estimate out.
    pub support: Support,
    /// Reasons to doubt the estimate.
    pub warnings: Vec<PolicyWarning>,
    /// The words after `foldwise policy TABLE` that make this model again.
    pub options: Vec<String>,
}

/// How a log's rows were divided.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PolicySplit {
    /// The rows that the policy was learned from.
    pub train: usize,
    /// The rows that only judged it.
    pub test: usize,
}

/// One action in the log and under the policy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ActionSummary {
    /// The action.
    pub name: String,
    /// The share of the test rows in which the log took it.
    pub logged: f64,
    /// The share in which the policy takes it.
    pub chosen: f64,
    /// The mean reward of always taking it. Its baseline is the mean reward in the log.
    pub always: Score,
}

/// How far a log shows what a policy would earn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Support {
    /// The test rows in which the log took the policy's action.
    pub matched_rows: usize,
    /// How many equally weighted rows those are worth.
    pub effective_rows: f64,
    /// The share of the test rows in whose like the log hardly ever takes the policy's action.
    pub unsupported: f64,
    /// Where those rows lie, for the few actions that have most of them.
    pub gaps: Vec<SupportGap>,
}

/// Rows for which the policy takes an action that the log did not try there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SupportGap {
    /// The policy's action.
    pub action: String,
    /// The share of the test rows.
    pub share: f64,
    /// The condition that best marks them out, such as `age is above 61`, if one does.
    pub mostly: Option<String>,
}

/// A reason to doubt a policy's estimated value.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PolicyWarning {
    /// The log rarely takes the policy's action in some rows.
    Unsupported {
        /// The action and the rows.
        gap: SupportGap,
        /// The logging probability below which a row is unsupported.
        min_probability: f64,
    },
    /// The effective sample size of the importance weights is small.
    FewEffectiveRows(f64),
    /// The importance weights have this mean instead of 1.
    InconsistentPropensities(f64),
    /// These actions are never chosen.
    RareActions {
        /// Those with enough rows to disclose.
        actions: Vec<String>,
        /// The number of training rows that each lacks.
        min_row_count: usize,
    },
    /// A warning from a format-1 file, which stored only its text.
    Text(String),
}
