//! A scalar `f64` evaluation of a network, written from the documentation of its public parts.

use std::f64::consts::TAU;

use foldwise_core::rows::{Block, Matrix};
use foldwise_core::supervised::network::{
    Activation, FeatureEncoder, MissingValuePolicy, NetworkParts, PERIODIC_OUTPUT_COUNT,
};

fn encode_feature(encoder: &FeatureEncoder, value: f64) -> Vec<f64> {
    match encoder {
        FeatureEncoder::Numeric(encoder) => {
            let z = if value.is_nan() { 0.0 } else { (value - encoder.center) * encoder.scale };
            let z = encoder.clip_limit.map_or(z, |limit| z / (z / limit).hypot(1.0));
            let mut inputs = vec![z];
            if !encoder.cosines.is_empty() {
                inputs.extend([0.0; PERIODIC_OUTPUT_COUNT]);
            }
            for term in &encoder.cosines {
                let cosine = (TAU * (f64::from(term.frequency) * z + f64::from(term.phase))).cos();
                for (input, weight) in inputs[1..].iter_mut().zip(term.weights) {
                    *input += f64::from(weight) * cosine;
                }
            }
            if encoder.missing_values == MissingValuePolicy::Indicate {
                inputs.push(value.is_nan().into());
            }
            inputs
        }
        FeatureEncoder::Categorical(encoder) if value >= encoder.level_count as f64 => vec![0.0; encoder.dimension],
        FeatureEncoder::Categorical(encoder) => {
            let level = if value.is_nan() { encoder.level_count } else { value as usize };
            encoder.vectors[level * encoder.dimension..][..encoder.dimension]
                .iter()
                .map(|&value| value.into())
                .collect()
        }
    }
}

fn apply_activation(activation: Activation, value: f64) -> f64 {
    match activation {
        Activation::Identity => value,
        Activation::Logistic => 1.0 / (1.0 + (-value).exp()),
        Activation::Tanh => value.tanh(),
        Activation::Relu => value.max(0.0),
        Activation::Silu => value / (1.0 + (-value).exp()),
    }
}

pub fn predict_raw(network: &NetworkParts, x: Matrix<'_>) -> Vec<f64> {
    let predict_row = |row| {
        let encode = |column| match network.encoders.get(column) {
            Some(encoder) => encode_feature(encoder, x.get(row, column)),
            None => vec![x.get(row, column)],
        };
        let mut values: Vec<f64> = (0..x.feature_count()).flat_map(encode).collect();
        for (index, layer) in network.layers.iter().enumerate() {
            let mut outputs: Vec<f64> = layer.biases.iter().map(|&bias| bias.into()).collect();
            for (&value, weights) in values.iter().zip(layer.weights.chunks(layer.output_count())) {
                let input = if index == 0 { value } else { apply_activation(network.activation, value) };
                for (output, &weight) in outputs.iter_mut().zip(weights) {
                    *output += input * f64::from(weight);
                }
            }
            values = outputs;
        }
        values.into_iter().zip(&network.intercepts).map(|(value, intercept)| intercept + network.output_scale * value)
    };
    (0..x.row_count()).flat_map(predict_row).collect()
}

/// The weighted mean loss of `block`, which has one target per row.
pub fn compute_mean_loss(network: &NetworkParts, block: Block<'_>) -> f64 {
    let mut raw_predictions = predict_raw(network, block.x);
    for (raw_prediction, offset) in raw_predictions.iter_mut().zip(block.offsets) {
        *raw_prediction += offset;
    }
    let mut sum = 0.0;
    for (row, raw_predictions) in raw_predictions.chunks_mut(network.output_count()).enumerate() {
        let mut loss = [0.0];
        network.objective.compute_losses_and_gradients(raw_predictions, &block.targets[row..=row], &mut loss);
        sum += block.weight(row) * loss[0];
    }
    sum / block.total_weight()
}
