//! The per-row state of boosting for some consecutive rows.

use std::ops::Range;

use super::iteration::{DerivativeNorms, Iteration, TreeTarget};
use super::leaves::{LeafScales, LeafSums};
use super::quantization::{Norms, Quantizer};
use crate::kernels::histogram::{add_by_label, round_to_integer};
use crate::kernels::{add_scaled, dispatch, dot, sum};
use crate::loss::Objective;
use crate::rows::Block;

/// A target in the domain of every loss, which stands in for that of an absent row.
const PLACEHOLDER_TARGET: f64 = 1.0;

/// Arrays with several columns are output-major.
#[derive(Debug)]
pub(super) struct RowChunk {
    pub targets: Vec<f64>,
    /// Empty for weights of 1.
    pub weights: Vec<f64>,
    pub raw_predictions: Vec<f64>,
    /// Weighted. The outputs' columns are followed by the sketch's, if any.
    gradients: Vec<f64>,
    /// Weighted. For vector leaves, the outputs' columns are followed by their mean.
    hessians: Vec<f64>,
}

impl RowChunk {
    /// Takes the targets and weights of `block`, and row-major `raw_predictions`.
    pub fn new(block: Block<'_>, raw_predictions: &[f64]) -> Self {
        let row_count = block.row_count();
        let output_count = raw_predictions.len() / row_count;
        let mut chunk = Self {
            targets: block.targets.into(),
            weights: if block.weights.iter().all(|&weight| weight == 1.0) { Vec::new() } else { block.weights.into() },
            raw_predictions: vec![0.0; raw_predictions.len()],
            gradients: Vec::new(),
            hessians: Vec::new(),
        };
        for (row, values) in raw_predictions.chunks_exact(output_count).enumerate() {
            if block.weight(row) > 0.0 {
                for (output, &value) in values.iter().enumerate() {
                    chunk.raw_predictions[output * row_count + row] = value;
                }
            } else {
                chunk.targets[row] = PLACEHOLDER_TARGET;
            }
        }
        chunk
    }

    pub fn row_count(&self) -> usize {
        self.targets.len()
    }

    fn get_range(&self, columns: Range<usize>) -> Range<usize> {
        columns.start * self.row_count()..columns.end * self.row_count()
    }

    /// Appends the raw predictions in row-major order.
    pub fn copy_raw_predictions(&self, raw_predictions: &mut Vec<f64>) {
        let start = raw_predictions.len();
        raw_predictions.resize(start + self.raw_predictions.len(), 0.0);
        let output_count = self.raw_predictions.len() / self.row_count();
        for (output, values) in self.raw_predictions.chunks_exact(self.row_count()).enumerate() {
            for (row, &value) in raw_predictions[start..].chunks_exact_mut(output_count).zip(values) {
                row[output] = value;
            }
        }
    }

    /// The weighted sum of the losses.
    pub fn compute_loss(&self, objective: Objective) -> f64 {
        let mut losses = vec![0.0; self.row_count()];
        objective.compute_losses_and_gradients(&mut self.raw_predictions.clone(), &self.targets, &mut losses);
        if self.weights.is_empty() { sum(&losses) } else { dot(&losses, &self.weights) }
    }

    /// Computes the gradients, the Hessians and any sketch at the current raw predictions.
    pub fn update_derivatives(&mut self, objective: Objective, iteration: &Iteration) -> DerivativeNorms {
        let (row_count, length) = (self.row_count(), self.raw_predictions.len());
        let output_count = length / row_count;
        self.gradients.resize(length + iteration.projection.len() / output_count * row_count, 0.0);
        self.hessians.resize(length + usize::from(iteration.has_vector_leaves) * row_count, 0.0);
        let (gradients, sketch) = self.gradients.split_at_mut(length);
        let (hessians, mean_hessians) = self.hessians.split_at_mut(length);
        objective.compute_gradients_and_hessians(&self.raw_predictions, &self.targets, gradients, hessians);
        dispatch!(
            |_| for column in gradients.chunks_exact_mut(row_count).chain(hessians.chunks_exact_mut(row_count)) {
                for (value, &weight) in column.iter_mut().zip(&self.weights) {
                    *value = if weight > 0.0 { *value * weight } else { 0.0 };
                }
            }
        );
        sketch.fill(0.0);
        mean_hessians.fill(0.0);
        for (sums, coefficients) in sketch.chunks_exact_mut(row_count).zip(iteration.projection.chunks(output_count)) {
            for (column, &coefficient) in gradients.chunks_exact(row_count).zip(coefficients) {
                add_scaled(sums, coefficient, column);
            }
        }
        for column in hessians.chunks_exact(row_count) {
            add_scaled(mean_hessians, 1.0 / output_count as f64, column);
        }
        let compute_norms = |values: &[f64]| values.chunks_exact(row_count).map(Norms::compute).collect();
        DerivativeNorms { gradients: compute_norms(&self.gradients), hessians: compute_norms(&self.hessians) }
    }

    /// Writes one plane of the rows' packed words.
    pub fn quantize(&self, quantizer: &Quantizer, target: &TreeTarget, plane: usize, words: &mut [u64]) {
        let gradients = &self.gradients[self.get_range(target.split_gradients.clone())];
        let hessians = &self.hessians[self.get_range(target.split_hessian..target.split_hessian + 1)];
        quantizer.quantize(plane, gradients, hessians, words);
    }

    /// Adds each row to the sums of its label.
    pub fn add_leaf_sums(&self, scales: &LeafScales, labels: &[u32], sums: &mut LeafSums) {
        if let Some(scale) = scales.weight {
            let all_weights = self.weights.iter().copied().chain(std::iter::repeat(1.0));
            for (&label, weight) in labels.iter().zip(all_weights) {
                sums.weights[label as usize] += round_to_integer(weight * scale);
            }
        }
        let label_count = sums.weights.len();
        let columns = scales.outputs.clone().zip(&scales.derivatives).zip(sums.derivatives.chunks_mut(label_count));
        for ((output, scales), sums) in columns {
            let range = self.get_range(output..output + 1);
            add_by_label([&self.gradients[range.clone()], &self.hessians[range]], *scales, labels, sums);
        }
    }

    /// Adds a tree's values to the raw predictions. `values` has each output's value for each label.
    pub fn add_leaf_values(&mut self, outputs: Range<usize>, values: &[f64], labels: &[u32]) {
        let (range, row_count) = (self.get_range(outputs.clone()), self.row_count());
        let columns = self.raw_predictions[range].chunks_exact_mut(row_count);
        for (raw_predictions, values) in columns.zip(values.chunks_exact(values.len() / outputs.len())) {
            for (raw_prediction, &label) in raw_predictions.iter_mut().zip(labels) {
                *raw_prediction += values[label as usize];
            }
        }
    }
}
