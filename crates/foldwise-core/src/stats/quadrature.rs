//! Gauss-Legendre quadrature.

use std::f64::consts::PI;

/// One point of a quadrature rule.
#[derive(Clone, Copy, Debug)]
pub struct QuadraturePoint {
    /// Where the integrand is evaluated.
    pub position: f64,
    /// The coefficient of that value.
    pub weight: f64,
}

/// The rule on `[0, 1]` that is exact up to degree `2 * count - 1`, by Newton's method on the Legendre polynomial.
pub fn compute_gauss_legendre_rule(count: usize) -> Vec<QuadraturePoint> {
    let compute_point = |index: usize| {
        let mut root = (PI * (index as f64 + 0.75) / (count as f64 + 0.5)).cos();
        let mut derivative = 1.0;
        for _ in 0..6 {
            let (mut lower, mut value) = (1.0, root);
            for degree in (2..=count).map(|degree| degree as f64) {
                (lower, value) = (value, ((2.0 * degree - 1.0) * root * value - (degree - 1.0) * lower) / degree);
            }
            derivative = count as f64 * (lower - root * value) / (1.0 - root * root);
            root -= value / derivative;
        }
        QuadraturePoint { position: root.midpoint(1.0), weight: 1.0 / ((1.0 - root * root) * derivative * derivative) }
    };
    (0..count).map(compute_point).collect()
}
