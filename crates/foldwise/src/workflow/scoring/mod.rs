//! Scores a predictor on labelled rows.

mod accumulator;
mod bins;
mod classification;
mod decision;
mod metrics;
mod plots;
mod rates;
mod regression;
mod timeline;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

pub use accumulator::ScoreAccumulator;
pub use metrics::{Dependence, HoldoutResult, SamplingModel, compute_cluster_keys};

use crate::Result;
use crate::data::{Reader, RowMetadataBuilder, Scan, Source, compute_key_limit};
use crate::model::Predictor;
use crate::table::Chunk;

/// The most predicted values that are retained for intervals, rankings and plots. Other scores are exact for any count.
const MAX_RETAINED_PREDICTIONS: usize = 1 << 17;
const MIN_RETAINED_ROWS: usize = 1 << 13;
/// The probability that log loss charges for a class that was given none.
pub const MIN_PROBABILITY: f64 = 1e-15;

/// Scores the rows of one fold of a table.
#[derive(Serialize, Deserialize)]
pub(crate) struct HoldoutEvaluator<'a> {
    reader: Reader,
    metadata_builder: Cow<'a, RowMetadataBuilder>,
    predictor: Cow<'a, Predictor>,
    fold: u16,
    class_count: usize,
    key_limit: u64,
}

impl<'a> HoldoutEvaluator<'a> {
    /// `fold` has about `row_count` rows. `class_count` includes any classes that only those rows have.
    pub fn new(
        source: Source<'_>,
        metadata_builder: &'a RowMetadataBuilder,
        predictor: &'a Predictor,
        fold: u16,
        row_count: usize,
        class_count: usize,
    ) -> Result<Self> {
        let retained_count = (MAX_RETAINED_PREDICTIONS / predictor.baseline.len()).max(MIN_RETAINED_ROWS);
        Ok(Self {
            reader: Reader::new(&predictor.variables, source)?,
            metadata_builder: Cow::Borrowed(metadata_builder),
            predictor: Cow::Borrowed(predictor),
            fold,
            class_count,
            key_limit: compute_key_limit(retained_count, row_count),
        })
    }
}

impl Scan for HoldoutEvaluator<'_> {
    const NAME: &'static str = "scoring";
    type Output = ScoreAccumulator;

    fn empty(&self) -> ScoreAccumulator {
        ScoreAccumulator::new(&self.predictor, self.class_count)
    }

    fn add(&self, accumulator: &mut ScoreAccumulator, chunk: &Chunk, first_row: usize) -> Result<()> {
        let metadata = self.metadata_builder.build(chunk, first_row);
        let rows: Vec<usize> =
            (0..chunk.rows).filter(|&row| metadata.folds[row] == self.fold && metadata.weights[row] > 0.0).collect();
        let frame = self.reader.read(chunk).gather(&rows);
        accumulator.add_rows(&self.predictor, &frame, &metadata.gather(&rows), self.key_limit)
    }

    fn merge(&self, earlier: &mut ScoreAccumulator, later: ScoreAccumulator) {
        earlier.merge(later);
    }
}
