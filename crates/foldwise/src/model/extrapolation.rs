//! Counts the rows on which a predictor's limits on extrapolation take effect.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::Result;
use crate::data::{Frame, Reading};
use crate::model::Predictor;
use crate::wording::{count, list};

/// A value counts if it is outside its range by this fraction of the range's width. Any new sample has a few values
/// just outside, and clamping those changes little.
const RANGE_MARGIN: f64 = 0.1;

/// The rows whose predictions were bounded.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Extrapolation {
    /// The number of rows with a value far outside the range in which the model responds to its column.
    pub distant_rows: usize,
    /// The columns of those values.
    pub columns: BTreeSet<String>,
    /// The number of rows whose prediction is the ceiling of a log-link model.
    pub capped_rows: usize,
}

impl Extrapolation {
    pub(super) fn merge(mut self, other: Self) -> Self {
        self.distant_rows += other.distant_rows;
        self.columns.extend(other.columns);
        self.capped_rows += other.capped_rows;
        self
    }

    pub(super) fn to_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.distant_rows > 0 {
            notes.push(format!(
                "The model does not extrapolate to the values of {} in {}, which are far outside the training range. \
                 Those predictions use the nearest value that it supports.",
                list(&Vec::from_iter(&self.columns)),
                count(self.distant_rows, "row")
            ));
        }
        if self.capped_rows > 0 {
            notes.push(format!(
                "The prediction is capped at the model's ceiling in {}.",
                count(self.capped_rows, "row")
            ));
        }
        notes
    }
}

pub(super) struct ExtrapolationCounter<'a> {
    predictor: &'a Predictor,
    /// For each variable, the values that do not count, if any do.
    ranges: Vec<Option<(f64, f64)>>,
    ceiling: Option<f64>,
}

impl<'a> ExtrapolationCounter<'a> {
    pub fn new(predictor: &'a Predictor) -> Self {
        let widen = |(low, high): (f64, f64)| (low - RANGE_MARGIN * (high - low), high + RANGE_MARGIN * (high - low));
        let ranges = predictor.sum.find_input_ranges(&predictor.variables);
        // Counting needs the predictions again, so it is left to a ceiling that ordinary inputs can reach.
        let range_bound = predictor.conformal.as_ref().and_then(|conformal| conformal.max_center);
        Self {
            predictor,
            ranges: ranges.into_iter().map(|range| range.map(widen).filter(|range| range.0.is_finite())).collect(),
            ceiling: predictor.bounds.max.filter(|&max| range_bound.is_some_and(|bound| max < bound)),
        }
    }

    pub fn count_rows(&self, frame: &Frame<'_>) -> Result<Extrapolation> {
        let mut counts = Extrapolation::default();
        let mut are_distant = vec![false; frame.row_count];
        for ((variable, range), values) in self.predictor.variables.iter().zip(&self.ranges).zip(&frame.values) {
            let Some((low, high)) = *range else { continue };
            let is_distant = |value: f64| (value < low) | (value > high);
            if variable.reading == Reading::Number && values.iter().fold(false, |any, &value| any | is_distant(value)) {
                counts.columns.insert(variable.column.name.clone());
                for (flag, &value) in are_distant.iter_mut().zip(values.iter()) {
                    *flag |= is_distant(value);
                }
            }
        }
        counts.distant_rows = are_distant.iter().filter(|&&flag| flag).count();
        if let Some(ceiling) = self.ceiling {
            counts.capped_rows = self.predictor.predict(frame)?.iter().filter(|&&value| value >= ceiling).count();
        }
        Ok(counts)
    }
}
