//! The iteration of a batch of problems in shared passes.
//!
//! A *point* holds each output's terms in turn, for the features less the batch's origin.

use std::sync::Arc;

use rayon::prelude::*;

use super::NewtonSolver;
use super::cost_model::CostModel;
use super::lbfgs::{Evaluation, LbfgsState};
use super::preconditioner::Preconditioner;
use crate::kernels::{Panel, dot};
use crate::rows::{Rows, Shape, Split};
use crate::supervised::Linear;
use crate::supervised::glm::hessian_pass::HessianRequest;
use crate::supervised::glm::{GradientPass, HessianForm, HessianPass, LossSum, Problem, Solution};
use crate::{Error, Result, Stop};

/// Problems whose strengths are within this factor share a Hessian.
const MAX_SHARED_STRENGTH_RATIO: f64 = 1.6;
/// The most values that the Hessians of one pass may hold.
const MAX_HESSIAN_VALUES_PER_PASS: usize = 1 << 23;
/// The floor of the convergence test's scale for classes, whose loss tends to 0 if they are separable.
const MIN_CLASSIFICATION_LOSS_SCALE: f64 = 1e-2;

pub(super) struct Batch<'a> {
    pub solver: NewtonSolver<'a>,
    pub cost_model: CostModel,
    pub shape: Shape,
    pub origin: &'a [f64],
    pub problems: &'a [Problem],
}

impl<'a> Batch<'a> {
    pub fn new(solver: NewtonSolver<'a>, shape: Shape, origin: &'a [f64], problems: &'a [Problem]) -> Self {
        let cost_model = CostModel::new(shape, solver.objective.output_count(), !solver.l1_weights.is_empty());
        Self { solver, cost_model, shape, origin, problems }
    }

    /// The number of terms per output.
    pub fn term_count(&self) -> usize {
        1 + self.shape.feature_count()
    }

    /// Partitions problem indices into groups that can share a Hessian, in ascending order of strength.
    pub fn group_by_strength(&self, mut indices: Vec<usize>) -> Vec<Vec<usize>> {
        let get_strength = |index: usize| self.problems[index].strength;
        indices.sort_by(|&a, &b| get_strength(a).total_cmp(&get_strength(b)));
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for index in indices {
            match groups.last_mut() {
                Some(group) if get_strength(index) <= MAX_SHARED_STRENGTH_RATIO * get_strength(group[0]) => {
                    group.push(index)
                }
                _ => groups.push(vec![index]),
            }
        }
        groups
    }

    /// The union of the training folds of the problems in `group`.
    pub fn collect_training_folds(&self, group: &[usize]) -> Vec<u16> {
        let mut folds: Vec<u16> = group.iter().flat_map(|&index| &self.problems[index].split.train).copied().collect();
        folds.sort_unstable();
        folds.dedup();
        folds
    }

    fn to_panel(&self, points: &[Vec<f64>]) -> Panel {
        let term_count = self.term_count();
        let output_count = self.solver.objective.output_count();
        Panel::from_fn(term_count, points.len() * output_count, |term, column| {
            points[column / output_count][column % output_count * term_count + term]
        })
    }

    pub fn to_point(&self, linear: &Linear) -> Vec<f64> {
        let mut point = linear.to_panel(self.origin).transposed().to_vec();
        for intercept in point.iter_mut().step_by(self.term_count()) {
            *intercept *= f64::from(self.solver.intercept);
        }
        point
    }

    pub fn create_state(&self, problem: &Problem, point: Vec<f64>) -> LbfgsState {
        let feature_weights = self.solver.l1_weights.iter().map(|weight| problem.strength * weight);
        let l1_count = if self.solver.l1_weights.is_empty() { 0 } else { point.len() };
        let l1_weights = std::iter::once(0.0).chain(feature_weights).cycle().take(l1_count).collect();
        let min_scale = if self.solver.objective.class_count().is_some() { MIN_CLASSIFICATION_LOSS_SCALE } else { 0.0 };
        LbfgsState::new(point, l1_weights, min_scale)
    }

    /// Iterates until every state has stopped.
    pub fn minimise(&self, rows: &impl Rows, states: &mut [LbfgsState]) -> Result<()> {
        let mut pass_count = 0;
        while let running @ [_, ..] = &find_running(states)[..] {
            let trials: Vec<Vec<f64>> = running.iter().map(|&index| states[index].compute_trial()).collect();
            let evaluations = self.evaluate(rows, running, &trials)?;
            // Backtracking recovers from an overflow at any point but the first.
            for (&index, evaluation) in running.iter().zip(&evaluations) {
                if states[index].current.is_none() && !dot(&evaluation.gradient, &evaluation.gradient).is_finite() {
                    return Err(rows.explain_not_finite());
                }
            }
            let updates: Vec<_> = states.iter_mut().filter(|state| state.stop.is_none()).zip(evaluations).collect();
            updates
                .into_par_iter()
                .with_min_len(1 + 100_000 / self.term_count().pow(2))
                .for_each(|(state, evaluation)| state.update(evaluation, self.solver.limits));
            pass_count += 1;
            let form = self.cost_model.choose_form(pass_count);
            self.refresh_hessians(rows, form, &self.find_stale_groups(states, form), states)?;
        }
        Ok(())
    }

    /// Where it is cheap, confirms each convergence with the problem's own Hessian, which also doubles the digits of
    /// the last step.
    pub fn polish(&self, rows: &impl Rows, states: &mut [LbfgsState]) -> Result<()> {
        if !self.cost_model.is_full_hessian_cheap(states.len()) {
            return Ok(());
        }
        let converged = (0..states.len()).filter(|&index| states[index].stop.is_some_and(Stop::converged));
        let singletons: Vec<Vec<usize>> = converged.map(|index| vec![index]).collect();
        self.refresh_hessians(rows, HessianForm::Full, &singletons, states)?;
        self.minimise(rows, states)
    }

    /// The groups of running problems for which a new Hessian of `form` is worth its cost.
    fn find_stale_groups(&self, states: &[LbfgsState], form: HessianForm) -> Vec<Vec<usize>> {
        // If a shared Hessian keeps going stale, the folds differ too much to share one.
        let needs_own_hessian =
            |&index: &usize| states[index].refresh_count >= 2 && self.cost_model.fits_in_memory(form, states.len());
        let (separate, shared): (Vec<usize>, Vec<usize>) =
            find_running(states).into_iter().partition(needs_own_hessian);
        let mut groups = self.group_by_strength(shared);
        groups.extend(separate.into_iter().map(|index| vec![index]));
        let refresh_cost = self.cost_model.estimate_refresh_cost(form);
        groups.retain(|group| {
            let members = group.iter().map(|&index| &states[index]);
            let slow_members = members.clone().filter(|state| state.is_slow);
            let spent_evaluations: usize = slow_members.map(|state| state.hessian_age).sum();
            let remaining_iterations: f64 = members.clone().map(|state| state.remaining_iterations).sum();
            // A shared Hessian is never exact, so the correction pairs that a refresh discards add to its cost.
            let cost = if group.len() > 1 { refresh_cost.max(4.0 * group.len() as f64) } else { refresh_cost };
            members.clone().any(|state| state.needs_hessian(form, 0.5 * refresh_cost))
                || (spent_evaluations > 0
                    && spent_evaluations as f64 >= 0.5 * cost
                    && remaining_iterations >= 0.5 * cost)
        });
        groups
    }

    /// Evaluates the smooth part of the problems at `indices`, each at its one of `points`, in one pass.
    pub fn evaluate(&self, rows: &impl Rows, indices: &[usize], points: &[Vec<f64>]) -> Result<Vec<Evaluation>> {
        let NewtonSolver { objective, penalty, intercept, .. } = self.solver;
        let mut splits = Vec::<Split>::new();
        let mut split_indices = Vec::new();
        for split in indices.iter().map(|&index| &self.problems[index].split) {
            let split_index = splits.iter().position(|known| known == split).unwrap_or(splits.len());
            if split_index == splits.len() {
                splits.push(split.clone());
            }
            split_indices.push(split_index);
        }
        let coefficients = self.to_panel(points);
        let pass = GradientPass { objective, origin: self.origin.to_vec(), coefficients, splits, split_indices };
        let sums = rows.run(&pass)?;
        objective.validate_targets(sums.invalid_target.as_slice())?;
        if sums.weights.iter().any(|weights| weights.train == 0.0) {
            return Err(Error::NoRows);
        }
        let term_count = self.term_count();
        let build_evaluation = |(model, point): (usize, &Vec<f64>)| {
            let weights = &sums.weights[pass.split_indices[model]];
            let train = LossSum { loss: sums.losses[model].train, weight: weights.train };
            let held_out = LossSum { loss: sums.losses[model].held_out, weight: weights.held_out };
            let strength = self.problems[indices[model]].strength;
            let mut value = train.mean();
            let mut gradient = vec![0.0; point.len()];
            let outputs = gradient.chunks_exact_mut(term_count).zip(point.chunks_exact(term_count));
            for (column, (gradient, terms)) in (model * objective.output_count()..).zip(outputs) {
                sums.gradients.read_column(column, gradient);
                for derivative in gradient.iter_mut() {
                    *derivative /= train.weight;
                }
                gradient[0] *= f64::from(intercept);
                value += penalty.add_gradient(strength, &terms[1..], &mut gradient[1..]);
            }
            Evaluation { value, gradient, train, held_out }
        };
        Ok(points.iter().enumerate().map(build_evaluation).collect())
    }

    /// Gives each group the Hessian at the point of its first problem.
    pub fn refresh_hessians(
        &self,
        rows: &impl Rows,
        form: HessianForm,
        groups: &[Vec<usize>],
        states: &mut [LbfgsState],
    ) -> Result<()> {
        for groups in groups.chunks(1 + MAX_HESSIAN_VALUES_PER_PASS / self.cost_model.count_values(form) as usize) {
            let build_request = |group: &Vec<usize>| HessianRequest {
                coefficients: self.to_panel(std::slice::from_ref(&states[group[0]].point)),
                folds: self.collect_training_folds(group),
            };
            let requests = groups.iter().map(build_request).collect();
            let pass = HessianPass { objective: self.solver.objective, form, origin: self.origin.to_vec(), requests };
            let preconditioners = rows.run(&pass)?.into_par_iter().zip(groups).map(|(sums, group)| {
                let strength = self.problems[group[0]].strength;
                Preconditioner::new(&self.solver, form, &pass.assemble_matrices(&sums), sums.total_weight, strength)
            });
            self.assign_preconditioners(preconditioners.collect(), groups, states);
        }
        Ok(())
    }

    /// Gives the states of each group its one of `preconditioners`.
    pub fn assign_preconditioners(
        &self,
        preconditioners: Vec<Preconditioner>,
        groups: &[Vec<usize>],
        states: &mut [LbfgsState],
    ) {
        for (preconditioner, group) in preconditioners.into_iter().map(Arc::new).zip(groups) {
            for &index in group {
                states[index].set_preconditioner(Arc::clone(&preconditioner), self.solver.limits);
            }
        }
    }

    pub fn to_solution(&self, state: &LbfgsState) -> Solution {
        let point = state.compute_final_point();
        let outputs = point.chunks_exact(self.term_count());
        let coefficients = outputs.clone().flat_map(|terms| &terms[1..]).copied().collect();
        let mut intercepts: Vec<f64> = outputs.map(|terms| terms[0] - dot(self.origin, &terms[1..])).collect();
        if intercepts.len() > 1 {
            let mean = intercepts.iter().sum::<f64>() / intercepts.len() as f64;
            for intercept in &mut intercepts {
                *intercept -= mean;
            }
        }
        let (Some(stop), Some(current)) = (state.stop, &state.current) else {
            unreachable!("`minimise` returns only when every state has been evaluated and has stopped")
        };
        Solution { linear: Linear { coefficients, intercepts }, stop, train: current.train, held_out: current.held_out }
    }
}

fn find_running(states: &[LbfgsState]) -> Vec<usize> {
    (0..states.len()).filter(|&index| states[index].stop.is_none()).collect()
}
