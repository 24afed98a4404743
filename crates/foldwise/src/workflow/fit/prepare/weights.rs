//! Tells counts from sampling weights.

use crate::data::{CORRELATION_ALLOWANCE, ColumnProfile, Duplicates, Reading, Sample, Variable};
use crate::model::WeightKind;

const MAX_SMALL_COUNT: f64 = 5.0;
/// A tabulation with no small count fills at least one in this many of its likely cells. Nested columns empty the rest.
const STRUCTURAL_ALLOWANCE: f64 = 8.0;

/// Weights are counts if the table looks like a tabulation: integer weights on distinct rows of discrete values, with
/// no more repeats than so few possible rows explain.
pub fn infer_weight_kind(
    weights: &ColumnProfile,
    variables: &[Variable],
    sample: &Sample,
    duplicates: Duplicates,
) -> WeightKind {
    if !weights.numbers.is_integer || weights.numbers.max <= 1.0 || duplicates.fraction > 0.0 {
        return WeightKind::Sampling;
    }
    let columns = variables
        .iter()
        .zip(&sample.frame.values)
        .filter(|(variable, _)| !matches!(variable.reading, Reading::Calendar(_)));
    let mut log_cell_count = 0.0;
    let mut entropy = 0.0;
    let total_weight: f64 = sample.metadata.weights.iter().sum();
    for values in columns.map(|(_, values)| &values[..]).chain([&sample.metadata.targets[..]]) {
        let mut cells: Vec<(u64, f64)> =
            values.iter().map(|value| value.to_bits()).zip(sample.metadata.weights.iter().copied()).collect();
        cells.sort_by_key(|cell| cell.0);
        let sum_weights = |run: &[(u64, f64)]| run.iter().map(|cell| cell.1).sum::<f64>() / total_weight;
        let frequencies: Vec<f64> = cells.chunk_by(|a, b| a.0 == b.0).map(sum_weights).collect();
        // A tabulation repeats each value, where a measurement does not.
        if 3 * frequencies.len() > 2 * sample.row_count() {
            return WeightKind::Sampling;
        }
        log_cell_count += (frequencies.len() as f64).ln();
        entropy -= frequencies.iter().map(|frequency| frequency * frequency.ln()).sum::<f64>();
    }
    let row_count = sample.population_size() as f64;
    let observation_count = row_count * weights.numbers.mean;
    let repeat_fraction = 1.0 - row_count / observation_count;
    let chance_repeat_fraction = 0.5 * observation_count / log_cell_count.exp();
    // So many observations would reach far more cells than a survey has respondents.
    let expected_row_count = observation_count.min(entropy.exp());
    // Where some likely cells are empty, others hold only a few observations.
    let allowance = if weights.numbers.min <= MAX_SMALL_COUNT { CORRELATION_ALLOWANCE } else { STRUCTURAL_ALLOWANCE };
    if repeat_fraction <= CORRELATION_ALLOWANCE * chance_repeat_fraction && expected_row_count <= allowance * row_count
    {
        WeightKind::Count
    } else {
        WeightKind::Sampling
    }
}
