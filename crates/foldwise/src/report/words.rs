//! Wording that the report and the terminal share.

use foldwise_core::loss::Link;

use super::effect_scale::EffectScale;
use crate::data::{ColumnSummary, Role};
use crate::model::{Coefficient, FitSummary, ImputeMeasure, ImputedColumn, Score};
use crate::wording::{clip, count, format_amount, format_value, grouped, number, percent};

const LONGEST_LIST: usize = 44;

/// Such as "1.2 to 3.4".
pub fn interval(score: &Score) -> String {
    format!("{} to {}", format_amount(score.low), format_amount(score.high))
}

/// What a column holds, in a few words.
pub fn contents(column: &ColumnSummary) -> String {
    let distinct =
        |noun| column.distinct.map_or_else(|| format!("very many {noun}s"), |distinct| count(distinct, noun));
    match (column.role, column.range.zip(column.mean), &column.period) {
        (Role::Categorical, ..) => {
            let names: Vec<&str> = column.commonest.iter().map(|(name, _)| name.as_str()).collect();
            let more = if column.distinct == Some(names.len()) { "" } else { ", …" };
            if names.is_empty() {
                return distinct("level");
            }
            format!("{}: {}", distinct("level"), clip(&(names.join(", ") + more), LONGEST_LIST))
        }
        (Role::Numeric, Some(((low, high), mean)), _) => {
            format!("{} to {}, mean {}", format_value(low), format_value(high), number(mean))
        }
        (Role::Date, _, Some((first, last))) => format!("{first} to {last}"),
        (Role::Text, ..) => format!("{}; only fit uses text", distinct("value")),
        (Role::Numeric | Role::Date, ..) => {
            column.mean.map_or_else(|| distinct("value"), |mean| format!("mean {}", number(mean)))
        }
        (Role::Empty, ..) => "left out".into(),
        _ => format!("{}; left out", distinct("value")),
    }
}

/// The alignments, header and rows of a table of coefficients, without the columns that would be empty. Under a log
/// link, each coefficient is also given as a relative change.
pub fn coefficients(summary: &FitSummary) -> (&'static str, Vec<String>, impl Iterator<Item = Vec<String>>) {
    let all = &summary.coefficients;
    let has_classes = all.iter().any(|coefficient| coefficient.class.is_some());
    let has_errors = all.iter().any(|coefficient| coefficient.standard_error.is_some());
    let is_shown =
        [has_classes, true, true, summary.chosen.objective.link == Link::Log, has_errors, has_errors, has_errors];
    let select = move |cells: [String; 7]| -> Vec<String> {
        cells.into_iter().zip(is_shown).filter_map(|(cell, is_shown)| is_shown.then_some(cell)).collect()
    };
    let scale = EffectScale::new(summary);
    let build_row = move |Coefficient { term, class, estimate, standard_error, interval, p_value }: &Coefficient| {
        let cells = [
            class.clone(),
            Some(term.clone()),
            Some(format_amount(*estimate)),
            (term != "(intercept)").then(|| scale.format_effect(*estimate)),
            standard_error.map(format_amount),
            interval.map(|(low, high)| format!("{} to {}", format_amount(low), format_amount(high))),
            p_value.map(|p| if p < 1e-4 { "<0.0001".into() } else { format!("{p:.4}") }),
        ];
        select(cells.map(Option::unwrap_or_default))
    };
    let header = ["class", "term", "coefficient", "change", "std. error", "95% interval", "p"].map(String::from);
    (&"llrrrrr"[usize::from(!has_classes)..], select(header), all.iter().map(build_row))
}

/// What the sizes of a fit's terms mean.
pub fn importance(summary: &FitSummary) -> String {
    let scale = EffectScale::new(summary);
    let unit = if scale.is_multiplicative() { "" } else { "a prediction, in " };
    format!("How far each term typically moves {unit}{}.", scale.describe_quantity(None))
}

/// The header over the rows of [`imputed`].
pub const IMPUTED: [&str; 6] = ["column", "cells", "measure", "error", "baseline", "filled from"];

/// How one column was filled, with its name as `name` gives it.
pub fn imputed(column: &ImputedColumn, name: fn(&str) -> String) -> Vec<String> {
    let (shown, measure, baseline): (fn(f64) -> String, _, _) = match column.measure {
        ImputeMeasure::Rmse => (number, "RMSE", "the mean"),
        ImputeMeasure::ErrorRate => (percent, "wrong", "the commonest level"),
    };
    let [error, other] = [column.error, column.baseline].map(|error| error.map_or_else(|| "unknown".into(), shown));
    let from = if column.uses_trees {
        "the other columns, by trees"
    } else if column.from_others {
        "the other columns"
    } else {
        baseline
    };
    vec![name(&column.name), grouped(column.filled), measure.into(), error, other, from.into()]
}

/// The text, or its two ends around an ellipsis: long names often differ only in how they end.
pub fn abridge(text: &str, letters: usize) -> String {
    let (all, tail) = (text.chars().count(), letters / 3);
    if all <= letters {
        return text.to_owned();
    }
    clip(text, letters - tail).chars().chain(text.chars().skip(all - tail)).collect()
}
