//! Scaling and polynomial features.

use foldwise_core::Error;
use foldwise_core::kernels::{Real, View};
use foldwise_core::preprocessing::{self, Polynomial, Spread};
use foldwise_core::rows::Matrix;
use numpy::{Element, PyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::arrays::{Array1, Array2, Features, Floats, empty, filled, values, view};
use crate::work::{raise, run, run_shared};

/// Each column's sum of weights, mean, variance and scale, over these rows and those of the `earlier` three.
#[pyfunction]
pub fn column_spreads<'py>(
    py: Python<'py>,
    x: Features<'py>,
    weights: Option<Floats<'py>>,
    earlier: Option<[Floats<'py>; 3]>,
) -> PyResult<[Array1<'py>; 4]> {
    let rows = x.rows(None, weights.as_ref())?;
    let mut spreads = run(py, x.cells(), || {
        Spread::of_columns(&rows).map_err(|error| match error {
            Error::Overflow => preprocessing::explain_infinite(rows.block().x),
            other => other,
        })
    })?;
    if let Some([weights, means, variances]) = &earlier {
        let earlier = values(weights)?.iter().zip(values(means)?).zip(values(variances)?);
        for (spread, ((&weight, &mean), &variance)) in spreads.iter_mut().zip(earlier) {
            spread.merge(Spread::new(weight, mean, variance));
        }
    }
    let parts = [Spread::weight, Spread::mean, Spread::variance, Spread::scale];
    Ok(parts.map(|part| PyArray1::from_iter(py, spreads.iter().copied().map(part))))
}

/// `(x - before) * factors + after`, in the precision and the memory order of the dense `x`.
#[pyfunction]
pub fn rescale<'py>(x: Features<'py>, changes: [Floats<'py>; 3]) -> PyResult<Bound<'py, PyAny>> {
    fn of<'py, T: Real + Element>(x: &PyReadonlyArray2<'py, T>, changes: [&[f64]; 3]) -> PyResult<Bound<'py, PyAny>>
    where
        for<'a> Matrix<'a>: From<View<'a, T>>,
    {
        let (cells, [rows, width]) = (view(x)?, [x.shape()[0], x.shape()[1]]);
        let scaled = |shape| filled(x.py(), shape, x.len(), |into| preprocessing::rescale(cells, changes, into));
        if cells.is_column_major() {
            scaled([width, rows])?.getattr("T")
        } else {
            Ok(scaled([rows, width])?.into_any())
        }
    }
    let changes = [values(&changes[0])?, values(&changes[1])?, values(&changes[2])?];
    match &x {
        Features::F64(x) => of(x, changes),
        Features::F32(x) => of(x, changes),
        Features::Sparse { .. } => Err(PyTypeError::new_err("x must be dense")),
    }
}

/// Raises unless every number of `x` is finite.
#[pyfunction]
pub fn check_finite(py: Python<'_>, x: Features<'_>) -> PyResult<()> {
    let matrix = x.matrix()?;
    run_shared(py, x.cells(), || matrix.check_all_finite())
}

/// The products of the dense `x`'s columns, in its precision.
#[pyfunction]
pub fn polynomial_features<'py>(
    py: Python<'py>,
    x: Features<'py>,
    degrees: (usize, usize),
    distinct: bool,
    constant: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let (matrix, terms) = (x.matrix()?, Polynomial { lowest: degrees.0, highest: degrees.1, distinct, constant });
    let shape = [matrix.row_count(), terms.width(matrix.feature_count()).map_err(raise)?];
    let operations = shape[0].saturating_mul(shape[1]);
    Ok(match x {
        Features::F32(_) => filled::<f32>(py, shape, operations, |into| terms.expand(matrix, into))?.into_any(),
        _ => filled::<f64>(py, shape, operations, |into| terms.expand(matrix, into))?.into_any(),
    })
}

/// The same for the sparse `x`, as a row of values, a row of columns and the row starts of a CSR matrix.
#[pyfunction]
pub fn sparse_polynomial_features<'py>(
    py: Python<'py>,
    x: Features<'py>,
    degrees: (usize, usize),
    distinct: bool,
    constant: bool,
) -> PyResult<(Array2<'py>, Array2<'py, i32>, Array1<'py, usize>)> {
    let sparse = x.matrix()?.sparse().ok_or_else(|| PyTypeError::new_err("x must be sparse"))?;
    let terms = Polynomial { lowest: degrees.0, highest: degrees.1, distinct, constant };
    let starts = run_shared(py, x.cells(), || terms.sparse_starts(sparse))?;
    let stored = starts[sparse.row_count()];
    let mut columns = empty::<i32>(py, [1, stored])?;
    let places = bytemuck::cast_slice_mut(columns.as_slice_mut()?);
    let values = filled(py, [1, stored], stored, |values| terms.expand_sparse(sparse, &starts, places, values))?;
    Ok((values, Bound::clone(&columns), PyArray1::from_vec(py, starts)))
}

/// The number of products of `width` columns.
#[pyfunction]
pub fn polynomial_width(width: usize, degrees: (usize, usize), distinct: bool, constant: bool) -> PyResult<usize> {
    Polynomial { lowest: degrees.0, highest: degrees.1, distinct, constant }.width(width).map_err(raise)
}
