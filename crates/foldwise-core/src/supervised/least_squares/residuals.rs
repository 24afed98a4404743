//! The pass that sums a model's residuals, and their products with the features, in twice the precision of `f64`.

use faer::Mat;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::kernels::{Panel, dispatch};
use crate::rows::{Block, Pass, Rows, Shape, Tile};
use crate::supervised::Linear;

const LANES: usize = 8;

/// Adds `a * b` to the unevaluated sum `high + low`, and keeps the rounding errors of both operations in `low`.
#[inline(always)]
fn add_exactly(high: &mut f64, low: &mut f64, a: f64, b: f64) {
    let term = a * b;
    let sum = *high + term;
    let taken = sum - *high;
    *low += ((*high - (sum - taken)) + (term - taken)) + a.mul_add(b, -term);
    *high = sum;
}

/// The pass that refines least squares.
#[derive(Serialize, Deserialize)]
#[doc(hidden)]
pub struct Residuals(Linear);

/// What [`Residuals`] adds up for each target.
#[derive(Serialize, Deserialize)]
pub struct ResidualSums {
    /// The weighted residuals' products with each feature and then with 1, as `high + low`.
    high: Vec<Vec<f64>>,
    low: Vec<Vec<f64>>,
    /// The weighted sums of squared residuals.
    pub(in crate::supervised) squares: Vec<f64>,
}

impl Residuals {
    pub(in crate::supervised) fn of(rows: &impl Rows, linear: &Linear) -> Result<ResidualSums> {
        let sums = rows.run(&Self(linear.clone()))?;
        if sums.high.iter().flatten().all(|sum| sum.is_finite()) { Ok(sums) } else { Err(rows.explain_not_finite()) }
    }
}

impl ResidualSums {
    /// Each target's weighted sum of residuals.
    pub(in crate::supervised) fn totals(&self) -> impl Iterator<Item = f64> {
        self.high.iter().zip(&self.low).map(|(high, low)| high[high.len() - 1] + low[low.len() - 1])
    }

    /// The products of each feature, less its centre, with each target's weighted residuals.
    pub(in crate::supervised) fn centred_products(&self, centres: &[f64]) -> Mat<f64> {
        Mat::from_fn(centres.len(), self.high.len(), |feature, target| {
            let (highs, lows) = (&self.high[target], &self.low[target]);
            let (mut high, mut low) = (highs[feature], lows[feature] - centres[feature] * lows[centres.len()]);
            add_exactly(&mut high, &mut low, -centres[feature], highs[centres.len()]);
            high + low
        })
    }
}

/// Takes the dot product of two slices from `high + low`.
#[inline(always)]
fn subtract_dot(high: &mut f64, low: &mut f64, a: &[f64], b: &[f64]) {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let (mut highs, mut lows) = ([0.0; LANES], [0.0; LANES]);
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            add_exactly(&mut highs[lane], &mut lows[lane], a[lane], b[lane]);
        }
    }
    for (&lane_high, lane_low) in highs.iter().zip(lows).filter(|_| !a.is_empty()) {
        add_exactly(high, low, -1.0, lane_high);
        *low -= lane_low;
    }
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        add_exactly(high, low, -a, b);
    }
}

impl Pass for Residuals {
    const NAME: &'static str = "residuals";
    type Statistics = ResidualSums;

    fn empty(&self, shape: Shape) -> ResidualSums {
        let zeros = vec![vec![0.0; shape.feature_count() + 1]; shape.target_count];
        ResidualSums { high: zeros.clone(), low: zeros, squares: vec![0.0; shape.target_count] }
    }

    fn add(&self, sums: &mut ResidualSums, block: Block<'_>) {
        let (dense, width, targets) = (block.x.dense_count(), block.x.feature_count(), self.0.output_count());
        // Subtracting an origin would round.
        let (origin, mut tile) = (vec![0.0; dense], Panel::zeros(0, dense));
        for picks in block.find_active_rows().chunks(Tile::MAX_ROWS) {
            block.x.load(picks, &origin, &mut tile, 0);
            for target in 0..targets {
                let (coefficients, highs, lows) =
                    (self.0.output_coefficients(target), &mut sums.high[target], &mut sums.low[target]);
                dispatch!(|_| for (row, &pick) in picks.iter().enumerate() {
                    let (values, weight) = (tile.row(row), block.weight(pick as usize));
                    let (columns, stored) =
                        block.x.sparse().map_or_else(Default::default, |all| all.row(pick as usize));
                    let (mut high, mut low) = (block.targets[pick as usize * targets + target], 0.0);
                    if let Some(&offset) = block.offsets.get(pick as usize * targets + target) {
                        add_exactly(&mut high, &mut low, -1.0, offset);
                    }
                    add_exactly(&mut high, &mut low, -1.0, self.0.intercepts[target]);
                    subtract_dot(&mut high, &mut low, values, &coefficients[..dense]);
                    for (&column, &value) in columns.iter().zip(stored) {
                        add_exactly(&mut high, &mut low, -value, coefficients[dense + column as usize]);
                    }
                    let residual = high + low;
                    sums.squares[target] += weight * residual * residual;
                    let (mut weighted, mut rest) = (0.0, weight * ((high - residual) + low));
                    add_exactly(&mut weighted, &mut rest, weight, residual);
                    for ((high, low), &value) in highs.iter_mut().zip(lows.iter_mut()).zip(values) {
                        add_exactly(high, low, weighted, value);
                        *low += rest * value;
                    }
                    let entries = columns.iter().map(|&column| dense + column as usize).zip(stored);
                    for (index, &value) in entries.chain([(width, &1.0)]) {
                        add_exactly(&mut highs[index], &mut lows[index], weighted, value);
                        lows[index] += rest * value;
                    }
                });
            }
        }
    }

    fn merge(&self, earlier: &mut ResidualSums, later: ResidualSums) {
        let sums = earlier.high.iter_mut().flatten().zip(earlier.low.iter_mut().flatten());
        for ((high, low), (&later_high, later_low)) in
            sums.zip(later.high.iter().flatten().zip(later.low.iter().flatten()))
        {
            add_exactly(high, low, 1.0, later_high);
            *low += later_low;
        }
        crate::kernels::add_scaled(&mut earlier.squares, 1.0, &later.squares);
    }

    fn grain(&self, shape: Shape) -> usize {
        shape.compute_vector_grain()
    }
}
