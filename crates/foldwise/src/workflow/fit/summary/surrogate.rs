//! Approximates components that cannot be plotted by main effects and pairs that can.

use rayon::prelude::*;

use crate::data::{Frame, Variable, sort_present_values};
use crate::features::{Axis, Basis, Factor, locate_value};
use crate::model::{CategoricalTerm, Component, LinearTerm, SplineTerm, TensorTerm};

const MAIN_KNOT_COUNT: usize = 20;
const PAIR_KNOT_COUNT: usize = 7;
const MAX_PAIR_LEVELS: usize = 32;
const MAX_PAIRED_VARIABLES: usize = 12;
const MAX_PAIR_COUNT: usize = 8;
const SWEEP_COUNT: usize = 8;
/// Added to each cell's weight, in rows, so that sparse cells move little.
const PRIOR_WEIGHT: f64 = 6.0;
/// The fraction of the variation that a pair must explain.
const MIN_PAIR_FRACTION: f64 = 0.002;

/// The cells of one variable: its levels, or its knots and then one cell for a missing number.
#[derive(Clone)]
struct Grid {
    variable: usize,
    /// Empty for levels.
    knots: Vec<f64>,
    cell_count: usize,
}

impl Grid {
    fn new(variable: usize, description: &Variable, values: &[f64], knot_count: usize) -> Option<Self> {
        if let Some(cell_count) = description.level_count() {
            return Some(Self { variable, knots: Vec::new(), cell_count });
        }
        let sorted = sort_present_values(values);
        let last = sorted.len().checked_sub(1)?;
        let mut knots = sorted.clone();
        knots.dedup();
        if knots.len() > knot_count {
            knots = (0..knot_count).map(|index| sorted[index * last / (knot_count - 1)]).collect();
            knots.dedup();
        }
        (knots.len() > 1).then(|| Self { variable, cell_count: knots.len() + 1, knots })
    }

    /// Two cells and their weights.
    fn locate(&self, value: f64) -> [(usize, f64); 2] {
        match (self.knots.is_empty(), value.is_nan()) {
            (true, true) => [(0, 0.0); 2],
            (true, false) => [(value as usize, 1.0), (0, 0.0)],
            (false, true) => [(self.knots.len(), 1.0), (0, 0.0)],
            (false, false) => {
                let position = locate_value(&self.knots, value);
                [(position.interval, 1.0 - position.fraction), (position.interval + 1, position.fraction)]
            }
        }
    }

    fn function_count(&self) -> usize {
        self.cell_count - usize::from(!self.knots.is_empty())
    }

    fn to_axis(&self) -> Axis {
        let count = self.function_count();
        let functions = (0..count).map(|i| (0..count).map(|j| f64::from(i == j)).collect()).collect();
        let basis = if self.knots.is_empty() {
            Basis::Levels(functions)
        } else {
            Basis::Knots { knots: self.knots.clone(), functions }
        };
        Axis { variable: self.variable, basis }
    }
}

/// A function on one grid or on the product of two.
struct GridTerm {
    grids: Vec<Grid>,
    /// Each row's cells and their weights: two per row on one grid, and four on two.
    entries: Vec<(u32, f32)>,
    cell_weights: Vec<f64>,
    /// Each cell's value for each output in turn.
    values: Vec<f64>,
}

impl GridTerm {
    fn new(grids: Vec<Grid>, rows: &Frame<'_>, output_count: usize) -> Self {
        let mut entries = Vec::new();
        let mut cell_weights = vec![PRIOR_WEIGHT; grids.iter().map(|grid| grid.cell_count).product()];
        for row in 0..rows.row_count {
            let locate = |grid: &Grid| grid.locate(rows.values[grid.variable][row]);
            let mut push = |cell: usize, weight: f64| {
                entries.push((cell as u32, weight as f32));
                cell_weights[cell] += weight;
            };
            for (cell, weight) in locate(&grids[0]) {
                let Some(second) = grids.get(1) else {
                    push(cell, weight);
                    continue;
                };
                for (other, other_weight) in locate(second) {
                    // A tensor term is 0 where a number is missing.
                    let is_present = cell < grids[0].function_count() && other < second.function_count();
                    push(cell * second.cell_count + other, if is_present { weight * other_weight } else { 0.0 });
                }
            }
        }
        Self { grids, entries, values: vec![0.0; cell_weights.len() * output_count], cell_weights }
    }

    /// Each cell's shrunken mean residual.
    fn compute_steps(&self, residuals: &[f64], output_count: usize) -> Vec<f64> {
        let mut steps = vec![0.0; self.values.len()];
        for (entries, residuals) in
            self.entries.chunks_exact(1 << self.grids.len()).zip(residuals.chunks_exact(output_count))
        {
            for &(cell, weight) in entries {
                for (step, residual) in steps[cell as usize * output_count..].iter_mut().zip(residuals) {
                    *step += f64::from(weight) * residual;
                }
            }
        }
        for (steps, weight) in steps.chunks_exact_mut(output_count).zip(&self.cell_weights) {
            steps.iter_mut().for_each(|step| *step /= weight);
        }
        steps
    }

    fn sum_squares(&self, values: &[f64], output_count: usize) -> f64 {
        values.iter().enumerate().map(|(index, value)| self.cell_weights[index / output_count] * value * value).sum()
    }

    /// One step of backfitting.
    fn absorb_residuals(&mut self, residuals: &mut [f64], output_count: usize) {
        let steps = self.compute_steps(residuals, output_count);
        for (entries, residuals) in
            self.entries.chunks_exact(1 << self.grids.len()).zip(residuals.chunks_exact_mut(output_count))
        {
            for &(cell, weight) in entries {
                for (residual, step) in residuals.iter_mut().zip(&steps[cell as usize * output_count..]) {
                    *residual -= f64::from(weight) * step;
                }
            }
        }
        foldwise_core::kernels::add_scaled(&mut self.values, 1.0, &steps);
    }

    fn into_components(mut self, output_count: usize) -> Vec<Component> {
        match &self.grids[..] {
            [first, second] => {
                let cells: Vec<(usize, usize)> = (0..first.function_count())
                    .flat_map(|i| (0..second.function_count()).map(move |j| (i, j)))
                    .collect();
                let values = &self.values;
                let iter_output = |output: usize| {
                    cells.iter().map(move |(i, j)| values[(i * second.cell_count + j) * output_count + output])
                };
                vec![Component::Tensor(TensorTerm {
                    axes: vec![first.to_axis(), second.to_axis()],
                    products: cells.iter().map(|&(i, j)| vec![Factor(0, i), Factor(1, j)]).collect(),
                    coefficients: (0..output_count).flat_map(iter_output).collect(),
                })]
            }
            [Grid { variable, knots, .. }] if !knots.is_empty() => {
                let variable = *variable;
                let missing_values = self.values.split_off(knots.len() * output_count);
                let missing =
                    LinearTerm { variable, center: 0.0, range: None, slopes: vec![0.0; output_count], missing_values };
                vec![
                    Component::Spline(SplineTerm { variable, knots: knots.clone(), values: self.values }),
                    Component::Linear(missing),
                ]
            }
            grids => vec![Component::Categorical(CategoricalTerm { variable: grids[0].variable, values: self.values })],
        }
    }
}

/// Components whose sum approximates the row-major `values` on `rows`, up to a constant.
pub fn fit_surrogate(variables: &[Variable], rows: &Frame<'_>, values: &[f64], output_count: usize) -> Vec<Component> {
    let mut residuals = values.to_vec();
    for output in 0..output_count {
        let mean = values.iter().skip(output).step_by(output_count).sum::<f64>() / rows.row_count as f64;
        residuals.iter_mut().skip(output).step_by(output_count).for_each(|residual| *residual -= mean);
    }
    let total = foldwise_core::kernels::dot(&residuals, &residuals);
    let build_grid =
        |variable: usize, knot_count| Grid::new(variable, &variables[variable], &rows.values[variable], knot_count);
    let build_main = |variable| Some(GridTerm::new(vec![build_grid(variable, MAIN_KNOT_COUNT)?], rows, output_count));
    let mut terms: Vec<GridTerm> = (0..variables.len()).into_par_iter().filter_map(build_main).collect();
    let score_term = |term: &GridTerm, residuals: &[f64]| {
        // Even noise would explain its mean square in each cell.
        let noise = foldwise_core::kernels::dot(residuals, residuals) / rows.row_count as f64;
        term.sum_squares(&term.compute_steps(residuals, output_count), output_count)
            - noise * term.cell_weights.len() as f64
    };
    let sort_descending = |terms: Vec<GridTerm>, get_score: &(dyn Fn(&GridTerm) -> f64 + Sync)| {
        let mut scored: Vec<(f64, GridTerm)> = terms.into_par_iter().map(|term| (get_score(&term), term)).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored
    };
    let backfit = |terms: &mut [GridTerm], residuals: &mut [f64]| {
        for _ in 0..SWEEP_COUNT {
            terms.iter_mut().for_each(|term| term.absorb_residuals(residuals, output_count));
        }
    };
    terms = sort_descending(terms, &|term| score_term(term, &residuals)).into_iter().map(|(_, term)| term).collect();
    backfit(&mut terms, &mut residuals);

    let ranked = sort_descending(terms, &|term| term.sum_squares(&term.values, output_count));
    let coarse_grids = ranked.iter().filter_map(|(_, term)| build_grid(term.grids[0].variable, PAIR_KNOT_COUNT));
    let mut grids: Vec<Grid> =
        coarse_grids.filter(|grid| grid.cell_count <= MAX_PAIR_LEVELS).take(MAX_PAIRED_VARIABLES).collect();
    grids.sort_by_key(|grid| grid.variable);
    let index_pairs: Vec<(usize, usize)> = (0..grids.len()).flat_map(|j| (0..j).map(move |i| (i, j))).collect();
    let build_pair =
        |&(i, j): &(usize, usize)| GridTerm::new(vec![grids[i].clone(), grids[j].clone()], rows, output_count);
    let scored =
        sort_descending(index_pairs.par_iter().map(build_pair).collect(), &|term| score_term(term, &residuals));
    let significant = scored.into_iter().take(MAX_PAIR_COUNT).filter(|(gain, _)| *gain > MIN_PAIR_FRACTION * total);
    let mut pairs: Vec<GridTerm> = significant.map(|(_, term)| term).collect();
    backfit(&mut pairs, &mut residuals);
    ranked.into_iter().map(|(_, term)| term).chain(pairs).flat_map(|term| term.into_components(output_count)).collect()
}
