//! Features learned from unlabelled rows.

use foldwise_core::rows::{Matrix, View};
use foldwise_core::unsupervised::{Coder, Coding, GraphFunctions};
use serde::{Deserialize, Serialize};

use super::{Encoding, Feature};
use crate::data::Frame;
use crate::invariant::{Validation, Violation, check_each, check_index, check_length, check_that};

/// An unsupervised representation of a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearnedFeatures {
    /// The representation's inputs: clamped numbers and level indicators.
    pub inputs: Vec<Feature>,
    /// The map from inputs to features.
    pub method: LearnedMethod,
}

/// How [`LearnedFeatures`] are computed from their inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LearnedMethod {
    /// The leading eigenfunctions of a nearest-neighbour graph, whose rows it stores.
    Graph(GraphFunctions),
    /// The positive and negative parts of soft-thresholded projections on a dictionary.
    Atoms {
        /// The dictionary, with one atom per row, row-major.
        atoms: Vec<f64>,
        /// The soft threshold.
        threshold: f64,
    },
}

impl LearnedFeatures {
    /// The inputs of all rows of `frame`, column-major.
    pub(crate) fn compute_input_columns(inputs: &[Feature], frame: &Frame<'_>) -> Vec<f64> {
        Encoding { dense: inputs.to_vec(), ..Encoding::default() }.compute_dense_columns(frame)
    }

    pub(crate) fn feature_count(&self) -> usize {
        match &self.method {
            LearnedMethod::Graph(functions) => functions.smoothness().len(),
            LearnedMethod::Atoms { atoms, .. } => 2 * atoms.len() / self.inputs.len(),
        }
    }

    /// Row-major features. The inputs are bounded, so only cancellation can fail, and its zeros are never read.
    pub(crate) fn compute_features(&self, frame: &Frame<'_>) -> Vec<f64> {
        let columns = Self::compute_input_columns(&self.inputs, frame);
        let x = View::column_major(&columns, frame.row_count, self.inputs.len()).into();
        let features = match &self.method {
            LearnedMethod::Graph(functions) => functions.transform(x),
            LearnedMethod::Atoms { atoms, threshold } => {
                let dictionary = Matrix::row_major(atoms, self.feature_count() / 2, self.inputs.len());
                let split_signs =
                    |codes: Vec<f64>| codes.iter().flat_map(|code| [code.max(0.0), (-code).max(0.0)]).collect();
                Coder::new(dictionary, Coding::Threshold(*threshold), false)
                    .and_then(|coder| coder.encode(x))
                    .map(split_signs)
            }
        };
        features.unwrap_or_else(|_| vec![0.0; frame.row_count * self.feature_count()])
    }

    pub(crate) fn validate(&self, variable_count: usize) -> Validation {
        check_each("inputs", &self.inputs, |input| match *input {
            Feature::Number { variable, scale, range, .. } => {
                check_index("variable", variable, "variables", variable_count)?;
                check_that(scale > 0.0 && range.is_some(), "number", "must have a positive scale and a range")
            }
            Feature::Level { variable, .. } => check_index("variable", variable, "variables", variable_count),
            _ => Err(Violation::new("feature", "must be a number or a level")),
        })?;
        match &self.method {
            LearnedMethod::Graph(functions) => check_length("inputs", self.inputs.len(), functions.width()),
            LearnedMethod::Atoms { atoms, threshold } => {
                let is_rectangular = !atoms.is_empty() && atoms.len().is_multiple_of(self.inputs.len());
                check_that(is_rectangular, "atoms", "must have one value per input")?;
                check_that(*threshold >= 0.0, "threshold", "must be at least 0")
            }
        }
    }
}
