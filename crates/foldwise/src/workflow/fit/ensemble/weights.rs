//! The weights of a blend, fitted to its members' validation predictions.

use foldwise_core::kernels::{add_scaled, dot};

use super::data::{EnsembleData, to_output_major};
use crate::data::add_offsets;

const MAX_NEWTON_STEPS: usize = 6;
const MAX_STEP_HALVINGS: usize = 6;
const COORDINATE_SWEEP_COUNT: usize = 400;
/// The step in a weight by which the Hessian is differenced.
const DIFFERENCE_STEP: f64 = 1e-3;
/// The precision of the prior on a weight's distance from the mean weight.
const SPREAD_PRECISION: f64 = 12.0;
/// The precision of the prior on the sum's distance from 1. For classes, that sum is the inverse temperature.
const CLASS_SUM_PRECISION: f64 = 25.0;
const REGRESSION_SUM_PRECISION: f64 = 1000.0;
/// A smaller gain, in nats, ends the iteration.
const TOLERANCE: f64 = 0.02;

/// `raw prediction = constant + sum(weight * (member - constant))`, with weights of at least 0.
#[derive(Clone)]
pub struct BlendWeights {
    pub weights: Vec<f64>,
    /// The mean validation loss, under the smooth objective.
    pub loss: f64,
}

struct BlendProblem<'a> {
    data: &'a EnsembleData,
    /// Output-major, as are the next two.
    constant: Vec<f64>,
    /// Each member's raw predictions minus the constant.
    deviations: Vec<Vec<f64>>,
    /// The same times the rows' normalised weights.
    weighted_deviations: Vec<Vec<f64>>,
    row_weights: Vec<f64>,
}

impl BlendProblem<'_> {
    /// The mean loss, and its gradient by the weights.
    fn evaluate(&self, weights: &[f64]) -> (f64, Vec<f64>) {
        let mut values = self.constant.clone();
        for (deviations, &weight) in self.deviations.iter().zip(weights) {
            add_scaled(&mut values, weight, deviations);
        }
        let mut losses = vec![0.0; self.row_weights.len()];
        self.data.smooth_objective.compute_losses_and_gradients(
            &mut values,
            &self.data.validation.targets,
            &mut losses,
        );
        (dot(&losses, &self.row_weights), self.weighted_deviations.iter().map(|member| dot(member, &values)).collect())
    }
}

/// Minimises the validation loss plus weak priors, by projected Newton steps. `members` are row-major raw predictions.
pub fn fit_blend_weights(data: &EnsembleData, members: &[&[f64]]) -> BlendWeights {
    let row_count = data.validation.rows.len();
    let total_weight: f64 = data.validation.weights.iter().sum();
    let row_weights: Vec<f64> = data.validation.weights.iter().map(|weight| weight / total_weight).collect();
    let constant: Vec<f64> = data.constant.iter().flat_map(|&value| std::iter::repeat_n(value, row_count)).collect();
    let constant = add_offsets(constant, &data.validation.offsets);
    let to_deviations = |member: &&[f64]| {
        let mut deviations = to_output_major(member, data.output_count());
        add_scaled(&mut deviations, -1.0, &constant);
        deviations
    };
    let deviations: Vec<Vec<f64>> = members.iter().map(to_deviations).collect();
    let apply_weights = |values: &Vec<f64>| values.iter().zip(row_weights.iter().cycle()).map(|(a, b)| a * b).collect();
    let weighted_deviations = deviations.iter().map(apply_weights).collect();
    let problem = BlendProblem { data, constant, deviations, weighted_deviations, row_weights };

    let count = members.len();
    let mut weights = vec![1.0 / count as f64; count];
    let (mut loss, mut gradient) = problem.evaluate(&weights);
    let is_log_loss = data.objective.class_count().is_some();
    let sum_precision = if is_log_loss { CLASS_SUM_PRECISION } else { REGRESSION_SUM_PRECISION };
    let get_prior_hessian =
        |i: usize, j: usize| SPREAD_PRECISION * (f64::from(i == j) - 1.0 / count as f64) + sum_precision;
    let compute_prior_gradient = |weights: &[f64], i: usize| -> f64 {
        (0..count).map(|j| get_prior_hessian(i, j) * (weights[j] - 1.0 / count as f64)).sum()
    };
    let compute_prior = |weights: &[f64]| -> f64 {
        (0..count).map(|i| 0.5 * (weights[i] - 1.0 / count as f64) * compute_prior_gradient(weights, i)).sum()
    };
    for _ in 0..MAX_NEWTON_STEPS {
        let nats_per_loss = row_count as f64 * if is_log_loss { 1.0 } else { 0.5 / loss.max(f64::MIN_POSITIVE) };
        let compute_hessian_row = |i: usize| -> Vec<f64> {
            let mut shifted = weights.clone();
            shifted[i] += DIFFERENCE_STEP;
            let shifted_gradient = problem.evaluate(&shifted).1;
            let get_entry = |j: usize| nats_per_loss * (shifted_gradient[j] - gradient[j]) / DIFFERENCE_STEP;
            (0..count).map(|j| get_entry(j) + get_prior_hessian(i, j)).collect()
        };
        let hessian: Vec<Vec<f64>> = (0..count).map(compute_hessian_row).collect();
        let total_gradient: Vec<f64> =
            (0..count).map(|i| nats_per_loss * gradient[i] + compute_prior_gradient(&weights, i)).collect();
        let step = solve_bounded_step(&hessian, &total_gradient, &weights);
        let try_step = |halving_count: usize| {
            let mut trial = weights.clone();
            add_scaled(&mut trial, 0.5_f64.powi(halving_count as i32), &step);
            let (trial_loss, trial_gradient) = problem.evaluate(&trial);
            let gain = nats_per_loss * (loss - trial_loss) + compute_prior(&weights) - compute_prior(&trial);
            (gain >= 0.0).then_some((trial, trial_loss, trial_gradient, gain))
        };
        let Some(accepted) = (0..MAX_STEP_HALVINGS).find_map(try_step) else { break };
        let gain;
        (weights, loss, gradient, gain) = accepted;
        if gain < TOLERANCE {
            break;
        }
    }
    BlendWeights { weights, loss }
}

/// The step that minimises a quadratic model and keeps `weights + step` at 0 or above. Members are highly correlated,
/// so it also descends along transfers between two weights.
fn solve_bounded_step(hessian: &[Vec<f64>], gradient: &[f64], weights: &[f64]) -> Vec<f64> {
    let count = weights.len();
    let mut step = vec![0.0; count];
    for _ in 0..COORDINATE_SWEEP_COUNT {
        for (i, j) in (0..count).flat_map(|i| (i..count).map(move |j| (i, j))) {
            let get_slope = |index: usize| gradient[index] + dot(&hessian[index], &step);
            let (slope, curvature, max_change) = match i == j {
                true => (get_slope(i), hessian[i][i], f64::INFINITY),
                false => (
                    get_slope(i) - get_slope(j),
                    hessian[i][i] + hessian[j][j] - hessian[i][j] - hessian[j][i],
                    weights[j] + step[j],
                ),
            };
            if curvature > 0.0 {
                let change = (-slope / curvature).min(max_change).max(-weights[i] - step[i]);
                step[i] += change;
                step[j] -= if i == j { 0.0 } else { change };
            }
        }
    }
    step
}
