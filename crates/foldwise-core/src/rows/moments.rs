//! Means and cross-products of features and targets per fold: the sufficient statistics of least squares and PCA.

use std::borrow::Cow;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::{Block, CrossProducts, Origin, Pass, Rows, Shape, Tile};
use crate::kernels::dot;
use crate::{Error, Result};

/// A column is constant if centring leaves less than this fraction of its shifted sum of squares.
const CONSTANT_COLUMN_TOLERANCE: f64 = 1e-13;

/// The pass behind [`FoldMoments`].
#[derive(Serialize, Deserialize)]
pub struct MomentsPass {
    origin: Origin,
    /// `None` pools all rows, whatever their folds.
    fold_count: Option<usize>,
}

/// The statistics of a [`MomentsPass`] for one fold.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FoldSums {
    row_count: usize,
    /// Allocated by the first row.
    products: Option<CrossProducts>,
}

impl MomentsPass {
    /// The indices of each fold's rows with a positive weight.
    fn partition_rows(&self, block: Block<'_>) -> Vec<Vec<u32>> {
        let Some(fold_count) = self.fold_count else { return vec![block.find_active_rows()] };
        let mut partition = vec![Vec::new(); fold_count];
        for row in block.find_active_rows() {
            if let Some(fold_rows) = partition.get_mut(usize::from(block.fold(row as usize))) {
                fold_rows.push(row);
            }
        }
        partition
    }
}

impl Pass for MomentsPass {
    const NAME: &'static str = "moments";
    type Statistics = Vec<FoldSums>;

    fn empty(&self, _: Shape) -> Self::Statistics {
        vec![FoldSums::default(); self.fold_count.unwrap_or(1)]
    }

    fn add(&self, folds: &mut Self::Statistics, block: Block<'_>) {
        let shape = block.shape();
        let targets = block.compute_adjusted_targets();
        let partition = self.partition_rows(block);
        let mut tile = Tile::new(block.x, &self.origin.dense, shape.target_count);
        let mut weights = Vec::new();
        for (sums, fold_rows) in folds.iter_mut().zip(&partition) {
            sums.row_count += fold_rows.len();
            for row_indices in fold_rows.chunks(Tile::MAX_ROWS) {
                tile.load(row_indices);
                for (tile_row, &row) in row_indices.iter().enumerate() {
                    let row_targets = targets[row as usize * shape.target_count..].iter().zip(&self.origin.targets);
                    for (value, (target, shift)) in tile.extra_columns_mut(tile_row).iter_mut().zip(row_targets) {
                        *value = target - shift;
                    }
                }
                weights.clear();
                weights.extend(block.iter_weights(row_indices));
                let products = sums.products.get_or_insert_with(|| CrossProducts::new(shape, shape.target_count));
                products.add(&mut tile, (!weights.is_empty()).then_some(&weights));
            }
        }
    }

    fn merge(&self, earlier: &mut Self::Statistics, later: Self::Statistics) {
        for (sums, later) in earlier.iter_mut().zip(later) {
            sums.row_count += later.row_count;
            match (&mut sums.products, later.products) {
                (Some(products), Some(addend)) => products.merge(&addend),
                (None, addend) => sums.products = addend,
                (_, None) => {}
            }
        }
    }

    fn grain(&self, shape: Shape) -> usize {
        CrossProducts::grain(shape, self.fold_count.unwrap_or(1))
    }
}

/// The moments of each fold, from one pass. Those of any training set are a merge of some of them.
pub struct FoldMoments {
    shape: Shape,
    origin: Origin,
    folds: Vec<FoldSums>,
}

impl FoldMoments {
    /// Reads the rows of the folds `0..fold_count`.
    pub fn from_rows(rows: &impl Rows, fold_count: usize) -> Result<Self> {
        Self::run_pass(rows, Some(fold_count))
    }

    fn run_pass(rows: &impl Rows, fold_count: Option<usize>) -> Result<Self> {
        let shape = rows.shape();
        let limit = CrossProducts::MAX_FEATURES;
        if shape.feature_count() > limit {
            return Err(Error::TooWide { width: shape.feature_count(), limit, method: "cross-products" });
        }
        let pass = MomentsPass { origin: rows.origin()?, fold_count };
        let folds = rows.run(&pass)?;
        if !folds.iter().flat_map(|fold| &fold.products).all(CrossProducts::is_finite) {
            return Err(rows.explain_not_finite());
        }
        Ok(Self { shape, origin: pass.origin, folds })
    }

    /// The moments of the union of `folds`. They are summed, because subtracting from a total would cancel.
    pub fn merge_folds(&self, folds: &[u16]) -> Moments {
        let folds = folds.iter().map(|&fold| &self.folds[usize::from(fold)]);
        let row_count = folds.clone().map(|fold| fold.row_count).sum();
        let products = folds.flat_map(|fold| &fold.products).map(Cow::Borrowed).reduce(|mut total, addend| {
            total.to_mut().merge(&addend);
            total
        });
        let create_zeros = || Cow::Owned(CrossProducts::new(self.shape, self.shape.target_count));
        let shifted = products.unwrap_or_else(create_zeros).to_matrix();
        let total_weight = shifted[(0, 0)];
        let size = shifted.nrows() - 1;
        let shifted_means: Vec<f64> =
            (1..=size).map(|i| if total_weight > 0.0 { shifted[(i, 0)] / total_weight } else { 0.0 }).collect();
        let mut scatter = shifted.submatrix(1, 1, size, size).to_owned();
        add_outer_product(&mut scatter, -total_weight, &shifted_means);
        let shifted_squares: Vec<f64> = (1..=size).map(|i| shifted[(i, i)]).collect();
        for (i, square) in shifted_squares.iter().enumerate() {
            if scatter[(i, i)] <= CONSTANT_COLUMN_TOLERANCE * square {
                scatter.col_mut(i).fill(0.0);
                scatter.row_mut(i).fill(0.0);
            }
        }
        let sparse_shifts = std::iter::repeat_n(&0.0, self.shape.sparse_count);
        let shifts = self.origin.dense.iter().chain(sparse_shifts).chain(&self.origin.targets);
        let means = shifts.zip(&shifted_means).map(|(shift, mean)| shift + mean).collect();
        Moments { row_count, total_weight, feature_count: self.shape.feature_count(), means, scatter, shifted_squares }
    }
}

/// Adds `scale * vector * vector'` to `matrix`.
fn add_outer_product(matrix: &mut Mat<f64>, scale: f64, vector: &[f64]) {
    for (column, column_value) in vector.iter().enumerate() {
        for (sum, row_value) in matrix.col_as_slice_mut(column).iter_mut().zip(vector) {
            *sum += scale * (row_value * column_value);
        }
    }
}

/// The weighted means and centred cross-products of some rows. The columns are the features, and then the targets
/// less their offsets.
#[derive(Clone, Debug)]
pub struct Moments {
    row_count: usize,
    total_weight: f64,
    feature_count: usize,
    means: Vec<f64>,
    scatter: Mat<f64>,
    shifted_squares: Vec<f64>,
}

impl Moments {
    /// Reads all rows, whatever their folds.
    pub fn from_rows(rows: &impl Rows) -> Result<Self> {
        Ok(FoldMoments::run_pass(rows, None)?.merge_folds(&[0]))
    }

    /// The number of rows with a positive weight.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The sum of the weights.
    pub fn total_weight(&self) -> f64 {
        self.total_weight
    }

    /// The number of features.
    pub fn feature_count(&self) -> usize {
        self.feature_count
    }

    /// The number of targets.
    pub fn target_count(&self) -> usize {
        self.means.len() - self.feature_count
    }

    /// A column's mean.
    pub fn mean(&self, column: usize) -> f64 {
        self.means[column]
    }

    /// Every column's mean.
    pub fn means(&self) -> &[f64] {
        &self.means
    }

    /// A column's variance, with the sum of the weights as divisor. It is exactly 0 for a constant column.
    pub fn variance(&self, column: usize) -> f64 {
        self.scatter[(column, column)] / self.total_weight
    }

    /// The scatter matrix: the weighted sums of products of deviations from the means.
    pub fn scatter(&self) -> MatRef<'_, f64> {
        self.scatter.as_ref()
    }

    /// A column's sum of squares about the pass's origin, to which its products' rounding errors are proportional.
    pub fn shifted_sum_of_squares(&self, column: usize) -> f64 {
        self.shifted_squares[column]
    }

    /// The weighted sum of products of two columns, about their means if `is_centred` and otherwise about zero.
    pub fn cross_product(&self, a: usize, b: usize, is_centred: bool) -> f64 {
        self.scatter[(a, b)] + if is_centred { 0.0 } else { self.total_weight * (self.means[a] * self.means[b]) }
    }

    /// The [`Self::cross_product`] of each pair of the first `column_count` columns.
    pub fn compute_cross_products(&self, column_count: usize, is_centred: bool) -> Mat<f64> {
        let mut products = self.scatter.submatrix(0, 0, column_count, column_count).to_owned();
        if !is_centred {
            add_outer_product(&mut products, self.total_weight, &self.means[..column_count]);
        }
        products
    }

    /// The weighted sum of squared errors, on these rows, of a linear prediction of the target at index `target`.
    pub fn compute_squared_error(&self, target: usize, coefficients: &[f64], intercept: f64) -> f64 {
        let project = |column: usize| dot(coefficients, &self.scatter.col_as_slice(column)[..self.feature_count]);
        let nonzero = coefficients.iter().enumerate().filter(|(_, coefficient)| **coefficient != 0.0);
        let quadratic_form: f64 = nonzero.map(|(feature, coefficient)| coefficient * project(feature)).sum();
        let column = self.feature_count + target;
        let centred_error = self.scatter[(column, column)] - 2.0 * project(column) + quadratic_form;
        let bias = self.means[column] - intercept - dot(coefficients, &self.means);
        centred_error.max(0.0) + self.total_weight * bias * bias
    }
}
