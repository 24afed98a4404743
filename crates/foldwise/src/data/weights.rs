//! A table's weight column. A row of weight 0 counts as absent.

use serde::{Deserialize, Serialize};

use super::Scan;
use crate::Result;
use crate::table::Chunk;

/// Validates a weight column and counts its zeros.
#[derive(Serialize, Deserialize)]
pub(crate) struct WeightScan {
    pub(super) column: usize,
}

/// The number of rows of weight 0 in the chunk that starts at `first_row`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct ZeroWeightCount {
    pub first_row: usize,
    pub count: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct WeightStatistics {
    /// One entry for each chunk that has a zero.
    pub(super) zero_counts: Vec<ZeroWeightCount>,
    /// The index and the weight of the first row whose weight is missing or negative.
    pub(super) first_invalid: Option<(usize, f64)>,
}

/// A chunk's weights, or an empty slice if there is no weight column.
pub(super) fn get_weights(chunk: &Chunk, column: Option<usize>) -> &[f64] {
    column.and_then(|column| chunk.columns[column].values()).map_or(&[], |values| values)
}

impl Scan for WeightScan {
    const NAME: &'static str = "weights";
    type Output = WeightStatistics;

    fn empty(&self) -> WeightStatistics {
        WeightStatistics::default()
    }

    fn add(&self, statistics: &mut WeightStatistics, chunk: &Chunk, first_row: usize) -> Result<()> {
        let weights = get_weights(chunk, Some(self.column));
        let count = weights.iter().filter(|&&weight| weight == 0.0).count();
        let zero_counts = Vec::from_iter((count > 0).then_some(ZeroWeightCount { first_row, count }));
        let first_invalid =
            (first_row..).zip(weights.iter().copied()).find(|(_, weight)| weight.is_nan() || *weight < 0.0);
        self.merge(statistics, WeightStatistics { zero_counts, first_invalid });
        Ok(())
    }

    fn merge(&self, earlier: &mut WeightStatistics, later: WeightStatistics) {
        earlier.zero_counts.extend(later.zero_counts);
        earlier.first_invalid = earlier.first_invalid.or(later.first_invalid);
    }
}
