//! Reads Arrow batches that are on many machines by the rules for one table.
//!
//! Each part chooses parsers from its own first rows, and collects evidence. The merged evidence then decides. Only if
//! a part chose other parsers are the parts read again.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use foldwise_core::pool;
use serde::{Deserialize, Serialize};

use super::arrow::ArrowSource;
use super::column::Parser;
use super::evidence::Evidence;
use super::plan::Plan;
use super::{Source, build_plan, finish_columns, notes};
use crate::Result;
use crate::table::{Chunk, Places, ReadOptions, Table, chunk_rows};

/// How each column is parsed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Readings(Vec<Parser>);

/// What one part contained, and how it was parsed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PartReport {
    pub rows: usize,
    readings: Option<Readings>,
    evidence: Vec<Evidence>,
}

/// Reads one part, a batch at a time.
#[derive(Debug)]
pub struct PartReader {
    name: String,
    options: ReadOptions,
    pub report: PartReport,
}

impl PartReader {
    /// Without `readings`, it infers them from the first rows.
    pub fn new(name: String, options: ReadOptions, readings: Option<Readings>) -> Self {
        Self { name, options, report: PartReport { readings, ..PartReport::default() } }
    }

    /// The next rows, as chunks of at most the usual length.
    pub fn read(&mut self, batch: &RecordBatch) -> Result<Vec<Chunk>> {
        let Self { name, options, report } = self;
        if batch.num_rows() == 0 {
            return Ok(Vec::new());
        }
        pool::install(|| {
            let source =
                ArrowSource { name: name.clone(), schema: batch.schema(), batches: Box::new(vec![batch.clone()]) };
            let Readings(parsers) = match &mut report.readings {
                Some(known) => known,
                unknown => unknown
                    .insert(Readings(build_plan(name, &source, options)?.decide(&source.sample_evidence()?).parsers)),
            };
            report.evidence.resize(parsers.len(), Evidence::default());
            let read = |slice: Result<RecordBatch>| {
                let chunk = source.read_batch(&slice?, parsers)?.into_chunk(&mut report.evidence, report.rows);
                report.rows += chunk.rows;
                Ok(chunk)
            };
            source.batches.open(chunk_rows(parsers.iter().filter_map(Parser::kind).count())).map(read).collect()
        })
    }
}

/// Decides for all parts together.
pub struct PartsPlan<'a> {
    name: &'a str,
    plan: Plan<'a>,
    note: Option<String>,
    memory: u64,
}

impl<'a> PartsPlan<'a> {
    /// Fails if the options do not suit the schema.
    pub fn new(name: &'a str, schema: SchemaRef, options: &'a ReadOptions) -> Result<Self> {
        let source = ArrowSource { name: name.to_owned(), schema, batches: Box::new(Vec::new()) };
        let note = source.describe_nested_fields();
        Ok(Self { name, plan: build_plan(name, &source, options)?, note, memory: options.budget() })
    }

    /// A table with the parts' columns and notes but no rows, and the readings to use if the parts must be read again.
    pub fn decide(&self, reports: Vec<PartReport>) -> Result<(Table, Option<Readings>)> {
        let mut evidence = vec![Evidence::default(); self.plan.names.len()];
        let mut row_count = 0;
        let mut used_readings = Vec::new();
        for report in reports {
            for (evidence, later) in evidence.iter_mut().zip(report.evidence) {
                evidence.merge(later, row_count);
            }
            row_count += report.rows;
            used_readings.extend(report.readings);
        }
        let places = Places::rows();
        let mut decision = self.plan.decide(&evidence);
        let readings = Readings(decision.parsers.clone());
        let needs_rereading = used_readings.iter().any(|used| *used != readings);
        if needs_rereading {
            decision.error = None;
        }
        let mut table = Table::from_chunks(self.name, finish_columns(self.name, &self.plan, &decision, &places)?, [])?;
        table.notes.extend(self.note.clone());
        table.notes.extend(notes::describe_columns(&self.plan, &readings.0, &evidence, &places));
        table.memory = self.memory;
        Ok((table, needs_rereading.then_some(readings)))
    }
}
