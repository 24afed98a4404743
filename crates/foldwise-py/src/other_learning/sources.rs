//! Independent components and dictionaries.

use foldwise_core::Limits;
use foldwise_core::unsupervised::{Coder, Coding, Contrast, DictionaryLearning, FastIca};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::arrays::{Array1, Array2, Features, Floats, values};
use crate::structure::matrix;
use crate::work::{outcome, run};

use super::Outcome;

fn owned(array: Option<Floats<'_>>) -> PyResult<Option<Vec<f64>>> {
    array.map(|array| values(&array).map(<[f64]>::to_vec)).transpose()
}

/// The mean; the unmixing, mixing and whitening matrices, a component to a row; and how the steps ended.
#[pyfunction]
pub fn fit_ica<'py>(
    py: Python<'py>,
    x: Features<'py>,
    components: Option<usize>,
    contrast: (String, f64),
    limits: (u32, f64),
    start: Option<Floats<'py>>,
    seed: u64,
) -> PyResult<(Array1<'py>, [Array2<'py>; 3], Outcome)> {
    let contrast = match contrast.0.as_str() {
        "exp" => Contrast::Exp,
        "cube" => Contrast::Cube,
        _ => Contrast::LogCosh(contrast.1),
    };
    let limits = Limits { max_iterations: limits.0, tolerance: limits.1 };
    let (settings, rows) = (
        FastIca::default()
            .with_components(components)
            .with_contrast(contrast)
            .with_limits(limits)
            .with_start(owned(start)?)
            .with_seed(seed),
        x.rows(None, None)?,
    );
    let model = run(py, 1000 * x.cells(), || settings.fit(&rows))?;
    let rows_of = |values| matrix(py, values, model.mean.len());
    let matrices = [rows_of(model.unmixing)?, rows_of(model.mixing)?, rows_of(model.whitening)?];
    Ok((PyArray1::from_vec(py, model.mean), matrices, outcome(model.stop)))
}

/// The settings of [`DictionaryLearning`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct DictionarySettings<'py> {
    atoms: usize,
    alpha: f64,
    positive_codes: bool,
    positive_atoms: bool,
    steps: u32,
    tolerance: Option<f64>,
    start: Option<Floats<'py>>,
    seed: u64,
}

/// The atoms, the cost at each pass, and how the passes ended.
#[pyfunction]
pub fn fit_dictionary<'py>(
    py: Python<'py>,
    x: Features<'py>,
    settings: DictionarySettings<'py>,
) -> PyResult<(Array2<'py>, Vec<f64>, Outcome)> {
    let DictionarySettings { atoms, alpha, positive_codes, positive_atoms, steps, tolerance, start, seed } = settings;
    let (start, rows) = (owned(start)?, x.rows(None, None)?);
    let settings = DictionaryLearning::new(atoms, alpha)
        .with_positive_codes(positive_codes)
        .with_positive_atoms(positive_atoms)
        .with_steps(steps)
        .with_tolerance(tolerance)
        .with_start(start)
        .with_seed(seed);
    let model = run(py, usize::MAX, || settings.fit(&rows))?;
    Ok((matrix(py, model.atoms, model.width)?, model.costs, outcome(model.stop)))
}

/// Each row's code. `amount` is the number of atoms for "omp", and otherwise the penalty.
#[pyfunction]
pub fn sparse_codes<'py>(
    py: Python<'py>,
    x: Features<'py>,
    atoms: Features<'py>,
    method: &str,
    amount: f64,
    positive: bool,
) -> PyResult<Array2<'py>> {
    let coding = match method {
        "omp" => Coding::Pursuit(amount as usize),
        "threshold" => Coding::Threshold(amount),
        _ => Coding::Lasso(amount),
    };
    let (rows, atoms) = (x.matrix()?, atoms.matrix()?);
    let codes = run(py, x.cells() * atoms.row_count(), || Coder::new(atoms, coding, positive)?.encode(rows))?;
    matrix(py, codes, atoms.row_count())
}
