//! Converts one sheet of a workbook to CSV.

use std::collections::BTreeMap;
use std::io::{BufWriter, Read, Seek, Write};

use calamine::{DataRef, Dimensions, ExcelDateTime, Xlsx};
use foldwise_core::pool;
use tempfile::SpooledTempFile;

use super::input::Input;
use super::workbook::{damaged, too_large};
use crate::Result;
use crate::table::cell::{clock, date, number};
use crate::table::spill::temporary_file_error;
use crate::table::text::Sheet;
use crate::wording::count;

/// The numbers of rows and columns that a sheet can have.
const SHEET_SIZE: (u32, u32) = (1 << 20, 1 << 14);

/// The row and column of a cell, from 0.
type Position = (u32, u32);

/// A sheet as CSV, with one record per row and no empty cells at a record's end.
pub struct SheetText {
    pub text: Input,
    pub sheet: Sheet,
    /// The number of rows with more than one cell.
    pub wide_row_count: usize,
    /// Formulas whose result the workbook does not store.
    uncached_formulas: Vec<Position>,
    merged_ranges: Vec<Dimensions>,
}

impl SheetText {
    /// Notes on the merged cells and formulas in `rows`, which count from 0.
    pub fn describe_cells(&self, rows: std::ops::RangeInclusive<u32>) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(&first) = self.uncached_formulas.first() {
            notes.push(format!(
                "Read {} with no saved value as missing, first {}. Open and save the workbook to compute them.",
                count(self.uncached_formulas.len(), "formula"),
                format_reference(first)
            ));
        }
        let in_table = self.merged_ranges.iter().filter(|range| rows.contains(&range.start.0));
        let (vertical, horizontal): (Vec<&Dimensions>, _) = in_table.partition(|range| is_vertical(range));
        for (ranges, treatment) in [
            (vertical, "Repeated the value in every row of"),
            (horizontal, "Read only the first cell, and the others as missing, of"),
        ] {
            if let Some(first) = ranges.first() {
                let [start, end] = [first.start, first.end].map(format_reference);
                notes.push(format!(
                    "{treatment} {} of merged cells, first {start}:{end}.",
                    count(ranges.len(), "range")
                ));
            }
        }
        notes
    }
}

fn is_vertical(range: &Dimensions) -> bool {
    range.start.1 == range.end.1 && range.start.0 < range.end.0
}

/// A position in A1 notation.
fn format_reference((row, column): Position) -> String {
    let mut letters = String::new();
    let mut remaining = u64::from(column) + 1;
    while remaining > 0 {
        letters.insert(0, char::from(b'A' + ((remaining - 1) % 26) as u8));
        remaining = (remaining - 1) / 26;
    }
    format!("{letters}{}", u64::from(row) + 1)
}

/// Writes cells, which arrive in row-major order, as CSV.
struct CsvWriter<'a> {
    input: &'a Input,
    output: BufWriter<SpooledTempFile>,
    max_bytes: u64,
    byte_count: u64,
    previous: Position,
    cells_in_row: usize,
    wide_row_count: usize,
    /// The last row of the vertically merged range that starts at each position.
    merged_ends: BTreeMap<Position, u32>,
    /// For each such range that has started: its next position, its last row and its text.
    repeats: BTreeMap<Position, (u32, Vec<u8>)>,
}

impl CsvWriter<'_> {
    /// Writes the cells of merged ranges that come before `position`, and then the cell itself.
    fn write_cell(&mut self, position: Position, text: &[u8]) -> Result<()> {
        self.write_repeats(position)?;
        // A merged cell can hide a stale value.
        if self.repeats.contains_key(&position) {
            return Ok(());
        }
        if let Some(&last_row) = self.merged_ends.get(&position) {
            self.repeats.insert((position.0 + 1, position.1), (last_row, text.to_vec()));
        }
        self.append(position, text)
    }

    fn write_repeats(&mut self, end: Position) -> Result<()> {
        while let Some(entry) = self.repeats.first_entry().filter(|entry| *entry.key() < end) {
            let ((row, column), (last_row, text)) = entry.remove_entry();
            self.append((row, column), &text)?;
            if row < last_row {
                self.repeats.insert((row + 1, column), (last_row, text));
            }
        }
        Ok(())
    }

    fn append(&mut self, (row, column): Position, text: &[u8]) -> Result<()> {
        if (self.byte_count > 0 && (row, column) <= self.previous) || row >= SHEET_SIZE.0 || column >= SHEET_SIZE.1 {
            return Err(damaged(self.input, format_args!("a cell after row {} is out of order", self.previous.0 + 1)));
        }
        let mut separators = Vec::new();
        if row > self.previous.0 {
            pool::checkpoint()?;
            separators.resize((row - self.previous.0) as usize, b'\n');
            self.previous.1 = 0;
            self.cells_in_row = 0;
        }
        separators.resize(separators.len() + (column - self.previous.1) as usize, b',');
        self.previous = (row, column);
        self.cells_in_row += 1;
        self.wide_row_count += usize::from(self.cells_in_row == 2);
        self.byte_count += (separators.len() + text.len()) as u64;
        // Shared strings can expand to far more than the archive contains.
        if self.byte_count > self.max_bytes {
            return Err(too_large(self.input, self.max_bytes));
        }
        self.output.write_all(&separators).and_then(|()| self.output.write_all(text)).map_err(temporary_file_error)
    }
}

pub fn convert_sheet(
    workbook: &mut Xlsx<impl Read + Seek>,
    input: &Input,
    name: &str,
    merged_ranges: Vec<Dimensions>,
    max_bytes: u64,
) -> Result<SheetText> {
    let mut writer = CsvWriter {
        input,
        output: BufWriter::new(Input::spool()),
        max_bytes,
        byte_count: 0,
        previous: (0, 0),
        cells_in_row: 0,
        wide_row_count: 0,
        merged_ends: merged_ranges
            .iter()
            .filter(|range| is_vertical(range))
            .map(|range| (range.start, range.end.0))
            .collect(),
        repeats: BTreeMap::new(),
    };
    let mut sheet = Sheet::default();
    let mut uncached_formulas = Vec::new();
    let mut text = Vec::new();
    let mut cells = workbook.worksheet_cells_reader(name).map_err(|cause| damaged(input, cause))?;
    while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(|cause| damaged(input, cause))? {
        if cell.value == DataRef::Empty {
            uncached_formulas.extend(cell.formula.map(|_| cell.pos));
            continue;
        }
        if matches!(cell.value, DataRef::Float(value) if value.fract() != 0.0) {
            sheet.columns_with_fractions.insert(cell.pos.1 as usize);
        }
        text.clear();
        format_cell(&cell.value, &mut text);
        writer.write_cell(cell.pos, &text)?;
    }
    // A range that extends below the last row adds no rows.
    writer.write_repeats((writer.previous.0 + 1, 0))?;
    let spool = writer.output.into_inner().map_err(|cause| temporary_file_error(cause.into()))?;
    let text = Input::from_spool(input.name.clone(), spool)?;
    Ok(SheetText { text, sheet, wide_row_count: writer.wide_row_count, uncached_formulas, merged_ranges })
}

fn format_cell(value: &DataRef<'_>, text: &mut Vec<u8>) {
    let mut quote = |cell: &str| {
        text.push(b'"');
        text.extend_from_slice(cell.replace('"', "\"\"").as_bytes());
        text.push(b'"');
    };
    match value {
        DataRef::Float(value) => number::write(*value, text),
        DataRef::Int(value) => quote(&value.to_string()),
        DataRef::Bool(value) => quote(&value.to_string()),
        DataRef::SharedString(cell) => quote(cell),
        DataRef::String(cell) | DataRef::DateTimeIso(cell) | DataRef::DurationIso(cell) => quote(cell),
        DataRef::DateTime(datetime) => quote(&format_datetime(datetime)),
        DataRef::Error(error) => quote(&error.to_string()),
        DataRef::Empty => {}
    }
}

fn format_datetime(datetime: &ExcelDateTime) -> String {
    const YEAR_10000: f64 = 2_958_466.0;
    let days = datetime.as_f64();
    if days.abs() < YEAR_10000 && (datetime.is_duration() || (0.0..1.0).contains(&days)) {
        return clock::format((days * clock::SECONDS_PER_DAY * 1e3).round() / 1e3);
    }
    if !(0.0..YEAR_10000).contains(&days) {
        return number::format(days);
    }
    let (year, month, day, hour, minute, second, millisecond) = datetime.to_ymd_hms_milli();
    let time = ((i64::from(hour) * 60 + i64::from(minute)) * 60 + i64::from(second)) * 1000 + i64::from(millisecond);
    let start = date::start_of(year.into(), month.into(), day.into());
    start.map_or_else(|| number::format(days), |start| date::format(date::from_microseconds(start + 1000 * time)))
}
