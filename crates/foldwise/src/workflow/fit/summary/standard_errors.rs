//! Standard errors of an unpenalised fit: model-based where the model's variance holds, and otherwise sandwich.

use foldwise_core::kernels::dot;
use foldwise_core::loss::{Link, Loss, Objective};
use foldwise_core::rows::Rows;
use foldwise_core::stats::Covariance;
use foldwise_core::supervised::Linear;
use foldwise_core::supervised::glm::{HessianForm, HessianPass};

use crate::Result;
use crate::data::{Sample, add_offsets};
use crate::model::{CovarianceType, WeightKind};
use crate::workflow::fit::validation::{FitData, LinearFit};
use crate::workflow::scoring::{Dependence, compute_cluster_keys};

/// The most coefficients of a multinomial model, whose full Hessian is dense.
const MAX_MULTINOMIAL_TERMS: usize = 1000;
/// The variance function is rejected beyond this many standard errors, if that changes a variance by this ratio.
const CRITICAL_Z: f64 = 3.5;
const MIN_VARIANCE_RATIO: f64 = 1.15;

/// What is known of how the rows were sampled.
#[derive(Clone, Copy)]
pub struct ErrorAssumptions {
    pub weight_kind: Option<WeightKind>,
    /// Whether rows with one key are copies of one observation.
    pub has_copies: bool,
}

pub struct StandardErrors {
    /// For each output, the intercept's and then each feature's. It is `None` if the term is not estimable.
    pub values: Vec<Option<f64>>,
    pub degrees_of_freedom: f64,
    pub covariance_type: CovarianceType,
}

/// Sums over the sampled rows for one coefficient. A row's influence is its score times the inverse Hessian.
#[derive(Clone, Default)]
struct InfluenceSums {
    /// Of each row's squared influence.
    rows: f64,
    /// Of each cluster's squared influence.
    clusters: f64,
    current_cluster: f64,
    /// Of the leverage, its square, and its product with the squared Pearson residual.
    leverage: f64,
    squared_leverage: f64,
    leverage_residual: f64,
}

#[derive(Default)]
struct ResidualSums {
    weight: f64,
    /// Of the squared Pearson residual, and its square.
    pearson: f64,
    squared_pearson: f64,
    /// Of the variance of the squared Pearson residual under a Poisson model.
    poisson_variance: f64,
    cluster_count: f64,
}

/// `zero_point` holds the features' values where every column is 0. Returns `None` past the size limit.
pub fn compute_standard_errors(
    data: &FitData<'_>,
    fit: &LinearFit,
    zero_point: &[f64],
    assumptions: ErrorAssumptions,
) -> Result<Option<StandardErrors>> {
    let objective = fit.objective;
    let output_count = objective.output_count();
    let term_count = 1 + zero_point.len();
    if output_count > 1 && output_count * term_count > MAX_MULTINOMIAL_TERMS {
        return Ok(None);
    }
    let rows = data.encode_rows(&fit.encoding)?.with_min_target(fit.get_min_target());
    let origin = rows.origin()?.dense;
    // The Gamma loss's expected Hessian under a log link is that of least squares.
    let hessian_objective =
        if objective.variance_power() == Some(2.0) { Objective::from(Loss::Squared) } else { objective };
    let all_folds = data.splitter.get_full_split().train;
    let hessian =
        HessianPass::compute_matrices(&rows, hessian_objective, HessianForm::Full, &fit.linear, &origin, &all_folds)?;
    let covariance = Covariance::from_hessian(hessian[0].as_ref())?;
    let combinations = list_combinations(output_count, zero_point, &origin);
    let unit_errors: Vec<Option<f64>> =
        combinations.iter().map(|combination| covariance.compute_standard_error(combination)).collect();

    let weights = &data.sample.metadata.weights;
    let has_sampling_weights = assumptions.weight_kind == Some(WeightKind::Sampling);
    let observation_count =
        if has_sampling_weights { data.sample.population_size() as f64 } else { fit.training_loss.weight };
    let residual_freedom = observation_count - covariance.rank() as f64;
    if residual_freedom <= 0.0 {
        return Ok(None);
    }
    let is_clustered = data.dependence != Dependence::Independent || assumptions.has_copies;
    let has_unequal_weights = has_sampling_weights && weights.iter().any(|&weight| weight != weights[0]);
    let influence_model = build_influence_model(&covariance, &combinations, &origin, output_count);
    let (influences, residuals) = sum_influences(data, fit, &influence_model, is_clustered, has_sampling_weights)?;

    let weight_scale = fit.training_loss.weight / observation_count;
    let small_sample_factor = observation_count / residual_freedom;
    let dispersion = match objective.has_estimated_dispersion() {
        true if objective.is_least_squares() => 2.0 * fit.training_loss.loss / residual_freedom,
        true => weight_scale * small_sample_factor * residuals.pearson / residuals.weight,
        false => weight_scale,
    };
    let is_misspecified = objective != data.objective
        || has_unequal_weights
        || rejects_variance_function(objective, &influences, &residuals);
    let fraction = data.sampled_fraction();
    let (covariance_type, degrees_of_freedom) = match () {
        () if is_clustered => (CovarianceType::ClusterRobust, residuals.cluster_count - 1.0),
        () if is_misspecified => (CovarianceType::Sandwich, residual_freedom),
        () if objective.has_estimated_dispersion() => (CovarianceType::ModelBased, residual_freedom),
        () => (CovarianceType::ModelBased, f64::INFINITY),
    };
    let get_error = |(unit_error, sums): (&Option<f64>, &InfluenceSums)| {
        let variance = match covariance_type {
            CovarianceType::ModelBased => (*unit_error)?.powi(2) * dispersion,
            CovarianceType::Sandwich => small_sample_factor * sums.rows / fraction,
            CovarianceType::ClusterRobust => {
                // A sample of rows holds the fraction squared of the pairs within a cluster.
                let total = sums.rows / fraction + (sums.clusters - sums.rows) / (fraction * fraction);
                total * residuals.cluster_count / degrees_of_freedom * (observation_count - 1.0) / residual_freedom
            }
        };
        unit_error.map(|_| variance.sqrt())
    };
    Ok(Some(StandardErrors {
        values: unit_errors.iter().zip(&influences).map(get_error).collect(),
        degrees_of_freedom,
        covariance_type,
    }))
}

/// Each reported coefficient as a linear combination of the Hessian's terms, whose features are shifted by `origin`.
/// With several outputs, it is the difference from the mean over the outputs.
fn list_combinations(output_count: usize, zero_point: &[f64], origin: &[f64]) -> Vec<Vec<(usize, f64)>> {
    let term_count = 1 + zero_point.len();
    let combine = |index: usize| {
        let term = index % term_count;
        let mut within_output = vec![(term, 1.0)];
        if term == 0 {
            within_output
                .extend((1..).zip(zero_point.iter().zip(origin)).map(|(term, (zero, origin))| (term, zero - origin)));
        }
        let mean_weight = if output_count > 1 { (output_count as f64).recip() } else { 0.0 };
        let get_weight = |output: usize| f64::from(output == index / term_count) - mean_weight;
        let for_output = |output| {
            within_output.iter().map(move |&(term, value)| (output * term_count + term, get_weight(output) * value))
        };
        (0..output_count).flat_map(for_output).collect()
    };
    (0..output_count * term_count).map(combine).collect()
}

/// A linear model with an output for each coefficient and model output: a row's influence per unit of its gradient.
fn build_influence_model(
    covariance: &Covariance,
    combinations: &[Vec<(usize, f64)>],
    origin: &[f64],
    output_count: usize,
) -> Linear {
    let mut model = Linear { coefficients: Vec::new(), intercepts: Vec::new() };
    let solutions = covariance.multiply_combinations(combinations);
    for index in 0..combinations.len() {
        for terms in solutions.col_as_slice(index).chunks_exact(solutions.nrows() / output_count) {
            model.intercepts.push(terms[0] - dot(origin, &terms[1..=origin.len()]));
            model.coefficients.extend_from_slice(&terms[1..]);
        }
    }
    model
}

fn sum_influences(
    data: &FitData<'_>,
    fit: &LinearFit,
    influence_model: &Linear,
    is_clustered: bool,
    has_sampling_weights: bool,
) -> Result<(Vec<InfluenceSums>, ResidualSums)> {
    let objective = fit.objective;
    let output_count = objective.output_count();
    let keys = compute_cluster_keys(&data.sample.metadata, data.dependence);
    let mut order: Vec<usize> = (0..keys.len()).collect();
    order.sort_by_key(|&row| keys[row]);
    let Sample { frame, metadata, .. } = data.sample.gather(&order);
    let mut influences = vec![InfluenceSums::default(); influence_model.output_count() / output_count];
    let mut residuals = ResidualSums::default();
    fit.encoding.for_each_block(&frame, |x, start| {
        let mut predictions = add_offsets(fit.linear.predict(x)?, metadata.offsets.get(start..).unwrap_or_default());
        objective.apply_inverse_link(&mut predictions);
        let unit_influences = influence_model.predict(x)?;
        let rows =
            predictions.chunks_exact(output_count).zip(unit_influences.chunks_exact(influence_model.output_count()));
        for (row, (prediction, unit_influences)) in (start..).zip(rows) {
            let target = metadata.targets[row].max(fit.get_min_target());
            let weight = metadata.weights[row];
            let variance = objective.compute_variance(prediction[0]).max(f64::MIN_POSITIVE);
            let scores: Vec<f64> = match objective.link {
                Link::Softmax => prediction
                    .iter()
                    .enumerate()
                    .map(|(class, mean)| f64::from(target == class as f64) - mean)
                    .collect(),
                link if let Some(quantile) = objective.quantile() => {
                    vec![
                        (quantile - f64::from(target < prediction[0]))
                            * if link == Link::Log { prediction[0] } else { 1.0 },
                    ]
                }
                Link::Log => vec![(target - prediction[0]) * prediction[0] / variance],
                Link::Identity | Link::Logit => vec![target - prediction[0]],
            };
            let pearson = (target - prediction[0]).powi(2) / variance;
            let hessian = objective.compute_hessian(prediction[0], prediction[0]);
            // A count is that many independent observations, where a sampling weight scales one.
            let multiplicity = if has_sampling_weights { 1.0 } else { weight };
            let ends_cluster = !is_clustered || order.get(row + 1).is_none_or(|&next| keys[next] != keys[order[row]]);
            residuals.weight += multiplicity;
            residuals.pearson += multiplicity * pearson;
            residuals.squared_pearson += multiplicity * pearson * pearson;
            residuals.poisson_variance += multiplicity * (2.0 + variance.recip());
            residuals.cluster_count += f64::from(ends_cluster);
            for (sums, unit_influence) in influences.iter_mut().zip(unit_influences.chunks_exact(output_count)) {
                let influence =
                    weight * unit_influence.iter().zip(&scores).map(|(unit, score)| unit * score).sum::<f64>();
                let leverage = hessian * unit_influence[0].powi(2);
                sums.rows += influence * influence / multiplicity;
                sums.current_cluster += influence;
                if ends_cluster {
                    sums.clusters += std::mem::take(&mut sums.current_cluster).powi(2);
                }
                sums.leverage += multiplicity * leverage;
                sums.squared_leverage += multiplicity * leverage * leverage;
                sums.leverage_residual += multiplicity * leverage * pearson;
            }
        }
        Ok(())
    })?;
    Ok((influences, residuals))
}

/// Tests a regression for overdispersion, and for heteroscedasticity along any coefficient's leverage (Koenker 1981).
fn rejects_variance_function(objective: Objective, influences: &[InfluenceSums], residuals: &ResidualSums) -> bool {
    if objective.class_count().is_some() {
        return false;
    }
    let count = residuals.weight;
    let mean_pearson = residuals.pearson / count;
    let is_overdispersed = !objective.has_estimated_dispersion()
        && mean_pearson > MIN_VARIANCE_RATIO
        && residuals.pearson - count > CRITICAL_Z * residuals.poisson_variance.sqrt();
    let pearson_variance = residuals.squared_pearson / count - mean_pearson * mean_pearson;
    let is_heteroscedastic = |sums: &InfluenceSums| {
        let expected = mean_pearson * sums.leverage;
        let null_variance = pearson_variance * (sums.squared_leverage - sums.leverage * sums.leverage / count);
        let ratio = sums.leverage_residual / expected;
        (sums.leverage_residual - expected).abs() > CRITICAL_Z * null_variance.sqrt()
            && ratio.max(ratio.recip()) > MIN_VARIANCE_RATIO
    };
    is_overdispersed || influences.iter().any(is_heteroscedastic)
}
