//! Least squares and ridge regression.

mod conjugate;
mod design;
mod moment_ridge;
mod normal;
mod residuals;
mod ridge_fits;
mod ridge_path;
mod row_space;
mod whitener;

use faer::{Mat, MatRef};

pub(super) use design::Design;
pub use moment_ridge::fit_ridge_from_moments;
pub(crate) use moment_ridge::solve_pooled_ridge;
pub use normal::NormalProducts;
pub use residuals::Residuals;
pub use ridge_fits::RidgeFits;
pub use ridge_path::{LeftOutErrors, RidgePath};
use row_space::Kernel;
pub(super) use row_space::RowSpace;
pub(super) use whitener::Whitener;

use super::Linear;
use crate::kernels::{add_scaled, dot};
use crate::learner::{define_setters, implement_fit, implement_predict};
use crate::linalg::{Cholesky, matmul};
use crate::rows::{CrossProducts, Memory, Moments, Rows};
use crate::{Error, Limits, Result, Stop};

/// Columns that inflate each other's variances by more than this cost the normal equations too many digits.
const MOST_INFLATION: f64 = 1e3;

/// Minimises the weighted sum of squared errors plus `ridge` times the sum of the squared coefficients, for each
/// target. Redundant columns get the coefficients of least norm. The intercept is not penalised.
///
/// One pass is enough unless it would lose digits; then further passes win them back.
///
/// ```
/// use foldwise_core::rows::{Matrix, Memory};
/// use foldwise_core::supervised::LeastSquares;
///
/// let rows = Memory::new(Matrix::row_major(&[1.0, 2.0, 3.0], 3, 1)).with_targets(&[3.0, 5.0, 7.0])?;
/// let model = LeastSquares::default().fit(&rows)?;
/// assert!((model.linear().coefficients[0] - 2.0).abs() < 1e-14);
/// # Ok::<(), foldwise_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LeastSquares {
    /// Whether to fit an intercept. The default is true.
    pub intercept: bool,
    /// Finite and at least 0, which is the default.
    pub ridge: f64,
    /// The features' relative rounding error, by default that of `f64`. A column is redundant if the others explain
    /// it to within this.
    pub precision: f64,
    /// For conjugate gradients, which run on many sparse columns and on rows too wide to factor.
    pub limits: Limits,
}

define_setters!(LeastSquares {
    with_intercept(intercept: bool),
    with_ridge(ridge: f64),
    with_precision(precision: f64),
    with_limits(limits: Limits),
});
implement_fit!(LeastSquares, impl Rows => LeastSquaresModel);

impl Default for LeastSquares {
    fn default() -> Self {
        Self {
            intercept: true,
            ridge: 0.0,
            precision: f64::EPSILON,
            limits: Limits { max_iterations: 10_000, tolerance: 1e-20 },
        }
    }
}

/// A fitted [`LeastSquares`].
#[derive(Clone, Debug)]
pub struct LeastSquaresModel {
    linear: Linear,
    basis: Option<Mat<f64>>,
    stop: Stop,
}

implement_predict!(LeastSquaresModel.linear => f64);

impl LeastSquaresModel {
    /// The coefficients and intercepts.
    pub fn linear(&self) -> &Linear {
        &self.linear
    }

    /// A matrix with a column for each independent feature, whose singular values are the reciprocals of the
    /// (centred, weighted) features'. A ridge or conjugate gradients give none.
    pub fn inverse_factor(&self) -> Option<MatRef<'_, f64>> {
        self.basis.as_ref().map(Mat::as_ref)
    }

    /// Why the fit ended. Only conjugate gradients can end early.
    pub fn stop(&self) -> Stop {
        self.stop
    }
}

impl LeastSquares {
    /// Fits every target of `rows`.
    pub fn fit(&self, rows: &impl Rows) -> Result<LeastSquaresModel> {
        self.iterate(rows, rows.shape().feature_count())?.map_or_else(|| self.factor(rows), Ok)
    }

    /// As [`Self::fit`], and much faster where there are more columns than rows.
    pub fn fit_in_memory(&self, rows: &Memory<'_>) -> Result<LeastSquaresModel> {
        if !RowSpace::repays(rows.shape()) {
            return self.fit(rows);
        }
        if let Some(model) = self.iterate(rows, rows.shape().row_count)? {
            return Ok(model);
        }
        let kernel = Kernel::of(rows, self.intercept)?;
        if kernel.keeps_digits(self.ridge) {
            let linear = kernel.linear(&kernel.ridge(self.ridge, self.intercept, false));
            return Ok(LeastSquaresModel { linear, basis: None, stop: Stop::Converged { steps: 1 } });
        }
        let space = RowSpace::new(kernel)?;
        let model = self.factor(&space.rows())?;
        Ok(LeastSquaresModel { linear: space.restore(&model.linear), ..model })
    }

    /// Gives redundant columns the coefficients of least norm, and changes no output on these rows.
    pub(super) fn reduce_to_minimum_norm<'a>(
        &self,
        rows: &impl Rows,
        models: impl Iterator<Item = &'a mut Linear>,
    ) -> Result<()> {
        // Columns that are independent on a sample are so on all the rows.
        let width = rows.shape().feature_count();
        let sample = rows.sample(256 + 4 * width)?;
        let (sample, moments) = (sample.as_memory(), Moments::from_rows(&sample.as_memory())?);
        if Whitener::from_design(&Design { settings: *self, rows: &sample, moments: &moments, folds: None })?
            .basis
            .ncols()
            == width
        {
            return Ok(());
        }
        let design = Design { settings: *self, rows, moments: &Moments::from_rows(rows)?, folds: None };
        let (whitener, centres) = (Whitener::from_design(&design)?, design.centres());
        let variances = whitener.variances();
        for Linear { coefficients, intercepts } in models {
            for (coefficients, intercept) in coefficients.chunks_exact_mut(width).zip(intercepts) {
                let before = coefficients.to_vec();
                for direction in (0..whitener.null.ncols()).map(|column| whitener.null.col_as_slice(column)) {
                    add_scaled(coefficients, -dot(direction, coefficients), direction);
                }
                for (i, value) in coefficients.iter_mut().enumerate() {
                    *value = if variances[i] > 0.0 { *value } else { 0.0 };
                    *intercept += centres[i] * (before[i] - *value);
                }
            }
        }
        Ok(())
    }

    /// The fit by conjugate gradients, if a matrix of this size is too large to factor or they finish in half the
    /// time that factoring it would take. Costs are rough nanoseconds.
    fn iterate(&self, rows: &impl Rows, size: usize) -> Result<Option<LeastSquaresModel>> {
        check_ridge(self.ridge)?;
        let shape = rows.shape();
        Error::unless(shape.target_count > 0 || shape.row_count == 0, "the number of targets", "at least 1", 0)?;
        shape.validate_offsets(shape.target_count)?;
        let (mut settings, factorable) = (*self, size <= CrossProducts::MAX_FEATURES);
        if factorable {
            let pass = 2 * shape.row_count * (shape.cells_per_row() + 5) + 10 * shape.feature_count();
            let affordable = size * size * (15 + size / 30) / (2 * pass).max(1);
            if shape.sparse_count == 0 || size < 500 || affordable < 25 {
                return Ok(None);
            }
            settings.limits.max_iterations = settings.limits.max_iterations.min(affordable as u32);
        }
        let (linear, stop) = conjugate::solve(&settings, rows)?;
        Ok((stop.converged() || !factorable).then_some(LeastSquaresModel { linear, basis: None, stop }))
    }

    fn factor(&self, rows: &impl Rows) -> Result<LeastSquaresModel> {
        let moments = Moments::from_rows(rows)?;
        let design = Design { settings: *self, rows, moments: &moments, folds: None };
        let stop = Stop::Converged { steps: 1 };
        // No feature's variance exceeds `1 / ridge`, so a ridge this strong needs no search for dependent columns.
        if self.ridge > 0.0
            && (0..moments.feature_count()).all(|i| design.rounded_square(i) <= MOST_INFLATION * self.ridge)
        {
            let factor = Cholesky::without_jitter(design.gram()?);
            let inverse = |mut products: Mat<f64>| {
                (0..products.ncols()).for_each(|target| factor.solve(products.col_as_slice_mut(target)));
                products
            };
            return Ok(LeastSquaresModel { linear: design.solve(&inverse, false)?, basis: None, stop });
        }
        let whitener = Whitener::from_design(&design)?;
        let inverse = |products: Mat<f64>| {
            matmul(whitener.basis.as_ref(), matmul(whitener.basis.transpose(), products.as_ref()).as_ref())
        };
        let inflated = |(feature, variance): (usize, f64)| variance * design.rounded_square(feature) > MOST_INFLATION;
        let linear = design.solve(&inverse, whitener.variances().into_iter().enumerate().any(inflated))?;
        Ok(LeastSquaresModel { linear, basis: (self.ridge == 0.0).then_some(whitener.basis), stop })
    }
}

fn check_ridge(ridge: f64) -> Result<()> {
    Error::unless(ridge.is_finite() && ridge >= 0.0, "alpha", "finite and at least 0", ridge)
}
