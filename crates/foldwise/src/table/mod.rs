//! Files and Arrow batches to typed columns, and back.

mod cell;
mod chunk;
mod format;
mod limits;
mod name_hints;
mod names;
mod options;
mod original;
mod output;
mod packed;
mod read;
mod replace;
mod row;
mod spill;
mod store;
mod text;

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use foldwise_core::pool;

pub use cell::date::format as format_date;
pub(crate) use cell::integer_date::{
    ACCEPTED_SECONDS as ACCEPTED_UNIX_SECONDS, get_ticks_per_second as get_unix_ticks_per_second,
};
pub(crate) use cell::level::{MAX_LEVEL_CHARS, parse_boolean, to_canonical_value, trim_zero_fraction, truncate_level};
pub(crate) use cell::{iter_missing_marks, zone::Zone};
pub use chunk::{Cells, Chunk, Column, Kind, Levels};
pub use format::{ColumnFormat, LevelMatching, Notation, TimeZone, ValueType};
pub use limits::{MAX_CELL_BYTES, MAX_COLUMNS, MAX_ROW_BYTES, MAX_WORKBOOK_BYTES};
pub(crate) use name_hints::NameHints;
pub use options::{DateOrder, DecimalMark, Purpose, ReadOptions, parse_size};
pub(crate) use output::{Edit, OutputPlan};
pub use output::{OutputTable, TableWriter, arrow_schema, to_arrow};
pub(crate) use read::MAX_READ_COUNT;
pub(crate) use read::parts::{PartReader, PartReport, PartsPlan, Readings};
pub use replace::{is_standard_output, refuse_overwriting, replace_file};
pub use row::Value;
pub(crate) use row::{CellReader, ROW_NAME};
pub use store::chunk_rows;

use crate::{Error, Result};
use names::NameIndex;
use original::Original;
use store::{Runs, Store, StoreBuilder};

#[cfg(not(feature = "parquet"))]
const NO_PARQUET: &str = "this build has no Parquet support. Build it with the feature \"parquet\".";

/// Typed columns in chunks of equal length, held in memory or spilled to a temporary file.
#[derive(Debug)]
pub struct Table {
    name: String,
    columns: Vec<Column>,
    store: Store,
    places: Places,
    notes: Vec<String>,
    memory: u64,
    /// The source, unless the table was built from chunks.
    original: Option<Arc<Original>>,
}

impl Table {
    /// A table of the given rows, which are cut again into chunks of the usual length.
    pub fn from_chunks(name: &str, columns: Vec<Column>, chunks: impl IntoIterator<Item = Chunk>) -> Result<Self> {
        let kinds: Vec<_> = columns.iter().map(|column| column.kind).collect();
        let chunks: Vec<_> = chunks.into_iter().collect();
        let fits = |chunk: &Chunk| {
            chunk
                .columns
                .iter()
                .map(|cells| (cells.kind(), cells.rows()))
                .eq(kinds.iter().map(|&kind| (kind, chunk.rows)))
        };
        if !chunks.iter().all(fits) {
            return Err(Error::file(name, "a chunk's cells do not match the table's columns"));
        }
        let mut builder = StoreBuilder::new(kinds, chunk_rows(columns.len()), u64::MAX, Runs::Shared);
        let store = pool::install(|| builder.push(chunks).and_then(|()| builder.finish()))?;
        let memory = ReadOptions::default().budget();
        Ok(Self {
            name: name.to_owned(),
            columns,
            store,
            places: Places::rows(),
            notes: Vec::new(),
            memory,
            original: None,
        })
    }

    /// What messages call the table: its path, or the name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.store.rows
    }

    /// The columns, in the file's order, without those that were dropped.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The position of the column with this name, or of the only one that differs from it just in case or padding.
    /// The error suggests the nearest name.
    pub fn find(&self, name: &str) -> Result<usize> {
        let names = || self.columns.iter().map(|column| column.name.as_str());
        let exact = names().position(|known| known == name);
        exact.map_or_else(|| NameIndex::new(names()).find(name), Ok).map_err(|message| Error::file(&self.name, message))
    }

    /// What was skipped or assumed in reading, as sentences.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Fails if `--keep` names a column that the source lacks.
    #[cfg(feature = "cli")]
    pub(crate) fn check_kept_columns(&self, kept: &[String]) -> Result<()> {
        self.original.as_ref().map_or(Ok(()), |original| output::find_kept_fields(self, original, kept, &[]).map(drop))
    }

    /// Where a row, counted from 0, stands in the file: such as "line 1042" or "row 17".
    pub fn place(&self, row: usize) -> String {
        self.places.describe(row)
    }

    /// The number of chunks.
    pub fn chunks(&self) -> usize {
        self.store.chunks()
    }

    /// The rows in every chunk but the last. It depends on the number of columns alone.
    pub fn chunk_rows(&self) -> usize {
        self.store.chunk_rows
    }

    /// One chunk, which is read from disk if it was spilled. Any number of threads may ask at once.
    ///
    /// # Panics
    /// If `index` is not below [`Table::chunks`].
    pub fn chunk(&self, index: usize) -> Result<Cow<'_, Chunk>> {
        self.store.chunk(index)
    }

    /// Writes the table as [`TableWriter::create`] describes: by the path's extension, or as CSV to standard output.
    pub fn save(&self, path: Option<&Path>) -> Result<()> {
        let mut writer = TableWriter::create(path, &self.columns)?;
        (0..self.chunks()).try_for_each(|index| writer.write(std::slice::from_ref(&*self.chunk(index)?)))?;
        writer.finish()
    }

    /// A column's numbers, or its dates as days since 1970, with NaN for a missing cell. Fails for a column of text.
    pub fn collect_numbers(&self, name: &str) -> Result<Vec<f64>> {
        let column = self.find(name)?;
        let mut numbers = Vec::with_capacity(self.rows());
        for index in 0..self.chunks() {
            match &self.chunk(index)?.columns[column] {
                Cells::Numbers(values) | Cells::Dates(values) => numbers.extend_from_slice(values),
                Cells::Levels(_) => {
                    return Err(Error::file(self.name(), format!("column {name:?} holds text, not numbers")));
                }
            }
        }
        Ok(numbers)
    }

    /// A column's cells as text, with `None` for a missing cell.
    pub fn collect_texts(&self, name: &str) -> Result<Vec<Option<String>>> {
        let column = self.find(name)?;
        let mut texts = Vec::with_capacity(self.rows());
        for index in 0..self.chunks() {
            let format_values = |values: &[f64], format: fn(f64) -> String| -> Vec<_> {
                values.iter().map(|&value| (!value.is_nan()).then(|| format(value))).collect()
            };
            texts.extend(match &self.chunk(index)?.columns[column] {
                Cells::Numbers(values) => format_values(values, |value| value.to_string()),
                Cells::Dates(days) => format_values(days, format_date),
                Cells::Levels(levels) => {
                    (0..levels.codes.len()).map(|row| levels.get(row).map(str::to_owned)).collect()
                }
            });
        }
        Ok(texts)
    }

    /// Whether the chunks are on disk because the table passed its share of [`Table::memory`].
    pub fn is_spilled(&self) -> bool {
        self.store.is_spilled()
    }

    /// The bytes that work on this table should stay within. The table itself holds at most half.
    pub fn memory(&self) -> u64 {
        self.memory
    }

    /// The number of cells in a column that were read as missing but have content, such as `<0.5`.
    pub(crate) fn count_protected_cells(&self, column: usize) -> usize {
        self.original.as_ref().map_or(0, |original| original.columns[column].protected_count)
    }

    /// The same table with more notes.
    pub(crate) fn with_notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }
}

/// Maps rows to the lines of their file.
#[derive(Clone, Debug)]
struct Places {
    noun: &'static str,
    /// Each row whose line does not follow the previous row's, with that line.
    jumps: Vec<(usize, usize)>,
}

impl Places {
    fn rows() -> Self {
        Self { noun: "row", jumps: Vec::new() }
    }

    fn get_line(&self, row: usize) -> usize {
        let earlier = &self.jumps[..self.jumps.partition_point(|&(start, _)| start <= row)];
        let (start, line) = earlier.last().unwrap_or(&(0, 1));
        line + (row - start)
    }

    fn describe(&self, row: usize) -> String {
        format!("{} {}", self.noun, self.get_line(row))
    }
}

fn has_parquet_extension(path: &Path) -> bool {
    ["parquet", "parq", "pq"].iter().any(|extension| has_extension(path, extension))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}
