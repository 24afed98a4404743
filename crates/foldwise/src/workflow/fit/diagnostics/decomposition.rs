//! Estimates a model's variance and its asymptotic loss from its training and validation losses.
//!
//! Fitting lowers the training loss about as far below the asymptotic loss as it raises the validation loss above it.

use crate::model::CurvePoint;
use crate::workflow::fit::validation::{CvResult, CvScores, LearningPoint, TrainingData, to_reported_loss};

/// An ensemble's excess loss falls as a power of its rows, within this range.
const DECAY_POWER_RANGE: (f64, f64) = (0.6, 1.0);
/// Extrapolation removes at most this fraction of an ensemble's loss.
const MAX_EXCESS_FRACTION: f64 = 0.8;

/// The part of the last point's validation loss that unlimited rows would remove, from a power law through the points.
pub fn extrapolate_learning_curve(points: &[LearningPoint]) -> f64 {
    let [.., previous, last] = points else { return 0.0 };
    let row_ratio = last.row_count as f64 / previous.row_count as f64;
    let last_gain = (previous.validation_loss - last.validation_loss).max(0.0);
    let (min_power, max_power) = DECAY_POWER_RANGE;
    let power = match points {
        [.., first, _, _] => ((first.validation_loss - previous.validation_loss) / last_gain)
            .log(row_ratio)
            .max(min_power)
            .min(max_power),
        _ => max_power,
    };
    (last_gain / (row_ratio.powf(power) - 1.0)).min(MAX_EXCESS_FRACTION * last.validation_loss)
}

/// A model's mean losses, with the selection bias added back to the validation loss.
#[derive(Clone, Copy)]
pub struct LossPair {
    pub training: f64,
    pub validation: f64,
}

impl LossPair {
    pub fn from_candidate(data: &TrainingData<'_>, candidate: &CvResult) -> Self {
        let validation = data.criterion.add_penalty(candidate.score.validation_loss, candidate.score.selection_bias);
        Self { training: candidate.training_loss, validation }
    }

    /// Trees and networks nearly interpolate, so their training loss says nothing. This is the pair whose asymptote
    /// is `excess` below an ensemble's validation loss, or the candidate's own pair if it is additive.
    pub fn for_decomposition(data: &TrainingData<'_>, candidate: &CvResult, excess: f64) -> Self {
        let losses = Self::from_candidate(data, candidate);
        match candidate.description.capacity.is_additive() {
            true => losses,
            false => Self { training: losses.validation * (1.0 - excess / losses.validation).powi(2), ..losses },
        }
    }

    pub fn from_scores(data: &TrainingData<'_>, scores: &CvScores, selection_bias: f64) -> Self {
        Self {
            training: scores.training_loss,
            validation: data.criterion.add_penalty(scores.validation_loss, selection_bias),
        }
    }

    pub fn estimate_variance(self) -> f64 {
        (self.validation - self.estimate_asymptote()).max(0.0)
    }

    /// The geometric mean, since a fit with nearly as many parameters as rows validates far worse than it trains better.
    pub fn estimate_asymptote(self) -> f64 {
        (self.training.sqrt() * self.validation.sqrt()).min(self.validation)
    }

    pub fn to_curve_point(self, data: &TrainingData<'_>, label: String, size: f64, chosen: bool) -> CurvePoint {
        let [train, validation] = [self.training, self.validation].map(|loss| to_reported_loss(data.objective(), loss));
        CurvePoint { label, size, train, validation, chosen }
    }
}
