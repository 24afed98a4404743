//! The reports of `impute` and `policy`.

use super::figure::{Bar, Bars, Figure, Grid};
use super::findings::describe_policy_warning;
use super::page::{Answer, Origin, Page, Section};
use super::words::{self, interval};
use crate::model::{ActionSummary, ImputeSummary, ImputedColumn, PolicySummary, Score};
use crate::wording::{count, list, number, percent};

const SHOWN_BARS: usize = 24;

pub fn impute(summary: &ImputeSummary) -> Page {
    let filled = &summary.imputed;
    let helped = filled.iter().filter(|column| column.from_others).count();
    let detail = format!(
        "The other columns beat the mean, or the commonest level, in {helped} of the {} with gaps.",
        count(filled.len(), "column")
    );
    let left = (!summary.left_empty.is_empty()).then(|| format!("Left empty: {}.", list(&summary.left_empty)));
    let answers = [
        Answer::new(format!("Filled {}", count(summary.filled, "cell")), detail).and(left),
        Answer::new(
            "If cells went missing by chance",
            "Errors are measured on known cells that were hidden. If cells are missing because of what they held, the true errors are larger.",
        ),
        Answer::new(
            "Treat filled cells as guesses",
            "They vary less than real ones. `foldwise fit` needs no filling: give it the table with its gaps.",
        ),
    ];
    let bar = |column: &ImputedColumn| {
        let share = column.error? / column.baseline.filter(|&baseline| baseline > 0.0)?;
        Some(Bar::new(&column.name, share, percent(share)))
    };
    let rows = filled.iter().map(|column| words::imputed(column, str::to_owned));
    let figures = [
        Figure::new("Error left", Bars::around(0.0, [1.0], filled.iter().filter_map(bar).take(SHOWN_BARS)))
            .caption("As a share of the error of filling with the mean or the commonest level. Lower is better."),
        Figure::new("Every column with gaps", Grid::new("lrlrrl", words::IMPUTED, rows)).wide(),
    ];
    let origin = Origin { command: "impute", options: &summary.options, table: &summary.table };
    Page::new("Filling the gaps".into(), origin, answers, [Section::new("How well cells are filled", "", figures)])
}

pub fn policy(summary: &PolicySummary) -> Page {
    let PolicySummary { value, gain, support, reward, .. } = summary;
    let warnings: Vec<String> = summary.warnings.iter().map(describe_policy_warning).collect();
    let gains = gain.low > 0.0;
    let headline = if gains {
        format!("It earns {} more per row", number(gain.value))
    } else {
        "It is not shown to earn more".into()
    };
    let detail = format!(
        "Its mean of {reward:?} is {}, against {} in the log. The gain is {} (95% interval).",
        number(value.value),
        number(value.baseline),
        interval(gain)
    );
    let judged = format!(
        "It was judged on {} that it did not learn from, of which {} took its action.",
        count(summary.split.test, "row"),
        support.matched_rows
    );
    let trust = match (warnings.first(), &summary.propensity) {
        (Some(warning), _) => Answer::new("With care", warning).and([judged]).caution_if(true),
        (None, None) => Answer::new("If the table has all that actions were chosen by", judged),
        (None, Some(_)) => Answer::new("Yes, for rows like these", judged),
    };
    let next = match (gains, summary.actions.iter().find(|action| action.chosen > 1.0 - 1e-9)) {
        (true, Some(only)) => Answer::new(
            format!("Take {:?} more often", only.name),
            "The policy takes it in every test row. Keep some actions random, and log their probabilities.",
        ),
        (true, None) => Answer::new(
            "Try it on a share of new rows",
            "`foldwise predict` gives each row's action. Keep some actions random, and log their probabilities.",
        ),
        (false, _) => Answer::new(
            "Log more, with some random actions",
            "More rows, or columns that tell who responds to what, may show a gain.",
        ),
    };
    let earning = |label: String, score: &Score| Bar {
        interval: Some((score.low, score.high)),
        ..Bar::new(label, score.value, number(score.value))
    };
    let always = summary
        .actions
        .iter()
        .take(SHOWN_BARS)
        .map(|action| earning(format!("always {}", action.name), &action.always));
    let row = |action: &ActionSummary| [action.name.clone(), percent(action.logged), percent(action.chosen)];
    let figures = [
        Figure::new(
            format!("Mean of {reward:?}"),
            Bars::around(value.baseline, [], std::iter::once(earning("the policy".into(), value)).chain(always)),
        )
        .caption("With 95% intervals. The upright line is what the log earned."),
        Figure::new(
            "How often each action is taken",
            Grid::new("lr", [&summary.action, "in the log", "by the policy"], summary.actions.iter().map(row)),
        ),
    ];
    let sections =
        [Section::new("The policy", "", figures), Section::new("Findings", "", [Figure::notes(warnings.clone())])];
    let origin = Origin { command: "policy", options: &summary.options, table: &summary.table };
    Page::new(
        format!("Choosing {:?} to raise {reward:?}", summary.action),
        origin,
        [Answer::new(headline, detail).caution_if(!gains), trust, next],
        sections,
    )
}
