//! Mean targets and predictions over time.

use super::ScoreAccumulator;
use super::bins::split_into_bins;
use crate::model::{TimeBucket, Timeline};
use crate::privacy::MIN_DISCLOSED_COUNT;
use crate::table::Kind;

const MAX_BUCKET_COUNT: usize = 120;
/// In days since 1970.
const FIRST_MONDAY: f64 = 4.0;
const MIN_CYCLE_COUNT: f64 = 6.0;

/// The days in the cycle that buckets must hold whole, since parts of weeks or of days would alias with their pattern.
fn choose_cycle(day_span: f64, row_count: usize) -> Option<f64> {
    let bucket_days = day_span / (row_count / MIN_DISCLOSED_COUNT).clamp(1, MAX_BUCKET_COUNT) as f64;
    let is_aliased = |cycle: f64, step: f64| bucket_days > step && day_span >= MIN_CYCLE_COUNT * cycle;
    [(7.0, 1.0), (1.0, 1.0 / 24.0)].into_iter().find(|&(cycle, step)| is_aliased(cycle, step)).map(|(cycle, _)| cycle)
}

/// `None` without a time column, for more than two classes, or if the rows fill fewer than two buckets.
pub fn compute_timeline(rows: &ScoreAccumulator) -> Option<Timeline> {
    let column = &rows.time_variable.as_ref()?.column;
    let retained = &rows.retained;
    let times = &retained.times;
    let (predictions, targets) = match rows.objective.class_count() {
        None => (retained.predictions.clone(), retained.metadata.targets.clone()),
        Some(2) => {
            let outcomes = retained.metadata.targets.iter().map(|&class| f64::from(class == 1.0));
            (retained.list_probabilities(1), outcomes.collect())
        }
        Some(_) => return None,
    };
    let mut order: Vec<usize> = (0..rows.count_distinct_retained()).filter(|&row| !times[row].is_nan()).collect();
    order.sort_by(|&a, &b| times[a].total_cmp(&times[b]));
    let weights = &retained.metadata.weights;
    let summarise_bucket = |bucket: &[usize]| {
        let weight: f64 = bucket.iter().map(|&row| weights[row]).sum();
        let average = |values: &[f64]| bucket.iter().map(|&row| weights[row] / weight * values[row]).sum();
        TimeBucket {
            time: average(times),
            actual: average(&targets),
            predicted: average(&predictions),
            rows: bucket.len(),
        }
    };
    let is_date = column.kind == Kind::Dates;
    let cycle = choose_cycle(times[*order.last()?] - times[order[0]], order.len()).filter(|_| is_date);
    let get_key = |row: usize| cycle.map_or(times[row], |days| ((times[row] - FIRST_MONDAY) / days).floor());
    let buckets = split_into_bins(&order, MAX_BUCKET_COUNT, get_key, |_| 1.0);
    (buckets.len() > 1).then(|| Timeline {
        column: column.name.clone(),
        is_date,
        buckets: buckets.into_iter().map(summarise_bucket).collect(),
    })
}
