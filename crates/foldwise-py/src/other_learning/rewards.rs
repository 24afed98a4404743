//! Bandits and policy iteration.

use foldwise_core::Limits;
use foldwise_core::reinforcement::{Exploration, LinearBandit, Lspi, Transitions};
use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use super::Outcome;
use crate::arrays::{Array1, Array2, Features, Floats, values};
use crate::structure::matrix;
use crate::work::{outcome, raise, run};

/// The factors of a bandit that knows nothing.
#[pyfunction]
pub fn new_bandit(py: Python<'_>, actions: usize, width: usize, penalty: f64, intercept: bool) -> PyResult<Array1<'_>> {
    Ok(PyArray1::from_slice(py, LinearBandit::new(actions, width, penalty, intercept).map_err(raise)?.factors()))
}

/// An action for each context: by Thompson sampling if there is a `seed`, and otherwise by upper confidence bound.
#[pyfunction]
pub fn bandit_choose<'py>(
    py: Python<'py>,
    x: Features<'py>,
    factors: Floats<'py>,
    intercept: bool,
    exploration: f64,
    seed: Option<u64>,
) -> PyResult<Array1<'py, i64>> {
    let (contexts, factors) = (x.matrix()?, values(&factors)?);
    let exploration = if seed.is_some() { Exploration::Thompson } else { Exploration::UpperBound }(exploration);
    let actions = run(py, contexts.row_count() * factors.len(), || {
        LinearBandit::from_factors(factors, contexts.feature_count(), intercept)?.choose(
            contexts,
            exploration,
            seed.unwrap_or(0),
        )
    })?;
    Ok(PyArray1::from_iter(py, actions.into_iter().map(|action| action as i64)))
}

/// Takes rewards into `factors`.
#[pyfunction]
pub fn bandit_learn<'py>(
    py: Python<'py>,
    x: Features<'py>,
    mut factors: PyReadwriteArray1<'py, f64>,
    intercept: bool,
    actions: PyReadonlyArray1<'py, usize>,
    rewards: Floats<'py>,
) -> PyResult<()> {
    let (contexts, factors, actions, rewards) =
        (x.matrix()?, factors.as_slice_mut()?, values(&actions)?, values(&rewards)?);
    run(py, x.cells() * contexts.feature_count(), || {
        LinearBandit::from_factors(factors, contexts.feature_count(), intercept)?.learn(contexts, actions, rewards)
    })
}

/// A row of coefficients for each action, with any intercept last.
#[pyfunction]
pub fn bandit_coefficients<'py>(
    py: Python<'py>,
    factors: Floats<'py>,
    width: usize,
    intercept: bool,
) -> PyResult<Array2<'py>> {
    let bandit = LinearBandit::from_factors(values(&factors)?, width, intercept).map_err(raise)?;
    matrix(py, bandit.coefficients(), width + usize::from(intercept))
}

/// The settings of [`Lspi`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct LspiSettings {
    actions: usize,
    discount: f64,
    penalty: f64,
    steps: u32,
    tolerance: f64,
}

/// Each action's coefficients and intercept, and how the iteration ended.
#[pyfunction]
pub fn fit_lspi<'py>(
    py: Python<'py>,
    states: Features<'py>,
    actions: PyReadonlyArray1<'py, usize>,
    rewards: Floats<'py>,
    next_states: Features<'py>,
    ended: PyReadonlyArray1<'py, bool>,
    settings: LspiSettings,
) -> PyResult<(Array2<'py>, Array1<'py>, Outcome)> {
    let transitions = Transitions {
        states: states.matrix()?,
        actions: values(&actions)?,
        rewards: values(&rewards)?,
        next_states: next_states.matrix()?,
        ended: values(&ended)?,
    };
    let LspiSettings { actions, discount, penalty, steps, tolerance } = settings;
    let settings = Lspi::new(actions)
        .with_discount(discount)
        .with_penalty(penalty)
        .with_limits(Limits { max_iterations: steps, tolerance });
    let model = run(py, usize::MAX, || settings.fit(&transitions))?;
    let coefficients = matrix(py, model.values.coefficients, transitions.states.feature_count())?;
    Ok((coefficients, PyArray1::from_vec(py, model.values.intercepts), outcome(model.stop)))
}
