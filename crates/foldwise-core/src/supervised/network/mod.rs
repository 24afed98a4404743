//! A multilayer perceptron, trained by mini-batch gradient descent in `f32`.
//!
//! [`Network`] holds the settings, [`Trainer`] runs one epoch at a time, and [`NetworkModel`] is the result:
//!
//! ```text
//! raw prediction = offset + intercept + output_scale * layers(encoders(features))
//! ```
//!
//! ```
//! use foldwise_core::loss::Loss;
//! use foldwise_core::rows::{Matrix, Memory};
//! use foldwise_core::supervised::network::{Network, Trainer};
//!
//! let features: Vec<f64> = (0..600).map(|row| f64::from(row * 37 % 600) / 100.0).collect();
//! let targets: Vec<f64> = features.iter().map(|feature| feature.sin()).collect();
//! let rows = Memory::new(Matrix::row_major(&features, 600, 1)).with_targets(&targets)?.block();
//!
//! let settings = Network::for_table(Loss::Squared.into(), 500);
//! let mut trainer = Trainer::new(&settings, rows.slice(0..500), Some(rows.slice(500..600)))?;
//! while let Some(epoch) = trainer.run_epoch()? {
//!     if epoch.validation_metric < Some(1e-4) {
//!         break;
//!     }
//! }
//! let prediction = trainer.export_model()?.predict(Matrix::row_major(&[1.5], 1, 1))?[0];
//! assert!((prediction - 1.5_f64.sin()).abs() < 0.05);
//! # Ok::<(), foldwise_core::Error>(())
//! ```

mod dataset;
mod embedding;
mod encoder;
mod explain;
mod features;
mod gradient;
mod initialize;
mod layout;
mod model;
mod optimizer;
mod predict;
mod propagation;
mod settings;
mod statistics;
mod trainer;
mod validation;

pub use encoder::{FeatureEncoder, LevelEncoder, MissingValuePolicy, NumericEncoder};
pub use model::{Activation, DenseLayer, NetworkModel, NetworkParts};
pub use settings::{CategoricalFeature, Initialization, Network, Optimizer, Schedule, ValidationMetric};
pub use trainer::{EpochReport, LossGradient, Trainer, TrainingState};

pub use crate::kernels::network::{CosineTerm, PERIODIC_OUTPUT_COUNT};
