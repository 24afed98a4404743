//! The commands `impute` and `policy` as functions.

use std::path::PathBuf;

use foldwise::cli::parse_keywords;
use foldwise::workflow::{self, ImputeOptions, PolicyOptions};
use pyo3::prelude::*;

use crate::workflow::model::SavedModel;
use crate::workflow::tables::{Input, Output};
use crate::workflow::{run, to_json};

/// The filled table, and the summary as JSON.
#[pyfunction]
pub fn impute(py: Python<'_>, table: Input, keywords: &str, report: Option<PathBuf>) -> PyResult<(Output, String)> {
    run(py, || {
        let options: ImputeOptions = parse_keywords(keywords)?;
        table.refuse_overwriting(report.as_deref())?;
        let table = table.read(&options.reading())?;
        let imputation = workflow::impute((&table).into(), &options)?;
        report.iter().try_for_each(|path| foldwise::report::save_html(imputation.summary(), path))?;
        Ok((Output::from_stream(&imputation.stream_filled(&table)?)?, to_json(imputation.summary())))
    })
}

/// Learns and judges a policy.
#[pyfunction]
pub fn policy(py: Python<'_>, table: Input, keywords: &str) -> PyResult<SavedModel> {
    run(py, || {
        let options: PolicyOptions = parse_keywords(keywords)?;
        workflow::policy((&table.read(&options.shared.reading())?).into(), &options).map(SavedModel)
    })
}
