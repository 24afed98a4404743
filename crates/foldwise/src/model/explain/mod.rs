//! `predict --explain`: each column's contribution to a raw prediction.

mod components;
mod contrast;
mod product;
mod reference;

use foldwise_core::kernels::add_scaled;
use foldwise_core::loss::Link;
use foldwise_core::pool;
use rayon::prelude::*;

use super::{ComponentSum, Predictor, apply_inverse_link};
use crate::Result;
use crate::data::{Frame, Variable};
use crate::table::{Column, Kind};

/// Keeps a block's intermediate columns in cache.
const BLOCK_ROW_COUNT: usize = 1024;

/// The parts of some rows' raw predictions, for one output.
struct Contributions {
    base_value: f64,
    /// Each variable's contribution to each row.
    by_variable: Vec<Vec<f64>>,
}

pub(super) fn list_columns(predictor: &Predictor) -> Vec<Column> {
    let (columns, _) = Variable::group_by_column(&predictor.variables);
    let names = columns.into_iter().map(|column| format!("contribution_{}", column.name));
    std::iter::once("base_value".to_owned()).chain(names).map(|name| Column::new(name, Kind::Numbers)).collect()
}

/// The values of the columns of [`list_columns`].
pub(super) fn explain_rows(predictor: &Predictor, frame: &Frame<'_>) -> Result<Vec<Vec<f64>>> {
    let (input_columns, column_indices) = Variable::group_by_column(&predictor.variables);
    let reference = reference::build_reference_rows(predictor);
    let (outputs, mut totals) = list_explained_values(predictor, frame)?;
    let mut columns = vec![vec![0.0; frame.row_count]; 1 + input_columns.len()];
    for output in 0..predictor.sum.output_count() {
        let rows: Vec<usize> = (0..frame.row_count).filter(|&row| outputs[row] == output).collect();
        if rows.is_empty() {
            continue;
        }
        let sum = contrast::select_centered_output(&predictor.sum, output)?;
        let explain_block = |rows: &[usize]| explain_sum(&sum, &frame.gather(rows), &reference);
        let blocks: Vec<_> =
            pool::install(|| rows.par_chunks(BLOCK_ROW_COUNT).map(explain_block).collect::<Result<_>>())?;
        for (rows, block) in rows.chunks(BLOCK_ROW_COUNT).zip(blocks) {
            for &row in rows {
                columns[0][row] = block.base_value;
            }
            for (values, &column) in block.by_variable.iter().zip(&column_indices) {
                for (&row, value) in rows.iter().zip(values) {
                    columns[1 + column][row] += value;
                }
            }
        }
    }
    // An offset is given, so clipping takes nothing from it.
    let offsets = frame.sum_offsets(&predictor.variables);
    add_scaled(&mut totals[..offsets.len()], -1.0, &offsets);
    match_totals(&mut columns, &totals);
    for ((variable, values), column) in predictor.variables.iter().zip(&frame.values).zip(column_indices) {
        if variable.is_offset() {
            add_scaled(&mut columns[1 + column], 1.0, values);
        }
    }
    Ok(columns)
}

/// Each row's explained output, and the value that its contributions must sum to.
fn list_explained_values(predictor: &Predictor, frame: &Frame<'_>) -> Result<(Vec<usize>, Vec<f64>)> {
    let raw_predictions = predictor.compute_raw_predictions(frame)?;
    let predictions = apply_inverse_link(predictor.objective, &raw_predictions);
    let output_count = predictor.sum.output_count();
    let rows = raw_predictions.chunks_exact(output_count);
    let rows = rows.zip(predictions.chunks_exact(predictor.objective.class_count().unwrap_or(1)));
    let explain = |(raw, predictions): (&[f64], &[f64])| {
        let clamped = predictor.bounds.clamp(predictions[0]);
        match predictor.objective.link {
            Link::Softmax => {
                let class = predictor.choose_class(predictions);
                (class, raw[class] - raw.iter().sum::<f64>() / output_count as f64)
            }
            Link::Identity => (0, clamped),
            Link::Log if clamped != predictions[0] => (0, clamped.ln()),
            Link::Log | Link::Logit => (0, raw[0]),
        }
    };
    Ok(rows.map(explain).unzip())
}

fn explain_sum(sum: &ComponentSum, frame: &Frame<'_>, reference: &Frame<'_>) -> Result<Contributions> {
    let by_variable = vec![vec![0.0; frame.row_count]; frame.values.len()];
    let mut contributions = Contributions { base_value: sum.intercepts[0], by_variable };
    for component in &sum.components {
        pool::checkpoint()?;
        components::add_contributions(component, frame, reference, &mut contributions)?;
    }
    Ok(contributions)
}

/// Makes each row of `columns`, which start with the base value, sum to its total. What clipping or a network's rounding
/// removed is taken in proportion from the contributions of that sign, and only once those are 0 from the base value.
fn match_totals(columns: &mut [Vec<f64>], totals: &[f64]) {
    let Some((base_values, contributions)) = columns.split_first_mut() else { return };
    let mut excesses: Vec<f64> = base_values.iter().zip(totals).map(|(base_value, total)| base_value - total).collect();
    for values in contributions.iter() {
        add_scaled(&mut excesses, 1.0, values);
    }
    let mut fractions = vec![0.0; totals.len()];
    for values in contributions.iter() {
        for ((available, &value), excess) in fractions.iter_mut().zip(values).zip(&excesses) {
            *available += if value * excess > 0.0 { value } else { 0.0 };
        }
    }
    for ((fraction, excess), base_value) in fractions.iter_mut().zip(&excesses).zip(base_values) {
        let available = *fraction;
        *fraction = if excess.abs() < available.abs() { excess / available } else { 1.0 };
        // Rounding alone leaves the base value as it is in the other rows.
        if *fraction == 1.0 && (excess - available).abs() > 1e-12 * base_value.abs() {
            *base_value -= excess - available;
        }
    }
    for values in contributions {
        for ((value, fraction), excess) in values.iter_mut().zip(&fractions).zip(&excesses) {
            *value -= if *value * excess > 0.0 { fraction * *value } else { 0.0 };
        }
    }
}
