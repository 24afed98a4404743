//! The dimensions of a set of rows.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The dimensions of a set of rows. Dense features come before sparse ones.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// The number of rows.
    pub row_count: usize,
    /// The number of dense features.
    pub dense_count: usize,
    /// The number of sparse features.
    pub sparse_count: usize,
    /// The approximate number of stored sparse entries per row.
    pub stored_per_row: usize,
    /// The number of targets per row.
    pub target_count: usize,
    /// The number of offsets per row: 0, or one per output.
    pub offset_count: usize,
}

impl Shape {
    /// The number of features.
    pub fn feature_count(self) -> usize {
        self.dense_count + self.sparse_count
    }

    /// The approximate number of stored feature values per row, and at least 1.
    pub fn cells_per_row(self) -> usize {
        (self.dense_count + self.stored_per_row).max(1)
    }

    /// Fails unless there is no offset, or one for each of `output_count` outputs.
    pub fn validate_offsets(self, output_count: usize) -> Result<()> {
        if self.offset_count == 0 || self.offset_count == output_count {
            return Ok(());
        }
        Err(Error::Shape(format!("offsets has {} values per row; expected {output_count}", self.offset_count)))
    }

    /// Fails unless each row has one target, and offsets as [`Self::validate_offsets`] requires.
    pub fn validate_supervised(self, output_count: usize) -> Result<()> {
        if self.target_count != 1 && self.row_count > 0 {
            return Err(Error::Shape(format!("y has {} values per row; expected 1", self.target_count)));
        }
        self.validate_offsets(output_count)
    }

    /// The rows per block: few enough to stay in the cache, and enough to amortise a kernel call.
    pub(super) fn compute_block_size(self) -> usize {
        ((1 << 17) / self.cells_per_row()).clamp(256, 4096).next_multiple_of(128)
    }

    /// The grain size of a pass whose statistics are vectors over the features.
    pub(crate) fn compute_vector_grain(self) -> usize {
        8 * self.feature_count() / self.cells_per_row()
    }
}
