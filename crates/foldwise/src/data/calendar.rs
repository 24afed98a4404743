//! The variables of a date: its positions in the calendar's cycles, and the holiday that it falls on.

use jiff::civil::DateTime;
use jiff::{Timestamp, tz::Offset};
use serde::{Deserialize, Serialize};

use super::ColumnProfile;

pub(crate) const MONTH_NAMES: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
pub(crate) const WEEKDAY_NAMES: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const SECONDS_PER_DAY: f64 = 86_400.0;

/// A cycle of the calendar. The first three are categorical, and the others numeric.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Calendar {
    /// The month of the year, from 0.
    Month,
    /// The day of the week, from 0 for Monday.
    Weekday,
    /// The hour of the day.
    Hour,
    /// The day of the year, from 1 to 366.
    DayOfYear,
    /// The day of the month, from 1 to 31.
    DayOfMonth,
    /// The minute of the day, from 0 to 1439.
    MinuteOfDay,
}

/// The date and time `days` after the start of 1970, to the nearest second.
pub(crate) fn to_datetime(days: f64) -> Option<DateTime> {
    let timestamp = Timestamp::from_second((days * SECONDS_PER_DAY).round() as i64).ok();
    timestamp.filter(|_| !days.is_nan()).map(|timestamp| Offset::UTC.to_datetime(timestamp))
}

/// The index of the day that contains the time `days`, after rounding to the nearest second.
pub(crate) fn to_day_index(days: f64) -> i32 {
    ((days * SECONDS_PER_DAY).round() / SECONDS_PER_DAY).floor() as i32
}

impl Calendar {
    pub(super) fn get_name(self) -> &'static str {
        match self {
            Self::Month => "month",
            Self::Weekday => "weekday",
            Self::Hour => "hour",
            Self::DayOfYear => "day of year",
            Self::DayOfMonth => "day of month",
            Self::MinuteOfDay => "minute of day",
        }
    }

    pub(super) fn level_count(self) -> Option<usize> {
        match self {
            Self::Month => Some(MONTH_NAMES.len()),
            Self::Weekday => Some(WEEKDAY_NAMES.len()),
            Self::Hour => Some(24),
            Self::DayOfYear | Self::DayOfMonth | Self::MinuteOfDay => None,
        }
    }

    pub(super) fn list_level_names(self) -> Vec<String> {
        match self {
            Self::Month => MONTH_NAMES.map(String::from).into(),
            Self::Weekday => WEEKDAY_NAMES.map(String::from).into(),
            Self::Hour => (0..24).map(|hour| format!("{hour:02}:00")).collect(),
            Self::DayOfYear | Self::DayOfMonth | Self::MinuteOfDay => Vec::new(),
        }
    }

    /// The position of the time `days` in the cycle, or NaN if that is missing.
    pub(crate) fn compute_value(self, days: f64) -> f64 {
        let Some(datetime) = to_datetime(days) else { return f64::NAN };
        match self {
            Self::Month => f64::from(datetime.month() - 1),
            Self::Weekday => f64::from(datetime.weekday().to_monday_zero_offset()),
            Self::Hour => f64::from(datetime.hour()),
            Self::DayOfYear => f64::from(datetime.day_of_year()),
            Self::DayOfMonth => f64::from(datetime.day()),
            Self::MinuteOfDay => 60.0 * f64::from(datetime.hour()) + f64::from(datetime.minute()),
        }
    }

    /// The categorical cycles that a date column covers, at a resolution finer than the cycle.
    pub(super) fn find_covered(profile: &ColumnProfile) -> impl Iterator<Item = Self> {
        let span = profile.numbers.max - profile.numbers.min;
        let step = span / if profile.has_all_levels { profile.levels.len() } else { profile.numbers.count } as f64;
        let cycles = [
            (Self::Month, span > 500.0 && step < 180.0),
            (Self::Weekday, span >= 13.0 && step < 20.0),
            (Self::Hour, span >= 1.9 && !profile.numbers.is_integer),
        ];
        cycles.into_iter().filter_map(|(cycle, is_covered)| is_covered.then_some(cycle))
    }
}

/// The days that have an effect of their own, from the first training row to some decades after the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holidays {
    /// The name of each level. Level 0 is that of every day that is not listed.
    pub names: Vec<String>,
    /// Each holiday's number of whole days since 1970, ascending, and its level.
    pub days: Vec<(i32, u16)>,
}

impl Holidays {
    /// The level of the time `days`, or NaN if that is missing.
    pub(crate) fn find_level(&self, days: f64) -> f64 {
        match self.days.binary_search_by_key(&to_day_index(days), |&(day, _)| day) {
            _ if days.is_nan() => f64::NAN,
            Ok(index) if usize::from(self.days[index].1) < self.names.len() => self.days[index].1.into(),
            Ok(_) | Err(_) => 0.0,
        }
    }
}
