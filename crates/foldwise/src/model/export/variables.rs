//! A model's variables as expressions of its input columns.

use foldhash::HashMap;

use super::expression::{Expression, InputForm, Keys, Operation, UnaryFunction};
use super::{FEATURES_WITHOUT_TEXT, dates, levels, refuse_part};
use crate::Result;
use crate::data::{Conversion, Reading, Variable};
use crate::table::{CellReader, Kind, LevelMatching, MAX_LEVEL_CHARS, Notation, ReadOptions};

/// A column that an export reads.
pub struct Input {
    pub name: String,
    /// Whether a format that has only numbers and texts takes it as text.
    pub is_text: bool,
}

pub struct Variables<'a> {
    pub definitions: &'a [Variable],
    /// One per input.
    readers: Vec<CellReader>,
    /// For each variable, the index of its input.
    input_indices: Vec<usize>,
    /// The numbers or days of each input that has been read.
    numbers: HashMap<usize, Expression>,
    values: Vec<Option<Expression>>,
}

fn read_input(input: usize, form: InputForm) -> Expression {
    Expression::new(1, Operation::Input(input, form), Vec::new())
}

impl<'a> Variables<'a> {
    pub fn new(definitions: &'a [Variable]) -> Result<Self> {
        let mut options = ReadOptions::default();
        Variable::add_expected_columns(definitions, &mut options);
        let (columns, input_indices) = Variable::group_by_column(definitions);
        let readers = columns.into_iter().map(|column| CellReader::new(column, &options)).collect::<Result<_>>()?;
        Ok(Self {
            definitions,
            readers,
            input_indices,
            numbers: HashMap::default(),
            values: vec![None; definitions.len()],
        })
    }

    pub fn into_inputs(self) -> Vec<Input> {
        let describe = |CellReader { column, .. }| {
            let is_text = matches!(
                (column.kind, column.format.notation),
                (Kind::Levels, _) | (Kind::Dates, None) | (Kind::Numbers, Some(Notation::TimeOfDay))
            );
            Input { name: column.name, is_text }
        };
        self.readers.into_iter().map(describe).collect()
    }

    /// The value of a variable.
    pub fn get_value(&mut self, index: usize) -> Result<Expression> {
        let value = self.values[index].take().map_or_else(|| self.lower_variable(index), Ok)?;
        Ok(self.values[index].insert(value).clone())
    }

    fn lower_variable(&mut self, index: usize) -> Result<Expression> {
        let Variable { column, reading } = &self.definitions[index];
        let input = self.input_indices[index];
        let conversion = Conversion::new(column, reading);
        Ok(match (reading, column.kind) {
            (Reading::Levels { names, .. }, Kind::Levels) => {
                self.look_up_level(index, names, f64::NAN, |name| conversion.convert_level(name))
            }
            (Reading::Length, Kind::Levels) => {
                let length = read_input(input, InputForm::Length);
                length.is_above(0.0).select((&length + 1.0).apply(UnaryFunction::Ln), f64::NAN)
            }
            (Reading::Key | Reading::Length | Reading::Text, _) | (_, Kind::Levels) => {
                return Err(refuse_part(
                    format_args!("the hashed text of column {:?}", column.name),
                    FEATURES_WITHOUT_TEXT,
                ));
            }
            (Reading::Number | Reading::Code | Reading::Offset, _) => self.read_number(input),
            (Reading::Exposure, _) => {
                let exposure = self.read_number(input);
                exposure.is_above(0.0).select(&exposure, f64::NAN).apply(UnaryFunction::Ln)
            }
            (Reading::Holiday(holidays), _) => dates::find_holiday(holidays, &self.read_number(input)),
            (Reading::Calendar(cycle), _) => dates::compute_calendar_value(*cycle, &self.read_number(input)),
            (Reading::Levels { names, .. }, _) => {
                let numbers =
                    names.iter().filter_map(|name| name.parse::<f64>().ok()).filter(|number| number.is_finite());
                let mut keys: Vec<f64> =
                    numbers.filter(|&number| !conversion.convert_number(number).is_nan()).collect();
                keys.sort_by(f64::total_cmp);
                keys.dedup();
                let levels = keys.iter().map(|&key| conversion.convert_number(key)).collect();
                let number = self.read_number(input);
                let level = number.look_up(Keys::Numbers(keys), levels, vec![f64::NAN]);
                number.is_present().select(level, conversion.convert_number(f64::NAN))
            }
        })
    }

    /// What `get_value` gives for the level in a variable's column, which is `default` unless the cell is missing or
    /// matches one of `names`.
    pub fn look_up_level(
        &self,
        index: usize,
        names: &[impl AsRef<str>],
        default: f64,
        get_value: impl Fn(Option<&str>) -> f64,
    ) -> Expression {
        let input = self.input_indices[index];
        let reader = &self.readers[input];
        let is_lowercased = reader.column.format.level_matching != LevelMatching::CaseSensitive;
        let is_truncated = names.iter().any(|name| name.as_ref().chars().count() >= MAX_LEVEL_CHARS);
        let (keys, values) = (levels::list_spellings(names, is_lowercased).into_iter())
            .map(|(key, spelling)| (key, get_value(reader.read_level(&spelling.into()).as_deref())))
            .filter(|(_, value)| !value.is_nan() && *value != default)
            .unzip();
        let form = InputForm::Level { is_lowercased, max_length: is_truncated.then_some(MAX_LEVEL_CHARS) };
        read_input(input, form).look_up(Keys::Texts(keys), values, vec![default])
    }

    /// A number, or a date's days since 1970.
    fn read_number(&mut self, input: usize) -> Expression {
        let reader = &self.readers[input];
        let format = &reader.column.format;
        let read_finite = || {
            let number = read_input(input, InputForm::Number);
            let finite = number.apply(UnaryFunction::Abs).is_below(f64::MAX).select(&number, f64::NAN);
            format.sentinels.iter().fold(finite, |value, &sentinel| number.is_equal(sentinel).select(f64::NAN, value))
        };
        let lower = || match (reader.column.kind, format.notation) {
            (Kind::Dates, Some(notation)) => dates::convert_integer_date(&read_finite(), notation),
            (Kind::Dates, None) => {
                let local_time = read_input(input, InputForm::LocalTime);
                dates::convert_microseconds(&match reader.get_zone() {
                    Some(zone) => {
                        dates::convert_zone(&read_input(input, InputForm::Instant), zone).fill_missing(local_time)
                    }
                    None => local_time,
                })
            }
            (_, Some(Notation::TimeOfDay)) => read_input(input, InputForm::TimeOfDay) / 1e6,
            _ => read_finite(),
        };
        self.numbers.entry(input).or_insert_with(lower).clone()
    }
}
