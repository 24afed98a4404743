//! Cumulative histograms of quantised gradients.
//!
//! A node's histogram is a flat array of words. A feature has one plane after another, and entry `i` of a plane sums
//! the rows in bins `0..=i`. Missing values have no entry: their sum is the node's less the last entry. Cumulative
//! histograms add and subtract as plain ones do, so a sibling costs no prefix sum.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::BinnedMatrix;
use super::binning::FeatureBins;
use super::parallel::Threads;
use super::quantization::{MAX_RUN_LENGTH, Quantizer};
use crate::kernels::dispatch;
use crate::kernels::histogram::{LANE_COUNT, MISSING_BIN, accumulate_histograms, gather_words};

/// Where a feature's entries lie in a histogram.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct FeatureSlot {
    pub feature: usize,
    pub is_categorical: bool,
    /// The entries per plane: the bins, padded with copies of the last to whole vectors.
    pub entry_count: usize,
    pub offset: usize,
}

/// The format of one tree's histograms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct HistogramLayout {
    pub quantizer: Quantizer,
    /// The tree's features, in ascending order.
    pub slots: Vec<FeatureSlot>,
    /// The number of words in a histogram.
    pub length: usize,
}

/// The quantised rows of one node.
#[derive(Clone, Copy)]
pub(super) struct NodeRows<'a> {
    pub bins: &'a BinnedMatrix,
    /// The row of each word, or `None` if word `i` belongs to row `i`.
    pub rows: Option<&'a [u32]>,
    pub planes: &'a [Vec<u64>],
    /// Consecutive ranges of the words, as [`Quantizer::find_runs`] gives them.
    pub runs: &'a [Range<usize>],
}

impl HistogramLayout {
    pub fn new(quantizer: Quantizer, bins: &[FeatureBins], features: &[usize]) -> Self {
        let mut length = 0;
        let mut slots = Vec::with_capacity(features.len());
        for &feature in features {
            let entry_count = bins[feature].bin_count().next_multiple_of(8);
            let is_categorical = matches!(bins[feature], FeatureBins::Categorical(_));
            slots.push(FeatureSlot { feature, is_categorical, entry_count, offset: length });
            length += entry_count * quantizer.histogram_plane_count();
        }
        Self { quantizer, slots, length }
    }

    /// The words of some consecutive slots.
    pub fn get_word_range(&self, slots: Range<usize>) -> Range<usize> {
        let get_offset = |index: usize| self.slots.get(index).map_or(self.length, |slot| slot.offset);
        get_offset(slots.start)..get_offset(slots.end)
    }

    /// The first slot of one of `task_count` about equal tasks. A nearby start of a group is preferred, since both
    /// tasks would otherwise read that group's rows.
    pub fn find_task_start(&self, task: usize, task_count: usize) -> usize {
        let start = task * self.slots.len() / task_count;
        let tolerance = (self.slots.len() / task_count / 12).min(LANE_COUNT / 2);
        let get_group = |index: usize| self.slots.get(index).map(|slot| slot.feature / LANE_COUNT);
        let mut nearby = (0..=tolerance).flat_map(|distance| [start.saturating_sub(distance), start + distance]);
        nearby.find(|&index| index == 0 || get_group(index - 1) != get_group(index)).unwrap_or(start)
    }

    /// Overwrites `histogram`, the words of `slots`, with the sums over `node`. It splits the rows among `threads`.
    pub fn fill(&self, node: NodeRows<'_>, slots: Range<usize>, histogram: &mut [u64], threads: Threads) {
        if threads.count() > 1 && node.runs.len() > 1 {
            let parts = threads.map(node.runs.chunks(node.runs.len().div_ceil(threads.count())), |runs| {
                let mut part = vec![0; histogram.len()];
                self.fill(NodeRows { runs, ..node }, slots.clone(), &mut part, Threads::ONE);
                part
            });
            histogram.fill(0);
            for part in parts {
                add_histogram(histogram, &part);
            }
            return;
        }
        let base = self.get_word_range(slots.clone()).start;
        let all_rows = node.runs.first().map_or(0, |run| run.start)..node.runs.last().map_or(0, |run| run.end);
        let runs = if self.quantizer.is_wide { node.runs } else { std::slice::from_ref(&all_rows) };
        if self.quantizer.is_wide {
            histogram.fill(0);
        }
        for group in self.slots[slots].chunk_by(|a, b| a.feature / LANE_COUNT == b.feature / LANE_COUNT) {
            let mut lanes = [0; LANE_COUNT];
            for (lane, slot) in lanes.iter_mut().zip(group) {
                *lane = (slot.feature % LANE_COUNT) as u8;
            }
            let bins = node.bins.get_group(group[0].feature);
            for run in runs {
                let rows = node.rows.map(|rows| &rows[run.clone()]);
                let bins = if rows.is_some() { bins } else { &bins[run.clone()] };
                for (plane, words) in node.planes.iter().enumerate() {
                    accumulate_histograms(
                        bins,
                        rows,
                        &words[run.clone()],
                        &lanes[..group.len()],
                        &mut |index, sums| {
                            let slot = &group[index];
                            self.store_plane(plane, &sums[..slot.entry_count], &mut histogram[slot.offset - base..]);
                        },
                    );
                }
            }
        }
    }

    /// Stores the prefix sums of one packed plane in a feature's entries: as they are, or widened and added.
    fn store_plane(&self, plane: usize, sums: &[u64], entries: &mut [u64]) {
        let entry_count = sums.len();
        if !self.quantizer.is_wide {
            return write_prefix_sums(sums, &mut entries[plane * entry_count..][..entry_count]);
        }
        let mut cumulative = [0; 256];
        write_prefix_sums(sums, &mut cumulative[..entry_count]);
        for (index, entries) in entries.chunks_exact_mut(entry_count).take(self.quantizer.field_count()).enumerate() {
            let field = self.quantizer.get_row_field(index);
            if field.plane == plane {
                dispatch!(|_| for (entry, &word) in entries.iter_mut().zip(&cumulative) {
                    *entry = entry.wrapping_add_signed(field.extract(word));
                })
            }
        }
    }
}

fn write_prefix_sums(sums: &[u64], entries: &mut [u64]) {
    let mut total = 0u64;
    for (entries, sums) in entries.as_chunks_mut::<8>().0.iter_mut().zip(sums.as_chunks::<8>().0) {
        for (entry, &sum) in entries.iter_mut().zip(sums) {
            total = total.wrapping_add(sum);
            *entry = total;
        }
    }
    if let [.., last_bin, missing_bin] = &mut entries[..]
        && sums.len() > usize::from(MISSING_BIN)
    {
        *missing_bin = *last_bin;
    }
}

pub(super) fn add_histogram(histogram: &mut [u64], other: &[u64]) {
    dispatch!(|_| for (word, &other) in histogram.iter_mut().zip(other) {
        *word = word.wrapping_add(other);
    })
}

pub(super) fn subtract_histogram(histogram: &mut [u64], other: &[u64]) {
    dispatch!(|_| for (word, &other) in histogram.iter_mut().zip(other) {
        *word = word.wrapping_sub(other);
    })
}

/// Copies the words of `rows` to the front of each plane of `gathered`, so that each feature reads them in sequence.
pub(super) fn gather_planes(planes: &[Vec<u64>], rows: &[u32], gathered: &mut Vec<Vec<u64>>, threads: Threads) {
    const TASK_ROWS: usize = 1 << 13;
    gathered.resize(planes.len(), Vec::new());
    for (words, gathered) in planes.iter().zip(gathered) {
        if gathered.len() < rows.len() {
            gathered.resize(rows.len(), 0);
        }
        let tasks = rows.chunks(TASK_ROWS).zip(gathered.chunks_mut(TASK_ROWS));
        threads.only_if(rows.len() > TASK_ROWS).map(tasks, |(rows, gathered)| gather_words(words, rows, gathered));
    }
}

/// Splits the first `row_count` words into runs whose packed sums cannot overflow.
pub(super) fn find_runs(
    quantizer: &Quantizer,
    planes: &[Vec<u64>],
    row_count: usize,
    threads: Threads,
) -> Vec<Range<usize>> {
    let threads = threads.only_if(quantizer.is_wide && row_count > MAX_RUN_LENGTH);
    let runs = threads.map((0..row_count).step_by(MAX_RUN_LENGTH), |start| {
        let mut runs = Vec::new();
        quantizer.find_runs(planes, start..row_count.min(start + MAX_RUN_LENGTH), &mut runs);
        runs
    });
    runs.concat()
}
