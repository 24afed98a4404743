//! Detects dependence between rows that a random split would turn into an optimistic score.

mod distances;
mod keys;
mod matching;
mod near_duplicates;
mod statistics;
mod time;

pub use keys::find_shared_groups;
pub use time::{detect_time_dependence, find_autocorrelation};

use super::prepare::{PreparedTable, SplitRule};
use super::validation::TrainingData;
use crate::Result;
use crate::model::Finding;

/// Dependence that was detected, and the split that respects it.
pub struct DetectedDependence {
    /// `None` if the table is too large to group.
    pub rule: Option<SplitRule>,
    pub finding: Finding,
}

/// Looks for repeated entities: by a key column, by equal values in most columns, or by close values.
pub fn detect_groups(table: &PreparedTable<'_>, data: &TrainingData<'_>) -> Result<Option<DetectedDependence>> {
    if data.row_count() < 2 * statistics::MIN_GROUP_COUNT {
        return Ok(None);
    }
    if let Some(detected) = keys::detect_entity_key(table, data) {
        return Ok(Some(detected));
    }
    let (matching, near) = rayon::join(
        || matching::detect_matching_rows(table, data),
        || near_duplicates::detect_near_duplicates(table, data),
    );
    Ok(near?.or(matching?))
}
