//! A sparse, weighted graph over rows.

use rayon::prelude::*;

use crate::kernels::{Panel, add_scaled_inline, dispatch};
use crate::{Result, pool};

const ROWS_PER_TASK: usize = 2048;

/// Each row's outgoing edges, as the row at the other end and a weight.
#[derive(Clone, Debug)]
pub(crate) struct Graph {
    starts: Vec<usize>,
    edges: Vec<(u32, f32)>,
}

impl Graph {
    /// A graph from each row's edges in turn.
    pub fn new<Edges: IntoIterator<Item = (u32, f32)>>(rows: impl Iterator<Item = Edges>) -> Self {
        let mut graph = Self { starts: vec![0], edges: Vec::new() };
        for edges in rows {
            graph.edges.extend(edges);
            graph.starts.push(graph.edges.len());
        }
        graph
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn edges(&self, row: usize) -> &[(u32, f32)] {
        &self.edges[self.starts[row]..self.starts[row + 1]]
    }

    /// Makes every edge run both ways, weighing `join` of its two directions. An absent direction weighs 0.
    pub fn symmetric(&self, join: impl Fn(f32, f32) -> f32 + Sync) -> Self {
        let mut incoming = vec![Vec::new(); self.rows()];
        for row in 0..self.rows() {
            self.edges(row).iter().for_each(|&(other, weight)| incoming[other as usize].push((row as u32, weight)));
        }
        let join_row = |(row, mut edges): (usize, Vec<(u32, f32)>)| -> Vec<(u32, f32)> {
            edges.extend(self.edges(row));
            edges.sort_by_key(|edge| edge.0);
            let joined = |same: &[(u32, f32)]| (same[0].0, join(same[0].1, same.get(1).map_or(0.0, |edge| edge.1)));
            edges.chunk_by(|a, b| a.0 == b.0).map(joined).filter(|edge| edge.1 > 0.0).collect()
        };
        let rows: Vec<_> = pool::install(|| incoming.into_par_iter().enumerate().map(join_row).collect());
        Self::new(rows.into_iter())
    }

    /// The weight that arrives at each row, or 1 where none does.
    pub fn degrees(&self) -> Vec<f64> {
        let mut degrees = vec![0.0; self.rows()];
        self.edges.iter().for_each(|&(other, weight)| degrees[other as usize] += f64::from(weight));
        degrees.into_iter().map(|degree| if degree > 0.0 { degree } else { 1.0 }).collect()
    }

    /// Divides each weight by the geometric mean of the degrees at its ends.
    pub fn normalised(mut self) -> Self {
        let degrees = self.degrees();
        for (row, ends) in self.starts.windows(2).enumerate() {
            for (other, weight) in &mut self.edges[ends[0]..ends[1]] {
                *weight /= (degrees[row] * degrees[*other as usize]).sqrt() as f32;
            }
        }
        self
    }

    /// Whether edges lead from the first row to all others.
    pub fn is_connected(&self) -> bool {
        let (mut seen, mut waiting) = (vec![false; self.rows()], vec![0]);
        seen[0] = true;
        while let Some(row) = waiting.pop() {
            let others = self.edges(row).iter().map(|edge| edge.0 as usize);
            waiting.extend(others.filter(|&other| !std::mem::replace(&mut seen[other], true)));
        }
        !seen.contains(&false)
    }

    /// Sets `sums` to `keep * sums + scale * self * values`.
    pub fn multiply(&self, values: &Panel, scale: f64, keep: f64, sums: &mut Panel) -> Result<()> {
        let stride = sums.stride();
        let task = |(task, sums): (usize, &mut [f64])| {
            let rows = (task * ROWS_PER_TASK..).map(|row| self.edges(row));
            match stride {
                1 => multiply_rows::<1>(rows, values, scale, keep, sums),
                _ => dispatch!(|_| multiply_rows::<8>(rows, values, scale, keep, sums)),
            }
            pool::checkpoint()
        };
        pool::install(|| sums.padded_mut().par_chunks_mut(ROWS_PER_TASK * stride).enumerate().try_for_each(task))
    }
}

#[inline(always)]
fn multiply_rows<'a, const LINE: usize>(
    rows: impl Iterator<Item = &'a [(u32, f32)]>,
    values: &Panel,
    scale: f64,
    keep: f64,
    sums: &mut [f64],
) {
    let (lines, per_row) = (values.padded().as_chunks::<LINE>().0, values.stride() / LINE);
    for (sums, edges) in sums.as_chunks_mut::<LINE>().0.chunks_exact_mut(per_row).zip(rows) {
        for (line, sums) in sums.iter_mut().enumerate() {
            let mut product = [0.0; LINE];
            for &(other, weight) in edges {
                add_scaled_inline(&mut product, f64::from(weight), &lines[other as usize * per_row + line]);
            }
            sums.iter_mut().zip(product).for_each(|(sum, product)| *sum = keep * *sum + scale * product);
        }
    }
}
