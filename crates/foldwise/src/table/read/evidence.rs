//! Mergeable evidence on what a column contains. It does not depend on where the rows were split.

use serde::{Deserialize, Serialize};

use super::letter_case::CaseEvidence;
use super::value_range::ValueRange;
use crate::table::cell::{Meaning, number::Number};
use crate::table::names::shorten;

/// Sales regions, among which `NA` is North America.
const REGION_CODES: [&str; 13] =
    ["EMEA", "APAC", "APJ", "APJC", "JAPAC", "LATAM", "AMER", "MEA", "MENA", "ANZ", "DACH", "ASIA", "EUROPE"];

/// A cell to quote in a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Example {
    pub row: usize,
    pub text: String,
}

/// The first cell of a category, if there is one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FirstCell(Option<Box<Example>>);

impl FirstCell {
    pub fn get(&self) -> Option<&Example> {
        self.0.as_deref()
    }

    pub fn exists(&self) -> bool {
        self.0.is_some()
    }

    fn insert(&mut self, row: usize, text: &str) {
        self.0.get_or_insert_with(|| Box::new(Example { row, text: shorten(text).into() }));
    }

    fn merge(&mut self, later: Self, row_offset: usize) {
        if let Some(example) = later.0 {
            self.insert(example.row + row_offset, &example.text);
        }
    }
}

/// The number of cells of a category, and the first occurrences of its first two distinct texts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CellCounter {
    pub count: usize,
    pub first: FirstCell,
    second: FirstCell,
}

impl CellCounter {
    pub fn add(&mut self, row: usize, text: &str, count: usize) {
        self.count += count;
        match self.first.get() {
            None => self.first.insert(row, text),
            Some(first) if !self.second.exists() && first.text != shorten(text) => self.second.insert(row, text),
            Some(_) => {}
        }
    }

    pub fn has_distinct_texts(&self) -> bool {
        self.second.exists()
    }

    /// The text of the cells, if all have the same.
    pub fn get_only_text(&self) -> Option<&str> {
        self.first.get().filter(|_| !self.has_distinct_texts()).map(|first| first.text.as_str())
    }

    /// The first cell whose text is not `expected`.
    pub fn find_other_than(&self, expected: &str) -> Option<&Example> {
        self.first.get().filter(|first| first.text != expected).or(self.second.get())
    }

    fn merge(&mut self, later: Self, row_offset: usize) {
        self.count += later.count;
        for example in [later.first.0, later.second.0].into_iter().flatten() {
            self.add(example.row + row_offset, &example.text, 0);
        }
    }
}

/// Evidence for two rival conventions: decimal point or comma, or day or month first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ConventionEvidence {
    /// For each convention, the first cell that parses only under it.
    pub exclusive: [FirstCell; 2],
    /// The first cell that has a different value under each.
    pub ambiguous: FirstCell,
}

impl ConventionEvidence {
    /// Whether any cell depends on the convention.
    pub fn is_relevant(&self) -> bool {
        self.ambiguous.exists() || self.exclusive.iter().any(FirstCell::exists)
    }

    fn add<T: PartialEq>(&mut self, row: usize, text: &str, values: [Option<T>; 2]) {
        match values {
            [first, second] if first == second => {}
            [Some(_), Some(_)] => self.ambiguous.insert(row, text),
            [first, _] => self.exclusive[usize::from(first.is_none())].insert(row, text),
        }
    }

    fn merge(&mut self, later: Self, row_offset: usize) {
        self.ambiguous.merge(later.ambiguous, row_offset);
        for (exclusive, later) in self.exclusive.iter_mut().zip(later.exclusive) {
            exclusive.merge(later, row_offset);
        }
    }
}

/// Only `values` and `unparsed` depend on how the column was parsed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub number_count: usize,
    pub date_count: usize,
    /// The number of times of day and durations.
    pub clock_count: usize,
    pub infinite_count: usize,
    /// The number of words like `DE`, among which `NA` is Namibia.
    pub country_code_count: usize,
    pub words: CellCounter,
    /// The units of numbers that have one.
    pub units: CellCounter,
    /// Currency and percent signs.
    pub signs: CellCounter,
    pub missing: CellCounter,
    pub placeholders: CellCounter,
    pub leading_zero: FirstCell,
    /// Decimal point or decimal comma.
    pub marks: ConventionEvidence,
    /// Day first or month first.
    pub orders: ConventionEvidence,
    /// Whether a number like `1,234` occurs.
    pub has_ambiguous_comma: bool,
    /// Whether a number like `1.234` occurs.
    pub has_ambiguous_point: bool,
    /// Whether a number with no mark occurs.
    pub has_integer: bool,
    pub has_exponent: bool,
    pub has_duration: bool,
    pub has_utc_offset: bool,
    pub has_region_code: bool,
    pub letter_case: CaseEvidence,
    /// The parsed numbers, before sentinels are masked or integers become dates.
    pub values: ValueRange,
    /// Cells with content that became missing values, such as `<0.5` among numbers.
    pub unparsed: CellCounter,
}

impl Evidence {
    /// Adds `count` cells with this normalised text, of which the first is in `row`.
    pub fn add(&mut self, row: usize, text: &str, meaning: Meaning<'_>, count: usize) {
        match meaning {
            Meaning::Blank => {}
            Meaning::Missing => self.missing.add(row, text, count),
            Meaning::Placeholder => self.placeholders.add(row, text, count),
            Meaning::Infinite => self.infinite_count += count,
            Meaning::Number(number) => {
                self.number_count += count;
                self.has_exponent |= text.contains(['e', 'E']);
                self.add_number_syntax(row, text, number, count);
            }
            Meaning::Measure(number, unit) => {
                self.units.add(row, unit, count);
                self.add_number_syntax(row, text, number, count);
            }
            Meaning::Date(date) => {
                self.date_count += count;
                self.has_utc_offset |= date.offset.is_some();
                self.orders.add(row, text, [date.day_first, date.month_first]);
            }
            Meaning::Clock(time) => {
                self.clock_count += count;
                self.has_duration |= time.is_duration;
            }
            Meaning::Word => {
                self.words.add(row, text, count);
                self.letter_case.add(text, count);
                if text.len() == 2 && text != "NO" && text.bytes().all(|byte| byte.is_ascii_uppercase()) {
                    self.country_code_count += count;
                }
                self.has_region_code |= text.len() <= 6 && REGION_CODES.contains(&text);
            }
        }
    }

    fn add_number_syntax(&mut self, row: usize, text: &str, number: Number, count: usize) {
        self.marks.add(row, text, [number.with_point, number.with_comma]);
        if number.with_point.zip(number.with_comma).is_some_and(|(with_point, with_comma)| with_point != with_comma) {
            *(if text.contains(',') { &mut self.has_ambiguous_comma } else { &mut self.has_ambiguous_point }) = true;
        }
        self.has_integer |= number.with_point == number.with_comma;
        if number.is_code {
            self.leading_zero.insert(row, text);
        }
        if let Some(sign) = number.sign {
            self.signs.add(row, sign.encode_utf8(&mut [0; 4]), count);
        }
    }

    /// The number of cells that are not blank, infinite or a marker for a missing value.
    pub fn count_present(&self) -> usize {
        self.number_count + self.date_count + self.clock_count + self.words.count + self.units.count
    }

    /// The number of cells that parse if the column is read as numbers.
    pub fn count_numeric(&self) -> usize {
        self.number_count + if self.has_unit() { self.units.count } else { 0 }
    }

    /// Whether most numbers have a unit, and all the same one.
    pub fn has_unit(&self) -> bool {
        self.units.count > self.number_count && !self.units.has_distinct_texts()
    }

    /// Whether the column has leading zeros and no fractions, as postal codes do.
    pub fn has_zero_padded_codes(&self) -> bool {
        self.leading_zero.exists() && !self.marks.is_relevant()
    }

    /// Whether `NA` is a code like the column's other words.
    pub fn is_na_a_level(&self) -> bool {
        self.has_region_code || 2 * self.country_code_count > self.count_present()
    }

    pub fn is_blank(&self) -> bool {
        self.count_present() + self.missing.count + self.placeholders.count + self.infinite_count == 0
    }

    /// Adds the evidence of the rows that follow the first `row_offset`.
    pub fn merge(&mut self, later: Self, row_offset: usize) {
        self.number_count += later.number_count;
        self.date_count += later.date_count;
        self.clock_count += later.clock_count;
        self.infinite_count += later.infinite_count;
        self.country_code_count += later.country_code_count;
        self.has_integer |= later.has_integer;
        self.has_ambiguous_comma |= later.has_ambiguous_comma;
        self.has_ambiguous_point |= later.has_ambiguous_point;
        self.has_exponent |= later.has_exponent;
        self.has_duration |= later.has_duration;
        self.has_utc_offset |= later.has_utc_offset;
        self.has_region_code |= later.has_region_code;
        self.words.merge(later.words, row_offset);
        self.units.merge(later.units, row_offset);
        self.signs.merge(later.signs, row_offset);
        self.missing.merge(later.missing, row_offset);
        self.placeholders.merge(later.placeholders, row_offset);
        self.unparsed.merge(later.unparsed, row_offset);
        self.leading_zero.merge(later.leading_zero, row_offset);
        self.marks.merge(later.marks, row_offset);
        self.orders.merge(later.orders, row_offset);
        self.letter_case.merge(later.letter_case);
        self.values.merge(later.values);
    }
}
