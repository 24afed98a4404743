//! Reads any source into a table.
//!
//! The first rows suggest a parser for each column. The whole source is then parsed that way, while evidence is
//! collected on every cell. Only if the complete evidence needs other parsers is the source read again.

pub(super) mod arrays;
mod arrow;
pub(super) mod column;
pub(super) mod conventions;
#[cfg(feature = "parquet")]
mod directory;
pub(super) mod evidence;
mod inference;
pub(super) mod input;
mod letter_case;
mod notes;
#[cfg(feature = "parquet")]
mod parquet;
pub(super) mod parts;
pub(super) mod plan;
mod provenance;
mod sheet;
mod value_range;
mod workbook;

use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use foldwise_core::pool;

use super::original::{Layout, OriginalRows};
use super::store::{Runs, StoreBuilder};
use super::{
    Cells, Chunk, Column, Places, Purpose, ReadOptions, Table, chunk_rows, has_parquet_extension, limits, text,
};
use crate::{Error, Result};
use arrow::ArrowSource;
use column::Parser;
use evidence::Evidence;
use input::Input;
use plan::{CellError, Decision, Header, Plan};

/// The first read establishes each column's syntax. The second gives the range of its numbers under that syntax, and
/// the third applies what the range implies, such as sentinels.
pub const MAX_READ_COUNT: usize = 3;
/// What a search's samples and designs take, however many rows there are. A small budget leaves the table less.
const LEARNING_BYTES: u64 = 224 << 20;

/// Rows that can be read more than once.
pub(super) trait Source: OriginalRows + 'static {
    const RUNS: Runs;
    /// "line" or "row", for messages.
    fn get_row_noun(&self) -> &'static str;
    fn get_headers(&self) -> Vec<Header>;
    fn get_layout(&self) -> Layout;
    /// Each column's evidence over the first rows.
    fn sample_evidence(&self) -> Result<Vec<Evidence>>;
    /// Pushes all rows to `sink`, in order.
    fn read_rows(&self, parsers: &[Parser], sink: &mut Sink) -> Result<()>;
}

/// Consecutive parsed rows.
pub(super) struct Run {
    pub rows: usize,
    /// For every column of the source, its cells unless it is omitted, and its evidence.
    pub columns: Vec<(Option<Cells>, Evidence)>,
}

impl Run {
    /// Returns the cells, and merges the evidence into that of the first `row_offset` rows.
    fn into_chunk(self, evidence: &mut [Evidence], row_offset: usize) -> Chunk {
        let mut columns = Vec::with_capacity(self.columns.len());
        for (evidence, (cells, later)) in evidence.iter_mut().zip(self.columns) {
            evidence.merge(later, row_offset);
            columns.extend(cells);
        }
        Chunk { rows: self.rows, columns }
    }
}

/// Collects one read of a source.
pub(super) struct Sink {
    pub rows: usize,
    pub chunk_rows: usize,
    pub places: Places,
    pub notes: Vec<String>,
    pub evidence: Vec<Evidence>,
    builder: StoreBuilder,
}

impl Sink {
    /// A sink whose table stays within its fraction of `memory`.
    fn new<S: Source>(source: &S, parsers: &[Parser], memory: u64) -> Self {
        let kinds: Vec<_> = parsers.iter().filter_map(Parser::kind).collect();
        let chunk_rows = chunk_rows(kinds.len());
        let max_bytes = memory.saturating_sub(LEARNING_BYTES).clamp(memory / 8, memory / 2);
        Self {
            rows: 0,
            chunk_rows,
            places: Places { noun: source.get_row_noun(), jumps: Vec::new() },
            notes: Vec::new(),
            evidence: vec![Evidence::default(); parsers.len()],
            builder: StoreBuilder::new(kinds, chunk_rows, max_bytes, S::RUNS),
        }
    }

    pub fn push(&mut self, runs: Vec<Run>) -> Result<()> {
        pool::checkpoint()?;
        let mut chunks = Vec::new();
        for run in runs {
            let chunk = run.into_chunk(&mut self.evidence, self.rows);
            self.rows += chunk.rows;
            chunks.push(chunk);
        }
        self.builder.push(chunks)
    }
}

impl Table {
    /// Reads CSV or TSV (either may be gzipped), Parquet, a directory of Parquet files or xlsx. `-` is standard input.
    /// The contents decide the format, not the name.
    pub fn read(path: &Path, options: &ReadOptions) -> Result<Self> {
        pool::install(|| {
            pool::stage("reading the table");
            let table =
                if path.is_dir() { directory::read_directory(path, options)? } else { read_file(path, options)? };
            if table.rows() == 0 && options.expected.is_empty() && options.purpose != Purpose::Predict {
                return Err(Error::file(table.name, "the table has column names but no rows"));
            }
            Ok(table)
        })
    }

    /// Reads Arrow batches by the rules for files: text that spells numbers or dates becomes those. Dictionaries and
    /// booleans become levels. Long batches of 64-bit floats without gaps are shared, not copied.
    pub fn from_arrow(name: &str, batches: impl RecordBatchReader, options: &ReadOptions) -> Result<Self> {
        let schema = batches.schema();
        let batches: Vec<RecordBatch> = batches.collect::<Result<_, _>>().map_err(|cause| Error::file(name, cause))?;
        let source = ArrowSource { name: name.to_owned(), schema, batches: Box::new(batches) };
        pool::install(|| read_source(name, source, options))
    }
}

fn read_file(path: &Path, options: &ReadOptions) -> Result<Table> {
    let input = Input::open(path)?;
    let refuse = |message| Err(Error::file(&input.name, message));
    let table = match &input.start()?[..] {
        [] => refuse("the file is empty"),
        [b'P', b'K', 3, 4, ..] => workbook::read(&input, options),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            refuse("this is an old (xls) or password-protected workbook. Save it as xlsx or CSV, with no password.")
        }
        _ if options.sheet.is_some() => refuse("--sheet is for workbooks, and this is not one"),
        [b'P', b'A', b'R', b'1', 0..=8 | 0x15, ..] => parquet::read_file(&input, options),
        _ if has_parquet_extension(path) => parquet::read_file(&input, options),
        _ => text::read(&input, options),
    };
    input.check_unchanged().and(table)
}

#[cfg(not(feature = "parquet"))]
mod parquet {
    use super::{Error, Input, ReadOptions, Result, Table};

    pub fn read_file(input: &Input, _: &ReadOptions) -> Result<Table> {
        Err(Error::file(&input.name, crate::table::NO_PARQUET))
    }
}

#[cfg(not(feature = "parquet"))]
mod directory {
    use super::{Error, Path, ReadOptions, Result, Table};

    pub fn read_directory(path: &Path, _: &ReadOptions) -> Result<Table> {
        Err(Error::file(path.display(), crate::table::NO_PARQUET))
    }
}

fn build_plan<'a>(name: &str, source: &impl Source, options: &'a ReadOptions) -> Result<Plan<'a>> {
    let headers = source.get_headers();
    let plan = limits::check_columns(headers.len()).and_then(|()| Plan::new(headers, options));
    plan.map_err(|message| Error::file(name, message))
}

/// The table's columns under a final decision, or that decision's error.
fn finish_columns(name: &str, plan: &Plan<'_>, decision: &Decision, places: &Places) -> Result<Vec<Column>> {
    if let Some(CellError { column, row, message }) = &decision.error {
        return Err(Error::cell(name, places.describe(*row), &plan.names[*column], message));
    }
    let to_column = |index: usize| {
        let kind = decision.parsers[index].kind()?;
        Some(Column { name: plan.names[index].clone(), kind, format: decision.formats[index].clone() })
    };
    Ok((0..plan.names.len()).filter_map(to_column).collect())
}

pub(super) fn read_source<S: Source>(name: &str, source: S, options: &ReadOptions) -> Result<Table> {
    let plan = build_plan(name, &source, options)?;
    let memory = options.budget();
    let mut parsers = plan.decide(&source.sample_evidence()?).parsers;
    for _ in 0..MAX_READ_COUNT {
        let mut sink = Sink::new(&source, &parsers, memory);
        source.read_rows(&parsers, &mut sink)?;
        let decision = plan.decide(&sink.evidence);
        if decision.parsers != parsers {
            parsers = decision.parsers;
            continue;
        }
        let Sink { places, mut notes, evidence, builder, .. } = sink;
        let columns = finish_columns(name, &plan, &decision, &places)?;
        notes.extend(notes::describe_columns(&plan, &parsers, &evidence, &places));
        let original = Some(Arc::new(provenance::build_original(source, &plan, &decision, &evidence)));
        return Ok(Table { name: name.to_owned(), columns, store: builder.finish()?, places, notes, memory, original });
    }
    Err(Error::file(name, "the rows changed while they were being read. Try again once the table is complete."))
}
