//! The limits on a regression's predictions.

use foldwise_core::loss::Link;

use super::validation::{CvResult, TrainingData};
use crate::data::NumberProfile;
use crate::model::{PredictionBounds, apply_inverse_link};
use crate::privacy::round_range_outward;

/// Bounds at a horizon around the range of `targets`, and at 0 if none is negative. A model whose form the user
/// fixed has none, nor has one whose offsets can take it anywhere.
pub fn compute_range_bounds(data: &TrainingData<'_>, targets: NumberProfile) -> PredictionBounds {
    if data.objective().class_count().is_some() || data.config.capacity.is_parametric() || data.has_offsets() {
        return PredictionBounds::default();
    }
    let margin = data.config.extrapolation.output_horizon * (targets.max - targets.min);
    let min = if targets.min >= 0.0 { (targets.min - margin).max(0.0) } else { targets.min - margin };
    PredictionBounds { min: Some(min), max: Some(targets.max + margin) }
}

/// `bounds` for a summary. One beyond the range of `targets` is rounded outward, since the extreme target follows from it.
pub fn mask_bounds(bounds: PredictionBounds, targets: NumberProfile) -> PredictionBounds {
    let (low, high) = round_range_outward((bounds.min.unwrap_or(targets.min), bounds.max.unwrap_or(targets.max)));
    PredictionBounds {
        min: bounds.min.map(|_| low),
        max: bounds.max.map(|max| if max < targets.max { max } else { high }),
    }
}

/// The ceiling of a log-link model of squared error. Effects that multiply overshoot where several are extreme at
/// once, so it is the lowest that costs the out-of-fold predictions little. A trend in time may outgrow any.
pub fn find_log_link_ceiling(data: &TrainingData<'_>, selected: &CvResult) -> Option<f64> {
    let objective = selected.description.objective;
    let has_unrequested_link = objective.link == Link::Log && data.objective().link != Link::Log;
    if !has_unrequested_link || data.all_rows.traits.iter().any(|traits| traits.is_time) {
        return None;
    }
    let config = &data.config.extrapolation;
    let metadata = &data.sample.metadata;
    let predictions = apply_inverse_link(objective, &selected.out_of_fold);
    let mut order: Vec<usize> = (0..predictions.len()).collect();
    order.sort_unstable_by(|&a, &b| predictions[b].total_cmp(&predictions[a]));
    let sum_losses = |rows: &[usize], ceiling: f64| -> f64 {
        rows.iter()
            .map(|&row| metadata.weights[row] * (predictions[row].min(ceiling) - metadata.targets[row]).powi(2))
            .sum()
    };
    let top_rows = &order[..order.len().isqrt()];
    let top_losses: Vec<f64> = top_rows.iter().map(|&row| sum_losses(top_rows, predictions[row])).collect();
    let min_top_loss = top_losses.iter().copied().fold(f64::INFINITY, f64::min);
    let total_loss = sum_losses(&order, f64::INFINITY);
    let best_gain = top_losses[0] - min_top_loss;
    if selected.description.terms.pairs == 0 && best_gain <= config.min_ceiling_gain * total_loss {
        return None;
    }
    let max_top_loss = min_top_loss + config.max_ceiling_cost * (total_loss - best_gain);
    // Only a ceiling that lowers the loss may cap more than the top percentile.
    let is_allowed =
        |&rank: &usize| top_losses[rank] <= if 100 * rank < order.len() { max_top_loss } else { min_top_loss };
    (0..top_rows.len()).rfind(is_allowed).map(|rank| predictions[top_rows[rank]])
}
