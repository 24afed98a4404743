//! One mixture of the ensemble, and the cost of a row under it.

use super::OutlierModel;
use super::tile::{LANES, Strip, Tile};
use crate::kernels::{dispatch, ln};

/// The scale of a Cauchy component, in transformed units.
const CAUCHY_SCALE: f64 = 0.45;
/// The Cauchy factors that are multiplied before one logarithm is taken. Their product cannot overflow.
const FACTORS_PER_LOGARITHM: usize = 32;
/// Conjugate gradients give the conditional means exactly for up to this many missing numbers in a row.
const MAX_CONDITIONING_STEPS: usize = 8;

/// A mixture that scores a row as `intercept + multiplier * cost`. The cost is that of the row's cheapest component:
/// its offset, plus each present column's negative log likelihood less the column's expected term.
#[derive(Clone, Debug, PartialEq)]
pub struct OutlierMember {
    /// The score at a cost of 0.
    pub intercept: f64,
    /// The score per unit of cost.
    pub multiplier: f64,
    /// Each component's cost at its mean: the negative log of its probability and normalising constant.
    pub offsets: Vec<f64>,
    /// Each component's mean in turn.
    pub means: Vec<f64>,
    /// Each normal component's precision matrix, or its diagonal, in turn. Empty for Cauchy components.
    pub precisions: Vec<f64>,
    /// For each component in turn, the negative log probability of every level of every categorical column.
    pub level_costs: Vec<f64>,
    /// For each column, the mean of its term over the training rows.
    pub expected_terms: Vec<f64>,
}

/// Buffers of one strip per column.
pub(super) struct Scratch {
    terms: Vec<Strip>,
    residuals: Vec<Strip>,
    directions: Vec<Strip>,
    products: Vec<Strip>,
}

impl Scratch {
    pub fn new(model: &OutlierModel) -> Self {
        let numbers = vec![[0.0; LANES]; model.centers.len()];
        let terms = vec![[0.0; LANES]; model.centers.len() + model.level_counts.len()];
        Self { terms, residuals: numbers.clone(), directions: numbers.clone(), products: numbers }
    }
}

/// Each row's cheapest component.
pub(super) struct Assignment {
    pub components: [usize; LANES],
    costs: Strip,
}

/// One component's slices of a member's arrays.
#[derive(Clone, Copy)]
struct Component<'a> {
    mean: &'a [f64],
    precision: &'a [f64],
    level_costs: &'a [f64],
}

impl OutlierMember {
    pub(super) fn has_shape(&self, number_count: usize, categorical_count: usize, level_count: usize) -> bool {
        let has_length = |values: &[f64], length: usize| length.checked_mul(self.offsets.len()) == Some(values.len());
        !self.offsets.is_empty()
            && has_length(&self.means, number_count)
            && [0, number_count, number_count * number_count].iter().any(|&length| has_length(&self.precisions, length))
            && has_length(&self.level_costs, level_count)
            && self.expected_terms.len() == number_count + categorical_count
    }

    fn get_component(&self, index: usize) -> Component<'_> {
        let [mean, precision, level_costs] = [&self.means, &self.precisions, &self.level_costs].map(|values| {
            let length = values.len() / self.offsets.len();
            &values[index * length..][..length]
        });
        Component { mean, precision, level_costs }
    }

    pub(super) fn assign_rows(&self, tile: &Tile, scratch: &mut Scratch) -> Assignment {
        let mut best = Assignment { components: [0; LANES], costs: [f64::INFINITY; LANES] };
        dispatch!(|_| for (index, &offset) in self.offsets.iter().enumerate() {
            let costs = self.get_component(index).compute_costs(tile, scratch);
            for lane in 0..LANES {
                let is_better = offset + costs[lane] < best.costs[lane];
                best.components[lane] = if is_better { index } else { best.components[lane] };
                best.costs[lane] = if is_better { offset + costs[lane] } else { best.costs[lane] };
            }
        });
        best
    }

    pub(super) fn add_scores(&self, tile: &Tile, scratch: &mut Scratch, scores: &mut Strip) {
        let mut costs = self.assign_rows(tile, scratch).costs;
        dispatch!(|_| {
            for (mask, &expected) in tile.masks.iter().zip(&self.expected_terms) {
                add_multiple(&mut costs, -expected, mask);
            }
            for (score, cost) in scores.iter_mut().zip(costs) {
                *score += self.intercept + self.multiplier * cost;
            }
        });
    }

    /// Each row's cheapest component, and each column's negative log likelihood under it.
    pub(super) fn compute_terms(&self, tile: &Tile, scratch: &mut Scratch) -> (Assignment, Vec<Strip>) {
        let assignment = self.assign_rows(tile, scratch);
        let mut terms = vec![[0.0; LANES]; tile.masks.len()];
        dispatch!(|_| for index in (0..self.offsets.len()).filter(|index| assignment.components.contains(index)) {
            self.get_component(index).fill_terms(tile, scratch);
            for (selected, candidates) in terms.iter_mut().zip(&scratch.terms) {
                for lane in 0..LANES {
                    selected[lane] =
                        if assignment.components[lane] == index { candidates[lane] } else { selected[lane] };
                }
            }
        });
        (assignment, terms)
    }

    pub(super) fn add_contributions(
        &self,
        tile: &Tile,
        scratch: &mut Scratch,
        base_values: &mut Strip,
        contributions: &mut [Strip],
    ) {
        let (assignment, terms) = self.compute_terms(tile, scratch);
        for lane in 0..tile.row_count {
            // The cost of belonging to a rare component goes to the columns in which the row is far from the center.
            let get_distance = |column: usize| {
                let distance = tile.numbers.get(column).map_or(0.1 * terms[column][lane], |strip| strip[lane].powi(2));
                tile.masks[column][lane] * (distance + 1e-3)
            };
            let total_distance: f64 = (0..terms.len()).map(get_distance).sum();
            let offset = self.offsets[assignment.components[lane]];
            if total_distance == 0.0 {
                base_values[lane] += self.intercept + self.multiplier * offset;
                continue;
            }
            base_values[lane] += self.intercept;
            for (column, contribution) in contributions.iter_mut().enumerate() {
                let excess = terms[column][lane] - tile.masks[column][lane] * self.expected_terms[column];
                contribution[lane] += self.multiplier * (excess + offset * get_distance(column) / total_distance);
            }
        }
    }
}

#[inline(always)]
fn add_multiple(sums: &mut Strip, factor: f64, values: &Strip) {
    for lane in 0..LANES {
        sums[lane] += factor * values[lane];
    }
}

#[inline(always)]
fn combine(left: &Strip, right: &Strip, operation: impl Fn(f64, f64) -> f64) -> Strip {
    let mut result = [0.0; LANES];
    for lane in 0..LANES {
        result[lane] = operation(left[lane], right[lane]);
    }
    result
}

impl Component<'_> {
    /// The sum of the terms that [`Self::fill_terms`] gives.
    #[inline(always)]
    fn compute_costs(self, tile: &Tile, scratch: &mut Scratch) -> Strip {
        let mut costs = [0.0; LANES];
        let number_count = tile.numbers.len();
        if self.precision.is_empty() {
            for first in (0..number_count).step_by(FACTORS_PER_LOGARITHM) {
                let mut products = [1.0; LANES];
                for column in first..number_count.min(first + FACTORS_PER_LOGARITHM) {
                    products = combine(&products, &self.compute_cauchy_factors(tile, column), |a, b| a * b);
                }
                for lane in 0..LANES {
                    costs[lane] += ln(products[lane]);
                }
            }
        } else {
            self.fill_normal_terms(tile, scratch);
            for terms in &scratch.terms[..number_count] {
                add_multiple(&mut costs, 1.0, terms);
            }
        }
        for column in 0..tile.levels.len() {
            add_multiple(&mut costs, 1.0, &self.compute_level_terms(tile, column));
        }
        costs
    }

    /// Sets `scratch.terms` to each column's negative log likelihood, which is 0 where the column is missing.
    #[inline(always)]
    fn fill_terms(self, tile: &Tile, scratch: &mut Scratch) {
        if self.precision.is_empty() {
            for (column, terms) in scratch.terms[..tile.numbers.len()].iter_mut().enumerate() {
                *terms = self.compute_cauchy_factors(tile, column);
                for term in terms {
                    *term = ln(*term);
                }
            }
        } else {
            self.fill_normal_terms(tile, scratch);
        }
        for column in 0..tile.levels.len() {
            scratch.terms[tile.numbers.len() + column] = self.compute_level_terms(tile, column);
        }
    }

    #[inline(always)]
    fn compute_residuals(self, tile: &Tile, column: usize) -> Strip {
        let mean = self.mean[column];
        combine(&tile.numbers[column], &tile.masks[column], |value, mask| (value - mean) * mask)
    }

    #[inline(always)]
    fn compute_cauchy_factors(self, tile: &Tile, column: usize) -> Strip {
        let residuals = self.compute_residuals(tile, column);
        combine(&residuals, &residuals, |a, b| 1.0 + a * b * (CAUCHY_SCALE * CAUCHY_SCALE).recip())
    }

    #[inline(always)]
    fn compute_level_terms(self, tile: &Tile, column: usize) -> Strip {
        let mut terms = tile.masks[tile.numbers.len() + column];
        for (term, &level) in terms.iter_mut().zip(&tile.levels[column]) {
            *term *= self.level_costs[level as usize];
        }
        terms
    }

    /// Row `column` of the product of the precision matrix and `vectors`.
    #[inline(always)]
    fn multiply_precision(self, column: usize, vectors: &[Strip]) -> Strip {
        let mut product = [0.0; LANES];
        if self.precision.len() == vectors.len() {
            add_multiple(&mut product, self.precision[column], &vectors[column]);
        } else {
            for (&factor, vector) in self.precision[column * vectors.len()..].iter().zip(vectors) {
                add_multiple(&mut product, factor, vector);
            }
        }
        product
    }

    /// Splits half the squared Mahalanobis distance `r' P r` into the terms `r[j] (P r)[j] / 2`.
    #[inline(always)]
    fn fill_normal_terms(self, tile: &Tile, scratch: &mut Scratch) {
        for (column, residuals) in scratch.residuals.iter_mut().enumerate() {
            *residuals = self.compute_residuals(tile, column);
        }
        if !tile.incomplete_columns.is_empty() {
            self.condition_residuals(tile, scratch);
        }
        for column in 0..tile.numbers.len() {
            let gradient = self.multiply_precision(column, &scratch.residuals);
            scratch.terms[column] = combine(&self.compute_residuals(tile, column), &gradient, |a, b| 0.5 * a * b);
        }
    }

    /// Moves each missing residual to its conditional mean, at which `r' P r` is the present numbers' marginal distance.
    /// Every lane runs its own conjugate gradients, with the negative gradient in `scratch.terms`.
    #[inline(always)]
    fn condition_residuals(self, tile: &Tile, scratch: &mut Scratch) {
        let Scratch { terms: descents, residuals, directions, products, .. } = scratch;
        let columns = &tile.incomplete_columns;
        directions.fill([0.0; LANES]);
        for &column in columns {
            let gradient = self.multiply_precision(column, residuals);
            descents[column] = combine(&gradient, &tile.masks[column], |value, mask| value * (mask - 1.0));
        }
        let divide =
            |numerator: f64, denominator: f64| if denominator > 1e-200 { numerator / denominator } else { 0.0 };
        let mut previous_norms = [0.0; LANES];
        for step in 0..tile.missing_counts.into_iter().max().unwrap_or(0).min(MAX_CONDITIONING_STEPS) {
            let norms = sum_products(columns, descents, descents);
            let ratios = combine(&norms, &previous_norms, divide);
            for &column in columns {
                let retained = combine(&ratios, &directions[column], |a, b| a * b);
                directions[column] = combine(&descents[column], &retained, |a, b| a + b);
            }
            for &column in columns {
                let product = self.multiply_precision(column, directions);
                products[column] = combine(&product, &tile.masks[column], |value, mask| value * (1.0 - mask));
            }
            let mut lengths = combine(&norms, &sum_products(columns, directions, products), divide);
            for (length, &missing_count) in lengths.iter_mut().zip(&tile.missing_counts) {
                // A converged row stops, so that its score does not depend on the other rows of its tile.
                *length = if step < missing_count { *length } else { 0.0 };
            }
            for &column in columns {
                add_multiple(&mut residuals[column], 1.0, &combine(&lengths, &directions[column], |a, b| a * b));
                add_multiple(&mut descents[column], -1.0, &combine(&lengths, &products[column], |a, b| a * b));
            }
            previous_norms = norms;
        }
    }
}

/// Each lane's dot product over `columns`.
#[inline(always)]
fn sum_products(columns: &[usize], left: &[Strip], right: &[Strip]) -> Strip {
    let mut sums = [0.0; LANES];
    for &column in columns {
        add_multiple(&mut sums, 1.0, &combine(&left[column], &right[column], |a, b| a * b));
    }
    sums
}
