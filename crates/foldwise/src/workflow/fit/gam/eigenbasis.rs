//! The basis functions of one variable, computed without the target.
//!
//! A spline is piecewise linear between quantile knots, with a random-walk prior on its increments. Rotating the
//! increments to their principal axes over the rows gives uncorrelated functions in order of prior variance. Few of
//! them are needed, and the prior is diagonal.

use std::ops::Range;

use faer::Mat;
use foldwise_core::kernels::dot;
use foldwise_core::linalg::{compute_eigendecomposition, matmul};
use foldwise_core::stats::{QuantileMethod, compute_quantile};
use rayon::prelude::*;

use crate::Result;
use crate::data::{Frame, NumberProfile, Variable, sort_present_values};
use crate::features::{Axis, Basis, Factor, locate_value};

const MAX_INTERVAL_COUNT: usize = 40;
/// The number of rows in a tail, over the square root of the row count.
const TAIL_SIZE_FACTOR: f64 = 0.6;
/// A tail is long if it extends this fraction of the other values' range beyond them.
const MIN_LONG_TAIL_LENGTH: f64 = 0.15;
/// The fraction of an increment's prior variance that is proportional to its length, so that a spline can keep
/// rising where rows are sparse.
const LENGTH_WEIGHT: f64 = 0.1;
/// The most levels of a variable that an interaction distinguishes.
const MAX_INTERACTING_LEVELS: usize = 24;

/// A variable's basis, in order of prior variance. Function 0 of a number is the standardised identity.
#[derive(Clone)]
pub struct SplineEigenbasis {
    pub axis: Axis,
    /// Each function's fraction of the prior variance. It is 0 for the identity, which has a prior of its own.
    pub variance_fractions: Vec<f64>,
    /// Where a number's lower and upper tails begin, if they are long.
    pub tail_starts: [Option<f64>; 2],
}

/// Functions of unit variance, and each one's fraction of the prior variance.
pub struct PrincipalFunctions {
    pub functions: Vec<Vec<f64>>,
    pub variance_fractions: Vec<f64>,
}

/// A product of basis functions, and its prior variance relative to the leading product's.
#[derive(Clone)]
pub struct WeightedProduct {
    pub factors: Vec<Factor>,
    pub relative_variance: f64,
}

impl SplineEigenbasis {
    /// One basis per variable. A constant variable has no functions.
    pub fn compute_all(variables: &[Variable], frame: &Frame<'_>) -> Result<Vec<Self>> {
        let compute = |(index, variable): (usize, &Variable)| match variable.level_count() {
            Some(level_count) => Self::from_levels(index, &frame.values[index], level_count),
            None => Self::from_numbers(index, &frame.values[index]),
        };
        variables.par_iter().enumerate().map(compute).collect()
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self.axis.basis, Basis::Knots { .. })
    }

    /// The indices of the functions that the spline prior covers.
    pub fn penalised_functions(&self) -> Range<usize> {
        usize::from(self.is_numeric())..self.variance_fractions.len()
    }

    fn from_numbers(variable: usize, values: &[f64]) -> Result<Self> {
        let mut sorted = sort_present_values(values);
        let tail_starts = find_long_tails(&sorted);
        // A long tail has too few rows to estimate a shape, so the spline is constant there.
        for value in &mut sorted {
            *value = value.clamp(tail_starts[0].unwrap_or(f64::MIN), tail_starts[1].unwrap_or(f64::MAX));
        }
        if sorted.first() >= sorted.last() {
            let axis = Axis { variable, basis: Basis::Levels(Vec::new()) };
            return Ok(Self { axis, variance_fractions: Vec::new(), tail_starts });
        }
        let knots = place_knots(&sorted);
        let row_weight = (sorted.len() as f64).recip();
        // The first and second moments of the hat functions.
        let mut means = vec![0.0; knots.len()];
        let mut second_moments = Mat::zeros(knots.len(), knots.len());
        for &value in &sorted {
            let position = locate_value(&knots, value);
            let hats = [(position.interval, 1.0 - position.fraction), (position.interval + 1, position.fraction)];
            for (knot, height) in hats {
                means[knot] += row_weight * height;
                for (other_knot, other_height) in hats {
                    second_moments[(knot, other_knot)] += row_weight * height * other_height;
                }
            }
        }
        let profile = NumberProfile::from_values(&sorted);
        let interval_count = knots.len() - 1;
        let get_prior_deviation = |interval: usize| {
            let relative_length = (knots[interval + 1] - knots[interval]) / (profile.max - profile.min);
            ((1.0 - LENGTH_WEIGHT) / interval_count as f64 + LENGTH_WEIGHT * relative_length).sqrt()
        };
        let increments = Mat::from_fn(knots.len(), interval_count, |knot, interval| {
            if knot > interval { get_prior_deviation(interval) } else { 0.0 }
        });
        let PrincipalFunctions { mut functions, mut variance_fractions } =
            compute_principal_functions(&increments, &means, &second_moments)?;
        center_functions(&mut functions, &means);
        let deviation = profile.std_dev().max(f64::MIN_POSITIVE);
        functions.insert(0, knots.iter().map(|knot| (knot - profile.mean) / deviation).collect());
        variance_fractions.insert(0, 0.0);
        Ok(Self { axis: Axis { variable, basis: Basis::Knots { knots, functions } }, variance_fractions, tail_starts })
    }

    fn from_levels(variable: usize, values: &[f64], level_count: usize) -> Result<Self> {
        let levels: Vec<usize> = values.iter().filter(|level| !level.is_nan()).map(|&level| level as usize).collect();
        let mut frequencies = vec![0.0; level_count];
        for &level in &levels {
            frequencies[level] += (levels.len() as f64).recip();
        }
        let mut frequent_levels: Vec<usize> = (0..level_count).collect();
        frequent_levels.sort_by(|&a, &b| frequencies[b].total_cmp(&frequencies[a]));
        frequent_levels.truncate(MAX_INTERACTING_LEVELS);
        // The last bin holds all rarer levels.
        let mut means: Vec<f64> = frequent_levels.iter().map(|&level| frequencies[level]).collect();
        means.push((1.0 - means.iter().sum::<f64>()).max(0.0));
        let second_moments = Mat::from_fn(means.len(), means.len(), |i, j| if i == j { means[i] } else { 0.0 });
        let indicators = Mat::identity(means.len(), frequent_levels.len());
        let PrincipalFunctions { mut functions, variance_fractions } =
            compute_principal_functions(&indicators, &means, &second_moments)?;
        center_functions(&mut functions, &means);
        let mut bins = vec![frequent_levels.len(); level_count];
        for (bin, &level) in frequent_levels.iter().enumerate() {
            bins[level] = bin;
        }
        let functions = functions.iter().map(|function| bins.iter().map(|&bin| function[bin]).collect()).collect();
        Ok(Self {
            axis: Axis { variable, basis: Basis::Levels(functions) },
            variance_fractions,
            tail_starts: [None; 2],
        })
    }
}

/// The `max_count` products of one function of each of `variables` that have the most prior variance.
pub fn list_leading_products(
    bases: &[SplineEigenbasis],
    variables: &[usize],
    max_count: usize,
) -> Vec<WeightedProduct> {
    let mut products = vec![WeightedProduct { factors: Vec::new(), relative_variance: 1.0 }];
    for &variable in variables {
        let fractions = &bases[variable].variance_fractions;
        let functions = bases[variable].penalised_functions();
        let extend = |product: &WeightedProduct, function: usize| WeightedProduct {
            factors: [&product.factors[..], &[Factor(variable, function)]].concat(),
            relative_variance: product.relative_variance * fractions[function] / fractions[functions.start],
        };
        products = products
            .iter()
            .flat_map(|product| functions.clone().take(max_count).map(move |function| extend(product, function)))
            .collect();
        products.sort_by(|a, b| b.relative_variance.total_cmp(&a.relative_variance));
        products.truncate(max_count);
    }
    products
}

/// The quantile at which each tail begins, if the values beyond it extend much further.
fn find_long_tails(sorted: &[f64]) -> [Option<f64>; 2] {
    let tail_size = ((sorted.len() as f64).sqrt() * TAIL_SIZE_FACTOR) as usize;
    let (Some(&low), Some(&high)) = (sorted.get(tail_size), sorted.iter().nth_back(tail_size)) else {
        return [None; 2];
    };
    let is_long = |length: f64| high > low && length > MIN_LONG_TAIL_LENGTH * (high - low);
    [is_long(low - sorted[0]).then_some(low), is_long(sorted[sorted.len() - 1] - high).then_some(high)]
}

/// Every distinct value if there are few, and otherwise quantiles halfway between uniform and Chebyshev spacing.
fn place_knots(sorted: &[f64]) -> Vec<f64> {
    let interval_count = (sorted.len() / 4).clamp(4, MAX_INTERVAL_COUNT);
    let iter_runs = || sorted.chunk_by(|a, b| a == b);
    let distinct: Vec<f64> = iter_runs().map(|run| run[0]).take(interval_count + 2).collect();
    if distinct.len() <= interval_count + 1 {
        return distinct;
    }
    // A value that many rows share, such as 0, should take one knot and not many.
    let max_run_length = sorted.len().div_ceil(interval_count);
    let thinned: Vec<f64> = iter_runs().flat_map(|run| &run[..run.len().min(max_run_length)]).copied().collect();
    let get_knot = |index: usize| {
        let uniform = index as f64 / interval_count as f64;
        let chebyshev = 0.5 - 0.5 * (std::f64::consts::PI * uniform).cos();
        compute_quantile(&thinned, uniform.midpoint(chebyshev), QuantileMethod::Nearest)
    };
    let mut knots: Vec<f64> = (0..=interval_count).map(get_knot).collect();
    knots.dedup();
    knots
}

/// Rotates the columns of `coefficients` to their principal axes, given the moments of the functions that its rows
/// multiply.
pub fn compute_principal_functions(
    coefficients: &Mat<f64>,
    means: &[f64],
    second_moments: &Mat<f64>,
) -> Result<PrincipalFunctions> {
    let covariance = Mat::from_fn(means.len(), means.len(), |i, j| second_moments[(i, j)] - means[i] * means[j]);
    let projected = matmul(coefficients.transpose(), matmul(covariance.as_ref(), coefficients.as_ref()).as_ref());
    let (variances, eigenvectors) = compute_eigendecomposition(projected.as_ref())?;
    let rotated = matmul(coefficients.as_ref(), eigenvectors.as_ref());
    let total_variance: f64 = variances.iter().sum();
    let indices = (0..variances.len()).rev().filter(|&index| variances[index] > 1e-9 * total_variance.max(1e-3));
    let normalise = |index: usize| rotated.col(index).iter().map(|value| value / variances[index].sqrt()).collect();
    let (functions, variance_fractions) =
        indices.map(|index| (normalise(index), variances[index] / total_variance)).unzip();
    Ok(PrincipalFunctions { functions, variance_fractions })
}

/// Gives each function the mean 0 under the weights `means`.
fn center_functions(functions: &mut [Vec<f64>], means: &[f64]) {
    for function in functions {
        let mean = dot(function, means);
        for value in function {
            *value -= mean;
        }
    }
}
