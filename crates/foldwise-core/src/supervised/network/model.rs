//! A fitted network as plain, validated data.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize, Serializer};

use super::FeatureEncoder;
use super::layout::ParameterLayout;
use super::propagation::NetworkView;
use crate::kernels::all_finite;
use crate::kernels::network::AlignedBuffer;
use crate::loss::Objective;
use crate::{Error, Result};

/// The nonlinearity of the hidden layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    /// `x`.
    Identity,
    /// `1 / (1 + exp(-x))`.
    Logistic,
    /// `tanh(x)`.
    Tanh,
    /// `max(x, 0)`.
    Relu,
    /// `x / (1 + exp(-x))`.
    Silu,
}

/// A fully connected layer: `outputs = inputs * weights + biases`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DenseLayer {
    /// Row-major, with one row per input and one column per output.
    pub weights: Vec<f32>,
    /// One per output.
    pub biases: Vec<f32>,
}

impl DenseLayer {
    /// The number of inputs.
    pub fn input_count(&self) -> usize {
        self.weights.len() / self.output_count().max(1)
    }

    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        self.biases.len()
    }
}

/// The contents of a [`NetworkModel`]. The input gates of training are multiplied into the first layer's weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NetworkParts {
    /// The loss, and the link of the raw predictions.
    pub objective: Objective,
    /// One for each of the first features. Their inputs come first in the first layer.
    pub encoders: Vec<FeatureEncoder>,
    /// The number of remaining features, each of which is one input as it is. They were sparse in training.
    pub sparse_feature_count: usize,
    /// The hidden layers, and then the output layer.
    pub layers: Vec<DenseLayer>,
    /// Applied after every layer but the last.
    pub activation: Activation,
    /// Multiplies the last layer's outputs in `f64`.
    pub output_scale: f64,
    /// One per output, added in `f64` after `output_scale`.
    pub intercepts: Vec<f64>,
}

impl NetworkParts {
    /// The number of features of a row.
    pub fn feature_count(&self) -> usize {
        self.encoders.len() + self.sparse_feature_count
    }

    /// The number of raw predictions of a row.
    pub fn output_count(&self) -> usize {
        self.intercepts.len()
    }

    /// The number of targets of a row.
    pub(super) fn target_count(&self) -> usize {
        self.output_count() / self.objective.output_count()
    }

    /// The number of the first layer's inputs that come from encoders.
    pub(super) fn dense_input_count(&self) -> usize {
        self.encoders.iter().map(FeatureEncoder::input_count).sum()
    }

    pub(super) fn iter_parameter_slices(&self) -> impl Iterator<Item = &[f32]> {
        let layers = self.layers.iter().flat_map(|layer| [&layer.weights[..], &layer.biases]);
        self.encoders.iter().map(FeatureEncoder::parameters).chain(layers)
    }

    /// All trained parameters: each encoder's cosines or vectors, and then each layer's weights and biases.
    pub fn flatten_parameters(&self) -> Vec<f32> {
        self.iter_parameter_slices().collect::<Vec<_>>().concat()
    }

    /// The inverse of [`Self::flatten_parameters`]. Fails if `parameters` has another length.
    pub fn assign_parameters(&mut self, mut parameters: &[f32]) -> Result<()> {
        check_length("parameters", parameters.len(), self.iter_parameter_slices().map(<[f32]>::len).sum())?;
        let layers = self.layers.iter_mut().flat_map(|layer| [&mut layer.weights[..], &mut layer.biases]);
        for slice in self.encoders.iter_mut().map(FeatureEncoder::parameters_mut).chain(layers) {
            slice.copy_from_slice(&parameters[..slice.len()]);
            parameters = &parameters[slice.len()..];
        }
        Ok(())
    }

    fn find_defect(&self) -> Option<String> {
        for (index, encoder) in self.encoders.iter().enumerate() {
            if let Some(defect) = encoder.find_defect() {
                return Some(format!("in `encoders[{index}]`, {defect}"));
            }
        }
        let mut unit_count = self.dense_input_count().saturating_add(self.sparse_feature_count);
        if self.layers.is_empty() || unit_count == 0 {
            return Some("expected at least one feature and one element of `layers`".into());
        }
        for (index, layer) in self.layers.iter().enumerate() {
            let weight_count = layer.weights.len();
            let bias_count = layer.biases.len();
            if bias_count == 0 || unit_count.checked_mul(bias_count) != Some(weight_count) {
                return Some(format!(
                    "`layers[{index}]` has {weight_count} weights, but {unit_count} inputs and {bias_count} biases"
                ));
            }
            unit_count = bias_count;
        }
        let intercept_count = self.intercepts.len();
        let expected_count = self.objective.output_count();
        if intercept_count != unit_count || (expected_count > 1 && unit_count != expected_count) {
            return Some(format!(
                "the last layer has {unit_count} outputs and `intercepts` has {intercept_count}, for an objective with \
                 {expected_count} per target"
            ));
        }
        let is_finite = self.output_scale.is_finite()
            && all_finite(&self.intercepts)
            && self.iter_parameter_slices().all(all_finite);
        (!is_finite).then(|| "a parameter is NaN or infinite".into())
    }
}

/// Fails unless the vector `name` has `expected_length`.
pub(super) fn check_length(name: &str, length: usize, expected_length: usize) -> Result<()> {
    if length == expected_length {
        return Ok(());
    }
    Err(Error::Shape(format!("`{name}` has length {length}; expected {expected_length}")))
}

/// A fitted network whose parts are consistent and finite. It serialises as its [`NetworkParts`], and deserialising
/// validates them.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "NetworkParts")]
pub struct NetworkModel {
    parts: NetworkParts,
    /// Built on first use, since padding costs more than predicting a few rows.
    padded: OnceLock<(ParameterLayout, AlignedBuffer)>,
}

impl PartialEq for NetworkModel {
    fn eq(&self, other: &Self) -> bool {
        self.parts == other.parts
    }
}

impl TryFrom<NetworkParts> for NetworkModel {
    type Error = Error;

    fn try_from(parts: NetworkParts) -> Result<Self> {
        parts.objective.validate()?;
        match parts.find_defect() {
            Some(defect) => Err(Error::Shape(format!("invalid network: {defect}"))),
            None => Ok(Self { parts, padded: OnceLock::new() }),
        }
    }
}

impl Serialize for NetworkModel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parts.serialize(serializer)
    }
}

impl NetworkModel {
    /// The encoders, layers and output transform.
    pub fn parts(&self) -> &NetworkParts {
        &self.parts
    }

    /// The network with its parameters in the form that the kernels read.
    pub(super) fn get_view(&self) -> NetworkView<'_> {
        let (layout, parameters) = self.padded.get_or_init(|| {
            let layout = ParameterLayout::new(&self.parts, false);
            let parameters = layout.pad(&self.parts.flatten_parameters());
            (layout, parameters)
        });
        NetworkView { network: &self.parts, layout, parameters }
    }

    /// The parts, to modify and to validate again with `try_from`.
    pub fn into_parts(self) -> NetworkParts {
        self.parts
    }
}
