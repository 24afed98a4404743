//! How format 2 stores trees: as flat arrays over all trees, with each distinct split rule stored once.

use std::sync::Arc;

use foldhash::HashMap;
use foldwise_core::supervised::tree::{Child, Condition, Ensemble, LevelSet, Tree, TreeSplit};
use serde::{Deserialize, Serialize};

use super::statistics::StoredStatistics;
use crate::model::TreesTerm;
use crate::model::format::packed::{PackedArray, PackedIntegers};

#[derive(Serialize, Deserialize)]
pub struct StoredTrees {
    variables: Vec<usize>,
    statistics: StoredStatistics,
    feature_count: usize,
    intercepts: Vec<f64>,
    rules: Vec<StoredRule>,
    /// For each tree, as are the next two.
    split_counts: PackedIntegers,
    first_outputs: PackedIntegers,
    output_counts: PackedIntegers,
    /// For each split, an index into `rules`.
    split_rules: PackedIntegers,
    /// Two per split: twice the index of a split in its tree, or that of a leaf plus 1.
    children: PackedIntegers,
    leaf_values: PackedArray,
    leaf_weights: PackedArray,
}

/// A feature, the values that go left, and whether missing values do.
#[derive(Clone, Serialize, Deserialize)]
struct StoredRule(u32, StoredCondition, bool);

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "a threshold, a list of levels, or null")]
enum StoredCondition {
    AtMost(f64),
    InLevels(Vec<u8>),
    NotMissing,
}

impl StoredRule {
    fn new(split: &TreeSplit) -> Self {
        let condition = match &split.condition {
            Condition::AtMost(threshold) => StoredCondition::AtMost(*threshold),
            Condition::InLevels(levels) => StoredCondition::InLevels(levels.iter().collect()),
            Condition::NotMissing => StoredCondition::NotMissing,
        };
        Self(split.feature, condition, split.is_missing_left)
    }

    fn restore(&self, children: [u32; 2]) -> TreeSplit {
        let condition = match &self.1 {
            StoredCondition::AtMost(threshold) => Condition::AtMost(*threshold),
            StoredCondition::InLevels(levels) => {
                let mut bytes = [0; 32];
                for level in levels {
                    bytes[usize::from(level / 8)] |= 1 << (level % 8);
                }
                Condition::InLevels(Box::new(LevelSet::from_bytes(bytes)))
            }
            StoredCondition::NotMissing => Condition::NotMissing,
        };
        let children = children.map(|code| if code % 2 == 0 { Child::Split(code / 2) } else { Child::Leaf(code / 2) });
        TreeSplit { feature: self.0, condition, is_missing_left: self.2, children }
    }
}

impl From<&TreesTerm> for StoredTrees {
    fn from(term: &TreesTerm) -> Self {
        let trees = term.ensemble.trees();
        let iter_splits = || trees.iter().flat_map(|tree| &tree.splits);
        let mut rules = Vec::new();
        let mut rule_indices = HashMap::default();
        let find_rule = |split: &TreeSplit| {
            let (threshold, levels) = match &split.condition {
                Condition::AtMost(threshold) => (Some(threshold.to_bits()), None),
                Condition::InLevels(levels) => (None, Some(levels.to_bytes())),
                Condition::NotMissing => (None, None),
            };
            *rule_indices.entry((split.feature, threshold, levels, split.is_missing_left)).or_insert_with(|| {
                rules.push(StoredRule::new(split));
                rules.len() as u32 - 1
            })
        };
        let split_rules = PackedIntegers(iter_splits().map(find_rule).collect());
        let encode_child = |child| match child {
            Child::Split(index) => 2 * index,
            Child::Leaf(index) => 2 * index + 1,
        };
        let pack_per_tree =
            |get: fn(&Tree) -> usize| PackedIntegers(trees.iter().map(|tree| get(tree) as u32).collect());
        Self {
            variables: term.variables.clone(),
            statistics: StoredStatistics::new(&term.statistics),
            feature_count: term.ensemble.feature_count(),
            intercepts: term.ensemble.intercepts().to_vec(),
            rules,
            split_counts: pack_per_tree(|tree| tree.splits.len()),
            first_outputs: pack_per_tree(|tree| tree.first_output),
            output_counts: pack_per_tree(|tree| tree.outputs().len()),
            split_rules,
            children: PackedIntegers(iter_splits().flat_map(|split| split.children.map(encode_child)).collect()),
            leaf_values: PackedArray(trees.iter().flat_map(|tree| tree.leaf_values.iter().copied()).collect()),
            leaf_weights: PackedArray(trees.iter().flat_map(|tree| tree.leaf_weights.iter().copied()).collect()),
        }
    }
}

impl StoredTrees {
    /// `None` if the arrays' lengths or indices are inconsistent.
    fn restore_trees(&self) -> Option<Vec<Tree>> {
        let mut split_rules = &self.split_rules.0[..];
        let mut children = &self.children.0[..];
        let mut leaf_values = &self.leaf_values.0[..];
        let mut leaf_weights = &self.leaf_weights.0[..];
        let mut trees = Vec::new();
        for (index, &split_count) in self.split_counts.0.iter().enumerate() {
            let split_count = split_count as usize;
            let rules = split_rules.split_off(..split_count)?;
            let child_pairs = children.split_off(..2 * split_count)?.as_chunks().0;
            let restore_split = |(&rule, &pair): (&u32, _)| Some(self.rules.get(rule as usize)?.restore(pair));
            let value_count = (split_count + 1).checked_mul(*self.output_counts.0.get(index)? as usize)?;
            trees.push(Tree {
                first_output: *self.first_outputs.0.get(index)? as usize,
                splits: rules.iter().zip(child_pairs).map(restore_split).collect::<Option<_>>()?,
                leaf_values: leaf_values.split_off(..value_count)?.to_vec(),
                leaf_weights: leaf_weights.split_off(..=split_count)?.to_vec(),
            });
        }
        (split_rules.len() + children.len() + leaf_values.len() + leaf_weights.len() == 0).then_some(trees)
    }

    pub fn restore(self) -> Result<TreesTerm, String> {
        let trees = self.restore_trees().ok_or("the arrays of `trees` do not match its `split_counts` and `rules`")?;
        let ensemble = Ensemble::new(self.feature_count, self.intercepts, trees).map_err(|cause| cause.to_string())?;
        Ok(TreesTerm {
            variables: self.variables,
            statistics: self.statistics.restore()?,
            ensemble: Arc::new(ensemble),
        })
    }
}
