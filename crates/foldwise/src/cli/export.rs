//! `foldwise export`.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::arguments::Saved;
use crate::model::{Export, ExportOptions, Model};
use crate::table::{is_standard_output, refuse_overwriting};
use crate::{Error, Result};

#[derive(Args)]
pub struct ExportArguments {
    #[command(flatten)]
    saved: Saved,
    /// Write the query or the graph here (default: standard output, for a query)
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: ExportOptions,
}

#[derive(Serialize)]
struct Exported {
    format: &'static str,
    bytes: usize,
}

impl ExportArguments {
    /// Writes the file, and returns what to print.
    pub fn run(&self, prints_json: bool) -> Result<String> {
        let path = self.output.as_deref().filter(|path| !is_standard_output(path));
        refuse_overwriting(path.as_slice(), &[&self.saved.model])?;
        let export = Model::load(&self.saved.model)?.export(&self.options.with_output(path))?;
        let format = if matches!(export, Export::Sql(_)) { "sql" } else { "onnx" };
        match (path, export) {
            (Some(path), export) => {
                export.save(path)?;
                let exported = Exported { format, bytes: export.as_bytes().len() };
                Ok(if prints_json { serde_json::json!(exported).to_string() + "\n" } else { String::new() })
            }
            (None, _) if prints_json => {
                Err(Error::Options("`--json` needs `-o`, since the export would go to standard output too".into()))
            }
            (None, Export::Sql(query)) => Ok(query),
            (None, _) => Err(Error::Options("`--format onnx` needs `-o`, since it is binary".into())),
        }
    }
}
