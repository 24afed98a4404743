//! Filling cells, learning policies, and learning from unlabelled rows, through the command.

mod impute;
mod policy;
mod reduce;
mod unlabelled;

use crate::support::{Folder, cells, csv, normal, number};
