//! A linear model's coefficients in the columns' own units.

use foldwise_core::kernels::dot;
use foldwise_core::stats::WaldTest;

use super::get_output_class;
use super::standard_errors::{ErrorAssumptions, compute_standard_errors};
use crate::Result;
use crate::data::{Profile, Reading, Variable};
use crate::features::{Encoding, Feature};
use crate::model::{Coefficient, CovarianceType};
use crate::privacy::is_disclosable;
use crate::table::Kind;
use crate::workflow::fit::validation::{FitData, LinearFit};

/// The model file holds any further ones.
const MAX_COEFFICIENTS: usize = 10_000;

/// A feature that is `(value - center) / scale` of a named quantity.
struct NamedFeature {
    name: String,
    center: f64,
    scale: f64,
}

/// `None` unless the model is linear, with one slope per number.
fn name_features(encoding: &Encoding) -> Option<Vec<NamedFeature>> {
    let make_indicator = |name: String| NamedFeature { name, center: 0.0, scale: 1.0 };
    let mut has_slope = vec![false; encoding.variables.len()];
    let dense = encoding.dense.iter().map(|feature| match *feature {
        Feature::Number { variable, center, scale, .. } if !std::mem::replace(&mut has_slope[variable], true) => {
            let unit = if encoding.variables[variable].column.kind == Kind::Dates { " (per day)" } else { "" };
            Some(NamedFeature { name: encoding.variables[variable].name() + unit, center, scale })
        }
        Feature::Missing { variable } => {
            Some(make_indicator(format!("{} is missing", encoding.variables[variable].name())))
        }
        _ => None,
    });
    let sparse = encoding.one_hot.iter().flat_map(|one_hot| {
        let variable = &encoding.variables[one_hot.variable];
        let levels = variable.level_names();
        one_hot
            .iter_encoded_levels()
            .map(move |level| Some(make_indicator(format!("{} = {}", variable.name(), levels[level]))))
    });
    dense.chain(sparse).collect()
}

/// For each feature, whether it is an indicator of too few rows, whose coefficient would disclose their targets.
fn mark_rare_indicators(encoding: &Encoding, profile: &Profile) -> Vec<bool> {
    let find_profile = |variable: usize| {
        profile.columns.iter().find(|column| column.column.name == encoding.variables[variable].column.name)
    };
    let mut marks = Vec::new();
    for feature in &encoding.dense {
        let column = if let Feature::Missing { variable } = *feature { find_profile(variable) } else { None };
        marks.push(column.is_some_and(|column| !is_disclosable(column.missing_count)));
    }
    for one_hot in &encoding.one_hot {
        let (Some(column), Reading::Levels { names, .. }) =
            (find_profile(one_hot.variable), &encoding.variables[one_hot.variable].reading)
        else {
            marks.extend(one_hot.iter_encoded_levels().map(|_| false));
            continue;
        };
        let counts: foldhash::HashMap<&String, usize> =
            column.levels.iter().map(|(name, count)| (name, *count)).collect();
        let get_count =
            |level: usize| names.get(level).map_or(Some(column.missing_count), |name| counts.get(name).copied());
        marks.extend(
            one_hot.iter_encoded_levels().map(|level| get_count(level).is_some_and(|count| !is_disclosable(count))),
        );
    }
    marks
}

/// The coefficients, which are empty unless the model is linear, and the type of their standard errors. A penalty
/// biases the estimates, so only an unpenalised fit has those.
pub fn list_coefficients(
    data: &FitData<'_>,
    profile: &Profile,
    target: &Variable,
    fit: &LinearFit,
    assumptions: ErrorAssumptions,
) -> Result<(Vec<Coefficient>, Option<CovarianceType>)> {
    let Some(features) = name_features(&fit.encoding) else { return Ok((Vec::new(), None)) };
    let zero_point: Vec<f64> = features.iter().map(|feature| -feature.center / feature.scale).collect();
    let is_unpenalised = fit.strength == 0.0;
    let errors = if is_unpenalised { compute_standard_errors(data, fit, &zero_point, assumptions)? } else { None };
    let wald_test = errors.as_ref().and_then(|errors| WaldTest::new(errors.degrees_of_freedom, 0.95));
    let output_count = fit.linear.output_count();
    let get_estimate = |output: usize, term: usize| match term {
        0 => fit.linear.intercepts[output] + dot(&zero_point, fit.linear.output_coefficients(output)),
        _ => fit.linear.output_coefficients(output)[term - 1],
    };
    let term_count = 1 + features.len();
    let make_coefficient = |index: usize| {
        let output = index / term_count;
        let term = index % term_count;
        let (name, scale) =
            term.checked_sub(1).map_or(("(intercept)", 1.0), |index| (&features[index].name, features[index].scale));
        // Without a penalty, softmax coefficients are identified only up to a constant, so they sum to 0.
        let shift = match output_count {
            2.. if is_unpenalised => {
                (0..output_count).map(|output| get_estimate(output, term)).sum::<f64>() / output_count as f64
            }
            _ => 0.0,
        };
        let estimate = (get_estimate(output, term) - shift) / scale;
        let standard_error = errors.as_ref().and_then(|errors| errors.values[index]).map(|error| error / scale);
        let standard_error = standard_error.filter(|error| error.is_finite() && *error > 0.0);
        let inference = wald_test.zip(standard_error);
        Coefficient {
            term: name.into(),
            class: get_output_class(target, output),
            estimate,
            standard_error,
            interval: inference.map(|(test, error)| test.compute_interval(estimate, error)),
            p_value: inference.and_then(|(test, error)| test.compute_p_value(estimate, error)),
        }
    };
    let is_rare = mark_rare_indicators(&fit.encoding, profile);
    let is_shown = |index: &usize| (index % term_count).checked_sub(1).is_none_or(|feature| !is_rare[feature]);
    let coefficients =
        (0..output_count * term_count).filter(is_shown).take(MAX_COEFFICIENTS).map(make_coefficient).collect();
    Ok((coefficients, errors.map(|errors| errors.covariance_type)))
}
