//! Formats new values in the notation of a text column's existing cells.

use jiff::civil::DateTime;

use crate::table::cell::{Meaning, clock, date, integer_date, number};
use crate::table::read::column::Parser;
use crate::table::{DateOrder, DecimalMark, Notation};

const DATE_PATTERNS: [&str; 26] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y/%-m/%-d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%-d.%-m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%-d/%-m/%Y",
    "%-m/%-d/%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%-d/%-m/%y",
    "%-m/%-d/%y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%-d %b %Y",
    "%-d %B %Y",
    "%b %-d, %Y",
    "%B %-d, %Y",
    "%Y-%m",
    "%b %Y",
    "%YQ%q",
];
const TIME_PATTERNS: [&str; 11] = [
    "",
    " %H:%M:%S",
    "T%H:%M:%S",
    " %H:%M",
    "T%H:%M",
    " %-H:%M",
    " %-H:%M:%S",
    " %-I:%M %p",
    " %-I:%M:%S %p",
    " %H:%M:%S%.3f",
    "T%H:%M:%S%.3f",
];

/// The notation of a text column of numbers, times or dates.
pub enum TextStyle {
    /// `prefix` and `suffix` are the currency, unit or percent sign.
    Number {
        mark: DecimalMark,
        prefix: String,
        suffix: String,
    },
    Clock {
        has_seconds: bool,
    },
    IntegerDate(Notation),
    /// Without a `strftime` pattern, ISO 8601.
    Date {
        pattern: Option<String>,
        offset: String,
    },
}

impl TextStyle {
    /// Infers the style from some of the column's normalised cells.
    pub fn infer(parser: &Parser, examples: &[String]) -> Self {
        match *parser {
            Parser::Dates { notation: Some(notation), .. } => Self::IntegerDate(notation),
            Parser::Dates { order, .. } => infer_date_style(examples, order),
            Parser::Clock { .. } => {
                Self::Clock { has_seconds: examples.iter().any(|text| text.matches(':').count() > 1) }
            }
            Parser::Numbers(ref parser) => infer_number_style(examples, parser.mark, parser.accepts_units),
            _ => infer_number_style(&[], DecimalMark::Point, false),
        }
    }

    pub fn format(&self, value: f64) -> Option<String> {
        Some(match self {
            Self::Number { mark, prefix, suffix } => {
                let is_percentage = prefix.contains('%') || suffix.contains('%');
                // Shifting the decimal exponent is exact, where multiplying by 100 would add digits.
                let value = if is_percentage { format!("{value}e2").parse().ok()? } else { value };
                let mut digits = number::format(value);
                // `1.234` could be read as thousands.
                if (1.0..1000.0).contains(&value.abs())
                    && digits.len() > 4
                    && digits.find('.') == Some(digits.len() - 4)
                    && !digits.contains('e')
                {
                    digits.push('0');
                }
                if *mark == DecimalMark::Comma {
                    digits = digits.replace('.', ",");
                }
                if prefix.is_empty() && suffix.is_empty() { digits } else { format!("{prefix}{digits}{suffix}") }
            }
            Self::Clock { has_seconds: true } => clock::format(value),
            Self::Clock { has_seconds: false } => {
                clock::format((value / 60.0).round() * 60.0).strip_suffix(":00")?.to_owned()
            }
            Self::IntegerDate(notation) => integer_date::from_days(value, *notation)?.to_string(),
            Self::Date { pattern, offset } => {
                let moment = date::to_civil(i128::from(date::to_microseconds(value)?) * 1000)?;
                match pattern {
                    Some(pattern) => format!("{}{offset}", moment.strftime(pattern)),
                    None if offset.is_empty() => date::format_civil(moment),
                    None => format!("{} {}{offset}", moment.date(), moment.time()),
                }
            }
        })
    }
}

fn infer_number_style(examples: &[String], mark: DecimalMark, has_unit: bool) -> TextStyle {
    let has_affix = |text: &&String| match Meaning::of(text) {
        Meaning::Number(number) => number.sign.is_some(),
        Meaning::Measure(..) => has_unit,
        _ => false,
    };
    let example = examples.iter().find(has_affix).map_or("", String::as_str);
    let strip_sign = |affix: &str| affix.replace(['-', '+', '−', '–', '(', ')'], "");
    let prefix = example.split(char::is_numeric).next().unwrap_or("").trim_end_matches(['.', ',']);
    let suffix =
        example.rsplit(|character: char| character.is_numeric() && !"²³".contains(character)).next().unwrap_or("");
    TextStyle::Number { mark, prefix: strip_sign(prefix), suffix: strip_sign(suffix.trim_start_matches(['.', ','])) }
}

fn infer_date_style(examples: &[String], order: DateOrder) -> TextStyle {
    let mut offset = "";
    let mut parsed: Vec<(&str, DateTime)> = Vec::new();
    for text in examples {
        let Some(date) = date::read(text) else { continue };
        let written = if order == DateOrder::DayFirst { date.day_first } else { date.month_first };
        let offset_start = date.offset.and_then(|_| {
            let time_start = text.find(':')?;
            Some(time_start + text[time_start..].find(['Z', 'U', 'G', '+', '-'])?)
        });
        let local = text[..offset_start.unwrap_or(text.len())].trim_end();
        offset = &text[local.len()..];
        parsed.extend(
            written.and_then(|written| date::to_civil(i128::from(written) * 1000)).map(|moment| (local, moment)),
        );
    }
    let rival_order = if order == DateOrder::DayFirst { ["%m", "%-m"] } else { ["%d/", "%-d/"] };
    let date_patterns =
        DATE_PATTERNS.iter().filter(|pattern| !rival_order.iter().any(|start| pattern.starts_with(start)));
    let mut patterns = date_patterns.flat_map(|date| TIME_PATTERNS.map(|time| format!("{date}{time}")));
    let is_exact = |pattern: &String| parsed.iter().all(|(text, moment)| moment.strftime(pattern).to_string() == *text);
    TextStyle::Date { pattern: patterns.find(is_exact), offset: offset.to_owned() }
}
