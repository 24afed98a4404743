//! The seasonal naive forecast, which a model is compared with.

use foldhash::HashMap;

use super::series::{TimeGrid, hash_rows};
use crate::data::Calendar;
use crate::model::{NaiveForecast, Season};
use crate::workflow::fit::validation::FitData;

const MINUTES_PER_DAY: f64 = 1440.0;
/// With a longer step, a time's season is its month.
const MAX_WEEKLY_STEP: f64 = 20.0;

/// The season's length in days. A year is 52 weeks, which keeps the weekday.
fn get_length(season: Season) -> f64 {
    match season {
        Season::None => 0.0,
        Season::Day => 1.0,
        Season::Week => 7.0,
        Season::Year => 364.0,
    }
}

fn compute_phase(season: Season, time: f64, grid: TimeGrid) -> i64 {
    match season {
        Season::None => 0,
        Season::Year if grid.step > MAX_WEEKLY_STEP => Calendar::Month.compute_value(time) as i64,
        Season::Day | Season::Week | Season::Year => {
            (time * MINUTES_PER_DAY).round().rem_euclid(get_length(season) * MINUTES_PER_DAY) as i64
        }
    }
}

/// The scores on the test rows of whichever season scores best there. `grid` covers the training rows.
pub fn score_naive_forecast(data: &FitData<'_>, time: usize, keys: &[usize], grid: TimeGrid) -> Option<NaiveForecast> {
    let times = &data.sample.frame.values[time];
    let metadata = &data.sample.metadata;
    let series = hash_rows(data, vec![0; times.len()], keys);
    let (test_rows, mut training_rows): (Vec<usize>, Vec<usize>) =
        (0..times.len()).partition(|&row| data.is_test_row(row));
    training_rows.sort_by(|&a, &b| times[a].total_cmp(&times[b]));
    let last_target = metadata.targets[*training_rows.last()?];
    let last_targets: HashMap<u64, f64> =
        training_rows.iter().map(|&row| (series[row], metadata.targets[row])).collect();
    let score_season = |season: Season| {
        let get_key = |row: usize| (series[row], compute_phase(season, times[row], grid));
        let latest: HashMap<_, f64> = training_rows.iter().map(|&row| (get_key(row), metadata.targets[row])).collect();
        let [mut squares, mut magnitudes, mut total_weight] = [0.0; 3];
        for &row in &test_rows {
            let forecast = latest.get(&get_key(row)).or(last_targets.get(&series[row])).unwrap_or(&last_target);
            let error = metadata.targets[row] - forecast;
            squares += metadata.weights[row] * error * error;
            magnitudes += metadata.weights[row] * error.abs();
            total_weight += metadata.weights[row];
        }
        NaiveForecast { season, rmse: (squares / total_weight).sqrt(), mae: magnitudes / total_weight }
    };
    let is_covered =
        |&season: &Season| grid.has_dates && (1.5 * grid.step..=grid.span() + grid.step).contains(&get_length(season));
    let seasons =
        [Season::None].into_iter().chain([Season::Day, Season::Week, Season::Year].into_iter().filter(is_covered));
    seasons.map(score_season).filter(|scores| scores.rmse.is_finite()).min_by(|a, b| a.rmse.total_cmp(&b.rmse))
}
