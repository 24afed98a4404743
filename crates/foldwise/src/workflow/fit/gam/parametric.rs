//! The specs whose features are fixed in advance: linear and polynomial.

use std::sync::Arc;

use foldwise_core::loss::{Link, Loss, Objective};
use foldwise_core::preprocessing::Spread;
use foldwise_core::rows::{Memory, View};

use super::quantile::{compute_mean_derivatives, smooth_objective};
use super::{GamSpec, SplineEigenbasis, Term, TermKind};
use crate::data::NumberProfile;
use crate::features::{Axis, Basis, Factor, Feature, OneHot};
use crate::workflow::fit::options::PenaltyName;
use crate::workflow::fit::validation::TrainingData;

/// Orders of magnitude under a constant model, from which priors and penalty grids start.
pub(super) struct TargetScales {
    /// The variance of the raw predictions if the variables explained everything.
    signal_variance: f64,
    /// The dispersion if they explained nothing.
    dispersion: f64,
    /// A row's Hessian.
    pub hessian: f64,
    /// The standard deviation of a row's gradient.
    pub gradient_deviation: f64,
}

impl TargetScales {
    pub fn estimate(objective: Objective, data: &TrainingData<'_>) -> Self {
        let offsets = &data.sample.metadata.offsets;
        let profile = match objective.link {
            Link::Identity if data.has_offsets() => NumberProfile::from_values(
                &data.targets().iter().zip(offsets).map(|(target, offset)| target - offset).collect::<Vec<_>>(),
            ),
            _ => NumberProfile::from_values(data.targets()),
        };
        let mean = profile.mean;
        let variance = profile.std_dev().powi(2).max(f64::MIN_POSITIVE);
        let signal_variance = match objective.link {
            Link::Identity => variance,
            Link::Log => (variance / (mean * mean)).min(1.0),
            Link::Logit | Link::Softmax => {
                return Self { signal_variance: 4.0, dispersion: 1.0, hessian: 0.2, gradient_deviation: 0.5 };
            }
        };
        if objective.quantile().is_some() {
            let [gradient_variance, hessian] =
                compute_mean_derivatives(objective, data, &predict_constant(objective, data));
            let gradient_deviation = gradient_variance.sqrt();
            return Self { signal_variance, dispersion: gradient_variance / hessian, hessian, gradient_deviation };
        }
        let dispersion = variance / objective.compute_variance(mean);
        let hessian = objective.compute_hessian(mean, mean);
        Self { signal_variance, dispersion, hessian, gradient_deviation: (dispersion * hessian).sqrt() }
    }
}

fn predict_constant(objective: Objective, data: &TrainingData<'_>) -> Vec<f64> {
    data.add_offsets(objective.compute_constant(data.sample.metadata.as_block()).repeat(data.row_count()))
}

/// The objective that a GAM minimises in place of `objective`.
fn choose_fitting_objective(objective: Objective, data: &TrainingData<'_>) -> Objective {
    match (objective.link, objective.variance_power()) {
        _ if objective.needs_line_search() => smooth_objective(objective, data, &predict_constant(objective, data)),
        // The search chose this link because the errors grow with the target.
        (Link::Log, Some(0.0)) if data.config.allows_log_link => Loss::Poisson.into(),
        _ => objective,
    }
}

/// A slope for each number, an indicator for each number with missing values, and an effect for each level. With
/// `bases`, each term gets its own prior, and smooth terms can be added.
pub fn build_linear_spec(
    data: &TrainingData<'_>,
    objective: Objective,
    bases: Option<Arc<[SplineEigenbasis]>>,
) -> GamSpec {
    let objective = choose_fitting_objective(objective, data);
    let scales = TargetScales::estimate(objective, data);
    let has_tuned_terms = bases.is_some();
    let prior_variance = if has_tuned_terms { scales.signal_variance / data.variables().len() as f64 } else { 1.0 };
    let mut spec = GamSpec {
        objective,
        has_tuned_terms,
        bases: bases.unwrap_or_default(),
        polynomial: None,
        landmarks: None,
        learned: None,
        terms: Vec::new(),
        next_term_id: 0,
        dispersion: if has_tuned_terms { scales.dispersion } else { 1.0 },
        information: scales.hessian / scales.dispersion,
    };
    for (variable, (description, values)) in data.variables().iter().zip(&data.sample.frame.values).enumerate() {
        if let Some(level_count) = description.level_count() {
            let reference = (data.config.penalty == PenaltyName::None).then_some(0);
            spec.add_term(Term::from_levels(OneHot { variable, level_count, reference }, values, prior_variance));
            continue;
        }
        let (center, scale) = compute_center_and_scale(values, &data.sample.metadata.weights);
        let slope = Feature::Number { variable, center, scale, range: None };
        let indicator = data.all_rows.traits[variable].has_missing.then_some(Feature::Missing { variable });
        for feature in std::iter::once(slope).chain(indicator) {
            spec.add_term(Term::from_feature(TermKind::Linear, vec![variable], feature, prior_variance));
        }
    }
    spec
}

/// The weighted mean and standard deviation of the non-missing values. A constant has the scale 1.
fn compute_center_and_scale(values: &[f64], weights: &[f64]) -> (f64, f64) {
    let column = Memory::new(View::column_major(values, values.len(), 1).into()).with_weights(weights);
    let spread = column.and_then(|column| Spread::of_columns(&column)).ok().map(|spreads| spreads[0]);
    spread.filter(|spread| spread.weight() > 0.0).map_or((0.0, 1.0), |spread| (spread.mean(), spread.scale()))
}

/// A product of Chebyshev polynomials.
struct Monomial {
    factors: Vec<Factor>,
    degree: usize,
}

/// The linear spec plus every product of numbers up to `max_degree`, or `None` if that exceeds the feature budget.
/// The spec's degree is the highest that the data supports.
pub fn build_polynomial_spec(data: &TrainingData<'_>, max_degree: usize) -> Option<GamSpec> {
    let mut spec = build_linear_spec(data, data.objective(), None);
    let mut axes = Vec::new();
    let mut monomials = vec![Monomial { factors: Vec::new(), degree: 0 }];
    for (variable, (description, values)) in data.variables().iter().zip(&data.sample.frame.values).enumerate() {
        let NumberProfile { min, max, .. } = NumberProfile::from_values(values);
        if description.level_count().is_some() || min >= max {
            continue;
        }
        // A number with k distinct values has only k - 1 independent powers.
        let mut distinct: Vec<f64> = Vec::new();
        for value in values.iter().filter(|value| !value.is_nan()) {
            if distinct.len() <= max_degree && !distinct.contains(value) {
                distinct.push(*value);
            }
        }
        let axis = axes.len();
        let degree = distinct.len() - 1;
        let basis = Basis::Polynomials { center: min.midpoint(max), radius: 0.5 * (max - min), degree };
        axes.push(Axis { variable, basis });
        for index in 0..monomials.len() {
            for power in 1..=degree.min(max_degree - monomials[index].degree) {
                let factors = [&monomials[index].factors[..], &[Factor(axis, power - 1)]].concat();
                monomials.push(Monomial { factors, degree: monomials[index].degree + power });
            }
        }
        if monomials.len() > data.config.budget.max_polynomial_features + spec.terms.len() {
            return None;
        }
    }
    let built_degree = monomials.iter().map(|monomial| monomial.degree).max().unwrap_or(0).max(1);
    for Monomial { factors, .. } in monomials.into_iter().filter(|monomial| monomial.degree > 1) {
        let variables = factors.iter().map(|factor| axes[factor.0].variable).collect();
        spec.add_term(Term::from_feature(TermKind::Linear, variables, Feature::Product(factors), 1.0));
    }
    spec.polynomial = Some((built_degree, axes.into()));
    Some(spec)
}
