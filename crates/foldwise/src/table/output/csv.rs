//! Formats rows as delimited text.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeStringArray};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, Field};

use crate::table::cell::period::Frequency;
use crate::table::cell::zone::Zone;
use crate::table::cell::{clock, date, level, number};
use crate::table::read::arrays::{get_ticks_per_second, to_texts, to_ticks};
use crate::table::{Cells, Chunk, Column, Notation};

/// The text of each cell of a source field, with every digit and the UTC offset.
pub fn format_array(array: &ArrayRef, field: &Field) -> Result<LargeStringArray, ArrowError> {
    if let Some(frequency) = Frequency::from_field(field) {
        let format = |ordinal| Some(date::format(date::from_microseconds(frequency.to_microseconds(ordinal)?)));
        return Ok(to_ticks(array)?.iter().map(|ordinal| format(ordinal?)).collect());
    }
    match array.data_type() {
        DataType::Dictionary(_, values) => format_array(&cast(array, values)?, field),
        DataType::Timestamp(unit, zone) => {
            let zone = zone.as_deref().map(Zone::find).transpose().map_err(ArrowError::ParseError)?;
            let nanoseconds_per_tick = i128::from(1_000_000_000 / get_ticks_per_second(*unit));
            let format = |ticks| format_timestamp(i128::from(ticks) * nanoseconds_per_tick, zone.as_ref());
            Ok(to_ticks(array)?.iter().map(|ticks| ticks.map(format)).collect())
        }
        DataType::FixedSizeBinary(16) => {
            let bytes = array.as_fixed_size_binary().iter();
            Ok(bytes.map(|bytes| Some(format_uuid(u128::from_be_bytes(bytes?.try_into().ok()?)))).collect())
        }
        data_type if data_type.is_nested() => {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
            (0..array.len())
                .map(|row| array.is_valid(row).then(|| formatter.value(row).try_to_string()).transpose())
                .collect()
        }
        _ => to_texts(array),
    }
}

fn format_timestamp(nanoseconds: i128, zone: Option<&Zone>) -> String {
    let offset = zone.map(|zone| zone.get_offset_seconds(nanoseconds.div_euclid(1_000_000_000) as i64) / 60);
    match (date::to_civil(nanoseconds + i128::from(offset.unwrap_or(0)) * 60_000_000_000), offset) {
        (Some(local), Some(minutes)) => format!("{} {}{}", local.date(), local.time(), date::format_offset(minutes)),
        (Some(local), None) => date::format_civil(local),
        // How PostgreSQL and DuckDB write the extreme timestamps.
        (None, _) => if nanoseconds < 0 { "-infinity" } else { "infinity" }.to_owned(),
    }
}

fn format_uuid(bits: u128) -> String {
    let digits = format!("{bits:032x}");
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]).join("-")
}

pub fn format_header<'a>(names: impl Iterator<Item = &'a String>, delimiter: u8) -> Vec<u8> {
    let mut text = Vec::new();
    for name in names {
        push_cell(name, delimiter, &mut text);
        text.push(delimiter);
    }
    finish_line(0, &mut text);
    text
}

/// Formats the `copied` cells of each row, followed by its `computed` cells, which belong to `columns`.
pub fn format_rows(copied: &[LargeStringArray], computed: &Chunk, columns: &[Column], delimiter: u8) -> Vec<u8> {
    let escape_names = |cells: &Cells| -> Vec<Vec<u8>> {
        let escape = |name: &str| {
            let mut escaped = Vec::new();
            push_cell(name, delimiter, &mut escaped);
            escaped
        };
        cells.levels().iter().flat_map(|levels| &levels.names).map(|name| escape(name)).collect()
    };
    let level_names: Vec<_> = computed.columns.iter().map(escape_names).collect();
    let mut text = Vec::with_capacity(12 * computed.rows * (copied.len() + columns.len()));
    for row in 0..computed.rows {
        let line_start = text.len();
        for texts in copied {
            if texts.is_valid(row) {
                push_cell(texts.value(row), delimiter, &mut text);
            }
            text.push(delimiter);
        }
        for ((cells, names), column) in computed.columns.iter().zip(&level_names).zip(columns) {
            match (cells, column.format.notation) {
                (Cells::Numbers(values), Some(Notation::TimeOfDay)) => {
                    text.extend(clock::format(values[row].rem_euclid(clock::SECONDS_PER_DAY)).bytes());
                }
                (Cells::Numbers(values), _) => number::write(values[row], &mut text),
                (Cells::Dates(values), _) => text.extend(date::format(values[row]).bytes()),
                (Cells::Levels(levels), _) => text.extend(names.get(levels.codes[row] as usize).into_iter().flatten()),
            }
            text.push(delimiter);
        }
        finish_line(line_start, &mut text);
    }
    text
}

/// Replaces the line's trailing delimiter with a line break.
fn finish_line(line_start: usize, text: &mut Vec<u8>) {
    text.truncate(line_start.max(text.len().saturating_sub(1)));
    // Readers skip an empty line.
    text.extend_from_slice(if text.len() == line_start { b"\"\"\n" } else { b"\n" });
}

fn push_cell(cell: &str, delimiter: u8, text: &mut Vec<u8>) {
    let is_plain_number = |byte: u8| byte.is_ascii_digit() || byte == b'.' || (byte == b',' && delimiter == b';');
    if cell.strip_prefix('-').unwrap_or(cell).bytes().all(is_plain_number) {
        return text.extend_from_slice(cell.as_bytes());
    }
    let escape: &[u8] = if level::needs_formula_escape(cell) { b"'" } else { b"" };
    // Some spreadsheets split at semicolons and tabs whatever the file's delimiter.
    if cell.bytes().any(|byte| matches!(byte, b',' | b'\t' | b';' | b'"' | b'\n' | b'\r')) {
        text.extend([b"\"", escape, cell.replace('"', "\"\"").as_bytes(), b"\""].into_iter().flatten());
    } else {
        text.extend_from_slice(escape);
        text.extend_from_slice(cell.as_bytes());
    }
}
