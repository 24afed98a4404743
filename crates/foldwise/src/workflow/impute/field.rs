//! A column as the imputer's features, and back.

use std::ops::Range;

use foldwise_core::stats::argmax;
use foldwise_core::unsupervised::Imputer;

use crate::Result;
use crate::data::{ColumnProfile, NumberProfile, Profile, Reader, Role, Source, Variable};
use crate::model::ImputeMeasure;
use crate::table::Kind;
use crate::workflow::digits::Digits;

/// The most levels of one column that cells are filled with, and the most of all columns together.
const MOST_LEVELS: usize = 64;
const MOST_LEVELS_IN_ALL: usize = 512;

/// A column that can be filled. A number is one feature; levels are an indicator for each but the last.
#[derive(Clone, Debug)]
pub struct Field {
    pub column: usize,
    pub variable: Variable,
    pub features: Range<usize>,
    pub has_gaps: bool,
    numbers: NumberProfile,
    digits: Digits,
}

fn has_levels(profile: &ColumnProfile) -> bool {
    profile.role == Role::Categorical || (profile.column.kind == Kind::Numbers && profile.levels.len() == 2)
}

impl Field {
    pub fn of_columns(source: Source<'_>, profile: &Profile, columns: &[usize]) -> Result<Vec<Self>> {
        // One value with gaps is a tick box, whose empty cells mean "no".
        let columns = columns
            .iter()
            .map(|&index| (index, &profile.columns[index]))
            .filter(|(_, column)| column.levels.len() != 1);
        let levels = |most: usize| -> usize {
            columns
                .clone()
                .filter(|(_, column)| has_levels(column))
                .map(|(_, column)| column.levels.len().min(most))
                .sum()
        };
        let most = (4..=MOST_LEVELS).rev().find(|&most| levels(most) <= MOST_LEVELS_IN_ALL).unwrap_or(4);
        let mut width = 0;
        let field = |(column, profile): (usize, &ColumnProfile)| {
            let variable = if has_levels(profile) {
                Variable::levels(profile, most, true)
            } else {
                Variable::number(&profile.column)
            };
            let start = width;
            width += variable.level_count().map_or(1, |with_missing| with_missing - 2);
            let numbers = profile.numbers;
            let digits = if numbers.is_integer { Digits::WHOLE } else { Digits::of(numbers.std_dev()) };
            Self { column, variable, features: start..width, has_gaps: profile.missing_count > 0, numbers, digits }
        };
        let fields: Vec<Self> = columns.clone().map(field).collect();
        match width {
            0 => Err(source.error("no column has two different values, so there is nothing to fill cells from")),
            1..=Imputer::WIDEST => Ok(fields),
            _ => Err(source.error(format!(
                "the columns expand to {width} features, and the limit is {}. Leave some out with `--drop`.",
                Imputer::WIDEST
            ))),
        }
    }

    pub fn reader(fields: &[Self], source: Source<'_>) -> Result<Reader> {
        Reader::new(&fields.iter().map(|field| field.variable.clone()).collect::<Vec<_>>(), source)
    }

    pub fn is_categorical(&self) -> bool {
        self.variable.level_count().is_some()
    }

    /// Whether the variable's value is that of an empty cell. A level too rare to have a feature is NaN, but present.
    pub fn is_missing(&self, value: f64) -> bool {
        self.variable.level_count().map_or(value.is_nan(), |count| value == (count - 1) as f64)
    }

    pub fn encode(&self, value: f64, row: &mut [f64]) {
        let features = &mut row[self.features.clone()];
        if value.is_nan() || self.is_missing(value) {
            features.fill(f64::NAN);
        } else if !self.is_categorical() {
            features[0] = value;
        } else if let Some(indicator) = features.get_mut(value as usize) {
            *indicator = 1.0;
        }
    }

    /// The variable's value for a filled row. Numbers stay within the column's range, and whole if all of it is.
    pub fn decode(&self, row: &[f64]) -> f64 {
        let features = &row[self.features.clone()];
        if self.is_categorical() {
            return argmax(&[features, &[1.0 - features.iter().sum::<f64>()]].concat()) as f64;
        }
        self.round_number(features[0])
    }

    pub fn round_number(&self, value: f64) -> f64 {
        self.digits.round(value).clamp(self.numbers.min, self.numbers.max)
    }

    pub fn measure(&self) -> ImputeMeasure {
        if self.is_categorical() { ImputeMeasure::ErrorRate } else { ImputeMeasure::Rmse }
    }

    pub fn loss(&self, guess: f64, truth: f64) -> f64 {
        if self.is_categorical() { f64::from(guess != truth) } else { (guess - truth).powi(2) }
    }

    pub fn error_from_mean_loss(&self, loss: f64) -> f64 {
        if self.is_categorical() { loss } else { loss.sqrt() }
    }
}
