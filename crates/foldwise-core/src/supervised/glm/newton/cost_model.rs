//! The cost of each form of Hessian, and the choice between them.

use crate::rows::Shape;
use crate::supervised::glm::HessianForm;

/// The most values that one problem's Hessian may hold, or all of a batch's if each problem has its own.
const MAX_HESSIAN_VALUES: f64 = 6e7;
/// The most terms for which an L1 penalty uses proximal Newton steps on the full Hessian.
const MAX_PROXIMAL_NEWTON_TERMS: f64 = 1500.0;
/// About a millisecond.
const NEGLIGIBLE_CYCLES: f64 = 4e6;
/// The gradient evaluations that the first Hessian may cost.
const INITIAL_BUDGET: f64 = 200.0;
/// The same for the full Hessian of several outputs, for which the block-diagonal one is a good substitute.
const INITIAL_CROSS_BLOCK_BUDGET: f64 = 30.0;

/// Rough counts of processor cycles for one problem.
#[derive(Clone, Copy)]
pub(super) struct CostModel {
    gradient_cycles: f64,
    full_cycles: f64,
    block_diagonal_cycles: f64,
    output_count: f64,
    term_count: f64,
    has_l1_penalty: bool,
}

impl CostModel {
    pub fn new(shape: Shape, output_count: usize, has_l1_penalty: bool) -> Self {
        let Shape { dense_count: dense, stored_per_row: stored, .. } = shape;
        let row_count = shape.row_count as f64;
        let output_count = output_count as f64;
        let term_count = 1.0 + shape.feature_count() as f64;
        let block_cycles = row_count * (20 + dense + dense * (dense + 8 * stored) / 24 + stored * (8 + stored)) as f64;
        let count_cholesky_cycles = |size: f64| size * size * (10.0 + size / 60.0);
        let pair_count = (output_count * (output_count - 1.0) / 2.0).max(1.0);
        Self {
            gradient_cycles: row_count * output_count * (8.0 + 0.4 * dense as f64 + 2.0 * stored as f64)
                + 60.0 * output_count * term_count,
            full_cycles: pair_count * block_cycles + count_cholesky_cycles(output_count * term_count),
            block_diagonal_cycles: output_count * (block_cycles + count_cholesky_cycles(term_count)),
            output_count,
            term_count,
            has_l1_penalty,
        }
    }

    /// The number of values in one problem's Hessian.
    pub fn count_values(&self, form: HessianForm) -> f64 {
        match form {
            HessianForm::Full => (self.output_count * self.term_count).powi(2),
            HessianForm::BlockDiagonal => self.output_count * self.term_count.powi(2),
            HessianForm::Diagonal => self.output_count * self.term_count,
        }
    }

    /// Whether `problem_count` problems can each keep their own Hessian.
    pub fn fits_in_memory(&self, form: HessianForm, problem_count: usize) -> bool {
        problem_count as f64 * self.count_values(form) <= MAX_HESSIAN_VALUES
    }

    /// Whether a full Hessian for each of `problem_count` problems takes negligible time.
    pub fn is_full_hessian_cheap(&self, problem_count: usize) -> bool {
        problem_count as f64 * self.full_cycles <= NEGLIGIBLE_CYCLES
    }

    /// The cost of one Hessian, in iterations.
    pub fn estimate_refresh_cost(&self, form: HessianForm) -> f64 {
        let iteration_cycles = self.gradient_cycles + self.count_values(form);
        match form {
            HessianForm::Full => self.full_cycles / iteration_cycles,
            HessianForm::BlockDiagonal => self.block_diagonal_cycles / iteration_cycles,
            HessianForm::Diagonal => 20.0,
        }
    }

    /// The form to use after `pass_count` passes. Slow convergence raises the budget.
    pub fn choose_form(&self, pass_count: usize) -> HessianForm {
        let is_affordable = |form: HessianForm, cycles: f64, initial_budget: f64| {
            self.fits_in_memory(form, 1) && cycles / self.gradient_cycles <= initial_budget + 3.0 * pass_count as f64
        };
        let has_substitute = self.output_count > 1.0 && !self.has_l1_penalty;
        let full_budget = if has_substitute { INITIAL_CROSS_BLOCK_BUDGET } else { INITIAL_BUDGET };
        if self.has_l1_penalty && self.output_count * self.term_count > MAX_PROXIMAL_NEWTON_TERMS {
            HessianForm::Diagonal
        } else if is_affordable(HessianForm::Full, self.full_cycles, full_budget) {
            HessianForm::Full
        } else if !self.has_l1_penalty
            && is_affordable(HessianForm::BlockDiagonal, self.block_diagonal_cycles, INITIAL_BUDGET)
        {
            HessianForm::BlockDiagonal
        } else {
            HessianForm::Diagonal
        }
    }
}
