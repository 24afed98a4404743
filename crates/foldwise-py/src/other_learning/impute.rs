//! Filling missing cells.

use foldwise_core::preprocessing::explain_infinite;
use foldwise_core::unsupervised::{Imputer, ImputerModel, PosteriorCorrection};
use foldwise_core::{Error, Limits, Stop};
use numpy::PyArray1;
use pyo3::prelude::*;

use super::Outcome;
use crate::arrays::{Array1, Array2, Features, Floats, filled, values};
use crate::work::{outcome, run};

/// The fields of a [`PosteriorCorrection`].
type CorrectionFields = (f64, Vec<f64>, f64);

/// The means, the scales and the standardised covariance, the correction of posterior draws, and how the steps ended.
#[pyfunction]
pub fn fit_imputer<'py>(
    py: Python<'py>,
    x: Features<'py>,
    steps: u32,
    tolerance: f64,
) -> PyResult<([Array1<'py>; 3], CorrectionFields, Outcome)> {
    let (settings, rows) = (
        Imputer::default().with_categories(Vec::new()).with_limits(Limits { max_iterations: steps, tolerance }),
        x.rows(None, None)?,
    );
    let model = run(py, 1000 * x.cells(), || {
        settings.fit(&rows).map_err(|error| match error {
            Error::NotFinite { .. } | Error::Overflow => explain_infinite(rows.block().x),
            other => other,
        })
    })?;
    let parts = [model.means, model.scales, model.covariance].map(|part| PyArray1::from_vec(py, part));
    let PosteriorCorrection { ridge, observed_weights, total_weight } = model.posterior_correction;
    Ok((parts, (ridge, observed_weights, total_weight), outcome(model.stop)))
}

/// `x` with each NaN filled: with its expected value, or with a draw if there is a `seed`.
#[pyfunction]
pub fn fill_missing<'py>(
    py: Python<'py>,
    x: Features<'py>,
    parts: [Floats<'py>; 3],
    correction: Option<CorrectionFields>,
    seed: Option<u64>,
) -> PyResult<Array2<'py>> {
    let [means, scales, covariance] = parts.each_ref().map(|part| values(part).map(<[f64]>::to_vec));
    let (categories, stop) = (Vec::new(), Stop::Converged { steps: 0 });
    let (ridge, observed_weights, total_weight) = correction.unwrap_or_default();
    let posterior_correction = PosteriorCorrection { ridge, observed_weights, total_weight };
    let model = ImputerModel {
        means: means?,
        scales: scales?,
        covariance: covariance?,
        categories,
        posterior_correction,
        stop,
    };
    let rows = x.matrix()?;
    filled(py, [rows.row_count(), rows.feature_count()], x.cells() * rows.feature_count(), |into| {
        model.fill_into(rows, seed, into)
    })
}
