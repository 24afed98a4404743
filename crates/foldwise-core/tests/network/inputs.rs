//! Unusual and invalid rows, settings and stored models.

use foldwise_core::loss::Loss;
use foldwise_core::rows::Matrix;
use foldwise_core::supervised::network::{CategoricalFeature, Network, NetworkModel, Trainer};
use serde_json::{Value, json};

use crate::support::{Table, assert_close, create_settings, train_model};

fn create_problem() -> (Network, Table) {
    let objective = Loss::Gamma.into();
    (create_settings(objective, 200).with_max_epoch_count(3), Table::simulate(objective, 200, 0))
}

fn predict_row(model: &NetworkModel, row: [f64; 4]) -> Result<f64, String> {
    model.predict(Matrix::row_major(&row, 1, 4)).map(|predictions| predictions[0]).map_err(|error| error.to_string())
}

#[test]
fn rows_of_weight_zero_are_absent_whatever_they_hold() {
    let (settings, mut table) = create_problem();
    let expected = train_model(&settings, table.block().slice(1..200), None).predict(table.x()).unwrap();
    let original = table.clone();
    table.weights = vec![1.0; 200];
    table.weights[0] = 0.0;
    table.features[..4].fill(f64::INFINITY);
    table.targets[0] = -1.0;
    assert_close(&train_model(&settings, table.block(), None).predict(original.x()).unwrap(), &expected, 1e-6);
}

#[test]
fn unseen_levels_share_one_prediction() {
    let (settings, table) = create_problem();
    let settings = settings.with_categorical_features(vec![CategoricalFeature { index: 3, level_count: 6 }]);
    let model = train_model(&settings, table.block(), None);
    let predict_level = |level| predict_row(&model, [0.0, 0.0, 0.0, level]).unwrap();
    assert_eq!([6.0, 1e15, f64::NAN].map(predict_level), [predict_level(5.0); 3]);
    assert_ne!(predict_level(1.0), predict_level(5.0));
}

#[test]
fn constant_and_empty_features_have_no_effect() {
    let (settings, mut table) = create_problem();
    for row in table.features.as_chunks_mut::<4>().0 {
        row[..2].copy_from_slice(&[0.1, f64::NAN]);
    }
    let model = train_model(&settings, table.block(), None);
    assert_eq!(
        predict_row(&model, [1e9, 5.0, 0.0, 1.0]).unwrap(),
        predict_row(&model, [0.1, f64::NAN, 0.0, 1.0]).unwrap()
    );
}

#[test]
fn outliers_are_clipped_and_invalid_features_are_located() {
    let (settings, table) = create_problem();
    let model = train_model(&settings, table.block(), None);
    assert_eq!(
        predict_row(&model, [1e300, 0.0, 0.0, 1.0]).unwrap(),
        predict_row(&model, [1e9, 0.0, 0.0, 1.0]).unwrap()
    );
    for (row, expected) in [
        ([0.0, f64::INFINITY, 0.0, 1.0], "infinity at row 0, column 1"),
        ([0.0, 0.0, 0.0, 1.5], "1.5 at row 0, column 3; expected a level index"),
        ([0.0, 0.0, 0.0, -1.0], "-1 at row 0, column 3"),
    ] {
        assert!(predict_row(&model, row).unwrap_err().contains(expected));
    }
}

#[test]
fn invalid_settings_and_rows_are_named() {
    type Corruption = fn(&mut Network, &mut Table);
    let cases: [(Corruption, &str); 9] = [
        (|settings, _| settings.batch_size = 0, "batch_size"),
        (|settings, _| settings.learning_rate = f64::NAN, "learning_rate"),
        (|settings, _| settings.hidden_layer_sizes = vec![usize::MAX], "hidden_layer_sizes"),
        (|settings, _| settings.categorical_features[0].index = 4, "categorical_features"),
        (|settings, _| settings.allow_missing_values = false, "NaN at row 3, column 1"),
        (|_, table| table.targets[9] = 0.0, "targets > 0"),
        (|_, table| table.targets.clear(), "`targets` has length 0; expected 200"),
        (|_, table| table.offsets = vec![0.0; 400], "`offsets` has length 400; expected 200"),
        (|_, table| table.weights = vec![0.0; 200], "no rows"),
    ];
    for (corrupt, expected) in cases {
        let (mut settings, mut table) = create_problem();
        corrupt(&mut settings, &mut table);
        let message = Trainer::new(&settings, table.block(), None).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_stored_model_round_trips_and_is_validated() {
    let (settings, table) = create_problem();
    let model = train_model(&settings, table.block(), None);
    let text = serde_json::to_string(&model).unwrap();
    assert_eq!(serde_json::from_str::<NetworkModel>(&text).unwrap(), model);
    for (pointer, replacement, expected) in [
        ("/layers", json!([]), "`layers`"),
        ("/layers/1/biases", json!([0.0]), "`layers[1]` has 777 weights"),
        ("/layers/0/biases/0", json!(1e39), "infinite"),
        ("/intercepts", json!([]), "`intercepts` has 0"),
        ("/sparse_feature_count", json!(u64::MAX), "`layers[0]`"),
        ("/encoders/3/categorical/level_count", json!(u64::MAX), "`encoders[3]`"),
        ("/encoders/0/numeric/clip_limit", json!(0.0), "`clip_limit`"),
    ] {
        let mut stored: Value = serde_json::from_str(&text).unwrap();
        *stored.pointer_mut(pointer).unwrap() = replacement;
        let message = serde_json::from_value::<NetworkModel>(stored).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
