//! Each term's shape, computed from the saved components.

use super::bands::Posterior;
use super::get_output_class;
use super::terms::{TermGroup, evaluate_components, get_output};
use crate::Result;
use crate::data::{Frame, Reading, Variable, sort_present_values};
use crate::features::locate_value;
use crate::model::{Effect, EffectCurve, EffectGrid, PairEffect};
use crate::privacy::{compute_masked_quantile, is_disclosable, mask_value};
use crate::table::Kind;

const MAX_CLASSES_PER_EFFECT: usize = 4;
/// The most points of a main effect, and of each side of a pair.
const EFFECT_POINT_COUNT: usize = 48;
const PAIR_POINT_COUNT: usize = 16;
const MAX_LEVELS: usize = 24;

pub struct EffectPlotter<'a> {
    pub variables: &'a [Variable],
    pub target: &'a Variable,
    pub rows: &'a Frame<'a>,
}

impl EffectPlotter<'_> {
    /// The values at which to evaluate a variable, and their labels. A number's are quantiles, and with
    /// `fills_gaps` also evenly spaced values. None discloses a row.
    pub fn choose_points(&self, variable: usize, max_count: usize, fills_gaps: bool) -> (Vec<f64>, EffectGrid) {
        let description = &self.variables[variable];
        let sorted = sort_present_values(&self.rows.values[variable]);
        let mut runs: Vec<&[f64]> = sorted.chunk_by(|a, b| a == b).collect();
        if description.level_count().is_some() {
            runs.retain(|run| is_disclosable(run.len()));
            runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
            let mut levels: Vec<f64> = runs.iter().take(max_count).map(|run| run[0]).collect();
            levels.sort_unstable_by(f64::total_cmp);
            let names = description.level_names();
            let grid = EffectGrid::Levels(levels.iter().map(|&level| names[level as usize].clone()).collect());
            return (levels, grid);
        }
        let get_quantile = |fraction: f64| compute_masked_quantile(&sorted, fraction);
        let mut points: Vec<f64>;
        if runs.len() <= max_count {
            points = runs.iter().filter_map(|run| mask_value(&sorted, run[0])).collect();
        } else {
            let (step_count, low, high) =
                if fills_gaps { (max_count / 2, 0.002, 0.998) } else { (max_count, 0.02, 0.98) };
            let steps = (0..step_count).map(|step| step as f64 / (step_count - 1) as f64);
            points = steps.clone().filter_map(|step| get_quantile(low + step * (high - low))).collect();
            if let (true, &[first, .., last]) = (fills_gaps, &points[..]) {
                points.extend(steps.map(|step| first * (1.0 - step) + last * step));
            }
        }
        points.sort_unstable_by(f64::total_cmp);
        points.dedup();
        let is_date = description.column.kind == Kind::Dates && description.reading == Reading::Number;
        let to_grid = if is_date { EffectGrid::Dates } else { EffectGrid::Numbers };
        (points.clone(), to_grid(points))
    }

    /// For each row, the index of the nearest of `points`, if it has one.
    fn assign_rows(&self, variable: usize, points: &[f64]) -> Vec<Option<usize>> {
        let needs_equality = self.variables[variable].level_count().is_some() || points.len() < 2;
        let find_nearest = |&value: &f64| {
            if needs_equality || value.is_nan() {
                return points.iter().position(|&point| point == value);
            }
            let position = locate_value(points, value);
            Some(position.interval + usize::from(position.fraction > 0.5))
        };
        self.rows.values[variable].iter().map(find_nearest).collect()
    }

    /// The fraction of the rows nearest to each of `points`.
    pub fn compute_row_fractions(&self, variable: usize, points: &[f64]) -> Vec<f64> {
        let mut row_fractions = vec![0.0; points.len()];
        for index in self.assign_rows(variable, points).into_iter().flatten() {
            row_fractions[index] += (self.rows.row_count as f64).recip();
        }
        row_fractions
    }

    /// A frame in which every variable but those in `columns` is missing.
    pub fn build_grid(&self, columns: Vec<(usize, Vec<f64>)>) -> Frame<'static> {
        let row_count = columns[0].1.len();
        let mut frame = Frame::new(row_count, vec![vec![f64::NAN; row_count].into(); self.variables.len()]);
        for (variable, values) in columns {
            frame.values[variable] = values.into();
        }
        frame
    }

    /// Without `posterior`, it has no bands.
    pub fn plot_main_effect(&self, group: &TermGroup<'_>, posterior: Option<&Posterior<'_>>) -> Result<Effect> {
        let variable = group.variables[0];
        let output_count = group.outputs.len();
        let max_count = if self.variables[variable].level_count().is_some() { MAX_LEVELS } else { EFFECT_POINT_COUNT };
        let (points, at) = self.choose_points(variable, max_count, true);
        let grid = self.build_grid(vec![(variable, points.iter().copied().chain([f64::NAN]).collect())]);
        let values = evaluate_components(&group.components, &grid, output_count)?;
        let has_missing = !matches!(at, EffectGrid::Levels(_))
            && is_disclosable(self.rows.values[variable].iter().filter(|value| value.is_nan()).count());
        let outputs = group.select_outputs(MAX_CLASSES_PER_EFFECT);
        let make_curve = |(&output, mut margins): (&usize, Vec<f64>)| {
            let mut values: Vec<f64> = get_output(&values, output, output_count)
                .iter()
                .map(|value| value - group.outputs[output].mean)
                .collect();
            margins.pop();
            let missing = values.pop().filter(|_| has_missing);
            EffectCurve { class: get_output_class(self.target, output), values, margins, missing }
        };
        let margins = match posterior {
            Some(posterior) => posterior.compute_margins(variable, &grid, &outputs)?,
            None => vec![Vec::new(); outputs.len()],
        };
        let curves = outputs.iter().zip(margins).map(make_curve).collect();
        let row_fractions = self.compute_row_fractions(variable, &points);
        Ok(Effect { column: self.variables[variable].name(), at, row_fractions, curves })
    }

    pub fn plot_pair(&self, group: &TermGroup<'_>) -> Result<PairEffect> {
        let variables = [group.variables[0], group.variables[1]];
        let [(first, first_grid), (second, second_grid)] =
            variables.map(|variable| self.choose_points(variable, PAIR_POINT_COUNT, false));
        let (first_column, second_column) = first.iter().flat_map(|&a| second.iter().map(move |&b| (a, b))).unzip();
        let grid = self.build_grid(vec![(variables[0], first_column), (variables[1], second_column)]);
        let output = group.select_outputs(1)[0];
        let values = get_output(
            &evaluate_components(&group.components, &grid, group.outputs.len())?,
            output,
            group.outputs.len(),
        );
        let mut row_fractions = vec![vec![0.0; second.len()]; first.len()];
        for cell in self.assign_rows(variables[0], &first).into_iter().zip(self.assign_rows(variables[1], &second)) {
            if let (Some(i), Some(j)) = cell {
                row_fractions[i][j] += (self.rows.row_count as f64).recip();
            }
        }
        Ok(PairEffect {
            columns: variables.map(|variable| self.variables[variable].name()),
            at: [first_grid, second_grid],
            class: get_output_class(self.target, output),
            values: values.chunks(second.len().max(1)).map(<[f64]>::to_vec).collect(),
            row_fractions,
        })
    }
}
