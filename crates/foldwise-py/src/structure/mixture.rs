//! Gaussian mixtures.

use foldwise_core::random::generator;
use foldwise_core::unsupervised::{Covariance, GaussianMixture, Guess, Mixture};
use numpy::PyArray1;
use pyo3::prelude::*;

use super::named;
use crate::arrays::{Array1, Array2, Features, Floats, filled, values};
use crate::work::{outcome, raise, run};

/// The settings of [`GaussianMixture`], as a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings<'py> {
    components: usize,
    form: String,
    floor: f64,
    first_shares: String,
    weights: Option<Floats<'py>>,
    means: Option<Floats<'py>>,
    precisions: Option<Floats<'py>>,
    runs: usize,
    steps: u32,
    tolerance: Option<f64>,
    seed: u64,
}

/// A mixture's form, weights, means and covariances.
#[derive(FromPyObject)]
pub struct Parts<'py>(String, Floats<'py>, Floats<'py>, Floats<'py>);

impl Parts<'_> {
    fn mixture(&self) -> PyResult<Mixture> {
        let [weights, means, covariances] = [&self.1, &self.2, &self.3].map(|part| values(part).map(<[f64]>::to_vec));
        Ok(Mixture {
            form: named("covariance_type", &self.0)?,
            weights: weights?,
            means: means?,
            covariances: covariances?,
        })
    }
}

/// Flat arrays of the weights, means, covariances, precisions, their Cholesky factors and the lower bounds;
/// and how the steps ended.
type Fitted<'py> = ([Array1<'py>; 6], (u32, Option<f64>));

/// Fits a mixture.
#[pyfunction]
pub fn fit_mixture<'py>(py: Python<'py>, x: Features<'py>, settings: Settings<'py>) -> PyResult<Fitted<'py>> {
    let Settings { components, floor, runs, steps, tolerance, seed, .. } = settings;
    let form: Covariance = named("covariance_type", &settings.form)?;
    let first_shares = named("init_params", &settings.first_shares)?;
    let copy = |part: &Option<Floats<'py>>| part.as_ref().map(|part| values(part).map(<[f64]>::to_vec)).transpose();
    let rows = x.rows(None, None)?;
    let width = rows.block().x.feature_count();
    let covariances =
        copy(&settings.precisions)?.map(|precisions| form.invert(&precisions, width)).transpose().map_err(raise)?;
    let guess = Guess { weights: copy(&settings.weights)?, means: copy(&settings.means)?, covariances };
    let settings = GaussianMixture::new(components)
        .with_form(form)
        .with_floor(floor)
        .with_first_shares(first_shares)
        .with_guess(guess)
        .with_runs(runs)
        .with_steps(steps)
        .with_tolerance(tolerance)
        .with_seed(seed);
    let model = run(py, x.cells().saturating_mul(100 * runs), || settings.fit(&rows))?;
    let Mixture { weights, means, covariances, .. } = model.mixture;
    let precisions = form.invert(&covariances, width).map_err(raise)?;
    let factors = form.inverse_factors(&covariances, width).map_err(raise)?;
    let parts = [weights, means, covariances, precisions, factors, model.history];
    Ok((parts.map(|part| PyArray1::from_vec(py, part)), outcome(model.stop)))
}

/// A column of log densities or, with `shares`, each row's probability of every component.
#[pyfunction]
pub fn score_mixture<'py>(py: Python<'py>, x: Features<'py>, parts: Parts<'py>, shares: bool) -> PyResult<Array2<'py>> {
    let (mixture, rows) = (parts.mixture()?, x.matrix()?);
    let shape = [rows.row_count(), if shares { mixture.components() } else { 1 }];
    filled(py, shape, x.cells() * mixture.components(), |into| match shares {
        true => mixture.whitened()?.probabilities_into(rows, into),
        false => mixture.whitened()?.log_densities_into(rows, into),
    })
}

/// A column with each row's most probable component.
#[pyfunction]
pub fn likeliest_components<'py>(py: Python<'py>, x: Features<'py>, parts: Parts<'py>) -> PyResult<Array2<'py, u32>> {
    let (mixture, rows) = (parts.mixture()?, x.matrix()?);
    filled(py, [rows.row_count(), 1], x.cells() * mixture.components(), |into| {
        mixture.whitened()?.predict_into(rows, into)
    })
}

/// Draws, and each one's component.
#[pyfunction]
pub fn draw_from_mixture<'py>(
    py: Python<'py>,
    parts: Parts<'py>,
    count: usize,
    seed: u64,
) -> PyResult<(Array2<'py>, Array1<'py, u32>)> {
    let (mixture, mut labels) = (parts.mixture()?, Vec::new());
    let rows = filled(py, [count, mixture.width()], count.saturating_mul(10 * mixture.width()), |into| {
        mixture.draw(into, &mut generator(seed)).map(|drawn| labels = drawn)
    })?;
    Ok((rows, PyArray1::from_vec(py, labels)))
}

/// The number of a mixture's free parameters.
#[pyfunction]
pub fn mixture_parameters(parts: Parts<'_>) -> PyResult<usize> {
    Ok(parts.mixture()?.parameters())
}
