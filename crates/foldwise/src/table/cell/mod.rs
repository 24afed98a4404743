//! What the text of one cell means.

pub mod clock;
pub mod date;
pub mod integer_date;
pub mod level;
pub mod number;
pub mod period;
pub mod plain;
pub mod zone;

use clock::ClockTime;
use date::Date;
use number::Number;

/// Marks that only programs write, so that they are missing among levels too.
const MISSING: [&str; 7] = ["NA", "N/A", "NaN", "-nan", "NULL", "<NA>", "\\N"];
const SPREADSHEET_ERRORS: [&str; 11] =
    ["#N/A", "#NA", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"];
/// Words that stand for a missing number but make good levels.
const PLACEHOLDERS: [&str; 12] =
    ["none", "nil", "missing", "unknown", "na", "n.a.", "n.a", "n/d", "n.d.", "nat", "no data", "not available"];

/// The texts that are missing even among levels.
pub fn iter_missing_marks() -> impl Iterator<Item = &'static str> {
    MISSING.into_iter().chain(SPREADSHEET_ERRORS)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning<'a> {
    Blank,
    /// Such as `NA` or `#DIV/0!`.
    Missing,
    /// Such as `-`, `..` or `None`: missing among numbers and dates, and a level among levels.
    Placeholder,
    Infinite,
    Number(Number),
    /// A number and its unit, such as `12 kg`.
    Measure(Number, &'a str),
    Date(Date),
    /// A time of day or a duration.
    Clock(ClockTime),
    Word,
}

impl<'a> Meaning<'a> {
    /// The meaning of tidy text.
    pub fn of(text: &'a str) -> Self {
        // Only a month, a day of the week or a currency can put letters first, so most identifiers are settled here.
        let is_identifier = matches!(text.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z', b'0'..=b'9', ..] | [b'a'..=b'z' | b'A'..=b'Z', b'a'..=b'z' | b'A'..=b'Z', b'0'..=b'9' | b'-' | b'_', ..]);
        if is_identifier {
            return Self::Word;
        }
        if text.bytes().any(|byte| byte.is_ascii_digit() || !byte.is_ascii()) {
            let value = date::read(text).map(Self::Date).or_else(|| number::read(text).map(Self::Number));
            let value = value.or_else(|| clock::parse(text).map(Self::Clock));
            if let Some(value) =
                value.or_else(|| number::read_with_unit(text).map(|(number, unit)| Self::Measure(number, unit)))
            {
                return value;
            }
        }
        let is_among = |marks: &[&str]| marks.iter().any(|mark| mark.eq_ignore_ascii_case(text));
        match text {
            "" => Self::Blank,
            // Sodium and a given name.
            "Na" | "Nan" => Self::Placeholder,
            _ if is_among(&MISSING) || is_among(&SPREADSHEET_ERRORS) => Self::Missing,
            _ if is_among(&PLACEHOLDERS) || text.chars().all(|letter| "-.*?:_–—…".contains(letter)) => {
                Self::Placeholder
            }
            _ if ["inf", "infinity", "∞"]
                .iter()
                .any(|word| word.eq_ignore_ascii_case(text.trim_start_matches(['-', '+']))) =>
            {
                Self::Infinite
            }
            _ => Self::Word,
        }
    }

    /// Whether it is a number, with or without a unit, a date or a time.
    pub fn is_value(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Measure(..) | Self::Date(_) | Self::Clock(_))
    }
}
