//! A multilayer perceptron.

use std::sync::Arc;

use foldwise_core::rows::View;
use foldwise_core::supervised::network::NetworkModel;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::Frame;
use crate::invariant::{Validation, check_index, check_length};

/// A network whose features are `variables`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NetworkTerm {
    /// The indices of the variables.
    pub variables: Vec<usize>,
    /// The network.
    pub network: Arc<NetworkModel>,
}

impl NetworkTerm {
    pub(super) fn add_to(&self, frame: &Frame<'_>, raw_predictions: &mut [f64]) -> Result<()> {
        let columns = frame.concatenate_columns(&self.variables);
        let features = View::column_major(&columns, frame.row_count, self.variables.len());
        for (raw_prediction, value) in raw_predictions.iter_mut().zip(self.network.predict_raw(features.into())?) {
            *raw_prediction += value;
        }
        Ok(())
    }

    pub(super) fn scale(&mut self, factor: f64) -> Result<()> {
        let mut parts = self.network.parts().clone();
        parts.output_scale *= factor;
        super::scale_values(&mut parts.intercepts, factor);
        self.network = Arc::new(parts.try_into()?);
        Ok(())
    }

    pub(super) fn validate(&self, variable_count: usize, output_count: usize) -> Validation {
        for &variable in &self.variables {
            check_index("variables", variable, "variables", variable_count)?;
        }
        check_length("encoders", self.network.parts().feature_count(), self.variables.len())?;
        check_length("intercepts", self.network.parts().output_count(), output_count)
    }
}
