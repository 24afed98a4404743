//! The initial point and Hessian of each problem in a batch.

use rayon::prelude::*;

use super::NewtonSolver;
use super::batch::Batch;
use super::lbfgs::LbfgsState;
use super::preconditioner::Preconditioner;
use crate::rows::{Block, Memory, Rows, Split};
use crate::supervised::glm::{HessianBlocks, HessianForm, Problem};
use crate::{Limits, Result};

/// The rows from which the constant model is estimated, and the fewest that are worth a preliminary fit.
const MIN_SAMPLE_SIZE: usize = 1024;
const SUBSAMPLE_LIMITS: Limits = Limits { max_iterations: 30, tolerance: 1e-4 };

/// Starts each problem from its warm start, or else from the best constant of `sample`.
fn start_from_constant(batch: &Batch<'_>, sample: Block<'_>) -> Result<Vec<LbfgsState>> {
    let objective = batch.solver.objective;
    objective.validate_targets(sample.targets)?;
    let mut constant = vec![0.0; batch.term_count() * objective.output_count()];
    if batch.solver.intercept {
        for (term, intercept) in constant.iter_mut().step_by(batch.term_count()).zip(objective.compute_constant(sample))
        {
            *term = intercept;
        }
    }
    let create_state = |problem: &Problem| {
        let point = problem.warm_start.as_ref().map_or_else(|| constant.clone(), |linear| batch.to_point(linear));
        batch.create_state(problem, point)
    };
    Ok(batch.problems.iter().map(create_state).collect())
}

/// As [`start_from_constant`], preconditioned by a known Hessian.
pub(super) fn start_with_hessian(
    batch: &Batch<'_>,
    rows: &impl Rows,
    hessian: &HessianBlocks,
) -> Result<Vec<LbfgsState>> {
    let mut states = start_from_constant(batch, rows.sample(MIN_SAMPLE_SIZE)?.block())?;
    let groups = batch.group_by_strength((0..states.len()).collect());
    let form = if hessian.matrices.len() == 1 { HessianForm::Full } else { HessianForm::BlockDiagonal };
    let preconditioners = groups.par_iter().map(|group| {
        let strength = batch.problems[group[0]].strength;
        Preconditioner::new(&batch.solver, form, &hessian.matrices, hessian.total_weight, strength)
    });
    batch.assign_preconditioners(preconditioners.collect(), &groups, &mut states);
    Ok(states)
}

/// As [`start_from_constant`] or, where there are many rows, from the solution and Hessian of a subsample.
pub(super) fn start_from_subsample(batch: &Batch<'_>, rows: &impl Rows) -> Result<Vec<LbfgsState>> {
    let row_count = batch.shape.row_count;
    let sample_size = (row_count / 32).min(1 << 16).max(150 * batch.term_count()).min(row_count / 10);
    let is_worthwhile = sample_size >= (40 * batch.term_count()).max(MIN_SAMPLE_SIZE);
    let sample = rows.sample(if is_worthwhile { sample_size } else { MIN_SAMPLE_SIZE })?;
    let states = start_from_constant(batch, sample.block())?;
    if !is_worthwhile {
        return Ok(states);
    }
    // An invalid value in the sample is also in the rows, where the first pass reports it with its row index.
    Ok(fit_subsample(batch, &sample.as_memory(), &states).unwrap_or(states))
}

fn fit_subsample(batch: &Batch<'_>, sample: &Memory<'_>, states: &[LbfgsState]) -> Result<Vec<LbfgsState>> {
    let groups = batch.group_by_strength((0..states.len()).collect());
    let mut points: Vec<Vec<f64>> = states.iter().map(|state| state.point.clone()).collect();
    for group in groups.iter().filter(|group| batch.problems[group[0]].warm_start.is_none()).rev() {
        let solution = solve_group(batch, sample, group, std::mem::take(&mut points[group[0]]))?;
        // This also warm-starts the weaker strengths, which are solved next.
        let max_strength = batch.problems[group[group.len() - 1]].strength;
        for (problem, point) in batch.problems.iter().zip(&mut points) {
            if problem.warm_start.is_none() && problem.strength <= max_strength {
                point.clone_from(&solution);
            }
        }
    }
    let mut states: Vec<LbfgsState> =
        batch.problems.iter().zip(points).map(|(problem, point)| batch.create_state(problem, point)).collect();
    batch.refresh_hessians(sample, batch.cost_model.choose_form(0), &groups, &mut states)?;
    for state in &mut states {
        state.discard_degenerate_preconditioner();
    }
    Ok(states)
}

/// The approximate solution on `sample` at the strength of the first problem in `group`, over all its training folds.
fn solve_group(batch: &Batch<'_>, sample: &Memory<'_>, group: &[usize], initial_point: Vec<f64>) -> Result<Vec<f64>> {
    let strength = batch.problems[group[0]].strength;
    // A ridge worth about one row keeps the solution finite where the sample is separable and the rows are not.
    let mut penalty = batch.solver.penalty.scaled(strength);
    let ridge = 0.05 / sample.shape().row_count as f64;
    for (weight, square) in penalty.diagonal.iter_mut().zip(estimate_max_squares(sample.block(), batch.origin)) {
        *weight += ridge * square;
    }
    let l1_weights: Vec<f64> = batch.solver.l1_weights.iter().map(|weight| strength * weight).collect();
    let solver = NewtonSolver { penalty: &penalty, l1_weights: &l1_weights, limits: SUBSAMPLE_LIMITS, ..batch.solver };
    let split = Split { train: batch.collect_training_folds(group), held_out: Vec::new() };
    let problems = [Problem { split, strength: 1.0, warm_start: None }];
    let sample_batch = Batch::new(solver, sample.shape(), batch.origin, &problems);
    let mut states = [sample_batch.create_state(&problems[0], initial_point)];
    sample_batch.minimise(sample, &mut states)?;
    Ok(states[0].compute_final_point())
}

/// Each dense feature's largest squared distance from `origin` in the first rows, and 1 for each sparse feature.
fn estimate_max_squares(block: Block<'_>, origin: &[f64]) -> Vec<f64> {
    let find_max_square = |(feature, shift): (usize, &f64)| {
        (0..block.row_count().min(256)).map(|row| (block.x.get(row, feature) - shift).powi(2)).fold(0.0, f64::max)
    };
    let mut squares: Vec<f64> = origin.iter().enumerate().map(find_max_square).collect();
    squares.resize(block.x.feature_count(), 1.0);
    squares
}
