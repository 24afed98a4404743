//! Training or validation rows, copied into the form that every epoch reads.

use std::collections::BTreeMap;

use super::NetworkParts;
use super::features::{FeatureScaler, ScaledFeatures};
use super::model::check_length;
use crate::loss::Objective;
use crate::rows::Block;
use crate::{Error, Result};

/// The rows of a block that have a positive weight.
pub(super) struct Dataset {
    pub features: ScaledFeatures,
    /// Row-major.
    pub targets: Vec<f64>,
    /// Row-major, or empty for none.
    pub offsets: Vec<f64>,
    /// Empty for weights of 1.
    pub weights: Vec<f64>,
    pub total_weight: f64,
    /// The indices of the rows that an epoch visits.
    pub rows: Vec<u32>,
}

/// Checks the targets and offsets of `block`, and returns the indices of its rows with a positive weight.
pub(super) fn find_valid_rows(block: Block<'_>, objective: Objective, target_count: usize) -> Result<Vec<u32>> {
    let rows = block.find_active_rows();
    if rows.is_empty() {
        return Err(Error::NoRows);
    }
    check_length("targets", block.targets.len(), block.row_count() * target_count)?;
    if !block.offsets.is_empty() {
        check_length("offsets", block.offsets.len(), block.targets.len() * objective.output_count())?;
    }
    objective.validate_targets(&gather_rows(block.targets, block.row_count(), &rows))?;
    Ok(rows)
}

/// The number of targets per row of `block` that `objective` can take.
pub(super) fn count_targets(block: Block<'_>, objective: Objective) -> usize {
    if objective.output_count() > 1 { 1 } else { block.shape().target_count.max(1) }
}

/// The given `rows` of a row-major matrix of `row_count` rows, which may be empty.
pub(super) fn gather_rows(values: &[f64], row_count: usize, rows: &[u32]) -> Vec<f64> {
    let column_count = values.len() / row_count;
    rows.iter().flat_map(|&row| &values[row as usize * column_count..][..column_count]).copied().collect()
}

impl Dataset {
    pub fn new(network: &NetworkParts, block: Block<'_>) -> Result<Self> {
        let rows = find_valid_rows(block, network.objective, network.target_count())?;
        let total_weight = block.total_weight();
        Error::unless(total_weight.is_normal(), "the sum of sample_weight", "a normal f64 number", total_weight)?;
        Ok(Self {
            features: FeatureScaler::new(network).scale_rows(block.x, &rows)?,
            targets: gather_rows(block.targets, block.row_count(), &rows),
            offsets: gather_rows(block.offsets, block.row_count(), &rows),
            weights: gather_rows(block.weights, block.row_count(), &rows),
            total_weight,
            rows: (0..rows.len() as u32).collect(),
        })
    }

    #[inline]
    pub fn weight(&self, row: u32) -> f64 {
        self.weights.get(row as usize).copied().unwrap_or(1.0)
    }

    /// Orders the rows by content, and merges equal rows by adding their weights.
    ///
    /// A full-batch gradient is then rounded alike whatever the row order, and whether a row is repeated or weighted.
    /// Over many steps, rounding differences in `f32` would grow into visibly different networks.
    pub fn merge_duplicates(&mut self) {
        let row_count = self.rows.len();
        let mut weights = vec![0.0; row_count];
        let mut first_rows = BTreeMap::new();
        for &row in &self.rows {
            let dense = self.features.dense_row(row as usize).iter().copied().map(f64::from);
            let sparse = self.features.sparse_row(row as usize).iter();
            let values = dense
                .chain(gather_rows(&self.targets, row_count, &[row]))
                .chain(gather_rows(&self.offsets, row_count, &[row]))
                .chain(sparse.flat_map(|entry| [entry.index.into(), entry.value.into()]));
            let key: Vec<u64> = values.map(f64::to_bits).collect();
            weights[*first_rows.entry(key).or_insert(row) as usize] += self.weight(row);
        }
        self.rows = first_rows.into_values().collect();
        self.weights = weights;
    }
}
