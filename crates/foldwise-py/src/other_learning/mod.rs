//! Learning from unlabelled rows, from a table's own cells, and from rewards.

pub mod commands;
pub mod impute;
pub mod neighbours;
pub mod rewards;
pub mod sources;

/// What [`crate::work::outcome`] gives.
type Outcome = (u32, Option<f64>);
