//! Statistics of grouped and of ordered rows.

use crate::data::NumberProfile;
use crate::model::apply_inverse_link;
use crate::workflow::fit::validation::TrainingData;
use foldwise_core::loss::Objective;
use foldwise_core::stats::argmax;

/// A statistic this many standard errors from 0 is significant.
const CRITICAL_Z: f64 = 3.5;
/// With fewer groups, a grouping is a categorical variable and not a set of entities.
pub const MIN_GROUP_COUNT: usize = 20;
/// The fraction of the rows that must share their group with another row.
pub const MIN_GROUPED_FRACTION: f64 = 0.05;
/// The intraclass correlation of the target from which groups matter.
pub const MIN_TARGET_CORRELATION: f64 = 0.1;
/// The most rows that one group may hold, as a fraction.
pub const MAX_GROUP_FRACTION: f64 = 0.2;
const MIN_QUERY_COUNT: usize = 96;
const MAX_QUERY_COUNT: usize = 768;
const MAX_REFERENCE_COUNT: usize = 1 << 14;
/// If each row has one copy, this many query rows should have it among the reference rows.
const EXPECTED_COPY_COUNT: f64 = 24.0;

/// Each of the first `query_count` training rows is compared with each of the first `reference_count`.
pub struct PairBudget {
    pub query_count: usize,
    pub reference_count: usize,
    /// The reference rows' fraction of the table.
    pub reference_fraction: f64,
}

impl PairBudget {
    pub fn new(data: &TrainingData<'_>) -> Self {
        let reference_count = data.row_count().min(MAX_REFERENCE_COUNT);
        let reference_fraction = reference_count as f64 / data.all_rows.sample.population_size() as f64;
        let query_count = ((EXPECTED_COPY_COUNT / reference_fraction) as usize).clamp(MIN_QUERY_COUNT, MAX_QUERY_COUNT);
        Self { query_count: query_count.min(reference_count), reference_count, reference_fraction }
    }
}

/// A partition of the training rows.
pub struct Grouping {
    pub groups: Vec<Vec<usize>>,
    row_count: usize,
}

impl Grouping {
    /// Groups the rows that have equal `keys`.
    pub fn from_keys(keys: &[u64]) -> Self {
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_by_key(|&row| keys[row]);
        Self {
            groups: order.chunk_by(|&a, &b| keys[a] == keys[b]).map(<[usize]>::to_vec).collect(),
            row_count: keys.len(),
        }
    }

    /// The fraction of the rows in the largest group.
    pub fn get_largest_fraction(&self) -> f64 {
        self.groups.iter().map(Vec::len).max().unwrap_or(0) as f64 / self.row_count as f64
    }

    /// The fraction of the rows that are not alone in their group.
    pub fn compute_grouped_fraction(&self) -> f64 {
        1.0 - self.groups.iter().filter(|group| group.len() == 1).count() as f64 / self.row_count as f64
    }

    /// Whether the groups are many, small and common enough to be entities. `sampled_fraction` thins them.
    pub fn resembles_entities(&self, sampled_fraction: f64) -> bool {
        let largest_fraction = self.get_largest_fraction();
        // The largest group may be a point mass, such as the rows that are 0 in every column.
        self.groups.len() >= MIN_GROUP_COUNT
            && largest_fraction <= MAX_GROUP_FRACTION
            && self.compute_grouped_fraction() - largest_fraction >= MIN_GROUPED_FRACTION * sampled_fraction
    }

    /// The fraction of the variance of `values` that lies between groups, or 0 if that is not significant.
    pub fn compute_intraclass_correlation(&self, values: &[f64]) -> f64 {
        let mut within_squares = 0.0;
        let mut within_freedom = 0.0;
        for group in self.groups.iter().filter(|group| group.len() > 1) {
            let profile = NumberProfile::from_values(&group.iter().map(|&row| values[row]).collect::<Vec<_>>());
            within_squares += profile.sum_of_squares;
            within_freedom += profile.count.saturating_sub(1) as f64;
        }
        let total = NumberProfile::from_values(values);
        let correlation = 1.0 - (within_squares / within_freedom) / (total.sum_of_squares / (total.count as f64 - 1.0));
        let standard_error = (2.0 * self.groups.len() as f64 / (within_freedom * total.count as f64)).sqrt();
        if correlation > CRITICAL_Z * standard_error { correlation } else { 0.0 }
    }
}

/// The training targets in a form that outliers do not dominate: clamped and standardised, or for classes the
/// indicator of the most frequent one.
pub fn get_robust_targets(data: &TrainingData<'_>) -> Vec<f64> {
    if data.objective().class_count().is_none() {
        return standardise_and_clamp(data.targets());
    }
    let majority_class = argmax(&data.compute_baseline()) as f64;
    data.targets().iter().map(|&target| f64::from(target == majority_class)).collect()
}

/// Each training row's residual, or for classes that of the most frequent one.
pub fn compute_residuals(data: &TrainingData<'_>, objective: Objective, raw_predictions: &[f64]) -> Vec<f64> {
    let predictions = apply_inverse_link(objective, raw_predictions);
    let class = argmax(&data.compute_baseline());
    let get_residual = |(row, &target): (usize, &f64)| match objective.class_count() {
        Some(class_count) => f64::from(target == class as f64) - predictions[row * class_count + class],
        None => target - predictions[row],
    };
    data.targets().iter().enumerate().map(get_residual).collect()
}

pub fn standardise_and_clamp(values: &[f64]) -> Vec<f64> {
    let profile = NumberProfile::from_values(values);
    values.iter().map(|value| ((value - profile.mean) / profile.std_dev()).clamp(-3.0, 3.0)).collect()
}

/// The correlation within `pairs` of centred values, if it is significant and above `min_correlation`.
pub fn test_correlation(pairs: impl Iterator<Item = (f64, f64)>, min_correlation: f64) -> Option<f64> {
    let mut cross_product = 0.0;
    let mut null_variance = 0.0;
    let mut sum_of_squares = 0.0;
    for (a, b) in pairs {
        cross_product += a * b;
        null_variance += (a * b).powi(2);
        sum_of_squares += (a * a).midpoint(b * b);
    }
    let correlation = cross_product / sum_of_squares;
    (correlation > min_correlation && cross_product > CRITICAL_Z * f64::sqrt(null_variance)).then_some(correlation)
}
