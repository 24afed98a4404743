//! L-BFGS with Armijo backtracking, preconditioned by a shared, possibly subsampled Hessian.

use std::sync::Arc;

use super::l1_step::{L1Stepper, SearchDirection};
use super::preconditioner::Preconditioner;
use super::two_loop::{CorrectionPair, compute_lbfgs_direction};
use crate::kernels::{add_scaled, dot};
use crate::supervised::glm::{HessianForm, LossSum};
use crate::{Limits, Stop};

const HISTORY_LENGTH: usize = 12;
/// The fraction of the predicted decrease that a step must achieve.
const ARMIJO_CONSTANT: f64 = 1e-4;
/// Below this relative decrease, the objective is effectively quadratic over a step.
const QUADRATIC_REGIME: f64 = 1e-6;
/// The relative rounding error of the objective.
const ROUNDING_ERROR: f64 = 1e-14;

/// The objective at one point.
pub(super) struct Evaluation {
    /// The mean training loss plus the penalties.
    pub value: f64,
    /// The gradient, without the L1 penalty.
    pub gradient: Vec<f64>,
    pub train: LossSum,
    pub held_out: LossSum,
}

/// The state of one minimisation. The caller evaluates [`Self::compute_trial`] and passes that to [`Self::update`].
#[derive(Default)]
pub(super) struct LbfgsState {
    pub point: Vec<f64>,
    /// The evaluation at `point`.
    pub current: Option<Evaluation>,
    pub stop: Option<Stop>,
    /// Whether the last step was rejected, or converged much more slowly than Newton's method would.
    pub is_slow: bool,
    /// The iterations to convergence at the last step's rate.
    pub remaining_iterations: f64,
    /// The evaluations since the preconditioner was set.
    pub hessian_age: usize,
    /// How often the preconditioner has been set.
    pub refresh_count: usize,
    has_moved_since_refresh: bool,
    preconditioner: Option<Arc<Preconditioner>>,
    /// Newest first.
    history: Vec<CorrectionPair>,
    l1_stepper: Option<L1Stepper>,
    direction: Vec<f64>,
    step_size: f64,
    /// The estimated distance of the objective from its minimum.
    gap: f64,
    min_scale: f64,
    iteration_count: u32,
}

fn subtract(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

impl LbfgsState {
    /// `l1_weights` has a weight for each value of `point`, or is empty. Tolerances are relative to the objective,
    /// or to `min_scale` if that is larger.
    pub fn new(point: Vec<f64>, l1_weights: Vec<f64>, min_scale: f64) -> Self {
        Self {
            direction: vec![0.0; point.len()],
            point,
            l1_stepper: (!l1_weights.is_empty()).then(|| L1Stepper::new(l1_weights)),
            min_scale,
            step_size: 1.0,
            gap: f64::INFINITY,
            ..Default::default()
        }
    }

    /// Whether there is no Hessian yet, or a cheaper form than `form` and more than `cost` iterations to go.
    pub fn needs_hessian(&self, form: HessianForm, cost: f64) -> bool {
        let preconditioner = self.preconditioner.as_ref();
        preconditioner.is_none_or(|preconditioner| preconditioner.form < form && self.remaining_iterations > cost)
    }

    /// Discards a subsampled Hessian in which some feature is absent, since the other rows may have that feature.
    pub fn discard_degenerate_preconditioner(&mut self) {
        self.preconditioner.take_if(|preconditioner| preconditioner.has_zero_diagonal);
    }

    /// The point to evaluate next.
    pub fn compute_trial(&self) -> Vec<f64> {
        let mut trial = self.point.clone();
        add_scaled(&mut trial, self.step_size, &self.direction);
        if let Some(stepper) = &self.l1_stepper {
            stepper.project_onto_orthant(&self.point, &mut trial);
        }
        trial
    }

    /// The result. After convergence it includes the last step, which is too short to need a line search.
    pub fn compute_final_point(&self) -> Vec<f64> {
        if self.stop.is_some_and(Stop::converged) { self.compute_trial() } else { self.point.clone() }
    }

    fn compute_l1_penalty(&self, point: &[f64]) -> f64 {
        self.l1_stepper.as_ref().map_or(0.0, |stepper| stepper.compute_penalty(point))
    }

    /// Moves to the trial point if its evaluation shows a sufficient decrease, and otherwise backtracks.
    pub fn update(&mut self, mut trial: Evaluation, limits: Limits) {
        let trial_point = self.compute_trial();
        let trial_l1_penalty = self.compute_l1_penalty(&trial_point);
        trial.value += trial_l1_penalty;
        self.hessian_age += 1;
        if let Some(current) = &self.current {
            let predicted_decrease = 2.0 * self.gap * self.step_size;
            let actual_decrease = current.value - trial.value;
            let step = subtract(&trial_point, &self.point);
            // Rounding can hide a small decrease, but not the directional derivative at the end of the step.
            let final_derivative =
                dot(&step, &trial.gradient) + (trial_l1_penalty - self.compute_l1_penalty(&self.point));
            let is_quadratic = predicted_decrease <= QUADRATIC_REGIME * self.objective_scale();
            let is_accepted = actual_decrease >= ARMIJO_CONSTANT * predicted_decrease
                || (is_quadratic && final_derivative <= 0.5 * predicted_decrease);
            if !is_accepted {
                return self.backtrack(current.value, predicted_decrease, actual_decrease);
            }
            if let Some(pair) = CorrectionPair::new(step, subtract(&trial.gradient, &current.gradient)) {
                self.history.truncate(HISTORY_LENGTH - 1);
                self.history.insert(0, pair);
            }
            self.point = trial_point;
            self.iteration_count += 1;
        } else {
            self.min_scale = self.min_scale.max(1e-4 * trial.value);
        }
        self.current = Some(trial);
        let previous_gap = self.gap;
        let has_backtracked = self.step_size < 1.0;
        self.compute_direction(limits);
        self.is_slow = has_backtracked || self.gap > 0.02 * previous_gap;
        let log_rate = (previous_gap / self.gap).ln().max(0.0);
        self.remaining_iterations = (self.gap / self.absolute_tolerance(limits)).ln() / log_rate;
        self.has_moved_since_refresh = true;
    }

    /// Shortens the step by quadratic interpolation, and stops once it is lost in rounding.
    fn backtrack(&mut self, current_value: f64, predicted_decrease: f64, actual_decrease: f64) {
        let interpolated = 0.5 * predicted_decrease / (predicted_decrease - actual_decrease);
        // Unlike `clamp`, `max` replaces NaN.
        self.step_size *= f64::min(interpolated.max(0.02), 0.5);
        self.is_slow = self.has_moved_since_refresh;
        self.remaining_iterations = f64::INFINITY;
        if self.gap * self.step_size <= ROUNDING_ERROR * self.objective_scale() || self.step_size < 1e-30 {
            let steps = self.iteration_count;
            let is_near_minimum = self.gap.min(current_value) <= 1e-8 * self.objective_scale();
            self.stop =
                Some(if is_near_minimum { Stop::Converged { steps } } else { Stop::Stalled { steps, gap: self.gap } });
        }
    }

    /// What tolerances are relative to. It has a floor, because the objective may tend to 0.
    fn objective_scale(&self) -> f64 {
        self.current.as_ref().map_or(0.0, |current| current.value).max(self.min_scale).max(1e-18)
    }

    fn absolute_tolerance(&self, limits: Limits) -> f64 {
        limits.tolerance.max(1e-24) * self.objective_scale()
    }

    /// Replaces the preconditioner with one from at or near the current point, and resumes the iteration.
    pub fn set_preconditioner(&mut self, preconditioner: Arc<Preconditioner>, limits: Limits) {
        // Only the full Hessian supersedes the correction pairs.
        if preconditioner.form == HessianForm::Full {
            self.history.clear();
        }
        self.preconditioner = Some(preconditioner);
        if let Some(stepper) = &mut self.l1_stepper {
            stepper.discard_factorisation();
        }
        self.hessian_age = 0;
        self.is_slow = false;
        self.has_moved_since_refresh = false;
        self.stop = None;
        self.refresh_count += 1;
        self.compute_direction(limits);
    }

    /// Sets the next search direction, and tests the stopping criteria.
    fn compute_direction(&mut self, limits: Limits) {
        let (Some(current), Some(preconditioner)) = (&self.current, &self.preconditioner) else { return };
        let SearchDirection { direction, predicted_decrease } = match &mut self.l1_stepper {
            Some(stepper) => {
                stepper.compute_direction(&self.point, current.value, &current.gradient, &self.history, preconditioner)
            }
            None => {
                let direction = compute_lbfgs_direction(&current.gradient, &self.history, preconditioner);
                SearchDirection { predicted_decrease: -dot(&direction, &current.gradient), direction }
            }
        };
        self.direction = direction;
        self.gap = 0.5 * predicted_decrease;
        self.step_size = 1.0;
        let tolerance = self.absolute_tolerance(limits);
        let steps = self.iteration_count;
        if (0.0..=tolerance).contains(&current.value) && self.gap > tolerance {
            // No loss is negative, so the true gap cannot exceed the objective.
            self.step_size = 0.0;
            self.stop = Some(Stop::Converged { steps });
        } else if self.gap <= tolerance {
            self.stop = Some(Stop::Converged { steps });
        } else if steps >= limits.max_iterations {
            self.stop = Some(Stop::StepLimit { steps, gap: self.gap });
        } else if !self.gap.is_finite() {
            self.stop = Some(Stop::Stalled { steps, gap: current.value });
        }
    }
}
