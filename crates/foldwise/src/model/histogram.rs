//! A variable's distribution in a few bins, for drift detection.

use serde::{Deserialize, Serialize};

use crate::data::sort_present_values;
use crate::invariant::{Validation, check_length};
use crate::privacy::{compute_masked_quantile, is_disclosable};

const NUMERIC_BIN_COUNT: usize = 10;
const MAX_LEVEL_BIN_COUNT: usize = 20;

/// The fractions of some rows that fall in each bin of a variable.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Histogram {
    /// For a number, each bin's inclusive upper edge, ascending. For levels, those that have a bin.
    pub edges: Vec<f64>,
    /// Whether the variable has levels.
    pub is_categorical: bool,
    /// The fraction in each bin, then that of larger numbers or other levels, then that of missing values.
    pub fractions: Vec<f64>,
    /// The number of rows counted.
    pub row_count: usize,
}

impl Histogram {
    /// Decile bins for a number, or one bin for each of the most frequent levels. No edge discloses a row.
    pub(crate) fn new(values: &[f64], is_categorical: bool) -> Self {
        let sorted = sort_present_values(values);
        let mut edges: Vec<f64> = if is_categorical || sorted.is_empty() {
            let mut runs: Vec<&[f64]> = sorted.chunk_by(|a, b| a == b).collect();
            runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
            runs.iter().take(MAX_LEVEL_BIN_COUNT).filter(|run| is_disclosable(run.len())).map(|run| run[0]).collect()
        } else {
            let get_edge = |bin| compute_masked_quantile(&sorted, bin as f64 / NUMERIC_BIN_COUNT as f64);
            let mut edges: Vec<f64> = (1..NUMERIC_BIN_COUNT).filter_map(get_edge).collect();
            edges.sort_by(f64::total_cmp);
            edges
        };
        edges.dedup();
        Self { edges, is_categorical, fractions: Vec::new(), row_count: 0 }.count_values(values)
    }

    /// The histogram of other values in the same bins.
    pub(crate) fn count_values(&self, values: &[f64]) -> Self {
        let mut fractions = vec![0.0; self.edges.len() + 2];
        for &value in values {
            let bin =
                self.edges.iter().position(|&edge| if self.is_categorical { value == edge } else { value <= edge });
            fractions[bin.unwrap_or(self.edges.len() + usize::from(value.is_nan()))] += 1.0;
        }
        for fraction in &mut fractions {
            *fraction /= values.len().max(1) as f64;
        }
        Self { fractions, row_count: values.len(), ..self.clone() }
    }

    pub(super) fn validate(&self) -> Validation {
        check_length("fractions", self.fractions.len(), self.edges.len() + 2)
    }
}
