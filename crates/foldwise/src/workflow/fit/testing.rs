//! Builds predictors from a search's result, and scores them on rows that the search did not read.

use foldwise_core::pool;
use foldwise_core::random::mix;
use rayon::prelude::*;

use super::bounds::{compute_range_bounds, find_log_link_ceiling};
use super::config::SearchConfig;
use super::search::run_search;
use super::validation::{CvResult, FitData, FittedModel, TrainingData};
use crate::Result;
use crate::data::{NumberProfile, Variable};
use crate::model::{PredictionBounds, Predictor, TestSource, apply_inverse_link};
use crate::workflow::scoring::{HoldoutEvaluator, HoldoutResult, SamplingModel, ScoreAccumulator};

/// With fewer distinct rows, one holdout is too noisy, and the whole search is cross-validated instead.
pub const MIN_HOLDOUT_TABLE_SIZE: usize = 500;
const OUTER_FOLD_COUNT: u16 = 5;
/// Nested cross-validation is repeated until it has made about this many predictions, or at most this often.
const NESTED_PREDICTION_COUNT: usize = 250;
const MAX_REPEAT_COUNT: usize = 5;
/// Folds share training rows, so the naive variance of a cross-validated loss is too low (Bates et al. 2024).
const NESTED_VARIANCE_FACTOR: f64 = 1.6;

pub fn plan_nested_cv(data: &FitData<'_>) -> TestSource {
    let repeat_count = NESTED_PREDICTION_COUNT.div_ceil(data.splitter.unit_count()).min(MAX_REPEAT_COUNT);
    let fold_count = OUTER_FOLD_COUNT.min(data.splitter.unit_count().try_into().unwrap_or(u16::MAX));
    TestSource::NestedCv { fold_count, repeat_count }
}

/// A predictor with no intervals or histograms. `targets` describes the rows that `fit` was fitted to.
pub fn build_predictor(
    data: &TrainingData<'_>,
    target: &Variable,
    selected: &CvResult,
    fit: &FittedModel,
    targets: NumberProfile,
) -> Predictor {
    let bounds = compute_range_bounds(data, targets);
    let ceiling = find_log_link_ceiling(data, selected);
    Predictor {
        objective: fit.description.objective,
        sum: fit.sum.clone(),
        bounds: PredictionBounds { max: bounds.max.into_iter().chain(ceiling).reduce(f64::min), ..bounds },
        ..build_constant_predictor(data, target)
    }
}

fn build_constant_predictor(data: &TrainingData<'_>, target: &Variable) -> Predictor {
    Predictor {
        variables: data.all_rows.list_all_variables(),
        target: target.clone(),
        objective: data.objective(),
        sum: data.fit_constant(),
        bounds: PredictionBounds::default(),
        baseline: data.compute_baseline(),
        class_costs: data.all_rows.class_costs.clone(),
        time_column: data.all_rows.time_column.clone(),
        conformal: None,
        histograms: Vec::new(),
        prediction_histograms: Vec::new(),
    }
}

/// A regression's out-of-fold residuals, times the square root of their weights.
pub fn list_validation_residuals(data: &TrainingData<'_>, selected: &CvResult) -> Vec<f64> {
    if data.objective().class_count().is_some() {
        return Vec::new();
    }
    let bounds = compute_range_bounds(data, NumberProfile::from_values(data.targets()));
    let predictions = apply_inverse_link(selected.description.objective, &selected.out_of_fold);
    let weights = &data.sample.metadata.weights;
    selected
        .iter_validated_rows(data)
        .map(|row| (data.targets()[row] - bounds.clamp(predictions[row])) * weights[row].sqrt())
        .collect()
}

/// The out-of-fold predictions of the validated rows, as [`Predictor::predict`] lays them out.
pub fn list_validation_predictions(data: &TrainingData<'_>, selected: &CvResult) -> Vec<f64> {
    let width = data.objective().output_count();
    let rows = selected.iter_validated_rows(data).flat_map(|row| &selected.out_of_fold[row * width..][..width]);
    apply_inverse_link(selected.description.objective, &rows.copied().collect::<Vec<_>>())
}

/// Scores `predictor` on the test fold.
fn score_test_rows(data: &FitData<'_>, predictor: &Predictor) -> Result<ScoreAccumulator> {
    let class_count = data.objective.class_count().unwrap_or(0);
    if let Some(table) = &data.table {
        let fold = data.splitter.test_fold();
        let evaluator = HoldoutEvaluator::new(
            table.source,
            &table.metadata_builder,
            predictor,
            fold,
            data.test_row_count(),
            class_count,
        )?;
        return table.source.scan(&evaluator);
    }
    let test = data.sample.select_rows(usize::MAX, |row| data.is_test_row(row));
    let mut rows = ScoreAccumulator::new(predictor, class_count);
    rows.add_rows(predictor, &test.frame, &test.metadata, u64::MAX)?;
    Ok(rows)
}

/// Runs the whole search on the training rows. Returns its model of them, and its validation residuals.
pub fn search_predictor(
    all_rows: &FitData<'_>,
    target: &Variable,
    config: &SearchConfig,
) -> Result<(Predictor, Vec<f64>)> {
    let data = TrainingData::new(all_rows, config);
    if !data.can_search() {
        return Ok((build_constant_predictor(&data, target), Vec::new()));
    }
    let history = run_search(&data)?;
    let split = all_rows.splitter.get_test_split();
    let fit = history.selected().model.fit_components(&data, &[split])?.remove(0);
    let predictor =
        build_predictor(&data, target, history.selected(), &fit, NumberProfile::from_values(data.targets()));
    Ok((predictor, list_validation_residuals(&data, history.selected())))
}

/// The scores of `predictor` on the test fold. `reference_residuals` is as in [`SamplingModel`].
pub fn score_holdout(
    data: &FitData<'_>,
    predictor: &Predictor,
    reference_residuals: Vec<f64>,
) -> Result<HoldoutResult> {
    let model = SamplingModel { reference_residuals, ..data.dependence.into() };
    Ok(HoldoutResult::new(
        &score_test_rows(data, predictor)?,
        &predictor.target.level_names(),
        &predictor.baseline,
        &model,
    ))
}

/// Scores the search as a procedure: on the test fold of `data`, or by nested cross-validation.
pub fn test_search(
    data: &FitData<'_>,
    target: &Variable,
    config: &SearchConfig,
    source: TestSource,
) -> Result<HoldoutResult> {
    pool::stage("testing");
    let summarise = |rows: &ScoreAccumulator, model: SamplingModel| {
        let baseline = TrainingData::new(data, config).compute_baseline();
        HoldoutResult::new(rows, &target.level_names(), &baseline, &model)
    };
    let TestSource::NestedCv { fold_count, repeat_count } = source else {
        let (predictor, reference_residuals) = search_predictor(data, target, config)?;
        return score_holdout(data, &predictor, reference_residuals);
    };
    let run_repeat = |repeat: usize| {
        let outer_folds = data.make_outer_folds(fold_count, mix(config.seed, repeat as u64));
        let mut results: Vec<_> = outer_folds
            .par_iter()
            .map(|fold| score_test_rows(fold, &search_predictor(fold, target, config)?.0))
            .collect::<Result<_>>()?;
        let mut rows = results.remove(0);
        for result in results {
            rows.merge(result);
        }
        Ok(rows)
    };
    let mut repeats: Vec<ScoreAccumulator> =
        (0..repeat_count).into_par_iter().map(run_repeat).collect::<Result<_>>()?;
    let mut rows = repeats.remove(0);
    for repeat in repeats {
        rows.merge_repeat(repeat);
    }
    Ok(summarise(&rows, SamplingModel { variance_factor: NESTED_VARIANCE_FACTOR, ..data.dependence.into() }))
}
