//! Generalised linear models with an elastic-net penalty.

use super::feasible_start::add_feasible_start;
use super::{GlmModel, NewtonSolver, Problem, QuadraticPenalty, Solution};
use crate::learner::{define_setters, implement_fit};
use crate::loss::Objective;
use crate::rows::{Memory, Rows, Split};
use crate::supervised::least_squares::RowSpace;
use crate::supervised::{LeastSquares, Linear};
use crate::{Error, Limits, Result};

/// The most rows that are rotated into their row space. Beyond this, passes over the wide rows are cheaper.
const MAX_ROTATED_ROWS: usize = 600;
/// The most features for which an unpenalised fit is reduced to the minimum-norm solution.
const MAX_MINIMUM_NORM_FEATURES: usize = 2000;
/// From this many rows per coefficient, sharing passes between strengths saves more than warm starts do.
const MIN_BATCHED_ROWS_PER_COEFFICIENT: usize = 20;
const MIN_WORKING_SET_GROWTH: usize = 50;
const MAX_WORKING_SET_SIZE: usize = 800;

/// A generalised linear model. Minimises the objective's weighted mean loss plus
/// `strength * (l1_ratio * sum(|w|) + (1 - l1_ratio) / 2 * sum(w^2))`. The intercept is not penalised.
///
/// ```
/// use foldwise_core::loss::Loss;
/// use foldwise_core::rows::{Matrix, Memory};
/// use foldwise_core::supervised::glm::Glm;
///
/// let rows = Memory::new(Matrix::row_major(&[0.0, 1.0, 2.0], 3, 1)).with_targets(&[1.0, 3.0, 9.0])?;
/// let model = Glm::new(Loss::Poisson).fit(&rows)?;
/// assert!((model.linear.coefficients[0] - 3f64.ln()).abs() < 1e-8);
/// # Ok::<(), foldwise_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Glm {
    /// Any objective but the pinball loss.
    pub objective: Objective,
    /// The weight of the penalty against the mean loss: finite and at least 0. Default 0.
    pub strength: f64,
    /// From 0 for ridge to 1 for the lasso. Default 0.
    pub l1_ratio: f64,
    /// Whether to fit an intercept. Default true.
    pub intercept: bool,
    /// The stopping criteria.
    pub limits: Limits,
}

define_setters!(Glm {
    with_objective(objective: Objective),
    with_strength(strength: f64),
    with_l1_ratio(l1_ratio: f64),
    with_intercept(intercept: bool),
    with_limits(limits: Limits),
});
implement_fit!(Glm, impl Rows => GlmModel);

impl Glm {
    /// The default settings for an objective, or for a loss under its canonical link.
    pub fn new(objective: impl Into<Objective>) -> Self {
        Self { objective: objective.into(), strength: 0.0, l1_ratio: 0.0, intercept: true, limits: Limits::default() }
    }

    /// Fits all rows, whatever their folds.
    pub fn fit(&self, rows: &impl Rows) -> Result<GlmModel> {
        self.fit_with(|problems| self.solve_batch(rows, problems))
    }

    /// As [`Self::fit`], and faster where there are many features per row.
    pub fn fit_in_memory(&self, rows: &Memory<'_>) -> Result<GlmModel> {
        self.fit_with(|problems| self.solve(rows, problems))
    }

    fn fit_with(&self, solve: impl FnOnce(&[Problem]) -> Result<Vec<Solution>>) -> Result<GlmModel> {
        let problem = Problem { split: Split::train_on_every_fold(), strength: self.strength, warm_start: None };
        let Solution { linear, stop, .. } = solve(&[problem])?.remove(0);
        Ok(GlmModel { objective: self.objective, linear, stop })
    }

    /// Solves many problems together, each with its own split and strength, as [`Self::fit_in_memory`] would.
    pub fn solve(&self, rows: &Memory<'_>, problems: &[Problem]) -> Result<Vec<Solution>> {
        let shape = rows.shape();
        self.with_solver(shape.feature_count(), |solver| solver.validate(shape, problems))?;
        if self.l1_ratio == 0.0 && RowSpace::repays(shape) && shape.row_count <= MAX_ROTATED_ROWS {
            let space = RowSpace::of(rows, self.intercept)?;
            let cold_problems: Vec<Problem> =
                problems.iter().map(|problem| Problem { warm_start: None, ..problem.clone() }).collect();
            let mut solutions = self.solve_paths(&space.rows(), &cold_problems)?;
            for solution in &mut solutions {
                solution.linear = space.restore(&solution.linear);
            }
            return Ok(solutions);
        }
        let coefficient_count = shape.feature_count() * self.objective.output_count();
        if shape.row_count < MIN_BATCHED_ROWS_PER_COEFFICIENT * coefficient_count {
            return self.solve_paths(rows, problems);
        }
        self.solve_batch(rows, problems)
    }

    /// Follows each split's regularisation path from the strongest penalty down, with warm starts. Each batch holds
    /// the next problem of every split.
    fn solve_paths(&self, rows: &Memory<'_>, problems: &[Problem]) -> Result<Vec<Solution>> {
        let mut pending: Vec<usize> = (0..problems.len()).collect();
        pending.sort_by(|&a, &b| problems[b].strength.total_cmp(&problems[a].strength));
        let mut solved: Vec<(usize, Solution)> = Vec::new();
        while !pending.is_empty() {
            let mut batch: Vec<Problem> = Vec::new();
            let add_to_batch = |index: &mut usize| {
                let Problem { split, strength, warm_start } = &problems[*index];
                if batch.iter().any(|other| other.split == *split) {
                    return false;
                }
                let previous = solved.iter().rfind(|(index, _)| problems[*index].split == *split);
                let warm_start = warm_start.as_ref().or(previous.map(|(_, solution)| &solution.linear)).cloned();
                batch.push(Problem { split: split.clone(), strength: *strength, warm_start });
                true
            };
            let indices: Vec<usize> = pending.extract_if(.., add_to_batch).collect();
            let solutions = if self.l1_ratio > 0.0 && batch.iter().all(|problem| problem.strength > 0.0) {
                self.solve_on_working_set(rows, batch)
            } else {
                self.solve_batch(rows, &batch)
            };
            solved.extend(indices.into_iter().zip(solutions?));
        }
        solved.sort_by_key(|(index, _)| *index);
        Ok(solved.into_iter().map(|(_, solution)| solution).collect())
    }

    /// Solves on a copy of a working set of features, and grows the set until no other feature violates the KKT
    /// conditions.
    fn solve_on_working_set(&self, rows: &Memory<'_>, mut problems: Vec<Problem>) -> Result<Vec<Solution>> {
        let feature_count = rows.shape().feature_count();
        let is_active = |&feature: &usize| {
            let warm_starts = problems.iter().flat_map(|problem| &problem.warm_start);
            warm_starts.flat_map(|linear| linear.coefficients.chunks(feature_count)).any(|row| row[feature] != 0.0)
        };
        let mut working_set: Vec<usize> = (0..feature_count).filter(is_active).collect();
        let max_size = MAX_WORKING_SET_SIZE.min(feature_count / 2);
        while working_set.len() <= max_size && feature_count > 2 * MIN_WORKING_SET_GROWTH {
            let subset = rows.block().select_features(&working_set);
            let restrict = |problem: &Problem| Problem {
                warm_start: problem.warm_start.as_ref().map(|linear| linear.select_features(&working_set)),
                ..problem.clone()
            };
            let subproblems: Vec<Problem> = problems.iter().map(restrict).collect();
            let mut solutions = self.solve_batch(&subset.as_memory(), &subproblems)?;
            for (problem, solution) in problems.iter_mut().zip(&mut solutions) {
                solution.linear = expand_features(&solution.linear, &working_set, feature_count);
                problem.warm_start = Some(solution.linear.clone());
            }
            let violators = self.find_kkt_violators(rows, &problems, &working_set)?;
            if violators.is_empty() {
                return Ok(solutions);
            }
            working_set.extend(violators.into_iter().take(working_set.len().max(MIN_WORKING_SET_GROWTH)));
            working_set.sort_unstable();
        }
        self.solve_batch(rows, &problems)
    }

    /// The features outside `working_set` whose gradient at some warm start exceeds the L1 penalty, worst first.
    fn find_kkt_violators(&self, rows: &Memory<'_>, problems: &[Problem], working_set: &[usize]) -> Result<Vec<usize>> {
        let feature_count = rows.shape().feature_count();
        let gradients = self.with_solver(feature_count, |solver| solver.compute_gradients(rows, problems))?;
        let mut violations = vec![0f64; feature_count];
        for (problem, gradient) in problems.iter().zip(gradients) {
            for output_gradient in gradient.chunks(1 + feature_count) {
                for (violation, derivative) in violations.iter_mut().zip(&output_gradient[1..]) {
                    *violation = violation.max(derivative.abs() - self.l1_ratio * problem.strength);
                }
            }
        }
        for &feature in working_set {
            violations[feature] = 0.0;
        }
        let mut violators: Vec<usize> = (0..feature_count).filter(|&feature| violations[feature] > 0.0).collect();
        violators.sort_by(|&a, &b| violations[b].total_cmp(&violations[a]));
        Ok(violators)
    }

    /// Solves all problems in shared passes.
    fn solve_batch(&self, rows: &impl Rows, problems: &[Problem]) -> Result<Vec<Solution>> {
        let feature_count = rows.shape().feature_count();
        let mut solutions = self.with_solver(feature_count, |solver| {
            if !self.objective.needs_positive_raw_predictions() {
                return solver.solve(rows, problems);
            }
            let feasible_problems = problems.iter().map(|problem| add_feasible_start(&solver, rows, problem));
            solver.solve(rows, &feasible_problems.collect::<Result<Vec<_>>>()?)
        })?;
        if feature_count <= MAX_MINIMUM_NORM_FEATURES && problems.iter().any(|problem| problem.strength == 0.0) {
            let unpenalised = solutions.iter_mut().zip(problems).filter(|(_, problem)| problem.strength == 0.0);
            let settings = LeastSquares::default().with_intercept(self.intercept);
            settings.reduce_to_minimum_norm(rows, unpenalised.map(|(solution, _)| &mut solution.linear))?;
        }
        Ok(solutions)
    }

    fn with_solver<T>(&self, feature_count: usize, run: impl FnOnce(NewtonSolver<'_>) -> Result<T>) -> Result<T> {
        let Self { objective, l1_ratio, intercept, limits, .. } = *self;
        Error::unless((0.0..=1.0).contains(&l1_ratio), "l1_ratio", "between 0 and 1", l1_ratio)?;
        let penalty = QuadraticPenalty::weighted(vec![1.0 - l1_ratio; feature_count]);
        let l1_weights = vec![l1_ratio; if l1_ratio > 0.0 { feature_count } else { 0 }];
        run(NewtonSolver { objective, penalty: &penalty, l1_weights: &l1_weights, intercept, limits })
    }
}

/// A model of the features at `indices` as a model of all `feature_count` features.
fn expand_features(linear: &Linear, indices: &[usize], feature_count: usize) -> Linear {
    let mut coefficients = vec![0.0; feature_count * linear.output_count()];
    for (output, expanded) in coefficients.chunks_exact_mut(feature_count).enumerate() {
        for (&feature, &value) in indices.iter().zip(linear.output_coefficients(output)) {
            expanded[feature] = value;
        }
    }
    Linear { coefficients, intercepts: linear.intercepts.clone() }
}
