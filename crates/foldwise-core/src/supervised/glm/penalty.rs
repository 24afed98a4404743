//! Quadratic penalties.

use faer::MatMut;

use crate::kernels::{add_scaled, dot};

/// The diagonal matrix `Q` of a penalty `w'Qw / 2` on each output's coefficients. The intercept is never penalised.
#[derive(Clone, Debug)]
pub struct QuadraticPenalty {
    /// A weight of at least 0 for each feature.
    pub diagonal: Vec<f64>,
}

impl QuadraticPenalty {
    /// Half the sum of the squares of `feature_count` coefficients.
    pub fn ridge(feature_count: usize) -> Self {
        Self::weighted(vec![1.0; feature_count])
    }

    /// Half a weighted sum of squares.
    pub fn weighted(diagonal: Vec<f64>) -> Self {
        Self { diagonal }
    }

    /// This penalty times `strength`.
    pub fn scaled(&self, strength: f64) -> Self {
        Self::weighted(self.diagonal.iter().map(|weight| strength * weight).collect())
    }

    /// Adds the gradient of `strength` times the penalty at `coefficients` to `gradient`, and returns its value.
    pub fn add_gradient(&self, strength: f64, coefficients: &[f64], gradient: &mut [f64]) -> f64 {
        let products: Vec<f64> = self.diagonal.iter().zip(coefficients).map(|(weight, value)| weight * value).collect();
        add_scaled(gradient, strength, &products);
        0.5 * strength * dot(&products, coefficients)
    }

    /// Adds `strength * Q` to a matrix over the features.
    pub fn add_to(&self, strength: f64, mut matrix: MatMut<'_, f64>) {
        for (feature, weight) in self.diagonal.iter().enumerate() {
            matrix[(feature, feature)] += strength * weight;
        }
    }
}
