//! What limits the selected model, and what could make its scores misleading.

mod curves;
mod decomposition;
pub mod findings;
mod verdict;

pub use curves::{describe_learning_curve, describe_penalty_path};
pub use verdict::diagnose_model;
