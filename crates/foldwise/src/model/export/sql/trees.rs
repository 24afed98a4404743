//! A tree as a `CASE` expression.

use std::fmt::Write;

use foldwise_core::supervised::tree::{Child, Condition, Ensemble, LevelSet, Tree, TreeSplit};

use super::dialect::Syntax;
use super::query::{Query, Scalar};

/// A set of levels is tested as bits of 64-bit integers, since DuckDB plans a join for every long `IN` list. The next
/// bit stands for a missing level.
const LEVELS_PER_WORD: usize = 60;

/// The columns that splits test.
pub struct TreeFeatures {
    values: Vec<Scalar>,
    /// For each feature, the words in which only its level's bit is set.
    level_bits: Vec<Vec<Scalar>>,
}

impl TreeFeatures {
    pub fn new(values: Vec<Scalar>, ensemble: &Ensemble, query: &mut Query) -> Self {
        let mut level_bits = vec![Vec::new(); values.len()];
        for split in ensemble.trees().iter().flat_map(|tree| &tree.splits) {
            let Condition::InLevels(levels) = &split.condition else { continue };
            let value = &values[split.feature as usize];
            let words = &mut level_bits[split.feature as usize];
            while words.len() <= usize::from(levels.iter().max().unwrap_or(0)) / LEVELS_PER_WORD {
                let (level, first) = (&value.sql, words.len() * LEVELS_PER_WORD);
                let sql = format!(
                    "CASE WHEN {level} IS NULL THEN {} WHEN {level} BETWEEN {first} AND {} THEN CAST(1 AS BIGINT) << CAST({level} - {first} AS INTEGER) ELSE 0 END",
                    1_u64 << LEVELS_PER_WORD,
                    first + LEVELS_PER_WORD - 1
                );
                words.push(query.materialize(Scalar::compose(sql, [value])));
            }
        }
        Self { values, level_bits }
    }
}

/// The larger child of each split continues its `CASE`, so `n` leaves nest at most `log2(n)` deep. SQLite's parser
/// allows about 15 levels.
pub fn write_tree(syntax: Syntax, tree: &Tree, output: usize, features: &TreeFeatures) -> Scalar {
    let mut writer = TreeWriter { syntax, tree, output, features, leaf_counts: vec![0; tree.splits.len()] };
    for (index, split) in tree.splits.iter().enumerate().rev() {
        writer.leaf_counts[index] = split.children.iter().map(|&child| writer.count_leaves(child)).sum();
    }
    let mut sql = String::new();
    let depth = writer.write_node(tree.root(), &mut sql);
    let get_columns = |split: &TreeSplit| match split.condition {
        Condition::InLevels(_) => &features.level_bits[split.feature as usize][..],
        Condition::AtMost(_) | Condition::NotMissing => std::slice::from_ref(&features.values[split.feature as usize]),
    };
    Scalar { depth, ..Scalar::compose(sql, tree.splits.iter().flat_map(get_columns)) }
}

struct TreeWriter<'a> {
    syntax: Syntax,
    tree: &'a Tree,
    output: usize,
    features: &'a TreeFeatures,
    /// The number of leaves below each split.
    leaf_counts: Vec<usize>,
}

impl TreeWriter<'_> {
    fn count_leaves(&self, node: Child) -> usize {
        match node {
            Child::Split(index) => self.leaf_counts[index as usize],
            Child::Leaf(_) => 1,
        }
    }

    /// Returns the depth of nesting.
    fn write_node(&self, mut node: Child, sql: &mut String) -> usize {
        let mut depth = 0;
        loop {
            let split = match node {
                Child::Split(index) => &self.tree.splits[index as usize],
                Child::Leaf(leaf) => {
                    let value = self.tree.get_leaf_values(leaf as usize)[self.output - self.tree.first_output];
                    let literal = self.syntax.format_number(value);
                    _ = if depth == 0 { write!(sql, "{literal}") } else { write!(sql, " ELSE {literal} END") };
                    return depth;
                }
            };
            let side = usize::from(self.count_leaves(split.children[1]) < self.count_leaves(split.children[0]));
            let opening = if depth == 0 { "CASE" } else { "" };
            _ = write!(sql, "{opening} WHEN {} THEN ", self.format_condition(split, side == 0));
            depth = depth.max(1 + self.write_node(split.children[side], sql));
            node = split.children[1 - side];
        }
    }

    /// True for the rows that go to one side.
    fn format_condition(&self, split: &TreeSplit, is_left: bool) -> String {
        let feature = &self.features.values[split.feature as usize].sql;
        let includes_missing = split.is_missing_left == is_left;
        match &split.condition {
            Condition::AtMost(threshold) => {
                let test = format!("{feature} {} {threshold:e}", if is_left { "<=" } else { ">" });
                if includes_missing { format!("{test} OR {feature} IS NULL") } else { test }
            }
            Condition::InLevels(levels) => self.format_level_test(split, levels, is_left),
            Condition::NotMissing if split.is_missing_left => is_left.to_string().to_uppercase(),
            Condition::NotMissing => format!("{feature} IS {}NULL", if is_left { "NOT " } else { "" }),
        }
    }

    fn format_level_test(&self, split: &TreeSplit, levels: &LevelSet, is_left: bool) -> String {
        let words = &self.features.level_bits[split.feature as usize];
        let mut masks = vec![u64::from(split.is_missing_left) << LEVELS_PER_WORD; words.len()];
        for level in levels.iter().map(usize::from) {
            masks[level / LEVELS_PER_WORD] |= 1 << (level % LEVELS_PER_WORD);
        }
        let intersect = |(word, mask): (&Scalar, u64)| {
            format!("({} & {})", word.sql, self.syntax.format_operand(mask.to_string(), &word.sql))
        };
        let intersections: Vec<String> = words.iter().zip(masks).map(intersect).collect();
        format!("{} {} 0", intersections.join(" + "), if is_left { ">" } else { "=" })
    }
}
