//! Least-squares policy iteration.

use faer::Mat;
use faer::linalg::solvers::Solve;
use serde::{Deserialize, Serialize};

use super::check_experience;
use crate::kernels::Panel;
use crate::kernels::add_product;
use crate::kernels::add_scaled;
use crate::learner::{define_setters, implement_fit};
use crate::rows::{Matrix, Tile, fold_in_order};
use crate::stats::argmax;
use crate::supervised::Linear;
use crate::{Error, Limits, Result, Stop, pool};

/// The most coefficients over all actions. Each step solves a system of this size.
const MOST_COEFFICIENTS: usize = 8192;

/// Steps of experience, gathered under any policy that tries every action.
#[derive(Clone, Copy, Debug)]
pub struct Transitions<'a> {
    /// The features of the state before each step.
    pub states: Matrix<'a>,
    /// The action taken.
    pub actions: &'a [usize],
    /// The reward earned.
    pub rewards: &'a [f64],
    /// The features of the state after the step.
    pub next_states: Matrix<'a>,
    /// Whether the step ended its episode, so that nothing more could be earned. Running out of time does not count.
    pub ended: &'a [bool],
}

/// Least-squares policy iteration (Lagoudakis and Parr, 2003). Each action's value is an intercept plus a weighted
/// sum of the state's features. It alternates solving for a policy's values with acting greedily on them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lspi {
    /// The number of actions.
    pub actions: usize,
    /// What a reward is worth one step earlier: from 0 to below 1.
    pub discount: f64,
    /// The ridge on the coefficients, above 0.
    pub penalty: f64,
    /// The tolerance bounds the share of next states whose action changes in a step.
    pub limits: Limits,
}

define_setters!(Lspi {
    with_actions(actions: usize),
    with_discount(discount: f64),
    with_penalty(penalty: f64),
    with_limits(limits: Limits),
});
implement_fit!(Lspi, Transitions => LspiModel);

/// The value of each action in any state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LspiModel {
    /// An output for each action: the discounted rewards to expect from taking it and then acting greedily.
    pub values: Linear,
    /// Why the iteration ended.
    pub stop: Stop,
}

impl LspiModel {
    /// The best action in each state.
    pub fn choose(&self, states: Matrix<'_>) -> Result<Vec<usize>> {
        Ok(self.values.predict(states)?.chunks_exact(self.values.output_count()).map(argmax).collect())
    }
}

/// A matrix's rows with the constant 1 after each.
fn with_constant(x: Matrix<'_>) -> Result<Panel> {
    let rows = x.to_panel()?;
    Ok(Panel::from_fn(x.row_count(), x.feature_count() + 1, |row, column| {
        rows.row(row).get(column).copied().unwrap_or(1.0)
    }))
}

/// The sum over the picked rows of the outer products of `left` and `right`.
fn outer_products(left: &Panel, right: &Panel, picks: &[usize]) -> Result<Panel> {
    let leaf = |range: std::ops::Range<usize>| {
        let mut sums = Panel::zeros(left.width(), right.width());
        for picks in picks[range].chunks(Tile::MAX_ROWS) {
            pool::checkpoint()?;
            add_product(&mut sums, left.picked(picks).view().transposed(), &right.picked(picks));
        }
        Ok(sums)
    };
    fold_in_order(picks.len(), 4096, &leaf, &|earlier, later| earlier.add(&later))
}

impl Lspi {
    /// The defaults for `action_count` actions: a discount of 0.95, a penalty of 1e-3, and at most 30 iterations.
    pub fn new(action_count: usize) -> Self {
        let limits = Limits { max_iterations: 30, tolerance: 1e-3 };
        Self { actions: action_count, discount: 0.95, penalty: 1e-3, limits }
    }

    /// Fails on NaN or infinity, and if some action was never taken, since its value would be a guess.
    pub fn fit(&self, &steps: &Transitions<'_>) -> Result<LspiModel> {
        self.check(steps)?;
        let (states, next_states) = (with_constant(steps.states)?, with_constant(steps.next_states)?);
        let (terms, rows) = (states.width(), states.rows());
        let (mut fixed, mut earned) =
            (Mat::zeros(self.actions * terms, self.actions * terms), vec![0.0; self.actions * terms]);
        for action in 0..self.actions {
            let picks: Vec<usize> = (0..rows).filter(|&row| steps.actions[row] == action).collect();
            if picks.is_empty() {
                return Err(Error::UntriedAction { action });
            }
            let start = action * terms;
            fixed
                .submatrix_mut(start, start, terms, terms)
                .copy_from(outer_products(&states, &states, &picks)?.as_faer());
            (start..start + terms).for_each(|term| fixed[(term, term)] += self.penalty);
            picks
                .iter()
                .for_each(|&row| add_scaled(&mut earned[start..][..terms], steps.rewards[row], states.row(row)));
        }
        // The first policy is the one that gathered the steps, as far as a shuffle of its actions shows it.
        let mut policy: Vec<usize> =
            (0..rows).map(|row| steps.actions[crate::random::mix(0, row as u64) as usize % rows]).collect();
        let mut step = 0;
        loop {
            step += 1;
            let mut system = fixed.clone();
            let mut pairs = vec![Vec::new(); self.actions * self.actions];
            (0..rows)
                .filter(|&row| !steps.ended[row])
                .for_each(|row| pairs[steps.actions[row] * self.actions + policy[row]].push(row));
            for (pair, picks) in pairs.iter().enumerate().filter(|(_, picks)| !picks.is_empty()) {
                let (products, top, left) = (
                    outer_products(&states, &next_states, picks)?,
                    pair / self.actions * terms,
                    pair % self.actions * terms,
                );
                for (i, j) in (0..terms).flat_map(|i| (0..terms).map(move |j| (i, j))) {
                    system[(top + i, left + j)] -= self.discount * products.row(i)[j];
                }
            }
            let mut model =
                LspiModel { values: solve(&system, &earned, terms)?, stop: Stop::Converged { steps: step } };
            let greedy = model.choose(steps.next_states)?;
            let gap =
                (0..rows).filter(|&row| !steps.ended[row] && greedy[row] != policy[row]).count() as f64 / rows as f64;
            if gap <= self.limits.tolerance {
                return Ok(model);
            }
            if step >= self.limits.max_iterations {
                model.stop = Stop::StepLimit { steps: step, gap };
                return Ok(model);
            }
            policy = greedy;
        }
    }

    fn check(&self, steps: Transitions<'_>) -> Result<()> {
        let (rows, width) = (steps.states.row_count(), steps.states.feature_count());
        Error::unless((0.0..1.0).contains(&self.discount), "discount", "from 0 to below 1", self.discount)?;
        Error::unless(self.penalty > 0.0 && self.penalty.is_finite(), "alpha", "finite and above 0", self.penalty)?;
        if (steps.next_states.row_count(), steps.next_states.feature_count(), steps.ended.len()) != (rows, width, rows)
        {
            return Err(Error::Shape("the next states and the endings must match the states row for row".into()));
        }
        if rows == 0 {
            return Err(Error::NoRows);
        }
        let width = self.actions.saturating_mul(width + 1);
        if width > MOST_COEFFICIENTS {
            return Err(Error::TooWide { width, limit: MOST_COEFFICIENTS, method: "LSPI, over all actions," });
        }
        check_experience(rows, steps.actions, self.actions, steps.rewards)?;
        steps.next_states.check_finite("next_states", |_| true)
    }
}

fn solve(system: &Mat<f64>, earned: &[f64], terms: usize) -> Result<Linear> {
    let solution = system.partial_piv_lu().solve(faer::MatRef::from_column_major_slice(earned, earned.len(), 1));
    if !solution.is_all_finite() {
        return Err(Error::Overflow);
    }
    let by_action = || solution.col_as_slice(0).chunks_exact(terms);
    Ok(Linear {
        coefficients: by_action().flat_map(|action| &action[..terms - 1]).copied().collect(),
        intercepts: by_action().map(|action| action[terms - 1]).collect(),
    })
}
