//! Rows with one byte per feature.

use std::sync::Arc;

use super::binning::{FeatureBins, MIN_PARALLEL_CELLS};
use super::columns::load_column;
use super::parallel::Threads;
use super::{Binner, LevelSet};
use crate::kernels::histogram::{LANE_COUNT, MISSING_BIN, TILE_ROWS, ThresholdTable, allocate_words, gather_words};
use crate::rows::{Block, Matrix};
use crate::{Error, Result, pool};

/// Binned features. Cloning is cheap.
///
/// Features are stored in groups of eight, as one `u64` per row with feature `i` in byte `i % 8` of group `i / 8`.
#[derive(Clone, Debug)]
pub struct BinnedMatrix {
    binner: Binner,
    row_count: usize,
    groups: Vec<Arc<Vec<u64>>>,
}

/// Maps one feature's values to bins.
#[derive(Clone, Debug)]
pub(super) enum BinEncoder {
    Numeric(ThresholdTable),
    Categorical(LevelSet),
}

impl BinEncoder {
    pub fn encode(&self, values: &[f64; TILE_ROWS], bins: &mut [u8; TILE_ROWS]) {
        match self {
            Self::Numeric(table) => table.find_bins(values, bins),
            Self::Categorical(levels) => {
                for (bin, &value) in bins.iter_mut().zip(values) {
                    *bin = LevelSet::parse_level(value).filter(|&level| levels.contains(level)).unwrap_or(MISSING_BIN);
                }
            }
        }
    }
}

impl BinnedMatrix {
    /// Bins all rows of `x`.
    pub fn new(binner: &Binner, x: Matrix<'_>) -> Result<Self> {
        Self::encode(binner, x, None, true)
    }

    /// Bins some rows of `x`. Panics if an index is out of range.
    pub fn from_rows(binner: &Binner, x: Matrix<'_>, rows: &[u32]) -> Result<Self> {
        Self::encode(binner, x, Some(rows), true)
    }

    pub(super) fn encode(binner: &Binner, x: Matrix<'_>, rows: Option<&[u32]>, is_parallel: bool) -> Result<Self> {
        x.check_feature_count(binner.feature_count())?;
        let row_count = rows.map_or(x.row_count(), <[u32]>::len);
        if row_count > i32::MAX as usize {
            return Err(Error::Shape(format!("X has {row_count} rows; at most {} can be binned in memory", i32::MAX)));
        }
        let create_encoder = |feature: &FeatureBins| match feature {
            FeatureBins::Numeric(thresholds) => BinEncoder::Numeric(ThresholdTable::new(thresholds)),
            FeatureBins::Categorical(levels) => BinEncoder::Categorical(*levels),
        };
        let encoders: Vec<BinEncoder> = binner.features.iter().map(create_encoder).collect();
        let mut groups: Vec<Vec<u64>> = encoders.chunks(LANE_COUNT).map(|_| allocate_words(row_count)).collect();
        let task_rows = (row_count / 64).clamp(1, 1 << 14).next_multiple_of(TILE_ROWS);
        let mut group_chunks: Vec<_> = groups.iter_mut().map(|group| group.chunks_mut(task_rows)).collect();
        let tasks = (0..row_count)
            .step_by(task_rows)
            .map(|start| (start, group_chunks.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>()));
        let threads = Threads::new(is_parallel && row_count * encoders.len() >= MIN_PARALLEL_CELLS);
        threads.map(tasks, |(task_start, mut outputs)| {
            let mut values = [0.0; TILE_ROWS];
            let mut bins = [0; TILE_ROWS];
            for start in (task_start..row_count.min(task_start + task_rows)).step_by(TILE_ROWS) {
                let tile = start..row_count.min(start + TILE_ROWS);
                if pool::checkpoint().is_err() {
                    return;
                }
                for (feature, encoder) in encoders.iter().enumerate() {
                    match rows {
                        Some(rows) => {
                            load_column(x, feature, rows[tile.clone()].iter().map(|&row| row as usize), &mut values)
                        }
                        None => load_column(x, feature, tile.clone(), &mut values),
                    }
                    encoder.encode(&values, &mut bins);
                    for (word, &bin) in outputs[feature / LANE_COUNT][start - task_start..].iter_mut().zip(&bins) {
                        *word |= u64::from(bin) << (8 * (feature % LANE_COUNT));
                    }
                }
            }
        });
        pool::checkpoint()?;
        Ok(Self { binner: binner.clone(), row_count, groups: groups.into_iter().map(Arc::new).collect() })
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The bins of the features.
    pub fn binner(&self) -> &Binner {
        &self.binner
    }

    /// The words that hold `feature`, in their byte `feature % 8`.
    pub(super) fn get_group(&self, feature: usize) -> &[u64] {
        &self.groups[feature / LANE_COUNT]
    }

    /// A copy of some rows. Panics if an index is out of range.
    pub fn select_rows(&self, rows: &[u32]) -> Self {
        let select = |group: &Arc<Vec<u64>>| {
            let mut selected = allocate_words(rows.len());
            gather_words(group, rows, &mut selected);
            Arc::new(selected)
        };
        Self { binner: self.binner.clone(), row_count: rows.len(), groups: self.groups.iter().map(select).collect() }
    }

    /// These features followed by those of `other`. Full groups of `self` are shared, not copied.
    pub fn concatenate_features(&self, other: &Self) -> Result<Self> {
        if other.row_count != self.row_count {
            return Err(Error::Shape(format!("`other` has {} rows; expected {}", other.row_count, self.row_count)));
        }
        let mut groups = self.groups.clone();
        for (source, destination) in (0..other.binner.feature_count()).zip(self.binner.feature_count()..) {
            if destination.is_multiple_of(LANE_COUNT) {
                groups.push(Arc::new(allocate_words(self.row_count)));
            }
            let words = Arc::make_mut(&mut groups[destination / LANE_COUNT]);
            for (word, source_word) in words.iter_mut().zip(other.get_group(source)) {
                *word |= (source_word >> (8 * (source % LANE_COUNT)) & 255) << (8 * (destination % LANE_COUNT));
            }
        }
        let features = self.binner.features.iter().chain(other.binner.features.iter()).cloned().collect();
        Ok(Self { binner: Binner { features }, row_count: self.row_count, groups })
    }
}

/// Binned features with their targets, weights and offsets.
#[derive(Clone, Debug)]
pub struct BinnedRows {
    /// The features.
    pub bins: BinnedMatrix,
    /// One target per row.
    pub targets: Vec<f64>,
    /// One weight per row, or empty for weights of 1. A row of weight 0 is absent.
    pub weights: Vec<f64>,
    /// Terms added to the raw predictions: row-major with one per output, or empty for none.
    pub offsets: Vec<f64>,
}

impl BinnedRows {
    /// Bins all rows of `block`.
    pub fn new(binner: &Binner, block: Block<'_>) -> Result<Self> {
        let bins = BinnedMatrix::new(binner, block.x)?;
        Ok(Self { bins, targets: block.targets.into(), weights: block.weights.into(), offsets: block.offsets.into() })
    }

    /// Bins some rows of `block`. Panics if an index is out of range.
    pub fn from_rows(binner: &Binner, block: Block<'_>, rows: &[u32]) -> Result<Self> {
        Ok(Self::gather_labels(BinnedMatrix::from_rows(binner, block.x, rows)?, block, rows))
    }

    /// A copy of some rows, such as a fold's. Panics if an index is out of range.
    pub fn select_rows(&self, rows: &[u32]) -> Self {
        Self::gather_labels(self.bins.select_rows(rows), self.labels(), rows)
    }

    fn gather_labels(bins: BinnedMatrix, block: Block<'_>, rows: &[u32]) -> Self {
        let labels = block.without_features().gather(rows);
        Self { bins, targets: labels.targets, weights: labels.weights, offsets: labels.offsets }
    }

    /// The rows without their features.
    pub(super) fn labels(&self) -> Block<'_> {
        let block = Block::new(Matrix::row_major(&[], self.bins.row_count, 0));
        Block { targets: &self.targets, weights: &self.weights, offsets: &self.offsets, ..block }
    }
}
