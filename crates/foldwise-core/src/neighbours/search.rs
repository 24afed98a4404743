//! Nearest rows, found a batch of queries and a cell at a time.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::cells::{CELL_ROWS, Cell, split};
use super::shortlist::Shortlist;
use crate::kernels::{Lanes, Panel, View, add_product, dispatch, dot, fill_distances, squared_distance};
use crate::rows::Matrix;
use crate::{Error, Result, pool};

/// The cells that a bounded search reads for one query.
const PROBED_CELLS: usize = 128;
/// The queries whose scores against one cell stay in the first cache.
const QUERIES_AT_ONCE: usize = 16;
/// Beyond this many radii from a cell, its members are equally far at `f32` precision.
const FARTHEST_OFFSET: f64 = 1e30;

/// How far apart two rows are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Metric {
    /// The straight line between them.
    #[default]
    Euclidean,
    /// One less the cosine of the angle between them.
    Cosine,
}

/// How much of an [`Index`] a search may read.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Thoroughness {
    /// Every cell that could hold a neighbour.
    Exact,
    /// The cells nearest to the query, which hold about 32,768 rows, so that time grows about in line with the rows.
    /// Up to that many rows it is exact.
    Bounded,
}

/// Each query's nearest rows in turn, nearest first.
#[derive(Clone, Debug)]
pub struct Neighbours {
    /// The neighbours per query.
    pub count: usize,
    /// Their positions among the indexed rows.
    pub rows: Vec<u32>,
    /// Their distances.
    pub distances: Vec<f64>,
}

impl Neighbours {
    /// One query's neighbours and their distances.
    pub fn of(&self, query: usize) -> (&[u32], &[f64]) {
        (&self.rows[query * self.count..][..self.count], &self.distances[query * self.count..][..self.count])
    }
}

/// Rows arranged for finding those nearest to a query. Distances are compared at `f32` precision.
///
/// ```
/// use foldwise_core::neighbours::{Index, Metric, Thoroughness};
/// use foldwise_core::rows::Matrix;
///
/// let index = Index::new(Matrix::row_major(&[0.0, 10.0, 3.0], 3, 1), Metric::Euclidean)?;
/// let nearest = index.search(Matrix::row_major(&[4.0], 1, 1), 2, Thoroughness::Exact)?;
/// assert_eq!(nearest.of(0), (&[2, 0][..], &[1.0, 4.0][..]));
/// # Ok::<(), foldwise_core::Error>(())
/// ```
pub struct Index {
    metric: Metric,
    rows: Panel,
    cells: Vec<Cell>,
    centres: Lanes<f64>,
}

impl Metric {
    /// The rows in a form where Euclidean distance ranks them as this metric does.
    fn prepare(self, x: Matrix<'_>) -> Result<Panel> {
        let mut rows = x.to_panel()?;
        for row in 0..rows.rows() {
            let row = rows.row_mut(row);
            let square = dot(row, row);
            if square > 1e290 {
                return Err(Error::Overflow);
            }
            if self == Self::Cosine && square > 0.0 {
                row.iter_mut().for_each(|value| *value /= square.sqrt());
            }
        }
        Ok(rows)
    }

    fn distance(self, square: f64) -> f64 {
        match self {
            Self::Euclidean => square.sqrt(),
            Self::Cosine => square / 2.0,
        }
    }
}

impl Index {
    /// Copies and arranges the rows of `x`.
    pub fn new(x: Matrix<'_>, metric: Metric) -> Result<Self> {
        if x.row_count() == 0 {
            return Err(Error::NoRows);
        }
        let rows = metric.prepare(x)?;
        let mut members: Vec<u32> = (0..rows.rows() as u32).collect();
        let cells = pool::install(|| split(&rows, &mut members));
        let centres: Vec<f64> = cells.iter().flat_map(|cell| &cell.centre).copied().collect();
        Ok(Self { metric, centres: Lanes::of(&centres, cells.len(), rows.width()), rows, cells })
    }

    /// The `count` rows nearest to each query, or all rows if there are fewer.
    pub fn search(&self, queries: Matrix<'_>, count: usize, thoroughness: Thoroughness) -> Result<Neighbours> {
        queries.check_feature_count(self.rows.width())?;
        let order: Vec<u32> = (0..queries.row_count() as u32).collect();
        self.search_in_order(&self.metric.prepare(queries)?, &order, count, thoroughness)
    }

    /// The `count` rows nearest to each indexed row, itself first, by a bounded search.
    pub fn among_themselves(&self, count: usize) -> Result<Neighbours> {
        let by_cell: Vec<u32> = self.cells.iter().flat_map(|cell| &cell.members).copied().collect();
        let mut found = self.search_in_order(&self.rows, &by_cell, count, Thoroughness::Bounded)?;
        // A row's copies may have come before it, or crowded it out.
        for (own, rows) in (0..).zip(found.rows.chunks_exact_mut(found.count)) {
            let place = rows.iter().position(|&row| row == own).unwrap_or(rows.len() - 1);
            rows[..=place].rotate_right(1);
            rows[0] = own;
        }
        Ok(found)
    }

    fn search_in_order(&self, queries: &Panel, order: &[u32], count: usize, reach: Thoroughness) -> Result<Neighbours> {
        Error::unless(count > 0, "n_neighbors", "at least 1", count)?;
        let count = count.min(self.rows.rows());
        let probes = match reach {
            Thoroughness::Bounded if self.rows.rows() <= PROBED_CELLS * CELL_ROWS => self.cells.len(),
            Thoroughness::Exact => self.cells.len(),
            Thoroughness::Bounded => PROBED_CELLS.max(count).min(self.cells.len()),
        };
        let search = |batch: &[u32]| {
            let batch: Vec<&[f64]> = batch.iter().map(|&query| queries.row(query as usize)).collect();
            self.search_batch(&batch, count, probes)
        };
        let batch = (order.len() / 8 + 1).next_multiple_of(QUERIES_AT_ONCE).min(CELL_ROWS);
        let batches: Vec<_> = pool::install(|| order.par_chunks(batch).map(search).collect::<Result<_>>())?;
        let cells = order.len() * count;
        let mut found = Neighbours { count, rows: vec![0; cells], distances: vec![0.0; cells] };
        for (&query, list) in order.iter().zip(batches.into_iter().flatten()) {
            for (place, (square, row)) in (query as usize * count..).zip(list.0) {
                (found.rows[place], found.distances[place]) = (row, self.metric.distance(square));
            }
        }
        Ok(found)
    }

    /// For each cell, the queries that should read it and their squared distances to its centre: first those
    /// to which it is among the very nearest, which set a bar that spares most later work, and then the others.
    fn plan_visits(&self, queries: &[&[f64]], probes: usize) -> Vec<Vec<(usize, f64)>> {
        let cells = self.cells.len();
        let mut visits = vec![Vec::new(); 2 * cells];
        let (mut squares, mut centres) = (vec![0.0; self.centres.padded_rows()], Vec::new());
        let early = probes.div_ceil(32);
        for (query, values) in queries.iter().enumerate() {
            fill_distances(&self.centres, View::row_major(values, 1, values.len()), &mut squares);
            list_least(&squares[..cells], probes, &mut centres);
            centres.select_nth_unstable_by_key(probes - 1, |centre| centre.0.to_bits());
            centres[..probes].select_nth_unstable_by_key(early - 1, |centre| centre.0.to_bits());
            for (rank, &(square, cell)) in centres[..probes].iter().enumerate() {
                visits[if rank < early { cell } else { cells + cell }].push((query, square));
            }
        }
        visits
    }

    fn search_batch(&self, queries: &[&[f64]], count: usize, probes: usize) -> Result<Vec<Shortlist>> {
        let mut lists: Vec<_> = queries.iter().map(|_| Shortlist(vec![(f64::INFINITY, 0); count])).collect();
        let mut offsets = Panel::<f32>::zeros(QUERIES_AT_ONCE, self.rows.width());
        let mut scores = Panel::<f32>::zeros(QUERIES_AT_ONCE, CELL_ROWS);
        for (cell, mut visitors) in self.cells.iter().cycle().zip(self.plan_visits(queries, probes)) {
            pool::checkpoint()?;
            visitors.retain(|&(query, square)| (square.sqrt() - cell.radius).max(0.0).powi(2) < lists[query].worst());
            if !visitors.is_empty() && scores.width() != cell.members.len() {
                scores = Panel::zeros(QUERIES_AT_ONCE, cell.members.len());
            }
            for visitors in visitors.chunks(QUERIES_AT_ONCE) {
                let shrink = 1.0 / cell.unit();
                dispatch!(|_| for (row, &(query, _)) in visitors.iter().enumerate() {
                    for ((offset, value), centre) in
                        offsets.row_mut(row).iter_mut().zip(queries[query]).zip(&cell.centre)
                    {
                        *offset = ((centre - value) * shrink).clamp(-FARTHEST_OFFSET, FARTHEST_OFFSET) as f32;
                    }
                    scores.row_mut(row).copy_from_slice(&cell.half_squares);
                });
                add_product(&mut scores, offsets.view().slice(0..visitors.len()), &cell.offsets);
                dispatch!(|_| for (row, &(query, to_centre)) in visitors.iter().enumerate() {
                    lists[query].consider(cell, to_centre, scores.row(row));
                });
            }
        }
        for (list, query) in lists.iter_mut().zip(queries) {
            list.0.iter_mut().for_each(|(square, row)| *square = squared_distance(query, self.rows.row(*row as usize)));
            list.0.sort_unstable_by_key(|&(square, row)| (square.to_bits(), row));
        }
        Ok(lists)
    }
}

/// Lists at least `count` of the least `squares` with their positions, and few more. A sample of them sets the bar.
fn list_least(squares: &[f64], count: usize, listed: &mut Vec<(f64, usize)>) {
    const STEP: usize = 7;
    listed.clear();
    listed.extend(squares.iter().copied().step_by(STEP).zip(0..));
    let rank = 3 * count / (2 * STEP) + 2;
    let sampled = (rank < listed.len()).then(|| listed.select_nth_unstable_by_key(rank, |pair| pair.0.to_bits()).1.0);
    for bar in sampled.into_iter().chain([f64::INFINITY]) {
        listed.clear();
        dispatch!(|_| for (first, squares) in (0..).step_by(64).zip(squares.chunks(64)) {
            let mut below =
                squares.iter().enumerate().fold(0u64, |bits, (i, &square)| bits | u64::from(square <= bar) << i);
            while below != 0 {
                let place = below.trailing_zeros() as usize;
                listed.push((squares[place], first + place));
                below &= below - 1;
            }
        });
        if listed.len() >= count {
            return;
        }
    }
}
