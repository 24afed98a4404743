//! Conversion between UTC and local time.

use jiff::{Timestamp, tz};

use super::date;
use crate::table::TimeZone;

/// A resolved time zone.
#[derive(Clone, Debug)]
pub struct Zone(tz::TimeZone);

impl Zone {
    /// Resolves an IANA name, or a fixed offset such as `+05:30` or `GMT+8`.
    pub fn find(name: &str) -> Result<Self, String> {
        let offset = date::parse_offset(name).and_then(|minutes| tz::Offset::from_seconds(60 * minutes as i32).ok());
        let zone = offset.map_or_else(|| tz::TimeZone::get(name), |offset| Ok(tz::TimeZone::fixed(offset)));
        zone.map(Self).map_err(|_| format!("the time zone {name:?} is not an IANA name or a UTC offset"))
    }

    /// The zone to which `time_zone` converts, or `None` if each timestamp keeps its own.
    pub fn resolve(time_zone: &TimeZone) -> Result<Option<Self>, String> {
        match time_zone {
            TimeZone::Utc => Ok(Some(Self(tz::TimeZone::UTC))),
            TimeZone::Local => Ok(None),
            TimeZone::Named(name) => Self::find(name).map(Some),
        }
    }

    /// The seconds by which local time is ahead of UTC at an instant.
    pub fn get_offset_seconds(&self, unix_seconds: i64) -> i64 {
        let nearest_supported = if unix_seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
        self.0.to_offset(Timestamp::from_second(unix_seconds).unwrap_or(nearest_supported)).seconds().into()
    }

    /// The Unix seconds in `range` at which the offset may change.
    pub fn list_transitions(&self, range: std::ops::Range<i64>) -> Vec<i64> {
        let transitions = self.0.following(Timestamp::from_second(range.start).unwrap_or(Timestamp::MIN));
        transitions
            .map(|transition| transition.timestamp().as_second())
            .take_while(|&second| second < range.end)
            .collect()
    }

    /// Converts microseconds since 1970 from UTC to local time.
    pub fn to_local(&self, microseconds: i64) -> i64 {
        microseconds.saturating_add(1_000_000 * self.get_offset_seconds(microseconds.div_euclid(1_000_000)))
    }

    /// Converts microseconds since 1970 from local time to UTC. An ambiguous local time gives the earlier instant.
    pub fn to_utc(&self, microseconds: i64) -> Option<i64> {
        Some(self.0.to_timestamp(date::to_civil(i128::from(microseconds) * 1000)?).ok()?.as_microsecond())
    }
}
