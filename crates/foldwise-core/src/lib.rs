//! The numerical engine of foldwise. It knows no file, column name or terminal.
//!
//! A learner is a settings struct whose `fit` returns an immutable model. It reads its data through
//! [`rows::Rows`], in passes that add blocks of rows into small statistics, so the same learner runs on a
//! matrix in memory, on a file or on a cluster, and gives the same bits at any thread count.
//!
//! ```
//! use foldwise_core::rows::{Matrix, Memory};
//! use foldwise_core::supervised::LeastSquares;
//!
//! let x = Matrix::row_major(&[0.0, 1.0, 2.0, 3.0], 4, 1);
//! let model = LeastSquares::default().fit(&Memory::new(x).with_targets(&[1.0, 3.0, 5.0, 7.0])?)?;
//! let predicted = model.linear().predict(Matrix::row_major(&[10.0], 1, 1))?;
//! assert!((predicted[0] - 21.0).abs() < 1e-12);
//! # Ok::<(), foldwise_core::Error>(())
//! ```

mod error;
#[doc(hidden)]
pub mod kernels;
mod learner;
pub mod linalg;
pub mod loss;
pub mod neighbours;
pub mod pool;
pub mod preprocessing;
pub mod random;
pub mod reinforcement;
pub mod rows;
pub mod stats;
mod stop;
pub mod supervised;
pub mod unsupervised;

pub use error::{Error, Result};
pub use learner::{Fit, Predict};
pub use stop::{Limits, Stop};
