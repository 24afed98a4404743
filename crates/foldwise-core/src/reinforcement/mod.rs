//! Learners that choose actions and learn from rewards.

mod bandit;
mod logged;
mod lspi;

pub use bandit::{Exploration, LinearBandit};
pub use logged::{Estimate, HeldOutLog, Judgement, LoggedRewards, RewardModel, RewardRegression};
pub use lspi::{Lspi, LspiModel, Transitions};

use crate::rows::Matrix;
use crate::{Error, Result};

/// Fails unless each of `rows` rows has an action below `action_count` and a finite reward.
fn check_experience(rows: usize, actions: &[usize], action_count: usize, rewards: &[f64]) -> Result<()> {
    if actions.len() != rows || rewards.len() != rows {
        let (actions, rewards) = (actions.len(), rewards.len());
        return Err(Error::Shape(format!("there are {rows} rows, but {actions} actions and {rewards} rewards")));
    }
    if let Some(row) = actions.iter().position(|&action| action >= action_count) {
        return Err(Error::UnknownAction { row, action: actions[row], actions: action_count });
    }
    Matrix::row_major(rewards, rows, 1).check_finite("rewards", |_| true)
}
