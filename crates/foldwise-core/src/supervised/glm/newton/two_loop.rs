//! The two-loop recursion of L-BFGS.

use super::preconditioner::{DIAGONAL_DAMPING, Preconditioner};
use crate::kernels::{add_scaled, dot};
use crate::supervised::glm::HessianForm;

/// A step, and the change of the gradient over it.
pub(super) struct CorrectionPair {
    pub step: Vec<f64>,
    pub gradient_change: Vec<f64>,
    inner_product: f64,
}

impl CorrectionPair {
    /// `None` unless the pair satisfies the curvature condition.
    pub fn new(step: Vec<f64>, gradient_change: Vec<f64>) -> Option<Self> {
        let inner_product = dot(&step, &gradient_change);
        (inner_product > 0.0).then_some(Self { step, gradient_change, inner_product })
    }
}

/// The L-BFGS direction, with `preconditioner` as the initial inverse Hessian. `history` is newest first.
pub(super) fn compute_lbfgs_direction(
    gradient: &[f64],
    history: &[CorrectionPair],
    preconditioner: &Preconditioner,
) -> Vec<f64> {
    let mut direction: Vec<f64> = gradient.iter().map(|derivative| -derivative).collect();
    let mut multipliers = Vec::with_capacity(history.len());
    for pair in history {
        let multiplier = dot(&pair.step, &direction) / pair.inner_product;
        add_scaled(&mut direction, -multiplier, &pair.gradient_change);
        multipliers.push(multiplier);
    }
    preconditioner.solve(&mut direction);
    // Only the full Hessian gives steps of the right length.
    let scale = match (preconditioner.form, history.first()) {
        (HessianForm::Full, _) | (HessianForm::BlockDiagonal, None) => 1.0,
        (HessianForm::Diagonal, None) => DIAGONAL_DAMPING,
        (_, Some(newest)) => {
            let mut preconditioned = newest.gradient_change.clone();
            preconditioner.solve(&mut preconditioned);
            newest.inner_product / dot(&preconditioned, &newest.gradient_change)
        }
    };
    for value in &mut direction {
        *value *= scale;
    }
    for (pair, multiplier) in history.iter().zip(multipliers).rev() {
        let correction = multiplier - dot(&pair.gradient_change, &direction) / pair.inner_product;
        add_scaled(&mut direction, correction, &pair.step);
    }
    direction
}
