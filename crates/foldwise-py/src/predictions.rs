//! What a fitted linear model predicts, and how well.

use foldwise_core::supervised::glm::GlmModel;
use pyo3::prelude::*;

use crate::arrays::{Array2, Features, Floats, filled};
use crate::linear::{Family, Training, to_linear};
use crate::work::run_shared;

/// `coef_` and `intercept_`.
type Model<'py> = (Floats<'py>, Floats<'py>);

fn to_glm_model(model: &Model<'_>, family: Family) -> PyResult<GlmModel> {
    let linear = to_linear(&model.0, &model.1)?;
    Ok(GlmModel::new(family.to_objective(linear.output_count())?, linear))
}

/// Each row's expected targets, or the probability of each class.
#[pyfunction]
pub fn linear_means<'py>(
    py: Python<'py>,
    x: Features<'py>,
    model: Model<'py>,
    family: Family,
) -> PyResult<Array2<'py>> {
    let model = to_glm_model(&model, family)?;
    let operation_count = x.cells() * model.linear.output_count();
    let x = x.matrix()?;
    filled(py, [x.row_count(), model.prediction_count()], operation_count, |means| model.predict_into(x, means))
}

/// A column with the index of each row's most probable class.
#[pyfunction]
pub fn linear_classes<'py>(py: Python<'py>, x: Features<'py>, model: Model<'py>) -> PyResult<Array2<'py, i64>> {
    let model = to_glm_model(&model, Family::Named("logistic".into()))?;
    let operation_count = x.cells() * model.linear.output_count();
    let x = x.matrix()?;
    filled(py, [x.row_count(), 1], operation_count, |classes| model.classify_into(x, classes))
}

/// The model's mean loss or, if `explained`, the fraction of the best constant's loss that it removes.
#[pyfunction]
pub fn linear_score(
    py: Python<'_>,
    data: Training<'_>,
    model: Model<'_>,
    family: Family,
    explained: bool,
) -> PyResult<f64> {
    let rows = data.rows()?.block();
    let model = to_glm_model(&model, family)?;
    let operation_count = rows.row_count() * rows.shape().cells_per_row() * model.linear.output_count();
    run_shared(py, operation_count, || {
        if explained { model.compute_explained_fraction(rows) } else { model.compute_mean_loss(rows) }
    })
}
