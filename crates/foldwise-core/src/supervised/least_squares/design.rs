//! The normal equations of some rows, and their solution with iterative refinement.

use faer::Mat;

use super::{LeastSquares, Residuals};
use crate::kernels::{add_scaled, dot};
use crate::rows::{Moments, Rows};
use crate::supervised::Linear;
use crate::{Error, Result};

const MAX_REFINEMENTS: u32 = 4;

/// Multiplies by the inverse of the cross-products plus the ridge.
type Inverse<'a> = &'a dyn Fn(Mat<f64>) -> Mat<f64>;

/// Rows, some of their folds (`None` for all), and those folds' moments.
pub(in crate::supervised) struct Design<'a, R> {
    pub settings: LeastSquares,
    pub rows: &'a R,
    pub moments: &'a Moments,
    pub folds: Option<&'a [u16]>,
}

impl<R: Rows> Design<'_, R> {
    /// What a column is measured from: its mean, or zero without an intercept.
    pub fn centre(&self, column: usize) -> f64 {
        if self.settings.intercept { self.moments.mean(column) } else { 0.0 }
    }

    pub fn centres(&self) -> Vec<f64> {
        (0..self.moments.feature_count()).map(|feature| self.centre(feature)).collect()
    }

    /// Each feature's product with each target.
    pub fn target_products(&self) -> Mat<f64> {
        let (width, centred) = (self.moments.feature_count(), self.settings.intercept);
        Mat::from_fn(width, self.moments.target_count(), |i, target| {
            self.moments.cross_product(i, width + target, centred)
        })
    }

    /// The sum of squares that a feature's cross-products were rounded against.
    pub fn rounded_square(&self, feature: usize) -> f64 {
        self.moments
            .cross_product(feature, feature, self.settings.intercept)
            .max(self.moments.shifted_sum_of_squares(feature))
    }

    /// The features' cross-products plus the ridge.
    pub fn gram(&self) -> Result<Mat<f64>> {
        if self.moments.row_count() == 0 {
            return Err(Error::NoRows);
        }
        let mut gram = self.moments.compute_cross_products(self.moments.feature_count(), self.settings.intercept);
        (0..gram.nrows()).for_each(|i| gram[(i, i)] += self.settings.ridge);
        Ok(gram)
    }

    /// Solves the normal equations, and refines the answer on exact residuals if that lost digits.
    pub(super) fn solve(&self, inverse: Inverse<'_>, nearly_dependent: bool) -> Result<Linear> {
        let means = (0..self.moments.target_count()).map(|target| self.centre(self.moments.feature_count() + target));
        let mut linear = self.step(inverse, self.target_products(), means.collect());
        if !nearly_dependent && !self.intercept_cancels(&linear) {
            return Ok(linear);
        }
        for _ in 0..MAX_REFINEMENTS {
            let sums = Residuals::of(self.rows, &linear)?;
            let slopes = sums.centred_products(&self.centres());
            let slopes = Mat::from_fn(linear.feature_count(), linear.output_count(), |feature, target| {
                slopes[(feature, target)] - self.settings.ridge * linear.output_coefficients(target)[feature]
            });
            let means =
                sums.totals().map(|total| total / self.moments.total_weight() * f64::from(self.settings.intercept));
            let step = self.step(inverse, slopes, means.collect());
            add_scaled(&mut linear.coefficients, 1.0, &step.coefficients);
            add_scaled(&mut linear.intercepts, 1.0, &step.intercepts);
            // Each step wins back at least six digits.
            if step.coefficients.iter().zip(&linear.coefficients).all(|(step, value)| step.abs() <= 1e-9 * value.abs())
            {
                break;
            }
        }
        Ok(linear)
    }

    /// The fit of targets that have these products with the centred features, and these means.
    fn step(&self, inverse: Inverse<'_>, products: Mat<f64>, mut intercepts: Vec<f64>) -> Linear {
        let solved = inverse(products);
        let (centres, mut coefficients) = (self.centres(), Vec::new());
        for (target, intercept) in intercepts.iter_mut().enumerate() {
            *intercept -= dot(&centres, solved.col_as_slice(target));
            coefficients.extend_from_slice(solved.col_as_slice(target));
        }
        Linear { coefficients, intercepts }
    }

    /// Whether an intercept is the small difference of large numbers.
    fn intercept_cancels(&self, linear: &Linear) -> bool {
        let cancels = |target: usize| {
            let (coefficients, intercept) = (linear.output_coefficients(target), linear.intercepts[target]);
            let terms: f64 = self.centres().iter().zip(coefficients).map(|(mean, value)| (mean * value).abs()).sum();
            let error =
                self.moments.compute_squared_error(target, coefficients, intercept) / self.moments.total_weight();
            terms > 100.0 * (intercept.abs() + error.sqrt())
        };
        (0..linear.output_count()).any(cancels)
    }
}
