//! Label spreading: a few known classes flow along a graph of similar rows.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::kernels::{Panel, add_product, add_scaled, dispatch, dot, exp};
use crate::learner::{define_setters, implement_fit, implement_predict};
use crate::neighbours::{Graph, Index, Metric, Thoroughness};
use crate::rows::Matrix;
use crate::{Error, Limits, Result, Stop, pool};

/// Every step of the Gaussian kernel weighs all pairs of rows.
const MOST_GAUSSIAN_ROWS: usize = 100_000;
const TILE_ROWS: usize = 128;

/// Which rows count as similar.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Similarity {
    /// A row's nearest rows, this many with itself.
    Nearest(usize),
    /// All pairs, weighed by `exp(-gamma * distance^2)` with this `gamma`. The weights are never stored.
    Gaussian(f64),
}

/// Label spreading (Zhou and others, 2004). Solves `F = alpha * S F + (1 - alpha) * Y`, where `S` is the
/// normalised graph and `Y` marks the known classes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LabelSpreading {
    /// The graph.
    pub similarity: Similarity,
    /// The share of a row's classes that comes from its neighbours: above 0 and below 1.
    pub alpha: f64,
    /// The tolerance bounds the summed change of `F` in a step.
    pub limits: Limits,
}

define_setters!(LabelSpreading {
    with_similarity(similarity: Similarity),
    with_alpha(alpha: f64),
    with_limits(limits: Limits),
});
implement_fit!(LabelSpreading, PartiallyLabelledRows => SpreadLabels);

/// The training rows, each with its class probabilities.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpreadLabels {
    /// The graph.
    pub similarity: Similarity,
    /// The number of classes.
    pub classes: usize,
    /// Each training row's features in turn.
    pub rows: Vec<f64>,
    /// Each training row's class probabilities in turn.
    pub probabilities: Vec<f64>,
    /// How many rows no label reached through the graph. Each has the probabilities of the nearest row reached.
    pub unreached: usize,
    /// Why the spreading ended.
    pub stop: Stop,
}

implement_predict!(SpreadLabels => f64);

/// Multiplies by the normalised graph, as [`Graph::multiply`] does with `keep = 1`.
type Spread = Box<dyn Fn(&Panel, f64, &mut Panel) -> Result<()>>;

/// Rows of which some have a class.
#[derive(Clone, Copy, Debug)]
pub struct PartiallyLabelledRows<'a> {
    /// The features.
    pub x: Matrix<'a>,
    /// Each row's class index, if it is known.
    pub labels: &'a [Option<usize>],
    /// The number of classes.
    pub class_count: usize,
}

impl LabelSpreading {
    /// The defaults for a graph: an `alpha` of 0.2, and at most 30 iterations to a tolerance of 1e-3.
    pub fn new(similarity: Similarity) -> Self {
        Self { similarity, alpha: 0.2, limits: Limits { max_iterations: 30, tolerance: 1e-3 } }
    }

    /// Spreads the labels over the graph of the rows. Fails if no row has one.
    pub fn fit(&self, rows: &PartiallyLabelledRows<'_>) -> Result<SpreadLabels> {
        let PartiallyLabelledRows { x, labels, class_count: classes } = *rows;
        Error::unless(self.alpha > 0.0 && self.alpha < 1.0, "alpha", "above 0 and below 1", self.alpha)?;
        if labels.len() != x.row_count() {
            return Err(Error::Shape(format!("y has {} values, but X has {} rows", labels.len(), x.row_count())));
        }
        match labels.iter().flatten().max() {
            None => return Err(Error::NoLabels),
            Some(&last) => Error::unless(last < classes, "a label", "below the number of classes", last)?,
        }
        let rows = x.to_panel()?;
        let known = Panel::from_fn(x.row_count(), classes, |row, class| f64::from(labels[row] == Some(class)));
        let (scores, stop) = self.settle(&self.graph(&rows)?, &known)?;
        let mut probabilities = scores.to_vec();
        let unreached = normalise_rows(&mut probabilities, classes);
        if !unreached.is_empty() {
            copy_from_nearest_reached(&rows, &unreached, &mut probabilities, classes)?;
        }
        let (similarity, unreached) = (self.similarity, unreached.len());
        Ok(SpreadLabels { similarity, classes, rows: rows.to_vec(), probabilities, unreached, stop })
    }

    fn graph(&self, rows: &Panel) -> Result<Spread> {
        match self.similarity {
            Similarity::Nearest(count) => {
                let nearest = Index::new(rows.view().into(), Metric::Euclidean)?.among_themselves(count)?;
                let others = |row| nearest.of(row).0[1..].iter().map(|&other| (other, 1.0));
                let graph = Graph::new((0..rows.rows()).map(others)).normalised();
                Ok(Box::new(move |values, scale, sums| graph.multiply(values, scale, 1.0, sums)))
            }
            Similarity::Gaussian(gamma) => {
                Error::unless(gamma >= 0.0 && gamma.is_finite(), "gamma", "finite and at least 0", gamma)?;
                let needs = "at most 100000 for the rbf kernel (the knn kernel takes more)";
                Error::unless(rows.rows() <= MOST_GAUSSIAN_ROWS, "the number of rows", needs, rows.rows())?;
                let kernel = GaussianKernel::new(rows, gamma)?;
                let degrees = kernel.times(None, &Panel::from_fn(rows.rows(), 1, |_, _| 1.0))?;
                let shrink: Vec<f64> =
                    degrees.iter().map(|&sum| if sum > 0.0 { sum.powf(-0.5) } else { 1.0 }).collect();
                Ok(Box::new(move |values, scale, sums| {
                    let shrunk = Panel::from_fn(values.rows(), values.width(), |i, j| shrink[i] * values.row(i)[j]);
                    for (row, product) in kernel.times(None, &shrunk)?.chunks_exact(values.width()).enumerate() {
                        add_scaled(sums.row_mut(row), scale * shrink[row], product);
                    }
                    Ok(())
                }))
            }
        }
    }

    fn settle(&self, spread: &Spread, known: &Panel) -> Result<(Panel, Stop)> {
        let (mut scores, mut gap, mut reached) = (known.clone(), f64::INFINITY, 0);
        for steps in 1..=self.limits.max_iterations {
            let mut next = known.clone();
            next.padded_mut().iter_mut().for_each(|score| *score *= 1.0 - self.alpha);
            spread(&scores, self.alpha, &mut next)?;
            gap = next.padded().iter().zip(scores.padded()).map(|(next, last)| (next - last).abs()).sum();
            scores = next;
            // Scores far from any label are too small to show in the gap, yet they decide those rows.
            let before = reached;
            reached = (0..scores.rows()).filter(|&row| scores.row(row).iter().any(|&score| score > 0.0)).count();
            let reaching = reached > before && reached < scores.rows() && steps < self.limits.max_iterations;
            if gap < self.limits.tolerance && !reaching {
                return Ok((scores, Stop::Converged { steps }));
            }
        }
        Ok((scores, Stop::StepLimit { steps: self.limits.max_iterations, gap }))
    }
}

/// Makes each row sum to 1, and lists those that cannot because they are all zero.
fn normalise_rows(scores: &mut [f64], classes: usize) -> Vec<usize> {
    let mut empty = Vec::new();
    for (row, scores) in scores.chunks_exact_mut(classes).enumerate() {
        match scores.iter().sum::<f64>() {
            0.0 => empty.push(row),
            total => scores.iter_mut().for_each(|score| *score /= total),
        }
    }
    empty
}

fn copy_from_nearest_reached(rows: &Panel, unreached: &[usize], scores: &mut [f64], classes: usize) -> Result<()> {
    let reached: Vec<usize> = (0..rows.rows()).filter(|row| unreached.binary_search(row).is_err()).collect();
    let index = Index::new(rows.picked(&reached).view().into(), Metric::Euclidean)?;
    let nearest = index.search(rows.picked(unreached).view().into(), 1, Thoroughness::Bounded)?;
    for (row, nearest) in unreached.iter().zip(nearest.rows) {
        let source = reached[nearest as usize] * classes;
        scores.copy_within(source..source + classes, row * classes);
    }
    Ok(())
}

impl SpreadLabels {
    /// Each new row's class probabilities in turn: the weighted mean of those of similar training rows.
    pub fn predict(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        let (classes, count) = (self.classes, self.probabilities.len() / self.classes.max(1));
        if count == 0 || !self.rows.len().is_multiple_of(count) {
            return Err(Error::Shape("the model's rows and probabilities do not match".into()));
        }
        let rows = Matrix::row_major(&self.rows, count, self.rows.len() / count);
        let probabilities = Matrix::row_major(&self.probabilities[..count * classes], count, classes).to_panel()?;
        x.check_feature_count(rows.feature_count())?;
        let from_nearest = |queries: Matrix<'_>, count| -> Result<Vec<f64>> {
            let index = Index::new(rows, Metric::Euclidean)?;
            let nearest = index.search(queries, count, Thoroughness::Bounded)?;
            let mut sums = vec![0.0; queries.row_count() * classes];
            for (sums, rows) in sums.chunks_exact_mut(classes).zip(nearest.rows.chunks_exact(nearest.count)) {
                let share = 1.0 / rows.len() as f64;
                rows.iter().for_each(|&row| add_scaled(sums, share, probabilities.row(row as usize)));
            }
            Ok(sums)
        };
        let gamma = match self.similarity {
            Similarity::Nearest(count) => return from_nearest(x, count),
            Similarity::Gaussian(gamma) => gamma,
        };
        let queries = x.to_panel()?;
        let mut sums = GaussianKernel::new(&rows.to_panel()?, gamma)?.times(Some(&queries), &probabilities)?;
        // Where every weight underflows, the nearest row's outweighs the rest.
        let distant = normalise_rows(&mut sums, classes);
        if !distant.is_empty() {
            for (row, nearest) in
                distant.iter().zip(from_nearest(queries.picked(&distant).view().into(), 1)?.chunks(classes))
            {
                sums[row * classes..][..classes].copy_from_slice(nearest);
            }
        }
        Ok(sums)
    }
}

/// The Gaussian weights between rows, made a tile at a time.
struct GaussianKernel {
    gamma: f64,
    origin: Vec<f64>,
    rows: Panel,
    /// In tiles, each row as its offset from the origin, 1, and its squared length.
    tiles: Vec<Panel>,
}

impl GaussianKernel {
    /// Below this exponent a weight counts as 0.
    const UNDERFLOW: f64 = -700.0;

    fn new(rows: &Panel, gamma: f64) -> Result<Self> {
        let origin = rows.row(0).to_vec();
        let tile = |first| extend(rows, first, &origin, |square| [1.0, square], 1.0);
        let tiles = (0..rows.rows()).step_by(TILE_ROWS).map(tile).collect::<Result<_>>()?;
        Ok(Self { gamma, origin, rows: rows.clone(), tiles })
    }

    /// Each query's weighted sum of the rows of `values`. With no queries, each own row's sum over the others.
    fn times(&self, queries: Option<&Panel>, values: &Panel) -> Result<Vec<f64>> {
        let (gamma, width, own) = (self.gamma, values.width(), queries.is_none());
        let queries = queries.unwrap_or(&self.rows);
        let task = |(task, output): (usize, &mut [f64])| {
            let factors =
                extend(queries, task * TILE_ROWS, &self.origin, |square| [-gamma * square, -gamma], 2.0 * gamma)?;
            // Transposed, so that the vectors run along the queries however few the classes are.
            let mut sums = Panel::zeros(width, factors.rows());
            let columns = factors.transposed();
            let mut weights = Panel::zeros(TILE_ROWS, factors.rows());
            for (index, tile) in self.tiles.iter().enumerate() {
                pool::checkpoint()?;
                weights.padded_mut().fill(0.0);
                add_product(&mut weights, tile.view(), &columns);
                dispatch!(|_| for weight in weights.padded_mut() {
                    *weight = if *weight < Self::UNDERFLOW { 0.0 } else { exp(weight.min(0.0)) };
                });
                if own && index == task {
                    (0..tile.rows()).for_each(|row| weights.row_mut(row)[row] = 0.0);
                }
                let first = index * TILE_ROWS;
                add_product(&mut sums, values.view().slice(first..first + tile.rows()).transposed(), &weights);
            }
            output.iter_mut().enumerate().for_each(|(cell, sum)| *sum = sums.row(cell % width)[cell / width]);
            Ok(())
        };
        let mut output = vec![0.0; queries.rows() * width];
        pool::install(|| output.par_chunks_mut(TILE_ROWS * width).enumerate().try_for_each(task)).map(|()| output)
    }
}

/// A tile of rows from `first` on, as `scale` times their offsets from `origin` and then the `tail` of each
/// offset's squared length. One product of two such tiles gives the kernel's exponents.
fn extend(rows: &Panel, first: usize, origin: &[f64], tail: impl Fn(f64) -> [f64; 2], scale: f64) -> Result<Panel> {
    let mut tile = Panel::zeros(TILE_ROWS.min(rows.rows() - first), rows.width() + 2);
    for row in 0..tile.rows() {
        let (offsets, end) = tile.row_mut(row).split_at_mut(rows.width());
        offsets.copy_from_slice(rows.row(first + row));
        add_scaled(offsets, -1.0, origin);
        end.copy_from_slice(&tail(dot(offsets, offsets)));
        offsets.iter_mut().for_each(|offset| *offset *= scale);
        if !end.iter().all(|value| value.is_finite()) {
            return Err(Error::Overflow);
        }
    }
    Ok(tile)
}
