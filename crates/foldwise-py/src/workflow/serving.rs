//! Predictions for one row, which is a dict.

use foldwise::cli::parse_keywords;
use foldwise::model::RowPredictor as Predictor;
use foldwise::table::Value;
use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyString};
use pyo3::{IntoPyObjectExt, intern};

use super::model::SavedModel;
use super::raise;

#[pyclass(frozen, module = "foldwise._native")]
pub struct RowPredictor {
    predictor: Predictor,
    /// Interned, so that a dict compares them by identity.
    input_names: Vec<Py<PyString>>,
    output_names: Vec<Py<PyString>>,
}

/// `None` for a value that is left to the reader of tables, such as a list of cells.
fn extract_value(cell: &Bound<'_, PyAny>) -> PyResult<Option<Value<'static>>> {
    let py = cell.py();
    Ok(if let Ok(number) = cell.cast::<PyFloat>() {
        Some(number.value().into())
    } else if let Ok(text) = cell.cast::<PyString>() {
        Some(text.to_str()?.to_owned().into())
    } else if cell.is_none() {
        Some(Value::Missing)
    } else if let Ok(boolean) = cell.cast::<PyBool>() {
        Some(boolean.is_true().into())
    } else if cell.is_instance_of::<PyInt>() || cell.hasattr(intern!(py, "bit_count"))? {
        cell.extract::<i64>().ok().map(Value::from)
    } else if cell.hasattr(intern!(py, "toordinal"))? {
        // A date or a datetime, or pandas's `NaT`.
        let text = cell.str()?.to_str()?.to_owned();
        Some(if text == "NaT" { Value::Missing } else { text.trim_end_matches(" 00:00:00").to_owned().into() })
    } else {
        cell.extract::<bool>().ok().map(Value::from)
    })
}

#[pymethods]
impl RowPredictor {
    #[new]
    fn new(py: Python<'_>, model: &SavedModel, keywords: &str) -> PyResult<Self> {
        let predictor =
            parse_keywords(keywords).and_then(|options| Predictor::new(&model.0, &options)).map_err(raise)?;
        let intern_name = |name: &str| PyString::intern(py, name).unbind();
        Ok(Self {
            input_names: predictor.input_names().map(intern_name).collect(),
            output_names: predictor.output_names().map(intern_name).collect(),
            predictor,
        })
    }

    fn list_output_names(&self) -> Vec<&str> {
        self.predictor.output_names().collect()
    }

    /// The output columns, or `None` unless `row` has a plain value under each input column's exact name.
    fn predict<'py>(&self, row: &Bound<'py, PyDict>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let py = row.py();
        let mut values = Vec::with_capacity(self.input_names.len());
        for name in &self.input_names {
            let Some(value) = row.get_item(name)?.as_ref().map(extract_value).transpose()?.flatten() else {
                return Ok(None);
            };
            values.push(value);
        }
        let prediction = py.detach(|| self.predictor.predict_ordered(&values)).map_err(raise)?;
        for column in prediction.unseen_columns() {
            let note = format!(
                "Column {column:?} has a level that the model has not seen. The prediction does not use the column."
            );
            py.import("warnings")?.call_method1("warn", (note, py.get_type::<PyUserWarning>(), 2))?;
        }
        let outputs = PyDict::new(py);
        for (name, (_, value)) in self.output_names.iter().zip(prediction.iter()) {
            let value = match value {
                Value::Number(number) => number.into_py_any(py),
                Value::Integer(integer) => integer.into_py_any(py),
                Value::Boolean(boolean) => boolean.into_py_any(py),
                other => other.as_text().into_py_any(py),
            };
            outputs.set_item(name, value?)?;
        }
        Ok(Some(outputs))
    }
}
