//! Prediction and TreeSHAP against their definitions, and validation of stored ensembles.

use foldwise_core::loss::Loss;
use foldwise_core::random::{Generator, generator};
use foldwise_core::rows::Matrix;
use foldwise_core::supervised::tree::{Child, Condition, Ensemble, Tree, TreeSplit};
use rand::RngExt;
use serde_json::json;

use crate::table::{Table, assert_close, create_settings};

const FEATURE_COUNT: usize = 7;

fn draw_value(rng: &mut Generator) -> f64 {
    match rng.random_range(0..12) {
        0 => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 255.0, f64::MAX][rng.random_range(0..6)],
        1..8 => f64::from(rng.random_range(0..255u8)),
        _ => rng.random_range(-50.0..300.0),
    }
}

/// A tree that splits random leaves by random conditions of every kind.
fn draw_tree(rng: &mut Generator, leaf_count: usize, output_count: usize) -> Tree {
    let mut splits: Vec<TreeSplit> = Vec::new();
    for index in 0..leaf_count as u32 - 1 {
        let leaf = Child::Leaf(rng.random_range(index / 2..=index));
        for child in splits.iter_mut().flat_map(|split| &mut split.children).filter(|child| **child == leaf) {
            *child = Child::Split(index);
        }
        let condition = match (rng.random_range(0..8), draw_value(rng)) {
            (0, _) => Condition::InLevels(Box::new((0..255).filter(|_| rng.random()).collect())),
            (_, threshold) if threshold.is_finite() => Condition::AtMost(threshold),
            _ => Condition::NotMissing,
        };
        let feature = rng.random_range(0..FEATURE_COUNT as u32);
        splits.push(TreeSplit {
            feature,
            condition,
            is_missing_left: rng.random(),
            children: [leaf, Child::Leaf(index + 1)],
        });
    }
    let width = if rng.random() { 1 } else { output_count };
    Tree {
        first_output: rng.random_range(0..=output_count - width),
        splits,
        leaf_values: (0..leaf_count * width).map(|_| rng.random_range(-1.0..1.0)).collect(),
        leaf_weights: (0..leaf_count).map(|_| rng.random_range(-8.0..8.0f64).exp()).collect(),
    }
}

fn draw_ensemble(rng: &mut Generator, tree_count: usize, max_leaf_count: usize, output_count: usize) -> Ensemble {
    let leaf_counts =
        [1, max_leaf_count].into_iter().chain((2..tree_count).map(|index| 1 + 7 * index % max_leaf_count));
    let trees = leaf_counts.map(|leaf_count| draw_tree(rng, leaf_count, output_count)).collect();
    Ensemble::new(FEATURE_COUNT, (0..output_count).map(|output| output as f64 + 0.5).collect(), trees).unwrap()
}

/// The weight below `node`, and its mean value when only the features in the bit set `known` follow `row`.
fn compute_expectation(tree: &Tree, node: Child, row: &[f64], known: usize, output: usize) -> (f64, f64) {
    match node {
        Child::Leaf(leaf) => {
            (tree.leaf_weights[leaf as usize], tree.get_leaf_values(leaf as usize)[output - tree.first_output])
        }
        Child::Split(index) => {
            let split = &tree.splits[index as usize];
            let [left, right] = split.children.map(|child| compute_expectation(tree, child, row, known, output));
            let mean = match (known >> split.feature & 1 == 1, split.goes_left(row[split.feature as usize])) {
                (true, true) => left.1,
                (true, false) => right.1,
                (false, _) => (left.0 * left.1 + right.0 * right.1) / (left.0 + right.0),
            };
            (left.0 + right.0, mean)
        }
    }
}

fn evaluate_subset(ensemble: &Ensemble, row: &[f64], known: usize, output: usize) -> f64 {
    let trees = ensemble.trees().iter().filter(|tree| tree.outputs().contains(&output));
    trees.fold(ensemble.intercepts()[output], |sum, tree| {
        sum + compute_expectation(tree, tree.root(), row, known, output).1
    })
}

#[test]
fn both_predictors_match_the_definition() {
    // The first case has over 254 thresholds per feature, and the last has a tree too large for byte labels.
    for (seed, (tree_count, max_leaf_count, output_count)) in (0..).zip([(61, 256, 1), (20, 9, 5), (5, 257, 2)]) {
        let rng = &mut generator(seed);
        let ensemble = draw_ensemble(rng, tree_count, max_leaf_count, output_count);
        let cells: Vec<f64> = (0..300 * FEATURE_COUNT).map(|_| draw_value(rng)).collect();
        let all = ensemble.predict_raw(Matrix::row_major(&cells, 300, FEATURE_COUNT)).unwrap();
        for (row, actual) in cells.chunks(FEATURE_COUNT).zip(all.chunks(output_count)) {
            let expected: Vec<f64> =
                (0..output_count).map(|output| evaluate_subset(&ensemble, row, !0, output)).collect();
            assert_eq!(actual, expected);
            assert_eq!(ensemble.predict_raw(Matrix::row_major(row, 1, FEATURE_COUNT)).unwrap(), expected);
        }
    }
}

#[test]
fn contributions_are_shapley_values() {
    let factorial = |count: usize| (1..=count).product::<usize>() as f64;
    for (seed, output_count) in [(0, 1), (1, 3)] {
        let rng = &mut generator(seed);
        let ensemble = draw_ensemble(rng, 6, 120, output_count);
        let cells: Vec<f64> = (0..21 * FEATURE_COUNT).map(|_| draw_value(rng)).collect();
        let mut expected = Vec::new();
        for (row, output) in cells.chunks(FEATURE_COUNT).flat_map(|row| (0..output_count).map(move |k| (row, k))) {
            let values: Vec<f64> =
                (0..1 << FEATURE_COUNT).map(|known| evaluate_subset(&ensemble, row, known, output)).collect();
            for feature in 0..FEATURE_COUNT {
                let terms = (0..values.len()).filter(|known| known >> feature & 1 == 0).map(|known| {
                    let size = known.count_ones() as usize;
                    let weight = factorial(size) * factorial(FEATURE_COUNT - 1 - size) / factorial(FEATURE_COUNT);
                    weight * (values[known | 1 << feature] - values[known])
                });
                expected.push(terms.sum());
            }
            expected.push(values[0]);
        }
        let x = Matrix::row_major(&cells, 21, FEATURE_COUNT);
        assert_close(&ensemble.compute_contributions(x).unwrap(), &expected, 1e-12);

        let outputs: Vec<u32> = (0..21).map(|row| row % output_count as u32).collect();
        let rows = expected.chunks(output_count * (FEATURE_COUNT + 1)).zip(&outputs);
        let selected = rows.flat_map(|(row, &output)| row.chunks(FEATURE_COUNT + 1).nth(output as usize).unwrap());
        let selected: Vec<f64> = selected.copied().collect();
        assert_close(&ensemble.compute_selected_contributions(x, &outputs).unwrap(), &selected, 1e-12);
    }
}

#[test]
fn scaling_and_concatenation_are_linear() {
    let table = Table::generate(300, 4, Loss::Squared, 0);
    let [first, second] = [0.1, 0.7]
        .map(|rate| create_settings(Loss::Squared).with_learning_rate(rate).fit(&table.rows()).unwrap().ensemble);
    let predict = |ensemble: &Ensemble| ensemble.predict_raw(table.x()).unwrap();
    let expected: Vec<f64> = predict(&first).iter().zip(predict(&second)).map(|(a, b)| 0.25 * a + b).collect();
    assert_close(&predict(&first.scale(0.25).unwrap().concatenate(second).unwrap()), &expected, 1e-12);
}

#[test]
fn deserialising_validates() {
    let ensemble = draw_ensemble(&mut generator(0), 2, 5, 1);
    let stored = serde_json::to_value(&ensemble).unwrap();
    assert_eq!(serde_json::from_value::<Ensemble>(stored.clone()).unwrap(), ensemble);
    for (pointer, value, expected) in [
        ("/trees/1/splits/2/feature", json!(99), "`trees[1].splits[2].feature` is 99"),
        ("/trees/1/splits/1/children/0", json!({"split": 0}), "`trees[1].splits[1].children`"),
        ("/trees/1/splits/0/children", json!([{"leaf": 0}, {"leaf": 0}]), "`trees[1].splits[0].children`"),
        ("/trees/1/splits/3/children/1", json!({"leaf": 5}), "`trees[1].splits[3].children`"),
        ("/trees/1/leaf_values", json!([1.0]), "`trees[1].leaf_values` has length 1"),
        ("/trees/1/leaf_weights/0", json!(0.0), "`trees[1].leaf_weights`"),
        ("/trees/0/first_output", json!(usize::MAX), "`trees[0].leaf_values` covers outputs"),
        ("/intercepts", json!([]), "`intercepts`"),
    ] {
        let mut corrupted = stored.clone();
        *corrupted.pointer_mut(pointer).unwrap() = value;
        let message = serde_json::from_value::<Ensemble>(corrupted).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
