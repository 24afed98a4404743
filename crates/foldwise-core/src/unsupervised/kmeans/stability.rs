//! Whether clusters come back when the search starts afresh on other rows.

use serde::{Deserialize, Serialize};

use super::{Centres, KMeans, finite_sample};
use crate::rows::Rows;
use crate::{Result, pool, random};

const RESTARTS: usize = 5;

/// How well some clusters agree with those of fresh runs, each on a random four fifths of a sample.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stability {
    /// The number of fresh runs.
    pub restarts: usize,
    /// Their mean adjusted Rand index: 1 for the same clusters, and 0 for chance.
    pub agreement: f64,
    /// For each cluster, its mean overlap with its best match: the rows in both over the rows in either.
    pub overlaps: Vec<f64>,
}

impl Stability {
    /// Sets `centres` beside fresh runs on a sample of `rows`.
    pub fn of(centres: &Centres, rows: &impl Rows, seed: u64) -> Result<Self> {
        let clusters = centres.count();
        let sample = finite_sample(rows, (40 * clusters).max(8000))?;
        let (block, mut agreement, mut overlaps) = (sample.block(), 0.0, vec![0.0; clusters]);
        let labels = centres.predict(block.x)?;
        for restart in 0..RESTARTS {
            let seed = random::mix(seed, restart as u64);
            let mut picks = block.find_active_rows();
            picks.sort_by_key(|&row| random::mix(seed, row.into()));
            picks.truncate((4 * picks.len()).div_ceil(5).max(clusters));
            let fresh =
                KMeans { seed, ..KMeans::new(clusters.min(picks.len())) }.fit(&block.gather(&picks).as_memory())?;
            pool::stage("restarting");
            let mut pairs: Vec<(u32, u32)> = labels.iter().copied().zip(fresh.centres.predict(block.x)?).collect();
            pairs.sort_unstable();
            let (index, best) = compare(&pairs, clusters);
            agreement += index;
            overlaps.iter_mut().zip(best).for_each(|(sum, overlap)| *sum += overlap);
        }
        overlaps.iter_mut().for_each(|sum| *sum /= RESTARTS as f64);
        Ok(Self { restarts: RESTARTS, agreement: agreement / RESTARTS as f64, overlaps })
    }
}

/// The adjusted Rand index of the rows' sorted pairs of labels, and each first label's best overlap.
fn compare(pairs: &[(u32, u32)], clusters: usize) -> (f64, Vec<f64>) {
    let (mut own, mut other, mut best) = (vec![0.0; clusters], vec![0.0; clusters], vec![0.0; clusters]);
    for &(a, b) in pairs {
        own[a as usize] += 1.0;
        other[b as usize] += 1.0;
    }
    let twos = |count: f64| count * (count - 1.0) / 2.0;
    let mut together = 0.0;
    for cell in pairs.chunk_by(|a, b| a == b) {
        let (a, b, count) = (cell[0].0 as usize, cell[0].1 as usize, cell.len() as f64);
        together += twos(count);
        best[a] = f64::max(best[a], count / (own[a] + other[b] - count));
    }
    let [own, other] = [own, other].map(|sizes| sizes.into_iter().map(twos).sum::<f64>());
    let (chance, most) = (own * other / twos(pairs.len() as f64).max(1.0), (own + other) / 2.0);
    (if together >= most { 1.0 } else { (together - chance) / (most - chance) }, best)
}
