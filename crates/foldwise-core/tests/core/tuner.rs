//! Smoothing-parameter tuning against a grid search of the marginal likelihood of random-intercept models.

use foldwise_core::loss::Loss;
use foldwise_core::random;
use foldwise_core::rows::{Matrix, Memory, OwnedSparse};
use foldwise_core::supervised::Linear;
use foldwise_core::supervised::glm::{MarginalLikelihoodTuner, PriorGroup};
use rand::RngExt;
use rand_distr::{Poisson, StandardNormal};

use crate::support::{assert_close, generate_uniform};

const LEVEL_COUNT: usize = 60;

/// Levels of unequal sizes, each with a normal effect.
struct Simulation {
    levels: Vec<usize>,
    offsets: Vec<f64>,
    targets: Vec<f64>,
}

impl Simulation {
    fn new(effect_deviation: f64, draw_target: impl Fn(f64, &mut random::Generator) -> f64) -> Self {
        let mut generator = random::generator(7);
        let effects: Vec<f64> =
            (0..LEVEL_COUNT).map(|_| effect_deviation * generator.sample::<f64, _>(StandardNormal)).collect();
        let levels: Vec<usize> = (0..LEVEL_COUNT).flat_map(|level| vec![level; 2 + level % 9]).collect();
        let offsets = generate_uniform(1, levels.len());
        let draw_row = |(&level, offset): (&usize, &f64)| draw_target(2.0 + offset + effects[level], &mut generator);
        let targets = levels.iter().zip(&offsets).map(draw_row).collect();
        Self { levels, offsets, targets }
    }

    /// The tuned variance of the effects and the dispersion, starting from `initial_variance`.
    fn tune(&self, loss: Loss, initial_variance: f64) -> [f64; 2] {
        let mut one_hot = OwnedSparse::new(LEVEL_COUNT, 0);
        for &level in &self.levels {
            one_hot.push_row((&[level as u32], &[1.0]));
        }
        let rows = Memory::new(Matrix::from(one_hot.view())).with_targets(&self.targets).unwrap();
        let rows = rows.with_offsets(&self.offsets).unwrap();
        let base_variances = vec![[1.0, 0.0]; LEVEL_COUNT];
        let mut groups = [PriorGroup { base_variances, scales: [initial_variance, 0.0], hyperprior_index: 0 }];
        let tuner = MarginalLikelihoodTuner { objective: loss.into(), update_count: 10 };
        let mut linear = Linear { coefficients: vec![0.0; LEVEL_COUNT], intercepts: vec![2.0] };
        let mut dispersion = 1.0;
        for _ in 0..5 {
            let result = tuner.tune(&rows, &[0], &mut groups, linear, dispersion).unwrap();
            linear = result.linear;
            dispersion = result.dispersion;
        }
        assert_eq!(groups[0].scales[1], 0.0);
        [groups[0].scales[0], dispersion]
    }

    fn iter_level(&self, level: usize) -> impl Iterator<Item = (f64, f64)> + Clone {
        let rows = (0..self.levels.len()).filter(move |&row| self.levels[row] == level);
        rows.map(|row| (self.targets[row], self.offsets[row]))
    }
}

/// The maximiser of `function` on a geometric grid of `count` points from `low` to `high`, and the maximum.
fn search_grid(low: f64, high: f64, count: u32, function: impl Fn(f64) -> f64) -> (f64, f64) {
    let grid = (0..count).map(|index| low * (high / low).powf(f64::from(index) / f64::from(count - 1)));
    grid.map(|point| (point, function(point))).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
}

#[test]
fn squared_error_tuning_finds_the_restricted_maximum_likelihood() {
    let simulation = Simulation::new(0.8, |mean, generator| mean + 1.5 * generator.sample::<f64, _>(StandardNormal));
    let mut within_squares = 0.0;
    let mut sizes_and_means = Vec::new();
    for level in 0..LEVEL_COUNT {
        let values: Vec<f64> = simulation.iter_level(level).map(|(target, offset)| target - offset).collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        within_squares += values.iter().map(|value| (value - mean).powi(2)).sum::<f64>();
        sizes_and_means.push((values.len() as f64, mean));
    }
    // The effects and a flat intercept integrate out in closed form.
    let compute_log_likelihood = |variance: f64, dispersion: f64| {
        let levels = sizes_and_means.iter().map(|(size, mean)| ((variance + dispersion / size).recip(), mean));
        let precision: f64 = levels.clone().map(|(weight, _)| weight).sum();
        let intercept = levels.clone().map(|(weight, mean)| weight * mean).sum::<f64>() / precision;
        let between: f64 = levels.map(|(weight, mean)| weight * (mean - intercept).powi(2) - weight.ln()).sum();
        let within = within_squares / dispersion + (simulation.levels.len() - LEVEL_COUNT) as f64 * dispersion.ln();
        -0.5 * (between + within + precision.ln())
    };
    let search_dispersion =
        |variance| search_grid(1.0, 5.0, 400, |dispersion| compute_log_likelihood(variance, dispersion));
    let (variance, _) = search_grid(0.1, 3.0, 600, |variance| search_dispersion(variance).1);
    for initial_variance in [1e-3, 100.0] {
        assert_close(
            &simulation.tune(Loss::Squared, initial_variance),
            &[variance, search_dispersion(variance).0],
            0.006,
        );
    }
}

#[test]
fn poisson_tuning_is_near_the_maximum_of_the_integrated_likelihood() {
    let simulation =
        Simulation::new(0.5, |log_mean, generator| generator.sample(Poisson::new(log_mean.exp()).unwrap()));
    let sum_level = |level| {
        let rows = simulation.iter_level(level);
        (rows.clone().map(|(count, _)| count).sum::<f64>(), rows.map(|(_, offset)| offset.exp()).sum::<f64>())
    };
    let counts_and_exposures: Vec<(f64, f64)> = (0..LEVEL_COUNT).map(sum_level).collect();
    // Each level's likelihood at 200 log rates from 0 to 4, relative to its maximum.
    let log_rates: Vec<f64> = (0..200).map(|index| 0.02 * f64::from(index)).collect();
    let tabulate = |&(count, exposure): &(f64, f64)| -> Vec<f64> {
        let evaluate = |log_rate: f64| count * log_rate - exposure * log_rate.exp();
        log_rates.iter().map(|&log_rate| (evaluate(log_rate) - evaluate((count / exposure).ln())).exp()).collect()
    };
    let likelihoods: Vec<Vec<f64>> = counts_and_exposures.iter().map(tabulate).collect();
    let compute_likelihood = |variance: f64, intercept: f64| -> f64 {
        let compute_density =
            |log_rate: &f64| (-0.5 * (log_rate - intercept).powi(2) / variance).exp() / variance.sqrt();
        let prior: Vec<f64> = log_rates.iter().map(compute_density).collect();
        likelihoods.iter().map(|level| level.iter().zip(&prior).map(|(a, b)| a * b).sum::<f64>()).product()
    };
    let integrate_intercept =
        |variance| log_rates[70..130].iter().map(|&value| compute_likelihood(variance, value)).sum();
    let (variance, _) = search_grid(0.05, 1.0, 200, integrate_intercept);
    // The tolerance allows for the Laplace approximation and the estimated dispersion.
    assert_close(&simulation.tune(Loss::Poisson, 10.0)[..1], &[variance], 0.05);
}
