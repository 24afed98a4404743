//! The linear stage.

use std::sync::Arc;

use super::{Proposals, SearchHistory, SearchStage, to_proposals};
use crate::Result;
use crate::workflow::fit::capacity::Capacity;
use crate::workflow::fit::gam::parametric::build_linear_spec;
use crate::workflow::fit::gam::{GamCandidate, GamSpec, ScoreTest, SplineEigenbasis, compute_null_max_gain};
use crate::workflow::fit::validation::TrainingData;

/// A second round finds variables that the strongest ones had masked.
const SCREENING_ROUND_COUNT: usize = 2;

/// Proposes a linear model. Where later stages extend it, its terms have their own priors and it comes last.
pub struct LinearStage;

impl SearchStage for LinearStage {
    fn get_progress_label(&self) -> &'static str {
        "fitting a linear model"
    }

    fn propose_candidates(&self, data: &TrainingData<'_>, _: &SearchHistory, round: usize) -> Result<Proposals> {
        let build_shared_penalty = || build_linear_spec(data, data.objective(), None);
        let specs = match data.config.capacity {
            _ if round > 0 => Vec::new(),
            Capacity::Poly(_) => Vec::new(),
            Capacity::Linear => vec![build_shared_penalty()],
            Capacity::Auto
            | Capacity::Additive
            | Capacity::Families(_)
            | Capacity::Splines
            | Capacity::Pairs
            | Capacity::Kernel => {
                let bases: Arc<[_]> = SplineEigenbasis::compute_all(data.variables(), &data.sample.frame)?.into();
                let tuned = build_linear_spec(data, data.objective(), Some(bases));
                if is_wide(data) {
                    // Where many variables each have a small effect, one shared penalty beats any selection.
                    let shared = data.config.budget.tries_costly_candidates.then(build_shared_penalty);
                    shared.into_iter().chain([screen_variables(tuned, data)?]).collect()
                } else {
                    vec![tuned]
                }
            }
        };
        Ok(to_proposals(specs.into_iter().map(|spec| GamCandidate::new(spec, data))))
    }
}

/// Whether tuning a prior for every number would be slow and would overfit.
pub(super) fn is_wide(data: &TrainingData<'_>) -> bool {
    let (min, max) = data.config.screening.wide_table_range;
    let number_count = data.variables().iter().filter(|variable| variable.level_count().is_none()).count();
    number_count > (data.row_count() / 2).clamp(min, max)
}

/// `spec` with only the variables whose score tests stand out from the null distribution.
fn screen_variables(spec: GamSpec, data: &TrainingData<'_>) -> Result<GamSpec> {
    // The constraints are enforced through a variable's slope.
    let mut selection_biases: Vec<Option<f64>> =
        data.all_rows.traits.iter().map(|traits| traits.is_constrained().then_some(0.0)).collect();
    for _ in 0..SCREENING_ROUND_COUNT {
        let mut candidate = GamCandidate::new(spec.clone().with_selected_variables(&selection_biases), data);
        let raw_predictions = candidate.tune_and_predict(data)?;
        let remaining: Vec<usize> = (0..spec.bases.len())
            .filter(|&index| selection_biases[index].is_none() && !spec.bases[index].penalised_functions().is_empty())
            .collect();
        let proposals = ScoreTest { data, spec: &candidate.spec, raw_predictions: &raw_predictions }
            .test_main_effects(&remaining)?;
        let null_max_gain = compute_null_max_gain(&proposals);
        let min_gain = data.config.screening.min_fraction_of_null_gain * null_max_gain;
        for proposal in
            proposals.iter().take(data.config.smoothing.max_spline_count).filter(|proposal| proposal.gain > min_gain)
        {
            selection_biases[proposal.variables[0]] = Some(proposal.estimate_selection_bias(null_max_gain));
        }
    }
    Ok(spec.with_selected_variables(&selection_biases))
}
