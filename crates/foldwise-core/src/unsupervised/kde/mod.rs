//! Kernel density estimates: a bump on every row.

mod shape;
mod tree;
mod walk;

use std::sync::OnceLock;

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
pub use shape::Kernel;
use walk::{STRIP, Terms};

use crate::kernels::{Lanes, dot};
use crate::learner::implement_fit;
use crate::preprocessing::Spread;
use crate::random::Generator;
use crate::rows::{Matrix, Memory, Rows};
use crate::{Error, Result, pool};

/// The rows in a leaf of the tree.
const LEAF: usize = 32;
/// Queries are sorted into neighbouring strips this many at a time.
const QUERY_BATCH: usize = 1 << 17;

/// How broad the bumps are.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Bandwidth {
    /// This broad.
    Fixed(f64),
    /// Scott's rule, for features of unit variance.
    Scott,
    /// Silverman's rule, for features of unit variance.
    Silverman,
    /// The most likely for rows that are left out in turn, each with its copies.
    CrossValidated,
}

/// A density may be too low by `absolute + relative * density`. The default is exact to rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are explained above")]
pub struct Accuracy {
    pub relative: f64,
    pub absolute: f64,
}

/// A kernel density estimate. It keeps its rows, so it takes them in memory.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct KernelDensity {
    /// The shape of the bumps.
    pub kernel: Kernel,
    /// How broad they are.
    pub bandwidth: Bandwidth,
}

implement_fit!(KernelDensity, Memory => KernelDensityModel);

/// The result of [`KernelDensity::fit`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelDensityModel {
    /// The shape of the bumps.
    pub kernel: Kernel,
    /// How broad they are.
    pub bandwidth: f64,
    /// Each bandwidth that cross-validation tried, ascending, with the mean log density of the rows left out.
    pub trials: Vec<(f64, f64)>,
    points: Vec<f64>,
    weights: Vec<f64>,
    #[serde(skip)]
    boxes: OnceLock<Vec<f64>>,
}

impl KernelDensity {
    /// An estimate with this kernel and bandwidth.
    pub fn new(kernel: Kernel, bandwidth: Bandwidth) -> Self {
        Self { kernel, bandwidth }
    }

    /// About how many bytes a fit to so many rows takes, beyond the rows themselves.
    pub fn bytes_needed(rows: usize, width: usize) -> usize {
        rows * (17 * width + 24)
    }

    /// Fails on NaN or infinity.
    pub fn fit(&self, rows: &Memory<'_>) -> Result<KernelDensityModel> {
        let (block, width) = (rows.block(), rows.shape().feature_count());
        Error::unless(width > 0, "the number of features", "at least 1", 0)?;
        let present = block.find_active_rows();
        if present.is_empty() {
            return Err(Error::NoRows);
        }
        let mut values = vec![0.0; present.len() * width];
        match present.len() == block.row_count() {
            true => block.x.copy_to(&mut values),
            false => block.gather(&present).block().x.copy_to(&mut values),
        }
        if !dot(&values, &values).is_finite() {
            return Err(rows.explain_not_finite());
        }
        let order = tree::order(&values, width, LEAF);
        let points = gather(&values, width, &order);
        let total: f64 = present.iter().map(|&row| block.weight(row as usize)).sum();
        let weights = order.iter().map(|&row| block.weight(present[row as usize] as usize) / total).collect();
        let rule = |count: f64| count.powf(-1.0 / (width as f64 + 4.0));
        let bandwidth = match self.bandwidth {
            Bandwidth::Fixed(bandwidth) => bandwidth,
            Bandwidth::Scott | Bandwidth::CrossValidated => rule(order.len() as f64),
            Bandwidth::Silverman => rule(order.len() as f64 * (width as f64 + 2.0) / 4.0),
        };
        Error::unless((1e-150..1e150).contains(&bandwidth), "bandwidth", "positive and finite", bandwidth)?;
        let mut model = KernelDensityModel::new(self.kernel, bandwidth, points, weights);
        if self.bandwidth == Bandwidth::CrossValidated {
            model.cross_validate(rows)?;
        }
        Ok(model)
    }
}

fn gather(values: &[f64], width: usize, rows: &[u32]) -> Vec<f64> {
    let mut gathered = Vec::with_capacity(rows.len() * width);
    rows.iter().for_each(|&row| gathered.extend_from_slice(&values[row as usize * width..][..width]));
    gathered
}

impl KernelDensityModel {
    /// A density from the [`Self::points`] and [`Self::weights`] of a fit. Points in another order only slow it.
    pub fn new(kernel: Kernel, bandwidth: f64, points: Vec<f64>, weights: Vec<f64>) -> Self {
        Self { kernel, bandwidth, trials: Vec::new(), points, weights, boxes: OnceLock::new() }
    }

    /// The rows, one after another in the order of the tree.
    pub fn points(&self) -> &[f64] {
        &self.points
    }

    /// The points' weights, which add up to 1.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.points.len() / self.weights.len().max(1)
    }

    /// The same bumps on some of the features. For the Gaussian kernel that is their marginal density.
    pub fn marginal(&self, features: &[usize]) -> Self {
        Self::new(
            self.kernel,
            self.bandwidth,
            super::pick_columns(&self.points, self.width(), features),
            self.weights.clone(),
        )
    }

    fn boxes(&self) -> &[f64] {
        self.boxes.get_or_init(|| tree::boxes(&self.points, self.width(), LEAF))
    }

    /// Fills `logs` with each row's log density, which stays accurate however far the row is from all others.
    /// Fails on NaN or infinity.
    pub fn log_densities_into(&self, x: Matrix<'_>, accuracy: Accuracy, logs: &mut [f64]) -> Result<()> {
        Error::unless(accuracy.relative >= 0.0, "rtol", "at least 0", accuracy.relative)?;
        Error::unless(accuracy.absolute >= 0.0, "atol", "at least 0", accuracy.absolute)?;
        self.score(x, Terms { bandwidth: self.bandwidth, accuracy, skip_equal: false }, logs)
    }

    fn score(&self, x: Matrix<'_>, terms: Terms, logs: &mut [f64]) -> Result<()> {
        x.check_feature_count(self.width())?;
        self.check()?;
        for ((_, batch), logs) in x.iter_tiles(QUERY_BATCH).zip(logs.chunks_mut(QUERY_BATCH)) {
            let mut values = vec![0.0; batch.row_count() * self.width()];
            batch.copy_to(&mut values);
            if !dot(&values, &values).is_finite() {
                return Err(x.explain_not_finite());
            }
            let order = tree::order(&values, self.width(), STRIP);
            let strip = |rows: &[u32]| {
                let queries = Lanes::of(&gather(&values, self.width(), rows), rows.len(), self.width());
                pool::checkpoint().map(|()| walk::log_densities(self, &queries, terms))
            };
            let strips: Result<Vec<_>> = match order.len() {
                ..=STRIP => order.chunks(STRIP).map(strip).collect(),
                _ => pool::install(|| order.par_chunks(STRIP).with_max_len(8).map(strip).collect()),
            };
            order.iter().zip(strips?.as_flattened()).for_each(|(&row, &log)| logs[row as usize] = log);
        }
        Ok(())
    }

    /// A model read from a file may be damaged.
    fn check(&self) -> Result<()> {
        let sound = self.width() > 0 && self.points.len() == self.weights.len() * self.width();
        if sound {
            Ok(())
        } else {
            Err(Error::Shape("the points and weights of a kernel density must match in size".into()))
        }
    }

    /// Fills `rows` with draws, one after another.
    pub fn draw(&self, rows: &mut [f64], random: &mut Generator) -> Result<()> {
        self.check()?;
        let choice = WeightedIndex::new(&self.weights)
            .map_err(|cause| Error::Shape(format!("the weights of a density: {cause}")))?;
        for row in rows.chunks_exact_mut(self.width()) {
            let point = &self.points[random.sample(&choice) * self.width()..];
            self.kernel.draw(row, random);
            row.iter_mut().zip(point).for_each(|(value, centre)| *value = centre + self.bandwidth * *value);
        }
        Ok(())
    }

    /// Walks from the rule's bandwidth by factors of two while the likelihood rises, and then by finer ones.
    fn cross_validate(&mut self, rows: &Memory<'_>) -> Result<()> {
        pool::stage("choosing a bandwidth");
        let variance: f64 = Spread::of_columns(rows)?.iter().map(|spread| spread.variance()).sum();
        if variance == 0.0 {
            return Ok(());
        }
        let sample = rows.sample(((1 << 27) / self.weights.len()).clamp(1000, 4000))?;
        let (left_out, mut logs) = (sample.block(), vec![0.0; sample.dense.rows()]);
        let weights: Vec<f64> = (0..logs.len()).map(|row| left_out.weight(row)).collect();
        let accuracy = Accuracy { relative: 1e-4, absolute: 0.0 };
        let mut trials: Vec<(f64, f64)> = Vec::new();
        let mut likelihood = |bandwidth: f64| {
            if let Some(&(_, known)) = trials.iter().find(|trial| (trial.0 / bandwidth - 1.0).abs() < 1e-9) {
                return Ok(known);
            }
            self.score(left_out.x, Terms { bandwidth, accuracy, skip_equal: true }, &mut logs)?;
            let mean = dot(&weights, &logs) / weights.iter().sum::<f64>();
            trials.push((bandwidth, mean));
            Ok::<_, Error>(mean)
        };
        let mut best = self.bandwidth * (variance / self.width() as f64).sqrt();
        // A bounded bump must first reach some neighbour of every row.
        while likelihood(best)? == f64::NEG_INFINITY {
            best *= 2.0;
        }
        for factor in [1.0, -1.0, 0.5, -0.5, 0.25, -0.25, 0.125, -0.125].map(|power: f64| (-power).exp2()) {
            while likelihood(best * factor)? > likelihood(best)? {
                best *= factor;
            }
        }
        trials.retain(|trial| trial.1.is_finite());
        trials.sort_by(|a, b| a.0.total_cmp(&b.0));
        (self.bandwidth, self.trials) = (best, trials);
        Ok(())
    }
}
