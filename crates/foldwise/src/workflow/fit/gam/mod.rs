//! A generalized additive model (GAM) with empirical-Bayes smoothing parameters.

mod eigenbasis;
mod extrapolation;
mod final_fit;
pub mod kernel;
mod monotone;
pub mod parametric;
mod path;
mod quantile;
mod screening;
mod solver;
mod spec;
mod term;
mod tuning;

pub use eigenbasis::SplineEigenbasis;
pub use screening::{ScoreTest, TermProposal, compute_null_max_gain};
pub use spec::{GamCoefficients, GamSpec};
pub use term::{Term, TermKind};
pub use tuning::{GamCandidate, TunedGam};
