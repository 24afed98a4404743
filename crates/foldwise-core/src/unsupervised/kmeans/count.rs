//! How many clusters there are. A count is a candidate where the inertia bends, since its last centre gained much
//! more than a further one would. It is believed if the density also dips between its clusters, which tells true
//! clusters from slices of one cloud.

use serde::{Deserialize, Serialize};

use super::finite_sample;
use super::partition::{Partition, spread_seeds};
use super::points::{Coordinates, Points};
use super::search::breathe;
use crate::kernels::{View, fill_distances};
use crate::random::{Generator, generator};
use crate::rows::Rows;
use crate::{Result, pool};

/// The most clusters that are looked for.
pub const MOST_CLUSTERS: usize = 200;
const SAMPLE_ROWS: usize = 16_384;
const CANDIDATES: usize = 5;
/// If no clear bend has separated clusters, small counts with a weaker bend are tested, and need a deeper dip.
const MAX_WEAK_COUNT: usize = 6;
const MIN_WEAK_BEND: f64 = 1.2;
const MIN_WEAK_DEVIATIONS: f64 = 2.5;

/// The number of clusters in some rows, and the evidence for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterCount {
    /// The number of clusters. It is 1 unless the density dips between them.
    pub clusters: usize,
    /// The count at which the inertia bends most, whether or not its clusters are apart.
    pub sharpest_bend: Option<usize>,
    /// For 1, 2 and more clusters, the share of the variance that is left within them.
    pub unexplained: Vec<f64>,
}

impl ClusterCount {
    /// Looks at a sample of the rows.
    pub fn of(rows: &impl Rows, seed: u64) -> Result<Self> {
        pool::stage("choosing the number of clusters");
        let sample = finite_sample(rows, SAMPLE_ROWS)?;
        let points = Points::new(&Coordinates::new(&sample, 1.0, sample.block().slice(0..0), MOST_CLUSTERS)?);
        pool::install(|| choose(&points, sample.dense.rows(), &mut generator(seed)))
    }
}

fn choose(points: &Points<f32>, rows: usize, random: &mut Generator) -> Result<ClusterCount> {
    let most = (rows / 4).clamp(1, MOST_CLUSTERS);
    let mut solutions = thinned(points, (most + most / 8 + 3).min(rows), random)?;
    // Chance bends the curve too, the more the fewer rows a cluster has.
    let is_bent = |&count: &usize| bend(&solutions, count) > 1.3 + 4.0 * (count as f64 / rows as f64).sqrt();
    let mut candidates: Vec<usize> = (2..=solutions.len().min(most)).filter(is_bent).collect();
    // One smooth cloud bends most at small counts.
    let score = |count: usize| bend(&solutions, count) * ((count - 1) as f64 / (count + 1) as f64).sqrt();
    candidates.sort_by(|&a, &b| score(b).total_cmp(&score(a)));
    let (mut clusters, mut evidence, sharpest_bend) = (1, 1.7, candidates.first().copied());
    candidates.truncate(CANDIDATES);
    // Splitting on an unrelated column gains nearly as much as a true cluster, which weakens the bend before it.
    let is_weakly_bent = |count: &usize| !is_bent(count) && bend(&solutions, *count) > MIN_WEAK_BEND;
    let weak_candidates: Vec<usize> =
        (2..=solutions.len().min(most).min(MAX_WEAK_COUNT)).filter(is_weakly_bent).collect();
    for &count in candidates.iter().chain(&weak_candidates) {
        let is_weak = weak_candidates.contains(&count);
        if count < clusters || (is_weak && clusters > 1) {
            continue;
        }
        let partition = breathe(Partition::new(points, solutions[count - 1].1.clone()), count, 1 << 30, random)?;
        let dips = Dips::between(points, &partition);
        // Clusters within clusters count if nearly all are apart, and they add to the evidence.
        let share = if clusters > 1 || is_weak { 0.9 } else { 0.6 };
        if partition.inertia <= points.blur()
            || (dips.share >= share && dips.deviations > if is_weak { MIN_WEAK_DEVIATIONS } else { evidence })
        {
            (clusters, evidence) = (count, dips.deviations);
        }
        solutions[count - 1].0 = partition.inertia;
    }
    let total = solutions[0].0.max(f64::MIN_POSITIVE);
    Ok(ClusterCount {
        clusters,
        sharpest_bend,
        unexplained: solutions.iter().map(|(inertia, _)| inertia / total).collect(),
    })
}

/// The inertia and the centres for every count up to `most`. Removing centres from too many finds each true cluster.
fn thinned(points: &Points<f32>, most: usize, random: &mut Generator) -> Result<Vec<(f64, Vec<f32>)>> {
    let seeds = spread_seeds(points, most, random)?.into_iter().flat_map(|point| points.row(point)).copied().collect();
    let (mut partition, mut solutions) = (Partition::new(points, seeds), Vec::new());
    for count in (1..=partition.clusters()).rev() {
        partition.thin(count);
        partition.settle(0.02 / count.max(20) as f64, if count > 30 && count < most { 4 } else { 30 })?;
        solutions.push((partition.inertia, partition.centres.clone()));
    }
    solutions.reverse();
    Ok(solutions)
}

/// How many times more the last of `count` centres gained than each of the next few would.
fn bend(solutions: &[(f64, Vec<f32>)], count: usize) -> f64 {
    let inertia = |count: usize| solutions[count - 1].0;
    if inertia(count) <= 1e-12 * inertia(1) {
        return if inertia(count - 1) > 1e-12 * inertia(1) { f64::MAX } else { 0.0 };
    }
    let later = (count + 1..=solutions.len().min(count + 3 + count / 8))
        .map(|more| (inertia(count) - inertia(more)) / (more - count) as f64);
    later
        .reduce(f64::max)
        .map_or(0.0, |gain| (inertia(count - 1) - inertia(count)) / gain.max(1e-3 * inertia(count) / count as f64))
}

/// How the density falls between each cluster and its nearest neighbour.
struct Dips {
    /// The share of the clusters for which it falls clearly.
    share: f64,
    /// By how many standard deviations it falls, over all of them.
    deviations: f64,
}

impl Dips {
    fn between(points: &Points<f32>, partition: &Partition<'_, f32>) -> Self {
        let (mut dipping, mut fall, mut variance) = (0, 0.0, 0.0);
        for own in 0..partition.clusters() {
            let Some(other) = partition.neighbour(own) else { continue };
            let [peak, valley] = peak_and_valley(points, partition, [own, other]);
            dipping += usize::from(valley.0 < 0.8 * peak.0);
            if own < other || partition.neighbour(other) != Some(own) {
                // k-means draws its borders through chance gaps, which is worth about one deviation each.
                fall += peak.0 - valley.0 - (peak.1 + valley.1).sqrt();
                variance += peak.1 + valley.1;
            }
        }
        Self { share: dipping as f64 / partition.clusters() as f64, deviations: fall / variance.sqrt() }
    }
}

/// The weight, and its variance, in equal stretches of a tube through two centres: at the lighter centre, and at
/// the lightest place between them. The tube takes every point, since a cluster's own cell narrows at its edge.
fn peak_and_valley(points: &Points<f32>, partition: &Partition<'_, f32>, pair: [usize; 2]) -> [(f64, f64); 2] {
    /// The way from one centre to the other has this many bins, and a stretch has a third of them.
    const BINS: usize = 12;
    let (centres, stride) = (pair.map(|cluster| partition.centre(cluster)).concat(), points.lanes.padded_rows());
    let mut table = vec![0.0; 2 * stride];
    fill_distances(&points.lanes, View::row_major(&centres, 2, points.width()), &mut table);
    let gap = partition.gap(pair[0], pair[1]);
    let place = |point: usize| {
        let along = (f64::from(table[point]) - f64::from(table[stride + point]) + gap) / (2.0 * gap);
        (along, f64::from(table[point]) - along * along * gap)
    };
    let across = |cluster: usize| {
        let members = (0..points.count()).filter(|&point| partition.labels[point] as usize == cluster);
        let (sum, count) = members.fold((0.0, 0.0), |(sum, count), point| (sum + place(point).1, count + 1.0));
        sum / f64::max(count, 1.0)
    };
    let radius = 2.0 * across(pair[0]).max(across(pair[1])) + 1e-4 * gap;
    let mut bins = [(0.0, 0.0); BINS + 4];
    for (point, weight) in points.weights.iter().enumerate() {
        let (along, across) = place(point);
        let bin = along * BINS as f64 + 2.0;
        if let Some((sum, variance)) = bins.get_mut(bin as usize).filter(|_| bin >= 0.0 && across <= radius) {
            (*sum, *variance) = (*sum + weight, *variance + weight * weight);
        }
    }
    let stretch =
        |first: usize| bins[first..first + 4].iter().fold((0.0, 0.0), |all, bin| (all.0 + bin.0, all.1 + bin.1));
    let lightest = |firsts: &[usize]| {
        firsts.iter().map(|&first| stretch(first)).fold((f64::MAX, 0.0), |a, b| if b.0 < a.0 { b } else { a })
    };
    [lightest(&[0, BINS]), lightest(&[5, 6, 7])]
}
