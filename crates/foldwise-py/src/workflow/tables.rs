//! Tables in and out of Python, through Arrow's PyCapsule interface.

use std::ffi::CStr;
use std::path::{Path, PathBuf};

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::SchemaRef;
use foldwise::data::Source;
use foldwise::distributed::RemoteTable;
use foldwise::table::{OutputTable, ReadOptions, Table, arrow_schema, refuse_overwriting, to_arrow};
use foldwise::{Error, Result};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::distributed::Callbacks;

const STREAM: &CStr = c"arrow_array_stream";

/// A table that is yet to be read: a path, anything with `__arrow_c_stream__`, or a cluster.
pub enum Input {
    Path(PathBuf),
    Arrow(RecordBatchStreamReader),
    Cluster(Callbacks),
}

/// A table to learn from or to score, wherever its rows are.
pub enum Opened {
    Local(Table),
    Remote(RemoteTable),
}

impl<'a> From<&'a Opened> for Source<'a> {
    fn from(opened: &'a Opened) -> Self {
        match opened {
            Opened::Local(table) => table.into(),
            Opened::Remote(table) => table.into(),
        }
    }
}

impl FromPyObject<'_, '_> for Input {
    type Error = PyErr;

    fn extract(table: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(path) = table.extract() {
            return Ok(Self::Path(path));
        }
        if !table.hasattr("__arrow_c_stream__")? {
            return Ok(Self::Cluster(Callbacks(table.to_owned().unbind())));
        }
        stream(&table).map(Self::Arrow)
    }
}

/// The batches of anything with `__arrow_c_stream__`.
#[allow(unsafe_code, reason = "Arrow's C interface hands over a pointer")]
pub fn stream(table: &Bound<'_, PyAny>) -> PyResult<RecordBatchStreamReader> {
    let capsule = table.call_method0("__arrow_c_stream__")?;
    let stream = capsule.cast::<PyCapsule>()?.pointer_checked(Some(STREAM))?;
    // SAFETY: a capsule of this name holds an ArrowArrayStream, which `from_raw` moves out and marks as released.
    let reader = unsafe { RecordBatchStreamReader::from_raw(stream.cast().as_ptr()) };
    reader.map_err(|cause| PyValueError::new_err(format!("this is not a table: {cause}")))
}

impl Input {
    /// As [`Self::read`], but a cluster's rows stay where they are.
    pub fn open(self, options: &ReadOptions) -> Result<Opened> {
        match self {
            Self::Cluster(cluster) => cluster.read("the table", options).map(Opened::Remote),
            local => local.read(options).map(Opened::Local),
        }
    }

    /// Fails if `output` is this table's file.
    pub fn refuse_overwriting(&self, output: Option<&Path>) -> Result<()> {
        if let Self::Path(path) = self { refuse_overwriting(output.as_slice(), &[path]) } else { Ok(()) }
    }

    pub fn read(self, options: &ReadOptions) -> Result<Table> {
        self.read_as("the table", options)
    }

    /// Messages call a table that has no path `name`.
    pub fn read_as(self, name: &str, options: &ReadOptions) -> Result<Table> {
        match self {
            Self::Path(path) => Table::read(&path, options),
            Self::Arrow(batches) => Table::from_arrow(name, batches, options),
            Self::Cluster(_) => {
                Err(Error::file(name, "this needs the rows on one machine. Bring them here with `toArrow()`."))
            }
        }
    }
}

/// A table for pyarrow to take.
#[pyclass(frozen, module = "foldwise._native")]
pub struct Output {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl Output {
    pub fn from_table(table: &Table) -> Result<Self> {
        let batches = (0..table.chunks()).map(|index| Ok(to_arrow(table.columns(), &*table.chunk(index)?)));
        Ok(Self { schema: arrow_schema(table.columns()), batches: batches.collect::<Result<_>>()? })
    }

    pub fn from_stream(stream: &OutputTable<'_>) -> Result<Self> {
        stream.collect_batches().map(|(schema, batches)| Self { schema, batches })
    }
}

#[pymethods]
impl Output {
    /// The interface lets a producer keep to its own schema, whatever is requested.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        #[allow(unused_variables)] requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), self.schema.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
    }
}
