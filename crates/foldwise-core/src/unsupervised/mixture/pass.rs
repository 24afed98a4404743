//! One step of expectation-maximisation, fused into one pass.

use serde::{Deserialize, Serialize};

use super::model::{Covariance, Mixture, Shares, Whitened};
use crate::Result;
use crate::kernels::{Panel, add_gram, add_moments, add_scaled, dispatch, dot};
use crate::rows::{Block, Matrix, Pass, Rows, Shape, Tile};

/// Past this width it is faster to gather each component's own rows than to weigh all of them.
const WIDEST_IN_LANES: usize = 20;

/// The pass that shares the rows out among the components and adds up each one's moments about its mean.
#[derive(Serialize, Deserialize)]
#[doc(hidden)]
pub struct ComponentMoments {
    mixture: Whitened,
    crossed: bool,
}

/// What [`ComponentMoments`] adds up.
#[derive(Serialize, Deserialize)]
pub struct Expectations {
    pub(super) weight: f64,
    log_likelihood: f64,
    /// For each component, its moments in the order of [`add_moments`].
    moments: Vec<Vec<f64>>,
}

impl Expectations {
    /// Reads the rows, keeping the moments that a mixture of this `form` needs.
    pub(super) fn of(rows: &impl Rows, mixture: &Mixture, form: Covariance) -> Result<Self> {
        let found = rows.run(&ComponentMoments { mixture: mixture.whitened()?, crossed: form.is_crossed() })?;
        if found.log_likelihood.is_finite() { Ok(found) } else { Err(rows.explain_not_finite()) }
    }

    pub(super) fn mean_log_density(&self) -> f64 {
        self.log_likelihood / self.weight
    }

    /// The most likely mixture given these shares, which were taken about the means of `old`.
    /// `floor` is added to every variance.
    pub(super) fn maximise(&self, old: &Mixture, form: Covariance, floor: f64) -> Mixture {
        let (components, width) = (old.components(), old.width());
        let (mut means, mut covariances) = (old.means.clone(), vec![0.0; form.length(components, width)]);
        // A component that no row claims keeps its mean and a trace of weight.
        let least = 1e-15 * self.weight;
        let weights: Vec<f64> = self.moments.iter().map(|moments| moments[0].max(least) / self.weight).collect();
        for (component, (moments, mean)) in self.moments.iter().zip(means.chunks_exact_mut(width)).enumerate() {
            let mut terms = moments[1..].iter().map(|term| term / moments[0].max(least));
            let mut offsets = Vec::with_capacity(width);
            for i in 0..width {
                offsets.extend(terms.next());
                mean[i] += offsets[i];
                for (j, product) in (if form.is_crossed() { 0 } else { i }..=i).zip(&mut terms) {
                    let centred = product - offsets[i] * offsets[j];
                    let value = if i == j { centred.max(0.0) + floor } else { centred };
                    let (start, value) = match form {
                        Covariance::Full => (component * width * width, value),
                        Covariance::Tied => (0, value * weights[component]),
                        Covariance::Diagonal => (component * width + i, value),
                        Covariance::Spherical => (component, value / width as f64),
                    };
                    if form.is_crossed() {
                        covariances[start + i * width + j] += value;
                        covariances[start + j * width + i] = covariances[start + i * width + j];
                    } else {
                        covariances[start] += value;
                    }
                }
            }
        }
        Mixture { form, weights, means, covariances }
    }
}

impl ComponentMoments {
    /// Leaves in `shares` the weight of each row in each component.
    fn weigh(&self, found: &mut Expectations, block: Block<'_>, shares: &mut Shares) {
        self.mixture.share_out(block.x, shares);
        let mut weights = if block.weights.is_empty() { vec![1.0; block.row_count()] } else { block.weights.to_vec() };
        found.weight += weights.iter().sum::<f64>();
        found.log_likelihood += dot(&weights, &shares.log_densities);
        weights.resize(shares.lanes.padded_rows(), 0.0);
        dispatch!(|_| for shares in shares.table.chunks_exact_mut(weights.len()) {
            shares.iter_mut().zip(&weights).for_each(|(share, weight)| *share *= weight);
        })
    }

    fn add_in_lanes(&self, found: &mut Expectations, block: Block<'_>) {
        let (mut shares, mut scratch) = (Shares::new(), Panel::zeros(0, 8));
        for (start, tile) in block.x.iter_tiles(Shares::ROWS) {
            self.weigh(found, block.slice(start..start + tile.row_count()), &mut shares);
            let weights = shares.table.chunks_exact(shares.lanes.padded_rows());
            for (component, (moments, weights)) in found.moments.iter_mut().zip(weights).enumerate() {
                add_moments(&shares.lanes, self.mixture.mean(component), weights, self.crossed, &mut scratch, moments);
            }
        }
    }

    fn add_gathered(&self, found: &mut Expectations, block: Block<'_>) {
        let (mut shares, mut members) = (Shares::new(), vec![(Vec::new(), Vec::new()); found.moments.len()]);
        for (start, tile) in block.x.iter_tiles(Shares::ROWS) {
            self.weigh(found, block.slice(start..start + tile.row_count()), &mut shares);
            for ((picks, roots), weights) in
                members.iter_mut().zip(shares.table.chunks_exact(shares.lanes.padded_rows()))
            {
                for (row, weight) in (start..).zip(weights).filter(|&(row, &weight)| weight > 1e-9 * block.weight(row))
                {
                    picks.push(row as u32);
                    roots.push(weight.sqrt());
                }
            }
        }
        let width = block.x.feature_count();
        let mut tile = Panel::zeros(0, 1 + width);
        for (component, (moments, (picks, roots))) in found.moments.iter_mut().zip(&members).enumerate() {
            let mut products = Panel::zeros(1 + width, 1 + width);
            for (picks, roots) in picks.chunks(Tile::MAX_ROWS).zip(roots.chunks(Tile::MAX_ROWS)) {
                block.x.load(picks, self.mixture.mean(component), &mut tile, 1);
                let stride = tile.stride();
                dispatch!(|_| for (values, root) in tile.padded_mut().chunks_exact_mut(stride).zip(roots) {
                    values.iter_mut().for_each(|value| *value *= root);
                    values[0] = *root;
                });
                add_gram(&mut products, &tile);
            }
            let triangle = (0..=width).flat_map(|row| &products.row(row)[..=row]);
            moments.iter_mut().zip(triangle).for_each(|(sum, product)| *sum += product);
        }
    }
}

impl Pass for ComponentMoments {
    const NAME: &'static str = "component moments";
    type Statistics = Expectations;

    fn empty(&self, shape: Shape) -> Expectations {
        let width = shape.feature_count();
        let terms = 1 + width + if self.crossed { width * (width + 1) / 2 } else { width };
        Expectations { weight: 0.0, log_likelihood: 0.0, moments: vec![vec![0.0; terms]; self.mixture.components()] }
    }

    fn add(&self, found: &mut Expectations, block: Block<'_>) {
        if block.weights.contains(&0.0) {
            return self.add(found, block.gather(&block.find_active_rows()).block());
        }
        if !self.crossed || block.x.feature_count() <= WIDEST_IN_LANES {
            self.add_in_lanes(found, block);
        } else if block.x.sparse().is_some() {
            let mut values = vec![0.0; block.row_count() * block.x.feature_count()];
            block.x.copy_to(&mut values);
            self.add_gathered(
                found,
                Block { x: Matrix::row_major(&values, block.row_count(), block.x.feature_count()), ..block },
            );
        } else {
            self.add_gathered(found, block);
        }
    }

    fn merge(&self, earlier: &mut Expectations, later: Expectations) {
        earlier.weight += later.weight;
        earlier.log_likelihood += later.log_likelihood;
        earlier.moments.iter_mut().zip(&later.moments).for_each(|(sums, more)| add_scaled(sums, 1.0, more));
    }
}
