//! Predictions for one row at a time, with no table in between.

use std::borrow::Cow;

use foldhash::HashMap;

use super::{Learner, Model, PredictOptions};
use crate::data::{Conversion, Frame, Reading, Variable};
use crate::table::{CellReader, Column, Kind, ROW_NAME, ReadOptions, Value};
use crate::{Error, Result};

/// A model prepared for single rows. It gives what [`Model::predict`] gives, and threads can share it.
#[derive(Clone, Debug)]
pub struct RowPredictor {
    learner: Learner,
    options: PredictOptions,
    inputs: Vec<Input>,
    input_indices: HashMap<String, usize>,
    outputs: Vec<Column>,
}

/// One column, and the variables that are derived from it.
#[derive(Clone, Debug)]
struct Input {
    reader: CellReader,
    conversions: Vec<(usize, Conversion)>,
    /// The variable that holds the cell's text.
    text_variable: Option<usize>,
    /// The variable that is NaN if the model can make no use of the cell's level.
    level_variable: Option<usize>,
}

/// The output columns of one row.
#[derive(Clone, Debug)]
pub struct RowPrediction<'a> {
    columns: &'a [Column],
    values: Vec<Value<'static>>,
    unseen_columns: Vec<&'a str>,
}

impl<'a> RowPrediction<'a> {
    /// The value of an output column, such as `prediction` or `p_yes`.
    pub fn get(&self, name: &str) -> Option<&Value<'static>> {
        self.iter().find(|(column, _)| *column == name).map(|(_, value)| value)
    }

    /// Each output column's name and value, in the order of `predict`.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &Value<'static>)> {
        self.columns.iter().map(|column| column.name.as_str()).zip(&self.values)
    }

    /// The input columns whose level the model has not seen, and so does not use.
    pub fn unseen_columns(&self) -> &[&'a str] {
        &self.unseen_columns
    }
}

impl RowPredictor {
    /// Of `options`, `interval` and `explain` apply. Fails if the model does not support them.
    pub fn new(model: &Model, options: &PredictOptions) -> Result<Self> {
        let (columns, column_indices) = Variable::group_by_column(model.variables());
        let input_indices = columns.iter().map(|column| column.name.clone()).zip(0..).collect();
        let read_options = model.read_options(&ReadOptions::default());
        let create_input = |column: &Column| {
            let reader = CellReader::new(column, &read_options)?;
            Ok(Input { reader, conversions: Vec::new(), text_variable: None, level_variable: None })
        };
        let mut inputs: Vec<Input> = columns.into_iter().map(create_input).collect::<Result<_>>()?;
        for (index, variable) in model.variables().iter().enumerate() {
            let input = &mut inputs[column_indices[index]];
            if variable.column.kind != input.reader.column.kind {
                return Err(Error::file("the model", format!("column {:?} has two kinds", variable.column.name)));
            }
            input.conversions.push((index, Conversion::new(&variable.column, &variable.reading)));
            match variable.reading {
                Reading::Levels { .. } => input.level_variable = Some(index),
                Reading::Code => input.level_variable = None,
                Reading::Text => (input.text_variable, input.level_variable) = (Some(index), None),
                _ => {}
            }
        }
        let outputs = options.list_computed_columns(model.learner().as_table_predictor())?;
        Ok(Self { learner: model.learner().clone(), options: options.clone(), inputs, input_indices, outputs })
    }

    /// The names of the columns that a row must have.
    pub fn input_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.inputs.iter().map(|input| input.reader.column.name.as_str())
    }

    /// The names of the columns of a prediction.
    pub fn output_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.outputs.iter().map(|column| column.name.as_str())
    }

    /// Predicts from named cells in any order, and ignores those that the model does not read. Fails if one of
    /// [`Self::input_names`] is absent: an empty cell is [`Value::Missing`].
    pub fn predict(&self, row: &[(&str, Value<'_>)]) -> Result<RowPrediction<'_>> {
        let mut cells = vec![None; self.inputs.len()];
        for (name, value) in row {
            if let Some(&index) = self.input_indices.get(*name) {
                cells[index] = Some(value);
            }
        }
        if let Some((name, _)) = self.input_names().zip(&cells).find(|(_, cell)| cell.is_none()) {
            return Err(Error::file(ROW_NAME, format!("there is no column {name:?}")));
        }
        self.predict_cells(cells.into_iter().flatten())
    }

    /// Predicts from one value for each of [`Self::input_names`], in that order.
    pub fn predict_ordered(&self, row: &[Value<'_>]) -> Result<RowPrediction<'_>> {
        if row.len() != self.inputs.len() {
            let message = format!("`row` has {} values; expected {}", row.len(), self.inputs.len());
            return Err(Error::file(ROW_NAME, message));
        }
        self.predict_cells(row.iter())
    }

    fn predict_cells<'a>(&self, cells: impl Iterator<Item = &'a Value<'a>>) -> Result<RowPrediction<'_>> {
        let learner = self.learner.as_table_predictor();
        let mut values = vec![f64::NAN; learner.variables().len()];
        let mut texts = Vec::new();
        let mut unseen_columns = Vec::new();
        for (input, cell) in self.inputs.iter().zip(cells) {
            let is_present = if input.reader.column.kind == Kind::Levels {
                let name = input.reader.read_level(cell);
                for (variable, conversion) in &input.conversions {
                    values[*variable] = conversion.convert_level(name.as_deref());
                }
                if let Some(variable) = input.text_variable {
                    texts.push((variable, vec![name.clone().unwrap_or_default()].into()));
                }
                name.is_some()
            } else {
                let number = input.reader.read_number(cell)?;
                for (variable, conversion) in &input.conversions {
                    values[*variable] = conversion.convert_number(number);
                    if !values[*variable].is_finite() && learner.variables()[*variable].is_offset() {
                        let message = format!(
                            "column {:?} is {:?}, but an offset must be a number, and an exposure above 0",
                            input.reader.column.name,
                            cell.to_string()
                        );
                        return Err(Error::file(ROW_NAME, message));
                    }
                }
                !number.is_nan()
            };
            if is_present && input.level_variable.is_some_and(|variable| values[variable].is_nan()) {
                unseen_columns.push(input.reader.column.name.as_str());
            }
        }
        let frame = Frame { row_count: 1, values: values.chunks(1).map(Cow::from).collect(), texts };
        let cells = self.options.compute_cells(learner, &frame)?;
        let values =
            cells.iter().zip(&self.outputs).map(|(cells, column)| Value::from_cells(cells, 0, column)).collect();
        Ok(RowPrediction { columns: &self.outputs, values, unseen_columns })
    }
}
