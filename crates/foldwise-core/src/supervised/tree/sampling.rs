//! The rows and features that a tree or a node may use.

use rand::seq::index;
use serde::{Deserialize, Serialize};

use super::histogram::FeatureSlot;
use crate::random;

/// A Bernoulli sample of rows, decided by a hash of the row's position so that every driver draws the same one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct RowSampler {
    seed: u64,
    max_key: u64,
}

impl RowSampler {
    pub fn new(fraction: f64, seed: u64) -> Self {
        Self { seed, max_key: (fraction * u64::MAX as f64) as u64 }
    }

    pub fn contains_all(self) -> bool {
        self.max_key == u64::MAX
    }

    #[inline(always)]
    pub fn compute_key(self, row: usize) -> u64 {
        random::mix(self.seed, row as u64)
    }

    #[inline(always)]
    pub fn contains(self, row: usize) -> bool {
        self.compute_key(row) <= self.max_key
    }
}

/// Keeps a random `fraction` of the ascending `items`, rounded up, in their order.
pub(super) fn sample_fraction(items: &mut Vec<usize>, fraction: f64, seed: u64) {
    let count = (fraction * items.len() as f64).ceil() as usize;
    if count < items.len() {
        let mut is_kept = vec![false; items.len()];
        for position in index::sample(&mut random::generator(seed), items.len(), count) {
            is_kept[position] = true;
        }
        let mut is_kept = is_kept.into_iter();
        items.retain(|_| is_kept.next() == Some(true));
    }
}

/// The features on the path to a node, and with them the features that interaction constraints allow there.
#[derive(Clone, Debug, Default)]
pub(super) struct InteractionPath {
    /// The groups that contain every feature on the path. `None` at the root, or without constraints.
    groups: Option<Vec<usize>>,
}

impl InteractionPath {
    /// The path to the children of a split on `feature`.
    pub fn extend(&self, all_groups: &[Vec<usize>], feature: usize) -> Self {
        let contains_feature = |group: &usize| all_groups[*group].contains(&feature);
        let groups = match &self.groups {
            _ if all_groups.is_empty() => None,
            Some(groups) => Some(groups.iter().copied().filter(contains_feature).collect()),
            None => Some((0..all_groups.len()).filter(contains_feature).collect()),
        };
        Self { groups }
    }

    /// The ascending indices of the slots whose features are allowed.
    pub fn find_allowed_slots(&self, all_groups: &[Vec<usize>], slots: &[FeatureSlot]) -> Vec<usize> {
        let Some(groups) = &self.groups else { return (0..slots.len()).collect() };
        let features = groups.iter().flat_map(|&group| &all_groups[group]);
        let find_slot = |feature| slots.binary_search_by_key(feature, |slot| slot.feature).ok();
        let mut indices: Vec<usize> = features.filter_map(find_slot).collect();
        indices.sort_unstable();
        indices.dedup();
        indices
    }
}

/// Adds the group of the features that `groups` does not list, unless there are no constraints.
pub(super) fn complete_interaction_groups(groups: &mut Vec<Vec<usize>>, feature_count: usize) {
    let mut is_listed = vec![false; feature_count];
    for &feature in groups.iter().flatten() {
        is_listed[feature] = true;
    }
    if !groups.is_empty() {
        groups.push((0..feature_count).filter(|&feature| !is_listed[feature]).collect());
    }
}
