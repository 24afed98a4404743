//! Single cells that a program holds as values, read as a table's cells are.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, RecordBatchIterator, StringArray};
use smol_str::{SmolStr, ToSmolStr};

use super::cell::zone::Zone;
use super::cell::{Meaning, date, integer_date, level, number};
use super::names::tidy;
use super::{Cells, Column, DateOrder, Kind, Notation, Purpose, ReadOptions, Table, ValueType};
use crate::{Error, Result};

/// What messages call a single row.
pub(crate) const ROW_NAME: &str = "the row";

/// One cell of a row. A date is text, such as `2025-03-31 13:45:00`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// An empty cell.
    #[default]
    Missing,
    /// NaN and infinities are missing.
    Number(f64),
    /// As a level, it keeps all its digits.
    Integer(i64),
    /// A level, or among numbers 1 or 0.
    Boolean(bool),
    /// Anything that a CSV file could hold.
    Text(Cow<'a, str>),
}

macro_rules! implement_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl<'a> From<$source> for Value<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

implement_from!(f64 => Number, i64 => Integer, i32 => Integer, bool => Boolean, &'a str => Text, String => Text);

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

/// The cell as a CSV file has it, without quotes.
impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => Ok(()),
            Self::Number(value) => formatter.write_str(&number::format(*value)),
            Self::Integer(value) => value.fmt(formatter),
            Self::Boolean(value) => value.fmt(formatter),
            Self::Text(text) => formatter.write_str(text),
        }
    }
}

impl Value<'_> {
    /// The value of a number or an integer.
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Number(value) => Some(value),
            Self::Integer(value) => Some(value as f64),
            _ => None,
        }
    }

    /// The value of a text.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// A row of `cells`, with the type that `column` has in an output.
    pub(crate) fn from_cells(cells: &Cells, row: usize, column: &Column) -> Value<'static> {
        let value_type = column.format.value_type;
        let is_integer = !matches!(value_type, None | Some(ValueType::Boolean | ValueType::Float32 | ValueType::Utf8));
        match cells {
            Cells::Numbers(values) | Cells::Dates(values) if values[row].is_nan() => Value::Missing,
            Cells::Dates(values) => date::format(values[row]).into(),
            Cells::Numbers(values) => match value_type {
                Some(ValueType::Utf8) => number::format(values[row]).into(),
                Some(ValueType::Boolean) => Value::Boolean(values[row] != 0.0),
                _ if is_integer => Value::Integer(values[row] as i64),
                _ => Value::Number(values[row]),
            },
            Cells::Levels(levels) => levels.get(row).map_or(Value::Missing, |name| {
                let typed = match value_type {
                    Some(ValueType::Boolean) => level::parse_boolean(name).map(Value::Boolean),
                    Some(ValueType::Float32) => name.parse().ok().map(Value::Number),
                    _ => is_integer.then(|| name.parse().ok().map(Value::Integer)).flatten(),
                };
                typed.unwrap_or_else(|| name.to_owned().into())
            }),
        }
    }

    fn to_array(&self) -> ArrayRef {
        match self {
            Self::Missing => Arc::new(StringArray::new_null(1)),
            Self::Number(value) => Arc::new(Float64Array::from(vec![*value])),
            Self::Integer(value) => Arc::new(Int64Array::from(vec![*value])),
            Self::Boolean(value) => Arc::new(BooleanArray::from(vec![*value])),
            Self::Text(text) => Arc::new(StringArray::from(vec![text.as_ref()])),
        }
    }
}

/// Reads the values of one column that a model expects.
#[derive(Clone, Debug)]
pub(crate) struct CellReader {
    pub column: Column,
    na_is_level: bool,
    zone: Option<Zone>,
}

impl CellReader {
    /// `options` must come from the model, as they do for reading a table.
    pub fn new(column: &Column, options: &ReadOptions) -> Result<Self> {
        Ok(Self {
            column: column.clone(),
            na_is_level: options.na_is_level.contains(&column.name),
            zone: Zone::resolve(&column.format.time_zone).map_err(|message| Error::file("the model", message))?,
        })
    }

    /// The zone to which timestamps with an offset are converted, if they are.
    pub fn get_zone(&self) -> Option<&Zone> {
        self.zone.as_ref()
    }

    /// The name of a level, or `None` if the cell is missing.
    pub fn read_level(&self, value: &Value<'_>) -> Option<SmolStr> {
        match value {
            Value::Missing => None,
            Value::Number(number) if number.is_nan() => None,
            Value::Number(_) | Value::Integer(_) | Value::Boolean(_) => Some(value.to_smolstr()),
            Value::Text(text) => {
                let text = tidy(text);
                let name = level::to_level_name(&text, Meaning::of(&text), self.na_is_level);
                (!name.is_empty()).then(|| level::trim_zero_fraction(name).into())
            }
        }
    }

    /// A number, or a date's days since 1970. It is NaN if the cell is missing.
    #[inline]
    pub fn read_number(&self, value: &Value<'_>) -> Result<f64> {
        self.read_plain_number(value).map_or_else(|| self.read_as_table(value), Ok)
    }

    /// The forms that need no inference of a convention, and cannot be an error.
    #[inline]
    fn read_plain_number(&self, value: &Value<'_>) -> Option<f64> {
        let format = &self.column.format;
        match (self.column.kind, format.notation, value) {
            (_, _, Value::Missing) => Some(f64::NAN),
            (Kind::Numbers, None | Some(Notation::Duration), _) => {
                let parse_text = || value.as_text().filter(|_| format.decimal_mark.is_none())?.parse().ok();
                let number = value.as_number().or_else(parse_text)?;
                Some(if number.is_finite() && !format.sentinels.contains(&number) { number + 0.0 } else { f64::NAN })
            }
            (Kind::Dates, None, Value::Text(text)) => {
                let date = date::read(text).filter(|date| date.day_first == date.month_first)?;
                date.to_days(DateOrder::DayFirst, self.zone.as_ref())
            }
            (Kind::Dates, Some(notation), _) => integer_date::to_days(value.as_number()?, notation),
            _ => None,
        }
    }

    /// Units, decimal commas, ambiguous dates and errors are left to the reader of tables.
    #[cold]
    fn read_as_table(&self, value: &Value<'_>) -> Result<f64> {
        let name = &self.column.name;
        let batch =
            RecordBatch::try_from_iter([(name, value.to_array())]).map_err(|cause| Error::file(ROW_NAME, cause))?;
        let batches = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
        let options =
            ReadOptions { expected: vec![self.column.clone()], purpose: Purpose::Predict, ..ReadOptions::default() };
        Ok(Table::from_arrow(ROW_NAME, batches, &options)?.collect_numbers(name)?[0])
    }
}
