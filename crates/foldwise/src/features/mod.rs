//! Variables to blocks of features.
//!
//! An [`Encoding`] maps variables to dense and sparse features. `EncodedRows` applies one to a table, as `Rows` that
//! any learner can read.

mod basis;
mod encoded;
mod encoding;
mod kernel;
mod key_index;
mod learned;
mod standardized;
mod target_statistics;
pub(crate) mod text;

pub use basis::{Axis, Basis};
pub use encoding::{Encoding, Factor, Feature, OneHot};
pub use kernel::Landmarks;
pub use key_index::KeyIndex;
pub use learned::{LearnedFeatures, LearnedMethod};
pub use target_statistics::TargetStatistics;
pub(crate) use target_statistics::hash_cross;

pub(crate) use basis::{locate_value, validate_knots};
pub(crate) use encoded::{EncodedPass, EncodedRows, clamp_targets};
pub(crate) use encoding::{BasisColumns, MAX_FEATURES, clamp_value, count_used_functions};
pub(crate) use standardized::ScaledNumber;
