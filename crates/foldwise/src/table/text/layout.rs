//! How a text file is laid out, judged from its first lines.

use foldhash::HashSet;

use super::decode::{Stream, as_utf8};
use super::head::Head;
use super::outline::{Body, Row};
use super::scan::Records;
use super::{delimiter, header};
use crate::table::{MAX_ROW_BYTES, Purpose, ReadOptions, limits};
use crate::{Error, Result};

/// Finding the header compares rows in pairs, so it looks at no more than these.
const MOST_RECORDS: usize = 2000;

pub struct Layout {
    pub delimiter: u8,
    pub is_sheet: bool,
    pub purpose: Purpose,
    /// Tidy, but perhaps empty or repeated.
    pub names: Vec<String>,
    /// The cells that a record must have: it may lack only columns at the end that have no name.
    pub least_cells: usize,
    pub body: Body,
    /// The bytes and the lines before the first row of data.
    pub start: (usize, usize),
    /// The first rows of data.
    pub sample: String,
    pub notes: Vec<String>,
}

/// What is said of a row that passes the limit.
pub fn row_too_long() -> String {
    format!(
        "the row is longer than the limit of {} MB. If it should not be, look for a quote that is never closed.",
        MAX_ROW_BYTES >> 20
    )
}

impl Layout {
    pub fn find(name: &str, stream: Stream, is_sheet: bool, options: &ReadOptions) -> Result<Self> {
        let fail = |message: String| Error::file(name, message);
        let header_line = options.header.unwrap_or(0);
        let head = Head::read(stream, header_line).map_err(|cause| Error::io(name, cause))?;
        if head.is_binary() {
            return Err(fail("this is not a table in CSV, TSV, Parquet or xlsx format".to_owned()));
        }
        let (is_whole, head) = (head.is_whole_file, as_utf8(&head.bytes).map_err(|cause| Error::io(name, cause))?);
        let declared = delimiter::declared(head).filter(|_| !is_sheet);
        let skipped = declared.map_or(0, |(_, length)| length);
        let head = &head[skipped..];
        let delimiter = match (&options.delimiter, declared) {
            _ if is_sheet => b',',
            (Some(given), _) => delimiter::parse(given).map_err(fail)?,
            (None, Some((declared, _))) => declared,
            (None, None) => delimiter::find(head),
        };
        let mut text = Records::new(head, delimiter, is_sheet);
        if text.is_unclosed && !is_whole {
            text.records.pop();
        }
        text.records.truncate(header_line.saturating_add(MOST_RECORDS));
        limits::check_columns(text.records.iter().map(|record| record.cells as usize).max().unwrap_or(0))
            .map_err(fail)?;
        let rows = Row::all(&text, &text.records, is_sheet);
        if rows.is_empty() {
            return Err(fail(match (is_whole, text.records.is_empty()) {
                (true, _) => format!("the {} is empty", if is_sheet { "sheet" } else { "file" }),
                (false, true) => row_too_long(),
                (false, false) => {
                    "the first rows are all empty. --header gives the line of the column names.".to_owned()
                }
            }));
        }
        let body = Body::of(&rows);
        let header::Start { header, first_data } = header::find(&rows, &body, is_sheet, options).map_err(fail)?;
        let data = &rows[first_data..];
        let mut names = match header {
            Some(header) => names_in(&text, &rows[header], data, delimiter, is_sheet),
            None => vec![String::new(); data[0].record.cells as usize],
        };
        let least_cells = names.iter().rposition(|name| !name.is_empty()).map_or(names.len(), |last| last + 1);
        if is_sheet {
            names.resize(data.iter().map(|row| row.record.cells as usize).fold(names.len(), usize::max), String::new());
        }
        // Data starts right after the row above it, so that a first row of one empty cell is kept.
        let start = match first_data.checked_sub(1).map(|above| &rows[above].record) {
            Some(above) => {
                (text.extent(above).end, Records::new(&head[..text.extent(above).end], delimiter, is_sheet).lines)
            }
            None => (0, 0),
        };
        let sample_end = text.records.last().map_or(0, |last| text.extent(last).end);
        let (sample, notes) =
            (head[start.0..sample_end].to_owned(), notes_on_start(&rows, header, first_data, is_sheet));
        let least_cells = if is_sheet { 0 } else { least_cells };
        Ok(Self {
            delimiter,
            is_sheet,
            purpose: options.purpose,
            names,
            least_cells,
            body,
            start: (skipped + start.0, start.1),
            sample,
            notes,
        })
    }
}

fn names_in(text: &Records<'_>, header: &Row<'_>, data: &[Row<'_>], delimiter: u8, is_sheet: bool) -> Vec<String> {
    // A line break in a name is only the spreadsheet's way of wrapping it.
    let unwrap = |name: &str| {
        name.split(['\r', '\n']).map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
    };
    let mut names: Vec<_> = text.cells(&header.record).map(|name| unwrap(&name)).collect();
    // NumPy writes its header as a comment.
    if let Some(name) = names[0].strip_prefix("# ").filter(|name| !name.contains(' ')) {
        names[0] = name.to_owned();
    }
    // R writes no name above its row names.
    let is_from_r = !is_sheet && (delimiter == b'\t' || text.text[text.extent(&header.record)].starts_with('"'));
    let labels: HashSet<_> =
        data.iter().filter(|row| row.record.cells == header.record.cells + 1).map(|row| &row.cells[0]).collect();
    let fills_last = |row: &Row<'_>| text.cells(&row.record).next_back().is_some_and(|cell| !cell.is_empty());
    if is_from_r && data.len() > 1 && labels.len() == data.len() && data.iter().any(fills_last) {
        names.insert(0, String::new());
    }
    names
}

fn notes_on_start(rows: &[Row<'_>], header: Option<usize>, first_data: usize, is_sheet: bool) -> Vec<String> {
    let noun = if is_sheet { "row" } else { "line" };
    let place = |index: usize| format!("{noun} {}", rows[index].record.line + 1);
    let mut notes = Vec::new();
    match header.unwrap_or(first_data) {
        0 => {}
        top => notes.push(format!(
            "Skipped the text above {}. If that is wrong, --header gives the {noun} of the column names.",
            place(top)
        )),
    }
    match header {
        None => notes.push("Found no column names, so the columns are column_1, column_2 and so on. --header 1 takes them from the top.".to_owned()),
        Some(header) if first_data > header + 1 => notes.push(format!("Skipped the units in {}.", place(header + 1))),
        Some(_) => {}
    }
    notes
}
