//! A program as one `SELECT` statement.

mod dialect;
mod operations;
mod query;
mod tree_arrays;
mod trees;

use super::program::Program;
use super::{ExportOptions, SqlDialect, find_unused_prefix, refuse_part};
use crate::model::{Component, Predictor};
use crate::{Error, Result};
use dialect::Syntax;
use operations::{SqlWriter, format_case};
use query::{Query, Scalar};

const DEFAULT_TABLE: &str = "input";

/// Fails if `predictor` has a component that the engine cannot plan.
pub fn check_components(predictor: &Predictor, dialect: SqlDialect) -> Result<()> {
    let has_network = predictor.sum.components.iter().any(|component| matches!(component, Component::Network(_)));
    // Both run out of memory on the hundreds of thousands of products.
    if has_network && matches!(dialect, SqlDialect::Postgres | SqlDialect::Spark) {
        let engine = Syntax(dialect).get_engine_name();
        return Err(refuse_part(
            format_args!("the network component, which is too large for {engine} to plan,"),
            "additive,trees",
        ));
    }
    Ok(())
}

pub fn write_query(program: &Program, options: &ExportOptions) -> Result<String> {
    let syntax = Syntax(options.dialect.unwrap_or_default());
    let table_parts = split_table_name(options.table.as_deref().unwrap_or(DEFAULT_TABLE))?;
    let table: Vec<String> = table_parts.iter().map(|part| syntax.quote_identifier(part)).collect::<Result<_>>()?;
    let prefix = find_unused_prefix("foldwise_", &Vec::from_iter(table_parts.iter().map(String::as_str)));
    // Unqualified, SQLite would read the quoted name of an absent column as a text.
    let qualify = |name: &str| Ok(format!("t.{}", syntax.quote_identifier(name)?));
    let cells = program.inputs.iter().map(|input| qualify(&input.name)).collect::<Result<_>>()?;
    let mut writer = SqlWriter::new(program, Query::new(syntax, prefix), syntax, cells);

    let mut outputs = Vec::new();
    for (index, name) in options.keep.iter().enumerate() {
        if options.keep[..index].contains(name) || program.outputs.iter().any(|output| output.name == *name) {
            return Err(Error::Options(format!("`--keep {name}` would give the output two columns of that name")));
        }
        outputs.push((writer.query.read_table(qualify(name)?), syntax.quote_identifier(name)?));
    }
    for output in &program.outputs {
        let mut value = writer.write_expression(&output.value).remove(0);
        if !output.labels.is_empty() {
            let index = writer.query.materialize(value);
            let indices: Vec<String> = (0..output.labels.len()).map(|index| index.to_string()).collect();
            let labels: Vec<String> = output.labels.iter().map(|label| syntax.format_value(label)).collect();
            value = Scalar::compose(format_case(&index.sql, indices.iter().zip(&labels), None), [&index]);
        }
        outputs.push((value, syntax.quote_identifier(&output.name)?));
    }
    let mut query = writer.query;
    // With no kept column, only their order relates the results to the rows.
    let needs_order = options.keep.is_empty() && query.has_joins() && syntax.reorders_joined_rows();
    let order = needs_order.then(|| query.read_table("row_number() OVER ()".into()));
    let header = format!("-- Exported by foldwise {} for {}.\n", env!("CARGO_PKG_VERSION"), syntax.get_engine_name());
    Ok(header + &query.render(&table.join("."), &outputs, order)?)
}

/// Splits `name` at the dots that are not within double quotes or backticks, in which a doubled quote is one.
fn split_table_name(name: &str) -> Result<Vec<String>> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut open_quote = None;
    let mut characters = name.chars().peekable();
    while let Some(character) = characters.next() {
        match (character, open_quote) {
            ('.', None) => parts.push(std::mem::take(&mut part)),
            ('"' | '`', None) if part.is_empty() => open_quote = Some(character),
            (_, Some(quote)) if character == quote && characters.next_if_eq(&quote).is_none() => open_quote = None,
            _ => part.push(character),
        }
    }
    parts.push(part);
    if open_quote.is_some() || parts.iter().any(String::is_empty) {
        return Err(Error::Options(format!("`--table` must be a name such as orders or sales.orders, not {name:?}")));
    }
    Ok(parts)
}
