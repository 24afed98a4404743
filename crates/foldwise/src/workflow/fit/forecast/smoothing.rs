//! Smooths series on a grid under the local level model (Durbin and Koopman 2012, chapter 2).

use rayon::prelude::*;

/// The ratios of the level's variance per bucket to the noise's that are compared.
const SIGNAL_RATIOS: [f64; 9] = [1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3];
/// A bucket's seasonal effect is estimated from this many years on each side.
const NEIGHBOUR_YEAR_COUNT: i32 = 3;

/// One value per bucket. A bucket with no rows has the weight 0.
#[derive(Clone)]
pub struct GridSeries {
    pub values: Vec<f64>,
    /// Those that are not 0 average 1.
    pub weights: Vec<f64>,
    /// The series' weight in choices that all series share.
    pub importance: f64,
}

impl GridSeries {
    /// Each value less the mean of the `window_length` buckets around it.
    fn subtract_moving_average(&self, window_length: usize) -> Vec<f64> {
        let mut sums = vec![[0.0; 2]];
        for (value, weight) in self.values.iter().zip(&self.weights) {
            let [value_sum, weight_sum] = sums[sums.len() - 1];
            sums.push([value_sum + weight * value, weight_sum + weight]);
        }
        let subtract = |(bucket, value): (usize, &f64)| {
            let start = bucket.saturating_sub(window_length / 2).min(self.values.len() - window_length);
            let [first, last] = [sums[start], sums[start + window_length]];
            value - (last[0] - first[0]) / (last[1] - first[1]).max(f64::MIN_POSITIVE)
        };
        self.values.iter().enumerate().map(subtract).collect()
    }

    /// Each bucket's deviation from the annual mean, and the mean deviation of the same season in other years, if any has it.
    fn compare_years(&self, period: f64) -> Vec<(f64, Option<f64>)> {
        let deviations = self.subtract_moving_average((period.round() as usize).min(self.values.len()));
        let average_other_years = |bucket: usize| {
            let years = (-NEIGHBOUR_YEAR_COUNT..=NEIGHBOUR_YEAR_COUNT).filter(|&year| year != 0);
            let others =
                years.filter_map(|year| bucket.checked_add_signed((f64::from(year) * period).round() as isize));
            let [mut value_sum, mut weight_sum] = [0.0; 2];
            for other in others.filter(|&other| other < deviations.len() && self.weights[other] > 0.0) {
                value_sum += self.weights[other] * deviations[other];
                weight_sum += self.weights[other];
            }
            (deviations[bucket], (weight_sum > 0.0).then(|| value_sum / weight_sum))
        };
        (0..deviations.len()).map(average_other_years).collect()
    }

    /// The Kalman filter's levels and variances, and the weighted sum of its squared one-step errors.
    fn filter(&self, signal_ratio: f64) -> (Vec<[f64; 2]>, f64) {
        let mut level = 0.0;
        let mut variance = 1e6;
        let mut error_sum = 0.0;
        let update = |(value, weight): (&f64, &f64)| {
            variance += signal_ratio;
            if *weight > 0.0 {
                let gain = variance / (variance + weight.recip());
                error_sum += weight * (value - level).powi(2);
                level += gain * (value - level);
                variance *= 1.0 - gain;
            }
            [level, variance]
        };
        (self.values.iter().zip(&self.weights).map(update).collect(), error_sum)
    }

    fn smooth(&self, signal_ratio: f64) -> Vec<f64> {
        let states = self.filter(signal_ratio).0;
        let mut levels: Vec<f64> = states.iter().map(|state| state[0]).collect();
        for bucket in (1..levels.len()).rev() {
            let [level, variance] = states[bucket - 1];
            levels[bucket - 1] = level + variance / (variance + signal_ratio) * (levels[bucket] - level);
        }
        levels
    }
}

/// Removes what the same season of other years predicts, so that the trend leaves it to the calendar's terms.
pub fn remove_seasonality(all_series: &mut [GridSeries], period: f64) {
    let comparisons: Vec<_> = all_series.par_iter().map(|series| series.compare_years(period)).collect();
    let [mut product, mut norm] = [0.0; 2];
    for (series, comparison) in all_series.iter().zip(&comparisons) {
        for (&weight, &(deviation, seasonal)) in
            series.weights.iter().zip(comparison).filter(|(weight, _)| **weight > 0.0)
        {
            let seasonal = seasonal.unwrap_or(0.0);
            product += series.importance * weight * deviation * seasonal;
            norm += series.importance * weight * seasonal * seasonal;
        }
    }
    let shrinkage = if norm > 0.0 { (product / norm).clamp(0.0, 1.0) } else { 0.0 };
    for (series, comparison) in all_series.iter_mut().zip(&comparisons) {
        for (value, &(deviation, seasonal)) in series.values.iter_mut().zip(comparison) {
            // A season that was seen once is taken to be as seasonal as the others.
            *value -= shrinkage * seasonal.unwrap_or(deviation);
        }
    }
}

/// Each series' smoothed levels, under the one signal ratio that predicts all of them best a bucket ahead.
pub fn smooth_levels(all_series: &[GridSeries]) -> Vec<Vec<f64>> {
    let sum_errors =
        |ratio: f64| all_series.iter().map(|series| series.importance * series.filter(ratio).1).sum::<f64>();
    let scored = SIGNAL_RATIOS.into_par_iter().map(|ratio| (sum_errors(ratio), ratio));
    let signal_ratio = scored.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(SIGNAL_RATIOS[0], |(_, ratio)| ratio);
    all_series.par_iter().map(|series| series.smooth(signal_ratio)).collect()
}
