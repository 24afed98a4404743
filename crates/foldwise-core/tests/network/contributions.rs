//! DeepLIFT contributions.

use foldwise_core::loss::Loss;
use foldwise_core::rows::Matrix;
use foldwise_core::supervised::network::Activation;

use crate::support::{FEATURE_COUNT, Table, assert_close, create_random_model, create_settings};

#[test]
fn contributions_sum_to_the_raw_prediction() {
    let objective = Loss::Multinomial { class_count: 3 }.into();
    let table = Table::simulate(objective, 2300, 0);
    for activation in [Activation::Logistic, Activation::Tanh, Activation::Relu, Activation::Silu] {
        let mut settings = create_settings(objective, 2300);
        settings.activation = activation;
        let model = create_random_model(&settings, table.block());
        let contributions = model.compute_contributions(table.x(), table.x(), 2).unwrap();
        let sums: Vec<f64> = contributions.chunks(FEATURE_COUNT + 1).map(|row| row.iter().sum()).collect();
        let expected: Vec<f64> = model.predict_raw(table.x()).unwrap().into_iter().skip(2).step_by(3).collect();
        assert_close(&sums, &expected, 1e-4);
    }
}

#[test]
fn without_a_nonlinearity_a_contribution_is_the_effect_of_replacing_the_feature() {
    let objective = Loss::Squared.into();
    let table = Table::simulate(objective, 200, 0);
    let mut settings = create_settings(objective, 200);
    settings.activation = Activation::Identity;
    let model = create_random_model(&settings, table.block());
    let row = &table.features[..FEATURE_COUNT];
    let contributions = model.compute_contributions(Matrix::row_major(row, 1, FEATURE_COUNT), table.x(), 0).unwrap();
    let compute_mean = |table: &Table| model.predict_raw(table.x()).unwrap().iter().sum::<f64>() / 200.0;
    let compute_effect = |feature: usize| {
        let mut replaced = table.clone();
        for other_row in replaced.features.chunks_mut(FEATURE_COUNT) {
            other_row[feature] = row[feature];
        }
        compute_mean(&replaced) - compute_mean(&table)
    };
    let expected: Vec<f64> = (0..FEATURE_COUNT).map(compute_effect).chain([compute_mean(&table)]).collect();
    assert_close(&contributions, &expected, 1e-4);
    assert!(model.compute_contributions(table.x(), table.x(), 1).is_err());
}
