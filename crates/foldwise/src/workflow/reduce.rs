//! `reduce`: a few components in place of many columns.

use foldwise_core::unsupervised::{Components, Pca};
use serde::{Deserialize, Serialize};

use super::rank::select_rank;
use super::reduce_methods::{independent_components, map, sparse_codes};
use super::space::{Space, SpaceConfig};
use super::view::{build_plane_view, name_component_axes, to_points};
use super::{Shared, command_words};
use crate::data::Source;
use crate::model::{Learner, Loading, Model, Pipeline, RankCurve, ReduceBasis, ReduceSummary, Reducer, Summary};
use crate::wording::{count, keyword};
use crate::{Error, Result};

/// How many components show their loadings, and how many each shows.
const SHOWN_COMPONENTS: usize = 12;
const SHOWN_LOADINGS: usize = 20;

/// How `reduce` finds its components.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum ReduceMethod {
    /// Principal components: the directions of most variance
    #[default]
    Pca,
    /// Independent components: sources that were mixed together
    Ica,
    /// Sparse codes: each row as a sum of a few learned atoms
    Sparse,
    /// A map in which near rows stay near
    Umap,
}

/// The options of `reduce`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
pub struct ReduceOptions {
    /// How the components are found
    #[cfg_attr(feature = "cli", arg(long, value_enum, default_value_t))]
    pub method: ReduceMethod,
    /// The number of components (default for pca: as many as exceed those of shuffled columns)
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub components: Option<usize>,
    /// Keep the columns' own units, where by default each is divided by its standard deviation
    #[cfg_attr(feature = "cli", arg(long))]
    pub no_scale: bool,
    /// The options of every command that learns.
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub shared: Shared,
}

/// What one method found. The last three fields are as in [`ReduceSummary`].
pub(super) struct Reduction {
    pub reducer: Reducer,
    /// Each component's loadings on the features in turn, or nothing if it has none.
    pub axes: Vec<f64>,
    pub explained: Vec<f64>,
    pub basis: ReduceBasis,
    pub curve: Option<RankCurve>,
}

/// Finds a few components that stand for the columns.
pub fn reduce(source: Source<'_>, options: &ReduceOptions) -> Result<Model> {
    if options.components == Some(0) {
        return Err(Error::Options("`--components` must be at least 1".into()));
    }
    let config = SpaceConfig { is_scaled: !options.no_scale, tail_fraction: Some(0.0), ..SpaceConfig::default() };
    let space = Space::new(source, &options.shared, config)?;
    let found = match options.method {
        ReduceMethod::Pca => principal_components(&space, options),
        ReduceMethod::Ica => independent_components(&space, options),
        ReduceMethod::Sparse => sparse_codes(&space, options),
        ReduceMethod::Umap => map(&space, options),
    };
    let Reduction { reducer, axes, explained, basis, curve } = found.map_err(|error| space.explain(error))?;
    let components = reducer.components();
    let scores = reducer.transform(&space.encoding, &space.sample.frame)?;
    let summary = ReduceSummary {
        method: keyword(options.method),
        components,
        explained,
        table: space.summary("each count as a column of 0 and 1", "count as their column's mean"),
        basis: Some(basis),
        format_1_reason: None,
        extremes: space.extreme_rows.clone(),
        curve,
        loadings: loadings(&space, &axes),
        view: build_plane_view(name_component_axes(components), &to_points(&scores, components), &[]),
        options: command_words(options),
    };
    Ok(Model::new(
        Learner::Reducer(Box::new(Pipeline { encoding: space.to_unfenced_encoding(), learner: reducer })),
        Summary::Reduce(Box::new(summary)),
    ))
}

/// Fails if the table cannot have `component_count` components.
pub(super) fn check_component_count(space: &Space<'_>, component_count: usize) -> Result<()> {
    let (rows, width) = (space.sample.population_size(), space.encoding.feature_count());
    if component_count <= rows.min(width) {
        return Ok(());
    }
    let limit = if width <= rows { count(width, "feature") } else { count(rows, "row") };
    Err(space.source.error(format!("`--components {component_count}` asks for more components than its {limit}")))
}

fn principal_components(space: &Space<'_>, options: &ReduceOptions) -> Result<Reduction> {
    let (components, curve) = match options.components {
        Some(components) => (components, None),
        None => select_rank(space, options.shared.seed).map(|curve| (curve.rank.max(1), Some(curve)))?,
    };
    check_component_count(space, components)?;
    let settings = Pca::default().with_components(Components::Count(components)).with_seed(options.shared.seed);
    let mut pca = settings.fit(&space.rows(&space.encoding)?)?;
    pca.spectrum.truncate(components);
    let basis = ReduceBasis::Pca { is_given: curve.is_none() };
    Ok(Reduction { axes: pca.axes.clone(), explained: pca.explained(), reducer: Reducer::Pca(pca), basis, curve })
}

fn loadings(space: &Space<'_>, axes: &[f64]) -> Vec<Vec<Loading>> {
    let origins = space.encoding.list_feature_names();
    let largest = |axis: &[f64]| {
        let mut order: Vec<usize> = (0..axis.len()).collect();
        // Loadings that are equal but for rounding, as a pair of levels has, keep their order on every driver.
        order.sort_by(|&a, &b| (axis[b].abs() as f32).total_cmp(&(axis[a].abs() as f32)));
        let term = |(column, level): &(String, Option<String>)| {
            level.as_ref().map_or(column.clone(), |level| format!("{column} = {level}"))
        };
        order
            .into_iter()
            .take(SHOWN_LOADINGS)
            .map(|feature| Loading { term: term(&origins[feature]), loading: axis[feature] })
            .collect()
    };
    axes.chunks_exact(origins.len()).take(SHOWN_COMPONENTS).map(largest).collect()
}
