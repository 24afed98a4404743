//! A cross-validation plan, and the losses of a model under one.

use std::ops::Range;

use foldwise_core::loss::Objective;
use foldwise_core::rows::Split;
use foldwise_core::supervised::glm::LossSum;

use crate::Result;
use crate::data::RowMetadata;

/// Splits share one pass over the features until they have this many outputs, which bounds the memory.
const MAX_BATCH_OUTPUTS: usize = 32;
/// Caps a row's loss, so that sums stay finite.
const MAX_ROW_LOSS: f64 = 1e290;

/// The cross-validation splits of the training rows, followed by the split that trains on all of them.
#[derive(Clone)]
pub struct CvPlan {
    pub splits: Vec<Split>,
    /// Each split's training weight, as a fraction of that of all training rows.
    pub training_fractions: Vec<f64>,
    /// Each row's fold.
    pub folds: Vec<u16>,
    /// Only this many leading rows are trained on. All held-out rows are still scored.
    pub training_row_limit: usize,
}

/// A model's mean losses under a [`CvPlan`], as half deviances.
#[derive(Clone, Debug)]
pub struct CvScores {
    /// Of the cross-validation fits, on their own training rows.
    pub training_loss: f64,
    pub validation_loss: f64,
    pub fold_losses: Vec<f64>,
    /// Of the fit to all training rows, on those rows.
    pub full_fit_loss: f64,
    /// Each row's raw predictions from the fit that held it out, or from the full fit if none did.
    pub out_of_fold: Vec<f64>,
}

/// The mean loss of several sets of rows.
pub fn pool_losses(sums: impl Iterator<Item = LossSum>) -> f64 {
    let mut total = LossSum::default();
    for sum in sums {
        total.loss += sum.loss;
        total.weight += sum.weight;
    }
    total.loss / total.weight
}

impl CvPlan {
    /// Omits any of `cv_splits` that would train or score on no row.
    pub fn new(cv_splits: Vec<Split>, folds: Vec<u16>, weights: &[f64]) -> Self {
        let fold_count =
            Split::count_folds(&cv_splits).max(folds.iter().max().map_or(0, |&last| usize::from(last) + 1));
        let mut fold_weights = vec![0.0; fold_count];
        for (&fold, weight) in folds.iter().zip(weights) {
            fold_weights[usize::from(fold)] += weight;
        }
        let sum_weights = |folds: &[u16]| folds.iter().map(|&fold| fold_weights[usize::from(fold)]).sum::<f64>();
        let mut splits = cv_splits;
        splits.retain(|split| sum_weights(&split.train) > 0.0 && sum_weights(&split.held_out) > 0.0);
        splits.push(Split { train: (0..fold_count as u16).collect(), held_out: Vec::new() });
        let total_weight: f64 = fold_weights.iter().sum();
        let training_fractions = splits.iter().map(|split| sum_weights(&split.train) / total_weight).collect();
        Self { splits, training_fractions, training_row_limit: folds.len(), folds }
    }

    /// Forward chaining over `block_count` blocks of rows in the given `order`. It scores the last `scored_count`.
    pub fn forward_chaining(order: &[usize], block_count: u16, scored_count: u16, weights: &[f64]) -> Self {
        let mut folds = vec![0; order.len()];
        for (rank, &row) in order.iter().enumerate() {
            folds[row] = (rank * usize::from(block_count) / order.len()) as u16;
        }
        let hold_out = |fold: u16| Split { train: (0..fold).collect(), held_out: vec![fold] };
        Self::new((block_count - scored_count..block_count).map(hold_out).collect(), folds, weights)
    }

    pub fn with_training_row_limit(&self, training_row_limit: usize) -> Self {
        Self { training_row_limit, ..self.clone() }
    }

    /// The splits that hold rows out.
    pub fn cv_splits(&self) -> &[Split] {
        &self.splits[..self.splits.len() - 1]
    }

    /// The folds of all training rows.
    pub fn training_folds(&self) -> &[u16] {
        &self.splits[self.splits.len() - 1].train
    }

    /// The index of the split that holds out `row`.
    pub fn find_holding_split(&self, row: usize) -> Option<usize> {
        self.splits.iter().position(|split| split.held_out.contains(&self.folds[row]))
    }

    /// The mean fraction of the training rows that a cross-validation fit uses.
    pub fn compute_mean_training_fraction(&self) -> f64 {
        let count = self.cv_splits().len();
        self.training_fractions[..count].iter().sum::<f64>() / count as f64
    }

    /// Scores every split's model. `predict` gives, for each row, the outputs of each of some splits in turn.
    pub fn score_predictions(
        &self,
        objective: Objective,
        metadata: &RowMetadata,
        predict: impl Fn(Range<usize>) -> Result<Vec<f64>>,
    ) -> Result<CvScores> {
        let output_count = objective.output_count();
        let cv_count = self.cv_splits().len();
        let batch_size = (MAX_BATCH_OUTPUTS / output_count).max(1);
        let holding_splits: Vec<usize> =
            (0..self.folds.len()).map(|row| self.find_holding_split(row).unwrap_or(cv_count)).collect();
        let mut out_of_fold = vec![0.0; self.folds.len() * output_count];
        let mut losses = vec![0.0; self.folds.len()];
        let mut training_sums = Vec::new();
        let mut held_out_sums = Vec::new();
        let mut raw_predictions = Vec::new();
        for (index, split) in self.splits.iter().enumerate() {
            if index % batch_size == 0 {
                raw_predictions = predict(index..self.splits.len().min(index + batch_size))?;
            }
            let stride = raw_predictions.len() / self.folds.len();
            let split_predictions = &raw_predictions[index % batch_size * output_count..];
            for row in (0..self.folds.len()).filter(|&row| holding_splits[row] == index) {
                out_of_fold[row * output_count..][..output_count]
                    .copy_from_slice(&split_predictions[row * stride..][..output_count]);
            }
            let iter_output = |output| split_predictions.iter().skip(output).step_by(stride);
            let mut output_major: Vec<f64> = (0..output_count).flat_map(iter_output).copied().collect();
            objective.compute_losses_and_gradients(&mut output_major, &metadata.targets, &mut losses);
            let sum_losses = |folds: &[u16], row_count: usize| {
                let mut sum = LossSum::default();
                for row in (0..row_count).filter(|&row| folds.contains(&self.folds[row])) {
                    sum.loss += metadata.weights[row] * losses[row].min(MAX_ROW_LOSS);
                    sum.weight += metadata.weights[row];
                }
                sum
            };
            training_sums.push(sum_losses(&split.train, self.training_row_limit));
            held_out_sums.push(sum_losses(&split.held_out, self.folds.len()));
        }
        Ok(CvScores {
            training_loss: pool_losses(training_sums[..cv_count].iter().copied()),
            validation_loss: pool_losses(held_out_sums.iter().copied()),
            fold_losses: held_out_sums[..cv_count].iter().map(|sum| sum.loss / sum.weight).collect(),
            full_fit_loss: pool_losses(training_sums[cv_count..].iter().copied()),
            out_of_fold,
        })
    }
}

/// Converts a mean half deviance to the summary's unit: mean squared error, mean deviance, pinball loss or log loss.
pub fn to_reported_loss(objective: Objective, loss: f64) -> f64 {
    (if objective.variance_power().is_some() { 2.0 * loss } else { loss }).min(f64::MAX)
}

/// As [`to_reported_loss`], but a squared error becomes its root.
pub fn to_reported_error(objective: Objective, loss: f64) -> f64 {
    let loss = to_reported_loss(objective, loss);
    if objective.is_least_squares() { loss.sqrt() } else { loss }
}
