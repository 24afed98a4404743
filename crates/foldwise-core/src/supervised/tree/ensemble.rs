//! Fitted trees, in terms of raw feature values.

use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::LevelSet;
use super::row_predictor::RowPredictor;
use super::tile_predictor::TilePredictor;
use crate::rows::{Matrix, map_blocks};
use crate::{Error, Result};

/// Fewer rows than this are faster one at a time than padded to a tile.
const MIN_TILED_ROWS: usize = 8;

/// The values that go left at a split, unless they are missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// The values up to and including a finite threshold. NaN is missing.
    AtMost(f64),
    /// These level codes. Any value but an integer from 0 to 254 is missing.
    InLevels(Box<LevelSet>),
    /// All values. NaN is missing.
    NotMissing,
}

/// A child of a split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Child {
    /// An index into [`Tree::splits`], above its parent's.
    Split(u32),
    /// An index into [`Tree::leaf_weights`].
    Leaf(u32),
}

/// An internal node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TreeSplit {
    /// The column that is tested.
    pub feature: u32,
    /// The values that go left.
    pub condition: Condition,
    /// Whether missing values go left.
    pub is_missing_left: bool,
    /// The left child, then the right.
    pub children: [Child; 2],
}

impl TreeSplit {
    /// Whether a row with this value of the feature goes left.
    #[inline(always)]
    pub fn goes_left(&self, value: f64) -> bool {
        match &self.condition {
            Condition::AtMost(threshold) => (value <= *threshold) | (value.is_nan() & self.is_missing_left),
            Condition::NotMissing => !value.is_nan() | self.is_missing_left,
            Condition::InLevels(levels) => {
                LevelSet::parse_level(value).map_or(self.is_missing_left, |level| levels.contains(level))
            }
        }
    }
}

/// A binary tree that adds its leaf's values to consecutive outputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tree {
    /// The output of each leaf's first value.
    pub first_output: usize,
    /// The root comes first. A tree with one leaf has none.
    pub splits: Vec<TreeSplit>,
    /// Each leaf's values in turn.
    pub leaf_values: Vec<f64>,
    /// The positive training weight of each leaf. There is one more leaf than there are splits.
    pub leaf_weights: Vec<f64>,
}

impl Tree {
    /// The first split, or the only leaf.
    pub fn root(&self) -> Child {
        if self.splits.is_empty() { Child::Leaf(0) } else { Child::Split(0) }
    }

    /// The outputs to which the tree adds.
    pub fn outputs(&self) -> Range<usize> {
        self.first_output..self.first_output.saturating_add(self.leaf_values.len() / self.leaf_weights.len().max(1))
    }

    /// A leaf's value for each of [`Self::outputs`].
    pub fn get_leaf_values(&self, leaf: usize) -> &[f64] {
        let width = self.outputs().len();
        &self.leaf_values[leaf * width..][..width]
    }

    fn validate(&self, feature_count: usize, output_count: usize) -> Result<(), String> {
        let leaf_count = self.splits.len() + 1;
        if self.leaf_weights.len() != leaf_count {
            return Err(format!("leaf_weights` has length {}; expected {leaf_count}", self.leaf_weights.len()));
        }
        let value_count = self.leaf_values.len();
        if value_count == 0 || !value_count.is_multiple_of(leaf_count) {
            return Err(format!("leaf_values` has length {value_count}; expected a multiple of {leaf_count}"));
        }
        if self.first_output >= output_count || self.outputs().end > output_count {
            return Err(format!("leaf_values` covers outputs {:?}, but there are {output_count}", self.outputs()));
        }
        if let Some(value) = self.leaf_values.iter().find(|value| !value.is_finite()) {
            return Err(format!("leaf_values` contains {value}; expected finite values"));
        }
        let total_weight: f64 = self.leaf_weights.iter().sum();
        if !total_weight.is_finite() || self.leaf_weights.iter().any(|&weight| weight <= 0.0) {
            return Err("leaf_weights` must be positive, with a finite sum".into());
        }
        // There are as many children as non-root nodes, so distinct, later children form a tree.
        let mut has_parent = vec![false; self.splits.len() + leaf_count];
        for (index, split) in self.splits.iter().enumerate() {
            if split.feature as usize >= feature_count {
                return Err(format!("splits[{index}].feature` is {}, but there are {feature_count}", split.feature));
            }
            if let Condition::AtMost(threshold) = split.condition
                && !threshold.is_finite()
            {
                return Err(format!("splits[{index}].condition` has the threshold {threshold}; expected a finite one"));
            }
            for child in split.children {
                let is_in_range = match child {
                    Child::Split(other) => (index + 1..self.splits.len()).contains(&(other as usize)),
                    Child::Leaf(leaf) => (leaf as usize) < leaf_count,
                };
                if !is_in_range || std::mem::replace(&mut has_parent[self.get_node_index(child)], true) {
                    return Err(format!("splits[{index}].children` has {child:?}, which is out of range or shared"));
                }
            }
        }
        Ok(())
    }

    /// The position of a node when the leaves follow the splits.
    pub(super) fn get_node_index(&self, node: Child) -> usize {
        match node {
            Child::Split(index) => index as usize,
            Child::Leaf(index) => self.splits.len() + index as usize,
        }
    }
}

/// Raw predictions as an intercept per output plus a sum of trees. Deserialising validates it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "EnsembleParts")]
pub struct Ensemble {
    feature_count: usize,
    intercepts: Vec<f64>,
    trees: Vec<Tree>,
    #[serde(skip)]
    predictors: Predictors,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EnsembleParts {
    feature_count: usize,
    intercepts: Vec<f64>,
    trees: Vec<Tree>,
}

/// Compiled forms of the trees, built on first use.
#[derive(Clone, Debug, Default)]
struct Predictors {
    row: OnceLock<RowPredictor>,
    /// `None` if a tree has too many leaves for it.
    tile: OnceLock<Option<TilePredictor>>,
}

impl TryFrom<EnsembleParts> for Ensemble {
    type Error = Error;

    fn try_from(parts: EnsembleParts) -> Result<Self> {
        Self::new(parts.feature_count, parts.intercepts, parts.trees)
    }
}

impl PartialEq for Ensemble {
    fn eq(&self, other: &Self) -> bool {
        self.feature_count == other.feature_count && self.intercepts == other.intercepts && self.trees == other.trees
    }
}

impl Ensemble {
    /// Fails unless all numbers are finite and every tree is well formed for these features and outputs.
    pub fn new(feature_count: usize, intercepts: Vec<f64>, trees: Vec<Tree>) -> Result<Self> {
        if intercepts.is_empty() || intercepts.iter().any(|intercept| !intercept.is_finite()) {
            return Err(Error::Shape("invalid tree ensemble: `intercepts` must be finite and not empty".into()));
        }
        for (index, tree) in trees.iter().enumerate() {
            let describe = |cause| Error::Shape(format!("invalid tree ensemble: `trees[{index}].{cause}"));
            tree.validate(feature_count, intercepts.len()).map_err(describe)?;
        }
        Ok(Self { feature_count, intercepts, trees, predictors: Predictors::default() })
    }

    /// The number of columns that `x` must have.
    pub fn feature_count(&self) -> usize {
        self.feature_count
    }

    /// The number of raw predictions per row.
    pub fn output_count(&self) -> usize {
        self.intercepts.len()
    }

    /// One constant per output.
    pub fn intercepts(&self) -> &[f64] {
        &self.intercepts
    }

    /// The trees, in the order in which they are added.
    pub fn trees(&self) -> &[Tree] {
        &self.trees
    }

    pub(super) fn trees_mut(&mut self) -> &mut Vec<Tree> {
        self.predictors = Predictors::default();
        &mut self.trees
    }

    /// The ensemble whose raw predictions are `factor` times these. Fails if a value would not be finite.
    pub fn scale(mut self, factor: f64) -> Result<Self> {
        for value in self.trees.iter_mut().flat_map(|tree| &mut tree.leaf_values).chain(&mut self.intercepts) {
            *value *= factor;
        }
        Self::new(self.feature_count, self.intercepts, self.trees)
    }

    /// The ensemble whose raw predictions are the sum of both. They must have the same features and outputs.
    pub fn concatenate(mut self, other: Self) -> Result<Self> {
        let [shape, other_shape] = [&self, &other].map(|ensemble| (ensemble.feature_count, ensemble.output_count()));
        if shape != other_shape {
            return Err(Error::Shape(format!("`other` has (features, outputs) {other_shape:?}; expected {shape:?}")));
        }
        for (intercept, other) in self.intercepts.iter_mut().zip(other.intercepts) {
            *intercept += other;
        }
        self.trees.extend(other.trees);
        Self::new(self.feature_count, self.intercepts, self.trees)
    }

    /// Some consecutive trees, with intercepts of 0. Fails if `trees` is out of range.
    pub fn select_trees(&self, trees: Range<usize>) -> Result<Self> {
        let describe = || Error::Shape(format!("`trees` is {trees:?}, but there are {}", self.trees.len()));
        let selected = self.trees.get(trees.clone()).ok_or_else(describe)?;
        Self::new(self.feature_count, vec![0.0; self.output_count()], selected.to_vec())
    }

    /// The row-major raw predictions. NaN is a missing value, and infinities are ordinary values.
    pub fn predict_raw(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        let mut raw_predictions = vec![0.0; x.row_count() * self.output_count()];
        self.add_raw_predictions(x, &mut raw_predictions)?;
        Ok(raw_predictions)
    }

    /// Adds the intercepts and then each tree to row-major `raw_predictions`, such as offsets. Large `x` is split
    /// among the threads.
    pub fn add_raw_predictions(&self, x: Matrix<'_>, raw_predictions: &mut [f64]) -> Result<()> {
        x.check_feature_count(self.feature_count)?;
        let (length, expected) = (raw_predictions.len(), x.row_count() * self.output_count());
        if length != expected {
            return Err(Error::Shape(format!("`raw_predictions` has length {length}; expected {expected}")));
        }
        if x.row_count() < MIN_TILED_ROWS {
            self.add_block_predictions(x, raw_predictions);
            return Ok(());
        }
        map_blocks(x, raw_predictions, |x, _, raw_predictions| self.add_block_predictions(x, raw_predictions))
    }

    /// As [`Self::add_raw_predictions`], on the calling thread. Both predictors give the same bits.
    pub(super) fn add_block_predictions(&self, x: Matrix<'_>, raw_predictions: &mut [f64]) {
        for row in raw_predictions.chunks_exact_mut(self.output_count()) {
            for (value, intercept) in row.iter_mut().zip(&self.intercepts) {
                *value += intercept;
            }
        }
        if x.row_count() >= MIN_TILED_ROWS
            && let Some(predictor) = self.predictors.tile.get_or_init(|| TilePredictor::new(&self.trees))
        {
            predictor.add_predictions(x, raw_predictions, self.output_count());
        } else {
            let predictor = self.predictors.row.get_or_init(|| RowPredictor::new(&self.trees));
            predictor.add_predictions(&self.trees, x, raw_predictions, self.output_count());
        }
    }
}
