//! Both ends of a cluster that Python drives.

use arrow_array::RecordBatchReader;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use foldwise::distributed::{self, Cluster, RemoteTable};
use foldwise::table::ReadOptions;
use foldwise::{Error, Result};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::raise;
use super::tables::stream;

/// An object with the methods `pack`, `scan` and `release`, and an Arrow table `no_rows` that has its schema.
#[derive(Debug)]
pub struct Callbacks(pub Py<PyAny>);

impl Callbacks {
    pub fn read(self, name: &str, options: &ReadOptions) -> Result<RemoteTable> {
        let schema = self.with(|cluster| Ok(stream(&cluster.getattr("no_rows")?)?.schema()))?;
        RemoteTable::read(name, schema, Box::new(self), options)
    }

    /// An exception travels through the engine as it is, to be raised again.
    fn with<R>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<R>) -> Result<R> {
        Python::attach(|py| call(self.0.bind(py))).map_err(|cause| foldwise_core::Error::Driver(cause.into()).into())
    }

    fn ask(&self, method: &str, request: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.with(|cluster| cluster.call_method1(method, (request,))?.extract())
    }
}

impl Cluster for Callbacks {
    fn pack(&self, request: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.ask("pack", request)
    }

    fn scan(&self, request: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.ask("scan", request)
    }
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        // A cluster that cannot be reached has lost the blocks anyway.
        let _ = self.with(|cluster| cluster.call_method0("release").map(drop));
    }
}

#[pyclass(module = "foldwise._native")]
pub struct Packer(distributed::Packer);

#[pymethods]
impl Packer {
    #[new]
    fn new(request: &[u8], partition: usize) -> PyResult<Self> {
        distributed::Packer::new(request, partition).map(Self).map_err(raise)
    }

    fn pack(
        &mut self,
        py: Python<'_>,
        #[pyo3(from_py_with = stream)] batches: RecordBatchStreamReader,
    ) -> PyResult<Vec<Vec<u8>>> {
        let mut blocks = Vec::new();
        for batch in batches {
            let batch = batch.map_err(|cause| raise(Error::file("the partition", cause)))?;
            blocks.extend(py.detach(|| self.0.pack(&batch)).map_err(raise)?);
        }
        Ok(blocks)
    }

    fn report(&self) -> PyResult<Vec<u8>> {
        self.0.report().map_err(raise)
    }
}

#[pyclass(unsendable, module = "foldwise._native")]
pub struct Task(distributed::Task);

#[pymethods]
impl Task {
    #[new]
    fn new(request: &[u8]) -> PyResult<Self> {
        distributed::Task::new(request).map(Self).map_err(raise)
    }

    fn add(&mut self, py: Python<'_>, block: PyReadonlyArray1<'_, u8>) -> PyResult<()> {
        let block = block.as_slice()?;
        py.detach(|| self.0.add(block)).map_err(raise)
    }

    fn answer(&self) -> PyResult<Vec<u8>> {
        self.0.answer().map_err(raise)
    }

    fn merge(&self, answers: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
        self.0.merge(&answers.iter().map(|answer| &answer[..]).collect::<Vec<_>>()).map_err(raise)
    }
}
