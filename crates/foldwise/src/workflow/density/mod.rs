//! `density`: how likely each row is, by a model that is chosen and scored on held-out rows.

mod outliers;
mod pictures;
mod search;

use foldwise_core::pool;
use foldwise_core::unsupervised::{Bandwidth, Covariance, Kernel, KernelDensity, KernelDensityModel};
use search::{Part, Shape};
use serde::{Deserialize, Serialize};

use super::space::{Space, SpaceConfig};
use super::{Shared, command_words};
use crate::Result;
use crate::data::{Sample, Source};
use crate::model::{
    Density, DensityCandidate, DensityScores, DensitySummary, HeldOutSplit, Learner, Model, Pipeline, Score, Summary,
};
use crate::wording::keyword;

const FEWEST_ROWS: usize = 10;
/// Scoring a row under a kernel density reads many training rows, so no more than these are tested.
const MOST_KDE_TEST_ROWS: usize = 5000;

/// What kind of density is learned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum DensityMethod {
    /// A mixture of normal distributions
    #[default]
    Mixture,
    /// A bump on every row; the saved model holds the rows
    Kde,
}

/// The options of `density`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
pub struct DensityOptions {
    /// What kind of density is learned
    #[cfg_attr(feature = "cli", arg(long, value_enum, default_value_t))]
    pub method: DensityMethod,
    /// The options of every command that learns.
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub shared: Shared,
}

/// Learns the density of the rows, and their outlier score. The saved model is fitted again to all of them.
pub fn density(source: Source<'_>, options: &DensityOptions) -> Result<Model> {
    let config =
        SpaceConfig { is_scaled: true, has_missing_levels: true, tail_fraction: Some(0.0), ..SpaceConfig::default() };
    let space = Space::new(source, &options.shared, config)?;
    if space.sample.row_count() < FEWEST_ROWS || space.splitter.unit_count() < 4 {
        return Err(
            source.error(format!("`density` needs at least {FEWEST_ROWS} rows, and 4 distinct ones, to hold some out"))
        );
    }
    let is_kde = options.method == DensityMethod::Kde;
    if is_kde && space.encoding.dense.is_empty() {
        return Err(source.error("`--method kde` needs a numeric column"));
    }
    let bytes = KernelDensity::bytes_needed(space.sample.population_size(), 3 * space.encoding.dense.len());
    let everything = is_kde.then(|| space.all_rows("`--method kde`", bytes, "use `--method mixture`")).transpose()?;
    let (summary, density) = learn(&space, everything.as_ref(), options).map_err(|error| space.explain(error))?;
    Ok(Model::new(
        Learner::Density(Box::new(Pipeline { encoding: space.to_unfenced_encoding(), learner: density })),
        Summary::Density(Box::new(summary)),
    ))
}

/// A kernel density is learned if `everything` holds the rows for it.
fn learn(
    space: &Space<'_>,
    everything: Option<&Sample>,
    options: &DensityOptions,
) -> Result<(DensitySummary, Density)> {
    let (seed, test_fold) = (options.shared.seed, space.splitter.test_fold());
    let in_folds = |of: &Sample, most, test| of.select_rows(most, |row| (of.metadata.folds[row] == test_fold) == test);
    let train = Part::new(space, in_folds(&space.sample, usize::MAX, false))?;
    let test =
        in_folds(space.get_unfenced_sample(), if everything.is_some() { MOST_KDE_TEST_ROWS } else { usize::MAX }, true);
    let simplest = Shape { components: 1, form: Covariance::Diagonal };
    // Beside a kernel density, a mixture only serves to tell which levels are likely.
    let needs_mixture =
        !space.encoding.dense.is_empty() && (everything.is_none() || !space.encoding.one_hot.is_empty());
    let (shape, mut curve) = if needs_mixture { search::choose(space, &train, seed)? } else { (simplest, Vec::new()) };

    let mut tested = train.fit(space, shape, seed)?;
    let mut density = search::refit(space, &tested, seed)?;
    let mut split = HeldOutSplit { train: train.sample.row_count(), test: test.row_count() };
    if let Some(everything) = everything {
        let train = in_folds(everything, usize::MAX, false);
        let kde = kernel_density(space, &train, Bandwidth::CrossValidated)?;
        let narrower = (train.row_count() as f64 / everything.row_count() as f64).powf(1.0 / (kde.width() + 4) as f64);
        density.kde = Some(kernel_density(space, everything, Bandwidth::Fixed(narrower * kde.bandwidth))?);
        let jacobian: f64 = space.encoding.list_numbers().iter().map(|number| number.scale.ln()).sum();
        let candidate = |&(size, mean): &(f64, f64)| DensityCandidate {
            label: "kde".into(),
            size,
            validation: mean - jacobian,
            chosen: size == kde.bandwidth,
        };
        (curve, split.train) = (kde.trials.iter().map(candidate).collect(), train.row_count());
        tested.kde = Some(kde);
    }
    let (outlier_model, outliers) = outliers::fit_outlier_model(space, seed)?;
    density.outliers = Some(outlier_model);
    pool::stage("testing");
    let encoding = space.to_unfenced_encoding();
    let mean = |density: &Density| {
        Ok::<_, crate::Error>(search::mean_and_error(
            &density.log_densities(&encoding, &test.frame)?,
            &test.metadata.weights,
        ))
    };
    let ((value, error), (baseline, _)) = (mean(&tested)?, mean(&train.fit(space, simplest, seed)?)?);
    let bandwidth = density.kde.as_ref().map(|kde| kde.bandwidth);
    let mut table = space.summary(
        "get probabilities that depend on the row's numbers",
        "are integrated out: such a row gets the density of its other columns",
    );
    table.notes.extend(
        bandwidth.map(|_| "A kernel density is made of its rows, so a saved model holds their numbers.".into()),
    );
    let summary = DensitySummary {
        method: keyword(options.method),
        components: bandwidth.is_none().then_some(density.mixture.components()),
        covariance: bandwidth.is_none().then(|| keyword(shape.form)),
        bandwidth,
        extremes: space.extreme_rows.clone(),
        outliers: Some(outliers),
        table,
        split,
        test: DensityScores {
            log_density: Score { value, low: value - 1.96 * error, high: value + 1.96 * error, baseline },
        },
        curve,
        marginals: pictures::marginals(space, &density)?,
        contours: pictures::contours(space, &density)?,
        options: command_words(options),
    };
    Ok((summary, density))
}

fn kernel_density(space: &Space<'_>, rows: &Sample, bandwidth: Bandwidth) -> Result<KernelDensityModel> {
    let block =
        space.encoding.without_levels().encode_rows(&space.smoothed(space.filled(&rows.frame)?), &rows.metadata);
    Ok(KernelDensity::new(Kernel::Gaussian, bandwidth).fit(&block.as_memory())?)
}
