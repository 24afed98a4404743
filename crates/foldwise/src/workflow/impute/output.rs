//! The imputed table.

use foldwise_core::pool;

use super::field::Field;
use super::{Imputation, encode, fill};
use crate::Result;
use crate::data::{Reader, Reading};
use crate::table::{Cells, Chunk, Edit, OutputPlan, OutputTable, Table};

impl Imputation {
    /// The parsed columns of the table that was learned from, with missing cells filled.
    pub fn fill(&self, table: &Table) -> Result<Table> {
        self.stream_filled(table)?.collect_table(table.name())
    }

    /// Every column of that table's source, in which only the missing cells change.
    pub fn stream_filled<'a>(&'a self, table: &'a Table) -> Result<OutputTable<'a>> {
        pool::stage("filling");
        let reader = Field::reader(&self.fields, table.into())?;
        let to_edit = |(_, field): (usize, &Field)| {
            let levels =
                if let Reading::Levels { names, .. } = &field.variable.reading { names.clone() } else { Vec::new() };
            Edit { column_index: field.column, levels, has_fractions: false }
        };
        let plan = OutputPlan::Rewrite(self.iter_incomplete_fields().map(to_edit).collect());
        OutputTable::new(table, plan, move |chunk| self.compute_replacements(&reader, chunk))
    }

    fn iter_incomplete_fields(&self) -> impl Iterator<Item = (usize, &Field)> {
        self.fields.iter().enumerate().filter(|(_, field)| field.has_gaps)
    }

    /// For each incomplete field, cells that are present only where the chunk's are missing.
    fn compute_replacements(&self, reader: &Reader, chunk: &Chunk) -> Result<Vec<Cells>> {
        let frame = reader.read(chunk);
        let is_incomplete = |&row: &usize| {
            self.iter_incomplete_fields().any(|(index, field)| field.is_missing(frame.values[index][row]))
        };
        let rows: Vec<usize> = (0..frame.row_count).filter(is_incomplete).collect();
        let imputed = fill(&self.model, &encode(&self.fields, &frame.gather(&rows)))?;
        let to_cells = |(index, field): (usize, &Field)| {
            let mut values = vec![f64::NAN; chunk.rows];
            for (&row, features) in rows.iter().zip(imputed.chunks_exact(self.model.means.len())) {
                if field.is_missing(frame.values[index][row]) {
                    values[row] = field.decode(if self.from_others[index] { features } else { &self.model.means });
                }
            }
            if let Some(filler) = &self.tree_fillers[index] {
                let missing_rows: Vec<usize> = rows.iter().copied().filter(|&row| !values[row].is_nan()).collect();
                filler.fill_rows(&self.fields, index, &frame, &missing_rows, &mut values)?;
            }
            Ok(if field.is_categorical() {
                let to_level = |value: f64| if value.is_nan() { usize::MAX } else { value as usize };
                field.variable.decode_levels(values.into_iter().map(to_level))
            } else {
                Cells::from_values(field.variable.column.kind, values.into())
            })
        };
        self.iter_incomplete_fields().map(to_cells).collect()
    }
}
