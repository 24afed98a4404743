//! The learning curve and the penalty curve.

use super::decomposition::LossPair;
use crate::model::CurvePoint;
use crate::workflow::fit::validation::{CvResult, FittedModel, LearningPoint, TrainingData};

pub fn describe_learning_curve(
    data: &TrainingData<'_>,
    selected: &CvResult,
    points: &[LearningPoint],
) -> Vec<CurvePoint> {
    let describe = |(index, point): (usize, &LearningPoint)| {
        let validation = data.criterion.add_penalty(point.validation_loss, selected.score.selection_bias);
        let losses = LossPair { training: point.training_loss, validation };
        losses.to_curve_point(data, String::new(), point.row_count as f64, index + 1 == points.len())
    };
    points.iter().enumerate().map(describe).collect()
}

/// Empty if there was one strength, or if the path was fitted under another loss than the summary's.
pub fn describe_penalty_path(data: &TrainingData<'_>, fit: &FittedModel) -> Vec<CurvePoint> {
    if fit.penalty_path.len() < 2 || fit.blend.is_some() || fit.linear_fit.objective != data.objective() {
        return Vec::new();
    }
    let points = fit.penalty_path.iter().map(|point| {
        let losses = LossPair { training: point.training_loss, validation: point.validation_loss };
        losses.to_curve_point(data, String::new(), point.strength, point.is_selected)
    });
    points.collect()
}
