//! Groups the saved components into terms, and measures each term's and each column's importance.

use std::collections::BTreeMap;

use foldwise_core::kernels::add_scaled;
use foldwise_core::loss::Link;
use rayon::prelude::*;

use super::bands::Posterior;
use super::effects::EffectPlotter;
use super::maps::list_maps;
use super::rating::build_rating_table;
use super::surrogate::fit_surrogate;
use super::text_terms::list_text_effects;
use crate::Result;
use crate::data::{Frame, NumberProfile, Variable};
use crate::model::{Component, Effect, Importance, LocationEffect, PairEffect, RatingTable, TextEffect};
use crate::workflow::fit::validation::{FitData, FittedModel};

/// The most rows that terms are averaged over.
const MAX_ROW_COUNT: usize = 4096;
/// Limits those rows times the outputs.
const MAX_VALUE_COUNT: usize = 1 << 17;
/// The most rows whose values a rating table lists.
const MAX_RATED_ROW_COUNT: usize = 32_768;
const MAX_IMPORTANCES: usize = 300;
const MAX_EFFECTS: usize = 24;
const MAX_PAIRS: usize = 8;
/// The rows that are predicted with one column permuted, over all columns, and at least for each.
const PERMUTED_ROW_COUNT: usize = 2048;
const MIN_PERMUTED_ROWS_PER_COLUMN: usize = 32;

pub struct TermSummary {
    pub importance: Vec<Importance>,
    pub column_importance: Vec<Importance>,
    pub effects: Vec<Effect>,
    pub pairs: Vec<PairEffect>,
    pub text_effects: Vec<TextEffect>,
    pub maps: Vec<LocationEffect>,
    pub rating_table: Option<RatingTable>,
    /// The fraction of the raw prediction's variance that main effects and pairs explain.
    pub plotted_fraction: f64,
    /// For each variable that is not auxiliary, the standard deviation of all plotted terms that read it, in the first
    /// output.
    pub variable_deviations: Vec<f64>,
}

/// The components that share one set of variables, and their sum's distribution over the rows for each output.
pub struct TermGroup<'a> {
    /// Empty for what trees, networks and kernels add to the other terms.
    pub variables: Vec<usize>,
    pub components: Vec<&'a Component>,
    pub outputs: Vec<NumberProfile>,
}

pub fn evaluate_components(components: &[&Component], frame: &Frame<'_>, output_count: usize) -> Result<Vec<f64>> {
    let mut values = vec![0.0; frame.row_count * output_count];
    for component in components {
        component.add_to(frame, output_count, &mut values)?;
    }
    Ok(values)
}

pub fn get_output(values: &[f64], output: usize, output_count: usize) -> Vec<f64> {
    values.iter().skip(output).step_by(output_count).copied().collect()
}

fn profile_outputs(values: &[f64], output_count: usize) -> Vec<NumberProfile> {
    (0..output_count).map(|output| NumberProfile::from_values(&get_output(values, output, output_count))).collect()
}

fn compute_mean_variance(outputs: &[NumberProfile]) -> f64 {
    outputs.iter().map(|output| output.std_dev().powi(2)).sum::<f64>() / outputs.len() as f64
}

impl TermGroup<'_> {
    /// The root mean variance over the outputs.
    fn compute_deviation(&self) -> f64 {
        compute_mean_variance(&self.outputs).sqrt()
    }

    /// The `max_count` outputs with the largest variance, ascending by index.
    pub fn select_outputs(&self, max_count: usize) -> Vec<usize> {
        let mut outputs: Vec<usize> = (0..self.outputs.len()).collect();
        outputs.sort_by(|&a, &b| self.outputs[b].sum_of_squares.total_cmp(&self.outputs[a].sum_of_squares));
        outputs.truncate(max_count);
        outputs.sort_unstable();
        outputs
    }
}

/// The components that belong to no variables, less their surrogate.
struct Remainder<'a> {
    components: Vec<&'a Component>,
    surrogate: Vec<&'a Component>,
    output_count: usize,
}

impl Remainder<'_> {
    fn evaluate(&self, rows: &Frame<'_>) -> Result<Vec<f64>> {
        let mut values = evaluate_components(&self.components, rows, self.output_count)?;
        add_scaled(&mut values, -1.0, &evaluate_components(&self.surrogate, rows, self.output_count)?);
        Ok(values)
    }

    /// Its variance that involves each of `columns`, by permuting their variables (Jansen 1999).
    fn measure_columns(&self, columns: &[Vec<usize>], rows: &Frame<'_>) -> Result<Vec<f64>> {
        if self.components.is_empty() {
            return Ok(vec![0.0; columns.len()]);
        }
        let row_count = (PERMUTED_ROW_COUNT / columns.len()).max(MIN_PERMUTED_ROWS_PER_COLUMN).min(rows.row_count);
        let rows = rows.slice(0..row_count);
        let original = self.evaluate(&rows)?;
        let measure_column = |variables: &Vec<usize>| {
            let mut permuted = rows.clone();
            for &variable in variables {
                permuted.values[variable].to_mut().rotate_left(row_count / 2);
            }
            let squared_changes = self.evaluate(&permuted)?.into_iter().zip(&original).map(|(a, b)| (a - b).powi(2));
            Ok(0.5 * squared_changes.sum::<f64>() / original.len() as f64)
        };
        columns.par_iter().map(measure_column).collect()
    }
}

/// Each column's importance: the root of the summed variances of all terms that read it.
fn list_column_importance(
    variables: &[Variable],
    groups: &[TermGroup<'_>],
    remainder: &Remainder<'_>,
    rows: &Frame<'_>,
) -> Result<Vec<Importance>> {
    let mut columns: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, variable) in variables.iter().enumerate() {
        columns.entry(&variable.column.name).or_default().push(index);
    }
    let (names, columns): (Vec<&str>, Vec<Vec<usize>>) = columns.into_iter().unzip();
    let mut variances = remainder.measure_columns(&columns, rows)?;
    for group in groups {
        for &variable in &group.variables {
            variances[names.partition_point(|&name| name < variables[variable].column.name.as_str())] +=
                compute_mean_variance(&group.outputs);
        }
    }
    let to_importance =
        |(name, variance): (&str, f64)| Importance { columns: vec![name.to_owned()], size: variance.sqrt() };
    let mut importance: Vec<Importance> = names.into_iter().zip(variances).map(to_importance).collect();
    importance.sort_by(|a, b| b.size.total_cmp(&a.size));
    Ok(importance)
}

/// `fit` must be fitted to all rows of `data`.
pub fn summarise_terms(data: &FitData<'_>, target: &Variable, fit: &FittedModel) -> Result<TermSummary> {
    let variables = data.list_all_variables();
    let output_count = fit.sum.output_count();
    let rows =
        data.sample.frame.slice(0..data.sample.row_count().min(MAX_ROW_COUNT).min(MAX_VALUE_COUNT / output_count));
    let mut components_by_variables: BTreeMap<Vec<usize>, Vec<&Component>> = BTreeMap::new();
    for component in &fit.sum.components {
        components_by_variables.entry(component.list_term_variables()).or_default().push(component);
    }
    let opaque_components = components_by_variables.remove(&Vec::new()).unwrap_or_default();
    let evaluate_opaque = |component: &&Component| evaluate_components(&[component], &rows, output_count);
    let mut remainder_values = vec![0.0; rows.row_count * output_count];
    for values in opaque_components.par_iter().map(evaluate_opaque).collect::<Result<Vec<_>>>()? {
        add_scaled(&mut remainder_values, 1.0, &values);
    }
    let surrogate = match fit.blend.is_some() && !opaque_components.is_empty() {
        true => fit_surrogate(&data.variables, &rows, &remainder_values, output_count),
        false => Vec::new(),
    };
    for component in &surrogate {
        components_by_variables.entry(component.list_term_variables()).or_default().push(component);
    }
    let remainder = Remainder { components: opaque_components, surrogate: surrogate.iter().collect(), output_count };
    add_scaled(&mut remainder_values, -1.0, &evaluate_components(&remainder.surrogate, &rows, output_count)?);

    let is_plotted =
        |group: &TermGroup<'_>| (1..=2).contains(&group.variables.len()) && group.variables[0] < data.variables.len();
    let mut groups = Vec::new();
    let mut total_values = remainder_values.clone();
    let mut unplotted_values = remainder_values.clone();
    let mut pending = Vec::from_iter(components_by_variables);
    while !pending.is_empty() {
        // Batches bound the memory of the values, which are summed in order.
        let batch = pending.par_drain(pending.len().saturating_sub(16)..).map(|(variables, components)| {
            let values = evaluate_components(&components, &rows, output_count)?;
            Ok((TermGroup { variables, components, outputs: profile_outputs(&values, output_count) }, values))
        });
        for (group, values) in batch.collect::<Result<Vec<_>>>()? {
            add_scaled(&mut total_values, 1.0, &values);
            add_scaled(&mut unplotted_values, f64::from(!is_plotted(&group)), &values);
            groups.push(group);
        }
    }
    if !remainder.components.is_empty() {
        let outputs = profile_outputs(&remainder_values, output_count);
        groups.push(TermGroup { variables: Vec::new(), components: Vec::new(), outputs });
    }
    groups.sort_by(|a, b| b.compute_deviation().total_cmp(&a.compute_deviation()).then(a.variables.cmp(&b.variables)));
    let [total_variance, unplotted_variance] =
        [total_values, unplotted_values].map(|values| compute_mean_variance(&profile_outputs(&values, output_count)));

    let mut variable_deviations = vec![0.0; variables.len()];
    for group in &groups {
        for &variable in &group.variables {
            variable_deviations[variable] = group.outputs[0].std_dev().hypot(variable_deviations[variable]);
        }
    }
    variable_deviations.truncate(data.variables.len());
    let iter_groups = |order: usize| {
        groups
            .iter()
            .filter(move |group| is_plotted(group) && group.variables.len() == order && group.compute_deviation() > 0.0)
    };
    let plotter = EffectPlotter { variables: &data.variables, target, rows: &rows };
    let posterior = fit.blend.is_none().then(|| Posterior::new(data, &fit.linear_fit)).transpose()?;
    let to_importance = |group: &TermGroup<'_>| Importance {
        columns: group.variables.iter().map(|&variable| variables[variable].name()).collect(),
        size: group.compute_deviation(),
    };
    let mut rating_table = None;
    if fit.blend.is_none() && fit.description.objective.link == Link::Log {
        let rows = &data.sample.frame.slice(0..data.sample.row_count().min(MAX_RATED_ROW_COUNT));
        rating_table = build_rating_table(&EffectPlotter { rows, ..plotter }, fit.sum.intercepts[0], &groups)?;
    }
    Ok(TermSummary {
        maps: list_maps(&data.variables, target, &fit.sum, &data.sample.frame)?,
        rating_table,
        importance: groups.iter().take(MAX_IMPORTANCES).map(to_importance).collect(),
        column_importance: list_column_importance(&variables, &groups, &remainder, &rows)?,
        effects: (iter_groups(1).take(MAX_EFFECTS))
            .map(|group| plotter.plot_main_effect(group, posterior.as_ref()))
            .filter(|effect| !effect.as_ref().is_ok_and(|effect| effect.row_fractions.is_empty()))
            .collect::<Result<_>>()?,
        pairs: iter_groups(2)
            .take(MAX_PAIRS)
            .map(|group| plotter.plot_pair(group))
            .filter(|pair| !pair.as_ref().is_ok_and(|pair| pair.values.is_empty()))
            .collect::<Result<_>>()?,
        text_effects: list_text_effects(&variables, target, &fit.sum, &rows)?,
        plotted_fraction: (1.0 - unplotted_variance / total_variance.max(f64::MIN_POSITIVE)).max(0.0),
        variable_deviations,
    })
}
