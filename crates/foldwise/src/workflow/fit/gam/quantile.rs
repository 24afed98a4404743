//! The bandwidth under which a GAM minimises the pinball loss.

use foldwise_core::Limits;
use foldwise_core::kernels::dot;
use foldwise_core::loss::Objective;
use foldwise_core::rows::Rows;
use foldwise_core::stats::compute_weighted_quantile;
use foldwise_core::supervised::glm::{NewtonSolver, Problem, QuadraticPenalty, Solution};

use super::{GamCoefficients, GamSpec};
use crate::Result;
use crate::data::add_offsets;
use crate::model::apply_inverse_link;
use crate::workflow::fit::validation::TrainingData;

/// The bandwidth is this multiple of the residuals' scale, times the cube root of the parameters per row. That rate
/// balances the smoothing's bias against the variance of the Hessian.
const BANDWIDTH_FACTOR: f64 = 0.5;
const MAX_RATE: f64 = 0.4;
const BASE_PARAMETER_COUNT: usize = 20;
/// The ratio of a normal distribution's standard deviation to its median absolute deviation.
const NORMAL_MAD_FACTOR: f64 = 1.4826;
const CONTINUATION_STEP_COUNT: usize = 6;
const CONTINUATION_RATIO: f64 = 0.25;
const CONTINUATION_LIMITS: Limits = Limits { max_iterations: 60, tolerance: 1e-10 };

/// `objective`, smoothed by a bandwidth that suits the residuals of `raw_predictions`.
pub fn smooth_objective(objective: Objective, data: &TrainingData<'_>, raw_predictions: &[f64]) -> Objective {
    let predictions = apply_inverse_link(objective, raw_predictions);
    let residuals: Vec<f64> =
        data.targets().iter().zip(predictions).map(|(target, prediction)| target - prediction).collect();
    let median = compute_weighted_quantile(&residuals, &[], 0.5);
    let deviations: Vec<f64> = residuals.iter().map(|residual| (residual - median).abs()).collect();
    let compute_mean_magnitude =
        |values: &[f64]| values.iter().map(|value| value.abs()).sum::<f64>() / values.len() as f64;
    // Tied targets can make the median deviation 0, and an exact fit the mean one too.
    let scale = (NORMAL_MAD_FACTOR * compute_weighted_quantile(&deviations, &[], 0.5))
        .max(0.25 * compute_mean_magnitude(&deviations))
        .max(1e-9 * compute_mean_magnitude(data.targets()));
    let parameter_count = BASE_PARAMETER_COUNT + 2 * data.variables().len();
    let rate = (parameter_count as f64 / data.row_count() as f64).cbrt().min(MAX_RATE);
    objective.with_bandwidth((BANDWIDTH_FACTOR * rate * scale).max(1e-300))
}

/// The weighted means of the rows' squared gradients and of their Hessians.
pub fn compute_mean_derivatives(objective: Objective, data: &TrainingData<'_>, raw_predictions: &[f64]) -> [f64; 2] {
    let mut gradients = vec![0.0_f64; data.row_count()];
    let mut hessians = gradients.clone();
    objective.compute_gradients_and_hessians(raw_predictions, data.targets(), &mut gradients, &mut hessians);
    let squares: Vec<f64> = gradients.iter().map(|gradient| gradient * gradient).collect();
    [squares, hessians]
        .map(|values| (dot(&values, &data.sample.metadata.weights) / data.row_count() as f64).max(1e-300))
}

/// Fits the bandwidth and the intercept to the current `raw_predictions`. The pinball loss is no likelihood, so the
/// dispersion is the one under which the posterior covariance equals the sandwich estimate.
pub fn adapt_bandwidth(
    spec: &mut GamSpec,
    coefficients: &mut GamCoefficients,
    data: &TrainingData<'_>,
    raw_predictions: &[f64],
) {
    let step = spec.objective.compute_line_search_step(raw_predictions, data.targets(), &data.sample.metadata.weights);
    coefficients.intercepts[0] += step;
    let raw_predictions = add_offsets(vec![step; data.row_count()], raw_predictions);
    spec.objective = smooth_objective(spec.objective, data, &raw_predictions);
    if spec.has_tuned_terms {
        let [gradient_variance, hessian] = compute_mean_derivatives(spec.objective, data, &raw_predictions);
        spec.dispersion = gradient_variance / hessian;
    }
}

/// Moves unpenalised `solutions` of a smoothed pinball loss to the minimisers of the pinball loss itself, by
/// continuation in the bandwidth.
pub fn remove_smoothing(
    spec: &GamSpec,
    rows: &impl Rows,
    problems: &[Problem],
    solutions: &mut [Solution],
) -> Result<()> {
    let Some(mut bandwidth) = spec.objective.bandwidth() else { return Ok(()) };
    let penalty = QuadraticPenalty::ridge(rows.shape().feature_count());
    for _ in 0..CONTINUATION_STEP_COUNT {
        bandwidth *= CONTINUATION_RATIO;
        let restart = |(problem, solution): (&Problem, &Solution)| Problem {
            warm_start: Some(solution.linear.clone()),
            ..problem.clone()
        };
        let problems: Vec<Problem> = problems.iter().zip(&*solutions).map(restart).collect();
        let solver = NewtonSolver::new(spec.objective.with_bandwidth(bandwidth), &penalty, CONTINUATION_LIMITS);
        for (solution, sharper) in solutions.iter_mut().zip(solver.solve(rows, &problems)?) {
            solution.linear = sharper.linear;
        }
    }
    Ok(())
}
