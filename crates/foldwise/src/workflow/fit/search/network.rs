//! The network stage.

use super::{Proposals, SearchHistory, SearchStage, to_proposals};
use crate::Result;
use crate::model::ModelFamily;
use crate::workflow::fit::ensemble::{MemberSpec, NetworkLearner, fit_blend_weights};
use crate::workflow::fit::validation::TrainingData;

/// Proposes a network with a short schedule, and then one with a schedule as long as that pilot's gain repays.
pub struct NetworkStage;

impl SearchStage for NetworkStage {
    fn get_progress_label(&self) -> &'static str {
        "fitting a network"
    }

    fn propose_candidates(&self, data: &TrainingData<'_>, history: &SearchHistory, round: usize) -> Result<Proposals> {
        let families = data.config.families;
        let config = &data.config.ensemble.network;
        let is_only_family = !families.additive && !families.trees;
        if !families.network
            || data.all_rows.has_constraints()
            || (data.row_count() < config.min_row_count && (families.additive || families.trees))
        {
            return Ok(Vec::new());
        }
        let ensemble = history.get_ensemble_data(data)?;
        // A forecast's time may be the only variable, and a network does not read it.
        if ensemble.list_free_variables().is_empty() {
            return Ok(Vec::new());
        }
        let find_epoch_count = |gain: f64| {
            config.epoch_counts_by_gain.iter().rfind(|(min_gain, _)| gain >= *min_gain).map(|&(_, count)| count)
        };
        let epoch_count = match round {
            0 if is_only_family => find_epoch_count(1.0),
            0 => Some(config.pilot_epoch_count),
            1 if !is_only_family => {
                let members = history.list_members();
                let compute_loss = |has_network: bool| {
                    let members = members
                        .iter()
                        .filter(|member| has_network || member.learner.get_family() != ModelFamily::Network);
                    let predictions = members.map(|member| &member.predictions).chain([&ensemble.additive_predictions]);
                    let validation: Vec<&[f64]> = predictions.map(|predictions| &predictions.validation[..]).collect();
                    fit_blend_weights(&ensemble, &validation).loss
                };
                let (with_network, without_network) = rayon::join(|| compute_loss(true), || compute_loss(false));
                find_epoch_count(1.0 - with_network / without_network)
            }
            _ => None,
        };
        let build_spec = |epoch_count| MemberSpec { data: ensemble, learner: Box::new(NetworkLearner { epoch_count }) };
        Ok(to_proposals(epoch_count.map(build_spec)))
    }
}
