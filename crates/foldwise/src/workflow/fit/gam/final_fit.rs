//! Fits the GAM that was selected on the sample to the whole table.

use foldwise_core::Limits;
use foldwise_core::rows::Split;
use foldwise_core::supervised::LeastSquares;
use foldwise_core::supervised::glm::{HessianBlocks, Problem, Solution};

use super::TunedGam;
use super::extrapolation::limit_extrapolation;
use super::monotone::constrain_solutions;
use super::path::{PathFitter, rescale_strength};
use super::quantile::remove_smoothing;
use super::solver::{GamSolver, SEARCH_LIMITS};
use super::tuning::{encode_training_rows, get_smooth_feature_limit};
use crate::Result;
use crate::model::convert_linear_model;
use crate::workflow::fit::options::PenaltyName;
use crate::workflow::fit::validation::{FittedModel, LinearFit, TrainingData, get_min_target};

/// The number of strengths around the sample's choice that are cross-validated on all training rows.
const FULL_TABLE_STRENGTH_COUNT: usize = 10;
const OFFSET_TOLERANCE: f64 = 1e-4;

/// One fit per split. They share an encoding, and so each pass over the table.
pub fn fit_to_table(gam: &TunedGam, data: &TrainingData<'_>, splits: &[Split]) -> Result<Vec<FittedModel>> {
    let all_rows = data.all_rows;
    let penalty = data.config.penalty;
    let row_ratio = all_rows.sampled_fraction().recip();
    let is_sampled = row_ratio > 1.0;
    let has_tuned_priors = gam.spec.has_tuned_terms && penalty == PenaltyName::Ridge;

    let mut spec = gam.spec.clone();
    if !data.config.capacity.is_parametric() {
        limit_extrapolation(&mut spec, &gam.coefficients, data);
    }
    spec.activate_all_levels();
    if has_tuned_priors && is_sampled {
        spec.resize_smooth_terms(
            all_rows.sample.population_size(),
            get_smooth_feature_limit(data),
            &data.config.smoothing,
        );
    }
    let mut warm_start = gam.coefficients.to_linear(&spec);
    let compute_hessian = || {
        let design = encode_training_rows(&spec, data);
        HessianBlocks::compute(&design.as_memory(), spec.objective, &warm_start, data.plan.training_folds())
    };
    let needs_hessian = has_tuned_priors && (is_sampled || !spec.objective.is_least_squares());
    let hessian = needs_hessian.then(compute_hessian).transpose()?;
    let encoding = spec.build_encoding(data.variables());
    let rows = all_rows.encode_rows(&encoding)?.with_min_target(get_min_target(spec.objective));
    let fold_count = usize::from(all_rows.splitter.test_fold()) + 1;
    let solver = GamSolver::new(&rows, fold_count, &spec, penalty, hessian.as_ref())?;

    let mut strength = rescale_strength(gam.strength, row_ratio, penalty);
    let mut penalty_path = gam.path.clone();
    if is_sampled && gam.path.len() > 1 && !has_tuned_priors {
        let fitter = PathFitter { rows: &rows, solver: &solver, spec: &spec, plan: &data.plan, penalty };
        let strengths = list_full_table_strengths(gam, row_ratio, penalty);
        let points = fitter.fit_regularization_path(&strengths, strengths.len(), None)?;
        let path = fitter.select_point(points, data.criterion.with_row_count(all_rows.training_row_count()))?;
        strength = path.selected().strength;
        warm_start = path.selected().full_fit().linear.clone();
        penalty_path = path.summarise();
    }

    let training_weight = all_rows.sample.metadata.sum_weights_in(data.plan.training_folds());
    let make_problem = |split: &Split| Problem {
        split: split.clone(),
        strength: rescale_strength(
            strength,
            all_rows.sample.metadata.sum_weights_in(&split.train) / training_weight,
            penalty,
        ),
        warm_start: Some(warm_start.clone()),
    };
    let problems: Vec<Problem> = splits.iter().map(make_problem).collect();
    // At these tolerances a penalised fit's optimisation error is far below its sampling error.
    let sampling_error = gam.parameter_count / all_rows.sample.population_size() as f64;
    let limits = match strength {
        0.0 => Limits::default(),
        // These fits only give a blend's members their offsets.
        _ if splits.iter().all(|split| data.plan.cv_splits().contains(split)) => {
            Limits { tolerance: OFFSET_TOLERANCE, ..SEARCH_LIMITS }
        }
        _ if has_tuned_priors && is_sampled => {
            Limits { tolerance: (0.01 * sampling_error).max(SEARCH_LIMITS.tolerance), ..SEARCH_LIMITS }
        }
        _ => Limits { tolerance: 1e-8, ..Limits::default() },
    };
    let mut solutions = solver.solve(&problems, limits)?;
    if strength == 0.0 && !data.all_rows.has_constraints() {
        remove_smoothing(&spec, &rows, &problems, &mut solutions)?;
    }
    let last_strength = problems.last().map_or(strength, |problem| problem.strength);
    constrain_solutions(&spec, data, &rows, splits, last_strength, &mut solutions)?;

    let to_fitted_model = |(problem, mut solution): (&Problem, Solution)| {
        // Moments lose half the digits on ill-conditioned features, which unpenalised least squares must keep.
        let is_unrestricted = penalty == PenaltyName::None && !all_rows.has_constraints();
        if spec.objective.is_least_squares() && is_unrestricted && problem.split.held_out.is_empty() {
            solution.linear = LeastSquares::default().fit(&rows)?.linear().clone();
        }
        Ok(FittedModel {
            sum: convert_linear_model(&encoding, &solution.linear),
            description: spec.describe(data.objective()),
            has_converged: solution.stop.converged(),
            penalty_path: penalty_path.clone(),
            blend: None,
            linear_fit: LinearFit {
                encoding: encoding.clone(),
                linear: solution.linear,
                objective: spec.objective,
                strength: problem.strength,
                l2_weights: spec
                    .compute_l2_weights()
                    .iter()
                    .map(|weight| weight * (1.0 - penalty.l1_ratio()))
                    .collect(),
                training_loss: solution.train,
            },
        })
    };
    problems.iter().zip(solutions).map(to_fitted_model).collect()
}

/// A window of the sample's grid. The best L1 strength falls as rows are added, and the best L2 one only rescales.
fn list_full_table_strengths(gam: &TunedGam, row_ratio: f64, penalty: PenaltyName) -> Vec<f64> {
    let selected_index = gam.path.iter().position(|point| point.is_selected).unwrap_or(0);
    let stronger_count = if penalty.l1_ratio() == 0.0 { FULL_TABLE_STRENGTH_COUNT / 2 } else { 1 };
    let max_strength =
        rescale_strength(gam.path[selected_index.saturating_sub(stronger_count)].strength, row_ratio, penalty);
    let step_ratio = gam.path[1].strength / gam.path[0].strength;
    (0..FULL_TABLE_STRENGTH_COUNT).map(|step| max_strength * step_ratio.powi(step as i32)).collect()
}
