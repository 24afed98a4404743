//! A rough look at a few rows, to tell the table's body from the titles and notes around it.

use std::borrow::Cow;

use super::delimiter::most_common;
use super::scan::{Record, Records};
use crate::table::cell::Meaning;

/// This many columns show a row's nature well enough.
const COLUMNS_SEEN: usize = 128;

/// Words that start a line about the table.
const NOTE_STARTS: [&str; 14] = [
    "source",
    "sources",
    "note",
    "notes",
    "footnote",
    "footnotes",
    "quelle",
    "copyright",
    "exported",
    "generated",
    "downloaded",
    "last updated",
    "data from",
    "data source",
];

/// A record that is not blank.
pub struct Row<'a> {
    pub record: Record,
    pub cells: Vec<Cow<'a, str>>,
    pub sorts: Vec<Sort>,
    pub filled: usize,
    /// Whether a blank row comes just before it.
    pub follows_gap: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Blank,
    /// A mark for a missing value.
    Mark,
    /// A number or a date.
    Value,
    Word,
}

impl<'a> Row<'a> {
    /// The rows of those `records` that are not blank.
    pub fn all(text: &Records<'a>, records: &[Record], is_sheet: bool) -> Vec<Self> {
        let (mut rows, mut next_line) = (Vec::new(), None);
        for record in records.iter().filter(|record| text.cells(record).any(|cell| !cell.is_empty())) {
            let cells: Vec<_> = text.cells(record).take(COLUMNS_SEEN).collect();
            let sorts: Vec<_> = cells.iter().map(|cell| Sort::of(cell)).collect();
            let filled = sorts.iter().filter(|&&sort| sort != Sort::Blank).count();
            rows.push(Self {
                record: *record,
                cells,
                sorts,
                filled,
                follows_gap: next_line.is_some_and(|line| record.line > line),
            });
            let inner_lines =
                if record.spans_lines && !is_sheet { text.text[text.extent(record)].lines().count() } else { 1 };
            next_line = Some(record.line + inner_lines as u32);
        }
        rows
    }

    pub fn first_text(&self) -> &str {
        self.cells.iter().find(|cell| !cell.is_empty()).map_or("", |cell| cell)
    }

    pub fn is_comment(&self) -> bool {
        // `#ff0000` and `#12` are data.
        let is_note = |rest: &str| {
            rest.starts_with([' ', '#'])
                || (self.filled == 1 && (rest.is_empty() || rest.contains([' ', '-', '=', ':'])))
        };
        self.sorts[0] != Sort::Mark
            && (self.cells[0].strip_prefix('#').is_some_and(is_note) || self.cells[0].starts_with("```"))
    }

    /// Whether it starts as a remark does, such as `Source: census` or `* provisional`.
    pub fn is_remark(&self) -> bool {
        let text = self.first_text().to_lowercase();
        let goes_on = |rest: &str| rest.starts_with([':', ' ']) && rest.contains(':');
        self.is_comment()
            || text.ends_with(':')
            || text.starts_with("* ")
            || text.starts_with('©')
            || NOTE_STARTS.iter().any(|start| text.strip_prefix(start).is_some_and(goes_on))
    }

    /// The cells of one sort that stand in columns of numbers or dates.
    pub fn typed<'b>(&'b self, body: &'b Body, sort: Sort) -> impl Iterator<Item = &'b str> {
        let cells = self.cells.iter().zip(&self.sorts).zip(&body.is_typed);
        cells.filter(move |&((_, &own), &is_typed)| is_typed && own == sort).map(|((cell, _), _)| &**cell)
    }

    pub fn has_typed(&self, body: &Body, sort: Sort) -> bool {
        self.typed(body, sort).next().is_some()
    }
}

impl Sort {
    fn of(cell: &str) -> Self {
        match Meaning::of(cell) {
            Meaning::Blank => Self::Blank,
            Meaning::Word => Self::Word,
            meaning if meaning.is_value() => Self::Value,
            _ => Self::Mark,
        }
    }
}

/// What the table's ordinary rows are like.
#[derive(Default)]
pub struct Body {
    /// The usual number of cells in a record.
    pub cells: usize,
    /// The usual number of those that are not blank.
    pub filled: usize,
    /// Whether each column mostly holds numbers or dates.
    pub is_typed: Vec<bool>,
}

impl Body {
    pub fn of(rows: &[Row<'_>]) -> Self {
        let mut plain: Vec<_> = rows.iter().filter(|row| !row.is_comment()).collect();
        if plain.len() < 2 {
            plain = rows.iter().collect();
        }
        // Titles and notes are short, so the median is taken over cells and not over rows.
        let mut counts: Vec<_> = plain.iter().skip(usize::from(plain.len() > 1)).map(|row| row.filled).collect();
        counts.sort_unstable();
        let mut left = counts.iter().sum::<usize>() / 2;
        let passes_half = |&filled: &usize| left.checked_sub(filled).map(|less| left = less).is_none();
        let filled = counts.into_iter().find(passes_half).unwrap_or(0);
        plain.retain(|row| 2 * row.filled > filled);
        let cells = most_common(plain.iter().map(|row| row.record.cells as usize)).map_or(0, |(cells, _)| cells);
        let below_names = &plain[usize::from(plain.len() > 1)..];
        let is_typed = |column: usize| {
            let count = |sort| below_names.iter().filter(|row| row.sorts.get(column) == Some(&sort)).count();
            count(Sort::Value) >= count(Sort::Word).max(1)
        };
        let columns = plain.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        Self { cells, filled, is_typed: (0..columns).map(is_typed).collect() }
    }

    /// Whether the row fills more than half as many cells as is usual.
    pub fn is_wide(&self, row: &Row<'_>) -> bool {
        // pandas leaves its index unnamed.
        let is_index = row.sorts == [Sort::Blank, Sort::Word];
        2 * row.filled > self.filled || is_index
    }
}
