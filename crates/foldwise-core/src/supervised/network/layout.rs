//! The padded parameter vector that the kernels read, in which gradients and optimizer moments are also held.

use std::ops::Range;

use super::{FeatureEncoder, NetworkParts};
use crate::kernels::network::{AlignedBuffer, LINE_LENGTH, LeftOperand, allocate_zeros, compute_stride};

/// A layer's rows, [`Self::stride`] apart: one per dense input, the biases, and one per sparse input.
#[derive(Clone, Copy, Debug)]
pub(super) struct LayerLayout {
    offset: usize,
    pub dense_input_count: usize,
    pub sparse_input_count: usize,
    pub output_count: usize,
    pub stride: usize,
}

impl LayerLayout {
    fn locate_rows(&self, first_row: usize, row_count: usize) -> Range<usize> {
        self.offset + first_row * self.stride..self.offset + (first_row + row_count) * self.stride
    }

    pub fn dense_weights(&self) -> Range<usize> {
        self.locate_rows(0, self.dense_input_count)
    }

    pub fn biases(&self) -> Range<usize> {
        self.locate_rows(self.dense_input_count, 1)
    }

    pub fn dense_weights_and_biases(&self) -> Range<usize> {
        self.locate_rows(0, self.dense_input_count + 1)
    }

    /// The matrix that maps the dense inputs and the bias unit to the outputs.
    pub fn get_forward_weights<'a>(&self, parameters: &'a [f32]) -> LeftOperand<'a> {
        let weights = &parameters[self.dense_weights_and_biases()];
        LeftOperand::from_columns(weights, self.output_count, self.dense_input_count + 1, self.stride)
    }

    /// The matrix that maps gradients by the outputs to gradients by the dense inputs.
    pub fn get_backward_weights<'a>(&self, parameters: &'a [f32]) -> LeftOperand<'a> {
        LeftOperand::from_rows(
            &parameters[self.dense_weights()],
            self.dense_input_count,
            self.output_count,
            self.stride,
        )
    }

    pub fn sparse_weights(&self) -> Range<usize> {
        self.locate_rows(self.dense_input_count + 1, self.sparse_input_count)
    }
}

/// Parameters that the optimizer treats alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ParameterKind {
    Cosine,
    LevelVector,
    Gate,
    Weight,
    Bias,
}

/// A range of whole cache lines with one kind of parameter.
#[derive(Clone, Debug)]
pub(super) struct ParameterGroup {
    pub kind: ParameterKind,
    pub range: Range<usize>,
}

#[derive(Clone, Debug)]
pub(super) struct ParameterLayout {
    /// The parameters of each encoder.
    pub encoders: Vec<Range<usize>>,
    /// One gate per dense input, or none.
    pub gates: Range<usize>,
    pub layers: Vec<LayerLayout>,
    /// Consecutive ranges that cover the vector.
    pub groups: Vec<ParameterGroup>,
}

impl ParameterLayout {
    pub fn new(network: &NetworkParts, has_gates: bool) -> Self {
        let encoders = vec![0..0; network.encoders.len()];
        let mut layout = Self { encoders, gates: 0..0, layers: Vec::new(), groups: Vec::new() };
        for kind in [ParameterKind::Cosine, ParameterKind::LevelVector] {
            let mut end = layout.length();
            for (range, encoder) in layout.encoders.iter_mut().zip(&network.encoders) {
                if matches!(encoder, FeatureEncoder::Numeric(_)) == (kind == ParameterKind::Cosine) {
                    *range = end..end + encoder.parameters().len();
                    end = range.end;
                }
            }
            layout.append_group(kind, end);
        }
        let gate_count = if has_gates { network.dense_input_count() } else { 0 };
        layout.gates = layout.length()..layout.length() + gate_count;
        layout.append_group(ParameterKind::Gate, layout.gates.end);
        for (index, layer) in network.layers.iter().enumerate() {
            let sparse_input_count = if index == 0 { network.sparse_feature_count } else { 0 };
            let layer = LayerLayout {
                offset: layout.length(),
                dense_input_count: layer.input_count() - sparse_input_count,
                sparse_input_count,
                output_count: layer.output_count(),
                stride: compute_stride(layer.output_count()),
            };
            layout.append_group(ParameterKind::Weight, layer.dense_weights().end);
            layout.append_group(ParameterKind::Bias, layer.biases().end);
            layout.append_group(ParameterKind::Weight, layer.sparse_weights().end);
            layout.layers.push(layer);
        }
        layout
    }

    fn append_group(&mut self, kind: ParameterKind, end: usize) {
        self.groups.push(ParameterGroup { kind, range: self.length()..end.next_multiple_of(LINE_LENGTH) });
    }

    pub fn length(&self) -> usize {
        self.groups.last().map_or(0, |group| group.range.end)
    }

    /// The parameters before the first layer's: those of the encoders, and the gates.
    pub fn input_parameters(&self) -> Range<usize> {
        0..self.layers[0].offset
    }

    /// The unpadded ranges, in the order of [`NetworkParts::flatten_parameters`]. They exclude the gates.
    fn iter_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let rows = self.layers.iter().flat_map(|layer| {
            let starts = [layer.dense_weights(), layer.sparse_weights(), layer.biases()];
            starts
                .into_iter()
                .flat_map(|rows| rows.step_by(layer.stride))
                .map(|start| start..start + layer.output_count)
        });
        self.encoders.iter().cloned().chain(rows)
    }

    /// The length of a flattened vector.
    pub fn parameter_count(&self) -> usize {
        self.iter_ranges().map(|range| range.len()).sum()
    }

    /// Pads a flattened vector. The gates are 0.
    pub fn pad(&self, mut flattened: &[f32]) -> AlignedBuffer {
        let mut padded = allocate_zeros(self.length());
        for range in self.iter_ranges() {
            let (values, remainder) = flattened.split_at(range.len());
            padded[range].copy_from_slice(values);
            flattened = remainder;
        }
        padded
    }

    /// Pads flattened parameters, with gates of 1.
    pub fn pad_parameters(&self, flattened: &[f32]) -> AlignedBuffer {
        let mut padded = self.pad(flattened);
        padded[self.gates.clone()].fill(1.0);
        padded
    }

    /// The inverse of [`Self::pad`].
    pub fn flatten(&self, padded: &[f32]) -> Vec<f32> {
        self.iter_ranges().map(|range| &padded[range]).collect::<Vec<_>>().concat()
    }

    /// Flattens parameters, with each gate multiplied into its input's weights.
    pub fn flatten_parameters(&self, padded: &[f32]) -> Vec<f32> {
        let mut flattened = self.flatten(padded);
        let first_layer = &mut flattened[self.encoders.iter().map(Range::len).sum()..];
        for (weights, gate) in
            first_layer.chunks_exact_mut(self.layers[0].output_count).zip(&padded[self.gates.clone()])
        {
            for weight in weights {
                *weight *= gate;
            }
        }
        flattened
    }
}
