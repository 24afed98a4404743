//! Monotone constraints on a GAM, by projected Newton steps.
//!
//! The model is piecewise linear in a constrained variable, and its pairs are piecewise linear in the other variable
//! too. So it is monotone everywhere if it is so on each interval between knots, at the worst vertex of each pair.

use faer::Mat;
use foldwise_core::kernels::{add_scaled, dot};
use foldwise_core::linalg::Cholesky;
use foldwise_core::rows::{Rows, Split};
use foldwise_core::supervised::Linear;
use foldwise_core::supervised::glm::{HessianBlocks, NewtonSolver, Problem, QuadraticPenalty, Solution};
use rayon::prelude::*;

use super::GamSpec;
use super::solver::SEARCH_LIMITS;
use crate::Result;
use crate::features::{Basis, Encoding, Factor, Feature, clamp_value};
use crate::workflow::fit::validation::TrainingData;

/// Newton steps after the first projection, in a fit that holds no rows out or only the test rows.
const FINAL_NEWTON_STEP_COUNT: usize = 4;
const MAX_ROUND_COUNT: usize = 12;
/// A smaller violation, as a fraction of the first, is left to [`Constraints::repair`].
const RELATIVE_TOLERANCE: f64 = 1e-3;
/// Keeps dependent constraints solvable.
const GRAM_JITTER: f64 = 1e-10;

/// The features that multiply a function of a constrained variable by one of another variable, or by 1.
struct FeatureGroup {
    other_axis: Option<usize>,
    features: Vec<usize>,
    /// For each interval, each feature's slope in the constrained direction.
    slopes: Vec<Vec<f64>>,
    /// For each vertex of the other variable, each feature's other factor.
    multipliers: Vec<Vec<f64>>,
}

/// The features that read one constrained variable.
struct ConstrainedVariable {
    interval_count: usize,
    groups: Vec<FeatureGroup>,
    /// Each linear feature, and its slope in the constrained direction on each interval.
    linear_features: Vec<(usize, Vec<f64>)>,
}

impl ConstrainedVariable {
    fn new(encoding: &Encoding, variable: usize, sign: f64) -> Self {
        let points = list_breakpoints(encoding, variable);
        let to_slopes = |values: &[f64]| -> Vec<f64> {
            values
                .array_windows()
                .zip(points.array_windows())
                .map(|([a, b], [left, right])| sign * (b - a) / (right - left))
                .collect()
        };
        let mut result = Self { interval_count: points.len() - 1, groups: Vec::new(), linear_features: Vec::new() };
        for (index, feature) in encoding.dense.iter().enumerate() {
            match feature {
                &Feature::Number { variable: own, scale, range, .. } if own == variable => {
                    let range = range.unwrap_or((f64::MIN, f64::MAX));
                    let slopes = to_slopes(&points.iter().map(|&point| clamp_value(point, range)).collect::<Vec<_>>());
                    let slopes: Vec<f64> = slopes.iter().map(|slope| slope / scale).collect();
                    result.add_feature(index, None, &slopes, &[1.0]);
                    result.linear_features.push((index, slopes));
                }
                Feature::Product(factors) => {
                    let (own, others): (Vec<Factor>, Vec<Factor>) =
                        factors.iter().partition(|factor| encoding.axes[factor.0].variable == variable);
                    let [Factor(axis, function)] = own[..] else { continue };
                    assert!(others.len() <= 1, "the search proposes no triple of a constrained variable");
                    let values = encoding.axes[axis].basis.evaluate(&points, function + 1);
                    let slopes = to_slopes(&values[function * points.len()..]);
                    let multipliers = others.first().map_or(vec![1.0], |&factor| list_vertex_values(encoding, factor));
                    result.add_feature(index, others.first().map(|factor| factor.0), &slopes, &multipliers);
                }
                _ => {}
            }
        }
        result
    }

    fn add_feature(&mut self, feature: usize, other_axis: Option<usize>, slopes: &[f64], multipliers: &[f64]) {
        let index = self.groups.iter().position(|group| group.other_axis == other_axis).unwrap_or_else(|| {
            let [slopes, multipliers] = [slopes, multipliers].map(|values| vec![Vec::new(); values.len()]);
            self.groups.push(FeatureGroup { other_axis, features: Vec::new(), slopes, multipliers });
            self.groups.len() - 1
        });
        let group = &mut self.groups[index];
        group.features.push(feature);
        for (row, &value) in group.slopes.iter_mut().zip(slopes).chain(group.multipliers.iter_mut().zip(multipliers)) {
            row.push(value);
        }
    }

    /// The weights whose product with `coefficients` is the lowest slope on `interval`.
    fn find_worst_case(&self, interval: usize, coefficients: &[f64]) -> Vec<f64> {
        let mut weights = vec![0.0; coefficients.len()];
        for group in &self.groups {
            let slopes = &group.slopes[interval];
            let terms: Vec<f64> =
                group.features.iter().zip(slopes).map(|(&feature, slope)| coefficients[feature] * slope).collect();
            let vertices = group.multipliers.iter().map(|multipliers| (dot(multipliers, &terms), multipliers));
            let Some((_, multipliers)) = vertices.min_by(|a, b| a.0.total_cmp(&b.0)) else { continue };
            for ((&feature, slope), multiplier) in group.features.iter().zip(slopes).zip(multipliers) {
                weights[feature] = slope * multiplier;
            }
        }
        weights
    }
}

/// The values between which the model is linear in `variable`, with one more beyond each end.
fn list_breakpoints(encoding: &Encoding, variable: usize) -> Vec<f64> {
    let mut points = vec![0.0];
    for axis in encoding.axes.iter().filter(|axis| axis.variable == variable) {
        if let Basis::Knots { knots, .. } = &axis.basis {
            points.clone_from(knots);
        }
    }
    for feature in &encoding.dense {
        if let &Feature::Number { variable: own, range: Some((low, high)), .. } = feature
            && own == variable
        {
            points.extend([low, high].into_iter().filter(|end| end.abs() < f64::MAX));
        }
    }
    points.sort_unstable_by(f64::total_cmp);
    points.dedup();
    let margin = points.iter().fold(1.0, |max, point| point.abs().max(max));
    [&[points[0] - margin], &points[..], &[points[points.len() - 1] + margin]].concat()
}

/// A basis function's value at each knot or level, and 0 for a missing value.
fn list_vertex_values(encoding: &Encoding, Factor(axis, function): Factor) -> Vec<f64> {
    match &encoding.axes[axis].basis {
        Basis::Knots { functions, .. } | Basis::Levels(functions) => [&functions[function][..], &[0.0]].concat(),
        Basis::Polynomials { .. } => unreachable!("`--features poly` is refused with constraints"),
    }
}

/// A constraint `weights . coefficients >= 0` that holds with equality.
struct ActiveConstraint {
    /// How far the unconstrained coefficients violate it.
    violation: f64,
    /// The inverse Hessian times the weights, over the intercept and the features.
    direction: Vec<f64>,
    /// The weights times the directions of the earlier constraints, and of this one.
    gram_row: Vec<f64>,
    multiplier: f64,
}

/// The constraints of all variables.
struct Constraints(Vec<ConstrainedVariable>);

impl Constraints {
    /// The weights, of norm 1, of the worst case on each interval that `coefficients` violate.
    fn list_violated(&self, coefficients: &[f64]) -> Vec<Vec<f64>> {
        let intervals =
            self.0.iter().flat_map(|variable| (0..variable.interval_count).map(move |interval| (variable, interval)));
        let normalise = |weights: Vec<f64>| {
            let norm = dot(&weights, &weights).sqrt();
            weights.iter().map(|weight| weight / norm).collect()
        };
        let worst_cases = intervals.map(|(variable, interval)| variable.find_worst_case(interval, coefficients));
        worst_cases.filter(|weights| dot(weights, coefficients) < 0.0).map(normalise).collect()
    }

    /// The change of the intercept and of `coefficients` that is smallest under the factorised Hessian and satisfies
    /// the constraints. Each round finds the violated ones, and adds them by the active-set method of Lawson and Hanson.
    fn compute_projection(&self, factor: &Cholesky, coefficients: &[f64]) -> Vec<f64> {
        let mut active = ActiveSet::default();
        let mut change = vec![0.0; 1 + coefficients.len()];
        let mut current = coefficients.to_vec();
        let mut tolerance = None;
        for _ in 0..MAX_ROUND_COUNT {
            let mut candidates = self.list_violated(&current);
            let candidate_count = candidates.len();
            while let Some((index, violation)) =
                candidates.iter().map(|weights| -dot(weights, &current)).enumerate().max_by(|a, b| a.1.total_cmp(&b.1))
                && violation > *tolerance.get_or_insert(RELATIVE_TOLERANCE * violation)
            {
                active.add_constraint(candidates.swap_remove(index), factor, coefficients);
                change.fill(0.0);
                for constraint in &active.0 {
                    add_scaled(&mut change, constraint.multiplier, &constraint.direction);
                }
                current.copy_from_slice(coefficients);
                add_scaled(&mut current, 1.0, &change[1..]);
            }
            if candidates.len() == candidate_count {
                break;
            }
        }
        change
    }

    /// Steepens the linear features by whatever violation remains, so that no tolerance weakens the guarantee.
    fn repair(&self, coefficients: &mut [f64]) {
        for variable in &self.0 {
            for (feature, slopes) in &variable.linear_features {
                for (interval, &slope) in slopes.iter().enumerate().filter(|(_, slope)| **slope != 0.0) {
                    let lowest_slope = dot(&variable.find_worst_case(interval, coefficients), coefficients);
                    coefficients[*feature] -= lowest_slope.min(0.0) / slope;
                }
            }
        }
    }
}

#[derive(Default)]
struct ActiveSet(Vec<ActiveConstraint>);

impl ActiveSet {
    /// Adds a constraint, solves for all multipliers, and drops each constraint whose multiplier would turn negative.
    fn add_constraint(&mut self, weights: Vec<f64>, factor: &Cholesky, coefficients: &[f64]) {
        let active = &mut self.0;
        let mut direction = [&[0.0], &weights[..]].concat();
        factor.solve(&mut direction);
        let mut gram_row: Vec<f64> = active.iter().map(|other| dot(&weights, &other.direction[1..])).collect();
        gram_row.push((1.0 + GRAM_JITTER) * dot(&weights, &direction[1..]));
        active.push(ActiveConstraint { violation: -dot(&weights, coefficients), direction, gram_row, multiplier: 0.0 });
        while !active.is_empty() {
            let mut solution: Vec<f64> = active.iter().map(|constraint| constraint.violation).collect();
            Cholesky::new(Mat::from_fn(active.len(), active.len(), |i, j| active[i.max(j)].gram_row[i.min(j)]))
                .solve(&mut solution);
            let get_fraction =
                |index: usize| (index, active[index].multiplier / (active[index].multiplier - solution[index]));
            let blocking = (0..active.len())
                .filter(|&index| solution[index] < 0.0)
                .map(get_fraction)
                .min_by(|a, b| a.1.total_cmp(&b.1));
            for (constraint, multiplier) in active.iter_mut().zip(&solution) {
                constraint.multiplier +=
                    blocking.map_or(1.0, |(_, fraction)| fraction) * (multiplier - constraint.multiplier);
            }
            let Some((index, _)) = blocking else { return };
            active.remove(index);
            for later in &mut active[index..] {
                later.gram_row.remove(index);
            }
        }
    }
}

fn apply_change(linear: &mut Linear, origin: &[f64], scale: f64, change: &[f64]) {
    linear.intercepts[0] += scale * (change[0] - dot(origin, &change[1..=origin.len()]));
    add_scaled(&mut linear.coefficients, scale, &change[1..]);
}

/// Replaces the unconstrained `solutions` of `splits` with the constrained ones. All share the Hessian of the last
/// split, whose penalty has the given `strength`. Their losses are not updated.
pub fn constrain_solutions(
    spec: &GamSpec,
    data: &TrainingData<'_>,
    rows: &impl Rows,
    splits: &[Split],
    strength: f64,
    solutions: &mut [Solution],
) -> Result<()> {
    let (true, Some(last_split), Some(last_weight)) =
        (data.all_rows.has_constraints(), splits.last(), solutions.last().map(|solution| solution.train.weight))
    else {
        return Ok(());
    };
    let encoding = spec.build_encoding(data.variables());
    let traits = data.all_rows.traits.iter().enumerate().filter(|(_, traits)| traits.is_constrained());
    let constraints = Constraints(
        traits.map(|(index, traits)| ConstrainedVariable::new(&encoding, index, traits.monotonicity.sign())).collect(),
    );
    if solutions.iter().all(|solution| constraints.list_violated(&solution.linear.coefficients).is_empty()) {
        return Ok(());
    }
    let l1_ratio = data.config.penalty.l1_ratio();
    let penalty = QuadraticPenalty::weighted(spec.compute_l2_weights()).scaled(1.0 - l1_ratio);
    let solver = NewtonSolver::new(spec.objective, &penalty, SEARCH_LIMITS);
    let is_validation =
        splits.iter().any(|split| split.held_out.iter().any(|&fold| fold != data.all_rows.splitter.test_fold()));
    let step_count = match () {
        // A Newton step would undo an L1 penalty.
        () if l1_ratio > 0.0 => 0,
        () if spec.objective.is_least_squares() => usize::from(!is_validation),
        () if is_validation => 1,
        () => FINAL_NEWTON_STEP_COUNT,
    };
    for step in 0..=step_count {
        let hessian =
            HessianBlocks::compute(rows, spec.objective, &solutions[splits.len() - 1].linear, &last_split.train)?;
        let to_problem = |(split, solution): (&Split, &Solution)| Problem {
            split: split.clone(),
            strength: strength * last_weight / solution.train.weight,
            warm_start: Some(solution.linear.clone()),
        };
        let problems: Vec<Problem> = splits.iter().zip(&*solutions).map(to_problem).collect();
        let factor = hessian.factorise(&hessian.matrices[0], &penalty.scaled(strength * hessian.total_weight).diagonal);
        let gradients = if step > 0 { solver.compute_gradients(rows, &problems)? } else { Vec::new() };
        solutions.par_iter_mut().enumerate().for_each(|(index, Solution { linear, .. })| {
            if let Some(mut gradient) = gradients.get(index).cloned() {
                factor.solve(&mut gradient);
                apply_change(linear, &hessian.origin, -hessian.total_weight, &gradient);
            }
            let change = constraints.compute_projection(&factor, &linear.coefficients);
            apply_change(linear, &hessian.origin, 1.0, &change);
            constraints.repair(&mut linear.coefficients);
        });
    }
    Ok(())
}
