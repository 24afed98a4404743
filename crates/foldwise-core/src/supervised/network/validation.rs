//! The metric that early stopping monitors.

use super::dataset::Dataset;
use super::gradient::TilePredictions;
use super::propagation::{NetworkView, Workspace};
use super::statistics::WeightedValues;
use super::{NetworkParts, ValidationMetric};
use crate::kernels::network::ActivationTile;
use crate::rows::Block;
use crate::{Result, pool};

pub(super) struct Validator {
    dataset: Dataset,
    metric: ValidationMetric,
    /// The variance of each target, or 1 for a constant one.
    target_variances: Vec<f64>,
}

impl Validator {
    pub fn new(network: &NetworkParts, block: Block<'_>, metric: ValidationMetric) -> Result<Self> {
        let dataset = Dataset::new(network, block)?;
        let target_count = network.target_count();
        let compute_variance = |target: usize| {
            let get_target = |row: usize| dataset.targets[row * target_count + target];
            let deviation =
                WeightedValues::collect(&dataset.weights, &dataset.rows, get_target).compute_moments().deviation;
            if deviation > 0.0 { deviation * deviation } else { 1.0 }
        };
        Ok(Self { target_variances: (0..target_count).map(compute_variance).collect(), dataset, metric })
    }

    pub fn compute_metric(&self, view: NetworkView<'_>, workspace: &mut Workspace) -> Result<f64> {
        let objective = view.network.objective;
        let mut tile = TilePredictions::default();
        let mut sum = 0.0;
        for rows in self.dataset.rows.chunks(ActivationTile::MAX_ROW_COUNT) {
            pool::checkpoint()?;
            tile.predict(view, workspace, &self.dataset, rows);
            sum += match self.metric {
                ValidationMetric::Loss => tile.compute_loss(objective),
                ValidationMetric::ErrorRate => sum_misclassified_weights(&tile, objective.output_count() > 1),
                ValidationMetric::UnexplainedVariance => {
                    objective.apply_inverse_link(&mut tile.raw_predictions);
                    self.sum_relative_squared_errors(&tile.raw_predictions, &tile.targets, &tile.weights)
                }
            };
        }
        Ok(sum / self.dataset.total_weight)
    }

    fn sum_relative_squared_errors(&self, predictions: &[f64], targets: &[f64], weights: &[f64]) -> f64 {
        let columns = predictions.chunks_exact(weights.len()).zip(targets.chunks_exact(weights.len()));
        let mut sum = 0.0;
        for ((predictions, targets), variance) in columns.zip(&self.target_variances) {
            let errors = predictions.iter().zip(targets).map(|(prediction, target)| prediction - target);
            sum += errors.zip(weights).map(|(error, weight)| weight * error * error).sum::<f64>() / variance;
        }
        sum / self.target_variances.len() as f64
    }
}

fn sum_misclassified_weights(tile: &TilePredictions, is_multinomial: bool) -> f64 {
    let row_count = tile.weights.len();
    let is_misclassified = |row: usize| {
        let raw_predictions = tile.raw_predictions[row..].iter().step_by(row_count);
        if is_multinomial {
            // `min_by` returns the first of equal elements, as an argmax does.
            let predicted_class = raw_predictions.enumerate().min_by(|a, b| b.1.total_cmp(a.1)).map(|(class, _)| class);
            return predicted_class != Some(tile.targets[row] as usize);
        }
        let targets = tile.targets[row..].iter().step_by(row_count);
        raw_predictions.zip(targets).any(|(&log_odds, &target)| (log_odds > 0.0) != (target > 0.5))
    };
    (0..row_count).filter(|&row| is_misclassified(row)).map(|row| tile.weights[row]).sum()
}
