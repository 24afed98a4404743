//! Confidence intervals and tests.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// The two-sided critical value of Student's t at the confidence `level`.
fn compute_t_quantile(degrees_of_freedom: f64, level: f64) -> f64 {
    const EXPANSION_THRESHOLD: f64 = 1e4;
    let probability = 0.5 + 0.5 * level;
    match StudentsT::new(0.0, 1.0, degrees_of_freedom) {
        Ok(student) if degrees_of_freedom < EXPANSION_THRESHOLD => student.inverse_cdf(probability),
        // The inverse converges slowly here, where two terms of the expansion about the normal give ten digits.
        _ => {
            let z = Normal::standard().inverse_cdf(probability);
            let reciprocal = degrees_of_freedom.max(EXPANSION_THRESHOLD).recip();
            let second_order = (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / 96.0;
            z + reciprocal * ((z.powi(3) + z) / 4.0 + reciprocal * second_order)
        }
    }
}

/// The multiple of a standard error that is half a 95% interval. Fewer degrees of freedom than 1 count as 1.
pub fn compute_critical_value(degrees_of_freedom: f64) -> f64 {
    compute_t_quantile(degrees_of_freedom.max(1.0), 0.95)
}

/// Confidence intervals and two-sided p-values for estimates with standard errors, by Student's t.
#[derive(Clone, Copy, Debug)]
pub struct WaldTest {
    distribution: StudentsT,
    critical_value: f64,
}

impl WaldTest {
    /// `None` unless `degrees_of_freedom` is positive. Infinity gives the normal distribution. `level` is the
    /// intervals' coverage, such as 0.95.
    pub fn new(degrees_of_freedom: f64, level: f64) -> Option<Self> {
        let degrees_of_freedom = if degrees_of_freedom > 1e7 { f64::INFINITY } else { degrees_of_freedom };
        let distribution = StudentsT::new(0.0, 1.0, degrees_of_freedom).ok()?;
        Some(Self { distribution, critical_value: compute_t_quantile(degrees_of_freedom, level) })
    }

    /// The lower and upper ends of the confidence interval.
    pub fn compute_interval(self, estimate: f64, standard_error: f64) -> (f64, f64) {
        let margin = self.critical_value * standard_error;
        (estimate - margin, estimate + margin)
    }

    /// The p-value for a true value of 0, or `None` if the test statistic is NaN.
    pub fn compute_p_value(self, estimate: f64, standard_error: f64) -> Option<f64> {
        let statistic = estimate.abs() / standard_error;
        (!statistic.is_nan()).then(|| 2.0 * self.distribution.sf(statistic))
    }
}

/// Wilson's 95% score interval for a `proportion` observed in `sample_size` independent trials.
pub fn compute_wilson_interval(proportion: f64, sample_size: f64) -> (f64, f64) {
    let relative_square = compute_critical_value(f64::INFINITY).powi(2) / sample_size;
    let centre = proportion + 0.5 * relative_square;
    let margin = (relative_square * proportion * (1.0 - proportion) + 0.25 * relative_square.powi(2)).sqrt();
    let normalise = |bound: f64| (bound / (1.0 + relative_square)).clamp(0.0, 1.0);
    (normalise(centre - margin).min(proportion), normalise(centre + margin).max(proportion))
}
