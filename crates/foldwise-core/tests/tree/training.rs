//! Losses, weights, offsets, early stopping and training in steps.

use foldwise_core::loss::{Loss, Objective};
use foldwise_core::rows::{Block, Matrix};
use foldwise_core::supervised::tree::{BinnedMatrix, BinnedRows, Binning, Booster, EarlyStopping, MultiOutput};

use crate::table::{CATEGORICAL_FEATURE, LOSSES, Table, assert_close, create_settings, draw_uniform};

fn bin_table(table: &Table) -> BinnedRows {
    BinnedRows::new(&create_settings(Loss::Squared).binning.fit(table.block()).unwrap(), table.block()).unwrap()
}

fn create_range(rows: std::ops::Range<u32>) -> Vec<u32> {
    rows.collect()
}

#[test]
fn every_loss_falls_and_cached_predictions_match_the_ensemble() {
    let variants = LOSSES.map(|loss| (loss, MultiOutput::TreePerOutput));
    for (loss, multi_output) in variants.into_iter().chain([(LOSSES[6], MultiOutput::VectorLeaves { sketch_size: 3 })])
    {
        for has_random_thresholds in [false, true] {
            let mut table = Table::generate(3000, 9, loss, 5);
            let output_count = Objective::from(loss).output_count();
            table.offsets = draw_uniform(3000 * output_count, -0.1..0.1, 0);
            let rows = bin_table(&table);
            let settings = create_settings(loss)
                .with_max_iteration_count(50)
                .with_learning_rate(0.2)
                .with_row_fraction(0.8)
                .with_multi_output(multi_output)
                .with_random_thresholds(has_random_thresholds);
            let [training, validation] = [0..2000, 2000..3000].map(|range| rows.select_rows(&create_range(range)));
            let mut booster = Booster::new(&settings, training, Some(validation)).unwrap();
            booster.advance(usize::MAX).unwrap();
            let losses = &booster.history().validation;
            let lowest = losses.iter().copied().fold(f64::MAX, f64::min);
            assert!(lowest < 0.85 * losses[0], "{loss:?}, {multi_output:?}, {has_random_thresholds}: {losses:.2?}");
            let mut expected = table.offsets.clone();
            booster.ensemble().add_raw_predictions(table.x(), &mut expected).unwrap();
            assert_eq!([booster.training_raw_predictions(), booster.validation_raw_predictions()].concat(), expected);
        }
    }
}

#[test]
fn early_stopping_returns_the_best_iteration() {
    let table = Table::generate(600, 6, Loss::Squared, 6);
    let rows = bin_table(&table);
    let settings = create_settings(Loss::Squared)
        .with_max_iteration_count(1000)
        .with_learning_rate(0.5)
        .with_early_stopping(Some(EarlyStopping { iteration_count: 7, tolerance: 0.0 }));
    let [training, validation] = [0..400, 400..600].map(|range| rows.select_rows(&create_range(range)));
    let model = Booster::new(&settings, training, Some(validation)).unwrap().finish().unwrap();
    let losses = &model.history.validation;
    assert_eq!(losses.len(), model.iteration_count + 8);
    assert_eq!(model.ensemble.trees().len(), model.iteration_count);
    assert_eq!(model.validation_raw_predictions, model.predict(table.x().slice(400..600)).unwrap());
    let errors = model.validation_raw_predictions.iter().zip(&table.targets[400..]).map(|(p, y)| (p - y).powi(2));
    assert_close(&[errors.sum::<f64>() / 400.0], &[losses.iter().copied().fold(f64::MAX, f64::min)], 1e-12);
}

#[test]
fn steps_and_resumption_match_one_fit() {
    let mut table = Table::generate(800, 6, Loss::Poisson, 7);
    let settings = create_settings(Loss::Poisson).with_max_iteration_count(9).with_row_fraction(0.6);
    let expected = settings.fit(&table.rows()).unwrap().ensemble;
    let mut first = Booster::new(&settings, bin_table(&table), None).unwrap();
    first.advance(1).unwrap();
    first.advance(3).unwrap();
    assert!(!first.is_finished());
    let first = first.into_model();
    table.offsets = first.ensemble.predict_raw(table.x()).unwrap();
    let mut second = Booster::new(&settings.with_intercept(false), bin_table(&table), None).unwrap();
    second.resume(first.iteration_count, first.history);
    assert_eq!(first.ensemble.concatenate(second.finish().unwrap().ensemble).unwrap(), expected);
}

#[test]
fn integer_weights_repeat_rows() {
    for loss in [Loss::Squared, Loss::Gamma] {
        let mut weighted = Table::generate(700, 4, loss, 8);
        weighted.weights = draw_uniform(700, 0.0..4.0, 0).into_iter().map(f64::floor).collect();
        let mut repeated = Table::default();
        for (row, &weight) in weighted.weights.iter().enumerate() {
            repeated.cells.extend(weighted.cells[4 * row..][..4].repeat(weight as usize));
            repeated.targets.extend([weighted.targets[row]].repeat(weight as usize));
            if weight == 0.0 {
                weighted.targets[row] = f64::NAN;
                weighted.cells[4 * row + CATEGORICAL_FEATURE] = -7.5;
            }
        }
        let settings = create_settings(loss).with_min_leaf_size(1).with_category_smoothing(0.0);
        let predict = |table: &Table| settings.fit(&table.rows()).unwrap().predict(repeated.x()).unwrap();
        assert_close(&predict(&weighted), &predict(&repeated), 1e-9);
    }
}

#[test]
fn offsets_shift_a_squared_error_target() {
    let plain = Table::generate(500, 4, Loss::Squared, 9);
    let mut shifted = Table { offsets: draw_uniform(500, -1e6..1e6, 0), ..plain.clone() };
    for (target, offset) in shifted.targets.iter_mut().zip(&shifted.offsets) {
        *target += offset;
    }
    let predict =
        |table: &Table| create_settings(Loss::Squared).fit(&table.rows()).unwrap().predict(plain.x()).unwrap();
    assert_close(&predict(&shifted), &predict(&plain), 1e-8);
}

#[test]
fn concatenated_bins_match_binning_all_features() {
    let table = Table::generate(400, 19, Loss::Squared, 10);
    let settings = create_settings(Loss::Squared).with_binning(Binning::default()).with_max_iteration_count(20);
    let bin_features = |features: std::ops::Range<usize>| {
        let cells: Vec<f64> = table.cells.chunks(19).flat_map(|row| &row[features.clone()]).copied().collect();
        let x = Matrix::row_major(&cells, 400, features.len());
        BinnedMatrix::new(&settings.binning.fit(Block::new(x)).unwrap(), x).unwrap()
    };
    let bins = bin_features(0..2).concatenate_features(&bin_features(2..19)).unwrap();
    let rows = BinnedRows { bins, targets: table.targets.clone(), weights: Vec::new(), offsets: Vec::new() };
    assert_eq!(Booster::new(&settings, rows, None).unwrap().finish().unwrap(), settings.fit(&table.rows()).unwrap());
}
