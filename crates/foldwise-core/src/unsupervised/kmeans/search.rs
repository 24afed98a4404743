//! The search for good clusters in a sample: breathing k-means (Fritzke 2020), which adds centres where the error is
//! large and removes those of least use, and so mends what a restart could only hope to avoid.

use super::partition::{Partition, random_seeds, spread_seeds};
use super::pass::{FarRow, Sums};
use super::points::{Coordinates, Points};
use super::{KMeans, Start};
use crate::kernels::Real;
use crate::random::{Generator, generator};
use crate::rows::{Block, Matrix, Memory, OwnedBlock};
use crate::{Result, pool};

/// A search may always take this many multiplications, which is about 30 ms.
const LEAST_BUDGET: usize = 1 << 31;
/// A table on which one step takes fewer multiplications than this is brought to a true minimum.
pub(super) const SMALL_STEP: usize = 1 << 24;
const MOST_STEPS: usize = 100;

/// Good centres for a sample that stands for `total_rows` rows, and for some `far_rows` that it missed.
pub(super) fn search(
    settings: &KMeans,
    sample: &OwnedBlock,
    total_rows: usize,
    far_rows: &[FarRow],
) -> Result<Vec<f64>> {
    let shape = sample.block().shape();
    let far_values: Vec<f64> = far_rows.iter().flat_map(|row| &row.values).copied().collect();
    let far_weights: Vec<f64> = far_rows.iter().map(|row| row.weight).collect();
    let far = Memory::new(Matrix::row_major(&far_values, far_rows.len(), shape.feature_count()))
        .with_weights(&far_weights)?;
    let factor = if far_rows.is_empty() { 1.0 } else { total_rows as f64 / shape.row_count as f64 };
    let coordinates = Coordinates::new(sample, factor, far.block(), settings.clusters)?;
    // The search gets as much work as a few passes over all rows.
    let budget = (4 * settings.clusters).saturating_mul(total_rows * shape.cells_per_row()).max(LEAST_BUDGET);
    let is_everything = total_rows == shape.row_count && Coordinates::are_whole(shape.feature_count());
    let labels = pool::install(|| {
        let points = Points::<f32>::new(&coordinates);
        match label(settings, &points, budget, is_everything)? {
            (labels, inertia) if inertia > points.blur() => Ok(labels),
            _ => label(settings, &Points::<f64>::new(&coordinates), budget, is_everything).map(|(labels, _)| labels),
        }
    })?;
    let (own, others) = labels.split_at(shape.row_count);
    let (own_weights, width) = (&coordinates.weights[..shape.row_count], shape.feature_count());
    let (mut sums, zeros) = (Sums::zeros(settings.clusters, width), vec![0.0; settings.clusters * width]);
    sums.add(Block { weights: own_weights, ..sample.block() }, &zeros, own, &vec![0.0; own.len()]);
    sums.add(far.block(), &zeros, others, &vec![0.0; others.len()]);
    // Clusters for which there was no point share the first row, until a pass finds them a better one.
    let mut centres = sums.means(&zeros, width);
    for (centre, _) in centres.chunks_exact_mut(width).zip(&sums.weights).filter(|(_, weight)| **weight == 0.0) {
        sample.block().x.slice(0..1).copy_to(centre);
    }
    Ok(centres)
}

fn seeds<T: Real>(settings: &KMeans, points: &Points<T>, random: &mut Generator) -> Result<Vec<usize>> {
    match settings.start {
        Start::Random => Ok(random_seeds(points, settings.clusters, random)),
        _ => spread_seeds(points, settings.clusters, random),
    }
}

/// A row of `sample` for each cluster. They repeat only if too few are distinct.
pub(super) fn seed_rows(settings: &KMeans, sample: &OwnedBlock) -> Result<Vec<u32>> {
    let points = Points::<f64>::new(&Coordinates::new(sample, 1.0, sample.block().slice(0..0), settings.clusters)?);
    let seeds = seeds(settings, &points, &mut generator(settings.seed))?;
    let row_of = |&seed: &usize| points.of_row.iter().position(|&point| point as usize == seed).unwrap_or(0) as u32;
    Ok(seeds.iter().cycle().take(settings.clusters).map(row_of).collect())
}

/// Each row's cluster, and the inertia, from the best of the runs.
fn label<T: Real>(settings: &KMeans, points: &Points<T>, budget: usize, polish: bool) -> Result<(Vec<u32>, f64)> {
    let mut random = generator(settings.seed);
    let mut best: Option<Partition<'_, T>> = None;
    for _ in 0..settings.runs {
        let seeds =
            seeds(settings, points, &mut random)?.into_iter().flat_map(|point| points.row(point)).copied().collect();
        let mut partition = breathe(Partition::new(points, seeds), settings.clusters, budget, &mut random)?;
        if polish && partition.step_work() < SMALL_STEP {
            partition.settle(0.0, MOST_STEPS)?;
            for _ in 0..10 {
                if !partition.move_single_points() {
                    break;
                }
                partition.settle(0.0, MOST_STEPS)?;
            }
        }
        best = best.filter(|best| best.inertia <= partition.inertia).or(Some(partition));
    }
    let best = best.expect("there is at least one run");
    Ok((points.of_row.iter().map(|&point| best.labels[point as usize]).collect(), best.inertia))
}

pub(super) fn breathe<'a, T: Real>(
    mut best: Partition<'a, T>,
    clusters: usize,
    budget: usize,
    random: &mut Generator,
) -> Result<Partition<'a, T>> {
    // A small share of one cluster's error, since that is the scale of what a breath can mend.
    let tolerance = 0.01 / clusters.max(10) as f64;
    // Seeds are too few when the points that they were drawn from miss the heavy or distinct ones.
    while best.clusters() < clusters && best.inertia > 0.0 {
        best.split(clusters - best.clusters(), random);
    }
    let mut steps = best.settle(tolerance, MOST_STEPS)?;
    let (deepest, mut failures) = ((clusters / 8).max(5), 0);
    while failures < 5 && clusters > 1 && best.inertia > 0.0 && steps * best.step_work() < budget {
        let mut trial = best.clone();
        trial.split((deepest * (5 - failures)).div_ceil(5), random);
        steps += 2 + trial.settle(4.0 * tolerance, MOST_STEPS)?;
        trial.thin(clusters);
        steps += 2 + trial.settle(tolerance, MOST_STEPS)?;
        failures += usize::from(trial.inertia > (1.0 - 10.0 * tolerance) * best.inertia);
        if trial.inertia < best.inertia {
            best = trial;
        }
    }
    Ok(best)
}
