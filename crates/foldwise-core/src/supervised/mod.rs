//! Learners that predict a target.

mod columns;
pub mod glm;
mod inference;
mod lasso;
mod least_squares;
mod linear;
pub mod network;
mod procrustes;
mod quantile;
mod spreading;
pub mod tree;

pub use inference::{Fitting, Inference, Term};
pub use lasso::{ElasticNet, ElasticNetModel, LassoRows, PathPoint, elastic_net_path};
pub(crate) use least_squares::solve_pooled_ridge;
pub use least_squares::{LeastSquares, LeastSquaresModel, RidgeFits, RidgePath, fit_ridge_from_moments};
#[doc(hidden)]
pub use least_squares::{LeftOutErrors, NormalProducts, Residuals};
pub use linear::Linear;
pub use procrustes::{PairedRows, Procrustes, ProcrustesModel};
pub use quantile::QuantileRegression;
pub use spreading::{LabelSpreading, PartiallyLabelledRows, Similarity, SpreadLabels};
