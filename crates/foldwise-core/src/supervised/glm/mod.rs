//! Generalised linear models: one batched Newton solver serves every smooth loss, penalty and fold.
//!
//! A model's *terms* are, for each output, the intercept and then one coefficient per feature.

mod feasible_start;
mod gradient_pass;
mod hessian_blocks;
mod hessian_pass;
mod learner;
mod model;
mod newton;
mod penalty;
mod problem;
mod tuner;

#[doc(hidden)]
pub use gradient_pass::GradientPass;
pub use hessian_blocks::HessianBlocks;
#[doc(hidden)]
pub use hessian_pass::{HessianForm, HessianPass};
pub use learner::Glm;
pub use model::GlmModel;
pub use newton::NewtonSolver;
pub use penalty::QuadraticPenalty;
pub use problem::{LossSum, Problem, Solution};
pub use tuner::{MarginalLikelihoodTuner, PriorGroup, TuningResult};
