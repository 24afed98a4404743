//! A sum of regression trees.

use std::sync::Arc;

use foldwise_core::rows::View;
use foldwise_core::supervised::tree::Ensemble;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::Frame;
use crate::features::TargetStatistics;
use crate::invariant::{Validation, check_each, check_index, check_length};

/// Trees whose features are `variables`, followed by those of each of `statistics`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TreesTerm {
    /// The indices of the variables that the trees read directly.
    pub variables: Vec<usize>,
    /// The features of large categories and of crosses.
    pub statistics: Arc<[TargetStatistics]>,
    /// The trees.
    pub ensemble: Arc<Ensemble>,
}

impl TreesTerm {
    /// The trees' features, column-major.
    pub(crate) fn compute_feature_columns(&self, frame: &Frame<'_>) -> Vec<f64> {
        let mut columns = frame.concatenate_columns(&self.variables);
        for statistics in self.statistics.iter() {
            statistics.append_columns(frame, &mut columns);
        }
        columns
    }

    pub(super) fn add_to(&self, frame: &Frame<'_>, raw_predictions: &mut [f64]) -> Result<()> {
        let columns = self.compute_feature_columns(frame);
        let features = View::column_major(&columns, frame.row_count, self.ensemble.feature_count());
        Ok(self.ensemble.add_raw_predictions(features.into(), raw_predictions)?)
    }

    pub(super) fn validate(&self, variable_count: usize, output_count: usize) -> Validation {
        for &variable in &self.variables {
            check_index("variables", variable, "variables", variable_count)?;
        }
        check_each("statistics", &self.statistics, |statistics| statistics.validate(variable_count))?;
        let statistic_count: usize = self.statistics.iter().map(TargetStatistics::feature_count).sum();
        check_length("features", self.ensemble.feature_count(), self.variables.len() + statistic_count)?;
        check_length("intercepts", self.ensemble.output_count(), output_count)
    }
}
