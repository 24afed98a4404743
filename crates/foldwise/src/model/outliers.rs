//! A frame as the columns that an outlier model reads.

use foldwise_core::unsupervised::{MixedColumns, OutlierExplanation, OutlierModel};

use crate::Result;
use crate::data::{Frame, Reading, Variable};
use crate::features::{Encoding, OneHot};

/// The index of the level that stands for a missing cell, if the variable has one.
pub(super) fn find_missing_level(variable: &Variable) -> Option<usize> {
    if let Reading::Levels { names, missing: true } = &variable.reading { Some(names.len()) } else { None }
}

/// The numbers and levels of a standardised encoding. A missing cell is NaN, and all unseen levels are one more level.
pub(crate) struct OutlierInput<'a> {
    encoding: &'a Encoding,
    frame: &'a Frame<'a>,
    levels: Vec<Vec<f64>>,
}

impl<'a> OutlierInput<'a> {
    pub fn new(encoding: &'a Encoding, frame: &'a Frame<'a>) -> Self {
        let convert_levels = |(one_hot, level_count): (&OneHot, usize)| {
            let missing_level = find_missing_level(&encoding.variables[one_hot.variable]).map(|level| level as f64);
            let convert = |&level: &f64| match level {
                _ if level.is_nan() => (level_count - 1) as f64,
                _ if Some(level) == missing_level => f64::NAN,
                _ => level,
            };
            frame.values[one_hot.variable].iter().map(convert).collect()
        };
        let levels = encoding.one_hot.iter().zip(Self::count_levels(encoding)).map(convert_levels).collect();
        Self { encoding, frame, levels }
    }

    /// For each categorical variable, its named levels and one for the unseen.
    pub fn count_levels(encoding: &Encoding) -> Vec<usize> {
        let count_named =
            |one_hot: &OneHot| find_missing_level(&encoding.variables[one_hot.variable]).unwrap_or(one_hot.level_count);
        encoding.one_hot.iter().map(|one_hot| count_named(one_hot) + 1).collect()
    }

    pub fn to_columns(&self) -> MixedColumns<'_> {
        MixedColumns {
            row_count: self.frame.row_count,
            numbers: self
                .encoding
                .list_numbers()
                .iter()
                .map(|number| &self.frame.values[number.variable][..])
                .collect(),
            levels: self.levels.iter().map(Vec::as_slice).collect(),
        }
    }

    /// The explanation of the rows' scores, with the contributions in the order of the variables.
    pub fn explain_scores(&self, model: &OutlierModel) -> Result<OutlierExplanation> {
        let OutlierExplanation { base_values, contributions: by_column } = model.explain_scores(&self.to_columns())?;
        let numbers = self.encoding.list_numbers().into_iter().map(|number| number.variable);
        let variables = numbers.chain(self.encoding.one_hot.iter().map(|one_hot| one_hot.variable));
        let mut contributions = vec![vec![0.0; self.frame.row_count]; self.encoding.variables.len()];
        for (variable, values) in variables.zip(by_column) {
            contributions[variable] = values;
        }
        Ok(OutlierExplanation { base_values, contributions })
    }
}
