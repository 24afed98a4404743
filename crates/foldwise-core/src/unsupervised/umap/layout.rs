//! Moves each row towards its neighbours and away from random rows.
//!
//! Within an epoch a row sees the others where the last epoch left them, so rows move independently: one in each
//! SIMD lane, on any number of threads, always to the same result.

use std::cmp::Reverse;

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::Umap;
use crate::kernels::{Panel, dispatch, rough_power};
use crate::neighbours::Graph;
use crate::{Result, pool, random};

/// Several vectors' worth, so that one's arithmetic hides another's latency.
const LANES: usize = 64;
const LONGEST_MOVE: f32 = 4.0;

type Lanes = [f32; LANES];

/// An edge that pulls in the share `rate / 2^16` of the epochs.
#[derive(Clone, Copy)]
struct Pull {
    other: u32,
    rate: u16,
    phase: u16,
}

/// The rows that share the lanes.
struct Group {
    rows: Vec<usize>,
    pulls: Vec<Vec<Pull>>,
    /// Each coordinate of each row.
    places: Vec<Lanes>,
}

/// What the moving rows see during an epoch.
struct Scene {
    /// Each row's coordinates in turn.
    places: Vec<f32>,
    /// For each coordinate, the rows in a random order that wraps around. Any run of it is a random sample,
    /// loaded with no gather.
    shuffled: Vec<Vec<f32>>,
    order: Vec<usize>,
}

pub(super) struct Forces {
    scale: f32,
    power: f32,
    repulsion: f32,
    pushes: usize,
    epochs: usize,
    learning_rate: f32,
    seed: u64,
}

impl Group {
    /// Groups rows of like degree, whose lanes are then busy for about as long as each other.
    fn all(graph: &Graph, places: &Panel, seed: u64) -> Vec<Self> {
        let mut order: Vec<usize> = (0..graph.rows()).collect();
        order.sort_by_cached_key(|&row| Reverse(graph.edges(row).iter().map(|edge| edge.1).sum::<f32>().to_bits()));
        let pull = |&(other, weight): &(u32, f32)| {
            let phase = random::mix(random::mix(seed, other.into()), weight.to_bits().into()) as u16;
            Pull { other, rate: (weight * 65536.0) as u16, phase }
        };
        let group = |rows: &[usize]| {
            let coordinate =
                |axis| std::array::from_fn(|lane| rows.get(lane).map_or(0.0, |&row| places.row(row)[axis] as f32));
            let pulls = rows.iter().map(|&row| graph.edges(row).iter().map(pull).collect()).collect();
            Self { rows: rows.to_vec(), pulls, places: (0..places.width()).map(coordinate).collect() }
        };
        order.chunks(LANES).map(group).collect()
    }

    /// Calls `put` with each row, axis and coordinate.
    fn report(&self, mut put: impl FnMut(usize, usize, f32)) {
        for (axis, lanes) in self.places.iter().enumerate() {
            self.rows.iter().zip(lanes).for_each(|(&row, &value)| put(row, axis, value));
        }
    }

    /// Lists in `due` the neighbours that pull in this epoch, a round of lanes at a time, and counts them by lane.
    #[inline(always)]
    fn list_due(&self, epoch: usize, due: &mut Vec<[u32; LANES]>) -> [u32; LANES] {
        let mut counts = [0; LANES];
        for (lane, (pulls, count)) in self.pulls.iter().zip(&mut counts).enumerate() {
            if due.len() < pulls.len() {
                due.resize(pulls.len(), [0; LANES]);
            }
            let mut listed = 0;
            for pull in pulls {
                due[listed][lane] = pull.other;
                listed += usize::from(pull.rate.wrapping_mul(epoch as u16).wrapping_add(pull.phase) < pull.rate);
            }
            *count = listed as u32;
        }
        counts
    }
}

impl Scene {
    fn new(places: &Panel, seed: u64) -> Self {
        let mut order: Vec<usize> = (0..places.rows()).collect();
        order.shuffle(&mut random::generator(seed));
        let shuffled = vec![vec![0.0; order.len() + LANES]; places.width()];
        let mut scene = Self { places: places.to_vec().iter().map(|&value| value as f32).collect(), shuffled, order };
        scene.refresh_shuffled();
        scene
    }

    fn refresh_shuffled(&mut self) {
        let axes = self.shuffled.len();
        for (axis, values) in self.shuffled.iter_mut().enumerate() {
            values.iter_mut().zip(self.order.iter().cycle()).for_each(|(to, row)| *to = self.places[row * axes + axis]);
        }
    }
}

impl Forces {
    pub fn new(settings: &Umap, epochs: usize, learning_rate: f64) -> Self {
        let Umap { curve, repulsion, pushes, seed, .. } = *settings;
        let (scale, power, repulsion) = (curve.scale as f32, curve.power as f32, repulsion as f32);
        Self { scale, power, repulsion, pushes, epochs, learning_rate: learning_rate as f32, seed }
    }

    /// Moves `places` under the edges of a symmetric graph among them.
    pub fn arrange(&self, graph: &Graph, places: &mut Panel) -> Result<()> {
        let (mut groups, mut scene) = (Group::all(graph, places, self.seed), Scene::new(places, self.seed));
        let axes = places.width();
        pool::install(|| {
            for epoch in 0..self.epochs {
                groups.par_iter_mut().enumerate().try_for_each_init(Vec::new, |due, (index, group)| {
                    let key = random::mix(self.seed, index as u64);
                    dispatch!(|_| self.run_epoch::<true>(group, &scene, epoch, key, due));
                    pool::checkpoint()
                })?;
                groups
                    .iter()
                    .for_each(|group| group.report(|row, axis, value| scene.places[row * axes + axis] = value));
                scene.refresh_shuffled();
            }
            Ok(())
        })?;
        groups.iter().for_each(|group| group.report(|row, axis, value| places.row_mut(row)[axis] = value.into()));
        Ok(())
    }

    /// Moves `places` under edges to the rows of `map`, which stay where they are.
    pub fn settle_among(&self, graph: &Graph, map: &Panel, places: &mut Panel) -> Result<()> {
        let (mut groups, scene) = (Group::all(graph, places, self.seed), Scene::new(map, self.seed));
        let settle = |due: &mut Vec<_>, group: &mut Group| {
            (0..self.epochs)
                .for_each(|epoch| dispatch!(|_| self.run_epoch::<false>(group, &scene, epoch, self.seed, due)));
            pool::checkpoint()
        };
        pool::install(|| groups.par_iter_mut().try_for_each_init(Vec::new, settle))?;
        groups.iter().for_each(|group| group.report(|row, axis, value| places.row_mut(row)[axis] = value.into()));
        Ok(())
    }

    /// Unless the scene moves too (`MUTUAL`), all lanes are pushed by the same rows, so that a row's result does
    /// not depend on its lane.
    #[inline(always)]
    fn run_epoch<const MUTUAL: bool>(
        &self,
        group: &mut Group,
        scene: &Scene,
        epoch: usize,
        key: u64,
        due: &mut Vec<[u32; LANES]>,
    ) {
        let step = self.learning_rate * (1.0 - epoch as f32 / self.epochs as f32);
        let (counts, axes) = (group.list_due(epoch, due), group.places.len());
        let (mut offsets, mut key) = (vec![[0.0; LANES]; axes], random::mix(key, epoch as u64));
        for (round, others) in (0..counts.into_iter().max().unwrap_or(0)).zip(due.iter()) {
            let mut steps = [0.0; LANES];
            for lane in 0..LANES {
                steps[lane] = if round < counts[lane] { step } else { 0.0 };
            }
            for (axis, (offsets, places)) in offsets.iter_mut().zip(&group.places).enumerate() {
                for lane in 0..LANES {
                    offsets[lane] = places[lane] - scene.places[others[lane] as usize * axes + axis];
                }
            }
            // A mutual edge is also sampled from its other end, which would pull this one once more.
            for _ in 0..1 + usize::from(MUTUAL) {
                self.pull(&mut group.places, &mut offsets, &steps);
            }
            for _ in 0..self.pushes {
                key = random::mix(key, 0);
                let first = (((key >> 32) * scene.order.len() as u64) >> 32) as usize;
                for ((offsets, places), shuffled) in offsets.iter_mut().zip(&group.places).zip(&scene.shuffled) {
                    let others = &shuffled[first..][..LANES];
                    for lane in 0..LANES {
                        offsets[lane] = places[lane] - others[if MUTUAL { lane } else { 0 }];
                    }
                }
                self.push(&mut group.places, &mut offsets, &steps);
            }
        }
    }

    #[inline(always)]
    fn pull(&self, places: &mut [Lanes], offsets: &mut [Lanes], steps: &Lanes) {
        let mut factors = squared_lengths(offsets);
        for factor in &mut factors {
            let (square, falloff) = (*factor, self.scale * rough_power(*factor, self.power));
            *factor = -2.0 * self.power * falloff / (square * (1.0 + falloff));
        }
        shift(places, offsets, &factors, steps);
    }

    #[inline(always)]
    fn push(&self, places: &mut [Lanes], offsets: &mut [Lanes], steps: &Lanes) {
        let mut factors = squared_lengths(offsets);
        for factor in &mut factors {
            let (square, falloff) = (*factor, self.scale * rough_power(*factor, self.power));
            *factor = 2.0 * self.repulsion * self.power / ((0.001 + square) * (1.0 + falloff));
        }
        shift(places, offsets, &factors, steps);
    }
}

/// Never quite 0, so that they can be divided by.
#[inline(always)]
fn squared_lengths(offsets: &[Lanes]) -> Lanes {
    let mut squares = [1e-12; LANES];
    for offsets in offsets {
        for lane in 0..LANES {
            squares[lane] += offsets[lane] * offsets[lane];
        }
    }
    squares
}

#[inline(always)]
fn shift(places: &mut [Lanes], offsets: &mut [Lanes], factors: &Lanes, steps: &Lanes) {
    for (places, offsets) in places.iter_mut().zip(offsets) {
        for lane in 0..LANES {
            let moved = steps[lane] * (factors[lane] * offsets[lane]).clamp(-LONGEST_MOVE, LONGEST_MOVE);
            places[lane] += moved;
            offsets[lane] += moved;
        }
    }
}
