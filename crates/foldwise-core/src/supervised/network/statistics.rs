//! The statistics of one feature or target, from which its scaling follows.

/// Without standardizing, values are centred if their mean exceeds this multiple of both 1 and their deviation.
const MAX_OFFSET_RATIO: f64 = 100.0;

/// The mean and the standard deviation of finite weighted values. Both are 0 for no values.
pub(super) struct Moments {
    pub mean: f64,
    pub deviation: f64,
}

/// Finite values with their weights.
#[derive(Default)]
pub(super) struct WeightedValues {
    pub values: Vec<f64>,
    pub weights: Vec<f64>,
}

impl WeightedValues {
    /// The finite values of `rows`. `weights` is indexed by row, or empty for weights of 1.
    pub fn collect(weights: &[f64], rows: &[u32], get_value: impl Fn(usize) -> f64) -> Self {
        let cells =
            rows.iter().map(|&row| (get_value(row as usize), weights.get(row as usize).copied().unwrap_or(1.0)));
        let (values, weights) = cells.filter(|(value, _)| value.is_finite()).unzip();
        Self { values, weights }
    }

    pub fn compute_moments(&self) -> Moments {
        let Some(&origin) = self.values.first() else { return Moments { mean: 0.0, deviation: 0.0 } };
        let total_weight: f64 = self.weights.iter().sum();
        let average = |function: &dyn Fn(f64) -> f64| -> f64 {
            self.values.iter().zip(&self.weights).map(|(&value, weight)| weight / total_weight * function(value)).sum()
        };
        let mean = origin + average(&|value| value - origin);
        // Dividing by the mean absolute deviation keeps the squares in range.
        let unit = average(&|value| (value - mean).abs()).max(f64::MIN_POSITIVE);
        Moments { mean, deviation: unit * average(&|value| ((value - mean) / unit).powi(2)).sqrt() }
    }

    /// The mean if it is too large for `f32`, and otherwise 0.
    pub fn detect_offset(&self) -> f64 {
        let Moments { mean, deviation } = self.compute_moments();
        if mean.abs() > MAX_OFFSET_RATIO * deviation.max(1.0) { mean } else { 0.0 }
    }

    pub fn has_over_two_distinct_values(&self) -> bool {
        let mut others = self.values.iter().filter(|&&value| value != self.values[0]);
        others.next().is_some_and(|second| others.any(|value| value != second))
    }
}
