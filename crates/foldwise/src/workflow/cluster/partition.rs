//! Fits k-means centers, each of which stands for enough rows to disclose.

use foldwise_core::rows::OwnedBlock;
use foldwise_core::unsupervised::{Centres, KMeans, Stability, Start};

use super::count::{SelectedCount, select_cluster_count};
use super::tally::{ClusterTally, Tally};
use crate::Result;
use crate::data::Frame;
use crate::model::ClusterBasis;
use crate::privacy::{MIN_DISCLOSED_COUNT, is_disclosable};
use crate::wording::count;
use crate::workflow::space::Space;

/// The most passes that refine centers which were fitted to the sample.
const MAX_REFINEMENT_STEPS: usize = 20;
/// The most times that the rows of undersized clusters are set aside, and the largest fraction that they may reach.
const MAX_ISOLATION_ROUNDS: usize = 8;
const MAX_ISOLATED_FRACTION: f64 = 0.1;

/// Centers, and the table's rows in each cluster.
pub(super) struct Partition {
    pub count: SelectedCount,
    pub centers: Centres,
    pub tally: Tally,
    /// The sample's features, with missing numbers filled in.
    pub features: OwnedBlock,
    /// The same without levels, if the numbers alone found the clusters.
    numbers: Option<OwnedBlock>,
}

impl Partition {
    /// Fits `given_k` clusters, or as many as the rows show. Rows that form an undersized cluster are set aside from the
    /// sample, and the fit is repeated. Only a `given_k` that the rows are too few for leaves such clusters.
    pub fn fit(space: &mut Space<'_>, given_k: Option<usize>, seed: u64) -> Result<Self> {
        let max_isolated_count = (MAX_ISOLATED_FRACTION * space.sample.row_count() as f64) as usize;
        let mut lowered_count = None;
        for round in 0.. {
            let filled = space.filled(&space.sample.frame)?;
            let count = match (given_k, lowered_count.take()) {
                (Some(k), _) => SelectedCount::new(k, ClusterBasis::Given, Vec::new()),
                (None, Some(count)) => count,
                (None, None) => select_cluster_count(space, filled.clone(), seed)?,
            };
            let partition = Self::fit_count(space, &filled, count, round > 0, seed)?;
            let is_undersized: Vec<bool> =
                partition.tally.0.iter().map(|cluster| !is_disclosable(cluster.fitted_row_count)).collect();
            let undersized_count = is_undersized.iter().filter(|&&is_undersized| is_undersized).count();
            let SelectedCount { k, basis, ref curve } = partition.count;
            if undersized_count == 0 || k == 1 {
                return Ok(partition);
            }
            let labels = space.encoding.find_nearest_centers(&partition.centers, &space.sample.frame)?.0;
            let isolated_count = labels.iter().filter(|&&label| is_undersized[label as usize]).count();
            if round < MAX_ISOLATION_ROUNDS
                && space.extreme_rows.isolated_rows + isolated_count <= max_isolated_count
                && labels.len() - isolated_count >= MIN_DISCLOSED_COUNT * given_k.unwrap_or(1)
            {
                space.set_aside_rows(|row| is_undersized[labels[row] as usize]);
            } else if given_k.is_some() {
                return Ok(partition);
            } else {
                lowered_count = Some(SelectedCount::new((k - undersized_count).max(1), basis, curve.clone()));
            }
        }
        unreachable!("each round after the last isolation lowers the count")
    }

    /// With `is_retry`, the search reads the sample alone, from which isolated rows have been removed.
    fn fit_count(
        space: &Space<'_>,
        filled: &Frame<'_>,
        selected: SelectedCount,
        is_retry: bool,
        seed: u64,
    ) -> Result<Self> {
        let k = selected.k;
        let refuse_count = |row_count: usize| {
            space.source.error(format!("`-k {k}` asks for more clusters than its {}", count(row_count, "distinct row")))
        };
        if k > space.sample.population_size() {
            return Err(refuse_count(space.sample.population_size()));
        }
        let encoding = &space.encoding;
        let features = space.sample_block(encoding, filled);
        let mut settings = KMeans::new(k).with_seed(seed);
        let mut numbers = None;
        if selected.basis == ClusterBasis::DensityDips && !encoding.one_hot.is_empty() {
            // A free search could split on unrelated levels instead of on the clusters that the numbers showed.
            let block = numbers.insert(space.sample_block(&encoding.without_levels(), filled));
            let found = settings.fit(&block.as_memory())?.centres;
            let level_count = encoding.feature_count() - found.width;
            let pad_center = |center: &[f64]| [center, &vec![0.0; level_count]].concat();
            settings =
                settings.with_start(Start::Given(found.values.chunks(found.width).flat_map(pad_center).collect()));
        }
        let is_altered = is_retry || space.has_gaps() || space.extreme_rows.rows > 0 || numbers.is_some();
        let uses_sample = is_altered && k <= space.sample.row_count();
        let model =
            if uses_sample { settings.fit(&features.as_memory())? } else { settings.fit(&space.rows(encoding)?)? };
        if model.weights.contains(&0.0) && selected.basis == ClusterBasis::Given {
            return Err(refuse_count(model.weights.iter().filter(|&&weight| weight > 0.0).count()));
        }
        let mut centers = model.centres;
        let mut tally = ClusterTally::run(space, &centers)?;
        for _ in 0..if is_altered { MAX_REFINEMENT_STEPS } else { 0 } {
            let previous_inertia = tally.compute_inertia();
            centers = tally.compute_centers();
            tally = ClusterTally::run(space, &centers)?;
            if tally.compute_inertia() >= (1.0 - 1e-4) * previous_inertia {
                break;
            }
        }
        Ok(Self { count: selected, centers, tally, features, numbers })
    }

    /// The agreement with fresh runs of the same search.
    pub fn measure_stability(&self, seed: u64) -> Result<Stability> {
        let Some(numbers) = &self.numbers else {
            return Ok(Stability::of(&self.centers, &self.features.as_memory(), seed)?);
        };
        let width = numbers.dense.width();
        let values =
            self.centers.values.chunks(self.centers.width).flat_map(|center| &center[..width]).copied().collect();
        Ok(Stability::of(&Centres { width, values }, &numbers.as_memory(), seed)?)
    }
}
