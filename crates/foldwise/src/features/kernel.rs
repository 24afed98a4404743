//! Nyström features: an RBF kernel between a row and a set of landmarks.

use faer::{Mat, MatRef};
use foldwise_core::kernels::{dot, exp_in_place};
use foldwise_core::linalg::matmul;
use serde::{Deserialize, Serialize};

use super::Factor;
use crate::invariant::{Validation, check_that};

/// Linear combinations of `exp(-distance^2)` to each center, in a space of scaled basis functions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landmarks {
    /// Each coordinate's basis function and scale.
    pub coordinates: Vec<(Factor, f64)>,
    /// Each center's coordinates.
    #[serde(rename = "centres")]
    pub centers: Vec<Vec<f64>>,
    /// For each feature, the weight of each center.
    #[serde(rename = "mixtures")]
    pub projections: Vec<Vec<f64>>,
}

impl Landmarks {
    /// The kernel matrix between the rows of `points` and the centers.
    pub(crate) fn compute_rbf_kernel(&self, points: MatRef<'_, f64>) -> Mat<f64> {
        let centers = Mat::from_fn(points.ncols(), self.centers.len(), |i, j| self.centers[j][i]);
        let squared_norms: Vec<f64> =
            points.row_iter().map(|point| point.iter().map(|value| value * value).sum()).collect();
        let mut kernel = matmul(points, centers.as_ref());
        for (index, center) in self.centers.iter().enumerate() {
            let column = kernel.col_as_slice_mut(index);
            let center_norm = dot(center, center);
            for (value, point_norm) in column.iter_mut().zip(&squared_norms) {
                *value = 2.0 * *value - center_norm - point_norm;
            }
            exp_in_place(column);
        }
        kernel
    }

    /// One column per projection. `get_column` returns a basis function's values in all `row_count` rows.
    pub(crate) fn compute_features<'a>(&self, row_count: usize, get_column: impl Fn(Factor) -> &'a [f64]) -> Mat<f64> {
        let columns: Vec<&[f64]> = self.coordinates.iter().map(|&(factor, _)| get_column(factor)).collect();
        let points = Mat::from_fn(row_count, columns.len(), |i, j| columns[j][i] * self.coordinates[j].1);
        let projections = Mat::from_fn(self.centers.len(), self.projections.len(), |i, j| self.projections[j][i]);
        matmul(self.compute_rbf_kernel(points.as_ref()).as_ref(), projections.as_ref())
    }

    pub(crate) fn validate(&self) -> Validation {
        let has_all_coordinates = self.centers.iter().all(|center| center.len() == self.coordinates.len());
        check_that(has_all_coordinates, "centers", "must have one value per coordinate")?;
        let has_all_weights = self.projections.iter().all(|weights| weights.len() == self.centers.len());
        check_that(has_all_weights, "weights", "must have one value per center")
    }
}
