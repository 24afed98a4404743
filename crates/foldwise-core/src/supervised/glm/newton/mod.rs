//! The Newton solver. Each of its passes serves a whole batch of folds and strengths.

mod batch;
mod cost_model;
mod initialisation;
mod l1_step;
mod lbfgs;
mod preconditioner;
mod two_loop;

use batch::Batch;

use super::{HessianBlocks, Problem, QuadraticPenalty, Solution};
use crate::loss::Objective;
use crate::rows::{Rows, Shape};
use crate::{Error, Limits, Result, pool};

/// Minimises the objective's weighted mean loss plus a problem's `strength` times the penalties.
///
/// Only the gradient is exact. The Hessian preconditions L-BFGS: it is subsampled where there are many rows, shared
/// between folds, and refreshed only once the iterations that it would save have cost as much as it does.
#[derive(Clone, Copy, Debug)]
pub struct NewtonSolver<'a> {
    /// Any objective but the pinball loss.
    pub objective: Objective,
    /// The quadratic penalty at a strength of 1.
    pub penalty: &'a QuadraticPenalty,
    /// Each feature's weight in an L1 penalty, or empty for none.
    pub l1_weights: &'a [f64],
    /// Whether to fit an intercept.
    pub intercept: bool,
    /// The stopping criteria.
    pub limits: Limits,
}

impl<'a> NewtonSolver<'a> {
    /// A solver with an intercept and no L1 penalty.
    pub fn new(objective: Objective, penalty: &'a QuadraticPenalty, limits: Limits) -> Self {
        Self { objective, penalty, l1_weights: &[], intercept: true, limits }
    }

    /// Solves all `problems` together. Reaching the iteration limit is no error: see [`Solution::stop`].
    pub fn solve(&self, rows: &impl Rows, problems: &[Problem]) -> Result<Vec<Solution>> {
        self.solve_with_hessian(rows, problems, None)
    }

    /// As [`Self::solve`]. A `hessian` from similar rows near the solutions saves a pass, if there is an intercept
    /// and no L1 penalty.
    pub fn solve_with_hessian(
        &self,
        rows: &impl Rows,
        problems: &[Problem],
        hessian: Option<&HessianBlocks>,
    ) -> Result<Vec<Solution>> {
        self.validate(rows.shape(), problems)?;
        let hessian = if self.intercept { hessian } else { None };
        let l1_weights = if problems.iter().all(|problem| problem.strength == 0.0) { &[] } else { self.l1_weights };
        pool::install(|| {
            let origin = match hessian {
                Some(hessian) => hessian.origin.clone(),
                None => self.compute_origin(rows)?,
            };
            let batch = Batch::new(NewtonSolver { l1_weights, ..*self }, rows.shape(), &origin, problems);
            let mut states = match hessian {
                Some(hessian) if l1_weights.is_empty() => initialisation::start_with_hessian(&batch, rows, hessian)?,
                _ => initialisation::start_from_subsample(&batch, rows)?,
            };
            batch.minimise(rows, &mut states)?;
            batch.polish(rows, &mut states)?;
            pool::checkpoint()?;
            Ok(states.iter().map(|state| batch.to_solution(state)).collect())
        })
    }

    pub(super) fn validate(&self, shape: Shape, problems: &[Problem]) -> Result<()> {
        self.objective.validate_differentiable("the Newton solver")?;
        let output_count = self.objective.output_count();
        let feature_count = shape.feature_count();
        shape.validate_supervised(output_count)?;
        let penalty_length = self.penalty.diagonal.len();
        if penalty_length != feature_count || ![0, feature_count].contains(&self.l1_weights.len()) {
            return Err(Error::Shape(format!(
                "penalty has {penalty_length} values and l1_weights {}, but X has {feature_count} features",
                self.l1_weights.len()
            )));
        }
        for Problem { strength, warm_start, .. } in problems {
            if let Some(linear) = warm_start
                && !linear.has_shape(output_count, feature_count)
            {
                return Err(Error::Shape(format!(
                    "warm_start has shape ({}, {}); expected ({output_count}, {feature_count})",
                    linear.output_count(),
                    linear.feature_count()
                )));
            }
            Error::unless(strength.is_finite() && *strength >= 0.0, "strength", "finite and at least 0", strength)?;
        }
        Ok(())
    }

    /// The gradient of each problem's smooth part at its warm start, which it must have. Its terms are as in
    /// [`HessianBlocks`].
    pub fn compute_gradients(&self, rows: &impl Rows, problems: &[Problem]) -> Result<Vec<Vec<f64>>> {
        let origin = self.compute_origin(rows)?;
        let batch = Batch::new(*self, rows.shape(), &origin, problems);
        let warm_starts = problems.iter().flat_map(|problem| &problem.warm_start);
        let points: Vec<_> = warm_starts.map(|linear| batch.to_point(linear)).collect();
        let evaluations = batch.evaluate(rows, &Vec::from_iter(0..problems.len()), &points)?;
        if !evaluations.iter().flat_map(|evaluation| &evaluation.gradient).all(|value| value.is_finite()) {
            return Err(rows.explain_not_finite());
        }
        Ok(evaluations.into_iter().map(|evaluation| evaluation.gradient).collect())
    }

    /// The shift of each dense feature. Only an intercept can absorb one.
    fn compute_origin(&self, rows: &impl Rows) -> Result<Vec<f64>> {
        let mut origin = rows.origin()?.dense;
        if !self.intercept {
            origin.fill(0.0);
        }
        Ok(origin)
    }
}
