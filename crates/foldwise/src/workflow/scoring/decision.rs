//! The scores of a classifier with class costs. The *positive* class is the one that costs most to miss.

use foldwise_core::stats::{Tail, argmax};

use super::accumulator::{LossTotals, ScoreAccumulator};
use super::metrics::{ScoredSample, compute_logit_interval};
use crate::data::RowMetadata;
use crate::model::{DecisionCurve, Score, Scores, ThresholdPoint};
use crate::privacy::is_disclosable;

/// The curve's thresholds are multiples of this step in log odds, up to this many steps either side of even odds.
const LOG_ODDS_STEP: f64 = 0.125;
const MAX_STEP_COUNT: i32 = 80;

/// Adds the expected cost, precision, recall and average precision, and returns their curves against the threshold.
/// Does nothing for a model without class costs.
pub fn add_decision_scores(
    sample: &ScoredSample<'_>,
    classes: &[String],
    scores: &mut Scores,
) -> Option<DecisionCurve> {
    let rows = sample.rows;
    let class = rows.find_positive_class()?;
    let retained = &rows.retained;
    let LossTotals { actual_positive, predicted_positive, true_positive, .. } = sample.means;
    scores.expected_cost = Some(sample.score_mean(|losses| losses.cost, Tail::Exponential));
    scores.precision = (predicted_positive > 0.0).then(|| {
        let is_predicted = |row: usize| retained.predicted_classes[row] == class;
        sample.score_conditional_accuracy(true_positive / predicted_positive, actual_positive, is_predicted)
    });
    scores.recall = (actual_positive > 0.0).then(|| {
        let baseline = sample.means.baseline_true_positive / actual_positive;
        let is_actual = |row: usize| retained.metadata.targets[row] == class as f64;
        sample.score_conditional_accuracy(true_positive / actual_positive, baseline, is_actual)
    });
    let probabilities = retained.list_probabilities(class);
    let mut order = Vec::from_iter(0..probabilities.len());
    order.sort_by(|&a, &b| probabilities[b].total_cmp(&probabilities[a]));
    let ranking = Ranking { class, probabilities, order };
    scores.average_precision = compute_average_precision(sample, &ranking);
    let threshold = match rows.class_costs[..] {
        [first, second] => Some(rows.get_cost(1 - class) / (first + second)),
        _ => None,
    };
    Some(DecisionCurve { class: classes[class].clone(), threshold, points: sweep_thresholds(rows, &ranking) })
}

/// For each class, the expected cost of missing it.
fn compute_missing_costs(rows: &ScoreAccumulator, probabilities: &[f64]) -> Vec<f64> {
    probabilities.iter().zip(&rows.class_costs).map(|(probability, cost)| probability * cost).collect()
}

/// The retained rows in descending `order` of their probability of `class`.
struct Ranking {
    class: usize,
    probabilities: Vec<f64>,
    order: Vec<usize>,
}

/// The mean over the positive rows of the precision at their threshold, with a delta-method interval.
fn compute_average_precision(sample: &ScoredSample<'_>, ranking: &Ranking) -> Option<Score> {
    let RowMetadata { targets, weights, .. } = &sample.rows.retained.metadata;
    let outcomes: Vec<f64> = targets.iter().map(|&target| f64::from(target == ranking.class as f64)).collect();
    let prevalence = sample.clusters.compute_mean(&outcomes);
    if prevalence == 0.0 {
        return None;
    }
    struct Step<'a> {
        rows: &'a [usize],
        positive_weight: f64,
        flagged_weight: f64,
        precision: f64,
    }
    let mut steps = Vec::new();
    let mut flagged_weight = 0.0;
    let mut found_weight = 0.0;
    for rows in ranking.order.chunk_by(|&a, &b| ranking.probabilities[a] == ranking.probabilities[b]) {
        let positive_weight: f64 = rows.iter().map(|&row| weights[row] * outcomes[row]).sum();
        flagged_weight += rows.iter().map(|&row| weights[row]).sum::<f64>();
        found_weight += positive_weight;
        steps.push(Step { rows, positive_weight, flagged_weight, precision: found_weight / flagged_weight });
    }
    let value = (steps.iter().map(|step| step.positive_weight * step.precision).sum::<f64>() / found_weight).min(1.0);
    // A row enters the precision at its own threshold and at every lower one.
    let mut influences = vec![0.0; outcomes.len()];
    let mut outcome_slope = 0.0;
    let mut dilution = 0.0;
    for step in steps.iter().rev() {
        outcome_slope += step.positive_weight / step.flagged_weight;
        dilution += step.positive_weight / step.flagged_weight * step.precision;
        for &row in step.rows {
            influences[row] = (outcomes[row] * (step.precision - value + outcome_slope) - dilution) / prevalence;
        }
    }
    let positive_count = prevalence * sample.clusters.compute_effective_size();
    let (low, high) = compute_logit_interval(value, sample.compute_retained_margin(&influences), positive_count);
    Some(Score { value, low, high, baseline: sample.means.actual_positive })
}

/// The results of predicting the positive class above each threshold, and the cheapest other class below it. The
/// points ascend, and the rows between two of them are disclosable.
fn sweep_thresholds(rows: &ScoreAccumulator, ranking: &Ranking) -> Vec<ThresholdPoint> {
    let RowMetadata { targets, weights, .. } = &rows.retained.metadata;
    let class_count = rows.class_costs.len();
    let distinct_count = rows.count_distinct_retained();
    let order: Vec<usize> = ranking.order.iter().copied().filter(|&row| row < distinct_count).collect();
    let compute_cost = |row: usize, predicted: usize| {
        let actual = targets[row] as usize;
        if predicted == actual { 0.0 } else { weights[row] * rows.get_cost(actual) }
    };
    let compute_unflagged_cost = |row: usize| {
        let mut costs = compute_missing_costs(rows, &rows.retained.predictions[row * class_count..][..class_count]);
        costs[ranking.class] = -1.0;
        compute_cost(row, argmax(&costs))
    };
    let get_positive_weight = |row: usize| if targets[row] == ranking.class as f64 { weights[row] } else { 0.0 };
    let unflagged_costs: Vec<f64> = (0..distinct_count).map(compute_unflagged_cost).collect();
    let total_weight: f64 = weights[..distinct_count].iter().sum();
    let positive_weight: f64 = (0..distinct_count).map(get_positive_weight).sum();
    let mut cost: f64 = unflagged_costs.iter().sum();
    let mut flagged_weight = 0.0;
    let mut found_weight = 0.0;
    let mut flagged_count = 0;
    let mut points = Vec::new();
    for step in -MAX_STEP_COUNT..=MAX_STEP_COUNT {
        let threshold = 1.0 / (1.0 + (f64::from(step) * LOG_ODDS_STEP).exp());
        let end = order.partition_point(|&row| ranking.probabilities[row] > threshold);
        let is_rest_disclosable = end == order.len() || is_disclosable(order.len() - end);
        if positive_weight == 0.0 || !is_disclosable(end - flagged_count) || !is_rest_disclosable {
            continue;
        }
        for &row in &order[flagged_count..end] {
            cost += compute_cost(row, ranking.class) - unflagged_costs[row];
            flagged_weight += weights[row];
            found_weight += get_positive_weight(row);
        }
        flagged_count = end;
        points.push(ThresholdPoint {
            threshold,
            expected_cost: cost.max(0.0) / total_weight,
            precision: found_weight / flagged_weight,
            recall: (found_weight / positive_weight).min(1.0),
            flagged_fraction: (flagged_weight / total_weight).min(1.0),
        });
    }
    points.reverse();
    points
}
