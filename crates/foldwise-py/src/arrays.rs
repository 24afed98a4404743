//! NumPy and SciPy arrays as the engine's matrices, without a copy, and results as NumPy arrays.

use foldwise_core::kernels::View;
use foldwise_core::rows::{Matrix, Memory, Sparse};
use numpy::ndarray::Dimension;
use numpy::{
    Element, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2,
    PyReadonlyArrayDyn, PyReadwriteArray2, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::work::{raise, run_shared};

/// A `float64` array of any shape, whose [`values`] are read in row-major order.
pub type Floats<'py> = PyReadonlyArrayDyn<'py, f64>;
/// A one-dimensional result.
pub type Array1<'py, T = f64> = Bound<'py, PyArray1<T>>;
/// A two-dimensional result.
pub type Array2<'py, T = f64> = Bound<'py, PyArray2<T>>;

/// X as `_validation.features` leaves it: a contiguous array of either order and precision, or a CSR matrix.
pub enum Features<'py> {
    F64(PyReadonlyArray2<'py, f64>),
    F32(PyReadonlyArray2<'py, f32>),
    Sparse {
        width: usize,
        starts: PyReadonlyArray1<'py, usize>,
        columns: PyReadonlyArray1<'py, i32>,
        values: PyReadonlyArray1<'py, f64>,
    },
}

impl<'py> FromPyObject<'_, 'py> for Features<'py> {
    type Error = PyErr;

    fn extract(x: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(array) = x.cast::<PyArray2<f64>>() {
            return Ok(Self::F64(array.try_readonly()?));
        }
        if let Ok(array) = x.cast::<PyArray2<f32>>() {
            return Ok(Self::F32(array.try_readonly()?));
        }
        let converted = |part, to| x.getattr(part)?.call_method1("astype", (to, "C", "same_kind", true, false));
        Ok(Self::Sparse {
            width: x.getattr("shape")?.get_item(1)?.extract()?,
            starts: x.getattr("indptr")?.call_method1("astype", ("uintp",))?.extract()?,
            columns: converted("indices", "int32")?.extract()?,
            values: converted("data", "float64")?.extract()?,
        })
    }
}

/// A dense array's numbers, in place.
pub fn view<'a, T: Element + Copy>(array: &'a PyReadonlyArray2<'_, T>) -> PyResult<View<'a, T>> {
    let layout = if array.is_c_contiguous() { View::row_major } else { View::column_major };
    Ok(layout(array.as_slice()?, array.shape()[0], array.shape()[1]))
}

impl Features<'_> {
    /// The caller's numbers, in place.
    pub fn matrix(&self) -> PyResult<Matrix<'_>> {
        Ok(match self {
            Self::F64(array) => view(array)?.into(),
            Self::F32(array) => view(array)?.into(),
            Self::Sparse { width, starts, columns, values } => {
                let columns = bytemuck::cast_slice(columns.as_slice()?);
                Sparse::new(*width, starts.as_slice()?, columns, values.as_slice()?).map_err(raise)?.into()
            }
        })
    }

    /// These features with their targets and weights, which are checked here.
    pub fn rows<'a>(&'a self, y: Option<&'a Floats<'_>>, weights: Option<&'a Floats<'_>>) -> PyResult<Memory<'a>> {
        let mut rows = Memory::new(self.matrix()?);
        if let Some(y) = y {
            rows = rows.with_targets(values(y)?).map_err(raise)?;
        }
        if let Some(weights) = weights {
            rows = rows.with_weights(values(weights)?).map_err(raise)?;
        }
        Ok(rows)
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        match self {
            Self::F64(array) => array.shape()[1],
            Self::F32(array) => array.shape()[1],
            Self::Sparse { width, .. } => *width,
        }
    }

    /// How many numbers are stored: the cost of one reading.
    pub fn cells(&self) -> usize {
        match self {
            Self::F64(array) => array.len(),
            Self::F32(array) => array.len(),
            Self::Sparse { values, starts, width, .. } => values.len() + starts.len() + width,
        }
    }
}

/// An array's numbers, row after row.
pub fn values<'a, T: Element, D: Dimension>(array: &'a PyReadonlyArray<'_, T, D>) -> PyResult<&'a [T]> {
    if !array.is_c_contiguous() {
        return Err(PyValueError::new_err("the array must be C-contiguous"));
    }
    Ok(array.as_slice()?)
}

/// A new array that holds anything. NumPy allocates it, and so in huge pages.
pub fn empty<'py, T: Element>(py: Python<'py>, shape: [usize; 2]) -> PyResult<PyReadwriteArray2<'py, T>> {
    static EMPTY: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
    // Unlike `PyArray::new`, this raises `MemoryError` for a shape that is too large.
    EMPTY.import(py, "numpy", "empty")?.call1((shape, numpy::dtype::<T>(py)))?.extract()
}

/// A new row-major array, all of which `fill` writes as [`run_shared`] runs it.
pub fn filled<'py, T: Element>(
    py: Python<'py>,
    shape: [usize; 2],
    operations: usize,
    fill: impl FnOnce(&mut [T]) -> foldwise_core::Result<()> + Send,
) -> PyResult<Array2<'py, T>> {
    let mut array = empty(py, shape)?;
    let outputs = array.as_slice_mut()?;
    run_shared(py, operations, || fill(outputs))?;
    Ok(Bound::clone(&array))
}
