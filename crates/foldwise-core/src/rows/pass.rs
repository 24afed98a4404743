//! The interface between learners and the drivers that hold rows.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Block, OwnedBlock, Shape};
use crate::kernels::mean_row;
use crate::{Error, Result};

/// An aggregation over all rows. It is serialisable, so it can run wherever the rows are.
pub trait Pass: Sync + Serialize + DeserializeOwned {
    /// The key under which a cluster's executors register this pass.
    const NAME: &'static str;
    /// The accumulator.
    type Statistics: Send + Serialize + DeserializeOwned;

    /// The statistics of no rows.
    fn empty(&self, shape: Shape) -> Self::Statistics;
    /// Adds a block of rows.
    fn add(&self, statistics: &mut Self::Statistics, block: Block<'_>);
    /// Adds the statistics of later rows.
    fn merge(&self, earlier: &mut Self::Statistics, later: Self::Statistics);

    /// The grain size: the fewest rows per task that amortise creating and merging an accumulator.
    fn grain(&self, _shape: Shape) -> usize {
        0
    }
}

/// A driver: rows in memory, in a file or on a cluster. It owns parallelism, merge order and cancellation.
pub trait Rows: Sync {
    /// The numbers of rows, features, targets and offsets.
    fn shape(&self) -> Shape;

    /// Runs `pass` over every row once.
    fn run<P: Pass>(&self, pass: &P) -> Result<P::Statistics>;

    /// A deterministic, representative sample of at most `limit` rows with a positive weight, with their targets,
    /// weights, offsets and folds. A cluster may return fewer.
    fn sample(&self, limit: usize) -> Result<OwnedBlock>;

    /// The error to report when a pass's statistics are not finite. Passes do not validate each value, because NaN
    /// and infinity propagate to their sums.
    fn explain_not_finite(&self) -> Error {
        Error::Overflow
    }

    /// The mean of a small sample, which passes subtract to avoid cancellation.
    fn origin(&self) -> Result<Origin> {
        let sample = self.sample(((1 << 16) / self.shape().cells_per_row()).clamp(32, 256))?;
        let rows = 0..sample.dense.rows();
        if rows.is_empty() {
            return Err(Error::NoRows);
        }
        let target_count = self.shape().target_count;
        let targets = sample.block().compute_adjusted_targets();
        Ok(Origin {
            dense: mean_row(rows.clone().map(|row| sample.dense.row(row))),
            targets: mean_row(rows.map(|row| &targets[row * target_count..][..target_count])),
        })
    }
}

/// Shifts that roughly centre the rows. Sparse features are not shifted, which keeps them sparse.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// The shift of each dense feature.
    pub dense: Vec<f64>,
    /// The shift of each target less its offset.
    pub targets: Vec<f64>,
}
