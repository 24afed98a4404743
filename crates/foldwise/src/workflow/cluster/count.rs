//! Selects the number of clusters, or of segments where no clusters are separated.

use foldwise_core::pool;
use foldwise_core::random::{generator, mix, mix_numbers};
use foldwise_core::rows::{OwnedBlock, Rows};
use foldwise_core::stats::argmax;
use foldwise_core::unsupervised::{ClusterCount, KMeans, Stability};
use rand::seq::SliceRandom;
use rayon::prelude::*;

use crate::Result;
use crate::data::Frame;
use crate::model::{ClusterBasis, STABLE_AGREEMENT};
use crate::privacy::MIN_DISCLOSED_COUNT;
use crate::workflow::space::Space;

const MIN_CURVE_LENGTH: usize = 20;
const MAX_PERMUTED_ROW_COUNT: usize = 4096;
const MAX_POINT_COUNT: usize = 8;
const MAX_SEGMENT_COUNT: usize = 8;
const MAX_SEGMENTED_ROW_COUNT: usize = 2000;
/// The smallest useful segment, as a fraction of the weight.
const MIN_SEGMENT_FRACTION: f64 = 0.02;
/// The fraction of the variance that a further segment must explain.
const SEGMENT_PENALTY: f64 = 0.03;

/// A number of clusters, and the evidence for it.
#[derive(Clone)]
pub(super) struct SelectedCount {
    pub k: usize,
    pub basis: ClusterBasis,
    /// For 1, 2 and more clusters, the fraction of the variance within them.
    pub curve: Vec<f64>,
}

impl SelectedCount {
    pub fn new(k: usize, basis: ClusterBasis, mut curve: Vec<f64>) -> Self {
        curve.truncate((2 * k).max(MIN_CURVE_LENGTH));
        let is_unseparated = k == 1 && basis != ClusterBasis::Given;
        Self { k, basis: if is_unseparated { ClusterBasis::NoSeparation } else { basis }, curve }
    }
}

/// Whether each of several numbers determines all others, so that the rows are a few repeated points and not a grid.
fn are_repeated_points(space: &Space<'_>, frame: &Frame<'_>) -> bool {
    let profiles = space.number_profiles();
    let point_count = profiles.first().map_or(0, |profile| profile.levels.len());
    if profiles.len() < 2 || !(1..=MAX_POINT_COUNT).contains(&point_count) {
        return false;
    }
    let mut keys = vec![0; frame.row_count];
    for number in space.encoding.list_numbers() {
        mix_numbers(&mut keys, &frame.values[number.variable]);
    }
    keys.sort_unstable();
    keys.dedup();
    keys.len() == point_count && profiles.iter().all(|profile| profile.levels.len() == point_count)
}

/// Levels always leave gaps between rows, so the numbers decide where they show clusters. Otherwise the count is the
/// one that explains most beyond what it would with each column's levels shuffled. `filled` has no missing number.
pub(super) fn select_cluster_count(space: &Space<'_>, filled: Frame<'static>, seed: u64) -> Result<SelectedCount> {
    let encoding = &space.encoding;
    let frame = if are_repeated_points(space, &filled) { filled } else { space.smoothed(filled) };
    let count_clusters =
        |encoding, frame: &Frame<'_>| ClusterCount::of(&space.sample_block(encoding, frame).as_memory(), seed);
    let numbers = encoding.without_levels();
    if numbers.feature_count() > 0 {
        let found = count_clusters(&numbers, &frame)?;
        if found.clusters > 1 || encoding.one_hot.is_empty() {
            return Ok(SelectedCount::new(found.clusters, ClusterBasis::DensityDips, found.unexplained));
        }
    }
    if encoding.variables.len() == 1 {
        let found = count_clusters(encoding, &frame)?;
        return Ok(SelectedCount::new(found.clusters, ClusterBasis::Levels, found.unexplained));
    }
    let rows = Vec::from_iter(0..frame.row_count.min(MAX_PERMUTED_ROW_COUNT));
    let metadata = space.sample.metadata.gather(&rows);
    let count_clusters =
        |frame: &Frame<'_>| ClusterCount::of(&encoding.encode_rows(frame, &metadata).as_memory(), seed);
    let original = frame.gather(&rows);
    let mut frame = original.clone();
    for variable in encoding.one_hot.iter().map(|one_hot| one_hot.variable) {
        frame.values[variable].to_mut().shuffle(&mut generator(mix(seed, space.stream(variable))));
    }
    let (observed, shuffled) = pool::install(|| rayon::join(|| count_clusters(&original), || count_clusters(&frame)));
    let curve = observed?.unexplained;
    // Each cluster is penalised, since chance alone lets more of them explain a little more.
    let sampling_error = (frame.row_count as f64).sqrt().recip();
    let compute_gain = |(index, (observed, shuffled)): (usize, (&f64, f64))| match index {
        0 => 0.03 + sampling_error,
        _ => shuffled - observed - 0.005 * index as f64,
    };
    let gains: Vec<f64> = curve.iter().zip(shuffled?.unexplained).enumerate().map(compute_gain).collect();
    Ok(SelectedCount::new(1 + argmax(&gains), ClusterBasis::Association, curve))
}

/// Among the stable counts, the one that explains most after a penalty. If none is stable, the most stable.
pub(super) fn select_segment_count(features: &OwnedBlock, seed: u64) -> Result<Option<usize>> {
    let sample = features.as_memory().sample(MAX_SEGMENTED_ROW_COUNT)?;
    let rows = sample.as_memory();
    let total_weight = sample.block().total_weight();
    let total_inertia = KMeans::new(1).fit(&rows)?.inertia.max(f64::MIN_POSITIVE);
    let score_count = |k: usize| {
        let model = KMeans::new(k).with_seed(seed).fit(&rows)?;
        if model.weights.contains(&0.0) {
            return Ok(None);
        }
        let stability = Stability::of(&model.centres, &rows, seed)?.agreement;
        let penalized_fit = 1.0 - model.inertia / total_inertia - SEGMENT_PENALTY * k as f64;
        let is_balanced = model.weights.iter().all(|&weight| weight >= MIN_SEGMENT_FRACTION * total_weight);
        let score = if stability >= STABLE_AGREEMENT { 2.0 + penalized_fit } else { stability };
        Ok(Some((k, if is_balanced { score } else { score - 4.0 })))
    };
    let max_count = MAX_SEGMENT_COUNT.min(sample.block().row_count() / (2 * MIN_DISCLOSED_COUNT));
    let scores = pool::install(|| (2..=max_count).into_par_iter().map(score_count).collect::<Result<Vec<_>>>())?;
    Ok(scores.into_iter().flatten().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(k, _)| k))
}
