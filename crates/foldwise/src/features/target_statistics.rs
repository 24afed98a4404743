//! Features that describe a category, or a cross of several, by the targets of its training rows.

use std::sync::OnceLock;

use foldhash::HashMap;
use foldwise_core::random::mix_numbers;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::data::Frame;
use crate::invariant::{Validation, check_index, check_length, check_that};

/// For each combination of some variables' values: its number of training rows, and their shrunken mean targets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TargetStatistics {
    /// The indices of the crossed variables.
    pub variables: Vec<usize>,
    /// For each of `variables`, its value in each known combination. NaN is a value like any other.
    pub combinations: Vec<Vec<f64>>,
    /// If the only variable hashes texts, the text of each combination. An export needs it in place of the hash.
    pub names: Vec<SmolStr>,
    /// The features of each known combination in turn.
    pub values: Vec<f32>,
    /// The features of an unknown combination.
    pub defaults: Vec<f32>,
    /// The index of each combination by its hash, built on first use.
    #[serde(skip)]
    pub(crate) indices: OnceLock<HashMap<u64, u32>>,
}

fn hash_columns<'a>(row_count: usize, columns: impl Iterator<Item = &'a [f64]>) -> Vec<u64> {
    let mut keys = vec![0; row_count];
    for values in columns {
        mix_numbers(&mut keys, values);
    }
    keys
}

/// Each row's hash of its values of `variables`.
pub(crate) fn hash_cross(frame: &Frame<'_>, variables: &[usize]) -> Vec<u64> {
    hash_columns(frame.row_count, variables.iter().map(|&variable| &frame.values[variable][..]))
}

impl TargetStatistics {
    /// The number of features.
    pub fn feature_count(&self) -> usize {
        self.defaults.len()
    }

    /// The number of known combinations.
    pub fn combination_count(&self) -> usize {
        self.values.len() / self.feature_count()
    }

    /// Appends one column per feature.
    pub(crate) fn append_columns(&self, frame: &Frame<'_>, columns: &mut Vec<f64>) {
        let feature_count = self.feature_count();
        let indices = self.indices.get_or_init(|| {
            let keys = hash_columns(self.combination_count(), self.combinations.iter().map(Vec::as_slice));
            keys.into_iter().zip(0..).collect()
        });
        let find_features = |key: u64| match indices.get(&key) {
            Some(&index) => &self.values[index as usize * feature_count..][..feature_count],
            None => &self.defaults[..],
        };
        let rows: Vec<&[f32]> = hash_cross(frame, &self.variables).into_iter().map(find_features).collect();
        for feature in 0..feature_count {
            columns.extend(rows.iter().map(|features| f64::from(features[feature])));
        }
    }

    pub(crate) fn validate(&self, variable_count: usize) -> Validation {
        check_that(!self.variables.is_empty(), "variables", "must not be empty")?;
        for &variable in &self.variables {
            check_index("variables", variable, "variables", variable_count)?;
        }
        check_that(!self.defaults.is_empty(), "defaults", "must not be empty")?;
        check_length("combinations", self.combinations.len(), self.variables.len())?;
        for values in &self.combinations {
            check_length("values", self.values.len(), values.len() * self.feature_count())?;
        }
        let has_all_names = self.variables.len() == 1 && self.names.len() == self.combination_count();
        check_that(self.names.is_empty() || has_all_names, "names", "must be empty, or name each level of one variable")
    }
}
