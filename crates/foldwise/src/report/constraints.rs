//! The sentences that describe monotone constraints.

use super::fit_text::get_loss_name;
use crate::model::FitSummary;
use crate::wording::{format_amount, format_signed_percent, list};

/// The constraints and their cost in validation loss.
pub fn describe_constraints(summary: &FitSummary) -> Option<String> {
    let constraints = summary.constraints.as_ref()?;
    let subject = match &summary.classes[..] {
        [_, second] => format!("The probability of {second:?}"),
        _ => "The prediction".into(),
    };
    let directions = [("falls", &constraints.increasing), ("rises", &constraints.decreasing)];
    let clauses: Vec<String> = (directions.into_iter().filter(|(_, columns)| !columns.is_empty()))
        .map(|(verb, columns)| format!("never {verb} with a rise in {}", list(columns)))
        .collect();
    let losses = [constraints.validation_loss, constraints.unconstrained_validation_loss];
    let (loss_name, [loss, unconstrained]) = match get_loss_name(summary.chosen.objective) {
        "mean squared error" => ("RMSE", losses.map(f64::sqrt)),
        name => (name, losses),
    };
    let change = (unconstrained > 0.0).then(|| format!(" ({})", format_signed_percent(loss / unconstrained - 1.0)));
    Some(format!(
        "{subject} {}. The validation {loss_name} is {}, against {} without constraints{}.",
        clauses.join(", and "),
        format_amount(loss),
        format_amount(unconstrained),
        change.unwrap_or_default(),
    ))
}

/// The caption of a constrained column's plot.
pub fn describe_direction(summary: &FitSummary, column: &String) -> Option<&'static str> {
    let constraints = summary.constraints.as_ref()?;
    let increasing = constraints.increasing.contains(column).then_some("The prediction is constrained never to fall.");
    increasing.or(constraints.decreasing.contains(column).then_some("The prediction is constrained never to rise."))
}
