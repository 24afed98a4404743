//! The rows of each node, as ranges of one index array.

use std::ops::Range;

use super::BinnedMatrix;
use super::binned_tree::{BinRule, BinnedNode};
use super::parallel::Threads;
use crate::kernels::histogram::{LANE_COUNT, partition_rows};

const TASK_ROWS: usize = 1 << 14;

/// Row indices, grouped by node and ascending within each.
#[derive(Debug, Default)]
pub(super) struct RowPartition {
    rows: Vec<u32>,
    buffer: Vec<u32>,
    ranges: Vec<Range<usize>>,
}

impl RowPartition {
    /// Puts the rows `0..row_count` in the root.
    pub fn reset(&mut self, row_count: usize) {
        self.rows.clear();
        self.rows.extend(0..row_count as u32);
        self.reset_ranges();
    }

    /// Puts the rows of `0..row_count` that satisfy `is_included` in the root, and the others in that of `excluded`.
    pub fn reset_with_filter(&mut self, excluded: &mut Self, row_count: usize, is_included: impl Fn(usize) -> bool) {
        self.rows.resize(row_count, 0);
        excluded.rows.resize(row_count, 0);
        let mut included_count = 0;
        for row in 0..row_count {
            self.rows[included_count] = row as u32;
            excluded.rows[row - included_count] = row as u32;
            included_count += usize::from(is_included(row));
        }
        self.rows.truncate(included_count);
        excluded.rows.truncate(row_count - included_count);
        self.reset_ranges();
        excluded.reset_ranges();
    }

    fn reset_ranges(&mut self) {
        self.buffer.resize(self.rows.len(), 0);
        self.ranges.clear();
        self.ranges.push(0..self.rows.len());
    }

    pub fn get_rows(&self, node: usize) -> &[u32] {
        &self.rows[self.ranges[node].clone()]
    }

    /// Moves the rows of `node` to the nodes `first_child` and `first_child + 1`.
    pub fn split(&mut self, bins: &BinnedMatrix, node: usize, rule: &BinRule, first_child: usize, threads: Threads) {
        let range = self.ranges[node].clone();
        let rows = &mut self.rows[range.clone()];
        let buffer = &mut self.buffer[range.clone()];
        let goes_left = rule.tabulate();
        let partition = |(rows, output): (&[u32], &mut [u32])| {
            partition_rows(bins.get_group(rule.feature), rule.feature % LANE_COUNT, &goes_left, rows, output)
        };
        let left_count = if threads.count() == 1 || rows.len() < TASK_ROWS {
            let left_count = partition((rows, buffer));
            let (left, right) = rows.split_at_mut(left_count);
            copy_sides(buffer, left, right);
            left_count
        } else {
            let task_rows = rows.len().div_ceil(rows.len().div_ceil(TASK_ROWS).next_multiple_of(2));
            let left_counts = threads.map(rows.chunks(task_rows).zip(buffer.chunks_mut(task_rows)), partition);
            let left_count = left_counts.iter().sum();
            let (mut left, mut right) = rows.split_at_mut(left_count);
            let tasks = buffer.chunks(task_rows).zip(left_counts).filter_map(|(source, count)| {
                Some((source, left.split_off_mut(..count)?, right.split_off_mut(..source.len() - count)?))
            });
            threads.map(tasks, |(source, left, right)| copy_sides(source, left, right));
            left_count
        };
        self.ranges.resize(self.ranges.len().max(first_child + 2), 0..0);
        self.ranges[first_child] = range.start..range.start + left_count;
        self.ranges[first_child + 1] = range.start + left_count..range.end;
    }

    /// Applies every split of `nodes` to the rows in the root.
    pub fn split_all(&mut self, bins: &BinnedMatrix, nodes: &[BinnedNode], threads: Threads) {
        for (index, node) in nodes.iter().enumerate() {
            if let Some((rule, first_child)) = node.get_split() {
                self.split(bins, index, rule, first_child, threads);
            }
        }
    }

    /// Sets `labels[row]` to `first_label` plus the node index of each row's leaf.
    pub fn write_labels(&self, nodes: &[BinnedNode], first_label: usize, labels: &mut [u32], threads: Threads) {
        // Scattering within one task's rows at a time keeps the written cache lines in L2.
        let task_rows = (4 * TASK_ROWS).max(64 * nodes.len());
        let tasks = (0..).step_by(task_rows).zip(labels.chunks_mut(task_rows));
        threads.map(tasks, |(start, labels): (usize, &mut [u32])| {
            for leaf in (0..nodes.len()).filter(|&index| nodes[index].first_child.is_none()) {
                let rows = self.get_rows(leaf);
                let find_position = |row: usize| rows.partition_point(|&other| (other as usize) < row);
                for &row in &rows[find_position(start)..find_position(start + labels.len())] {
                    labels[row as usize - start] = (first_label + leaf) as u32;
                }
            }
        });
    }
}

/// Undoes the layout of [`partition_rows`], whose right rows are in reverse order.
fn copy_sides(source: &[u32], left: &mut [u32], right: &mut [u32]) {
    left.copy_from_slice(&source[..left.len()]);
    for (row, &source_row) in right.iter_mut().zip(source[left.len()..].iter().rev()) {
        *row = source_row;
    }
}
