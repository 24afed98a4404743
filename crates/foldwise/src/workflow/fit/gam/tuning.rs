//! Tunes a GAM's smoothing parameters by marginal likelihood, and cross-validates the result.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use foldwise_core::rows::{Block, Memory, OwnedBlock, Split};
use foldwise_core::supervised::Linear;
use foldwise_core::supervised::glm::{HessianBlocks, MarginalLikelihoodTuner, Problem};
use rayon::prelude::*;

use super::final_fit::fit_to_table;
use super::monotone::constrain_solutions;
use super::parametric::TargetScales;
use super::path::{PathFitter, PathPoint, rescale_strength};
use super::quantile::adapt_bandwidth;
use super::solver::{GamSolver, SEARCH_LIMITS};
use super::{GamCoefficients, GamSpec};
use crate::Result;
use crate::features::clamp_targets;
use crate::model::{ComponentSum, convert_linear_model};
use crate::workflow::fit::options::PenaltyName;
use crate::workflow::fit::validation::{
    BuiltCapacity, CandidateScore, CvPlan, CvResult, CvScores, FittedModel, ModelSpec, PathSummary, TrainingData,
    TunedModel, get_min_target,
};
use crate::workflow::scoring::Dependence;

/// The number of Fisher-scoring updates per Hessian.
const UPDATES_PER_ROUND: usize = 3;
const BANDWIDTH_PILOT_COUNT: usize = 2;
const STRENGTHS_PER_BATCH: usize = 4;
const FIRST_TUNED_STRENGTH_COUNT: usize = 3;
/// Wider models are revalidated one plan at a time, since each fit holds several dense matrices.
const MAX_CONCURRENT_FEATURES: usize = 300;

/// A spec with a warm start, as a stage proposes it.
#[derive(Clone)]
pub struct GamCandidate {
    pub spec: GamSpec,
    pub coefficients: GamCoefficients,
    /// Terms grow and shrink between rounds.
    pub tuning_round_count: usize,
}

/// What one round of tuning leaves for the fits that follow.
struct TuningRound {
    design: OwnedBlock,
    hessian: HessianBlocks,
    effective_scale_count: f64,
}

/// A GAM with fixed smoothing parameters and strength.
pub struct TunedGam {
    pub spec: GamSpec,
    /// The fit to all training rows.
    pub coefficients: GamCoefficients,
    pub(super) strength: f64,
    pub(super) parameter_count: f64,
    pub(super) path: Vec<PathSummary>,
    /// The number of rows that `strength` was selected on.
    row_count: usize,
    hessian: Mutex<Option<Arc<HessianBlocks>>>,
}

/// The most features that smooth terms may have on the rows of `data`.
pub(super) fn get_smooth_feature_limit(data: &TrainingData<'_>) -> usize {
    let budget = data.config.budget;
    (budget.max_design_cells / data.row_count()).min(budget.max_smooth_features)
}

pub(super) fn encode_training_rows(spec: &GamSpec, data: &TrainingData<'_>) -> OwnedBlock {
    let mut design = spec.build_encoding(data.variables()).encode_rows(&data.sample.frame, &data.sample.metadata);
    clamp_targets(&mut design.targets, get_min_target(spec.objective));
    design
}

/// Scores every fit of `point` on all rows of `design`, by the loss that compares candidates.
fn score_point(
    spec: &GamSpec,
    data: &TrainingData<'_>,
    design: Block<'_>,
    plan: &CvPlan,
    point: &PathPoint,
) -> Result<CvScores> {
    let mut solutions = Cow::from(&point.solutions);
    if data.all_rows.has_constraints() {
        let rows = Memory::from(design.slice(0..plan.training_row_limit));
        constrain_solutions(spec, data, &rows, &plan.splits, point.strength, solutions.to_mut())?;
    }
    let predict_splits = |splits: std::ops::Range<usize>| {
        let fits = &solutions[splits];
        let stacked = Linear {
            coefficients: fits.iter().flat_map(|fit| fit.linear.coefficients.iter().copied()).collect(),
            intercepts: fits.iter().flat_map(|fit| fit.linear.intercepts.iter().copied()).collect(),
        };
        let mut raw_predictions = stacked.predict(design.x)?;
        for (row, offset) in raw_predictions.chunks_exact_mut(stacked.output_count()).zip(design.offsets) {
            row.iter_mut().for_each(|raw_prediction| *raw_prediction += offset);
        }
        Ok(raw_predictions)
    };
    plan.score_predictions(spec.describe(data.objective()).objective, &data.sample.metadata, predict_splits)
}

impl GamCandidate {
    /// Starts from the constant model.
    pub fn new(spec: GamSpec, data: &TrainingData<'_>) -> Self {
        Self { coefficients: GamCoefficients::from_constant(spec.objective, data), spec, tuning_round_count: 2 }
    }

    fn run_tuning_round(&mut self, data: &TrainingData<'_>) -> Result<TuningRound> {
        let Self { spec, coefficients, .. } = self;
        spec.resize_smooth_terms(data.row_count(), get_smooth_feature_limit(data), &data.config.smoothing);
        spec.deactivate_weak_levels(coefficients, data.row_count(), &data.config.smoothing);
        let design = encode_training_rows(spec, data);
        if spec.objective.quantile().is_some() {
            let raw_predictions = data.add_offsets(coefficients.to_linear(spec).predict(design.block().x)?);
            adapt_bandwidth(spec, coefficients, data, &raw_predictions);
        }
        let mut priors = spec.get_priors();
        let tuner = MarginalLikelihoodTuner { objective: spec.objective, update_count: UPDATES_PER_ROUND };
        let warm_start = coefficients.to_linear(spec);
        let result =
            tuner.tune(&design.as_memory(), data.plan.training_folds(), &mut priors, warm_start, spec.dispersion)?;
        spec.set_prior_scales(&priors);
        coefficients.update(spec, &result.linear);
        let intercept_hessian = result.hessian.matrices.iter().map(|matrix| matrix[(0, 0)]).fold(0.0, f64::max);
        spec.dispersion = result.dispersion;
        spec.information = intercept_hessian / result.hessian.total_weight / result.dispersion;
        Ok(TuningRound { design, hessian: result.hessian, effective_scale_count: result.effective_scale_count })
    }

    /// Runs one round of tuning, and returns the training rows' raw predictions.
    pub fn tune_and_predict(&mut self, data: &TrainingData<'_>) -> Result<Vec<f64>> {
        let design = self.run_tuning_round(data)?.design;
        Ok(data.add_offsets(self.coefficients.to_linear(&self.spec).predict(design.block().x)?))
    }

    /// Adapts the bandwidth of a quantile model that has no tuning rounds, to pilot fits under a weak ridge penalty.
    fn fit_bandwidth(&mut self, data: &TrainingData<'_>, design: &OwnedBlock) -> Result<()> {
        let rows = design.as_memory();
        let split = Split { train: data.plan.training_folds().to_vec(), held_out: Vec::new() };
        let feature_count = design.block().x.feature_count() as f64;
        let strength =
            TargetScales::estimate(self.spec.objective, data).hessian * feature_count / data.row_count() as f64;
        for _ in 0..BANDWIDTH_PILOT_COUNT {
            let problem =
                Problem { split: split.clone(), strength, warm_start: Some(self.coefficients.to_linear(&self.spec)) };
            let solver = GamSolver::new(&rows, 0, &self.spec, PenaltyName::Ridge, None)?;
            let linear = solver.solve(&[problem], SEARCH_LIMITS)?.remove(0).linear;
            self.coefficients.update(&self.spec, &linear);
            let raw_predictions = data.add_offsets(linear.predict(design.block().x)?);
            adapt_bandwidth(&mut self.spec, &mut self.coefficients, data, &raw_predictions);
        }
        Ok(())
    }

    /// Tunes the model and returns its fit to the training rows, with no cross-validation.
    pub fn tune_components(mut self, data: &TrainingData<'_>) -> Result<ComponentSum> {
        for _ in 0..if self.spec.terms().is_empty() { 0 } else { self.tuning_round_count } {
            self.run_tuning_round(data)?;
        }
        Ok(convert_linear_model(&self.spec.build_encoding(data.variables()), &self.coefficients.to_linear(&self.spec)))
    }

    /// The penalty strengths to cross-validate, descending.
    fn list_strengths(&self, data: &TrainingData<'_>) -> Vec<f64> {
        let scales = TargetScales::estimate(self.spec.objective, data);
        let make_grid = |max: f64, points_per_decade: f64, count: u8| {
            (0..count).map(|step| max * 10f64.powf(-f64::from(step) / points_per_decade)).collect()
        };
        let tuned_strength = (data.row_count() as f64).recip();
        let is_classification = data.objective().class_count().is_some();
        match data.config.penalty {
            PenaltyName::None => vec![0.0],
            PenaltyName::Ridge if !self.spec.has_tuned_terms => {
                make_grid(1000.0 * if is_classification { 0.1 } else { scales.hessian }, 2.0, 21)
            }
            // The marginal likelihood overrates dependent rows. It has seen every fold, so it is only strengthened.
            PenaltyName::Ridge if data.all_rows.dependence != Dependence::Independent => {
                make_grid(1000.0 * tuned_strength, 2.0, 7)
            }
            PenaltyName::Ridge if is_classification => vec![tuned_strength],
            PenaltyName::Ridge => vec![tuned_strength * data.config.smoothing.regression_penalty_factor],
            penalty @ (PenaltyName::Lasso | PenaltyName::ElasticNet) => {
                make_grid(scales.gradient_deviation / penalty.l1_ratio(), 6.0, 31)
            }
        }
    }
}

impl ModelSpec for GamCandidate {
    fn cross_validate(mut self: Box<Self>, data: &TrainingData<'_>) -> Result<CvResult> {
        let (design, hessian, effective_scale_count) = if self.spec.has_tuned_terms {
            // A bandwidth lags one round behind the terms.
            let extra_round_count = usize::from(self.spec.objective.quantile().is_some());
            for _ in 1..self.tuning_round_count.min(data.config.budget.max_tuning_rounds) + extra_round_count {
                self.run_tuning_round(data)?;
            }
            let round = self.run_tuning_round(data)?;
            (round.design, Some(round.hessian), round.effective_scale_count)
        } else {
            let design = encode_training_rows(&self.spec, data);
            if self.spec.objective.quantile().is_some() {
                self.fit_bandwidth(data, &design)?;
            }
            (design, None, 0.0)
        };
        let strengths = self.list_strengths(data);
        let Self { spec, mut coefficients, .. } = *self;
        let penalty = data.config.penalty;
        let rows = design.as_memory();
        let ridge_hessian = hessian.as_ref().filter(|_| penalty == PenaltyName::Ridge);
        let solver = GamSolver::new(&rows, Split::count_folds(&data.plan.splits), &spec, penalty, ridge_hessian)?;
        let fitter = PathFitter { rows: &rows, solver: &solver, spec: &spec, plan: &data.plan, penalty };
        let warm_start = coefficients.to_linear(&spec);
        let select_among = |strengths: &[f64]| {
            let points = fitter.fit_regularization_path(strengths, STRENGTHS_PER_BATCH, Some(&warm_start))?;
            fitter.select_point(points, data.criterion)
        };
        // Tuned priors seldom need much strengthening, so the stronger penalties wait until a weak one loses.
        let skipped_count =
            if ridge_hessian.is_some() { strengths.len().saturating_sub(FIRST_TUNED_STRENGTH_COUNT) } else { 0 };
        let mut path = select_among(&strengths[skipped_count..])?;
        if skipped_count > 0 && path.selected_index == 0 {
            path = select_among(&strengths)?;
        }
        let point = path.selected();
        let reusable_hessian = ridge_hessian.filter(|_| !data.criterion.needs_parameter_count());
        let parameter_count = fitter.compute_edf(point, reusable_hessian)?;
        coefficients.update(&spec, &point.full_fit().linear);
        let scores = score_point(&spec, data, design.block(), &data.plan, point)?;

        let description = spec.describe(data.objective());
        let shares_log_link =
            description.objective.link != data.objective().link && data.config.defers_to_ensemble(data.row_count());
        let link_gain = if shares_log_link { data.config.acceptance.min_shared_log_link_gain } else { 0.0 };
        let score = CandidateScore {
            validation_loss: scores.validation_loss,
            fold_losses: scores.fold_losses,
            full_fit_loss: scores.full_fit_loss,
            parameter_count,
            // Each tuned scale gains half a nat on average, like any fitted parameter.
            selection_bias: spec.terms().iter().map(|term| term.selection_bias).sum::<f64>()
                + 0.5 * effective_scale_count,
            required_gain: link_gain
                + match description.capacity {
                    BuiltCapacity::Linear
                    | BuiltCapacity::Polynomial(_)
                    | BuiltCapacity::Splines
                    | BuiltCapacity::Pairs => 0.0,
                    BuiltCapacity::Single(_) | BuiltCapacity::Blend => data.config.ensemble.min_blend_gain,
                    BuiltCapacity::Kernel => data.config.acceptance.min_kernel_gain,
                    BuiltCapacity::LabelSpreading | BuiltCapacity::SparseCodes => {
                        data.config.acceptance.min_unlabelled_gain
                    }
                },
        };
        drop(solver);
        let model = TunedGam {
            spec,
            coefficients,
            strength: point.strength,
            parameter_count,
            path: path.summarise(),
            row_count: data.row_count(),
            hessian: Mutex::new(hessian.map(Arc::new)),
        };
        Ok(CvResult {
            model: Arc::new(model),
            description,
            score,
            training_loss: scores.training_loss,
            out_of_fold: scores.out_of_fold.into(),
            validated_folds: data.plan.cv_splits().iter().flat_map(|split| split.held_out.clone()).collect(),
            is_selectable: true,
        })
    }
}

impl TunedGam {
    /// A candidate that starts from this fit.
    pub fn to_candidate(&self, tuning_round_count: usize) -> GamCandidate {
        GamCandidate { spec: self.spec.clone(), coefficients: self.coefficients.clone(), tuning_round_count }
    }

    /// For each of `variable_count` variables, the summed standard deviations of the terms that read it.
    pub fn estimate_importances(&self, variable_count: usize) -> Vec<f64> {
        let mut importances = vec![0.0; variable_count];
        for term in self.spec.terms() {
            for &variable in &term.variables {
                importances[variable] += self.coefficients.estimate_deviation(term);
            }
        }
        importances
    }
}

impl TunedModel for TunedGam {
    fn revalidate(&self, data: &TrainingData<'_>, plans: &[CvPlan]) -> Result<Vec<CvScores>> {
        let design = encode_training_rows(&self.spec, data);
        let hessian = self.hessian.lock().ok().and_then(|hessian| hessian.clone());
        let warm_start = self.coefficients.to_linear(&self.spec);
        let penalty = data.config.penalty;
        let revalidate_plan = |plan: &CvPlan| {
            let block = Block { folds: &plan.folds, ..design.block() };
            let rows = Memory::from(block.slice(0..plan.training_row_limit));
            let solver =
                GamSolver::new(&rows, Split::count_folds(&plan.splits), &self.spec, penalty, hessian.as_deref())?;
            let fitter = PathFitter { rows: &rows, solver: &solver, spec: &self.spec, plan, penalty };
            let strength =
                rescale_strength(self.strength, plan.training_row_limit as f64 / self.row_count as f64, penalty);
            score_point(
                &self.spec,
                data,
                block,
                plan,
                &fitter.fit_regularization_path(&[strength], 1, Some(&warm_start))?[0],
            )
        };
        let plans_per_task = if warm_start.feature_count() > MAX_CONCURRENT_FEATURES { plans.len() } else { 1 };
        plans.par_iter().with_min_len(plans_per_task.max(1)).map(revalidate_plan).collect()
    }

    fn fit_components(&self, data: &TrainingData<'_>, splits: &[Split]) -> Result<Vec<FittedModel>> {
        fit_to_table(self, data, splits)
    }

    fn release_cache(&self) {
        if let Ok(mut hessian) = self.hessian.lock() {
            *hessian = None;
        }
    }
}
