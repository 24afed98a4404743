//! Decides what limits the model: too few rows, too little capacity, or the columns.

use foldwise_core::kernels::dot;

use super::decomposition::{LossPair, extrapolate_learning_curve};
use crate::Result;
use crate::model::{CurvePoint, ErrorParts, TestSource, Verdict};
use crate::workflow::fit::capacity::Capacity;
use crate::workflow::fit::config::SearchConfig;
use crate::workflow::fit::options::PenaltyName;
use crate::workflow::fit::search::{SearchHistory, run_search};
use crate::workflow::fit::validation::{BuiltCapacity, CvResult, LearningPoint, TrainingData, to_reported_loss};
use crate::workflow::scoring::{Dependence, HoldoutResult};

/// The most rows, and the most level effects, with which capacities that the options exclude are probed.
const MAX_PROBE_ROWS: usize = 2500;
const MAX_PROBE_LEVELS: usize = 600;
/// A gain of this many nats in validation and test together is significant.
const SIGNIFICANT_GAIN: f64 = 5.0;
/// The same if nested cross-validation gains at all, which it does on under a tenth of tables of noise.
const SIGNIFICANT_NESTED_GAIN: f64 = 3.0;
/// A classifier's prior is weaker than a regression's, so it gains more by chance.
const SIGNIFICANT_NESTED_CLASS_GAIN: f64 = 4.0;
const SIGNIFICANT_Z_SCORE: f64 = 3.5;
/// The fractions of the loss from which bias and variance are worth acting on.
const NOTABLE_BIAS: f64 = 0.05;
const NOTABLE_VARIANCE: f64 = 0.2;
/// Variance below this fraction of a constant model's loss is negligible.
const NEGLIGIBLE_FRACTION: f64 = 0.02;
/// A loss below this fraction of a constant model's is rounding error.
const EXACT_FRACTION: f64 = 1e-9;

pub struct Diagnosis {
    pub verdict: Verdict,
    pub capacity_curve: Vec<CurvePoint>,
    pub error_parts: ErrorParts,
}

/// How the selected model compares with others on the same rows.
#[derive(Clone, Copy, Default)]
struct Comparison {
    /// The fraction of its asymptotic loss that the best other model removes.
    bias_fraction: f64,
    /// Whether a model with a lower asymptotic loss also validates significantly better.
    is_beaten: bool,
    /// The log-likelihood by which the best model validates better than a constant.
    gain_over_constant: f64,
}

fn compare_candidates(data: &TrainingData<'_>, selected: LossPair, candidates: &[CvResult]) -> Comparison {
    let metadata = &data.sample.metadata;
    let constant = data.objective().compute_constant(metadata.as_block());
    let mut raw_predictions =
        data.add_offsets(constant.iter().flat_map(|&value| vec![value; data.row_count()]).collect());
    let mut losses = vec![0.0; data.row_count()];
    data.objective().compute_losses_and_gradients(&mut raw_predictions, &metadata.targets, &mut losses);
    let constant_loss = dot(&losses, &metadata.weights) / data.row_count() as f64;

    let mut comparison = Comparison::default();
    let selectable = candidates.iter().filter(|candidate| candidate.is_selectable);
    for other in selectable.map(|candidate| LossPair::for_decomposition(data, candidate, 0.0)).chain([selected]) {
        let saving = 1.0 - other.estimate_asymptote() / selected.estimate_asymptote().max(f64::MIN_POSITIVE);
        // The asymptote of a model that validates much worse is not a credible estimate.
        if other.validation < 1.1 * selected.validation {
            comparison.bias_fraction = comparison.bias_fraction.max(saving);
        }
        comparison.is_beaten |= saving > NOTABLE_BIAS
            && data.criterion.compute_gain(selected.validation, other.validation) > SIGNIFICANT_GAIN;
        comparison.gain_over_constant =
            comparison.gain_over_constant.max(data.criterion.compute_gain(constant_loss, other.validation));
    }
    comparison
}

fn label_candidate(data: &TrainingData<'_>, candidate: &CvResult) -> String {
    let description = candidate.description;
    let link = if description.objective.link == data.objective().link { "" } else { ", log link" };
    match description.capacity {
        BuiltCapacity::Pairs => format!("pairs ({}){link}", description.terms.pairs + description.terms.triples),
        capacity => format!("{capacity}{link}"),
    }
}

/// Runs a reduced default search if the options restricted the real one, and adds its new capacities to `curve`.
fn probe_larger_models(
    data: &TrainingData<'_>,
    history: &SearchHistory,
    curve: &mut Vec<CurvePoint>,
) -> Result<Comparison> {
    let is_restricted = data.config.capacity.is_parametric()
        || data.config.capacity == Capacity::Splines
        || data.config.penalty == PenaltyName::None;
    let level_count: usize = data.variables().iter().filter_map(|variable| variable.level_count()).sum();
    if !is_restricted || level_count * data.objective().output_count() > MAX_PROBE_LEVELS {
        return Ok(Comparison::default());
    }
    let config = SearchConfig::reduced(data.config.seed);
    let probe_data = TrainingData::with_max_rows(data.all_rows, &config, MAX_PROBE_ROWS);
    if probe_data.plan.cv_splits().is_empty() {
        return Ok(Comparison::default());
    }
    let probe = run_search(&probe_data)?;
    let has_same_rows = probe_data.row_count() == data.row_count();
    let selected = if has_same_rows {
        LossPair::from_candidate(data, history.selected())
    } else if data.config.capacity == Capacity::Linear {
        LossPair::from_candidate(&probe_data, &probe.candidates[0])
    } else {
        let subset = TrainingData::with_max_rows(data.all_rows, data.config, MAX_PROBE_ROWS);
        LossPair::from_scores(
            &subset,
            &history.selected().model.revalidate(&subset, std::slice::from_ref(&subset.plan))?[0],
            0.0,
        )
    };
    let is_new = |candidate: &&CvResult| {
        history.candidates.iter().all(|known| known.description.capacity != candidate.description.capacity)
    };
    for candidate in probe.candidates.iter().filter(is_new) {
        let suffix = if has_same_rows { String::new() } else { format!(", on {} rows", probe_data.row_count()) };
        let label = label_candidate(data, candidate) + &suffix;
        curve.push(LossPair::from_candidate(&probe_data, candidate).to_curve_point(
            data,
            label,
            candidate.score.parameter_count,
            false,
        ));
    }
    Ok(compare_candidates(&probe_data, selected, &probe.candidates))
}

/// Whether some model beats a constant by more than chance.
fn has_signal(data: &TrainingData<'_>, validation_gain: f64, test: &HoldoutResult, source: TestSource) -> bool {
    // A poor test score may be the selected model's fault and not the columns', so it counts against them only a little.
    let test_gain = data.criterion.with_row_count(test.row_count).compute_gain(test.baseline_loss, test.loss).max(-2.0);
    let has_nested_gain = matches!(source, TestSource::NestedCv { .. }) && test_gain > 0.0;
    let min_gain = match data.objective().class_count() {
        _ if !has_nested_gain => SIGNIFICANT_GAIN,
        Some(_) => SIGNIFICANT_NESTED_CLASS_GAIN,
        None => SIGNIFICANT_NESTED_GAIN,
    };
    // Unequal weights, which average 1, reduce the effective sample size by this factor (Kish).
    let weights = &data.sample.metadata.weights;
    let design_effect = dot(weights, weights) / data.row_count() as f64;
    let is_significant = validation_gain + test_gain > design_effect * min_gain;
    // Dependent rows count for less than their number, so a small gain must show in the test too.
    let is_confirmed = data.all_rows.dependence == Dependence::Independent
        || test.z_score > 0.0
        || validation_gain > 0.1 * data.criterion.row_count;
    test.z_score > SIGNIFICANT_Z_SCORE || (is_significant && is_confirmed)
}

pub fn diagnose_model(
    data: &TrainingData<'_>,
    history: &SearchHistory,
    learning_curve: &[LearningPoint],
    test: &HoldoutResult,
    source: TestSource,
) -> Result<Diagnosis> {
    let selected = LossPair::for_decomposition(data, history.selected(), extrapolate_learning_curve(learning_curve));
    let make_point = |(index, candidate): (usize, &CvResult)| {
        let label = label_candidate(data, candidate);
        LossPair::from_candidate(data, candidate).to_curve_point(
            data,
            label,
            candidate.score.parameter_count,
            index == history.selected_index,
        )
    };
    let mut capacity_curve: Vec<CurvePoint> = history.candidates.iter().enumerate().map(make_point).collect();
    let probed = probe_larger_models(data, history, &mut capacity_curve)?;
    let searched = compare_candidates(data, selected, &history.candidates);

    // Variance is inversely proportional to the rows, and the tested fit had more than those of cross-validation.
    let row_fraction = match learning_curve.last().filter(|_| !history.selected().description.capacity.is_additive()) {
        Some(point) => point.row_count as f64 / data.all_rows.training_row_count() as f64,
        None => data.plan.compute_mean_training_fraction() * data.all_rows.sampled_fraction(),
    };
    let variance = selected.estimate_variance() * row_fraction;
    let total = (selected.estimate_asymptote() + variance).max(f64::MIN_POSITIVE);
    let variance_fraction = variance / total;
    let bias_fraction = selected.estimate_asymptote() * probed.bias_fraction.max(searched.bias_fraction) / total;

    let is_underfit = (probed.is_beaten || searched.is_beaten) && bias_fraction > variance_fraction;
    let verdict = if !has_signal(data, probed.gain_over_constant.max(searched.gain_over_constant), test, source) {
        Verdict::NoSignal
    } else if is_underfit && test.loss > EXACT_FRACTION * test.baseline_loss {
        Verdict::Underfit
    } else if variance_fraction > NOTABLE_VARIANCE
        && variance_fraction * test.loss > NEGLIGIBLE_FRACTION * test.baseline_loss
    {
        Verdict::Overfit
    } else if test.loss >= test.baseline_loss {
        Verdict::NoSignal
    } else {
        Verdict::Balanced
    };
    let test_loss = match data.objective().variance_power() {
        Some(power) if power > 0.0 && test.scores.deviance.is_none() => {
            to_reported_loss(data.objective(), selected.validation)
        }
        _ => test.loss,
    };
    let error_parts = ErrorParts {
        variance: test_loss * variance_fraction,
        bias: test_loss * bias_fraction,
        floor: test_loss * (1.0 - variance_fraction - bias_fraction).max(0.0),
    };
    Ok(Diagnosis { verdict, capacity_curve, error_parts })
}
