//! The interface between the search and a family of models.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use foldwise_core::loss::Objective;
use foldwise_core::rows::Split;
use foldwise_core::supervised::Linear;
use foldwise_core::supervised::glm::LossSum;

use super::{CandidateScore, CvPlan, CvScores, TrainingData};
use crate::Result;
use crate::features::Encoding;
use crate::model::{BlendMember, ComponentSum, ModelFamily, TermCounts};
use crate::wording::keyword;

/// The fewest rows that a point of the learning curve trains on.
const MIN_TRAINING_ROWS: usize = 8;

/// A candidate model whose hyperparameters are still to be tuned.
pub trait ModelSpec: Send {
    /// Tunes the hyperparameters, and scores the result under `data.plan`.
    fn cross_validate(self: Box<Self>, data: &TrainingData<'_>) -> Result<CvResult>;
}

/// A candidate model with fixed hyperparameters.
pub trait TunedModel: Any + Send + Sync {
    /// Refits and scores the model on the rows of `data`, once for each of `plans`. A blend answers with its
    /// additive member.
    fn revalidate(&self, data: &TrainingData<'_>, plans: &[CvPlan]) -> Result<Vec<CvScores>>;

    /// The losses on fewer training rows, and last those of `own`, which is this model's result.
    fn compute_learning_curve(&self, data: &TrainingData<'_>, own: &CvResult) -> Result<Vec<LearningPoint>> {
        let plan = &data.plan;
        let has_enough_rows = |&row_count: &usize| {
            let count_rows = |folds: &[u16]| plan.folds[..row_count].iter().filter(|fold| folds.contains(fold)).count();
            plan.splits.iter().all(|split| count_rows(&split.train) >= MIN_TRAINING_ROWS)
        };
        let row_counts = [8, 4, 2].map(|divisor| data.row_count() / divisor).into_iter().filter(has_enough_rows);
        let plans: Vec<CvPlan> = row_counts.map(|row_count| plan.with_training_row_limit(row_count)).collect();
        let count_training_rows =
            |row_count: usize| (row_count as f64 * plan.compute_mean_training_fraction()).round() as usize;
        let to_point = |(plan, scores): (&CvPlan, CvScores)| LearningPoint {
            row_count: count_training_rows(plan.training_row_limit),
            training_loss: scores.training_loss,
            validation_loss: scores.validation_loss,
        };
        let points = plans.iter().zip(self.revalidate(data, &plans)?).map(to_point);
        Ok(points.chain([LearningPoint::from_candidate(own, count_training_rows(data.row_count()))]).collect())
    }

    /// Fits the model to the whole table's rows in the training folds of each of `splits`.
    fn fit_components(&self, data: &TrainingData<'_>, splits: &[Split]) -> Result<Vec<FittedModel>>;

    /// Frees whatever only speeds up later fits.
    fn release_cache(&self);
}

/// A model's mean losses when it is fitted to `row_count` rows.
#[derive(Clone, Copy)]
pub struct LearningPoint {
    pub row_count: usize,
    pub training_loss: f64,
    pub validation_loss: f64,
}

impl LearningPoint {
    pub fn from_candidate(candidate: &CvResult, row_count: usize) -> Self {
        Self { row_count, training_loss: candidate.training_loss, validation_loss: candidate.score.validation_loss }
    }
}

/// The capacity that a model has, which may be less than was requested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BuiltCapacity {
    Linear,
    Polynomial(usize),
    Splines,
    Pairs,
    Kernel,
    LabelSpreading,
    SparseCodes,
    /// One member of the ensemble.
    Single(ModelFamily),
    Blend,
}

impl BuiltCapacity {
    pub fn is_additive(self) -> bool {
        self <= Self::SparseCodes
    }
}

impl fmt::Display for BuiltCapacity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Polynomial(degree) => return write!(formatter, "poly:{degree}"),
            Self::Single(family) => return formatter.write_str(&keyword(family)),
            Self::Blend => "blend",
            Self::Linear => "linear",
            Self::Splines => "splines",
            Self::Pairs => "pairs",
            Self::Kernel => "kernel",
            Self::LabelSpreading => "label-spreading",
            Self::SparseCodes => "sparse-codes",
        })
    }
}

/// What summaries say of a model.
#[derive(Clone, Copy, Debug)]
pub struct ModelDescription {
    pub capacity: BuiltCapacity,
    /// The loss that compares candidates, with this model's link.
    pub objective: Objective,
    pub terms: TermCounts,
    pub has_tuned_terms: bool,
}

/// A tuned candidate and its cross-validated losses.
#[derive(Clone)]
pub struct CvResult {
    pub model: Arc<dyn TunedModel>,
    pub description: ModelDescription,
    pub score: CandidateScore,
    /// The mean loss of the cross-validation fits on their own training rows.
    pub training_loss: f64,
    /// See [`CvScores::out_of_fold`]. Outside `validated_folds`, an ensemble has the additive model's.
    pub out_of_fold: Arc<Vec<f64>>,
    /// The folds that were held out.
    pub validated_folds: Vec<u16>,
    /// False for a member of the ensemble, which can be selected only as part of the blend.
    pub is_selectable: bool,
}

impl CvResult {
    /// The training rows whose `out_of_fold` predictions come from a fit of this model that held them out.
    pub fn iter_validated_rows(&self, data: &TrainingData<'_>) -> impl Iterator<Item = usize> {
        (0..data.row_count()).filter(|&row| self.validated_folds.contains(&data.plan.folds[row]))
    }
}

/// The losses at one penalty strength.
#[derive(Clone, Copy, Debug)]
pub struct PathSummary {
    pub strength: f64,
    pub training_loss: f64,
    pub validation_loss: f64,
    pub is_selected: bool,
}

/// A model fitted to a whole table.
#[derive(Clone)]
pub struct FittedModel {
    pub sum: ComponentSum,
    pub description: ModelDescription,
    pub has_converged: bool,
    /// The strengths that were compared.
    pub penalty_path: Vec<PathSummary>,
    /// The penalised linear model behind the additive terms.
    pub linear_fit: LinearFit,
    /// `None` for an additive model.
    pub blend: Option<BlendFit>,
}

/// What a fitted blend consists of.
#[derive(Clone)]
pub struct BlendFit {
    pub members: Vec<BlendMember>,
    /// The fraction of the split's training rows that its members were fitted to.
    pub row_fraction: f64,
    /// The fraction that its trees have read, if they continued on further rows.
    pub streamed_fraction: Option<f64>,
    /// The additive model alone.
    pub additive_sum: ComponentSum,
}

/// A penalised linear model of encoded features, with what inference on its coefficients needs.
#[derive(Clone)]
pub struct LinearFit {
    pub encoding: Encoding,
    pub linear: Linear,
    /// The objective that the coefficients minimise.
    pub objective: Objective,
    /// The weight of the penalty against the mean loss.
    pub strength: f64,
    /// Each feature's relative weight in the L2 penalty.
    pub l2_weights: Vec<f64>,
    pub training_loss: LossSum,
}

impl LinearFit {
    /// The value that lower targets were raised to.
    pub fn get_min_target(&self) -> f64 {
        get_min_target(self.objective)
    }
}

/// The value that lower targets are raised to for a fit under `objective`. A log link for squared error is fitted
/// by Poisson deviance, to targets that may include a few negative ones.
pub fn get_min_target(objective: Objective) -> f64 {
    if objective.is_valid_target(-1.0) { f64::MIN } else { 0.0 }
}
