//! The fitted part of every linear model.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::kernels::{Panel, dot};
use crate::learner::implement_predict;
use crate::rows::{Affine, Matrix, Tile};

/// One or more outputs, each an intercept plus a weighted sum of the features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Linear {
    /// Each output's coefficients in turn.
    pub coefficients: Vec<f64>,
    /// Each output's intercept.
    pub intercepts: Vec<f64>,
}

implement_predict!(Linear => f64);

impl Linear {
    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        self.intercepts.len()
    }

    /// The number of features.
    pub fn feature_count(&self) -> usize {
        self.coefficients.len() / self.output_count().max(1)
    }

    /// Whether there are exactly this many outputs and features.
    pub fn has_shape(&self, outputs: usize, width: usize) -> bool {
        self.output_count() == outputs && self.coefficients.len() == outputs * width
    }

    /// One output's coefficients.
    pub fn output_coefficients(&self, output: usize) -> &[f64] {
        &self.coefficients[output * self.feature_count()..][..self.feature_count()]
    }

    /// This model with only the picked features.
    pub fn select_features(&self, features: &[usize]) -> Self {
        let picked = |output| features.iter().map(move |&feature| self.output_coefficients(output)[feature]);
        Self { coefficients: (0..self.output_count()).flat_map(picked).collect(), intercepts: self.intercepts.clone() }
    }

    /// The coefficients as a [`Tile`] with this origin multiplies them.
    #[doc(hidden)]
    pub fn to_panel(&self, origin: &[f64]) -> Panel {
        let shift_intercept = |(output, intercept)| intercept + dot(origin, self.output_coefficients(output));
        let intercepts: Vec<f64> = self.intercepts.iter().enumerate().map(shift_intercept).collect();
        Tile::build_coefficients(&intercepts, &self.coefficients, self.feature_count())
    }

    /// Each row's outputs in turn. Fails on NaN or infinity in `x`.
    pub fn predict(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        let mut outputs = vec![0.0; x.row_count() * self.output_count()];
        self.predict_into(x, &mut outputs).map(|()| outputs)
    }

    /// As [`Self::predict`], into the caller's memory.
    pub fn predict_into(&self, x: Matrix<'_>, outputs: &mut [f64]) -> Result<()> {
        self.affine(x)?.write(x, outputs)
    }

    pub(super) fn affine(&self, x: Matrix<'_>) -> Result<Affine<'_>> {
        x.check_feature_count(self.feature_count())?;
        Ok(Affine::new(x, &[], &self.intercepts, &self.coefficients))
    }
}
