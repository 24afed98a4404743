//! A multilayer perceptron as an expression. It is evaluated in `f64`, so it matches `predict` to the precision of `f32`.

use std::f64::consts::TAU;

use foldwise_core::supervised::network::{
    Activation, CosineTerm, FeatureEncoder, MissingValuePolicy, NumericEncoder, PERIODIC_OUTPUT_COUNT,
};

use super::components::MAX_INNER_EXPONENT;
use super::expression::{BinaryFunction, Expression, UnaryFunction};
use super::variables::Variables;
use crate::Result;
use crate::model::NetworkTerm;

/// Keeps the square of a scaled number finite.
const MAX_SCALED_NUMBER: f64 = 1e100;

fn to_doubles(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

pub fn lower_network(term: &NetworkTerm, variables: &mut Variables<'_>) -> Result<Expression> {
    let network = term.network.parts();
    let mut inputs = Vec::new();
    for (feature, &variable) in term.variables.iter().enumerate() {
        let value = variables.get_value(variable)?;
        match network.encoders.get(feature) {
            Some(FeatureEncoder::Numeric(encoder)) => inputs.extend(encode_number(encoder, &value)),
            Some(FeatureEncoder::Categorical(encoder)) => {
                let level = value.fill_missing(encoder.level_count as f64);
                inputs.push(level.look_up_index(to_doubles(&encoder.vectors), encoder.dimension));
            }
            None => inputs.push(value),
        }
    }
    let mut units = Expression::concatenate(inputs);
    for (index, layer) in network.layers.iter().enumerate() {
        if index > 0 {
            units = apply_activation(network.activation, &units);
        }
        let width = layer.output_count();
        units = units.matmul(width, |input, output| layer.weights[input * width + output].into())
            + to_doubles(&layer.biases);
    }
    Ok(units * network.output_scale + network.intercepts.clone())
}

fn encode_number(encoder: &NumericEncoder, value: &Expression) -> Vec<Expression> {
    let mut scaled = ((value - encoder.center) * encoder.scale).fill_missing(0.0);
    if let Some(limit) = encoder.clip_limit {
        let bounded =
            scaled.combine(BinaryFunction::Max, -MAX_SCALED_NUMBER).combine(BinaryFunction::Min, MAX_SCALED_NUMBER);
        scaled = &bounded / (&bounded * &bounded / (limit * limit) + 1.0).apply(UnaryFunction::Sqrt);
    }
    let mut inputs = vec![scaled.clone()];
    if !encoder.cosines.is_empty() {
        let to_radians =
            |get: fn(&CosineTerm) -> f32| Vec::from_iter(encoder.cosines.iter().map(|term| TAU * f64::from(get(term))));
        let cosines =
            (scaled * to_radians(|term| term.frequency) + to_radians(|term| term.phase)).apply(UnaryFunction::Cos);
        inputs.push(cosines.matmul(PERIODIC_OUTPUT_COUNT, |term, output| encoder.cosines[term].weights[output].into()));
    }
    if encoder.missing_values == MissingValuePolicy::Indicate {
        inputs.push(value.is_present().select(0.0, 1.0));
    }
    inputs
}

fn apply_activation(activation: Activation, units: &Expression) -> Expression {
    match activation {
        Activation::Identity => units.clone(),
        Activation::Logistic => units.sigmoid_within(MAX_INNER_EXPONENT),
        Activation::Tanh => (units * 2.0).sigmoid_within(MAX_INNER_EXPONENT) * 2.0 - 1.0,
        Activation::Relu => units.combine(BinaryFunction::Max, 0.0),
        Activation::Silu => units * units.sigmoid_within(MAX_INNER_EXPONENT),
    }
}
