//! The two models behind a doubly robust estimate, of the rewards and of the logging policy. Both use `fit`'s search.

use foldwise_core::loss::{Loss, Objective};
use rayon::prelude::*;

use super::log::Log;
use crate::Result;
use crate::data::Frame;
use crate::model::{ActionModel, ComponentSum, apply_inverse_link};
use crate::workflow::fit::{BuiltCapacity, fit_auxiliary_model};

/// The most rows that one search reads.
const MAX_SEARCH_ROWS: usize = 1 << 15;
/// The most rows times actions for the model of the logging policy, which iterates.
const MAX_PROPENSITY_OUTPUTS: usize = 1 << 16;
const MIN_PROPENSITY_ROWS: usize = 4096;

/// An action's expected reward is `shared` plus its own model, so actions differ only as far as validation supports.
pub struct RewardModel {
    shared: ComponentSum,
    /// One per action, in order.
    pub actions: Vec<ActionModel>,
    pub capacity: BuiltCapacity,
}

impl RewardModel {
    pub fn fit(log: &Log, seed: u64) -> Result<Self> {
        let objective = Objective::from(Loss::Squared);
        let mut rows = log.train.select_rows(MAX_SEARCH_ROWS, |_| true);
        rows.metadata.targets = log.rewards(&rows).to_vec();
        let shared = fit_auxiliary_model(&log.variables, objective, rows, seed)?;
        let fit_action = |action: usize| {
            let mut rows =
                log.train.select_rows(MAX_SEARCH_ROWS, |row| log.train.metadata.targets[row] == action as f64);
            let offsets = shared.sum.compute_raw_predictions(&rows.frame)?;
            rows.metadata.targets =
                log.rewards(&rows).iter().zip(offsets).map(|(reward, offset)| reward - offset).collect();
            fit_auxiliary_model(&log.variables, objective, rows, seed)
        };
        let fits = (0..log.action_count).into_par_iter().map(fit_action).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            capacity: fits.iter().map(|fit| fit.capacity).fold(shared.capacity, Ord::max),
            actions: fits
                .into_iter()
                .enumerate()
                .map(|(action, fit)| ActionModel { action, reward: fit.sum })
                .collect(),
            shared: shared.sum,
        })
    }

    /// Each row's expected reward for every action in turn.
    pub fn predict(&self, frame: &Frame<'_>) -> Result<Vec<f64>> {
        let shared = self.shared.compute_raw_predictions(frame)?;
        let own =
            self.actions.iter().map(|model| model.reward.compute_raw_predictions(frame)).collect::<Result<Vec<_>>>()?;
        Ok(shared.iter().enumerate().flat_map(|(row, shared)| own.iter().map(move |own| shared + own[row])).collect())
    }
}

/// Each test row's probability of every action in turn, under the logging policy.
pub fn estimate_propensities(log: &Log, seed: u64) -> Result<Vec<f64>> {
    let objective = Objective::from(Loss::from_class_count(log.action_count));
    let row_count = (MAX_PROPENSITY_OUTPUTS / log.action_count).clamp(MIN_PROPENSITY_ROWS, MAX_SEARCH_ROWS);
    let model = fit_auxiliary_model(&log.variables, objective, log.train.select_rows(row_count, |_| true), seed)?;
    Ok(apply_inverse_link(objective, &model.sum.compute_raw_predictions(&log.test.frame)?))
}
