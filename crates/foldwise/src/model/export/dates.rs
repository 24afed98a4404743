//! Calendar arithmetic as expressions. The conversions between days and civil dates are Howard Hinnant's, whose years
//! start in March so that a leap day comes last.

use super::expression::{Expression, Keys};
use crate::data::{Calendar, Holidays};
use crate::table::{ACCEPTED_UNIX_SECONDS, Notation, Zone, get_unix_ticks_per_second};

const SECONDS_PER_DAY: f64 = 86_400.0;
const MICROSECONDS_PER_DAY: f64 = 1e6 * SECONDS_PER_DAY;
/// The days from 0000-03-01 to 1970-01-01.
const EPOCH_DAY: f64 = 719_468.0;
const DAYS_PER_400_YEARS: f64 = 146_097.0;
/// The Unix seconds for which a zone's changes of offset are exported: 1900 to 2100.
const ZONE_SECONDS: std::ops::Range<i64> = -2_208_988_800..4_102_444_800;

/// Days since 1970, with the same rounding as in a table.
pub fn convert_microseconds(microseconds: &Expression) -> Expression {
    let day = microseconds.floor_divide(MICROSECONDS_PER_DAY);
    &day + (microseconds - &day * MICROSECONDS_PER_DAY) / MICROSECONDS_PER_DAY
}

/// Converts microseconds from UTC to the clock of `zone`. The offsets are written out, since not every engine has them.
pub fn convert_zone(instant: &Expression, zone: &Zone) -> Expression {
    let seconds = zone.list_transitions(ZONE_SECONDS).into_iter().flat_map(|second| [second - 1, second]);
    let (knots, offsets): (Vec<f64>, Vec<f64>) =
        seconds.map(|second| (second as f64, 1e6 * zone.get_offset_seconds(second) as f64)).unzip();
    if knots.is_empty() {
        return instant + 1e6 * zone.get_offset_seconds(0) as f64;
    }
    instant + instant.floor_divide(1e6).interpolate(knots, offsets)
}

/// The days from 0000-03-01 to the first of March of `year`.
fn count_days_before(year: &Expression) -> Expression {
    year * 365.0 + year.floor_divide(4.0) - year.floor_divide(100.0) + year.floor_divide(400.0)
}

/// Days since 1970. `month` and `day` start at 1.
pub fn compute_days(year: &Expression, month: &Expression, day: &Expression) -> Expression {
    let march_year = month.is_below(3.0).select(year - 1.0, year);
    let days_before_month = ((month + 9.0).modulo(12.0) * 153.0 + 2.0).floor_divide(5.0);
    count_days_before(&march_year) + days_before_month + day - (EPOCH_DAY + 1.0)
}

struct CivilDate {
    year: Expression,
    /// From 1.
    month: Expression,
}

impl CivilDate {
    /// `day` counts whole days since 1970.
    fn new(day: &Expression) -> Self {
        let day = day + EPOCH_DAY;
        let era_day = day.modulo(DAYS_PER_400_YEARS);
        let leap_day_count = era_day.floor_divide(1460.0) - era_day.floor_divide(36_524.0)
            + era_day.floor_divide(DAYS_PER_400_YEARS - 1.0);
        let era_year = (&era_day - leap_day_count).floor_divide(365.0);
        let march_month = ((era_day - count_days_before(&era_year)) * 5.0 + 2.0).floor_divide(153.0);
        Self {
            year: day.floor_divide(DAYS_PER_400_YEARS) * 400.0 + era_year + march_month.floor_divide(10.0),
            month: (march_month + 2.0).modulo(12.0) + 1.0,
        }
    }
}

/// The days of a number that is a date in `notation`. Any other number is missing.
pub fn convert_integer_date(number: &Expression, notation: Notation) -> Expression {
    if let Some(ticks_per_second) = get_unix_ticks_per_second(notation) {
        let seconds = number / ticks_per_second;
        let days = convert_microseconds(&(number * (1e6 / ticks_per_second)).round());
        let days = seconds.is_below(ACCEPTED_UNIX_SECONDS.end).select(days, f64::NAN);
        return seconds.is_below(ACCEPTED_UNIX_SECONDS.start).select(f64::NAN, days);
    }
    let month = number.floor_divide(100.0).modulo(100.0);
    let days = compute_days(&number.floor_divide(1e4), &month, &number.modulo(100.0));
    let CivilDate { year, month: actual_month } = CivilDate::new(&days);
    // A day or a month that does not exist falls in another month.
    let days = actual_month.is_equal(month).select(&days, f64::NAN);
    let plausible_year = year.is_equal(9999.0).select(9999.0, year.clamp((1800.0, 2199.0)));
    year.is_equal(plausible_year).select(number.is_equal(number.round()).select(days, f64::NAN), f64::NAN)
}

/// The value of a [`Calendar`] variable.
pub fn compute_calendar_value(cycle: Calendar, days: &Expression) -> Expression {
    let seconds = (days * SECONDS_PER_DAY).round();
    let day = seconds.floor_divide(SECONDS_PER_DAY);
    match cycle {
        Calendar::Month => CivilDate::new(&day).month - 1.0,
        // 1970-01-01 was a Thursday.
        Calendar::Weekday => (day + 3.0).modulo(7.0),
        Calendar::Hour => seconds.floor_divide(3600.0).modulo(24.0),
        Calendar::DayOfYear => &day - compute_days(&CivilDate::new(&day).year, &1.0.into(), &0.0.into()),
        Calendar::DayOfMonth => {
            let CivilDate { year, month } = CivilDate::new(&day);
            day - compute_days(&year, &month, &0.0.into())
        }
        Calendar::MinuteOfDay => seconds.floor_divide(60.0).modulo(1440.0),
    }
}

/// The level of the holiday that `days` falls on.
pub fn find_holiday(holidays: &Holidays, days: &Expression) -> Expression {
    let day = (days * SECONDS_PER_DAY).round().floor_divide(SECONDS_PER_DAY);
    let keys: Vec<f64> = holidays.days.iter().map(|&(day, _)| day.into()).collect();
    let levels = keys.iter().map(|&day| holidays.find_level(day)).collect();
    days.is_present().select(day.look_up(Keys::Numbers(keys), levels, vec![0.0]), f64::NAN)
}
