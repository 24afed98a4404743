//! One step of Lloyd's method: every row is added to its nearest centre.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::centres::Prepared;
use crate::Result;
use crate::kernels::{Real, View, add_scaled, dispatch};
use crate::rows::{Block, Dense, Pass, Rows, Shape};

/// The most far rows that one pass brings back.
const MOST_FAR_ROWS: usize = 128;

/// The pass that adds up the rows of each cluster.
#[derive(Serialize, Deserialize)]
#[doc(hidden)]
pub struct ClusterSums {
    centres: Vec<f64>,
    /// Rows at a greater squared distance from every centre are brought back.
    far: f64,
    #[serde(skip)]
    prepared: OnceLock<Prepared>,
}

/// What [`ClusterSums`] adds up.
#[derive(Serialize, Deserialize)]
pub struct Sums {
    /// Each cluster's weight.
    pub(super) weights: Vec<f64>,
    /// Each cluster's weighted sum of squared distances.
    pub(super) errors: Vec<f64>,
    /// Each cluster's weighted sum of rows. Dense features are measured from its centre, and sparse ones from zero.
    offsets: Vec<f64>,
    /// The far rows that cost most, the dearest first.
    pub(super) far_rows: Vec<FarRow>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct FarRow {
    pub cost: f64,
    pub weight: f64,
    pub values: Vec<f64>,
}

impl Sums {
    /// Reads the rows. Pass [`f64::MAX`] as `far` to bring back none.
    pub(super) fn of(rows: &impl Rows, centres: &[f64], far: f64) -> Result<Self> {
        let sums = rows.run(&ClusterSums { centres: centres.to_vec(), far, prepared: OnceLock::new() })?;
        if sums.inertia().is_finite() { Ok(sums) } else { Err(rows.explain_not_finite()) }
    }

    pub(super) fn zeros(clusters: usize, width: usize) -> Self {
        let zeros = vec![0.0; clusters];
        Self { weights: zeros.clone(), errors: zeros, offsets: vec![0.0; clusters * width], far_rows: Vec::new() }
    }

    pub(super) fn inertia(&self) -> f64 {
        self.errors.iter().sum()
    }

    /// Each cluster's mean, given the centres that the first `dense` features were measured from.
    /// An empty cluster keeps its centre.
    pub(super) fn means(&self, centres: &[f64], dense: usize) -> Vec<f64> {
        let (width, mut means) = (centres.len() / self.weights.len(), centres.to_vec());
        let clusters = means.chunks_exact_mut(width).zip(self.offsets.chunks_exact(width)).zip(&self.weights);
        for ((mean, offsets), weight) in clusters.filter(|(_, weight)| **weight > 0.0) {
            mean[dense..].fill(0.0);
            mean.iter_mut().zip(offsets).for_each(|(mean, offset)| *mean += offset / weight);
        }
        means
    }

    /// Adds each row to the cluster of its label.
    pub(super) fn add(&mut self, block: Block<'_>, centres: &[f64], labels: &[u32], distances: &[f64]) {
        for (row, (&label, distance)) in labels.iter().zip(distances).enumerate() {
            let weight = block.weight(row);
            if weight > 0.0 {
                self.weights[label as usize] += weight;
                self.errors[label as usize] += weight * distance;
            }
        }
        match block.x.dense() {
            Dense::F64(view) => dispatch!(|_| self.add_dense(view, block, centres, labels)),
            Dense::F32(view) => dispatch!(|_| self.add_dense(view, block, centres, labels)),
        }
        let Some(sparse) = block.x.sparse() else { return };
        for row in block.find_active_rows() {
            let sums =
                &mut self.offsets[labels[row as usize] as usize * block.x.feature_count() + block.x.dense_count()..];
            let ((columns, values), weight) = (sparse.row(row as usize), block.weight(row as usize));
            columns.iter().zip(values).for_each(|(&column, value)| sums[column as usize] += weight * value);
        }
    }

    #[inline(always)]
    fn add_dense<T: Real>(&mut self, view: View<'_, T>, block: Block<'_>, centres: &[f64], labels: &[u32]) {
        let width = block.x.feature_count();
        for (row, &label) in labels.iter().enumerate() {
            let (weight, start) = (block.weight(row), label as usize * width);
            if weight == 0.0 {
                continue;
            }
            let cells = self.offsets[start..][..view.width].iter_mut().zip(&centres[start..][..view.width]);
            if view.column_step == 1 {
                for ((sum, centre), &value) in cells.zip(&view.values[row * view.row_step..][..view.width]) {
                    *sum += weight * (value.into() - centre);
                }
            } else {
                for (column, (sum, centre)) in cells.enumerate() {
                    *sum += weight * (view.get(row, column).into() - centre);
                }
            }
        }
    }

    fn keep_dearest(&mut self, more: impl IntoIterator<Item = FarRow>) {
        self.far_rows.extend(more);
        self.far_rows.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        self.far_rows.truncate(MOST_FAR_ROWS);
    }
}

impl Pass for ClusterSums {
    const NAME: &'static str = "cluster sums";
    type Statistics = Sums;

    fn empty(&self, shape: Shape) -> Sums {
        Sums::zeros(self.centres.len() / shape.feature_count(), shape.feature_count())
    }

    fn add(&self, sums: &mut Sums, block: Block<'_>) {
        let (labels, distances) = self.prepared.get_or_init(|| Prepared::new(&self.centres, block.x)).assign(block.x);
        sums.add(block, &self.centres, &labels, &distances);
        if !distances.iter().fold(false, |any, &distance| any | (distance > self.far)) {
            return;
        }
        let cost = |row: usize| block.weight(row) * distances[row];
        let least = sums.far_rows.get(MOST_FAR_ROWS - 1).map_or(0.0, |row| row.cost);
        let mut far: Vec<usize> =
            (0..block.row_count()).filter(|&row| distances[row] > self.far && cost(row) > least).collect();
        far.sort_by(|&a, &b| cost(b).total_cmp(&cost(a)));
        sums.keep_dearest(far.into_iter().take(MOST_FAR_ROWS).map(|row| FarRow {
            cost: cost(row),
            weight: block.weight(row),
            values: (0..block.x.feature_count()).map(|column| block.x.get(row, column)).collect(),
        }));
    }

    fn merge(&self, earlier: &mut Sums, later: Sums) {
        add_scaled(&mut earlier.weights, 1.0, &later.weights);
        add_scaled(&mut earlier.errors, 1.0, &later.errors);
        add_scaled(&mut earlier.offsets, 1.0, &later.offsets);
        earlier.keep_dearest(later.far_rows);
    }

    fn grain(&self, shape: Shape) -> usize {
        (16 * shape.feature_count() / shape.cells_per_row()).max((shape.row_count / 4).min(2048))
    }
}
