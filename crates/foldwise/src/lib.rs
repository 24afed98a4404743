//! Classical machine learning on tables, that chooses its own capacity and tells the truth about its error.
//!
//! ```
//! use foldwise::table::{ReadOptions, Table};
//! use foldwise::workflow::{FitOptions, PredictOptions, fit};
//!
//! # let path = std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/penguins.csv"));
//! let table = Table::read(path, &ReadOptions::default())?;
//! let model = fit((&table).into(), &FitOptions::new("species"))?;
//! let predictions = model.predict(&table, &PredictOptions::default())?;
//! assert_eq!(predictions.rows(), 344);
//! # Ok::<(), foldwise::Error>(())
//! ```
//!
//! The learners themselves, for numbers that are already in memory, are in [`core`].

#[cfg(feature = "cli")]
pub mod cli;
pub mod data;
pub mod distributed;
mod error;
pub mod features;
mod invariant;
pub mod model;
pub mod privacy;
pub mod report;
pub mod table;
mod wording;
pub mod workflow;

pub use error::{Error, Result};
pub use foldwise_core as core;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
