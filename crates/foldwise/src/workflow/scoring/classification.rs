//! The scores of predicted classes and probabilities.

use foldwise_core::kernels::add_scaled;
use foldwise_core::stats::{RocCurve, Tail};

use super::decision::add_decision_scores;
use super::metrics::{ScoredSample, compute_logit_interval};
use super::plots::compute_calibration;
use crate::data::RowMetadata;
use crate::model::{self, Checks, Score, Scores};

const MAX_ROC_CURVES: usize = 8;
/// The least distance between two stored points of an ROC curve, in the sum of their coordinates.
const MIN_ROC_STEP: f64 = 0.015;

/// `classes` starts with the model's, which had `frequencies` in training.
pub fn score_classes(sample: &ScoredSample<'_>, classes: &[String], frequencies: &[f64]) -> (Scores, Checks) {
    let (auc, roc) = compute_auc(sample, classes, frequencies);
    let mut scores = Scores {
        log_loss: Some(sample.score_mean(|losses| losses.loss, Tail::Exponential)),
        accuracy: Some(sample.score_hit_rate()),
        auc,
        ..Scores::default()
    };
    let checks = Checks {
        calibration: compute_calibration(sample.rows, frequencies.len()),
        roc,
        confusion: sample.rows.confusion.chunks_exact(classes.len()).map(<[usize]>::to_vec).collect(),
        decision: add_decision_scores(sample, classes, &mut scores),
        ..Checks::default()
    };
    (scores, checks)
}

/// The mean one-vs-rest AUC of the classes that the rows have, and the curves of the most frequent.
fn compute_auc(
    sample: &ScoredSample<'_>,
    class_names: &[String],
    frequencies: &[f64],
) -> (Option<Score>, Vec<model::RocCurve>) {
    let rows = &sample.rows.retained;
    let RowMetadata { targets, weights, .. } = &rows.metadata;
    let class_count = frequencies.len();
    let mut classes: Vec<usize> = (usize::from(class_count == 2)..class_count).collect();
    classes.sort_by(|&a, &b| frequencies[b].total_cmp(&frequencies[a]));
    let mut influences = vec![0.0; targets.len()];
    let mut curves = Vec::new();
    let mut min_class_fraction = f64::INFINITY;
    for class in classes {
        let probabilities = rows.list_probabilities(class);
        let Some(roc) = RocCurve::new(&probabilities, |row| targets[row] == class as f64, weights) else { continue };
        add_scaled(&mut influences, 1.0, &roc.influences);
        let fraction = targets.iter().filter(|&&target| target == class as f64).count() as f64 / targets.len() as f64;
        min_class_fraction = min_class_fraction.min(fraction.min(1.0 - fraction));
        let mut points = roc.points;
        points.dedup_by(|later, kept| {
            later.0 + later.1 - kept.0 - kept.1 < MIN_ROC_STEP && later.0 + later.1 < 2.0 - 1e-9
        });
        curves.push(model::RocCurve { class: class_names[class].clone(), auc: roc.area, points });
    }
    let curve_count = curves.len() as f64;
    let score = (curve_count > 0.0).then(|| {
        let value = curves.iter().map(|curve| curve.auc).sum::<f64>() / curve_count;
        // DeLong's interval. A perfect ranking has no variance, so its rarest class bounds it.
        let margin = sample.compute_retained_margin(&influences) / curve_count;
        let min_class_size = min_class_fraction * sample.clusters.compute_effective_size();
        let (low, high) = compute_logit_interval(value, margin, 2.0 * min_class_size);
        Score { value, low, high, baseline: 0.5 }
    });
    curves.truncate(MAX_ROC_CURVES);
    (score, curves)
}
