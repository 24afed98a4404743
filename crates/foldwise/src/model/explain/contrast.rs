//! Reduces a sum with several outputs to one output less the mean of all.
//!
//! Adding a value to every class's raw prediction changes no probability, so it must earn no contribution.

use std::borrow::Cow;
use std::sync::Arc;

use foldwise_core::kernels::dot;
use foldwise_core::loss::Loss;
use foldwise_core::supervised::tree::{Ensemble, Tree};

use crate::Result;
use crate::model::{Component, ComponentSum, NetworkTerm};

/// `sum` itself if it has one output.
pub fn select_centered_output(sum: &ComponentSum, output: usize) -> Result<Cow<'_, ComponentSum>> {
    let output_count = sum.output_count();
    if output_count == 1 {
        return Ok(Cow::Borrowed(sum));
    }
    let mut weights = vec![-(output_count as f64).recip(); output_count];
    weights[output] += 1.0;
    let components = sum.components.iter().map(|component| combine_outputs(component.clone(), &weights));
    Ok(Cow::Owned(ComponentSum {
        intercepts: combine_rows(&sum.intercepts, &weights),
        components: components.collect::<Result<_>>()?,
    }))
}

/// For `values` that have all outputs for each element in turn.
fn combine_rows(values: &[f64], weights: &[f64]) -> Vec<f64> {
    values.chunks_exact(weights.len()).map(|row| dot(row, weights)).collect()
}

fn combine_single_rows(values: &[f32], weights: &[f64]) -> Vec<f32> {
    let combine = |row: &[f32]| row.iter().zip(weights).map(|(&value, weight)| f64::from(value) * weight).sum::<f64>();
    values.chunks_exact(weights.len()).map(|row| combine(row) as f32).collect()
}

/// For `values` that have all elements for each output in turn.
fn combine_columns(values: &[f64], weights: &[f64]) -> Vec<f64> {
    let length = values.len() / weights.len();
    let combine = |index: usize| values[index..].iter().step_by(length).zip(weights).map(|(a, b)| a * b).sum();
    (0..length).map(combine).collect()
}

fn combine_outputs(mut component: Component, weights: &[f64]) -> Result<Component> {
    match &mut component {
        Component::Linear(term) => {
            term.slopes = combine_rows(&term.slopes, weights);
            term.missing_values = combine_rows(&term.missing_values, weights);
        }
        Component::Spline(term) => term.values = combine_rows(&term.values, weights),
        Component::Categorical(term) => term.values = combine_rows(&term.values, weights),
        Component::Tensor(term) => term.coefficients = combine_columns(&term.coefficients, weights),
        Component::Learned(term) => term.coefficients = combine_columns(&term.coefficients, weights),
        Component::Kernel(term) => {
            term.landmarks.projections = vec![combine_columns(&term.landmarks.projections.concat(), weights)];
        }
        Component::Text(term) => term.weights = combine_single_rows(&term.weights, weights),
        Component::Trees(term) => term.ensemble = Arc::new(combine_tree_outputs(&term.ensemble, weights)?),
        Component::Network(term) => combine_network_outputs(term, weights)?,
    }
    Ok(component)
}

fn combine_tree_outputs(ensemble: &Ensemble, weights: &[f64]) -> Result<Ensemble> {
    let combine_tree = |tree: &Tree| Tree {
        first_output: 0,
        splits: tree.splits.clone(),
        leaf_values: combine_rows(&tree.leaf_values, &weights[tree.outputs()]),
        leaf_weights: tree.leaf_weights.clone(),
    };
    let trees = ensemble.trees().iter().map(combine_tree).collect();
    Ok(Ensemble::new(ensemble.feature_count(), combine_rows(ensemble.intercepts(), weights), trees)?)
}

fn combine_network_outputs(term: &mut NetworkTerm, weights: &[f64]) -> Result<()> {
    let mut parts = term.network.parts().clone();
    parts.objective = Loss::Squared.into();
    parts.intercepts = combine_rows(&parts.intercepts, weights);
    if let Some(layer) = parts.layers.last_mut() {
        layer.weights = combine_single_rows(&layer.weights, weights);
        layer.biases = combine_single_rows(&layer.biases, weights);
    }
    term.network = Arc::new(parts.try_into()?);
    Ok(())
}
