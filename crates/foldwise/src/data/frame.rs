//! The values of some variables for some rows.

use std::borrow::Cow;
use std::ops::Range;

use foldwise_core::kernels::add_scaled;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::Variable;

/// Adds each row's offset to its one raw prediction. `offsets` is empty if the rows have none.
pub fn add_offsets(mut raw_predictions: Vec<f64>, offsets: &[f64]) -> Vec<f64> {
    let length = offsets.len().min(raw_predictions.len());
    add_scaled(&mut raw_predictions[..length], 1.0, &offsets[..length]);
    raw_predictions
}

/// The values of some variables for some rows, stored by variable.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Frame<'a> {
    pub row_count: usize,
    pub values: Vec<Cow<'a, [f64]>>,
    /// The index and the cells of each variable that is a text or the code of one. A missing cell is empty.
    pub texts: Vec<(usize, Cow<'a, [SmolStr]>)>,
}

impl<'a> Frame<'a> {
    /// A frame with no text variables.
    pub fn new(row_count: usize, values: Vec<Cow<'a, [f64]>>) -> Self {
        Self { row_count, values, texts: Vec::new() }
    }

    /// The cells of `variable`, or none if it is not a text variable.
    pub fn get_texts(&self, variable: usize) -> &[SmolStr] {
        self.texts.iter().find(|(index, _)| *index == variable).map_or(&[], |(_, cells)| cells)
    }

    /// The values of each of `variables` in turn.
    pub fn concatenate_columns(&self, variables: &[usize]) -> Vec<f64> {
        variables.iter().map(|&variable| &self.values[variable][..]).collect::<Vec<_>>().concat()
    }

    /// Each row's sum of the offsets among `variables`, which this frame starts with. It is empty if there are none.
    pub fn sum_offsets(&self, variables: &[Variable]) -> Vec<f64> {
        let mut sums = Vec::new();
        for (_, values) in variables.iter().zip(&self.values).filter(|(variable, _)| variable.is_offset()) {
            sums.resize(self.row_count, 0.0);
            add_scaled(&mut sums, 1.0, values);
        }
        sums
    }

    /// Borrows consecutive rows.
    pub fn slice(&self, rows: Range<usize>) -> Frame<'_> {
        Frame {
            row_count: rows.len(),
            values: self.values.iter().map(|values| Cow::from(&values[rows.clone()])).collect(),
            texts: self.texts.iter().map(|(variable, cells)| (*variable, Cow::from(&cells[rows.clone()]))).collect(),
        }
    }

    /// Copies the rows at `indices`.
    pub fn gather(&self, indices: &[usize]) -> Frame<'static> {
        let gather_texts = |cells: &[SmolStr]| indices.iter().map(|&row| cells[row].clone()).collect();
        Frame {
            row_count: indices.len(),
            values: self.values.iter().map(|values| indices.iter().map(|&row| values[row]).collect()).collect(),
            texts: self.texts.iter().map(|(variable, cells)| (*variable, gather_texts(cells))).collect(),
        }
    }

    /// Copies the variables at `indices`.
    pub fn select_variables(&self, indices: &[usize]) -> Self {
        let renumber = |(variable, cells): &(usize, Cow<'a, [SmolStr]>)| {
            Some((indices.iter().position(|index| index == variable)?, cells.clone()))
        };
        Self {
            row_count: self.row_count,
            values: indices.iter().map(|&index| self.values[index].clone()).collect(),
            texts: self.texts.iter().filter_map(renumber).collect(),
        }
    }

    /// Appends the rows of a frame of the same variables.
    pub fn append(&mut self, later: &Frame<'_>) {
        self.row_count += later.row_count;
        for (values, later_values) in self.values.iter_mut().zip(&later.values) {
            values.to_mut().extend_from_slice(later_values);
        }
        self.texts.resize_with(later.texts.len(), Default::default);
        for ((variable, cells), (later_variable, later_cells)) in self.texts.iter_mut().zip(&later.texts) {
            *variable = *later_variable;
            cells.to_mut().extend_from_slice(later_cells);
        }
    }
}
