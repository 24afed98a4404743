//! Fits many tables from one population, and compares each summary with the model's true scores.

use foldwise::model::{FitSummary, Model};
use foldwise::table::Table;
use serde_json::Value;

use super::populations::Population;
use super::simulation::{Simulation, predict_columns};
use super::{compute_mean, map_seeds};

pub const PREDICTION_COVERAGE: f64 = 0.9;

pub struct Replicate {
    pub summary: FitSummary,
    /// The saved model's scores on the population, in the order of `Scores::list_scores`.
    pub true_scores: [f64; 3],
    /// The fraction of the population inside its prediction interval. It is NaN for classes.
    pub prediction_coverage: f64,
}

impl Replicate {
    /// Whether the interval of the score at `index` holds the truth.
    pub fn covers_score(&self, index: usize) -> bool {
        let scores = self.summary.test.list_scores();
        scores.get(index).is_some_and(|(_, score)| (score.low..=score.high).contains(&self.true_scores[index]))
    }
}

pub fn run_replicates(population: &Population, row_count: usize, count: u64, options: &Value) -> Vec<Replicate> {
    // The truth must be ten times as precise as the estimate. Heavy tails need more rows still.
    let new_rows = (population.draw)(u64::MAX - 1, (30 * row_count).max(30_000));
    let new_table = new_rows.to_table();
    map_seeds(count, |seed| score_model(&(population.draw)(seed, row_count).fit_model(options), &new_rows, &new_table))
}

/// The summaries of tables whose target is taken from another table, so that the features say nothing of it.
pub fn run_null_replicates(population: &Population, row_count: usize, count: u64, options: &Value) -> Vec<FitSummary> {
    let is_varied = |table: &Simulation| table.targets().array_windows().any(|[a, b]| a != b);
    map_seeds(count, |seed| {
        let other = (1..).map(|attempt| (population.draw)(attempt * count + seed, row_count)).find(is_varied).unwrap();
        let mut table = (population.draw)(seed, row_count).without_column("y");
        table.columns.extend(other.columns.into_iter().filter(|column| column.name == "y"));
        table.fit_summary(options)
    })
}

fn score_model(model: &Model, rows: &Simulation, table: &Table) -> Replicate {
    let summary = model.fit_summary().unwrap().clone();
    let targets = rows.targets();
    let weights = rows.find_values("weight").map_or_else(|| vec![1.0; targets.len()], <[f64]>::to_vec);
    let total_weight: f64 = weights.iter().sum();
    let average = |get_value: &dyn Fn(usize) -> f64| {
        weights.iter().enumerate().map(|(row, weight)| weight * get_value(row)).sum::<f64>() / total_weight
    };
    if summary.classes.is_empty() {
        let columns = predict_columns(model, table, Some(PREDICTION_COVERAGE));
        let squared_error = average(&|row| (targets[row] - columns[0][row]).powi(2));
        let mean = average(&|row| targets[row]);
        let true_scores = [
            squared_error.sqrt(),
            average(&|row| (targets[row] - columns[0][row]).abs()),
            1.0 - squared_error / average(&|row| (targets[row] - mean).powi(2)),
        ];
        let prediction_coverage = average(&|row| (columns[1][row]..=columns[2][row]).contains(&targets[row]).into());
        return Replicate { summary, true_scores, prediction_coverage };
    }
    let columns = predict_columns(model, table, None);
    let get_probability = |row: usize| columns[targets[row] as usize][row];
    let true_scores = [
        average(&|row| -get_probability(row).ln()),
        average(&|row| columns.iter().all(|column| column[row] <= get_probability(row)).into()),
        compute_mean(columns.iter().enumerate().map(|(class, column)| estimate_auc(column, targets, class as f64))),
    ];
    Replicate { summary, true_scores, prediction_coverage: f64::NAN }
}

/// The probability that a row of `class` outscores another row, over 20 other rows for each.
fn estimate_auc(scores: &[f64], targets: &[f64], class: f64) -> f64 {
    let (positives, negatives): (Vec<usize>, Vec<usize>) = (0..targets.len()).partition(|&row| targets[row] == class);
    let pairs = positives.iter().cycle().take(20 * positives.len().min(2000)).zip(negatives.iter().cycle());
    compute_mean(pairs.map(|(&a, &b)| f64::from(scores[a] > scores[b]) + 0.5 * f64::from(scores[a] == scores[b])))
}
