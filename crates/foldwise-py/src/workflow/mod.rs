//! The commands as functions. `keywords` is always a JSON object that [`parse_keywords`] reads.

pub mod distributed;
pub mod model;
pub mod serving;
pub mod tables;

use std::ffi::OsString;
use std::path::PathBuf;

use foldwise::cli::parse_keywords;
use foldwise::workflow::{self, FitOptions};
use foldwise::{Error, Result};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::work;
use model::SavedModel;
use tables::{Input, Output};

/// The exception for an error, with the command's message.
pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Core(cause) => work::raise(cause),
        Error::Io { ref cause, .. } => std::io::Error::new(cause.kind(), error.to_string()).into(),
        _ => PyValueError::new_err(error.to_string()),
    }
}

/// Runs `work` without the GIL, until it ends or Ctrl-C cancels it.
pub fn run<R: Send>(py: Python<'_>, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    work::watched(py, work)?.map_err(raise)
}

/// Runs the `foldwise` command, and returns its exit status.
#[pyfunction]
pub fn run_command(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| foldwise::cli::run(words))
}

#[pyfunction]
pub fn fit(
    py: Python<'_>,
    table: Input,
    keywords: &str,
    test: Option<Input>,
    unlabelled: Option<Input>,
) -> PyResult<SavedModel> {
    run(py, || {
        let mut options: FitOptions = parse_keywords(keywords)?;
        options.check()?;
        let table = &table.open(&options.shared.reading())?;
        let reading = options.reading_unlabelled(table.into());
        options.unlabelled =
            unlabelled.map(|rows| rows.read_as("the unlabelled table", &reading)).transpose()?.map(Into::into);
        match test {
            Some(test) => workflow::fit_and_test(table.into(), |read| test.read_as("the test table", read), &options),
            None => workflow::fit(table.into(), &options),
        }
    })
    .map(SavedModel)
}

#[pyfunction]
pub fn cluster(py: Python<'_>, table: Input, keywords: &str) -> PyResult<SavedModel> {
    run(py, || {
        let options: workflow::ClusterOptions = parse_keywords(keywords)?;
        workflow::cluster((&table.open(&options.shared.reading())?).into(), &options).map(SavedModel)
    })
}

#[pyfunction]
pub fn reduce(py: Python<'_>, table: Input, keywords: &str) -> PyResult<SavedModel> {
    run(py, || {
        let options: workflow::ReduceOptions = parse_keywords(keywords)?;
        workflow::reduce((&table.open(&options.shared.reading())?).into(), &options).map(SavedModel)
    })
}

#[pyfunction]
pub fn density(py: Python<'_>, table: Input, keywords: &str) -> PyResult<SavedModel> {
    run(py, || {
        let options: workflow::DensityOptions = parse_keywords(keywords)?;
        workflow::density((&table.open(&options.shared.reading())?).into(), &options).map(SavedModel)
    })
}

/// The cleaned table, and the summary.
#[pyfunction]
pub fn denoise(py: Python<'_>, table: Input, keywords: &str, report: Option<PathBuf>) -> PyResult<(Output, String)> {
    run(py, || {
        let options: workflow::DenoiseOptions = parse_keywords(keywords)?;
        table.refuse_overwriting(report.as_deref())?;
        let table = table.read(&options.reading())?;
        let denoiser = workflow::denoise((&table).into(), &options)?;
        report.iter().try_for_each(|path| foldwise::report::save_html(denoiser.summary(), path))?;
        Ok((Output::from_stream(&denoiser.stream_cleaned(&table)?)?, to_json(denoiser.summary())))
    })
}

#[pyfunction]
pub fn inspect(py: Python<'_>, table: Input, keywords: &str) -> PyResult<String> {
    run(py, || {
        let options = parse_keywords(keywords)?;
        Ok(to_json(&workflow::inspect((&table.open(&options)?).into(), &options)?))
    })
}

pub fn to_json(summary: &impl serde::Serialize) -> String {
    serde_json::to_string(summary).expect("a summary has only maps with text keys")
}
