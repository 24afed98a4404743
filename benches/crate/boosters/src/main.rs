//! Times foldwise-core's gradient boosting beside hessboost and forust.
//!
//! `cargo run --release --manifest-path benches/crate/boosters/Cargo.toml`
//!
//! Each grows the same number of leaf-wise trees on all cores, from rows already in its own matrix type. A fit includes
//! binning. forust has no multiclass loss.

mod table;

use std::error::Error;
use std::time::Instant;

use foldwise_core::loss::Loss;
use foldwise_core::rows::{Memory, View};
use foldwise_core::supervised::tree::GradientBoosting;
use table::Table;

const ITERATION_COUNT: usize = 100;
const LEAF_COUNT: usize = 31;
const LEARNING_RATE: f64 = 0.1;
const L2_PENALTY: f64 = 1.0;
const TEST_ROW_COUNT: usize = 100_000;
/// Rows, features and classes.
const CASES: [(usize, usize, Option<usize>); 4] =
    [(2000, 10, None), (20_000, 20, None), (300_000, 30, Some(2)), (20_000, 40, Some(5))];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Measurement {
    fit_seconds: f64,
    predict_seconds: f64,
    predictions: Vec<f64>,
}

/// The result of `work`, and its shortest time over the calls that start within half a second.
fn measure_time<T>(work: impl Fn() -> Result<T>) -> Result<(T, f64)> {
    let first_start = Instant::now();
    let mut min_seconds = f64::INFINITY;
    loop {
        let start = Instant::now();
        let result = work()?;
        min_seconds = min_seconds.min(start.elapsed().as_secs_f64());
        if first_start.elapsed().as_millis() >= 500 {
            return Ok((result, min_seconds));
        }
    }
}

fn measure<Model, Value: Into<f64>>(
    fit: impl Fn() -> Result<Model>,
    predict: impl Fn(&Model) -> Result<Vec<Value>>,
) -> Result<Measurement> {
    let (model, fit_seconds) = measure_time(fit)?;
    let (predictions, predict_seconds) = measure_time(|| predict(&model))?;
    Ok(Measurement { fit_seconds, predict_seconds, predictions: predictions.into_iter().map(Into::into).collect() })
}

fn run_foldwise(training: &Table, test: &Table) -> Result<Measurement> {
    let [x, test_x] =
        [training, test].map(|table| View::row_major(&table.cells, table.row_count(), table.feature_count));
    let rows = Memory::new(x.into()).with_targets(&training.targets)?;
    let settings = GradientBoosting::default()
        .with_objective(training.class_count.map_or(Loss::Squared, Loss::from_class_count).into())
        .with_max_iteration_count(ITERATION_COUNT)
        .with_max_leaf_count(LEAF_COUNT)
        .with_learning_rate(LEARNING_RATE)
        .with_l2_penalty(L2_PENALTY);
    measure(|| Ok(settings.fit(&rows)?), |model| Ok(model.predict(test_x.into())?))
}

fn run_hessboost(training: &Table, test: &Table) -> Result<Measurement> {
    use hessboost::config::GrowPolicy;
    use hessboost::objective::Multiclass;
    use hessboost::prelude::{DMatrix, Iterations, Objective, RegLoss, TrainingParams, TreeMethod, train};

    let create_matrix = |table: &Table| DMatrix::from_dense(&table.cells, table.row_count(), table.feature_count);
    let labels: Vec<f32> = training.targets.iter().map(|&target| target as f32).collect();
    let (x, test_x) = (create_matrix(training)?.with_labels(&labels)?, create_matrix(test)?);
    let settings = TrainingParams::builder()
        .objective(match training.class_count {
            None => Objective::SquaredError(RegLoss::default()),
            Some(2) => Objective::BinaryLogistic(RegLoss::default()),
            Some(count) => Objective::Softprob(Multiclass::new(count)?),
        })
        .tree_method(TreeMethod::Hist)
        .grow_policy(GrowPolicy::LossGuide)
        .unlimited_depth()
        .max_leaves(LEAF_COUNT)
        .eta(LEARNING_RATE)
        .lambda(L2_PENALTY)
        .build()?;
    measure(
        || Ok(train(&settings, &x, ITERATION_COUNT)?),
        |model| Ok(model.predict(&test_x, Iterations::Best)?.into_vec()),
    )
}

/// Tiled histograms are an option of forust for tall tables.
fn run_forust(training: &Table, test: &Table, has_tiled_histograms: bool) -> Result<Measurement> {
    use forust_ml::gradientbooster::GrowPolicy;
    use forust_ml::objective::ObjectiveType;
    use forust_ml::{GradientBooster, Matrix};

    let [columns, test_columns] = [training, test].map(|table| {
        let get_column = |feature| table.cells.iter().skip(feature).step_by(table.feature_count);
        (0..table.feature_count).flat_map(get_column).map(|&cell| f64::from(cell)).collect::<Vec<_>>()
    });
    let x = Matrix::new(&columns, training.row_count(), training.feature_count);
    let test_x = Matrix::new(&test_columns, test.row_count(), test.feature_count);
    let is_binary = training.class_count.is_some();
    let fit = || {
        let mut booster = GradientBooster::default()
            .set_objective_type(if is_binary { ObjectiveType::LogLoss } else { ObjectiveType::SquaredLoss })
            .set_iterations(ITERATION_COUNT)
            .set_max_depth(LEAF_COUNT)
            .set_max_leaves(LEAF_COUNT)
            .set_learning_rate(LEARNING_RATE as f32)
            .set_l2(L2_PENALTY as f32)
            .set_tiled_histograms(has_tiled_histograms);
        booster.grow_policy = GrowPolicy::LossGuide;
        booster.fit_unweighted(&x, &training.targets, None)?;
        Ok(booster)
    };
    let apply_inverse_link = |raw: f64| if is_binary { 1.0 / (1.0 + (-raw).exp()) } else { raw };
    measure(fit, |booster| Ok(booster.predict(&test_x, true).into_iter().map(apply_inverse_link).collect()))
}

fn main() -> Result<()> {
    for (row_count, feature_count, class_count) in CASES {
        let training = Table::generate(row_count, feature_count, class_count, 0);
        let test = Table::generate(TEST_ROW_COUNT, feature_count, class_count, 1);
        let task = class_count.map_or("regression".into(), |count| format!("{count} classes"));
        println!("{row_count} x {feature_count}, {task}");
        let mut measurements =
            vec![("foldwise", run_foldwise(&training, &test)?), ("hessboost", run_hessboost(&training, &test)?)];
        if class_count.is_none_or(|count| count == 2) {
            measurements.push(("forust", run_forust(&training, &test, false)?));
            measurements.push(("forust, tiled", run_forust(&training, &test, true)?));
        }
        let baseline = &measurements[0].1;
        for (name, Measurement { fit_seconds, predict_seconds, predictions }) in &measurements {
            println!(
                "  {name:14} fit {fit_seconds:8.4} s {:5.1}x   predict {predict_seconds:7.4} s {:5.1}x   loss {:.4}",
                fit_seconds / baseline.fit_seconds,
                predict_seconds / baseline.predict_seconds,
                test.compute_loss(predictions),
            );
        }
    }
    Ok(())
}
