//! Cluster-robust 95% intervals for the means of scores on held-out rows.

use super::{compute_critical_value, compute_wilson_interval};
use crate::kernels::dot;

/// The largest half-width of an interval on the log scale.
const MAX_LOG_MARGIN: f64 = 10.0;
/// The tail extrapolation's constants, calibrated on simulated Student, lognormal and zero-inflated errors.
const LIGHT_TAIL_INDEX: f64 = 0.35;
const STRONG_EXTRAPOLATION: TailExtrapolation = TailExtrapolation { rate: 4.0, max_factor: 6.0 };
const MILD_EXTRAPOLATION: TailExtrapolation = TailExtrapolation { rate: 1.5, max_factor: 1.5 };
const REFERENCE_EXTRAPOLATION: TailExtrapolation = TailExtrapolation { rate: 3.0, max_factor: 3.0 };

/// What is known of the upper tail of a sample's distribution.
#[derive(Clone, Copy, Debug)]
pub enum Tail<'a> {
    /// It decays exponentially, as that of a log loss does.
    Exponential,
    /// It may be a power law. The slice holds any further draws from about the same distribution.
    Unknown(&'a [f64]),
}

/// A missed value is the expected maximum times `exp(rate * excess tail index) - 1`, or at most `max_factor`.
#[derive(Clone, Copy)]
struct TailExtrapolation {
    rate: f64,
    max_factor: f64,
}

/// Weighted rows in clusters that are independent of each other.
pub struct ClusteredSample {
    /// Normalised to sum to 1.
    weights: Vec<f64>,
    cluster_indices: Vec<usize>,
    cluster_count: usize,
    /// These rows' fraction of all scored rows. Variances are scaled to apply to the mean over all of them.
    sampled_fraction: f64,
}

/// The uncertainty of an estimate.
#[derive(Clone, Copy, Debug)]
pub struct Uncertainty {
    /// The standard error.
    pub standard_error: f64,
    /// The half-width of the 95% interval.
    pub margin: f64,
}

impl ClusteredSample {
    /// Rows with equal `keys` form a cluster. `sampled_fraction` multiplies every variance. It is 1 unless the
    /// clusters are a sample of those that were scored.
    pub fn new(keys: &[u64], weights: &[f64], sampled_fraction: f64) -> Self {
        let mut sorted_rows = Vec::from_iter(0..keys.len());
        sorted_rows.sort_unstable_by_key(|&row| keys[row]);
        let mut cluster_indices = vec![0; keys.len()];
        let mut cluster_count = 0;
        for cluster_rows in sorted_rows.chunk_by(|&a, &b| keys[a] == keys[b]) {
            for &row in cluster_rows {
                cluster_indices[row] = cluster_count;
            }
            cluster_count += 1;
        }
        let total_weight: f64 = weights.iter().sum();
        let weights = weights.iter().map(|weight| weight / total_weight).collect();
        Self { weights, cluster_indices, cluster_count, sampled_fraction }
    }

    /// The weighted mean of one value per row.
    pub fn compute_mean(&self, values: &[f64]) -> f64 {
        dot(&self.weights, values)
    }

    fn sum_per_cluster(&self, get_value: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.cluster_count];
        for (row, &cluster) in self.cluster_indices.iter().enumerate() {
            sums[cluster] += self.weights[row] * get_value(row);
        }
        sums
    }

    /// The uncertainty of the weighted mean of one value per row. The degrees of freedom are Satterthwaite's, so they
    /// fall where a few clusters dominate the variance.
    pub fn compute_uncertainty(&self, values: &[f64]) -> Uncertainty {
        let mean = self.compute_mean(values);
        // Relative to the largest value, the squares neither overflow nor underflow.
        let scale = values.iter().fold(f64::MIN_POSITIVE, |scale, value| scale.max(value.abs()));
        let sums = self.sum_per_cluster(|row| (values[row] - mean) / scale);
        let variance: f64 = sums.iter().map(|sum| sum * sum).sum();
        if variance == 0.0 || self.cluster_count < 2 {
            return Uncertainty { standard_error: 0.0, margin: 0.0 };
        }
        let count = self.cluster_count as f64;
        // The squared coefficient of variation of the variance estimate.
        let variability = sums.iter().map(|sum| (sum * sum / variance).powi(2)).sum::<f64>() - count.recip();
        let degrees_of_freedom = (2.0 / variability.max(1e-12)).min(count - 1.0);
        let standard_error = scale * (variance * self.sampled_fraction * count / (count - 1.0)).sqrt();
        Uncertainty { standard_error, margin: standard_error * compute_critical_value(degrees_of_freedom) }
    }

    /// The interval for `mean`, the mean of non-negative values. It is symmetric on the log scale unless the values
    /// are heavy-tailed. A sample that missed the tail underestimates both the mean and its variance, so the upper end
    /// then allows for one more extreme value (Fay and Feuer 1997).
    pub fn compute_positive_interval(&self, mean: f64, values: &[f64], tail: Tail<'_>) -> (f64, f64) {
        let sample_mean = self.compute_mean(values);
        let uncertainty = self.compute_uncertainty(values);
        // `min` also replaces the NaN from a mean of 0.
        let log_margin = if self.cluster_count < 2 {
            MAX_LOG_MARGIN
        } else {
            (uncertainty.margin / sample_mean).min(MAX_LOG_MARGIN)
        };
        let size = values.len() as f64;
        let weighted: Vec<f64> =
            values.iter().zip(&self.weights).map(|(value, weight)| value * weight * size).collect();
        // A larger sample shows the tail better than the one whose mean is in doubt.
        let (extrapolation, reference) = match tail {
            Tail::Exponential => (MILD_EXTRAPOLATION, &[][..]),
            Tail::Unknown(reference) if reference.len() >= 2 * values.len() => (MILD_EXTRAPOLATION, reference),
            Tail::Unknown(reference) => (STRONG_EXTRAPOLATION, reference),
        };
        let reference_value = extrapolate_tail(reference.to_vec(), values.len(), REFERENCE_EXTRAPOLATION);
        let extreme_value = extrapolate_tail(weighted, values.len(), extrapolation).max(reference_value);
        // Relative to the extended mean, so that no square overflows.
        let extension = extreme_value / self.compute_effective_size().max(size);
        let extended_mean = mean + extension;
        let relative_variance = (uncertainty.standard_error.hypot(extension) / extended_mean).powi(2);
        // The Wilson-Hilferty approximation of a gamma distribution's quantile.
        let cube_root =
            1.0 - relative_variance / 9.0 + compute_critical_value(f64::INFINITY) * (relative_variance / 9.0).sqrt();
        let tail_end = if extension > 0.0 { extended_mean * cube_root.powi(3) } else { 0.0 };
        (mean / log_margin.exp(), (mean * log_margin.exp()).max(tail_end))
    }

    /// Kish's effective number of clusters, which applies if each cluster's rows are identical.
    pub fn compute_effective_size(&self) -> f64 {
        self.sum_per_cluster(|_| 1.0).iter().map(|weight| weight * weight * self.sampled_fraction).sum::<f64>().recip()
    }

    /// Wilson's interval, at the effective sample size, for `proportion`, the mean of values of 0 or 1.
    pub fn compute_proportion_interval(&self, proportion: f64, values: &[f64]) -> (f64, f64) {
        let mut effective_size = self.compute_effective_size();
        // Equal values have a variance of rounding error alone, which says nothing of the clusters.
        if values.iter().any(|&value| value != values[0]) {
            let mean = self.compute_mean(values);
            let variance = self.compute_uncertainty(values).standard_error.powi(2);
            let max_size = values.len() as f64 / self.sampled_fraction;
            effective_size = (mean * (1.0 - mean) / variance).min(max_size).max(effective_size);
        }
        compute_wilson_interval(proportion.clamp(0.0, 1.0), effective_size)
    }
}

/// A value that a sample of `sample_size` may have missed: its expected maximum, times a factor that grows with
/// Hill's estimate of the tail index. It is 0 for a light tail.
fn extrapolate_tail(mut values: Vec<f64>, sample_size: usize, extrapolation: TailExtrapolation) -> f64 {
    let tail_size = values.len().isqrt().max(3);
    if values.len() <= tail_size {
        return 0.0;
    }
    let maximum_rank = (values.len() / sample_size.max(1)).clamp(1, tail_size) - 1;
    let (tail, &mut threshold, _) = values.select_nth_unstable_by(tail_size, |a, b| b.total_cmp(a));
    tail.sort_unstable_by(|a, b| b.total_cmp(a));
    let tail_index = tail.iter().map(|value| (value / threshold).ln()).sum::<f64>() / tail_size as f64;
    // `max` also replaces the NaN from a tail of zeros.
    tail[maximum_rank]
        * (extrapolation.rate * (tail_index - LIGHT_TAIL_INDEX).max(0.0)).exp_m1().min(extrapolation.max_factor)
}
