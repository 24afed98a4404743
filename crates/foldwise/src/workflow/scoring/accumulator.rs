//! The mergeable statistics of scored rows.

use foldwise_core::kernels::dot;
use foldwise_core::loss::{Link, Objective};
use foldwise_core::stats::argmax;
use serde::{Deserialize, Serialize};

use super::MIN_PROBABILITY;
use crate::Result;
use crate::data::{Frame, RowMetadata, Variable};
use crate::model::Predictor;

/// The measures of one prediction, or their weighted sums. Those that the task lacks are 0.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct RowLosses {
    /// The squared error, deviance, pinball loss or log loss.
    pub loss: f64,
    pub squared_error: f64,
    pub absolute_error: f64,
    /// 1 if the predicted class is correct, or if a numeric target is at most its prediction.
    pub hit: f64,
    /// The cost of the predicted class.
    pub cost: f64,
}

impl RowLosses {
    fn for_number(prediction: f64, target: f64, loss: f64) -> Self {
        let residual = target - prediction;
        let hit = f64::from(residual <= 0.0);
        Self { loss, squared_error: residual * residual, absolute_error: residual.abs(), hit, cost: 0.0 }
    }

    fn for_class(probabilities: &[f64], actual_class: usize, is_correct: bool, cost: f64) -> Self {
        let probability = probabilities.get(actual_class).copied().unwrap_or(0.0);
        Self { loss: -probability.max(MIN_PROBABILITY).ln(), hit: is_correct.into(), cost, ..Self::default() }
    }

    fn add_scaled(&mut self, weight: f64, other: Self) {
        self.loss += weight * other.loss;
        self.squared_error += weight * other.squared_error;
        self.absolute_error += weight * other.absolute_error;
        self.hit += weight * other.hit;
        self.cost += weight * other.cost;
    }
}

/// The measures of one row, or their weighted sums.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct LossTotals {
    pub weight: f64,
    pub model: RowLosses,
    pub baseline: RowLosses,
    /// The gradient and the expected Hessian of half the baseline's deviance, with respect to its logarithm.
    pub baseline_gradient: f64,
    pub baseline_hessian: f64,
    /// Indicators for the costliest class.
    pub actual_positive: f64,
    pub predicted_positive: f64,
    pub true_positive: f64,
    pub baseline_true_positive: f64,
}

impl LossTotals {
    fn add_scaled(&mut self, weight: f64, other: Self) {
        self.weight += weight * other.weight;
        self.model.add_scaled(weight, other.model);
        self.baseline.add_scaled(weight, other.baseline);
        self.baseline_gradient += weight * other.baseline_gradient;
        self.baseline_hessian += weight * other.baseline_hessian;
        self.actual_positive += weight * other.actual_positive;
        self.predicted_positive += weight * other.predicted_positive;
        self.true_positive += weight * other.true_positive;
        self.baseline_true_positive += weight * other.baseline_true_positive;
    }

    pub fn compute_means(self) -> Self {
        let mut means = Self::default();
        means.add_scaled(self.weight.recip(), self);
        means
    }
}

/// The weighted moments of a regression's targets.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct TargetMoments {
    weight: f64,
    pub mean: f64,
    pub variance: f64,
    pub has_negative: bool,
    /// Whether any target is outside the domain of the model's loss.
    pub has_invalid: bool,
}

impl TargetMoments {
    fn new(RowMetadata { targets, weights, .. }: &RowMetadata, objective: Objective) -> Self {
        let weight: f64 = weights.iter().sum();
        let mean = dot(weights, targets) / weight;
        let squared_deviations: Vec<f64> = targets.iter().map(|target| (target - mean).powi(2)).collect();
        Self {
            weight,
            mean,
            variance: dot(weights, &squared_deviations) / weight,
            has_negative: targets.iter().any(|&target| target < 0.0),
            has_invalid: objective.find_invalid_target(targets).is_some(),
        }
    }

    fn merge(&mut self, other: Self) {
        if other.weight > 0.0 {
            self.weight += other.weight;
            let fraction = other.weight / self.weight;
            let delta = other.mean - self.mean;
            self.mean += fraction * delta;
            self.variance = (1.0 - fraction) * (self.variance + fraction * delta * delta) + fraction * other.variance;
            self.has_negative |= other.has_negative;
            self.has_invalid |= other.has_invalid;
        }
    }
}

/// The details of the rows from which intervals, rankings and plots are computed.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct RetainedRows {
    pub metadata: RowMetadata,
    /// Each row's prediction, or its class probabilities.
    pub predictions: Vec<f64>,
    pub losses: Vec<RowLosses>,
    pub baseline_losses: Vec<f64>,
    /// Empty for a regression.
    pub predicted_classes: Vec<usize>,
    /// The exponential of each row's offsets under a log link, and otherwise empty.
    pub exposures: Vec<f64>,
    /// Empty unless the model has a time column.
    pub times: Vec<f64>,
}

impl RetainedRows {
    fn append(&mut self, later: Self) {
        self.metadata.append(later.metadata);
        self.predictions.extend(later.predictions);
        self.losses.extend(later.losses);
        self.baseline_losses.extend(later.baseline_losses);
        self.predicted_classes.extend(later.predicted_classes);
        self.exposures.extend(later.exposures);
        self.times.extend(later.times);
    }

    pub fn list_measures(&self, get_measure: impl Fn(&RowLosses) -> f64) -> Vec<f64> {
        self.losses.iter().map(get_measure).collect()
    }

    pub fn get_exposure(&self, row: usize) -> f64 {
        self.exposures.get(row).copied().unwrap_or(1.0)
    }

    /// Each row's probability of `class`.
    pub fn list_probabilities(&self, class: usize) -> Vec<f64> {
        self.predictions.iter().skip(class).step_by(self.predictions.len() / self.losses.len()).copied().collect()
    }
}

/// The totals of all scored rows, and the details of some or all of them.
#[derive(Serialize, Deserialize)]
pub struct ScoreAccumulator {
    pub row_count: usize,
    pub(super) objective: Objective,
    /// The cost of missing each of the model's classes, or empty for equal costs.
    pub(super) class_costs: Vec<f64>,
    pub(super) time_variable: Option<Variable>,
    pub(super) totals: LossTotals,
    pub(super) targets: TargetMoments,
    class_count: usize,
    /// Row-major, by actual class.
    pub(super) confusion: Vec<usize>,
    pub(super) retained: RetainedRows,
}

impl ScoreAccumulator {
    /// `class_count` includes any classes that `predictor` lacks, and is 0 for a regression.
    pub fn new(predictor: &Predictor, class_count: usize) -> Self {
        Self {
            row_count: 0,
            objective: predictor.objective,
            class_costs: predictor.class_costs.clone(),
            time_variable: predictor.find_time_variable().map(|index| predictor.variables[index].clone()),
            totals: LossTotals::default(),
            targets: TargetMoments::default(),
            class_count,
            confusion: vec![0; class_count * class_count],
            retained: RetainedRows::default(),
        }
    }

    /// Whether no row was retained.
    pub fn is_empty(&self) -> bool {
        self.retained.losses.is_empty()
    }

    /// The number of retained rows, without repeated predictions for the same rows.
    pub(super) fn count_distinct_retained(&self) -> usize {
        self.retained.losses.len().min(self.row_count)
    }

    /// The cost of missing `class`.
    pub(super) fn get_cost(&self, class: usize) -> f64 {
        self.class_costs.get(class).copied().unwrap_or(1.0)
    }

    /// The last of the classes that cost most to miss, if the model has class costs.
    pub(super) fn find_positive_class(&self) -> Option<usize> {
        (0..self.class_costs.len()).max_by(|&a, &b| self.class_costs[a].total_cmp(&self.class_costs[b]))
    }

    /// Scores rows of positive weight, and retains those whose key is at most `key_limit`.
    pub fn add_rows(
        &mut self,
        predictor: &Predictor,
        frame: &Frame<'_>,
        metadata: &RowMetadata,
        key_limit: u64,
    ) -> Result<()> {
        let predictions = predictor.predict(frame)?;
        let baselines = predictor.predict_baseline(frame);
        let output_count = predictor.baseline.len();
        let retained_rows: Vec<usize> = (0..frame.row_count).filter(|&row| metadata.keys[row] <= key_limit).collect();
        let measures = if self.class_count > 0 {
            let classes: Vec<usize> =
                predictions.chunks_exact(output_count).map(|row| predictor.choose_class(row)).collect();
            for (&target, class) in metadata.targets.iter().zip(&classes) {
                self.confusion[target as usize * self.class_count + class] += 1;
            }
            self.retained.predicted_classes.extend(retained_rows.iter().map(|&row| classes[row]));
            self.measure_classes(predictor, &predictions, &baselines, &classes, &metadata.targets)
        } else {
            self.targets.merge(TargetMoments::new(metadata, self.objective));
            let offsets = frame.sum_offsets(&predictor.variables);
            if self.objective.link == Link::Log && !offsets.is_empty() {
                self.retained.exposures.extend(retained_rows.iter().map(|&row| offsets[row].exp()));
            }
            measure_numbers(self.objective, &predictions, &baselines, &metadata.targets)
        };
        for (&weight, &measures) in metadata.weights.iter().zip(&measures) {
            self.totals.add_scaled(weight, measures);
        }
        for &row in &retained_rows {
            self.retained.predictions.extend_from_slice(&predictions[row * output_count..][..output_count]);
            self.retained.losses.push(measures[row].model);
            self.retained.baseline_losses.push(measures[row].baseline.loss);
        }
        if let Some(variable) = predictor.find_time_variable() {
            self.retained.times.extend(retained_rows.iter().map(|&row| frame.values[variable][row]));
        }
        self.retained.metadata.append(metadata.gather(&retained_rows));
        self.row_count += frame.row_count;
        Ok(())
    }

    /// The baseline's accuracy is that of the most frequent class, and its cost that of the cheapest constant class.
    fn measure_classes(
        &self,
        predictor: &Predictor,
        probabilities: &[f64],
        baselines: &[f64],
        predicted_classes: &[usize],
        targets: &[f64],
    ) -> Vec<LossTotals> {
        let output_count = predictor.baseline.len();
        let positive_class = self.find_positive_class();
        let measure_row = |row: usize| {
            let [probabilities, frequencies] =
                [probabilities, baselines].map(|values| &values[row * output_count..][..output_count]);
            let actual = targets[row] as usize;
            let predicted = predicted_classes[row];
            let cheapest_class = predictor.choose_class(frequencies);
            let compute_cost = |class: usize| if class == actual { 0.0 } else { self.get_cost(actual) };
            let actual_positive = f64::from(Some(actual) == positive_class);
            let predicted_positive = f64::from(Some(predicted) == positive_class);
            LossTotals {
                weight: 1.0,
                model: RowLosses::for_class(probabilities, actual, predicted == actual, compute_cost(predicted)),
                baseline: RowLosses::for_class(
                    frequencies,
                    actual,
                    argmax(frequencies) == actual,
                    compute_cost(cheapest_class),
                ),
                actual_positive,
                predicted_positive,
                true_positive: actual_positive * predicted_positive,
                baseline_true_positive: actual_positive * f64::from(cheapest_class == actual),
                ..LossTotals::default()
            }
        };
        (0..targets.len()).map(measure_row).collect()
    }

    pub fn merge(&mut self, later: Self) {
        self.row_count += later.row_count;
        for (count, later_count) in self.confusion.iter_mut().zip(&later.confusion) {
            *count += later_count;
        }
        self.merge_repeat(later);
    }

    /// Adds other predictions for the same rows. Losses are averaged, and rows are not counted again.
    pub fn merge_repeat(&mut self, later: Self) {
        self.totals.add_scaled(1.0, later.totals);
        self.targets.merge(later.targets);
        self.retained.append(later.retained);
    }
}

/// Whether `objective` is scored by a deviance other than the squared error.
pub(super) fn has_deviance(objective: Objective) -> bool {
    objective.variance_power().is_some_and(|power| power > 0.0)
}

/// Each row's squared error, deviance or pinball loss, and the gradient of the loss that learners minimise.
pub(super) fn compute_losses(objective: Objective, predictions: &[f64], targets: &[f64]) -> (Vec<f64>, Vec<f64>) {
    // The canonical link accepts any prediction that bounds or an offset can produce.
    let canonical = Objective::from(objective.loss);
    let mut gradients = match has_deviance(objective) {
        true => predictions.iter().map(|prediction| prediction.max(f64::MIN_POSITIVE).ln()).collect(),
        false => predictions.to_vec(),
    };
    let mut losses = vec![0.0; targets.len()];
    canonical.compute_losses_and_gradients(&mut gradients, targets, &mut losses);
    let factor = if objective.quantile().is_some() { 1.0 } else { 2.0 };
    (losses.iter().map(|loss| factor * loss.max(0.0)).collect(), gradients)
}

fn measure_numbers(objective: Objective, predictions: &[f64], baselines: &[f64], targets: &[f64]) -> Vec<LossTotals> {
    let (losses, _) = compute_losses(objective, predictions, targets);
    let (baseline_losses, baseline_gradients) = compute_losses(objective, baselines, targets);
    let needs_hessian = has_deviance(objective);
    let measure_row = |row: usize| LossTotals {
        weight: 1.0,
        model: RowLosses::for_number(predictions[row], targets[row], losses[row]),
        baseline: RowLosses::for_number(baselines[row], targets[row], baseline_losses[row]),
        baseline_gradient: baseline_gradients[row],
        baseline_hessian: if needs_hessian { objective.compute_hessian(baselines[row], baselines[row]) } else { 0.0 },
        ..LossTotals::default()
    };
    (0..targets.len()).map(measure_row).collect()
}
