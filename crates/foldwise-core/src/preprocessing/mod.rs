//! Changes to the features that read no target.

mod polynomial;
mod rescale;
mod spread;

pub use polynomial::Polynomial;
pub use rescale::{explain_infinite, rescale};
pub use spread::{ColumnSpreads, Spread};
