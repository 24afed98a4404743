//! The forward and backward passes between the scaled dense features and the first layer's inputs.

use super::features::ScaledFeatures;
use super::layout::ParameterLayout;
use super::{FeatureEncoder, MissingValuePolicy, NetworkParts, PERIODIC_OUTPUT_COUNT};
use crate::kernels::dispatch;
use crate::kernels::network::{
    ActivationTile, AlignedBuffer, LINE_LENGTH, add_periodic_gradient, allocate_zeros, compute_stride, embed_periodic,
};

/// Scratch space for one tile of rows.
pub(super) struct Embedder {
    /// The gathered rows, row-major.
    gathered: AlignedBuffer,
    /// The same, feature by feature. After the forward pass, a missing number is 0.
    features: ActivationTile,
    /// The inputs before their gates.
    ungated: ActivationTile,
}

impl Embedder {
    pub fn new(network: &NetworkParts, layout: &ParameterLayout) -> Self {
        let feature_count = network.encoders.len();
        Self {
            gathered: allocate_zeros(ActivationTile::MAX_ROW_COUNT * compute_stride(feature_count)),
            features: ActivationTile::new(feature_count),
            ungated: ActivationTile::new(layout.gates.len()),
        }
    }

    /// Gathers `rows`, and pads them with rows of zeros to whole vectors.
    pub fn load_rows(&mut self, network: &NetworkParts, features: &ScaledFeatures, rows: &[u32]) {
        let stride = compute_stride(network.encoders.len());
        let lane_count = rows.len().next_multiple_of(LINE_LENGTH);
        for (target, &row) in self.gathered.chunks_exact_mut(stride).zip(rows) {
            let values = features.dense_row(row as usize);
            target[..values.len()].copy_from_slice(values);
        }
        self.gathered[rows.len() * stride..lane_count * stride].fill(0.0);
        self.features.load_rows(&self.gathered, stride, lane_count);
    }

    /// Writes the inputs of the loaded rows to `inputs`.
    pub fn run_forward(
        &mut self,
        network: &NetworkParts,
        layout: &ParameterLayout,
        parameters: &[f32],
        inputs: &mut ActivationTile,
        lane_count: usize,
    ) {
        let embedded = if layout.gates.is_empty() { &mut *inputs } else { &mut self.ungated };
        let mut unit = 0;
        for (index, (encoder, range)) in network.encoders.iter().zip(&layout.encoders).enumerate() {
            let values = self.features.unit_mut(index, lane_count);
            let parameters = &parameters[range.clone()];
            let end_unit = unit + encoder.input_count();
            match encoder {
                FeatureEncoder::Numeric(encoder) => {
                    if encoder.missing_values == MissingValuePolicy::Indicate {
                        dispatch!(|_| for (flag, value) in
                            embedded.unit_mut(end_unit - 1, lane_count).iter_mut().zip(&*values)
                        {
                            *flag = if value.is_nan() { 1.0 } else { 0.0 };
                        });
                    }
                    dispatch!(
                        |_| for (input, value) in embedded.unit_mut(unit, lane_count).iter_mut().zip(&mut *values) {
                            *value = if value.is_nan() { 0.0 } else { *value };
                            *input = *value;
                        }
                    );
                    if !parameters.is_empty() {
                        let outputs = embedded.units_mut(unit + 1..unit + 1 + PERIODIC_OUTPUT_COUNT);
                        embed_periodic(bytemuck::cast_slice(parameters), values, outputs);
                    }
                }
                FeatureEncoder::Categorical(encoder) => {
                    for component in 0..encoder.dimension {
                        for (input, &level) in embedded.unit_mut(unit + component, lane_count).iter_mut().zip(&*values)
                        {
                            let index = level as u32 as usize * encoder.dimension + component;
                            *input = parameters.get(index).copied().unwrap_or(0.0);
                        }
                    }
                }
            }
            unit = end_unit;
        }
        inputs.apply_gates(&self.ungated, &parameters[layout.gates.clone()], lane_count);
    }

    /// Adds the gradients of the gates and encoders to `gradient`, given the gradients `deltas` by the inputs.
    pub fn run_backward(
        &self,
        network: &NetworkParts,
        layout: &ParameterLayout,
        parameters: &[f32],
        deltas: &mut ActivationTile,
        gradient: &mut [f32],
        lane_count: usize,
    ) {
        let gates = layout.gates.clone();
        deltas.backpropagate_gates(&self.ungated, &parameters[gates.clone()], &mut gradient[gates], lane_count);
        let mut unit = 0;
        for (index, (encoder, range)) in network.encoders.iter().zip(&layout.encoders).enumerate() {
            let values = self.features.unit(index, lane_count);
            let gradient = &mut gradient[range.clone()];
            match encoder {
                FeatureEncoder::Numeric(_) if range.is_empty() => {}
                FeatureEncoder::Numeric(_) => add_periodic_gradient(
                    bytemuck::cast_slice(&parameters[range.clone()]),
                    values,
                    deltas.units(unit + 1..unit + 1 + PERIODIC_OUTPUT_COUNT),
                    bytemuck::cast_slice_mut(gradient),
                ),
                FeatureEncoder::Categorical(encoder) => {
                    let deltas = deltas.units(unit..unit + encoder.dimension);
                    for (lane, &level) in values.iter().enumerate() {
                        let start = level as u32 as usize * encoder.dimension;
                        let Some(sums) = gradient.get_mut(start..start + encoder.dimension) else { continue };
                        for (component, sum) in sums.iter_mut().enumerate() {
                            *sum += deltas[component * ActivationTile::STRIDE + lane];
                        }
                    }
                }
            }
            unit += encoder.input_count();
        }
    }
}
