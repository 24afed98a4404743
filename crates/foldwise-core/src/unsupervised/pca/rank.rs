//! How many components to keep.

use std::f64::consts::{PI, TAU};

use statrs::function::gamma::ln_gamma;

use crate::linalg::Cholesky;
use crate::rows::{Moments, Rows, Shape};
use crate::{Error, Result};

/// How many components to keep.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Components {
    /// As many as there are rows or features, whichever is less.
    #[default]
    All,
    /// This many.
    Count(usize),
    /// The fewest that explain more than this share of the variance, which is between 0 and 1.
    Share(f64),
    /// Those that stand out from noise of one unknown size (Gavish and Donoho 2014), and at least one.
    AboveNoise,
    /// The number with the most evidence under probabilistic PCA (Minka 2000).
    MostLikely,
}

impl Components {
    pub(super) fn check(self, shape: Shape) -> Result<()> {
        let size = shape.row_count.min(shape.feature_count());
        match self {
            Self::Count(count) if count > size => Err(Error::Shape(format!(
                "n_components={count} must be between 0 and min(n_samples, n_features)={size}"
            ))),
            Self::Share(share) => Error::unless(0.0 < share && share < 1.0, "n_components", "between 0 and 1", share),
            Self::MostLikely if shape.row_count < shape.feature_count() => {
                Err(Error::Shape("n_components='mle' is only supported if n_samples >= n_features".into()))
            }
            _ => Ok(()),
        }
    }

    /// `squares` are all the squared singular values of a table of `rows` by `width`, descending.
    pub(super) fn count(self, squares: &[f64], rows: f64, width: usize) -> usize {
        match self {
            Self::All => squares.len(),
            Self::Count(count) => count,
            Self::Share(share) => {
                let mut wanted = share * squares.iter().sum::<f64>();
                let enough = squares.iter().position(|square| {
                    wanted -= square;
                    wanted < 0.0
                });
                enough.map_or(1, |last| last + 1)
            }
            Self::AboveNoise => Noise::of(squares, rows, width).rank.max(1),
            Self::MostLikely => {
                let ranks = (1..squares.len()).map(|rank| (evidence(squares, rank, rows), rank));
                ranks
                    .filter(|(evidence, _)| evidence.is_finite())
                    .max_by(|a, b| a.0.total_cmp(&b.0))
                    .map_or(1, |best| best.1)
            }
        }
    }
}

/// The floor of a spectrum, which noise of one size in every cell would explain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise {
    /// How many components stand above the threshold.
    pub rank: usize,
    /// The size, in the spectrum's units, that a component must pass to be worth keeping.
    pub threshold: f64,
}

impl Noise {
    /// `spectrum` holds all the variances or squared singular values of a table of `rows` by `width`, descending.
    pub fn of(spectrum: &[f64], rows: f64, width: usize) -> Self {
        let rounding = 1e-13 * spectrum[0];
        let nonzero = spectrum.partition_point(|&value| value > rounding);
        if 2 * nonzero <= spectrum.len() {
            return Self { rank: nonzero, threshold: rounding };
        }
        // A few exact zeros come from constant or redundant columns, and say nothing of the noise.
        let (spectrum, aspect) = (&spectrum[..nonzero], aspect(rows, width));
        let factor = (((0.56 * aspect - 0.95) * aspect + 1.82) * aspect + 1.43).powi(2);
        let threshold = |floor: &[f64]| factor * (floor[(floor.len() - 1) / 2] + floor[floor.len() / 2]) / 2.0;
        // The median is signal when more than half the components are. A flat floor below a cliff shows that.
        let is_cliff = |&rank: &usize| {
            let threshold = threshold(&spectrum[rank..]);
            spectrum[rank] < threshold && spectrum[rank - 1] > 4.0 * threshold
        };
        let floor = (nonzero.div_ceil(2)..nonzero - 1).find(is_cliff).unwrap_or(0);
        let threshold = threshold(&spectrum[floor..]);
        Self { rank: spectrum.partition_point(|&value| value > threshold), threshold }
    }
}

/// The shorter side of a table over its longer.
pub(super) fn aspect(rows: f64, width: usize) -> f64 {
    rows.min(width as f64) / rows.max(width as f64)
}

/// For each feature, the standard deviation of what the others cannot predict of it: about its noise, where they
/// share a few patterns. `None` if the rows are too few to tell, or the features too many.
pub fn noise_levels(rows: &impl Rows) -> Result<Option<Vec<f64>>> {
    let width = rows.shape().feature_count();
    if rows.shape().row_count < 3 * width + 10 || width > 1000 {
        return Ok(None);
    }
    let moments = Moments::from_rows(rows)?;
    let inverse = Cholesky::new(moments.scatter().submatrix(0, 0, width, width).to_owned()).compute_inverse();
    let level = |feature: usize| match moments.variance(feature) {
        0.0 => 1.0,
        // A feature that others give exactly would otherwise drown all the rest.
        variance => (inverse[(feature, feature)] * moments.total_weight()).recip().max(1e-6 * variance).sqrt(),
    };
    Ok(Some((0..width).map(level).collect()))
}

/// The Laplace approximation to the log evidence for `rank`, up to a constant.
fn evidence(squares: &[f64], rank: usize, rows: f64) -> f64 {
    let (kept, rest) = squares.split_at(rank);
    if kept[rank - 1] <= 1e-15 * kept[0] {
        return f64::NEG_INFINITY;
    }
    let noise = (rest.iter().sum::<f64>() / rest.len() as f64).max(1e-15 * kept[0]);
    let mut sum = -rows / 2.0 * rest.len() as f64 * noise.ln();
    for (i, &own) in kept.iter().enumerate() {
        let half = (squares.len() - i) as f64 / 2.0;
        sum += ln_gamma(half) - half * PI.ln() - 2f64.ln() - rows / 2.0 * own.ln() + (TAU / rows).ln() / 2.0;
        for (j, &other) in squares.iter().enumerate().skip(i + 1) {
            let modelled = if j < rank { other } else { noise };
            sum += (TAU / (rows * (own - other) * (1.0 / modelled - 1.0 / own))).ln() / 2.0;
        }
    }
    sum
}
