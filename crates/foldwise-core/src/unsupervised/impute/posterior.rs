//! Draws from the posterior predictive distribution of a row's missing cells.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::ImputerModel;
use super::conditional::{Conditioner, Gaps};
use crate::kernels::{add_scaled, dot};
use crate::random::Generator;

/// The limit on a standardised feature's error variance, which too few observed cells would leave unbounded.
const MAX_VARIANCE: f64 = 2.0;

/// The conditional covariance of missing cells includes the ridge, which is not noise, and excludes the uncertainty
/// of the regressions' coefficients. The default corrects neither.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PosteriorCorrection {
    /// The term on the diagonal of [`ImputerModel::covariance`].
    pub ridge: f64,
    /// For each feature, the summed weight of the training rows in which it was present.
    pub observed_weights: Vec<f64>,
    /// The summed weight of all training rows.
    pub total_weight: f64,
}

pub(super) struct PosteriorSampler {
    ridge: f64,
    /// For each feature, the factor that gives its draws the variance of its regression's error on new rows, as
    /// generalised cross-validation (GCV) estimates it.
    deviation_factors: Vec<f64>,
}

impl PosteriorSampler {
    pub fn new(model: &ImputerModel, conditioner: &Conditioner) -> Self {
        let PosteriorCorrection { ridge, ref observed_weights, total_weight } = model.posterior_correction;
        let compute_edf = |feature: usize| match model.scales[feature] {
            0.0 => 0.0,
            _ => 1.0 - ridge * conditioner.precision.row(feature)[feature],
        };
        let features = 0..model.means.len();
        let total_edf: f64 = features.clone().map(compute_edf).sum();
        let compute_factor = |feature: usize| {
            let Some(observed_weight) = observed_weights.get(feature) else { return 1.0 };
            let precisions = conditioner.precision.row(feature);
            let precision = precisions[feature];
            // For a row that lacks only this feature.
            let conditional_variance = precision.recip() - ridge;
            let residual_variance = (precision - ridge * dot(precisions, precisions)) / (precision * precision);
            // The rows that lacked the feature contributed the conditional variance instead of a residual.
            let observed_fraction = observed_weight / total_weight;
            let training_error =
                (residual_variance - (1.0 - observed_fraction) * conditional_variance) / observed_fraction;
            // A feature's regression has an intercept, and no coefficient for the feature itself.
            let edf = 1.0 + total_edf - compute_edf(feature);
            let gcv_error = training_error / (1.0 - edf / observed_weight).max(0.0).powi(2);
            let factor = (gcv_error.max(residual_variance).min(MAX_VARIANCE) / conditional_variance).sqrt();
            if factor.is_finite() { factor } else { 1.0 }
        };
        Self { ridge, deviation_factors: features.map(compute_factor).collect() }
    }

    /// Adds a normal draw to the missing cells of the standardised row `values`.
    pub fn add_noise(&self, values: &mut [f64], gaps: &Gaps, generator: &mut Generator) {
        let count = gaps.columns.len();
        let mut covariance = gaps.covariance.clone();
        for variance in covariance.iter_mut().step_by(count + 1) {
            *variance -= self.ridge;
        }
        // A Cholesky factorisation by rows, each of which is applied to one standard normal draw.
        for pivot in 0..count {
            let (factored_rows, later_rows) = covariance.split_at_mut((pivot + 1) * count);
            let row = &factored_rows[pivot * count..];
            let draw: f64 = generator.sample(StandardNormal);
            if row[pivot] <= 0.0 {
                continue;
            }
            for (&column, covariance) in gaps.columns.iter().zip(row).skip(pivot) {
                values[column] += self.deviation_factors[column] * draw * covariance / row[pivot].sqrt();
            }
            for later_row in later_rows.chunks_exact_mut(count) {
                add_scaled(later_row, -later_row[pivot] / row[pivot], row);
            }
        }
    }
}
