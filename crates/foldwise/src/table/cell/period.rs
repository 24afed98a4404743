//! pandas' `Period`, which Arrow and Parquet store as an ordinal with the frequency in the field's metadata.

use arrow_schema::Field;

use super::date;

const DAY: i64 = 86_400_000_000;

/// The mapping from a period's ordinal to its start.
#[derive(Clone, Copy, Debug)]
pub enum Frequency {
    /// Periods of `length` months. Ordinal 0 starts `origin` months after January 1970.
    Months {
        length: i64,
        origin: i64,
    },
    /// Periods of `length` microseconds. Ordinal 0 starts `origin` microseconds after 1970-01-01.
    Microseconds {
        length: i64,
        origin: i64,
    },
    Nanoseconds,
    BusinessDays,
}

impl Frequency {
    /// The frequency of a `pandas.period` field.
    pub fn from_field(field: &Field) -> Option<Self> {
        if field.extension_type_name()? != "pandas.period" {
            return None;
        }
        let metadata: serde_json::Value = serde_json::from_str(field.extension_type_metadata()?).ok()?;
        // A multiple, as in `2M`, does not change the ordinals.
        let code = metadata["freq"].as_str()?.trim_start_matches(|character: char| character.is_ascii_digit());
        let (unit, anchor) = code.split_once('-').unwrap_or((code, ""));
        let find_anchor = |names: &str| names.split(' ').position(|name| name == anchor).map(|index| index as i64);
        let month_origin = find_anchor("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC").unwrap_or(11) - 11;
        let fixed = |length| Self::Microseconds { length, origin: 0 };
        Some(match unit {
            "Y" | "A" => Self::Months { length: 12, origin: month_origin },
            "Q" => Self::Months { length: 3, origin: month_origin },
            "M" => Self::Months { length: 1, origin: 0 },
            "W" => {
                let last_weekday = find_anchor("SUN MON TUE WED THU FRI SAT").unwrap_or(0);
                Self::Microseconds { length: 7 * DAY, origin: (last_weekday - 10) * DAY }
            }
            "B" => Self::BusinessDays,
            "D" => fixed(DAY),
            "h" | "H" => fixed(3_600_000_000),
            "min" | "T" => fixed(60_000_000),
            "s" | "S" => fixed(1_000_000),
            "ms" | "L" => fixed(1000),
            "us" | "U" => fixed(1),
            "ns" | "N" => Self::Nanoseconds,
            _ => return None,
        })
    }

    /// The start of a period, in microseconds since 1970.
    pub fn to_microseconds(self, ordinal: i64) -> Option<i64> {
        match self {
            Self::Months { length, origin } => {
                let months = ordinal.checked_mul(length)?.checked_add(origin)?;
                date::start_of(1970 + months.div_euclid(12), months.rem_euclid(12) + 1, 1)
            }
            Self::Microseconds { length, origin } => ordinal.checked_mul(length)?.checked_add(origin),
            Self::Nanoseconds => Some(ordinal.div_euclid(1000)),
            Self::BusinessDays => {
                // 1970-01-01 was the fourth business day of its week.
                let index = ordinal.checked_add(3)?;
                (index.div_euclid(5).checked_mul(7)? + index.rem_euclid(5) - 3).checked_mul(DAY)
            }
        }
    }

    /// The ordinal of the period that contains a time.
    pub fn to_ordinal(self, microseconds: i64) -> Option<i64> {
        match self {
            Self::Months { length, origin } => {
                let civil = date::to_civil(i128::from(microseconds) * 1000)?;
                let months = (i64::from(civil.year()) - 1970) * 12 + i64::from(civil.month()) - 1;
                Some((months - origin).div_euclid(length))
            }
            Self::Microseconds { length, origin } => Some(microseconds.checked_sub(origin)?.div_euclid(length)),
            Self::Nanoseconds => microseconds.checked_mul(1000),
            Self::BusinessDays => {
                let day_index = microseconds.div_euclid(DAY) + 3;
                Some(day_index.div_euclid(7) * 5 + day_index.rem_euclid(7).min(4) - 3)
            }
        }
    }
}
