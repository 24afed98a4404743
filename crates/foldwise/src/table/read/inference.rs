//! Infers a column's kind, notation, sentinels and value type from its header and evidence.

use super::evidence::Evidence;
use super::plan::Header;
use crate::table::cell::integer_date;
use crate::table::{Kind, NameHints, Notation, ValueType};

/// Without a hint in the name, this many integers must all be valid dates.
const MIN_YYYYMMDD_COUNT: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub struct Interpretation {
    pub kind: Kind,
    pub notation: Option<Notation>,
}

impl From<Kind> for Interpretation {
    fn from(kind: Kind) -> Self {
        Self { kind, notation: None }
    }
}

pub fn infer(header: &Header, evidence: &Evidence) -> Interpretation {
    let declared = header.kind.map(|kind| Interpretation { kind, notation: header.notation });
    let interpretation = declared.unwrap_or_else(|| infer_from_text(evidence));
    if interpretation != Kind::Numbers.into() || evidence.signs.count + evidence.units.count > 0 {
        interpretation
    } else if let Some(notation) = infer_date_notation(header, evidence) {
        Interpretation { kind: Kind::Dates, notation: Some(notation) }
    } else if has_large_codes(header, evidence) {
        Kind::Levels.into()
    } else {
        interpretation
    }
}

/// The interpretation of a column that `--numeric` or `--categorical` names. Times stay times under `--numeric`.
pub fn infer_forced(kind: Kind, header: &Header, evidence: &Evidence) -> Interpretation {
    match kind {
        Kind::Numbers if evidence.clock_count > evidence.number_count => infer_clock(evidence),
        Kind::Numbers => Interpretation { kind, notation: header.notation },
        _ => kind.into(),
    }
}

fn infer_clock(evidence: &Evidence) -> Interpretation {
    let notation = if evidence.has_duration { Notation::Duration } else { Notation::TimeOfDay };
    Interpretation { kind: Kind::Numbers, notation: Some(notation) }
}

fn infer_from_text(evidence: &Evidence) -> Interpretation {
    let present_count = evidence.count_present();
    let numeric_count = evidence.count_numeric();
    let is_nearly_all =
        |count: usize| count == present_count || (count >= 3 && present_count - count <= (present_count / 20).max(1));
    // One word among measurements, such as "refused", marks a missing number however often it occurs.
    let has_custom_marker = !evidence.words.has_distinct_texts()
        && numeric_count + evidence.words.count == present_count
        && evidence.marks.is_relevant()
        && 2 * numeric_count > present_count;
    let kind = if present_count == 0 {
        let placeholders = &evidence.placeholders;
        let has_words = placeholders.first.get().is_some_and(|first| first.text.contains(char::is_alphabetic));
        if has_words || placeholders.has_distinct_texts() { Kind::Levels } else { Kind::Numbers }
    } else if is_nearly_all(evidence.date_count) {
        Kind::Dates
    } else if is_nearly_all(evidence.clock_count) {
        return infer_clock(evidence);
    } else if evidence.has_zero_padded_codes() || evidence.signs.has_distinct_texts() {
        Kind::Levels
    } else if is_nearly_all(numeric_count) || has_custom_marker {
        Kind::Numbers
    } else {
        Kind::Levels
    };
    kind.into()
}

fn infer_date_notation(header: &Header, evidence: &Evidence) -> Option<Notation> {
    let values = &evidence.values;
    if values.max < 1e7 || evidence.marks.exclusive[1].exists() || evidence.marks.ambiguous.exists() {
        return None;
    }
    let hints = NameHints::new(&header.name);
    if values.is_yyyymmdd {
        let is_proved_by_values = values.count >= MIN_YYYYMMDD_COUNT && values.min < values.max;
        let is_other_quantity = hints.is_key() || hints.is_code() || hints.is_price();
        return (hints.is_timestamp() || (is_proved_by_values && !is_other_quantity)).then_some(Notation::Yyyymmdd);
    }
    let is_unix_time = hints.is_timestamp() && !hints.is_key() && !hints.is_price();
    integer_date::infer_unix_notation(values.min, values.max).filter(|_| is_unix_time && !values.has_outliers())
}

/// Whether the column contains integers that `f64` would merge, and that are codes rather than a few huge amounts.
pub fn has_large_codes(header: &Header, evidence: &Evidence) -> bool {
    let values = &evidence.values;
    // A database may export each code with a fraction of zeros.
    let has_no_fractions = !evidence.marks.is_relevant() || values.inexact_count == values.count;
    let is_integer_text = header.kind.is_none() && has_no_fractions && !evidence.has_exponent;
    let is_named_as_code = || {
        let hints = NameHints::new(&header.name);
        hints.is_key() || hints.is_code() || hints.is_class()
    };
    values.inexact_count > 0
        && (header.is_integer || is_integer_text)
        && (10 * values.inexact_count >= values.count || is_named_as_code())
}

/// Codes and class labels have no sentinels, because every value is a level.
pub fn infer_sentinels(header: &Header, evidence: &Evidence, table_sentinels: &[f64]) -> Vec<f64> {
    let mut sentinels = evidence.values.find_sentinels(table_sentinels);
    if !sentinels.is_empty() {
        let hints = NameHints::new(&header.name);
        let is_nominal = hints.is_key() || hints.is_code() || hints.is_class();
        let is_money = hints.is_price() || evidence.signs.count > 0;
        sentinels.retain(|&sentinel| !is_nominal && (sentinel < 0.0 || !is_money));
    }
    sentinels
}

/// The type in which the column's values are written back, unless the values themselves imply it.
pub fn infer_value_type(interpretation: Interpretation, header: &Header, evidence: &Evidence) -> Option<ValueType> {
    match (interpretation.kind, header.value_type) {
        _ if interpretation.notation.is_some() => None,
        (Kind::Dates, _) | (Kind::Numbers, Some(ValueType::Int64)) | (Kind::Levels, Some(ValueType::Utf8)) => None,
        (Kind::Levels, None) if evidence.values.inexact_count > 0 && has_large_codes(header, evidence) => {
            let values = &evidence.values;
            let is_plain = evidence.count_present() == evidence.number_count
                && evidence.placeholders.count == 0
                && !evidence.marks.is_relevant()
                && !evidence.leading_zero.exists();
            let fits_signed = values.min > i64::MIN as f64 && values.max < i64::MAX as f64;
            (is_plain && fits_signed).then_some(ValueType::Int64)
        }
        (_, value_type) => value_type,
    }
}
