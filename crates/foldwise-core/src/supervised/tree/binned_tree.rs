//! The structure of a tree while it grows, in terms of bins.

use serde::{Deserialize, Serialize};

use super::LevelSet;
use super::quantization::NodeSums;
use crate::kernels::histogram::MISSING_BIN;

/// The bins that go left, besides that of missing values.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum LeftBins {
    AtMost(u8),
    Levels(LevelSet),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct BinRule {
    pub feature: usize,
    pub left_bins: LeftBins,
    pub is_missing_left: bool,
}

impl BinRule {
    /// Whether each bin goes left.
    pub fn tabulate(&self) -> [bool; 256] {
        let mut goes_left = [false; 256];
        match self.left_bins {
            LeftBins::AtMost(bin) => goes_left[..=usize::from(bin)].fill(true),
            LeftBins::Levels(levels) => goes_left = std::array::from_fn(|bin| levels.contains(bin as u8)),
        }
        goes_left[usize::from(MISSING_BIN)] = self.is_missing_left;
        goes_left
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct BinnedNode {
    pub sums: NodeSums,
    /// The node's split or, for a leaf of a growing tree, its best candidate.
    pub rule: Option<BinRule>,
    /// The number of rows that `rule` sends left.
    pub left_count: i64,
    /// The index of the left child. The right child follows it.
    pub first_child: Option<usize>,
}

impl BinnedNode {
    pub fn new(sums: NodeSums) -> Self {
        Self { sums, rule: None, left_count: 0, first_child: None }
    }

    /// The rule and the index of the left child, unless this is a leaf.
    pub fn get_split(&self) -> Option<(&BinRule, usize)> {
        self.rule.as_ref().zip(self.first_child)
    }

    /// The child with fewer rows: 0 for the left, and 1 for the right.
    pub fn get_smaller_side(&self) -> usize {
        usize::from(2 * self.left_count > self.sums.count)
    }
}

/// A child by its parent and side, which identifies it before it exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Branch {
    pub parent: usize,
    pub side: usize,
}
