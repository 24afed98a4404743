//! Gaussian mixtures, fitted by expectation-maximisation: first on a sample, then on all rows.

mod model;
mod pass;

pub use model::{Covariance, Mixture, Whitened};
pub use pass::ComponentMoments;
use pass::Expectations;
use serde::{Deserialize, Serialize};

use super::KMeans;
use super::kmeans::finite_sample;
use crate::learner::{define_setters, implement_fit, implement_predict};
use crate::rows::{OwnedBlock, Rows};
use crate::{Error, Result, Stop, pool, random};

/// The most numbers that the covariances may hold, which is 0.5 GB.
const MOST_COVARIANCES: usize = 1 << 26;

/// How the rows are first shared out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FirstShares {
    /// By k-means.
    #[default]
    Clusters,
    /// By the nearest of some rows that lie far apart.
    SpreadRows,
    /// By the nearest of some random rows.
    RandomRows,
    /// Almost evenly.
    Random,
}

/// Parts of the first mixture that the caller fixes. They are laid out as in [`Mixture`].
#[derive(Clone, Debug, Default)]
#[allow(missing_docs, reason = "see `Mixture`")]
pub struct Guess {
    pub weights: Option<Vec<f64>>,
    pub means: Option<Vec<f64>>,
    pub covariances: Option<Vec<f64>>,
}

/// A mixture of normal distributions that maximises the weighted likelihood.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GaussianMixture {
    /// At least 1.
    pub components: usize,
    /// The form of the covariances.
    pub form: Covariance,
    /// Added to every variance, so that no component collapses on a repeated point; 1e-6 by default.
    pub floor: f64,
    /// How the rows are first shared out.
    pub first_shares: FirstShares,
    /// What is known of the first mixture.
    pub guess: Guess,
    /// How many starts to take the best of.
    pub runs: usize,
    /// The most passes over all rows; 1000 by default.
    pub steps: u32,
    /// Stop once a step raises the mean log density by less than this. By default that is 1e-4, and a small table
    /// goes on for as long as its steps converge fast.
    pub tolerance: Option<f64>,
    /// Decides the starts.
    pub seed: u64,
}

define_setters!(GaussianMixture {
    with_components(components: usize),
    with_form(form: Covariance),
    with_floor(floor: f64),
    with_first_shares(first_shares: FirstShares),
    with_guess(guess: Guess),
    with_runs(runs: usize),
    with_steps(steps: u32),
    with_tolerance(tolerance: Option<f64>),
    with_seed(seed: u64),
});
implement_fit!(GaussianMixture, impl Rows => MixtureModel);

/// The result of [`GaussianMixture::fit`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MixtureModel {
    /// The distribution.
    pub mixture: Mixture,
    /// The rows' mean log density before each step over all of them.
    pub history: Vec<f64>,
    /// Why the steps ended.
    pub stop: Stop,
}

implement_predict!(MixtureModel => u32);

impl MixtureModel {
    /// Each row's most probable component. Fails on NaN or infinity.
    pub fn predict(&self, x: crate::rows::Matrix<'_>) -> Result<Vec<u32>> {
        let mut labels = vec![0; x.row_count()];
        self.mixture.whitened()?.predict_into(x, &mut labels).map(|()| labels)
    }

    /// The rows' mean log density before the last step, which can only have raised it.
    pub fn lower_bound(&self) -> f64 {
        self.history.last().copied().unwrap_or(f64::NEG_INFINITY)
    }
}

impl GaussianMixture {
    /// The defaults for this many components.
    pub fn new(components: usize) -> Self {
        let (form, first_shares, guess) = Default::default();
        Self { components, form, floor: 1e-6, first_shares, guess, runs: 1, steps: 1000, tolerance: None, seed: 0 }
    }

    /// Fails on NaN or infinity, and if a component collapses while the floor is 0.
    pub fn fit(&self, rows: &impl Rows) -> Result<MixtureModel> {
        let shape = rows.shape();
        self.check(shape.row_count, shape.feature_count())?;
        pool::stage("fitting a mixture");
        let per_component = if self.form.is_crossed() { 32 * shape.feature_count() } else { 0 }.max(512);
        let limit =
            (per_component * self.components).min((1 << 22) / shape.cells_per_row()).max(8192).max(self.components);
        // A sample that is nearly all the rows would save nothing.
        let is_small = shape.row_count <= 2 * limit;
        let sample = finite_sample(rows, if is_small { shape.row_count } else { limit })?;
        let mut best: Option<MixtureModel> = None;
        for run in 0..self.runs as u64 {
            let first = self.first_mixture(&sample, random::mix(self.seed, run))?;
            let model = match is_small {
                true => self.climb(rows, first, true)?,
                // A mixture that the caller gave is better than the sample could make it.
                false if self.guess.covariances.is_some() => self.climb(rows, first, false)?,
                false => self.climb(&sample.as_memory(), first, false)?,
            };
            best = best.filter(|best| best.lower_bound() >= model.lower_bound()).or(Some(model));
        }
        let best = best.expect("there is at least one run");
        if is_small || self.guess.covariances.is_some() { Ok(best) } else { self.climb(rows, best.mixture, false) }
    }

    fn check(&self, rows: usize, width: usize) -> Result<()> {
        Error::unless(self.components > 0, "n_components", "at least 1", self.components)?;
        Error::unless(self.runs > 0, "n_init", "at least 1", self.runs)?;
        Error::unless((0.0..f64::INFINITY).contains(&self.floor), "reg_covar", "finite and at least 0", self.floor)?;
        let tolerance = self.tolerance.unwrap_or(0.0);
        Error::unless(tolerance >= 0.0, "tol", "at least 0", tolerance)?;
        Error::unless(width > 0, "the number of features", "at least 1", 0)?;
        if rows < self.components {
            let components = self.components;
            return Err(Error::Shape(format!(
                "Expected n_samples >= n_components but got n_components = {components}, n_samples = {rows}"
            )));
        }
        if self.form.is_crossed() && self.components * width * width > MOST_COVARIANCES {
            let limit = (MOST_COVARIANCES / self.components).isqrt();
            return Err(Error::TooWide { width, limit, method: "so many components with covariance matrices" });
        }
        let check = |name, given: &Option<Vec<f64>>, length| {
            let Some(values) = given else { return Ok(()) };
            let sound = values.len() == length && values.iter().all(|value| value.is_finite());
            Error::unless(
                sound,
                name,
                "finite and sized for the components and features",
                format!("these {} numbers", values.len()),
            )
        };
        check("weights_init", &self.guess.weights, self.components)?;
        check("means_init", &self.guess.means, self.components * width)?;
        check("precisions_init", &self.guess.covariances, self.form.length(self.components, width))?;
        let Some(weights) = &self.guess.weights else { return Ok(()) };
        let sound = weights.iter().all(|&weight| weight >= 0.0) && (weights.iter().sum::<f64>() - 1.0).abs() < 1e-6;
        Error::unless(sound, "weights_init", "probabilities that add up to 1", format!("{weights:?}"))
    }

    fn first_mixture(&self, sample: &OwnedBlock, seed: u64) -> Result<Mixture> {
        let rows = sample.as_memory();
        let clusters = KMeans { seed, tolerance: Some(1e-2), ..KMeans::new(self.components) };
        let means = match (&self.guess.means, self.first_shares) {
            (Some(means), _) => means.clone(),
            (None, FirstShares::Clusters) => clusters.fit(&rows)?.centres.values,
            (None, FirstShares::SpreadRows) => clusters.seeds(sample)?,
            (None, _) => KMeans { start: super::Start::Random, ..clusters }.seeds(sample)?,
        };
        // Narrow components give each row to the nearest mean, and broad ones share it out almost evenly.
        let centres = super::Centres { width: rows.shape().feature_count(), values: means };
        let weight: f64 = (0..sample.dense.rows()).map(|row| sample.block().weight(row)).sum();
        let breadth = if self.first_shares == FirstShares::Random && self.guess.means.is_none() { 10.0 } else { 1e-12 };
        let variance = (breadth * centres.inertia(&rows)? / weight).max(1e-100);
        let even = vec![1.0 / self.components as f64; self.components];
        let covariances = vec![variance; self.components];
        let round = Mixture { form: Covariance::Spherical, weights: even, means: centres.values, covariances };
        let found = Expectations::of(&rows, &round, self.form)?.maximise(&round, self.form, self.floor);
        let Guess { weights, means, covariances } = self.guess.clone();
        Ok(Mixture {
            form: self.form,
            weights: weights.unwrap_or(found.weights),
            means: means.unwrap_or(found.means),
            covariances: covariances.unwrap_or(found.covariances),
        })
    }

    /// The one EM loop.
    fn climb(&self, rows: &impl Rows, mut mixture: Mixture, is_small: bool) -> Result<MixtureModel> {
        let (mut history, mut gain) = (Vec::new(), f64::INFINITY);
        for steps in 1..=self.steps {
            let found = Expectations::of(rows, &mixture, self.form)?;
            mixture = found.maximise(&mixture, self.form, self.floor);
            let earlier_gain = gain;
            gain = (found.mean_log_density() - history.last().unwrap_or(&f64::NEG_INFINITY)).abs();
            history.push(found.mean_log_density());
            let more_digits_are_cheap = is_small && gain > 1e-9 && gain < 0.7 * earlier_gain;
            if self.tolerance.map_or(gain < 1e-4 && !more_digits_are_cheap, |tolerance| gain < tolerance) {
                return mixture.whitened().map(|_| MixtureModel { mixture, history, stop: Stop::Converged { steps } });
            }
        }
        mixture.whitened().map(|_| MixtureModel {
            mixture,
            history,
            stop: Stop::StepLimit { steps: self.steps, gap: gain },
        })
    }
}
