//! `cluster`: groups of similar rows, and how many there are.

mod count;
mod partition;
mod profiles;
mod tally;

use partition::Partition;
use serde::{Deserialize, Serialize};
pub(crate) use tally::ClusterTally;

use super::space::{Space, SpaceConfig};
use super::{Shared, command_words};
use crate::data::Source;
use crate::model::{ClusterBasis, ClusterSummary, Learner, Model, Pipeline, Segmentation, Summary};
use crate::{Error, Result};

/// A group of up to this fraction of the rows is extreme if it lies far beyond the rest.
const TAIL_FRACTION: f64 = 0.01;

/// The options of `cluster`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
pub struct ClusterOptions {
    /// The number of clusters (default: as many as the rows show)
    #[cfg_attr(feature = "cli", arg(short, long, alias = "clusters", value_name = "N"))]
    pub k: Option<usize>,
    /// Keep the columns' own units, where by default each is divided by its standard deviation
    #[cfg_attr(feature = "cli", arg(long))]
    pub no_scale: bool,
    /// The options of every command that learns.
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub shared: Shared,
}

/// Finds clusters by k-means, and their number unless it is given. Extreme and isolated rows do not shape them.
pub fn cluster(source: Source<'_>, options: &ClusterOptions) -> Result<Model> {
    if options.k == Some(0) {
        return Err(Error::Options("`-k` must be at least 1".into()));
    }
    let config = SpaceConfig {
        is_scaled: !options.no_scale,
        has_flags_as_levels: !options.no_scale,
        has_missing_levels: false,
        tail_fraction: Some(TAIL_FRACTION),
    };
    let mut space = Space::new(source, &options.shared, config)?;
    let seed = options.shared.seed;
    let partition = Partition::fit(&mut space, options.k, seed)?;
    let stability = partition.measure_stability(seed)?;
    let mut summary = ClusterSummary {
        k: partition.centers.count(),
        inertia: partition.tally.compute_inertia(),
        explained: partition.tally.compute_explained_fraction(),
        table: space.summary(
            "each count as a column of 0 and 1",
            "are passed over: such a row joins the cluster that is nearest in its other columns",
        ),
        basis: Some(partition.count.basis),
        format_1_reason: None,
        extremes: space.extreme_rows.clone(),
        segmentation: None,
        curve: partition.count.curve.clone(),
        stability: stability.agreement,
        restarts: stability.restarts,
        clusters: profiles::build_profiles(&space, &partition, &stability.overlaps),
        view: profiles::build_view(&space, &partition)?,
        options: command_words(options),
    };
    if partition.count.basis == ClusterBasis::NoSeparation {
        summary.segmentation = suggest_segmentation(&mut space, &partition, seed)?;
    }
    Ok(Model::new(
        Learner::Clusters(Box::new(Pipeline { encoding: space.encoding, learner: partition.centers })),
        Summary::Cluster(Box::new(summary)),
    ))
}

/// What `-k` gives for the most useful count, unless the rows are too few to divide.
fn suggest_segmentation(space: &mut Space<'_>, whole: &Partition, seed: u64) -> Result<Option<Segmentation>> {
    let Some(k) = count::select_segment_count(&whole.features, seed)? else { return Ok(None) };
    let partition = Partition::fit(space, Some(k), seed)?;
    let stability = partition.measure_stability(seed)?;
    Ok(Some(Segmentation {
        k,
        explained: partition.tally.compute_explained_fraction(),
        stability: stability.agreement,
        clusters: profiles::build_profiles(space, &partition, &stability.overlaps),
        view: profiles::build_view(space, &partition)?,
    }))
}
