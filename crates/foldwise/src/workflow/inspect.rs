//! `inspect`: how a table is read.

use crate::Result;
use crate::data::{Profile, Source};
use crate::model::TableSummary;
use crate::table::ReadOptions;

/// Gives each column's role and statistics.
pub fn inspect(source: Source<'_>, options: &ReadOptions) -> Result<TableSummary> {
    Ok(TableSummary::new(source, &Profile::compute(source, options)?))
}
