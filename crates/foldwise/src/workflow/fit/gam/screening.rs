//! Score tests that find the terms missing from a fit, without fitting any of them.

use std::ops::Range;

use faer::{Mat, MatRef};
use foldhash::{HashMap, HashSet};
use foldwise_core::linalg::matmul;
use foldwise_core::loss::Link;
use foldwise_core::pool;
use foldwise_core::rows::fold_in_order;

use super::GamSpec;
use super::eigenbasis::{WeightedProduct, list_leading_products};
use crate::Result;
use crate::features::{Encoding, Feature};
use crate::workflow::fit::validation::TrainingData;

const BLOCK_ROW_COUNT: usize = 512;
/// Bounds the memory of a block of a wide table's basis functions.
const VARIABLES_PER_BATCH: usize = 128;

/// A term that could be added.
pub struct TermProposal {
    pub variables: Vec<usize>,
    /// The estimated gain in log marginal likelihood.
    pub gain: f64,
    /// The prior variance of the leading feature that attains that gain.
    pub prior_variance: f64,
}

impl TermProposal {
    /// Estimates the selection bias in nats. `null_max_gain` is the expected maximum gain under the null hypothesis.
    /// A term that gains far more would be selected on any sample.
    pub fn estimate_selection_bias(&self, null_max_gain: f64) -> f64 {
        if self.gain < null_max_gain { self.gain.max(0.0) } else { null_max_gain * null_max_gain / self.gain }
    }
}

/// The expected maximum gain among `proposals` if none has an effect.
pub fn compute_null_max_gain(proposals: &[TermProposal]) -> f64 {
    (proposals.len().max(2) as f64).ln()
}

/// For one output, the score of each product of a left and a right feature, and its variance under the null.
#[derive(Clone)]
struct ScoreMatrices {
    scores: Mat<f64>,
    variances: Mat<f64>,
}

/// One feature's evidence.
struct FeatureStatistic {
    relative_variance: f64,
    z_squared: f64,
}

/// Tests terms against the residuals of a fit.
#[derive(Clone, Copy)]
pub struct ScoreTest<'a> {
    pub data: &'a TrainingData<'a>,
    pub spec: &'a GamSpec,
    /// The training rows' raw predictions under `spec`.
    pub raw_predictions: &'a [f64],
}

impl ScoreTest<'_> {
    /// Tests a smooth main effect of each of `variables`. The best comes first.
    pub fn test_main_effects(self, variables: &[usize]) -> Result<Vec<TermProposal>> {
        let mut proposals = Vec::new();
        for batch in variables.chunks(VARIABLES_PER_BATCH) {
            proposals.extend(self.test_products(&[Vec::new()], batch, self.data.config.screening.function_count)?);
        }
        Ok(sort_by_gain(proposals))
    }

    /// Tests each of `parents` times each of `variables`, by the first `function_count` functions of each. The best
    /// comes first.
    pub fn test_products(
        self,
        parents: &[Vec<usize>],
        variables: &[usize],
        function_count: usize,
    ) -> Result<Vec<TermProposal>> {
        let smooth_terms = self.spec.terms().iter().filter(|term| !term.is_parametric());
        let existing: HashSet<&[usize]> = smooth_terms.map(|term| &term.variables[..]).collect();
        let (left_features, left_ranges) = self.list_features(parents.iter().map(Vec::as_slice), function_count);
        let (right_features, right_ranges) =
            self.list_features(variables.iter().map(std::slice::from_ref), function_count);
        let matrices = self.compute_scores(&left_features, &right_features)?;

        let mut proposals: HashMap<Vec<usize>, TermProposal> = HashMap::default();
        let mut statistics = Vec::new();
        for (parent, left_range) in parents.iter().zip(&left_ranges) {
            for (variable, right_range) in variables.iter().zip(&right_ranges) {
                let mut variables = [&parent[..], &[*variable]].concat();
                variables.sort_unstable();
                let is_mirror_image = parent.len() == 1 && proposals.contains_key(&variables);
                if parent.contains(variable) || is_mirror_image || existing.contains(&variables[..]) {
                    continue;
                }
                statistics.clear();
                for left in left_range.clone() {
                    for right in right_range.clone() {
                        let compute_z_squared = |output: &ScoreMatrices| {
                            output.scores[(left, right)].powi(2) / (output.variances[(left, right)] + 1e-300)
                        };
                        statistics.push(FeatureStatistic {
                            relative_variance: left_features[left].relative_variance
                                * right_features[right].relative_variance,
                            z_squared: matrices.iter().map(compute_z_squared).sum::<f64>() / matrices.len() as f64,
                        });
                    }
                }
                let (gain_per_output, signal_to_noise) = maximise_marginal_likelihood(&statistics);
                let gain = gain_per_output * (matrices.len() - 1).max(1) as f64;
                if proposals.get(&variables).is_none_or(|known| gain > known.gain) {
                    let prior_variance = signal_to_noise / (self.data.row_count() as f64 * self.spec.information);
                    proposals.insert(variables.clone(), TermProposal { variables, gain, prior_variance });
                }
            }
        }
        Ok(sort_by_gain(proposals.into_values().collect()))
    }

    /// The leading products of each set of variables, concatenated, and each set's range among them.
    fn list_features<'v>(
        self,
        variable_sets: impl Iterator<Item = &'v [usize]>,
        function_count: usize,
    ) -> (Vec<WeightedProduct>, Vec<Range<usize>>) {
        let mut features = Vec::new();
        let mut ranges = Vec::new();
        for variables in variable_sets {
            let start = features.len();
            features.extend(list_leading_products(&self.spec.bases, variables, function_count));
            ranges.push(start..features.len());
        }
        (features, ranges)
    }

    /// A row's weighted negative gradient in one output, and its variance. The variance averages the observed and the
    /// expected one, so that neither outliers nor near-zero residuals inflate a statistic.
    fn compute_row_score(self, row: usize, output: usize, prediction: f64) -> [f64; 2] {
        let objective = self.spec.objective;
        let metadata = &self.data.sample.metadata;
        let target = metadata.targets[row];
        let weight = metadata.weights[row];
        if let Some(quantile) = objective.quantile() {
            let link_derivative = if objective.link == Link::Log { prediction } else { 1.0 };
            let gradient = (quantile - f64::from(target < prediction)) * link_derivative;
            let expected_variance = quantile * (1.0 - quantile) * link_derivative * link_derivative;
            return [weight * gradient, weight * weight * (gradient * gradient).midpoint(expected_variance)];
        }
        let residual =
            if objective.output_count() > 1 { f64::from(target == output as f64) } else { target } - prediction;
        let gradient = match objective.link {
            Link::Log => residual * (prediction / objective.compute_variance(prediction).max(f64::MIN_POSITIVE)),
            Link::Identity | Link::Logit | Link::Softmax => residual,
        };
        let expected_variance = self.spec.dispersion * objective.compute_hessian(prediction, prediction);
        [weight * gradient, weight * weight * (gradient * gradient).midpoint(expected_variance)]
    }

    fn compute_scores(self, left: &[WeightedProduct], right: &[WeightedProduct]) -> Result<Vec<ScoreMatrices>> {
        let row_count = self.data.row_count();
        let output_count = self.spec.objective.output_count();
        let mut predictions = self.raw_predictions.to_vec();
        self.spec.objective.apply_inverse_link(&mut predictions);
        let [left_encoding, right_encoding] = [left, right].map(|products| {
            let factors = products.iter().map(|product| product.factors.clone()).filter(|factors| !factors.is_empty());
            Encoding { dense: factors.map(Feature::Product).collect(), ..Encoding::default() }
                .with_axes(self.spec.bases.iter().map(|basis| &basis.axis))
        });
        let sum_blocks = |blocks: Range<usize>| -> Result<Vec<ScoreMatrices>> {
            let zeros = Mat::zeros(left.len(), right.len());
            let mut sums = vec![ScoreMatrices { scores: zeros.clone(), variances: zeros }; output_count];
            for start in blocks.map(|block| block * BLOCK_ROW_COUNT) {
                pool::checkpoint()?;
                let rows = start..row_count.min(start + BLOCK_ROW_COUNT);
                let frame = self.data.sample.frame.slice(rows.clone());
                let left_columns = match left_encoding.dense.is_empty() {
                    true => vec![1.0; rows.len()],
                    false => left_encoding.compute_dense_columns(&frame),
                };
                let right_columns = right_encoding.compute_dense_columns(&frame);
                let [left_squares, right_squares] = [&left_columns, &right_columns]
                    .map(|values| values.iter().map(|value| value * value).collect::<Vec<_>>());
                for (output, sum) in sums.iter_mut().enumerate() {
                    let score_row =
                        |row: usize| self.compute_row_score(row, output, predictions[row * output_count + output]);
                    let (gradients, variances): (Vec<f64>, Vec<f64>) =
                        rows.clone().map(score_row).map(<(f64, f64)>::from).unzip();
                    sum.scores += multiply_weighted(&left_columns, &gradients, &right_columns);
                    sum.variances += multiply_weighted(&left_squares, &variances, &right_squares);
                }
            }
            Ok(sums)
        };
        let merge = |sums: &mut Vec<ScoreMatrices>, later: Vec<ScoreMatrices>| {
            for (sum, later) in sums.iter_mut().zip(later) {
                sum.scores += later.scores;
                sum.variances += later.variances;
            }
        };
        fold_in_order(row_count.div_ceil(BLOCK_ROW_COUNT), 2, &sum_blocks, &merge)
    }
}

/// `left' diag(weights) right`, for column-major matrices with one row per weight.
fn multiply_weighted(left: &[f64], weights: &[f64], right: &[f64]) -> Mat<f64> {
    let row_count = weights.len();
    let mut weighted = Vec::with_capacity(left.len());
    for column in left.chunks_exact(row_count) {
        weighted.extend(column.iter().zip(weights).map(|(value, weight)| value * weight));
    }
    matmul(
        MatRef::from_row_major_slice(&weighted, left.len() / row_count, row_count),
        MatRef::from_column_major_slice(right, row_count, right.len() / row_count),
    )
}

fn sort_by_gain(mut proposals: Vec<TermProposal>) -> Vec<TermProposal> {
    proposals.sort_by(|a, b| b.gain.total_cmp(&a.gain).then_with(|| a.variables.cmp(&b.variables)));
    proposals
}

/// The largest gain in log marginal likelihood over a grid of signal-to-noise ratios, and the ratio that attains it.
fn maximise_marginal_likelihood(statistics: &[FeatureStatistic]) -> (f64, f64) {
    let mut best = (f64::MIN, 1.0);
    for signal_to_noise in (0..12).map(|step| 3f64.powi(step)) {
        let mut explained = 0.0;
        let mut determinant = 1.0;
        for statistic in statistics {
            let ratio = signal_to_noise * statistic.relative_variance;
            explained += statistic.z_squared * ratio / (1.0 + ratio);
            determinant *= 1.0 + ratio;
        }
        let gain = 0.5 * (explained - f64::ln(determinant));
        if gain > best.0 {
            best = (gain, signal_to_noise);
        }
    }
    best
}
