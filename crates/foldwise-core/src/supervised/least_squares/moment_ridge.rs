//! Ridge regression solved from moments alone.

use faer::Mat;

use crate::kernels::dot;
use crate::linalg::Cholesky;
use crate::rows::Moments;
use crate::supervised::Linear;
use crate::{Result, pool};

/// The fit of the first target that minimises the weighted sum of squared errors plus
/// `sum(penalties[j] * coefficients[j]^2)`. The intercept is not penalised.
///
/// It reads no rows, so unlike [`LeastSquares`](super::LeastSquares) it cannot recover the digits that nearly
/// collinear features lose under a weak penalty. Panics unless there is one penalty per feature.
pub fn fit_ridge_from_moments(moments: &Moments, penalties: &[f64]) -> Result<Linear> {
    pool::checkpoint()?;
    let coefficients = solve_pooled_ridge(std::slice::from_ref(moments), penalties, &vec![0.0; penalties.len()]);
    let intercept = moments.mean(moments.feature_count()) - dot(&coefficients, moments.means());
    Ok(Linear { coefficients, intercepts: vec![intercept] })
}

/// The coefficients that `groups` share, each group having its own intercept, shrunk towards `prior_means`.
pub(crate) fn solve_pooled_ridge(groups: &[Moments], penalties: &[f64], prior_means: &[f64]) -> Vec<f64> {
    let feature_count = penalties.len();
    let mut gram = Mat::<f64>::zeros(feature_count, feature_count);
    let mut coefficients: Vec<f64> = penalties.iter().zip(prior_means).map(|(penalty, mean)| penalty * mean).collect();
    for moments in groups {
        assert_eq!(moments.feature_count(), feature_count, "penalties must have one value per feature");
        gram += moments.scatter().submatrix(0, 0, feature_count, feature_count);
        for (sum, product) in coefficients.iter_mut().zip(moments.scatter().col(feature_count).iter()) {
            *sum += product;
        }
    }
    for (feature, penalty) in penalties.iter().enumerate() {
        gram[(feature, feature)] += penalty;
    }
    Cholesky::new(gram).solve(&mut coefficients);
    coefficients
}
