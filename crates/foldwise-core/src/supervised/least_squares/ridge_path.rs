//! Ridge regression at many strengths from one decomposition, and its exact leave-one-out errors.

use faer::Mat;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Design, LeastSquares, Whitener, check_ridge};
use crate::kernels::{Panel, add_product, add_scaled, dispatch, dot};
use crate::linalg::{compute_eigendecomposition, matmul};
use crate::rows::Split;
use crate::rows::{Block, FoldMoments, Moments, Pass, Rows, Shape, Tile, map_blocks};
use crate::supervised::Linear;
use crate::{Error, Result, pool};

/// A leverage this close to 1 is 1: without a ridge, the fit passes through that row.
const FULL_LEVERAGE: f64 = 1e-9;

/// The fits of [`LeastSquares`] at each of some ridges.
pub struct RidgePath {
    /// Combinations of the features that are orthonormal over the rows, and orthogonal as vectors.
    basis: Mat<f64>,
    /// Their squared lengths as vectors. A ridge shrinks each one's effect by `1 / (1 + ridge * length)`.
    lengths: Vec<f64>,
    /// Each combination's unshrunk effect on each target.
    effects: Mat<f64>,
    /// What the features and then the targets are measured from.
    centres: Vec<f64>,
    /// The intercept's leverage on a row of weight 1.
    constant_leverage: f64,
    ridges: Vec<f64>,
}

impl RidgePath {
    /// Reads the rows as `settings` would, whose own ridge is not used.
    pub fn of(settings: &LeastSquares, rows: &impl Rows, ridges: &[f64]) -> Result<Self> {
        Self::new(Design { settings: *settings, rows, moments: &Moments::from_rows(rows)?, folds: None }, ridges)
    }

    /// For each split, the path on its training folds and each ridge's R² on its held-out folds, averaged over
    /// the targets.
    pub fn of_splits(
        settings: &LeastSquares,
        rows: &impl Rows,
        splits: &[Split],
        ridges: &[f64],
    ) -> Result<Vec<(Self, Vec<f64>)>> {
        let moments = FoldMoments::from_rows(rows, Split::count_folds(splits))?;
        let one = |split: &Split| {
            let train = moments.merge_folds(&split.train);
            let design = Design { settings: *settings, rows, moments: &train, folds: Some(&split.train) };
            let (path, held_out) = (Self::new(design, ridges)?, moments.merge_folds(&split.held_out));
            let scores = (0..ridges.len()).map(|index| explained_share(&held_out, &path.linear(index))).collect();
            Ok((path, scores))
        };
        pool::install(|| splits.par_iter().map(one).collect())
    }

    fn new<R: Rows>(mut design: Design<'_, R>, ridges: &[f64]) -> Result<Self> {
        ridges.iter().copied().try_for_each(check_ridge)?;
        design.rows.shape().validate_offsets(design.moments.target_count())?;
        design.settings.ridge = 0.0;
        let whitener = Whitener::from_design(&design)?;
        let strongest = ridges.iter().copied().fold(0.0, f64::max);
        // The eigenvalues err by a share of the largest. The slower singular values err by the square of that share.
        let (lengths, rotation) = if whitener.basis.ncols() == 0 {
            (Vec::new(), Mat::new())
        } else if strongest * whitener.variances().iter().sum::<f64>() < 1e7 {
            compute_eigendecomposition(matmul(whitener.basis.transpose(), whitener.basis.as_ref()).as_ref())?
        } else {
            let found = whitener.basis.thin_svd().map_err(|_| Error::Decomposition("singular value decomposition"))?;
            (found.S().column_vector().iter().map(|value| value * value).collect(), found.V().to_owned())
        };
        let basis = matmul(whitener.basis.as_ref(), rotation.as_ref());
        Ok(Self {
            effects: matmul(basis.transpose(), design.target_products().as_ref()),
            basis,
            lengths: lengths.into_iter().map(|length| length.max(0.0)).collect(),
            centres: (0..design.moments.means().len()).map(|column| design.centre(column)).collect(),
            constant_leverage: f64::from(design.settings.intercept) / design.moments.total_weight(),
            ridges: ridges.to_vec(),
        })
    }

    /// The fit at the ridge with this index.
    pub fn linear(&self, index: usize) -> Linear {
        let shrunk = |i: usize, target| self.effects[(i, target)] / (1.0 + self.ridges[index] * self.lengths[i]);
        let solved =
            matmul(self.basis.as_ref(), Mat::from_fn(self.lengths.len(), self.effects.ncols(), shrunk).as_ref());
        let (centres, targets) = self.centres.split_at(self.basis.nrows());
        Linear {
            coefficients: (0..targets.len()).flat_map(|target| solved.col_as_slice(target)).copied().collect(),
            intercepts: (0..).zip(targets).map(|(i, mean)| mean - dot(centres, solved.col_as_slice(i))).collect(),
        }
    }

    /// What predicts each of the fitted rows, which have this shape, from all the others.
    pub fn left_out(&self, shape: Shape) -> LeftOutErrors {
        let (width, rank, count) = (self.basis.nrows(), self.lengths.len(), self.ridges.len());
        // Column 0 holds the whole of each combination; the others, the share that a ridge takes away.
        let share = |i: usize, column: usize| match column.checked_sub(1) {
            None => 1.0,
            Some(index) => self.ridges[index] * self.lengths[i] / (1.0 + self.ridges[index] * self.lengths[i]),
        };
        let effects =
            |target| Panel::from_fn(rank, 1 + count, |i, column| self.effects[(i, target)] * share(i, column));
        LeftOutErrors {
            basis: Tile::build_centring_coefficients(&self.centres[..width], shape.dense_count, self.basis.as_ref()),
            shares: Panel::from_fn(rank, 1 + count, share),
            effects: (0..self.effects.ncols()).map(effects).collect(),
            centres: self.centres.clone(),
            constant_leverage: self.constant_leverage,
        }
    }
}

/// The mean R² of the targets. A constant target is either wholly explained or not at all.
fn explained_share(rows: &Moments, linear: &Linear) -> f64 {
    let share = |target: usize| {
        let error = rows.compute_squared_error(target, linear.output_coefficients(target), linear.intercepts[target]);
        let spread = rows.cross_product(rows.feature_count() + target, rows.feature_count() + target, true);
        if spread > 0.0 { 1.0 - error / spread } else { f64::from(error == 0.0) }
    };
    (0..linear.output_count()).map(share).sum::<f64>() / linear.output_count() as f64
}

/// The error of predicting each row from all the others, for each target and then each ridge. As a pass, it sums
/// their weighted squares.
#[derive(Serialize, Deserialize)]
#[doc(hidden)]
pub struct LeftOutErrors {
    basis: Panel,
    shares: Panel,
    effects: Vec<Panel>,
    centres: Vec<f64>,
    constant_leverage: f64,
}

impl LeftOutErrors {
    /// The number of errors per row.
    fn per_row(&self) -> usize {
        self.effects.len() * (self.shares.width() - 1)
    }

    /// Writes every row's errors. A row of weight 0 has its plain residuals.
    pub fn write(&self, block: Block<'_>, errors: &mut [f64]) -> Result<()> {
        map_blocks(block.x, errors, |x, first, errors| {
            let all: Vec<u32> = (0..x.row_count() as u32).collect();
            let mut outputs = errors.chunks_mut(Tile::MAX_ROWS * self.per_row());
            self.each_tile(block.slice(first..first + x.row_count()), &all, |_, errors| {
                outputs.next().into_iter().for_each(|to| to.copy_from_slice(errors))
            });
        })
    }

    fn each_tile(&self, block: Block<'_>, rows: &[u32], mut take: impl FnMut(&[u32], &[f64])) {
        let (count, targets) = (self.shares.width() - 1, &self.centres[block.x.feature_count()..]);
        let mut tile = Tile::new(block.x, &self.centres[..block.x.dense_count()], 0);
        let (mut rotated, mut errors) = (Panel::zeros(0, self.basis.width()), Vec::new());
        let mut sums = Panel::zeros(0, 1 + count);
        let multiply = |sums: &mut Panel, left: &Panel, right: &Panel| {
            sums.set_rows(left.rows());
            sums.padded_mut().fill(0.0);
            add_product(sums, left.view(), right);
        };
        let adjusted_targets = block.compute_adjusted_targets();
        let mut fits = vec![sums.clone(); targets.len()];
        for picks in rows.chunks(Tile::MAX_ROWS) {
            tile.load(picks);
            tile.multiply(&self.basis, &mut rotated);
            fits.iter_mut().zip(&self.effects).for_each(|(fits, effects)| multiply(fits, &rotated, effects));
            dispatch!(|_| rotated.padded_mut().iter_mut().for_each(|value| *value *= *value));
            multiply(&mut sums, &rotated, &self.shares);
            errors.resize(picks.len() * self.per_row(), 0.0);
            dispatch!(|_| for (row, (&pick, errors)) in
                picks.iter().zip(errors.chunks_exact_mut(self.per_row())).enumerate()
            {
                let (weight, leverages) = (block.weight(pick as usize), sums.row(row));
                let freedom = 1.0 - weight * (self.constant_leverage + leverages[0]);
                let loose = f64::from(freedom > FULL_LEVERAGE);
                for (target, errors) in errors.chunks_exact_mut(count).enumerate() {
                    let fits = fits[target].row(row);
                    let residual = adjusted_targets[pick as usize * targets.len() + target] - targets[target] - fits[0];
                    for ((error, fit), leverage) in errors.iter_mut().zip(&fits[1..]).zip(&leverages[1..]) {
                        *error = (loose * residual + fit) / (loose * freedom + weight * leverage);
                    }
                }
            });
            take(picks, &errors);
        }
    }
}

impl Pass for LeftOutErrors {
    const NAME: &'static str = "left-out errors";
    type Statistics = Vec<f64>;

    fn empty(&self, _: Shape) -> Vec<f64> {
        vec![0.0; self.per_row()]
    }

    fn add(&self, sums: &mut Vec<f64>, block: Block<'_>) {
        self.each_tile(block, &block.find_active_rows(), |picks, errors| {
            dispatch!(|_| for (&pick, errors) in picks.iter().zip(errors.chunks_exact(self.per_row())) {
                let weight = block.weight(pick as usize);
                sums.iter_mut().zip(errors).for_each(|(sum, error)| *sum += weight * error * error);
            })
        });
    }

    fn merge(&self, earlier: &mut Vec<f64>, later: Vec<f64>) {
        add_scaled(earlier, 1.0, &later);
    }
}
