//! The log loss of several classes, under the softmax link.

use faer::Mat;

use super::Link;
use super::function::{BatchLoss, LossFunction};
use super::targets::WeightedTargets;
use crate::kernels::{Real, add_scaled, dispatch, dot, exp, ln};
use crate::linalg::Cholesky;
use crate::{Error, Result};

/// The floor of `1 - probability`, which keeps the Hessian positive where a probability rounds to 1.
pub(super) const MIN_COMPLEMENT: f64 = 0.25 * f64::EPSILON;
const MAX_NEWTON_ITERATIONS: usize = 200;
/// The largest change of an intercept in one Newton step.
const MAX_STEP: f64 = 8.0;
/// A Newton step this short leaves an error of about its square.
const STEP_TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy)]
pub(super) struct Multinomial {
    pub class_count: usize,
}

/// The variance of the indicator of a class with this probability.
#[inline(always)]
pub(super) fn compute_class_variance(probability: f64) -> f64 {
    probability * (1.0 - probability).max(MIN_COMPLEMENT)
}

/// The softmax of output-major raw predictions, as `exp(raw_prediction - maximum) / total`.
struct Softmax {
    maxima: Vec<f64>,
    totals: Vec<f64>,
}

impl Softmax {
    #[inline(always)]
    fn new(raw_predictions: &[f64], row_count: usize) -> Self {
        let mut maxima = raw_predictions[..row_count].to_vec();
        for class_values in raw_predictions.chunks_exact(row_count) {
            for (maximum, &value) in maxima.iter_mut().zip(class_values) {
                *maximum = if value > *maximum { value } else { *maximum };
            }
        }
        Self { maxima, totals: vec![0.0; row_count] }
    }

    /// Replaces the raw predictions with the numerators, and sums those per row.
    #[inline(always)]
    fn exponentiate(&mut self, values: &mut [f64]) {
        for class_values in values.chunks_exact_mut(self.maxima.len()) {
            for ((value, maximum), total) in class_values.iter_mut().zip(&self.maxima).zip(&mut self.totals) {
                *value = exp(*value - maximum);
                *total += *value;
            }
        }
    }

    #[inline(always)]
    fn add_log_totals(&self, sums: &mut [f64]) {
        for (sum, &total) in sums.iter_mut().zip(&self.totals) {
            *sum += ln(total);
        }
    }

    #[inline(always)]
    fn into_reciprocal_totals(mut self) -> Vec<f64> {
        for total in &mut self.totals {
            *total = 1.0 / *total;
        }
        self.totals
    }
}

impl BatchLoss for Multinomial {
    fn compute_losses_and_gradients(self, values: &mut [f64], targets: &[f64], losses: &mut [f64]) {
        let row_count = targets.len();
        dispatch!(|_| {
            let mut softmax = Softmax::new(values, row_count);
            for (row, &target) in targets.iter().enumerate() {
                losses[row] = softmax.maxima[row] - values[target as usize * row_count + row];
            }
            softmax.exponentiate(values);
            softmax.add_log_totals(losses);
            let scales = softmax.into_reciprocal_totals();
            for (class, class_values) in values.chunks_exact_mut(row_count).enumerate() {
                for ((value, scale), &target) in class_values.iter_mut().zip(&scales).zip(targets) {
                    *value = *value * scale - if target == class as f64 { 1.0 } else { 0.0 };
                }
            }
        })
    }

    fn compute_gradients_and_hessians<T: Real>(
        self,
        raw_predictions: &[f64],
        targets: &[f64],
        gradients: &mut [T],
        hessians: &mut [T],
    ) {
        const TILE_ROWS: usize = 256;
        let row_count = targets.len();
        let mut numerators = Vec::with_capacity(TILE_ROWS.min(row_count) * self.class_count);
        dispatch!(|_| for (tile_index, tile_targets) in targets.chunks(TILE_ROWS).enumerate() {
            let get_range = |class: usize| {
                let start = class * row_count + tile_index * TILE_ROWS;
                start..start + tile_targets.len()
            };
            numerators.clear();
            for class in 0..self.class_count {
                numerators.extend_from_slice(&raw_predictions[get_range(class)]);
            }
            let mut softmax = Softmax::new(&numerators, tile_targets.len());
            softmax.exponentiate(&mut numerators);
            let scales = softmax.into_reciprocal_totals();
            for (class, class_numerators) in numerators.chunks_exact(tile_targets.len()).enumerate() {
                let derivatives = gradients[get_range(class)].iter_mut().zip(&mut hessians[get_range(class)]);
                let rows = class_numerators.iter().zip(&scales).zip(tile_targets);
                for (((numerator, scale), &target), (gradient, hessian)) in rows.zip(derivatives) {
                    let probability = numerator * scale;
                    *gradient = T::rounded(probability - if target == class as f64 { 1.0 } else { 0.0 });
                    *hessian = T::rounded(compute_class_variance(probability));
                }
            }
        })
    }
}

impl LossFunction for Multinomial {
    const NAME: &'static str = "multinomial";
    const LINKS: &'static [Link] = &[Link::Softmax];
    const HAS_ESTIMATED_DISPERSION: bool = false;

    fn validate_parameters(self) -> Result<()> {
        Error::unless(self.class_count >= 2, "class_count", "at least 2", self.class_count)
    }

    fn output_count(self) -> usize {
        self.class_count
    }

    fn class_count(self) -> Option<usize> {
        Some(self.class_count)
    }

    fn describe_valid_targets(self) -> &'static str {
        "the multinomial loss requires each target to be a class index below class_count"
    }

    #[inline(always)]
    fn is_valid_target(self, target: f64) -> bool {
        target == f64::from(target as u32) && target < self.class_count as f64
    }

    fn compute_constant(self, rows: WeightedTargets<'_>) -> Vec<f64> {
        let mut fractions = vec![0.0; self.class_count];
        for (row, &target) in rows.targets.iter().enumerate() {
            if self.is_valid_target(target) {
                fractions[target as usize] += rows.weight(row);
            }
        }
        let total_weight = rows.total_weight();
        for fraction in &mut fractions {
            *fraction /= total_weight;
        }
        let get_class_offsets = |class| rows.offsets.iter().skip(class).step_by(self.class_count).copied();
        let offsets: Vec<f64> = (0..self.class_count).flat_map(get_class_offsets).collect();
        let intercepts = fit_softmax_intercepts(rows, &fractions, &offsets);
        let mean = intercepts.iter().sum::<f64>() / self.class_count as f64;
        intercepts.iter().map(|intercept| intercept - mean).collect()
    }

    #[inline(always)]
    fn compute_hessian(self, prediction: f64, _target: f64) -> f64 {
        compute_class_variance(prediction)
    }

    fn compute_variance(self, mean: f64) -> f64 {
        compute_class_variance(mean)
    }

    fn compute_log_likelihood(self, _rows: WeightedTargets<'_>, deviance: f64, _dispersion: f64) -> Option<f64> {
        Some(-0.5 * deviance)
    }
}

/// The intercepts, up to a common shift, at which each class's mean probability equals its fraction of the targets.
/// `offsets` is output-major, or empty. An absent class counts as half a row, which keeps its intercept finite.
pub(super) fn fit_softmax_intercepts(rows: WeightedTargets<'_>, fractions: &[f64], offsets: &[f64]) -> Vec<f64> {
    let fractions: Vec<f64> = fractions.iter().map(|&fraction| rows.ensure_positive(fraction)).collect();
    let mut intercepts: Vec<f64> = fractions.iter().map(|fraction| fraction.ln()).collect();
    if offsets.is_empty() {
        return intercepts;
    }
    for (intercept, class_offsets) in intercepts.iter_mut().zip(offsets.chunks_exact(rows.targets.len())) {
        *intercept -= rows.compute_mean(class_offsets);
    }
    let total: f64 = fractions.iter().sum();
    let fractions = fractions.iter().map(|fraction| fraction / total).collect();
    InterceptProblem { rows, fractions, offsets }.minimise(intercepts)
}

/// The mean log loss as a function of the intercepts, less a constant.
struct InterceptProblem<'a> {
    rows: WeightedTargets<'a>,
    fractions: Vec<f64>,
    offsets: &'a [f64],
}

impl InterceptProblem<'_> {
    /// Newton's method with step halving.
    fn minimise(&self, mut intercepts: Vec<f64>) -> Vec<f64> {
        let mut probabilities = vec![0.0; self.offsets.len()];
        let mut loss = self.evaluate(&intercepts, &mut probabilities);
        let mut step = self.compute_newton_step(&probabilities);
        let mut step_size = 1.0_f64;
        for _ in 0..MAX_NEWTON_ITERATIONS {
            let step_norm = step.iter().fold(0.0, |norm, value| value.abs().max(norm));
            step_size = step_size.min(MAX_STEP / step_norm);
            let mut trial = intercepts.clone();
            add_scaled(&mut trial, step_size, &step);
            if step_size * step_norm <= STEP_TOLERANCE {
                return trial;
            }
            let trial_loss = self.evaluate(&trial, &mut probabilities);
            if trial_loss <= loss {
                intercepts = trial;
                loss = trial_loss;
                step = self.compute_newton_step(&probabilities);
                step_size = 1.0;
            } else {
                step_size *= 0.5;
            }
        }
        intercepts
    }

    /// Returns the loss, and writes the output-major probabilities.
    fn evaluate(&self, intercepts: &[f64], probabilities: &mut [f64]) -> f64 {
        let row_count = self.rows.targets.len();
        let log_normalisers = dispatch!(|_| {
            let classes = probabilities.chunks_exact_mut(row_count).zip(self.offsets.chunks_exact(row_count));
            for ((values, offsets), intercept) in classes.zip(intercepts) {
                for (value, offset) in values.iter_mut().zip(offsets) {
                    *value = offset + intercept;
                }
            }
            let mut softmax = Softmax::new(probabilities, row_count);
            softmax.exponentiate(probabilities);
            let mut log_normalisers = softmax.maxima.clone();
            softmax.add_log_totals(&mut log_normalisers);
            let scales = softmax.into_reciprocal_totals();
            for values in probabilities.chunks_exact_mut(row_count) {
                for (value, scale) in values.iter_mut().zip(&scales) {
                    *value *= scale;
                }
            }
            log_normalisers
        });
        self.rows.compute_mean(&log_normalisers) - dot(&self.fractions, intercepts)
    }

    fn compute_newton_step(&self, probabilities: &[f64]) -> Vec<f64> {
        let classes: Vec<&[f64]> = probabilities.chunks_exact(self.rows.targets.len()).collect();
        let total_weight = self.rows.total_weight();
        let mut hessian = Mat::<f64>::zeros(classes.len(), classes.len());
        let mut step = self.fractions.clone();
        for (class, values) in classes.iter().enumerate() {
            step[class] -= self.rows.compute_mean(values);
            let mut weighted = values.to_vec();
            for (value, weight) in weighted.iter_mut().zip(self.rows.weights) {
                *value *= weight;
            }
            for (other, other_values) in classes[..class].iter().enumerate() {
                let product = dot(&weighted, other_values) / total_weight + 1e-100;
                hessian[(class, other)] = -product;
                hessian[(class, class)] += product;
                hessian[(other, other)] += product;
            }
        }
        // A common shift changes nothing, so the first intercept is held fixed.
        hessian.col_mut(0).fill(0.0);
        Cholesky::new(hessian).solve(&mut step);
        step
    }
}
