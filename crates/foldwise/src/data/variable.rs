//! The variables that a model derives from a table's columns, and their extraction by column name.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use foldwise_core::random::{mix, mix_numbers};
use serde::{Deserialize, Serialize};

use super::profile::to_level_key;
use super::{Calendar, ColumnProfile, Frame, Holidays, InvalidCell, Profile, Role, Source};
use crate::Result;
use crate::table::{Cells, Chunk, Column, Kind, LevelMatching, Levels, ReadOptions, ValueType};
use crate::table::{parse_boolean, to_canonical_value};

/// The limit on levels of one column that get a feature each. Less frequent levels count as unseen.
pub const MAX_LEVELS: usize = 2000;
/// The limit on levels of all columns together.
const MAX_TOTAL_LEVELS: usize = 3000;
/// The name, in summaries, of the level of a missing cell.
const MISSING_LEVEL: &str = "(missing)";

/// One value per row, derived from one column: a number or the index of a level, and NaN where unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    /// The source column, with the format in which it was read in training.
    pub column: Column,
    /// The mapping from its cells to values.
    pub reading: Reading,
}

/// How a cell becomes a variable's value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reading {
    /// The number itself, or a date's days since 1970.
    Number,
    /// The cell's index among known levels.
    Levels {
        /// The known levels, which are matched by the column's [`LevelMatching`].
        names: Vec<String>,
        /// Whether a missing cell is one more level, after these.
        missing: bool,
    },
    /// A date's position in a calendar cycle.
    Calendar(Calendar),
    /// A hash of the cell, for testing equality.
    Key,
    /// A level that need not be among the known ones: its number, or a hash of its text.
    Code,
    /// The logarithm of 1 plus a text's number of characters.
    Length,
    /// The text itself. Its value is NaN.
    Text,
    /// The number itself, which is added to the raw prediction.
    Offset,
    /// The number's logarithm, which is added to the raw prediction.
    Exposure,
    /// The index of the holiday that a date falls on, or 0.
    Holiday(Arc<Holidays>),
}

impl Variable {
    /// A column's numbers or dates, unchanged.
    pub(crate) fn number(column: &Column) -> Self {
        Self { column: column.clone(), reading: Reading::Number }
    }

    /// A column's `max_count` most frequent levels, in the profile's order.
    pub(crate) fn levels(profile: &ColumnProfile, max_count: usize, missing: bool) -> Self {
        let kept: HashSet<&String> =
            profile.sort_levels_by_count().into_iter().take(max_count).map(|(name, _)| name).collect();
        let names = profile.levels.iter().map(|(name, _)| name).filter(|name| kept.contains(name)).cloned().collect();
        Self { column: profile.column.clone(), reading: Reading::Levels { names, missing } }
    }

    /// One variable for each of `columns`, and for a date also one for each calendar cycle that it covers.
    pub(crate) fn from_columns(profile: &Profile, columns: &[usize]) -> Vec<Self> {
        Self::from_columns_within(profile, columns, MAX_TOTAL_LEVELS)
    }

    /// As [`Self::from_columns`], with at most `max_total_count` levels in all columns together.
    pub(crate) fn from_columns_within(profile: &Profile, columns: &[usize], max_total_count: usize) -> Vec<Self> {
        let profiles = || columns.iter().map(|&column| &profile.columns[column]);
        let count_levels = |limit: usize| -> usize {
            let categorical = profiles().filter(|profile| profile.role == Role::Categorical);
            categorical.map(|profile| profile.levels.len().min(limit)).sum()
        };
        let mut max_level_count = MAX_LEVELS;
        while max_level_count > 5 && count_levels(max_level_count) > max_total_count {
            max_level_count = max_level_count * 9 / 10;
        }
        let mut variables = Vec::new();
        for profile in profiles() {
            if profile.role == Role::Categorical {
                variables.push(Self::levels(profile, max_level_count, profile.missing_count > 0));
            } else if profile.role == Role::Text {
                variables.push(Self { column: profile.column.clone(), reading: Reading::Length });
            } else {
                variables.push(Self::number(&profile.column));
            }
            if profile.role == Role::Date {
                let to_variable = |cycle| Self { column: profile.column.clone(), reading: Reading::Calendar(cycle) };
                variables.extend(Calendar::find_covered(profile).map(to_variable));
            }
        }
        variables
    }

    /// The distinct columns of `variables` in order, and the index of each variable's column among them.
    pub(crate) fn group_by_column(variables: &[Self]) -> (Vec<&Column>, Vec<usize>) {
        let mut columns = Vec::new();
        let mut indices_by_name = HashMap::default();
        let mut indices = Vec::with_capacity(variables.len());
        for Self { column, .. } in variables {
            let index = *indices_by_name.entry(&column.name).or_insert(columns.len());
            columns.extend((index == columns.len()).then_some(column));
            indices.push(index);
        }
        (columns, indices)
    }

    /// Its name in summaries, such as "price" or "sold (month)".
    pub fn name(&self) -> String {
        match self.reading {
            Reading::Calendar(cycle) => format!("{} ({})", self.column.name, cycle.get_name()),
            Reading::Holiday(_) => format!("{} (holiday)", self.column.name),
            Reading::Length => format!("{} (log length)", self.column.name),
            _ => self.column.name.clone(),
        }
    }

    /// Whether it is a code, a text or an offset, which no additive term reads. These follow all other variables.
    pub fn is_auxiliary(&self) -> bool {
        matches!(self.reading, Reading::Code | Reading::Text) || self.is_offset()
    }

    /// Whether its value is added to the raw prediction as it is.
    pub fn is_offset(&self) -> bool {
        matches!(self.reading, Reading::Offset | Reading::Exposure)
    }

    /// Fails at the first row of `source` that gives no finite value to an offset among `variables`.
    pub(crate) fn validate_offsets(variables: &[Self], source: Source<'_>) -> Result<()> {
        for variable in variables.iter().filter(|variable| variable.is_offset()) {
            let is_exposure = variable.reading == Reading::Exposure;
            let requirement =
                if is_exposure { "`--exposure` needs a number above 0" } else { "`--offset` needs a number" };
            let invalid = if is_exposure { InvalidCell::NotPositive } else { InvalidCell::Missing };
            source.check_cells(source.find(&variable.column.name)?, invalid, |value| match value {
                _ if value.is_nan() => format!("the cell is empty, and {requirement} in every row"),
                _ => format!("{value} is not positive, and {requirement} in every row"),
            })?;
        }
        Ok(())
    }

    /// The number of its levels, or `None` if it is a number.
    pub fn level_count(&self) -> Option<usize> {
        match &self.reading {
            Reading::Levels { names, missing } => Some(names.len() + usize::from(*missing)),
            Reading::Calendar(cycle) => cycle.level_count(),
            Reading::Holiday(holidays) => Some(holidays.names.len()),
            Reading::Number
            | Reading::Key
            | Reading::Code
            | Reading::Length
            | Reading::Text
            | Reading::Offset
            | Reading::Exposure => None,
        }
    }

    /// The names of its levels, in the order of their indices. A number has none.
    pub fn level_names(&self) -> Vec<String> {
        match &self.reading {
            Reading::Levels { names, missing } => {
                names.iter().cloned().chain(missing.then(|| MISSING_LEVEL.into())).collect()
            }
            Reading::Calendar(cycle) => cycle.list_level_names(),
            Reading::Holiday(holidays) => holidays.names.clone(),
            Reading::Number
            | Reading::Key
            | Reading::Code
            | Reading::Length
            | Reading::Text
            | Reading::Offset
            | Reading::Exposure => Vec::new(),
        }
    }

    /// Its values where its column holds these numbers or dates.
    pub(crate) fn convert_numbers(&self, numbers: &[f64]) -> Vec<f64> {
        Conversion::new(&self.column, &self.reading)
            .apply(&Cells::from_values(self.column.kind, numbers.to_vec().into()))
            .into_owned()
    }

    /// The index of the level that `text` matches.
    pub(crate) fn find_level(&self, text: &str) -> Option<usize> {
        let Reading::Levels { names, .. } = &self.reading else { return None };
        LevelIndex::new(names, self.column.format.level_matching).find(text).map(|index| index as usize)
    }

    /// The levels of another table's column that match none of this variable's.
    pub(crate) fn find_unseen_levels(&self, profile: &ColumnProfile) -> Vec<String> {
        let Reading::Levels { names, .. } = &self.reading else { return Vec::new() };
        let index = LevelIndex::new(names, self.column.format.level_matching);
        profile.levels.iter().map(|(level, _)| level).filter(|level| index.find(level).is_none()).cloned().collect()
    }

    /// An output column for this variable's values. Levels have their type in training, or else the type that their
    /// names imply: boolean or integer.
    pub(crate) fn to_output_column(&self, name: &str) -> Column {
        let mut column = Column::new(name, self.column.kind);
        let Reading::Levels { names, .. } = &self.reading else {
            column.format.notation = self.column.format.notation.filter(|_| column.kind == Kind::Numbers);
            return column;
        };
        let implied_type = match column.kind {
            Kind::Levels if names.iter().all(|name| parse_boolean(name).is_some()) => Some(ValueType::Boolean),
            Kind::Numbers if names.iter().all(|name| name.parse::<i64>().is_ok()) => Some(ValueType::Int64),
            _ => None,
        };
        column.with_value_type(self.column.format.value_type.or(implied_type))
    }

    /// Converts level indices to cells of its column's kind.
    pub(crate) fn decode_levels(&self, indices: impl Iterator<Item = usize>) -> Cells {
        let mut names = self.level_names();
        if let Reading::Levels { missing: true, .. } = self.reading {
            names.pop();
        }
        if self.column.kind == Kind::Levels {
            let codes = indices.map(|index| if index < names.len() { index as u32 } else { Levels::MISSING }).collect();
            return Cells::Levels(Levels { codes, names: names.into_iter().map(Into::into).collect() });
        }
        let values: Vec<f64> = names.iter().map(|name| name.parse().unwrap_or(f64::NAN)).collect();
        Cells::from_values(self.column.kind, indices.map(|index| *values.get(index).unwrap_or(&f64::NAN)).collect())
    }

    /// Makes `options` read the columns of these variables as they were read in training.
    pub(crate) fn add_expected_columns<'a>(variables: impl IntoIterator<Item = &'a Self>, options: &mut ReadOptions) {
        for Self { column, reading } in variables {
            if options.expected.last() != Some(column) {
                options.expected.push(column.clone());
            }
            if matches!(reading, Reading::Levels { names, .. } if names.iter().any(|name| name == "NA")) {
                options.na_is_level.push(column.name.clone());
            }
        }
    }
}

/// The values that are not missing, ascending.
pub fn sort_present_values(values: &[f64]) -> Vec<f64> {
    let mut sorted: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

/// Model files store it for a [`Reading::Code`], so changing it needs a new format.
fn hash_level(name: &str, matching: LevelMatching) -> u64 {
    to_level_key(name, matching).bytes().fold(1, |hash, byte| mix(hash, byte.into()))
}

/// Mixes each of a column's cells into its row's key.
pub(super) fn hash_cells(keys: &mut [u64], cells: &Cells, matching: LevelMatching) {
    match cells {
        Cells::Numbers(values) | Cells::Dates(values) => mix_numbers(keys, values),
        Cells::Levels(levels) => {
            let hashes: Vec<u64> = levels.names.iter().map(|name| hash_level(name, matching)).collect();
            for (key, &code) in keys.iter_mut().zip(&levels.codes) {
                *key = mix(*key, hashes.get(code as usize).copied().unwrap_or(0));
            }
        }
    }
}

/// Finds the known level that a text matches.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LevelIndex {
    matching: LevelMatching,
    by_key: HashMap<String, u32>,
    /// `None` where several levels have one value, as `01` and `1` do.
    by_value: HashMap<String, Option<u32>>,
}

impl LevelIndex {
    fn new(names: &[String], matching: LevelMatching) -> Self {
        let mut result = Self { matching, by_key: HashMap::default(), by_value: HashMap::default() };
        for (name, index) in names.iter().zip(0..) {
            result.by_key.insert(to_level_key(name, matching), index);
            if matching != LevelMatching::Text
                && let Some(value) = to_canonical_value(name)
            {
                result.by_value.entry(value).and_modify(|unique| *unique = None).or_insert(Some(index));
            }
        }
        result
    }

    fn find(&self, text: &str) -> Option<u32> {
        let by_key = self.by_key.get(&to_level_key(text, self.matching)).copied();
        by_key.or_else(|| *self.by_value.get(&to_canonical_value(text)?)?)
    }
}

/// A [`Reading`] prepared for one kind of column. `missing_value` is the value of a missing cell: an index, or NaN.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Conversion {
    Number,
    TextLevels { index: LevelIndex, missing_value: f64 },
    NumberLevels { index_by_bits: HashMap<u64, f64>, missing_value: f64 },
    Calendar(Calendar),
    Holiday(Arc<Holidays>),
    Logarithm,
    Key(LevelMatching),
    TextCode(LevelMatching),
    Length,
    Text,
}

/// Variables matched to the columns of one table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reader(Vec<(usize, Conversion)>);

impl Reader {
    /// Finds each variable's column by name. It must have the same kind: see [`Variable::add_expected_columns`].
    pub fn new(variables: &[Variable], source: Source<'_>) -> Result<Self> {
        let by_name: HashMap<&str, usize> =
            source.columns().iter().map(|column| column.name.as_str()).zip(0..).collect();
        let bind = |Variable { column, reading }: &Variable| {
            let index = by_name.get(column.name.as_str()).copied().map_or_else(|| source.find(&column.name), Ok)?;
            if source.columns()[index].kind != column.kind {
                let kind = format!("{:?}", column.kind).to_lowercase();
                return Err(
                    source.error(format!("column {:?} must be read as {kind}, as it was in training", column.name))
                );
            }
            Ok((index, Conversion::new(column, reading)))
        };
        variables.iter().map(bind).collect::<Result<_>>().map(Self)
    }

    pub fn variable_count(&self) -> usize {
        self.0.len()
    }

    /// The index of a variable's column in the table.
    pub fn column_index(&self, variable: usize) -> usize {
        self.0[variable].0
    }

    /// The variables' values in a chunk of the table.
    pub fn read<'a>(&self, chunk: &'a Chunk) -> Frame<'a> {
        let values = self.0.iter().map(|(column, conversion)| conversion.apply(&chunk.columns[*column])).collect();
        let read_texts = |(variable, (column, conversion)): (usize, &(usize, Conversion))| {
            let (Conversion::Text | Conversion::TextCode(_), Cells::Levels(levels)) =
                (conversion, &chunk.columns[*column])
            else {
                return None;
            };
            let get_text = |&code: &u32| levels.names.get(code as usize).cloned().unwrap_or_default();
            Some((variable, levels.codes.iter().map(get_text).collect()))
        };
        Frame { row_count: chunk.rows, values, texts: self.0.iter().enumerate().filter_map(read_texts).collect() }
    }
}

impl Conversion {
    pub fn new(column: &Column, reading: &Reading) -> Self {
        match reading {
            Reading::Number | Reading::Offset => Self::Number,
            Reading::Exposure => Self::Logarithm,
            Reading::Holiday(holidays) => Self::Holiday(holidays.clone()),
            Reading::Length => Self::Length,
            Reading::Text => Self::Text,
            Reading::Calendar(cycle) => Self::Calendar(*cycle),
            Reading::Key => Self::Key(column.format.level_matching),
            Reading::Code if column.kind == Kind::Levels => Self::TextCode(column.format.level_matching),
            Reading::Code => Self::Number,
            Reading::Levels { names, missing } => {
                let missing_value = if *missing { names.len() as f64 } else { f64::NAN };
                if column.kind == Kind::Levels {
                    return Self::TextLevels {
                        index: LevelIndex::new(names, column.format.level_matching),
                        missing_value,
                    };
                }
                let to_entry =
                    |(name, index): (&String, u32)| Some((name.parse::<f64>().ok()?.to_bits(), index.into()));
                Self::NumberLevels {
                    index_by_bits: names.iter().zip(0..).filter_map(to_entry).collect(),
                    missing_value,
                }
            }
        }
    }

    /// The value of a level's name. `None` is a missing cell.
    pub fn convert_level(&self, name: Option<&str>) -> f64 {
        match (self, name) {
            (Self::TextLevels { index, .. }, Some(name)) => index.find(name).map_or(f64::NAN, f64::from),
            (Self::TextLevels { missing_value, .. }, None) => *missing_value,
            (Self::TextCode(matching), Some(name)) => (hash_level(name, *matching) >> 11) as f64,
            (Self::Length, Some(name)) => (name.chars().count() as f64).ln_1p(),
            _ => f64::NAN,
        }
    }

    /// The value of a number, or of a date's days.
    #[inline]
    pub fn convert_number(&self, value: f64) -> f64 {
        match self {
            Self::NumberLevels { missing_value, .. } if value.is_nan() => *missing_value,
            Self::NumberLevels { index_by_bits, .. } => {
                index_by_bits.get(&(value + 0.0).to_bits()).copied().unwrap_or(f64::NAN)
            }
            Self::Calendar(cycle) => cycle.compute_value(value),
            Self::Holiday(holidays) => holidays.find_level(value),
            Self::Logarithm => value.ln(),
            _ => value,
        }
    }

    fn apply<'a>(&self, cells: &'a Cells) -> Cow<'a, [f64]> {
        match (self, cells) {
            (Self::Key(matching), _) => {
                let mut keys = vec![0; cells.rows()];
                hash_cells(&mut keys, cells, *matching);
                keys.iter().map(|key| (key >> 11) as f64).collect()
            }
            (_, Cells::Levels(levels)) => {
                let values: Vec<f64> = levels.names.iter().map(|name| self.convert_level(Some(name))).collect();
                let missing_value = self.convert_level(None);
                levels.codes.iter().map(|&code| *values.get(code as usize).unwrap_or(&missing_value)).collect()
            }
            (
                Self::NumberLevels { .. } | Self::Calendar(_) | Self::Holiday(_) | Self::Logarithm,
                Cells::Numbers(values) | Cells::Dates(values),
            ) => values.iter().map(|&value| self.convert_number(value)).collect(),
            (_, Cells::Numbers(values) | Cells::Dates(values)) => Cow::from(&values[..]),
        }
    }
}
