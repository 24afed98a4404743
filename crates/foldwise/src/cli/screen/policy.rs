//! A policy, and what its log says of it.

use super::layout::{BOLD, CAUTION, columns, page, paragraph, section, short};
use super::table::overview;
use crate::model::{ActionSummary, PolicySummary};
use crate::report::findings::describe_policy_warning;
use crate::report::words::interval;
use crate::wording::{count, number, percent};

pub fn policy(summary: &PolicySummary) -> String {
    let PolicySummary { value, gain, support, split, .. } = summary;
    let verdict = match () {
        () if gain.low > 0.0 => "The policy earns more than the log did.",
        () if gain.high < 0.0 => "The policy earns less than the log did.",
        () => "The log does not show that the policy earns more than it did.",
    };
    let values = [
        vec![String::new(), short(&summary.reward), "95% interval".into()],
        vec!["the policy".into(), number(value.value), interval(value)],
        vec!["the log".into(), number(value.baseline), String::new()],
        vec!["gain".into(), number(gain.value), interval(gain)],
    ];
    let header = [&short(&summary.action), "in the log", "by the policy", "if always taken", "95% interval"]
        .map(String::from)
        .to_vec();
    let row = |ActionSummary { name, logged, chosen, always }: &ActionSummary| {
        vec![short(name), percent(*logged), percent(*chosen), number(always.value), interval(always)]
    };
    let propensities = summary.propensity.as_ref().map_or_else(
        || {
            "Propensities are estimated, which holds only if the table has everything that the actions were chosen by."
                .into()
        },
        |name| format!("Propensities are from {name:?}."),
    );
    let method = format!(
        "Learned from {} and judged, doubly robustly, on {}. Of those, {} took the policy's action. {propensities}",
        count(split.train, "row"),
        count(split.test, "other"),
        count(support.matched_rows, "row"),
    );
    page([
        overview(&summary.table),
        section(BOLD, "Value", columns("lrl", values).into_iter().chain([verdict.into()])),
        section(BOLD, "Actions", columns("lrrrl", std::iter::once(header).chain(summary.actions.iter().map(row)))),
        section(BOLD, "Method", paragraph(&method)),
        section(
            CAUTION,
            "Beware",
            summary.warnings.iter().flat_map(|warning| paragraph(&describe_policy_warning(warning))),
        ),
    ])
}
