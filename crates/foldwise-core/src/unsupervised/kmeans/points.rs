//! A sample in the form that the search reads hundreds of times: few columns, no repeated row, no order of its own.

use crate::kernels::{Lanes, Real};
use crate::rows::{Block, OwnedBlock, Rows};
use crate::unsupervised::{Components, Pca};
use crate::{Limits, Result, random};

/// Wider rows are searched along their leading principal axes, which is where the centres lie.
const WIDEST: usize = 64;
/// The fewest and the most axes that are kept.
const AXES: (usize, usize) = (16, 48);
/// The rows that the axes are found from.
const ROWS_FOR_AXES: usize = 2048;

/// The coordinates and weights of the rows of some blocks.
pub(super) struct Coordinates {
    pub values: Vec<f64>,
    pub weights: Vec<f64>,
    pub width: usize,
}

impl Coordinates {
    /// The rows of `sample`, with their weights times `factor`, and then those of `more`, in which to find
    /// up to so many `clusters`.
    pub fn new(sample: &OwnedBlock, factor: f64, more: Block<'_>, clusters: usize) -> Result<Self> {
        let blocks = [(sample.block(), factor), (more, 1.0)];
        let weights =
            blocks.iter().flat_map(|(block, factor)| (0..block.row_count()).map(move |row| factor * block.weight(row)));
        let (weights, width) = (weights.collect(), more.x.feature_count());
        if width <= WIDEST {
            let mut values = vec![0.0; (sample.dense.rows() + more.row_count()) * width];
            let (own, others) = values.split_at_mut(sample.dense.rows() * width);
            sample.block().x.copy_to(own);
            more.x.copy_to(others);
            return Ok(Self { values, weights, width });
        }
        let few =
            (sample.dense.rows() > ROWS_FOR_AXES).then(|| sample.as_memory().sample(ROWS_FOR_AXES)).transpose()?;
        let few = few.as_ref().unwrap_or(sample);
        let width = (2 * clusters).clamp(AXES.0, AXES.1).min(few.dense.rows());
        let pca = Pca {
            components: Components::Count(width),
            limits: Some(Limits { max_iterations: 2, tolerance: 0.1 }),
            ..Pca::default()
        };
        let axes = pca.fit(&few.as_memory())?;
        let values = [axes.transform(sample.block().x)?, axes.transform(more.x)?].concat();
        Ok(Self { values, weights, width })
    }

    /// Whether these are the rows themselves, and not their shadows on a few axes.
    pub fn are_whole(width: usize) -> bool {
        width <= WIDEST
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }
}

/// Distinct rows, measured from their median and scaled so that no square overflows in `T`.
pub(super) struct Points<T> {
    pub lanes: Lanes<T>,
    pub values: Vec<T>,
    pub weights: Vec<f64>,
    /// For each row of the coordinates, its point.
    pub of_row: Vec<u32>,
}

impl<T: Real> Points<T> {
    /// Points stand in the order of their hashes, so neither the rows' order nor their being repeated
    /// instead of weighted changes the search.
    pub fn new(rows: &Coordinates) -> Self {
        let hash = |row| rows.row(row).iter().fold(0, |key, value| random::mix(key, value.to_bits()));
        let mut order: Vec<(u64, usize)> = (0..rows.weights.len()).map(|row| (hash(row), row)).collect();
        order.sort_unstable();
        let (mut distinct, mut weights, mut of_row) = (Vec::new(), Vec::new(), vec![0; order.len()]);
        for copies in order.chunk_by(|a, b| a.0 == b.0) {
            copies.iter().for_each(|&(_, row)| of_row[row] = distinct.len() as u32);
            distinct.push(rows.row(copies[0].1));
            weights.push(copies.iter().map(|&(_, row)| rows.weights[row]).sum());
        }
        let median = |column: usize| {
            let mut values: Vec<f64> = distinct.iter().take(31).map(|row| row[column]).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        let origin: Vec<f64> = (0..rows.width).map(median).collect();
        let mut reaches = vec![0.0; rows.width];
        for row in &distinct {
            for ((reach, value), origin) in reaches.iter_mut().zip(*row).zip(&origin) {
                *reach = f64::max(*reach, (value - origin).abs());
            }
        }
        let scale = 1e12 / reaches.into_iter().fold(1e-140, f64::max);
        let mut values = Vec::with_capacity(distinct.len() * rows.width);
        for row in &distinct {
            values.extend(row.iter().zip(&origin).map(|(value, origin)| T::rounded((value - origin) * scale)));
        }
        let lanes = Lanes::of(&values, distinct.len(), rows.width);
        Self { lanes, values, weights, of_row }
    }

    pub fn count(&self) -> usize {
        self.weights.len()
    }

    pub fn width(&self) -> usize {
        self.lanes.width()
    }

    #[inline(always)]
    pub fn row(&self, point: usize) -> &[T] {
        &self.values[point * self.lanes.width()..][..self.lanes.width()]
    }

    /// The inertia that rounding the points to `f32` could hide.
    pub fn blur(&self) -> f64 {
        let squares = |point| self.row(point).iter().map(|&value| value.into().powi(2)).sum::<f64>();
        let few = self.count().min(256);
        1e-11 * self.weights.iter().sum::<f64>() * (0..few).map(squares).sum::<f64>() / few as f64
    }
}
