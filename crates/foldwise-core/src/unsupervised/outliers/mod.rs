//! Outlier scores from an ensemble of trimmed mixtures, for rows of numbers and levels with missing values.
//!
//! Each member charges a row the negative log likelihood under its best component. Members with Cauchy components
//! respond to rows that are unusual in many columns, and those with normal components to one extreme value or a broken
//! correlation. Coarse members rank the rows first, and finer ones are fitted without the highest-ranked, so that a
//! group of outliers gets no component of its own (masking).

mod member;
mod tile;
mod training;

pub use member::OutlierMember;
use rayon::prelude::*;
use tile::{LANES, Tile};
use training::{Kernel, Trainer};

use crate::stats::compute_weighted_quantile;
use crate::{Error, Result, pool, random};

/// The members that are fitted to all rows, with each one's component count and weight in the ensemble.
const COARSE_MEMBERS: [MemberSpec; 6] = {
    let spec = MemberSpec { kernel: Kernel::Cauchy, component_count: 1, weight: 0.04 };
    [spec, spec.with_count(2), spec.with_count(3), spec.with_count(4), spec.with_count(6), spec.with_count(8)]
};
/// The members that are fitted to the rows that remain after trimming.
const FINE_MEMBERS: [MemberSpec; 6] = {
    let cauchy = MemberSpec { kernel: Kernel::Cauchy, component_count: 32, weight: 0.135 };
    let normal = MemberSpec { kernel: Kernel::Normal, component_count: 4, weight: 0.115 };
    [cauchy.with_count(16), cauchy, cauchy, normal, normal.with_count(8), normal.with_count(12)]
};
const TRIMMING_ROUND_COUNT: usize = 2;
/// The distance between the 10th and the 90th percentile of the standard normal distribution.
const NORMAL_INTERDECILE_RANGE: f64 = 2.563;
/// A lower bound on the deviation that scores are divided by, for tables in which most rows are equal.
const MIN_DEVIATION: f64 = 0.1;

#[derive(Clone, Copy)]
struct MemberSpec {
    kernel: Kernel,
    component_count: usize,
    weight: f64,
}

impl MemberSpec {
    const fn with_count(self, component_count: usize) -> Self {
        Self { component_count, ..self }
    }
}

/// Rows stored by column, in which NaN is a missing value.
#[derive(Clone, Debug)]
pub struct MixedColumns<'a> {
    /// The length of every column.
    pub row_count: usize,
    /// The numeric columns.
    pub numbers: Vec<&'a [f64]>,
    /// The categorical columns, as level indices.
    pub levels: Vec<&'a [f64]>,
}

/// Learns an [`OutlierModel`].
///
/// ```
/// use foldwise_core::unsupervised::{MixedColumns, OutlierEnsemble};
///
/// let mut amounts: Vec<f64> = (0..99).map(|index| f64::from(index % 20)).collect();
/// amounts.push(5000.0);
/// let columns = MixedColumns { row_count: 100, numbers: vec![&amounts], levels: Vec::new() };
/// let scores = OutlierEnsemble::default().fit(&columns, &[], &[1.0; 100])?.compute_scores(&columns)?;
/// assert!(scores[..99].iter().all(|&score| 10.0 * score < scores[99]));
/// # Ok::<(), foldwise_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutlierEnsemble {
    /// The fraction of the rows that the fine members leave out, in [0, 0.5]. Default 0.06.
    pub trimmed_fraction: f64,
    /// The fewest rows behind any stored mean or component, at least 1. Default 5.
    pub min_component_size: usize,
    /// Selects the initial components.
    pub seed: u64,
}

crate::learner::define_setters!(OutlierEnsemble {
    with_trimmed_fraction(trimmed_fraction: f64),
    with_min_component_size(min_component_size: usize),
    with_seed(seed: u64),
});

impl Default for OutlierEnsemble {
    fn default() -> Self {
        Self { trimmed_fraction: 0.06, min_component_size: 5, seed: 0 }
    }
}

/// Scores rows. The training rows' scores have a median of 0, and the interdecile range of a standard normal.
#[derive(Clone, Debug, PartialEq)]
pub struct OutlierModel {
    /// Each numeric column's interquartile mean.
    pub centers: Vec<f64>,
    /// Each numeric column's scale. Members read `asinh((value - center) / scale)`.
    pub scales: Vec<f64>,
    /// Each categorical column's number of levels.
    pub level_counts: Vec<usize>,
    /// The score is the sum of their weighted costs.
    pub members: Vec<OutlierMember>,
}

/// An additive decomposition of outlier scores.
#[derive(Clone, Debug)]
pub struct OutlierExplanation {
    /// For each row, its score less its contributions.
    pub base_values: Vec<f64>,
    /// For each numeric and then each categorical column, its contribution in each row. It is 0 where missing.
    pub contributions: Vec<Vec<f64>>,
}

impl OutlierEnsemble {
    /// Fits to rows with positive `weights`. `level_counts` has the number of levels of each categorical column.
    pub fn fit(&self, columns: &MixedColumns<'_>, level_counts: &[usize], weights: &[f64]) -> Result<OutlierModel> {
        let Self { trimmed_fraction, min_component_size, seed } = *self;
        Error::unless((0.0..=0.5).contains(&trimmed_fraction), "trimmed_fraction", "from 0 to 0.5", trimmed_fraction)?;
        Error::unless(min_component_size > 0, "min_component_size", "at least 1", min_component_size)?;
        let row_count = columns.row_count;
        Error::unless(row_count >= 2 * min_component_size, "the row count", "twice `min_component_size`", row_count)?;
        let has_weights = weights.len() == row_count && weights.iter().all(|&weight| weight > 0.0);
        Error::unless(has_weights, "weights", "one positive number per row", format!("these {}", weights.len()))?;
        pool::stage("fitting the outlier score");
        let (centers, scales) =
            columns.numbers.iter().map(|values| training::estimate_location(values, min_component_size)).unzip();
        let mut model = OutlierModel { centers, scales, level_counts: level_counts.to_vec(), members: Vec::new() };
        let tiles: Vec<Tile> = model.load_tiles(columns)?.collect();
        let mut trainer = Trainer::new(&model, &tiles, weights, min_component_size);
        let fit_members = |trainer: &Trainer<'_>, specs: &[MemberSpec], round: usize| {
            let fit_member = |(index, spec): (usize, &MemberSpec)| {
                pool::checkpoint()?;
                let mut generator = random::generator(random::mix(random::mix(seed, round as u64), index as u64));
                let mut member = trainer.fit_member(spec.kernel, spec.component_count, &mut generator);
                let mut scores = trainer.compute_scores(&member);
                standardize(std::slice::from_mut(&mut member), &mut scores, weights, spec.weight);
                Ok((member, scores))
            };
            pool::install(|| specs.par_iter().enumerate().with_max_len(1).map(fit_member).collect::<Result<Vec<_>>>())
        };
        let mut fitted = fit_members(&trainer, &COARSE_MEMBERS, 0)?;
        let sum_scores = |fitted: &[(OutlierMember, Vec<f64>)]| -> Vec<f64> {
            (0..row_count).map(|row| fitted.iter().map(|(_, scores)| scores[row]).sum()).collect()
        };
        for round in 1..=TRIMMING_ROUND_COUNT {
            trainer.trim_rows(&sum_scores(&fitted), trimmed_fraction);
            fitted.truncate(COARSE_MEMBERS.len());
            fitted.extend(fit_members(&trainer, &FINE_MEMBERS, round)?);
        }
        let mut scores = sum_scores(&fitted);
        model.members = fitted.into_iter().map(|(member, _)| member).collect();
        standardize(&mut model.members, &mut scores, weights, 1.0);
        Ok(model)
    }
}

/// Shifts and scales `members`, and `scores`, which is their sum, to a median of 0 and a robust `deviation`.
fn standardize(members: &mut [OutlierMember], scores: &mut [f64], weights: &[f64], deviation: f64) {
    let [low, median, high] = [0.1, 0.5, 0.9].map(|fraction| compute_weighted_quantile(scores, weights, fraction));
    let factor = deviation / ((high - low) / NORMAL_INTERDECILE_RANGE).max(MIN_DEVIATION);
    members[0].intercept -= median;
    for member in members {
        member.intercept *= factor;
        member.multiplier *= factor;
    }
    for score in scores {
        *score = (*score - median) * factor;
    }
}

impl OutlierModel {
    /// Fails unless the sizes of all arrays agree.
    pub fn validate_shapes(&self) -> Result<()> {
        let has_scales = self.scales.len() == self.centers.len() && self.scales.iter().all(|&scale| scale > 0.0);
        let level_count = self.level_counts.iter().fold(0, |sum: usize, &count| sum.saturating_add(count));
        let has_shape =
            |member: &OutlierMember| member.has_shape(self.centers.len(), self.level_counts.len(), level_count);
        if has_scales && !self.level_counts.contains(&0) && self.members.iter().all(has_shape) {
            return Ok(());
        }
        Err(Error::Shape("the arrays of an outlier model must match its columns and components in size".into()))
    }

    fn load_tiles<'a>(&'a self, columns: &'a MixedColumns<'a>) -> Result<impl Iterator<Item = Tile>> {
        self.validate_shapes()?;
        let MixedColumns { row_count, numbers, levels } = columns;
        if (numbers.len(), levels.len()) != (self.centers.len(), self.level_counts.len())
            || numbers.iter().chain(levels).any(|values| values.len() != *row_count)
        {
            let (number_count, categorical_count) = (self.centers.len(), self.level_counts.len());
            return Err(Error::Shape(format!(
                "expected {number_count} numeric and {categorical_count} categorical columns of {row_count} rows"
            )));
        }
        for (column, (values, &level_count)) in levels.iter().zip(&self.level_counts).enumerate() {
            let is_invalid = |value: &f64| !value.is_nan() && !(0.0..level_count as f64).contains(value);
            if let Some(row) = values.iter().position(is_invalid) {
                return Err(Error::InvalidLevel { row, column: numbers.len() + column, value: values[row] });
            }
        }
        Ok((0..*row_count).step_by(LANES).map(|first_row| Tile::load(self, columns, first_row)))
    }

    /// Each row's score, on this thread. A missing value contributes what its column does on average, so scores of
    /// rows with different missing values are comparable.
    pub fn compute_scores(&self, columns: &MixedColumns<'_>) -> Result<Vec<f64>> {
        let mut scores = Vec::with_capacity(columns.row_count);
        let mut scratch = member::Scratch::new(self);
        for tile in self.load_tiles(columns)? {
            let mut sums = [0.0; LANES];
            for member in &self.members {
                member.add_scores(&tile, &mut scratch, &mut sums);
            }
            scores.extend_from_slice(&sums[..tile.row_count]);
        }
        Ok(scores)
    }

    /// Splits each row's score among its columns, on this thread.
    pub fn explain_scores(&self, columns: &MixedColumns<'_>) -> Result<OutlierExplanation> {
        let column_count = self.centers.len() + self.level_counts.len();
        let mut result = OutlierExplanation { base_values: Vec::new(), contributions: vec![Vec::new(); column_count] };
        let mut scratch = member::Scratch::new(self);
        for tile in self.load_tiles(columns)? {
            let mut base_values = [0.0; LANES];
            let mut contributions = vec![[0.0; LANES]; column_count];
            for member in &self.members {
                member.add_contributions(&tile, &mut scratch, &mut base_values, &mut contributions);
            }
            result.base_values.extend_from_slice(&base_values[..tile.row_count]);
            for (column, values) in result.contributions.iter_mut().zip(&contributions) {
                column.extend_from_slice(&values[..tile.row_count]);
            }
        }
        Ok(result)
    }
}
