//! Tests whether new rows and their predictions are distributed as in training.

use statrs::distribution::{ChiSquared, ContinuousCDF};

use crate::Result;
use crate::data::{Frame, Reading, Variable};
use crate::model::{DistributionShift, Drift, EffectGrid, Evidence, Finding, FindingKind, Histogram, Predictor};
use crate::privacy::is_disclosable;
use crate::table::Kind;

/// The family-wise false-alarm rate.
const SIGNIFICANCE_LEVEL: f64 = 0.005;
/// A smaller total variation distance is not reported, however significant.
const MIN_DISTANCE: f64 = 0.1;
/// The most rows that describe a distribution in training.
const REFERENCE_ROW_COUNT: usize = 4096;

/// Stores in `predictor` the distributions of its variables and of its predictions on `training_rows`.
///
/// A flexible model is more confident on its training rows than on new ones, so `out_of_fold` predictions are a second
/// reference. Alone they would not do, since each fold's model moves the few distinct predictions of a simple one.
pub fn record_distributions(predictor: &mut Predictor, training_rows: &Frame<'_>, out_of_fold: &[f64]) -> Result<()> {
    // Duplicates are adjacent, so a systematic sample keeps their proportion.
    let row_count = training_rows.row_count.min(REFERENCE_ROW_COUNT);
    let indices: Vec<usize> = (0..row_count).map(|index| index * training_rows.row_count / row_count).collect();
    let rows = training_rows.gather(&indices);
    let variables = predictor.variables.iter().take_while(|variable| !variable.is_auxiliary());
    predictor.histograms = (variables.zip(&rows.values))
        .map(|(variable, values)| Histogram::new(values, variable.level_count().is_some()))
        .collect();
    if predictor.time_column.is_none() {
        let width = predictor.baseline.len();
        let references =
            [&predictor.predict(&rows)?, &out_of_fold[..out_of_fold.len().min(REFERENCE_ROW_COUNT * width)]];
        predictor.prediction_histograms =
            (references.into_iter().filter(|values| is_disclosable(values.len() / width)))
                .map(|values| Histogram::new(&list_monitored_values(predictor, values), width > 2))
                .collect();
    }
    Ok(())
}

/// Each row's prediction, its probability of the second of two classes, or its predicted class of more.
fn list_monitored_values(predictor: &Predictor, predictions: &[f64]) -> Vec<f64> {
    let get_value = |values: &[f64]| match *values {
        // Rounding keeps equal predictions in one bin on every processor.
        [value] | [_, value] => f64::from((value as f32).clamp(f32::MIN, f32::MAX)),
        _ => predictor.choose_class(values) as f64,
    };
    predictions.chunks_exact(predictor.baseline.len()).map(get_value).collect()
}

/// Compares `values` with `training`, whose levels or dates are those of `variable`. The test rejects below `level`.
fn measure_shift(variable: &Variable, training: &Histogram, values: &[f64], level: f64) -> DistributionShift {
    let current = training.count_values(values);
    let training_count = training.row_count.max(1) as f64;
    let current_count = current.row_count as f64;
    // A pseudo-count keeps a nearly empty bin from dominating.
    let pseudo_fraction = training_count.min(current_count).recip();
    let mut statistic = 0.0;
    let mut bin_count = 0.0;
    let mut distance = 0.0;
    let mut psi = 0.0;
    for (old, new) in training.fractions.iter().zip(&current.fractions).filter(|(old, new)| *old + *new > 0.0) {
        let pooled = (training_count * old + current_count * new) / (training_count + current_count) + pseudo_fraction;
        statistic += (old - new).powi(2) / (pooled * (training_count.recip() + current_count.recip()));
        bin_count += 1.0;
        distance += 0.5 * (old - new).abs();
        psi += (new - old) * (new.max(0.5 * pseudo_fraction) / old.max(0.5 * pseudo_fraction)).ln();
    }
    let p_value = match ChiSquared::new(bin_count - 1.0) {
        Ok(distribution) if statistic.is_finite() && statistic > 0.0 => distribution.sf(statistic),
        _ => 1.0,
    };
    let edges = training.edges.clone();
    let bins = match (training.is_categorical && variable.level_count().is_some(), variable.column.kind) {
        (true, _) => {
            let names = variable.level_names();
            EffectGrid::Levels(
                edges.iter().map(|&edge| names.get(edge as usize).cloned().unwrap_or_default()).collect(),
            )
        }
        (false, Kind::Dates) => EffectGrid::Dates(edges),
        (false, _) => EffectGrid::Numbers(edges),
    };
    let suppress = |histogram: &Histogram| {
        let is_shown = |fraction: f64| is_disclosable((fraction * histogram.row_count as f64).round() as usize);
        histogram.fractions.iter().map(|&fraction| if is_shown(fraction) { fraction } else { 0.0 }).collect()
    };
    DistributionShift {
        name: variable.name(),
        distance,
        psi,
        p_value,
        has_drifted: p_value < level && distance > MIN_DISTANCE,
        bins,
        training: suppress(training),
        current: suppress(&current),
    }
}

/// The shift from the nearest reference distribution. Predictions have drifted only if they differ from every one.
fn measure_prediction_shift(predictor: &Predictor, rows: &Frame<'_>, level: f64) -> Result<Option<DistributionShift>> {
    if predictor.prediction_histograms.is_empty() {
        return Ok(None);
    }
    let values = list_monitored_values(predictor, &predictor.predict(rows)?);
    let name = match &predictor.target.level_names()[..] {
        [_, second] => format!("p_{second}"),
        _ => "prediction".into(),
    };
    let measure = |histogram| measure_shift(&predictor.target, histogram, &values, level);
    let nearest = (predictor.prediction_histograms.iter().map(measure))
        .min_by(|a, b| a.has_drifted.cmp(&b.has_drifted).then(a.distance.total_cmp(&b.distance)));
    Ok(nearest.map(|shift| DistributionShift { name, ..shift }))
}

/// The drift of `rows`, and a finding each for drifted columns and for drifted predictions.
pub fn measure_drift(predictor: &Predictor, rows: &Frame<'_>) -> Result<(Drift, Vec<Finding>)> {
    if !is_disclosable(rows.row_count) {
        return Ok(Default::default());
    }
    let level = SIGNIFICANCE_LEVEL / (predictor.histograms.len() + 1) as f64;
    let mut shifts = Vec::new();
    for ((variable, histogram), values) in predictor.variables.iter().zip(&predictor.histograms).zip(&rows.values) {
        let is_time = predictor.time_column.as_ref() == Some(&variable.column.name);
        if !is_time && !matches!(variable.reading, Reading::Calendar(_) | Reading::Holiday(_)) {
            shifts.push((&variable.column.name, measure_shift(variable, histogram, values, level)));
        }
    }
    shifts.sort_by(|a, b| b.1.distance.total_cmp(&a.1.distance));
    let mut findings = Vec::new();
    let drifted = shifts.iter().filter(|(_, shift)| shift.has_drifted);
    if let Some((_, largest)) = drifted.clone().next() {
        let columns = drifted.map(|(column, _)| column.to_string()).collect();
        findings.push(Finding::new(FindingKind::Drift, columns, Evidence::Drift { fraction: largest.distance }));
    }
    let prediction = measure_prediction_shift(predictor, rows, level)?;
    if let Some(shift) = prediction.as_ref().filter(|shift| shift.has_drifted) {
        let evidence = Evidence::PredictionDrift { fraction: shift.distance };
        findings.push(Finding::new(FindingKind::Drift, Vec::new(), evidence));
    }
    Ok((Drift { columns: shifts.into_iter().map(|(_, shift)| shift).collect(), prediction }, findings))
}
