//! Independent components, by the FastICA fixed point.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::{Axes, Components, Pca};
use crate::kernels::{Panel, add_matrix_times_vector, add_scaled, dispatch, exp, sum};
use crate::learner::{define_setters, implement_fit};
use crate::linalg::{compute_nearest_orthogonal, matmul};
use crate::rows::{Block, Matrix, Pass, Rows, Shape, Tile};
use crate::supervised::Linear;
use crate::{Error, Limits, Result, Stop, pool, random};

/// An axis whose variance is below this share of the largest holds only rounding.
const FAINTEST: f64 = 1e-24;
/// The first steps read a sample of this many rows per component, and at least 16 times as many in all.
const SAMPLED_ROWS_PER_COMPONENT: usize = 500;

/// The measure of how far a source is from a normal distribution.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Contrast {
    /// `ln cosh(a * y) / a` with this `a`, from 1 to 2: the general choice.
    LogCosh(f64),
    /// `-exp(-y^2 / 2)`: for heavy tails.
    Exp,
    /// `y^4 / 4`: for light tails with no outliers.
    Cube,
}

/// FastICA (Hyvärinen, 1999), with all components found together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FastIca {
    /// The number of sources. There are fewer if the rows vary along fewer axes; `None` means all of those.
    pub components: Option<usize>,
    /// What the sources maximise.
    pub contrast: Contrast,
    /// The tolerance bounds one less the cosine between a component and its last value.
    pub limits: Limits,
    /// The first rotation of the whitened rows, a component at a time. `None` draws one.
    pub start: Option<Vec<f64>>,
    /// Seeds the first rotation.
    pub seed: u64,
}

define_setters!(FastIca {
    with_components(components: Option<usize>),
    with_contrast(contrast: Contrast),
    with_limits(limits: Limits),
    with_start(start: Option<Vec<f64>>),
    with_seed(seed: u64),
});
implement_fit!(FastIca, impl Rows => IcaModel);

impl Default for FastIca {
    fn default() -> Self {
        let limits = Limits { max_iterations: 200, tolerance: 1e-4 };
        Self { components: None, contrast: Contrast::LogCosh(1.0), limits, start: None, seed: 0 }
    }
}

/// Sources of unit variance, in descending order of the variance that they explain. Each matrix holds one
/// component after another, with a number for each feature.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IcaModel {
    /// Each feature's mean.
    pub mean: Vec<f64>,
    /// Turns centred rows into sources. A component's largest loading is positive.
    pub unmixing: Vec<f64>,
    /// What each source adds to a row.
    pub mixing: Vec<f64>,
    /// The principal axes, scaled to give scores of unit variance.
    pub whitening: Vec<f64>,
    /// Each source's share of the rows' variance.
    pub explained: Vec<f64>,
    /// Why the steps ended.
    pub stop: Stop,
}

/// The pass that takes one step of the fixed point.
#[derive(Serialize, Deserialize)]
#[doc(hidden)]
pub struct ContrastSums {
    origin: Vec<f64>,
    /// The sources as a [`Tile`] multiplies them.
    sources: Panel,
    contrast: Contrast,
}

impl Pass for ContrastSums {
    const NAME: &'static str = "contrast-sums";
    /// The sums of the weights, of each term times each source's slope, and of each source's curvature.
    type Statistics = (f64, Panel, Vec<f64>);

    fn empty(&self, _: Shape) -> Self::Statistics {
        (0.0, Panel::zeros(self.sources.rows(), self.sources.width()), vec![0.0; self.sources.width()])
    }

    fn add(&self, (weight, slopes, curvatures): &mut Self::Statistics, block: Block<'_>) {
        let present = block.find_active_rows();
        let (mut tile, mut sources) = (Tile::new(block.x, &self.origin, 0), Panel::zeros(0, self.sources.width()));
        let (mut bends, mut weights) = (sources.clone(), Vec::new());
        for picks in present.chunks(Tile::MAX_ROWS) {
            tile.load(picks);
            tile.multiply(&self.sources, &mut sources);
            bends.set_rows(picks.len());
            // One flat loop, since a row alone may be too short to vectorise.
            dispatch!(|_| self.contrast.differentiate(sources.padded_mut(), bends.padded_mut()));
            weights.clear();
            weights.extend(picks.iter().map(|&row| block.weight(row as usize)));
            *weight += sum(&weights);
            add_matrix_times_vector(curvatures, bends.view().transposed(), &[], &weights);
            sources.scale_rows(block.iter_weights(picks));
            tile.add_transposed_product(&sources, slopes);
        }
    }

    fn merge(&self, earlier: &mut Self::Statistics, later: Self::Statistics) {
        earlier.0 += later.0;
        earlier.1.add(&later.1);
        add_scaled(&mut earlier.2, 1.0, &later.2);
    }

    fn grain(&self, _: Shape) -> usize {
        2048
    }
}

impl Contrast {
    /// Replaces each source with the slope there, and writes the curvature to `bends`.
    #[inline(always)]
    fn differentiate(self, sources: &mut [f64], bends: &mut [f64]) {
        for (source, bend) in sources.iter_mut().zip(bends) {
            let y = *source;
            (*source, *bend) = match self {
                Self::LogCosh(steepness) => {
                    let tanh = 1.0 - 2.0 / (1.0 + exp(2.0 * steepness * y));
                    (tanh, steepness * (1.0 - tanh * tanh))
                }
                Self::Exp => {
                    let bell = exp(-0.5 * y * y);
                    (y * bell, (1.0 - y * y) * bell)
                }
                Self::Cube => (y * y * y, 3.0 * y * y),
            };
        }
    }
}

/// The sign that makes a component's largest loading positive.
pub(super) fn sign_of_largest(loadings: impl Iterator<Item = f64>) -> f64 {
    loadings.max_by(|a, b| a.abs().total_cmp(&b.abs())).map_or(1.0, f64::signum)
}

/// The rows' mean and their whitened principal axes, one to a row.
struct Whitening {
    mean: Vec<f64>,
    axes: Mat<f64>,
}

impl FastIca {
    /// Fails on NaN or infinity, and if all rows are equal.
    pub fn fit(&self, rows: &impl Rows) -> Result<IcaModel> {
        if let Contrast::LogCosh(steepness) = self.contrast {
            Error::unless((1.0..=2.0).contains(&steepness), "alpha", "from 1 to 2", steepness)?;
        }
        Error::unless(self.components != Some(0), "n_components", "at least 1", 0)?;
        let shape = rows.shape();
        let wanted = self.components.filter(|&count| count < shape.row_count.min(shape.feature_count()));
        let components = wanted.map_or(Components::All, Components::Count);
        let principal = Pca { components, seed: self.seed, ..Pca::default() }.fit(rows)?;
        let variances = principal.variances();
        let count = variances.iter().take_while(|&&variance| variance > FAINTEST * variances[0]).count();
        if count == 0 {
            return Err(Error::Shape("X has no sources to unmix: it has 1 sample, or all its rows are equal".into()));
        }
        let scaled_axes = |power: f64| {
            Mat::from_fn(count, shape.feature_count(), |i, j| principal.axis(i)[j] * variances[i].powf(power))
        };
        let whitening = Whitening { mean: principal.mean.clone(), axes: scaled_axes(-0.5) };

        pool::stage("unmixing");
        let mut rotation = compute_nearest_orthogonal(self.first_rotation(count)?.as_ref())?;
        let sampled = SAMPLED_ROWS_PER_COMPONENT * count.max(16);
        if self.start.is_none() && shape.row_count >= 4 * sampled {
            let limits = Limits { tolerance: self.limits.tolerance.max(1e-3), ..self.limits };
            self.settle(&rows.sample(sampled)?.as_memory(), &whitening, &mut rotation, limits)?;
        }
        let (stop, weight) = self.settle(rows, &whitening, &mut rotation, self.limits)?;

        // Principal variances divide by one less than the weight; the sources' divide by the weight.
        let stretch = if weight > 1.0 { (weight / (weight - 1.0)).sqrt() } else { 1.0 };
        let mixing = matmul(rotation.as_ref(), scaled_axes(0.5).as_ref());
        let unmixing = matmul(rotation.as_ref(), whitening.axes.as_ref());
        let share = |source: usize| mixing.row(source).squared_norm_l2() / principal.total_variance;
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by(|&a, &b| share(b).total_cmp(&share(a)));
        let sign = |source| sign_of_largest(unmixing.row(source).iter().copied());
        let arranged = |matrix: &Mat<f64>, scale: f64| -> Vec<f64> {
            let row = |&source: &usize| {
                let scale = scale * sign(source);
                matrix.row(source).iter().map(move |value| value * scale)
            };
            order.iter().flat_map(row).collect()
        };
        Ok(IcaModel {
            unmixing: arranged(&unmixing, stretch),
            mixing: arranged(&mixing, 1.0 / stretch),
            whitening: whitening.axes.row_iter().flat_map(|axis| axis.iter().map(|value| value * stretch)).collect(),
            explained: order.iter().map(|&source| share(source)).collect(),
            mean: whitening.mean,
            stop,
        })
    }

    fn first_rotation(&self, count: usize) -> Result<Mat<f64>> {
        let Some(start) = &self.start else {
            let mut generator = random::generator(self.seed);
            return Ok(Mat::from_fn(count, count, |_, _| generator.sample(StandardNormal)));
        };
        let holds = start.len() == count * count && start.iter().all(|value| value.is_finite());
        Error::unless(holds, "w_init", "finite and n_components square", format!("these {} numbers", start.len()))?;
        Ok(MatRef::from_row_major_slice(start, count, count).to_owned())
    }

    /// Steps until the rotation stands still. Also gives the rows' weight.
    fn settle(
        &self,
        rows: &impl Rows,
        white: &Whitening,
        rotation: &mut Mat<f64>,
        limits: Limits,
    ) -> Result<(Stop, f64)> {
        let (dense, (count, width)) = (rows.shape().dense_count, white.axes.shape());
        let (mut gap, mut weight, mut recent_gap, mut damped) = (f64::INFINITY, 0.0, f64::INFINITY, false);
        // Dense features are measured from their mean already; sparse ones are centred through the constant term.
        let offsets: Vec<f64> =
            (0..width).map(|column| if column < dense { 0.0 } else { white.mean[column] }).collect();
        for steps in 1..=limits.max_iterations {
            let unmixing = matmul(rotation.as_ref(), white.axes.as_ref());
            let coefficients = unmixing.row_iter().flat_map(|row| row.iter().copied()).collect();
            let negated: Vec<f64> = offsets.iter().map(|offset| -offset).collect();
            let sources = Linear { coefficients, intercepts: vec![0.0; count] }.to_panel(&negated);
            let pass = ContrastSums { origin: white.mean[..dense].to_vec(), sources, contrast: self.contrast };
            let (total, slopes, curvatures) = rows.run(&pass)?;
            let centred = Mat::from_fn(count, width, |i, j| slopes.row(1 + j)[i] - offsets[j] * slopes.row(0)[i]);
            let pulls = matmul(centred.as_ref(), white.axes.transpose());
            let target = Mat::from_fn(count, count, |i, j| (pulls[(i, j)] - curvatures[i] * rotation[(i, j)]) / total);
            let mut next = compute_nearest_orthogonal(target.as_ref())?;
            let cosines: Vec<f64> =
                (0..count).map(|i| (0..count).map(|j| next[(i, j)] * rotation[(i, j)]).sum()).collect();
            (gap, weight) = (cosines.iter().map(|cosine| 1.0 - cosine.abs()).fold(0.0, f64::max), total);
            // On few rows, or on sources that are nearly normal, whole steps can circle for ever.
            if steps % 20 == 0 {
                (damped, recent_gap) = (damped || gap > 0.5 * recent_gap, gap);
            }
            if damped && gap >= limits.tolerance {
                let halfway = Mat::from_fn(count, count, |i, j| rotation[(i, j)] + cosines[i].signum() * next[(i, j)]);
                next = compute_nearest_orthogonal(halfway.as_ref())?;
            }
            *rotation = next;
            if gap < limits.tolerance {
                return Ok((Stop::Converged { steps }, weight));
            }
        }
        Ok((Stop::StepLimit { steps: limits.max_iterations, gap }, weight))
    }
}

impl IcaModel {
    /// Each row's sources in turn.
    pub fn transform(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        let axes = Axes { mean: &self.mean, loadings: &self.unmixing, whiten_by: None };
        let mut sources = vec![0.0; x.row_count() * axes.count()];
        axes.transform_into(x, &mut sources).map(|()| sources)
    }
}
