//! The learners that stand on nearest neighbours: label spreading, UMAP, and lookups after Procrustes.

use foldwise_core::neighbours::{Index, Thoroughness};
use foldwise_core::supervised::{
    LabelSpreading, PairedRows, PartiallyLabelledRows, Procrustes, Similarity, SpreadLabels,
};
use foldwise_core::unsupervised::{Curve, Umap, UmapModel, UmapStart};
use foldwise_core::{Limits, Stop};
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::Outcome;
use crate::arrays::{Array2, Features, Floats, values};
use crate::structure::{matrix, named};
use crate::work::{outcome, raise, run};

/// A number of neighbours, or the Gaussian kernel's `gamma`.
#[derive(FromPyObject)]
pub enum Kernel {
    Nearest(usize),
    Gaussian(f64),
}

impl From<Kernel> for Similarity {
    fn from(kernel: Kernel) -> Self {
        match kernel {
            Kernel::Nearest(count) => Self::Nearest(count),
            Kernel::Gaussian(gamma) => Self::Gaussian(gamma),
        }
    }
}

/// Each row's class probabilities, how many rows no label reached, and how the steps ended.
/// A negative label marks an unlabelled row.
#[pyfunction]
pub fn spread_labels<'py>(
    py: Python<'py>,
    x: Features<'py>,
    labels: PyReadonlyArray1<'py, i64>,
    kernel: Kernel,
    alpha: f64,
    limits: (u32, f64),
) -> PyResult<(Array2<'py>, usize, Outcome)> {
    let labels: Vec<Option<usize>> = values(&labels)?.iter().map(|&label| label.try_into().ok()).collect();
    let (rows, classes) = (x.matrix()?, labels.iter().flatten().max().map_or(0, |last| last + 1));
    let limits = Limits { max_iterations: limits.0, tolerance: limits.1 };
    let settings = LabelSpreading::new(kernel.into()).with_alpha(alpha).with_limits(limits);
    let model = run(py, x.cells() * rows.row_count(), || {
        settings.fit(&PartiallyLabelledRows { x: rows, labels: &labels, class_count: classes })
    })?;
    Ok((matrix(py, model.probabilities, classes)?, model.unreached, outcome(model.stop)))
}

/// The class probabilities of new rows, from those of the training `rows`.
#[pyfunction]
pub fn predict_spread<'py>(
    py: Python<'py>,
    x: Features<'py>,
    rows: Features<'py>,
    probabilities: Floats<'py>,
    kernel: Kernel,
) -> PyResult<Array2<'py>> {
    let (queries, classes) = (x.matrix()?, probabilities.shape().last().copied().unwrap_or(1));
    let model = SpreadLabels {
        similarity: kernel.into(),
        classes,
        rows: rows.matrix()?.to_panel().map_err(raise)?.to_vec(),
        probabilities: values(&probabilities)?.to_vec(),
        unreached: 0,
        stop: Stop::Converged { steps: 0 },
    };
    matrix(py, run(py, rows.cells() * queries.row_count(), || model.predict(queries))?, classes)
}

/// The settings of [`Umap`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct UmapSettings {
    neighbours: usize,
    components: usize,
    metric: String,
    curve: (f64, f64),
    epochs: Option<usize>,
    learning_rate: f64,
    repulsion: f64,
    pushes: usize,
    seed: u64,
}

impl UmapSettings {
    fn into_core(self) -> PyResult<Umap> {
        let Self { neighbours, components, metric, curve, epochs, learning_rate, repulsion, pushes, seed } = self;
        let (metric, curve) = (named("metric", &metric)?, Curve { scale: curve.0, power: curve.1 });
        Ok(Umap::default()
            .with_neighbours(neighbours)
            .with_components(components)
            .with_metric(metric)
            .with_curve(curve)
            .with_epochs(epochs)
            .with_learning_rate(learning_rate)
            .with_repulsion(repulsion)
            .with_pushes(pushes)
            .with_seed(seed))
    }
}

/// `init`, once Python has checked it.
#[derive(FromPyObject)]
pub enum Start<'py> {
    Named(String),
    Given(Floats<'py>),
}

/// UMAP's `a` and `b` for these distances.
#[pyfunction]
pub fn umap_curve(min_distance: f64, spread: f64) -> PyResult<(f64, f64)> {
    Curve::nearest_to(min_distance, spread).map(|curve| (curve.scale, curve.power)).map_err(raise)
}

/// Every row's place, and then the distinct rows and their places.
#[pyfunction]
pub fn fit_umap<'py>(
    py: Python<'py>,
    x: Features<'py>,
    settings: UmapSettings,
    start: Start<'py>,
) -> PyResult<[Array2<'py>; 3]> {
    let start = match start {
        Start::Given(places) => UmapStart::Given(values(&places)?.to_vec()),
        Start::Named(name) if name == "pca" => UmapStart::Principal,
        Start::Named(name) if name == "random" => UmapStart::Random,
        Start::Named(_) => UmapStart::Spectral,
    };
    let (settings, rows) = (settings.into_core()?, x.matrix()?);
    let (model, places) = run(py, usize::MAX, || settings.fit_transform(rows, &start))?;
    let components = settings.components;
    Ok([
        matrix(py, places, components)?,
        matrix(py, model.rows, rows.feature_count())?,
        matrix(py, model.places, components)?,
    ])
}

/// The places of new rows in the map of `rows` at `places`.
#[pyfunction]
pub fn place_in_umap<'py>(
    py: Python<'py>,
    x: Features<'py>,
    settings: UmapSettings,
    rows: Floats<'py>,
    places: Floats<'py>,
) -> PyResult<Array2<'py>> {
    let (rows, places, queries) = (values(&rows)?.to_vec(), values(&places)?.to_vec(), x.matrix()?);
    let model = UmapModel { settings: settings.into_core()?, rows, places };
    matrix(py, run(py, usize::MAX, || model.transform(queries))?, model.settings.components)
}

/// The rotation's transpose, and the agreement of the rotated rows with their targets.
#[pyfunction]
pub fn fit_procrustes<'py>(py: Python<'py>, x: Features<'py>, y: Features<'py>) -> PyResult<(Array2<'py>, f64)> {
    let (sources, targets) = (x.matrix()?, y.matrix()?);
    let model = run(py, x.cells() * targets.feature_count(), || Procrustes.fit(&PairedRows { sources, targets }))?;
    Ok((matrix(py, model.rotation.coefficients, sources.feature_count())?, model.agreement))
}

/// The positions of each query's nearest `rows`, nearest first.
#[pyfunction]
pub fn nearest_rows<'py>(
    py: Python<'py>,
    queries: Features<'py>,
    rows: Features<'py>,
    count: usize,
    metric: &str,
) -> PyResult<Array2<'py, u32>> {
    let (metric, queries, rows) = (named("metric", metric)?, queries.matrix()?, rows.matrix()?);
    let found = run(py, usize::MAX, || Index::new(rows, metric)?.search(queries, count, Thoroughness::Exact))?;
    PyArray1::from_vec(py, found.rows).reshape([queries.row_count(), found.count])
}
