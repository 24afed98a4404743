//! The rows that a search reads, how they are split, and how candidates are compared.

mod criterion;
mod data;
mod plan;
mod spec;

pub use criterion::{CandidateScore, SelectionCriterion};
pub use data::{FitData, TableRows, TrainingData, VariableTraits};
pub use plan::{CvPlan, CvScores, pool_losses, to_reported_error, to_reported_loss};
pub use spec::{
    BlendFit, BuiltCapacity, CvResult, FittedModel, LearningPoint, LinearFit, ModelDescription, ModelSpec, PathSummary,
    TunedModel, get_min_target,
};
