//! The report of `evaluate`.

use super::checks;
use super::drift::{build_sections, describe_drift, has_drifted};
use super::figure::Figure;
use super::findings::describe_finding;
use super::fit::LONGEST_TARGET;
use super::page::{Answer, Origin, Page, Section};
use super::scores::{ScoreColumn, TestResults, build_score_figure, describe_quality, format_score};
use super::words::abridge;
use crate::model::{Evaluation, Score, TableSummary};
use crate::wording::{count, list};

/// The loss on these rows, and the test loss that `fit` reported.
struct LossComparison {
    name: &'static str,
    current: Score,
    at_fit: Score,
}

impl LossComparison {
    fn new(evaluation: &Evaluation) -> Option<Self> {
        let earlier_scores = evaluation.fit_test.as_ref()?.list_scores();
        evaluation.test.list_scores().into_iter().find_map(|(name, current)| {
            let &(_, at_fit) = earlier_scores.iter().find(|(other_name, _)| *other_name == name)?;
            Some(Self { name, current, at_fit })
        })
    }

    /// Whether the increase exceeds the 95% margin of a difference (Zou and Donner 2008).
    fn is_worse(&self) -> bool {
        let Self { current, at_fit, .. } = self;
        current.value - at_fit.value > (current.value - current.low).hypot(at_fit.high - at_fit.value)
    }

    fn describe(&self) -> String {
        let [current, at_fit] = [self.current, self.at_fit].map(|score| format_score(self.name, score.value));
        let judgement = if self.is_worse() { "worse by more than chance" } else { "no worse than chance explains" };
        format!("Its {} is {current}, against {at_fit} when it was fitted, which is {judgement}.", self.name)
    }
}

fn describe_change(evaluation: &Evaluation) -> Answer {
    let drift = &evaluation.drift;
    let names: Vec<&String> = drift.columns.iter().filter(|shift| shift.has_drifted).map(|shift| &shift.name).collect();
    let headline = match has_drifted(drift) {
        true => "Yes, they differ from training",
        false if drift.columns.is_empty() => "Not measured",
        false => "No drift was found",
    };
    let columns = (!names.is_empty()).then(|| format!("The change is in {}.", list(&names)));
    Answer::new(headline, describe_drift(drift)).and(columns).caution_if(has_drifted(drift))
}

fn recommend_next_step(evaluation: &Evaluation, is_worse: bool) -> Answer {
    let (headline, detail) = match (evaluation.scored > 0, has_drifted(&evaluation.drift)) {
        _ if is_worse => (
            "Fit it again",
            "Check these rows for faults, such as a changed unit. If they are right, add them to the training rows.",
        ),
        (true, true) => (
            "Watch it",
            "The rows have changed, but the scores show no clear harm. Evaluate again as more targets arrive.",
        ),
        (true, false) => ("Keep using it", "Nothing here speaks against the model."),
        (false, true) => (
            "Check the rows, then get targets",
            "Rule out a fault, such as a changed unit or an empty column. Then evaluate on rows with targets to see whether the model still works.",
        ),
        (false, false) => (
            "Evaluate again with targets",
            "Unchanged columns do not rule out a change in how they relate to the target.",
        ),
    };
    Answer::new(headline, detail)
}

pub fn build_page(evaluation: &Evaluation) -> Page {
    let target = abridge(&evaluation.target, LONGEST_TARGET);
    let results = TestResults { target: &target, ..evaluation.into() };
    let comparison = LossComparison::new(evaluation);
    let is_worse = comparison.as_ref().is_some_and(LossComparison::is_worse);
    let quality = describe_quality(results).and(comparison.as_ref().map(LossComparison::describe)).caution_if(is_worse);
    let findings = evaluation.findings.iter().map(|finding| describe_finding(finding, "loss")).collect();
    let introduction = format!("On the {} with a value of {target}.", count(evaluation.scored, "row"));
    let sections = [
        Section::new("Scores", introduction, [build_score_figure(results, ScoreColumn::from_fit_test(evaluation))]),
        Section::new("Findings", "", [Figure::notes(findings)]),
    ];
    let sections =
        sections.into_iter().chain(build_sections(&evaluation.drift)).chain([checks::build_section(results)]);
    let table = TableSummary { rows: evaluation.rows, columns: Vec::new(), notes: evaluation.notes.clone() };
    let origin = Origin { command: "evaluate MODEL", options: &evaluation.options, table: &table };
    let answers = [quality, describe_change(evaluation), recommend_next_step(evaluation, is_worse)];
    Page::new(format!("Evaluating the model of {}", evaluation.target), origin, answers, sections)
        .with_second_question("Have the rows changed?")
}
