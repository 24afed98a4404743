//! Kernel densities.

use foldwise_core::random::generator;
use foldwise_core::unsupervised::{Accuracy, Bandwidth, KernelDensity, KernelDensityModel};
use numpy::PyArray1;
use pyo3::prelude::*;

use super::{matrix, named};
use crate::arrays::{Array1, Array2, Features, Floats, filled, values};
use crate::work::run;

/// `bandwidth`, once Python has checked it.
#[derive(FromPyObject)]
pub enum Breadth {
    Fixed(f64),
    Rule(String),
}

/// A fitted density. It lives on this side so that scoring a few rows need not copy all its points.
#[pyclass(frozen, module = "foldwise._native")]
pub struct DensityTree(KernelDensityModel);

#[pymethods]
impl DensityTree {
    /// A density from what [`Self::parts`] gave.
    #[new]
    fn new(kernel: &str, bandwidth: f64, points: Floats<'_>, weights: Floats<'_>) -> PyResult<Self> {
        let (points, weights) = (values(&points)?.to_vec(), values(&weights)?.to_vec());
        Ok(Self(KernelDensityModel::new(named("kernel", kernel)?, bandwidth, points, weights)))
    }

    #[staticmethod]
    fn fit(
        py: Python<'_>,
        x: Features<'_>,
        weights: Option<Floats<'_>>,
        kernel: &str,
        breadth: Breadth,
    ) -> PyResult<Self> {
        let bandwidth = match breadth {
            Breadth::Fixed(bandwidth) => Bandwidth::Fixed(bandwidth),
            Breadth::Rule(rule) if rule == "scott" => Bandwidth::Scott,
            Breadth::Rule(rule) if rule == "silverman" => Bandwidth::Silverman,
            Breadth::Rule(_) => Bandwidth::CrossValidated,
        };
        let (settings, rows) =
            (KernelDensity::new(named("kernel", kernel)?, bandwidth), x.rows(None, weights.as_ref())?);
        run(py, 50 * x.cells(), || settings.fit(&rows)).map(Self)
    }

    #[getter]
    fn bandwidth(&self) -> f64 {
        self.0.bandwidth
    }

    /// The points and their weights.
    fn parts<'py>(&self, py: Python<'py>) -> PyResult<(Array2<'py>, Array1<'py>)> {
        Ok((matrix(py, self.0.points().to_vec(), self.0.width())?, PyArray1::from_slice(py, self.0.weights())))
    }

    /// A column of log densities.
    fn score<'py>(&self, py: Python<'py>, x: Features<'py>, relative: f64, absolute: f64) -> PyResult<Array2<'py>> {
        let (rows, accuracy) = (x.matrix()?, Accuracy { relative, absolute });
        let operations = x.cells().saturating_mul(self.0.weights().len());
        filled(py, [rows.row_count(), 1], operations, |logs| self.0.log_densities_into(rows, accuracy, logs))
    }

    fn draw<'py>(&self, py: Python<'py>, count: usize, seed: u64) -> PyResult<Array2<'py>> {
        filled(py, [count, self.0.width()], count.saturating_mul(10 * self.0.width()), |rows| {
            self.0.draw(rows, &mut generator(seed))
        })
    }
}
