//! What every kind of saved model implements.

use crate::data::{Frame, Variable};
use crate::features::Encoding;
use crate::invariant::Validation;
use crate::table::{Cells, Column};
use crate::{Error, Result};

/// Maps a table's variables to output columns.
pub(crate) trait TablePredictor: Sync {
    fn variables(&self) -> &[Variable];

    /// The columns that `predict` writes. `interval` is the requested coverage.
    fn list_output_columns(&self, interval: Option<f64>) -> Result<Vec<Column>>;

    /// The cells of those columns for the rows of `frame`.
    fn predict_cells(&self, frame: &Frame<'_>, interval: Option<f64>) -> Result<Vec<Cells>>;

    /// The columns that `--explain` appends. Fails if the model has no explanation.
    fn list_explanation_columns(&self) -> Result<Vec<Column>> {
        reject_explanation()
    }

    /// The values of each of those columns for the rows of `frame`.
    fn explain_rows(&self, _: &Frame<'_>) -> Result<Vec<Vec<f64>>> {
        reject_explanation()
    }

    /// Checks every size and index, so that no use of an edited file can panic.
    fn validate(&self) -> Validation;
}

/// An unsupervised learner, and the encoding of its features.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pipeline<T> {
    /// The map from variables to features.
    pub encoding: Encoding,
    /// The fitted learner.
    pub learner: T,
}

/// A learner that reads encoded features.
pub(crate) trait FeatureModel: Sync {
    fn list_output_columns(&self) -> Vec<Column>;

    /// One column of values per output column.
    fn compute_outputs(&self, encoding: &Encoding, frame: &Frame<'_>) -> Result<Vec<Vec<f64>>>;

    /// See [`TablePredictor::list_explanation_columns`].
    fn list_explanation_columns(&self, _: &Encoding) -> Result<Vec<Column>> {
        reject_explanation()
    }

    /// See [`TablePredictor::explain_rows`].
    fn explain_rows(&self, _: &Encoding, _: &Frame<'_>) -> Result<Vec<Vec<f64>>> {
        reject_explanation()
    }

    fn validate(&self, encoding: &Encoding) -> Validation;
}

impl<T: FeatureModel> TablePredictor for Pipeline<T> {
    fn variables(&self) -> &[Variable] {
        &self.encoding.variables
    }

    fn list_output_columns(&self, interval: Option<f64>) -> Result<Vec<Column>> {
        reject_interval(interval)?;
        Ok(self.learner.list_output_columns())
    }

    fn predict_cells(&self, frame: &Frame<'_>, _: Option<f64>) -> Result<Vec<Cells>> {
        let columns = self.learner.compute_outputs(&self.encoding, frame)?;
        Ok(columns.into_iter().map(|values| Cells::Numbers(values.into())).collect())
    }

    fn list_explanation_columns(&self) -> Result<Vec<Column>> {
        self.learner.list_explanation_columns(&self.encoding)
    }

    fn explain_rows(&self, frame: &Frame<'_>) -> Result<Vec<Vec<f64>>> {
        self.learner.explain_rows(&self.encoding, frame)
    }

    fn validate(&self) -> Validation {
        self.encoding.validate().map_err(|violation| violation.nest_in("encoding"))?;
        self.learner.validate(&self.encoding)
    }
}

fn reject_explanation<T>() -> Result<T> {
    Err(Error::Options("`--explain` needs a model from `fit` or `density`".into()))
}

/// Fails if an interval is requested from a model that has none.
pub(super) fn reject_interval(interval: Option<f64>) -> Result<()> {
    interval.map_or(Ok(()), |_| Err(Error::Options("`--interval` needs a regression model from `fit`".into())))
}
