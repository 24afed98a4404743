//! Reads a sheet of an xlsx workbook by converting it to CSV, so that headers, footers and types follow the same rules.

use std::io::{BufReader, Read};

use calamine::{Reader, SheetType, SheetVisible, Xlsx};
use foldwise_core::pool;

use super::input::Input;
use super::sheet::{SheetText, convert_sheet};
use crate::table::names::suggest;
use crate::table::{MAX_WORKBOOK_BYTES, ReadOptions, Table, text};
use crate::wording::list;
use crate::{Error, Result};

pub fn read(input: &Input, options: &ReadOptions) -> Result<Table> {
    // Real workbooks unpack to about ten times their size, and crafted ones to a thousand times.
    let max_bytes = input.length.saturating_mul(200).clamp(64 << 20, MAX_WORKBOOK_BYTES);
    let has_merged_cells = scan_archive(input, max_bytes)?;
    let mut workbook = Xlsx::new(BufReader::new(input.reader())).map_err(|cause| damaged(input, cause))?;
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let (visible, hidden): (Vec<_>, _) = sheets.cloned().partition(|sheet| sheet.visible == SheetVisible::Visible);
    let names: Vec<_> = visible.iter().chain(&hidden).map(|sheet| sheet.name.as_str()).collect();
    let visible_names = &names[..visible.len()];
    let candidates = match &options.sheet {
        Some(requested) => {
            vec![find_sheet(requested, &names, visible_names).map_err(|cause| Error::file(&input.name, cause))?]
        }
        None => visible_names.to_vec(),
    };
    // A cover sheet of notes has a single column, so a later sheet with a table is preferred to it.
    let mut chosen: Option<(&str, SheetText)> = None;
    for name in candidates {
        let merged_ranges = if has_merged_cells { workbook.merge_cells_by_sheet_name(name) } else { Ok(Vec::new()) };
        let merged_ranges = merged_ranges.map_err(|cause| damaged(input, cause))?;
        let sheet = convert_sheet(&mut workbook, input, name, merged_ranges, max_bytes)?;
        let is_table = sheet.wide_row_count >= 2;
        if is_table || chosen.as_ref().is_none_or(|(_, earlier)| earlier.text.length == 0) {
            chosen = Some((name, sheet));
        }
        if is_table {
            break;
        }
    }
    let (name, mut sheet) = chosen.ok_or_else(|| Error::file(&input.name, "the workbook has no sheet of cells"))?;
    let mut table = text::read_sheet(&sheet.text, std::mem::take(&mut sheet.sheet), options)?;
    let [first_row, last_row] = [0, table.rows().saturating_sub(1)].map(|row| table.places.get_line(row) as u32 - 1);
    table.notes.extend(sheet.describe_cells(first_row..=last_row));
    if options.sheet.is_none() && visible.len() > 1 {
        let others: Vec<_> = visible_names.iter().filter(|&&other| other != name).collect();
        table.notes.insert(0, format!("Read sheet {name:?}. --sheet chooses another: {}.", list(&others)));
    }
    Ok(table)
}

pub(super) fn damaged(input: &Input, cause: impl std::fmt::Display) -> Error {
    Error::file(&input.name, format!("this cannot be read as an xlsx workbook: {cause}"))
}

pub(super) fn too_large(input: &Input, max_bytes: u64) -> Error {
    let message =
        format!("the workbook unpacks to more than the limit of {} MB. Save the sheet as CSV.", max_bytes >> 20);
    Error::file(&input.name, message)
}

/// Checks the unpacked size by unpacking, since the sizes that an archive declares may be false. Returns whether any
/// part mentions merged cells, which cost a second parse of a sheet.
fn scan_archive(input: &Input, max_bytes: u64) -> Result<bool> {
    const TAG: &[u8] = b"mergeCell";
    let mut archive = zip::ZipArchive::new(BufReader::new(input.reader())).map_err(|cause| damaged(input, cause))?;
    let mut byte_count = 0;
    let mut has_tag = false;
    let mut buffer = Vec::new();
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(|cause| damaged(input, cause))?;
        let mut length = 1;
        while length > 0 {
            pool::checkpoint()?;
            // The tag may straddle two reads.
            buffer.drain(..buffer.len().saturating_sub(TAG.len()));
            length = part.by_ref().take(1 << 20).read_to_end(&mut buffer).map_err(|cause| damaged(input, cause))?;
            has_tag = has_tag || memchr::memmem::find(&buffer, TAG).is_some();
            byte_count += length as u64;
            if byte_count.max(part.size()) > max_bytes {
                return Err(too_large(input, max_bytes));
            }
        }
    }
    Ok(has_tag)
}

/// A number counts the visible sheets. A hidden sheet is found only by name.
fn find_sheet<'a>(requested: &str, names: &[&'a str], visible_names: &[&'a str]) -> Result<&'a str, String> {
    let by_number = || visible_names.get(requested.parse::<usize>().ok()?.checked_sub(1)?);
    let by_name = names.iter().find(|name| name.trim().to_lowercase() == requested.trim().to_lowercase());
    let found = by_name.or_else(by_number);
    found.copied().ok_or_else(|| format!("there is no sheet {requested:?}. {}", suggest(requested, visible_names)))
}
