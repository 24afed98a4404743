//! Leaf values from the unquantised derivatives, and the conversion of a grown tree to raw feature values.
//!
//! A row's *label* is the node index of its leaf, plus the number of nodes if the row does not train the tree.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::binned_tree::{BinRule, BinnedNode, LeftBins};
use super::binning::FeatureBins;
use super::iteration::{DerivativeNorms, Problem, TreeTarget, create_overflow_error};
use super::quantization::compute_scale;
use super::splitting::Bounds;
use super::{Child, Condition, Tree, TreeSplit};
use crate::Result;
use crate::kernels::histogram::MISSING_BIN;

/// The factors that turn derivatives and weights into 50-bit fixed point, whose sums do not depend on their order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LeafScales {
    pub outputs: Range<usize>,
    /// For each output's gradient and Hessian.
    pub derivatives: Vec<[f64; 2]>,
    /// `None` if a leaf's weight is its row count.
    pub weight: Option<f64>,
}

impl LeafScales {
    pub fn new(problem: &Problem, target: &TreeTarget, norms: &DerivativeNorms) -> Self {
        let get_scale = |norm: f64| compute_scale((1u64 << 50) as f64, norm, 0);
        let get_scales = |output: usize| [norms.gradients[output].sum, norms.hessians[output].sum].map(get_scale);
        Self {
            outputs: target.outputs.clone(),
            derivatives: target.outputs.clone().map(get_scales).collect(),
            weight: problem.training.is_weighted.then(|| get_scale(problem.training.total_weight)),
        }
    }
}

/// Fixed-point sums by label.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LeafSums {
    pub weights: Vec<i64>,
    /// The gradient and the Hessian, by output and then by label.
    pub derivatives: Vec<[i64; 2]>,
}

impl LeafSums {
    pub(super) fn new(node_count: usize, output_count: usize) -> Self {
        Self { weights: vec![0; 2 * node_count], derivatives: vec![[0; 2]; 2 * node_count * output_count] }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        let sums = self.weights.iter_mut().chain(self.derivatives.as_flattened_mut());
        for (sum, other) in sums.zip(other.weights.iter().chain(other.derivatives.as_flattened())) {
            *sum += other;
        }
    }
}

/// The rows of one leaf, for a loss whose leaf values need a line search.
#[derive(Clone, Debug, Default)]
pub(super) struct LeafRows {
    raw_predictions: Vec<f64>,
    targets: Vec<f64>,
    weights: Vec<f64>,
}

impl LeafRows {
    pub fn push(&mut self, raw_prediction: f64, target: f64, weight: f64) {
        self.raw_predictions.push(raw_prediction);
        self.targets.push(target);
        self.weights.push(weight);
    }

    /// The step that minimises the loss of these rows, or 0 if there are none.
    pub fn search_step(&self, problem: &Problem) -> f64 {
        if self.targets.is_empty() {
            return 0.0;
        }
        problem.settings.objective.compute_line_search_step(&self.raw_predictions, &self.targets, &self.weights)
    }
}

/// A finished tree, with the values that update the rows.
pub(super) struct FittedTree {
    pub tree: Tree,
    /// By output and then by label.
    pub label_values: Vec<f64>,
}

/// Computes the leaf values. `line_search_steps` has one step per node, or is empty for Newton steps.
pub(super) fn finish_tree(
    problem: &Problem,
    nodes: &[BinnedNode],
    scales: &LeafScales,
    sums: &LeafSums,
    line_search_steps: &[f64],
) -> Result<FittedTree> {
    let get_weight = |node: usize| match scales.weight {
        Some(scale) => (sums.weights[node].max(1) as f64 / scale).max(f64::MIN_POSITIVE),
        None => nodes[node].sums.count.max(1) as f64,
    };
    let min_hessian = problem.min_leaf_hessian().max(f64::MIN_POSITIVE);
    let mut label_values = Vec::with_capacity(sums.derivatives.len());
    for (sums, [gradient_scale, hessian_scale]) in sums.derivatives.chunks(2 * nodes.len()).zip(&scales.derivatives) {
        // A node's value is a ratio of sums over its leaves.
        let values = if line_search_steps.is_empty() {
            let terms = sums
                .iter()
                .map(|&[gradient, hessian]| [-gradient as f64 / gradient_scale, hessian as f64 / hessian_scale]);
            let penalty = problem.settings.l2_penalty;
            compute_node_values(problem, nodes, terms, |hessian| (hessian + penalty).max(min_hessian))
        } else {
            let terms =
                line_search_steps.iter().enumerate().map(|(node, step)| [step * get_weight(node), get_weight(node)]);
            compute_node_values(problem, nodes, terms, |weight| weight)
        };
        label_values.extend(values.iter().chain(&values).map(|value| value * problem.settings.learning_rate));
    }

    let mut tree = Tree {
        first_output: scales.outputs.start,
        splits: Vec::new(),
        leaf_values: Vec::new(),
        leaf_weights: Vec::new(),
    };
    let mut children = Vec::with_capacity(nodes.len());
    for (index, node) in nodes.iter().enumerate() {
        if node.first_child.is_some() {
            children.push(Child::Split((index - tree.leaf_weights.len()) as u32));
        } else {
            children.push(Child::Leaf(tree.leaf_weights.len() as u32));
            tree.leaf_weights.push(get_weight(index));
            tree.leaf_values.extend(label_values[index..].iter().step_by(2 * nodes.len()));
        }
    }
    tree.splits.extend(nodes.iter().filter_map(BinnedNode::get_split).map(|(rule, first_child)| TreeSplit {
        feature: rule.feature as u32,
        condition: convert_condition(rule, &problem.binner.features[rule.feature]),
        is_missing_left: rule.is_missing_left,
        children: [children[first_child], children[first_child + 1]],
    }));
    if tree.leaf_values.iter().any(|value| !value.is_finite()) {
        return Err(create_overflow_error());
    }
    Ok(FittedTree { tree, label_values })
}

/// Sums each leaf's numerator and denominator upwards, and clamps their ratios downwards to the monotonic bounds.
fn compute_node_values(
    problem: &Problem,
    nodes: &[BinnedNode],
    leaf_terms: impl Iterator<Item = [f64; 2]>,
    regularize: impl Fn(f64) -> f64,
) -> Vec<f64> {
    let mut terms: Vec<[f64; 2]> = leaf_terms.take(nodes.len()).collect();
    for (index, node) in nodes.iter().enumerate().rev() {
        if let Some(child) = node.first_child {
            terms[index] = [0, 1].map(|term| terms[child][term] + terms[child + 1][term]);
        }
    }
    let mut values: Vec<f64> =
        terms.iter().map(|&[numerator, denominator]| numerator / regularize(denominator)).collect();
    if !problem.settings.monotonicity.is_empty() {
        let mut bounds = vec![Bounds::UNBOUNDED; nodes.len()];
        for (index, node) in nodes.iter().enumerate() {
            values[index] = bounds[index].clamp(values[index]);
            if let Some((rule, child)) = node.get_split() {
                let monotonicity = problem.settings.get_monotonicity(rule.feature);
                [bounds[child], bounds[child + 1]] =
                    bounds[index].split(monotonicity, [values[child], values[child + 1]]);
            }
        }
    }
    values
}

fn convert_condition(rule: &BinRule, bins: &FeatureBins) -> Condition {
    match bins {
        FeatureBins::Numeric(thresholds) => match rule.left_bins {
            LeftBins::AtMost(bin) if usize::from(bin) < thresholds.len() => {
                Condition::AtMost(thresholds[usize::from(bin)])
            }
            _ => Condition::NotMissing,
        },
        FeatureBins::Categorical(known_levels) => {
            // A level that training did not see goes where missing values do.
            let goes_left = rule.tabulate();
            let get_bin = |level: u8| usize::from(if known_levels.contains(level) { level } else { MISSING_BIN });
            Condition::InLevels(Box::new((0..MISSING_BIN).filter(|&level| goes_left[get_bin(level)]).collect()))
        }
    }
}
