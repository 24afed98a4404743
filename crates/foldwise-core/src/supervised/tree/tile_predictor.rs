//! Prediction for many rows: a tile is binned once by the ensemble's own thresholds, and each tree then routes all of
//! its rows with byte-wide SIMD comparisons.

use std::collections::BTreeMap;
use std::ops::Range;

use super::binned_rows::BinEncoder;
use super::columns::load_column;
use super::{Child, Condition, LevelSet, Tree, TreeSplit};
use crate::kernels::histogram::{BinColumn, MISSING_BIN, RoutingStep, TILE_ROWS, ThresholdTable, route_rows};
use crate::kernels::{add_scaled_inline, dispatch};
use crate::pool;
use crate::rows::Matrix;

/// A row's leaf is a one-byte label.
const MAX_LEAF_COUNT: usize = 256;

#[derive(Clone, Debug)]
struct Column {
    feature: usize,
    encoder: BinEncoder,
}

#[derive(Clone, Debug)]
struct CompiledTree {
    steps: Range<usize>,
    first_value: usize,
    outputs: Range<usize>,
}

/// The columns that one feature needs.
#[derive(Default)]
struct FeatureColumns {
    /// Sorted and distinct. Each column bins by at most [`ThresholdTable::MAX_THRESHOLD_COUNT`] of them.
    thresholds: Vec<f64>,
    is_numeric: bool,
    is_categorical: bool,
    /// The categorical column, if any, precedes the numeric ones.
    first_column: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct TilePredictor {
    columns: Vec<Column>,
    steps: Vec<RoutingStep>,
    bin_sets: Vec<[u8; 32]>,
    /// Each tree's leaf values by label, and then padding so that any label is in range.
    values: Vec<f64>,
    trees: Vec<CompiledTree>,
}

impl TilePredictor {
    /// Returns `None` if a tree has more leaves than there are labels.
    pub fn new(trees: &[Tree]) -> Option<Self> {
        if trees.iter().any(|tree| tree.leaf_weights.len() > MAX_LEAF_COUNT) {
            return None;
        }
        let mut features: BTreeMap<u32, FeatureColumns> = BTreeMap::new();
        for split in trees.iter().flat_map(|tree| &tree.splits) {
            let columns = features.entry(split.feature).or_default();
            match split.condition {
                Condition::InLevels(_) => columns.is_categorical = true,
                Condition::NotMissing => columns.is_numeric = true,
                Condition::AtMost(threshold) => {
                    columns.is_numeric = true;
                    columns.thresholds.push(threshold);
                }
            }
        }
        let mut predictor = Self::default();
        for (&feature, columns) in &mut features {
            predictor.add_columns(feature as usize, columns);
        }
        for tree in trees {
            predictor.add_tree(tree, &features);
        }
        predictor.values.extend([0.0; MAX_LEAF_COUNT]);
        Some(predictor)
    }

    fn add_columns(&mut self, feature: usize, columns: &mut FeatureColumns) {
        columns.first_column = self.columns.len();
        columns.thresholds.sort_unstable_by(f64::total_cmp);
        columns.thresholds.dedup();
        if columns.is_categorical {
            self.columns.push(Column { feature, encoder: BinEncoder::Categorical((0..MISSING_BIN).collect()) });
        }
        let without_thresholds = (columns.is_numeric && columns.thresholds.is_empty()).then_some(&[][..]);
        for thresholds in columns.thresholds.chunks(ThresholdTable::MAX_THRESHOLD_COUNT).chain(without_thresholds) {
            self.columns.push(Column { feature, encoder: BinEncoder::Numeric(ThresholdTable::new(thresholds)) });
        }
    }

    /// A left child keeps its parent's label, and the right child of split `i` gets the label `i + 1`.
    fn add_tree(&mut self, tree: &Tree, features: &BTreeMap<u32, FeatureColumns>) {
        let first_step = self.steps.len();
        let mut split_labels = vec![0; tree.splits.len()];
        let mut leaves_by_label = vec![0; tree.leaf_weights.len()];
        for (index, split) in tree.splits.iter().enumerate() {
            let labels = [split_labels[index], index as u8 + 1];
            self.add_step(split, &features[&split.feature], labels);
            for (child, label) in split.children.into_iter().zip(labels) {
                match child {
                    Child::Split(child) => split_labels[child as usize] = label,
                    Child::Leaf(leaf) => leaves_by_label[usize::from(label)] = leaf as usize,
                }
            }
        }
        let steps = first_step..self.steps.len();
        self.trees.push(CompiledTree { steps, first_value: self.values.len(), outputs: tree.outputs() });
        self.values.extend(leaves_by_label.into_iter().flat_map(|leaf| tree.get_leaf_values(leaf)));
    }

    fn add_step(&mut self, split: &TreeSplit, columns: &FeatureColumns, [source, destination]: [u8; 2]) {
        let first_numeric_column = columns.first_column + usize::from(columns.is_categorical);
        let mut set_index = u32::MAX;
        let (column, last_left_bin) = match &split.condition {
            Condition::AtMost(threshold) => {
                let rank = columns.thresholds.partition_point(|other| other < threshold);
                let column_size = ThresholdTable::MAX_THRESHOLD_COUNT;
                (first_numeric_column + rank / column_size, (rank % column_size) as u8)
            }
            Condition::NotMissing => (first_numeric_column, MISSING_BIN - 1),
            Condition::InLevels(levels) => {
                let right_levels = (0..MISSING_BIN).filter(|&level| !levels.contains(level));
                let right_bins: LevelSet =
                    right_levels.chain((!split.is_missing_left).then_some(MISSING_BIN)).collect();
                set_index = self.bin_sets.len() as u32;
                self.bin_sets.push(right_bins.to_bytes());
                (columns.first_column, 0)
            }
        };
        // Adding 128 makes the signed comparison unsigned, and adding 1 more wraps the missing bin to the lowest.
        let shift = 128 + u8::from(split.is_missing_left);
        let threshold = last_left_bin.wrapping_add(shift).cast_signed();
        self.steps.push(RoutingStep { column: column as u32, set_index, source, destination, shift, threshold });
    }

    /// Adds the trees to row-major `raw_predictions`. It returns early if the work is cancelled.
    pub fn add_predictions(&self, x: Matrix<'_>, raw_predictions: &mut [f64], output_count: usize) {
        let mut bins = vec![BinColumn([0; TILE_ROWS]); self.columns.len()];
        let mut values = [0.0; TILE_ROWS];
        for (start, raw_predictions) in
            (0..).step_by(TILE_ROWS).zip(raw_predictions.chunks_mut(TILE_ROWS * output_count))
        {
            if pool::checkpoint().is_err() {
                return;
            }
            for (column, bins) in self.columns.iter().zip(&mut bins) {
                load_column(x, column.feature, start..x.row_count().min(start + TILE_ROWS), &mut values);
                column.encoder.encode(&values, &mut bins.0);
            }
            if output_count == 1 {
                self.add_single_output(&bins, raw_predictions);
            } else {
                self.add_several_outputs(&bins, raw_predictions, output_count);
            }
        }
    }

    fn route_tree(&self, tree: &CompiledTree, bins: &[BinColumn]) -> BinColumn {
        dispatch!(|_| route_rows(&self.steps[tree.steps.clone()], &self.bin_sets, bins))
    }

    fn get_values(&self, tree: &CompiledTree) -> &[f64; MAX_LEAF_COUNT] {
        self.values[tree.first_value..].first_chunk().expect("`values` ends with padding")
    }

    /// Four trees at a time share the load and the store of each row's sum.
    fn add_single_output(&self, bins: &[BinColumn], raw_predictions: &mut [f64]) {
        let (batches, remainder) = self.trees.as_chunks::<4>();
        for batch in batches {
            self.add_batch(batch, bins, raw_predictions);
        }
        for tree in remainder {
            self.add_batch(std::array::from_ref(tree), bins, raw_predictions);
        }
    }

    fn add_batch<const N: usize>(&self, trees: &[CompiledTree; N], bins: &[BinColumn], raw_predictions: &mut [f64]) {
        let labels = trees.each_ref().map(|tree| self.route_tree(tree, bins));
        let values = trees.each_ref().map(|tree| self.get_values(tree));
        for (row, sum) in (0..TILE_ROWS).zip(raw_predictions) {
            for index in 0..N {
                *sum += values[index][usize::from(labels[index].0[row])];
            }
        }
    }

    fn add_several_outputs(&self, bins: &[BinColumn], raw_predictions: &mut [f64], output_count: usize) {
        for tree in &self.trees {
            let labels = self.route_tree(tree, bins);
            let rows = raw_predictions.chunks_exact_mut(output_count).zip(labels.0.map(usize::from));
            let width = tree.outputs.len();
            if width == 1 {
                let values = self.get_values(tree);
                for (sums, label) in rows {
                    sums[tree.outputs.start] += values[label % MAX_LEAF_COUNT];
                }
            } else {
                dispatch!(|_| for (sums, label) in rows {
                    let values = &self.values[tree.first_value + label * width..][..width];
                    add_scaled_inline(&mut sums[tree.outputs.clone()], 1.0, values);
                })
            }
        }
    }
}
