//! Components of a table with more rows than columns, from its cross-products.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::{Components, Decomposition, FAINT, eigen, singular};
use crate::kernels::{Panel, add_gram};
use crate::rows::{Block, CrossProducts, Moments, Pass, Rows, Shape, Tile};
use crate::{Result, Stop};

pub(super) fn decompose(rows: &impl Rows, components: Components) -> Result<Decomposition> {
    let moments = Moments::from_rows(rows)?;
    let (width, weight) = (moments.feature_count(), moments.total_weight());
    let (mean, scatter) = (moments.means()[..width].to_vec(), moments.scatter().submatrix(0, 0, width, width));
    let varying = (0..width).filter(|&column| scatter[(column, column)] > 0.0).count();
    let (mut squares, mut axes) = eigen(scatter)?;
    let kept = components.count(&squares, weight, width);
    let refine = squares[..kept.min(varying)].last().is_some_and(|&last| last < FAINT * squares[0]);
    if refine {
        (squares, axes) = refined(rows, &mean, &squares, &axes)?;
    }
    squares[varying..].fill(0.0);
    axes.truncate(width, kept);
    let total = scatter.diagonal().column_vector().sum();
    Ok(Decomposition { mean, weight, total, squares, axes, stop: Stop::Converged { steps: 1 + u32::from(refine) } })
}

/// Whitened by the first estimate, the rows have cross-products that lose nothing. Those give a square factor with
/// the same singular values and axes as the rows.
fn refined(rows: &impl Rows, mean: &[f64], squares: &[f64], axes: &Mat<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let width = mean.len();
    let lengths: Vec<f64> = squares.iter().map(|square| square.max(1e-14 * squares[0]).sqrt()).collect();
    let (dense, whitening) =
        (rows.shape().dense_count, Mat::from_fn(width, width, |i, axis| axes[(i, axis)] / lengths[axis]));
    let (origin, rotation) =
        (mean[..dense].to_vec(), Tile::build_centring_coefficients(mean, dense, whitening.as_ref()));
    let (whitened_squares, turns) = eigen(rows.run(&RotatedProducts { origin, rotation })?.as_faer())?;
    let factor = Mat::from_fn(width, width, |i, j| whitened_squares[i].sqrt() * turns[(j, i)] * lengths[j]);
    let (squares, corrections) = singular(factor.as_ref())?;
    Ok((squares, axes * corrections))
}

/// The pass that adds up the cross-products of rotated rows.
#[derive(Serialize, Deserialize)]
#[doc(hidden)]
pub struct RotatedProducts {
    origin: Vec<f64>,
    rotation: Panel,
}

impl Pass for RotatedProducts {
    const NAME: &'static str = "rotated products";
    /// The lower triangle.
    type Statistics = Panel;

    fn empty(&self, _: Shape) -> Panel {
        Panel::zeros(self.rotation.width(), self.rotation.width())
    }

    fn add(&self, sums: &mut Panel, block: Block<'_>) {
        let present = block.find_active_rows();
        let (mut tile, mut rotated) = (Tile::new(block.x, &self.origin, 0), Panel::zeros(0, self.rotation.width()));
        for picks in present.chunks(Tile::MAX_ROWS) {
            tile.load(picks);
            tile.multiply(&self.rotation, &mut rotated);
            rotated.scale_rows(block.iter_weights(picks).map(f64::sqrt));
            add_gram(sums, &rotated);
        }
    }

    fn merge(&self, earlier: &mut Panel, later: Panel) {
        earlier.add(&later);
    }

    fn grain(&self, shape: Shape) -> usize {
        CrossProducts::grain(shape, 1)
    }
}
