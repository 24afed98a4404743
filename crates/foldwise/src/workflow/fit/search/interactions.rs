//! The interaction stage: pairs and triples, proposed by score tests on out-of-fold residuals.

use foldwise_core::kernels::dot;

use super::{Proposals, SearchHistory, SearchStage, to_proposals};
use crate::Result;
use crate::features::{Factor, Feature};
use crate::workflow::fit::capacity::Capacity;
use crate::workflow::fit::gam::{ScoreTest, Term, TermKind, TermProposal, TunedGam, compute_null_max_gain};
use crate::workflow::fit::validation::TrainingData;

/// The number of rows on which rank correlations are measured.
const CORRELATION_ROW_COUNT: usize = 1024;

/// Adds interactions to the selected GAM, for as long as each round clearly lowers the loss.
pub struct InteractionStage;

impl SearchStage for InteractionStage {
    fn get_progress_label(&self) -> &'static str {
        "fitting interactions"
    }

    fn propose_candidates(&self, data: &TrainingData<'_>, history: &SearchHistory, round: usize) -> Result<Proposals> {
        let config = &data.config.screening;
        let mut max_round_count = data.config.budget.max_interaction_rounds;
        if data.config.defers_to_ensemble(data.row_count()) {
            max_round_count =
                max_round_count.min(data.config.ensemble.get_interaction_round_count(data.objective().output_count()));
        }
        let is_enabled = data.config.capacity != Capacity::Splines && round < max_round_count;
        let gam = history.get_gam(history.selected_index).filter(|gam| gam.spec.has_tuned_terms && is_enabled);
        let Some(gam) = gam else { return Ok(Vec::new()) };
        let selected = history.selected();
        let loss = history.estimate_loss(selected);
        if round > 0 {
            let is_latest = history.selected_index + 1 == history.candidates.len();
            let previous_loss = history.find_min_loss(|candidate| !std::ptr::eq(candidate, selected));
            if !is_latest || loss >= (1.0 - config.min_round_gain) * previous_loss {
                return Ok(Vec::new());
            }
        }
        let score_test = ScoreTest { data, spec: &gam.spec, raw_predictions: &selected.out_of_fold };
        let mut proposals = test_interactions(score_test, gam)?;
        let is_constrained = |&variable: &usize| data.all_rows.traits[variable].is_constrained();
        proposals.retain(|proposal| proposal.variables.len() == 2 || !proposal.variables.iter().any(is_constrained));
        let null_max_gain = compute_null_max_gain(&proposals);
        let is_forced = !data.config.capacity.is_searched() && round == 0;
        let is_promising = |proposal: &&TermProposal| proposal.gain > config.min_fraction_of_null_gain * null_max_gain;
        let promising_count = proposals.iter().take(config.max_terms_per_round).filter(is_promising).count();
        proposals.truncate(promising_count.max(is_forced.into()));
        let expected_gain = proposals.iter().map(|proposal| proposal.gain).sum();
        let is_worthwhile = data.criterion.add_penalty(loss, expected_gain) >= (1.0 + config.min_round_gain) * loss;
        if proposals.is_empty() || !(is_forced || is_worthwhile) {
            return Ok(Vec::new());
        }

        let mut candidate = gam.to_candidate(1);
        let bases = &gam.spec.bases;
        for proposal in proposals {
            let max_features = data.config.smoothing.max_term_features;
            let mut term = Term::from_bases(bases, proposal.variables.clone(), max_features, proposal.prior_variance);
            term.selection_bias = proposal.estimate_selection_bias(null_max_gain);
            candidate.spec.add_term(term);
            if proposal.variables.iter().all(|&variable| bases[variable].is_numeric()) {
                let product =
                    Feature::Product(proposal.variables.iter().map(|&variable| Factor(variable, 0)).collect());
                let kind = TermKind::LinearInteraction;
                candidate.spec.add_term(Term::from_feature(
                    kind,
                    proposal.variables,
                    product,
                    0.3 * proposal.prior_variance,
                ));
            }
        }
        Ok(to_proposals([candidate]))
    }
}

/// Tests the pairs of the strongest variables, and the triples that extend the strongest pairs.
fn test_interactions(score_test: ScoreTest<'_>, gam: &TunedGam) -> Result<Vec<TermProposal>> {
    let data = score_test.data;
    let config = &data.config.screening;
    let to_singletons = |variables: &[usize]| variables.iter().map(|&variable| vec![variable]).collect::<Vec<_>>();
    let mut variables = rank_variables(gam, data, data.config.budget.max_prescreened_variables);
    if variables.len() > config.max_interacting_variables {
        // Two variables may have no main effect, so every pair is tested by its leading product first.
        let prescreened = score_test.test_products(&to_singletons(&variables), &variables, 1)?;
        let null_max_gain = compute_null_max_gain(&prescreened);
        let significant =
            prescreened.iter().take(config.max_terms_per_round).filter(|proposal| proposal.gain > null_max_gain);
        let promoted: Vec<usize> = significant.flat_map(|proposal| proposal.variables.clone()).collect();
        variables.sort_by_key(|variable| !promoted.contains(variable));
        variables.truncate(config.max_interacting_variables);
    }
    if variables.len() < 2 {
        return Ok(Vec::new());
    }
    let mut pairs: Vec<&Term> = gam.spec.terms().iter().filter(|term| term.kind == TermKind::Pair).collect();
    pairs.sort_by(|a, b| gam.coefficients.estimate_deviation(b).total_cmp(&gam.coefficients.estimate_deviation(a)));
    let mut parents = to_singletons(&variables);
    parents.extend(pairs.iter().take(config.max_extended_pairs).map(|term| term.variables.clone()));
    score_test.test_products(&parents, &variables, config.function_count)
}

/// The `max_count` most important variables, descending, without numbers that repeat a stronger one's ranks.
pub(super) fn rank_variables(gam: &TunedGam, data: &TrainingData<'_>, max_count: usize) -> Vec<usize> {
    let bases = &gam.spec.bases;
    let importances = gam.estimate_importances(data.variables().len());
    let mut variables: Vec<usize> =
        (0..bases.len()).filter(|&index| !bases[index].penalised_functions().is_empty()).collect();
    variables.sort_by(|&a, &b| importances[b].total_cmp(&importances[a]));
    let mut accepted_ranks: Vec<Vec<f64>> = Vec::new();
    let is_novel = |&variable: &usize| {
        if !bases[variable].is_numeric() {
            return true;
        }
        let values = &data.sample.frame.values[variable][..data.row_count().min(CORRELATION_ROW_COUNT)];
        // The leading eigenfunction is close to the rank.
        let ranks = bases[variable].axis.basis.evaluate(values, 2).split_off(values.len());
        let threshold = data.config.screening.max_squared_rank_correlation * dot(&ranks, &ranks);
        let is_redundant =
            accepted_ranks.iter().any(|other| dot(&ranks, other).powi(2) > threshold * dot(other, other));
        if !is_redundant {
            accepted_ranks.push(ranks);
        }
        !is_redundant
    };
    variables.into_iter().filter(is_novel).take(max_count).collect()
}
