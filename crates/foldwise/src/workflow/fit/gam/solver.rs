//! Fits one spec under any penalty, for many splits and strengths at once.

use foldwise_core::loss::Objective;
use foldwise_core::rows::{FoldMoments, Moments, Rows};
use foldwise_core::supervised::glm::{HessianBlocks, LossSum, NewtonSolver, Problem, QuadraticPenalty, Solution};
use foldwise_core::supervised::{Linear, elastic_net_path, fit_ridge_from_moments};
use foldwise_core::{Limits, Result, Stop, pool};
use rayon::prelude::*;

use super::GamSpec;
use crate::workflow::fit::options::PenaltyName;

/// Precise enough to compare candidates.
pub const SEARCH_LIMITS: Limits = Limits { max_iterations: 200, tolerance: 1e-6 };

/// With more features, a Cholesky factorisation per strength costs more than the Newton solver's passes.
const MAX_FACTORISED_FEATURES: usize = 1000;
/// The same where a Hessian is at hand and there are over [`LARGE_ROW_COUNT`] rows.
const MAX_FACTORISED_FEATURES_WITH_HESSIAN: usize = 150;
const LARGE_ROW_COUNT: usize = 20_000;

/// Solves problems on one set of rows. Least squares takes one pass for all of them.
pub struct GamSolver<'a, R> {
    rows: &'a R,
    objective: Objective,
    l1_ratio: f64,
    /// Each coefficient's multiplier inside the penalty.
    penalty_scales: Vec<f64>,
    moments: Option<FoldMoments>,
    hessian: Option<&'a HessianBlocks>,
}

impl<'a, R: Rows> GamSolver<'a, R> {
    /// The rows' folds are below `fold_count`. `hessian` is one from near the solutions, to precondition with.
    pub fn new(
        rows: &'a R,
        fold_count: usize,
        spec: &GamSpec,
        penalty: PenaltyName,
        hessian: Option<&'a HessianBlocks>,
    ) -> Result<Self> {
        let l1_ratio = penalty.l1_ratio();
        let mut penalty_scales: Vec<f64> = spec.compute_l2_weights().into_iter().map(f64::sqrt).collect();
        if l1_ratio > 0.0 {
            // Normalising lets one grid of strengths serve tuned and untuned specs.
            let min_scale = penalty_scales.iter().copied().fold(f64::INFINITY, f64::min);
            for scale in &mut penalty_scales {
                *scale /= min_scale;
            }
        }
        // Moments take a dense matrix per fold and thread, where Newton passes take almost no memory.
        let prefers_passes = hessian.is_some() && rows.shape().row_count > LARGE_ROW_COUNT;
        let max_features = if prefers_passes { MAX_FACTORISED_FEATURES_WITH_HESSIAN } else { MAX_FACTORISED_FEATURES };
        let is_wide_ridge = penalty_scales.len() > max_features && penalty == PenaltyName::Ridge;
        let uses_moments = spec.objective.is_least_squares() && !is_wide_ridge;
        let moments = uses_moments.then(|| FoldMoments::from_rows(rows, fold_count)).transpose()?;
        Ok(Self { rows, objective: spec.objective, l1_ratio, penalty_scales, moments, hessian })
    }

    pub fn solve(&self, problems: &[Problem], limits: Limits) -> Result<Vec<Solution>> {
        let Some(moments) = &self.moments else { return self.solve_by_newton(problems, limits) };
        let paths: Vec<&[Problem]> = problems.chunk_by(|a, b| a.split == b.split).collect();
        let solutions = paths.into_par_iter().map(|path| self.solve_from_moments(moments, path));
        Ok(solutions.collect::<Result<Vec<_>>>()?.concat())
    }

    fn solve_by_newton(&self, problems: &[Problem], limits: Limits) -> Result<Vec<Solution>> {
        let l2_weights = self.penalty_scales.iter().map(|scale| (1.0 - self.l1_ratio) * scale * scale).collect();
        let penalty = QuadraticPenalty::weighted(l2_weights);
        let l1_weights: Vec<f64> = match self.l1_ratio {
            0.0 => Vec::new(),
            l1_ratio => self.penalty_scales.iter().map(|scale| l1_ratio * scale).collect(),
        };
        let solver = NewtonSolver { l1_weights: &l1_weights, ..NewtonSolver::new(self.objective, &penalty, limits) };
        solver.solve_with_hessian(self.rows, problems, self.hessian)
    }

    /// `problems` share one split.
    fn solve_from_moments(&self, moments: &FoldMoments, problems: &[Problem]) -> Result<Vec<Solution>> {
        let train = moments.merge_folds(&problems[0].split.train);
        let held_out = moments.merge_folds(&problems[0].split.held_out);
        let make_solution = |linear: Linear, stop: Stop| {
            let sum_losses = |rows: &Moments| LossSum {
                loss: 0.5 * rows.compute_squared_error(0, &linear.coefficients, linear.intercepts[0]),
                weight: rows.total_weight(),
            };
            Solution { train: sum_losses(&train), held_out: sum_losses(&held_out), linear, stop }
        };
        let strengths: Vec<f64> = problems.iter().map(|problem| problem.strength).collect();
        if self.l1_ratio > 0.0 {
            let path = elastic_net_path(&train, self.l1_ratio, &strengths, &self.penalty_scales, None)?;
            return Ok(path.into_iter().map(|model| make_solution(model.linear, model.stop)).collect());
        }
        let fit_ridge = |strength: f64| {
            pool::checkpoint()?;
            let weights: Vec<f64> =
                self.penalty_scales.iter().map(|scale| strength * train.total_weight() * scale * scale).collect();
            Ok(make_solution(fit_ridge_from_moments(&train, &weights)?, Stop::Converged { steps: 1 }))
        };
        strengths.into_iter().map(fit_ridge).collect()
    }
}
