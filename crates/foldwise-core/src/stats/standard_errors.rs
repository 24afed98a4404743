//! Standard errors from a Hessian that may be singular.

use faer::{Mat, MatRef};

use crate::Result;
use crate::linalg::{matmul, split_by_rank};

/// The pseudo-inverse of a summed loss's Hessian, as `factor * factor'`.
pub struct Covariance {
    pub(crate) factor: Mat<f64>,
    /// The Hessian's null space, each column scaled to be comparable with a column of `factor`.
    null_space: Mat<f64>,
}

impl Covariance {
    /// Factors a symmetric positive semidefinite `hessian`.
    pub fn from_hessian(hessian: MatRef<'_, f64>) -> Result<Self> {
        let diagonal: Vec<f64> = hessian.diagonal().column_vector().iter().copied().collect();
        let thresholds: Vec<f64> = diagonal.iter().map(|value| 1e-12 * value).collect();
        let (factor, mut null_space) = split_by_rank(hessian, &thresholds)?;
        for column in 0..null_space.ncols() {
            let direction = null_space.col_as_slice_mut(column);
            let norm: f64 = direction.iter().zip(&diagonal).map(|(value, square)| value.abs() * square.sqrt()).sum();
            for value in direction {
                *value /= norm.max(1e-150);
            }
        }
        Ok(Self { factor, null_space })
    }

    /// The rank of the Hessian.
    pub fn rank(&self) -> usize {
        self.factor.ncols()
    }

    /// The pseudo-inverse times each of `combinations`, given as (term index, multiplier), as one column each.
    pub fn multiply_combinations(&self, combinations: &[Vec<(usize, f64)>]) -> Mat<f64> {
        let projections = Mat::from_fn(self.rank(), combinations.len(), |column, index| {
            combinations[index].iter().map(|&(term, multiplier)| multiplier * self.factor[(term, column)]).sum::<f64>()
        });
        matmul(self.factor.as_ref(), projections.as_ref())
    }

    /// The standard error of a linear combination, given as (term index, multiplier), or `None` if it is not
    /// estimable.
    pub fn compute_standard_error(&self, combination: &[(usize, f64)]) -> Option<f64> {
        let project = |matrix: &Mat<f64>, column| {
            combination.iter().map(|&(term, multiplier)| multiplier * matrix[(term, column)]).sum::<f64>()
        };
        let variance: f64 = (0..self.factor.ncols()).map(|column| project(&self.factor, column).powi(2)).sum();
        let standard_error = variance.sqrt();
        let is_orthogonal = |column| project(&self.null_space, column).abs() <= 1e-8 * standard_error;
        (0..self.null_space.ncols()).all(is_orthogonal).then_some(standard_error)
    }
}

/// A term of the unshifted features, as a linear combination of the terms of the features less `origin`. Term 0 is
/// the intercept.
pub(crate) fn express_unshifted(term: usize, origin: &[f64]) -> Vec<(usize, f64)> {
    let mut combination = vec![(term, 1.0)];
    if term == 0 {
        combination.extend((1..).zip(origin).map(|(term, shift)| (term, -shift)));
    }
    combination
}
