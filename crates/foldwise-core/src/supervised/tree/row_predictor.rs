//! Prediction one row at a time, descending several trees in lockstep to overlap their load latencies.

use super::{Child, Condition, LevelSet, Tree};
use crate::rows::Matrix;

const BATCH_SIZE: usize = 8;
/// A feature's value with NaN as +inf, its value with NaN as -inf, and whether it is NaN. So one comparison decides
/// any numeric split.
const CELLS_PER_FEATURE: u32 = 3;
const NO_LEVELS: u32 = u32::MAX;

/// A split, or a leaf that is its own child.
#[derive(Clone, Copy, Debug)]
struct Node {
    threshold: f64,
    /// An index into the row's cells.
    cell: u32,
    /// An index into the level sets, or [`NO_LEVELS`].
    levels: u32,
    /// The left child, then the right.
    children: [u32; 2],
}

#[derive(Clone, Debug)]
struct Batch {
    roots: [u32; BATCH_SIZE],
    depth: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct RowPredictor {
    nodes: Vec<Node>,
    /// The levels that go left, and whether missing values do.
    level_sets: Vec<(LevelSet, bool)>,
    batches: Vec<Batch>,
}

impl RowPredictor {
    pub fn new(trees: &[Tree]) -> Self {
        let mut predictor = Self::default();
        for trees in trees.chunks(BATCH_SIZE) {
            let mut batch = Batch { roots: [predictor.nodes.len() as u32; BATCH_SIZE], depth: 0 };
            for (root, tree) in batch.roots.iter_mut().zip(trees) {
                *root = predictor.nodes.len() as u32;
                batch.depth = batch.depth.max(predictor.add_tree(tree));
            }
            predictor.batches.push(batch);
        }
        predictor
    }

    /// Appends the nodes of `tree`, and returns its depth.
    fn add_tree(&mut self, tree: &Tree) -> usize {
        let root = self.nodes.len();
        let mut depths = vec![1; tree.splits.len()];
        for (index, split) in tree.splits.iter().enumerate() {
            let mut node = Node {
                threshold: 0.0,
                cell: CELLS_PER_FEATURE * split.feature + u32::from(split.is_missing_left),
                levels: NO_LEVELS,
                children: split.children.map(|child| (root + tree.get_node_index(child)) as u32),
            };
            match &split.condition {
                Condition::AtMost(threshold) => node.threshold = *threshold,
                Condition::NotMissing if split.is_missing_left => node.threshold = f64::INFINITY,
                Condition::NotMissing => node.cell += 2,
                Condition::InLevels(levels) => {
                    node.levels = self.level_sets.len() as u32;
                    self.level_sets.push((**levels, split.is_missing_left));
                }
            }
            self.nodes.push(node);
            for child in split.children {
                if let Child::Split(child) = child {
                    depths[child as usize] = depths[index] + 1;
                }
            }
        }
        let leaves = self.nodes.len() as u32..(self.nodes.len() + tree.leaf_weights.len()) as u32;
        self.nodes.extend(leaves.map(|leaf| Node { threshold: 0.0, cell: 0, levels: NO_LEVELS, children: [leaf; 2] }));
        depths.into_iter().max().unwrap_or(0)
    }

    /// Adds the `trees` that this was built from to row-major `raw_predictions`.
    pub fn add_predictions(&self, trees: &[Tree], x: Matrix<'_>, raw_predictions: &mut [f64], output_count: usize) {
        let mut cells = vec![[0.0; CELLS_PER_FEATURE as usize]; x.feature_count()];
        for (row, raw_predictions) in raw_predictions.chunks_exact_mut(output_count).enumerate() {
            for (feature, cells) in cells.iter_mut().enumerate() {
                let value = x.get(row, feature);
                *cells = if value.is_nan() { [f64::INFINITY, f64::NEG_INFINITY, 1.0] } else { [value, value, 0.0] };
            }
            for (batch, trees) in self.batches.iter().zip(trees.chunks(BATCH_SIZE)) {
                let leaves = self.find_leaves(batch, cells.as_flattened());
                for ((tree, leaf), root) in trees.iter().zip(leaves).zip(batch.roots) {
                    let leaf = (leaf - root) as usize - tree.splits.len();
                    if tree.leaf_values.len() == tree.leaf_weights.len() {
                        raw_predictions[tree.first_output] += tree.leaf_values[leaf];
                        continue;
                    }
                    for (sum, value) in raw_predictions[tree.first_output..].iter_mut().zip(tree.get_leaf_values(leaf))
                    {
                        *sum += value;
                    }
                }
            }
        }
    }

    fn find_leaves(&self, batch: &Batch, cells: &[f64]) -> [u32; BATCH_SIZE] {
        let mut indices = batch.roots;
        for _ in 0..batch.depth {
            let previous = indices;
            for index in &mut indices {
                let node = &self.nodes[*index as usize];
                let value = cells[node.cell as usize];
                let goes_right = match self.level_sets.get(node.levels as usize) {
                    None => value > node.threshold,
                    Some((levels, is_missing_left)) => {
                        !LevelSet::parse_level(value).map_or(*is_missing_left, |level| levels.contains(level))
                    }
                };
                *index = node.children[usize::from(goes_right)];
            }
            // A deep tree is usually unbalanced, so most rows finish early.
            if batch.depth > 16 && indices == previous {
                break;
            }
        }
        indices
    }
}
