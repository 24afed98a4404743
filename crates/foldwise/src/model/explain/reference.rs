//! The typical values that contributions are measured from.

use crate::data::Frame;
use crate::model::{Histogram, Predictor};

const REFERENCE_ROW_COUNT: usize = 256;

/// Rows in which each variable has about its distribution in training. Only means over single variables are taken
/// from them, so how the variables are paired does not matter.
pub fn build_reference_rows(predictor: &Predictor) -> Frame<'static> {
    let build_column = |index: usize| match predictor.histograms.get(index) {
        Some(histogram) => list_quantiles(&list_masses(histogram, predictor.variables[index].level_count())).into(),
        None => vec![f64::NAN; REFERENCE_ROW_COUNT].into(),
    };
    Frame::new(REFERENCE_ROW_COUNT, (0..predictor.variables.len()).map(build_column).collect())
}

/// Values with their fractions. A number is represented by its deciles, and levels without a bin share theirs equally.
fn list_masses(histogram: &Histogram, level_count: Option<usize>) -> Vec<(f64, f64)> {
    let Histogram { edges, fractions, .. } = histogram;
    let other_levels: Vec<f64> =
        (0..level_count.unwrap_or(0)).map(|level| level as f64).filter(|level| !edges.contains(level)).collect();
    let other_fraction = fractions[edges.len()] / other_levels.len() as f64;
    (edges.iter().copied().zip(fractions.iter().copied()))
        .chain(other_levels.into_iter().map(|level| (level, other_fraction)))
        .chain([(f64::NAN, fractions[edges.len() + 1])])
        .collect()
}

/// The values at evenly spaced points of the cumulative mass.
fn list_quantiles(masses: &[(f64, f64)]) -> Vec<f64> {
    let total: f64 = masses.iter().map(|(_, mass)| mass).sum();
    let mut values = Vec::with_capacity(REFERENCE_ROW_COUNT);
    let mut cumulative = 0.0;
    for &(value, mass) in masses {
        cumulative += mass;
        let count = (cumulative / total * REFERENCE_ROW_COUNT as f64).round() as usize;
        values.resize(count.clamp(values.len(), REFERENCE_ROW_COUNT), value);
    }
    values.resize(REFERENCE_ROW_COUNT, f64::NAN);
    values
}
