//! A contextual bandit with a linear model of each action's reward.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::check_experience;
use crate::kernels::{add_scaled_inline, dispatch};
use crate::rows::{Matrix, map_blocks};
use crate::{Error, Result, random};

/// How a bandit trades what it knows against what it could learn. Each holds a number of standard errors, in the
/// units of the reward.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Exploration {
    /// Take the action with the highest upper confidence bound (Li and others, 2010). With 0, the best estimate.
    UpperBound(f64),
    /// Take the action that is best in one draw from the posterior, raised to the estimate if it falls below
    /// (optimistic Thompson sampling: May and others, 2012).
    Thompson(f64),
}

/// A ridge regression of the reward on the context for each action, which changes as it learns.
///
/// ```
/// use foldwise_core::reinforcement::{Exploration, LinearBandit};
/// use foldwise_core::rows::Matrix;
///
/// let mut bandit = LinearBandit::new(2, 1, 1.0, true)?;
/// let context = Matrix::row_major(&[0.5], 1, 1);
/// for round in 0..20 {
///     let actions = bandit.choose(context, Exploration::UpperBound(1.0), round)?;
///     bandit.learn(context, &actions, &[actions[0] as f64])?;
/// }
/// assert_eq!(bandit.choose(context, Exploration::UpperBound(0.0), 0)?, [1]);
/// # Ok::<(), foldwise_core::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinearBandit<Factors = Vec<f64>> {
    width: usize,
    intercept: bool,
    factors: Factors,
}

impl LinearBandit {
    /// A bandit that knows nothing, for contexts of `width` features. `penalty` weighs the squared coefficients,
    /// the intercept among them, against the summed squared errors.
    pub fn new(actions: usize, width: usize, penalty: f64, intercept: bool) -> Result<Self> {
        Error::unless(penalty > 0.0 && penalty.is_finite(), "alpha", "finite and above 0", penalty)?;
        let terms = width + usize::from(intercept);
        let factor = (0..terms * (terms + 1)).map(|cell| if cell % (terms + 2) == 0 { penalty.sqrt() } else { 0.0 });
        Self::from_factors(factor.collect::<Vec<_>>().repeat(actions), width, intercept)
    }
}

impl<Factors: AsRef<[f64]> + Sync> LinearBandit<Factors> {
    /// A bandit on the [`Self::factors`] of an earlier one, owned or borrowed.
    pub fn from_factors(factors: Factors, width: usize, intercept: bool) -> Result<Self> {
        let bandit = Self { width, intercept, factors };
        let size = bandit.factors().len();
        if size == 0 || !size.is_multiple_of(bandit.factor_size()) {
            return Err(Error::Shape("a bandit needs at least one action, and a feature or an intercept".into()));
        }
        Ok(bandit)
    }

    /// All that was learned: for each action, the rows of the triangle `R` from a QR factorisation of its penalised
    /// contexts, each followed by its entry of `Q' * rewards`. Unlike an inverse, it stays accurate under updates.
    pub fn factors(&self) -> &[f64] {
        self.factors.as_ref()
    }

    fn terms(&self) -> usize {
        self.width + usize::from(self.intercept)
    }

    fn factor_size(&self) -> usize {
        self.terms() * (self.terms() + 1)
    }

    /// The number of actions.
    pub fn actions(&self) -> usize {
        self.factors().len() / self.factor_size()
    }

    /// Each action's coefficients in turn, with any intercept last.
    pub fn coefficients(&self) -> Vec<f64> {
        let terms = self.terms();
        let solve = |factor: &[f64]| {
            let mut solution = vec![0.0; terms];
            for (term, row) in factor.chunks_exact(terms + 1).enumerate().rev() {
                solution[term] = (row[terms] - crate::kernels::dot(&solution, row)) / row[term];
            }
            solution
        };
        self.factors().chunks_exact(self.factor_size()).flat_map(solve).collect()
    }

    /// An action for each context. `seed` drives Thompson sampling and should differ from call to call.
    pub fn choose(&self, contexts: Matrix<'_>, exploration: Exploration, seed: u64) -> Result<Vec<usize>> {
        let (Exploration::UpperBound(errors) | Exploration::Thompson(errors)) = exploration;
        Error::unless(errors >= 0.0 && errors.is_finite(), "exploration", "finite and at least 0", errors)?;
        self.check(contexts)?;
        let mut actions = vec![0; contexts.row_count()];
        map_blocks(contexts, &mut actions, |contexts, first_row, actions| {
            let mut generator = random::generator(random::mix(seed, first_row as u64));
            let (mut terms, mut scratch) = (Vec::new(), vec![0.0; self.terms() + 1]);
            dispatch!(|_| for (row, chosen) in actions.iter_mut().enumerate() {
                self.load(contexts, row, 0.0, &mut terms);
                let mut best = f64::NEG_INFINITY;
                for (action, factor) in self.factors().chunks_exact(self.factor_size()).enumerate() {
                    scratch.copy_from_slice(&terms);
                    let (mean, error) = estimate(factor, &mut scratch);
                    let optimism = match exploration {
                        Exploration::UpperBound(_) => 1.0,
                        Exploration::Thompson(_) => generator.sample::<f64, _>(StandardNormal).max(0.0),
                    };
                    let score = mean + errors * optimism * error;
                    if score > best {
                        (best, *chosen) = (score, action);
                    }
                }
            })
        })?;
        Ok(actions)
    }

    fn check(&self, contexts: Matrix<'_>) -> Result<()> {
        contexts.check_feature_count(self.width)?;
        contexts.check_finite("X", |_| true)
    }

    /// Sets `terms` to a row's features, any constant, and `reward`.
    fn load(&self, contexts: Matrix<'_>, row: usize, reward: f64, terms: &mut Vec<f64>) {
        terms.clear();
        terms.extend((0..self.width).map(|column| contexts.get(row, column)));
        terms.extend(self.intercept.then_some(1.0).into_iter().chain([reward]));
    }

    /// Takes in the reward that each context's action earned. After an error the bandit is unchanged.
    pub fn learn(&mut self, contexts: Matrix<'_>, actions: &[usize], rewards: &[f64]) -> Result<()>
    where
        Factors: AsMut<[f64]>,
    {
        self.check(contexts)?;
        check_experience(contexts.row_count(), actions, self.actions(), rewards)?;
        let (size, mut terms) = (self.factor_size(), Vec::new());
        dispatch!(|_| for (row, (&action, &reward)) in actions.iter().zip(rewards).enumerate() {
            self.load(contexts, row, reward, &mut terms);
            rotate_in(&mut self.factors.as_mut()[action * size..][..size], &mut terms);
        });
        Ok(())
    }
}

/// The expected reward at `terms`, which end in 0, and its standard error for noise of variance 1.
#[inline(always)]
fn estimate(factor: &[f64], terms: &mut [f64]) -> (f64, f64) {
    let mut variance = 0.0;
    for (term, row) in factor.chunks_exact(terms.len()).enumerate() {
        let whitened = terms[term] * row[term].recip();
        variance += whitened * whitened;
        add_scaled_inline(&mut terms[term + 1..], -whitened, &row[term + 1..]);
    }
    (-terms[terms.len() - 1], variance.sqrt())
}

/// Adds a row to a QR factorisation, by one Givens rotation for each term.
#[inline(always)]
fn rotate_in(factor: &mut [f64], terms: &mut [f64]) {
    for (term, row) in factor.chunks_exact_mut(terms.len()).enumerate() {
        let length = row[term].hypot(terms[term]);
        let (cosine, sine) = (row[term] / length, terms[term] / length);
        for (kept, new) in row[term..].iter_mut().zip(&mut terms[term..]) {
            (*kept, *new) = (cosine * *kept + sine * *new, cosine * *new - sine * *kept);
        }
    }
}
