//! Output tables: source cells that are copied, with some replaced, followed by computed columns.

mod csv;
mod patch;
mod stream;
mod style;
mod to_arrow;
mod writer;

pub use stream::OutputTable;
#[cfg(feature = "cli")]
pub(super) use stream::find_kept_fields;
pub(crate) use stream::{Edit, OutputPlan};
pub use to_arrow::{arrow_schema, to_arrow};
pub use writer::TableWriter;

use arrow_array::ArrayRef;

use super::Chunk;

/// Consecutive rows of an output.
struct OutputRows {
    copied: Vec<ArrayRef>,
    computed: Chunk,
}
