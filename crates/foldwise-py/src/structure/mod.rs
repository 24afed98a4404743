//! Principal components, k-means, mixtures and kernel densities.

pub mod kde;
pub mod kmeans;
pub mod mixture;
pub mod pca;

use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use crate::arrays::Array2;

/// The variant of an enum that has this name.
pub fn named<T: DeserializeOwned>(parameter: &str, name: &str) -> PyResult<T> {
    T::deserialize(StrDeserializer::<Error>::new(name))
        .map_err(|cause| PyValueError::new_err(format!("{parameter}: {cause}")))
}

/// `values` as rows of `width` numbers.
pub fn matrix(py: Python<'_>, values: Vec<f64>, width: usize) -> PyResult<Array2<'_>> {
    let rows = values.len() / width;
    PyArray1::from_vec(py, values).reshape([rows, width])
}

/// A new array in the precision of the features `x`, which `fill` writes in either.
macro_rules! filled_like {
    ($py:expr, $x:expr, $shape:expr, $operations:expr, $fill:expr) => {
        match $x {
            Features::F32(_) => filled::<f32>($py, $shape, $operations, $fill).map(Bound::into_any),
            _ => filled::<f64>($py, $shape, $operations, $fill).map(Bound::into_any),
        }
    };
}
use filled_like;
