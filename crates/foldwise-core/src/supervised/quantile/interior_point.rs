//! A primal-dual interior-point method with the predictor-corrector steps of Mehrotra (1992).
//!
//! The dual program maximises `targets' * duals` subject to `A' * duals = 0`, with each row's dual between
//! `weight * (quantile - 1)` and `weight * quantile`. The multipliers of those bounds are the negative and the
//! positive part of the row's residual.

use super::normal_equations::{Factorisation, NewtonStep, NormalEquations};
use super::program::{LinearProgram, RowLosses};
use super::{Solution, add_steps};
use crate::kernels::{add_scaled, all_finite, dispatch, dot, sum};
use crate::rows::CrossProducts;
use crate::{Limits, Result, Stop};

/// The least fraction of the distance to the boundary that a step covers, and the least that it leaves.
const MIN_STEP_FRACTION: f64 = 0.99;
const MIN_BOUNDARY_FRACTION: f64 = 1e-4;
/// Below this step size of the predictor, its second-order term is unreliable, and is damped.
const MIN_UNDAMPED_STEP_SIZE: f64 = 0.2;
/// The floor of the initial barrier parameter, in units of the targets' scale.
const MIN_INITIAL_BARRIER: f64 = 1e-4;
/// The floor of the relative tolerance on the equality constraints.
const FEASIBILITY_TOLERANCE: f64 = 1e-8;
/// The relative rounding errors of a residual, and of a sum of duals.
const RESIDUAL_ROUNDING_ERROR: f64 = 1e-13;
const DUAL_ROUNDING_ERROR: f64 = 1e-11;
/// Below this relative gap the diagonal is extreme. Steps are then refined, and residuals are updated instead of
/// recomputed, because the diagonal would amplify new rounding errors.
const FINAL_PHASE_GAP: f64 = 1e-6;
/// The iterations that may follow a closed duality gap before the equality constraints count as unreachable.
const MAX_INFEASIBLE_ITERATIONS: u32 = 2;
/// Above this variance inflation, the normal equations lose too many digits.
const MAX_VARIANCE_INFLATION: f64 = 1e7;
/// The most entries of a whitened program, which is dense.
const MAX_WHITENED_VALUES: usize = 1 << 27;
/// A sparse program with more entries is whitened only after a stall, since collinear one-hot levels are common.
const MAX_CHEAPLY_WHITENED_VALUES: usize = 1 << 20;
/// The most terms of a whitened program that has fewer data rows, since its cost is cubic in the terms.
const MAX_WIDE_WHITENED_TERMS: usize = 1024;
/// A penalised, standardised term below this is 0 at the solution: the barrier keeps it from reaching 0 exactly.
const MAX_ZERO_TERM: f64 = 1e-10;

/// A vector of `body` at each index of the first slice, with each name bound to its slice's value there. Vectorised.
macro_rules! map_slices {
    ($first_name:ident = $first:expr $(, $name:ident = $slice:expr)* => $body:expr) => {{
        let mut results: Vec<f64> = $first.to_vec();
        let length = results.len();
        $(let $name: &[f64] = &$slice;)*
        dispatch!(|_| {
            let results = &mut results[..length];
            $(let $name = &$name[..length];)*
            for index in 0..length {
                let $first_name = results[index];
                $(let $name = $name[index];)*
                results[index] = $body;
            }
        });
        results
    }};
}
pub(super) use map_slices;

/// Solves `program` from the terms `start`. `limits.tolerance` bounds the relative duality gap.
pub(super) fn solve(program: &LinearProgram, start: Vec<f64>, limits: Limits) -> Result<Solution> {
    let term_count = program.term_count();
    let value_count = term_count * program.losses.targets.len();
    let is_dense = program.matrix().sparse().is_none();
    let can_whiten = term_count <= program.data_row_count().clamp(MAX_WIDE_WHITENED_TERMS, CrossProducts::MAX_FEATURES)
        && (is_dense || value_count <= MAX_WHITENED_VALUES);
    let is_whitening_cheap = can_whiten && (is_dense || value_count <= MAX_CHEAPLY_WHITENED_VALUES);
    let initial_predictions = program.multiply(&start)?;
    let mut solution = Iterate::new(program, start, &initial_predictions).minimise(limits, is_whitening_cheap)?;
    if can_whiten && matches!(solution.stop, Stop::Stalled { .. }) {
        let (whitened, basis) = program.whiten()?;
        // The whitened columns are orthogonal under the barrier weights, so this projects the initial predictions.
        let weights = &program.losses.barrier_weights;
        let total_weight = sum(weights);
        let factors = map_slices!(weight = weights, value = initial_predictions => weight * value / total_weight);
        let start = whitened.multiply_transposed(&factors)?;
        let predictions = whitened.multiply(&start)?;
        let retry = Iterate::new(&whitened, start, &predictions).minimise(limits, false)?;
        let mut terms = vec![0.0; term_count];
        for (column, &term) in retry.terms.iter().enumerate() {
            add_scaled(&mut terms, term, basis.col_as_slice(column));
        }
        solution = Solution { terms, duals: retry.duals, stop: add_steps(retry.stop, solution.stop.steps()) };
    }
    for term in &mut solution.terms[program.free_term_count()..] {
        if term.abs() <= MAX_ZERO_TERM {
            *term = 0.0;
        }
    }
    Ok(solution)
}

/// The lower or the upper bounds on the duals.
struct Bounds {
    /// The change in a slack per change in its dual: 1 for the lower bounds and -1 for the upper.
    sign: f64,
    slacks: Vec<f64>,
    multipliers: Vec<f64>,
    /// On the central path, `slack * multiplier` is the barrier parameter times this.
    barrier_weights: Vec<f64>,
}

/// A search direction, with the longest step sizes that keep all slacks and multipliers positive.
struct Direction {
    step: NewtonStep,
    /// For the lower and the upper bounds.
    multipliers: [Vec<f64>; 2],
    max_primal_size: f64,
    max_dual_size: f64,
}

/// A point strictly inside the bounds. The equality constraints hold only at convergence.
struct Iterate<'a> {
    program: &'a LinearProgram,
    terms: Vec<f64>,
    residuals: Vec<f64>,
    duals: Vec<f64>,
    /// The lower and the upper.
    bounds: [Bounds; 2],
    total_barrier_weight: f64,
    is_in_final_phase: bool,
}

impl<'a> Iterate<'a> {
    /// The point at `terms` whose slacks and multipliers are exactly centred.
    fn new(program: &'a LinearProgram, terms: Vec<f64>, predictions: &[f64]) -> Self {
        let RowLosses { targets, weights, quantiles, barrier_weights } = &program.losses;
        let residuals = map_slices!(target = targets, prediction = predictions => target - prediction);
        let magnitudes = map_slices!(residual = residuals[..program.data_row_count()] => residual.abs());
        let barrier = (sum(&magnitudes) / magnitudes.len() as f64).max(MIN_INITIAL_BARRIER);
        let create_bounds = |sign: f64| {
            // Weighting each bound by its distance from 0 centres the duals on 0, which suits extreme quantiles.
            let fractions = map_slices!(quantile = quantiles => if sign > 0.0 { 1.0 - quantile } else { quantile });
            let multipliers = map_slices!(
                residual = residuals, weight = weights, barrier_weight = barrier_weights, fraction = fractions
                => compute_centred_multiplier(-sign * residual, barrier * barrier_weight / weight, fraction)
            );
            let barrier_weights = map_slices!(weight = barrier_weights, fraction = fractions => weight * fraction);
            let slacks = map_slices!(weight = barrier_weights, value = multipliers => barrier * weight / value);
            Bounds { sign, slacks, multipliers, barrier_weights }
        };
        let bounds = [create_bounds(1.0), create_bounds(-1.0)];
        let duals = map_slices!(
            lower = bounds[0].slacks, upper = bounds[1].slacks, quantile = quantiles
            => quantile * lower - (1.0 - quantile) * upper
        );
        Self {
            program,
            terms,
            residuals,
            duals,
            bounds,
            total_barrier_weight: sum(barrier_weights),
            is_in_final_phase: false,
        }
    }

    /// Iterates to convergence. If `needs_good_conditioning`, an ill-conditioned first system stalls at once.
    fn minimise(mut self, limits: Limits, needs_good_conditioning: bool) -> Result<Solution> {
        let equations = NormalEquations::new(self.program)?;
        let mut steps = 0;
        let mut infeasible_count = 0;
        let mut is_ill_conditioned = false;
        let stop = loop {
            let gap = self.bounds.iter().map(|bounds| dot(&bounds.slacks, &bounds.multipliers)).sum::<f64>();
            let loss_scale = self.compute_loss_scale();
            let relative_gap = gap / loss_scale;
            if relative_gap <= limits.tolerance {
                if self.check_feasibility(limits.tolerance.max(FEASIBILITY_TOLERANCE), loss_scale)? {
                    break Stop::Converged { steps };
                }
                infeasible_count += 1;
            }
            if steps >= limits.max_iterations {
                break Stop::StepLimit { steps, gap: relative_gap };
            }
            self.is_in_final_phase = relative_gap <= FINAL_PHASE_GAP;
            if steps > 0 && !self.is_in_final_phase {
                self.residuals = self.compute_residuals()?;
            }
            let [lower, upper] = &self.bounds;
            let diagonal = map_slices!(
                lower_slack = lower.slacks, lower_multiplier = lower.multipliers,
                upper_slack = upper.slacks, upper_multiplier = upper.multipliers
                => lower_slack * upper_slack / (lower_multiplier * upper_slack + upper_multiplier * lower_slack)
            );
            // Near a solution the diagonal spans many orders of magnitude, and a jitter would swamp its small values.
            let factorisation = equations.factorise(&diagonal, steps == 0 || is_ill_conditioned)?;
            if steps == 0 {
                let inflation = factorisation.compute_variance_inflation();
                is_ill_conditioned = inflation.is_some_and(|value| value > MAX_VARIANCE_INFLATION);
            }
            if (is_ill_conditioned && needs_good_conditioning)
                || infeasible_count > MAX_INFEASIBLE_ITERATIONS
                || !self.advance(&factorisation, gap)?
            {
                break Stop::Stalled { steps, gap: relative_gap };
            }
            steps += 1;
        };
        Ok(Solution { terms: self.terms, duals: self.duals, stop })
    }

    fn compute_residuals(&self) -> Result<Vec<f64>> {
        let predictions = self.program.multiply(&self.terms)?;
        Ok(map_slices!(target = self.program.losses.targets, prediction = predictions => target - prediction))
    }

    /// What the duality gap is relative to: the loss with residuals and weights clipped, so that outliers and
    /// aggregates do not loosen the tolerance. The loss may tend to 0, so a floor keeps the gap above rounding error.
    fn compute_loss_scale(&self) -> f64 {
        let RowLosses { weights, quantiles, barrier_weights, .. } = &self.program.losses;
        let losses = map_slices!(
            residual = self.residuals, quantile = quantiles, weight = weights, max_weight = barrier_weights
            => weight.min(max_weight) * residual.clamp(-1.0, 1.0) * (quantile - f64::from(residual < 0.0))
        );
        sum(&losses) + 1e-3 * self.total_barrier_weight * (1.0 + compute_l1_norm(&self.terms))
    }

    /// Whether the primal and dual equality constraints hold.
    fn check_feasibility(&self, tolerance: f64, loss_scale: f64) -> Result<bool> {
        let RowLosses { targets, weights, barrier_weights, .. } = &self.program.losses;
        let residuals = self.compute_residuals()?;
        let term_norm = compute_l1_norm(&self.terms);
        let [lower, upper] = &self.bounds;
        let primal_errors = map_slices!(
            residual = residuals, target = targets, negative = lower.multipliers, positive = upper.multipliers
            => ((residual + negative - positive).abs() - RESIDUAL_ROUNDING_ERROR * (target.abs() + term_norm)).max(0.0)
        );
        let max_dual_error = tolerance * compute_l1_norm(&self.duals) + DUAL_ROUNDING_ERROR * sum(weights);
        let dual_errors = self.program.multiply_transposed(&self.duals)?;
        Ok(dot(&primal_errors, barrier_weights) <= 0.1 * tolerance * loss_scale
            && dual_errors.iter().all(|error| error.abs() <= max_dual_error))
    }

    /// Takes one predictor-corrector step from the duality gap `gap`. Returns false, and does not move, if the step
    /// is not finite.
    fn advance(&mut self, factorisation: &Factorisation<'_>, gap: f64) -> Result<bool> {
        let zeros = vec![0.0; self.duals.len()];
        let predictor = self.compute_direction(factorisation, [&zeros, &zeros])?;
        let reduction = (self.predict_gap(&predictor) / gap).clamp(0.0, 1.0);
        let barrier = reduction.powi(3) * gap / self.total_barrier_weight;
        let damping = (predictor.max_primal_size.min(predictor.max_dual_size) / MIN_UNDAMPED_STEP_SIZE).min(1.0);
        let [lower_shifts, upper_shifts] = [0, 1].map(|side| {
            let Bounds { sign, ref slacks, ref barrier_weights, .. } = self.bounds[side];
            map_slices!(
                slack = slacks, weight = barrier_weights,
                dual_step = predictor.step.duals, multiplier_step = predictor.multipliers[side]
                => (barrier * weight - damping * sign * dual_step * multiplier_step) / slack
            )
        });
        let Direction { step, multipliers, max_primal_size, max_dual_size } =
            self.compute_direction(factorisation, [&lower_shifts, &upper_shifts])?;
        if !all_finite(&step.terms) || !(max_primal_size > 0.0 && max_dual_size > 0.0) {
            return Ok(false);
        }
        let fraction = (1.0 - reduction.max(MIN_BOUNDARY_FRACTION)).max(MIN_STEP_FRACTION);
        let primal_size = (fraction * max_primal_size).min(1.0);
        let dual_size = (fraction * max_dual_size).min(1.0);
        add_scaled(&mut self.terms, primal_size, &step.terms);
        add_scaled(&mut self.residuals, -primal_size, &step.predictions);
        add_scaled(&mut self.duals, dual_size, &step.duals);
        for (bounds, multiplier_steps) in self.bounds.iter_mut().zip(&multipliers) {
            add_scaled(&mut bounds.slacks, bounds.sign * dual_size, &step.duals);
            add_scaled(&mut bounds.multipliers, primal_size, multiplier_steps);
        }
        Ok(true)
    }

    /// The Newton direction that aims each `slack * multiplier` at `slack * shift`.
    fn compute_direction(&self, factorisation: &Factorisation<'_>, shifts: [&[f64]; 2]) -> Result<Direction> {
        let goals =
            map_slices!(residual = self.residuals, lower = shifts[0], upper = shifts[1] => residual + lower - upper);
        let solve = if self.is_in_final_phase { Factorisation::solve_refined } else { Factorisation::solve };
        let step = solve(factorisation, &goals, &self.duals)?;
        let mut max_primal_size = f64::INFINITY;
        let mut max_dual_size = f64::INFINITY;
        let multipliers = [0, 1].map(|side| {
            let Bounds { sign, ref slacks, ref multipliers, .. } = self.bounds[side];
            let slack_rates = map_slices!(dual_step = step.duals, slack = slacks => -sign * dual_step / slack);
            let multiplier_steps = map_slices!(
                rate = slack_rates, multiplier = multipliers, shift = shifts[side] => shift + multiplier * (rate - 1.0)
            );
            let multiplier_rates = map_slices!(change = multiplier_steps, value = multipliers => -change / value);
            max_dual_size = max_dual_size.min(compute_max_step_size(&slack_rates));
            max_primal_size = max_primal_size.min(compute_max_step_size(&multiplier_rates));
            multiplier_steps
        });
        Ok(Direction { step, multipliers, max_primal_size, max_dual_size })
    }

    /// The duality gap after the longest step along `direction`, up to a size of 1.
    fn predict_gap(&self, direction: &Direction) -> f64 {
        let primal_size = direction.max_primal_size.min(1.0);
        let compute_gap = |(bounds, multiplier_steps): (&Bounds, &Vec<f64>)| {
            let slack_size = bounds.sign * direction.max_dual_size.min(1.0);
            sum(&map_slices!(
                slack = bounds.slacks, dual_step = direction.step.duals,
                multiplier = bounds.multipliers, multiplier_step = multiplier_steps
                => (slack + slack_size * dual_step) * (multiplier + primal_size * multiplier_step)
            ))
        };
        self.bounds.iter().zip(&direction.multipliers).map(compute_gap).sum()
    }
}

fn compute_l1_norm(values: &[f64]) -> f64 {
    sum(&map_slices!(value = values => value.abs()))
}

/// The positive root `m` of `barrier * (fraction / m + (1 - fraction) / (m - difference)) = 1` with `m > difference`:
/// the centred multiplier that exceeds the opposite one by `difference`.
#[inline(always)]
fn compute_centred_multiplier(difference: f64, barrier: f64, fraction: f64) -> f64 {
    // Scaling keeps the square finite for any residual.
    let scale = difference.abs() + barrier;
    let difference = difference / scale;
    let barrier = barrier / scale;
    let root = ((difference + barrier * (1.0 - 2.0 * fraction)).powi(2)
        + 4.0 * barrier * barrier * fraction * (1.0 - fraction))
        .sqrt();
    let linear = difference + barrier;
    // Each form of the quadratic formula is used where it does not cancel.
    scale * if linear >= 0.0 { 0.5 * (linear + root) } else { 2.0 * barrier * fraction * difference / (linear - root) }
}

/// The step size at which the first value reaches 0, given each value's relative rate of decrease. It is 0 if a rate
/// is not finite.
fn compute_max_step_size(rates: &[f64]) -> f64 {
    // The bits of non-negative numbers order as integers do, and an integer maximum vectorises.
    let max_bits = dispatch!(|_| rates.iter().fold(0, |max_bits: i64, rate| max_bits.max(rate.to_bits() as i64)));
    if all_finite(rates) { f64::from_bits(max_bits as u64).recip() } else { 0.0 }
}
