//! Wide rows, seen through their inner products.

use faer::Mat;

use crate::Result;
use crate::kernels::{Panel, add_scaled, dot, sum};
use crate::linalg::{Cholesky, matmul, split_by_rank};
use crate::rows::{Block, Memory, Moments, OwnedBlock, Shape};
use crate::supervised::Linear;
use crate::supervised::columns::Columns;

/// A column whose squares outweigh the typical one's by this much would drown the others in the inner products.
const DOMINANT: f64 = 1e6;

/// The inner products of every two rows that have a positive weight.
pub(super) struct Kernel {
    columns: Columns,
    /// The features that are left out of the products.
    dominant: Vec<usize>,
    products: Mat<f64>,
    /// The rows' targets, weights and folds.
    rest: OwnedBlock,
}

/// Coefficients as a combination of the rows.
pub(super) struct DualFit {
    /// Each row's share, for each target.
    shares: Panel,
    intercepts: Vec<f64>,
    /// How fast each row's share grows with its own target.
    sensitivities: Vec<f64>,
}

impl DualFit {
    /// A row is as good as left out at the target that gives it no share.
    pub fn left_out_error(&self, row: usize, target: usize) -> f64 {
        self.shares.row(row)[target] / self.sensitivities[row]
    }
}

impl Kernel {
    pub fn of(rows: &Memory<'_>, intercept: bool) -> Result<Self> {
        let (columns, rest) = Columns::of(rows, intercept)?;
        let (count, squares) = (columns.length(), columns.squares());
        let mut ranked: Vec<f64> = squares.iter().copied().filter(|&square| square > 0.0).collect();
        ranked.sort_unstable_by(|a, b| b.total_cmp(a));
        let typical = ranked.get(count).or(ranked.last()).copied().unwrap_or(0.0);
        let counted: Vec<f64> = squares.iter().map(|&square| f64::from(square <= DOMINANT * typical)).collect();
        let dominant: Vec<usize> = (0..squares.len()).filter(|&feature| counted[feature] == 0.0).collect();
        let transposed = Memory::new(columns.transposed());
        let moments =
            Moments::from_rows(&if dominant.is_empty() { transposed } else { transposed.with_weights(&counted)? })?;
        let products = moments.compute_cross_products(count, false);
        Ok(Self { columns, dominant, products, rest })
    }

    /// The rows' targets, weights and folds.
    pub fn rest(&self) -> Block<'_> {
        self.rest.block()
    }

    /// Whether [`Self::ridge`] is accurate at this ridge.
    pub fn keeps_digits(&self, ridge: f64) -> bool {
        let outweighs_rounding = |i: usize| ridge > 1e-7 * self.rest().weight(i) * self.products[(i, i)];
        self.dominant.is_empty() && (0..self.products.nrows()).all(outweighs_rounding)
    }

    /// Ridge regression in its dual form, ready for [`DualFit::left_out_error`] if `leaving_out`.
    pub fn ridge(&self, ridge: f64, intercept: bool, leaving_out: bool) -> DualFit {
        let (rows, count) = (self.rest(), self.products.nrows());
        // Centred rows are nearly dependent. A constant column cures that, and beside an intercept changes no fit.
        let constant_square =
            f64::from(intercept) * self.products.diagonal().column_vector().sum() / count.pow(2) as f64;
        let mut raised = self.products.clone();
        for i in 0..count {
            raised.col_as_slice_mut(i).iter_mut().for_each(|product| *product += constant_square);
            raised[(i, i)] += ridge / rows.weight(i);
        }
        let factor = Cholesky::without_jitter(raised.clone());
        let solve = |mut errors: Vec<f64>| {
            let mut shares = errors.clone();
            factor.solve(&mut shares);
            errors.iter_mut().enumerate().for_each(|(i, error)| *error -= dot(raised.col_as_slice(i), &shares));
            factor.solve(&mut errors);
            add_scaled(&mut shares, 1.0, &errors);
            shares
        };
        let (constant, targets) = (solve(vec![1.0; count]), rows.shape().target_count);
        let adjusted_targets = rows.compute_adjusted_targets();
        let per_constant = f64::from(intercept) / sum(&constant);
        let (mut shares, mut intercepts) = (Panel::zeros(count, targets), Vec::new());
        for target in 0..targets {
            let origin = if intercept { adjusted_targets[target] } else { 0.0 };
            let mut own =
                solve(adjusted_targets[target..].iter().step_by(targets).map(|value| value - origin).collect());
            let level = sum(&own) * per_constant;
            add_scaled(&mut own, -level, &constant);
            shares.write_column(target, &own);
            intercepts.push(origin + level);
        }
        let mut sensitivities = if leaving_out { factor.compute_inverse_diagonal() } else { Vec::new() };
        sensitivities.iter_mut().zip(&constant).for_each(|(own, constant)| *own -= constant * constant * per_constant);
        DualFit { shares, intercepts, sensitivities }
    }

    /// The fit as a model of the features.
    pub fn linear(&self, fit: &DualFit) -> Linear {
        self.combine(&fit.shares, &Linear { coefficients: Vec::new(), intercepts: fit.intercepts.clone() })
    }

    /// The model whose coefficients are these shares of the rows. `own` has its intercepts and, first among its
    /// coefficients, those of the dominant features.
    fn combine(&self, shares: &Panel, own: &Linear) -> Linear {
        let combined = self.columns.products(shares);
        let mut whole = Linear { coefficients: Vec::new(), intercepts: Vec::new() };
        for output in 0..own.output_count() {
            let mut coefficients = vec![0.0; combined.rows()];
            combined.read_column(output, &mut coefficients);
            self.dominant
                .iter()
                .zip(own.output_coefficients(output))
                .for_each(|(&feature, &value)| coefficients[feature] = value);
            whole.intercepts.push(own.intercepts[output] - dot(self.columns.origin(), &coefficients));
            whole.coefficients.extend(coefficients);
        }
        whole
    }
}

/// Rows rotated into at most twice as many columns as there are rows. A rotation changes neither a fit nor the sum
/// of its squared coefficients, so any model with a ridge or none can be fitted here and then restored.
pub(in crate::supervised) struct RowSpace {
    /// Its rows hold the dominant features as they are, and then the rotated ones.
    kernel: Kernel,
    /// Each rotated column's direction, as a combination of the rows.
    directions: Mat<f64>,
}

impl RowSpace {
    /// Whether rows of this shape are wide enough to gain.
    pub fn repays(shape: Shape) -> bool {
        shape.feature_count() > shape.row_count + shape.row_count / 4 + 16
    }

    /// Rotates the rows, those of weight 0 apart. `intercept` says whether models will have one.
    pub fn of(rows: &Memory<'_>, intercept: bool) -> Result<Self> {
        Self::new(Kernel::of(rows, intercept)?)
    }

    pub(super) fn new(mut kernel: Kernel) -> Result<Self> {
        let Kernel { columns, dominant, products, rest } = &mut kernel;
        let count = products.nrows();
        let mean_square = (0..count).map(|i| products[(i, i)]).sum::<f64>() / count as f64;
        let floors: Vec<f64> = (0..count).map(|i| 1e-12 * products[(i, i)].max(mean_square)).collect();
        let (directions, _) = split_by_rank(products.as_ref(), &floors)?;
        let coordinates = matmul(directions.transpose(), products.as_ref());
        let cell = |row: usize, column: usize| match column.checked_sub(dominant.len()) {
            None => columns.transposed().get(dominant[column], row),
            Some(column) => coordinates[(column, row)],
        };
        rest.dense = Panel::from_fn(count, dominant.len() + directions.ncols(), cell);
        Ok(Self { kernel, directions })
    }

    /// The rotated rows, with their targets, weights and folds.
    pub fn rows(&self) -> Memory<'_> {
        self.kernel.rest.as_memory()
    }

    /// The model of the original features that predicts as this model of the rotated ones does.
    pub fn restore(&self, linear: &Linear) -> Linear {
        let kept = self.kernel.dominant.len();
        let rotated = Mat::from_fn(self.directions.ncols(), linear.output_count(), |i, output| {
            linear.output_coefficients(output)[kept + i]
        });
        let shares = matmul(self.directions.as_ref(), rotated.as_ref());
        self.kernel.combine(&Panel::from_fn(shares.nrows(), shares.ncols(), |i, j| shares[(i, j)]), linear)
    }
}
