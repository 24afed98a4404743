//! What every report has: three answers, sections of figures, how the table was read, and the command.

use serde::Serialize;

use super::escape::{escape_controls_with, needs_escape};
use super::figure::{Figure, Grid};
use super::words::contents;
use crate::data::ColumnSummary;
use crate::model::TableSummary;
use crate::wording::{count, grouped, keyword};

/// With fewer test rows, the first screen says that the scores are rough.
const AMPLE_TEST_ROWS: usize = 50;

#[derive(Serialize)]
pub struct Page {
    title: String,
    subtitle: String,
    /// The columns that the command did not use.
    omitted_columns: Option<String>,
    questions: [&'static str; 3],
    answers: [Answer; 3],
    /// Short titled statements under the answers.
    facts: Vec<(&'static str, String)>,
    sections: Vec<Section>,
    command: String,
}

/// The reply to one of: how good is it, can I trust that, and what should I do next.
#[derive(Serialize)]
pub struct Answer {
    headline: String,
    details: Vec<String>,
    caution: bool,
}

impl Answer {
    pub fn new(headline: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { headline: headline.into(), details: vec![detail.into()], caution: false }
    }

    /// Whether to trust a score from so many test rows, when nothing else speaks against it.
    pub fn tested_on(rows: usize, detail: String) -> Self {
        if rows < AMPLE_TEST_ROWS {
            return Self::new("Roughly: the test is small", detail + " Quote the interval.").caution_if(true);
        }
        Self::new("Yes, for rows like these", detail)
    }

    pub fn and(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }

    pub fn with_headline(self, headline: &str) -> Self {
        Self { headline: headline.into(), ..self }
    }

    pub fn caution_if(self, caution: bool) -> Self {
        Self { caution: self.caution || caution, ..self }
    }
}

/// A heading over figures. One that has no figures is left out.
#[derive(Serialize)]
pub struct Section {
    title: &'static str,
    introduction: String,
    figures: Vec<Figure>,
}

impl Section {
    pub fn new(
        title: &'static str,
        introduction: impl Into<String>,
        figures: impl IntoIterator<Item = Figure>,
    ) -> Self {
        Self {
            title,
            introduction: introduction.into(),
            figures: figures.into_iter().filter(Figure::has_content).collect(),
        }
    }
}

/// Where a summary came from.
pub struct Origin<'a> {
    pub command: &'static str,
    pub options: &'a [String],
    pub table: &'a TableSummary,
}

impl Page {
    pub fn new(
        title: String,
        origin: Origin<'_>,
        answers: [Answer; 3],
        sections: impl IntoIterator<Item = Section>,
    ) -> Self {
        let Origin { command, options, table } = origin;
        let words = ["foldwise"].into_iter().chain(command.split(' ')).chain(["TABLE"]);
        let words = words.chain(options.iter().map(String::as_str));
        let columns = (!table.columns.is_empty()).then(|| format!(" and {}", count(table.columns.len(), "column")));
        Self {
            title,
            subtitle: format!("From a table of {}{}", count(table.rows, "row"), columns.unwrap_or_default()),
            questions: ["How good is it?", "Can I trust that?", "What should I do next?"],
            answers,
            facts: Vec::new(),
            omitted_columns: None,
            sections: sections
                .into_iter()
                .chain([reading(table)])
                .filter(|section| !section.figures.is_empty())
                .collect(),
            command: words.map(shell_word).collect::<Vec<_>>().join(" "),
        }
    }

    /// Replaces the second of the three questions.
    pub fn with_second_question(mut self, question: &'static str) -> Self {
        self.questions[1] = question;
        self
    }

    pub fn with_omitted_columns(self, omitted_columns: Option<String>) -> Self {
        Self { omitted_columns, ..self }
    }

    pub fn with_facts(self, facts: Vec<(&'static str, String)>) -> Self {
        Self { facts, ..self }
    }
}

fn reading(table: &TableSummary) -> Section {
    let row =
        |column: &ColumnSummary| [column.name.clone(), keyword(column.role), grouped(column.missing), contents(column)];
    let columns = Grid::new("llrl", ["column", "role", "missing", "contents"], table.columns.iter().map(row));
    Section::new("How each column was read", "", [Figure::notes(table.notes.clone()), Figure::new("", columns).wide()])
}

/// The word as a POSIX shell takes it literally, so that pasting the command runs nothing from a column's name.
fn shell_word(word: &str) -> String {
    if word.contains(needs_escape) {
        // Only `$'...'` quoting interprets escape sequences.
        let format_bytes =
            |character: char| character.to_string().bytes().map(|byte| format!(r"\{byte:03o}")).collect();
        return format!("$'{}'", escape_controls_with(&word.replace('\\', r"\\").replace('\'', r"\'"), format_bytes));
    }
    let is_plain = !word.is_empty() && word.chars().all(|letter| letter.is_alphanumeric() || "-_.:,/".contains(letter));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
