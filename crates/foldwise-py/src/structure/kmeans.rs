//! k-means.

use foldwise_core::unsupervised::{Centres, KMeans, Start};
use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;

use super::{filled_like, matrix};
use crate::arrays::{Array2, Features, Floats, filled, values};
use crate::work::{outcome, run, run_shared};

/// The settings of [`KMeans`], as a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings<'py> {
    clusters: usize,
    given: Option<Floats<'py>>,
    random: bool,
    runs: usize,
    steps: u32,
    tolerance: Option<f64>,
    seed: u64,
}

/// The centres, the inertia, how many clusters have rows, and how the passes ended.
type Fitted<'py> = (Array2<'py>, f64, usize, (u32, Option<f64>));

/// Fits k-means.
#[pyfunction]
pub fn fit_kmeans<'py>(
    py: Python<'py>,
    x: Features<'py>,
    weights: Option<Floats<'py>>,
    settings: Settings<'py>,
) -> PyResult<Fitted<'py>> {
    let Settings { clusters, given, random, runs, steps, tolerance, seed } = settings;
    let start = match given {
        Some(centres) => Start::Given(values(&centres)?.to_vec()),
        None if random => Start::Random,
        None => Start::Spread,
    };
    let rows = x.rows(None, weights.as_ref())?;
    let model = run(py, x.cells().saturating_mul(100 * runs), || {
        KMeans::new(clusters)
            .with_start(start)
            .with_runs(runs)
            .with_steps(steps)
            .with_tolerance(tolerance)
            .with_seed(seed)
            .fit(&rows)
    })?;
    let filled = model.weights.iter().filter(|&&weight| weight > 0.0).count();
    Ok((matrix(py, model.centres.values, model.centres.width)?, model.inertia, filled, outcome(model.stop)))
}

fn read(centres: &Floats<'_>) -> PyResult<Centres> {
    Ok(Centres { width: centres.shape().last().copied().unwrap_or(0), values: values(centres)?.to_vec() })
}

/// A column with each row's nearest centre. Rows of weight 0 may hold anything.
#[pyfunction]
pub fn nearest_centres<'py>(
    py: Python<'py>,
    x: Features<'py>,
    centres: Floats<'py>,
    weights: Option<Floats<'py>>,
) -> PyResult<Array2<'py, i32>> {
    let (centres, rows) = (read(&centres)?, x.rows(None, weights.as_ref())?.block());
    filled(py, [rows.row_count(), 1], x.cells() * centres.count() / 8, |labels| {
        centres.predict_into(rows.x, rows.weights, bytemuck::cast_slice_mut(labels))
    })
}

/// Each row's distance to every centre.
#[pyfunction]
pub fn centre_distances<'py>(py: Python<'py>, x: Features<'py>, centres: Floats<'py>) -> PyResult<Bound<'py, PyAny>> {
    let (centres, rows) = (read(&centres)?, x.matrix()?);
    filled_like!(py, x, [rows.row_count(), centres.count()], x.cells() * centres.count() / 8, |into| centres
        .distances_into(rows, into))
}

/// The weighted sum of squared distances to the nearest centres.
#[pyfunction]
pub fn inertia<'py>(
    py: Python<'py>,
    x: Features<'py>,
    centres: Floats<'py>,
    weights: Option<Floats<'py>>,
) -> PyResult<f64> {
    let (centres, rows) = (read(&centres)?, x.rows(None, weights.as_ref())?);
    run_shared(py, x.cells() * centres.count() / 8, || centres.inertia(&rows))
}
