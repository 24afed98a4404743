//! Fills the missing cells of rows from a learned covariance.

use std::ops::Range;

use super::ImputerModel;
use super::conditional::{Conditioner, Gaps, invert};
use super::posterior::PosteriorSampler;
use crate::kernels::{Panel, add_scaled, dot};
use crate::preprocessing::explain_infinite;
use crate::random;
use crate::rows::{Matrix, Tile, map_blocks};
use crate::{Error, Result};

/// Chooses a categorical column's level by linear discriminant analysis. The level's log odds are its indicators'
/// normal log density given the row, less the same with nothing given, plus the log of its frequency.
struct Levels {
    features: Range<usize>,
    /// Each level's standardised indicators, the level without one last.
    points: Vec<Vec<f64>>,
    /// The part of each level's log odds that does not depend on the row.
    priors: Vec<f64>,
}

fn half_square(precision: &[f64], point: &[f64]) -> f64 {
    0.5 * precision.chunks_exact(point.len()).zip(point).map(|(row, value)| value * dot(row, point)).sum::<f64>()
}

/// The inverse of a square part of a matrix of this width.
fn inverse_of_part(matrix: &[f64], width: usize, part: Range<usize>) -> Vec<f64> {
    let mut inverse: Vec<f64> = part.clone().flat_map(|row| &matrix[row * width..][part.clone()]).copied().collect();
    invert(&mut inverse, part.len());
    inverse
}

impl Levels {
    fn new(model: &ImputerModel, conditioner: &Conditioner, features: &Range<usize>) -> Self {
        let indicator =
            |level, feature| (f64::from(level == feature) - model.means[feature]) * conditioner.shrinks[feature];
        let point = |level| features.clone().map(|feature| indicator(level, feature)).collect();
        let points: Vec<Vec<f64>> = (features.start..=features.end).map(point).collect();
        let means = &model.means[features.clone()];
        let frequencies = means.iter().copied().chain([1.0 - means.iter().sum::<f64>()]);
        let precision = inverse_of_part(&model.covariance, model.means.len(), features.clone());
        let prior = |(point, frequency): (&Vec<f64>, f64)| frequency.max(1e-300).ln() + half_square(&precision, point);
        Self { features: features.clone(), priors: points.iter().zip(frequencies).map(prior).collect(), points }
    }

    /// Sets the indicators in `row` to the likeliest level, if they are missing.
    fn choose(&self, expected: &[f64], gaps: &Gaps, row: &mut [f64]) {
        let missing = |column| gaps.columns.binary_search(&column).ok();
        let (Some(first), Some(last)) = (missing(self.features.start), missing(self.features.end - 1)) else { return };
        if last + 1 - first != self.features.len() {
            return;
        }
        let precision = inverse_of_part(&gaps.covariance, gaps.columns.len(), first..last + 1);
        let log_odds = |level: usize| {
            let mut offset = self.points[level].clone();
            add_scaled(&mut offset, -1.0, &expected[self.features.clone()]);
            (self.priors[level] - half_square(&precision, &offset), level)
        };
        let best = (0..self.points.len()).map(log_odds).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1);
        row[self.features.clone()].iter_mut().enumerate().for_each(|(level, to)| *to = f64::from(Some(level) == best));
    }
}

impl ImputerModel {
    /// Copies `x` to `filled`, row after row, with each NaN replaced by its expected value or its likeliest level.
    /// With a `seed`, numbers are drawn from their distribution instead.
    pub fn fill_into(&self, x: Matrix<'_>, seed: Option<u64>, filled: &mut [f64]) -> Result<()> {
        let (conditioner, width) = (self.conditioner()?, self.means.len());
        x.check_feature_count(width)?;
        let categories: Vec<_> =
            self.categories.iter().map(|features| Levels::new(self, &conditioner, features)).collect();
        let sampler = PosteriorSampler::new(self, &conditioner);
        map_blocks(x, filled, |x, first_row, filled| {
            let mut generator = seed.map(|seed| random::generator(random::mix(seed, first_row as u64)));
            let mut tile = Panel::zeros(0, width);
            x.copy_to(filled);
            for (first, x) in x.iter_tiles(Tile::MAX_ROWS) {
                conditioner.complete(x, &mut tile, |row, values, gaps| {
                    let row = &mut filled[(first + row) * width..][..width];
                    categories.iter().for_each(|levels| levels.choose(values, gaps, row));
                    if let Some(generator) = &mut generator {
                        sampler.add_noise(values, gaps, generator);
                    }
                    for &column in &gaps.columns {
                        if row[column].is_nan() {
                            row[column] = self.means[column] + values[column] * self.scales[column];
                        }
                    }
                });
            }
        })?;
        match Matrix::row_major(filled, x.row_count(), width).check_all_finite() {
            Err(Error::NotFinite { .. }) => Err(explain_infinite(x)),
            other => other,
        }
    }
}
