//! Fills missing cells, predicting each column from the others.

mod conditional;
mod fill;
mod posterior;

use std::ops::Range;

use faer::{Mat, MatRef};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use conditional::Conditioner;
pub use posterior::PosteriorCorrection;

use crate::kernels::{Panel, add_gram, dispatch};
use crate::learner::{define_setters, implement_fit};
use crate::linalg::{Cholesky, compute_eigendecomposition};
use crate::preprocessing::Spread;
use crate::rows::{Block, CrossProducts, Pass, Rows, Shape, Tile};
use crate::{Error, Limits, Result, Stop, pool};

/// As a share of all cells.
const FEW_GAPS: f64 = 1e-3;

/// Learns the features' means and covariance from rows whose missing cells are NaN, by expectation-maximisation
/// (Dempster, Laird and Rubin, 1977). One covariance holds every column's ridge regression on any set of the others.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imputer {
    /// The features that stand for one categorical column: an indicator for each level but one, all missing together.
    pub categories: Vec<Range<usize>>,
    /// The tolerance bounds a step's largest change of a standardised mean or covariance.
    pub limits: Limits,
}

define_setters!(Imputer {
    with_categories(categories: Vec<Range<usize>>),
    with_limits(limits: Limits),
});
implement_fit!(Imputer, impl Rows => ImputerModel);

impl Default for Imputer {
    fn default() -> Self {
        Self { categories: Vec::new(), limits: Limits { max_iterations: 100, tolerance: 1e-3 } }
    }
}

/// What an [`Imputer`] learned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImputerModel {
    /// Each feature's mean, or 0 if it was never present.
    pub means: Vec<f64>,
    /// The deviation of each feature's present cells.
    pub scales: Vec<f64>,
    /// The covariance of the features divided by their scales, with the ridge on its diagonal.
    pub covariance: Vec<f64>,
    /// As in [`Imputer::categories`].
    pub categories: Vec<Range<usize>>,
    /// What turns the ridged covariance into that of posterior draws.
    #[serde(default)]
    pub posterior_correction: PosteriorCorrection,
    /// Why the steps ended.
    pub stop: Stop,
}

/// The pass that sums the expected products of standardised features, and of the constant 1 after them.
#[derive(Serialize, Deserialize)]
#[doc(hidden)]
pub struct ExpectedProducts(Conditioner);

impl Pass for ExpectedProducts {
    const NAME: &'static str = "expected-products";
    /// The lower triangle of the completed rows' products, and the summed covariances of their gaps.
    type Statistics = [Panel; 2];

    fn empty(&self, shape: Shape) -> [Panel; 2] {
        [shape.feature_count() + 1, shape.feature_count()].map(|width| Panel::zeros(width, width))
    }

    fn add(&self, [sums, doubts]: &mut [Panel; 2], block: Block<'_>) {
        let mut tile = Panel::zeros(0, sums.width());
        for (first, x) in block.x.iter_tiles(Tile::MAX_ROWS) {
            self.0.complete(x, &mut tile, |row, _, gaps| {
                if row > gaps.rows.start {
                    return;
                }
                let weight: f64 = gaps.rows.clone().map(|row| block.weight(first + row)).sum();
                for (&column, covariances) in gaps.columns.iter().zip(gaps.covariance.chunks_exact(gaps.columns.len()))
                {
                    let sums = doubts.row_mut(column);
                    gaps.columns.iter().zip(covariances).for_each(|(&other, value)| sums[other] += weight * value);
                }
            });
            for row in 0..x.row_count() {
                let (values, weight) = (tile.row_mut(row), block.weight(first + row));
                values[x.feature_count()] = 1.0;
                match weight {
                    1.0 => {}
                    0.0 => values.fill(0.0),
                    _ => values.iter_mut().for_each(|value| *value *= weight.sqrt()),
                }
            }
            add_gram(sums, &tile);
        }
    }

    fn merge(&self, earlier: &mut [Panel; 2], later: [Panel; 2]) {
        earlier.iter_mut().zip(&later).for_each(|(sums, later)| sums.add(later));
    }

    fn grain(&self, shape: Shape) -> usize {
        CrossProducts::grain(shape, 1)
    }
}

impl Imputer {
    /// The most features. Each step factors a matrix of this width.
    pub const WIDEST: usize = 4096;

    /// Fails on infinity.
    pub fn fit(&self, rows: &impl Rows) -> Result<ImputerModel> {
        let width = rows.shape().feature_count();
        if width > Self::WIDEST {
            return Err(Error::TooWide { width, limit: Self::WIDEST, method: "imputation" });
        }
        pool::stage("learning each column from the others");
        let spreads = Spread::of_columns(rows)?;
        let or_zero = |value: f64| if value.is_nan() { 0.0 } else { value };
        let mut model = ImputerModel {
            means: spreads.iter().map(|spread| or_zero(spread.mean())).collect(),
            scales: spreads.iter().map(|spread| or_zero(spread.variance()).sqrt()).collect(),
            covariance: (0..width * width).map(|cell| f64::from(cell % (width + 1) == 0)).collect(),
            categories: self.categories.clone(),
            posterior_correction: PosteriorCorrection::default(),
            stop: Stop::StepLimit { steps: 0, gap: 1.0 },
        };
        let present: Vec<f64> = spreads.iter().map(|spread| spread.weight()).collect();
        let mut ridge = 0.0;
        let mut total_weight = 0.0;
        for steps in 1..=self.limits.max_iterations {
            let [sums, doubts] = rows.run(&ExpectedProducts(model.conditioner()?))?;
            let weight = sums.row(width)[width];
            if weight == 0.0 {
                return Err(Error::NoRows);
            }
            total_weight = weight;
            let moves: Vec<f64> = sums.row(width)[..width].iter().map(|sum| sum / weight).collect();
            let varies = |column: usize| model.scales[column] > 0.0;
            let completed =
                Mat::from_fn(width, width, |i, j| sums.row(i.max(j))[i.min(j)] / weight - moves[i] * moves[j]);
            let last_ridge = ridge;
            // After a few revisions the ridge stands, so that the steps can converge. Filling a few gaps cannot move it.
            let missing = 1.0 - present.iter().sum::<f64>() / (weight * width as f64);
            if steps == 1 || (steps.is_power_of_two() && steps <= 32 && missing > FEW_GAPS) {
                ridge = best_ridge(completed.as_ref(), &present)?;
            }
            let mut gap = moves.iter().fold(0.0, |gap, change| change.abs().max(gap));
            for (cell, value) in model.covariance.iter_mut().enumerate() {
                let (i, j) = (cell / width, cell % width);
                let mut next = completed[(i, j)] + doubts.row(i)[j] / weight;
                if i == j {
                    // The gaps' variances hold the last ridge, which would otherwise pile up.
                    next += ridge - last_ridge * (1.0 - present[i] / weight);
                }
                if varies(i) && varies(j) {
                    (gap, *value) = (gap.max((next - *value).abs()), next);
                }
            }
            (0..width).for_each(|column| model.means[column] += moves[column] * model.scales[column]);
            model.stop = Stop::StepLimit { steps, gap };
            if gap < self.limits.tolerance {
                model.stop = Stop::Converged { steps };
                break;
            }
        }
        if total_weight > 0.0 {
            model.posterior_correction = PosteriorCorrection { ridge, observed_weights: present, total_weight };
        }
        Ok(model)
    }
}

/// The addition to the covariance's diagonal with the least generalised cross-validation error, summed over every
/// column's regression on the others.
fn best_ridge(covariance: MatRef<'_, f64>, present: &[f64]) -> Result<f64> {
    let (values, vectors) = compute_eigendecomposition(covariance)?;
    let error = |ridge: f64| -> f64 {
        // The diagonals of the precision, and of its square.
        let (mut first, mut second) = (vec![0.0; values.len()], vec![0.0; values.len()]);
        dispatch!(|_| for (axis, value) in values.iter().enumerate() {
            let inverse = (value.max(0.0) + ridge).recip();
            for ((first, second), loading) in first.iter_mut().zip(&mut second).zip(vectors.col_as_slice(axis)) {
                *first += loading * loading * inverse;
                *second += loading * loading * inverse * inverse;
            }
        });
        let trace: f64 = first.iter().sum();
        let column_error = |((first, second), &present): ((&f64, &f64), &f64)| {
            let fitted = values.len() as f64 - ridge * (trace - second / first);
            let residual = (first - ridge * second).max(0.0) / (first * first);
            // A column with too few cells to judge by must not decide for the rest.
            if fitted < present { (residual.sqrt() / (1.0 - fitted / present)).min(2.0) } else { 2.0 }
        };
        first.iter().zip(&second).zip(present).map(column_error).sum()
    };
    let ridges = (-24..7).into_par_iter().rev().map(|third| 10f64.powf(f64::from(third) / 3.0));
    let candidates: Vec<(f64, f64)> = pool::install(|| ridges.map(|ridge| (error(ridge), ridge)).collect());
    Ok(candidates.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |best| best.1))
}

impl ImputerModel {
    fn conditioner(&self) -> Result<Conditioner> {
        let width = self.means.len();
        let fits = |category: &Range<usize>| category.start < category.end && category.end <= width;
        if width == 0
            || self.scales.len() != width
            || self.covariance.len() != width * width
            || !self.categories.iter().all(fits)
        {
            return Err(Error::Shape("an imputer needs a feature, and its parts must have one width".into()));
        }
        let precision =
            Cholesky::new(MatRef::from_row_major_slice(&self.covariance, width, width).to_owned()).compute_inverse();
        Ok(Conditioner {
            means: self.means.clone(),
            shrinks: self.scales.iter().map(|&scale| if scale > 0.0 { scale.recip() } else { 0.0 }).collect(),
            precision: Panel::from_fn(width, width, |i, j| precision[(j, i)]),
        })
    }
}
