//! Arrow batches as a source of rows.

use arrow_array::RecordBatch;
use arrow_schema::{Field, SchemaRef};
use rayon::prelude::*;

use super::arrays::{read_array, to_header};
use super::column::Parser;
use super::evidence::Evidence;
use super::plan::Header;
use super::{Run, Sink, Source};
use crate::table::chunk_rows;
use crate::table::original::{BatchVisitor, Layout, OriginalRows};
use crate::table::store::Runs;
use crate::wording::list;
use crate::{Error, Result};

/// Batches are read in slices of this many chunks, which bounds the memory in flight.
const CHUNKS_PER_BATCH: usize = 8;
const SAMPLE_ROW_COUNT: usize = 256;

pub type BatchIterator<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

/// Batches that can be read more than once.
pub trait BatchProvider: Send + Sync + 'static {
    /// Starts from the first row, with batches of at most `max_row_count` rows.
    fn open(&self, max_row_count: usize) -> BatchIterator<'_>;
}

impl BatchProvider for Vec<RecordBatch> {
    fn open(&self, max_row_count: usize) -> BatchIterator<'_> {
        let mut next_row = 0;
        Box::new(self.iter().flat_map(move |batch| {
            // Slicing at multiples of `max_row_count` in the whole table lets chunks point into the batches.
            let first_row = next_row;
            let end_row = first_row + batch.num_rows();
            next_row = end_row;
            (first_row / max_row_count * max_row_count..end_row).step_by(max_row_count).map(move |boundary| {
                let start = boundary.max(first_row);
                Ok(batch.slice(start - first_row, end_row.min(boundary + max_row_count) - start))
            })
        }))
    }
}

pub struct ArrowSource {
    pub name: String,
    pub schema: SchemaRef,
    pub batches: Box<dyn BatchProvider>,
}

impl ArrowSource {
    /// The fields that have one value per cell, with their indices.
    fn get_scalar_fields(&self) -> Vec<(usize, &Field)> {
        let fields = self.schema.fields().iter().map(|field| &**field).enumerate();
        fields.filter(|(_, field)| !field.data_type().is_nested()).collect()
    }

    /// A note that names the nested fields, if there are any.
    pub fn describe_nested_fields(&self) -> Option<String> {
        let nested = self.schema.fields().iter().filter(|field| field.data_type().is_nested());
        let names: Vec<_> = nested.map(|field| field.name()).collect();
        (!names.is_empty()).then(|| format!("Skipped columns of lists or records: {}.", list(&names)))
    }

    pub fn read_batch(&self, batch: &RecordBatch, parsers: &[Parser]) -> Result<Run> {
        let name = &self.name;
        let read = |(&(index, field), parser): (&(usize, &Field), &Parser)| {
            let array = batch.columns().get(index).ok_or_else(|| Error::file(name, "a batch has too few columns"))?;
            read_array(array, field, parser)
                .map_err(|cause| Error::file(name, format!("column {:?}: {cause}", field.name())))
        };
        let columns = self.get_scalar_fields().par_iter().zip(parsers).map(read).collect::<Result<_>>()?;
        Ok(Run { rows: batch.num_rows(), columns })
    }
}

impl OriginalRows for ArrowSource {
    fn visit_batches(&self, field_indices: &[usize], visit: BatchVisitor<'_>) -> Result<()> {
        for batch in self.batches.open(CHUNKS_PER_BATCH * chunk_rows(self.schema.fields().len())) {
            if visit(batch?.project(field_indices).map_err(|cause| Error::file(&self.name, cause))?)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

impl Source for ArrowSource {
    const RUNS: Runs = Runs::Shared;

    fn get_row_noun(&self) -> &'static str {
        "row"
    }

    fn get_headers(&self) -> Vec<Header> {
        self.get_scalar_fields().into_iter().map(|(_, field)| to_header(field)).collect()
    }

    fn get_layout(&self) -> Layout {
        let field_by_header = self.get_scalar_fields().into_iter().map(|(index, _)| index).collect();
        Layout { schema: self.schema.clone(), field_by_header, is_text: false }
    }

    fn sample_evidence(&self) -> Result<Vec<Evidence>> {
        let choose_parser = |(_, field): (usize, &Field)| {
            if field.data_type().is_temporal() { Parser::Dropped } else { Parser::SAMPLE }
        };
        let parsers: Vec<_> = self.get_scalar_fields().into_iter().map(choose_parser).collect();
        let Some(batch) = self.batches.open(SAMPLE_ROW_COUNT).next() else {
            return Ok(vec![Evidence::default(); parsers.len()]);
        };
        Ok(self.read_batch(&batch?, &parsers)?.columns.into_iter().map(|(_, evidence)| evidence).collect())
    }

    fn read_rows(&self, parsers: &[Parser], sink: &mut Sink) -> Result<()> {
        sink.notes.extend(self.describe_nested_fields());
        for batch in self.batches.open(CHUNKS_PER_BATCH * sink.chunk_rows) {
            sink.push(vec![self.read_batch(&batch?, parsers)?])?;
        }
        Ok(())
    }
}
