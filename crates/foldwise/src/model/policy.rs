//! The model that `policy` saves.

use foldwise_core::stats::argmax;

use super::ComponentSum;
use super::inference::{TablePredictor, reject_interval};
use crate::Result;
use crate::data::{Frame, Variable};
use crate::invariant::{Validation, check_each, check_index, check_that};
use crate::table::{Cells, Column, Kind};

/// Takes the action with the highest expected reward.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// The context's variables.
    pub variables: Vec<Variable>,
    /// The action's column, with the actions as its levels.
    pub action: Variable,
    /// The actions that the log took often enough to choose among.
    pub candidates: Vec<ActionModel>,
}

/// One action's expected reward.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ActionModel {
    /// The action's level.
    pub action: usize,
    /// The expected reward, up to a function of the context that all actions share.
    pub reward: ComponentSum,
}

impl Policy {
    /// Each row's action, as a level.
    pub(crate) fn choose_actions(&self, frame: &Frame<'_>) -> Result<Vec<usize>> {
        let predict = |candidate: &ActionModel| candidate.reward.compute_raw_predictions(frame);
        let rewards = self.candidates.iter().map(predict).collect::<Result<Vec<_>>>()?;
        let mut row_rewards = Vec::new();
        let choose = |row: usize| {
            row_rewards.clear();
            row_rewards.extend(rewards.iter().map(|values| values[row]));
            self.candidates[argmax(&row_rewards)].action
        };
        Ok((0..frame.row_count).map(choose).collect())
    }
}

impl TablePredictor for Policy {
    fn variables(&self) -> &[Variable] {
        &self.variables
    }

    fn list_output_columns(&self, interval: Option<f64>) -> Result<Vec<Column>> {
        reject_interval(interval).map(|()| vec![self.action.to_output_column("action")])
    }

    fn predict_cells(&self, frame: &Frame<'_>, _: Option<f64>) -> Result<Vec<Cells>> {
        Ok(vec![self.action.decode_levels(self.choose_actions(frame)?.into_iter())])
    }

    fn validate(&self) -> Validation {
        check_that(self.action.column.kind != Kind::Dates, "action", "must not hold dates")?;
        check_that(!self.candidates.is_empty(), "candidates", "must not be empty")?;
        check_each("candidates", &self.candidates, |candidate| {
            check_index("action", candidate.action, "action.levels", self.action.level_count().unwrap_or(0))?;
            candidate.reward.validate(self.variables.len(), 1)
        })
    }
}
