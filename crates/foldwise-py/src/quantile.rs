//! Linear quantile regression.

use foldwise_core::supervised::QuantileRegression;
use pyo3::prelude::*;

use crate::linear::{Outcome, Parameters, Training, parameters};
use crate::work::{outcome, run};

/// The parameters, and how the fit ended. `max_iterations` is `None` for the default.
#[pyfunction]
pub fn fit_quantile_regression<'py>(
    py: Python<'py>,
    data: Training<'py>,
    quantile: f64,
    strength: f64,
    intercept: bool,
    max_iterations: Option<u32>,
) -> PyResult<(Parameters<'py>, Outcome)> {
    let rows = data.rows()?;
    let mut settings = QuantileRegression::new(quantile).with_strength(strength).with_intercept(intercept);
    settings.max_iterations = max_iterations.unwrap_or(settings.max_iterations);
    let model = run(py, usize::MAX, || settings.fit(&rows))?;
    Ok((parameters(py, &model.linear), outcome(model.stop)))
}
