//! Orthogonal Procrustes: the rotation that best carries one set of points onto another.

use serde::{Deserialize, Serialize};

use super::Linear;
use crate::learner::{implement_fit, implement_predict};
use crate::linalg::{compute_nearest_orthogonal, matmul};
use crate::rows::Matrix;
use crate::{Error, Result};

/// A map between two spaces that keeps lengths and angles, as far as their widths allow. To translate, rotate a
/// row and look it up in a [`crate::neighbours::Index`] of the other space.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcrustesModel {
    /// The rotation, which may also reflect. Its intercepts are 0.
    pub rotation: Linear,
    /// The sum of the products of the rotated sources with their targets.
    pub agreement: f64,
}

implement_predict!(ProcrustesModel.rotation => f64);

/// Two matrices whose rows correspond.
#[derive(Clone, Copy, Debug)]
pub struct PairedRows<'a> {
    /// The rows to map.
    pub sources: Matrix<'a>,
    /// The rows to map them to.
    pub targets: Matrix<'a>,
}

/// Orthogonal Procrustes analysis, which has no settings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Procrustes;

implement_fit!(Procrustes, PairedRows => ProcrustesModel);

impl Procrustes {
    /// The rotation with the least squared error from each row of `sources` to the same row of `targets`
    /// (Schönemann, 1966).
    pub fn fit(&self, rows: &PairedRows<'_>) -> Result<ProcrustesModel> {
        let PairedRows { sources, targets } = *rows;
        if sources.row_count() != targets.row_count() {
            return Err(Error::Shape(format!("X has {} rows, but Y has {}", sources.row_count(), targets.row_count())));
        }
        if sources.row_count() == 0 {
            return Err(Error::NoRows);
        }
        targets.check_finite("Y", |_| true)?;
        let products = matmul(sources.to_panel()?.as_faer().transpose(), targets.to_panel()?.as_faer());
        if !products.is_all_finite() {
            return Err(Error::Overflow);
        }
        let rotation = compute_nearest_orthogonal(products.as_ref())?;
        let by_column =
            |matrix: &faer::Mat<f64>| matrix.col_iter().flat_map(|column| column.iter().copied()).collect::<Vec<_>>();
        let coefficients = by_column(&rotation);
        let agreement = crate::kernels::dot(&coefficients, &by_column(&products));
        Ok(ProcrustesModel {
            rotation: Linear { coefficients, intercepts: vec![0.0; targets.feature_count()] },
            agreement,
        })
    }
}
