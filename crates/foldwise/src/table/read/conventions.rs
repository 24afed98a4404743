//! Chooses between decimal point and comma, and between day first and month first.

use super::evidence::{ConventionEvidence, Evidence, Example};
use crate::table::{DateOrder, DecimalMark};

/// What the file format implies for the point in a number like `1.234`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DecimalPoint {
    /// It is decimal, unless other cells have decimal commas.
    #[default]
    Likely,
    /// Files with semicolons mostly come from locales where it separates thousands.
    Doubtful,
    /// A workbook stored the number itself.
    Certain,
}

/// A cell that cannot be interpreted, and why.
pub struct Conflict {
    pub row: usize,
    pub message: String,
}

/// One of two rival conventions.
pub trait Convention: Copy {
    /// In the order of [`ConventionEvidence::exclusive`].
    const ALTERNATIVES: [Self; 2];
}

impl Convention for DecimalMark {
    const ALTERNATIVES: [Self; 2] = [Self::Point, Self::Comma];
}

impl Convention for DateOrder {
    const ALTERNATIVES: [Self; 2] = [Self::DayFirst, Self::MonthFirst];
}

/// The convention that some of these columns prove and none contradicts.
pub fn find_unanimous<'a, C: Convention>(columns: impl Iterator<Item = &'a ConventionEvidence>) -> Option<C> {
    let is_proved = columns
        .fold([false; 2], |is_proved, column| [0, 1].map(|index| is_proved[index] || column.exclusive[index].exists()));
    (is_proved[0] != is_proved[1]).then_some(C::ALTERNATIVES[usize::from(is_proved[1])])
}

/// The column's convention, or the undecided cell with the earlier cell that it contradicts. `option` applies only to
/// an undecided column, so one that proves its own convention keeps it.
fn choose<C: Convention>(
    evidence: &ConventionEvidence,
    option: Option<C>,
    fallback: Option<C>,
) -> Result<C, (&Example, Option<&Example>)> {
    match (evidence.exclusive[0].get(), evidence.exclusive[1].get(), evidence.ambiguous.get()) {
        (Some(first), Some(second), _) => {
            option.ok_or(if first.row > second.row { (first, Some(second)) } else { (second, Some(first)) })
        }
        (None, Some(_), _) => Ok(C::ALTERNATIVES[1]),
        (None, None, Some(ambiguous)) => option.or(fallback).ok_or((ambiguous, None)),
        _ => Ok(C::ALTERNATIVES[0]),
    }
}

/// The precedence is the column's cells, `option`, the table's other columns, and then the mark in training.
pub fn choose_mark(
    evidence: &Evidence,
    point: DecimalPoint,
    option: Option<DecimalMark>,
    table_mark: Option<DecimalMark>,
    trained_mark: Option<DecimalMark>,
) -> Result<DecimalMark, Conflict> {
    // Commas before three digits separate thousands if smaller numbers have none, or if they count dollars or pounds.
    let is_grouped =
        evidence.has_integer || evidence.signs.first.get().is_some_and(|sign| ["$", "£"].contains(&&*sign.text));
    let suggests_point = point == DecimalPoint::Likely && (is_grouped || !evidence.has_ambiguous_comma);
    let fallback = table_mark.or(match trained_mark {
        // `1.234` may be in the notation of training, or a later program may have saved it with a decimal point.
        Some(DecimalMark::Comma) if suggests_point && evidence.has_ambiguous_point => None,
        Some(mark) => Some(mark),
        None => suggests_point.then_some(DecimalMark::Point),
    });
    let is_stored_number = point == DecimalPoint::Certain && !evidence.marks.exclusive[1].exists();
    let option = if is_stored_number { Some(DecimalMark::Point) } else { option };
    choose(&evidence.marks, option, fallback).map_err(|(example, earlier)| {
        let cause = match earlier {
            Some(earlier) => {
                format!("{:?} and the earlier {:?} have different decimal marks", example.text, earlier.text)
            }
            None => format!("in {:?} the mark could be decimal or could separate thousands", example.text),
        };
        let message = format!("{cause}. Add --decimal point (as in 1,234.5) or --decimal comma (as in 1.234,5).");
        Conflict { row: example.row, message }
    })
}

pub fn choose_order(
    evidence: &Evidence,
    option: Option<DateOrder>,
    fallback: Option<DateOrder>,
) -> Result<DateOrder, Conflict> {
    choose(&evidence.orders, option, fallback).map_err(|(example, earlier)| {
        let cause = match earlier {
            Some(earlier) => {
                format!("{:?} and the earlier {:?} have day and month in different orders", example.text, earlier.text)
            }
            None => format!("in {:?} either the day or the month could come first", example.text),
        };
        Conflict { row: example.row, message: format!("{cause}. Add --dates day-first or --dates month-first.") }
    })
}
