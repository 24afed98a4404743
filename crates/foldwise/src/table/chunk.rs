//! A run of consecutive rows, stored by column.

use std::ops::Range;

use arrow_buffer::ScalarBuffer;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{ColumnFormat, ValueType};

/// What a column's cells are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// See [`Cells::Numbers`].
    Numbers,
    /// See [`Cells::Dates`].
    Dates,
    /// Text, codes and booleans.
    Levels,
}

/// A column's name, kind and format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Unique within its table, and without padding.
    pub name: String,
    /// What its cells are.
    pub kind: Kind,
    /// How its cells were interpreted.
    #[serde(default)]
    pub format: ColumnFormat,
}

impl Column {
    /// A column with the default format.
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self { name: name.into(), kind, format: ColumnFormat::default() }
    }

    /// The same column, written to Arrow and Parquet as `value_type`.
    pub fn with_value_type(mut self, value_type: impl Into<Option<ValueType>>) -> Self {
        self.format.value_type = value_type.into();
        self
    }
}

/// A run of consecutive rows. It stands alone: its levels mean the same with or without other chunks.
#[derive(Clone, Debug, PartialEq)]
pub struct Chunk {
    /// The number of rows, which is the length of every column.
    pub rows: usize,
    /// The cells of each column, in the table's order.
    pub columns: Vec<Cells>,
}

/// One column's cells within a chunk.
#[derive(Clone, Debug, PartialEq)]
pub enum Cells {
    /// Finite numbers, with NaN for a missing cell.
    Numbers(ScalarBuffer<f64>),
    /// Days since 1970-01-01, with the time of day as a fraction and NaN for a missing cell.
    Dates(ScalarBuffer<f64>),
    /// Text.
    Levels(Levels),
}

impl Cells {
    /// The kind of column that holds such cells.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Numbers(_) => Kind::Numbers,
            Self::Dates(_) => Kind::Dates,
            Self::Levels(_) => Kind::Levels,
        }
    }

    /// The values of numbers or dates.
    pub fn values(&self) -> Option<&ScalarBuffer<f64>> {
        match self {
            Self::Numbers(values) | Self::Dates(values) => Some(values),
            Self::Levels(_) => None,
        }
    }

    /// The codes and names of text.
    pub fn levels(&self) -> Option<&Levels> {
        match self {
            Self::Levels(levels) => Some(levels),
            Self::Numbers(_) | Self::Dates(_) => None,
        }
    }

    pub(crate) fn from_values(kind: Kind, values: ScalarBuffer<f64>) -> Self {
        if kind == Kind::Dates { Self::Dates(values) } else { Self::Numbers(values) }
    }

    /// A copy of the picked rows.
    pub(crate) fn gather(&self, picks: &[usize]) -> Self {
        match self {
            Self::Numbers(values) | Self::Dates(values) => {
                Self::from_values(self.kind(), picks.iter().map(|&row| values[row]).collect())
            }
            Self::Levels(Levels { codes, names }) => {
                Self::Levels(Levels { codes: picks.iter().map(|&row| codes[row]).collect(), names: names.clone() })
            }
        }
    }

    /// Replaces each cell for which `replacements`, which has the same kind and length, is not missing.
    pub(super) fn overwrite(&mut self, replacements: &Self) {
        match (self, replacements) {
            (Self::Numbers(values), Self::Numbers(new)) | (Self::Dates(values), Self::Dates(new)) => {
                *values = values.iter().zip(new).map(|(&old, &new)| if new.is_nan() { old } else { new }).collect();
            }
            (Self::Levels(levels), Self::Levels(new)) => {
                for (code, &new_code) in
                    levels.codes.iter_mut().zip(&new.codes).filter(|pair| *pair.1 != Levels::MISSING)
                {
                    *code = levels.names.len() as u32 + new_code;
                }
                levels.names.extend_from_slice(&new.names);
            }
            _ => unreachable!("replacements have their column's kind"),
        }
    }

    /// Consecutive rows. Numbers and dates are shared, not copied.
    pub(super) fn slice(&self, rows: Range<usize>) -> Self {
        match self {
            Self::Numbers(values) | Self::Dates(values) => {
                Self::from_values(self.kind(), values.slice(rows.start, rows.len()))
            }
            Self::Levels(Levels { codes, names }) => {
                Self::Levels(Levels { codes: codes[rows].to_vec(), names: names.clone() })
            }
        }
    }

    pub(crate) fn rows(&self) -> usize {
        match self {
            Self::Numbers(values) | Self::Dates(values) => values.len(),
            Self::Levels(levels) => levels.codes.len(),
        }
    }

    /// The memory that the cells take, counting the allocator's share of each name.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Numbers(values) | Self::Dates(values) => 8 * values.len(),
            Self::Levels(levels) => {
                let bytes =
                    |name: &SmolStr| size_of::<SmolStr>() + if name.is_heap_allocated() { name.len() + 40 } else { 0 };
                4 * levels.codes.len() + levels.names.iter().map(bytes).sum::<usize>()
            }
        }
    }
}

/// Text cells as codes into the chunk's own list of names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Levels {
    /// For each row, an index into `names`, or [`Levels::MISSING`].
    pub codes: Vec<u32>,
    /// The distinct texts, without padding. Short ones take no allocation.
    pub names: Vec<SmolStr>,
}

impl Levels {
    /// The code of a missing cell.
    pub const MISSING: u32 = u32::MAX;

    /// The text in a row, unless it is missing.
    pub fn get(&self, row: usize) -> Option<&str> {
        self.names.get(self.codes[row] as usize).map(|name| &**name)
    }
}
