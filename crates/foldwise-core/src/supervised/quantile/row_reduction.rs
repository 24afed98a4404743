//! The preprocessing of Portnoy and Koenker (1997), applied recursively.
//!
//! A pilot fit to a subsample predicts the sign of most residuals. Rows with one predicted sign are aggregated into
//! their weighted mean, which can only lower the loss, and leaves it equal where the signs hold. So a solution of
//! the reduced problem at which they all hold is a solution of the full problem.

use super::dataset::{Dataset, RowSet};
use super::program::{Aggregate, LinearProgram};
use super::{Solution, add_steps, interior_point};
use crate::kernels::{dot, sum};
use crate::stats::compute_weighted_quantile;
use crate::{Limits, Result, random};

const SUBSAMPLE_FRACTION: f64 = 0.25;
/// The half-width of the band of explicit rows, in standard errors of the pilot's prediction.
const FINAL_BAND_WIDTH: f64 = 4.0;
const PILOT_BAND_WIDTH: f64 = 2.8;
/// Above this fraction of explicit rows, the pilot costs more than it saves.
const MAX_BAND_FRACTION: f64 = 0.45;
const MIN_BAND_SIZE: usize = 200;
/// The most rows from which the band's threshold is estimated.
const MAX_THRESHOLD_SAMPLE_SIZE: usize = 1 << 14;
/// The rounds that only add violators to the band, before it is widened.
const MAX_REPAIR_ROUNDS: usize = 4;
/// The relative duality gaps.
const FINAL_TOLERANCE: f64 = 1e-13;
const PILOT_TOLERANCE: f64 = 1e-4;
/// The violators that a pilot may leave, as a fraction of its band.
const PILOT_VIOLATOR_FRACTION: f64 = 0.05;
/// The largest residual that counts as 0, in units of the targets' scale.
const FINAL_ZERO_RESIDUAL: f64 = 1e-11;
const PILOT_ZERO_RESIDUAL: f64 = 1e-5;

/// The predicted sign of an aggregated row's residual. Discrete targets can put most residuals at exactly 0.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Negative,
    Zero,
    Positive,
}

impl Sign {
    const COUNT: usize = 3;

    #[inline(always)]
    fn from_residual(residual: f64, tolerance: f64) -> Self {
        let index = usize::from(residual >= -tolerance) + usize::from(residual > tolerance);
        [Self::Negative, Self::Zero, Self::Positive][index]
    }
}

/// One level of the recursion.
pub(super) struct RowReduction<'a> {
    dataset: &'a Dataset<'a>,
    features: &'a [usize],
    rows: &'a RowSet,
    /// 0 for all rows, and 1 more for each subsampling.
    depth: u64,
}

impl<'a> RowReduction<'a> {
    /// Solves on all rows of `dataset`, with nonzero coefficients only at the ascending indices `features`.
    pub fn solve(dataset: &'a Dataset<'a>, features: &'a [usize]) -> Result<Solution> {
        let level = Self { dataset, features, rows: &dataset.rows, depth: 0 };
        let norms = if level.choose_band_size().is_some() { dataset.compute_row_norms(features)? } else { Vec::new() };
        level.solve_level(&norms)
    }

    fn row_count(&self) -> usize {
        self.rows.indices.len()
    }

    /// The number of explicit rows, or `None` if too few would be aggregated.
    fn choose_band_size(&self) -> Option<usize> {
        let row_count = self.row_count() as f64;
        let term_count = 1.0 + self.features.len() as f64;
        let quantile = self.dataset.settings.quantile;
        // The asymptotic variance of the pilot's prediction about this level's, on the scale of probabilities.
        let variance = quantile * (1.0 - quantile) * term_count * (SUBSAMPLE_FRACTION.recip() - 1.0) / row_count;
        let width = if self.depth == 0 { FINAL_BAND_WIDTH } else { PILOT_BAND_WIDTH };
        let size = 2.0 * width * variance.sqrt() * row_count + 20.0 * term_count + MIN_BAND_SIZE as f64;
        (size <= MAX_BAND_FRACTION * row_count).then_some(size as usize)
    }

    /// `norms` holds each row's [`Dataset::compute_row_norms`].
    fn solve_level(&self, norms: &[f64]) -> Result<Solution> {
        let mut signs = vec![None; self.row_count()];
        let Some(mut band_size) = self.choose_band_size() else {
            return self.solve_reduced(&signs, &vec![0.0; 1 + self.dataset.x.feature_count()]);
        };
        let (sample, sample_norms) = self.draw_subsample(norms);
        let pilot = RowReduction { rows: &sample, depth: self.depth + 1, ..*self }.solve_level(&sample_norms)?;
        let pilot_residuals = self.dataset.compute_residuals(self.rows, &pilot.terms)?;
        for (sign, &residual) in signs.iter_mut().zip(&pilot_residuals) {
            *sign = Some(Sign::from_residual(residual, PILOT_ZERO_RESIDUAL));
        }
        let mut step_count = pilot.stop.steps();
        loop {
            self.mark_band(&mut signs, &pilot_residuals, norms, band_size);
            let mut start = pilot.terms.clone();
            for _ in 0..MAX_REPAIR_ROUNDS {
                let mut solution = self.solve_reduced(&signs, &start)?;
                solution.stop = add_steps(solution.stop, step_count);
                step_count = solution.stop.steps();
                let violators = self.find_violators(&signs, &solution.terms)?;
                let allowed_count = if self.depth == 0 { 0.0 } else { PILOT_VIOLATOR_FRACTION * band_size as f64 };
                if violators.len() as f64 <= allowed_count {
                    return Ok(solution);
                }
                if violators.len() > band_size {
                    break;
                }
                for row in violators {
                    signs[row] = None;
                }
                start = solution.terms;
            }
            band_size *= 2;
        }
    }

    /// A number in [0, 1) that depends only on the row and the depth.
    #[inline(always)]
    fn draw_uniform(&self, position: usize) -> f64 {
        (random::mix(self.depth, self.rows.indices[position].into()) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A Poisson sample with inverse-probability weights, and its norms. Half of each probability is proportional to
    /// weight times norm, so that heavy rows and rare levels are present.
    fn draw_subsample(&self, norms: &[f64]) -> (RowSet, Vec<f64>) {
        let RowSet { indices, targets, weights } = self.rows;
        let inverse_mean_importance = self.row_count() as f64 / dot(weights, norms);
        let mut sample = RowSet::default();
        let mut sample_norms = Vec::new();
        for (position, (weight, &norm)) in weights.iter().zip(norms).enumerate() {
            let probability = 0.5 * SUBSAMPLE_FRACTION * (1.0 + weight * norm * inverse_mean_importance);
            if self.draw_uniform(position) < probability {
                sample.indices.push(indices[position]);
                sample.targets.push(targets[position]);
                sample.weights.push(weight / probability.min(1.0));
                sample_norms.push(norm);
            }
        }
        (sample, sample_norms)
    }

    /// Clears the signs of about `band_size` rows whose residuals are smallest relative to their norms.
    fn mark_band(&self, signs: &mut [Option<Sign>], residuals: &[f64], norms: &[f64], band_size: usize) {
        if band_size >= self.row_count() {
            return signs.fill(None);
        }
        // The random term breaks ties between zero residuals.
        let compute_score =
            |row: usize| (residuals[row].abs() + PILOT_ZERO_RESIDUAL * (1.0 - self.draw_uniform(row))) / norms[row];
        let stride = self.row_count().div_ceil(MAX_THRESHOLD_SAMPLE_SIZE);
        let scores: Vec<f64> = (0..self.row_count()).step_by(stride).map(compute_score).collect();
        let threshold = compute_weighted_quantile(&scores, &[], band_size as f64 / self.row_count() as f64);
        for (row, sign) in signs.iter_mut().enumerate() {
            if residuals[row].abs() <= threshold * norms[row] && compute_score(row) <= threshold {
                *sign = None;
            }
        }
    }

    /// The positions of the aggregated rows whose residual under `terms` is neither 0 nor of its predicted sign.
    fn find_violators(&self, signs: &[Option<Sign>], terms: &[f64]) -> Result<Vec<usize>> {
        let tolerance = if self.depth == 0 { FINAL_ZERO_RESIDUAL } else { PILOT_ZERO_RESIDUAL };
        let residuals = self.dataset.compute_residuals(self.rows, terms)?;
        let is_violator = |&row: &usize| {
            let actual = Sign::from_residual(residuals[row], tolerance);
            signs[row].is_some() & (signs[row] != Some(actual)) & (actual != Sign::Zero)
        };
        Ok((0..signs.len()).filter(is_violator).collect())
    }

    /// The aggregate of the rows of each sign. Its weight is 0 if there are none.
    fn compute_aggregates(&self, signs: &[Option<Sign>]) -> Result<Vec<Aggregate>> {
        let RowSet { indices, targets, weights } = self.rows;
        let write_factors = |row: usize, factors: &mut [f64]| {
            if let Some(sign) = signs[row] {
                factors[sign as usize] = weights[row];
            }
        };
        let term_sums = self.dataset.multiply_transposed(indices, Sign::COUNT, write_factors)?.transposed();
        let mut target_sums = [0.0; Sign::COUNT];
        for ((sign, target), weight) in signs.iter().zip(targets).zip(weights) {
            if let Some(sign) = sign {
                target_sums[*sign as usize] += weight * target;
            }
        }
        let build_aggregate = |index: usize| {
            let sums = term_sums.row(index);
            let weight = sums[0];
            let features = sums[1..].iter().map(|sum| sum / weight).collect();
            Aggregate { features, target: target_sums[index] / weight, weight }
        };
        Ok((0..Sign::COUNT).map(build_aggregate).collect())
    }

    /// Solves with the rows that have a sign aggregated, from the terms `start`.
    fn solve_reduced(&self, signs: &[Option<Sign>], start: &[f64]) -> Result<Solution> {
        let band: Vec<usize> = (0..signs.len()).filter(|&row| signs[row].is_none()).collect();
        let aggregates = if band.len() < signs.len() { self.compute_aggregates(signs)? } else { Vec::new() };
        let present: Vec<&Aggregate> = aggregates.iter().filter(|aggregate| aggregate.weight > 0.0).collect();
        // A subsample's weights have a mean above 1.
        let unit_weight = sum(&self.rows.weights) / self.row_count() as f64;
        let program = LinearProgram::new(self.dataset, self.features, self.rows, &band, &present, unit_weight);

        let scales = &self.dataset.scales;
        let intercept = &start[..usize::from(self.dataset.settings.intercept)];
        let standardised = self.features.iter().map(|&feature| start[1 + feature] * scales[feature]);
        let start: Vec<f64> = intercept.iter().copied().chain(standardised).collect();
        let tolerance = if self.depth == 0 { FINAL_TOLERANCE } else { PILOT_TOLERANCE };
        let limits = Limits { max_iterations: self.dataset.settings.max_iterations, tolerance };
        let solution = interior_point::solve(&program, start, limits)?;

        let mut terms = vec![0.0; 1 + scales.len()];
        let (intercept, coefficients) = solution.terms.split_at(intercept.len());
        terms[..intercept.len()].copy_from_slice(intercept);
        for (&feature, coefficient) in self.features.iter().zip(coefficients) {
            terms[1 + feature] = coefficient / scales[feature];
        }
        let mut slopes = [0.0; Sign::COUNT];
        let present_slopes = slopes.iter_mut().zip(&aggregates).filter(|(_, aggregate)| aggregate.weight > 0.0);
        for ((slope, aggregate), dual) in present_slopes.zip(&solution.duals[band.len()..]) {
            *slope = dual * unit_weight / aggregate.weight;
        }
        let expand_dual = |(sign, weight): (&Option<Sign>, &f64)| weight * slopes[sign.unwrap_or(Sign::Zero) as usize];
        let mut duals: Vec<f64> = signs.iter().zip(&self.rows.weights).map(expand_dual).collect();
        for (&row, dual) in band.iter().zip(&solution.duals) {
            duals[row] = dual * unit_weight;
        }
        Ok(Solution { terms, duals, stop: solution.stop })
    }
}
