//! Trees as constant arrays that a higher-order function walks. This is for Spark, which runs out of memory when it
//! compiles some ten thousand `CASE` branches.

use foldwise_core::supervised::tree::{Child, Condition, Ensemble, Tree};

/// A node is the index of a split, or `-1 - index` of a leaf.
#[derive(Default)]
struct TreeArrays {
    /// One per tree, as is the next.
    roots: Vec<i64>,
    depths: Vec<usize>,
    /// One per split, as are the next two.
    features: Vec<u32>,
    thresholds: Vec<f64>,
    /// The digit at each level is 1 if it goes left. It is empty for a number.
    level_digits: Vec<String>,
    /// Three per split: the left child, the right child, and the child for a missing value.
    children: Vec<i64>,
    /// Every output of each leaf in turn.
    leaf_values: Vec<f64>,
}

impl TreeArrays {
    fn add_tree(&mut self, tree: &Tree, output_count: usize) {
        let first_split = self.features.len() as i64;
        let first_leaf = (self.leaf_values.len() / output_count) as i64;
        let encode_node = |node: Child| match node {
            Child::Split(index) => first_split + i64::from(index),
            Child::Leaf(index) => -1 - first_leaf - i64::from(index),
        };
        let mut depths = vec![1; tree.splits.len()];
        for (index, split) in tree.splits.iter().enumerate() {
            let (threshold, digits) = match &split.condition {
                Condition::AtMost(threshold) => (*threshold, String::new()),
                Condition::NotMissing => (f64::MAX, String::new()),
                Condition::InLevels(levels) => {
                    let to_digit = |level: u8| if levels.contains(level) { '1' } else { '0' };
                    (-1.0, (0..=levels.iter().max().unwrap_or(0)).map(to_digit).collect())
                }
            };
            self.features.push(split.feature);
            self.thresholds.push(threshold);
            self.level_digits.push(digits);
            self.children
                .extend([0, 1, usize::from(!split.is_missing_left)].map(|side| encode_node(split.children[side])));
            for child in split.children {
                if let Child::Split(child) = child {
                    depths[child as usize] = depths[index] + 1;
                }
            }
        }
        self.roots.push(encode_node(tree.root()));
        self.depths.push(depths.into_iter().max().unwrap_or(0));
        for leaf in 0..tree.leaf_weights.len() {
            let start = self.leaf_values.len();
            self.leaf_values.resize(start + output_count, 0.0);
            self.leaf_values[start..][tree.outputs()].copy_from_slice(tree.get_leaf_values(leaf));
        }
    }
}

/// One text parses much faster than as many literals. Spark evaluates it once, while it plans.
fn format_array<T: std::fmt::Debug>(elements: &[T], element_type: &str) -> String {
    let elements: Vec<String> = elements.iter().map(|element| format!("{element:?}")).collect();
    format!(
        "CAST(split('{}', ',') AS ARRAY<{element_type}>)",
        if elements.is_empty() { "0".into() } else { elements.join(",") }
    )
}

/// An array with the sum of the trees for each output. `features` is the name of an array.
pub fn write_tree_walk(ensemble: &Ensemble, features: &str) -> String {
    let output_count = ensemble.output_count();
    let mut arrays = TreeArrays::default();
    for tree in ensemble.trees() {
        arrays.add_tree(tree, output_count);
    }
    let last_tree = arrays.roots.len() - 1;
    let roots = format_array(&arrays.roots, "INT");
    let depths = format_array(&arrays.depths, "INT");
    let value = format!("{features}[{}[node]]", format_array(&arrays.features, "INT"));
    let thresholds = format_array(&arrays.thresholds, "DOUBLE");
    let digits = format!("split('{}', ',')[node]", arrays.level_digits.join(","));
    let children = format_array(&arrays.children, "INT");
    let leaf_values = format_array(&arrays.leaf_values, "DOUBLE");
    // For a number, the position in `digits` is irrelevant, but must be a valid integer.
    format!(
        "aggregate(sequence(0, {last_tree}), array_repeat(0e0, {output_count}), (sums, tree) -> aggregate(
      array_repeat(0, {depths}[tree]),
      {roots}[tree],
      (node, step) -> IF(node < 0, node, {children}[3 * node + CASE {value} <= {thresholds}[node]
        WHEN TRUE THEN 0
        WHEN FALSE THEN IF(substr({digits}, 1 + int(greatest(0e0, least({value}, 255e0))), 1) = '1', 0, 1)
        ELSE 2 END]),
      node -> transform(sums, (total, output) -> total + {leaf_values}[(-1 - node) * {output_count} + output])))"
    )
}
