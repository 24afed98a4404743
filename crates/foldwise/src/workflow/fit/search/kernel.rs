//! The kernel stage.

use super::interactions::rank_variables;
use super::{Proposals, SearchHistory, SearchStage, to_proposals};
use crate::Result;
use crate::workflow::fit::capacity::Capacity;
use crate::workflow::fit::gam::kernel::add_kernel_term;
use crate::workflow::fit::validation::{BuiltCapacity, TrainingData};

/// Adds a kernel term to the selected GAM. Higher-order interactions are likely only where pairs gained much.
pub struct KernelStage;

impl SearchStage for KernelStage {
    fn get_progress_label(&self) -> &'static str {
        "fitting kernel features"
    }

    fn propose_candidates(&self, data: &TrainingData<'_>, history: &SearchHistory, round: usize) -> Result<Proposals> {
        let config = data.config;
        let main_effects_loss =
            history.find_min_loss(|candidate| candidate.description.capacity < BuiltCapacity::Pairs);
        let has_strong_interactions =
            history.estimate_loss(history.selected()) < (1.0 - config.kernel.min_interaction_gain) * main_effects_loss;
        let is_promising = config.capacity.is_searched()
            && config.budget.tries_costly_candidates
            && !(config.families.network && config.defers_to_ensemble(data.row_count()))
            && has_strong_interactions;
        let is_enabled = round == 0 && (config.capacity == Capacity::Kernel || is_promising);
        let gam = history.get_gam(history.selected_index).filter(|gam| gam.spec.has_tuned_terms && is_enabled);
        let Some(gam) = gam else { return Ok(Vec::new()) };
        let mut variables = rank_variables(gam, data, config.kernel.max_variables);
        variables.retain(|&variable| !data.all_rows.traits[variable].is_constrained());
        Ok(to_proposals(add_kernel_term(gam, &variables, data)?))
    }
}
