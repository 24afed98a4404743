//! The text stage.

use std::sync::Arc;

use super::{Proposals, SearchHistory, SearchStage, to_proposals};
use crate::Result;
use crate::data::Reading;
use crate::workflow::fit::ensemble::{MemberSpec, TextCorpus, TextLearner};
use crate::workflow::fit::validation::TrainingData;

/// Proposes a linear model of n-grams. For classes, a second one favours the n-grams that separate them.
pub struct TextStage;

impl SearchStage for TextStage {
    fn get_progress_label(&self) -> &'static str {
        "fitting text"
    }

    fn propose_candidates(&self, data: &TrainingData<'_>, history: &SearchHistory, round: usize) -> Result<Proposals> {
        let has_text = data.all_rows.auxiliary_variables.iter().any(|variable| variable.reading == Reading::Text);
        if round > 0 || !has_text {
            return Ok(Vec::new());
        }
        let ensemble = history.get_ensemble_data(data)?;
        let corpora: Arc<[_]> = TextCorpus::list_all(&ensemble).into();
        let build_spec = |scales_by_class| MemberSpec {
            data: ensemble.clone(),
            learner: Box::new(TextLearner { corpora: corpora.clone(), scales_by_class }),
        };
        let variant_count = if data.objective().class_count().is_some() { 2 } else { 1 };
        Ok(to_proposals([false, true].into_iter().take(variant_count).map(build_spec)))
    }
}
