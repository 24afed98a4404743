//! The one search for nearest rows, and the sparse graphs that are built on it.

mod cells;
mod graph;
mod search;
mod shortlist;
mod spectrum;

pub(crate) use graph::Graph;
pub use search::{Index, Metric, Neighbours, Thoroughness};
pub(crate) use spectrum::compute_smoothest_functions;
