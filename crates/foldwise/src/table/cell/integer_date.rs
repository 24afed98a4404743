//! Dates that are written as numbers: `20240131` and Unix timestamps.

use std::ops::Range;

use super::date;
use crate::table::Notation;

/// Each Unix notation with its ticks per second.
const UNIX_NOTATIONS: [(Notation, f64); 4] = [
    (Notation::UnixSeconds, 1.0),
    (Notation::UnixMilliseconds, 1e3),
    (Notation::UnixMicroseconds, 1e6),
    (Notation::UnixNanoseconds, 1e9),
];
/// The Unix seconds from which a notation is inferred: 1980 to 2100.
const INFERRED_SECONDS: Range<f64> = 315_532_800.0..4_102_444_800.0;
/// The Unix seconds that a known notation accepts. A timestamp in a unit 1,000 times larger or smaller is outside.
pub const ACCEPTED_SECONDS: Range<f64> = 1e7..1e10;

/// Whether `value` is what databases store for a missing date.
pub fn is_null_date(value: f64) -> bool {
    value.is_nan() || value == 0.0 || value == 99_999_999.0
}

/// The Unix notation under which all of `min..=max` is a plausible date.
pub fn infer_unix_notation(min: f64, max: f64) -> Option<Notation> {
    let is_plausible = |scale: f64| [min, max].iter().all(|value| INFERRED_SECONDS.contains(&(value / scale)));
    UNIX_NOTATIONS.iter().find(|&&(_, scale)| is_plausible(scale)).map(|&(notation, _)| notation)
}

pub fn get_ticks_per_second(notation: Notation) -> Option<f64> {
    UNIX_NOTATIONS.iter().find(|(known, _)| *known == notation).map(|&(_, scale)| scale)
}

/// Converts `value` to days since 1970, or returns `None` if it is not a date in `notation`.
pub fn to_days(value: f64, notation: Notation) -> Option<f64> {
    let microseconds = match get_ticks_per_second(notation) {
        Some(scale) => ACCEPTED_SECONDS.contains(&(value / scale)).then(|| (value * (1e6 / scale)).round() as i64)?,
        None => {
            let digits = value as i64;
            let year = digits / 10_000;
            let is_plausible = digits as f64 == value && matches!(year, 1800..2200 | 9999);
            is_plausible.then(|| date::start_of(year, digits / 100 % 100, digits % 100))??
        }
    };
    Some(date::from_microseconds(microseconds))
}

/// The inverse of [`to_days`], rounded down to an integer.
pub fn from_days(days: f64, notation: Notation) -> Option<i64> {
    let microseconds = date::to_microseconds(days)?;
    match get_ticks_per_second(notation) {
        Some(scale) => (i128::from(microseconds) * scale as i128).div_euclid(1_000_000).try_into().ok(),
        None => date::to_civil(i128::from(microseconds) * 1000)
            .map(|civil| i64::from(civil.year()) * 10_000 + i64::from(civil.month()) * 100 + i64::from(civil.day())),
    }
}
