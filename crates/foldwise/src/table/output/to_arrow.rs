//! Converts chunks to Arrow batches.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, DurationMicrosecondArray, Float64Array, RecordBatch, RecordBatchOptions, StringArray,
    Time64MicrosecondArray, TimestampMicrosecondArray,
};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};

use crate::table::cell::clock::SECONDS_PER_DAY;
use crate::table::cell::{date, number};
use crate::table::{Cells, Chunk, Column, Kind, Notation};

fn get_data_type(column: &Column) -> DataType {
    match (column.kind, column.format.notation, column.format.value_type) {
        (Kind::Dates, ..) => DataType::Timestamp(TimeUnit::Microsecond, None),
        (Kind::Numbers, Some(Notation::TimeOfDay), _) => DataType::Time64(TimeUnit::Microsecond),
        (Kind::Numbers, Some(Notation::Duration), _) => DataType::Duration(TimeUnit::Microsecond),
        (.., Some(value_type)) => value_type.to_arrow(),
        (Kind::Numbers, ..) => DataType::Float64,
        (Kind::Levels, ..) => DataType::Utf8,
    }
}

/// The schema of [`to_arrow`]'s batches. A column without a value type or time notation has 64-bit floats, timestamps
/// in microseconds or strings.
pub fn arrow_schema(columns: &[Column]) -> SchemaRef {
    let fields: Vec<_> = columns.iter().map(|column| Field::new(&column.name, get_data_type(column), true)).collect();
    Arc::new(Schema::new(fields))
}

pub(super) fn to_array(cells: &Cells, data_type: &DataType) -> ArrayRef {
    let to_microseconds = |seconds: f64| (!seconds.is_nan()).then(|| (seconds * 1e6).round() as i64);
    let array: ArrayRef = match (cells, data_type) {
        (Cells::Numbers(values), DataType::Time64(_)) => Arc::new(Time64MicrosecondArray::from_iter(
            values.iter().map(|seconds| to_microseconds(seconds.rem_euclid(SECONDS_PER_DAY))),
        )),
        (Cells::Numbers(values), DataType::Duration(_)) => {
            Arc::new(DurationMicrosecondArray::from_iter(values.iter().map(|&seconds| to_microseconds(seconds))))
        }
        (Cells::Numbers(values), DataType::Utf8) => Arc::new(StringArray::from_iter(
            values.iter().map(|&value| (!value.is_nan()).then(|| number::format(value))),
        )),
        (Cells::Numbers(values), _) => {
            let has_missing = values.iter().any(|value| value.is_nan());
            let validity = has_missing.then(|| values.iter().map(|value| !value.is_nan()).collect());
            Arc::new(Float64Array::new(values.clone(), validity))
        }
        (Cells::Dates(days), _) => {
            Arc::new(TimestampMicrosecondArray::from_iter(days.iter().map(|&days| date::to_microseconds(days))))
        }
        (Cells::Levels(levels), _) => Arc::new(StringArray::from_iter((0..cells.rows()).map(|row| levels.get(row)))),
    };
    cast(&array, data_type).expect("floats and strings cast to every `ValueType`")
}

/// The chunk as an Arrow batch, with nulls for missing cells. Floats are shared, not copied.
///
/// # Panics
/// If the chunk's cells do not match `columns`.
pub fn to_arrow(columns: &[Column], chunk: &Chunk) -> RecordBatch {
    let schema = arrow_schema(columns);
    let arrays = chunk.columns.iter().zip(schema.fields()).map(|(cells, field)| to_array(cells, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(chunk.rows));
    RecordBatch::try_new_with_options(schema.clone(), arrays.collect(), &options).expect("a chunk matches its columns")
}
