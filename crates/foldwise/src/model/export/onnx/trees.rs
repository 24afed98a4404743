//! Trees as one `TreeEnsembleRegressor`. Unlike its successor, that operator has leaves with several outputs.

use foldwise_core::supervised::tree::{Child, Condition, Ensemble, Tree, TreeSplit};

use super::graph::GraphBuilder;
use super::protobuf::{Attribute, DataType, Tensor};

/// The operator's attributes: one element per node, and one per leaf and output.
#[derive(Default)]
struct TreeArrays {
    tree_ids: Vec<i64>,
    node_ids: Vec<i64>,
    features: Vec<i64>,
    modes: Vec<String>,
    values: Vec<f64>,
    true_nodes: Vec<i64>,
    false_nodes: Vec<i64>,
    missing_is_true: Vec<i64>,
    target_tree_ids: Vec<i64>,
    target_node_ids: Vec<i64>,
    target_ids: Vec<i64>,
    target_weights: Vec<f32>,
}

/// The operator's mode, and the values that are tested in turn. A row goes left if any test holds.
fn list_tests(split: &TreeSplit) -> (&'static str, Vec<f64>) {
    match &split.condition {
        Condition::AtMost(threshold) => ("BRANCH_LEQ", vec![*threshold]),
        Condition::NotMissing => ("BRANCH_LEQ", vec![f64::MAX]),
        Condition::InLevels(levels) if levels.iter().next().is_none() => ("BRANCH_LEQ", vec![f64::MIN]),
        Condition::InLevels(levels) => ("BRANCH_EQ", levels.iter().map(f64::from).collect()),
    }
}

impl TreeArrays {
    fn add_node(
        &mut self,
        tree_id: usize,
        node_id: usize,
        mode: &str,
        value: f64,
        split: Option<(&TreeSplit, [usize; 2])>,
    ) {
        let [true_node, false_node] = split.map_or([0; 2], |(_, children)| children);
        self.tree_ids.push(tree_id as i64);
        self.node_ids.push(node_id as i64);
        self.features.push(split.map_or(0, |(split, _)| split.feature.into()));
        self.modes.push(mode.to_owned());
        self.values.push(value);
        self.true_nodes.push(true_node as i64);
        self.false_nodes.push(false_node as i64);
        self.missing_is_true.push(split.is_some_and(|(split, _)| split.is_missing_left).into());
    }

    fn add_tree(&mut self, tree_id: usize, tree: &Tree, scale: f64) {
        let tests: Vec<_> = tree.splits.iter().map(list_tests).collect();
        // The first node of each split, and then that of the leaves.
        let mut starts = vec![0];
        for (_, values) in &tests {
            starts.push(starts[starts.len() - 1] + values.len());
        }
        let find_node = |child: Child| match child {
            Child::Split(index) => starts[index as usize],
            Child::Leaf(index) => starts[tests.len()] + index as usize,
        };
        for (index, (split, (mode, values))) in tree.splits.iter().zip(&tests).enumerate() {
            let [left, right] = split.children.map(find_node);
            for (node_id, &value) in (starts[index]..).zip(values) {
                let next = if node_id + 1 < starts[index + 1] { node_id + 1 } else { right };
                self.add_node(tree_id, node_id, mode, value, Some((split, [left, next])));
            }
        }
        for leaf in 0..tree.leaf_weights.len() {
            let node_id = find_node(Child::Leaf(leaf as u32));
            self.add_node(tree_id, node_id, "LEAF", 0.0, None);
            for (output, value) in tree.outputs().zip(tree.get_leaf_values(leaf)) {
                self.target_tree_ids.push(tree_id as i64);
                self.target_node_ids.push(node_id as i64);
                self.target_ids.push(output as i64);
                self.target_weights.push((value / scale) as f32);
            }
        }
    }
}

/// The thresholds are doubles. The operator's result is a float, so the leaves are scaled into that range.
pub fn write_trees(builder: &mut GraphBuilder, features: &str, ensemble: &Ensemble) -> String {
    let leaf_values = ensemble.trees().iter().flat_map(|tree| &tree.leaf_values);
    let scale = leaf_values.fold(f64::MIN_POSITIVE, |max, value| max.max(value.abs())).log2().floor().exp2();
    let mut arrays = TreeArrays::default();
    for (tree_id, tree) in ensemble.trees().iter().enumerate() {
        arrays.add_tree(tree_id, tree, scale);
    }
    let attributes = vec![
        Attribute::from_integer("n_targets", ensemble.output_count() as i64),
        Attribute::from_integers("nodes_treeids", arrays.tree_ids),
        Attribute::from_integers("nodes_nodeids", arrays.node_ids),
        Attribute::from_integers("nodes_featureids", arrays.features),
        Attribute::from_texts("nodes_modes", arrays.modes),
        Attribute::from_tensor("nodes_values_as_tensor", Tensor::from_doubles(&arrays.values)),
        Attribute::from_integers("nodes_truenodeids", arrays.true_nodes),
        Attribute::from_integers("nodes_falsenodeids", arrays.false_nodes),
        Attribute::from_integers("nodes_missing_value_tracks_true", arrays.missing_is_true),
        Attribute::from_integers("target_treeids", arrays.target_tree_ids),
        Attribute::from_integers("target_nodeids", arrays.target_node_ids),
        Attribute::from_integers("target_ids", arrays.target_ids),
        Attribute::from_floats("target_weights", arrays.target_weights),
    ];
    let sums = builder.add_node("TreeEnsembleRegressor", &[features], attributes);
    let sums = builder.cast(&sums, DataType::Double);
    builder.apply_constant("Mul", &sums, Tensor::from_doubles(&[scale]), Vec::new())
}
