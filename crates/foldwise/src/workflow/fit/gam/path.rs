//! The regularization path of one spec, and the choice of a point on it.

use foldwise_core::rows::Rows;
use foldwise_core::supervised::Linear;
use foldwise_core::supervised::glm::{HessianBlocks, Problem, Solution};

use super::GamSpec;
use super::solver::{GamSolver, SEARCH_LIMITS};
use crate::Result;
use crate::workflow::fit::options::PenaltyName;
use crate::workflow::fit::validation::{CandidateScore, CvPlan, PathSummary, SelectionCriterion, pool_losses};

/// The path ends once a whole batch validates this many times worse than the best so far.
const STOPPING_RATIO: f64 = 1.02;

/// The solution of every split of a [`CvPlan`] at one strength.
#[derive(Clone)]
pub struct PathPoint {
    pub strength: f64,
    pub solutions: Vec<Solution>,
}

impl PathPoint {
    fn fold_fits(&self) -> &[Solution] {
        &self.solutions[..self.solutions.len() - 1]
    }

    /// The fit to all training rows.
    pub fn full_fit(&self) -> &Solution {
        &self.solutions[self.solutions.len() - 1]
    }

    fn compute_validation_loss(&self) -> f64 {
        pool_losses(self.fold_fits().iter().map(|solution| solution.held_out))
    }
}

/// A path, and the point on it that a criterion selected.
pub struct RegularizationPath {
    pub points: Vec<PathPoint>,
    pub selected_index: usize,
}

impl RegularizationPath {
    pub fn selected(&self) -> &PathPoint {
        &self.points[self.selected_index]
    }

    pub fn summarise(&self) -> Vec<PathSummary> {
        let summarise_point = |(index, point): (usize, &PathPoint)| PathSummary {
            strength: point.strength,
            training_loss: pool_losses(point.fold_fits().iter().map(|solution| solution.train)),
            validation_loss: point.compute_validation_loss(),
            is_selected: index == self.selected_index,
        };
        self.points.iter().enumerate().map(summarise_point).collect()
    }
}

/// The strength that matches `strength` on `row_ratio` times as many rows. An L2 penalty is a prior, so it is
/// constant against the summed loss.
pub fn rescale_strength(strength: f64, row_ratio: f64, penalty: PenaltyName) -> f64 {
    if penalty.l1_ratio() == 0.0 { strength / row_ratio } else { strength }
}

/// One spec on one set of rows, under one plan.
pub struct PathFitter<'a, R> {
    pub rows: &'a R,
    pub solver: &'a GamSolver<'a, R>,
    pub spec: &'a GamSpec,
    pub plan: &'a CvPlan,
    pub penalty: PenaltyName,
}

impl<R: Rows> PathFitter<'_, R> {
    /// Fits every split at each of the descending `strengths`, `batch_size` at a time. It stops early once the
    /// validation loss rises, since the weakest penalties cost the most.
    pub fn fit_regularization_path(
        &self,
        strengths: &[f64],
        batch_size: usize,
        warm_start: Option<&Linear>,
    ) -> Result<Vec<PathPoint>> {
        let mut points: Vec<PathPoint> = Vec::new();
        for batch in strengths.chunks(batch_size) {
            let mut problems = Vec::new();
            for (index, (split, &fraction)) in self.plan.splits.iter().zip(&self.plan.training_fractions).enumerate() {
                let warm_start = points.last().map(|point| &point.solutions[index].linear).or(warm_start);
                problems.extend(batch.iter().map(|&strength| Problem {
                    split: split.clone(),
                    strength: rescale_strength(strength, fraction, self.penalty),
                    warm_start: warm_start.cloned(),
                }));
            }
            let solutions = self.solver.solve(&problems, SEARCH_LIMITS)?;
            let best_loss = points.iter().map(PathPoint::compute_validation_loss).fold(f64::INFINITY, f64::min);
            points.extend(batch.iter().enumerate().map(|(index, &strength)| PathPoint {
                strength,
                solutions: solutions.iter().skip(index).step_by(batch.len()).cloned().collect(),
            }));
            let is_worse = |point: &PathPoint| point.compute_validation_loss() > STOPPING_RATIO * best_loss;
            if points[points.len() - batch.len()..].iter().all(is_worse) {
                break;
            }
        }
        Ok(points)
    }

    /// Selects one of `points` by the spec's own loss.
    pub fn select_point(&self, points: Vec<PathPoint>, criterion: SelectionCriterion) -> Result<RegularizationPath> {
        let score_point = |point: &PathPoint| {
            Ok(CandidateScore {
                validation_loss: point.compute_validation_loss(),
                fold_losses: point.fold_fits().iter().map(|fit| fit.held_out.loss / fit.held_out.weight).collect(),
                full_fit_loss: point.full_fit().train.loss / point.full_fit().train.weight,
                parameter_count: if criterion.needs_parameter_count() { self.compute_edf(point, None)? } else { 0.0 },
                selection_bias: 0.0,
                required_gain: 0.0,
            })
        };
        let scores = points.iter().map(score_point).collect::<Result<Vec<_>>>()?;
        Ok(RegularizationPath { selected_index: criterion.select_strength(&scores), points })
    }

    /// The effective degrees of freedom of the full fit. `hessian` is computed if it is not given.
    pub fn compute_edf(&self, point: &PathPoint, hessian: Option<&HessianBlocks>) -> Result<f64> {
        let linear = &point.full_fit().linear;
        if self.penalty.l1_ratio() > 0.0 {
            let nonzero_count = linear.coefficients.iter().filter(|&&coefficient| coefficient != 0.0).count();
            return Ok((linear.output_count() + nonzero_count) as f64);
        }
        let hessian = match hessian {
            Some(hessian) => hessian,
            None => &HessianBlocks::compute(self.rows, self.spec.objective, linear, self.plan.training_folds())?,
        };
        // With no penalty, a small jitter measures the rank.
        let get_penalty = |weight: f64| match point.strength {
            0.0 => 1e-8 * hessian.matrices[0][(0, 0)],
            strength => strength * hessian.total_weight * weight,
        };
        Ok(hessian.compute_edf(&self.spec.compute_l2_weights().into_iter().map(get_penalty).collect::<Vec<_>>()))
    }
}
