//! Sections, paragraphs and aligned columns.

use clap::builder::styling::{AnsiColor, Style};
use comfy_table::{CellAlignment, Table};

use crate::report::escape::escape_controls;

pub const BOLD: Style = Style::new().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const ALARM: Style = AnsiColor::Red.on_default().bold();

const MARGIN: usize = 10;
const WIDTH: usize = 96;
const LONGEST_NAME: usize = 44;

pub fn styled(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

/// A name short enough for a table's cell.
pub fn short(name: &str) -> String {
    crate::wording::clip(name, LONGEST_NAME)
}

/// Text wrapped to fit beside a section's title.
pub fn paragraph(text: &str) -> Vec<String> {
    textwrap::wrap(&escape_controls(text), WIDTH - MARGIN).into_iter().map(String::from).collect()
}

/// Rows of cells in columns. `alignments` has an `l` or an `r` for each column.
pub fn columns(alignments: &str, rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    table.add_rows(rows.into_iter().map(|cells| cells.iter().map(|cell| escape_controls(cell)).collect::<Vec<_>>()));
    for (column, alignment) in table.column_iter_mut().zip(alignments.chars()) {
        column.set_padding((0, 2));
        column.set_cell_alignment(if alignment == 'r' { CellAlignment::Right } else { CellAlignment::Left });
    }
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

/// Lines with a title in the margin of the first, or nothing if there are no lines.
///
/// Every screen's text is escaped here. [`paragraph`] and [`columns`] also escape theirs, to measure its width.
pub fn section(style: Style, title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let mut margins = std::iter::once(styled(style, &format!("{title:MARGIN$}")));
    lines
        .into_iter()
        .map(|line| margins.next().unwrap_or_else(|| " ".repeat(MARGIN)) + &escape_controls(&line) + "\n")
        .collect()
}

/// Sections with an empty line between those that have content.
pub fn page(sections: impl IntoIterator<Item = String>) -> String {
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

/// A bar whose length is this share of the longest.
pub fn bar(share: f64) -> String {
    "█".repeat((share.clamp(0.0, 1.0) * 24.0).round() as usize)
}
