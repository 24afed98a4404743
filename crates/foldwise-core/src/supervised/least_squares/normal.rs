//! The pass that multiplies by the cross-products without forming them.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::kernels::{Panel, add_product};
use crate::rows::{Block, Pass, Rows, Shape, Tile};

/// With `X` the centred features, `W` the weights and `Z = X directions`, sums `X'WZ` and `Z'WZ`.
#[derive(Serialize, Deserialize)]
#[doc(hidden)]
pub struct NormalProducts {
    centres: Vec<f64>,
    coefficients: Panel,
    folds: Option<Vec<u16>>,
}

impl NormalProducts {
    pub(super) fn new(centres: Vec<f64>, shape: Shape, directions: MatRef<'_, f64>, folds: Option<&[u16]>) -> Self {
        Self {
            coefficients: Tile::build_centring_coefficients(&centres, shape.dense_count, directions),
            centres,
            folds: folds.map(Vec::from),
        }
    }

    /// Given the rows' `weight`, `Z` is centred once more, since the centres themselves are rounded.
    pub(super) fn run(&self, rows: &impl Rows, weight: Option<f64>) -> Result<(Mat<f64>, Mat<f64>)> {
        let (crossed, gram) = rows.run(self)?;
        let (dense, totals) = (rows.shape().dense_count, crossed.row(0));
        let centred =
            |i: usize, j: usize| crossed.row(1 + i)[j] - if i < dense { 0.0 } else { self.centres[i] * totals[j] };
        let product = |i: usize, j: usize| gram.row(i)[j] - weight.map_or(0.0, |weight| totals[i] * totals[j] / weight);
        Ok((Mat::from_fn(self.centres.len(), totals.len(), centred), Mat::from_fn(totals.len(), totals.len(), product)))
    }
}

impl Pass for NormalProducts {
    const NAME: &'static str = "normal products";
    type Statistics = (Panel, Panel);

    fn empty(&self, _: Shape) -> Self::Statistics {
        let count = self.coefficients.width();
        (Panel::zeros(self.coefficients.rows(), count), Panel::zeros(count, count))
    }

    fn add(&self, (crossed, gram): &mut Self::Statistics, block: Block<'_>) {
        let mut members = block.find_active_rows();
        if let Some(folds) = &self.folds {
            members.retain(|&row| folds.contains(&block.fold(row as usize)));
        }
        let mut tile = Tile::new(block.x, &self.centres[..block.x.dense_count()], 0);
        let mut products = Panel::zeros(0, self.coefficients.width());
        for picks in members.chunks(Tile::MAX_ROWS) {
            tile.load(picks);
            tile.multiply(&self.coefficients, &mut products);
            let mut weighted = products.clone();
            weighted.scale_rows(block.iter_weights(picks));
            tile.add_transposed_product(&weighted, crossed);
            add_product(gram, products.view().transposed(), &weighted);
        }
    }

    fn merge(&self, (crossed, gram): &mut Self::Statistics, later: Self::Statistics) {
        crossed.add(&later.0);
        gram.add(&later.1);
    }

    fn grain(&self, shape: Shape) -> usize {
        shape.compute_vector_grain()
    }
}
