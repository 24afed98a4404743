//! The tree stage.

use std::sync::Arc;

use super::{Proposals, SearchHistory, SearchStage, to_proposals};
use crate::Result;
use crate::workflow::fit::ensemble::{MemberSpec, TreeInputs, TreeLearner};
use crate::workflow::fit::validation::TrainingData;

/// Proposes trees that start from a constant, and trees that start from the additive model.
pub struct TreeStage;

impl SearchStage for TreeStage {
    fn get_progress_label(&self) -> &'static str {
        "fitting trees"
    }

    fn propose_candidates(&self, data: &TrainingData<'_>, history: &SearchHistory, round: usize) -> Result<Proposals> {
        let families = data.config.families;
        let config = &data.config.ensemble.trees;
        let has_enough_rows = data.row_count() >= config.min_row_count || !families.additive;
        if round > 0 || !families.trees || !has_enough_rows {
            return Ok(Vec::new());
        }
        let ensemble = history.get_ensemble_data(data)?;
        let inputs = Arc::new(TreeInputs::new(&ensemble)?);
        let build_spec = |starts_from_additive| {
            let learner = TreeLearner { inputs: inputs.clone(), starts_from_additive };
            MemberSpec { data: ensemble.clone(), learner: Box::new(learner) }
        };
        let has_residual_trees = data.config.has_residual_trees(ensemble.output_count());
        Ok(to_proposals([false].into_iter().chain(has_residual_trees.then_some(true)).map(build_spec)))
    }
}
