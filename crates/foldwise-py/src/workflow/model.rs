//! A model from any of the commands.

use std::path::PathBuf;

use foldwise::cli::{describe, parse_keywords};
use foldwise::model::{Export, ExportOptions, Model};
use foldwise::report::{render_evaluation_json, render_html, render_json, save_evaluation_html, save_html};
use foldwise::workflow::{EvaluateOptions, PredictOptions, Sampler, evaluate};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::tables::{Input, Output};
use super::{raise, run};

#[pyclass(frozen, module = "foldwise._native")]
pub struct SavedModel(pub Model);

#[pymethods]
impl SavedModel {
    #[new]
    fn from_json(text: &str) -> PyResult<Self> {
        Model::from_json("the model", text.as_bytes()).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        run(py, || Model::load(path)).map(Self)
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        run(py, || self.0.save(path))
    }

    fn summary(&self) -> PyResult<String> {
        Ok(render_json(self.0.summary().map_err(raise)?).to_string())
    }

    fn describe(&self) -> PyResult<String> {
        self.0.summary().map(describe).map_err(raise)
    }

    fn report(&self) -> PyResult<String> {
        self.0.summary().map(render_html).map_err(raise)
    }

    fn save_report(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        run(py, || save_html(self.0.summary()?, path))
    }

    /// The text of a query or the bytes of a graph, which is also written to `path` if that is given.
    fn export(&self, py: Python<'_>, path: Option<PathBuf>, keywords: &str) -> PyResult<Py<PyAny>> {
        let export = run(py, || {
            let export = self.0.export(&parse_keywords::<ExportOptions>(keywords)?.with_output(path.as_deref()))?;
            path.iter().try_for_each(|path| export.save(path)).map(|()| export)
        })?;
        match export {
            Export::Sql(query) => query.into_py_any(py),
            binary => binary.as_bytes().into_py_any(py),
        }
    }

    fn sample(&self, py: Python<'_>, keywords: &str) -> PyResult<Output> {
        run(py, || Output::from_table(&Sampler::new(&self.0)?.sample(&parse_keywords(keywords)?)?))
    }

    /// The predictions, and the notes on unseen levels and empty columns.
    fn predict(&self, py: Python<'_>, table: Input, keywords: &str) -> PyResult<(Output, Vec<String>)> {
        run(py, || {
            let options: PredictOptions = parse_keywords(keywords)?;
            let table = table.read(&options.reading(&self.0))?;
            let predictions = Output::from_stream(&self.0.stream_predictions(&table, &options)?)?;
            Ok((predictions, self.0.check_input(&table)?.to_notes()))
        })
    }

    fn evaluate(&self, py: Python<'_>, table: Input, keywords: &str, report: Option<PathBuf>) -> PyResult<String> {
        run(py, || {
            let options: EvaluateOptions = parse_keywords(keywords)?;
            let table = table.open(&options.reading(&self.0)?)?;
            let evaluation = evaluate(&self.0, (&table).into(), &options)?;
            report.iter().try_for_each(|path| save_evaluation_html(&evaluation, path))?;
            Ok(render_evaluation_json(&evaluation).to_string())
        })
    }
}
