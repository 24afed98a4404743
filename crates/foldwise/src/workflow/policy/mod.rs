//! `policy`: learning from a log which action to take, and estimating what that would earn.

mod log;
mod models;
mod support;

use foldwise_core::pool;
use foldwise_core::reinforcement::{Estimate, HeldOutLog};
use foldwise_core::stats::ClusteredSample;
use serde::{Deserialize, Serialize};

use log::Log;
use models::{RewardModel, estimate_propensities};

use super::{Shared, command_words};
use crate::data::Source;
use crate::model::{ActionSummary, Learner, Model, Policy, PolicySplit, PolicySummary, Score, Summary, TableSummary};
use crate::{Error, Result};

/// The options of `policy`. Only the action and the reward are needed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
pub struct PolicyOptions {
    /// The column of the actions taken
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub action: String,
    /// The column of the rewards earned; more is better
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub reward: String,
    /// The column of the probabilities with which those actions were taken (default: estimated)
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub propensity: Option<String>,
    /// The share of the rows held out to judge the policy on
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().test_fraction, value_name = "SHARE"))]
    pub test_fraction: f64,
    /// The options of every command that learns.
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub shared: Shared,
}

impl Default for PolicyOptions {
    fn default() -> Self {
        Self::new("", "")
    }
}

impl PolicyOptions {
    /// The default options for a log with these columns.
    pub fn new(action: &str, reward: &str) -> Self {
        Self {
            action: action.into(),
            reward: reward.into(),
            propensity: None,
            test_fraction: 0.3,
            shared: Shared::default(),
        }
    }

    /// Fails on options that no table could satisfy.
    pub fn check(&self) -> Result<()> {
        if self.test_fraction > 0.0 && self.test_fraction < 1.0 {
            return Ok(());
        }
        Err(Error::Options(format!("`--test-fraction` must be above 0 and below 1, not {}", self.test_fraction)))
    }
}

/// Learns a policy from some rows of a log and judges it on the others. The saved policy is the one judged.
pub fn policy(source: Source<'_>, options: &PolicyOptions) -> Result<Model> {
    options.check()?;
    let source = source.with_weights(options.shared.weight.as_deref())?;
    let log = Log::read(source, options)?;
    pool::stage("learning the rewards, and how the log chose");
    let seed = options.shared.seed;
    let (reward_model, chances) =
        pool::install(|| rayon::join(|| RewardModel::fit(&log, seed), || estimate_propensities(&log, seed)));
    let reward_model = reward_model?;
    let chances = chances?;
    let candidates = log.candidates.iter().map(|&action| reward_model.actions[action].clone()).collect();
    let policy = Policy { variables: log.variables.clone(), action: log.action.clone(), candidates };

    let (test, actions) = (&log.test, log::actions(&log.test));
    let expected = reward_model.predict(&test.frame)?;
    let clusters = ClusteredSample::new(&test.metadata.unit_keys, &test.metadata.weights, 1.0);
    let held_out = HeldOutLog {
        actions: &actions,
        rewards: log.rewards(test),
        propensities: log.propensities(test),
        expected: &expected,
        chances: &chances,
        range: log.range,
        clusters: &clusters,
    };
    let chosen = policy.choose_actions(&test.frame)?;
    let (judgement, logged) = (held_out.judge(&chosen), clusters.compute_mean(held_out.rewards));
    let score = |Estimate { value, low, high }, baseline| Score { value, low, high, baseline };
    let describe = |(action, name): (usize, String)| {
        let share = |taken: &[usize]| {
            clusters.compute_mean(&taken.iter().map(|&taken| f64::from(taken == action)).collect::<Vec<_>>())
        };
        let always = score(held_out.judge(&vec![action; test.row_count()]).value, logged);
        ActionSummary { name, logged: share(&actions), chosen: share(&chosen), always }
    };
    let (support, warnings) = support::assess(&log, &chosen, &judgement, &clusters);
    let summary = PolicySummary {
        action: log.action.column.name.clone(),
        reward: options.reward.clone(),
        propensity: options.propensity.clone(),
        table: TableSummary::new(source, &log.profile),
        split: PolicySplit { train: log.train.row_count(), test: test.row_count() },
        // The released name of `splines` in this summary.
        features: reward_model.capacity.to_string().replace("splines", "curves"),
        value: score(judgement.value, logged),
        gain: score(judgement.gain, 0.0),
        actions: log
            .action
            .level_names()
            .into_iter()
            .enumerate()
            .filter(|&(action, _)| log.is_disclosed[action])
            .map(describe)
            .collect(),
        support,
        warnings,
        options: command_words(options),
    };
    Ok(Model::new(Learner::Policy(Box::new(policy)), Summary::Policy(Box::new(summary))))
}
