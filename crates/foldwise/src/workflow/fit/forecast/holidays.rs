//! Finds the days of the calendar that stand out year after year.

use std::collections::BTreeMap;

use foldhash::HashMap;
use foldwise_core::stats::compute_weighted_quantile;
use jiff::ToSpan;
use jiff::civil::{Date, Weekday};

use crate::data::{Holidays, MONTH_NAMES, NumberProfile, WEEKDAY_NAMES, to_datetime};

/// Trees split on at most 48 levels directly.
const MAX_HOLIDAY_COUNT: usize = 44;
/// About 3,000 rules are tested.
const CRITICAL_Z: f64 = 3.5;
/// A day is compared with the same weekday of this many weeks on each side.
const NEIGHBOUR_WEEK_COUNT: i32 = 3;
const MAX_SHIFT: i8 = 3;
/// The days from Easter Sunday of the feasts that follow it, from Carnival to Corpus Christi.
const EASTER_SHIFTS: [i32; 12] = [-48, -47, -46, -3, -2, -1, 0, 1, 39, 49, 50, 60];
/// Holidays are listed for 30 years beyond the training rows.
const FUTURE_DAY_COUNT: i32 = 10_958;
const LAST_WEEK: i8 = 5;

/// A fixed date has little effect on a weekend, and moves to the Friday before or the Monday after.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum DayType {
    Workday,
    Any,
    Weekend,
    Monday,
    Friday,
}

/// Where several rules select the same days, the first in this order is taken.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Rule {
    Fixed {
        day_type: DayType,
        month: i8,
        day: i8,
    },
    Easter {
        shift: i32,
    },
    /// `shift` days after a weekday in the given week of its month.
    NthWeekday {
        distance: u8,
        is_unusual: bool,
        month: i8,
        week: i8,
        weekday: i8,
        shift: i8,
    },
}

/// The Gregorian computus.
fn find_easter(year: i16) -> Option<Date> {
    let [golden, century] = [year % 19, year / 100];
    let full_moon = (century - century / 4 - (8 * century + 13) / 25 + 19 * golden + 15) % 30;
    let full_moon = full_moon - i16::from(full_moon == 29 || (full_moon == 28 && golden > 10));
    let date = Date::new(year, 3, 21).ok()?.checked_add(full_moon.days()).ok()?;
    date.nth_weekday(1, Weekday::Sunday).ok()
}

/// Every rule that selects the day with this number of days since 1970.
fn list_rules(day_index: i32) -> Vec<Rule> {
    let get_date = |day_index: i32| to_datetime(day_index.into()).map(|datetime| datetime.date());
    let Some(date) = get_date(day_index) else { return Vec::new() };
    let day_types: &[DayType] = match date.weekday() {
        Weekday::Monday => &[DayType::Any, DayType::Workday, DayType::Monday],
        Weekday::Friday => &[DayType::Any, DayType::Workday, DayType::Friday],
        Weekday::Saturday | Weekday::Sunday => &[DayType::Any, DayType::Weekend],
        Weekday::Tuesday | Weekday::Wednesday | Weekday::Thursday => &[DayType::Any, DayType::Workday],
    };
    let mut rules: Vec<Rule> =
        day_types.iter().map(|&day_type| Rule::Fixed { day_type, month: date.month(), day: date.day() }).collect();
    let easter_shift = find_easter(date.year()).map(|easter| i32::from(date.day_of_year() - easter.day_of_year()));
    rules.extend(easter_shift.filter(|shift| EASTER_SHIFTS.contains(shift)).map(|shift| Rule::Easter { shift }));
    for shift in -MAX_SHIFT..=MAX_SHIFT {
        let Some(anchor) = get_date(day_index - i32::from(shift)) else { continue };
        // Holidays on these weekdays make long weekends.
        let is_monday = anchor.weekday() == Weekday::Monday;
        let is_anchor = is_monday || anchor.weekday() == Weekday::Thursday;
        let own_week = Some((anchor.day() + 6) / 7).filter(|&week| week < LAST_WEEK);
        let last_week = (anchor.day() + 7 > anchor.days_in_month()).then_some(LAST_WEEK);
        for week in own_week.into_iter().chain(last_week).filter(|_| shift == 0 || is_anchor) {
            rules.push(Rule::NthWeekday {
                distance: if is_anchor { shift.unsigned_abs() } else { u8::MAX },
                is_unusual: (week == LAST_WEEK) != is_monday,
                month: anchor.month(),
                week,
                weekday: anchor.weekday().to_monday_zero_offset(),
                shift,
            });
        }
    }
    rules
}

fn name_rule(rule: Rule) -> String {
    let get_month = |month: i8| MONTH_NAMES[month as usize - 1];
    let format_shift = |shift: i32| if shift == 0 { String::new() } else { format!(" {shift:+}") };
    match rule {
        Rule::Fixed { day_type, month, day } => {
            let suffix = ["Mon-Fri", "", "Sat-Sun", "Mon", "Fri"][day_type as usize];
            format!("{} {day}{}{suffix}", get_month(month), if suffix.is_empty() { "" } else { ", " })
        }
        Rule::Easter { shift } => format!("Easter{}", format_shift(shift)),
        Rule::NthWeekday { month, week, weekday, shift, .. } => {
            let ordinal = ["1st", "2nd", "3rd", "4th", "last"][week as usize - 1];
            format!(
                "{ordinal} {} of {}{}",
                WEEKDAY_NAMES[weekday as usize],
                get_month(month),
                format_shift(shift.into())
            )
        }
    }
}

/// Each day's value less the median of the same weekday in the weeks around it.
fn compute_anomalies(values: &BTreeMap<i32, f64>) -> BTreeMap<i32, f64> {
    let subtract_neighbours = |(&day, &value): (&i32, &f64)| {
        let weeks = (-NEIGHBOUR_WEEK_COUNT..=NEIGHBOUR_WEEK_COUNT).filter(|&week| week != 0);
        let neighbours: Vec<f64> = weeks.filter_map(|week| values.get(&(day + 7 * week))).copied().collect();
        (neighbours.len() > 1).then(|| (day, value - compute_weighted_quantile(&neighbours, &[], 0.5)))
    };
    values.iter().filter_map(subtract_neighbours).collect()
}

/// The sum of squares that a common effect removes from `anomalies`, if that is significant. The largest is left out,
/// so that one storm makes no holiday.
fn test_rule(mut anomalies: Vec<f64>, noise_variance: f64) -> Option<f64> {
    let sign = anomalies.iter().sum::<f64>().signum();
    anomalies.sort_unstable_by(|a, b| (sign * a).total_cmp(&(sign * b)));
    anomalies.pop();
    let others = NumberProfile::from_values(&anomalies);
    let gain = others.count as f64 * others.mean * others.mean;
    let variance = noise_variance.max(noise_variance.midpoint(others.std_dev().powi(2)));
    (others.count > 0 && sign * others.mean > 0.0 && gain > CRITICAL_Z * CRITICAL_Z * variance).then_some(gain)
}

/// Selects rules greedily, given a residual for each day. `None` if no rule is significant.
pub fn detect_holidays(residuals: &BTreeMap<i32, f64>) -> Option<Holidays> {
    let mut anomalies = compute_anomalies(residuals);
    let magnitudes: Vec<f64> = anomalies.values().map(|anomaly| anomaly.abs()).collect();
    let days =
        *anomalies.first_key_value()?.0 - 7 * NEIGHBOUR_WEEK_COUNT..*anomalies.last_key_value()?.0 + FUTURE_DAY_COUNT;
    // Of a normal variable's magnitude, the 0.866 quantile is 1.5 standard deviations. It allows for heavier tails.
    let noise_variance = (compute_weighted_quantile(&magnitudes, &[], 0.866) / 1.5).powi(2);
    let mut candidates: BTreeMap<Rule, Vec<i32>> = BTreeMap::new();
    for &day in anomalies.keys() {
        for rule in list_rules(day) {
            candidates.entry(rule).or_default().push(day);
        }
    }
    let mut names = vec!["(none)".to_owned()];
    let mut levels: HashMap<Rule, u16> = HashMap::default();
    while names.len() <= MAX_HOLIDAY_COUNT {
        let mut best: Option<(f64, Rule)> = None;
        candidates.retain(|&rule, days| {
            let gain = test_rule(days.iter().filter_map(|day| anomalies.get(day)).copied().collect(), noise_variance);
            if let Some(gain) = gain.filter(|&gain| best.is_none_or(|(best_gain, _)| gain > best_gain)) {
                best = Some((gain, rule));
            }
            gain.is_some()
        });
        let Some((_, rule)) = best else { break };
        for day in &candidates[&rule] {
            anomalies.remove(day);
        }
        levels.insert(rule, names.len() as u16);
        names.push(name_rule(rule));
    }
    let find_level = |day: i32| Some((day, *list_rules(day).iter().filter_map(|rule| levels.get(rule)).min()?));
    (!levels.is_empty()).then(|| Holidays { names, days: days.filter_map(find_level).collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn easter_matches_published_dates() {
        for (year, month, day) in
            [(1954, 4, 18), (1981, 4, 19), (2008, 3, 23), (2019, 4, 21), (2024, 3, 31), (2038, 4, 25)]
        {
            assert_eq!(find_easter(year), Date::new(year, month, day).ok());
        }
    }
}
