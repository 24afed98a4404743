//! A network as scikit-learn's `coefs_` and `intercepts_`.
//!
//! The engine centres features and targets that are too far from 0 for `f32`. `intercepts_` includes those centres in
//! `f64`, so that the two attributes alone define the predictions, and converting back removes them again.

use foldwise_core::rows::Matrix;
use foldwise_core::supervised::network::{DenseLayer, FeatureEncoder, NetworkModel, NetworkParts, NumericEncoder};
use numpy::{PyArray1, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::settings::Architecture;
use crate::arrays::{Array1, Array2, Floats, values};
use crate::work::raise;

/// The fitted attributes, as a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Coefficients<'py> {
    coefs: Vec<Floats<'py>>,
    intercepts: Vec<Floats<'py>>,
    /// Those of the first features; the others are 0.
    feature_centers: Vec<f64>,
    /// Those of the first outputs; the others are 0.
    target_centers: Vec<f64>,
}

/// The counterpart of [`Coefficients`] that is returned to Python.
#[derive(IntoPyObject)]
pub struct ExportedCoefficients<'py> {
    coefs: Vec<Array2<'py>>,
    intercepts: Vec<Array1<'py>>,
    feature_centers: Vec<f64>,
    target_centers: Vec<f64>,
}

/// Adds `sign` times the centres' contribution to each layer's biases: 1 moves them in, and -1 out.
fn shift_biases(
    biases: &mut [Vec<f64>],
    first_weights: &[f32],
    feature_centers: &[f64],
    target_centers: &[f64],
    sign: f64,
) {
    if let Some(first_biases) = biases.first_mut() {
        for (weights, center) in first_weights.chunks_exact(first_biases.len().max(1)).zip(feature_centers) {
            for (bias, &weight) in first_biases.iter_mut().zip(weights) {
                *bias -= sign * center * f64::from(weight);
            }
        }
    }
    for (bias, center) in biases.last_mut().into_iter().flatten().zip(target_centers) {
        *bias += sign * center;
    }
}

fn convert_to_f32(values: &[f64]) -> Vec<f32> {
    values.iter().map(|&value| value as f32).collect()
}

fn convert_to_f64(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

impl Coefficients<'_> {
    /// The model, with as many dense features as `x` has, unless more are centred.
    pub fn to_model(&self, architecture: &Architecture, x: Matrix<'_>) -> PyResult<NetworkModel> {
        let is_matching =
            |(coefs, intercepts): (&Floats<'_>, &Floats<'_>)| coefs.shape().get(1..) == Some(intercepts.shape());
        if self.coefs.len() != self.intercepts.len() || !self.coefs.iter().zip(&self.intercepts).all(is_matching) {
            return Err(PyValueError::new_err("intercepts_ must have one value per column of each matrix in coefs_"));
        }
        let weights: Vec<_> =
            self.coefs.iter().map(|array| values(array).map(convert_to_f32)).collect::<PyResult<_>>()?;
        let mut biases: Vec<_> =
            self.intercepts.iter().map(|array| values(array).map(Vec::from)).collect::<PyResult<_>>()?;
        let first_weights = weights.first().map_or_default(Vec::as_slice);
        shift_biases(&mut biases, first_weights, &self.feature_centers, &self.target_centers, -1.0);

        let mut feature_centers = self.feature_centers.clone();
        feature_centers.resize(feature_centers.len().max(x.dense_count()), 0.0);
        let mut intercepts = self.target_centers.clone();
        intercepts.resize(biases.last().map_or(0, Vec::len), 0.0);
        let create_layer = |(weights, biases): (_, Vec<f64>)| DenseLayer { weights, biases: convert_to_f32(&biases) };
        let network = NetworkParts {
            objective: architecture.parse_objective()?,
            sparse_feature_count: x.feature_count().saturating_sub(feature_centers.len()),
            encoders: feature_centers
                .into_iter()
                .map(NumericEncoder::from_center)
                .map(FeatureEncoder::Numeric)
                .collect(),
            layers: weights.into_iter().zip(biases).map(create_layer).collect(),
            activation: architecture.parse_activation()?,
            output_scale: 1.0,
            intercepts,
        };
        network.try_into().map_err(raise)
    }
}

/// Converts a network whose encoders only centre their features.
pub fn export_coefficients<'py>(py: Python<'py>, network: &NetworkParts) -> PyResult<ExportedCoefficients<'py>> {
    let get_center = |encoder: &FeatureEncoder| match encoder {
        FeatureEncoder::Numeric(encoder) => encoder.center,
        FeatureEncoder::Categorical(_) => 0.0,
    };
    let mut feature_centers: Vec<f64> = network.encoders.iter().map(get_center).collect();
    feature_centers.truncate(feature_centers.iter().rposition(|&center| center != 0.0).map_or(0, |index| index + 1));
    let mut biases: Vec<_> = network.layers.iter().map(|layer| convert_to_f64(&layer.biases)).collect();
    shift_biases(&mut biases, &network.layers[0].weights, &feature_centers, &network.intercepts, 1.0);
    let export_weights = |layer: &DenseLayer| {
        PyArray1::from_vec(py, convert_to_f64(&layer.weights)).reshape([layer.input_count(), layer.output_count()])
    };
    Ok(ExportedCoefficients {
        coefs: network.layers.iter().map(export_weights).collect::<PyResult<_>>()?,
        intercepts: biases.into_iter().map(|biases| PyArray1::from_vec(py, biases)).collect(),
        feature_centers,
        target_centers: network.intercepts.clone(),
    })
}
