//! How a column's cells were interpreted. A model stores this, so that prediction does not infer it again.

use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::{DateOrder, DecimalMark};

/// The interpretation of a column's cells. The default is how format-1 models read every column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ColumnFormat {
    /// The unit, currency or percent sign of the numbers. Another unit is an error at prediction.
    pub unit: Option<String>,
    /// Numbers that encode a missing value, such as -999, in ascending order.
    pub sentinels: Vec<f64>,
    /// The decimal mark to assume where a new table's cells and options leave it ambiguous.
    pub decimal_mark: Option<DecimalMark>,
    /// The order of day and month to assume where a new table's cells and options leave it ambiguous.
    pub date_order: Option<DateOrder>,
    /// The notation of dates that are written as numbers, or of numbers that are written as times.
    pub notation: Option<Notation>,
    /// The clock on which timestamps with a time zone or UTC offset are read.
    pub time_zone: TimeZone,
    /// Which texts are the same level.
    pub level_matching: LevelMatching,
    /// The Arrow type of the column's values in an output. `None` is the default type of the column's kind.
    pub value_type: Option<ValueType>,
}

/// A notation in which the text of a cell differs in kind from its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notation {
    /// A date as the integer `20240131`.
    Yyyymmdd,
    /// A date as seconds since 1970-01-01.
    UnixSeconds,
    /// A date as milliseconds since 1970-01-01.
    UnixMilliseconds,
    /// A date as microseconds since 1970-01-01.
    UnixMicroseconds,
    /// A date as nanoseconds since 1970-01-01.
    UnixNanoseconds,
    /// Seconds since midnight, written as `13:45:00`.
    TimeOfDay,
    /// Seconds, written as `36:15:00`, as `1 days 12:15:00` or as a number.
    Duration,
}

/// The clock on which a timestamp is read. A timestamp without a time zone or offset is always read as written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeZone {
    /// Converted to UTC.
    #[default]
    Utc,
    /// The local time of the timestamp's own zone or offset.
    Local,
    /// Converted to this IANA zone or fixed offset, such as `Europe/Berlin` or `+05:30`.
    Named(String),
}

/// The equivalence relation on the texts of levels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LevelMatching {
    /// Equal in lower case.
    #[default]
    Text,
    /// Equal in lower case, or else equal in value: `1` matches `001`, `1.000` or `true` if only one is a level.
    Value,
    /// As `Value`, but case distinguishes levels, as in the genotypes `AA`, `Aa` and `aa`.
    CaseSensitive,
}

/// The Arrow type of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the variants are Arrow's types")]
pub enum ValueType {
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float32,
    Utf8,
}

const ARROW_TYPES: [(ValueType, DataType); 11] = [
    (ValueType::Boolean, DataType::Boolean),
    (ValueType::Int8, DataType::Int8),
    (ValueType::Int16, DataType::Int16),
    (ValueType::Int32, DataType::Int32),
    (ValueType::Int64, DataType::Int64),
    (ValueType::UInt8, DataType::UInt8),
    (ValueType::UInt16, DataType::UInt16),
    (ValueType::UInt32, DataType::UInt32),
    (ValueType::UInt64, DataType::UInt64),
    (ValueType::Float32, DataType::Float32),
    (ValueType::Utf8, DataType::Utf8),
];

impl ValueType {
    pub(super) fn from_arrow(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Dictionary(_, values) => Self::from_arrow(values),
            DataType::LargeUtf8 | DataType::Utf8View => Some(Self::Utf8),
            _ => ARROW_TYPES.iter().find(|(_, known)| known == data_type).map(|&(value_type, _)| value_type),
        }
    }

    pub(super) fn to_arrow(self) -> DataType {
        ARROW_TYPES[self as usize].1.clone()
    }
}
