//! Serial dependence, along a date column or along the order of the rows.

use super::DetectedDependence;
use super::statistics::{compute_residuals, get_robust_targets, standardise_and_clamp, test_correlation};
use crate::Result;
use crate::data::{Reading, SplitBy, compute_time_key};
use crate::model::{Evidence, Finding, FindingKind, SplitStrategy};
use crate::table::{Kind, NameHints};
use crate::workflow::fit::prepare::{PreparedTable, SplitRule};
use crate::workflow::fit::validation::{CvPlan, CvResult, TrainingData, to_reported_error};
use crate::workflow::scoring::Dependence;

/// Forward chaining cuts the rows into this many blocks.
const BLOCK_COUNT: u16 = 6;
/// Only the last blocks decide the split, so that each fit has seen at least half of the period.
const DECIDING_BLOCK_COUNT: u16 = 3;
const MAX_DATE_COLUMNS: usize = 3;
const MIN_DISTINCT_DATES: usize = 12;
const MAX_MISSING_FRACTION: f64 = 0.2;
/// The chronological loss must be this many times that of a random order, with equally many training rows.
const MIN_LOSS_RATIO: f64 = 1.1;
const MIN_DATE_CORRELATION: f64 = 0.05;
const MIN_REPORTED_CORRELATION: f64 = 0.1;

fn test_autocorrelation(values: &[f64], order: &[usize]) -> Option<f64> {
    let ordered = standardise_and_clamp(&order.iter().map(|&row| values[row]).collect::<Vec<_>>());
    test_correlation(ordered.array_windows().map(|&[a, b]| (a, b)), MIN_DATE_CORRELATION)
}

/// Finds a date column along which forecast residuals are correlated, and forecasts are clearly worse.
pub fn detect_time_dependence(
    table: &PreparedTable<'_>,
    data: &TrainingData<'_>,
    selected: &CvResult,
) -> Result<Option<DetectedDependence>> {
    let dates = data.variables().iter().zip(&data.sample.frame.values).filter(|(variable, _)| {
        // A birth date is an attribute, and not the time of the observation.
        variable.column.kind == Kind::Dates
            && variable.reading == Reading::Number
            && !NameHints::new(&variable.column.name).is_birth_date()
    });
    let weights = &data.sample.metadata.weights;
    let objective = selected.description.objective;
    let mut best: Option<(f64, f64, &str)> = None;
    for (variable, times) in dates.take(MAX_DATE_COLUMNS) {
        // The sample is in random order, so a stable sort breaks ties at random.
        let random_order: Vec<usize> = (0..data.row_count()).collect();
        let mut order = random_order.clone();
        order.sort_by_key(|&row| compute_time_key(times[row]));
        let missing_count = times.iter().filter(|time| time.is_nan()).count();
        let distinct_count = order[missing_count..].chunk_by(|&a, &b| times[a] == times[b]).count();
        if distinct_count < MIN_DISTINCT_DATES || missing_count as f64 > MAX_MISSING_FRACTION * order.len() as f64 {
            continue;
        }
        let residuals = compute_residuals(data, objective, &selected.out_of_fold);
        if [&get_robust_targets(data), &residuals].iter().all(|values| test_autocorrelation(values, &order).is_none()) {
            continue;
        }
        let plans = [&order, &random_order]
            .map(|order| CvPlan::forward_chaining(order, BLOCK_COUNT, DECIDING_BLOCK_COUNT, weights));
        let scores = selected.model.revalidate(data, &plans)?;
        let loss_ratio = scores[0].validation_loss / scores[1].validation_loss;
        order.retain(|&row| plans[0].find_holding_split(row).is_some());
        // Forecast errors are not centred, since a shared bias is dependence too.
        let forecast_errors = compute_residuals(data, objective, &scores[0].out_of_fold);
        let limit =
            3.0 * (order.iter().map(|&row| forecast_errors[row].powi(2)).sum::<f64>() / order.len() as f64).sqrt();
        let get_error = |row: usize| forecast_errors[row].min(limit).max(-limit);
        let correlation =
            test_correlation(order.array_windows().map(|&[a, b]| (get_error(a), get_error(b))), MIN_DATE_CORRELATION);
        if let Some(correlation) = correlation
            && loss_ratio > best.map_or(MIN_LOSS_RATIO, |(ratio, ..)| ratio)
        {
            best = Some((loss_ratio, correlation, &variable.column.name));
        }
    }
    let Some((_, correlation, name)) = best else { return Ok(None) };
    Ok(Some(DetectedDependence {
        rule: Some(SplitRule {
            split_by: SplitBy::Time(table.source.find(name)?),
            strategy: SplitStrategy::Time(name.to_owned()),
        }),
        finding: Finding::new(
            FindingKind::SerialDependence,
            vec![name.to_owned()],
            Evidence::TimeDependence { correlation },
        ),
    }))
}

/// Tests the out-of-fold residuals of adjacent rows: in time under a chronological split, and otherwise in the file.
pub fn find_autocorrelation(
    data: &TrainingData<'_>,
    selected: &CvResult,
    strategy: &SplitStrategy,
) -> Result<Option<Finding>> {
    let positions = &data.sample.positions;
    let unit_keys = &data.sample.metadata.unit_keys;
    let targets = data.targets();
    let dependence = data.all_rows.dependence;
    let mut order: Vec<usize> = (0..data.row_count()).collect();
    order.sort_unstable_by_key(|&row| {
        (if dependence == Dependence::Chronological { unit_keys[row] } else { 0 }, positions[row])
    });
    // In a table sorted by its target, adjacent rows are alike without being dependent.
    let rise_count = order.array_windows().filter(|&&[a, b]| targets[a] < targets[b]).count();
    let fall_count = order.array_windows().filter(|&&[a, b]| targets[a] > targets[b]).count();
    if rise_count.min(fall_count) <= data.objective().class_count().unwrap_or(0) {
        return Ok(None);
    }
    let residuals =
        standardise_and_clamp(&compute_residuals(data, selected.description.objective, &selected.out_of_fold));
    let test_within = |max_distance: usize| {
        let pairs = order.array_windows().filter(|&&[a, b]| {
            positions[a].abs_diff(positions[b]) <= max_distance
                && !(dependence == Dependence::Grouped && unit_keys[a] == unit_keys[b])
        });
        test_correlation(pairs.map(|&[a, b]| (residuals[a], residuals[b])), MIN_REPORTED_CORRELATION)
    };
    // In a sample of a large table, few rows have their true neighbour.
    let Some(correlation) = test_within(1).or_else(|| test_within(usize::MAX)) else { return Ok(None) };
    if let SplitStrategy::Time(name) = strategy {
        let evidence = Evidence::Autocorrelation { correlation, loss: None };
        return Ok(Some(Finding::new(FindingKind::SerialDependence, vec![name.clone()], evidence)));
    }
    let plan = CvPlan::forward_chaining(&order, BLOCK_COUNT, BLOCK_COUNT - 1, &data.sample.metadata.weights);
    let strict_loss = to_reported_error(data.objective(), selected.model.revalidate(data, &[plan])?[0].validation_loss);
    let evidence = Evidence::Autocorrelation {
        correlation,
        loss: Some(to_reported_error(data.objective(), selected.score.validation_loss)),
    };
    Ok(Some(Finding {
        strict_loss: Some(strict_loss),
        ..Finding::new(FindingKind::SerialDependence, Vec::new(), evidence)
    }))
}
