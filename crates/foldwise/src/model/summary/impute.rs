//! What `impute` found. Its size does not grow with the rows.

use serde::{Deserialize, Serialize};

use super::TableSummary;

/// The summary of `impute`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImputeSummary {
    /// How the table was read.
    #[serde(flatten)]
    pub table: TableSummary,
    /// The number of cells filled.
    pub filled: usize,
    /// Each column that was filled, in the table's order.
    pub imputed: Vec<ImputedColumn>,
    /// The columns whose empty cells stay empty: wholly empty ones, free text, identifiers and tick boxes.
    pub left_empty: Vec<String>,
    /// The number of rows learned from, which for a large table are a sample.
    pub learned_from: usize,
    /// The words after `foldwise impute TABLE` that fill the table again.
    pub options: Vec<String>,
}

/// How one column is filled, and how well that restores its known cells in held-out rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImputedColumn {
    /// The column.
    pub name: String,
    /// The number of its cells filled.
    pub filled: usize,
    /// What `error` and `baseline` measure.
    pub measure: ImputeMeasure,
    /// The number of known cells that were hidden.
    pub hidden: usize,
    /// The error on them, unless they were too few to disclose.
    pub error: Option<f64>,
    /// The error of filling them with the column's mean or commonest level.
    pub baseline: Option<f64>,
    /// Whether the other columns fill it. If they do no better than the baseline, that is used.
    pub from_others: bool,
    /// Whether boosted trees take part, because they restored the hidden cells clearly better.
    #[serde(default)]
    pub uses_trees: bool,
}

/// The error of filled cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImputeMeasure {
    /// The root mean squared error, in days for dates.
    Rmse,
    /// The share of wrong levels.
    ErrorRate,
}
