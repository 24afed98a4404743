//! Parses the text of one column into cells, and collects the evidence on it.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::evidence::Evidence;
use super::value_range::ValueRange;
use crate::table::cell::plain::{BATCH, Batch, shape};
use crate::table::cell::zone::Zone;
use crate::table::cell::{Meaning, date, integer_date, level, number};
use crate::table::names::tidy;
use crate::table::text::unquote;
use crate::table::{Cells, DateOrder, DecimalMark, Kind, Levels, Notation, TimeZone};

/// How a column's text becomes cells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Parser {
    Numbers(NumberParser),
    /// With a `notation`, numbers are dates too.
    Dates {
        order: DateOrder,
        time_zone: TimeZone,
        notation: Option<Notation>,
    },
    /// Times of day or durations, as seconds.
    Clock {
        accepts_numbers: bool,
    },
    /// Unless `keeps_zero_fraction`, `1.0` is the level `1`.
    Levels {
        na_is_level: bool,
        keeps_zero_fraction: bool,
    },
    /// Levels with their text unchanged.
    Exact,
    /// Omitted, but with evidence collected, in case a later row is not blank.
    Blank,
    Dropped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NumberParser {
    pub mark: DecimalMark,
    pub accepts_units: bool,
    /// Whether `true` and `false` are 1 and 0.
    pub accepts_booleans: bool,
    pub sentinels: Vec<f64>,
}

impl NumberParser {
    pub const PLAIN: Self =
        Self { mark: DecimalMark::Point, accepts_units: false, accepts_booleans: false, sentinels: Vec::new() };
}

impl Parser {
    /// The fastest parser that collects evidence.
    pub const SAMPLE: Self = Self::Numbers(NumberParser::PLAIN);

    /// The kind of the cells, unless the column is omitted.
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Numbers(_) | Self::Clock { .. } => Some(Kind::Numbers),
            Self::Dates { .. } => Some(Kind::Dates),
            Self::Levels { .. } | Self::Exact => Some(Kind::Levels),
            Self::Blank | Self::Dropped => None,
        }
    }

    /// Records the range of parsed numbers, then masks sentinels or converts integer dates.
    pub fn convert_numbers(&self, values: &mut Cow<'_, [f64]>, evidence: &mut Evidence) {
        match self {
            Self::Numbers(NumberParser { sentinels, .. }) => {
                evidence.values = ValueRange::from_values(values);
                for &sentinel in sentinels {
                    for value in values.to_mut() {
                        *value = if *value == sentinel { f64::NAN } else { *value };
                    }
                }
            }
            &Self::Dates { notation: Some(notation), .. } => {
                evidence.values = ValueRange::from_values(values);
                for (row, value) in values.to_mut().iter_mut().enumerate() {
                    let is_null = integer_date::is_null_date(*value);
                    let days = if is_null { Some(f64::NAN) } else { integer_date::to_days(*value, notation) };
                    if days.is_none() {
                        evidence.unparsed.add(row, &number::format(*value), 1);
                    }
                    *value = days.unwrap_or(f64::NAN);
                }
            }
            _ => {}
        }
    }
}

/// The shapes of plain number that add nothing to `evidence`, so that later ones need only be counted.
pub fn get_known_shapes(evidence: &Evidence, parser: &Parser) -> u64 {
    let (has_decimal, has_ambiguous) = match parser {
        Parser::Numbers(NumberParser { mark: DecimalMark::Comma, .. }) => {
            (evidence.marks.exclusive[1].exists(), evidence.has_ambiguous_comma)
        }
        _ => (evidence.marks.exclusive[0].exists(), evidence.has_ambiguous_point),
    };
    // Once the mark is known to be decimal, no other shape matters.
    let mask = |shape: u64, is_seen: bool| shape * u64::from(is_seen || has_decimal);
    mask(shape::DECIMAL, has_decimal)
        | mask(shape::WHOLE, evidence.has_integer)
        | mask(shape::EITHER, has_ambiguous)
        | mask(shape::CODE, evidence.leading_zero.exists())
}

/// Reads one column's cells, which are ranges of one text.
pub struct ColumnReader<'a> {
    text: &'a str,
    /// Whether cells are quoted as in CSV.
    has_quotes: bool,
    parser: &'a Parser,
    /// The zone to which timestamps with an offset are converted.
    zone: Option<Zone>,
    evidence: Evidence,
    /// See [`get_known_shapes`].
    known_shapes: u64,
    values: Vec<f64>,
    /// The row and days of each date that is written as text among integer dates.
    text_dates: Vec<(usize, f64)>,
    codes: Vec<u32>,
    code_by_text: HashMap<&'a [u8], u32>,
    /// Each distinct text of a level, with its first row.
    distinct_texts: Vec<(&'a str, usize)>,
}

impl<'a> ColumnReader<'a> {
    pub fn new(text: &'a str, has_quotes: bool, parser: &'a Parser, known_shapes: u64, row_count: usize) -> Self {
        let kind = parser.kind();
        let zone = match parser {
            // `Plan::new` has validated the name.
            Parser::Dates { time_zone, .. } => Zone::resolve(time_zone).unwrap_or_default(),
            _ => None,
        };
        Self {
            text,
            has_quotes,
            parser,
            zone,
            evidence: Evidence::default(),
            known_shapes,
            values: Vec::with_capacity(if matches!(kind, Some(Kind::Numbers | Kind::Dates)) { row_count } else { 0 }),
            text_dates: Vec::new(),
            codes: Vec::with_capacity(if kind == Some(Kind::Levels) { row_count } else { 0 }),
            code_by_text: HashMap::default(),
            distinct_texts: Vec::new(),
        }
    }

    /// Adds the cells that `get_span` locates for `rows`, of which there are at most [`BATCH`].
    pub fn extend<R>(&mut self, rows: &[R], get_span: impl Fn(&R) -> Range<usize>, batch: &mut Batch) {
        debug_assert!(rows.len() <= BATCH);
        match self.parser {
            Parser::Numbers(parser) => self.extend_numbers(rows, get_span, parser.mark, batch),
            Parser::Dates { notation: Some(_), .. } => self.extend_numbers(rows, get_span, DecimalMark::Point, batch),
            Parser::Dates { .. } => self.extend_dates(rows.iter().map(get_span)),
            Parser::Clock { .. } => {
                for row in rows {
                    let value = self.parse_value(self.values.len(), get_span(row));
                    self.values.push(value);
                }
            }
            Parser::Levels { .. } | Parser::Exact | Parser::Blank => self.extend_levels(rows.iter().map(get_span)),
            Parser::Dropped => {}
        }
    }

    fn extend_numbers<R>(
        &mut self,
        rows: &[R],
        get_span: impl Fn(&R) -> Range<usize>,
        mark: DecimalMark,
        batch: &mut Batch,
    ) {
        let mark_byte = if mark == DecimalMark::Point { b'.' } else { b',' };
        let text = self.text.as_bytes();
        // Files that quote or pad their numbers do so throughout, and the others should not pay for it.
        if rows.first().is_some_and(|row| matches!(text[get_span(row)], [b'"' | b' ', ..])) {
            batch.read(text, rows.iter().map(|row| trim_span(text, get_span(row), self.has_quotes)), mark_byte);
        } else {
            batch.read(text, rows.iter().map(&get_span), mark_byte);
        }
        let first_row = self.values.len();
        let shapes = &batch.shapes[..rows.len()];
        self.values.extend_from_slice(&batch.values[..rows.len()]);
        if shapes.iter().fold(0, |seen, shape| seen | shape) & !self.known_shapes == 0 {
            self.evidence.number_count += rows.len();
            return;
        }
        for (lane, &shape) in shapes.iter().enumerate() {
            if shape & (self.known_shapes | shape::EMPTY) == 0 {
                self.values[first_row + lane] = self.parse_other_number(first_row + lane, get_span(&rows[lane]), mark);
                self.known_shapes |= get_known_shapes(&self.evidence, self.parser);
            } else {
                self.evidence.number_count += usize::from(shape != shape::EMPTY);
            }
        }
    }

    fn parse_other_number(&mut self, row: usize, span: Range<usize>, mark: DecimalMark) -> f64 {
        // Once the point is known to be decimal, the other syntax of a number cannot change how the column is read.
        if mark == DecimalMark::Point
            && self.known_shapes & shape::DECIMAL != 0
            && let Ok(value) = fast_float2::parse::<f64, _>(&self.text[span.clone()])
            && value.is_finite()
        {
            self.evidence.number_count += 1;
            self.evidence.has_exponent = self.evidence.has_exponent || self.text[span].contains(['e', 'E']);
            return value + 0.0;
        }
        self.parse_value(row, span)
    }

    fn extend_dates(&mut self, spans: impl Iterator<Item = Range<usize>>) {
        for span in spans {
            let date = date::read(&self.text[trim_span(self.text.as_bytes(), span.clone(), self.has_quotes)]);
            let value = match date.filter(|date| date.day_first == date.month_first) {
                Some(date) => {
                    self.evidence.date_count += 1;
                    self.evidence.has_utc_offset |= date.offset.is_some();
                    date.to_days(DateOrder::DayFirst, self.zone.as_ref()).unwrap_or(f64::NAN)
                }
                None => self.parse_value(self.values.len(), span),
            };
            self.values.push(value);
        }
    }

    fn parse_value(&mut self, row: usize, span: Range<usize>) -> f64 {
        let text = unquote_if(self.has_quotes, &self.text[span]);
        let text = tidy(&text);
        let meaning = Meaning::of(&text);
        self.evidence.add(row, &text, meaning, 1);
        let value = match (meaning, self.parser) {
            (Meaning::Blank | Meaning::Missing | Meaning::Placeholder, _) => return f64::NAN,
            (Meaning::Number(number), Parser::Numbers(parser)) => number.value(parser.mark),
            (Meaning::Measure(number, _), Parser::Numbers(parser)) if parser.accepts_units => number.value(parser.mark),
            (Meaning::Word, Parser::Numbers(parser)) if parser.accepts_booleans => {
                level::parse_boolean(&text).map(f64::from)
            }
            (
                Meaning::Number(number),
                Parser::Dates { notation: Some(_), .. } | Parser::Clock { accepts_numbers: true },
            ) => number.with_point.or(number.with_comma),
            (Meaning::Clock(time), Parser::Clock { .. }) => Some(time.seconds),
            (Meaning::Date(date), Parser::Dates { order, notation, .. }) => {
                let days = date.to_days(*order, self.zone.as_ref());
                if let (Some(days), Some(_)) = (days, notation) {
                    self.text_dates.push((row, days));
                    return f64::NAN;
                }
                days
            }
            _ => None,
        };
        value.unwrap_or_else(|| {
            self.evidence.unparsed.add(row, &text, 1);
            f64::NAN
        })
    }

    fn extend_levels(&mut self, spans: impl Iterator<Item = Range<usize>>) {
        let Self { text, codes, code_by_text, distinct_texts, .. } = self;
        let first_row = codes.len();
        // Identifiers would otherwise be hashed again at every doubling.
        if first_row == BATCH && distinct_texts.len() == BATCH {
            code_by_text.reserve(codes.capacity());
        }
        codes.extend(spans.enumerate().map(|(index, span)| {
            let bytes = &text.as_bytes()[span.clone()];
            code_by_text.get(bytes).copied().unwrap_or_else(|| {
                let code = distinct_texts.len() as u32;
                code_by_text.insert(bytes, code);
                distinct_texts.push((&text[span], first_row + index));
                code
            })
        }));
    }

    /// The cells, unless the column is omitted, and the evidence. Two codes may have the same name.
    pub fn finish(mut self) -> (Option<Cells>, Evidence) {
        let cells = match self.parser.kind() {
            Some(kind @ (Kind::Numbers | Kind::Dates)) => {
                let mut values = Cow::from(std::mem::take(&mut self.values));
                self.parser.convert_numbers(&mut values, &mut self.evidence);
                let mut values = values.into_owned();
                for &(row, days) in &self.text_dates {
                    values[row] = days;
                }
                Some(Cells::from_values(kind, values.into()))
            }
            kind => kind.and(Some(Cells::Levels(self.finish_levels()))),
        };
        (cells, self.evidence)
    }

    fn finish_levels(&mut self) -> Levels {
        let mut codes = std::mem::take(&mut self.codes);
        let mut counts = vec![0; self.distinct_texts.len()];
        for &code in &codes {
            counts[code as usize] += 1;
        }
        let to_name = |(&(text, row), count): (&(&str, usize), usize)| -> SmolStr {
            let text = unquote_if(self.has_quotes, text);
            if *self.parser == Parser::Exact {
                return text.into();
            }
            let text = tidy(&text);
            let meaning = Meaning::of(&text);
            self.evidence.add(row, &text, meaning, count);
            if let Meaning::Number(number) = meaning
                && let Some(value) = number.with_point.or(number.with_comma)
            {
                self.evidence.values.add(value, count);
            }
            match *self.parser {
                Parser::Levels { na_is_level, keeps_zero_fraction } => {
                    let name = level::to_level_name(&text, meaning, na_is_level);
                    if keeps_zero_fraction { name } else { level::trim_zero_fraction(name) }.into()
                }
                _ => SmolStr::default(),
            }
        };
        let names: Vec<_> = self.distinct_texts.iter().zip(counts).map(to_name).collect();
        if names.iter().any(|name| name.is_empty()) {
            for code in &mut codes {
                *code = if names[*code as usize].is_empty() { Levels::MISSING } else { *code };
            }
        }
        Levels { codes, names }
    }
}

/// Removes a cell's quotes or leading spaces.
fn trim_span(text: &[u8], span: Range<usize>, has_quotes: bool) -> Range<usize> {
    match &text[span.clone()] {
        [b'"', .., b'"'] if has_quotes => span.start + 1..span.end - 1,
        padded => span.end - padded.trim_ascii_start().len()..span.end,
    }
}

fn unquote_if(has_quotes: bool, text: &str) -> Cow<'_, str> {
    if has_quotes { unquote(text) } else { text.into() }
}
