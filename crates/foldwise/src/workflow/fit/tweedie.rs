//! Chooses the Tweedie power by profile likelihood, with the series of Dunn and Smyth (2005) for the density.

use foldwise_core::loss::{Loss, Objective};
use foldwise_core::pool;
use rayon::prelude::*;
use statrs::function::gamma::ln_gamma;

use super::capacity::Capacity;
use super::config::SearchConfig;
use super::search::run_additive_stages;
use super::validation::{FitData, TrainingData};
use crate::Result;
use crate::model::apply_inverse_link;

/// The candidates are 1.05, 1.1 and so on to 1.95.
const POWER_STEP_COUNT: u8 = 20;
/// The most positive targets whose series are summed. The zeros have a closed form.
const MAX_POSITIVE_COUNT: usize = 500;
/// Where the series peaks at a later term, the saddlepoint approximation is accurate.
const MAX_PEAK_INDEX: f64 = 40.0;
const MAX_TERM_COUNT: usize = 120;
/// The dispersion is searched within this distance of the mean deviance, on a log scale, to this tolerance.
const LOG_DISPERSION_RADIUS: f64 = 3.0;
const LOG_DISPERSION_TOLERANCE: f64 = 0.005;

struct Observation {
    target: f64,
    mean: f64,
    /// It divides the dispersion.
    weight: f64,
}

/// The compound Poisson-Gamma distributions of one power.
struct TweedieDensity {
    power: f64,
    /// The shape of each Gamma summand.
    shape: f64,
    /// `ln(n! * Gamma(n * shape))` for `n` from 1.
    log_denominators: Vec<f64>,
}

impl TweedieDensity {
    fn new(power: f64) -> Self {
        let shape = (2.0 - power) / (power - 1.0);
        let compute_denominator = |count: usize| ln_gamma(count as f64 + 1.0) + ln_gamma(count as f64 * shape);
        Self { power, shape, log_denominators: (1..=MAX_TERM_COUNT).map(compute_denominator).collect() }
    }

    fn compute_half_deviance(&self, target: f64, mean: f64) -> f64 {
        let [low, high] = [1.0 - self.power, 2.0 - self.power];
        target.powf(high) / (low * high) - target * mean.powf(low) / low + mean.powf(high) / high
    }

    /// The log density of a positive target, or the log probability of 0.
    fn compute_log_density(&self, target: f64, mean: f64, dispersion: f64) -> f64 {
        let power = self.power;
        let exponent = -self.compute_half_deviance(target, mean) / dispersion;
        if target == 0.0 {
            return exponent;
        }
        let peak = target.powf(2.0 - power) / (dispersion * (2.0 - power));
        if peak > MAX_PEAK_INDEX {
            return exponent - 0.5 * (std::f64::consts::TAU * dispersion * target.powf(power)).ln();
        }
        // The density at `mean` is that at a mean equal to the target, times the exponential of the deviance.
        let log_base = peak.ln() + self.shape * (peak * self.shape).ln();
        let term_count = (peak + 6.0 * peak.sqrt() + 4.0) as usize;
        let iter_terms = || {
            (1..=term_count)
                .zip(&self.log_denominators)
                .map(|(count, denominator)| count as f64 * log_base - denominator)
        };
        let max_term = iter_terms().fold(f64::MIN, f64::max);
        let log_series = max_term + iter_terms().map(|term| (term - max_term).exp()).sum::<f64>().ln();
        exponent + log_series - peak * (1.0 + self.shape) - target.ln()
    }

    /// The log-likelihood at the best dispersion. Each of `positives` stands for `multiplicity` rows.
    fn compute_profile_likelihood(&self, zeros: &[Observation], positives: &[Observation], multiplicity: f64) -> f64 {
        let sum_deviances = |rows: &[Observation]| -> f64 {
            rows.iter().map(|row| row.weight * self.compute_half_deviance(row.target, row.mean)).sum()
        };
        let zero_deviance = sum_deviances(zeros) / multiplicity;
        let evaluate = |log_dispersion: f64| {
            let dispersion = log_dispersion.exp();
            let densities =
                positives.iter().map(|row| self.compute_log_density(row.target, row.mean, dispersion / row.weight));
            densities.sum::<f64>() - zero_deviance / dispersion
        };
        let center = ((zero_deviance + sum_deviances(positives)) / positives.len() as f64).ln();
        let mut bracket = [center - LOG_DISPERSION_RADIUS, center + LOG_DISPERSION_RADIUS];
        while bracket[1] - bracket[0] > LOG_DISPERSION_TOLERANCE {
            let middle = bracket[0].midpoint(bracket[1]);
            let is_rising = evaluate(middle + 0.5 * LOG_DISPERSION_TOLERANCE) > evaluate(middle);
            bracket[usize::from(!is_rising)] = middle;
        }
        evaluate(bracket[0].midpoint(bracket[1]))
    }
}

/// The Tweedie objective under which the training targets are most likely, given a pilot model's out-of-fold means.
pub fn choose_objective(all_rows: &FitData<'_>, seed: u64) -> Result<Objective> {
    pool::stage("choosing the Tweedie power");
    let config = SearchConfig { capacity: Capacity::Splines, ..SearchConfig::reduced(seed) };
    let data = TrainingData::new(all_rows, &config);
    let means = apply_inverse_link(data.objective(), &run_additive_stages(&data)?.selected().out_of_fold);
    let rows = data.targets().iter().zip(means).zip(&data.sample.metadata.weights);
    let (zeros, mut positives): (Vec<_>, Vec<_>) =
        rows.map(|((&target, mean), &weight)| Observation { target, mean, weight }).partition(|row| row.target == 0.0);
    let multiplicity = (positives.len() as f64 / MAX_POSITIVE_COUNT as f64).max(1.0);
    positives.truncate(MAX_POSITIVE_COUNT);
    let score_power = |step: u8| {
        let power = f64::from(POWER_STEP_COUNT + step) / f64::from(POWER_STEP_COUNT);
        (TweedieDensity::new(power).compute_profile_likelihood(&zeros, &positives, multiplicity), power)
    };
    let scores =
        (1..POWER_STEP_COUNT).into_par_iter().map(score_power).filter(|(likelihood, _)| likelihood.is_finite());
    Ok(scores.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(data.objective(), |(_, power)| Loss::Tweedie { power }.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn density_has_total_mass_1_and_the_given_mean() {
        for (power, dispersion) in [(1.2, 0.7), (1.5, 1.0), (1.5, 0.02), (1.6, 0.3)] {
            let density = TweedieDensity::new(power);
            let mut mass = density.compute_log_density(0.0, 2.0, dispersion).exp();
            let mut mean = 0.0;
            for target in (0..60_000).map(|step| (f64::from(step) + 0.5) * 1e-3) {
                let probability = 1e-3 * density.compute_log_density(target, 2.0, dispersion).exp();
                mass += probability;
                mean += probability * target;
            }
            assert!((mass - 1.0).abs() < 0.005 && (mean - 2.0).abs() < 0.01, "power {power}: mass {mass}, mean {mean}");
        }
    }
}
