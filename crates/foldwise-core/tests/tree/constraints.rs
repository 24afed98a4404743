//! Monotonic, interaction and size constraints hold for every tree.

use std::collections::BTreeSet;

use foldwise_core::loss::Loss;
use foldwise_core::supervised::tree::{Child, Monotonicity, Tree};

use crate::table::{LOSSES, Table, create_settings};

/// The features on the path to each leaf.
fn list_paths(tree: &Tree, node: Child) -> Vec<Vec<usize>> {
    let Child::Split(index) = node else { return vec![Vec::new()] };
    let split = &tree.splits[index as usize];
    let paths = split.children.iter().flat_map(|&child| list_paths(tree, child));
    paths.map(|path| [vec![split.feature as usize], path].concat()).collect()
}

#[test]
fn predictions_are_monotonic_for_every_loss() {
    for loss in LOSSES.into_iter().filter(|loss| !matches!(loss, Loss::Multinomial { .. })) {
        let mut table = Table::generate(1500, 4, loss, 1);
        let monotonicity =
            [Monotonicity::Increasing, Monotonicity::Decreasing, Monotonicity::default(), Monotonicity::default()];
        let settings = create_settings(loss).with_monotonicity(monotonicity.to_vec()).with_max_iteration_count(20);
        let ensemble = settings.with_row_fraction(0.8).fit(&table.rows()).unwrap().ensemble;
        for (feature, sign) in [(0, 1.0), (1, -1.0)] {
            let mut previous = vec![f64::NEG_INFINITY; 1500];
            let mut distinct_values = BTreeSet::new();
            for step in -20..=20 {
                for cell in table.cells[feature..].iter_mut().step_by(4) {
                    *cell = f64::from(step) / 10.0;
                }
                let current: Vec<f64> = ensemble.predict_raw(table.x()).unwrap().iter().map(|raw| sign * raw).collect();
                assert!(current.iter().zip(&previous).all(|(current, previous)| current >= previous), "{loss:?}");
                distinct_values.insert(current.iter().sum::<f64>().to_bits());
                previous = current;
            }
            assert!(distinct_values.len() > 1, "the trees must use feature {feature}");
        }
    }
}

#[test]
fn paths_stay_within_one_interaction_group() {
    let table = Table::generate(2000, 5, Loss::Squared, 2);
    let settings = create_settings(Loss::Squared).with_interaction_groups(vec![vec![0, 1], vec![1, 2]]);
    let ensemble = settings.with_max_iteration_count(60).with_learning_rate(0.5).fit(&table.rows()).unwrap().ensemble;
    let paths = ensemble.trees().iter().flat_map(|tree| list_paths(tree, tree.root()));
    let feature_sets: BTreeSet<BTreeSet<usize>> = paths.map(BTreeSet::from_iter).collect();
    let groups = [[0, 1], [1, 2], [3, 4]].map(BTreeSet::from);
    assert!(feature_sets.iter().all(|features| groups.iter().any(|group| features.is_subset(group))));
    assert!(groups.iter().all(|group| feature_sets.contains(group)));
}

#[test]
fn trees_respect_depth_leaf_size_and_sampling() {
    let table = Table::generate(4000, 12, Loss::Binomial, 4);
    let settings = create_settings(Loss::Binomial)
        .with_max_iteration_count(10)
        .with_max_leaf_count(100)
        .with_max_depth(5)
        .with_min_leaf_size(37)
        .with_row_fraction(0.5)
        .with_tree_feature_fraction(0.25);
    let mut all_features = BTreeSet::new();
    for tree in settings.fit(&table.rows()).unwrap().ensemble.trees() {
        assert_eq!(list_paths(tree, tree.root()).iter().map(Vec::len).max(), Some(5));
        assert!(tree.leaf_weights.iter().all(|&weight| weight >= 37.0));
        assert!((tree.leaf_weights.iter().sum::<f64>() - 2000.0).abs() < 150.0);
        let features: BTreeSet<u32> = tree.splits.iter().map(|split| split.feature).collect();
        assert!(features.len() <= 3);
        all_features.extend(features);
    }
    assert!(all_features.len() > 6);
}
