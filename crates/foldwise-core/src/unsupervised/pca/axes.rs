//! Borrowed principal axes: projection, reconstruction, and the density under probabilistic PCA.

use std::f64::consts::TAU;

use crate::Result;
use crate::kernels::{Panel, Real, add_matrix_times_vector, add_product, all_finite, dispatch, dot};
use crate::rows::{Affine, Block, Matrix, Tile, map_finite};

/// What it takes to turn rows into scores and back, wherever that is kept.
#[derive(Clone, Copy, Debug)]
pub struct Axes<'a> {
    /// Each feature's mean.
    pub mean: &'a [f64],
    /// Each component's loadings in turn.
    pub loadings: &'a [f64],
    /// The components' variances, descending, if scores are to have unit variance.
    pub whiten_by: Option<&'a [f64]>,
}

impl Axes<'_> {
    /// The number of components.
    pub fn count(self) -> usize {
        self.loadings.len() / self.mean.len().max(1)
    }

    /// Fills `scores` with each row's in turn. Fails on NaN or infinity.
    pub fn transform_into<T: Real>(self, x: Matrix<'_>, scores: &mut [T]) -> Result<()> {
        x.check_feature_count(self.mean.len())?;
        let (mut coefficients, (origin, sparse_means)) = (self.loadings.to_vec(), self.mean.split_at(x.dense_count()));
        let mut intercepts = Vec::new();
        for (axis, unit) in coefficients.chunks_exact_mut(x.feature_count().max(1)).zip(self.units()) {
            let factor = if unit > 0.0 { unit.recip() } else { 0.0 };
            axis.iter_mut().for_each(|loading| *loading *= factor);
            intercepts.push(-dot(sparse_means, &axis[origin.len()..]));
        }
        Affine::new(x, origin, &intercepts, &coefficients).write(x, scores)
    }

    /// Fills `rows` with the rows that have these scores and lie on the components.
    pub fn restore_into<T: Real>(self, scores: Matrix<'_>, rows: &mut [T]) -> Result<()> {
        scores.check_feature_count(self.count())?;
        let (units, width): (Vec<f64>, _) = (self.units().collect(), self.mean.len());
        let loadings =
            |feature| units.iter().zip(self.loadings.chunks_exact(width)).map(move |(unit, axis)| unit * axis[feature]);
        let coefficients: Vec<f64> = (0..width).flat_map(loadings).collect();
        Affine::new(scores, &[], self.mean, &coefficients).write(scores, rows)
    }

    /// The length of one unit of each score. Whitening silences a component that is only rounding.
    fn units(self) -> impl Iterator<Item = f64> {
        (0..self.count()).map(move |axis| match self.whiten_by {
            None => 1.0,
            Some(variances) => {
                variances.get(axis).filter(|&&own| own > 1e-29 * variances[0]).map_or(0.0, |own| own.sqrt())
            }
        })
    }

    /// Fills `logs` with each row's log density under the normal distribution that has these positive `variances`
    /// along the axes, and `noise` in every direction across them. Fails on NaN or infinity.
    pub fn log_densities_into(self, x: Matrix<'_>, variances: &[f64], noise: f64, logs: &mut [f64]) -> Result<()> {
        let (width, count) = (self.mean.len(), self.count());
        x.check_feature_count(width)?;
        Matrix::row_major(variances, 1, variances.len()).check_feature_count(count)?;
        let along = Panel::from_fn(width, count, |feature, axis| self.loadings[axis * width + feature]);
        let back = Panel::from_fn(count, width, |axis, feature| -self.loadings[axis * width + feature]);
        let volume = variances.iter().map(|variance| (TAU * variance).ln()).sum::<f64>()
            + (width - count.min(width)) as f64 * (TAU * noise).ln();
        let factors = [variances.iter().map(|variance| -0.5 / variance).collect(), vec![-0.5 / noise; width]];
        map_finite(x, logs, |x, _, logs| {
            let (mut rests, mut scores) = (Panel::zeros(0, width), Panel::zeros(0, count));
            for (picks, logs) in
                Block::new(x).find_active_rows().chunks(Tile::MAX_ROWS).zip(logs.chunks_mut(Tile::MAX_ROWS))
            {
                x.load_densified(picks, self.mean, &mut rests);
                scores.set_rows(picks.len());
                scores.padded_mut().fill(0.0);
                add_product(&mut scores, rests.view(), &along);
                // Taking the scores' squares from the row's would cancel where the noise is faint.
                add_product(&mut rests, scores.view(), &back);
                logs.fill(-0.5 * volume);
                for (part, factors) in [&mut scores, &mut rests].into_iter().zip(&factors) {
                    dispatch!(|_| part.padded_mut().iter_mut().for_each(|value| *value *= *value));
                    add_matrix_times_vector(logs, part.view(), &[], factors);
                }
            }
            all_finite(logs)
        })
    }
}
