//! What `cluster`, `reduce`, `density` and `denoise` found.

use super::layout::{BOLD, bar, columns, page, paragraph, section, short};
use super::table::overview;
use crate::model::{
    ClusterProfile, ClusterSummary, ColumnChange, DenoiseSummary, DensitySummary, Loading, ReduceSummary, TableSummary,
};
use crate::privacy::is_disclosable;
use crate::report::structure_text::{
    describe_cluster_count, describe_component_count, describe_density, describe_density_extremes, describe_outliers,
    describe_reduce_extremes, describe_segmentation, describe_trait, list_cluster_caveats,
};
use crate::wording::{count, number, percent};

const SHOWN_ROWS: usize = 20;
const SHOWN_TRAITS: usize = 3;
const SHOWN_LOADINGS: usize = 3;

/// A table of the first few `items`, which ends by saying how many more `noun`s there are.
fn listing<T>(
    alignments: &str,
    header: &[&str],
    items: &[T],
    noun: &str,
    rows: impl Fn(usize, &T) -> Vec<Vec<String>>,
) -> Vec<String> {
    let shown = items.iter().take(SHOWN_ROWS).enumerate().flat_map(|(index, item)| rows(index, item));
    let mut lines =
        columns(alignments, std::iter::once(header.iter().map(|&title| title.into()).collect()).chain(shown));
    lines.extend(
        (items.len() > SHOWN_ROWS)
            .then(|| format!("and {}; `--json` lists all", count(items.len() - SHOWN_ROWS, noun))),
    );
    lines
}

/// Each cluster's size and traits, and its strongest difference from its nearest cluster.
fn list_clusters(clusters: &[ClusterProfile], table: &TableSummary) -> Vec<String> {
    let to_rows = |index: usize, cluster: &ClusterProfile| {
        let mut figures =
            [index.to_string(), cluster.rows.to_string(), percent(cluster.share), format!("{:.2}", cluster.stability)];
        let mut lines: Vec<String> =
            cluster.traits.iter().take(SHOWN_TRAITS).map(|of| describe_trait(table, of)).collect();
        if lines.is_empty() {
            lines.push(
                if is_disclosable(cluster.rows) { "near the average throughout" } else { "too few rows to describe" }
                    .into(),
            );
        }
        if let Some((nearest, contrast)) = cluster.nearest.zip(cluster.contrasts.first()) {
            lines.push(format!("unlike {nearest}, its nearest: {}", describe_trait(table, contrast)));
        }
        lines.into_iter().map(|line| std::mem::take(&mut figures).into_iter().chain([line]).collect()).collect()
    };
    let header = ["", "rows", "share", "stability", "what sets it apart (against all rows)"];
    listing("rrrrl", &header, clusters, "smaller cluster", to_rows)
}

fn render_caveats(caveats: impl IntoIterator<Item = String>) -> String {
    section(BOLD, "Extremes", caveats.into_iter().flat_map(|caveat| paragraph(&caveat)))
}

pub fn cluster(summary: &ClusterSummary) -> String {
    let read = overview(&summary.table);
    let reason = describe_cluster_count(summary);
    let caveats = render_caveats(list_cluster_caveats(summary));
    if summary.k == 1 {
        let found = section(BOLD, "Found", paragraph(&format!("1 cluster. {reason}")));
        let suggestion = summary.segmentation.iter().flat_map(|segmentation| {
            [
                section(BOLD, "Instead", paragraph(&describe_segmentation(segmentation))),
                section(BOLD, "Segments", list_clusters(&segmentation.clusters, &summary.table)),
            ]
        });
        return page([read, caveats, found].into_iter().chain(suggestion));
    }
    let (clusters, explained, inertia) =
        (count(summary.k, "cluster"), percent(summary.explained), number(summary.inertia));
    let found = format!("{clusters}, which explain {explained} of the variance (inertia {inertia}). {reason}");
    let verdict = match summary.stability {
        0.9.. => "Stable",
        0.7.. => "Fairly stable",
        _ => "Unstable, so read them as one way of many to divide the rows",
    };
    let stability = format!(
        "{verdict}: {} on other rows agree with these clusters at {:.2}, where 1 is the same and 0 is chance.",
        count(summary.restarts, "restart"),
        summary.stability
    );
    page([
        read,
        caveats,
        section(BOLD, "Found", paragraph(&found)),
        section(BOLD, "Restarts", paragraph(&stability)),
        section(BOLD, "Clusters", list_clusters(&summary.clusters, &summary.table)),
    ])
}

pub fn reduce(summary: &ReduceSummary) -> String {
    let mut found = format!("{} by {}", count(summary.components, "component"), summary.method);
    found.extend(
        (!summary.explained.is_empty())
            .then(|| format!(", with {} of the variance", percent(summary.explained.iter().sum()))),
    );
    let rows = |index: usize, loadings: &Vec<Loading>| {
        let mut figures =
            [(index + 1).to_string(), summary.explained.get(index).map(|&share| percent(share)).unwrap_or_default()];
        let row = |of: &Loading| {
            std::mem::take(&mut figures).into_iter().chain([format!("{:+.2}", of.loading), short(&of.term)]).collect()
        };
        loadings.iter().take(SHOWN_LOADINGS).map(row).collect()
    };
    let loadings = listing("rrrl", &["", "variance", "loading", "column"], &summary.loadings, "more component", rows);
    page([
        overview(&summary.table),
        render_caveats(describe_reduce_extremes(summary)),
        section(BOLD, "Found", paragraph(&format!("{found}. {}", describe_component_count(summary)))),
        section(BOLD, "Largest", loadings.into_iter().filter(|_| !summary.loadings.is_empty())),
    ])
}

pub fn density(summary: &DensitySummary) -> String {
    let (score, split) = (summary.test.log_density, summary.split);
    let mut chosen = describe_density(summary);
    let tried = || {
        format!(
            " It was chosen among {} on held-out parts of {}.",
            count(summary.curve.len(), "candidate"),
            count(split.train, "row")
        )
    };
    chosen.extend((summary.curve.len() > 1).then(tried));
    let test = format!(
        "The mean log density of {} that played no part is {} (95% interval {} to {}), in the columns' own units. \
         Taking each column by itself, and numbers as normal, gives {}. Higher is better.",
        count(split.test, "row"),
        number(score.value),
        number(score.low),
        number(score.high),
        number(score.baseline)
    );
    page([
        overview(&summary.table),
        render_caveats(describe_density_extremes(summary)),
        section(BOLD, "Outliers", summary.outliers.iter().flat_map(|outliers| paragraph(&describe_outliers(outliers)))),
        section(BOLD, "Model", paragraph(&chosen)),
        section(BOLD, "Test", paragraph(&test)),
    ])
}

pub fn denoise(summary: &DenoiseSummary) -> String {
    let read = overview(&summary.table);
    if summary.components == 0 {
        let found =
            "The numeric columns share no pattern, so noise cannot be told from signal. The table is unchanged.";
        return page([read, section(BOLD, "Found", paragraph(found))]);
    }
    let found = format!(
        "The numeric columns share {}. What a column does not share counts as noise: {} of its variance, on average.",
        count(summary.components, "pattern"),
        percent(summary.removed)
    );
    let mut changes = summary.changes.clone();
    changes.sort_by(|a, b| b.share.total_cmp(&a.share));
    let rows =
        |_, of: &ColumnChange| vec![vec![short(&of.column), number(of.change), percent(of.share), bar(of.share)]];
    let header = ["column", "typical change", "of its variance", ""];
    page([
        read,
        section(BOLD, "Found", paragraph(&found)),
        section(BOLD, "Changes", listing("lrrl", &header, &changes, "more column", rows)),
    ])
}
