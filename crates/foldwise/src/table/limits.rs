//! The sizes past which a table is refused.

/// The most columns in a table.
pub const MAX_COLUMNS: usize = 100_000;
/// The longest cell of a text file or workbook.
pub const MAX_CELL_BYTES: usize = 1 << 20;
/// The longest row of a text file or workbook.
pub const MAX_ROW_BYTES: usize = 16 << 20;
/// The largest workbook, once unpacked.
pub const MAX_WORKBOOK_BYTES: u64 = 2 << 30;

pub(super) fn check_columns(columns: usize) -> Result<(), String> {
    if columns > MAX_COLUMNS {
        return Err(format!("the table has {columns} columns, and the limit is {MAX_COLUMNS}"));
    }
    Ok(())
}
