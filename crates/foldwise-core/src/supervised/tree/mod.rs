//! Gradient-boosted trees with histogram splits.
//!
//! [`GradientBoosting::fit`] covers one fit to a matrix:
//!
//! ```
//! use foldwise_core::rows::{Matrix, Memory};
//! use foldwise_core::supervised::tree::GradientBoosting;
//!
//! let x: Vec<f64> = (0..100).map(f64::from).collect();
//! let y: Vec<f64> = x.iter().map(|&value| if value < 50.0 { 1.0 } else { 3.0 }).collect();
//! let model = GradientBoosting::default().fit(&Memory::new(Matrix::row_major(&x, 100, 1)).with_targets(&y)?)?;
//! assert!((model.predict(Matrix::row_major(&[70.0], 1, 1))?[0] - 3.0).abs() < 1e-3);
//! # Ok::<(), foldwise_core::Error>(())
//! ```
//!
//! A [`Booster`] trains in steps, with validation rows, on [`BinnedRows`] that many fits can share or in passes over
//! any [`Rows`](crate::rows::Rows). Both use one grower and give the same trees. The result is an [`Ensemble`].

mod binned_rows;
mod binned_tree;
mod binning;
mod boosting;
mod columns;
mod ensemble;
mod grower;
mod histogram;
mod iteration;
mod leaves;
mod levels;
mod memory_backend;
mod parallel;
mod partition;
mod pass;
mod pass_backend;
mod quantization;
mod row_chunk;
mod row_predictor;
mod sampling;
mod settings;
mod shap;
mod splitting;
mod tile_predictor;

pub use binned_rows::{BinnedMatrix, BinnedRows};
pub use binning::{Binner, Binning};
pub use boosting::{Booster, GradientBoostingModel, LossHistory};
pub use ensemble::{Child, Condition, Ensemble, Tree, TreeSplit};
pub use levels::LevelSet;
#[doc(hidden)]
pub use pass::TreePass;
pub use settings::{EarlyStopping, GradientBoosting, Monotonicity, MultiOutput};
