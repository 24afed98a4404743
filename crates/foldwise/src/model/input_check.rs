//! Finds the cells of a table that a model cannot use: unseen levels, empty columns and distant values.

use std::collections::BTreeSet;

use foldwise_core::pool;
use rayon::prelude::*;
use serde::Serialize;

use super::extrapolation::{Extrapolation, ExtrapolationCounter};
use crate::Result;
use crate::data::{Reader, Reading, Variable};
use crate::model::Model;
use crate::table::{Cells, Table, format_date};
use crate::wording::{count, list};

const MAX_EXAMPLES: usize = 3;

/// The input columns on which a prediction has less information than the model was trained with.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct InputCheck {
    /// The categorical columns that contain levels for which the model has no effect.
    pub unseen_levels: Vec<UnseenLevels>,
    /// The model's columns that are missing in every row.
    pub empty_columns: Vec<String>,
    /// The rows on which a model from `fit` limits its extrapolation.
    pub extrapolation: Extrapolation,
}

/// The unseen levels of one column.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UnseenLevels {
    /// The column's name.
    pub column: String,
    /// The number of rows that have one.
    pub rows: usize,
    /// The first few, in sorted order.
    pub examples: Vec<String>,
}

#[derive(Clone, Default)]
struct ColumnCounts {
    has_value: bool,
    unseen_count: usize,
    examples: BTreeSet<String>,
}

impl ColumnCounts {
    /// `indices` are the cells' level indices, or empty if the variable is a number.
    fn from_cells(cells: &Cells, indices: &[f64]) -> Self {
        let is_present = |&row: &usize| match cells {
            Cells::Levels(levels) => levels.get(row).is_some(),
            Cells::Numbers(values) | Cells::Dates(values) => !values[row].is_nan(),
        };
        let mut counts = Self { has_value: (0..cells.rows()).any(|row| is_present(&row)), ..Self::default() };
        for row in (0..indices.len()).filter(|&row| indices[row].is_nan()).filter(is_present) {
            counts.unseen_count += 1;
            counts.add_example(match cells {
                Cells::Levels(levels) => levels.get(row).unwrap_or_default().to_owned(),
                Cells::Numbers(values) => values[row].to_string(),
                Cells::Dates(values) => format_date(values[row]),
            });
        }
        counts
    }

    fn add_example(&mut self, level: String) {
        self.examples.insert(level);
        if self.examples.len() > MAX_EXAMPLES {
            self.examples.pop_last();
        }
    }

    fn merge(mut self, other: Self) -> Self {
        self.has_value |= other.has_value;
        self.unseen_count += other.unseen_count;
        for level in other.examples {
            self.add_example(level);
        }
        self
    }
}

struct ChunkCounts {
    columns: Vec<ColumnCounts>,
    extrapolation: Extrapolation,
}

impl ChunkCounts {
    fn merge(self, other: Self) -> Self {
        Self {
            columns: self.columns.into_iter().zip(other.columns).map(|(a, b)| a.merge(b)).collect(),
            extrapolation: self.extrapolation.merge(other.extrapolation),
        }
    }
}

impl InputCheck {
    pub(super) fn compute(model: &Model, table: &Table) -> Result<Self> {
        let mut variables: Vec<(usize, &Variable)> = model.variables().iter().enumerate().collect();
        let auxiliary: Vec<_> = variables.extract_if(.., |(_, variable)| variable.is_auxiliary()).collect();
        // A date's calendar variables follow the date itself.
        variables.dedup_by(|later, first| later.1.column.name == first.1.column.name);
        let reader = Reader::new(model.variables(), table.into())?;
        let counter = model.predictor().ok().map(ExtrapolationCounter::new);
        let count_chunk = |index: usize| {
            let chunk = table.chunk(index)?;
            let frame = reader.read(&chunk);
            let count_column = |&(index, variable): &(usize, &Variable)| {
                // A code or a text also uses the levels that the variable lacks.
                let has_levels = matches!(variable.reading, Reading::Levels { .. })
                    && auxiliary.iter().all(|(_, other)| other.column.name != variable.column.name);
                let indices = if has_levels { &frame.values[index][..] } else { &[] };
                ColumnCounts::from_cells(&chunk.columns[reader.column_index(index)], indices)
            };
            Ok::<_, crate::Error>(ChunkCounts {
                columns: variables.iter().map(count_column).collect(),
                extrapolation: counter
                    .as_ref()
                    .map(|counter| counter.count_rows(&frame))
                    .transpose()?
                    .unwrap_or_default(),
            })
        };
        let counts = match table.chunks() {
            0 => return Ok(Self::default()),
            1 => count_chunk(0)?,
            chunk_count => pool::install(|| {
                let identity = || ChunkCounts {
                    columns: vec![ColumnCounts::default(); variables.len()],
                    extrapolation: Extrapolation::default(),
                };
                (0..chunk_count).into_par_iter().map(count_chunk).try_reduce(identity, |a, b| Ok(a.merge(b)))
            })?,
        };
        let mut check = Self { extrapolation: counts.extrapolation, ..Self::default() };
        for ((_, variable), counts) in variables.iter().zip(counts.columns) {
            let column = variable.column.name.clone();
            if !counts.has_value {
                check.empty_columns.push(column);
            } else if counts.unseen_count > 0 {
                let examples = counts.examples.into_iter().collect();
                check.unseen_levels.push(UnseenLevels { column, rows: counts.unseen_count, examples });
            }
        }
        Ok(check)
    }

    /// One sentence for each column with unseen levels, and one for each other kind of problem.
    pub fn to_notes(&self) -> Vec<String> {
        let describe = |UnseenLevels { column, rows, examples }: &UnseenLevels| {
            format!(
                "Column {column:?} has levels that the model has not seen in {}, such as {}. Those predictions do not \
                 use the column.",
                count(*rows, "row"),
                list(examples)
            )
        };
        let mut notes: Vec<String> = self.unseen_levels.iter().map(describe).collect();
        if !self.empty_columns.is_empty() {
            let columns = count(self.empty_columns.len(), "column");
            notes.push(format!(
                "Every cell is missing in {columns} that the model uses: {}.",
                list(&self.empty_columns)
            ));
        }
        notes.extend(self.extrapolation.to_notes());
        notes
    }
}
