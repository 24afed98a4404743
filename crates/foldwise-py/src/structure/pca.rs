//! Principal components.

use foldwise_core::Limits;
use foldwise_core::unsupervised::{Axes, Components, Pca};
use numpy::PyArray1;
use pyo3::prelude::*;

use super::{filled_like, matrix};
use crate::arrays::{Array1, Array2, Features, Floats, filled, values};
use crate::work::{outcome, run};

/// `n_components`, once Python has checked it.
#[derive(FromPyObject)]
pub enum Wanted {
    Count(usize),
    Share(f64),
    Rule(String),
}

/// The mean, the axes and their variances, the total and the noise variance, and how the passes ended.
type Fitted<'py> = (Array1<'py>, Array2<'py>, Array1<'py>, f64, f64, (u32, Option<f64>));

/// Fits principal components.
#[pyfunction]
pub fn fit_pca<'py>(
    py: Python<'py>,
    x: Features<'py>,
    wanted: Option<Wanted>,
    limits: Option<(u32, f64)>,
    seed: u64,
) -> PyResult<Fitted<'py>> {
    let components = match wanted {
        None => Components::All,
        Some(Wanted::Count(count)) => Components::Count(count),
        Some(Wanted::Share(share)) => Components::Share(share),
        Some(Wanted::Rule(rule)) if rule == "mle" => Components::MostLikely,
        Some(Wanted::Rule(_)) => Components::AboveNoise,
    };
    let limits = limits.map(|(steps, tolerance)| Limits { max_iterations: steps, tolerance });
    let rows = x.rows(None, None)?;
    let model = run(py, x.cells() * rows.block().x.feature_count(), || {
        Pca::default().with_components(components).with_whiten(false).with_limits(limits).with_seed(seed).fit(&rows)
    })?;
    let (width, variances) = (model.width(), PyArray1::from_slice(py, model.variances()));
    let (mean, axes) = (PyArray1::from_vec(py, model.mean), matrix(py, model.axes, width)?);
    Ok((mean, axes, variances, model.total_variance, model.noise_variance, outcome(model.stop)))
}

/// The rows' scores on the axes or, if `restore`, the rows that have these scores. `variances` whiten.
#[pyfunction]
pub fn apply_axes<'py>(
    py: Python<'py>,
    x: Features<'py>,
    mean: Floats<'py>,
    loadings: Floats<'py>,
    variances: Option<Floats<'py>>,
    restore: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let axes = Axes {
        mean: values(&mean)?,
        loadings: values(&loadings)?,
        whiten_by: variances.as_ref().map(values).transpose()?,
    };
    let (rows, width) = (x.matrix()?, if restore { axes.mean.len() } else { axes.count() });
    filled_like!(py, x, [rows.row_count(), width], x.cells() * width / 8, |into| match restore {
        true => axes.restore_into(rows, into),
        false => axes.transform_into(rows, into),
    })
}

/// A column with each row's log density, given the variances along the axes and the `noise` across them.
#[pyfunction]
pub fn pca_log_densities<'py>(
    py: Python<'py>,
    x: Features<'py>,
    mean: Floats<'py>,
    loadings: Floats<'py>,
    variances: Floats<'py>,
    noise: f64,
) -> PyResult<Array2<'py>> {
    let axes = Axes { mean: values(&mean)?, loadings: values(&loadings)?, whiten_by: None };
    let (rows, variances) = (x.matrix()?, values(&variances)?);
    filled(py, [rows.row_count(), 1], rows.row_count() * axes.loadings.len(), |logs| {
        axes.log_densities_into(rows, variances, noise, logs)
    })
}
