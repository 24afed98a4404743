//! How well a model orders rows by their rate, the target per unit of exposure.

use foldwise_core::stats::{RocCurve, Tail};

use super::accumulator::RetainedRows;
use super::bins::split_into_bins;
use super::metrics::{ScoredSample, compute_logit_interval};
use crate::model::{LiftBin, Score};

const LIFT_BIN_COUNT: usize = 10;

/// The predicted rates, rounded so that dividing by the exposures does not break their ties.
fn list_ranking_rates(rows: &RetainedRows) -> Vec<f64> {
    const DROPPED_BIT_COUNT: u32 = 24;
    let round = |rate: f64| (rate.to_bits() + (1 << (DROPPED_BIT_COUNT - 1))) >> DROPPED_BIT_COUNT << DROPPED_BIT_COUNT;
    let rates = rows.predictions.iter().enumerate().map(|(row, prediction)| prediction / rows.get_exposure(row));
    rates.map(round).map(f64::from_bits).collect()
}

/// Twice the area between the diagonal and the Lorenz curve of targets against exposure, in order of predicted rate.
///
/// That curve is the ROC curve in which each row is positive with the weight of its target, and negative with the
/// weight of its exposure. `None` if every target is 0.
pub fn compute_gini(sample: &ScoredSample<'_>) -> Option<Score> {
    let rows = &sample.rows.retained;
    let targets = &rows.metadata.targets;
    let row_count = targets.len();
    let exposures: Vec<f64> = (0..row_count).map(|row| rows.get_exposure(row)).collect();
    // Equal totals keep the influences finite in any unit.
    let normalise = |values: &[f64]| -> Vec<f64> {
        let mean = sample.clusters.compute_mean(values);
        values.iter().map(|value| value / mean).collect()
    };
    let masses = [normalise(targets), normalise(&exposures)].concat();
    let weights: Vec<f64> = masses.iter().zip(rows.metadata.weights.iter().cycle()).map(|(a, b)| a * b).collect();
    let curve = RocCurve::new(&list_ranking_rates(rows).repeat(2), |index| index < row_count, &weights)?;
    let get_influence = |index: usize| 0.5 * masses[index] * curve.influences[index];
    let influences: Vec<f64> = (0..row_count).map(|row| get_influence(row) + get_influence(row_count + row)).collect();
    let margin = sample.compute_retained_margin(&influences);
    let (low, high) = compute_logit_interval(curve.area, margin, sample.clusters.compute_effective_size());
    let [value, low, high] = [curve.area, low, high].map(|area| 2.0 * area - 1.0);
    Some(Score { value, low, high, baseline: 0.0 })
}

/// The predicted and observed rates in bins of about equal exposure, from the lowest predicted rate.
pub fn compute_lift(sample: &ScoredSample<'_>) -> Vec<LiftBin> {
    let rows = &sample.rows.retained;
    let rates = list_ranking_rates(rows);
    let mut order = Vec::from_iter(0..sample.rows.count_distinct_retained());
    order.sort_by(|&a, &b| rates[a].total_cmp(&rates[b]));
    let get_mass = |row: usize| rows.metadata.weights[row] * rows.get_exposure(row);
    let sum_masses = |bin: &[usize]| bin.iter().map(|&row| get_mass(row)).sum::<f64>();
    let total_mass = sum_masses(&order);
    let summarise_bin = |bin: &[usize]| {
        let clusters = sample.cluster_retained_subset(bin);
        let [predicted_rates, observed_rates]: [Vec<f64>; 2] = [&rows.predictions, &rows.metadata.targets]
            .map(|values| bin.iter().map(|&row| values[row] / rows.get_exposure(row)).collect());
        let observed = clusters.compute_mean(&observed_rates);
        let (low, high) = clusters.compute_positive_interval(observed, &observed_rates, Tail::Exponential);
        LiftBin {
            predicted: clusters.compute_mean(&predicted_rates),
            observed,
            low,
            high,
            exposure_fraction: sum_masses(bin) / total_mass,
            rows: bin.len(),
        }
    };
    split_into_bins(&order, LIFT_BIN_COUNT, |row| rates[row], get_mass).into_iter().map(summarise_bin).collect()
}
