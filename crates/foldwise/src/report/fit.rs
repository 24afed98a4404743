//! The report of `fit`.

use super::constraints::describe_constraints;
use super::effect_scale::EffectScale;
use super::figure::{Bar, Bars, Figure, Grid, LONGEST_PART};
use super::findings::is_handled;
use super::fit_text::{
    annotate_table, describe_effect_unit, describe_fit_finding, describe_model, describe_next_step, describe_offsets,
    describe_omitted_columns, describe_random_split, describe_split_method, get_loss_name, name_term,
};
use super::forecast::{compare_with_naive, describe_forecast};
use super::page::{Answer, Origin, Page, Section};
use super::scores::{ScoreColumn, build_score_figure, describe_quality};
use super::words::{self, abridge};
use super::{blend, checks, curves, effects, map};
use crate::model::{ErrorParts, FindingKind, FitSummary, Importance, Verdict};
use crate::wording::{count, percent};

pub const LONGEST_TARGET: usize = 48;
const SHOWN_TERMS: usize = 15;

pub fn page(summary: &FitSummary) -> Page {
    let title = format!("Predicting {}", summary.target);
    let table = annotate_table(summary);
    let facts = list_facts(summary);
    let omitted_columns = describe_omitted_columns(summary);
    // The target recurs in most sentences.
    let summary = &FitSummary { target: abridge(&summary.target, LONGEST_TARGET), ..summary.clone() };
    let origin = Origin { command: "fit", options: &summary.options, table: &table };
    let findings =
        Figure::notes(summary.findings.iter().map(|finding| describe_fit_finding(summary, finding)).collect());
    let (alignments, header, rows) = words::coefficients(summary);
    let sections = [
        Section::new(
            "The model",
            describe_model(summary),
            [build_score_figure(summary.into(), ScoreColumn::from_naive_forecast(summary)), importance(summary)],
        ),
        Section::new("Findings", "", [findings]),
        blend::build_section(summary),
        effects::build_text_section(summary),
        map::build_section(summary),
        effects::singles(summary),
        effects::pairs(summary),
        checks::build_section(summary.into()),
        curves::section(summary, error_parts(summary)),
        Section::new(
            "Coefficients",
            format!(
                "The change in {} for one more unit of a column, with the others held still.",
                describe_effect_unit(summary)
            ),
            [Figure::new("", Grid::new(alignments, header, rows)).wide()],
        ),
    ];
    Page::new(title, origin, [quality(summary), trust(summary), next_step(summary)], sections)
        .with_facts(facts)
        .with_omitted_columns(omitted_columns)
}

/// What the first screen says of the model besides its three answers.
fn list_facts(summary: &FitSummary) -> Vec<(&'static str, String)> {
    let facts = [
        ("Constraints", describe_constraints(summary)),
        ("Forecast", describe_forecast(summary)),
        ("Offsets", describe_offsets(summary)),
    ];
    facts.into_iter().filter_map(|(title, text)| Some((title, text?))).collect()
}

fn quality(summary: &FitSummary) -> Answer {
    let mut answer = describe_quality(summary.into());
    if let Some(comparison) = compare_with_naive(summary) {
        answer = answer.and([comparison.sentence]).caution_if(comparison.is_naive_better);
    }
    match summary.verdict {
        Verdict::NoSignal => answer.with_headline("No better than guessing").caution_if(true),
        _ => answer,
    }
}

fn trust(summary: &FitSummary) -> Answer {
    // The most serious come first. The other kinds say what was already dealt with.
    let doubts = [
        (FindingKind::Leak, "Not yet: a column may give the answer away"),
        (FindingKind::Groups, "Only for groups that it has seen"),
        (FindingKind::Duplicates, "Not yet: copies of rows are on both sides of the split"),
        (FindingKind::SerialDependence, "With care: neighbouring rows are related"),
        (FindingKind::Drift, "With care: the test rows differ from the rest"),
        (FindingKind::RareClass, "Not for the rare classes"),
    ];
    let doubt = doubts.iter().find_map(|&(kind, headline)| {
        Some((headline, summary.findings.iter().find(|found| found.kind == kind && !is_handled(found))?))
    });
    let split = &summary.split;
    let tested = format!(
        "The scores are from {}, held out {}, that played no part in choosing the model.",
        count(split.test, "row"),
        describe_split_method(summary)
    );
    match doubt {
        Some((headline, finding)) => {
            Answer::new(headline, describe_fit_finding(summary, finding)).and([tested]).caution_if(true)
        }
        None => {
            let dependence = describe_random_split(summary);
            let checks = dependence.as_deref().unwrap_or("No sign of a leak, or of hidden groups, was found.");
            Answer::tested_on(split.test, format!("{tested} {checks}"))
        }
    }
}

fn next_step(summary: &FitSummary) -> Answer {
    let headline = match summary.verdict {
        _ if summary.findings.iter().any(|finding| finding.kind == FindingKind::Leak) => "Check for a leak",
        Verdict::Underfit => "Allow a more flexible model",
        Verdict::Overfit => "Get more rows",
        Verdict::Balanced => "Use it, or add better columns",
        Verdict::NoSignal => "Find better columns",
    };
    Answer::new(headline, describe_next_step(summary))
}

/// Each column is cut by itself, so that a long name does not hide its partner.
fn short_name(summary: &FitSummary, term: &Importance) -> String {
    let columns = term.columns.iter().map(|column| abridge(column, LONGEST_PART)).collect();
    name_term(summary, &Importance { columns, ..*term })
}

fn importance(summary: &FitSummary) -> Figure {
    let scale = EffectScale::new(summary);
    let bar = |term: &Importance| Bar::new(short_name(summary, term), term.size, scale.format_size(term.size));
    let largest = summary.importance.first().map_or(0.0, |term| term.size);
    let shown: Vec<Bar> =
        summary.importance.iter().take(SHOWN_TERMS).filter(|term| term.size > 0.01 * largest).map(bar).collect();
    let more = match summary.importance.len() - shown.len() {
        0 => String::new(),
        more => format!(" Not shown: {}.", count(more, "smaller term")),
    };
    Figure::new("What matters most", Bars::new(shown)).caption(words::importance(summary) + &more)
}

fn error_parts(summary: &FitSummary) -> Figure {
    let ErrorParts { variance, bias, floor } = summary.error_parts;
    let whole = variance + bias + floor;
    let parts = [
        ("Too few rows (variance)", variance),
        ("Too simple a model (bias)", bias),
        ("Beyond these columns (floor)", floor),
    ];
    let bars = parts.map(|(label, part)| Bar::new(label, part / whole, percent(part / whole)));
    Figure::new("Where the error comes from", Bars::around(0.0, [1.0], bars.into_iter().filter(|_| whole > 0.0)))
        .caption(format!(
            "Estimated shares of the {}. No model tried gets under the floor.",
            get_loss_name(summary.chosen.objective)
        ))
}
