//! `predict`: applying any saved model to a table.

use foldwise_core::pool;
use serde::{Deserialize, Serialize};

use super::{InputCheck, TablePredictor};
use crate::Result;
use crate::data::{Frame, Reader, Variable};
use crate::model::Model;
use crate::table::{Cells, Column, OutputPlan, OutputTable, Purpose, ReadOptions, Table};

/// The options of `predict`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
pub struct PredictOptions {
    /// Add `low` and `high`, which hold the true value with this probability, such as 0.9
    #[cfg_attr(feature = "cli", arg(long, value_name = "SHARE"))]
    pub interval: Option<f64>,
    /// Add `base_value` and each column's contribution, which sum to the raw prediction or `outlier_score`
    #[cfg_attr(feature = "cli", arg(long))]
    pub explain: bool,
    /// Copy this input column to the output, or every column with "all"
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub keep: Vec<String>,
    /// How the table is read.
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub read: ReadOptions,
}

impl PredictOptions {
    /// How to read a table for `model`, so that its columns are as in training and every row is kept.
    pub fn reading(&self, model: &Model) -> ReadOptions {
        ReadOptions { purpose: Purpose::Predict, ..model.read_options(&self.read) }
    }

    /// The columns that these options make `learner` write.
    pub(super) fn list_computed_columns(&self, learner: &dyn TablePredictor) -> Result<Vec<Column>> {
        let mut columns = learner.list_output_columns(self.interval)?;
        if self.explain {
            columns.extend(learner.list_explanation_columns()?);
        }
        Ok(columns)
    }

    /// The cells of those columns for the rows of `frame`.
    pub(super) fn compute_cells(&self, learner: &dyn TablePredictor, frame: &Frame<'_>) -> Result<Vec<Cells>> {
        let mut cells = learner.predict_cells(frame, self.interval)?;
        if self.explain {
            cells.extend(learner.explain_rows(frame)?.into_iter().map(|values| Cells::Numbers(values.into())));
        }
        Ok(cells)
    }
}

impl Model {
    /// Counts the unseen levels and distant values, and finds the empty columns among this model's inputs.
    pub fn check_input(&self, table: &Table) -> Result<InputCheck> {
        InputCheck::compute(self, table)
    }

    /// One row of predictions for each row of `table`, in order, with the notes of [`Self::check_input`]. Kept columns
    /// come first, as text. Columns are matched by name: read the table with [`PredictOptions::reading`].
    pub fn predict(&self, table: &Table, options: &PredictOptions) -> Result<Table> {
        let predictions = self.stream_predictions(table, options)?.collect_table("predictions")?;
        Ok(predictions.with_notes(self.check_input(table)?.to_notes()))
    }

    /// As [`Self::predict`], but the rows need not fit in memory, and kept columns have their source's Arrow type.
    pub fn stream_predictions<'a>(&'a self, table: &'a Table, options: &PredictOptions) -> Result<OutputTable<'a>> {
        let learner = self.learner().as_table_predictor();
        let computed = options.list_computed_columns(learner)?;
        let plan = OutputPlan::Append { kept: options.keep.clone(), computed };
        let reader = Reader::new(self.variables(), table.into())?;
        Variable::validate_offsets(self.variables(), table.into())?;
        pool::stage("predicting");
        let options = options.clone();
        OutputTable::new(table, plan, move |chunk| options.compute_cells(learner, &reader.read(chunk)))
    }
}
