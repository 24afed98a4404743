//! The linear program of a quantile regression, on a standardised copy of some rows and features.

use std::ops::Range;

use faer::Mat;

use super::dataset::{Dataset, RowSet};
use crate::kernels::{Panel, add_matrix_times_vector, add_scaled, dispatch};
use crate::linalg::matmul;
use crate::rows::{Matrix, Memory, OwnedSparse, Tile, fold_in_order, map_blocks};
use crate::supervised::LeastSquares;
use crate::{Error, Result};

/// The matrix entries that one task of a transposed product reads.
const VALUES_PER_TASK: usize = 1 << 16;

/// The weighted mean of some rows.
pub(super) struct Aggregate {
    /// All features, less the dataset's origin.
    pub features: Vec<f64>,
    pub target: f64,
    /// The sum of the weights.
    pub weight: f64,
}

/// One value per row of a [`LinearProgram`] in each vector.
#[derive(Clone, Default)]
pub(super) struct RowLosses {
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    pub quantiles: Vec<f64>,
    /// The row's weight in the logarithmic barrier. It affects only the number of iterations.
    pub barrier_weights: Vec<f64>,
}

impl RowLosses {
    fn push(&mut self, target: f64, weight: f64, quantile: f64, barrier_weight: f64) {
        self.targets.push(target);
        self.weights.push(weight);
        self.quantiles.push(quantile);
        self.barrier_weights.push(barrier_weight);
    }
}

/// Minimises the sum of weighted pinball losses of `targets - A * terms`. The *data rows* of `A` are stored. Each
/// penalised term adds a *penalty row*: a unit vector with the target 0 and the quantile 0.5.
pub(super) struct LinearProgram {
    /// The constant, if there is an intercept, and then the dense features.
    dense: Panel,
    sparse: Option<OwnedSparse>,
    pub losses: RowLosses,
}

impl LinearProgram {
    /// The data rows are those of `rows` at the positions `band`, and then `aggregates`. Weights are divided by
    /// `unit_weight`, and `features` by their scales.
    pub fn new(
        dataset: &Dataset<'_>,
        features: &[usize],
        rows: &RowSet,
        band: &[usize],
        aggregates: &[&Aggregate],
        unit_weight: f64,
    ) -> Self {
        let quantile = dataset.settings.quantile;
        let mut losses = RowLosses::default();
        for &row in band {
            let weight = rows.weights[row] / unit_weight;
            losses.push(rows.targets[row], weight, quantile, weight.sqrt());
        }
        for aggregate in aggregates {
            losses.push(aggregate.target, aggregate.weight / unit_weight, quantile, 1.0);
        }
        if dataset.penalty > 0.0 {
            for &feature in features {
                let weight = 2.0 * dataset.penalty / unit_weight / dataset.scales[feature];
                losses.push(0.0, weight, 0.5, weight.sqrt());
            }
        }
        let indices: Vec<u32> = band.iter().map(|&row| rows.indices[row]).collect();
        let (dense_features, sparse_features) =
            features.split_at(features.partition_point(|&feature| feature < dataset.x.dense_count()));
        let dense = gather_dense(dataset, dense_features, &indices, aggregates);
        Self { dense, sparse: gather_sparse(dataset, sparse_features, &indices, aggregates), losses }
    }

    /// The data rows.
    pub fn matrix(&self) -> Matrix<'_> {
        let dense = Matrix::from(self.dense.view());
        self.sparse.as_ref().map_or(dense, |sparse| dense.with_sparse(sparse.view()))
    }

    /// The dense columns of the data rows.
    pub fn dense(&self) -> &Panel {
        &self.dense
    }

    pub fn data_row_count(&self) -> usize {
        self.dense.rows()
    }

    pub fn term_count(&self) -> usize {
        self.matrix().feature_count()
    }

    /// The number of unpenalised terms, which come first.
    pub fn free_term_count(&self) -> usize {
        self.term_count() + self.data_row_count() - self.losses.targets.len()
    }

    /// `A * terms`.
    pub fn multiply(&self, terms: &[f64]) -> Result<Vec<f64>> {
        let (dense_terms, sparse_terms) = terms.split_at(self.dense.width());
        let mut products = vec![0.0; self.losses.targets.len()];
        let (data_products, penalty_products) = products.split_at_mut(self.data_row_count());
        map_blocks(self.matrix(), data_products, |x, first_row, products| {
            let dense = self.dense.view().slice(first_row..first_row + x.row_count());
            add_matrix_times_vector(products, dense, &[], dense_terms);
            if let Some(sparse) = x.sparse() {
                sparse.add_products(0..x.row_count(), sparse_terms, 1, products);
            }
        })?;
        penalty_products.copy_from_slice(&terms[self.free_term_count()..]);
        Ok(products)
    }

    /// `A' * factors`. If `factors` ends after the data rows, the penalty rows are left out.
    pub fn multiply_transposed(&self, factors: &[f64]) -> Result<Vec<f64>> {
        let aggregate = |rows: Range<usize>| -> Result<Vec<f64>> {
            let mut sums = vec![0.0; self.term_count()];
            let (dense_sums, sparse_sums) = sums.split_at_mut(self.dense.width());
            let factors = &factors[rows.clone()];
            if !dense_sums.is_empty() {
                add_matrix_times_vector(dense_sums, self.dense.view().slice(rows.clone()).transposed(), &[], factors);
            }
            if let Some(sparse) = self.matrix().sparse() {
                sparse.add_transposed_products(rows, factors, 1, sparse_sums);
            }
            Ok(sums)
        };
        let shape = Memory::new(self.matrix()).block().shape();
        let grain = (VALUES_PER_TASK / shape.cells_per_row()).max(shape.compute_vector_grain());
        let mut sums = fold_in_order(shape.row_count, grain, &aggregate, &|sums, later| add_scaled(sums, 1.0, &later))?;
        add_scaled(&mut sums[self.free_term_count()..], 1.0, &factors[self.data_row_count()..]);
        Ok(sums)
    }

    /// An equivalent program with dense, orthogonal columns and only data rows, and the matrix that maps its terms to
    /// this program's.
    pub fn whiten(&self) -> Result<(Self, Mat<f64>)> {
        let term_count = self.term_count();
        let mut rows = Panel::zeros(0, term_count);
        let data_rows = Vec::from_iter(0..self.data_row_count() as u32);
        self.matrix().load_densified(&data_rows, &vec![0.0; term_count], &mut rows);
        rows.set_rows(self.losses.targets.len());
        for (row, term) in (data_rows.len()..).zip(self.free_term_count()..term_count) {
            rows.row_mut(row)[term] = 1.0;
        }
        let RowLosses { targets, barrier_weights, .. } = &self.losses;
        let memory = Memory::new(rows.view().into()).with_targets(targets)?.with_weights(barrier_weights)?;
        let model = LeastSquares::default().with_intercept(false).fit(&memory)?;
        let inverse_factor = model.inverse_factor().ok_or(Error::Decomposition("whitening of the features"))?;
        let basis = inverse_factor * faer::Scale(memory.block().total_weight().sqrt());
        let whitened = matmul(basis.transpose(), rows.as_faer().transpose());
        let dense = Panel::from_fn(rows.rows(), basis.ncols(), |row, term| whitened[(term, row)]);
        Ok((Self { dense, sparse: None, losses: self.losses.clone() }, basis))
    }
}

/// The constant, if there is an intercept, and the standardised dense `features` of some rows and `aggregates`.
fn gather_dense(dataset: &Dataset<'_>, features: &[usize], indices: &[u32], aggregates: &[&Aggregate]) -> Panel {
    let constant_count = usize::from(dataset.settings.intercept);
    let width = constant_count + features.len();
    let inverse_scales: Vec<f64> = features.iter().map(|&feature| dataset.scales[feature].recip()).collect();
    let build_part = |range: Range<usize>| {
        let mut source = Panel::zeros(0, dataset.x.dense_count());
        let row_indices = &indices[range.start.min(indices.len())..range.end.min(indices.len())];
        dataset.x.load(row_indices, &dataset.origin, &mut source, 0);
        let mut part = Panel::zeros(range.len(), width);
        dispatch!(|_| for (part_row, row) in range.enumerate() {
            let values = match row.checked_sub(indices.len()) {
                Some(index) => &aggregates[index].features,
                None => source.row(part_row),
            };
            let (constant, standardised) = part.row_mut(part_row).split_at_mut(constant_count);
            constant.fill(1.0);
            for ((value, &feature), inverse_scale) in standardised.iter_mut().zip(features).zip(&inverse_scales) {
                *value = values[feature] * inverse_scale;
            }
        });
        part
    };
    Panel::stacked(indices.len() + aggregates.len(), width, 2 * Tile::MAX_ROWS, build_part)
}

/// As [`gather_dense`] for sparse `features`, or `None` if there are none.
fn gather_sparse(
    dataset: &Dataset<'_>,
    features: &[usize],
    indices: &[u32],
    aggregates: &[&Aggregate],
) -> Option<OwnedSparse> {
    let source = dataset.x.sparse().filter(|_| !features.is_empty())?;
    let mut new_columns = vec![None; source.column_count()];
    for (new_column, &feature) in (0..).zip(features) {
        new_columns[feature - dataset.x.dense_count()] = Some((new_column, dataset.scales[feature].recip()));
    }
    let mut gathered = OwnedSparse::new(features.len(), 0);
    for &row in indices {
        let (columns, values) = source.row(row as usize);
        for (&column, value) in columns.iter().zip(values) {
            if let Some((new_column, inverse_scale)) = new_columns[column as usize] {
                gathered.push(new_column, value * inverse_scale);
            }
        }
        gathered.end_row();
    }
    for aggregate in aggregates {
        for (new_column, &feature) in (0..).zip(features) {
            gathered.push(new_column, aggregate.features[feature] / dataset.scales[feature]);
        }
        gathered.end_row();
    }
    Some(gathered)
}
