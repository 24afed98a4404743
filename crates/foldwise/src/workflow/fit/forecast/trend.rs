//! The trend that all series share and each series' own, as components that continue into the future.

use std::collections::BTreeMap;

use foldwise_core::loss::{Link, Objective};
use rayon::prelude::*;

use super::projection::Projector;
use super::series::{SeriesIndex, TimeGrid};
use super::smoothing::{GridSeries, remove_seasonality, smooth_levels};
use crate::Result;
use crate::data::{Frame, Holidays, add_offsets, to_day_index};
use crate::features::{Axis, Basis, Factor, locate_value};
use crate::model::{Component, ComponentSum, SplineTerm, TensorTerm, apply_inverse_link};
use crate::workflow::fit::validation::FitData;

/// A series' past is stored at this many knots, which are closer together towards its end.
const SERIES_KNOT_COUNT: usize = 20;
/// Under a log link, a level is at least this fraction of the pilot model's.
const MIN_LEVEL_RATIO: f64 = 0.02;

/// Weighted sums of some rows' targets and of the pilot model's predictions.
#[derive(Clone, Copy, Default)]
struct CellSums {
    actual: f64,
    expected: f64,
    weight: f64,
}

/// What a model of main effects leaves of each row.
pub struct PilotResiduals {
    times: Vec<f64>,
    time: usize,
    link: Link,
    sums: Vec<CellSums>,
    /// The pilot model's effect of time.
    time_effect: ComponentSum,
}

/// The trend's components, and what its validation found.
pub struct Trend {
    pub components: Vec<Component>,
    /// Future times, and the variance there of the forecast of the trend, on the link scale.
    pub error_variances: Vec<(f64, f64)>,
    pub common_projector: Projector,
    pub series_count: usize,
}

/// Smoothed series and their continuations, on the link scale.
struct FittedSeries {
    levels: Vec<Vec<f64>>,
    forecasts: Vec<Vec<f64>>,
    projector: Projector,
}

impl PilotResiduals {
    pub fn new(data: &FitData<'_>, time: usize, objective: Objective, mut sum: ComponentSum) -> Result<Self> {
        let metadata = &data.sample.metadata;
        let raw_predictions = add_offsets(sum.compute_raw_predictions(&data.sample.frame)?, &metadata.offsets);
        let to_sums = |(row, expected): (usize, f64)| {
            let weight = metadata.weights[row];
            CellSums { actual: weight * metadata.targets[row], expected: weight * expected, weight }
        };
        let sums = apply_inverse_link(objective, &raw_predictions).into_iter().enumerate().map(to_sums).collect();
        sum.intercepts = vec![0.0];
        sum.components.retain(|component| component.list_term_variables() == [time]);
        Ok(Self { times: data.sample.frame.values[time].to_vec(), time, link: objective.link, sums, time_effect: sum })
    }

    fn add_row(&self, sums: &mut CellSums, row: usize) {
        sums.actual += self.sums[row].actual;
        sums.expected += self.sums[row].expected;
        sums.weight += self.sums[row].weight;
    }

    /// The relative residual under a log link, and otherwise the mean residual.
    fn compute_residual(&self, sums: CellSums) -> f64 {
        let divisor = if self.link == Link::Log { sums.expected } else { sums.weight };
        if divisor > 0.0 { (sums.actual - sums.expected) / divisor } else { 0.0 }
    }

    /// The residual of each day that has rows.
    pub fn sum_by_day(&self) -> BTreeMap<i32, f64> {
        let mut days: BTreeMap<i32, CellSums> = BTreeMap::new();
        for (row, &time) in self.times.iter().enumerate() {
            self.add_row(days.entry(to_day_index(time)).or_default(), row);
        }
        days.into_iter().map(|(day, sums)| (day, self.compute_residual(sums))).collect()
    }

    fn to_grid_series(&self, cells: &[CellSums]) -> GridSeries {
        let total_weight: f64 = cells.iter().map(|cell| cell.weight).sum();
        let filled_count = cells.iter().filter(|cell| cell.weight > 0.0).count() as f64;
        let mean_expected = cells.iter().map(|cell| cell.expected).sum::<f64>() / total_weight.max(f64::MIN_POSITIVE);
        GridSeries {
            values: cells.iter().map(|&cell| self.compute_residual(cell)).collect(),
            weights: cells
                .iter()
                .map(|cell| if cell.weight > 0.0 { cell.weight * filled_count / total_weight } else { 0.0 })
                .collect(),
            importance: total_weight / filled_count.max(1.0)
                * if self.link == Link::Log { mean_expected.powi(2) } else { 1.0 },
        }
    }

    /// Smooths and continues `base` plus each series of residuals.
    fn fit_series(&self, cells: &[CellSums], base: &[f64], grid: TimeGrid) -> FittedSeries {
        let mut all_series: Vec<GridSeries> =
            cells.chunks(base.len()).map(|cells| self.to_grid_series(cells)).collect();
        if let Some(period) = grid.get_annual_period() {
            remove_seasonality(&mut all_series, period);
        }
        let mut levels = smooth_levels(&all_series);
        for (series, levels) in all_series.iter_mut().zip(&mut levels) {
            for ((value, level), base) in series.values.iter_mut().zip(levels).zip(base) {
                if self.link == Link::Log {
                    // A bucket's own logarithm would be biased, and infinite at 0, so it is linearised at the level.
                    let ratio = (1.0 + *level).max(MIN_LEVEL_RATIO);
                    *level = ratio.ln();
                    *value = *level + (1.0 + *value) / ratio - 1.0;
                }
                *value += base;
                *level += base;
            }
        }
        let projector = Projector::fit(&all_series, base.len());
        FittedSeries {
            levels,
            forecasts: all_series.par_iter().map(|series| projector.project(series)).collect(),
            projector,
        }
    }

    /// Holidays are left out, since they say little of the level.
    pub fn fit_trend(
        &self,
        data: &FitData<'_>,
        grid: TimeGrid,
        index: &SeriesIndex,
        holidays: Option<&Holidays>,
    ) -> Result<Trend> {
        let length = grid.bucket_count();
        let mut common_cells = vec![CellSums::default(); length];
        let mut series_cells = vec![CellSums::default(); index.series_count() * length];
        for (row, &time) in self.times.iter().enumerate() {
            if holidays.is_none_or(|holidays| holidays.find_level(time) == 0.0) {
                let bucket = grid.find_bucket(time);
                self.add_row(&mut common_cells[bucket], row);
                if let Some(series) = index.find_series(data, row) {
                    self.add_row(&mut series_cells[series * length + bucket], row);
                }
            }
        }
        for (cell, &common) in series_cells.iter_mut().zip(common_cells.iter().cycle()) {
            cell.expected +=
                self.compute_residual(common) * if self.link == Link::Log { cell.expected } else { cell.weight };
        }
        let centers: Vec<f64> = (0..length).map(|bucket| grid.get_center(bucket)).collect();
        let time_effects =
            self.time_effect.compute_raw_predictions(&Frame::new(length, vec![centers[..].into(); self.time + 1]))?;
        let common = self.fit_series(&common_cells, &time_effects, grid);
        let future: Vec<f64> =
            common.projector.horizons.iter().map(|horizon| grid.get_center(length - 1 + horizon)).collect();
        let values = [&common.levels[0][..], &common.forecasts[0]].concat();
        let mut components = vec![Component::Spline(SplineTerm {
            variable: self.time,
            knots: [&centers[..], &future].concat(),
            values,
        })];
        let mut variances = common.projector.error_variances.clone();
        if !series_cells.is_empty() {
            let series = self.fit_series(&series_cells, &vec![0.0; length], grid);
            foldwise_core::kernels::add_scaled(&mut variances, 1.0, &series.projector.error_variances);
            components.push(build_series_term(&series, index, self.time, &centers, &future));
        }
        Ok(Trend {
            components,
            error_variances: future.into_iter().zip(variances).collect(),
            common_projector: common.projector,
            series_count: series_cells
                .chunks(length)
                .filter(|cells| cells.iter().any(|cell| cell.weight > 0.0))
                .count()
                .max(1),
        })
    }
}

/// The weighted mean of `levels`, which are at `centers`, under each knot's hat function.
fn average_at_knots(levels: &[f64], centers: &[f64], knots: &[f64]) -> Vec<f64> {
    let mut sums = vec![[0.0; 2]; knots.len()];
    for (level, &center) in levels.iter().zip(centers) {
        let position = locate_value(knots, center);
        for (knot, height) in [(position.interval, 1.0 - position.fraction), (position.interval + 1, position.fraction)]
        {
            sums[knot] = [sums[knot][0] + height * level, sums[knot][1] + height];
        }
    }
    sums.iter().map(|[level_sum, height_sum]| level_sum / height_sum).collect()
}

/// A tensor product of hat functions of the time, indicators of the minor keys, and the series' values by the first key.
fn build_series_term(
    series: &FittedSeries,
    index: &SeriesIndex,
    time: usize,
    centers: &[f64],
    future: &[f64],
) -> Component {
    let last_bucket = centers.len() - 1;
    let get_knot = |knot: usize| centers[last_bucket - last_bucket * knot * knot / (SERIES_KNOT_COUNT - 1).pow(2)];
    let mut past: Vec<f64> = (0..SERIES_KNOT_COUNT).rev().map(get_knot).collect();
    past.dedup();
    let join = |(levels, forecasts): (&Vec<f64>, &Vec<f64>)| {
        [average_at_knots(levels, centers, &past), forecasts.clone()].concat()
    };
    let values: Vec<Vec<f64>> = series.levels.iter().zip(&series.forecasts).map(join).collect();
    let knots = [&past[..], future].concat();
    let knot_count = knots.len();
    let list_indicators =
        |count: usize| (0..count).map(|one| (0..count).map(|index| f64::from(index == one)).collect()).collect();

    let (major, major_count) = index.keys[0];
    let mut variables: Vec<usize> = index.keys.iter().map(|key| key.0).chain([time]).collect();
    variables.sort_unstable();
    let make_factor =
        |variable: usize, function: usize| Factor(variables.partition_point(|&other| other < variable), function);
    let mut major_functions = Vec::new();
    let mut products = Vec::new();
    for (combination, values) in values.chunks(major_count).enumerate() {
        for knot in 0..knot_count {
            let mut factors = vec![make_factor(time, knot), make_factor(major, major_functions.len())];
            let mut remainder = combination;
            for &(variable, level_count) in &index.keys[1..] {
                factors.push(make_factor(variable, remainder % level_count));
                remainder /= level_count;
            }
            factors.sort_unstable_by_key(|factor| factor.0);
            products.push(factors);
            major_functions.push(values.iter().map(|series| series[knot]).collect());
        }
    }
    let mut axes = vec![
        Axis { variable: time, basis: Basis::Knots { knots, functions: list_indicators(knot_count) } },
        Axis { variable: major, basis: Basis::Levels(major_functions) },
    ];
    axes.extend(
        index.keys[1..]
            .iter()
            .map(|&(variable, count)| Axis { variable, basis: Basis::Levels(list_indicators(count)) }),
    );
    axes.sort_unstable_by_key(|axis| axis.variable);
    Component::Tensor(TensorTerm { axes, coefficients: vec![1.0; products.len()], products })
}
