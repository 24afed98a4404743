//! Calibrates a regression's conformal prediction intervals on held-out residuals.

use std::sync::Arc;

use foldwise_core::loss::{Link, Loss};
use foldwise_core::stats::{QuantileMethod, compute_quantile};

use super::config::SearchConfig;
use super::gam::parametric::build_linear_spec;
use super::gam::{GamCandidate, ScoreTest, SplineEigenbasis, Term, TermKind, compute_null_max_gain};
use super::validation::{CvResult, FitData, TrainingData};
use crate::Result;
use crate::data::{NumberProfile, Sample, Variable, sort_present_values};
use crate::model::{
    Component, ComponentSum, ConformalModel, LinearTerm, Predictor, apply_inverse_link, compute_residual_scales,
};
use crate::table::{Column, Kind};

const MAX_SCALE_MODEL_ROWS: usize = 4096;
const MAX_SCALE_MODEL_TERMS: usize = 10;
/// A term of the scale model must gain this many nats beyond the null maximum.
const MIN_SCALE_TERM_GAIN: f64 = 2.0;
/// With this many test rows, their residuals alone calibrate, since nothing was tuned on them.
const MIN_TEST_ONLY_COUNT: usize = 1000;
const MAX_STORED_RESIDUALS: usize = 1999;
/// With this fraction of zero targets, intervals are extended to include 0.
const MIN_ZERO_FRACTION: f64 = 0.02;
/// Under a log link, the log scale rises from this quantile of the raw predictions, by this much per standard
/// deviation, for this many standard deviations. The slope is calibrated on simulated multiplicative effects.
const UPPER_TAIL_QUANTILE: f64 = 0.9;
const UPPER_TAIL_SLOPE: f64 = 0.1;
const UPPER_TAIL_LENGTH: f64 = 4.0;

/// Held-out rows with their predictions.
struct HeldOutRows {
    sample: Sample,
    raw_predictions: Vec<f64>,
    /// Clamped to the model's range bounds.
    predictions: Vec<f64>,
}

impl HeldOutRows {
    fn iter_residuals(&self) -> impl Iterator<Item = f64> {
        self.sample.metadata.targets.iter().zip(&self.predictions).map(|(target, prediction)| target - prediction)
    }

    fn compute_normalised_residuals(&self, log_scale: &ComponentSum, variable_count: usize) -> Result<Vec<f64>> {
        let scales = compute_residual_scales(log_scale, &self.sample.frame, variable_count, &self.raw_predictions)?;
        Ok(self
            .iter_residuals()
            .zip(scales)
            .map(|(residual, scale)| (residual / scale).clamp(-f64::MAX, f64::MAX))
            .collect())
    }
}

/// What the intervals need to know of the saved model.
pub struct SavedModelFacts {
    /// The upper end of its range bounds, which is above any log-link ceiling.
    pub max_center: Option<f64>,
    pub is_non_negative: bool,
    pub term_deviations: Vec<f64>,
}

/// `tested` is the selected model fitted to the training rows.
pub fn calibrate_intervals(
    data: &TrainingData<'_>,
    selected: &CvResult,
    tested: &Predictor,
    saved: SavedModelFacts,
) -> Result<ConformalModel> {
    let bounds = crate::model::PredictionBounds { max: saved.max_center, ..tested.bounds };
    let with_predictions = |sample: Sample, raw_predictions: Vec<f64>| {
        let predictions = apply_inverse_link(tested.objective, &raw_predictions)
            .into_iter()
            .map(|value| bounds.clamp(value))
            .collect();
        HeldOutRows { sample, raw_predictions, predictions }
    };
    let rows: Vec<usize> = selected.iter_validated_rows(data).take(MAX_SCALE_MODEL_ROWS).collect();
    let validation =
        with_predictions(data.sample.gather(&rows), rows.iter().map(|&row| selected.out_of_fold[row]).collect());
    let test_sample = data.all_rows.sample.select_rows(usize::MAX, |row| data.all_rows.is_test_row(row));
    let test_raw_predictions = tested.compute_raw_predictions(&test_sample.frame)?;
    let test = with_predictions(test_sample, test_raw_predictions);

    let log_scale = fit_scale_model(data, &validation, tested.objective.link)?;
    let mut residuals = test.compute_normalised_residuals(&log_scale, data.variables().len())?;
    if residuals.len() < MIN_TEST_ONLY_COUNT {
        residuals.extend(validation.compute_normalised_residuals(&log_scale, data.variables().len())?);
    }
    residuals.sort_unstable_by(f64::total_cmp);
    // These order statistics cut the `n + 1` gaps evenly, which keeps the conformal guarantee.
    let stored_count = residuals.len().min(MAX_STORED_RESIDUALS);
    let get_order_statistic = |rank: usize| residuals[(rank * (residuals.len() + 1) / (stored_count + 1)).max(1) - 1];
    Ok(ConformalModel {
        log_scale,
        residuals: (1..=stored_count).map(get_order_statistic).collect(),
        is_non_negative: saved.is_non_negative,
        zero_threshold: find_zero_threshold(&validation),
        max_center: saved.max_center,
        term_deviations: saved.term_deviations,
    })
}

/// A point mass at 0 ties the residuals at an interval's lower end, where rounding would decide its coverage.
/// Returns the prediction up to which zeros are common.
fn find_zero_threshold(rows: &HeldOutRows) -> Option<f64> {
    let pairs = rows.sample.metadata.targets.iter().zip(&rows.predictions);
    let zero_predictions: Vec<f64> =
        pairs.filter(|(target, _)| **target == 0.0).map(|(_, prediction)| *prediction).collect();
    if (zero_predictions.len() as f64) < MIN_ZERO_FRACTION * rows.predictions.len() as f64 {
        return None;
    }
    let threshold = compute_quantile(&sort_present_values(&zero_predictions), 0.98, QuantileMethod::Nearest);
    let higher_count = rows.predictions.iter().filter(|&&prediction| prediction > threshold).count();
    Some(if 10 * higher_count < rows.predictions.len() { f64::MAX } else { threshold })
}

/// A Gamma regression of the absolute residuals on the raw prediction and the variables that they clearly depend on.
fn fit_scale_model(data: &TrainingData<'_>, rows: &HeldOutRows, link: Link) -> Result<ComponentSum> {
    let row_count = rows.predictions.len();
    let mean_magnitude = (rows.iter_residuals().map(f64::abs).sum::<f64>() / row_count as f64).clamp(1e-150, 1e150);
    let prediction_index = data.variables().len();
    let mut sample = rows.sample.clone();
    // The Gamma deviance needs positive targets.
    sample.metadata.targets =
        rows.iter_residuals().map(|residual| (residual.abs() / mean_magnitude).min(1e6) + 0.02).collect();
    sample.metadata.offsets.clear();
    sample.frame.values.truncate(prediction_index);
    sample.frame.values.push(rows.raw_predictions.clone().into());
    let variables = [data.variables(), &[Variable::number(&Column::new("raw prediction", Kind::Numbers))]].concat();
    let all_rows = FitData::from_sample(variables, Loss::Gamma.into(), sample, 2);
    let config = SearchConfig::reduced(data.config.seed);
    let data = &TrainingData::new(&all_rows, &config);

    let bases: Arc<[_]> = SplineEigenbasis::compute_all(data.variables(), &data.sample.frame)?.into();
    let mut spec = build_linear_spec(data, data.objective(), Some(bases.clone()));
    // Under a log link the scale keeps growing with the prediction, as a power of it.
    spec.retain_terms(|term| {
        link == Link::Log && term.kind == TermKind::Linear && term.variables == [prediction_index]
    });
    let NumberProfile { min, max, .. } = NumberProfile::from_values(&rows.raw_predictions);
    spec.clamp_variable(prediction_index, min - 0.5 * (max - min), max + 0.5 * (max - min));
    let mut candidate = GamCandidate::new(spec, data);
    let raw_predictions = match candidate.spec.terms() {
        [] => data.objective().compute_constant(data.sample.metadata.as_block()).repeat(data.row_count()),
        _ => candidate.tune_and_predict(data)?,
    };
    let varying: Vec<usize> =
        (0..bases.len()).filter(|&index| !bases[index].penalised_functions().is_empty()).collect();
    let proposals =
        ScoreTest { data, spec: &candidate.spec, raw_predictions: &raw_predictions }.test_main_effects(&varying)?;
    let min_gain = MIN_SCALE_TERM_GAIN + compute_null_max_gain(&proposals);
    for proposal in proposals.into_iter().take(MAX_SCALE_MODEL_TERMS).filter(|proposal| proposal.gain > min_gain) {
        candidate.spec.add_term(Term::from_bases(
            &bases,
            proposal.variables,
            config.smoothing.max_term_features,
            proposal.prior_variance,
        ));
    }
    let mut log_scale = candidate.tune_components(data)?;
    log_scale.intercepts[0] += mean_magnitude.ln();
    if link == Link::Log {
        log_scale.components.extend(build_upper_tail_term(&rows.raw_predictions, prediction_index));
    }
    Ok(log_scale)
}

/// Widens the intervals of a log link's largest predictions. Their estimation error is the highest, and too few
/// held-out rows lie there for the scale model to learn that.
fn build_upper_tail_term(raw_predictions: &[f64], variable: usize) -> Option<Component> {
    let deviation = NumberProfile::from_values(raw_predictions).std_dev();
    let start = compute_quantile(&sort_present_values(raw_predictions), UPPER_TAIL_QUANTILE, QuantileMethod::Nearest);
    let slope = UPPER_TAIL_SLOPE / deviation;
    slope.is_finite().then(|| {
        Component::Linear(LinearTerm {
            variable,
            center: start,
            range: Some((start, start + UPPER_TAIL_LENGTH * deviation)),
            slopes: vec![slope],
            missing_values: vec![0.0],
        })
    })
}
