//! Selects the data records of one piece of a text file, and parses or copies their cells.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::LargeStringBuilder;

use super::footer::{self, Footer};
use super::layout::Layout;
use super::scan::{Record, Records, between_quotes, unquote};
use crate::table::cell::plain::{BATCH, Batch};
use crate::table::read::Run;
use crate::table::read::column::{ColumnReader, Parser};
use crate::table::{MAX_CELL_BYTES, Purpose};
use crate::wording::count;

/// Where a piece is in its file.
#[derive(Clone, Copy)]
pub struct Position {
    pub is_first: bool,
    pub is_last: bool,
}

/// What a piece contains besides its rows. Lines count from the piece's start.
pub struct Outline {
    /// Each row whose line does not follow the previous row's, with that line.
    pub jumps: Vec<(usize, usize)>,
    pub line_count: usize,
    pub skipped: Skipped,
    pub footer: Footer,
    /// The first line that cannot be read, and why.
    pub error: Option<(usize, String)>,
}

/// Counts of the records within the table that are not rows of data.
#[derive(Clone, Copy, Default)]
pub struct Skipped {
    empty: usize,
    comments: usize,
    headers: usize,
}

impl Skipped {
    pub fn add(&mut self, other: Self) {
        self.empty += other.empty;
        self.comments += other.comments;
        self.headers += other.headers;
    }

    pub fn to_notes(self) -> impl Iterator<Item = String> {
        let kinds = [(self.empty, "empty row"), (self.comments, "comment line"), (self.headers, "repeated header")];
        kinds.into_iter().filter(|kind| kind.0 > 0).map(|(number, noun)| format!("Skipped {}.", count(number, noun)))
    }
}

/// The rows of data in a piece.
pub struct Selection<'a> {
    text: Records<'a>,
    rows: Vec<Record>,
    pub outline: Outline,
}

impl<'a> Selection<'a> {
    pub fn new(text: &'a str, layout: &Layout, position: Position) -> Self {
        let mut text = Records::new(text, layout.delimiter, layout.is_sheet);
        let unclosed = if text.is_unclosed { text.records.pop() } else { None };
        let footer = if position.is_last { footer::find(&text, layout) } else { Footer::default() };
        let mut rows = std::mem::take(&mut text.records);
        if let Some(line) = footer.first_line() {
            rows.truncate(rows.partition_point(|record| record.line < line));
        }
        let mut skipped = Skipped::default();
        if layout.purpose != Purpose::Learn {
            // Spreadsheets pad a table with empty rows. A prediction for one is harmless, but filled cells are not.
            let keeps_trailing = layout.purpose == Purpose::Predict && footer.first_line().is_none();
            let is_padding =
                |record: &mut Record| is_empty(&text, record, layout) && !(keeps_trailing && record.cells > 1);
            while position.is_last && rows.pop_if(is_padding).is_some() {
                skipped.empty += 1;
            }
            if layout.is_sheet || layout.names.len() == 1 {
                rows = insert_blank_lines(&text, &rows, position, position.is_first && layout.start.0 > 0);
            }
        }
        let mut error = None;
        rows.retain(|record| {
            error.is_none()
                && (record.cells == 0
                    || is_data(&text, record, layout, &mut skipped).unwrap_or_else(|message| {
                        error = Some((record.line as usize, message));
                        false
                    }))
        });
        let error = error
            .or(unclosed.map(|record| (record.line as usize, "a quote opens here and is never closed".to_owned())));
        let is_jump = |&(row, record): &(usize, &Record)| row == 0 || rows[row - 1].line + 1 != record.line;
        let jumps = rows.iter().enumerate().filter(is_jump).map(|(row, record)| (row, record.line as usize)).collect();
        let outline = Outline { jumps, line_count: text.lines, skipped, footer, error };
        Self { text, rows, outline }
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// Each parser comes with the shapes of number that earlier pieces contained.
    pub fn parse_cells(&self, parsers: &[(&Parser, u64)]) -> Run {
        let Self { text, rows, .. } = self;
        let mut readers: Vec<_> = parsers
            .iter()
            .map(|&(parser, known_shapes)| ColumnReader::new(text.text, true, parser, known_shapes, rows.len()))
            .collect();
        let mut batch = Batch::new();
        // Columns alternate over a few rows, which then stay in the L1 cache.
        for block in rows.chunks(BATCH) {
            for (column, reader) in readers.iter_mut().enumerate() {
                reader.extend(block, |record| text.span(record, column), &mut batch);
            }
        }
        Run { rows: rows.len(), columns: readers.into_iter().map(ColumnReader::finish).collect() }
    }

    /// The unquoted text of one column, with null for an empty cell.
    pub fn copy_column(&self, column: usize) -> ArrayRef {
        let spans = || self.rows.iter().map(|record| self.text.span(record, column));
        let mut builder = LargeStringBuilder::with_capacity(self.rows.len(), spans().map(|span| span.len()).sum());
        for span in spans() {
            match &self.text.text[span] {
                "" | "\"\"" => builder.append_null(),
                cell if cell.starts_with(['"', ' ']) => builder.append_value(unquote(cell)),
                cell => builder.append_value(cell),
            }
        }
        Arc::new(builder.finish())
    }
}

/// Adds a record without cells for each blank line, except those that end the file. With `starts_mid_line`, the
/// text starts with the line break of the header.
fn insert_blank_lines(
    text: &Records<'_>,
    records: &[Record],
    position: Position,
    starts_mid_line: bool,
) -> Vec<Record> {
    let mut result = Vec::with_capacity(records.len());
    let mut gap_start = 0;
    let mut is_mid_line = starts_mid_line;
    for record in records.iter().map(Some).chain((!position.is_last).then_some(None)) {
        let extent = record.map_or(text.text.len()..text.text.len(), |record| text.extent(record));
        let gap = &text.text[gap_start..extent.start];
        let break_count = gap.matches(if gap.contains('\n') { '\n' } else { '\r' }).count() as u32;
        let line = record.map_or(text.lines as u32, |record| record.line);
        result.extend((line - break_count.saturating_sub(is_mid_line.into())..line).map(Record::blank));
        result.extend(record);
        gap_start = extent.end;
        is_mid_line = true;
    }
    result
}

/// In a table of one column, `""` is a missing cell and not an empty record.
fn is_empty(text: &Records<'_>, record: &Record, layout: &Layout) -> bool {
    text.cells(record).all(|cell| cell.is_empty())
        && (layout.names.len() > 1 || !text.text[text.extent(record)].contains('"'))
}

fn is_data(text: &Records<'_>, record: &Record, layout: &Layout, skipped: &mut Skipped) -> Result<bool, String> {
    let (cells, width) = (record.cells as usize, layout.names.len());
    let whole = &text.text[text.extent(record)];
    if whole.len() > MAX_CELL_BYTES
        && let Some(column) = text.spellings(record).position(|cell| cell.len() > MAX_CELL_BYTES + 2)
    {
        return Err(format!("cell {} is longer than the limit of {} MB", column + 1, MAX_CELL_BYTES >> 20));
    }
    if record.spans_lines
        && text.spellings(record).any(|cell| cell.contains(['\r', '\n']) && between_quotes(cell).is_none())
    {
        return Err("a quote opens here and is not closed at the end of a cell".to_owned());
    }
    let first = text.text[text.span(record, 0)].trim_start_matches('"').as_bytes().first();
    let is_ordinary =
        first.is_some_and(|byte| byte.is_ascii_graphic() && layout.names[0].as_bytes().first() != Some(byte));
    if cells == width && is_ordinary {
        return Ok(true);
    }
    if is_empty(text, record, layout) {
        let is_row = layout.purpose != Purpose::Learn && cells >= layout.least_cells;
        skipped.empty += usize::from(!is_row);
        return Ok(is_row);
    }
    let has_words = || {
        layout.body.is_typed.contains(&true) && layout.names.iter().any(|name| name.starts_with(char::is_alphabetic))
    };
    if width > 1 && text.cells(record).eq(layout.names.iter().map(String::as_str)) && has_words() {
        skipped.headers += 1;
        return Ok(false);
    }
    if cells >= layout.least_cells && (cells <= width || text.cells(record).skip(width).all(|cell| cell.is_empty())) {
        return Ok(true);
    }
    if whole.starts_with('#') {
        skipped.comments += 1;
        return Ok(false);
    }
    let advice = match layout.is_sheet {
        false if cells > width => "A cell that holds the delimiter needs quotes around it.",
        false => "Complete the row or remove it.",
        true => "Move or remove the cells beside the table.",
    };
    Err(format!("the row has {} where the table has {}. {advice}", count(cells, "cell"), count(width, "column")))
}
