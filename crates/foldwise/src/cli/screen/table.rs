//! How a table was read.

use super::layout::{BOLD, columns, page, paragraph, section, short};
use crate::data::{ColumnSummary, Role};
use crate::model::TableSummary;
use crate::report::words::contents;
use crate::wording::{count, keyword, list};

pub fn notes(notes: &[String]) -> String {
    section(BOLD, "Notes", notes.iter().flat_map(|note| paragraph(note)))
}

pub fn inspection(table: &TableSummary) -> String {
    let row = |column: &ColumnSummary| {
        vec![short(&column.name), keyword(column.role), column.missing.to_string(), contents(column)]
    };
    let header = ["column", "role", "missing", "contents"].map(String::from).to_vec();
    page([
        section(BOLD, "Read", [format!("{} and {}", count(table.rows, "row"), count(table.columns.len(), "column"))]),
        section(BOLD, "Columns", columns("llrl", std::iter::once(header).chain(table.columns.iter().map(row)))),
        notes(&table.notes),
    ])
}

/// The table in a line or two, for the head of a model's summary.
pub fn overview(table: &TableSummary) -> String {
    render_overview(table, false)
}

/// As [`overview`], for a model that may use text.
pub fn render_overview(table: &TableSummary, uses_text: bool) -> String {
    let is_used = |role: &Role| role.is_predictive() || (*role == Role::Text && uses_text);
    let with_role = |role: Role| table.columns.iter().filter(move |column| column.role == role);
    let used = [Role::Numeric, Role::Categorical, Role::Date, Role::Text]
        .into_iter()
        .filter(is_used)
        .map(|role| (with_role(role).count(), keyword(role)));
    let used: Vec<String> =
        used.filter(|(amount, _)| *amount > 0).map(|(amount, role)| format!("{amount} {role}")).collect();
    let mut text =
        format!("{} and {} ({}).", count(table.rows, "row"), count(table.columns.len(), "column"), used.join(", "));
    for role in [Role::Identifier, Role::Text, Role::Constant, Role::Empty].into_iter().filter(|role| !is_used(role)) {
        let names: Vec<&str> = with_role(role).map(|column| column.name.as_str()).collect();
        text.extend((!names.is_empty()).then(|| format!(" Left out as {}: {}.", keyword(role), list(&names))));
    }
    section(BOLD, "Read", std::iter::once(&text).chain(&table.notes).flat_map(|text| paragraph(text)))
}
