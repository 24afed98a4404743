//! Tables whose rows stay on a cluster.
//!
//! A [`Cluster`] only moves bytes. It runs a [`Packer`] on each partition once and keeps the blocks, and then runs a
//! [`Task`] on those blocks for each scan. A [`RemoteTable`] over it is a [`Source`](crate::data::Source) like any
//! other, so no learner can tell.

mod packer;
mod registry;
mod task;

pub use packer::Packer;
pub use task::Task;

pub use crate::data::remote::{Cluster, RemoteTable};
