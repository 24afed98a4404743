//! Finds the row of column names among titles, notes and units.

use foldhash::HashSet;

use super::outline::{Body, Row, Sort};
use crate::table::ReadOptions;
use crate::table::cell::Meaning;

/// Positions among the rows.
pub struct Start {
    pub header: Option<usize>,
    pub first_data: usize,
}

pub fn find(rows: &[Row<'_>], body: &Body, is_sheet: bool, options: &ReadOptions) -> Result<Start, String> {
    let header = match options.header {
        Some(0) => None,
        Some(line) => {
            let position = rows.iter().position(|row| row.record.line as usize + 1 == line);
            return position
                .map(|header| Start { header: Some(header), first_data: header + 1 })
                .ok_or_else(|| format!("--header {line}: no row of names starts there"));
        }
        None => with_expected_names(rows, options).or_else(|| best_header(rows, body, is_sheet)),
    };
    let first_data = match header {
        Some(header) => header + 1 + usize::from(rows.len() > header + 2 && is_units(&rows[header + 1], body)),
        None => rows.iter().position(|row| body.is_wide(row) && !row.is_remark()).unwrap_or(0),
    };
    Ok(Start { header, first_data })
}

/// The first row that has most of the names that a model needs.
fn with_expected_names(rows: &[Row<'_>], options: &ReadOptions) -> Option<usize> {
    let names: HashSet<_> = options.expected.iter().map(|column| column.name.as_str()).collect();
    rows.iter()
        .position(|row| 2 * row.cells.iter().filter(|&cell| names.contains(&**cell)).count() > names.len().max(1))
}

fn best_header(rows: &[Row<'_>], body: &Body, is_sheet: bool) -> Option<usize> {
    let is_complete = |row: &Row<'_>| is_sheet || row.record.cells as usize >= body.cells;
    let names_typed_columns = |index: usize| rows[index].has_typed(body, Sort::Word) || is_series(rows, index, body);
    let is_data = |index: usize| {
        let row = &rows[index];
        // In a narrow table, a line like `Rows,60` above a gap is told from data only by the names that follow.
        let precedes_names =
            || rows[index + 1..].iter().take(4).any(|later| later.follows_gap && is_names_only(later, body));
        row.has_typed(body, Sort::Value)
            && body.is_wide(row)
            && is_complete(row)
            && !row.is_remark()
            && !names_typed_columns(index)
            && !(row.filled <= 2 && precedes_names())
    };
    let first_full =
        || rows.iter().position(|row| row.filled >= body.filled && !row.is_remark()).map(|index| index + 1);
    let above_data = (0..rows.len()).find(|&index| is_data(index)).or_else(first_full).unwrap_or(rows.len());
    let could_be_names = |&index: &usize| {
        let row = &rows[index];
        let is_text = !row.has_typed(body, Sort::Value) && !row.has_typed(body, Sort::Mark);
        body.is_wide(row)
            && (!row.is_comment() || is_complete(row))
            && (names_typed_columns(index) || (is_text && !recurs(rows, index)))
    };
    // The most distinct names win. Among equals, the first row after the last gap or remark does.
    let rank = |&index: &usize| {
        let row = &rows[index];
        let is_series = is_series(rows, index, body);
        let is_label = |sort| sort == Sort::Word || (sort != Sort::Blank && is_series);
        let names: HashSet<_> =
            row.cells.iter().zip(&row.sorts).filter(|pair| is_label(*pair.1)).map(|pair| pair.0).collect();
        let gaps = rows[..=index].iter().filter(|row| row.follows_gap).count();
        let unnamed_index = usize::from(row.sorts[0] == Sort::Blank && row.filled + 1 == row.sorts.len());
        (names.len() + unnamed_index, !row.is_remark(), gaps, std::cmp::Reverse(index))
    };
    let best = (0..above_data).filter(could_be_names).max_by_key(rank)?;
    // Names may repeat or be missing, and then the row below has more, be it units or data with a stray word.
    let is_outdone = |above: &Row<'_>| {
        !rows[best].follows_gap && !above.is_remark() && is_names_only(above, body) && !is_names_only(&rows[best], body)
    };
    Some(if best > 0 && is_outdone(&rows[best - 1]) && !is_series(rows, best, body) { best - 1 } else { best })
}

/// Whether the row has a word in every column of numbers or dates.
fn is_names_only(row: &Row<'_>, body: &Body) -> bool {
    let typed = body.is_typed.iter().filter(|&&is_typed| is_typed).count();
    typed > 0 && row.typed(body, Sort::Word).count() == typed
}

/// Whether more than half of the row's cells come again in their columns, as levels do and names do not.
fn recurs(rows: &[Row<'_>], index: usize) -> bool {
    let comes_again = |(column, cell): &(usize, &std::borrow::Cow<'_, str>)| {
        !cell.is_empty() && rows[index + 1..].iter().any(|later| later.cells.get(*column) == Some(cell))
    };
    2 * rows[index].cells.iter().enumerate().filter(comes_again).count() > rows[index].filled
}

/// Whether the row's numbers are names: years, dates, a long rising scale, or the 0, 1, 2 that pandas gives.
fn is_series(rows: &[Row<'_>], index: usize, body: &Body) -> bool {
    let looks_so = |row: &Row<'_>| {
        let mut are_times = true;
        let value = |cell| match Meaning::of(cell) {
            Meaning::Date(date) => date.day_first.or(date.month_first).map(|start| start as f64),
            Meaning::Clock(time) => Some(time.seconds),
            Meaning::Number(number) => {
                let value = number.with_point.or(number.with_comma)?;
                are_times &= cell.len() == 4 && value.fract() == 0.0 && (1700.0..2200.0).contains(&value);
                Some(value)
            }
            _ => None,
        };
        let Some(values) = row.typed(body, Sort::Value).map(value).collect::<Option<Vec<f64>>>() else { return false };
        let is_ordered = values.is_sorted_by(|one, next| one < next) || values.is_sorted_by(|one, next| one > next);
        let counts_up =
            values.len() > 1 && values.iter().zip(0..).all(|(&value, position)| value == f64::from(position));
        !values.is_empty() && (counts_up || (is_ordered && (are_times || values.len() >= 8)))
    };
    let later = &rows[index + 1..rows.len().min(index + 4)];
    looks_so(&rows[index]) && !later.is_empty() && !later.iter().any(looks_so)
}

/// Whether the row gives units or descriptions for the columns of numbers, and no numbers.
fn is_units(row: &Row<'_>, body: &Body) -> bool {
    let words = row.typed(body, Sort::Word).count();
    let is_bracketed = row.typed(body, Sort::Word).all(|cell| cell.starts_with(['(', '[']));
    let is_alone = body.filled > 1 && row.sorts.iter().filter(|&&sort| sort == Sort::Word).count() == words;
    !row.has_typed(body, Sort::Value) && (words >= 2 || (words == 1 && (is_bracketed || is_alone)))
}
