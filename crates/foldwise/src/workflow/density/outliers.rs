//! The model of `outlier_score`, and the summary of the table's scores.

use foldwise_core::pool;
use foldwise_core::unsupervised::{OutlierEnsemble, OutlierModel};
use rayon::prelude::*;

use crate::Result;
use crate::data::{Frame, sort_present_values};
use crate::features::Encoding;
use crate::model::{OutlierColumn, OutlierInput, OutlierSummary, OutlierThreshold};
use crate::privacy::{MIN_DISCLOSED_COUNT, compute_masked_quantile, is_disclosable};
use crate::workflow::space::Space;

const MAX_TRAINING_ROW_COUNT: usize = 4096;
const MAX_SCORED_ROW_COUNT: usize = 16_384;
const ROWS_PER_TASK: usize = 1024;
const THRESHOLD_FRACTIONS: [f64; 4] = [0.1, 0.05, 0.01, 0.001];
/// The fraction of the rows, those with the highest scores, whose contributions are summarised.
const EXPLAINED_FRACTION: f64 = 0.01;
const MAX_LISTED_COLUMN_COUNT: usize = 10;

pub(super) fn fit_outlier_model(space: &Space<'_>, seed: u64) -> Result<(OutlierModel, OutlierSummary)> {
    let encoding = &space.encoding;
    let sample = space.get_unfenced_sample();
    let row_count = sample.row_count().min(MAX_TRAINING_ROW_COUNT);
    let model = OutlierEnsemble::default().with_min_component_size(MIN_DISCLOSED_COUNT).with_seed(seed).fit(
        &OutlierInput::new(encoding, &sample.frame.slice(0..row_count)).to_columns(),
        &OutlierInput::count_levels(encoding),
        &sample.metadata.weights[..row_count],
    )?;
    let frame = sample.frame.slice(0..sample.row_count().min(MAX_SCORED_ROW_COUNT));
    let score_rows = |first_row: usize| {
        let rows = frame.slice(first_row..frame.row_count.min(first_row + ROWS_PER_TASK));
        Ok(model.compute_scores(&OutlierInput::new(encoding, &rows).to_columns())?)
    };
    let first_rows = (0..frame.row_count).into_par_iter().step_by(ROWS_PER_TASK);
    let scores = pool::install(|| first_rows.map(score_rows).collect::<Result<Vec<_>>>())?.concat();
    let summary = OutlierSummary {
        thresholds: list_thresholds(&scores, space.source.row_count()),
        columns: rank_columns(&model, encoding, &frame, &scores)?,
    };
    Ok((model, summary))
}

fn list_thresholds(scores: &[f64], table_row_count: usize) -> Vec<OutlierThreshold> {
    let sorted = sort_present_values(scores);
    let to_threshold = |fraction: f64| {
        let score = compute_masked_quantile(&sorted, 1.0 - fraction)?;
        // Rounding and ties move the count, so it is taken again.
        let count = sorted.len() - sorted.partition_point(|&other| other <= score);
        let rows = (count as f64 / sorted.len() as f64 * table_row_count as f64).round() as usize;
        (is_disclosable((fraction * sorted.len() as f64) as usize) && count > 0).then_some(OutlierThreshold {
            score,
            fraction,
            rows,
        })
    };
    THRESHOLD_FRACTIONS.into_iter().filter_map(to_threshold).collect()
}

fn rank_columns(
    model: &OutlierModel,
    encoding: &Encoding,
    frame: &Frame<'_>,
    scores: &[f64],
) -> Result<Vec<OutlierColumn>> {
    let mut rows: Vec<usize> = (0..scores.len()).collect();
    rows.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    rows.truncate(((EXPLAINED_FRACTION * scores.len() as f64) as usize).max(MIN_DISCLOSED_COUNT));
    let contributions = OutlierInput::new(encoding, &frame.gather(&rows)).explain_scores(model)?.contributions;
    let sum_row =
        |row: usize| contributions.iter().map(|values| values[row].max(0.0)).sum::<f64>().max(f64::MIN_POSITIVE);
    let totals: Vec<f64> = (0..rows.len()).map(sum_row).collect();
    let mut columns = Vec::new();
    for (variable, values) in encoding.variables.iter().zip(&contributions) {
        let sum: f64 = values.iter().zip(&totals).map(|(value, total)| value.max(0.0) / total).sum();
        columns.push(OutlierColumn { column: variable.name(), fraction: sum / rows.len() as f64 });
    }
    columns.sort_by(|a, b| b.fraction.total_cmp(&a.fraction));
    columns.truncate(MAX_LISTED_COLUMN_COUNT);
    columns.retain(|column| column.fraction >= 0.01);
    Ok(columns)
}
