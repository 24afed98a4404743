//! The spline stage, which also tries a log link.

use foldwise_core::loss::{Link, Objective};

use super::linear::is_wide;
use super::{Proposals, SearchHistory, SearchStage, to_proposals};
use crate::Result;
use crate::data::NumberProfile;
use crate::workflow::fit::gam::parametric::build_linear_spec;
use crate::workflow::fit::gam::{GamCandidate, GamSpec, ScoreTest, Term};
use crate::workflow::fit::validation::TrainingData;

/// A log link is tried if at most this fraction of the targets is negative, as a few refunds are among amounts.
const MAX_NEGATIVE_FRACTION: f64 = 0.005;
/// With a lower coefficient of variation, the log and identity links are nearly the same.
const MIN_COEFFICIENT_OF_VARIATION: f64 = 0.1;

/// Proposes the tuned linear model plus a spline per number, under the canonical link and under a log link.
pub struct SplineStage;

impl SearchStage for SplineStage {
    fn get_progress_label(&self) -> &'static str {
        "fitting splines"
    }

    fn propose_candidates(&self, data: &TrainingData<'_>, history: &SearchHistory, round: usize) -> Result<Proposals> {
        let last_gam = history.candidates.len().checked_sub(1).and_then(|index| history.get_gam(index));
        let output_count = data.objective().output_count();
        let is_deferred = data.config.defers_to_ensemble(data.row_count())
            && output_count > 1
            && output_count * data.variables().len() > data.config.ensemble.max_deferring_spline_count;
        let Some(linear) = last_gam.filter(|gam| gam.spec.has_tuned_terms && round == 0 && !is_deferred) else {
            return Ok(Vec::new());
        };
        let mut candidates = Vec::new();
        if !list_spline_variables(&linear.spec).is_empty() {
            candidates.push(add_splines(linear.to_candidate(2), data)?);
        }
        if data.config.allows_log_link
            && data.objective().is_least_squares()
            && !data.has_offsets()
            && suits_log_link(data.targets())
        {
            let mut spec = build_linear_spec(
                data,
                Objective { link: Link::Log, ..data.objective() },
                Some(linear.spec.bases.clone()),
            );
            if is_wide(data) {
                let mut selection_biases = vec![None; data.variables().len()];
                for term in linear.spec.terms() {
                    selection_biases[term.variables[0]] = Some(term.selection_bias);
                }
                spec = spec.with_selected_variables(&selection_biases);
            }
            candidates.push(add_splines(GamCandidate::new(spec, data), data)?);
        }
        Ok(to_proposals(candidates))
    }
}

fn suits_log_link(training_targets: &[f64]) -> bool {
    let profile = NumberProfile::from_values(training_targets);
    let negative_count = training_targets.iter().filter(|&&target| target < 0.0).count();
    negative_count as f64 <= MAX_NEGATIVE_FRACTION * training_targets.len() as f64
        && profile.mean > 0.0
        && profile.std_dev() > MIN_COEFFICIENT_OF_VARIATION * profile.mean
}

/// The numbers in `spec` that have more than two distinct values.
fn list_spline_variables(spec: &GamSpec) -> Vec<usize> {
    let mut variables: Vec<usize> = spec.terms().iter().map(|term| term.variables[0]).collect();
    variables.dedup();
    variables.retain(|&index| spec.bases[index].is_numeric() && spec.bases[index].penalised_functions().len() > 1);
    variables
}

fn add_splines(mut candidate: GamCandidate, data: &TrainingData<'_>) -> Result<GamCandidate> {
    let config = &data.config.smoothing;
    let variables = list_spline_variables(&candidate.spec);
    if variables.is_empty() {
        return Ok(candidate);
    }
    candidate.spec.add_tail_terms();
    let raw_predictions = candidate.tune_and_predict(data)?;
    let spec = &mut candidate.spec;
    let min_prior_variance = config.min_initial_signal_to_noise / (data.row_count() as f64 * spec.information);
    let proposals = ScoreTest { data, spec, raw_predictions: &raw_predictions }.test_main_effects(&variables)?;
    for proposal in proposals.into_iter().take(config.max_spline_count) {
        let prior_variance = proposal.prior_variance.max(min_prior_variance);
        spec.add_term(Term::from_bases(&spec.bases, proposal.variables, config.max_term_features, prior_variance));
    }
    Ok(candidate)
}
