//! The forward and backward passes through the layers, for one tile of rows.

use super::embedding::Embedder;
use super::features::ScaledFeatures;
use super::layout::{LayerLayout, ParameterLayout};
use super::{Activation, NetworkParts};
use crate::kernels::network::{
    ActivationTile, AlignedBuffer, LINE_LENGTH, RightOperand, StoreMode, allocate_zeros, apply_identity,
    apply_logistic, apply_relu, apply_silu, apply_tanh, matmul,
};
use crate::kernels::{add_scaled_inline, dispatch};

/// A network's structure with the parameters to evaluate it at, which replace those in `network`.
#[derive(Clone, Copy)]
pub(super) struct NetworkView<'a> {
    pub network: &'a NetworkParts,
    pub layout: &'a ParameterLayout,
    pub parameters: &'a [f32],
}

/// Scratch space for up to [`ActivationTile::MAX_ROW_COUNT`] rows.
pub(super) struct Workspace {
    embedder: Embedder,
    /// The inputs of each layer, and then the outputs of the last.
    activations: Vec<ActivationTile>,
    /// The gradient by each of `activations` before its nonlinearity, or empty outside training. Between the passes, a
    /// hidden layer's tile holds the derivatives of its nonlinearity.
    deltas: Vec<ActivationTile>,
    /// One layer's outputs or deltas, row-major.
    transposed: AlignedBuffer,
}

impl Workspace {
    pub fn new(network: &NetworkParts, layout: &ParameterLayout, is_training: bool) -> Self {
        let unit_counts = layout.layers.iter().map(|layer| layer.dense_input_count).chain([network.output_count()]);
        let max_stride = layout.layers.iter().map(|layer| layer.stride).max().unwrap_or(0);
        let needs_transposed = is_training || network.sparse_feature_count > 0;
        Self {
            embedder: Embedder::new(network, layout),
            activations: unit_counts.clone().map(ActivationTile::with_bias_unit).collect(),
            deltas: if is_training { unit_counts.map(ActivationTile::new).collect() } else { Vec::new() },
            transposed: allocate_zeros(if needs_transposed { ActivationTile::MAX_ROW_COUNT * max_stride } else { 0 }),
        }
    }

    /// Writes the output-major raw predictions of `rows`, without offsets.
    pub fn run_forward(
        &mut self,
        view: NetworkView<'_>,
        features: &ScaledFeatures,
        rows: &[u32],
        raw_predictions: &mut [f64],
    ) {
        let NetworkView { network, layout, parameters } = view;
        let lane_count = rows.len().next_multiple_of(LINE_LENGTH);
        self.embedder.load_rows(network, features, rows);
        self.embedder.run_forward(network, layout, parameters, &mut self.activations[0], lane_count);
        let apply_activation = get_activation_kernel(network.activation);
        for (index, layer) in layout.layers.iter().enumerate() {
            let (inputs, outputs) = self.activations.split_at_mut(index + 1);
            let outputs = &mut outputs[0];
            let mut mode = StoreMode::Overwrite;
            if layer.sparse_input_count > 0 {
                multiply_sparse(layer, parameters, features, rows, &mut self.transposed[..lane_count * layer.stride]);
                outputs.load_rows(&self.transposed, layer.stride, lane_count);
                mode = StoreMode::Add;
            }
            let weights = layer.get_forward_weights(parameters);
            matmul(outputs.values_mut(), weights, inputs[index].as_right_operand(lane_count), mode);
            if index + 1 < layout.layers.len() {
                apply_activation(outputs, self.deltas.get_mut(index + 1), lane_count);
            }
        }
        let outputs = &self.activations[layout.layers.len()];
        let raw_predictions = raw_predictions.chunks_exact_mut(rows.len()).zip(&network.intercepts);
        dispatch!(|_| for (output, (raw_predictions, intercept)) in raw_predictions.enumerate() {
            for (raw_prediction, &value) in raw_predictions.iter_mut().zip(outputs.unit(output, rows.len())) {
                *raw_prediction = intercept + network.output_scale * f64::from(value);
            }
        })
    }

    /// The gradient by the last layer's outputs, for the caller to fill between the passes.
    pub fn output_deltas_mut(&mut self) -> &mut ActivationTile {
        self.deltas.last_mut().expect("a training workspace has deltas")
    }

    /// Backpropagates the output deltas of the last forward pass. `mode` applies to the dense layers' parts of
    /// `gradient`; the other parts are always added to.
    pub fn run_backward(
        &mut self,
        view: NetworkView<'_>,
        features: &ScaledFeatures,
        rows: &[u32],
        gradient: &mut [f32],
        mode: StoreMode,
    ) {
        let NetworkView { network, layout, parameters } = view;
        let lane_count = rows.len().next_multiple_of(LINE_LENGTH);
        let has_input_parameters = !layout.input_parameters().is_empty();
        for (index, layer) in layout.layers.iter().enumerate().rev() {
            let (input_deltas, output_deltas) = self.deltas.split_at_mut(index + 1);
            output_deltas[0].store_rows(&mut self.transposed, layer.stride, lane_count);
            let deltas =
                RightOperand { values: &self.transposed, column_count: layer.output_count, stride: layer.stride };
            let inputs = self.activations[index].as_left_operand(rows.len());
            matmul(&mut gradient[layer.dense_weights_and_biases()], inputs, deltas, mode);
            if layer.sparse_input_count > 0 {
                add_sparse_gradient(layer, &self.transposed, features, rows, gradient);
            }
            if index > 0 || has_input_parameters {
                let weights = layer.get_backward_weights(parameters);
                let mode = if index > 0 { StoreMode::Multiply } else { StoreMode::Overwrite };
                matmul(input_deltas[index].values_mut(), weights, output_deltas[0].as_right_operand(lane_count), mode);
            }
        }
        if has_input_parameters {
            self.embedder.run_backward(network, layout, parameters, &mut self.deltas[0], gradient, lane_count);
        }
    }
}

pub(super) fn get_activation_kernel(
    activation: Activation,
) -> fn(&mut ActivationTile, Option<&mut ActivationTile>, usize) {
    match activation {
        Activation::Identity => apply_identity,
        Activation::Logistic => apply_logistic,
        Activation::Tanh => apply_tanh,
        Activation::Relu => apply_relu,
        Activation::Silu => apply_silu,
    }
}

/// Writes the row-major product of the sparse features and their weights.
fn multiply_sparse(
    layer: &LayerLayout,
    parameters: &[f32],
    features: &ScaledFeatures,
    rows: &[u32],
    products: &mut [f32],
) {
    let weights = &parameters[layer.sparse_weights()];
    products.fill(0.0);
    dispatch!(|_| for (products, &row) in products.chunks_exact_mut(layer.stride).zip(rows) {
        for entry in features.sparse_row(row as usize) {
            add_scaled_inline(products, entry.value, &weights[entry.index as usize * layer.stride..][..layer.stride]);
        }
    })
}

/// Adds the gradient of the sparse features' weights, given the layer's row-major `deltas`.
fn add_sparse_gradient(
    layer: &LayerLayout,
    deltas: &[f32],
    features: &ScaledFeatures,
    rows: &[u32],
    gradient: &mut [f32],
) {
    let gradient = &mut gradient[layer.sparse_weights()];
    dispatch!(|_| for (deltas, &row) in deltas.chunks_exact(layer.stride).zip(rows) {
        for entry in features.sparse_row(row as usize) {
            let sums = &mut gradient[entry.index as usize * layer.stride..][..layer.output_count];
            add_scaled_inline(sums, entry.value, deltas);
        }
    })
}
