//! Streams an output table: it reads the source again, aligns its batches with the table's chunks and patches them.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use foldwise_core::pool;
use rayon::prelude::*;

use super::patch::{Patcher, convert_text_column, get_text_column_type};
use super::writer::{FileFormat, OutputSchema};
use super::{OutputRows, TableWriter, csv, to_arrow};
use crate::table::names::NameIndex;
use crate::table::original::Original;
use crate::table::read::arrays::parse_texts;
use crate::table::read::column::{NumberParser, Parser};
use crate::table::{Cells, Chunk, Column, DecimalMark, Kind, ReadOptions, Table, arrow_schema};
use crate::{Error, Result};

/// The number of chunks that are computed in parallel before they are written, which bounds the memory.
const CHUNKS_PER_WAVE: usize = 16;

/// The value of `--keep` that stands for every column, unless a column has that name.
const ALL_COLUMNS: &str = "all";

/// A column of the table in which some cells are replaced.
pub(crate) struct Edit {
    pub column_index: usize,
    /// The levels that may be written.
    pub levels: Vec<String>,
    /// Whether integers may be replaced by fractions.
    pub has_fractions: bool,
}

/// The columns of an output.
pub(crate) enum OutputPlan {
    /// Every source field, with some cells replaced.
    Rewrite(Vec<Edit>),
    /// The named source fields, followed by computed columns.
    Append { kept: Vec<String>, computed: Vec<Column> },
}

/// For a chunk, each edit's replacements, missing where a cell stays; or else the cells of the computed columns.
type ComputeCells<'a> = Box<dyn Fn(&Chunk) -> Result<Vec<Cells>> + Sync + 'a>;

/// A table that is computed while it is written, so it need not fit in memory. Cells that it does not compute are the
/// source's own, with their text or Arrow type.
pub struct OutputTable<'a> {
    table: &'a Table,
    original: Arc<Original>,
    /// Indices into the original's `named_fields`.
    copied: Vec<usize>,
    plan: OutputPlan,
    compute: ComputeCells<'a>,
}

/// How one source field reaches the output.
struct CopiedField<'a> {
    source_index: usize,
    field: Field,
    /// The index of its edit, and the patcher.
    edit: Option<(usize, Patcher<'a>)>,
    /// Set if text is converted to the type of `field`.
    text_parser: Option<&'a Parser>,
}

impl<'a> OutputTable<'a> {
    pub(crate) fn new(
        table: &'a Table,
        plan: OutputPlan,
        compute: impl Fn(&Chunk) -> Result<Vec<Cells>> + Sync + 'a,
    ) -> Result<Self> {
        let is_copying = !matches!(&plan, OutputPlan::Append { kept, .. } if kept.is_empty());
        let original = match &table.original {
            Some(original) => original.clone(),
            None => build_original_from_chunks(table, if is_copying { table.chunks() } else { 0 })?,
        };
        let copied = match &plan {
            OutputPlan::Rewrite(_) => (0..original.named_fields.len()).collect(),
            OutputPlan::Append { kept, computed } => find_kept_fields(table, &original, kept, computed)?,
        };
        Ok(Self { table, original, copied, plan, compute: Box::new(compute) })
    }

    /// The names of the columns, in order.
    pub fn column_names(&self) -> Vec<&str> {
        let copied = self.copied.iter().map(|&index| self.original.named_fields[index].1.as_str());
        copied.chain(self.computed_columns().iter().map(|column| column.name.as_str())).collect()
    }

    /// Writes the table as [`TableWriter::create`] describes. A rewritten CSV table with decimal commas is separated by
    /// semicolons, so that `1.234` is not read back as a fraction.
    pub fn save(&self, path: Option<&Path>) -> Result<()> {
        let has_decimal_commas = self
            .original
            .columns
            .iter()
            .any(|column| matches!(column.parser, Parser::Numbers(NumberParser { mark: DecimalMark::Comma, .. })));
        let uses_semicolons = has_decimal_commas && matches!(self.plan, OutputPlan::Rewrite(_));
        let format = FileFormat::from_path(path, if uses_semicolons { b';' } else { b',' })?;
        let fields = self.prepare_fields(format == FileFormat::Parquet)?;
        let mut writer = TableWriter::with_schema(path, format, self.build_schema(&fields))?;
        self.stream_rows(&fields, |parts| writer.write_rows(&parts))?;
        writer.finish()
    }

    /// Computes all rows as Arrow batches.
    pub fn collect_batches(&self) -> Result<(SchemaRef, Vec<RecordBatch>)> {
        let fields = self.prepare_fields(true)?;
        let schema = self.build_schema(&fields).to_arrow();
        let mut batches = Vec::new();
        self.stream_rows(&fields, |parts| {
            for rows in parts {
                batches.push(rows.to_batch(&schema).map_err(|cause| Error::file(self.table.name(), cause))?);
            }
            Ok(())
        })?;
        Ok((schema, batches))
    }

    /// Computes all rows as a [`Table`]. A rewrite has the parsed columns, and kept columns are levels with their text.
    pub(crate) fn collect_table(&self, name: &str) -> Result<Table> {
        if let OutputPlan::Rewrite(edits) = &self.plan {
            let rewrite = |index| {
                let mut chunk = self.table.chunk(index)?.into_owned();
                for (edit, replacements) in edits.iter().zip((self.compute)(&chunk)?) {
                    chunk.columns[edit.column_index].overwrite(&replacements);
                }
                Ok(chunk)
            };
            let chunks =
                pool::install(|| (0..self.table.chunks()).into_par_iter().map(rewrite).collect::<Result<Vec<_>>>())?;
            let mut columns = self.table.columns().to_vec();
            for edit in edits.iter().filter(|edit| edit.has_fractions) {
                columns[edit.column_index].format.value_type = None;
            }
            return Table::from_chunks(name, columns, chunks);
        }
        let fields = self.prepare_fields(false)?;
        let mut chunks = Vec::new();
        self.stream_rows(&fields, |parts| {
            for OutputRows { copied, computed } in parts {
                let mut columns = Vec::new();
                for (array, CopiedField { field, .. }) in copied.iter().zip(&fields) {
                    let texts = csv::format_array(array, field).and_then(|texts| parse_texts(&texts, &Parser::Exact));
                    columns.extend(texts.map_err(|cause| self.describe_error(field, cause))?.0);
                }
                columns.extend(computed.columns);
                chunks.push(Chunk { rows: computed.rows, columns });
            }
            Ok(())
        })?;
        let copied = self.column_names().into_iter().take(fields.len()).map(|name| Column::new(name, Kind::Levels));
        Table::from_chunks(name, copied.chain(self.computed_columns().iter().cloned()).collect(), chunks)
    }

    fn edits(&self) -> &[Edit] {
        if let OutputPlan::Rewrite(edits) = &self.plan { edits } else { &[] }
    }

    fn computed_columns(&self) -> &[Column] {
        if let OutputPlan::Append { computed, .. } = &self.plan { computed } else { &[] }
    }

    fn describe_error(&self, field: &Field, cause: ArrowError) -> Error {
        Error::file(self.table.name(), format!("column {:?}: {cause}", field.name()))
    }

    /// With `is_typed`, the output is Arrow or Parquet, so a rewritten text source needs types and unique names.
    fn prepare_fields(&self, is_typed: bool) -> Result<Vec<CopiedField<'_>>> {
        let Original { layout, named_fields, columns, .. } = &*self.original;
        let is_rewrite = matches!(self.plan, OutputPlan::Rewrite(_));
        let is_anonymous = layout.schema.fields().iter().all(|field| field.name().is_empty());
        let mut column_by_field = vec![None; layout.schema.fields().len()];
        for (index, column) in columns.iter().enumerate() {
            column_by_field[column.field_index] = Some(index);
        }
        let mut edit_by_column = vec![None; columns.len()];
        for (index, edit) in self.edits().iter().enumerate() {
            edit_by_column[edit.column_index] = Some((index, edit));
        }
        let prepare = |&index: &usize| {
            let (source_index, ref name) = named_fields[index];
            let source_field = &layout.schema.fields()[source_index];
            let column = column_by_field[source_index].map(|index| &columns[index]);
            let edit = column_by_field[source_index].and_then(|index| edit_by_column[index]);
            let patcher = edit.zip(column).map(|((index, edit), column)| {
                (index, Patcher::new(column, source_field, &edit.levels, edit.has_fractions))
            });
            let mut field = (**source_field).clone();
            if let Some((_, patcher)) = &patcher {
                field.set_data_type(patcher.data_type.clone());
            }
            if layout.is_text && (is_typed || is_anonymous || !is_rewrite) {
                field.set_name(name);
            }
            let mut text_parser = None;
            if layout.is_text && is_typed {
                let column = column.filter(|_| is_rewrite);
                let has_fractions = edit.is_some_and(|(_, edit)| edit.has_fractions);
                field
                    .set_data_type(column.map_or(DataType::Utf8, |of| get_text_column_type(of.content, has_fractions)));
                text_parser = Some(column.map_or(&Parser::Exact, |column| &column.parser));
            }
            CopiedField { source_index, field, edit: patcher, text_parser }
        };
        let mut fields: Vec<_> = self.copied.iter().map(prepare).collect();
        self.collect_examples(&mut fields)?;
        Ok(fields)
    }

    /// Reads the source until every patcher has the cells that it imitates.
    fn collect_examples(&self, fields: &mut [CopiedField<'_>]) -> Result<()> {
        let patchers = fields.iter_mut().filter_map(|field| Some((&field.field, &mut field.edit.as_mut()?.1)));
        let mut patchers: Vec<_> = patchers.filter(|(_, patcher)| patcher.needs_examples()).collect();
        if patchers.is_empty() {
            return Ok(());
        }
        let indices: Vec<usize> = patchers.iter().map(|(_, patcher)| patcher.field_index()).collect();
        pool::install(|| {
            self.original.rows.visit_batches(&indices, &mut |batch| {
                for ((field, patcher), array) in patchers.iter_mut().zip(batch.columns()) {
                    if patcher.needs_examples() {
                        patcher.observe(array).map_err(|cause| self.describe_error(field, cause))?;
                    }
                }
                let is_done = patchers.iter().all(|(_, patcher)| !patcher.needs_examples());
                Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })
        })
    }

    fn build_schema(&self, fields: &[CopiedField<'_>]) -> OutputSchema {
        let source = &self.original.layout.schema;
        let mut metadata = Default::default();
        if matches!(self.plan, OutputPlan::Rewrite(_)) {
            metadata = source.metadata().clone();
        }
        let mut copied = Schema::new_with_metadata(Vec::from_iter(fields.iter().map(|of| of.field.clone())), metadata);
        let is_retyped = |of: &&CopiedField<'_>| of.field.data_type() != source.field(of.source_index).data_type();
        let retyped: Vec<&String> = fields.iter().filter(is_retyped).map(|of| of.field.name()).collect();
        if let Some(updated) = copied.metadata.get("pandas").and_then(|text| clear_pandas_types(text, &retyped)) {
            copied.metadata.insert("pandas".to_owned(), updated);
        }
        OutputSchema { copied, computed: self.computed_columns().to_vec() }
    }

    /// Passes all rows to `consume`, in order, one wave of chunks at a time.
    fn stream_rows(
        &self,
        fields: &[CopiedField<'_>],
        mut consume: impl FnMut(Vec<OutputRows>) -> Result<()> + Send,
    ) -> Result<()> {
        let table = self.table;
        let mut flush = |first_chunk: usize, wave: &[Vec<RecordBatch>]| {
            pool::checkpoint()?;
            let build =
                |(offset, batches): (usize, &Vec<RecordBatch>)| self.build_rows(first_chunk + offset, batches, fields);
            let parts: Vec<Vec<_>> = match wave {
                // A few rows are not worth waking a thread.
                [batches] => vec![build((0, batches))?],
                _ => pool::install(|| wave.par_iter().enumerate().map(build).collect::<Result<_>>())?,
            };
            consume(parts.into_iter().flatten().collect())
        };
        if fields.is_empty() {
            return (0..table.chunks()).step_by(CHUNKS_PER_WAVE).try_for_each(|first_chunk| {
                flush(first_chunk, &vec![Vec::new(); CHUNKS_PER_WAVE.min(table.chunks() - first_chunk)])
            });
        }
        let changed = || {
            Error::file(table.name(), "the rows changed after they were read. Try again once the table is complete.")
        };
        let indices: Vec<usize> = fields.iter().map(|field| field.source_index).collect();
        let mut wave: Vec<Vec<RecordBatch>> = Vec::new();
        let mut row_count = 0;
        let mut visit = |mut batch: RecordBatch| {
            if row_count + batch.num_rows() > table.rows() {
                return Err(changed());
            }
            while batch.num_rows() > 0 {
                let chunk_index = row_count / table.chunk_rows();
                let length = batch.num_rows().min(table.chunk_rows() - row_count % table.chunk_rows());
                wave.resize(chunk_index % CHUNKS_PER_WAVE + 1, Vec::new());
                wave[chunk_index % CHUNKS_PER_WAVE].push(batch.slice(0, length));
                batch = batch.slice(length, batch.num_rows() - length);
                row_count += length;
                if row_count.is_multiple_of(CHUNKS_PER_WAVE * table.chunk_rows()) || row_count == table.rows() {
                    flush(chunk_index + 1 - wave.len(), &std::mem::take(&mut wave))?;
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        pool::install(|| self.original.rows.visit_batches(&indices, &mut visit))?;
        if row_count == table.rows() { Ok(()) } else { Err(changed()) }
    }

    /// The output rows of one chunk, whose source rows are `batches`.
    fn build_rows(
        &self,
        chunk_index: usize,
        batches: &[RecordBatch],
        fields: &[CopiedField<'_>],
    ) -> Result<Vec<OutputRows>> {
        let chunk = self.table.chunk(chunk_index)?;
        let cells = (self.compute)(&chunk)?;
        if fields.is_empty() {
            return Ok(vec![OutputRows { copied: Vec::new(), computed: Chunk { rows: chunk.rows, columns: cells } }]);
        }
        let mut end = 0;
        let build = |batch: &RecordBatch| {
            let rows = end..end + batch.num_rows();
            end = rows.end;
            let copy = |(field, array): (&CopiedField<'_>, &ArrayRef)| {
                let mut result = Ok(array.clone());
                if let Some((index, patcher)) = &field.edit {
                    let parsed = chunk.columns[self.edits()[*index].column_index].slice(rows.clone());
                    result = patcher.apply(array, &parsed, &cells[*index].slice(rows.clone()));
                }
                if let Some(parser) = field.text_parser {
                    result = result.and_then(|array| convert_text_column(&array, parser, &field.field));
                }
                result.map_err(|cause| self.describe_error(&field.field, cause))
            };
            let copied = fields.iter().zip(batch.columns()).map(copy).collect::<Result<_>>()?;
            let columns = cells[self.edits().len()..].iter().map(|cells| cells.slice(rows.clone())).collect();
            Ok(OutputRows { copied, computed: Chunk { rows: rows.len(), columns } })
        };
        batches.iter().map(build).collect()
    }
}

pub(in crate::table) fn find_kept_fields(
    table: &Table,
    original: &Original,
    kept: &[String],
    computed: &[Column],
) -> Result<Vec<usize>> {
    if kept.is_empty() {
        return Ok(Vec::new());
    }
    let index = NameIndex::new(original.named_fields.iter().map(|(_, name)| name.as_str()));
    let all_names: Vec<String> = original.named_fields.iter().map(|(_, name)| name.clone()).collect();
    let keeps_all = kept == [ALL_COLUMNS] && !all_names.iter().any(|name| name == ALL_COLUMNS);
    let mut found = Vec::new();
    for name in if keeps_all { &all_names } else { kept } {
        let field = index.find(name).map_err(|message| Error::file(table.name(), message))?;
        if found.contains(&field) || computed.iter().any(|column| column.name == original.named_fields[field].1) {
            return Err(Error::Options(format!("`--keep {name}` would give the output two columns of that name")));
        }
        found.push(field);
    }
    Ok(found)
}

/// A table that was built from chunks has no source, so its first `chunk_count` chunks stand for one.
fn build_original_from_chunks(table: &Table, chunk_count: usize) -> Result<Arc<Original>> {
    let batches = (0..chunk_count).map(|index| Ok(to_arrow(table.columns(), &*table.chunk(index)?)));
    let batches = batches.collect::<Result<Vec<_>>>()?.into_iter().map(Ok);
    let options = ReadOptions { expected: table.columns().to_vec(), ..ReadOptions::default() };
    let copy =
        Table::from_arrow(table.name(), RecordBatchIterator::new(batches, arrow_schema(table.columns())), &options)?;
    Ok(copy.original.expect("a table that was read has its source"))
}

/// Removes the entries of `retyped` fields from pandas' metadata, which would cast them back to their earlier types.
fn clear_pandas_types(metadata: &str, retyped: &[&String]) -> Option<String> {
    if retyped.is_empty() {
        return None;
    }
    let mut metadata: serde_json::Value = serde_json::from_str(metadata).ok()?;
    let columns = metadata.get_mut("columns")?.as_array_mut()?;
    columns.retain(|column| retyped.iter().all(|name| column["field_name"] != name.as_str()));
    Some(metadata.to_string())
}
