//! Selects the categories and crosses that get target statistics.

use foldwise_core::random::mix;
use rayon::prelude::*;

use super::data::{EnsembleData, gather_rows, to_output_major};
use super::statistics::Cross;
use crate::data::{Frame, Reading, Variable};

/// The most residuals, over all outputs, that score a cross.
const MAX_SCORED_VALUES: usize = 1 << 17;
/// Each round extends the crosses that the last one accepted, by one variable.
const ROUND_COUNT: usize = 4;
const CROSSES_PER_ROUND: usize = 6;
/// A number with at most this many distinct values per row can be crossed, since it may be a code.
const MAX_DISTINCT_FRACTION: f64 = 0.05;
/// A cross with fewer cells is left to the trees' own splits.
const MIN_CELL_COUNT: usize = 48;
/// The weight of the prior on a cell's mean residual, in rows.
const PRIOR_WEIGHT: f64 = 4.0;
const FOLD_COUNT: usize = 4;

/// Scores crosses by how well their out-of-fold cell means predict the additive model's residuals.
struct CrossScorer {
    frame: Frame<'static>,
    folds: Vec<usize>,
    weights: Vec<f64>,
    /// The loss's gradients, output-major.
    residuals: Vec<f64>,
}

impl CrossScorer {
    fn new(data: &EnsembleData) -> Self {
        let output_count = data.output_count();
        let rows: Vec<u32> = (0..data.search_row_count.min(MAX_SCORED_VALUES / output_count) as u32).collect();
        let metadata = &data.sample.metadata;
        let mut residuals =
            to_output_major(&gather_rows(&data.additive.out_of_fold, &rows, output_count), output_count);
        let targets = &data.sample.metadata.targets[..rows.len()];
        data.objective.compute_losses_and_gradients(&mut residuals, targets, &mut vec![0.0; rows.len()]);
        Self {
            frame: data.sample.frame.gather(&Vec::from_iter(0..rows.len())),
            folds: metadata.unit_keys[..rows.len()].iter().map(|&key| mix(key, 3) as usize % FOLD_COUNT).collect(),
            weights: metadata.weights[..rows.len()].to_vec(),
            residuals,
        }
    }

    /// Each residual's estimate from the rows of its cell in other folds.
    fn estimate_residuals(&self, cross: &Cross) -> Vec<f64> {
        let sum_by_cell = |get_value: &dyn Fn(usize) -> f64| {
            let mut sums = vec![[0.0; FOLD_COUNT]; cross.keys.len()];
            for (row, &cell) in cross.cells.iter().enumerate() {
                sums[cell as usize][self.folds[row]] += self.weights[row] * get_value(row);
            }
            let get_others = |(&cell, &fold): (&u32, &usize)| {
                let sums = &sums[cell as usize];
                sums.iter().sum::<f64>() - sums[fold]
            };
            cross.cells.iter().zip(&self.folds).map(get_others).collect::<Vec<f64>>()
        };
        let weights = sum_by_cell(&|_| 1.0);
        let estimate_output = |residuals: &[f64]| {
            sum_by_cell(&|row| residuals[row])
                .into_iter()
                .zip(&weights)
                .map(|(sum, weight)| sum / (weight + PRIOR_WEIGHT))
        };
        self.residuals.chunks_exact(self.weights.len()).flat_map(estimate_output).collect()
    }

    /// The gain, in nats, of a score test for adding `estimates`, and their best coefficient.
    fn test_estimates(&self, estimates: &[f64]) -> (f64, f64) {
        let [mut score, mut variance, mut norm] = [0.0; 3];
        for ((estimate, residual), weight) in estimates.iter().zip(&self.residuals).zip(self.weights.iter().cycle()) {
            let product = weight * estimate * residual;
            score += product;
            variance += product * product;
            norm += weight * estimate * estimate;
        }
        // Each pair of rows enters the score twice, which doubles its variance.
        if score > 0.0 { (0.25 * score * score / variance, score / norm) } else { (0.0, 0.0) }
    }

    fn score_cross(&self, variables: &[usize]) -> f64 {
        let cross = Cross::new(&self.frame, variables.to_vec());
        if cross.keys.len() < MIN_CELL_COUNT { 0.0 } else { self.test_estimates(&self.estimate_residuals(&cross)).0 }
    }

    /// Removes what the cross explains from the residuals, if that gains `min_gain`.
    fn accept_cross(&mut self, variables: &[usize], min_gain: f64) -> bool {
        let estimates = self.estimate_residuals(&Cross::new(&self.frame, variables.to_vec()));
        let (gain, coefficient) = self.test_estimates(&estimates);
        if gain >= min_gain {
            foldwise_core::kernels::add_scaled(&mut self.residuals, -0.5 * coefficient, &estimates);
        }
        gain >= min_gain
    }
}

/// The variable that identifies the levels of `index`: its code if some of its levels were cut.
fn find_identity(data: &EnsembleData, index: usize) -> usize {
    let is_code = |variable: &Variable| {
        variable.reading == Reading::Code && variable.column.name == data.variables[index].column.name
    };
    data.variables.iter().position(is_code).unwrap_or(index)
}

/// Every large category, and the crosses that a greedy search finds useful.
pub fn select_crosses(data: &EnsembleData) -> Vec<Cross> {
    let config = &data.config.ensemble.crosses;
    let mut scorer = CrossScorer::new(data);
    let mut selected: Vec<Vec<usize>> = Vec::new();
    let mut categories = Vec::new();
    let mut codes = Vec::new();
    let free_variables = data.list_free_variables();
    let mut ranks = vec![0; data.variables.len()];
    for (rank, &index) in data.ordered_variables.iter().enumerate() {
        let variable = &data.variables[index];
        let identity = find_identity(data, index);
        ranks[identity] = rank;
        if let Some(level_count) = variable.level_count() {
            categories.push((level_count, identity));
            if level_count >= config.min_level_count || identity != index {
                selected.push(vec![identity]);
            }
        } else if variable.reading == Reading::Number && free_variables.contains(&index) {
            codes.push(index);
        }
    }
    if categories.is_empty() {
        return Vec::new();
    }
    categories.sort_by_key(|&(level_count, _)| std::cmp::Reverse(level_count));
    let categories: Vec<usize> = categories.iter().map(|&(_, identity)| identity).collect();
    let max_distinct_count = MAX_DISTINCT_FRACTION * scorer.weights.len() as f64;
    let has_few_values =
        |&index: &usize| Cross::new(&scorer.frame, vec![index]).keys.len() as f64 <= max_distinct_count;
    let crossed: Vec<usize> = (categories.iter().copied().chain(codes.into_iter().filter(has_few_values)))
        .take(config.max_crossed_variables)
        .collect();

    let max_count = selected.len() + config.max_cross_count / data.output_count().min(config.max_class_count).isqrt();
    let mut parents: Vec<Vec<usize>> = crossed.iter().map(|&variable| vec![variable]).collect();
    // Where rows nearly repeat, the cross of all categories, or of all but one, finds their copies.
    let mut candidates: Vec<Vec<usize>> = (0..=categories.len().min(config.max_crossed_variables))
        .map(|omitted| {
            categories
                .iter()
                .enumerate()
                .filter(|(index, _)| index + 1 != omitted)
                .map(|(_, &variable)| variable)
                .collect()
        })
        .collect();
    let large_categories = selected.concat();
    let get_min_gain =
        |cross: &[usize]| match cross.iter().filter(|variable| large_categories.contains(variable)).count() {
            2.. => config.min_large_category_gain,
            _ => config.min_gain,
        };
    for _ in 0..ROUND_COUNT {
        candidates.extend(
            parents.iter().flat_map(|parent| crossed.iter().map(|&variable| [parent, &[variable][..]].concat())),
        );
        for candidate in &mut candidates {
            candidate.sort_unstable_by_key(|&variable| ranks[variable]);
            candidate.dedup();
        }
        candidates.sort_by_cached_key(|candidate| Vec::from_iter(candidate.iter().map(|&variable| ranks[variable])));
        candidates.dedup();
        candidates.retain(|candidate| !selected.contains(candidate));
        let mut scored: Vec<(f64, Vec<usize>)> =
            candidates.par_drain(..).map(|candidate| (scorer.score_cross(&candidate), candidate)).collect();
        scored.retain(|(gain, candidate)| *gain >= get_min_gain(candidate));
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        parents = (scored.into_iter().map(|(_, candidate)| candidate))
            .filter(|candidate| scorer.accept_cross(candidate, get_min_gain(candidate)))
            .take(CROSSES_PER_ROUND.min(max_count - selected.len()))
            .collect();
        selected.extend(parents.iter().cloned());
    }
    selected.into_par_iter().map(|variables| Cross::new(&data.sample.frame, variables)).collect()
}
