//! The source's own cells, which outputs copy instead of rebuilding them from parsed values.

use std::fmt;
use std::ops::ControlFlow;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::read::column::Parser;
use crate::Result;

/// Receives batches in order, until it breaks.
pub(super) type BatchVisitor<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<ControlFlow<()>>;

/// Reads a table's rows again, without parsing them.
pub(super) trait OriginalRows: Send + Sync {
    /// Visits batches of the source's fields at `field_indices`. Text sources give strings, and null for an empty cell.
    fn visit_batches(&self, field_indices: &[usize], visit: BatchVisitor<'_>) -> Result<()>;
}

/// The fields of a source.
pub(super) struct Layout {
    pub schema: SchemaRef,
    /// The field from which each column header comes. Nested fields have no header.
    pub field_by_header: Vec<usize>,
    /// Whether the source is CSV or a sheet, whose fields have no types.
    pub is_text: bool,
}

pub(super) struct Original {
    pub rows: Box<dyn OriginalRows>,
    pub layout: Layout,
    /// The index and unique name of each field, except those with no name and no cells.
    pub named_fields: Vec<(usize, String)>,
    /// One for each of the table's columns.
    pub columns: Vec<OriginalColumn>,
}

/// How one of the table's columns was parsed from its field.
pub(super) struct OriginalColumn {
    pub field_index: usize,
    pub parser: Parser,
    /// The number of cells that were read as missing but have content, such as `<0.5`. They are never overwritten.
    pub protected_count: usize,
    pub content: TextContent,
}

/// The narrowest type that represents every cell of a text column.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TextContent {
    Integers,
    Floats,
    Timestamps,
    Text,
}

impl fmt::Debug for Original {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Original").field("schema", &self.layout.schema).finish_non_exhaustive()
    }
}
