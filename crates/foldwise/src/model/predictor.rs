//! The model that `fit` saves.

use foldwise_core::loss::{Link, Objective};
use foldwise_core::stats::argmax;
use serde::{Deserialize, Serialize};

use super::conformal::PredictedRows;
use super::inference::{TablePredictor, reject_interval};
use super::{ComponentSum, ConformalModel, Histogram};
use crate::Result;
use crate::data::{Frame, Reading, Variable, add_offsets};
use crate::features::clamp_value;
use crate::invariant::{Validation, Violation, check_each, check_length, check_that};
use crate::table::{Cells, Column, Kind};

/// The most classes that a target may have.
pub const MAX_CLASSES: usize = 200;

/// The range that a regression's predictions are clamped to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PredictionBounds {
    /// The lowest prediction, if there is a limit.
    pub min: Option<f64>,
    /// The highest prediction, if there is a limit.
    pub max: Option<f64>,
}

impl PredictionBounds {
    pub(crate) fn clamp(self, prediction: f64) -> f64 {
        clamp_value(prediction, (self.min.unwrap_or(f64::NEG_INFINITY), self.max.unwrap_or(f64::INFINITY)))
    }
}

/// Predicts a number or a class: `prediction = inverse link(offsets + intercept + sum of components)`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Predictor {
    /// The variables that the components index, followed by any offsets: see [`Variable::is_offset`].
    pub variables: Vec<Variable>,
    /// The target, with its classes if it has any.
    pub target: Variable,
    /// The loss that the model was selected by, and its link.
    pub objective: Objective,
    /// The raw prediction without the offsets.
    pub sum: ComponentSum,
    /// The limits on extrapolation.
    pub bounds: PredictionBounds,
    /// The constant prediction that scores are compared with: the mean, the quantile, or each class's frequency. With
    /// offsets, it is the prediction at an offset of 0.
    pub baseline: Vec<f64>,
    /// The cost of missing each class, or empty if they are equal. The predicted class has the lowest expected cost.
    pub class_costs: Vec<f64>,
    /// The column that ordered the split, whose values are expected to drift.
    pub time_column: Option<String>,
    /// A regression's prediction intervals.
    pub conformal: Option<ConformalModel>,
    /// The distribution in training of each variable that is not auxiliary, for drift detection.
    pub histograms: Vec<Histogram>,
    /// The distributions of its predictions for the training rows, and of the cross-validated ones. A model with a time
    /// column has neither.
    pub prediction_histograms: Vec<Histogram>,
}

/// Each row's prediction, or each row's probability of every class in turn.
pub(crate) fn apply_inverse_link(objective: Objective, raw_predictions: &[f64]) -> Vec<f64> {
    let row_count = raw_predictions.len() / objective.output_count();
    let mut predictions = vec![0.0; row_count * objective.class_count().unwrap_or(1)];
    objective.write_predictions(raw_predictions, &mut predictions);
    predictions
}

impl Predictor {
    /// Row-major raw predictions, with the offsets.
    pub(crate) fn compute_raw_predictions(&self, frame: &Frame<'_>) -> Result<Vec<f64>> {
        Ok(add_offsets(self.sum.compute_raw_predictions(frame)?, &frame.sum_offsets(&self.variables)))
    }

    /// As [`Self::predict`], for the constant model and the rows' offsets.
    pub(crate) fn predict_baseline(&self, frame: &Frame<'_>) -> Vec<f64> {
        let offsets = frame.sum_offsets(&self.variables);
        if offsets.is_empty() {
            return self.baseline.repeat(frame.row_count);
        }
        let constant = match self.objective.link {
            Link::Identity => self.baseline[0],
            Link::Log => self.baseline[0].ln(),
            Link::Logit | Link::Softmax => (self.baseline[1] / self.baseline[0]).ln(),
        };
        apply_inverse_link(self.objective, &add_offsets(vec![constant; frame.row_count], &offsets))
    }

    /// The index of the variable that holds the values of the time column.
    pub(crate) fn find_time_variable(&self) -> Option<usize> {
        let name = self.time_column.as_ref()?;
        self.variables.iter().position(|variable| variable.column.name == *name && variable.reading == Reading::Number)
    }

    /// The index of the class to predict for one row's `probabilities`.
    pub fn choose_class(&self, probabilities: &[f64]) -> usize {
        if self.class_costs.is_empty() {
            return argmax(probabilities);
        }
        argmax(
            &probabilities
                .iter()
                .zip(&self.class_costs)
                .map(|(probability, cost)| probability * cost)
                .collect::<Vec<_>>(),
        )
    }

    /// Each row's prediction, or each row's probability of every class in turn.
    pub(crate) fn predict(&self, frame: &Frame<'_>) -> Result<Vec<f64>> {
        Ok(self.clamp_predictions(apply_inverse_link(self.objective, &self.compute_raw_predictions(frame)?)))
    }

    fn clamp_predictions(&self, mut predictions: Vec<f64>) -> Vec<f64> {
        for prediction in &mut predictions {
            *prediction = self.bounds.clamp(*prediction);
        }
        predictions
    }
}

impl TablePredictor for Predictor {
    fn variables(&self) -> &[Variable] {
        &self.variables
    }

    fn list_output_columns(&self, interval: Option<f64>) -> Result<Vec<Column>> {
        let make_column = |name: &str, kind| Column::new(name, kind);
        if self.objective.class_count().is_some() {
            reject_interval(interval)?;
            let classes = self.target.level_names();
            let probabilities = classes.iter().map(|class| make_column(&format!("p_{class}"), Kind::Numbers));
            return Ok(std::iter::once(self.target.to_output_column("prediction")).chain(probabilities).collect());
        }
        let names = match (interval, &self.conformal) {
            (Some(coverage), Some(conformal)) => {
                conformal.check_coverage(coverage).map(|()| &["prediction", "low", "high"][..])?
            }
            _ => reject_interval(interval).map(|()| &["prediction"][..])?,
        };
        Ok(names.iter().map(|name| make_column(name, Kind::Numbers)).collect())
    }

    fn predict_cells(&self, frame: &Frame<'_>, interval: Option<f64>) -> Result<Vec<Cells>> {
        let raw_predictions = self.compute_raw_predictions(frame)?;
        let predictions = apply_inverse_link(self.objective, &raw_predictions);
        let to_cells = |values: Vec<f64>| Cells::Numbers(values.into());
        if let Some(class_count) = self.objective.class_count() {
            let classes =
                self.target.decode_levels(predictions.chunks_exact(class_count).map(|row| self.choose_class(row)));
            let get_probabilities =
                |class| to_cells(predictions.iter().skip(class).step_by(class_count).copied().collect());
            return Ok(std::iter::once(classes).chain((0..class_count).map(get_probabilities)).collect());
        }
        let rows = PredictedRows {
            frame,
            raw_predictions: &raw_predictions,
            predictions: &predictions,
            link: self.objective.link,
            bounds: self.bounds,
        };
        let intervals = match (&self.conformal, interval) {
            (Some(conformal), Some(coverage)) => conformal.compute_intervals(&rows, coverage)?.to_vec(),
            _ => Vec::new(),
        };
        Ok(std::iter::once(self.clamp_predictions(predictions)).chain(intervals).map(to_cells).collect())
    }

    fn list_explanation_columns(&self) -> Result<Vec<Column>> {
        Ok(super::explain::list_columns(self))
    }

    fn explain_rows(&self, frame: &Frame<'_>) -> Result<Vec<Vec<f64>>> {
        super::explain::explain_rows(self, frame)
    }

    fn validate(&self) -> Validation {
        self.objective.validate().map_err(|error| Violation::new("objective", format_args!("is invalid: {error}")))?;
        let class_count = self.objective.class_count();
        check_that(self.target.level_count() == class_count, "target", "must have one level per class")?;
        check_that(self.target.column.kind != Kind::Dates, "target", "must not hold dates")?;
        check_length("baseline", self.baseline.len(), class_count.unwrap_or(1))?;
        let has_costs = self.class_costs.is_empty() || Some(self.class_costs.len()) == class_count;
        check_that(has_costs, "class_costs", "must be empty or have one value per class")?;
        let has_offsets = self.variables.iter().any(Variable::is_offset);
        check_that(!has_offsets || self.objective.link != Link::Softmax, "variables", "must have no offset")?;
        self.sum.validate(self.variables.len(), self.objective.output_count())?;
        let regular_count = self.variables.iter().take_while(|variable| !variable.is_auxiliary()).count();
        if let Some(conformal) = &self.conformal {
            conformal.validate(regular_count).map_err(|violation| violation.nest_in("conformal"))?;
        }
        check_each("prediction_histograms", &self.prediction_histograms, Histogram::validate)?;
        check_length("histograms", self.histograms.len(), regular_count)?;
        check_each("histograms", &self.histograms, Histogram::validate)
    }
}
