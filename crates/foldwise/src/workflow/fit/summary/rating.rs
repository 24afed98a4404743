//! An additive model under a log link, as a table of multipliers.

use foldwise_core::stats::argmax;

use super::effects::EffectPlotter;
use super::terms::{TermGroup, evaluate_components};
use crate::Result;
use crate::model::{EffectGrid, RatingFactor, RatingTable};

/// The most points of a number in a term of one, two and three or more variables. One with fewer distinct values has
/// them all.
const MAX_NUMBER_POINTS: [usize; 3] = [128, 24, 8];
/// A model with more multipliers than this has no table.
const MAX_MULTIPLIER_COUNT: usize = 50_000;

/// `None` if some term is not a function of a few variables, or if the table would be too large.
pub fn build_rating_table(
    plotter: &EffectPlotter<'_>,
    intercept: f64,
    groups: &[TermGroup<'_>],
) -> Result<Option<RatingTable>> {
    let mut log_base = intercept;
    let mut factors = Vec::new();
    let mut multiplier_count: usize = 0;
    for group in groups {
        if group.variables.is_empty() || group.variables.iter().any(|&variable| variable >= plotter.variables.len()) {
            return Ok(None);
        }
        let choose_points = |&variable: &usize| {
            let max_count = match plotter.variables[variable].level_count() {
                Some(level_count) => level_count,
                None => MAX_NUMBER_POINTS[group.variables.len().min(MAX_NUMBER_POINTS.len()) - 1],
            };
            plotter.choose_points(variable, max_count, true)
        };
        let (points, at): (Vec<Vec<f64>>, Vec<EffectGrid>) = group.variables.iter().map(choose_points).unzip();
        let cell_count = points.iter().fold(1, |count: usize, points| count.saturating_mul(points.len()));
        multiplier_count = multiplier_count.saturating_add(cell_count);
        if multiplier_count > MAX_MULTIPLIER_COUNT {
            return Ok(None);
        }
        let mut stride = cell_count;
        let expand_points = |(&variable, points): (&usize, &Vec<f64>)| {
            stride /= points.len().max(1);
            (variable, (0..cell_count).map(|cell| points[cell / stride % points.len()]).chain([f64::NAN]).collect())
        };
        let grid = plotter.build_grid(group.variables.iter().zip(&points).map(expand_points).collect());
        let values = evaluate_components(&group.components, &grid, 1)?;
        let reference = match &at[..] {
            [_] if cell_count == 0 => 0.0,
            [EffectGrid::Levels(_)] => values[argmax(&plotter.compute_row_fractions(group.variables[0], &points[0]))],
            [_] => values[find_median(&plotter.compute_row_fractions(group.variables[0], &points[0]))],
            _ => 0.0,
        };
        log_base += reference;
        let mut multipliers: Vec<f64> = values.iter().map(|value| (value - reference).exp().min(f64::MAX)).collect();
        factors.push(RatingFactor {
            columns: group.variables.iter().map(|&variable| plotter.variables[variable].name()).collect(),
            at,
            missing: multipliers.remove(cell_count),
            multipliers,
        });
    }
    Ok(Some(RatingTable { base: log_base.exp().min(f64::MAX), factors }))
}

/// The index at which the cumulative sum of `fractions` reaches half its total.
fn find_median(fractions: &[f64]) -> usize {
    let mut remaining = 0.5 * fractions.iter().sum::<f64>();
    let is_reached = |fraction: &f64| {
        remaining -= fraction;
        remaining <= 0.0
    };
    fractions.iter().position(is_reached).unwrap_or(0)
}
