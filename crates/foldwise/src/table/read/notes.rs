//! Tells the user what was assumed about the columns.

use super::column::{NumberParser, Parser};
use super::evidence::{CellCounter, Evidence};
use super::inference::has_large_codes;
use super::plan::Plan;
use crate::table::cell::number;
use crate::table::{DateOrder, DecimalMark, Notation, Places};
use crate::wording::{count, list};

/// The limit on notes about single columns, of which a wide table could have thousands.
const MAX_COLUMN_NOTES: usize = 20;

/// One column as it was read.
struct ParsedColumn<'a> {
    plan: &'a Plan<'a>,
    index: usize,
    parser: &'a Parser,
    evidence: &'a Evidence,
}

type Predicate = fn(&ParsedColumn<'_>) -> bool;

/// Each assumption that gets one note for all columns: its text, and whether it applies to a column.
const SHARED_NOTES: [(&str, Predicate); 14] = [
    ("Renamed repeated columns to", |column| {
        let header = &column.plan.headers[column.index].name;
        column.parser.kind().is_some()
            && !header.is_empty()
            && column.name().len() > header.len()
            && column.is_inferred_text()
    }),
    ("Read decimal commas in", |column| column.numbers().is_some_and(|parser| parser.mark == DecimalMark::Comma)),
    ("Read commas as separating thousands (--decimal comma overrides this) in", |column| {
        column.numbers().is_some_and(|parser| parser.mark == DecimalMark::Point)
            && column.evidence.has_ambiguous_comma
            && !column.evidence.marks.exclusive[0].exists()
    }),
    ("Read the day before the month in", |column| {
        matches!(column.parser, Parser::Dates { order: DateOrder::DayFirst, .. })
            && column.evidence.orders.is_relevant()
    }),
    ("Read the month before the day in", |column| {
        matches!(column.parser, Parser::Dates { order: DateOrder::MonthFirst, .. })
    }),
    ("Read percentages as fractions (50% is 0.5) in", |column| {
        column.numbers().is_some() && column.evidence.signs.first.get().is_some_and(|sign| sign.text == "%")
    }),
    ("Left off the unit beside each number in", |column| {
        column.numbers().is_some_and(|parser| parser.accepts_units) && column.evidence.units.count > 0
    }),
    ("Read placeholders such as a dash as missing in", |column| {
        column.numbers().is_some() && column.evidence.placeholders.count > 0
    }),
    ("Read numbers with leading zeros as codes (--numeric overrides this) in", |column| {
        column.is_inferred_text()
            && column.is_levels()
            && column.evidence.has_zero_padded_codes()
            && column.evidence.words.count == 0
    }),
    ("Read integers above 2^53 as codes (--numeric overrides this) in", |column| {
        column.is_inferred()
            && column.is_levels()
            && has_large_codes(&column.plan.headers[column.index], column.evidence)
    }),
    ("Read integers such as 20240131 as dates (--numeric overrides this) in", |column| {
        column.is_inferred() && matches!(column.parser, Parser::Dates { notation: Some(Notation::Yyyymmdd), .. })
    }),
    ("Read Unix timestamps as dates in UTC (--numeric overrides this) in", |column| {
        column.is_inferred()
            && matches!(column.parser, Parser::Dates { notation: Some(notation), .. } if *notation != Notation::Yyyymmdd)
    }),
    ("Read times as seconds (--categorical overrides this) in", |column| {
        column.is_inferred_text() && matches!(column.parser, Parser::Clock { .. })
    }),
    ("Read timestamps at their local time, without the UTC offset, in", |column| {
        column.is_inferred() && matches!(column.parser, Parser::Dates { .. }) && column.evidence.has_utc_offset
    }),
];

pub fn describe_columns(plan: &Plan<'_>, parsers: &[Parser], evidence: &[Evidence], places: &Places) -> Vec<String> {
    let to_column = |(index, (parser, evidence))| ParsedColumn { plan, index, parser, evidence };
    let columns: Vec<_> = parsers.iter().zip(evidence).enumerate().map(to_column).collect();
    let mut notes = Vec::new();
    for (text, applies) in SHARED_NOTES {
        let names: Vec<_> = columns.iter().filter(|column| applies(column)).map(ParsedColumn::name).collect();
        if !names.is_empty() {
            notes.push(format!("{text} {}.", list(&names)));
        }
    }
    notes.extend(describe_sentinels(&columns));
    let mut column_notes: Vec<_> = columns.iter().filter_map(|column| column.describe_mixed_cells(places)).collect();
    if column_notes.len() > MAX_COLUMN_NOTES {
        let omitted_count = column_notes.split_off(MAX_COLUMN_NOTES).len();
        column_notes.push(format!("The same goes for {}.", count(omitted_count, "more column")));
    }
    notes.extend(column_notes);
    let blank_count = parsers.iter().filter(|&parser| *parser == Parser::Blank).count();
    if blank_count > 0 {
        notes.push(format!("Skipped {} with no name and no cells.", count(blank_count, "column")));
    }
    notes
}

/// One note for each distinct sentinel.
fn describe_sentinels(columns: &[ParsedColumn<'_>]) -> Vec<String> {
    let mut sentinels: Vec<f64> =
        columns.iter().filter_map(ParsedColumn::numbers).flat_map(|parser| parser.sentinels.clone()).collect();
    sentinels.sort_by(f64::total_cmp);
    sentinels.dedup();
    let describe = |sentinel: f64| {
        let count_cells = |column: &ParsedColumn<'_>| match column.numbers() {
            Some(parser) if parser.sentinels.contains(&sentinel) => column.evidence.values.count_sentinel(sentinel),
            _ => 0,
        };
        let affected: Vec<_> = columns.iter().filter(|column| count_cells(column) > 0).collect();
        let reason = if affected.first()?.is_inferred() {
            "It lies outside the other values, so it was taken for a sentinel; --numeric keeps it."
        } else {
            "It was a sentinel in training."
        };
        let names: Vec<_> = affected.iter().map(|column| column.name()).collect();
        let cells = count(affected.into_iter().map(count_cells).sum(), "cell");
        Some(format!("Read {} as missing in {} ({cells}). {reason}", number::format(sentinel), list(&names)))
    };
    sentinels.into_iter().filter_map(describe).collect()
}

impl ParsedColumn<'_> {
    fn name(&self) -> &str {
        &self.plan.names[self.index]
    }

    fn numbers(&self) -> Option<&NumberParser> {
        if let Parser::Numbers(parser) = self.parser { Some(parser) } else { None }
    }

    fn is_levels(&self) -> bool {
        matches!(self.parser, Parser::Levels { .. })
    }

    fn is_inferred(&self) -> bool {
        self.plan.is_inferred(self.index)
    }

    /// Whether the kind was inferred from text.
    fn is_inferred_text(&self) -> bool {
        self.is_inferred() && self.plan.headers[self.index].kind.is_none()
    }

    fn describe_mixed_cells(&self, places: &Places) -> Option<String> {
        let name = self.name();
        let evidence = self.evidence;
        let quote_first = |cells: &CellCounter| {
            cells.first.get().map(|first| format!("{:?} in {}", first.text, places.describe(first.row)))
        };
        let value_count = evidence.count_numeric().max(evidence.date_count);
        if evidence.unparsed.count > 0 {
            let noun = match self.parser {
                Parser::Dates { .. } => "date",
                Parser::Clock { .. } => "time",
                _ => "finite number",
            };
            let has_text = self.is_inferred_text() && evidence.unparsed.count > evidence.infinite_count;
            let advice = if has_text { " --categorical reads the column as levels." } else { "" };
            let cells = count(evidence.unparsed.count, "cell");
            let first = quote_first(&evidence.unparsed)?;
            Some(format!("Column {name:?}: read {cells} with no {noun} as missing, first {first}.{advice}"))
        } else if evidence.signs.has_distinct_texts() && 2 * value_count > evidence.count_present() {
            let result = if self.is_levels() { "it was read as levels" } else { "they were left off" };
            Some(format!("Column {name:?} mixes currency or percent signs, so {result}."))
        } else if self.is_levels() && self.is_inferred_text() && 2 * value_count >= evidence.count_present().max(1) {
            let first = quote_first(&evidence.words).or_else(|| quote_first(&evidence.units))?;
            let (noun, advice) = if value_count == evidence.date_count {
                ("dates", "")
            } else {
                ("numbers", " --numeric reads the text as missing.")
            };
            Some(format!("Column {name:?} mixes {noun} with text such as {first}, so it was read as levels.{advice}"))
        } else {
            None
        }
    }
}
