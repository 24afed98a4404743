//! The blend stage.

use super::{Proposals, SearchHistory, SearchStage, to_proposals};
use crate::Result;
use crate::workflow::fit::ensemble::BlendSpec;
use crate::workflow::fit::validation::TrainingData;

/// Proposes a blend of the additive model with the members that earlier stages validated.
pub struct BlendStage;

impl SearchStage for BlendStage {
    fn get_progress_label(&self) -> &'static str {
        "blending"
    }

    fn is_optional(&self) -> bool {
        false
    }

    fn propose_candidates(&self, data: &TrainingData<'_>, history: &SearchHistory, round: usize) -> Result<Proposals> {
        let members = history.list_members();
        if round > 0 || members.is_empty() {
            return Ok(Vec::new());
        }
        Ok(to_proposals([BlendSpec { data: history.get_ensemble_data(data)?, members }]))
    }
}
