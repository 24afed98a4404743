//! How closeness in the map falls with distance.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Two places at distance `d` have the closeness `1 / (1 + scale * d^(2 * power))`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    /// umap-learn's `a`, above 0.
    pub scale: f64,
    /// umap-learn's `b`, above 0.
    pub power: f64,
}

impl Default for Curve {
    fn default() -> Self {
        Self::nearest_to(0.1, 1.0).expect("the default distances are valid")
    }
}

impl Curve {
    /// The least-squares fit to a closeness of 1 up to `min_distance` that then decays over `spread`.
    pub fn nearest_to(min_distance: f64, spread: f64) -> Result<Self> {
        Error::unless(spread > 0.0 && spread.is_finite(), "spread", "finite and above 0", spread)?;
        Error::unless((0.0..=spread).contains(&min_distance), "min_dist", "from 0 to spread", min_distance)?;
        // Gauss-Newton on the logarithm of the scale and on the power, with distances in spreads.
        let (mut log_scale, mut power) = (0.0, 1.0);
        for _ in 0..50 {
            let (mut curvature, mut gradient) = ([0.0; 3], [0.0; 2]);
            for distance in (1..300).map(|point| 3.0 * f64::from(point) / 299.0) {
                let log_square = 2.0 * distance.ln();
                let closeness = 1.0 / (1.0 + f64::exp(log_scale + power * log_square));
                let error = (min_distance / spread - distance).exp().min(1.0) - closeness;
                let slope = -closeness * (1.0 - closeness);
                (0..3).for_each(|order| curvature[order] += slope * slope * log_square.powi(order as i32));
                (0..2).for_each(|order| gradient[order] += slope * error * log_square.powi(order as i32));
            }
            let determinant = curvature[0] * curvature[2] - curvature[1] * curvature[1];
            log_scale += (curvature[2] * gradient[0] - curvature[1] * gradient[1]) / determinant;
            power += (curvature[0] * gradient[1] - curvature[1] * gradient[0]) / determinant;
        }
        Ok(Self { scale: log_scale.exp() / spread.powf(2.0 * power), power })
    }

    pub(super) fn check(self) -> Result<()> {
        Error::unless((1e-12..=1e12).contains(&self.scale), "a", "from 1e-12 to 1e12", self.scale)?;
        Error::unless(self.power > 0.0 && self.power <= 10.0, "b", "above 0 and at most 10", self.power)
    }
}
