//! Points assigned to centres, and the moves that improve them.

use rand::RngExt;
use rayon::prelude::*;

use super::points::Points;
use crate::kernels::{Lanes, Nearest, Real, View, fill_distances, find_nearest, squared_distance};
use crate::random::Generator;
use crate::{Result, pool};

/// The multiplications that repay handing work to another thread.
const TASK_WORK: usize = 1 << 20;

/// Centres, and each point's place among them.
#[derive(Clone)]
pub(super) struct Partition<'a, T> {
    points: &'a Points<T>,
    pub centres: Vec<T>,
    pub labels: Vec<u32>,
    first: Vec<T>,
    second: Vec<T>,
    /// The labels that `sums` and `weights` were added up from. Only points whose label differs are added again.
    summed: Vec<u32>,
    sums: Vec<f64>,
    weights: Vec<f64>,
    members: Vec<u32>,
    pub inertia: f64,
}

/// For each of the ascending `shares`, the index at which `costs` have added up to that share of `total`.
fn draw(costs: impl Iterator<Item = f64>, total: f64, shares: &[f64]) -> Vec<usize> {
    let (mut picks, mut sum) = (Vec::new(), 0.0);
    for (index, cost) in costs.enumerate() {
        sum += cost;
        while shares.get(picks.len()).is_some_and(|share| share * total < sum) {
            picks.push(index);
        }
        if picks.len() == shares.len() {
            break;
        }
    }
    picks
}

/// The sum of `weights * values`, in eight parts so that it vectorises.
#[inline(always)]
fn weighted_sum<T: Real>(weights: &[f64], values: &[T]) -> f64 {
    let ((eights, rest), mut sums) = (weights.as_chunks::<8>(), [0.0; 8]);
    for (weights, values) in eights.iter().zip(values.as_chunks::<8>().0) {
        (0..8).for_each(|i| sums[i] += weights[i] * values[i].into());
    }
    let rest = rest.iter().zip(&values[8 * eights.len()..]).map(|(weight, &value)| weight * value.into());
    sums.into_iter().chain(rest).sum()
}

/// Greedy k-means++ (Arthur and Vassilvitskii 2007): of a few points drawn by their cost, the best becomes a centre.
/// It gives fewer centres than asked only if every point has one.
pub(super) fn spread_seeds<T: Real>(points: &Points<T>, clusters: usize, random: &mut Generator) -> Result<Vec<usize>> {
    // Points stand in a scrambled order, so the first ones are a fair sample.
    let count = points.count().min((16 * clusters).max(2048));
    let (lanes, weights) = (Lanes::of(&points.values, count, points.width()), &points.weights[..count]);
    let (trials, stride) = (if clusters < 32 { 4 } else { 8 }, lanes.padded_rows());
    let (mut centres, mut nearest) = (Vec::new(), vec![T::rounded(1e30); stride]);
    let mut table = vec![T::default(); trials * stride];
    let mut total = weighted_sum(weights, &nearest);
    while centres.len() < clusters && total > 0.0 {
        pool::checkpoint()?;
        let mut shares: Vec<f64> = (0..trials).map(|_| 0.999_999 * random.random::<f64>()).collect();
        shares.sort_by(f64::total_cmp);
        let picks =
            draw(weights.iter().zip(&nearest).map(|(weight, &distance)| weight * distance.into()), total, &shares);
        let candidates: Vec<T> = picks.iter().flat_map(|&pick| points.row(pick)).copied().collect();
        fill_distances(&lanes, View::row_major(&candidates, picks.len(), points.width()), &mut table);
        let totals = table.chunks_exact_mut(stride).take(picks.len()).map(|distances| {
            crate::kernels::dispatch!(|_| {
                for (distance, &old) in distances.iter_mut().zip(&nearest) {
                    *distance = if old < *distance { old } else { *distance };
                }
                weighted_sum(weights, distances)
            })
        });
        let Some((best, least)) = totals.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)) else { break };
        total = least;
        nearest.copy_from_slice(&table[best * stride..][..stride]);
        centres.push(picks[best]);
    }
    Ok(centres)
}

/// Points drawn by their weight alone, none twice.
pub(super) fn random_seeds<T: Real>(points: &Points<T>, clusters: usize, random: &mut Generator) -> Vec<usize> {
    let mut waits: Vec<(f64, usize)> =
        points.weights.iter().map(|weight| -random.random::<f64>().ln() / weight).zip(0..).collect();
    waits.sort_by(|a, b| a.0.total_cmp(&b.0));
    waits.iter().take(clusters).map(|&(_, point)| point).collect()
}

impl<'a, T: Real> Partition<'a, T> {
    /// Assigns every point to the nearest of `centres`.
    pub fn new(points: &'a Points<T>, centres: Vec<T>) -> Self {
        let zeros = vec![T::default(); points.lanes.padded_rows()];
        let mut partition = Self {
            points,
            centres: Vec::new(),
            labels: vec![0; zeros.len()],
            first: zeros.clone(),
            second: zeros,
            summed: vec![u32::MAX; points.count()],
            sums: Vec::new(),
            weights: Vec::new(),
            members: Vec::new(),
            inertia: 0.0,
        };
        partition.add_centres(&centres);
        partition
    }

    pub fn clusters(&self) -> usize {
        self.weights.len()
    }

    /// About how many multiplications one step takes.
    pub fn step_work(&self) -> usize {
        self.points.count() * (self.clusters() * (self.points.width() + 2) + 100)
    }

    pub fn centre(&self, cluster: usize) -> &[T] {
        &self.centres[cluster * self.points.width()..][..self.points.width()]
    }

    /// The squared distance between two centres.
    pub fn gap(&self, own: usize, other: usize) -> f64 {
        squared_distance(self.centre(own), self.centre(other))
    }

    /// The cluster whose centre is nearest to this one's.
    pub fn neighbour(&self, own: usize) -> Option<usize> {
        let gaps = (0..self.clusters()).filter(|&other| other != own).map(|other| (self.gap(own, other), other));
        gaps.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other)| other)
    }

    fn add_centres(&mut self, centres: &[T]) {
        self.centres.extend_from_slice(centres);
        self.sums.resize(self.centres.len(), 0.0);
        self.weights.resize(self.centres.len() / self.points.width(), 0.0);
        self.members.resize(self.weights.len(), 0);
        self.assign();
    }

    /// Returns how many points changed their cluster.
    fn assign(&mut self) -> usize {
        let (lanes, centres) =
            (&self.points.lanes, View::row_major(&self.centres, self.clusters(), self.points.width()));
        let size = (TASK_WORK / (self.centres.len() + 2 * self.clusters() + 1) + 1).next_multiple_of(32);
        let tasks =
            (self.labels.par_chunks_mut(size), self.first.par_chunks_mut(size), self.second.par_chunks_mut(size));
        tasks.into_par_iter().enumerate().for_each(|(task, (labels, first, second))| {
            find_nearest(lanes, task * size, centres, Nearest { labels, first, second });
        });
        self.inertia = crate::kernels::dispatch!(|_| weighted_sum(&self.points.weights, &self.first));
        let mut moved = 0;
        for start in (0..self.points.count()).step_by(32) {
            let pairs = self.labels[start..].iter().zip(&self.summed[start..]).take(32);
            let mut changed = pairs.enumerate().fold(0u32, |bits, (i, (new, old))| bits | u32::from(new != old) << i);
            moved += changed.count_ones() as usize;
            while changed != 0 {
                let point = start + changed.trailing_zeros() as usize;
                self.transfer(point, self.labels[point]);
                changed &= changed - 1;
            }
        }
        moved
    }

    fn transfer(&mut self, point: usize, to: u32) {
        let (row, from) = (self.points.row(point), std::mem::replace(&mut self.summed[point], to));
        for (cluster, sign) in [(from, -1), (to, 1)].into_iter().filter(|&(cluster, _)| cluster != u32::MAX) {
            let (cluster, weight) = (cluster as usize, f64::from(sign) * self.points.weights[point]);
            self.members[cluster] = self.members[cluster].wrapping_add_signed(sign);
            self.weights[cluster] += weight;
            self.sums[cluster * row.len()..]
                .iter_mut()
                .zip(row)
                .for_each(|(sum, &value)| *sum += weight * value.into());
        }
    }

    /// Moves a centre `stride` times the way to its cluster's mean.
    fn recentre(&mut self, cluster: usize, stride: f64) {
        if self.members[cluster] == 0 || self.weights[cluster] <= 0.0 {
            return;
        }
        let (width, share) = (self.points.width(), self.weights[cluster].recip());
        for (centre, sum) in self.centres[cluster * width..][..width].iter_mut().zip(&self.sums[cluster * width..]) {
            *centre = T::rounded((*centre).into() + stride * (sum * share - (*centre).into()));
        }
    }

    /// Lloyd's steps, until one gains less than `tolerance` of the inertia. Returns how many it took.
    pub fn settle(&mut self, tolerance: f64, most_steps: usize) -> Result<usize> {
        // Overshooting the mean still lowers the inertia, and follows a slow drift in half the steps.
        let mut stride = 1.0;
        for step in 1..=most_steps {
            pool::checkpoint()?;
            let before = self.inertia;
            (0..self.clusters()).for_each(|cluster| self.recentre(cluster, stride));
            let slow = self.assign() == 0 || before - self.inertia <= tolerance * self.inertia;
            if slow && stride == 1.0 {
                return Ok(step);
            }
            stride = if slow || step + 1 == most_steps || before > 1.1 * self.inertia { 1.0 } else { 1.7 };
        }
        Ok(most_steps)
    }

    fn totals_by_cluster(&self, value: impl Fn(usize) -> T) -> Vec<f64> {
        let mut totals = vec![0.0; self.clusters()];
        for (point, (weight, &label)) in self.points.weights.iter().zip(&self.labels).enumerate() {
            totals[label as usize] += weight * value(point).into();
        }
        totals
    }

    /// Adds a centre in each of the `count` clusters with the largest error, at a point drawn by its cost.
    pub fn split(&mut self, count: usize, random: &mut Generator) {
        let errors = self.totals_by_cluster(|point| self.first[point]);
        let mut worst: Vec<usize> = (0..self.clusters()).collect();
        worst.sort_by(|&a, &b| errors[b].total_cmp(&errors[a]));
        let mut left = vec![f64::INFINITY; self.clusters()];
        worst.iter().take(count).for_each(|&cluster| left[cluster] = errors[cluster] * random.random::<f64>());
        let mut centres = Vec::new();
        for (point, (weight, &label)) in self.points.weights.iter().zip(&self.labels).enumerate() {
            let left = &mut left[label as usize];
            *left -= weight * self.first[point].into();
            if *left < 0.0 {
                *left = f64::INFINITY;
                centres.extend_from_slice(self.points.row(point));
            }
        }
        self.add_centres(&centres);
    }

    /// Removes the least useful centres until `clusters` are left. A removed centre's neighbour takes its points,
    /// and so is spared.
    pub fn thin(&mut self, clusters: usize) {
        while self.clusters() > clusters {
            let uses = self.totals_by_cluster(|point| self.second[point] - self.first[point]);
            let mut order: Vec<usize> = (0..self.clusters()).collect();
            order.sort_by(|&a, &b| uses[a].total_cmp(&uses[b]));
            let (mut removed, mut spared) = (Vec::new(), Vec::new());
            for cluster in order {
                if removed.len() + clusters < self.clusters() && !spared.contains(&cluster) {
                    spared.extend(self.neighbour(cluster));
                    removed.push(cluster);
                }
            }
            removed.sort_unstable();
            removed.into_iter().rev().for_each(|cluster| self.remove(cluster));
            self.assign();
        }
    }

    /// The last centre takes the place of the one removed.
    fn remove(&mut self, cluster: usize) {
        let (last, width) = (self.clusters() - 1, self.points.width());
        self.centres.copy_within(last * width.., cluster * width);
        self.sums.copy_within(last * width.., cluster * width);
        self.centres.truncate(last * width);
        self.sums.truncate(last * width);
        self.weights.swap_remove(cluster);
        self.members.swap_remove(cluster);
        let (cluster, last) = (cluster as u32, last as u32);
        for label in &mut self.summed {
            *label = if *label == cluster {
                u32::MAX
            } else if *label == last {
                cluster
            } else {
                *label
            };
        }
    }

    /// Hartigan's moves: a point changes cluster if that lowers the inertia once both means have followed it.
    /// They leave minima in which Lloyd's steps are stuck. Returns whether any point moved.
    pub fn move_single_points(&mut self) -> bool {
        let lightest = self.weights.iter().copied().fold(f64::INFINITY, f64::min);
        let mut moved = false;
        for (point, &weight) in self.points.weights.iter().enumerate() {
            let (from, row) = (self.labels[point] as usize, self.points.row(point));
            let (leaving, joining) = (|total: f64| total / (total - weight), |total: f64| total / (total + weight));
            let hopeless =
                joining(lightest) * self.second[point].into() >= leaving(self.weights[from]) * self.first[point].into();
            if hopeless || self.members[from] == 1 {
                continue;
            }
            let saved = leaving(self.weights[from]) * squared_distance(row, self.centre(from));
            let cost = |to: usize| (joining(self.weights[to]) * squared_distance(row, self.centre(to)), to);
            let best = (0..self.clusters()).filter(|&to| to != from).map(cost).min_by(|a, b| a.0.total_cmp(&b.0));
            if let Some((_, to)) = best.filter(|&(cost, _)| cost < 0.999_99 * saved) {
                self.transfer(point, to as u32);
                [from, to].into_iter().for_each(|cluster| self.recentre(cluster, 1.0));
                moved = true;
            }
        }
        self.assign();
        moved
    }
}
