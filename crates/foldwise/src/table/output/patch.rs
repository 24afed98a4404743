//! Replaces some cells of a source array, in the array's own type or notation.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Float64Array, Int64Array, LargeStringArray, UInt64Array, make_array};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, TimeUnit};
use arrow_select::{concat::concat, interleave::interleave, take::take};
use foldhash::HashMap;

use super::style::TextStyle;
use super::to_arrow::to_array;
use crate::table::cell::period::Frequency;
use crate::table::cell::zone::Zone;
use crate::table::cell::{date, integer_date};
use crate::table::names::tidy;
use crate::table::original::{OriginalColumn, TextContent};
use crate::table::read::arrays::{get_ticks_per_second, read_array, to_header, to_texts};
use crate::table::read::column::Parser;
use crate::table::{Cells, Levels, truncate_level};

/// The number of a text column's cells from which its style is inferred.
const EXAMPLE_COUNT: usize = 64;

type Result<T> = std::result::Result<T, ArrowError>;

/// Writes new values into one source field.
pub struct Patcher<'a> {
    column: &'a OriginalColumn,
    field: &'a FieldRef,
    /// The type of patched arrays.
    pub data_type: DataType,
    /// For each level that may be written, a source cell that has it, as an array of length 1.
    prototypes: HashMap<String, Option<ArrayRef>>,
    examples: Vec<String>,
    style: Option<TextStyle>,
}

impl<'a> Patcher<'a> {
    /// With `has_fractions`, an integer field becomes a float field.
    pub fn new(column: &'a OriginalColumn, field: &'a FieldRef, levels: &[String], has_fractions: bool) -> Self {
        let has_levels = matches!(column.parser, Parser::Levels { .. } | Parser::Exact);
        let data_type = match field.data_type() {
            data_type if has_levels => data_type.clone(),
            DataType::Dictionary(_, values) if values.is_string() => (**values).clone(),
            DataType::Dictionary(..) => DataType::Float64,
            _ if has_fractions && to_header(field).is_integer => DataType::Float64,
            data_type => data_type.clone(),
        };
        let prototypes = levels.iter().filter(|_| has_levels).map(|name| (name.clone(), None)).collect();
        let is_text = !has_levels && !data_type.is_numeric() && !data_type.is_temporal();
        let style = is_text.then(|| TextStyle::infer(&column.parser, &[]));
        Self { column, field, data_type, prototypes, examples: Vec::new(), style }
    }

    pub fn field_index(&self) -> usize {
        self.column.field_index
    }

    /// Whether [`Self::observe`] should see more of the source.
    pub fn needs_examples(&self) -> bool {
        self.prototypes.values().any(Option::is_none) || (self.style.is_some() && self.examples.len() < EXAMPLE_COUNT)
    }

    /// Collects prototypes of levels and examples of the notation from the source's next cells.
    pub fn observe(&mut self, array: &ArrayRef) -> Result<()> {
        if self.style.is_some() {
            let texts = to_texts(array)?;
            let values = texts.iter().flatten().filter(|text| text.contains(char::is_numeric));
            self.examples.extend(values.map(|text| tidy(text).into_owned()).take(EXAMPLE_COUNT - self.examples.len()));
            self.style = Some(TextStyle::infer(&self.column.parser, &self.examples));
            return Ok(());
        }
        let levels = self.parse_levels(array)?;
        for row in 0..array.len() {
            let Some(name) = levels.get(row) else { continue };
            if let Some(prototype @ None) = self.prototypes.get_mut(truncate_level(name)) {
                let cell = take(array, &UInt64Array::from(vec![row as u64]), None)?;
                *prototype = Some(cast(&cell, get_value_type(array.data_type()))?);
            }
        }
        Ok(())
    }

    fn parse_levels(&self, array: &ArrayRef) -> Result<Levels> {
        match read_array(array, self.field, &self.column.parser)?.0 {
            Some(Cells::Levels(levels)) => Ok(levels),
            _ => Err(ArrowError::InvalidArgumentError("levels cannot replace numbers or dates".into())),
        }
    }

    /// Replaces the cells of `array` for which `replacements` is not missing. `parsed` is what `array` was read as.
    pub fn apply(&self, array: &ArrayRef, parsed: &Cells, replacements: &Cells) -> Result<ArrayRef> {
        let values = match replacements {
            Cells::Levels(levels) => return self.replace_levels(array, levels),
            Cells::Numbers(values) | Cells::Dates(values) => values,
        };
        let is_protected = |row: usize| {
            self.column.protected_count > 0
                && parsed.values().is_some_and(|parsed| parsed[row].is_nan())
                && read_array(&array.slice(row, 1), self.field, &self.column.parser)
                    .is_ok_and(|(_, evidence)| evidence.unparsed.count > 0)
        };
        let mut sources: Vec<(usize, usize)> = (0..array.len()).map(|row| (0, row)).collect();
        let mut new_values = Vec::new();
        for (row, &value) in values.iter().enumerate() {
            if !value.is_nan() && !is_protected(row) {
                sources[row] = (1, new_values.len());
                new_values.push(value);
            }
        }
        let array = cast(array, &self.data_type)?;
        if new_values.is_empty() {
            return Ok(array);
        }
        interleave(&[&array, &self.encode_values(&new_values)?], &sources)
    }

    /// The inverse of parsing: numbers, seconds or days as an array of `self.data_type`.
    fn encode_values(&self, values: &[f64]) -> Result<ArrayRef> {
        let encode_ticks = |to_ticks: &dyn Fn(f64) -> Option<i64>| -> ArrayRef {
            Arc::new(values.iter().map(|&value| to_ticks(value)).collect::<Int64Array>())
        };
        let frequency = Frequency::from_field(self.field);
        let array: ArrayRef = match (&self.style, &self.column.parser, &self.data_type) {
            (Some(style), ..) => {
                Arc::new(values.iter().map(|&value| style.format(value)).collect::<LargeStringArray>())
            }
            (_, Parser::Dates { .. }, _) if frequency.is_some() => {
                encode_ticks(&|days| frequency?.to_ordinal(date::to_microseconds(days)?))
            }
            (_, Parser::Dates { time_zone, .. }, DataType::Timestamp(unit, own_zone)) => {
                let zone = Zone::resolve(time_zone).map_err(ArrowError::ParseError)?.filter(|_| own_zone.is_some());
                encode_ticks(&|days| {
                    let local = date::to_microseconds(days)?;
                    let utc = zone.as_ref().and_then(|zone| zone.to_utc(local)).unwrap_or(local);
                    (i128::from(utc) * i128::from(get_ticks_per_second(*unit)) / 1_000_000).try_into().ok()
                })
            }
            (_, _, DataType::Date32) => cast(&encode_ticks(&|days| Some(days as i64)), &DataType::Int32)?,
            (_, _, DataType::Date64) => encode_ticks(&|days| Some(date::to_microseconds(days)? / 1000)),
            (_, Parser::Dates { notation: Some(notation), .. }, _) => {
                encode_ticks(&|days| integer_date::from_days(days, *notation))
            }
            (_, _, DataType::Duration(unit) | DataType::Time32(unit) | DataType::Time64(unit)) => {
                let ticks =
                    encode_ticks(&|seconds| Some((seconds * get_ticks_per_second(*unit) as f64).round() as i64));
                if matches!(self.data_type, DataType::Time32(_)) { cast(&ticks, &DataType::Int32)? } else { ticks }
            }
            _ => Arc::new(Float64Array::from(values.to_vec())),
        };
        cast_with_options(&array, &self.data_type, &CastOptions { safe: false, ..CastOptions::default() })
    }

    fn get_prototype(&self, name: &str) -> Result<&ArrayRef> {
        let prototype = self.prototypes.get(name).and_then(Option::as_ref);
        prototype.ok_or_else(|| ArrowError::InvalidArgumentError(format!("no cell has the level {name:?}")))
    }

    fn replace_levels(&self, array: &ArrayRef, levels: &Levels) -> Result<ArrayRef> {
        let prototypes =
            levels.names.iter().map(|name| Ok(&**self.get_prototype(name)?)).collect::<Result<Vec<&dyn Array>>>()?;
        let Some(dictionary) = array.as_any_dictionary_opt() else {
            let to_source =
                |(row, &code): (usize, &u32)| if code == Levels::MISSING { (0, row) } else { (1 + code as usize, 0) };
            let sources: Vec<_> = levels.codes.iter().enumerate().map(to_source).collect();
            return interleave(&[&[&**array][..], &prototypes].concat(), &sources);
        };
        // The dictionary keeps its order and unused entries, which are the categories of pandas and polars.
        let entries = self.parse_levels(dictionary.values())?;
        let key_by_name: HashMap<&str, usize> =
            (0..entries.codes.len()).rev().filter_map(|key| Some((entries.get(key)?, key))).collect();
        let mut parts: Vec<&dyn Array> = vec![dictionary.values()];
        let mut new_keys = Vec::new();
        for (name, prototype) in levels.names.iter().zip(prototypes) {
            new_keys.push(key_by_name.get(name.as_str()).copied().unwrap_or_else(|| {
                parts.push(prototype);
                entries.codes.len() + parts.len() - 2
            }) as i64);
        }
        let old_keys = cast(dictionary.keys(), &DataType::Int64)?;
        let old_keys = old_keys.as_primitive::<arrow_array::types::Int64Type>();
        let keys: Int64Array = old_keys
            .iter()
            .zip(&levels.codes)
            .map(|(old, &code)| new_keys.get(code as usize).copied().or(old))
            .collect();
        let options = CastOptions { safe: false, ..CastOptions::default() };
        let keys = cast_with_options(&keys, dictionary.keys().data_type(), &options)?.to_data().into_builder();
        Ok(make_array(keys.data_type(self.data_type.clone()).child_data(vec![concat(&parts)?.to_data()]).build()?))
    }
}

fn get_value_type(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

/// The Arrow type of a text column that is written to a typed output.
pub fn get_text_column_type(content: TextContent, has_fractions: bool) -> DataType {
    match content {
        TextContent::Integers if !has_fractions => DataType::Int64,
        TextContent::Integers | TextContent::Floats => DataType::Float64,
        TextContent::Timestamps => DataType::Timestamp(TimeUnit::Microsecond, None),
        TextContent::Text => DataType::Utf8,
    }
}

/// Converts a text column to `field`'s type, which is from [`get_text_column_type`].
pub fn convert_text_column(array: &ArrayRef, parser: &Parser, field: &Field) -> Result<ArrayRef> {
    let parser = match parser {
        _ if field.data_type().is_string() => return cast(array, field.data_type()),
        // Large integers are cast from their digits.
        Parser::Dates { notation: Some(_), .. } => &Parser::Levels { na_is_level: false, keeps_zero_fraction: false },
        parser => parser,
    };
    let cells = read_array(array, field, parser)?.0.expect("a table's columns have parsers that give cells");
    Ok(to_array(&cells, field.data_type()))
}
