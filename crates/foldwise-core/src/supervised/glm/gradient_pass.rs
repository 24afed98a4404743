//! The pass that computes the loss and gradient of many models at once.

use serde::{Deserialize, Serialize};

use crate::kernels::{Panel, add_scaled_inline, dot};
use crate::loss::Objective;
use crate::rows::{Block, Pass, Shape, Split, Tile};

/// Sums the losses and gradients of a batch of models, with two matrix products per tile for all of them.
#[derive(Serialize, Deserialize)]
pub struct GradientPass {
    pub(super) objective: Objective,
    pub(super) origin: Vec<f64>,
    /// A row per term, and a column per output of each model.
    pub(super) coefficients: Panel,
    pub(super) splits: Vec<Split>,
    /// Each model's index into `splits`.
    pub(super) split_indices: Vec<usize>,
}

/// A value for each side of a [`Split`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct PerSide<T> {
    pub train: T,
    pub held_out: T,
}

/// The statistics of a [`GradientPass`].
#[derive(Serialize, Deserialize)]
pub struct GradientSums {
    /// One per split.
    pub(super) weights: Vec<PerSide<f64>>,
    /// One per model.
    pub(super) losses: Vec<PerSide<f64>>,
    /// Over the training rows, shaped like the coefficients.
    pub(super) gradients: Panel,
    /// The first target outside the loss's domain. The sums are incomplete if there is one.
    pub(super) invalid_target: Option<f64>,
}

impl Pass for GradientPass {
    const NAME: &'static str = "slopes";
    type Statistics = GradientSums;

    fn empty(&self, _: Shape) -> GradientSums {
        GradientSums {
            weights: vec![PerSide::default(); self.splits.len()],
            losses: vec![PerSide::default(); self.split_indices.len()],
            gradients: Panel::zeros(self.coefficients.rows(), self.coefficients.width()),
            invalid_target: None,
        }
    }

    fn add(&self, sums: &mut GradientSums, block: Block<'_>) {
        let active_rows = block.find_active_rows();
        let targets: Vec<f64> = active_rows.iter().map(|&row| block.targets[row as usize]).collect();
        if let Some(target) = self.objective.find_invalid_target(&targets) {
            sums.invalid_target.get_or_insert(target);
            return;
        }
        let ones = vec![1.0; active_rows.len()];
        let mut split_weights = Vec::with_capacity(self.splits.len());
        for (split, totals) in self.splits.iter().zip(&mut sums.weights) {
            let train = block.compute_fold_weights(&split.train, &active_rows);
            let held_out = block.compute_fold_weights(&split.held_out, &active_rows);
            totals.train += dot(&train, &ones);
            totals.held_out += dot(&held_out, &ones);
            split_weights.push(PerSide { train, held_out });
        }
        let output_count = self.objective.output_count();
        let mut tile = Tile::new(block.x, &self.origin, 0);
        let mut products = Panel::zeros(0, self.coefficients.width());
        let mut offsets = Vec::new();
        let mut value_buffer = vec![0.0; output_count * Tile::MAX_ROWS];
        let mut loss_buffer = [0.0; Tile::MAX_ROWS];
        for (start, row_indices) in (0..).step_by(Tile::MAX_ROWS).zip(active_rows.chunks(Tile::MAX_ROWS)) {
            let row_count = row_indices.len();
            let range = start..start + row_count;
            // Output-major: first the raw predictions, then their gradients.
            let values = &mut value_buffer[..output_count * row_count];
            let losses = &mut loss_buffer[..row_count];
            tile.load(row_indices);
            tile.multiply(&self.coefficients, &mut products);
            if !block.offsets.is_empty() {
                offsets.clear();
                for output in 0..output_count {
                    offsets.extend(row_indices.iter().map(|&row| block.offsets[row as usize * output_count + output]));
                }
            }
            for (model, &split_index) in self.split_indices.iter().enumerate() {
                let weights = &split_weights[split_index];
                let train_weights = &weights.train[range.clone()];
                let first_column = model * output_count;
                for (column, raw_predictions) in (first_column..).zip(values.chunks_exact_mut(row_count)) {
                    products.read_column(column, raw_predictions);
                }
                add_scaled_inline(values, 1.0, &offsets);
                self.objective.compute_losses_and_gradients(values, &targets[range.clone()], losses);
                sums.losses[model].train += dot(losses, train_weights);
                sums.losses[model].held_out += dot(losses, &weights.held_out[range.clone()]);
                for (column, gradients) in (first_column..).zip(values.chunks_exact_mut(row_count)) {
                    for (gradient, weight) in gradients.iter_mut().zip(train_weights) {
                        *gradient *= weight;
                    }
                    products.write_column(column, gradients);
                }
            }
            tile.add_transposed_product(&products, &mut sums.gradients);
        }
    }

    fn merge(&self, earlier: &mut GradientSums, later: GradientSums) {
        let totals = earlier.weights.iter_mut().chain(&mut earlier.losses);
        for (total, addend) in totals.zip(later.weights.iter().chain(&later.losses)) {
            total.train += addend.train;
            total.held_out += addend.held_out;
        }
        earlier.gradients.add(&later.gradients);
        earlier.invalid_target = earlier.invalid_target.or(later.invalid_target);
    }

    fn grain(&self, shape: Shape) -> usize {
        shape.compute_vector_grain()
    }
}
