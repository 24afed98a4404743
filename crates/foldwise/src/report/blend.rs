//! A blend's members, and what they add to the additive model.

use super::figure::{Bar, Bars, Figure, Grid};
use super::fit_text::get_member_name;
use super::page::Section;
use super::scores::format_score;
use crate::model::{BlendMember, FitSummary, Score, Scores};
use crate::wording::percent;

fn describe_gain(blend: &Scores, additive: &Scores) -> Option<String> {
    let (name, blend) = *blend.list_scores().first()?;
    let gain = 1.0 - blend.value / additive.list_scores().first()?.1.value;
    Some(format!(
        "On the test rows, its {name} is {} {} than that of its additive model alone. `--features additive` fits only \
         such a model, whose every term can be plotted.",
        percent(gain.abs()),
        if gain >= 0.0 { "lower" } else { "higher" },
    ))
}

fn compare_scores(blend: &Scores, additive: &Scores) -> Figure {
    let additive_scores = additive.list_scores();
    let build_row = |(name, score): (&str, Score)| {
        let (_, other) = additive_scores.iter().find(|(other_name, _)| *other_name == name)?;
        Some([name.into(), format_score(name, score.value), format_score(name, other.value)])
    };
    let rows = blend.list_scores().into_iter().filter_map(build_row);
    Figure::new("Test scores", Grid::new("lr", ["", "blend", "additive alone"], rows))
}

pub fn build_section(summary: &FitSummary) -> Section {
    const TITLE: &str = "What the blend adds";
    let Some(blend) = &summary.blend else { return Section::new(TITLE, "", []) };
    let total_weight: f64 = blend.members.iter().map(|member| member.weight).sum();
    let to_bar = |member: &BlendMember| {
        let fraction = member.weight / total_weight;
        Bar::new(get_member_name(member.family), fraction, percent(fraction))
    };
    let members = Figure::new("Members", Bars::around(0.0, [1.0], blend.members.iter().map(to_bar)))
        .caption("Each member's weight in the prediction.");
    let parts = [("single columns and pairs", blend.plotted_fraction), ("the rest", 1.0 - blend.plotted_fraction)];
    let parts = parts.map(|(label, fraction)| Bar::new(label, fraction, percent(fraction)));
    let plotted = Figure::new("What the plots show", Bars::around(0.0, [1.0], parts)).caption(
        "Shares of the variation in the predictions. The rest comes from interactions of more columns, or text.",
    );
    let additive = blend.additive_test.as_ref();
    let introduction = additive.and_then(|additive| describe_gain(&summary.test, additive)).unwrap_or_default();
    let comparison = additive.map(|additive| compare_scores(&summary.test, additive));
    Section::new(TITLE, introduction, comparison.into_iter().chain([members, plotted]))
}
