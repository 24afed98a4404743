//! Converts one Arrow array to cells. Text goes through the same reader as a CSV file's.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Float64Array, Int64Array, LargeStringArray};
use arrow_buffer::ScalarBuffer;
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, Field, TimeUnit};

use super::column::{ColumnReader, Parser};
use super::evidence::Evidence;
use super::plan::Header;
use crate::table::cell::period::Frequency;
use crate::table::cell::plain::{BATCH, Batch};
use crate::table::cell::zone::Zone;
use crate::table::cell::{date, number};
use crate::table::names::tidy;
use crate::table::{Cells, Kind, Notation, TimeZone, ValueType};

/// What a field's type declares. Text has no kind until its cells are read.
pub fn to_header(field: &Field) -> Header {
    let data_type = field.data_type();
    let (kind, notation) = match data_type {
        _ if Frequency::from_field(field).is_some() => (Some(Kind::Dates), None),
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => (Some(Kind::Dates), None),
        DataType::Duration(_) => (Some(Kind::Numbers), Some(Notation::Duration)),
        DataType::Time32(_) | DataType::Time64(_) => (Some(Kind::Numbers), Some(Notation::TimeOfDay)),
        DataType::Boolean | DataType::Dictionary(..) => (Some(Kind::Levels), None),
        _ => (data_type.is_numeric().then_some(Kind::Numbers), None),
    };
    Header {
        name: tidy(field.name()).into(),
        kind,
        notation,
        time_zone: if let DataType::Timestamp(_, Some(name)) = data_type { Some(name.to_string()) } else { None },
        value_type: ValueType::from_arrow(data_type),
        is_integer: data_type.is_integer()
            || matches!(data_type, DataType::Decimal64(_, 0) | DataType::Decimal128(_, 0) | DataType::Decimal256(_, 0)),
        ..Header::default()
    }
}

pub fn read_array(array: &ArrayRef, field: &Field, parser: &Parser) -> Result<(Option<Cells>, Evidence), ArrowError> {
    let data_type = array.data_type();
    let frequency = Frequency::from_field(field);
    let is_time = matches!(data_type, DataType::Time32(_) | DataType::Time64(_));
    let is_duration = matches!(data_type, DataType::Duration(_));
    let (kind, floats) = match parser {
        Parser::Dropped => return Ok((None, Evidence::default())),
        Parser::Dates { time_zone, .. } if is_date(data_type) || frequency.is_some() => {
            let days = to_days(array, frequency, time_zone)?;
            return Ok((Some(Cells::Dates(to_finite(&days, &mut Evidence::default()))), Evidence::default()));
        }
        Parser::Dates { notation: Some(_), .. } if data_type.is_numeric() => (Kind::Dates, to_floats(array)?),
        Parser::Numbers(_) if data_type.is_numeric() || is_duration => (Kind::Numbers, to_floats(array)?),
        Parser::Clock { .. } if is_time || is_duration => (Kind::Numbers, to_floats(array)?),
        _ => return parse_texts(&to_texts(array)?, parser),
    };
    let mut evidence = Evidence::default();
    let buffer = to_finite(&floats, &mut evidence);
    let mut values = Cow::from(&buffer[..]);
    parser.convert_numbers(&mut values, &mut evidence);
    evidence.number_count = evidence.values.count;
    let values = match values {
        Cow::Borrowed(_) => buffer.clone(),
        Cow::Owned(converted) => converted.into(),
    };
    Ok((Some(Cells::from_values(kind, values)), evidence))
}

pub fn parse_texts(texts: &LargeStringArray, parser: &Parser) -> Result<(Option<Cells>, Evidence), ArrowError> {
    let offsets = texts.value_offsets();
    // A slice shares the bytes of the whole array.
    let start = offsets[0] as usize;
    let text = std::str::from_utf8(&texts.value_data()[start..offsets[texts.len()] as usize])?;
    let get_span = |&row: &usize| {
        if texts.is_valid(row) { offsets[row] as usize - start..offsets[row + 1] as usize - start } else { 0..0 }
    };
    let mut reader = ColumnReader::new(text, false, parser, 0, texts.len());
    let mut batch = Batch::new();
    for rows in Vec::from_iter(0..texts.len()).chunks(BATCH) {
        reader.extend(rows, get_span, &mut batch);
    }
    Ok(reader.finish())
}

fn is_date(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
}

pub fn get_ticks_per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// The integers that represent a temporal array.
pub fn to_ticks(array: &ArrayRef) -> Result<Int64Array, ArrowError> {
    let array = if matches!(array.data_type(), DataType::Time32(_)) { &cast(array, &DataType::Int32)? } else { array };
    Ok(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

/// Days since 1970 on the clock of `time_zone`.
fn to_days(array: &ArrayRef, frequency: Option<Frequency>, time_zone: &TimeZone) -> Result<Float64Array, ArrowError> {
    let ticks = to_ticks(array)?;
    let (unit, zone) = match (array.data_type(), frequency) {
        (_, Some(frequency)) => {
            return Ok(ticks.unary_opt(|ordinal| frequency.to_microseconds(ordinal).map(date::from_microseconds)));
        }
        (DataType::Timestamp(unit, Some(own_zone)), _) if *time_zone != TimeZone::Utc => {
            let name = if let TimeZone::Named(name) = time_zone { name } else { &**own_zone };
            (*unit, Some(Zone::find(name).map_err(ArrowError::ParseError)?))
        }
        (DataType::Timestamp(unit, _), _) => (*unit, None),
        (DataType::Date64, _) => (TimeUnit::Millisecond, None),
        _ => return Ok(ticks.unary(|days| days as f64)),
    };
    let multiplier = (1_000_000 / get_ticks_per_second(unit)).max(1);
    let divisor = (get_ticks_per_second(unit) / 1_000_000).max(1);
    Ok(ticks.unary(|ticks| {
        let microseconds = ticks.div_euclid(divisor).saturating_mul(multiplier);
        date::from_microseconds(zone.as_ref().map_or(microseconds, |zone| zone.to_local(microseconds)))
    }))
}

/// Numbers unchanged, and times and durations in seconds.
pub fn to_floats(array: &ArrayRef) -> Result<Float64Array, ArrowError> {
    match *array.data_type() {
        DataType::Duration(unit) | DataType::Time32(unit) | DataType::Time64(unit) => {
            Ok(to_ticks(array)?.unary(|ticks| ticks as f64 / get_ticks_per_second(unit) as f64))
        }
        _ => Ok(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone()),
    }
}

/// The values with NaN for nulls and infinities, and with 0 for -0, as a text file would give them.
fn to_finite(array: &Float64Array, evidence: &mut Evidence) -> ScalarBuffer<f64> {
    let is_plain = |value: f64| (value.abs() < f64::INFINITY) & ((value != 0.0) | value.is_sign_positive());
    if array.null_count() == 0 && array.values().iter().fold(true, |all, &value| all & is_plain(value)) {
        return array.values().clone();
    }
    let convert = |(row, value): (usize, Option<f64>)| match value {
        Some(value) if value.is_finite() => value + 0.0,
        Some(value) if value.is_infinite() => {
            evidence.infinite_count += 1;
            evidence.unparsed.add(row, &value.to_string(), 1);
            f64::NAN
        }
        _ => f64::NAN,
    };
    array.iter().enumerate().map(convert).collect::<Vec<_>>().into()
}

/// The text from which a cell of any type is parsed. Level names in saved models depend on it.
pub fn to_texts(array: &ArrayRef) -> Result<LargeStringArray, ArrowError> {
    let format_all =
        |values: Float64Array, format: fn(f64) -> String| values.iter().map(|value| value.map(format)).collect();
    match array.data_type() {
        DataType::Dictionary(_, values) if !values.is_string() => to_texts(&cast(array, values)?),
        DataType::Float64 | DataType::Duration(_) => Ok(format_all(to_floats(array)?, number::format)),
        data_type if is_date(data_type) => Ok(format_all(to_days(array, None, &TimeZone::Utc)?, date::format)),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            let bytes = cast(array, &DataType::LargeBinary)?;
            let decode =
                |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), str::to_owned);
            Ok(bytes.as_binary::<i64>().iter().map(|bytes| bytes.map(decode)).collect())
        }
        _ => Ok(cast(array, &DataType::LargeUtf8)?.as_string().clone()),
    }
}
