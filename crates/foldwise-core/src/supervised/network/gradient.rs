//! The loss and the gradient of a batch, computed in shards whose boundaries do not depend on the thread count.

use rayon::prelude::*;

use super::NetworkParts;
use super::dataset::Dataset;
use super::layout::ParameterLayout;
use super::propagation::{NetworkView, Workspace};
use crate::kernels::network::{ActivationTile, AlignedBuffer, LINE_LENGTH, StoreMode, allocate_zeros};
use crate::kernels::{dispatch, dot};
use crate::loss::Objective;
use crate::{Result, pool};

const MAX_SHARD_COUNT: usize = 16;
/// Above this many values in all shards' gradients, fewer shards are used.
const MAX_GRADIENT_LENGTH: usize = 1 << 25;
/// Below this product of parameters and rows, a step is shorter than a hand-off between threads.
const MIN_PARALLEL_OPERATIONS: usize = 1 << 19;
/// Smaller deltas are flushed to 0, since their products could be subnormal and therefore slow.
const MIN_DELTA: f64 = 1e-20;

/// The raw predictions and targets of one tile of rows, output-major.
#[derive(Default)]
pub(super) struct TilePredictions {
    /// With offsets. [`Self::compute_loss`] replaces them with the gradients.
    pub raw_predictions: Vec<f64>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    losses: Vec<f64>,
}

impl TilePredictions {
    /// Runs the forward pass on `rows`.
    pub fn predict(&mut self, view: NetworkView<'_>, workspace: &mut Workspace, dataset: &Dataset, rows: &[u32]) {
        let output_count = view.network.output_count();
        let target_count = view.network.target_count();
        // Gathering first lets the cache misses overlap with the forward pass.
        self.targets.clear();
        for target in 0..target_count {
            self.targets.extend(rows.iter().map(|&row| dataset.targets[row as usize * target_count + target]));
        }
        self.weights.clear();
        self.weights.extend(rows.iter().map(|&row| dataset.weight(row)));
        self.raw_predictions.resize(rows.len() * output_count, 0.0);
        workspace.run_forward(view, &dataset.features, rows, &mut self.raw_predictions);
        if !dataset.offsets.is_empty() {
            for (output, raw_predictions) in self.raw_predictions.chunks_exact_mut(rows.len()).enumerate() {
                for (raw_prediction, &row) in raw_predictions.iter_mut().zip(rows) {
                    *raw_prediction += dataset.offsets[row as usize * output_count + output];
                }
            }
        }
    }

    /// Returns the weighted sum of the losses, and replaces the raw predictions with the unweighted gradients.
    pub fn compute_loss(&mut self, objective: Objective) -> f64 {
        self.losses.resize(self.targets.len(), 0.0);
        objective.compute_losses_and_gradients(&mut self.raw_predictions, &self.targets, &mut self.losses);
        self.losses.chunks_exact(self.weights.len()).map(|losses| dot(losses, &self.weights)).sum()
    }
}

/// One thread's part of a batch.
struct Shard {
    workspace: Workspace,
    predictions: TilePredictions,
    gradient: AlignedBuffer,
    loss: f64,
}

impl Shard {
    fn compute_gradient(&mut self, view: NetworkView<'_>, dataset: &Dataset, rows: &[u32], factor: f64) -> Result<()> {
        self.loss = 0.0;
        self.gradient[view.layout.input_parameters()].fill(0.0);
        self.gradient[view.layout.layers[0].sparse_weights()].fill(0.0);
        let factor = factor * view.network.output_scale;
        for (index, rows) in rows.chunks(ActivationTile::MAX_ROW_COUNT).enumerate() {
            pool::checkpoint()?;
            self.predictions.predict(view, &mut self.workspace, dataset, rows);
            self.loss += self.predictions.compute_loss(view.network.objective);
            let TilePredictions { raw_predictions: gradients, weights, .. } = &self.predictions;
            let tile = self.workspace.output_deltas_mut();
            dispatch!(|_| for (output, gradients) in gradients.chunks_exact(rows.len()).enumerate() {
                let deltas = tile.unit_mut(output, rows.len().next_multiple_of(LINE_LENGTH));
                for ((delta, gradient), weight) in deltas.iter_mut().zip(gradients).zip(weights) {
                    let value = factor * weight * gradient;
                    *delta = if value.abs() < MIN_DELTA { 0.0 } else { value } as f32;
                }
                deltas[rows.len()..].fill(0.0);
            });
            let mode = if index == 0 { StoreMode::Overwrite } else { StoreMode::Add };
            self.workspace.run_backward(view, &dataset.features, rows, &mut self.gradient, mode);
        }
        Ok(())
    }
}

pub(super) struct BatchGradient {
    shards: Vec<Shard>,
    /// The number of shards that the last batch used.
    active_shard_count: usize,
    is_parallel: bool,
}

impl BatchGradient {
    pub fn new(network: &NetworkParts, layout: &ParameterLayout, batch_size: usize, shard_size: usize) -> Self {
        let max_shard_count = (MAX_GRADIENT_LENGTH / layout.length()).clamp(2, MAX_SHARD_COUNT);
        let shard_count = batch_size.div_ceil(shard_size).min(max_shard_count);
        let create_shard = |_| Shard {
            workspace: Workspace::new(network, layout, true),
            predictions: TilePredictions::default(),
            gradient: allocate_zeros(layout.length()),
            loss: 0.0,
        };
        Self {
            shards: (0..shard_count).map(create_shard).collect(),
            active_shard_count: 0,
            is_parallel: shard_count > 1 && layout.length() * batch_size >= MIN_PARALLEL_OPERATIONS,
        }
    }

    /// Whether a step repays using several threads.
    pub fn is_parallel(&self) -> bool {
        self.is_parallel
    }

    /// Computes the gradient of `factor` times the weighted loss sum of `rows`, and returns that sum without `factor`.
    pub fn compute(&mut self, view: NetworkView<'_>, dataset: &Dataset, rows: &[u32], factor: f64) -> Result<f64> {
        let shard_size = rows.len().div_ceil(self.shards.len()).next_multiple_of(LINE_LENGTH);
        self.active_shard_count = rows.len().div_ceil(shard_size);
        let shards = &mut self.shards[..self.active_shard_count];
        let compute_shard = |(shard, rows): (&mut Shard, _)| shard.compute_gradient(view, dataset, rows, factor);
        if self.is_parallel {
            shards.par_iter_mut().zip(rows.par_chunks(shard_size)).try_for_each(compute_shard)?;
        } else {
            shards.iter_mut().zip(rows.chunks(shard_size)).try_for_each(compute_shard)?;
        }
        Ok(shards.iter().map(|shard| shard.loss).sum())
    }

    /// The `buffer.len()` elements of the last batch's gradient from `start` on. Several shards are summed in `buffer`.
    pub fn sum_shards<'a>(&'a self, start: usize, buffer: &'a mut [f32]) -> &'a [f32] {
        let length = buffer.len();
        let mut gradients =
            self.shards[..self.active_shard_count].iter().map(|shard| &shard.gradient[start..][..length]);
        let first = gradients.next().expect("a batch has a shard");
        let Some(second) = gradients.next() else { return first };
        dispatch!(|_| {
            for ((sum, first), second) in buffer.iter_mut().zip(first).zip(second) {
                *sum = first + second;
            }
            for gradient in gradients {
                for (sum, value) in buffer.iter_mut().zip(gradient) {
                    *sum += value;
                }
            }
        });
        buffer
    }

    /// Scratch space for a forward pass between batches.
    pub fn workspace_mut(&mut self) -> &mut Workspace {
        &mut self.shards[0].workspace
    }
}
