//! Continues series by a recency-weighted level and a damped slope, which rolling-origin validation combines.

use rayon::prelude::*;

use super::smoothing::GridSeries;

/// The slope's half-lives, and the time scales of its damping, as fractions of the series' length.
const SLOPE_HALF_LIVES: [f64; 3] = [0.04, 0.15, 1.0];
const DAMPING_SCALES: [f64; 3] = [0.1, 0.6, 30.0];
/// The first origin, and the half-life of an origin's weight, as fractions of the length.
const FIRST_ORIGIN: f64 = 0.3;
const ORIGIN_HALF_LIFE: f64 = 0.4;
const MAX_ORIGIN_COUNT: usize = 64;
/// Longer horizons, as a fraction of the length, have too few origins and reuse the last weights.
const MAX_VALIDATED_HORIZON: f64 = 0.3;
const MAX_VALIDATED_SERIES: usize = 200;
/// A rule's weight is a negative power of its error. The power grows with the number of independent errors.
const MIN_SHARPNESS: f64 = 3.0;
const MAX_SHARPNESS: f64 = 24.0;

/// The sums of a linear regression on time, with exponentially decaying weights. Time is 0 at the latest bucket.
#[derive(Clone, Copy, Default)]
struct DiscountedSums {
    weight: f64,
    mean_time: f64,
    mean_value: f64,
    time_squares: f64,
    cross_products: f64,
}

impl DiscountedSums {
    fn advance(&mut self, discount: f64, value: f64, weight: f64) {
        self.mean_time -= 1.0;
        self.weight *= discount;
        self.time_squares *= discount;
        self.cross_products *= discount;
        if weight > 0.0 {
            let fraction = weight / (self.weight + weight);
            let [time_change, value_change] = [-self.mean_time, value - self.mean_value];
            self.time_squares += self.weight * fraction * time_change * time_change;
            self.cross_products += self.weight * fraction * time_change * value_change;
            self.mean_time += fraction * time_change;
            self.mean_value += fraction * value_change;
            self.weight += weight;
        }
    }

    /// Shrunk where the rows cover much less time than `half_life`, as those of a new series do.
    fn compute_slope(self, half_life: f64) -> f64 {
        self.cross_products / (self.time_squares + half_life * half_life / 8.0 + 1.0)
    }
}

/// One way to continue a series. Its half-lives are indices into [`Projector::half_lives`].
#[derive(Clone, Copy)]
struct Rule {
    level: usize,
    /// The slope's half-life, and the time scale over which the slope decays.
    slope: Option<(usize, f64)>,
}

impl Rule {
    /// The time over which the slope acts in full, up to `horizon`.
    fn compute_damped_horizon(self, horizon: usize) -> f64 {
        self.slope.map_or(0.0, |(_, scale)| -scale * (-(horizon as f64) / scale).exp_m1())
    }
}

/// The rules for series of one length, and their weights at each horizon.
pub struct Projector {
    half_lives: Vec<f64>,
    rules: Vec<Rule>,
    /// In buckets after the last.
    pub horizons: Vec<usize>,
    /// For each horizon, each rule's damped horizon.
    damped_horizons: Vec<Vec<f64>>,
    /// For each horizon, each rule's weight.
    weights: Vec<Vec<f64>>,
    /// For each horizon, the combined forecast's mean squared error. It never falls.
    pub error_variances: Vec<f64>,
}

/// The errors of every rule in one forecast.
struct Trial {
    weight: f64,
    errors: Vec<f64>,
}

impl Projector {
    /// Validates the rules on `all_series`, which have `length` buckets each.
    pub fn fit(all_series: &[GridSeries], length: usize) -> Self {
        let scale = length as f64;
        let level_half_lives = std::iter::successors(Some(0.25), |&value| (value < 0.5 * scale).then_some(2.0 * value));
        let half_lives: Vec<f64> =
            SLOPE_HALF_LIVES.map(|fraction| fraction * scale).into_iter().chain(level_half_lives).collect();
        let mut rules = Vec::new();
        for level in SLOPE_HALF_LIVES.len()..half_lives.len() {
            rules.push(Rule { level, slope: None });
            for slope in (0..SLOPE_HALF_LIVES.len()).filter(|&slope| half_lives[slope] >= half_lives[level].max(2.0)) {
                rules.extend(DAMPING_SCALES.map(|fraction| Rule { level, slope: Some((slope, fraction * scale)) }));
            }
        }
        let horizons: Vec<usize> =
            std::iter::successors(Some(1), |&horizon| (horizon < length).then_some(2 * horizon)).collect();
        let damp = |&horizon: &usize| rules.iter().map(|rule| rule.compute_damped_horizon(horizon)).collect();
        let damped_horizons = horizons.iter().map(damp).collect();
        let mut projector =
            Self { half_lives, rules, horizons, damped_horizons, weights: Vec::new(), error_variances: Vec::new() };
        projector.fit_weights(all_series, length);
        projector
    }

    /// The sums under each half-life, after each of the ascending `origins`.
    fn list_states(&self, series: &GridSeries, origins: &[usize]) -> Vec<Vec<DiscountedSums>> {
        let discounts: Vec<f64> = self.half_lives.iter().map(|half_life| 0.5_f64.powf(half_life.recip())).collect();
        let mut state = vec![DiscountedSums::default(); discounts.len()];
        let mut next_bucket = 0;
        let advance_to = |&origin: &usize| {
            for bucket in std::mem::replace(&mut next_bucket, origin + 1)..=origin {
                for (sums, &discount) in state.iter_mut().zip(&discounts) {
                    sums.advance(discount, series.values[bucket], series.weights[bucket]);
                }
            }
            state.clone()
        };
        origins.iter().map(advance_to).collect()
    }

    /// Each rule's forecast at the horizon of this index.
    fn iter_forecasts(&self, state: &[DiscountedSums], horizon_index: usize) -> impl Iterator<Item = f64> {
        self.rules.iter().zip(&self.damped_horizons[horizon_index]).map(|(rule, damped_horizon)| {
            let level = state[rule.level];
            let slope = rule.slope.map_or(0.0, |(index, _)| state[index].compute_slope(self.half_lives[index]));
            level.mean_value + slope * (damped_horizon - level.mean_time)
        })
    }

    fn fit_weights(&mut self, all_series: &[GridSeries], length: usize) {
        let first_origin = (FIRST_ORIGIN * length as f64) as usize;
        let stride = (length - first_origin).div_ceil(MAX_ORIGIN_COUNT);
        let mut origins: Vec<usize> = (first_origin..length - 1).rev().step_by(stride).collect();
        origins.reverse();
        let mut validated: Vec<&GridSeries> = all_series.iter().filter(|series| series.importance > 0.0).collect();
        validated.sort_by(|a, b| b.importance.total_cmp(&a.importance));
        validated.truncate(MAX_VALIDATED_SERIES);
        let states: Vec<_> = validated.par_iter().map(|series| self.list_states(series, &origins)).collect();
        for (index, horizon) in self.horizons.clone().into_iter().enumerate() {
            let mut trials = Vec::new();
            let is_validated = index == 0 || horizon as f64 <= MAX_VALIDATED_HORIZON * length as f64;
            for (series, states) in validated.iter().zip(&states).filter(|_| is_validated) {
                for (&origin, state) in origins.iter().zip(states).filter(|(_, state)| state[0].weight > 0.0) {
                    let Some(&weight) = series.weights.get(origin + horizon).filter(|&&weight| weight > 0.0) else {
                        continue;
                    };
                    let recency = 0.5_f64.powf((length - origin) as f64 / (ORIGIN_HALF_LIFE * length as f64));
                    let errors =
                        self.iter_forecasts(state, index).map(|forecast| series.values[origin + horizon] - forecast);
                    trials.push(Trial { weight: series.importance * weight * recency, errors: errors.collect() });
                }
            }
            let window_count = (length - first_origin) as f64 / horizon.max(stride) as f64;
            self.add_horizon(&trials, window_count * (validated.len() as f64).sqrt());
        }
    }

    /// Appends the next horizon's weights and error variance. `trials` count as `independent_count` errors.
    fn add_horizon(&mut self, trials: &[Trial], independent_count: f64) {
        let variances = &self.error_variances;
        let previous_variance = variances.last().copied().unwrap_or(0.0);
        if trials.is_empty() {
            let flat = || {
                self.rules
                    .iter()
                    .map(|rule| f64::from(rule.slope.is_none() && rule.level + 1 == self.half_lives.len()))
                    .collect()
            };
            self.weights.push(self.weights.last().cloned().unwrap_or_else(flat));
            // The horizon has doubled. A random walk's variance would double too.
            let growth = variances
                .last_chunk()
                .map_or(2.0, |[earlier, later]| (later / earlier.max(f64::MIN_POSITIVE)).clamp(1.3, 3.0));
            self.error_variances.push(growth * previous_variance);
            return;
        }
        let total_weight: f64 = trials.iter().map(|trial| trial.weight).sum();
        let average_squares = |get_error: &dyn Fn(&Trial) -> f64| {
            (trials.iter().map(|trial| trial.weight * get_error(trial).powi(2)).sum::<f64>() / total_weight)
                .max(f64::MIN_POSITIVE)
        };
        let losses: Vec<f64> = (0..self.rules.len()).map(|rule| average_squares(&|trial| trial.errors[rule])).collect();
        let min_loss = losses.iter().copied().fold(f64::MAX, f64::min);
        let sharpness = (MIN_SHARPNESS + 0.5 * independent_count).min(MAX_SHARPNESS);
        let scores: Vec<f64> = losses.iter().map(|loss| (min_loss / loss).powf(sharpness)).collect();
        let total_score: f64 = scores.iter().sum();
        let weights: Vec<f64> = scores.iter().map(|score| score / total_score).collect();
        // The weights were fitted to these errors.
        let optimism = 1.0 + 2.0 / independent_count;
        let variance = optimism * average_squares(&|trial| foldwise_core::kernels::dot(&weights, &trial.errors));
        self.error_variances.push(variance.max(previous_variance));
        self.weights.push(weights);
    }

    /// The forecast at each horizon.
    pub fn project(&self, series: &GridSeries) -> Vec<f64> {
        let state = &self.list_states(series, &[series.values.len() - 1])[0];
        let combine = |(index, weights): (usize, &Vec<f64>)| {
            self.iter_forecasts(state, index).zip(weights).map(|(forecast, weight)| forecast * weight).sum()
        };
        self.weights.iter().enumerate().map(combine).collect()
    }

    /// At the horizon of this index, the level's mean half-life in buckets, and the mean fraction of the slope kept.
    pub fn describe_weights(&self, index: usize) -> [f64; 2] {
        let average = |get_value: &dyn Fn(usize) -> f64| -> f64 {
            self.weights[index].iter().enumerate().map(|(rule, weight)| weight * get_value(rule)).sum()
        };
        [
            average(&|rule| self.half_lives[self.rules[rule].level].ln()).exp(),
            average(&|rule| self.damped_horizons[index][rule]) / self.horizons[index] as f64,
        ]
    }
}
