//! Works out what separates the cells.

use foldhash::HashMap;

use super::scan::{Record, Records};
use crate::table::cell::number;

/// Stands for no delimiter: UTF-8 never holds this byte.
const NONE: u8 = 0xff;

/// Reads the value of `--delimiter`.
pub fn parse(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(format!("--delimiter takes one character or \"tab\", not {text:?}")),
    }
}

/// The delimiter that a first line such as `sep=;` declares, and that line's length.
pub fn declared(head: &str) -> Option<(u8, usize)> {
    let line = &head[..head.find(['\r', '\n'])?];
    let (start, rest) = line.trim_matches('"').split_at_checked(4)?;
    let delimiter = *rest.as_bytes().first().filter(|byte| byte.is_ascii() && start.eq_ignore_ascii_case("sep="))?;
    Some((delimiter, line.len()))
}

/// The delimiter that gives the most records the same number of cells. Commas lose ties, since numbers hold them too.
pub fn find(head: &str) -> u8 {
    let present = b",|;\t".iter().copied().filter(|&delimiter| memchr::memchr(delimiter, head.as_bytes()).is_some());
    let scored = present.filter_map(|delimiter| Some((agreement(head, delimiter)?, delimiter)));
    scored.max_by_key(|&(score, _)| score).map_or(NONE, |(_, delimiter)| delimiter)
}

fn agreement(head: &str, delimiter: u8) -> Option<usize> {
    let all = Records::new(head, delimiter, false);
    let is_note = |record: &&Record| head[all.extent(record)].starts_with("# ");
    let records: Vec<_> = all.records.iter().filter(|record| !is_note(record)).collect();
    let (width, agreeing) = most_common(records.iter().map(|record| record.cells as usize).filter(|&cells| cells > 1))?;
    if records[0].cells == 1 {
        // Under a lone name, a few commas belong to the text, and one in each number is its decimal mark.
        let is_number = |record: &&Record| record.cells == 1 || number::read(head[all.extent(record)].trim()).is_some();
        let undelimited_count = records.iter().filter(|record| record.cells == 1).count();
        // A table under a title has rows of equal width, and few footnotes after them.
        let first_delimited = records.iter().position(|record| record.cells > 1)?;
        let is_scattered = agreeing == 1 || 3 * agreeing < records.len() - first_delimited;
        let is_one_column =
            (2 * undelimited_count > records.len() && width == 2) || (is_scattered && undelimited_count > 2);
        if is_one_column || (delimiter == b',' && records[1..].iter().all(is_number)) {
            return None;
        }
    }
    // The wrong delimiter leaves quotes in the middle of cells.
    let is_broken = |cell: &str| cell.starts_with('"') && !cell.trim_end().ends_with('"');
    Some(agreeing.saturating_sub(records.iter().filter(|record| all.spellings(record).any(is_broken)).count()))
}

/// The commonest value, or the largest of those, and how often it comes.
pub fn most_common(values: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = HashMap::<usize, usize>::default();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    counts.into_iter().max_by_key(|&(value, count)| (count, value))
}
