//! k-means: a search on a sample, then Lloyd's steps on ever more of the rows.

mod centres;
mod count;
mod model;
mod partition;
mod pass;
mod points;
mod search;
mod stability;

pub use count::{ClusterCount, MOST_CLUSTERS};
pub use model::{Centres, KMeansModel};
pub use pass::ClusterSums;
use pass::Sums;
pub use stability::Stability;

use crate::learner::{define_setters, implement_fit};
use crate::preprocessing::Spread;
use crate::rows::{OwnedBlock, Rows, Shape};
use crate::{Error, Result, Stop, pool};

/// A row is far if its squared distance is this many times the sample's mean.
const FAR: f64 = 25.0;

/// Where the centres begin.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Start {
    /// At rows that lie far apart (k-means++).
    #[default]
    Spread,
    /// At random rows.
    Random,
    /// At these, each in turn. They are refined by Lloyd's steps alone, and keep their order.
    Given(Vec<f64>),
}

/// k-means. Minimises the weighted sum of squared distances from the rows to their nearest centres.
///
/// ```
/// use foldwise_core::rows::{Matrix, Memory};
/// use foldwise_core::unsupervised::KMeans;
///
/// let x = Matrix::row_major(&[0.0, 1.0, 2.0, 10.0, 12.0], 5, 1);
/// assert_eq!(KMeans::new(2).fit(&Memory::new(x))?.centres.values, [1.0, 11.0]);
/// # Ok::<(), foldwise_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KMeans {
    /// At least 1.
    pub clusters: usize,
    /// Where the centres begin.
    pub start: Start,
    /// How many searches to take the best of. One, the default, is nearly always enough.
    pub runs: usize,
    /// The most passes over all rows; 300 by default.
    pub steps: u32,
    /// Stop once the centres' squared moves add up to less than this share of the features' mean variance.
    /// By default a small table converges fully, and a large one until a pass gains under 0.01% of the inertia,
    /// or up to 0.1% where clusters have few rows.
    pub tolerance: Option<f64>,
    /// Decides the search's random choices.
    pub seed: u64,
}

define_setters!(KMeans {
    with_clusters(clusters: usize),
    with_start(start: Start),
    with_runs(runs: usize),
    with_steps(steps: u32),
    with_tolerance(tolerance: Option<f64>),
    with_seed(seed: u64),
});
implement_fit!(KMeans, impl Rows => KMeansModel);

/// When Lloyd's steps have converged.
#[derive(Clone, Copy)]
enum Enough {
    /// The next step would gain less than this share of the inertia.
    Gain(f64),
    /// The centres' squared moves would add up to less than this.
    Move(f64),
}

struct Settled {
    centres: Vec<f64>,
    sums: Sums,
    stop: Stop,
}

impl KMeans {
    /// The defaults for this many clusters.
    pub fn new(clusters: usize) -> Self {
        Self { clusters, start: Start::Spread, runs: 1, steps: 300, tolerance: None, seed: 0 }
    }

    /// Fails on NaN or infinity. With fewer distinct rows than clusters, the spare clusters repeat a centre.
    pub fn fit(&self, rows: &impl Rows) -> Result<KMeansModel> {
        let shape = rows.shape();
        self.check(shape)?;
        pool::stage("finding clusters");
        let [searched, sampled] = self.sample_sizes(shape);
        let sample = finite_sample(rows, sampled)?;
        // Sampling alone leaves the inertia about `clusters / rows` of itself from its best, so less is no gain.
        let negligible = (0.3 * self.clusters as f64 / shape.row_count as f64).clamp(1e-4, 1e-3);
        let is_small =
            shape.row_count <= searched && shape.row_count * shape.cells_per_row() * self.clusters < search::SMALL_STEP;
        let enough = match (self.tolerance, &self.start) {
            (None, Start::Spread | Start::Random) => Enough::Gain(if is_small { 1e-12 } else { negligible }),
            (tolerance, _) => {
                let variance: f64 =
                    Spread::of_columns(&sample.as_memory())?.iter().map(|spread| spread.variance()).sum();
                Enough::Move(tolerance.unwrap_or(1e-4) * variance / shape.feature_count() as f64)
            }
        };
        if let Start::Given(centres) = &self.start {
            return Ok(lloyd(rows, centres.clone(), enough, self.steps, f64::MAX, 1.0)?.into_model(false));
        }
        let few = (sample.dense.rows() > searched).then(|| sample.as_memory().sample(searched)).transpose()?;
        let few = few.as_ref().unwrap_or(&sample);
        let mut centres = search::search(self, few, shape.row_count, &[])?;
        let mut far = f64::MAX;
        if shape.row_count > searched {
            let steps = if shape.row_count > 2 * sampled { 30 } else { 1 };
            let settled = lloyd(&sample.as_memory(), centres, Enough::Gain(1e-4), steps, f64::MAX, STRIDE)?;
            far = FAR * settled.sums.inertia() / settled.sums.weights.iter().sum::<f64>();
            centres = settled.sums.means(&settled.centres, shape.dense_count);
        }
        let mut best = lloyd(rows, centres, enough, self.steps, far, STRIDE)?;
        // A small, distant cluster can slip through the sample. Its rows show up here, and join a second search.
        if best.sums.far_rows.iter().map(|row| row.cost).sum::<f64>() > 0.1 * best.sums.inertia() / self.clusters as f64
        {
            let centres = search::search(self, few, shape.row_count, &best.sums.far_rows)?;
            let second = lloyd(rows, centres, enough, self.steps, f64::MAX, STRIDE)?;
            best = if second.sums.inertia() < best.sums.inertia() { second } else { best };
        }
        Ok(best.into_model(true))
    }

    /// The rows of `sample` at which a search would begin, each in turn.
    pub(super) fn seeds(&self, sample: &OwnedBlock) -> Result<Vec<f64>> {
        let rows = search::seed_rows(self, sample)?;
        let mut seeds = vec![0.0; self.clusters * sample.block().x.feature_count()];
        sample.block().gather(&rows).block().x.copy_to(&mut seeds);
        Ok(seeds)
    }

    fn check(&self, shape: Shape) -> Result<()> {
        Error::unless((1..1 << 24).contains(&self.clusters), "n_clusters", "from 1 to 16 million", self.clusters)?;
        Error::unless(self.runs > 0, "n_init", "at least 1", self.runs)?;
        Error::unless(self.steps > 0, "max_iter", "at least 1", self.steps)?;
        let tolerance = self.tolerance.unwrap_or(0.0);
        Error::unless(tolerance >= 0.0, "tol", "at least 0", tolerance)?;
        Error::unless(shape.feature_count() > 0, "the number of features", "at least 1", 0)?;
        if shape.row_count < self.clusters {
            return Err(Error::Shape(format!(
                "n_samples={} should be >= n_clusters={}",
                shape.row_count, self.clusters
            )));
        }
        let Start::Given(centres) = &self.start else { return Ok(()) };
        let sound =
            centres.len() == self.clusters * shape.feature_count() && centres.iter().all(|value| value.is_finite());
        Error::unless(sound, "init", "a finite centre for each cluster", format!("these {} numbers", centres.len()))
    }

    /// How many rows the search reads, and how many the centres then settle on.
    fn sample_sizes(&self, shape: Shape) -> [usize; 2] {
        let affordable = (1 << 22) / shape.cells_per_row();
        let searched = (128 * self.clusters).max(8192).min(affordable.max(16 * self.clusters).max(2048));
        [searched, (8 * searched).min(affordable / 2).min(shape.row_count / 4).max(searched)]
    }
}

/// How far past their clusters' means the centres move while they drift.
const STRIDE: f64 = 1.7;

/// A sample with at least one row, in which every number is finite.
pub(super) fn finite_sample(rows: &impl Rows, limit: usize) -> Result<OwnedBlock> {
    let sample = rows.sample(limit)?;
    if sample.dense.rows() == 0 {
        return Err(Error::NoRows);
    }
    let sparse = sample.block().x.sparse();
    let stored = sparse.iter().flat_map(|sparse| (0..sparse.row_count()).flat_map(|row| sparse.row(row).1));
    let squares = crate::kernels::dot(sample.dense.padded(), sample.dense.padded());
    if stored.fold(squares, |sum, value| sum + value * value).is_finite() {
        Ok(sample)
    } else {
        Err(rows.explain_not_finite())
    }
}

/// Lloyd's steps. The sums returned are those of the centres returned.
fn lloyd(
    rows: &impl Rows,
    mut centres: Vec<f64>,
    enough: Enough,
    most_steps: u32,
    far: f64,
    stride: f64,
) -> Result<Settled> {
    let shape = rows.shape();
    let (width, mut steps, mut any_empty) = (shape.feature_count(), 0, false);
    loop {
        let sums = Sums::of(rows, &centres, if any_empty { 0.0 } else { far })?;
        let mut means = sums.means(&centres, shape.dense_count);
        let moves = means.chunks_exact(width).zip(centres.chunks_exact(width));
        let moves: Vec<f64> = moves.map(|(a, b)| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum()).collect();
        let gap = crate::kernels::dot(&moves, &sums.weights);
        let converged = match enough {
            Enough::Gain(share) => gap <= share * sums.inertia(),
            Enough::Move(squares) => moves.iter().sum::<f64>() <= squares.max(1e-28 * sums.inertia()),
        };
        let was_ready = std::mem::replace(&mut any_empty, sums.weights.contains(&0.0) && sums.inertia() > 0.0);
        // An empty cluster moves to a far row, so the pass must have brought some back.
        if any_empty && !was_ready {
            continue;
        }
        if converged && !any_empty {
            return Ok(Settled { centres, sums, stop: Stop::Converged { steps: (steps + 1).min(most_steps) } });
        }
        if steps == most_steps {
            return Ok(Settled { centres, sums, stop: Stop::StepLimit { steps, gap } });
        }
        steps += 1;
        let drifting =
            stride > 1.0 && steps > 1 && steps < most_steps && (1e-5..1e-2).contains(&(gap / sums.inertia()));
        if drifting {
            means.iter_mut().zip(&centres).for_each(|(mean, centre)| *mean += (stride - 1.0) * (*mean - centre));
        }
        let empty = means.chunks_exact_mut(width).zip(&sums.weights).filter(|(_, weight)| **weight == 0.0);
        empty.zip(&sums.far_rows).for_each(|((centre, _), row)| centre.copy_from_slice(&row.values));
        centres = means;
    }
}

impl Settled {
    fn into_model(self, heaviest_first: bool) -> KMeansModel {
        let Self { centres, sums, stop } = self;
        let found = Centres { width: centres.len() / sums.weights.len(), values: centres };
        let mut order: Vec<usize> = (0..sums.weights.len()).collect();
        if heaviest_first {
            let by_place = |a, b| found.centre(a).partial_cmp(found.centre(b)).unwrap_or(std::cmp::Ordering::Equal);
            order.sort_by(|&a, &b| sums.weights[b].total_cmp(&sums.weights[a]).then_with(|| by_place(a, b)));
        }
        let values = order.iter().flat_map(|&cluster| found.centre(cluster)).copied().collect();
        let weights = order.iter().map(|&cluster| sums.weights[cluster]).collect();
        KMeansModel { centres: Centres { values, ..found }, weights, inertia: sums.inertia(), stop }
    }
}
