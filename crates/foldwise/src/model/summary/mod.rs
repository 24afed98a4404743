//! What a learning command found, as data. The sentences that describe it are rendered in `report`.

mod constraints;
mod evaluation;
mod findings;
mod fit;
mod forecast;
mod impute;
mod policy;
mod scores;
mod structure;

use serde::{Deserialize, Serialize};

pub use constraints::*;
pub use evaluation::*;
pub use findings::*;
pub use fit::*;
pub use forecast::*;
pub use impute::*;
pub use policy::*;
pub use scores::*;
pub use structure::*;

use crate::data::{ColumnSummary, Profile, Source};

/// The data behind `--json`, the terminal screen and the report.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Summary {
    /// From `fit`.
    Fit(Box<FitSummary>),
    /// From `cluster`.
    Cluster(Box<ClusterSummary>),
    /// From `reduce`.
    Reduce(Box<ReduceSummary>),
    /// From `density`.
    Density(Box<DensitySummary>),
    /// From `denoise`.
    Denoise(Box<DenoiseSummary>),
    /// From `impute`, which saves no model.
    Impute(Box<ImputeSummary>),
    /// From `policy`.
    Policy(Box<PolicySummary>),
}

/// How a table was read. It is all of `inspect`'s summary, and part of every other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableSummary {
    /// The number of rows.
    pub rows: usize,
    /// Each column, in the table's order.
    pub columns: Vec<ColumnSummary>,
    /// The reader's log of what it skipped or assumed.
    pub notes: Vec<String>,
}

impl TableSummary {
    pub(crate) fn new(source: Source<'_>, profile: &Profile) -> Self {
        Self { rows: profile.row_count, columns: profile.summarize_columns(), notes: profile.collect_notes(source) }
    }
}
