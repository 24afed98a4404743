//! Components of one variable. Their arrays have one value per output, for each knot or level in turn.

use serde::{Deserialize, Serialize};

use crate::data::Frame;
use crate::features::{clamp_value, locate_value, validate_knots};
use crate::invariant::{Validation, check_index, check_length, check_that};

/// `slope * (value - center)`, with the value clamped to `range`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LinearTerm {
    /// The variable's index.
    pub variable: usize,
    /// The value at which the term is 0.
    pub center: f64,
    /// The term is constant outside this range.
    pub range: Option<(f64, f64)>,
    /// One per output.
    pub slopes: Vec<f64>,
    /// The term where the variable is missing, for each output.
    pub missing_values: Vec<f64>,
}

impl LinearTerm {
    pub(super) fn add_to(&self, frame: &Frame<'_>, output_count: usize, raw_predictions: &mut [f64]) {
        let values = frame.values[self.variable].iter();
        let range = self.range.unwrap_or((f64::MIN, f64::MAX));
        let evaluate = |value: f64, slope: f64, missing_value: f64| {
            if value.is_nan() { missing_value } else { slope * (clamp_value(value, range) - self.center) }
        };
        // With one output the loop vectorises over rows, and otherwise over outputs.
        if let ([slope], [missing_value]) = (&self.slopes[..], &self.missing_values[..]) {
            for (raw_prediction, &value) in raw_predictions.iter_mut().zip(values) {
                *raw_prediction += evaluate(value, *slope, *missing_value);
            }
            return;
        }
        for (row, &value) in raw_predictions.chunks_exact_mut(output_count).zip(values) {
            for ((raw_prediction, &slope), &missing_value) in row.iter_mut().zip(&self.slopes).zip(&self.missing_values)
            {
                *raw_prediction += evaluate(value, slope, missing_value);
            }
        }
    }

    pub(super) fn validate(&self, variable_count: usize, output_count: usize) -> Validation {
        check_index("variable", self.variable, "variables", variable_count)?;
        check_length("slopes", self.slopes.len(), output_count)?;
        check_length("missing_values", self.missing_values.len(), output_count)
    }
}

/// Linear interpolation between knots. It is constant outside them, and 0 where the variable is missing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SplineTerm {
    /// The variable's index.
    pub variable: usize,
    /// Two or more ascending values.
    pub knots: Vec<f64>,
    /// The term at each knot.
    pub values: Vec<f64>,
}

impl SplineTerm {
    pub(super) fn add_to(&self, frame: &Frame<'_>, output_count: usize, raw_predictions: &mut [f64]) {
        let rows = raw_predictions.chunks_exact_mut(output_count).zip(frame.values[self.variable].iter());
        for (row, &value) in rows.filter(|(_, value)| !value.is_nan()) {
            let position = locate_value(&self.knots, value);
            let (left, right) = self.values[position.interval * output_count..].split_at(output_count);
            for ((raw_prediction, left), right) in row.iter_mut().zip(left).zip(right) {
                *raw_prediction += left + position.fraction * (right - left);
            }
        }
    }

    pub(super) fn validate(&self, variable_count: usize, output_count: usize) -> Validation {
        check_index("variable", self.variable, "variables", variable_count)?;
        validate_knots(&self.knots)?;
        check_length("values", self.values.len(), self.knots.len() * output_count)
    }
}

/// A value per level. It is 0 for an unseen level.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CategoricalTerm {
    /// The variable's index.
    pub variable: usize,
    /// The term at each level.
    pub values: Vec<f64>,
}

impl CategoricalTerm {
    pub(super) fn add_to(&self, frame: &Frame<'_>, output_count: usize, raw_predictions: &mut [f64]) {
        let level_count = (self.values.len() / output_count) as f64;
        let rows = raw_predictions.chunks_exact_mut(output_count).zip(frame.values[self.variable].iter());
        for (row, &level) in rows.filter(|(_, level)| **level < level_count) {
            for (raw_prediction, value) in row.iter_mut().zip(&self.values[level as usize * output_count..]) {
                *raw_prediction += value;
            }
        }
    }

    pub(super) fn validate(&self, variable_count: usize, output_count: usize) -> Validation {
        check_index("variable", self.variable, "variables", variable_count)?;
        check_that(self.values.len().is_multiple_of(output_count), "values", "must have one value per level and output")
    }
}
