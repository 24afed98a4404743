//! Numbers that lie on a coarse grid, such as counts, and ratings in steps of 10 or of a half.

use crate::data::ColumnProfile;
use crate::model::ValueGrid;

/// A grid with more steps than this per standard deviation is as good as continuous.
const MAX_STEPS_PER_DEVIATION: f64 = 30.0;
/// The distance from a grid point, in steps, that rounding a value such as a third may cause.
const TOLERANCE: f64 = 0.05;
/// The fraction of the rows that must lie on the grid.
const MIN_COVERAGE: f64 = 0.95;

/// The coarse grid of a numeric column, if it has one. `deviation` is its standard deviation without extreme values.
pub(super) fn find_coarse_grid(profile: &ColumnProfile, deviation: f64) -> Option<ValueGrid> {
    let integers = profile.numbers.is_integer.then_some(ValueGrid { origin: 0.0, step: 1.0 });
    find_grid(profile).or(integers).filter(|grid| deviation < MAX_STEPS_PER_DEVIATION * grid.step)
}

/// The grid whose step is the smallest difference between frequent values, so that a few other values do not hide it.
fn find_grid(profile: &ColumnProfile) -> Option<ValueGrid> {
    let counts: Vec<(f64, usize)> =
        profile.levels.iter().filter_map(|(text, count)| Some((text.parse().ok()?, *count))).collect();
    let min_count = (counts.iter().map(|&(_, count)| count).max()? / 20).max(2);
    let frequent: Vec<f64> = counts.iter().filter(|&&(_, count)| count >= min_count).map(|&(value, _)| value).collect();
    let min_difference = frequent.array_windows().map(|[low, high]| high - low).reduce(f64::min)?;
    let origin = frequent[0];
    let span = frequent[frequent.len() - 1] - origin;
    let grid = ValueGrid { origin, step: span / (span / min_difference).round() };
    let is_on_grid = |value: f64| (value - grid.round(value)).abs() <= TOLERANCE * grid.step;
    let covered_count: usize = counts.iter().filter(|&&(value, _)| is_on_grid(value)).map(|&(_, count)| count).sum();
    (covered_count as f64 >= MIN_COVERAGE * profile.numbers.count as f64).then_some(grid)
}
