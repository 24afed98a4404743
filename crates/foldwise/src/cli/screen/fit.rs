//! What `fit` and `evaluate` found.

use super::layout::{BOLD, CAUTION, bar, columns, page, paragraph, section, short};
use super::table::{notes, render_overview};
use crate::data::Role;
use crate::model::{
    Checks, Drift, Evaluation, Finding, FindingKind, FitSummary, InfluentialTerm, LiftBin, TestSource, TextEffect,
    Verdict,
};
use crate::report::constraints::describe_constraints;
use crate::report::drift::{describe_drift, has_drifted, tabulate_drift};
use crate::report::effect_scale::EffectScale;
use crate::report::findings::describe_finding;
use crate::report::forecast::{compare_with_naive, describe_forecast};
use crate::report::scores::{ScoreColumn, TestResults, describe_decision_rule, tabulate_scores};
use crate::report::{fit_text, words};
use crate::wording::{count, format_amount, grouped, keyword, percent};

const SHOWN_TERMS: usize = 8;
const SHOWN_COEFFICIENTS: usize = 30;
const SHOWN_COLUMNS: usize = 10;
const SHOWN_WORDS: usize = 12;
const SHOWN_CLASSES: usize = 6;

fn render_scores(introduction: &str, results: TestResults<'_>, other: Option<ScoreColumn>) -> String {
    let (header, rows) = tabulate_scores(results.scores, other);
    let table = columns("lrrrrr", std::iter::once(header).chain(rows));
    let rule = describe_decision_rule(results.checks).map(|rule| paragraph(&rule)).unwrap_or_default();
    section(BOLD, "Test", [paragraph(introduction), table, rule].concat())
}

fn render_statement(title: &str, text: Option<String>) -> String {
    section(BOLD, title, text.iter().flat_map(|text| paragraph(text)))
}

fn render_lift(bins: &[LiftBin]) -> String {
    if bins.len() < 2 {
        return String::new();
    }
    let largest = bins.iter().map(|bin| bin.observed).fold(f64::MIN_POSITIVE, f64::max);
    let build_row = |bin: &LiftBin| {
        let rates = [bin.predicted, bin.observed].map(format_amount);
        [percent(bin.exposure_fraction)].into_iter().chain(rates).chain([bar(bin.observed / largest)]).collect()
    };
    let header = ["share", "predicted rate", "observed rate", ""].map(String::from).to_vec();
    section(BOLD, "Lift", columns("rrrl", std::iter::once(header).chain(bins.iter().map(build_row))))
}

fn render_drift(drift: &Drift) -> String {
    let (header, mut rows) = tabulate_drift(drift, SHOWN_COLUMNS);
    for cells in &mut rows {
        cells[0] = short(&cells[0]);
    }
    let mut lines = paragraph(&describe_drift(drift));
    if !drift.columns.is_empty() || drift.prediction.is_some() {
        lines.extend(columns("lrl", std::iter::once(header).chain(rows)));
    }
    let hidden_count = drift.columns.len().saturating_sub(SHOWN_COLUMNS);
    lines.extend((hidden_count > 0).then(|| format!("and {}, which --json lists", count(hidden_count, "more column"))));
    section(if has_drifted(drift) { CAUTION } else { BOLD }, "Drift", lines)
}

fn confusion(classes: &[String], checks: &Checks) -> String {
    if checks.confusion.is_empty() || classes.len() > SHOWN_CLASSES {
        return String::new();
    }
    let header =
        std::iter::once("actual \\ predicted".into()).chain(classes.iter().map(|class| short(class))).collect();
    let row = |(class, counts): (&String, &Vec<usize>)| {
        std::iter::once(short(class)).chain(counts.iter().map(|&count| grouped(count))).collect()
    };
    section(
        BOLD,
        "Classes",
        columns("lrrrrrr", std::iter::once(header).chain(classes.iter().zip(&checks.confusion).map(row))),
    )
}

fn findings(findings: &[Finding], describe: impl Fn(&Finding) -> String) -> String {
    let lines =
        findings.iter().flat_map(|finding| paragraph(&format!("{}: {}", keyword(finding.kind), describe(finding))));
    section(CAUTION, "Findings", lines)
}

fn importance(summary: &FitSummary) -> String {
    let terms = &summary.importance;
    let scale = EffectScale::new(summary);
    let largest = terms.first().map_or(0.0, |term| term.size);
    let shown = terms.iter().take(SHOWN_TERMS).filter(|term| term.size > 0.01 * largest);
    let mut lines = columns(
        "lrl",
        shown.map(|term| {
            vec![short(&fit_text::name_term(summary, term)), scale.format_size(term.size), bar(term.size / largest)]
        }),
    );
    let more = terms.len() - lines.len();
    lines.extend((more > 0 && !lines.is_empty()).then(|| format!("and {}", count(more, "smaller term"))));
    if !lines.is_empty() {
        lines.extend(paragraph(&words::importance(summary)));
    }
    section(BOLD, "Matters", lines)
}

fn render_words(summary: &FitSummary) -> String {
    let describe_term = |term: &InfluentialTerm| match &term.class {
        Some(class) if summary.classes.len() > 2 => format!("{} ({})", short(&term.term), short(class)),
        _ => format!("{} ({})", short(&term.term), if term.effect < 0.0 { "-" } else { "+" }),
    };
    let describe_column = |effect: &TextEffect| {
        let terms: Vec<String> = effect.terms.iter().take(SHOWN_WORDS).map(describe_term).collect();
        paragraph(&format!("{}: {}", short(&effect.column), terms.join(", ")))
    };
    section(
        BOLD,
        "Words",
        summary.text_effects.iter().filter(|effect| !effect.terms.is_empty()).flat_map(describe_column),
    )
}

fn coefficients(summary: &FitSummary) -> String {
    let all = &summary.coefficients;
    let (alignments, header, rows) = words::coefficients(summary);
    let rows = rows.take(SHOWN_COEFFICIENTS).map(|cells| cells.iter().map(|cell| short(cell)).collect());
    let mut lines = if all.is_empty() { Vec::new() } else { columns(alignments, std::iter::once(header).chain(rows)) };
    lines.extend(
        (all.len() > SHOWN_COEFFICIENTS)
            .then(|| format!("and {} more, which --json lists", all.len() - SHOWN_COEFFICIENTS)),
    );
    section(BOLD, "Terms", lines)
}

pub fn fit(summary: &FitSummary) -> String {
    let split = &summary.split;
    let mut tested = format!("{}, held out {}", count(split.test, "row"), fit_text::describe_split_method(summary));
    if !matches!(split.test_source, TestSource::NestedCv { .. }) {
        tested += &format!("; {} to train on", count(split.train, "row"));
    }
    tested.extend((split.unlabelled > 0).then(|| format!("; {} unlabelled", grouped(split.unlabelled))));
    tested.push('.');
    tested.extend(fit_text::describe_random_split(summary).map(|sentence| format!(" {sentence}")));
    tested.extend(compare_with_naive(summary).map(|comparison| format!(" {}", comparison.sentence)));
    let has_leak = summary.findings.iter().any(|finding| finding.kind == FindingKind::Leak);
    let style = if summary.verdict == Verdict::Balanced && !has_leak { BOLD } else { CAUTION };
    // Those who ask for a linear model want to read it. For the others, the report has the table.
    let asked_for_terms = summary.options.iter().any(|word| word == "--features" || word == "--penalty");
    let has_text = summary
        .table
        .columns
        .iter()
        .any(|column| column.role == Role::Text && fit_text::is_column_used(summary, &column.name));
    page([
        render_overview(&fit_text::annotate_table(summary), has_text),
        section(BOLD, "Chosen", paragraph(&fit_text::describe_model_and_alternative(summary))),
        render_statement("Monotone", describe_constraints(summary)),
        render_statement("Forecast", describe_forecast(summary)),
        render_scores(&tested, summary.into(), ScoreColumn::from_naive_forecast(summary)),
        confusion(&summary.classes, &summary.checks),
        render_lift(&summary.checks.lift),
        section(
            style,
            "Verdict",
            paragraph(&format!("{}. {}", keyword(summary.verdict), fit_text::describe_advice(summary))),
        ),
        importance(summary),
        render_words(summary),
        if asked_for_terms { coefficients(summary) } else { String::new() },
        findings(&summary.findings, |finding| fit_text::describe_fit_finding(summary, finding)),
    ])
}

pub fn evaluation(evaluation: &Evaluation) -> String {
    let rows = count(evaluation.rows, "row");
    let scores = if evaluation.scored == 0 {
        let text = format!("{rows}, none with a value of {:?}, so there are no scores.", evaluation.target);
        section(BOLD, "Read", paragraph(&text))
    } else {
        let at_fit = ScoreColumn::from_fit_test(evaluation);
        render_scores(&format!("{} of {rows} scored.", grouped(evaluation.scored)), evaluation.into(), at_fit)
    };
    page([
        scores,
        confusion(&evaluation.classes, &evaluation.checks),
        render_lift(&evaluation.checks.lift),
        render_drift(&evaluation.drift),
        findings(&evaluation.findings, |finding| describe_finding(finding, "loss")),
        notes(&evaluation.notes),
    ])
}
