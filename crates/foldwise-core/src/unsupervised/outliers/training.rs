//! Fits one member by a few steps of hard-assignment EM from random rows.

use faer::{Mat, Side};
use rand::seq::IndexedRandom;

use super::member::Scratch;
use super::tile::{LANES, Tile};
use super::{OutlierMember, OutlierModel};
use crate::kernels::{Panel, add_gram, add_scaled, dot};
use crate::linalg::Cholesky;
use crate::random::Generator;
use crate::stats::compute_weighted_quantile;

const EM_STEP_COUNT: usize = 2;
/// The most numbers in one member's arrays, unless a single component needs more.
const MAX_PARAMETER_COUNT: usize = 40_000;
/// With more numeric columns, normal components are diagonal.
const MAX_FULL_COVARIANCE_WIDTH: usize = 128;
/// The weight, in rows, of the pooled covariance in each component's.
const COVARIANCE_PRIOR_COUNT: f64 = 20.0;
/// This fraction of the mean pooled variance is added to every variance.
const VARIANCE_FLOOR_FRACTION: f64 = 0.1;
const MIN_SCALE: f64 = 1e-150;
const MIN_VARIANCE: f64 = 1e-4;
/// The weight, in rows, of a column's overall level frequencies in each component's.
const LEVEL_PRIOR_COUNT: f64 = 2.0;
/// The tiles over which expected terms are averaged.
const MAX_AVERAGED_TILE_COUNT: usize = 32;

/// The distribution of a component's numbers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kernel {
    /// Independent, with a fixed scale.
    Cauchy,
    /// With a regularised covariance.
    Normal,
}

/// A robust center and scale: the interquartile mean, and a multiple of the absolute deviations' 93rd percentile.
/// Each averages at least `min_count` values, or is rounded to a power of two.
pub(super) fn estimate_location(values: &[f64], min_count: usize) -> (f64, f64) {
    let mut values: Vec<f64> = values.iter().copied().filter(|value| value.is_finite()).collect();
    values.sort_unstable_by(f64::total_cmp);
    let count = values.len();
    let compute_mean =
        |values: &[f64]| values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64;
    let round_magnitude = |value: f64| value.abs().log2().round().exp2().max(MIN_SCALE);
    if count < min_count {
        return (0.0, values.get(count / 2).map_or(1.0, |&median| round_magnitude(median)));
    }
    let margin = (count / 4).min((count - min_count) / 2);
    let center = compute_mean(&values[margin..count - margin]);
    for value in &mut values {
        *value = (*value - center).abs();
    }
    values.sort_unstable_by(f64::total_cmp);
    let nonzero = &values[values.partition_point(|&deviation| deviation <= MIN_SCALE)..];
    if nonzero.len() < min_count {
        return (center, 0.5 * round_magnitude(nonzero.first().copied().unwrap_or(center.abs().max(1.0))));
    }
    let end = (count * 96 / 100).max(min_count);
    let upper_deviation = compute_mean(&values[(count * 90 / 100).min(end - min_count)..end]);
    // In a mostly constant column such as a rare flag, that is near 0 and would make every other value extreme.
    let median_deviation = compute_mean(&nonzero[(nonzero.len() - min_count) / 2..][..min_count]);
    (center, f64::max(0.7 * upper_deviation, 1.5 * median_deviation))
}

/// The training rows, and which of them remain after trimming.
pub(super) struct Trainer<'a> {
    model: &'a OutlierModel,
    tiles: &'a [Tile],
    /// Each row's transformed numbers in turn, and its masks for them.
    numbers: Panel,
    masks: Panel,
    /// Normalised to a mean of 1.
    weights: Vec<f64>,
    min_component_size: usize,
    retained_rows: Vec<usize>,
}

impl<'a> Trainer<'a> {
    pub fn new(model: &'a OutlierModel, tiles: &'a [Tile], weights: &[f64], min_component_size: usize) -> Self {
        let (row_count, width) = (weights.len(), model.centers.len());
        let mean_weight = weights.iter().sum::<f64>() / row_count as f64;
        Self {
            model,
            tiles,
            numbers: Panel::from_fn(row_count, width, |row, column| tiles[row / LANES].numbers[column][row % LANES]),
            masks: Panel::from_fn(row_count, width, |row, column| tiles[row / LANES].masks[column][row % LANES]),
            weights: weights.iter().map(|weight| weight / mean_weight).collect(),
            min_component_size,
            retained_rows: (0..row_count).collect(),
        }
    }

    /// Retains all rows but the `fraction` with the highest `scores`.
    pub fn trim_rows(&mut self, scores: &[f64], fraction: f64) {
        let max_score = compute_weighted_quantile(scores, &self.weights, 1.0 - fraction);
        let rows: Vec<usize> = (0..scores.len()).filter(|&row| scores[row] <= max_score).collect();
        if rows.len() >= self.min_component_size {
            self.retained_rows = rows;
        }
    }

    pub fn compute_scores(&self, member: &OutlierMember) -> Vec<f64> {
        let mut scratch = Scratch::new(self.model);
        let mut scores = vec![[0.0; LANES]; self.tiles.len()];
        for (tile, scores) in self.tiles.iter().zip(&mut scores) {
            member.add_scores(tile, &mut scratch, scores);
        }
        scores.as_flattened()[..self.weights.len()].to_vec()
    }

    pub fn fit_member(&self, kernel: Kernel, max_component_count: usize, generator: &mut Generator) -> OutlierMember {
        let width = self.numbers.width();
        let is_full = kernel == Kernel::Normal && width <= MAX_FULL_COVARIANCE_WIDTH;
        let parameter_count = self.model.level_counts.iter().sum::<usize>() + width * if is_full { width } else { 1 };
        let component_count = max_component_count
            .min(self.retained_rows.len() / (2 * self.min_component_size))
            .min(MAX_PARAMETER_COUNT / parameter_count.max(1))
            .max(1);
        let level_priors = self.estimate_level_probabilities(&self.retained_rows, None);
        let mut groups: Vec<Vec<usize>> =
            self.retained_rows.sample(generator, component_count).map(|&row| vec![row]).collect();
        let mut member = self.estimate_components(&groups, &level_priors, 1);
        for _ in 0..EM_STEP_COUNT {
            groups = self.group_rows(&member);
            member = self.estimate_components(&groups, &level_priors, self.min_component_size);
        }
        let group_weights: Vec<f64> = groups.iter().map(|rows| self.sum_weights(rows)).collect();
        member.offsets = group_weights.iter().map(|weight| -weight.ln()).collect();
        if kernel == Kernel::Normal && width > 0 {
            self.estimate_precisions(&groups, is_full, &mut member);
        }
        for values in [&mut member.means, &mut member.precisions, &mut member.level_costs] {
            // Single precision halves the model file.
            for value in values {
                *value = f64::from(*value as f32);
            }
        }
        let mean_offset = dot(&group_weights, &member.offsets) / group_weights.iter().sum::<f64>();
        for offset in &mut member.offsets {
            *offset -= mean_offset;
        }
        member.expected_terms = self.average_terms(&member);
        member
    }

    fn sum_weights(&self, rows: &[usize]) -> f64 {
        rows.iter().map(|&row| self.weights[row]).sum()
    }

    /// The retained rows of each component that has enough.
    fn group_rows(&self, member: &OutlierMember) -> Vec<Vec<usize>> {
        let mut scratch = Scratch::new(self.model);
        let labels: Vec<_> = self.tiles.iter().map(|tile| member.assign_rows(tile, &mut scratch).components).collect();
        let mut groups = vec![Vec::new(); member.offsets.len()];
        for &row in &self.retained_rows {
            groups[labels.as_flattened()[row]].push(row);
        }
        groups.retain(|rows| rows.len() >= self.min_component_size);
        groups
    }

    /// Cauchy components of equal probability. A mean of fewer than `min_count` values is left at the column's center.
    fn estimate_components(&self, groups: &[Vec<usize>], level_priors: &[f64], min_count: usize) -> OutlierMember {
        let width = self.numbers.width();
        let mut means = Vec::new();
        let mut level_costs = Vec::new();
        for rows in groups {
            let [mut sums, mut weights, mut counts] = [(); 3].map(|()| vec![0.0; width]);
            for &row in rows {
                add_scaled(&mut sums, self.weights[row], self.numbers.row(row));
                add_scaled(&mut weights, self.weights[row], self.masks.row(row));
                add_scaled(&mut counts, 1.0, self.masks.row(row));
            }
            let get_mean =
                |column: usize| if counts[column] < min_count as f64 { 0.0 } else { sums[column] / weights[column] };
            means.extend((0..width).map(get_mean));
            let probabilities = self.estimate_level_probabilities(rows, Some(level_priors));
            level_costs.extend(probabilities.into_iter().map(|probability| -probability.ln()));
        }
        OutlierMember {
            intercept: 0.0,
            multiplier: 1.0,
            offsets: vec![0.0; groups.len()],
            means,
            precisions: Vec::new(),
            level_costs,
            expected_terms: Vec::new(),
        }
    }

    /// The level frequencies in `rows`, smoothed towards `priors`, or else by half a row per level.
    fn estimate_level_probabilities(&self, rows: &[usize], priors: Option<&[f64]>) -> Vec<f64> {
        let mut counts = match priors {
            Some(priors) => priors.iter().map(|prior| LEVEL_PRIOR_COUNT * prior).collect(),
            None => vec![0.5; self.model.level_counts.iter().sum()],
        };
        for &row in rows {
            let tile = &self.tiles[row / LANES];
            for (levels, mask) in tile.levels.iter().zip(&tile.masks[tile.numbers.len()..]) {
                counts[levels[row % LANES] as usize] += self.weights[row] * mask[row % LANES];
            }
        }
        let mut remaining = &mut counts[..];
        for &level_count in &self.model.level_counts {
            let column = remaining.split_off_mut(..level_count).expect("each level has a count");
            let total: f64 = column.iter().sum();
            for count in column {
                *count /= total;
            }
        }
        counts
    }

    /// The weighted products of the residuals of `rows` from `mean`: a lower triangle, or its diagonal as one column.
    fn compute_scatter(&self, rows: &[usize], mean: &[f64], is_full: bool) -> Mat<f64> {
        let width = mean.len();
        let residuals = Panel::from_fn(rows.len(), width, |index, column| {
            let row = rows[index];
            (self.numbers.row(row)[column] - mean[column]) * self.masks.row(row)[column] * self.weights[row].sqrt()
        });
        if !is_full {
            return Mat::from_fn(width, 1, |column, _| residuals.as_faer().col(column).squared_norm_l2());
        }
        let mut products = Panel::zeros(width, width);
        add_gram(&mut products, &residuals);
        Mat::from_fn(width, width, |i, j| products.row(i.max(j))[i.min(j)])
    }

    /// Makes the components normal, each with its covariance shrunk towards the pooled one.
    fn estimate_precisions(&self, groups: &[Vec<usize>], is_full: bool, member: &mut OutlierMember) {
        let width = self.numbers.width();
        let means = member.means.chunks_exact(width);
        let scatters: Vec<_> =
            groups.iter().zip(means).map(|(rows, mean)| self.compute_scatter(rows, mean, is_full)).collect();
        let total_weight: f64 = groups.iter().map(|rows| self.sum_weights(rows)).sum();
        let pooled = scatters[1..].iter().fold(scatters[0].clone(), |sum, scatter| sum + scatter) / total_weight;
        let get_diagonal_index = |column: usize| (column, if is_full { column } else { 0 });
        let mean_variance = (0..width).map(|column| pooled[get_diagonal_index(column)]).sum::<f64>() / width as f64;
        let floor = (VARIANCE_FLOOR_FRACTION * mean_variance).max(MIN_VARIANCE);
        for ((rows, scatter), offset) in groups.iter().zip(scatters).zip(&mut member.offsets) {
            let mut covariance =
                (scatter + &pooled * COVARIANCE_PRIOR_COUNT) / (self.sum_weights(rows) + COVARIANCE_PRIOR_COUNT);
            for column in 0..width {
                covariance[get_diagonal_index(column)] += floor;
            }
            if is_full {
                let factor = covariance.llt(Side::Lower).expect("the floor makes a covariance positive definite");
                *offset += (0..width).map(|column| factor.L()[(column, column)].ln()).sum::<f64>();
                let precision = Cholesky::without_jitter(covariance).compute_inverse();
                member.precisions.extend((0..width).flat_map(|column| precision.col_as_slice(column)));
            } else {
                *offset += 0.5 * covariance.col_as_slice(0).iter().map(|variance| variance.ln()).sum::<f64>();
                member.precisions.extend(covariance.col_as_slice(0).iter().map(|variance| variance.recip()));
            }
        }
    }

    /// Each column's mean term over the first retained rows that have it.
    fn average_terms(&self, member: &OutlierMember) -> Vec<f64> {
        let column_count = self.tiles[0].masks.len();
        let mut sums = vec![0.0; column_count];
        let mut weights = vec![f64::MIN_POSITIVE; column_count];
        let mut scratch = Scratch::new(self.model);
        for rows in self.retained_rows.chunk_by(|a, b| a / LANES == b / LANES).take(MAX_AVERAGED_TILE_COUNT) {
            let tile = &self.tiles[rows[0] / LANES];
            let (_, terms) = member.compute_terms(tile, &mut scratch);
            for (column, terms) in terms.iter().enumerate() {
                for &row in rows {
                    sums[column] += self.weights[row] * terms[row % LANES];
                    weights[column] += self.weights[row] * tile.masks[column][row % LANES];
                }
            }
        }
        sums.iter().zip(weights).map(|(sum, weight)| sum / weight).collect()
    }
}
