//! Empirical-Bayes smoothing parameters: prior variances that maximise the Laplace-approximate marginal likelihood.

use faer::Mat;
use rayon::prelude::*;

use super::{HessianBlocks, NewtonSolver, Problem, QuadraticPenalty};
use crate::kernels::{add_scaled, dot};
use crate::loss::Objective;
use crate::rows::{Rows, Split};
use crate::supervised::Linear;
use crate::{Limits, Result, pool};

/// The variance of the log scales under a hyperprior.
const HYPERPRIOR_VARIANCE: f64 = 1.75 * 1.75;
/// Added to the Fisher information of weakly determined scales, whose steps overshoot where features are correlated.
const DAMPING: f64 = 0.3;
const MAX_LOG_SCALE_STEP: f64 = 3.0;
/// A scale's floor as a fraction of a coefficient's sampling variance, from which it can still recover.
const MIN_RELATIVE_SCALE: f64 = 1e-4;
const MODE_LIMITS: Limits = Limits { max_iterations: 50, tolerance: 1e-5 };

/// Consecutive features whose coefficients have independent normal priors with mean 0. A feature's prior variance is
/// the sum of two variance components, such as a rough and a smooth one: `scales[c] * base_variances[feature][c]`.
#[derive(Clone, Debug)]
pub struct PriorGroup {
    /// Each feature's two variance components at scales of 1.
    pub base_variances: Vec<[f64; 2]>,
    /// The multipliers that tuning changes. One that starts at 0 stays 0.
    pub scales: [f64; 2],
    /// Groups with the same index share a log-normal hyperprior, which shrinks their scales towards each other.
    pub hyperprior_index: usize,
}

impl PriorGroup {
    /// The prior variance of a feature with these `base_variances`.
    pub fn compute_variance(&self, base_variances: [f64; 2]) -> f64 {
        self.scales[0] * base_variances[0] + self.scales[1] * base_variances[1]
    }

    /// The penalty on the summed loss that is equivalent to the priors of `groups`.
    pub fn compute_penalty(groups: &[Self], dispersion: f64) -> QuadraticPenalty {
        let variances =
            groups.iter().flat_map(|group| group.base_variances.iter().map(|&base| group.compute_variance(base)));
        QuadraticPenalty::weighted(variances.map(|variance| dispersion / variance).collect())
    }
}

/// Tunes the scales of [`PriorGroup`]s that cover all features in order, by Fisher scoring on a quadratic
/// approximation of the loss. The rows' weights should average 1.
#[derive(Clone, Copy, Debug)]
pub struct MarginalLikelihoodTuner {
    /// The loss and the link.
    pub objective: Objective,
    /// The number of Fisher-scoring updates, all of which use the Hessian at the warm start.
    pub update_count: usize,
}

/// The result of [`MarginalLikelihoodTuner::tune`].
#[derive(Clone, Debug)]
pub struct TuningResult {
    /// The posterior mode under the initial scales.
    pub linear: Linear,
    /// The estimated dispersion. For classes and quantiles it is the one given.
    pub dispersion: f64,
    /// The effective number of scales that were estimated, each of which adds optimism to the training loss.
    pub effective_scale_count: f64,
    /// The Hessian at the warm start.
    pub hessian: HessianBlocks,
}

impl MarginalLikelihoodTuner {
    /// Updates the scales of `groups` on the rows of `folds`, from `warm_start` and an initial `dispersion`.
    pub fn tune(
        &self,
        rows: &impl Rows,
        folds: &[u16],
        groups: &mut [PriorGroup],
        warm_start: Linear,
        dispersion: f64,
    ) -> Result<TuningResult> {
        let hessian = HessianBlocks::compute(rows, self.objective, &warm_start, folds)?;
        let penalty = PriorGroup::compute_penalty(groups, dispersion);
        let solver = NewtonSolver::new(self.objective, &penalty, MODE_LIMITS);
        let split = Split { train: folds.to_vec(), held_out: Vec::new() };
        let problem = Problem { split, strength: hessian.total_weight.recip(), warm_start: Some(warm_start) };
        let mode = solver.solve_with_hessian(rows, &[problem], Some(&hessian))?.remove(0);
        let approximation = QuadraticLoss::new(&hessian, &mode.linear, &penalty, mode.train.loss);
        let min_dispersion = 1e-10 * dispersion;
        let mut dispersion = dispersion;
        let mut effective_scale_count = 0.0;
        for _ in 0..self.update_count {
            pool::checkpoint()?;
            let posterior = approximation.compute_posterior(&PriorGroup::compute_penalty(groups, dispersion).diagonal);
            // Poisson counts get an estimate too (quasi-likelihood), or overdispersion would be fitted as signal.
            if self.objective.variance_power().is_some() {
                let residual_edf = hessian.total_weight - 1.0 - posterior.edf.iter().sum::<f64>();
                let estimate = 2.0 * posterior.loss / residual_edf.max(1.0);
                // An exact fit would make the dispersion, and so every penalty, 0.
                dispersion = estimate.max(1e-3 * dispersion).max(min_dispersion);
            }
            let intercept_information = hessian.matrices[0][(0, 0)] / dispersion;
            effective_scale_count = update_scales(groups, &posterior, MIN_RELATIVE_SCALE / intercept_information);
        }
        Ok(TuningResult { linear: mode.linear, dispersion, effective_scale_count, hessian })
    }
}

/// The second-order expansion of the summed loss about a posterior mode.
struct QuadraticLoss<'a> {
    hessian: &'a HessianBlocks,
    outputs: Vec<ExpansionPoint>,
    loss: f64,
}

/// One output's terms at the mode, and the gradient of the loss there.
struct ExpansionPoint {
    terms: Vec<f64>,
    gradient: Vec<f64>,
}

/// The posterior of each feature's coefficients, summed over the outputs.
struct Posterior {
    squared_means: Vec<f64>,
    edf: Vec<f64>,
    /// The summed loss at the posterior mean.
    loss: f64,
}

impl<'a> QuadraticLoss<'a> {
    fn new(hessian: &'a HessianBlocks, mode: &Linear, penalty: &QuadraticPenalty, loss: f64) -> Self {
        let panel = mode.to_panel(&hessian.origin);
        let expand_output = |output: usize| {
            let mut terms = vec![0.0; panel.rows()];
            panel.read_column(output, &mut terms);
            // At the mode, the gradients of the loss and the penalty cancel.
            let weights = std::iter::chain(&[0.0], &penalty.diagonal);
            let gradient = weights.zip(&terms).map(|(weight, term)| -weight * term).collect();
            ExpansionPoint { terms, gradient }
        };
        Self { hessian, outputs: (0..panel.width()).map(expand_output).collect(), loss }
    }

    fn compute_posterior(&self, penalties: &[f64]) -> Posterior {
        let outputs = self.hessian.matrices.par_iter().zip(&self.outputs);
        let posteriors = outputs.map(|(matrix, point)| self.compute_output_posterior(matrix, point, penalties));
        let zeros = vec![0.0; penalties.len()];
        let mut total = Posterior { squared_means: zeros.clone(), edf: zeros, loss: self.loss };
        for posterior in pool::install(|| posteriors.collect::<Vec<_>>()) {
            add_scaled(&mut total.squared_means, 1.0, &posterior.squared_means);
            add_scaled(&mut total.edf, 1.0, &posterior.edf);
            total.loss += posterior.loss;
        }
        total
    }

    /// One output's posterior, whose `loss` is the change from the expansion point.
    fn compute_output_posterior(&self, matrix: &Mat<f64>, point: &ExpansionPoint, penalties: &[f64]) -> Posterior {
        let ExpansionPoint { terms, gradient } = point;
        let factor = self.hessian.factorise(matrix, penalties);
        let weighted_terms = std::iter::chain(&[0.0], penalties).zip(terms).map(|(weight, term)| weight * term);
        let mut step: Vec<f64> = gradient.iter().zip(weighted_terms).map(|(loss, penalty)| -(loss + penalty)).collect();
        factor.solve(&mut step);
        let quadratic_form: f64 = (0..step.len()).map(|term| step[term] * dot(matrix.col_as_slice(term), &step)).sum();
        Posterior {
            squared_means: terms.iter().zip(&step).skip(1).map(|(term, step)| (term + step).powi(2)).collect(),
            edf: self.hessian.compute_edf_per_coefficient(&factor, penalties),
            loss: dot(gradient, &step) + 0.5 * quadratic_form,
        }
    }
}

/// A normal approximation of one log scale's likelihood.
#[derive(Clone, Copy)]
struct LogScaleEstimate {
    mean: f64,
    precision: f64,
}

/// One damped Fisher-scoring step on a variance component's log scale, or `None` if the scale is 0. `squared_means`
/// and `edf` start at the group's first feature.
fn estimate_log_scale(
    group: &PriorGroup,
    component: usize,
    squared_means: &[f64],
    edf: &[f64],
) -> Option<LogScaleEstimate> {
    // At the maximum of the marginal likelihood, `observed` equals `expected`.
    let mut observed = 1e-300;
    let mut expected = 1e-300;
    let mut precision = 1e-12;
    for ((&base_variances, squared_mean), &edf) in group.base_variances.iter().zip(squared_means).zip(edf) {
        let variance = group.compute_variance(base_variances);
        let fraction = group.scales[component] * base_variances[component] / variance;
        observed += fraction * squared_mean / variance;
        expected += fraction * edf;
        precision += 0.5 * fraction * edf * (edf.min(1.0) + DAMPING);
    }
    let step = 0.5 * expected * f64::ln(observed / expected) / precision;
    let mean = group.scales[component].ln() + step.clamp(-MAX_LOG_SCALE_STEP, MAX_LOG_SCALE_STEP);
    (group.scales[component] > 0.0).then_some(LogScaleEstimate { mean, precision })
}

/// The sums behind the precision-weighted mean of the log scales that share a hyperprior.
#[derive(Clone, Copy, Default)]
struct HyperpriorSums {
    weighted_sum: f64,
    total_weight: f64,
}

/// Takes one step on every scale and shrinks it towards its hyperprior's mean. Returns the effective number of
/// scales.
fn update_scales(groups: &mut [PriorGroup], posterior: &Posterior, min_scale: f64) -> f64 {
    let hyperprior_count = groups.iter().map(|group| group.hyperprior_index + 1).max().unwrap_or(0);
    let mut hyperpriors = vec![[HyperpriorSums::default(); 2]; hyperprior_count];
    let mut estimates = Vec::new();
    let mut first_feature = 0;
    for (group_index, group) in groups.iter().enumerate() {
        let squared_means = &posterior.squared_means[first_feature..];
        let edf = &posterior.edf[first_feature..];
        for (component, sums) in hyperpriors[group.hyperprior_index].iter_mut().enumerate() {
            let Some(estimate) = estimate_log_scale(group, component, squared_means, edf) else { continue };
            let weight = (HYPERPRIOR_VARIANCE + estimate.precision.recip()).recip();
            sums.weighted_sum += weight * estimate.mean;
            sums.total_weight += weight;
            estimates.push((group_index, component, estimate));
        }
        first_feature += group.base_variances.len();
    }
    let mut effective_scale_count = 0.0;
    for (group_index, component, estimate) in estimates {
        let group = &mut groups[group_index];
        let sums = hyperpriors[group.hyperprior_index][component];
        let data_fraction = estimate.precision / (estimate.precision + HYPERPRIOR_VARIANCE.recip());
        let log_scale = data_fraction * estimate.mean + (1.0 - data_fraction) * sums.weighted_sum / sums.total_weight;
        group.scales[component] = log_scale.exp().max(min_scale);
        effective_scale_count += data_fraction;
    }
    effective_scale_count
}
