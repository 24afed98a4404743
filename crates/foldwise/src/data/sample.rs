//! A bounded sample of rows, selected by key.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use foldwise_core::pool;
use foldwise_core::random::mix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::row_metadata::derive_unit_key;
use super::{Frame, Reader, RowMetadata, RowMetadataBuilder, Scan, Source};
use crate::Result;
use crate::table::Chunk;

/// Rows of positive weight, sorted by key, so that any prefix is a uniform sample too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub frame: Frame<'static>,
    pub metadata: RowMetadata,
    /// Each row's index in the table.
    pub positions: Vec<usize>,
    /// The number of rows of positive weight in each fold of the whole table.
    pub fold_sizes: Vec<usize>,
}

/// The key below which `expected_count` of `row_count` rows fall, on average.
pub fn compute_key_limit(expected_count: usize, row_count: usize) -> u64 {
    (expected_count as f64 / row_count.max(1) as f64 * u64::MAX as f64) as u64
}

fn count_fold_sizes(folds: impl Iterator<Item = u16>) -> Vec<usize> {
    let mut sizes = Vec::new();
    for fold in folds.map(usize::from) {
        if fold >= sizes.len() {
            sizes.resize(fold + 1, 0);
        }
        sizes[fold] += 1;
    }
    sizes
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SampleScan<'a> {
    reader: Cow<'a, Reader>,
    metadata_builder: Cow<'a, RowMetadataBuilder>,
    keys: RangeInclusive<u64>,
}

impl Scan for SampleScan<'_> {
    const NAME: &'static str = "sample";
    type Output = Vec<Sample>;

    fn empty(&self) -> Vec<Sample> {
        Vec::new()
    }

    fn add(&self, parts: &mut Vec<Sample>, chunk: &Chunk, first_row: usize) -> Result<()> {
        let metadata = self.metadata_builder.build(chunk, first_row);
        let iter_active_rows = || (0..chunk.rows).filter(|&row| metadata.weights[row] > 0.0);
        let rows: Vec<usize> = iter_active_rows().filter(|&row| self.keys.contains(&metadata.keys[row])).collect();
        let part = Sample {
            frame: self.reader.read(chunk).gather(&rows),
            metadata: metadata.gather(&rows),
            positions: rows.iter().map(|row| first_row + row).collect(),
            fold_sizes: count_fold_sizes(iter_active_rows().map(|row| metadata.folds[row])),
        };
        self.merge(parts, vec![part]);
        Ok(())
    }

    fn merge(&self, earlier: &mut Vec<Sample>, later: Vec<Sample>) {
        for part in later {
            // Joining small parts bounds their number. Large ones are not copied again.
            match earlier.last_mut().filter(|last| last.row_count() + part.row_count() < 256) {
                Some(last) => last.append(part),
                None => earlier.push(part),
            }
        }
    }
}

impl Sample {
    /// Draws about `row_count` rows, or all if the table has no more.
    pub fn draw(
        source: Source<'_>,
        reader: &Reader,
        metadata_builder: &RowMetadataBuilder,
        row_count: usize,
    ) -> Result<Self> {
        let draw_among = |population_size: usize| {
            Self::draw_keys(source, reader, metadata_builder, 0..=compute_key_limit(row_count, population_size))
        };
        let sample = draw_among(source.row_count())?;
        // The first draw is too small if many rows have no target.
        if !sample.is_complete() && 4 * sample.population_size() < 3 * source.row_count() {
            return draw_among(sample.population_size());
        }
        Ok(sample)
    }

    /// Draws the rows whose keys are in `keys`.
    pub fn draw_keys(
        source: Source<'_>,
        reader: &Reader,
        metadata_builder: &RowMetadataBuilder,
        keys: RangeInclusive<u64>,
    ) -> Result<Self> {
        let parts = source.scan(&SampleScan {
            reader: Cow::Borrowed(reader),
            metadata_builder: Cow::Borrowed(metadata_builder),
            keys,
        })?;
        let capacity = parts.iter().map(Self::row_count).sum();
        let mut sample = Self::default();
        sample.frame.values = (0..reader.variable_count()).map(|_| Vec::with_capacity(capacity).into()).collect();
        for part in parts {
            sample.append(part);
        }
        sample.sort_by_key();
        Ok(sample)
    }

    fn sort_by_key(&mut self) {
        let mut order: Vec<usize> = (0..self.row_count()).collect();
        order.sort_by_key(|&row| self.metadata.keys[row]);
        let permute = |values: &mut Cow<'_, [f64]>| *values = order.iter().map(|&row| values[row]).collect();
        pool::install(|| self.frame.values.par_iter_mut().for_each(permute));
        for (_, cells) in &mut self.frame.texts {
            *cells = order.iter().map(|&row| cells[row].clone()).collect();
        }
        self.metadata = self.metadata.gather(&order);
        self.positions = order.iter().map(|&row| self.positions[row]).collect();
    }

    /// Appends the rows of another part of the population.
    pub fn append(&mut self, later: Self) {
        self.frame.append(&later.frame);
        self.metadata.append(later.metadata);
        self.positions.extend(later.positions);
        self.fold_sizes.resize(self.fold_sizes.len().max(later.fold_sizes.len()), 0);
        for (size, later_size) in self.fold_sizes.iter_mut().zip(later.fold_sizes) {
            *size += later_size;
        }
    }

    pub fn row_count(&self) -> usize {
        self.frame.row_count
    }

    /// The number of rows of positive weight in the table.
    pub fn population_size(&self) -> usize {
        self.fold_sizes.iter().sum()
    }

    /// Whether the sample holds every row of positive weight.
    pub fn is_complete(&self) -> bool {
        self.row_count() == self.population_size()
    }

    /// The number of distinct row keys.
    pub fn count_distinct_rows(&self) -> usize {
        self.metadata.keys.chunk_by(|a, b| a == b).count()
    }

    /// A copy of the rows at these indices.
    pub fn gather(&self, rows: &[usize]) -> Self {
        Self {
            frame: self.frame.gather(rows),
            metadata: self.metadata.gather(rows),
            positions: rows.iter().map(|&row| self.positions[row]).collect(),
            fold_sizes: self.fold_sizes.clone(),
        }
    }

    /// A copy of the first `max_row_count` rows whose index satisfies `predicate`.
    pub fn select_rows(&self, max_row_count: usize, predicate: impl Fn(usize) -> bool) -> Self {
        self.gather(&(0..self.row_count()).filter(|&row| predicate(row)).take(max_row_count).collect::<Vec<_>>())
    }

    /// Replaces the folds, and makes the sample its own population.
    pub fn with_folds(mut self, folds: Vec<u16>) -> Self {
        self.fold_sizes = count_fold_sizes(folds.iter().copied());
        self.metadata.folds = folds;
        self
    }

    /// Merges duplicates into one row with their total weight, and normalises the weights to a mean of 1. A duplicate
    /// adds no information, so these are the rows that tuning should count.
    pub fn merge_duplicates(mut self) -> Self {
        let RowMetadata { keys, folds, weights, .. } = &mut self.metadata;
        let mut distinct_rows: Vec<usize> = Vec::new();
        for row in 0..keys.len() {
            match distinct_rows.last().filter(|&&first| keys[first] == keys[row] && folds[first] == folds[row]) {
                Some(&first) => weights[first] += weights[row],
                None => distinct_rows.push(row),
            }
        }
        let mut merged = if distinct_rows.len() < self.row_count() { self.gather(&distinct_rows) } else { self };
        let mean_weight = merged.metadata.weights.iter().sum::<f64>() / distinct_rows.len() as f64;
        for weight in &mut merged.metadata.weights {
            *weight /= mean_weight;
        }
        merged
    }

    /// Treats each weight as a count, and repeats its row that many times, each repeat with its own key. If that
    /// would exceed `max_row_count`, rows repeat proportionally less and share their count as weights.
    pub fn expand_counts(&self, max_row_count: usize) -> Self {
        let counts = &self.metadata.weights;
        let ratio = (max_row_count as f64 / counts.iter().sum::<f64>()).min(1.0);
        let get_repeat_count = |row: usize| ((counts[row] * ratio).round() as usize).max(1);
        let rows: Vec<usize> =
            (0..self.row_count()).flat_map(|row| std::iter::repeat_n(row, get_repeat_count(row))).collect();
        let mut expanded = self.gather(&rows);
        let RowMetadata { keys, unit_keys, weights, .. } = &mut expanded.metadata;
        for (index, &row) in rows.iter().enumerate() {
            keys[index] = mix(keys[index], index as u64);
            unit_keys[index] = derive_unit_key(keys[index]);
            weights[index] /= get_repeat_count(row) as f64;
        }
        expanded.sort_by_key();
        expanded.with_folds(vec![0; rows.len()])
    }
}
