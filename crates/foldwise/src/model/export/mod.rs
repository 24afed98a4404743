//! `export`: a model from `fit` as a SQL query or an ONNX graph that needs no foldwise.
//!
//! The model is lowered once to a [`program::Program`] of a few operations, which each format then writes.

mod components;
mod dates;
mod expression;
mod levels;
mod network;
mod onnx;
mod program;
mod sql;
mod statistics;
mod variables;

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Model;
use crate::table::replace_file;
use crate::{Error, Result};
use program::Program;

/// What a model is exported as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ExportFormat {
    /// One SELECT statement
    Sql,
    /// A graph of standard operators, with one input per column
    Onnx,
}

/// The engine that runs an exported query.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants are the engines' names")]
pub enum SqlDialect {
    #[default]
    Duckdb,
    Sqlite,
    #[cfg_attr(feature = "cli", value(alias = "postgresql"))]
    Postgres,
    Spark,
}

/// The options of `export`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
pub struct ExportOptions {
    /// What to write (default: onnx if the output's name ends in .onnx, and otherwise sql)
    #[cfg_attr(feature = "cli", arg(long))]
    pub format: Option<ExportFormat>,
    /// The engine that runs the query (default: duckdb)
    #[cfg_attr(feature = "cli", arg(long))]
    pub dialect: Option<SqlDialect>,
    /// The table or view that the query reads, such as sales.orders (default: input)
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub table: Option<String>,
    /// Copy this column of the table, such as its key, to the query's result
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub keep: Vec<String>,
}

/// An exported model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Export {
    /// The text of a query.
    Sql(String),
    /// The bytes of an ONNX file.
    Onnx(Vec<u8>),
}

impl ExportOptions {
    /// These options, with the format that the name `output` implies unless they give one.
    pub fn with_output(&self, output: Option<&Path>) -> Self {
        let is_onnx = output.and_then(Path::extension).is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"));
        Self { format: self.format.or(is_onnx.then_some(ExportFormat::Onnx)), ..self.clone() }
    }
}

impl Export {
    /// The contents of its file.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Sql(query) => query.as_bytes(),
            Self::Onnx(bytes) => bytes,
        }
    }

    /// Writes its file atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        replace_file(path.as_ref(), |file| file.write_all(self.as_bytes()))
    }
}

impl Model {
    /// A query or a graph with the columns of `predict`. Fails unless the model is from `fit`, or if the format cannot
    /// express one of its components, which the message then names.
    pub fn export(&self, options: &ExportOptions) -> Result<Export> {
        let format = options.format.unwrap_or(ExportFormat::Sql);
        let sql_options = [
            ("dialect", options.dialect.is_some()),
            ("table", options.table.is_some()),
            ("keep", !options.keep.is_empty()),
        ];
        if let (ExportFormat::Onnx, Some((name, _))) = (format, sql_options.iter().find(|(_, is_given)| *is_given)) {
            return Err(Error::Options(format!("`--{name}` applies only to `--format sql`")));
        }
        let predictor = self.predictor()?;
        match format {
            ExportFormat::Sql => {
                sql::check_components(predictor, options.dialect.unwrap_or_default())?;
                sql::write_query(&Program::new(predictor)?, options).map(Export::Sql)
            }
            ExportFormat::Onnx => onnx::write_model(&Program::new(predictor)?).map(Export::Onnx),
        }
    }
}

/// The error for a `part` of the model that has no export, and that a fit with `--features features` does not have.
fn refuse_part(part: impl std::fmt::Display, features: &str) -> Error {
    Error::file("the model", format!("{part} cannot be exported. Fit again with `--features {features}`."))
}

/// Every family but `text`.
const FEATURES_WITHOUT_TEXT: &str = "additive,trees,network";

/// `stem` with as many underscores as it takes for none of `names` to start with it.
fn find_unused_prefix(stem: &str, names: &[&str]) -> String {
    let mut prefix = stem.to_owned();
    while names.iter().any(|name| name.to_lowercase().starts_with(&prefix)) {
        prefix.push('_');
    }
    prefix
}
