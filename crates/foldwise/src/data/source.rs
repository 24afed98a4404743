//! Where a table's rows are, and the one way to read them all.

use foldwise_core::pool;
use foldwise_core::rows::fold_in_order;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::remote::RemoteTable;
use super::weights::{WeightScan, WeightStatistics, get_weights};
use crate::table::{Chunk, Column, Kind, Table};
use crate::{Error, Result};

/// Half of the smallest `--memory` that a search stays within.
const MIN_SAMPLE_BYTES: u64 = 128 << 20;
/// The rows themselves are at most a quarter of this, well below Spark's default `maxResultSize` of 1 GB.
const MAX_REMOTE_SAMPLE_BYTES: u64 = 1 << 30;

/// One read of a table's cells. It is to chunks what a `Pass` is to blocks.
pub trait Scan: Sync + Serialize {
    /// The scan's identifier on a cluster. Executors run only the scans in `distributed/registry.rs`.
    const NAME: &'static str;
    /// The statistics that the scan accumulates.
    type Output: Send + Serialize + DeserializeOwned;

    /// The output for no rows.
    fn empty(&self) -> Self::Output;
    /// Adds a chunk whose first row has the index `first_row` in the table.
    fn add(&self, output: &mut Self::Output, chunk: &Chunk, first_row: usize) -> Result<()>;
    /// Adds the output for later rows.
    fn merge(&self, earlier: &mut Self::Output, later: Self::Output);

    /// The minimum number of rows that amortises creating and merging an output.
    fn grain(&self) -> usize {
        0
    }
}

/// A table to learn from or to score: on this machine, or on a cluster.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// The table, which has no rows if they are on a cluster.
    table: &'a Table,
    remote: Option<&'a RemoteTable>,
    weight_column: Option<usize>,
    zero_weight_count: usize,
}

impl<'a> From<&'a Table> for Source<'a> {
    fn from(table: &'a Table) -> Self {
        Self { table, remote: None, weight_column: None, zero_weight_count: 0 }
    }
}

impl<'a> From<&'a RemoteTable> for Source<'a> {
    fn from(remote: &'a RemoteTable) -> Self {
        Self { table: remote.outline(), remote: Some(remote), weight_column: None, zero_weight_count: 0 }
    }
}

impl<'a> Source<'a> {
    /// The table's name in messages.
    pub fn name(self) -> &'a str {
        self.table.name()
    }

    /// The table's columns.
    pub fn columns(self) -> &'a [Column] {
        self.table.columns()
    }

    /// The number of rows, less any of weight 0.
    pub fn row_count(self) -> usize {
        self.remote.map_or(self.table.rows(), RemoteTable::rows) - self.zero_weight_count
    }

    /// Whether its rows are on a cluster.
    pub(crate) fn is_remote(self) -> bool {
        self.remote.is_some()
    }

    /// The bytes that a sample of the rows may take while learners use it.
    pub(crate) fn get_sample_budget(self) -> u64 {
        let budget = (self.table.memory() / 2).max(MIN_SAMPLE_BYTES);
        if self.remote.is_some() { budget.min(MAX_REMOTE_SAMPLE_BYTES) } else { budget }
    }

    /// The same table with its rows weighted by the named column, if one is named. Each weight must be 0 or more.
    pub(crate) fn with_weights(self, name: Option<&str>) -> Result<Self> {
        let Some(name) = name else { return Ok(self) };
        let column = self.find(name)?;
        let Column { name, kind, .. } = &self.columns()[column];
        if *kind != Kind::Numbers {
            return Err(self.error(format!("`--weight` needs a column of numbers, and {name:?} is not one")));
        }
        let WeightStatistics { zero_counts, first_invalid } = self.scan(&WeightScan { column })?;
        let zero_weight_count = zero_counts.iter().map(|zeros| zeros.count).sum();
        let weighted = Self { weight_column: Some(column), zero_weight_count, ..self };
        let reject = |row, cause: &str| Err(Error::cell(self.name(), self.table.place(row), name, cause));
        match first_invalid {
            Some((row, weight)) if weight.is_nan() => {
                reject(row, "the weight is missing. Fill it in; 0 leaves the row out.")
            }
            Some((row, weight)) => reject(row, &format!("{weight} is negative, and a weight must be 0 or more")),
            None if weighted.row_count() == 0 => Err(self.error(format!("every weight in {name:?} is 0"))),
            None => Ok(weighted),
        }
    }

    pub(crate) fn weight_column(self) -> Option<usize> {
        self.weight_column
    }

    /// The number of rows of weight 0.
    pub(crate) fn zero_weight_count(self) -> usize {
        self.zero_weight_count
    }

    /// What was skipped or assumed in reading.
    pub fn notes(self) -> &'a [String] {
        self.table.notes()
    }

    /// The number of cells in a column that were read as missing but have content, such as `<0.5`.
    pub(crate) fn count_protected_cells(self, column: usize) -> usize {
        self.table.count_protected_cells(column)
    }

    /// The bytes that work on this table should stay within.
    pub(crate) fn memory(self) -> u64 {
        self.table.memory()
    }

    /// The index of the column with this name. The error suggests the nearest one.
    pub(crate) fn find(self, name: &str) -> Result<usize> {
        self.table.find(name)
    }

    /// An error about the whole table.
    pub(crate) fn error(self, message: impl ToString) -> Error {
        Error::file(self.name(), message)
    }

    /// Reads every row once, and merges in an order that no thread count changes.
    pub(crate) fn scan<S: Scan>(self, scan: &S) -> Result<S::Output> {
        if let Some(remote) = self.remote {
            return remote.scan(scan);
        }
        let table = self.table;
        let scan_chunks = |chunks: std::ops::Range<usize>| {
            let mut output = scan.empty();
            for index in chunks {
                pool::checkpoint()?;
                scan.add(&mut output, table.chunk(index)?.as_ref(), index * table.chunk_rows())?;
            }
            Ok(output)
        };
        let grain = scan.grain().div_ceil(table.chunk_rows()).max(table.chunks() / 64);
        fold_in_order(table.chunks(), grain, &scan_chunks, &|earlier, later| scan.merge(earlier, later))
    }

    /// Fails at the first cell of `column` that is `invalid`. `describe` gives the cause from the cell's value.
    pub(crate) fn check_cells(
        self,
        column: usize,
        invalid: InvalidCell,
        describe: impl FnOnce(f64) -> String,
    ) -> Result<()> {
        let Some((row, value)) = self.scan(&InvalidCellScan { column, weight_column: self.weight_column, invalid })?
        else {
            return Ok(());
        };
        Err(Error::cell(self.name(), self.table.place(row), &self.columns()[column].name, describe(value)))
    }
}

/// A condition that makes a cell invalid.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum InvalidCell {
    /// Empty.
    Missing,
    /// Empty, 0 or negative.
    NotPositive,
    /// A number below this one.
    Below(f64),
    /// A number above this one.
    Above(f64),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct InvalidCellScan {
    column: usize,
    weight_column: Option<usize>,
    invalid: InvalidCell,
}

impl Scan for InvalidCellScan {
    const NAME: &'static str = "invalid cell";
    type Output = Option<(usize, f64)>;

    fn empty(&self) -> Self::Output {
        None
    }

    fn add(&self, found: &mut Self::Output, chunk: &Chunk, first_row: usize) -> Result<()> {
        let cells = &chunk.columns[self.column];
        let get_value = |row: usize| match cells.levels() {
            Some(levels) => levels.get(row).map_or(f64::NAN, |_| 0.0),
            None => cells.values().map_or(f64::NAN, |values| values[row]),
        };
        let is_invalid = |&(_, value): &(usize, f64)| match self.invalid {
            InvalidCell::Missing => value.is_nan(),
            InvalidCell::NotPositive => value.is_nan() || value <= 0.0,
            InvalidCell::Below(min) => value < min,
            InvalidCell::Above(max) => value > max,
        };
        let present = (0..chunk.rows).filter(|&row| get_weights(chunk, self.weight_column).get(row) != Some(&0.0));
        *found = found.or_else(|| present.map(|row| (first_row + row, get_value(row))).find(is_invalid));
        Ok(())
    }

    fn merge(&self, earlier: &mut Self::Output, later: Self::Output) {
        *earlier = earlier.or(later);
    }
}
