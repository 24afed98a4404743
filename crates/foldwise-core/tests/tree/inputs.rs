//! Extreme and invalid inputs give the right answer or an error that names the cause.

use foldwise_core::loss::Loss;
use foldwise_core::rows::{Matrix, Memory, Sparse, View};
use foldwise_core::supervised::tree::{Binning, GradientBoosting, Monotonicity};
use foldwise_core::{Error, pool};

use crate::table::{Table, assert_close, create_settings, create_stump_settings};

fn fit_and_predict(settings: &GradientBoosting, table: &Table) -> Vec<f64> {
    settings.fit(&table.rows()).unwrap().predict(table.x()).unwrap()
}

#[test]
fn uninformative_features_give_the_mean() {
    for cells in [vec![], vec![3.0; 4], vec![f64::NAN; 4], vec![0.0, -0.0, 0.0, -0.0]] {
        let table = Table::new(cells, vec![1.0, 2.0, 3.0, 6.0]);
        assert_close(&fit_and_predict(&create_stump_settings(), &table), &[3.0; 4], 1e-12);
    }
    assert_eq!(fit_and_predict(&GradientBoosting::default(), &Table::new(vec![1.0], vec![5.0])), [5.0]);
}

#[test]
fn extreme_and_adjacent_values_are_separated() {
    let cells = vec![f64::NEG_INFINITY, -1e308, 0.0, 5e-324, 1e15, 1e15f64.next_up(), 1e308, f64::INFINITY, f64::NAN];
    let table = Table::new(cells, (0..9).map(f64::from).collect());
    assert_close(&fit_and_predict(&create_stump_settings().with_max_leaf_count(9), &table), &table.targets, 1e-12);
}

#[test]
fn frequent_maximum_gets_its_own_bin() {
    let cells: Vec<f64> = (0..3000).map(|row| f64::from(row.min(1000))).collect();
    let table = Table::new(cells.clone(), cells.iter().map(|&value| f64::from(value == 1000.0)).collect());
    assert_close(&fit_and_predict(&create_stump_settings(), &table), &table.targets, 1e-10);
}

#[test]
fn scale_of_targets_and_weights_does_not_matter() {
    let table = Table::generate(500, 4, Loss::Squared, 0);
    let settings = create_settings(Loss::Squared).with_l2_penalty(0.0).with_category_smoothing(0.0);
    let expected = fit_and_predict(&settings, &table);
    for (target_scale, weight) in [(1e-200, 1.0), (1e200, 1.0), (1.0, 1e-30), (1.0, 1e30)] {
        let targets = table.targets.iter().map(|target| target * target_scale).collect();
        let scaled = Table { targets, weights: vec![weight; 500], ..table.clone() };
        let actual: Vec<f64> = fit_and_predict(&settings, &scaled).iter().map(|value| value / target_scale).collect();
        assert_close(&actual, &expected, 1e-9);
    }
}

#[test]
fn one_class_is_predicted_with_confidence() {
    let table = Table { targets: vec![1.0; 200], ..Table::generate(200, 4, Loss::Binomial, 0) };
    assert!(fit_and_predict(&create_settings(Loss::Binomial), &table).chunks(2).all(|row| row[1] > 0.99));
}

#[test]
fn layout_of_features_does_not_matter() {
    let columns = [0.0f32, 1.0, 0.0, 2.0, 0.0, 0.0, 5.0, 5.0];
    let table = Table::new(vec![0.0, 0.0, 1.0, 0.0, 0.0, 5.0, 2.0, 5.0], vec![1.0, 2.0, 4.0, 8.0]);
    let sparse = Sparse::new(2, &[0, 0, 1, 2, 4], &[0, 1, 0, 1], &[1.0, 5.0, 2.0, 5.0]).unwrap();
    let settings = create_stump_settings().with_max_leaf_count(4);
    for x in [Matrix::from(View::column_major(&columns, 4, 2)), sparse.into()] {
        let model = settings.fit(&Memory::new(x).with_targets(&table.targets).unwrap()).unwrap();
        assert_eq!(model, settings.fit(&table.rows()).unwrap());
        assert_close(&model.predict(x).unwrap(), &table.targets, 1e-12);
    }
}

#[test]
fn errors_name_their_cause() {
    let table = Table::generate(100, 4, Loss::Squared, 0);
    let settings = || create_settings(Loss::Squared);
    let increasing = vec![Monotonicity::Increasing; 4];
    let huge_targets = [1e308, -1e308].repeat(50);
    for (settings, table, expected) in [
        (settings().with_learning_rate(f64::NAN), table.clone(), "learning_rate must be"),
        (settings().with_row_fraction(0.0), table.clone(), "row_fraction must be"),
        (settings().with_interaction_groups(vec![vec![4]]), table.clone(), "interaction_groups must be"),
        (settings().with_monotonicity(increasing), table.clone(), "categorical feature 3 cannot"),
        (
            settings().with_binning(Binning::default().with_categorical_features(vec![0])),
            table.clone(),
            "row 0, column 0",
        ),
        (settings().with_objective(Loss::Gamma.into()), table.clone(), "y holds -"),
        (settings(), Table { weights: vec![0.0; 100], ..table.clone() }, "no rows"),
        (settings(), Table { offsets: vec![0.0; 200], ..table.clone() }, "offsets has 2 values per row"),
        (settings(), Table { targets: huge_targets, ..table.clone() }, "overflowed"),
    ] {
        for result in [settings.fit(&table.rows()), settings.fit_in_passes(&table.rows())] {
            let message = result.unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}

#[test]
fn a_watcher_cancels_training() {
    let table = Table::generate(2000, 4, Loss::Squared, 0);
    let settings = create_settings(Loss::Squared).with_max_iteration_count(usize::MAX);
    assert!(matches!(pool::watch(|| settings.fit(&table.rows()), |_| false), Err(Error::Cancelled)));
}
