//! Learning from a log of actions and rewards, and judging a policy by one.

use crate::kernels::dot;
use crate::learner::{implement_fit, implement_predict};
use crate::rows::Split;
use crate::rows::{Block, FoldMoments, Memory, Moments};
use crate::stats::ClusteredSample;
use crate::supervised::{Linear, solve_pooled_ridge};
use crate::{Error, Result, pool};

use super::check_experience;

/// Ridges against the summed squared error, for features of about unit variance. The last leaves nothing of a slope.
const RIDGES: [f64; 9] = [1e-3, 0.1, 1.0, 5.0, 25.0, 125.0, 1e3, 1e4, 1e12];

/// A linear model of each action's reward. The slopes are shrunk towards those that all actions share, so actions
/// differ by context only as far as validation bears out.
#[derive(Clone, Debug)]
pub struct RewardModel {
    /// An output for each action.
    pub rewards: Linear,
    /// The cross-validated mean squared error.
    pub loss: f64,
}

implement_predict!(RewardModel.rewards => f64);

/// Each action's moments on some folds.
struct ByAction(Vec<Moments>);

impl ByAction {
    /// The slopes that fit these actions, each with its own intercept, and stay near `prior`.
    fn slopes(actions: &[Moments], prior: &[f64], ridge: f64) -> Vec<f64> {
        solve_pooled_ridge(actions, &vec![ridge; prior.len()], prior)
    }

    fn fit(&self, shared_ridge: f64, own_ridge: Option<f64>) -> Linear {
        let width = self.0[0].feature_count();
        let shared = Self::slopes(&self.0, &vec![0.0; width], shared_ridge);
        let mut linear = Linear { coefficients: Vec::new(), intercepts: Vec::new() };
        for moments in &self.0 {
            let own = own_ridge
                .map_or_else(|| shared.clone(), |ridge| Self::slopes(std::slice::from_ref(moments), &shared, ridge));
            linear.intercepts.push(moments.mean(width) - dot(&own, moments.means()));
            linear.coefficients.extend(own);
        }
        linear
    }

    fn squared_error(&self, linear: &Linear) -> f64 {
        let error = |(action, moments): (usize, &Moments)| {
            moments.compute_squared_error(0, linear.output_coefficients(action), linear.intercepts[action])
        };
        self.0.iter().enumerate().map(error).sum()
    }
}

/// Logged rows, each with the action that was taken.
#[derive(Clone, Copy, Debug)]
pub struct LoggedRewards<'a> {
    /// The contexts, with the rewards as targets.
    pub rows: Block<'a>,
    /// Each row's action index.
    pub actions: &'a [usize],
}

/// The learner of a [`RewardModel`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RewardRegression {
    /// The number of actions.
    pub action_count: usize,
    /// The splits that choose the ridges. Rows of other folds are ignored.
    pub splits: Vec<Split>,
}

implement_fit!(RewardRegression, LoggedRewards => RewardModel);

impl RewardRegression {
    /// A learner for `action_count` actions that validates on `splits`.
    pub fn new(action_count: usize, splits: Vec<Split>) -> Self {
        Self { action_count, splits }
    }

    /// Fails on NaN or infinity, and on an action that is not below `action_count`.
    pub fn fit(&self, data: &LoggedRewards<'_>) -> Result<RewardModel> {
        let LoggedRewards { rows: log, actions } = *data;
        let &Self { action_count, ref splits } = self;
        check_experience(log.row_count(), actions, action_count, log.targets)?;
        let mut used: Vec<u16> =
            splits.iter().flat_map(|split| split.train.iter().chain(&split.held_out)).copied().collect();
        used.sort_unstable();
        used.dedup();
        let folds = used.last().map_or(0, |&last| usize::from(last) + 1);
        let cells = folds * action_count;
        Error::unless((1..usize::from(u16::MAX)).contains(&cells), "actions times folds", "from 1 to 65534", cells)?;
        // One pass serves all, with a fold for each pair of fold and action.
        let cell = |fold: u16, action: usize| (usize::from(fold) * action_count + action).min(cells) as u16;
        let pairs: Vec<u16> = actions.iter().enumerate().map(|(row, &action)| cell(log.fold(row), action)).collect();
        let rows = Memory::from(Block { folds: &pairs, ..log });
        let moments = FoldMoments::from_rows(&rows, cells)?;
        let merged = |folds: &[u16]| {
            let of_action =
                |action| moments.merge_folds(&folds.iter().map(|&fold| cell(fold, action)).collect::<Vec<_>>());
            ByAction((0..action_count).map(of_action).collect())
        };
        let parts: Vec<_> = splits.iter().map(|split| (merged(&split.train), merged(&split.held_out))).collect();
        let best = |fit: &dyn Fn(&ByAction, f64) -> Linear| -> Result<(f64, f64)> {
            let mut best = (f64::INFINITY, RIDGES[0]);
            for ridge in RIDGES.into_iter().rev() {
                pool::checkpoint()?;
                let error: f64 = parts.iter().map(|(train, held_out)| held_out.squared_error(&fit(train, ridge))).sum();
                best = if error < best.0 { (error, ridge) } else { best };
            }
            Ok(best)
        };
        let (_, shared_ridge) = best(&|train, ridge| train.fit(ridge, None))?;
        let (error, own_ridge) = best(&|train, ridge| train.fit(shared_ridge, Some(ridge)))?;
        let weight: f64 = parts.iter().flat_map(|(_, held_out)| &held_out.0).map(Moments::total_weight).sum();
        Ok(RewardModel { rewards: merged(&used).fit(shared_ridge, Some(own_ridge)), loss: error / weight })
    }
}

/// Logged rows that no model below was fitted to.
#[derive(Clone, Copy)]
pub struct HeldOutLog<'a> {
    /// The action taken in each row.
    pub actions: &'a [usize],
    /// The reward that it earned.
    pub rewards: &'a [f64],
    /// The probability with which it was taken, if the log recorded that.
    pub propensities: Option<&'a [f64]>,
    /// Each row's expected reward for every action in turn.
    pub expected: &'a [f64],
    /// Each row's estimated probability of every action in turn, under the policy that made the log.
    pub chances: &'a [f64],
    /// The least and the greatest reward possible.
    pub range: (f64, f64),
    /// The rows' weights, and which rows depend on each other.
    pub clusters: &'a ClusteredSample,
}

/// A mean reward with its 95% interval.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "these are the usual names")]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// What a log says of a policy.
#[derive(Clone, Debug)]
pub struct Judgement {
    /// The policy's mean reward.
    pub value: Estimate,
    /// That less the logged mean reward.
    pub gain: Estimate,
    /// Whether, in rows like each one, the log hardly ever takes the policy's action.
    pub unsupported: Vec<bool>,
    /// Each row's importance: one over its propensity if it took the policy's action, and otherwise 0.
    pub importances: Vec<f64>,
}

impl HeldOutLog<'_> {
    /// The least probability of an action at which the log counts as showing what it earns.
    pub fn least_chance(action_count: usize) -> f64 {
        f64::min(0.01, 0.1 / action_count as f64)
    }

    /// The doubly robust estimate (Dudík, Langford and Li, 2011) for the policy that takes `chosen` in each row.
    /// It is right if either the expected rewards or the propensities are. For unsupported rows, where only the model
    /// speaks, the intervals allow any reward in the range.
    pub fn judge(&self, chosen: &[usize]) -> Judgement {
        let count = self.expected.len() / chosen.len().max(1);
        let (rows, least) = (0..chosen.len(), Self::least_chance(count));
        let chance = |row: usize| self.chances[row * count + chosen[row]];
        let importance = |row: usize| match self.propensities {
            _ if self.actions[row] != chosen[row] => 0.0,
            Some(propensities) => propensities[row].recip(),
            None => chance(row).max(least).recip(),
        };
        let importances: Vec<f64> = rows.clone().map(importance).collect();
        let unsupported: Vec<bool> = rows.clone().map(|row| chance(row) < least).collect();
        let score = |row: usize| {
            let expected = self.expected[row * count + chosen[row]].clamp(self.range.0, self.range.1);
            expected + importances[row] * (self.rewards[row] - expected)
        };
        let estimate = |less_logged: f64| {
            let scores = |unknown: Option<f64>| -> Vec<f64> {
                let score = |row| unknown.filter(|_| unsupported[row]).unwrap_or_else(|| score(row));
                rows.clone().map(|row| score(row) - less_logged * self.rewards[row]).collect()
            };
            let end = |reward: f64, side: f64| {
                let scores = scores(Some(reward));
                self.clusters.compute_mean(&scores) + side * self.clusters.compute_uncertainty(&scores).margin
            };
            let value = self.clusters.compute_mean(&scores(None));
            Estimate { value, low: end(self.range.0, -1.0).min(value), high: end(self.range.1, 1.0).max(value) }
        };
        let (value, gain) = (estimate(0.0), estimate(1.0));
        Judgement { value, gain, unsupported, importances }
    }
}
