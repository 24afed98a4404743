//! Recognises a table of one or more time series, and lays a grid over its times.

use foldhash::HashSet;
use foldwise_core::random::mix_numbers;

use crate::data::{Reading, Variable, sort_present_values};
use crate::table::Kind;
use crate::workflow::fit::validation::FitData;

const MIN_TIME_COUNT: usize = 20;
const MAX_KEY_COUNT: usize = 3;
/// The fraction of the rows that may repeat another's series and time.
const MAX_REPEATED_FRACTION: f64 = 0.02;
/// The fraction of all combinations of a series and a time that must have a row.
const MIN_FILLED_FRACTION: f64 = 0.25;
/// The keys after the first multiply the size of the trend's term, so they have at most this many combinations.
const MAX_MINOR_COMBINATIONS: usize = 32;
const MAX_BUCKET_COUNT: usize = 1200;
/// A day or a week is the bucket if the rows cover this many.
const MIN_CYCLE_COUNT: f64 = 20.0;
/// The days from which an annual cycle can be told from a trend.
pub const MIN_ANNUAL_SPAN: f64 = 500.0;
pub const DAYS_PER_YEAR: f64 = 365.2425;

fn count_distinct(keys: &[u64]) -> usize {
    keys.iter().collect::<HashSet<_>>().len()
}

/// Each row's hash of its values of `variables`, on top of `keys`.
pub fn hash_rows(data: &FitData<'_>, mut keys: Vec<u64>, variables: &[usize]) -> Vec<u64> {
    for &variable in variables {
        // A code tells apart the levels that the variable lacks.
        let is_code =
            |other: &Variable| other.reading == Reading::Code && other.column == data.variables[variable].column;
        let code_index = data.auxiliary_variables.iter().position(is_code).map(|index| data.variables.len() + index);
        mix_numbers(&mut keys, &data.sample.frame.values[code_index.unwrap_or(variable)]);
    }
    keys
}

/// The fewest of `candidates` whose values, with the variable `time`, identify a row. `None` if the table is not a set
/// of series, as a log of events is not.
pub fn find_series_keys(data: &FitData<'_>, time: usize, candidates: &[usize]) -> Option<Vec<usize>> {
    let zeros = vec![0; data.sample.row_count()];
    let time_keys = hash_rows(data, zeros.clone(), &[time]);
    let time_count = count_distinct(&time_keys);
    let min_distinct_count = (1.0 - MAX_REPEATED_FRACTION) * data.sample.count_distinct_rows() as f64;
    let is_filled = |keys: &[usize]| {
        let cell_count = time_count * count_distinct(&hash_rows(data, zeros.clone(), keys));
        data.sample.population_size() as f64 >= MIN_FILLED_FRACTION * cell_count as f64
    };
    let mut keys = Vec::new();
    let mut distinct_count = time_count;
    while (distinct_count as f64) < min_distinct_count && keys.len() < MAX_KEY_COUNT {
        let extended = candidates.iter().rev().map(|&candidate| [&keys[..], &[candidate]].concat());
        let count_cells = |keys: Vec<usize>| (count_distinct(&hash_rows(data, time_keys.clone(), &keys)), keys);
        (distinct_count, keys) =
            extended.filter(|keys| is_filled(keys)).map(count_cells).max_by_key(|(count, _)| *count)?;
    }
    (time_count >= MIN_TIME_COUNT && distinct_count as f64 >= min_distinct_count).then_some(keys)
}

/// Numbers the series that get a trend of their own.
pub struct SeriesIndex {
    /// Each key's variable and number of levels. The first has the most, and varies fastest in a series' number.
    pub keys: Vec<(usize, usize)>,
}

impl SeriesIndex {
    pub fn new(variables: &[Variable], keys: &[usize]) -> Self {
        let mut keys: Vec<(usize, usize)> =
            keys.iter().filter_map(|&key| Some((key, variables[key].level_count()?))).collect();
        keys.sort_by_key(|&(_, level_count)| std::cmp::Reverse(level_count));
        while keys.iter().skip(1).map(|key| key.1).product::<usize>() > MAX_MINOR_COMBINATIONS {
            keys.pop();
        }
        Self { keys }
    }

    /// It is 0 for a single series, which has only the common trend.
    pub fn series_count(&self) -> usize {
        self.keys.iter().map(|key| key.1).reduce(|a, b| a * b).unwrap_or(0)
    }

    pub fn find_series(&self, data: &FitData<'_>, row: usize) -> Option<usize> {
        let add_key = |index: usize, &(variable, level_count): &(usize, usize)| {
            let level = data.sample.frame.values[variable][row];
            (!level.is_nan()).then_some(index * level_count + level as usize)
        };
        self.keys.iter().rev().try_fold(0, add_key).filter(|_| !self.keys.is_empty())
    }
}

/// Buckets of equal width that end with the latest time.
#[derive(Clone, Copy)]
pub struct TimeGrid {
    pub start: f64,
    pub end: f64,
    /// The usual distance between two times.
    pub step: f64,
    pub width: f64,
    pub has_dates: bool,
}

impl TimeGrid {
    /// `times` must have two distinct values.
    pub fn new(times: &[f64], kind: Kind) -> Self {
        let mut times = sort_present_values(times);
        times.dedup();
        let gaps = sort_present_values(&times.array_windows().map(|[a, b]| b - a).collect::<Vec<_>>());
        // Months differ in length, so the step is a mean.
        let usual_gaps = &gaps[..gaps.partition_point(|&gap| gap <= 1.5 * gaps[gaps.len() / 2])];
        let step = usual_gaps.iter().sum::<f64>() / usual_gaps.len() as f64;
        let [start, end] = [times[0], times[times.len() - 1]];
        let has_dates = kind == Kind::Dates;
        let is_covered = |&cycle: &f64| has_dates && step < cycle && end - start >= MIN_CYCLE_COUNT * cycle;
        let width = [7.0, 1.0].into_iter().find(is_covered).unwrap_or(step);
        Self { start, end, step, width: width * ((end - start) / width / MAX_BUCKET_COUNT as f64).ceil(), has_dates }
    }

    pub fn span(self) -> f64 {
        self.end - self.start
    }

    fn count_later_buckets(self, time: f64) -> usize {
        ((self.end - time + 0.5 * self.step) / self.width) as usize
    }

    pub fn bucket_count(self) -> usize {
        1 + self.count_later_buckets(self.start)
    }

    pub fn find_bucket(self, time: f64) -> usize {
        self.bucket_count() - 1 - self.count_later_buckets(time)
    }

    /// The middle of a bucket, which may be in the future.
    pub fn get_center(self, bucket: usize) -> f64 {
        self.end + 0.5 * self.step + (bucket as f64 + 0.5 - self.bucket_count() as f64) * self.width
    }

    /// The number of buckets in a year, if they cover enough of a second year to compare, and a year has several.
    pub fn get_annual_period(self) -> Option<f64> {
        let period = DAYS_PER_YEAR / self.width;
        (self.has_dates && self.span() > MIN_ANNUAL_SPAN && period > 1.9).then_some(period)
    }
}
