//! Splits and leaf values against exhaustive search and closed forms.

use foldwise_core::loss::Loss;
use foldwise_core::rows::Matrix;
use foldwise_core::supervised::tree::{Binning, Condition, MultiOutput};

use crate::table::{Table, assert_close, create_stump_settings, draw_uniform};

/// The predictions of the best penalised stump, by trying every threshold and both sides for missing values.
fn search_stump(table: &Table, min_leaf_size: usize, l2_penalty: f64) -> Vec<f64> {
    let (x, block) = (table.x(), table.block());
    let rows = 0..x.row_count();
    let mean = rows.clone().map(|row| block.weight(row) * table.targets[row]).sum::<f64>() / block.total_weight();
    let mut best = (0.0, Vec::new());
    for feature in 0..x.feature_count() {
        for (threshold, is_missing_left) in
            rows.clone().flat_map(|row| [false, true].map(|side| (x.get(row, feature), side)))
        {
            let get_side = |row| match x.get(row, feature) {
                value if value.is_nan() => usize::from(!is_missing_left),
                value => usize::from(value > threshold),
            };
            let (mut counts, mut sums, mut weights) = ([0; 2], [0.0; 2], [l2_penalty; 2]);
            for row in rows.clone() {
                counts[get_side(row)] += 1;
                sums[get_side(row)] += block.weight(row) * (table.targets[row] - mean);
                weights[get_side(row)] += block.weight(row);
            }
            let score = sums[0] * sums[0] / weights[0] + sums[1] * sums[1] / weights[1];
            if counts[0].min(counts[1]) >= min_leaf_size && score > best.0 {
                best = (score, rows.clone().map(|row| mean + sums[get_side(row)] / weights[get_side(row)]).collect());
            }
        }
    }
    best.1
}

#[test]
fn stump_matches_exhaustive_search() {
    for seed in 0..40 {
        let mut table = Table::generate(120, 4 + seed as usize % 9, Loss::Squared, seed);
        if seed % 2 == 0 {
            table.targets = draw_uniform(120, 0.0..1.0, seed);
        }
        if seed % 3 == 0 {
            table.weights = draw_uniform(120, 0.1..3.0, seed + 100);
        }
        let (min_leaf_size, l2_penalty) = (1 + seed as usize, (seed % 4) as f64);
        let settings = create_stump_settings().with_min_leaf_size(min_leaf_size).with_l2_penalty(l2_penalty);
        let predictions = settings.fit(&table.rows()).unwrap().predict(table.x()).unwrap();
        assert_close(&predictions, &search_stump(&table, min_leaf_size, l2_penalty), 1e-10);
    }
}

#[test]
fn wide_histograms_find_a_step_beside_heavy_tails() {
    // Above 2^17 weighted rows, histograms have a word per field. The clustered large weights force short runs.
    let row_count = 150_000;
    let cells: Vec<f64> = (0..row_count).map(|row| f64::from(row % 100)).collect();
    let mut table = Table::new(cells.clone(), cells.iter().map(|&value| f64::from(value > 36.0)).collect());
    table.weights = (0..row_count).map(|row| if row < 300 { 1e4 } else { 1.0 }).collect();
    let model = create_stump_settings().fit(&table.rows()).unwrap();
    assert_eq!(model.ensemble.trees()[0].splits[0].condition, Condition::AtMost(36.5));
    assert_close(&model.predict(table.x()).unwrap(), &table.targets, 1e-8);
}

#[test]
fn categorical_split_separates_interleaved_levels() {
    let get_target = |level: f64| f64::from(level.is_nan() || level % 3.0 == 1.0);
    let levels = (0..255).map(f64::from).filter(|&level| level != 100.0 && level != 101.0).chain([f64::NAN]);
    let cells = levels.collect::<Vec<_>>().repeat(10);
    let table = Table::new(cells.clone(), cells.into_iter().map(get_target).collect());
    let settings = create_stump_settings().with_binning(Binning::default().with_categorical_features(vec![0]));
    let model = settings.fit(&table.rows()).unwrap();
    assert_close(&model.predict(table.x()).unwrap(), &table.targets, 1e-10);
    let unseen = [100.0, 101.0, 255.0, -1.0, 2.5, 1e9, f64::INFINITY];
    assert_close(&model.predict(Matrix::row_major(&unseen, 7, 1)).unwrap(), &[1.0; 7], 1e-10);
}

#[test]
fn missing_values_take_the_larger_child_if_training_had_none() {
    for (threshold, expected) in [(2.5, 1.0), (7.5, 0.0)] {
        let cells: Vec<f64> = (0..10).map(f64::from).collect();
        let table = Table::new(cells.clone(), cells.iter().map(|&value| f64::from(value > threshold)).collect());
        let model = create_stump_settings().fit(&table.rows()).unwrap();
        assert_close(&model.predict(Matrix::row_major(&[f64::NAN], 1, 1)).unwrap(), &[expected], 1e-12);
    }
}

#[test]
fn pinball_leaves_are_quantiles() {
    let cells = [[0.0; 11], [1.0; 11]].concat();
    let targets = (0..11).map(|rank| f64::from(rank * rank)).chain((0..11).map(|rank| f64::from(500 + rank))).collect();
    let settings = create_stump_settings().with_objective(Loss::Pinball { quantile: 0.75 }.into());
    let model = settings.fit(&Table::new(cells, targets).rows()).unwrap();
    assert_close(&model.predict(Matrix::row_major(&[0.0, 1.0], 2, 1)).unwrap(), &[64.0, 508.0], 1e-10);
}

#[test]
fn vector_leaves_take_a_newton_step_per_class() {
    // Half of the rows have classes 0 to 2, and half 3 to 5. With p = 1/6, the step is (frequency - p) / (p (1 - p)).
    for (row_count, sketch_size) in [(600, 4), (600, 5), (600, 9), (150_000, 5)] {
        let targets: Vec<f64> = (0..row_count).map(|row| f64::from(row % 6)).collect();
        let table = Table::new(targets.iter().map(|&class| f64::from(class > 2.0)).collect(), targets);
        let settings = create_stump_settings()
            .with_objective(Loss::Multinomial { class_count: 6 }.into())
            .with_multi_output(MultiOutput::VectorLeaves { sketch_size });
        let ensemble = settings.fit(&table.rows()).unwrap().ensemble;
        assert_eq!(ensemble.trees().len(), 1);
        let raw_predictions = ensemble.predict_raw(Matrix::row_major(&[0.0], 1, 1)).unwrap();
        assert_close(&raw_predictions, &[1.2, 1.2, 1.2, -1.2, -1.2, -1.2], 1e-9);
    }
}

#[test]
fn unlimited_tree_interpolates() {
    // So many leaves and features exceed the memory for histograms, and the labels of the tile predictor.
    let table = Table::new(draw_uniform(700 * 250, 0.0..1.0, 0), draw_uniform(700, 0.0..1.0, 1));
    let model = create_stump_settings().with_max_leaf_count(usize::MAX).fit(&table.rows()).unwrap();
    assert_close(&model.predict(table.x()).unwrap(), &table.targets, 1e-6);
}
