//! Search directions under an L1 penalty.
//!
//! With the full Hessian, a step solves a lasso on the quadratic model (proximal Newton). Otherwise it is an L-BFGS
//! step on the free coefficients, projected onto the current orthant (OWL-QN).

use faer::Mat;

use super::preconditioner::Preconditioner;
use super::two_loop::{CorrectionPair, compute_lbfgs_direction};
use crate::Limits;
use crate::kernels::{add_scaled, dot};
use crate::supervised::lasso::{ActiveSet, Bowl, Shrinkage};

const SUBPROBLEM_LIMITS: Limits = Limits { max_iterations: 300, tolerance: 1e-10 };

pub(super) struct SearchDirection {
    pub direction: Vec<f64>,
    /// The first-order decrease of the objective over a step of size 1.
    pub predicted_decrease: f64,
}

pub(super) struct L1Stepper {
    shrinkage: Shrinkage,
    subproblem_solver: ActiveSet,
    /// Whether the last direction needs [`Self::project_onto_orthant`].
    is_orthant_wise: bool,
}

impl L1Stepper {
    pub fn new(l1_weights: Vec<f64>) -> Self {
        let shrinkage = Shrinkage { l2: vec![0.0; l1_weights.len()], l1: l1_weights, positive: false };
        Self { shrinkage, subproblem_solver: ActiveSet::default(), is_orthant_wise: false }
    }

    pub fn compute_penalty(&self, point: &[f64]) -> f64 {
        point.iter().zip(&self.shrinkage.l1).map(|(value, weight)| weight * value.abs()).sum()
    }

    /// Must be called when the Hessian changes.
    pub fn discard_factorisation(&mut self) {
        self.subproblem_solver = ActiveSet::default();
    }

    /// Zeroes each penalised value of `trial` whose sign differs from that in `point`.
    pub fn project_onto_orthant(&self, point: &[f64], trial: &mut [f64]) {
        if !self.is_orthant_wise {
            return;
        }
        for ((value, previous), &weight) in trial.iter_mut().zip(point).zip(&self.shrinkage.l1) {
            if weight > 0.0 && *value * previous < 0.0 {
                *value = 0.0;
            }
        }
    }

    /// The direction from `point`, where the objective is `value` and its smooth part has `gradient`.
    pub fn compute_direction(
        &mut self,
        point: &[f64],
        value: f64,
        gradient: &[f64],
        history: &[CorrectionPair],
        preconditioner: &Preconditioner,
    ) -> SearchDirection {
        self.is_orthant_wise = preconditioner.unfactorised_hessian().is_none();
        match preconditioner.unfactorised_hessian() {
            Some(hessian) => self.compute_proximal_direction(point, value, gradient, hessian),
            None => self.compute_orthant_direction(point, gradient, history, preconditioner),
        }
    }

    fn compute_proximal_direction(
        &mut self,
        point: &[f64],
        value: f64,
        gradient: &[f64],
        hessian: &Mat<f64>,
    ) -> SearchDirection {
        let mut linear: Vec<f64> = gradient.iter().map(|derivative| -derivative).collect();
        for (term, &coefficient) in point.iter().enumerate().filter(|(_, coefficient)| **coefficient != 0.0) {
            add_scaled(&mut linear, coefficient, hessian.col_as_slice(term));
        }
        let quadratic = Bowl { gram: hessian, linear: &linear, constant: value.abs() };
        let mut minimiser = point.to_vec();
        self.subproblem_solver.forget_slopes();
        // This fails only on cancellation. The NaN then stops this problem, and the next pass stops the others.
        let outcome = self.subproblem_solver.minimise(&quadratic, &self.shrinkage, &mut minimiser, SUBPROBLEM_LIMITS);
        let compute_decrease = |term: usize| {
            self.shrinkage.l1[term] * (point[term].abs() - minimiser[term].abs())
                + gradient[term] * (point[term] - minimiser[term])
        };
        let predicted_decrease = outcome.map_or(f64::NAN, |_| (0..point.len()).map(compute_decrease).sum());
        add_scaled(&mut minimiser, -1.0, point);
        SearchDirection { direction: minimiser, predicted_decrease }
    }

    fn compute_orthant_direction(
        &self,
        point: &[f64],
        gradient: &[f64],
        history: &[CorrectionPair],
        preconditioner: &Preconditioner,
    ) -> SearchDirection {
        let compute_subgradient = |((&value, &derivative), &weight): ((&f64, &f64), &f64)| match value {
            0.0 => derivative - derivative.clamp(-weight, weight),
            _ => derivative + weight.copysign(value),
        };
        let pseudo_gradient: Vec<f64> =
            point.iter().zip(gradient).zip(&self.shrinkage.l1).map(compute_subgradient).collect();
        let is_free = |(&value, &derivative): (&f64, &f64)| f64::from(value != 0.0 || derivative != 0.0);
        let free_mask: Vec<f64> = point.iter().zip(&pseudo_gradient).map(is_free).collect();
        let apply_mask = |values: &[f64]| values.iter().zip(&free_mask).map(|(value, mask)| value * mask).collect();
        let free_history: Vec<CorrectionPair> = history
            .iter()
            .filter_map(|pair| CorrectionPair::new(apply_mask(&pair.step), apply_mask(&pair.gradient_change)))
            .collect();
        let mut direction = compute_lbfgs_direction(&pseudo_gradient, &free_history, preconditioner);
        for (term, step) in direction.iter_mut().enumerate() {
            if point[term] == 0.0 && self.shrinkage.l1[term] > 0.0 && *step * pseudo_gradient[term] >= 0.0 {
                *step = 0.0;
            }
        }
        SearchDirection { predicted_decrease: -dot(&direction, &pseudo_gradient), direction }
    }
}
