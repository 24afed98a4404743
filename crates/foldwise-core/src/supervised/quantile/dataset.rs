//! The rows of a quantile regression in normalised units, and the passes that read their features in place.

use std::ops::Range;

use super::QuantileRegression;
use crate::kernels::{Panel, add_product, add_scaled, all_finite, dispatch, dot, sum};
use crate::rows::{Matrix, Memory, Rows, Tile, fold_in_order};
use crate::stats::compute_weighted_quantile;
use crate::supervised::Linear;
use crate::{Error, Result, pool};

/// The feature values that one task reads.
const VALUES_PER_TASK: usize = 1 << 17;
/// The most targets from which their scale is estimated.
const MAX_SCALE_SAMPLE_SIZE: usize = 1024;

/// Some rows of a [`Dataset`]. Each vector has one value per row.
#[derive(Default)]
pub(super) struct RowSet {
    /// Ascending indices into the features.
    pub indices: Vec<u32>,
    pub targets: Vec<f64>,
    /// All positive.
    pub weights: Vec<f64>,
}

/// The targets have a best constant of 0 and a median magnitude of about 1, and the weights have a mean of 1. *Terms*
/// are those of a [`Tile`] with `origin`.
pub(super) struct Dataset<'a> {
    pub settings: QuantileRegression,
    pub x: Matrix<'a>,
    /// The shift of each dense feature.
    pub origin: Vec<f64>,
    /// Each shifted feature's weighted root mean square.
    pub scales: Vec<f64>,
    /// The rows with a positive weight.
    pub rows: RowSet,
    /// The weight of the L1 penalty against the summed loss.
    pub penalty: f64,
    target_shift: f64,
    target_scale: f64,
}

impl<'a> Dataset<'a> {
    /// Also returns [`Self::compute_gradient`] at the best constant, which the same pass computes.
    pub fn new(settings: &QuantileRegression, memory: &Memory<'a>) -> Result<(Self, Vec<f64>)> {
        let block = memory.block();
        let mut origin = memory.origin()?.dense;
        if !settings.intercept {
            origin.fill(0.0);
        }
        let indices = block.find_active_rows();
        let adjusted_targets = block.compute_adjusted_targets();
        let targets: Vec<f64> = indices.iter().map(|&row| adjusted_targets[row as usize]).collect();
        let mean_weight = block.total_weight() / indices.len() as f64;
        let weights: Vec<f64> = indices.iter().map(|&row| block.weight(row as usize) / mean_weight).collect();
        let is_valid = mean_weight.is_finite();
        Error::unless(is_valid, "the sum of sample_weight", "finite", mean_weight)?;
        let target_shift =
            if settings.intercept { compute_weighted_quantile(&targets, &weights, settings.quantile) } else { 0.0 };
        let target_scale = estimate_scale(&targets, target_shift);
        let mut rows = RowSet { indices, targets, weights };
        dispatch!(|_| for target in &mut rows.targets {
            *target = (*target - target_shift) / target_scale;
        });
        let penalty = settings.strength * rows.indices.len() as f64;
        let mut dataset =
            Self { settings: *settings, x: block.x, origin, scales: vec![], rows, penalty, target_shift, target_scale };
        let (squares, gradient) = dataset.sum_squares_and_gradient()?;
        if !all_finite(&squares) || !all_finite(&dataset.rows.targets) {
            return Err(memory.explain_not_finite());
        }
        dataset.scales = squares[1..].iter().map(|square| (square / squares[0]).sqrt()).collect();
        Ok((dataset, gradient))
    }

    /// Each term's weighted sum of squares, and the gradient at the best constant.
    fn sum_squares_and_gradient(&self) -> Result<(Vec<f64>, Vec<f64>)> {
        let RowSet { indices, weights, .. } = &self.rows;
        let duals = self.compute_null_duals();
        let term_count = 1 + self.x.feature_count();
        let create_sums = || [Panel::zeros(term_count, 1), Panel::zeros(term_count, 1)];
        let add_tile = |[squares, products]: &mut [Panel; 2], tile: &Tile<'_>, range: Range<usize>| {
            tile.add_squares(&weights[range.clone()], squares.padded_mut());
            let mut factors = Panel::zeros(range.len(), 1);
            factors.write_column(0, &duals[range]);
            tile.add_transposed_product(&factors, products);
        };
        let [squares, products] = self.sum_tiles(indices, create_sums, add_tile)?;
        Ok((squares.padded().to_vec(), products.padded()[1..].to_vec()))
    }

    /// Optimal duals of the model without features. With an intercept, the rows at the constant make them sum to 0.
    fn compute_null_duals(&self) -> Vec<f64> {
        let RowSet { targets, weights, .. } = &self.rows;
        let quantile = self.settings.quantile;
        let mut duals = weights.clone();
        dispatch!(|_| for (dual, &target) in duals.iter_mut().zip(targets) {
            *dual *= if target == 0.0 { 0.0 } else { quantile - f64::from(target < 0.0) };
        });
        if self.settings.intercept {
            let tied_rows: Vec<usize> = (0..targets.len()).filter(|&row| targets[row] == 0.0).collect();
            let tied_slope = -sum(&duals) / tied_rows.iter().map(|&row| weights[row]).sum::<f64>();
            for row in tied_rows {
                duals[row] = weights[row] * tied_slope.clamp(quantile - 1.0, quantile);
            }
        }
        duals
    }

    /// The features whose gradient can exceed the penalty, by the Cauchy-Schwarz inequality.
    pub fn screen_features(&self) -> Vec<usize> {
        let max_slope = self.settings.quantile.max(1.0 - self.settings.quantile);
        (0..self.scales.len()).filter(|&feature| max_slope * self.scales[feature] > self.settings.strength).collect()
    }

    /// The model in the caller's units.
    pub fn to_linear(&self, terms: &[f64]) -> Linear {
        let coefficients: Vec<f64> = terms[1..].iter().map(|term| term * self.target_scale).collect();
        let intercept = self.target_shift + terms[0] * self.target_scale - dot(&self.origin, &coefficients);
        Linear { coefficients, intercepts: vec![intercept] }
    }

    /// Each feature's inner product with the `duals` of all rows: the negative subgradient of the summed loss.
    pub fn compute_gradient(&self, duals: &[f64]) -> Result<Vec<f64>> {
        let write_factors = |row: usize, factors: &mut [f64]| factors[0] = duals[row];
        Ok(self.multiply_transposed(&self.rows.indices, 1, write_factors)?.padded()[1..].to_vec())
    }

    /// The transposed terms of the rows at `indices` times a matrix of `column_count` columns. `write_factors` gets a
    /// position in `indices` and that row of the matrix, which is zeroed.
    pub fn multiply_transposed(
        &self,
        indices: &[u32],
        column_count: usize,
        write_factors: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Result<Panel> {
        let create_sums = || [Panel::zeros(1 + self.x.feature_count(), column_count)];
        let add_tile = |[sums]: &mut [Panel; 1], tile: &Tile<'_>, range: Range<usize>| {
            let mut factors = Panel::zeros(range.len(), column_count);
            for (tile_row, position) in range.enumerate() {
                write_factors(position, factors.row_mut(tile_row));
            }
            tile.add_transposed_product(&factors, sums);
        };
        let [sums] = self.sum_tiles(indices, create_sums, add_tile)?;
        Ok(sums)
    }

    /// Each target of `rows` less its prediction from `terms`.
    pub fn compute_residuals(&self, rows: &RowSet, terms: &[f64]) -> Result<Vec<f64>> {
        let coefficients = Panel::from_fn(terms.len(), 1, |term, _| -terms[term]);
        let mut residuals = rows.targets.clone();
        self.map_rows(&rows.indices, &mut residuals, |indices, residuals| {
            let mut tile = Tile::new(self.x, &self.origin, 0);
            let mut products = Panel::zeros(0, 1);
            for (indices, residuals) in indices.chunks(Tile::MAX_ROWS).zip(residuals.chunks_mut(Tile::MAX_ROWS)) {
                tile.load(indices);
                tile.multiply(&coefficients, &mut products);
                add_scaled(residuals, 1.0, products.padded());
            }
        })?;
        Ok(residuals)
    }

    /// The Euclidean norm of 1 and each row's standardised `features`. Its square is the row's leverage, up to a
    /// factor, if the features are uncorrelated.
    pub fn compute_row_norms(&self, features: &[usize]) -> Result<Vec<f64>> {
        let dense_count = self.x.dense_count();
        let mut precisions = Panel::zeros(self.scales.len(), 1);
        for &feature in features {
            precisions.row_mut(feature)[0] = self.scales[feature].powi(-2).min(f64::MAX);
        }
        let mut norms = vec![0.0; self.rows.indices.len()];
        self.map_rows(&self.rows.indices, &mut norms, |indices, norms| {
            let mut tile = Panel::zeros(0, dense_count);
            let mut squares = Panel::zeros(Tile::MAX_ROWS, 1);
            for (indices, norms) in indices.chunks(Tile::MAX_ROWS).zip(norms.chunks_mut(Tile::MAX_ROWS)) {
                self.x.load(indices, &self.origin, &mut tile, 0);
                dispatch!(|_| for value in tile.padded_mut() {
                    *value *= *value;
                });
                squares.padded_mut().fill(1.0);
                add_product(&mut squares, tile.view(), &precisions);
                if let Some(sparse) = self.x.sparse() {
                    let precisions = &precisions.padded()[dense_count..];
                    for (square, &row) in squares.padded_mut().iter_mut().zip(indices) {
                        let (columns, values) = sparse.row(row as usize);
                        for (&column, value) in columns.iter().zip(values) {
                            *square += value * value * precisions[column as usize];
                        }
                    }
                }
                dispatch!(|_| for (norm, square) in norms.iter_mut().zip(squares.padded()) {
                    *norm = square.sqrt();
                });
            }
        })?;
        Ok(norms)
    }

    fn compute_task_rows(&self) -> usize {
        let shape = Memory::new(self.x).shape();
        (VALUES_PER_TASK / shape.cells_per_row()).max(shape.compute_vector_grain()).clamp(32, 1 << 14)
    }

    /// Calls `fill` in parallel on chunks of `indices` and their `outputs`.
    fn map_rows(&self, indices: &[u32], outputs: &mut [f64], fill: impl Fn(&[u32], &mut [f64]) + Sync) -> Result<()> {
        let task_rows = self.compute_task_rows();
        let tasks = indices.chunks(task_rows).zip(outputs.chunks_mut(task_rows));
        pool::share(tasks, |(indices, outputs)| fill(indices, outputs))
    }

    /// Accumulates over the rows at `indices`. `add_tile` gets a loaded tile and its range of positions in `indices`.
    fn sum_tiles<const COUNT: usize>(
        &self,
        indices: &[u32],
        create_sums: impl Fn() -> [Panel; COUNT] + Sync,
        add_tile: impl Fn(&mut [Panel; COUNT], &Tile<'_>, Range<usize>) + Sync,
    ) -> Result<[Panel; COUNT]> {
        let aggregate = |range: Range<usize>| {
            pool::checkpoint()?;
            let mut sums = create_sums();
            let mut tile = Tile::new(self.x, &self.origin, 0);
            for start in range.clone().step_by(Tile::MAX_ROWS) {
                let positions = start..range.end.min(start + Tile::MAX_ROWS);
                tile.load(&indices[positions.clone()]);
                add_tile(&mut sums, &tile, positions);
            }
            Ok(sums)
        };
        let merge = |earlier: &mut [Panel; COUNT], later: [Panel; COUNT]| {
            for (sums, addend) in earlier.iter_mut().zip(&later) {
                sums.add(addend);
            }
        };
        fold_in_order(indices.len(), self.compute_task_rows(), &aggregate, &merge)
    }
}

/// The median of a sample of the nonzero distances from `shift`, or 1 if there is none. Outliers do not inflate it.
fn estimate_scale(targets: &[f64], shift: f64) -> f64 {
    let sample_distances = |stride: usize| -> Vec<f64> {
        let distances = targets.iter().step_by(stride).map(|target| (target - shift).abs());
        distances.filter(|&distance| distance > 0.0).collect()
    };
    let mut distances = sample_distances(targets.len().div_ceil(MAX_SCALE_SAMPLE_SIZE));
    if distances.is_empty() {
        distances = sample_distances(1);
    }
    if distances.is_empty() { 1.0 } else { compute_weighted_quantile(&distances, &[], 0.5) }
}
