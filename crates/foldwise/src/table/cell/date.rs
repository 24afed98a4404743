//! Dates as people write them, as days since 1970-01-01.

use jiff::{SignedDuration, civil};

use super::zone::Zone;
use crate::table::DateOrder;

const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// A parsed date, in microseconds since 1970 on the clock that it was written in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Date {
    /// Its value if the day comes first, unless that gives no valid date.
    pub day_first: Option<i64>,
    pub month_first: Option<i64>,
    /// The minutes by which that clock is ahead of UTC, if the text says so.
    pub offset: Option<i64>,
}

impl Date {
    /// Days since 1970. A date with an offset is converted to `zone`, if that is given.
    pub fn to_days(self, order: DateOrder, zone: Option<&Zone>) -> Option<f64> {
        let written = if order == DateOrder::DayFirst { self.day_first } else { self.month_first }?;
        let converted = zone.zip(self.offset).map(|(zone, minutes)| zone.to_local(written - minutes * 60_000_000));
        Some(from_microseconds(converted.unwrap_or(written)))
    }
}

/// Every source of dates goes through here, so that one moment has the same bits in every format.
pub fn from_microseconds(microseconds: i64) -> f64 {
    let (days, rest) = (microseconds.div_euclid(MICROSECONDS_PER_DAY), microseconds.rem_euclid(MICROSECONDS_PER_DAY));
    days as f64 + rest as f64 / MICROSECONDS_PER_DAY as f64
}

/// The microseconds since 1970, unless the date is missing.
pub fn to_microseconds(days: f64) -> Option<i64> {
    let whole = days.floor();
    let rest = (days - whole) * MICROSECONDS_PER_DAY as f64;
    // Far from 1970 a day count holds less than microseconds, so prefer the round time that it stands for.
    let moment = |step: f64| {
        (whole as i64).checked_mul(MICROSECONDS_PER_DAY)?.checked_add(((rest / step).round() * step) as i64)
    };
    days.is_finite()
        .then(|| moment(1000.0).filter(|&round| from_microseconds(round) == days).or_else(|| moment(1.0)))?
}

/// The calendar date and time that is `nanoseconds` after 1970-01-01, if its year has at most four digits.
pub fn to_civil(nanoseconds: i128) -> Option<civil::DateTime> {
    let seconds = nanoseconds.div_euclid(1_000_000_000).try_into().ok()?;
    let duration = SignedDuration::new(seconds, nanoseconds.rem_euclid(1_000_000_000) as i32);
    civil::datetime(1970, 1, 1, 0, 0, 0, 0).checked_add(duration).ok()
}

/// ISO 8601, with the time unless that is midnight.
pub fn format_civil(moment: civil::DateTime) -> String {
    if moment.time() == civil::Time::midnight() {
        moment.date().to_string()
    } else {
        format!("{} {}", moment.date(), moment.time())
    }
}

/// The date in ISO 8601, with its time unless that is midnight. A missing date gives empty text.
pub fn format(days: f64) -> String {
    let moment = to_microseconds(days).and_then(|microseconds| to_civil(i128::from(microseconds) * 1000));
    moment.map(format_civil).unwrap_or_default()
}

/// The microseconds from 1970 to the start of a day, if the calendar has it.
pub fn start_of(year: i64, month: i64, day: i64) -> Option<i64> {
    let date = civil::Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    Some(date.duration_since(civil::date(1970, 1, 1)).as_secs() * 1_000_000)
}

/// Reads tidy text such as `2025-03-04T10:30:00Z`, `4/3/2025 1:30 PM`, `4.3.2025`, `4 Mar 2025` or `2025-03`.
pub fn read(text: &str) -> Option<Date> {
    if !(6..=48).contains(&text.len()) {
        return None;
    }
    parse_date_and_time(text).or_else(|| {
        let start = parse_period_start(text)?;
        Some(Date { day_first: Some(start), month_first: Some(start), offset: None })
    })
}

fn parse_date_and_time(text: &str) -> Option<Date> {
    let mut scanner = Scanner(text.as_bytes());
    let (day_first, month_first) = scanner.day()?;
    let time = if scanner.0.is_empty() { 0 } else { scanner.time()? };
    let offset = if scanner.0.is_empty() { None } else { Some(scanner.offset()?) };
    let add_time = |start: Option<i64>| start.map(|start| start + time);
    day_first.or(month_first).map(|_| Date {
        day_first: add_time(day_first),
        month_first: add_time(month_first),
        offset,
    })
}

/// Parses a quarter such as `2024Q1`, or a week as pandas writes it: `2024-01-01/2024-01-07`.
fn parse_period_start(text: &str) -> Option<i64> {
    match text.as_bytes() {
        [_, _, _, _, b'Q', quarter @ b'1'..=b'4'] | [_, _, _, _, b'-' | b' ', b'Q', quarter @ b'1'..=b'4'] => {
            let year = text.get(..4)?.parse().ok().filter(|year| (1700..2200).contains(year))?;
            start_of(year, 3 * i64::from(quarter - b'1') + 1, 1)
        }
        bytes if bytes.len() == 21 && bytes[10] == b'/' => {
            let start = parse_date_and_time(&text[..10])?.day_first?;
            (parse_date_and_time(&text[11..])?.day_first? == start + 6 * MICROSECONDS_PER_DAY).then_some(start)
        }
        _ => None,
    }
}

/// Parses an offset such as `Z`, `+05:30` or `GMT-8` as minutes ahead of UTC.
pub fn parse_offset(text: &str) -> Option<i64> {
    Scanner(text.as_bytes()).offset()
}

/// Formats minutes ahead of UTC as `+05:30`.
pub fn format_offset(minutes: i64) -> String {
    format!("{}{:02}:{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60)
}

#[derive(Clone, Copy)]
enum Part {
    /// A value and how many digits spell it.
    Digits(i64, usize),
    Month(i64),
}

struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    fn take(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().position(|byte| !belongs(byte)).unwrap_or(self.0.len()));
        taken
    }

    fn skip(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    fn digits(&mut self) -> Option<(i64, usize)> {
        let digits = self.take(u8::is_ascii_digit);
        let value = || digits.iter().fold(0, |value, digit| 10 * value + i64::from(digit - b'0'));
        (1..=9).contains(&digits.len()).then(|| (value(), digits.len()))
    }

    fn separator(&mut self) -> &'a [u8] {
        self.take(|byte| matches!(byte, b'-' | b'/' | b'.' | b' ' | b','))
    }

    fn part(&mut self) -> Option<Part> {
        if self.0.first()?.is_ascii_digit() {
            let (value, length) = self.digits()?;
            if self.0.first().is_some_and(u8::is_ascii_lowercase) {
                ["st", "nd", "rd", "th"].iter().any(|ending| self.skip(ending));
            }
            return Some(Part::Digits(value, length));
        }
        let word = self.take(u8::is_ascii_alphabetic);
        let starts = |name: &&str| {
            word.len() >= 3 && name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        if WEEKDAYS.iter().any(starts) {
            self.separator();
            return self.part();
        }
        MONTHS.iter().position(starts).map(|index| Part::Month(index as i64 + 1))
    }

    /// The start of the day, if the day comes before the month and if it comes after.
    fn day(&mut self) -> Option<(Option<i64>, Option<i64>)> {
        use Part::{Digits, Month};
        let (first, separator, second) = (self.part()?, self.separator(), self.part()?);
        let certain = |start| Some((start, start));
        if self.0.is_empty() {
            return match (first, separator, second) {
                (Digits(year @ 1700..2200, 4), b"-" | b"/", Digits(month, 2))
                | (Digits(month, 1..=2), b"/", Digits(year @ 1700..2200, 4))
                | (Digits(year, 4), _, Month(month))
                | (Month(month), _, Digits(year, 4)) => certain(start_of(year, month, 1)),
                _ => None,
            };
        }
        let is_regular = self.separator() == separator && matches!(separator, b"-" | b"/" | b".");
        let full = |year, length| {
            if length == 4 {
                year
            } else if year < 69 {
                2000 + year
            } else {
                1900 + year
            }
        };
        match (first, second, self.part()?) {
            (Digits(year, 4), Month(month), Digits(day, 1..=2)) => certain(start_of(year, month, day)),
            (Digits(day, 1..=2), Month(month), Digits(year, length @ (2 | 4)))
            | (Month(month), Digits(day, 1..=2), Digits(year, length @ (2 | 4))) => {
                certain(start_of(full(year, length), month, day))
            }
            _ if !is_regular => None,
            (Digits(year, 4), Digits(month, 1..=2), Digits(day, 1..=2)) => certain(start_of(year, month, day)),
            // With points the day comes first. Shorter spellings are version numbers.
            (Digits(day, 1..=2), Digits(month, 1..=2), Digits(year, length @ 4))
            | (Digits(day, 2), Digits(month, 2), Digits(year, length @ 2))
                if separator == b"." =>
            {
                certain(start_of(full(year, length), month, day))
            }
            (Digits(one, 1..=2), Digits(other, 1..=2), Digits(year, length @ (2 | 4))) if separator != b"." => {
                Some((start_of(full(year, length), other, one), start_of(full(year, length), one, other)))
            }
            _ => None,
        }
    }

    /// The microseconds from the start of the day.
    fn time(&mut self) -> Option<i64> {
        if self.take(|byte| matches!(byte, b'T' | b' ' | b',')).is_empty() {
            return None;
        }
        let mut hour = self.digits()?.0;
        let minute = self.skip(":").then(|| self.digits())??.0;
        let second = if self.skip(":") { self.digits()?.0 } else { 0 };
        let (fraction, length) = if self.skip(".") || self.skip(",") { self.digits()? } else { (0, 0) };
        self.skip(" ");
        let is_afternoon = self.skip("pm");
        if is_afternoon || self.skip("am") {
            hour = (hour <= 12).then_some(hour % 12 + 12 * i64::from(is_afternoon))?;
        }
        let is_valid = hour <= 24 && minute < 60 && second <= 60;
        is_valid
            .then(|| ((hour * 60 + minute) * 60 + second) * 1_000_000 + fraction * 1_000_000 / 10i64.pow(length as u32))
    }

    /// Minutes ahead of UTC. Nothing may follow.
    fn offset(&mut self) -> Option<i64> {
        ["Z", "UTC", "GMT"].iter().any(|zone| self.skip(zone));
        let sign = match self.take(|byte| matches!(byte, b'+' | b'-')) {
            b"" => return self.0.is_empty().then_some(0),
            b"+" => 1,
            b"-" => -1,
            _ => return None,
        };
        let (hours, minutes) = match self.digits()? {
            (both, 4) => (both / 100, both % 100),
            (hours, _) => (hours, if self.skip(":") { self.digits()?.0 } else { 0 }),
        };
        (self.0.is_empty() && hours < 24 && minutes < 60).then_some(sign * (60 * hours + minutes))
    }
}
