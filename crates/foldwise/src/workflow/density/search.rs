//! Choosing a mixture by the density that it gives to held-out rows.

use foldwise_core::kernels::{add_scaled, dot};
use foldwise_core::pool;
use foldwise_core::rows::{OwnedBlock, Rows};
use foldwise_core::stats::argmax;
use foldwise_core::unsupervised::{Covariance, GaussianMixture, Guess, Mixture};
use rayon::prelude::*;

use crate::Result;
use crate::data::{ColumnProfile, NumberProfile, Sample};
use crate::model::{Density, DensityCandidate, ValueGrid};
use crate::privacy::MIN_DISCLOSED_COUNT;
use crate::wording::keyword;
use crate::workflow::space::Space;

const SIZES: [usize; 17] = [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 32, 40, 50, 64, 100];
/// The search along one form ends after this many sizes that are not clearly better.
const MAX_STEPS_WITHOUT_GAIN: usize = 3;
/// The most rows that candidates are fitted to and scored on.
const SEARCH_ROWS: usize = 20_000;
/// Further folds are used until so many rows, or so many numbers, have been held out.
const ENOUGH_HELD_OUT: usize = 3000;
const ENOUGH_HELD_OUT_CELLS: usize = 200_000;
/// Wider rows get no covariance matrices.
const WIDEST_FULL: usize = 300;
/// A candidate's EM stops at this gain per step, in nats per row. The saved mixture converges further.
const SEARCH_TOLERANCE: f64 = 1e-3;
/// The gain in nats per row, beyond its standard error, for which a larger mixture is worth searching on.
const MIN_SEARCH_GAIN: f64 = 0.01;
/// The largest probability of the background component.
const MAX_BACKGROUND: f64 = 0.05;

/// What kind of mixture to fit.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    pub components: usize,
    pub form: Covariance,
}

/// Some rows to fit to.
pub(super) struct Part {
    pub sample: Sample,
    /// Their scaled numbers, with gaps filled and coarse ones smoothed.
    numbers: OwnedBlock,
}

/// A normal's tails would draw negative amounts and a 33rd of the month. So a column keeps its sign, and one whose
/// few values on a grid have all had the chance to show keeps its masked range.
fn find_bounds(profile: &ColumnProfile, grid: Option<ValueGrid>) -> (f64, f64) {
    let NumberProfile { min, max, is_integer, count, .. } = profile.numbers;
    let step = grid.map(|grid| grid.step).or(is_integer.then_some(1.0));
    let is_saturated = |&(low, high): &(f64, f64)| step.is_some_and(|step| 4.0 * (high - low) < step * count as f64);
    let signs = (if min >= 0.0 { 0.0 } else { f64::MIN }, if max <= 0.0 { 0.0 } else { f64::MAX });
    profile.masked_range.filter(is_saturated).unwrap_or(signs)
}

/// Fits a mixture to `rows`. Components that too few rows of `sample` belong to are removed, and the rest fitted again.
fn fit_mixture(mut settings: GaussianMixture, rows: &impl Rows, sample: &OwnedBlock) -> Result<Mixture> {
    let x = sample.block().x;
    let width = x.feature_count();
    if width == 0 {
        return Ok(Mixture { form: settings.form, weights: vec![1.0], means: Vec::new(), covariances: Vec::new() });
    }
    // With no more rows than dimensions, a covariance matrix confines draws to the span of those rows.
    let min_row_count = MIN_DISCLOSED_COUNT.max(if settings.form.is_crossed() { width + 1 } else { 0 }) as f64;
    loop {
        let mixture = settings.fit(rows)?.mixture;
        let row_counts = count_component_rows(&mixture, sample)?;
        let largest = argmax(&row_counts);
        let is_retained = |&component: &usize| component == largest || row_counts[component] >= min_row_count;
        let retained: Vec<usize> = (0..row_counts.len()).filter(is_retained).collect();
        if retained.len() == row_counts.len() {
            return Ok(mixture);
        }
        let select = |values: &[f64]| -> Vec<f64> {
            let length = values.len() / row_counts.len();
            retained.iter().flat_map(|&component| &values[component * length..][..length]).copied().collect()
        };
        let weights = select(&mixture.weights);
        let total_weight: f64 = weights.iter().sum();
        settings = settings.with_components(retained.len()).with_guess(Guess {
            weights: Some(weights.iter().map(|weight| weight / total_weight).collect()),
            means: Some(select(&mixture.means)),
            covariances: Some(select(&mixture.covariances)),
        });
    }
}

/// Each component's expected number of the rows of `sample`, whatever their weights.
fn count_component_rows(mixture: &Mixture, sample: &OwnedBlock) -> Result<Vec<f64>> {
    let block = sample.block();
    if block.weights.iter().all(|&weight| weight == 1.0) {
        return Ok(mixture.weights.iter().map(|weight| weight * block.row_count() as f64).collect());
    }
    let mut probabilities = vec![0.0; block.row_count() * mixture.components()];
    mixture.whitened()?.probabilities_into(block.x, &mut probabilities)?;
    let mut counts = vec![0.0; mixture.components()];
    for row in probabilities.chunks_exact(counts.len()) {
        add_scaled(&mut counts, 1.0, row);
    }
    Ok(counts)
}

impl Part {
    pub fn new(space: &Space<'_>, sample: Sample) -> Result<Self> {
        let frame = space.smoothed(space.filled(&sample.frame)?);
        Ok(Self { numbers: space.encoding.without_levels().encode_rows(&frame, &sample.metadata), sample })
    }

    pub fn fit(&self, space: &Space<'_>, Shape { components, form }: Shape, seed: u64) -> Result<Density> {
        let settings =
            GaussianMixture::new(components).with_form(form).with_seed(seed).with_tolerance(Some(SEARCH_TOLERANCE));
        self.build_density(space, fit_mixture(settings, &self.numbers.as_memory(), &self.numbers)?)
    }

    /// Completes `mixture` with the level probabilities of these rows, and a background for the extreme ones.
    fn build_density(&self, space: &Space<'_>, mixture: Mixture) -> Result<Density> {
        let profiles = space.number_profiles();
        let mut density = Density {
            mixture,
            kde: None,
            levels: Vec::new(),
            unseen: 0.0,
            whole: profiles.iter().map(|profile| profile.numbers.is_integer).collect(),
            bounds: profiles.iter().zip(&space.grids).map(|(profile, &grid)| find_bounds(profile, grid)).collect(),
            grids: space.grids.clone(),
            background: ((space.extreme_rows.rows as f64 + 0.5) / space.source.row_count() as f64).min(MAX_BACKGROUND),
            outliers: None,
        };
        density.learn_levels(&space.encoding, &self.sample.frame, &self.sample.metadata.weights)?;
        Ok(density)
    }
}

/// `start` fitted again, to all rows or, where numbers must be filled in, smoothed or set aside, to the whole sample.
pub(super) fn refit(space: &Space<'_>, start: &Density, seed: u64) -> Result<Density> {
    let Mixture { form, weights, means, covariances } = start.mixture.clone();
    let guess = Guess { weights: Some(weights), means: Some(means), covariances: Some(covariances) };
    let settings = GaussianMixture::new(start.mixture.components()).with_form(form).with_guess(guess).with_seed(seed);
    let part = Part::new(space, space.sample.clone())?;
    let is_altered = space.has_gaps() || space.grids.iter().any(Option::is_some) || space.extreme_rows.rows > 0;
    let mixture = if is_altered || space.sample.is_complete() {
        fit_mixture(settings, &part.numbers.as_memory(), &part.numbers)?
    } else {
        fit_mixture(settings, &space.rows(&space.encoding.without_levels())?, &part.numbers)?
    };
    part.build_density(space, mixture)
}

/// The weighted mean, and its standard error.
pub(super) fn mean_and_error(values: &[f64], weights: &[f64]) -> (f64, f64) {
    let total: f64 = weights.iter().sum();
    let mean = dot(values, weights) / total;
    let squares: f64 = values.iter().zip(weights).map(|(value, weight)| (weight * (value - mean)).powi(2)).sum();
    (mean, (squares * values.len() as f64 / (values.len() as f64 - 1.0).max(1.0)).sqrt() / total)
}

struct Tried {
    shape: Shape,
    /// Each held-out row's log density.
    logs: Vec<f64>,
}

/// The simplest mixture that is within a standard error of the best, and all that were tried.
pub(super) fn choose(space: &Space<'_>, train: &Part, seed: u64) -> Result<(Shape, Vec<DensityCandidate>)> {
    let (rows, width) = (train.sample.select_rows(SEARCH_ROWS, |_| true), space.encoding.dense.len());
    let (mut folds, mut weights) = (Vec::new(), Vec::new());
    for fold in 0..space.splitter.fold_count() {
        let [others, held_out] =
            [false, true].map(|held| rows.select_rows(usize::MAX, |row| (rows.metadata.folds[row] == fold) == held));
        if weights.len() < ENOUGH_HELD_OUT.min(ENOUGH_HELD_OUT_CELLS / width) && others.row_count() > 0 {
            weights.extend_from_slice(&held_out.metadata.weights);
            folds.push((Part::new(space, others)?, held_out));
        }
    }
    let fewest = folds.iter().map(|(part, _)| part.sample.row_count()).min().unwrap_or(0);
    let lead = |own: &Tried, other: &Tried| {
        let (mean, error) =
            mean_and_error(&own.logs.iter().zip(&other.logs).map(|(a, b)| a - b).collect::<Vec<_>>(), &weights);
        mean - error
    };
    let climb = |form: Covariance| {
        let (mut tried, mut best): (Vec<Tried>, _) = (Vec::new(), 0);
        for components in SIZES.into_iter().take_while(|&size| size == 1 || 2 * MIN_DISCLOSED_COUNT * size <= fewest) {
            let shape = Shape { components, form };
            let score = |(part, held_out): &(Part, Sample)| {
                let density = part.fit(space, shape, seed)?;
                Ok((density.log_densities(&space.encoding, &held_out.frame)?, density.mixture.components()))
            };
            let (logs, retained_counts): (Vec<_>, Vec<_>) = folds.par_iter().map(score).collect::<Result<_>>()?;
            tried.push(Tried { shape, logs: logs.concat() });
            let last = tried.len() - 1;
            best = if lead(&tried[last], &tried[best]) > MIN_SEARCH_GAIN { last } else { best };
            // Once a quarter of the components are too small, further ones would only be removed too.
            let is_saturated = components > 8 && retained_counts.iter().all(|&count| 4 * count <= 3 * components);
            if is_saturated || last >= best + MAX_STEPS_WITHOUT_GAIN {
                break;
            }
        }
        Ok(tried)
    };
    let forms = [Covariance::Diagonal, Covariance::Full].into_par_iter().take(if (2..=WIDEST_FULL).contains(&width) {
        2
    } else {
        1
    });
    let tried: Vec<Tried> =
        pool::install(|| forms.map(climb).collect::<Result<Vec<_>>>())?.into_iter().flatten().collect();
    let mean = |of: &Tried| mean_and_error(&of.logs, &weights).0;
    let best = tried.iter().max_by(|a, b| mean(a).total_cmp(&mean(b))).expect("one component is always tried");
    let as_good = tried.iter().filter(|other| lead(best, other) <= MIN_SEARCH_GAIN).map(|of| of.shape);
    let chosen = as_good.min_by_key(|shape| shape.form.parameters(shape.components, width)).unwrap_or(best.shape);
    let candidate = |of: &Tried| DensityCandidate {
        label: keyword(of.shape.form),
        size: of.shape.components as f64,
        validation: mean(of),
        chosen: of.shape == chosen,
    };
    Ok((chosen, tried.iter().map(candidate).collect()))
}
