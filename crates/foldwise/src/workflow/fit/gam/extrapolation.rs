//! What each main effect does outside the training range.

use foldwise_core::loss::Link;

use super::{GamCoefficients, GamSpec, TermKind};
use crate::data::{Frame, NumberProfile};
use crate::model::{Component, convert_linear_model};
use crate::workflow::fit::validation::TrainingData;

const MAX_ROW_COUNT: usize = 4096;

/// The variance of a main effect over the rows, summed over the outputs.
#[derive(Default)]
struct EffectVariance {
    total: f64,
    /// The part that the best-fitting line leaves.
    nonlinear: f64,
}

/// A nonlinear effect is constant outside the training range. A linear one, or a trend in time, continues up to a
/// horizon.
pub fn limit_extrapolation(spec: &mut GamSpec, coefficients: &GamCoefficients, data: &TrainingData<'_>) {
    let config = &data.config.extrapolation;
    let has_log_link = spec.objective.link == Link::Log;
    let has_unrequested_link = spec.objective.link != data.objective().link;
    let sum = convert_linear_model(&spec.build_encoding(data.variables()), &coefficients.to_linear(spec));
    let mut main_effects: Vec<Vec<&Component>> = vec![Vec::new(); data.variables().len()];
    for component in &sum.components {
        if let [variable] = component.list_term_variables()[..] {
            main_effects[variable].push(component);
        }
    }
    let frame = data.sample.frame.slice(0..data.row_count().min(MAX_ROW_COUNT));
    for (variable, components) in main_effects.iter().enumerate() {
        let NumberProfile { min, max, count, .. } = NumberProfile::from_values(&data.sample.frame.values[variable]);
        if data.variables()[variable].level_count().is_some() || components.is_empty() || count == 0 {
            continue;
        }
        let variance = match components.len() {
            1 => EffectVariance::default(),
            _ => decompose_variance(components, &frame, variable, sum.output_count()),
        };
        let is_linear = variance.nonlinear <= (1.0 - config.min_linear_r2) * variance.total;
        let traits = data.all_rows.traits[variable];
        if traits.is_capped {
            spec.clamp_variable(variable, min, max);
            continue;
        }
        let is_time = traits.is_time;
        if is_time || (is_linear && !has_unrequested_link) {
            let [low, high] = spec.bases.get(variable).map_or([None; 2], |basis| basis.tail_starts);
            if is_time || max - min < 2.0 * (high.unwrap_or(max) - low.unwrap_or(min)) {
                spec.remove_tail_terms(variable);
            }
            // An insignificant spline would only take slope from the line that continues.
            if variance.nonlinear * spec.information * (data.row_count() as f64) < config.min_spline_statistic {
                spec.retain_terms(|term| term.kind != TermKind::Spline || term.variables != [variable]);
            }
        }
        let horizon = match (is_time, is_linear, has_log_link) {
            (false, false, _) => 0.0,
            (true, _, true) => config.log_link_time_horizon,
            (false, true, true) => config.log_link_input_horizon,
            (_, _, false) => config.input_horizon,
        };
        spec.clamp_variable(variable, min - horizon * (max - min), max + horizon * (max - min));
    }
}

fn decompose_variance(
    components: &[&Component],
    frame: &Frame<'_>,
    variable: usize,
    output_count: usize,
) -> EffectVariance {
    let mut effects = vec![0.0; frame.row_count * output_count];
    for component in components {
        component.add_to(frame, output_count, &mut effects).expect("an additive term cannot fail");
    }
    let values = &frame.values[variable];
    let input = NumberProfile::from_values(values);
    let mut variance = EffectVariance::default();
    for output in 0..output_count {
        let rows = values.iter().zip(effects.iter().skip(output).step_by(output_count));
        let (inputs, outputs): (Vec<f64>, Vec<f64>) =
            rows.filter(|(value, _)| !value.is_nan()).map(|(value, effect)| (value - input.mean, *effect)).unzip();
        let effect = NumberProfile::from_values(&outputs);
        let cross_product: f64 = inputs.iter().zip(&outputs).map(|(x, y)| x * (y - effect.mean)).sum();
        let explained =
            if input.sum_of_squares > 0.0 { cross_product * (cross_product / input.sum_of_squares) } else { 0.0 };
        variance.total += effect.sum_of_squares / frame.row_count as f64;
        variance.nonlinear += (effect.sum_of_squares - explained) / frame.row_count as f64;
    }
    variance
}
