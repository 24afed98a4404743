//! Scores with 95% confidence intervals.

use foldwise_core::stats::{ClusteredSample, Tail, compute_wilson_interval};

use super::accumulator::{LossTotals, RowLosses, ScoreAccumulator};
use super::classification::score_classes;
use super::regression::score_numbers;
use super::timeline::compute_timeline;
use crate::data::RowMetadata;
use crate::model::{Checks, Score, Scores};

/// How rows depend on each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependence {
    /// Only duplicates do.
    Independent,
    /// Within each unit key.
    Grouped,
    /// Between close unit keys, which are times.
    Chronological,
}

/// What the intervals assume of the scored rows.
pub struct SamplingModel {
    pub dependence: Dependence,
    /// Inflates every variance.
    pub variance_factor: f64,
    /// A regression's residuals on other held-out rows, which show more of their tail.
    pub reference_residuals: Vec<f64>,
}

impl From<Dependence> for SamplingModel {
    fn from(dependence: Dependence) -> Self {
        Self { dependence, variance_factor: 1.0, reference_residuals: Vec::new() }
    }
}

/// The scores of held-out rows.
#[derive(Clone)]
pub struct HoldoutResult {
    pub scores: Scores,
    pub checks: Checks,
    pub row_count: usize,
    /// The mean squared error, deviance, pinball loss or log loss of the model and of the baseline. It is the squared
    /// error if a target is outside the domain of the deviance.
    pub loss: f64,
    pub baseline_loss: f64,
    /// How many standard errors `loss` is below `baseline_loss`.
    pub z_score: f64,
}

/// A key per row that is equal within each independent cluster. Blocks of consecutive times count as independent.
pub fn compute_cluster_keys(metadata: &RowMetadata, dependence: Dependence) -> Vec<u64> {
    let unit_keys = &metadata.unit_keys;
    if dependence != Dependence::Chronological {
        return unit_keys.clone();
    }
    let mut times = unit_keys.clone();
    times.sort_unstable();
    let block_size = times.len().isqrt().max(times.len() / 30);
    let blocks: Vec<u64> =
        unit_keys.iter().map(|key| (times.partition_point(|time| time < key) / block_size) as u64).collect();
    if blocks.iter().all(|&block| block == 0) { metadata.keys.clone() } else { blocks }
}

/// The scored rows, in independent clusters.
pub(super) struct ScoredSample<'a> {
    pub rows: &'a ScoreAccumulator,
    /// The means over all scored rows.
    pub means: LossTotals,
    /// For a score of all rows, whose variance is estimated from the retained ones.
    pub clusters: ClusteredSample,
    cluster_keys: Vec<u64>,
    /// The multipliers of the variance of a score of the retained rows, and of one of all rows.
    variance_factor: f64,
    total_variance_factor: f64,
}

impl<'a> ScoredSample<'a> {
    fn new(rows: &'a ScoreAccumulator, model: &SamplingModel) -> Self {
        let metadata = &rows.retained.metadata;
        // Retained rows are a uniform sample of independent rows, but not of clusters.
        let retained_fraction = match model.dependence {
            Dependence::Independent => (metadata.keys.len() as f64 / rows.row_count as f64).min(1.0),
            Dependence::Grouped | Dependence::Chronological => 1.0,
        };
        let cluster_keys = compute_cluster_keys(metadata, model.dependence);
        let total_variance_factor = retained_fraction * model.variance_factor;
        Self {
            rows,
            means: rows.totals.compute_means(),
            clusters: ClusteredSample::new(&cluster_keys, &metadata.weights, total_variance_factor),
            cluster_keys,
            variance_factor: model.variance_factor,
            total_variance_factor,
        }
    }

    /// The half-width of the interval of a score of the retained rows alone, from each row's influence on it.
    pub fn compute_retained_margin(&self, influences: &[f64]) -> f64 {
        self.clusters.compute_uncertainty(influences).margin
            * (self.variance_factor / self.total_variance_factor).sqrt()
    }

    /// The clusters of some retained rows, each weighted by its exposure too, for a score of those rows alone.
    pub fn cluster_retained_subset(&self, rows: &[usize]) -> ClusteredSample {
        self.cluster_subset(rows, self.variance_factor)
    }

    fn cluster_subset(&self, rows: &[usize], variance_factor: f64) -> ClusteredSample {
        let retained = &self.rows.retained;
        let keys: Vec<u64> = rows.iter().map(|&row| self.cluster_keys[row]).collect();
        let weights: Vec<f64> =
            rows.iter().map(|&row| retained.metadata.weights[row] * retained.get_exposure(row)).collect();
        ClusteredSample::new(&keys, &weights, variance_factor)
    }

    /// The mean of a non-negative measure.
    pub fn score_mean(&self, get_measure: fn(&RowLosses) -> f64, tail: Tail<'_>) -> Score {
        let value = get_measure(&self.means.model);
        let (low, high) =
            self.clusters.compute_positive_interval(value, &self.rows.retained.list_measures(get_measure), tail);
        Score { value, low, high, baseline: get_measure(&self.means.baseline) }
    }

    /// The accuracy of a classifier, or the coverage of a quantile.
    pub fn score_hit_rate(&self) -> Score {
        let value = self.means.model.hit.min(1.0);
        let hits = self.rows.retained.list_measures(|losses| losses.hit);
        let (low, high) = self.clusters.compute_proportion_interval(value, &hits);
        Score { value, low, high, baseline: self.means.baseline.hit }
    }

    /// The accuracy `value` among all rows that satisfy a condition, which `is_included` tests on a retained row.
    pub fn score_conditional_accuracy(&self, value: f64, baseline: f64, is_included: impl Fn(usize) -> bool) -> Score {
        let losses = &self.rows.retained.losses;
        let rows: Vec<usize> = (0..losses.len()).filter(|&row| is_included(row)).collect();
        let hits: Vec<f64> = rows.iter().map(|&row| losses[row].hit).collect();
        let (low, high) = match rows.is_empty() {
            true => (0.0, 1.0),
            false => self.cluster_subset(&rows, self.total_variance_factor).compute_proportion_interval(value, &hits),
        };
        Score { value, low, high, baseline }
    }
}

impl HoldoutResult {
    /// `rows` must not be empty. `classes` starts with the model's, which have the frequencies `baseline`.
    pub fn new(rows: &ScoreAccumulator, classes: &[String], baseline: &[f64], model: &SamplingModel) -> Self {
        let sample = ScoredSample::new(rows, model);
        let (scores, checks) = match classes.is_empty() {
            true => score_numbers(&sample, &model.reference_residuals),
            false => score_classes(&sample, classes, baseline),
        };
        let LossTotals { model, baseline, .. } = sample.means;
        let mut result = Self {
            scores,
            checks: Checks { timeline: compute_timeline(rows), ..checks },
            row_count: rows.row_count,
            loss: model.squared_error,
            baseline_loss: baseline.squared_error,
            z_score: 0.0,
        };
        if !rows.targets.has_invalid {
            let row_losses = rows.retained.baseline_losses.iter().zip(&rows.retained.losses);
            let gains: Vec<f64> = row_losses.map(|(baseline_loss, losses)| baseline_loss - losses.loss).collect();
            let standard_error = sample.clusters.compute_uncertainty(&gains).standard_error.max(1e-9 * baseline.loss);
            result.loss = model.loss;
            result.baseline_loss = baseline.loss;
            result.z_score = (baseline.loss - model.loss) / standard_error.max(f64::MIN_POSITIVE);
        }
        result
    }
}

/// The interval of a `value` in 0..=1 that is symmetric on the logit scale, from its `margin` on its own scale. A value
/// at either end has no variance, and gets Wilson's interval for `fallback_size` trials.
pub(super) fn compute_logit_interval(value: f64, margin: f64, fallback_size: f64) -> (f64, f64) {
    let odds_ratio = (margin / (value * (1.0 - value))).exp();
    let get_end = |ratio: f64| 1.0 / (1.0 + (1.0 - value) / value * ratio);
    if odds_ratio > 1.0 && odds_ratio.is_finite() && value < 1.0 - 1e-9 {
        (get_end(odds_ratio), get_end(odds_ratio.recip()))
    } else {
        compute_wilson_interval(value.min(1.0), fallback_size)
    }
}
