//! Records how each column was parsed, so that outputs can copy its cells and write new ones in the same notation.

use super::Source;
use super::column::{NumberParser, Parser};
use super::evidence::Evidence;
use super::plan::{Decision, Plan};
use crate::table::original::{Original, OriginalColumn, TextContent};
use crate::table::{ColumnFormat, DecimalMark, ValueType};

pub fn build_original(source: impl Source, plan: &Plan<'_>, decision: &Decision, evidence: &[Evidence]) -> Original {
    let layout = source.get_layout();
    let mut names: Vec<_> = layout.schema.fields().iter().map(|field| Some(field.name().clone())).collect();
    let has_decimal_commas = decision
        .parsers
        .iter()
        .any(|parser| matches!(parser, Parser::Numbers(NumberParser { mark: DecimalMark::Comma, .. })));
    let mut columns = Vec::new();
    for (index, (parser, evidence)) in decision.parsers.iter().zip(evidence).enumerate() {
        let field_index = layout.field_by_header[index];
        names[field_index] = (!layout.is_text || *parser != Parser::Blank).then(|| plan.names[index].clone());
        if parser.kind().is_none() {
            continue;
        }
        // `--numeric` declares other text to be missing.
        let protected_count = if plan.is_forced(index) { 0 } else { evidence.unparsed.count };
        let content = match protected_count {
            0 => classify_content(parser, &decision.formats[index], evidence),
            _ => TextContent::Text,
        };
        let mut parser = parser.clone();
        // A column of integers takes the table's decimal mark if it gains fractions.
        if let Parser::Numbers(parser) = &mut parser
            && has_decimal_commas
            && !evidence.marks.is_relevant()
        {
            parser.mark = DecimalMark::Comma;
        }
        columns.push(OriginalColumn { field_index, parser, protected_count, content });
    }
    let named_fields = names.into_iter().enumerate().filter_map(|(index, name)| Some((index, name?))).collect();
    Original { rows: Box::new(source), layout, named_fields, columns }
}

fn classify_content(parser: &Parser, format: &ColumnFormat, evidence: &Evidence) -> TextContent {
    let has_only_integers =
        !evidence.marks.is_relevant() && !evidence.has_exponent && format.unit.as_deref() != Some("%");
    let is_exact = evidence.values.inexact_count == 0;
    match parser {
        Parser::Numbers(_) if !has_only_integers => TextContent::Floats,
        Parser::Numbers(_) if is_exact => TextContent::Integers,
        Parser::Dates { notation: Some(_), .. } if has_only_integers && evidence.date_count == 0 => {
            TextContent::Integers
        }
        Parser::Dates { notation: None, .. } if !evidence.has_utc_offset => TextContent::Timestamps,
        Parser::Levels { .. } if format.value_type == Some(ValueType::Int64) => TextContent::Integers,
        _ => TextContent::Text,
    }
}
