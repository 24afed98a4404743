//! The reports of `cluster`, `reduce` and `denoise`.

use super::axis::Axis;
use super::figure::{Bar, Bars, Figure, Grid};
use super::grid::view;
use super::page::{Answer, Origin, Page, Section};
use super::plot::Plot;
use super::structure_text::{
    describe_cluster_count, describe_component_count, describe_reduce_extremes, describe_segmentation, describe_trait,
    list_cluster_caveats,
};
use crate::model::{
    ClusterProfile, ClusterSummary, ColumnChange, DenoiseSummary, Loading, RankCurve, ReduceSummary, STABLE_AGREEMENT,
    Trait,
};
use crate::privacy::MIN_DISCLOSED_COUNT;
use crate::wording::{count, number, percent};

pub const SHOWN_CLUSTERS: usize = 40;
const SHOWN_BARS: usize = 24;

fn numbered(values: &[f64]) -> impl Iterator<Item = (f64, f64)> + Clone {
    values.iter().enumerate().map(|(index, share)| (index as f64 + 1.0, 100.0 * share))
}

/// Shares, in percent, against 1, 2 and so on.
fn falling_curve(across: &str, upwards: Axis, shares: &[f64], chosen: usize) -> Plot {
    let points = numbered(shares);
    let mut plot = Plot::new(Axis::whole(across, points.clone().map(|(x, _)| x)), upwards);
    plot.line("s0", points.clone()).dots("s0", points.clone());
    if let Some(point) = points.clone().nth(chosen.wrapping_sub(1)) {
        plot.dots("chosen", [point]).named("chosen");
    }
    plot
}

fn rank_curve(curve: &RankCurve) -> Figure {
    let is_permuted = !curve.thresholds.is_empty();
    let thresholds = if is_permuted { curve.thresholds.clone() } else { vec![curve.threshold; curve.shares.len()] };
    // One large component would flatten the others onto the line, unless the scale is logarithmic.
    let floor = (0.1 * curve.threshold).max(1e-9);
    let [shares, thresholds] =
        [&curve.shares, &thresholds].map(|values| Vec::from_iter(values.iter().map(|share| share.max(floor))));
    let heights = shares.iter().chain(&thresholds).map(|share| 100.0 * share);
    let mut plot = falling_curve("component", Axis::fitting("% of the variance", heights), &shares, curve.rank);
    let (name, caption) = if is_permuted {
        ("the most that shuffled columns give", "Components are kept until the first that is below the line.")
    } else {
        (
            "the most that noise gives",
            "Those above the line are more than noise. Columns may be rescaled here, to give each the same noise.",
        )
    };
    plot.line("guide", numbered(&thresholds)).named(name);
    Figure::new("How many components", plot).caption(caption)
}

fn describe_view() -> String {
    format!("Stronger cells hold more rows, and those of fewer than {MIN_DISCLOSED_COUNT} are blank.")
}

fn answer_cluster_questions(summary: &ClusterSummary) -> [Answer; 3] {
    let ClusterSummary { k, stability, restarts, .. } = *summary;
    let reason = describe_cluster_count(summary);
    let caveats = list_cluster_caveats(summary);
    if k == 1 {
        let next = match &summary.segmentation {
            Some(segmentation) if segmentation.stability >= STABLE_AGREEMENT => Answer::new(
                format!("For stable segments, use -k {}", segmentation.k),
                describe_segmentation(segmentation),
            ),
            Some(segmentation) => Answer::new("Treat the rows as one group", describe_segmentation(segmentation)),
            None => Answer::new("Treat the rows as one group", "To divide them all the same, give `-k`."),
        };
        let trust = Answer::new("For these columns", "Columns that say nothing of the groups can hide them.");
        return [Answer::new("No separate clusters", reason), trust.and(caveats), next];
    }
    let agreement = format!(
        "{} on other rows agree with these clusters at {stability:.2}, where 1 is the same and 0 is chance.",
        count(restarts, "restart")
    );
    let trust = match stability {
        0.9.. => Answer::new("Yes: they are stable", agreement),
        0.7.. => Answer::new("Mostly: they are fairly stable", agreement),
        _ => Answer::new("No: they are one division of many", agreement).caution_if(true),
    };
    let next = "Name each cluster by what sets it apart, below. `--predictions` writes every row's cluster.";
    let explained = format!("They explain {} of the variance", percent(summary.explained));
    [Answer::new(explained, reason), trust.and(caveats), Answer::new("Read the profiles", next)]
}

pub fn cluster(summary: &ClusterSummary) -> Page {
    let (noun, title, clusters, plane) = match &summary.segmentation {
        Some(segmentation) => ("Segment", "The suggested segments", &segmentation.clusters, &segmentation.view),
        None => ("Cluster", "The clusters", &summary.clusters, &summary.view),
    };
    let iter_shown = || clusters.iter().enumerate().take(SHOWN_CLUSTERS).filter(|_| clusters.len() > 1);
    let to_size_bar = |(index, cluster): (usize, &ClusterProfile)| {
        Bar::new(format!("{noun} {index}"), cluster.share, percent(cluster.share))
    };
    let remaining_axis = Axis::linear("% of the variance left", [0.0, 100.0]);
    let overview = [
        Figure::new("Where the rows lie", view(plane))
            .caption(format!("{} Numbers mark the centres.", describe_view())),
        Figure::new("How many clusters", falling_curve("clusters", remaining_axis, &summary.curve, summary.k))
            .caption("More clusters always leave less. The bend is where they stop paying."),
        Figure::new("Share of the rows", Bars::new(iter_shown().take(SHOWN_BARS / 2).map(to_size_bar))),
    ];
    let all_traits = iter_shown().flat_map(|(_, cluster)| cluster.traits.iter().chain(&cluster.contrasts));
    let limit = all_traits.fold(1.0, |limit: f64, of| limit.max(of.deviations.abs()));
    let to_bars = |traits: &[Trait]| {
        let to_bar =
            |of: &Trait| Bar::new(describe_trait(&summary.table, of), of.deviations, format!("{:+.1}", of.deviations));
        Bars::around(0.0, [-limit, limit], traits.iter().map(to_bar))
    };
    let draw_traits = |(index, cluster): (usize, &ClusterProfile)| {
        let caption = format!("{}, with a stability of {:.2}.", count(cluster.rows, "row"), cluster.stability);
        Figure::new(format!("{noun} {index}"), to_bars(&cluster.traits)).caption(caption)
    };
    let draw_contrasts = |(index, cluster): (usize, &ClusterProfile)| {
        Some(Figure::new(format!("{noun} {index} against {}", cluster.nearest?), to_bars(&cluster.contrasts)))
    };
    let scope = if clusters.len() > SHOWN_CLUSTERS {
        format!(" These are the largest {SHOWN_CLUSTERS}.")
    } else {
        String::new()
    };
    let sections = [
        Section::new(title, "", overview),
        Section::new(
            "What sets each apart",
            format!(
                "Against all rows, in standard deviations. One that is near the average throughout is not shown.{scope}"
            ),
            iter_shown().map(draw_traits),
        ),
        Section::new(
            "How each differs from its nearest",
            "Against the one whose centre is nearest, in standard deviations of all rows.",
            iter_shown().filter_map(draw_contrasts),
        ),
    ];
    let origin = Origin { command: "cluster", options: &summary.options, table: &summary.table };
    Page::new(count(summary.k, "cluster"), origin, answer_cluster_questions(summary), sections)
}

pub fn reduce(summary: &ReduceSummary) -> Page {
    let components = count(summary.components, "component");
    let kept = match summary.explained[..] {
        [] => format!("The rows are mapped to {components}"),
        _ => format!("{} of the variance is kept", percent(summary.explained.iter().sum())),
    };
    let trust = match &summary.curve {
        _ if summary.method == "umap" => Answer::new(
            "For neighbours only",
            "Rows that are near in the map are alike. The sizes of groups, and the gaps between them, mean little.",
        ),
        Some(RankCurve { rank: 0, .. }) => {
            Answer::new("No: nothing stands above noise", "Unrelated columns would give components as large as these.")
                .caution_if(true)
        }
        Some(curve) => Answer::new(
            "Yes: more than noise",
            format!("Unrelated columns would not give the first {}.", count(curve.rank, "component")),
        ),
        None => {
            Answer::new("The number was not tested", "Leave out `--components` to count those that stand above noise.")
        }
    };
    let next = Answer::new(
        "Use the components as columns",
        "`--predictions` writes them for this table, and `foldwise predict` for any other with these columns.",
    );
    let overview = [Figure::new("Where the rows lie", view(&summary.view)).caption(describe_view())];
    let shares = numbered(&summary.explained)
        .take(SHOWN_BARS / 2)
        .map(|(number, share)| Bar::new(format!("Component {number}"), share, percent(share / 100.0)));
    let overview = overview
        .into_iter()
        .chain(summary.curve.iter().map(rank_curve))
        .chain([Figure::new("Share of the variance", Bars::new(shares))]);
    let loadings = |(index, loadings): (usize, &Vec<Loading>)| {
        let bars = loadings.iter().map(|of| Bar::new(&of.term, of.loading, format!("{:+.2}", of.loading)));
        Figure::new(format!("Component {}", index + 1), Bars::around(0.0, [-1.0, 1.0], bars))
    };
    let sections = [
        Section::new("The components", "", overview),
        Section::new(
            "What each is made of",
            "The largest loadings. Columns with the same sign move together.",
            summary.loadings.iter().enumerate().take(SHOWN_BARS).map(loadings),
        ),
    ];
    let origin = Origin { command: "reduce", options: &summary.options, table: &summary.table };
    let title = format!(
        "{components} ({})",
        if summary.method == "sparse" { "sparse".into() } else { summary.method.to_uppercase() }
    );
    Page::new(
        title,
        origin,
        [Answer::new(kept, describe_component_count(summary)), trust.and(describe_reduce_extremes(summary)), next],
        sections,
    )
}

pub fn denoise(summary: &DenoiseSummary) -> Page {
    let quality = match summary.components {
        0 => Answer::new(
            "The table is unchanged",
            "The numeric columns share no pattern, so noise cannot be told from signal.",
        )
        .caution_if(true),
        patterns => Answer::new(
            format!("{} of the variance was removed", percent(summary.removed)),
            format!("That is the average over the numeric columns, which share {}.", count(patterns, "pattern")),
        ),
    };
    let answers = [
        quality,
        Answer::new(
            "Where columns measure the same things",
            "Whatever a column shares with no other counts as noise, even if it is real.",
        ),
        Answer::new(
            "Check the largest changes",
            "A column that lost most of its variance may stand alone. `--categorical` keeps it as it is.",
        ),
    ];
    let mut changes: Vec<&ColumnChange> = summary.changes.iter().filter(|_| summary.components > 0).collect();
    changes.sort_by(|a, b| b.share.total_cmp(&a.share));
    let bars = changes.iter().take(SHOWN_BARS / 2).map(|of| Bar::new(&of.column, of.share, percent(of.share)));
    let rows = changes.iter().map(|of| [of.column.clone(), number(of.change), percent(of.share)]);
    let figures = [
        rank_curve(&summary.curve),
        Figure::new("Largest shares of variance removed", Bars::around(0.0, [1.0], bars)),
        Figure::new("Every column", Grid::new("lr", ["column", "typical change", "of its variance"], rows)).wide(),
    ];
    let origin = Origin { command: "denoise", options: &summary.options, table: &summary.table };
    Page::new("Removing noise".into(), origin, answers, [Section::new("What changed", "", figures)])
}
