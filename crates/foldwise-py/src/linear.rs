//! Linear models: least squares, the elastic net, generalised linear models, and their statistics.

use std::collections::HashMap;

use foldwise_core::Limits;
use foldwise_core::rows::Split;
use foldwise_core::rows::{Memory, Rows};
use foldwise_core::supervised::glm::{Glm, Problem};
use foldwise_core::supervised::{self, ElasticNet, Fitting, Inference, LassoRows, LeastSquares, Linear};
use numpy::ndarray::{Array, Array2 as Grid};
use numpy::{IntoPyArray, PyArray1, PyArray3, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Array1, Array2, Features, Floats, filled, values};
use crate::work::{outcome, raise, run};
use foldwise_core::loss::{Link, Loss, Objective};

/// The steps that a fit took, and its gap unless it converged.
pub type Outcome = (u32, Option<f64>);
/// The folds to fit on, and those to score on.
type Folds = (Vec<u16>, Vec<u16>);
/// Each output's intercept, in a column after its coefficients.
pub type Parameters<'py> = Array2<'py>;

/// `_linear_base.Training`: the rows to fit.
#[derive(FromPyObject)]
pub struct Training<'py> {
    x: Features<'py>,
    y: Floats<'py>,
    weights: Option<Floats<'py>>,
    folds: Option<PyReadonlyArray1<'py, u16>>,
}

impl Training<'_> {
    pub fn rows(&self) -> PyResult<Memory<'_>> {
        let rows = self.x.rows(Some(&self.y), self.weights.as_ref())?;
        self.folds.as_ref().map_or(Ok(rows), |folds| rows.with_folds(values(folds)?).map_err(raise))
    }

    /// About the cost of `fits` fits.
    fn operations(&self, fits: usize) -> usize {
        self.x.cells().saturating_mul(self.x.width() * fits)
    }

    fn least_squares(&self, intercept: bool, ridge: f64) -> LeastSquares {
        let precision = if matches!(self.x, Features::F32(_)) { f32::EPSILON.into() } else { f64::EPSILON };
        LeastSquares::default().with_intercept(intercept).with_ridge(ridge).with_precision(precision)
    }
}

fn to_splits(splits: Vec<Folds>) -> Vec<Split> {
    splits.into_iter().map(|(train, held_out)| Split { train, held_out }).collect()
}

pub fn to_linear(coefficients: &Floats<'_>, intercepts: &Floats<'_>) -> PyResult<Linear> {
    if intercepts.is_empty() || !coefficients.len().is_multiple_of(intercepts.len()) {
        return Err(PyValueError::new_err("coef_ must have a row for each value of intercept_"));
    }
    Ok(Linear { coefficients: values(coefficients)?.to_vec(), intercepts: values(intercepts)?.to_vec() })
}

pub fn parameters<'py>(py: Python<'py>, linear: &Linear) -> Parameters<'py> {
    let cell = |(output, term): (usize, usize)| {
        *linear.output_coefficients(output).get(term).unwrap_or(&linear.intercepts[output])
    };
    Grid::from_shape_fn((linear.output_count(), linear.feature_count() + 1), cell).into_pyarray(py)
}

/// `_linear_base.Family`: a family's name, or a Tweedie power and whether the link is log.
#[derive(FromPyObject)]
pub enum Family {
    Named(String),
    Tweedie(f64, bool),
}

impl Family {
    /// `class_count` matters only for the logistic family.
    pub fn to_objective(&self, class_count: usize) -> PyResult<Objective> {
        match self {
            Self::Named(name) => match name.as_str() {
                "gaussian" => Ok(Loss::Squared.into()),
                "poisson" => Ok(Loss::Poisson.into()),
                "gamma" => Ok(Loss::Gamma.into()),
                "logistic" => Ok(Loss::from_class_count(class_count.max(2)).into()),
                _ => Err(PyValueError::new_err(format!("there is no family {name:?}"))),
            },
            &Self::Tweedie(power, has_log_link) => {
                let link = if has_log_link { Link::Log } else { Link::Identity };
                Objective::from_tweedie_power(power, link).map_err(raise)
            }
        }
    }
}

/// The parameters, the inverse factor if there is one, and how the fit ended.
#[pyfunction]
pub fn least_squares<'py>(
    py: Python<'py>,
    data: Training<'py>,
    intercept: bool,
    ridge: f64,
    limits: Option<(u32, f64)>,
) -> PyResult<(Parameters<'py>, Option<Array2<'py>>, Outcome)> {
    let (rows, mut settings) = (data.rows()?, data.least_squares(intercept, ridge));
    settings.limits = limits.map_or(settings.limits, |(steps, tolerance)| Limits { max_iterations: steps, tolerance });
    let model = run(py, data.operations(1), || settings.fit_in_memory(&rows))?;
    let factor = model
        .inverse_factor()
        .map(|factor| Grid::from_shape_fn((factor.ncols(), factor.nrows()), |(j, i)| factor[(i, j)]));
    Ok((parameters(py, model.linear()), factor.map(|factor| factor.into_pyarray(py)), outcome(model.stop())))
}

/// Ridge fits on some training rows, at each of the ridges given.
#[pyclass(frozen, module = "foldwise._native")]
pub struct RidgeFits {
    fits: supervised::RidgeFits,
    ridges: usize,
}

#[pymethods]
impl RidgeFits {
    #[new]
    fn new(py: Python<'_>, data: Training<'_>, intercept: bool, ridges: Vec<f64>) -> PyResult<Self> {
        let (rows, settings) = (data.rows()?, data.least_squares(intercept, 0.0));
        let fits = run(py, data.operations(1), || supervised::RidgeFits::of(&settings, &rows, &ridges))?;
        Ok(Self { fits, ridges: ridges.len() })
    }

    /// Each split's fits, and their mean R² on its held-out rows.
    #[staticmethod]
    fn of_splits(
        py: Python<'_>,
        data: Training<'_>,
        splits: Vec<Folds>,
        intercept: bool,
        ridges: Vec<f64>,
    ) -> PyResult<Vec<(Self, Vec<f64>)>> {
        let (rows, settings, splits) = (data.rows()?, data.least_squares(intercept, 0.0), to_splits(splits));
        let operations = data.operations(splits.len() * ridges.len());
        let found = run(py, operations, || supervised::RidgeFits::of_splits(&settings, &rows, &splits, &ridges))?;
        Ok(found.into_iter().map(|(fits, scores)| (Self { fits, ridges: ridges.len() }, scores)).collect())
    }

    /// The fit at the ridge with this index.
    fn parameters<'py>(&self, py: Python<'py>, index: usize) -> Parameters<'py> {
        parameters(py, &self.fits.linear(index))
    }

    /// The weighted sums of the fitted rows' squared leave-one-out errors, for each target and then each ridge.
    fn left_out_squares<'py>(&self, py: Python<'py>, data: Training<'py>) -> PyResult<Array1<'py>> {
        let rows = data.rows()?;
        Ok(run(py, data.operations(1), || self.fits.left_out_squares(&rows))?.into_pyarray(py))
    }

    /// The errors themselves, for rows that all have a positive weight.
    fn left_out_errors<'py>(&self, py: Python<'py>, data: Training<'py>) -> PyResult<Array2<'py>> {
        let rows = data.rows()?;
        let shape = [rows.shape().row_count, rows.shape().target_count * self.ridges];
        filled(py, shape, data.operations(1), |errors| self.fits.write_left_out(&rows, errors))
    }
}

/// Rows read once for any number of elastic net fits.
#[pyclass(frozen, module = "foldwise._native")]
pub struct ElasticNetRows {
    rows: LassoRows,
    settings: ElasticNet,
    whole: Split,
    width: usize,
    operations: usize,
}

#[pymethods]
impl ElasticNetRows {
    #[new]
    fn new(py: Python<'_>, data: Training<'_>, intercept: bool, positive: bool, limits: (u32, f64)) -> PyResult<Self> {
        let (rows, operations, (steps, tolerance)) = (data.rows()?, data.operations(1), limits);
        let folds = rows.block().folds.iter().max().map_or(1, |last| last + 1);
        Ok(Self {
            rows: run(py, operations, || LassoRows::of(&rows, folds, intercept))?,
            settings: ElasticNet::default()
                .with_l1_ratio(1.0)
                .with_intercept(intercept)
                .with_positive(positive)
                .with_limits(Limits { max_iterations: steps, tolerance }),
            whole: Split::train_on_all(folds),
            width: rows.shape().feature_count(),
            operations,
        })
    }

    /// The least lasso strength that uses no feature.
    fn largest_strength(&self, py: Python<'_>) -> PyResult<f64> {
        run(py, self.operations, || self.rows.largest_strength(self.settings.positive))
    }

    /// One target's fit on all the rows, its duality gap, and how it ended.
    fn fit<'py>(
        &self,
        py: Python<'py>,
        target: usize,
        strength: f64,
        l1_ratio: f64,
    ) -> PyResult<(Parameters<'py>, f64, Outcome)> {
        let (net, whole) = (self.settings.with_l1_ratio(l1_ratio), std::slice::from_ref(&self.whole));
        let point = &run(py, self.operations, || self.rows.paths(&net, target, whole, &[strength]))?[0][0];
        Ok((parameters(py, &point.to_model(self.width).linear), point.duality_gap, outcome(point.stop)))
    }

    /// The held-out mean squared error at each strength (rows) for each split (columns), and how the worst fit ended.
    fn errors<'py>(
        &self,
        py: Python<'py>,
        splits: Vec<Folds>,
        strengths: Vec<f64>,
        l1_ratio: f64,
    ) -> PyResult<(Array2<'py>, Outcome)> {
        let (net, splits) = (self.settings.with_l1_ratio(l1_ratio), to_splits(splits));
        let operations = self.operations.saturating_mul(splits.len() * strengths.len());
        let paths = run(py, operations, || self.rows.paths(&net, 0, &splits, &strengths))?;
        let errors = Grid::from_shape_fn((strengths.len(), splits.len()), |(i, split)| paths[split][i].held_out_error);
        let unsettled = paths.iter().flatten().find(|point| !point.stop.converged());
        Ok((errors.into_pyarray(py), unsettled.map_or((0, None), |point| outcome(point.stop))))
    }
}

/// Fits one model for each split and strength in `problems`, all from `start` if it is given. Returns their
/// parameters, their held-out mean losses, and how each ended.
#[pyfunction]
#[allow(clippy::too_many_arguments, reason = "each is a parameter of the estimator")]
pub fn generalised_linear<'py>(
    py: Python<'py>,
    data: Training<'py>,
    family: (Family, usize),
    problems: Vec<(Folds, f64)>,
    l1_ratio: f64,
    intercept: bool,
    limits: (u32, f64),
    start: Option<(Floats<'py>, Floats<'py>)>,
) -> PyResult<(Bound<'py, PyArray3<f64>>, Array1<'py>, Vec<Outcome>)> {
    let (rows, family, (steps, tolerance)) = (data.rows()?, family.0.to_objective(family.1)?, limits);
    let start = start.map(|(coefficients, intercepts)| to_linear(&coefficients, &intercepts)).transpose()?;
    let problem = |((train, held_out), strength)| Problem {
        split: Split { train, held_out },
        strength,
        warm_start: start.clone(),
    };
    let problems: Vec<Problem> = problems.into_iter().map(problem).collect();
    let settings = Glm::new(family)
        .with_l1_ratio(l1_ratio)
        .with_intercept(intercept)
        .with_limits(Limits { max_iterations: steps, tolerance });
    let solutions = run(py, usize::MAX, || settings.solve(&rows, &problems))?;
    let shape = (solutions.len(), family.output_count(), rows.shape().feature_count() + 1);
    let cell = |(index, output, term): (usize, usize, usize)| {
        let linear = &solutions[index].linear;
        *linear.output_coefficients(output).get(term).unwrap_or(&linear.intercepts[output])
    };
    Ok((
        Array::from_shape_fn(shape, cell).into_pyarray(py),
        PyArray1::from_iter(py, solutions.iter().map(|solution| solution.held_out.mean())),
        solutions.iter().map(|solution| outcome(solution.stop)).collect(),
    ))
}

/// For each output's intercept and coefficients, a row with the standard error, the interval's ends and the p-value
/// (NaN for none); and the figures of the whole fit by name.
#[pyfunction]
pub fn linear_inference<'py>(
    py: Python<'py>,
    data: Training<'py>,
    model: (Floats<'py>, Floats<'py>),
    family: Family,
    intercept: bool,
    penalty: (f64, bool),
    level: f64,
) -> PyResult<(Array2<'py>, HashMap<&'static str, f64>)> {
    let (rows, linear, (ridge, selected)) = (data.rows()?, to_linear(&model.0, &model.1)?, penalty);
    let objective = family.to_objective(linear.output_count())?;
    let settings = data.least_squares(intercept, ridge);
    let found = run(py, data.operations(1), || {
        Inference::of(&rows, &linear, Fitting { objective, settings, selected }, level)
    })?;
    let terms = Grid::from_shape_fn((found.terms.len(), 4), |(index, part)| {
        let (term, (low, high)) = (found.terms[index], found.terms[index].interval.unzip());
        [term.standard_error, low, high, term.p_value][part].unwrap_or(f64::NAN)
    });
    let figures = [
        ("log_likelihood", found.log_likelihood),
        ("degrees_of_freedom", found.degrees_of_freedom),
        ("deviance", found.deviance),
        ("dispersion", found.dispersion),
        ("aic", found.aic()),
        ("bic", found.bic()),
        ("gcv", found.gcv()),
    ];
    Ok((terms.into_pyarray(py), figures.into()))
}
