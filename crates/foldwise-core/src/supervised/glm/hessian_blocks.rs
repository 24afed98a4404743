//! A block-diagonal Hessian that is computed once and reused.

use faer::{Mat, Scale};
use rayon::prelude::*;

use super::hessian_pass::{HessianForm, HessianPass};
use crate::linalg::Cholesky;
use crate::loss::Objective;
use crate::rows::Rows;
use crate::supervised::Linear;
use crate::{Result, pool};

/// The Hessian of the summed loss at one model, without the blocks between outputs.
#[derive(Clone, Debug)]
pub struct HessianBlocks {
    /// A matrix per output, over the intercept and the features less `origin`.
    pub matrices: Vec<Mat<f64>>,
    /// The sum of the rows' weights.
    pub total_weight: f64,
    /// The shift of each dense feature.
    pub origin: Vec<f64>,
}

impl HessianBlocks {
    /// Computes the Hessian at `linear` over the rows of `folds`, in one pass.
    pub fn compute(rows: &impl Rows, objective: Objective, linear: &Linear, folds: &[u16]) -> Result<Self> {
        let origin = rows.origin()?.dense;
        let pass = HessianPass::for_model(objective, HessianForm::BlockDiagonal, linear, &origin, folds);
        let (matrices, total_weight) = pass.run_single(rows)?;
        Ok(Self { matrices, total_weight, origin })
    }

    /// The fraction of the outputs that is free. A softmax's outputs are constrained to sum to 0, and the blocks
    /// understate the curvature within that constraint by this factor.
    fn free_fraction(&self) -> f64 {
        if self.matrices.len() > 1 { 1.0 - (self.matrices.len() as f64).recip() } else { 1.0 }
    }

    /// Factorises one of [`Self::matrices`] plus a ridge with one of `penalties` per feature.
    pub fn factorise(&self, matrix: &Mat<f64>, penalties: &[f64]) -> Cholesky {
        let mut penalised = matrix * Scale(self.free_fraction().recip());
        for (term, penalty) in (1..).zip(penalties) {
            penalised[(term, term)] += penalty;
        }
        Cholesky::new(penalised)
    }

    /// The effective degrees of freedom, from 0 to 1, of each coefficient of one output. `factor` comes from
    /// [`Self::factorise`] with the same `penalties`.
    pub fn compute_edf_per_coefficient(&self, factor: &Cholesky, penalties: &[f64]) -> Vec<f64> {
        let compute_edf = |(&variance, penalty): (&f64, &f64)| {
            if variance > 0.0 { self.free_fraction() * (1.0 - variance * penalty).max(0.0) } else { 0.0 }
        };
        factor.compute_inverse_diagonal()[1..].iter().zip(penalties).map(compute_edf).collect()
    }

    /// The model's effective degrees of freedom under `penalties`, intercepts included.
    pub fn compute_edf(&self, penalties: &[f64]) -> f64 {
        let per_output = self.matrices.par_iter().map(|matrix| {
            self.compute_edf_per_coefficient(&self.factorise(matrix, penalties), penalties).iter().sum::<f64>()
        });
        let intercept_count = (self.matrices.len() - 1).max(1);
        intercept_count as f64 + pool::install(|| per_output.collect::<Vec<_>>()).iter().sum::<f64>()
    }
}
