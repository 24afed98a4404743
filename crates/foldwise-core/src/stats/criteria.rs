//! Information criteria and generalised cross-validation. Lower is better for all of them.

/// A penalty on the log-likelihood for `k` effective parameters fitted to `n` rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InformationCriterion {
    /// Akaike's: `k` nats.
    Aic,
    /// Akaike's with the small-sample correction: `k n / (n - k - 1)` nats.
    CorrectedAic,
    /// Schwarz's Bayesian criterion: `k ln(n) / 2` nats.
    Bic,
    /// The Bayesian criterion times the small-sample factor `n / (n - k)`.
    CorrectedBic,
}

impl InformationCriterion {
    /// The penalty in nats. A corrected one is infinite where its denominator is not positive.
    pub fn compute_penalty(self, parameter_count: f64, row_count: f64) -> f64 {
        let residual_count = row_count - parameter_count;
        match self {
            Self::Aic => parameter_count,
            Self::CorrectedAic => parameter_count * row_count / (residual_count - 1.0).max(0.0),
            Self::Bic => 0.5 * row_count.ln() * parameter_count,
            Self::CorrectedBic => {
                Self::Bic.compute_penalty(parameter_count, row_count) * row_count / residual_count.max(0.0)
            }
        }
    }

    /// The criterion on its usual scale: twice the penalty less twice the log-likelihood.
    pub fn compute(self, log_likelihood: f64, parameter_count: f64, row_count: f64) -> f64 {
        2.0 * (self.compute_penalty(parameter_count, row_count) - log_likelihood)
    }
}

/// The generalised cross-validation estimate of the mean loss on new rows, from that on the training rows.
pub fn compute_gcv(mean_loss: f64, parameter_count: f64, row_count: f64) -> f64 {
    mean_loss / (1.0 - parameter_count / row_count).powi(2)
}
