//! Times of day and durations, as seconds.

pub const SECONDS_PER_DAY: f64 = 86_400.0;

/// A parsed time of day or duration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClockTime {
    pub seconds: f64,
    /// Whether the text cannot be a time of day.
    pub is_duration: bool,
}

/// Parses `13:45`, `1:45:30.5 PM`, `-36:15:00`, pandas' `1 days 12:15:00` or Python's `1 day, 12:15:00`.
pub fn parse(text: &str) -> Option<ClockTime> {
    if !text.contains(':') {
        return None;
    }
    if let Some((day_count, rest)) = text.split_once(" day") {
        let time = parse_clock(rest.trim_start_matches(['s', ',', ' ', '+']))?;
        let seconds = f64::from(day_count.parse::<i32>().ok()?) * SECONDS_PER_DAY + time;
        return Some(ClockTime { seconds, is_duration: true });
    }
    if let Some(magnitude) = text.strip_prefix('-') {
        return Some(ClockTime { seconds: 0.0 - parse_clock(magnitude)?, is_duration: true });
    }
    let seconds = parse_clock(text)?;
    Some(ClockTime { seconds, is_duration: seconds > SECONDS_PER_DAY })
}

fn parse_clock(text: &str) -> Option<f64> {
    let (clock, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (hours, rest) = clock.trim_end().split_once(':')?;
    let (minutes, seconds) = rest.split_once(':').map_or((rest, None), |(minutes, seconds)| (minutes, Some(seconds)));
    let mut hours = parse_digits(hours, 1..=7)?;
    let minutes = parse_digits(minutes, 2..=2).filter(|&minutes| minutes < 60)?;
    // `59:30` is minutes and seconds, or a ratio.
    if seconds.is_none() && hours > 24 {
        return None;
    }
    if !suffix.is_empty() {
        let half_day_index = ["am", "pm"].iter().position(|known| known.eq_ignore_ascii_case(suffix))?;
        hours = (hours <= 12).then_some(hours % 12 + 12 * half_day_index as i64)?;
    }
    let seconds = seconds.unwrap_or("00");
    let (seconds, fraction) = seconds.split_once(['.', ',']).unwrap_or((seconds, "0"));
    let seconds = (hours * 60 + minutes) * 60 + parse_digits(seconds, 2..=2).filter(|&seconds| seconds <= 60)?;
    let nanoseconds = parse_digits(fraction, 1..=9)? * 10i64.pow(9 - fraction.len() as u32);
    Some(seconds as f64 + nanoseconds as f64 / 1e9)
}

fn parse_digits(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<i64> {
    (lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

/// Formats `seconds` as `HH:MM:SS`, with up to six decimals. NaN gives empty text.
pub fn format(seconds: f64) -> String {
    if seconds.is_nan() {
        return String::new();
    }
    let microseconds = (seconds.abs() * 1e6).round() as u64;
    let whole = microseconds / 1_000_000;
    let sign = if seconds < 0.0 { "-" } else { "" };
    let fraction = format!(".{:06}", microseconds % 1_000_000);
    let fraction = fraction.trim_end_matches(['0', '.']);
    format!("{sign}{:02}:{:02}:{:02}{fraction}", whole / 3600, whole / 60 % 60, whole % 60)
}
