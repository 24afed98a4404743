//! Fitted principal components.

use serde::{Deserialize, Serialize};

use super::rank::{Noise, aspect};
use super::{Axes, Decomposition};
use crate::kernels::Real;
use crate::rows::Matrix;
use crate::{Result, Stop};

/// The result of [`Pca::fit`](super::Pca::fit).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PcaModel {
    /// Each feature's mean.
    pub mean: Vec<f64>,
    /// Each component's loadings in turn. They have unit length, and the largest is positive.
    pub axes: Vec<f64>,
    /// The variance along each axis, descending, with the weight less 1 as divisor. It goes on past the components
    /// that were kept, where the fit found more.
    pub spectrum: Vec<f64>,
    /// The sum of the features' variances.
    pub total_variance: f64,
    /// The mean variance of the components left out.
    pub noise_variance: f64,
    /// The sum of the rows' weights.
    pub weight: f64,
    /// Whether scores are scaled to unit variance.
    pub whiten: bool,
    /// Why the passes ended.
    pub stop: Stop,
}

impl PcaModel {
    /// `size` is the number of components that the table has.
    pub(super) fn new(found: Decomposition, size: usize, whiten: bool) -> Self {
        let Decomposition { mean, weight, total, squares, axes: columns, stop } = found;
        let (divisor, kept) = (if weight > 1.0 { weight - 1.0 } else { weight }, columns.ncols());
        let mut axes = Vec::with_capacity(kept * mean.len());
        for loadings in (0..kept).map(|axis| columns.col_as_slice(axis)) {
            // The first of loadings that are equal but for rounding decides, so that every route gives one sign.
            let largest = loadings.iter().fold(0.0, |largest, loading| loading.abs().max(largest));
            let sign =
                loadings.iter().find(|loading| loading.abs() >= largest - 1e-12).map_or(1.0, |first| first.signum());
            axes.extend(loadings.iter().map(|loading| sign * loading));
        }
        let left_out: f64 =
            if squares.len() == size { squares[kept..].iter().sum() } else { total - squares.iter().sum::<f64>() };
        let noise_variance = left_out.max(0.0) / divisor / (size - kept).max(1) as f64;
        let spectrum = squares.iter().map(|square| square / divisor).collect();
        Self { mean, axes, spectrum, total_variance: total / divisor, noise_variance, weight, whiten, stop }
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.mean.len()
    }

    /// The number of components.
    pub fn components(&self) -> usize {
        self.axes.len() / self.width().max(1)
    }

    /// One component's loadings.
    pub fn axis(&self, component: usize) -> &[f64] {
        &self.axes[component * self.width()..][..self.width()]
    }

    /// Each component's variance.
    pub fn variances(&self) -> &[f64] {
        &self.spectrum[..self.components()]
    }

    /// The share of the total variance that each component explains.
    pub fn explained(&self) -> Vec<f64> {
        self.variances().iter().map(|variance| variance / self.total_variance.max(f64::MIN_POSITIVE)).collect()
    }

    /// For each component above the noise, the factor on its scores that brings restored rows nearest to their
    /// noiseless selves (Gavish and Donoho 2017). The fit must have kept [`Components::AboveNoise`](super::Components).
    pub fn shrinkage(&self) -> Vec<f64> {
        let rank = Noise::of(&self.spectrum, self.weight, self.width()).rank.min(self.components());
        let aspect = aspect(self.weight, self.width());
        let factor = |variance: &f64| {
            let noise = self.noise_variance / variance;
            ((1.0 - (aspect + 1.0) * noise).powi(2) - 4.0 * aspect * noise * noise).max(0.0).sqrt()
        };
        self.spectrum[..rank].iter().map(factor).collect()
    }

    /// Each row's scores in turn. Fails on NaN or infinity.
    pub fn transform(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        let mut scores = vec![0.0; x.row_count() * self.components()];
        self.transform_into(x, &mut scores).map(|()| scores)
    }

    /// As [`Self::transform`], into the caller's memory.
    pub fn transform_into<T: Real>(&self, x: Matrix<'_>, scores: &mut [T]) -> Result<()> {
        self.borrowed().transform_into(x, scores)
    }

    /// Fills `rows` with the rows that have these scores and lie on the components.
    pub fn restore_into<T: Real>(&self, scores: Matrix<'_>, rows: &mut [T]) -> Result<()> {
        self.borrowed().restore_into(scores, rows)
    }

    fn borrowed(&self) -> Axes<'_> {
        Axes { mean: &self.mean, loadings: &self.axes, whiten_by: self.whiten.then_some(&self.spectrum) }
    }
}
