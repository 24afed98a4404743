//! What each command does, from tables and options to a model or a table. Every interface calls these.

mod cluster;
mod denoise;
mod density;
mod digits;
mod drift;
mod evaluate;
mod extremes;
mod fit;
mod impute;
mod inspect;
mod options;
mod parts;
mod policy;
mod rank;
mod reduce;
mod reduce_methods;
mod sample;
mod scoring;
mod space;
mod steps;
mod view;

pub use crate::model::PredictOptions;
pub(crate) use cluster::ClusterTally;
pub use cluster::{ClusterOptions, cluster};
pub use denoise::{DenoiseOptions, Denoiser, denoise};
pub use density::{DensityMethod, DensityOptions, density};
pub use evaluate::{EvaluateOptions, evaluate};
pub use fit::{
    Capacity, ClassCost, FamilyName, FamilySet, FitOptions, PenaltyName, Select, SplitMode, fit, fit_and_test,
};
pub use impute::{Imputation, ImputeOptions, impute};
pub use inspect::inspect;
pub use options::Shared;
use options::command_words;
pub use policy::{PolicyOptions, policy};
pub use reduce::{ReduceMethod, ReduceOptions, reduce};
pub use sample::{SampleOptions, Sampler};
pub(crate) use scoring::HoldoutEvaluator;
pub(crate) use space::WeightedSpreads;
