//! Finds the notes and totals below a table.

use super::layout::Layout;
use super::outline::{Body, Row, Sort};
use super::scan::{Record, Records};
use crate::table::Purpose;

const TOTALS: [&str; 12] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "insgesamt",
    "totale",
    "totaal",
    "total général",
    "итого",
    "合计",
];

/// Only this many records at the end are looked at.
const LONGEST_FOOTER: usize = 10_000;
/// More sparse rows than this after a blank one are data, unless one of them is plainly a note.
const MOST_UNPROVEN_NOTES: usize = 10;

#[derive(Default)]
pub struct Footer {
    /// The line of a row of totals.
    pub total: Option<u32>,
    /// The line of the first note, and how many there are.
    pub notes: Option<(u32, usize)>,
}

impl Footer {
    pub fn first_line(&self) -> Option<u32> {
        self.total.or(self.notes.map(|(line, _)| line))
    }
}

/// Looks at the end of the last piece.
pub fn find(text: &Records<'_>, layout: &Layout) -> Footer {
    let &Layout { ref body, least_cells: width, is_sheet, purpose, .. } = layout;
    let could_be_note = |row: &Row<'_>| {
        let is_short = !is_sheet && (row.record.cells as usize) < width;
        let is_sparse = 2 * row.filled <= body.filled || (row.is_remark() && (is_short || row.filled <= 2));
        is_sparse && (!row.has_typed(body, Sort::Value) || row.is_remark())
    };
    // Rows are read one at a time from the end, since most tables have no footer.
    let is_data = |record: &Record| Row::all(text, &[*record], is_sheet).first().is_some_and(|row| !could_be_note(row));
    let last_data = text.records.iter().rposition(is_data);
    let start = last_data.unwrap_or(0).max(text.records.len().saturating_sub(LONGEST_FOOTER));
    let rows = Row::all(text, &text.records[start..], is_sheet);
    let (data, sparse) = rows.split_at(usize::from(last_data == Some(start)));
    // A sparse row may well be data with gaps, so a footer needs proof.
    let is_proof = |row: &Row<'_>| {
        let is_prose = !is_sheet && (row.record.cells as usize) < width && row.first_text().contains([' ', ':']);
        row.is_remark() || is_prose || row.has_typed(body, Sort::Word)
    };
    let is_double_spaced =
        start > 1 && text.records[start - 2..=start].is_sorted_by(|one, next| one.line + 1 < next.line);
    let gap = sparse.iter().position(|row| row.follows_gap).filter(|_| body.filled > 1 && !is_double_spaced);
    let by_proof = sparse.iter().position(is_proof).filter(|_| body.filled > 1 || sparse.iter().all(Row::is_remark));
    let first_note = match (gap, by_proof) {
        (Some(gap), Some(proof)) => Some(gap.min(proof)),
        // Every row needs its prediction, even a sparse one after an empty one.
        (Some(_), None) if purpose == Purpose::Predict => None,
        (Some(gap), None) => (sparse.len() - gap <= MOST_UNPROVEN_NOTES).then_some(gap),
        // Notes that are scattered over several rows start a little before the first that gives itself away.
        (None, Some(proof @ 1..=2)) if !sparse[proof].is_remark() && sparse.len() > 2 => Some(0),
        (None, proof) => proof,
    };
    let notes = first_note.map(|first| (sparse[first].record.line, sparse.len() - first));
    let last_row = data.first().filter(|_| first_note.unwrap_or(sparse.len()) == 0);
    let sparse_total = sparse[..first_note.unwrap_or(sparse.len())].last();
    let total = last_row.or(sparse_total).filter(|row| is_total(row, text, body));
    Footer { total: total.map(|row| row.record.line), notes }
}

/// Whether the row is labelled as a total, unlike the rows above it.
fn is_total(row: &Row<'_>, text: &Records<'_>, body: &Body) -> bool {
    let Some(column) = row.sorts.iter().position(|&sort| sort != Sort::Blank) else { return false };
    let label = &row.cells[column];
    let is_alike =
        |record: &Record| record.line < row.record.line && text.cells(record).nth(column).as_ref() == Some(label);
    TOTALS.contains(&label.trim_end_matches(':').to_lowercase().as_str())
        && row.has_typed(body, Sort::Value)
        && text.records[0].line < row.record.line
        && !text.records.iter().any(is_alike)
}
