//! Mergeable statistics of a column's numbers, from which sentinels, integer dates and large codes are inferred.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::table::Notation;
use crate::table::cell::integer_date;

/// From this magnitude, distinct integers can be equal as `f64`.
const MIN_INEXACT_INTEGER: f64 = (1u64 << 53) as f64;
/// A sentinel is inferred only beside at least this many other values.
const MIN_ORDINARY_COUNT: usize = 10;
/// The distance from a sentinel to the other values, in multiples of their range. Large values are common in
/// right-skewed data, so a positive sentinel must be further out.
const MIN_NEGATIVE_DISTANCE: f64 = 2.0;
const MIN_POSITIVE_DISTANCE: f64 = 5.0;

/// How conventional a number is as a code for a missing value.
#[derive(Clone, Copy, PartialEq)]
enum SentinelKind {
    /// Such as -999, 9999 or the limit of an integer type.
    Conventional,
    /// Such as -200 or 99, which must occur more than once.
    Possible,
}

fn classify_sentinel(value: f64) -> Option<SentinelKind> {
    const FILL_VALUES: [f64; 17] = [
        -99.9,
        -99.99,
        -999.9,
        -999.99,
        -999.25,
        -9999.9,
        -9999.99,
        999.9,
        9999.9,
        -32767.0,
        -32768.0,
        32767.0,
        65535.0,
        -2147483648.0,
        2147483647.0,
        -1e30,
        1e30,
    ];
    const SURVEY_CODES: [f64; 17] = [
        -9.0, -9.99, -77.0, -88.0, -98.0, -777.0, -888.0, -998.0, 97.0, 98.0, 99.0, 777.0, 888.0, 997.0, 998.0, 8888.0,
        9998.0,
    ];
    const NINES: [f64; 8] = [99.0, 999.0, 9999.0, 99999.0, 999999.0, 9999999.0, 99999999.0, 999999999.0];
    // -100 is a total loss in percent.
    let is_round_negative = (-1000.0..-100.0).contains(&value) && value % 100.0 == 0.0;
    if is_round_negative || SURVEY_CODES.contains(&value) {
        Some(SentinelKind::Possible)
    } else {
        (NINES.contains(&value.abs()) || FILL_VALUES.contains(&value)).then_some(SentinelKind::Conventional)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ValueRange {
    pub count: usize,
    /// The extremes of the values that cannot be sentinels.
    pub min: f64,
    pub max: f64,
    /// Possible sentinels with their counts. The count is complete for those outside `min..=max`.
    candidates: Vec<(f64, usize)>,
    /// The number of values of at least 2^53 in magnitude.
    pub inexact_count: usize,
    /// Whether every value is a date like 20240131, or a null date.
    pub is_yyyymmdd: bool,
}

impl Default for ValueRange {
    fn default() -> Self {
        let candidates = Vec::new();
        Self { count: 0, min: f64::INFINITY, max: f64::NEG_INFINITY, candidates, inexact_count: 0, is_yyyymmdd: true }
    }
}

impl ValueRange {
    /// The statistics of the values that are not NaN.
    pub fn from_values(values: &[f64]) -> Self {
        let mut range = pulp::Arch::new().dispatch(
            #[inline(always)]
            || Self::scan_extremes(values),
        );
        // A candidate between two ordinary values is no sentinel, so most columns need only their extremes.
        if [range.min, range.max].into_iter().any(|extreme| classify_sentinel(extreme).is_some()) {
            range.separate_candidates(values);
        }
        if range.min <= -MIN_INEXACT_INTEGER || range.max >= MIN_INEXACT_INTEGER {
            range.inexact_count = values.iter().filter(|value| value.abs() >= MIN_INEXACT_INTEGER).count();
        }
        range.is_yyyymmdd = values.iter().all(|&value| is_yyyymmdd(value));
        range
    }

    #[inline(always)]
    fn scan_extremes(values: &[f64]) -> Self {
        const LANES: usize = 16;
        let mut minima = [f64::INFINITY; LANES];
        let mut maxima = [f64::NEG_INFINITY; LANES];
        let (groups, remainder) = values.as_chunks::<LANES>();
        let padded = std::array::from_fn(|lane| remainder.get(lane).copied().unwrap_or(f64::NAN));
        for groups in [groups, &[padded]] {
            for group in groups {
                for (lane, &value) in group.iter().enumerate() {
                    minima[lane] = if value < minima[lane] { value } else { minima[lane] };
                    maxima[lane] = if value > maxima[lane] { value } else { maxima[lane] };
                }
            }
        }
        Self {
            count: values.iter().filter(|value| !value.is_nan()).count(),
            min: minima.into_iter().fold(f64::INFINITY, f64::min),
            max: maxima.into_iter().fold(f64::NEG_INFINITY, f64::max),
            ..Self::default()
        }
    }

    fn separate_candidates(&mut self, values: &[f64]) {
        self.min = f64::INFINITY;
        self.max = f64::NEG_INFINITY;
        for &value in values {
            if !(value.is_nan() || (self.min..=self.max).contains(&value)) {
                self.add_extreme(value, 1);
            }
        }
    }

    fn add_extreme(&mut self, value: f64, count: usize) {
        if let Some(candidate) = self.candidates.iter_mut().find(|(known, _)| *known == value) {
            candidate.1 += count;
        } else if classify_sentinel(value).is_some() {
            self.candidates.push((value, count));
        } else {
            self.min = self.min.min(value);
            self.max = self.max.max(value);
        }
    }

    /// Adds `count` copies of a finite value.
    pub fn add(&mut self, value: f64, count: usize) {
        self.count += count;
        self.add_extreme(value, count);
        self.is_yyyymmdd = self.is_yyyymmdd && is_yyyymmdd(value);
        if value.abs() >= MIN_INEXACT_INTEGER {
            self.inexact_count += count;
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.min = self.min.min(later.min);
        self.max = self.max.max(later.max);
        self.inexact_count += later.inexact_count;
        self.is_yyyymmdd &= later.is_yyyymmdd;
        for (value, count) in later.candidates {
            self.add_extreme(value, count);
        }
    }

    /// The possible sentinels outside `min..=max`, with their counts.
    fn iter_outliers(&self) -> impl Iterator<Item = (f64, usize)> {
        self.candidates.iter().copied().filter(|(value, _)| !(self.min..=self.max).contains(value))
    }

    pub fn has_outliers(&self) -> bool {
        self.iter_outliers().next().is_some()
    }

    /// The number of cells that contain `sentinel`.
    pub fn count_sentinel(&self, sentinel: f64) -> usize {
        self.candidates.iter().find(|(value, _)| *value == sentinel).map_or(0, |&(_, count)| count)
    }

    /// The values that encode a missing value, in ascending order. `table_sentinels` are those of other columns.
    pub fn find_sentinels(&self, table_sentinels: &[f64]) -> Vec<f64> {
        let mut outliers: Vec<_> = self.iter_outliers().collect();
        outliers.sort_by(|left, right| left.0.total_cmp(&right.0));
        if self.min >= self.max
            || self.count - outliers.iter().map(|(_, count)| count).sum::<usize>() < MIN_ORDINARY_COUNT
        {
            return Vec::new();
        }
        let mut ordinary = self.min..=self.max;
        // A rejected outlier widens the ordinary range, which may reject the next: -200, then -300, then -400.
        while let Some(index) =
            outliers.iter().position(|&(value, count)| !is_sentinel(value, count, &ordinary, table_sentinels))
        {
            let (value, count) = outliers.remove(index);
            // One rare code, such as a single 98, says nothing about the range of the measurements.
            if count > 1 || !is_distant(value, &ordinary) {
                ordinary = ordinary.start().min(value)..=ordinary.end().max(value);
            }
        }
        outliers.into_iter().map(|(value, _)| value).collect()
    }
}

fn is_distant(value: f64, ordinary: &RangeInclusive<f64>) -> bool {
    let width = ordinary.end() - ordinary.start();
    if value < 0.0 {
        ordinary.start() - value >= MIN_NEGATIVE_DISTANCE * width
    } else {
        value - ordinary.end() >= MIN_POSITIVE_DISTANCE * width.max(ordinary.end().abs() / 2.0)
    }
}

fn is_sentinel(value: f64, count: usize, ordinary: &RangeInclusive<f64>, table_sentinels: &[f64]) -> bool {
    let is_known = classify_sentinel(value) == Some(SentinelKind::Conventional) || table_sentinels.contains(&value);
    let is_only_negative = value < 0.0 && *ordinary.start() >= 0.0;
    (is_only_negative && is_known && count > 1) || (is_distant(value, ordinary) && (is_known || count > 1))
}

fn is_yyyymmdd(value: f64) -> bool {
    integer_date::is_null_date(value) || integer_date::to_days(value, Notation::Yyyymmdd).is_some()
}
