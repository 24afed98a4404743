//! Chooses each feature's bins.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::LevelSet;
use super::columns::load_column;
use super::parallel::Threads;
use crate::kernels::histogram::{LANE_COUNT, MISSING_BIN, decode_sort_key, encode_sort_key};
use crate::learner::define_setters;
use crate::rows::Block;
use crate::{Error, Result, pool, random};

/// Fewer cells than this are binned on the calling thread.
pub(super) const MIN_PARALLEL_CELLS: usize = 1 << 14;

/// Settings for quantile binning. Each feature also has a bin for missing values.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Binning {
    /// The most bins of a numeric feature, from 2 to 255. Default 255.
    pub max_bin_count: usize,
    /// The features whose values are level codes from 0 to 254, or NaN. Default none.
    pub categorical_features: Vec<usize>,
    /// The most rows from which quantiles are computed. Default 200,000.
    pub sample_size: usize,
}

impl Default for Binning {
    fn default() -> Self {
        Self { max_bin_count: 255, categorical_features: Vec::new(), sample_size: 200_000 }
    }
}

define_setters!(Binning {
    with_max_bin_count(max_bin_count: usize),
    with_categorical_features(categorical_features: Vec<usize>),
    with_sample_size(sample_size: usize),
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum FeatureBins {
    /// Ascending, finite thresholds. A value's bin is the number of thresholds below it.
    Numeric(Vec<f64>),
    /// The levels seen in training. A level's bin is its code, and any other value is missing.
    Categorical(LevelSet),
}

impl FeatureBins {
    /// The number of bins, excluding that of missing values.
    pub fn bin_count(&self) -> usize {
        match self {
            Self::Numeric(thresholds) => thresholds.len() + 1,
            Self::Categorical(levels) => levels.iter().last().map_or(1, |level| usize::from(level) + 1),
        }
    }
}

/// The bins of each feature. Cloning is cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Binner {
    pub(super) features: Arc<[FeatureBins]>,
}

impl Binning {
    /// Fits the bins to the weighted rows of `block`.
    pub fn fit(&self, block: Block<'_>) -> Result<Binner> {
        self.fit_rows(block, &block.find_active_rows())
    }

    /// Fits the bins to some rows of `block`. Panics if an index is out of range.
    pub fn fit_rows(&self, block: Block<'_>, rows: &[u32]) -> Result<Binner> {
        let feature_count = block.x.feature_count();
        Error::unless((2..=255).contains(&self.max_bin_count), "max_bin_count", "from 2 to 255", self.max_bin_count)?;
        Error::unless(self.sample_size > 0, "sample_size", "at least 1", self.sample_size)?;
        let mut is_categorical = vec![false; feature_count];
        for &feature in &self.categorical_features {
            Error::unless(feature < feature_count, "categorical_features", "feature indices of X", feature)?;
            is_categorical[feature] = true;
        }
        let rows: Vec<u32> = rows.iter().copied().filter(|&row| block.weight(row as usize) > 0.0).collect();
        if rows.is_empty() {
            return Err(Error::NoRows);
        }
        let sample = sample_evenly(&rows, self.sample_size);
        let mut weights: Vec<f64> = block.iter_weights(&sample).collect();
        if weights.iter().all(|&weight| weight == weights[0]) {
            weights.clear();
        }
        let threads = Threads::new(sample.len() * feature_count >= MIN_PARALLEL_CELLS);
        let batch_size = feature_count.div_ceil(4 * threads.count()).clamp(1, LANE_COUNT / 2);
        let batches = (0..feature_count).step_by(batch_size).map(|start| start..feature_count.min(start + batch_size));
        let batches = threads.map(batches, |features| {
            pool::checkpoint()?;
            let columns = load_columns(block, features.clone(), &sample);
            let fit_feature = |(feature, values): (usize, Vec<f64>)| match is_categorical[feature] {
                true => collect_levels(block, feature, &rows).map(FeatureBins::Categorical),
                false => Ok(FeatureBins::Numeric(compute_thresholds(values, &weights, self.max_bin_count))),
            };
            features.zip(columns).map(fit_feature).collect::<Result<Vec<_>>>()
        });
        Ok(Binner { features: batches.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect() })
    }
}

impl Binner {
    /// The number of features.
    pub fn feature_count(&self) -> usize {
        self.features.len()
    }
}

/// One row from each of at most `limit` equal strata, at a hashed offset so that periodic data does not alias.
fn sample_evenly(rows: &[u32], limit: usize) -> Vec<u32> {
    let count = limit.min(rows.len());
    let sample_stratum = |index: usize| {
        let stratum = &rows[index * rows.len() / count..(index + 1) * rows.len() / count];
        stratum[random::mix(0, index as u64) as usize % stratum.len()]
    };
    (0..count).map(sample_stratum).collect()
}

/// Loads several columns in tiles of rows, so that each cache line of a row-major matrix is read once.
fn load_columns(block: Block<'_>, features: Range<usize>, rows: &[u32]) -> Vec<Vec<f64>> {
    const TILE_ROWS: usize = 256;
    let mut columns = vec![vec![0.0; rows.len()]; features.len()];
    for (start, tile) in (0..).step_by(TILE_ROWS).zip(rows.chunks(TILE_ROWS)) {
        for (feature, column) in features.clone().zip(&mut columns) {
            load_column(block.x, feature, tile.iter().map(|&row| row as usize), &mut column[start..]);
        }
    }
    columns
}

fn collect_levels(block: Block<'_>, feature: usize, rows: &[u32]) -> Result<LevelSet> {
    let mut levels = LevelSet::default();
    for &row in rows {
        let value = block.x.get(row as usize, feature);
        match LevelSet::parse_level(value) {
            Some(level) => levels.insert(level),
            None if value.is_nan() => {}
            None => {
                return Err(Error::Shape(format!(
                    "X contains {value} at row {row}, column {feature}, but a categorical feature requires NaN or an \
                     integer from 0 to {}",
                    MISSING_BIN - 1
                )));
            }
        }
    }
    Ok(levels)
}

/// Midpoints of the distinct values if there are at most `max_bin_count`, and otherwise the weighted quantiles, by the
/// averaged inverted CDF. `weights` is empty for equal weights.
fn compute_thresholds(values: Vec<f64>, weights: &[f64], max_bin_count: usize) -> Vec<f64> {
    let mut cumulative_weights = Vec::new();
    let keys: Vec<u64> = if weights.is_empty() {
        let mut keys: Vec<u64> = values.into_iter().filter(|value| !value.is_nan()).map(encode_sort_key).collect();
        keys.sort_unstable();
        keys
    } else {
        let present = values.iter().zip(weights).filter(|(value, _)| !value.is_nan());
        let mut pairs: Vec<(u64, f64)> = present.map(|(&value, &weight)| (encode_sort_key(value), weight)).collect();
        pairs.sort_unstable_by_key(|pair| pair.0);
        let mut total = 0.0;
        for pair in &pairs {
            total += pair.1;
            cumulative_weights.push(total);
        }
        pairs.into_iter().map(|pair| pair.0).collect()
    };
    let separate = |index: usize| compute_midpoint(keys[index], keys[(index + 1).min(keys.len() - 1)]);
    let boundaries = (0..keys.len().saturating_sub(1)).filter(|&index| keys[index] != keys[index + 1]);
    let mut thresholds: Vec<f64> = boundaries.take(max_bin_count).map(separate).collect();
    if thresholds.len() == max_bin_count {
        let compute_quantile = |step: usize| {
            let (index, is_exact) = match cumulative_weights.last() {
                None => {
                    let rank = step * keys.len();
                    (rank.div_ceil(max_bin_count) - 1, rank.is_multiple_of(max_bin_count))
                }
                Some(total) => {
                    let (rank, tolerance) = (total / max_bin_count as f64 * step as f64, 1e-12 * total);
                    let index = cumulative_weights.partition_point(|&weight| weight < rank - tolerance);
                    (index, cumulative_weights[index] <= rank + tolerance)
                }
            };
            if is_exact { separate(index) } else { compute_midpoint(keys[index], keys[index]) }
        };
        thresholds = (1..max_bin_count).map(compute_quantile).collect();
        // A quantile at the maximum splits nothing, so it moves below it: a frequent maximum gets its own bin.
        let max_key = keys[keys.len() - 1];
        let last_boundary = separate(keys.partition_point(|&key| key < max_key) - 1);
        for threshold in &mut thresholds {
            *threshold = threshold.min(last_boundary);
        }
    }
    thresholds.dedup();
    thresholds
}

/// A finite threshold that is at least the lower value and, if they differ, below the upper.
fn compute_midpoint(lower_key: u64, upper_key: u64) -> f64 {
    let lower = decode_sort_key(lower_key).clamp(f64::MIN, f64::MAX);
    let upper = decode_sort_key(upper_key).clamp(f64::MIN, f64::MAX);
    let midpoint = lower.midpoint(upper);
    if midpoint < upper { midpoint } else { lower }
}
