//! Each component's rule for dividing its value among its variables. The component must have one output.

use foldwise_core::kernels::{add_scaled, exp_in_place};
use foldwise_core::rows::View;

use super::Contributions;
use super::product::{ProductExplainer, ProductFactor};
use crate::Result;
use crate::data::Frame;
use crate::features::{BasisColumns, Factor, Feature};
use crate::model::component::evaluate_axes;
use crate::model::{
    CategoricalTerm, Component, KernelTerm, LinearTerm, NetworkTerm, SplineTerm, TensorTerm, TextTerm, TreesTerm,
};

fn compute_mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn evaluate_component(component: &Component, frame: &Frame<'_>) -> Result<Vec<f64>> {
    let mut values = vec![0.0; frame.row_count];
    component.add_to(frame, 1, &mut values)?;
    Ok(values)
}

pub fn add_contributions(
    component: &Component,
    frame: &Frame<'_>,
    reference: &Frame<'_>,
    contributions: &mut Contributions,
) -> Result<()> {
    match component {
        // Fitting has centered these on the training rows, except a text, which is measured from an empty one.
        Component::Linear(LinearTerm { variable, .. })
        | Component::Spline(SplineTerm { variable, .. })
        | Component::Text(TextTerm { variable, .. }) => {
            component.add_to(frame, 1, &mut contributions.by_variable[*variable])?;
        }
        Component::Categorical(CategoricalTerm { variable, .. }) => {
            let mean = compute_mean(&evaluate_component(component, reference)?);
            contributions.base_value += mean;
            component.add_to(frame, 1, &mut contributions.by_variable[*variable])?;
            for contribution in &mut contributions.by_variable[*variable] {
                *contribution -= mean;
            }
        }
        Component::Tensor(term) => explain_tensor(term, frame, reference, contributions),
        Component::Kernel(term) => explain_kernel(term, frame, reference, contributions),
        Component::Learned(term) => {
            let variables = term.features.inputs.iter().filter_map(|input| match *input {
                Feature::Number { variable, .. } | Feature::Level { variable, .. } => Some(variable),
                _ => None,
            });
            explain_by_permutations(component, variables.collect(), frame, contributions)?;
        }
        Component::Trees(term) => explain_trees(term, frame, contributions)?,
        Component::Network(term) => explain_network(term, frame, reference, contributions)?,
    }
    Ok(())
}

fn explain_tensor(term: &TensorTerm, frame: &Frame<'_>, reference: &Frame<'_>, contributions: &mut Contributions) {
    let bases = evaluate_axes(&term.axes, frame);
    let reference_bases = evaluate_axes(&term.axes, reference);
    let mut explainer = ProductExplainer::new(term.products.iter().map(Vec::len).max().unwrap_or(0), frame.row_count);
    let describe_factor = |&factor: &Factor| ProductFactor {
        variable: term.axes[factor.0].variable,
        values: bases.get_column(factor),
        mean: compute_mean(reference_bases.get_column(factor)),
    };
    for (factors, &coefficient) in term.products.iter().zip(&term.coefficients) {
        explainer.add_product(coefficient, &Vec::from_iter(factors.iter().map(describe_factor)), contributions);
    }
}

/// An RBF kernel is a product of one kernel per axis.
fn explain_kernel(term: &KernelTerm, frame: &Frame<'_>, reference: &Frame<'_>, contributions: &mut Contributions) {
    let bases = evaluate_axes(&term.axes, frame);
    let reference_bases = evaluate_axes(&term.axes, reference);
    let evaluate_factors = |center: &[f64], bases: &BasisColumns, row_count: usize| {
        let mut values = vec![0.0; term.axes.len() * row_count];
        for (&(factor, scale), coordinate) in term.landmarks.coordinates.iter().zip(center) {
            for (exponent, value) in values[factor.0 * row_count..].iter_mut().zip(bases.get_column(factor)) {
                *exponent -= (value * scale - coordinate).powi(2);
            }
        }
        exp_in_place(&mut values);
        values
    };
    let mut explainer = ProductExplainer::new(term.axes.len(), frame.row_count);
    for (center, &weight) in term.landmarks.centers.iter().zip(&term.landmarks.projections[0]) {
        let values = evaluate_factors(center, &bases, frame.row_count);
        let reference_values = evaluate_factors(center, &reference_bases, reference.row_count);
        let means = reference_values.chunks_exact(reference.row_count).map(compute_mean);
        let factors: Vec<ProductFactor<'_>> = (term.axes.iter().zip(values.chunks_exact(frame.row_count)).zip(means))
            .map(|((axis, values), mean)| ProductFactor { variable: axis.variable, values, mean })
            .collect();
        explainer.add_product(weight, &factors, contributions);
    }
}

/// Starts from a row of missing values and reveals `variables` one by one, in ascending and in descending order. The
/// mean of the two increments is the Shapley value wherever no more than two variables interact.
fn explain_by_permutations(
    component: &Component,
    mut variables: Vec<usize>,
    frame: &Frame<'_>,
    contributions: &mut Contributions,
) -> Result<()> {
    variables.sort_unstable();
    variables.dedup();
    let missing_values = vec![f64::NAN; frame.row_count];
    for _ in 0..2 {
        let mut revealed = Frame::new(frame.row_count, vec![(&missing_values).into(); frame.values.len()]);
        let mut previous = evaluate_component(component, &revealed)?;
        contributions.base_value += 0.5 * previous[0];
        for &variable in &variables {
            foldwise_core::pool::checkpoint()?;
            revealed.values[variable] = frame.values[variable].as_ref().into();
            let current = evaluate_component(component, &revealed)?;
            add_scaled(&mut contributions.by_variable[variable], 0.5, &current);
            add_scaled(&mut contributions.by_variable[variable], -0.5, &previous);
            previous = current;
        }
        variables.reverse();
    }
    Ok(())
}

/// Adds row-major `values`, which have one entry per feature and then the base value. A feature's entry is divided
/// equally among the variables that it reads.
fn add_feature_contributions(values: &[f64], feature_variables: &[&[usize]], contributions: &mut Contributions) {
    let width = feature_variables.len() + 1;
    contributions.base_value += values[width - 1];
    for (feature, variables) in feature_variables.iter().enumerate() {
        let fraction = (variables.len() as f64).recip();
        for &variable in *variables {
            for (contribution, row) in contributions.by_variable[variable].iter_mut().zip(values.chunks_exact(width)) {
                *contribution += fraction * row[feature];
            }
        }
    }
}

fn explain_trees(term: &TreesTerm, frame: &Frame<'_>, contributions: &mut Contributions) -> Result<()> {
    let columns = term.compute_feature_columns(frame);
    let features = View::column_major(&columns, frame.row_count, term.ensemble.feature_count());
    let crossed = term.statistics.iter().flat_map(|cross| vec![&cross.variables[..]; cross.feature_count()]);
    let feature_variables: Vec<&[usize]> = term.variables.chunks(1).chain(crossed).collect();
    add_feature_contributions(
        &term.ensemble.compute_contributions(features.into())?,
        &feature_variables,
        contributions,
    );
    Ok(())
}

fn explain_network(
    term: &NetworkTerm,
    frame: &Frame<'_>,
    reference: &Frame<'_>,
    contributions: &mut Contributions,
) -> Result<()> {
    let [columns, reference_columns] = [frame, reference].map(|frame| frame.concatenate_columns(&term.variables));
    let features = View::column_major(&columns, frame.row_count, term.variables.len());
    let reference_features = View::column_major(&reference_columns, reference.row_count, term.variables.len());
    let values = term.network.compute_contributions(features.into(), reference_features.into(), 0)?;
    add_feature_contributions(&values, &Vec::from_iter(term.variables.chunks(1)), contributions);
    Ok(())
}
