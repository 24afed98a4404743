//! The sentences about `cluster`, `reduce` and `density`, for the terminal, the report and `--json`.

use crate::data::Role;
use crate::model::{
    ClusterBasis, ClusterSummary, DensitySummary, ExtremeRows, OutlierSummary, OutlierThreshold, ReduceBasis,
    ReduceSummary, STABLE_AGREEMENT, Segmentation, TableSummary, Trait,
};
use crate::privacy::{MIN_DISCLOSED_COUNT, is_disclosable};
use crate::table::format_date;
use crate::wording::{count, list, number, percent};

/// The fraction of the rows that a headline suggests reviewing.
const REVIEWED_FRACTION: f64 = 0.01;

/// Such as "high price (410 against 265)".
pub fn describe_trait(table: &TableSummary, Trait { column, level, value, overall, deviations }: &Trait) -> String {
    let is_date = table.columns.iter().any(|summary| summary.name == *column && summary.role == Role::Date);
    let (subject, format_value): (_, fn(f64) -> String) = match (level, is_date, *deviations > 0.0) {
        (Some(level), ..) => (format!("{column} = {level}"), percent),
        (None, true, is_above) => {
            (format!("{} {column}", if is_above { "late" } else { "early" }), |days| format_date(days.floor()))
        }
        (None, false, is_above) => (format!("{} {column}", if is_above { "high" } else { "low" }), number),
    };
    format!("{subject} ({} against {})", format_value(*value), format_value(*overall))
}

/// Why there are so many clusters.
pub fn describe_cluster_count(summary: &ClusterSummary) -> String {
    let Some(basis) = summary.basis else { return summary.format_1_reason.clone().unwrap_or_default() };
    match basis {
        ClusterBasis::Given => "The number was given with `-k`.",
        ClusterBasis::DensityDips => "Each further cluster would gain much less, and the rows thin out between these.",
        ClusterBasis::Levels => "They are the levels of the only column.",
        ClusterBasis::Association => {
            "The numbers alone show no gaps, but the levels go together with the other columns."
        }
        ClusterBasis::NoSeparation => "The rows form one cloud: no split into clusters leaves gaps between them.",
    }
    .into()
}

/// The suggested division of rows that have no separated clusters.
pub fn describe_segmentation(&Segmentation { k, explained, stability, .. }: &Segmentation) -> String {
    let result = format!(
        "`-k {k}` cuts the rows into {k} segments that explain {} of the variance. Restarts on other rows agree with them \
         at {stability:.2}, where 1 is the same and 0 is chance.",
        percent(explained)
    );
    if stability >= STABLE_AGREEMENT { result } else { format!("No segmentation is stable. As one of many, {result}") }
}

/// What was done with extreme and isolated rows, which `predict` treats as `outcome` says.
pub fn describe_extremes(extremes: &ExtremeRows, outcome: &str) -> Option<String> {
    let ExtremeRows { rows, columns, is_clamped, isolated_rows } = extremes;
    let extreme = format!("{} with an extreme value in {}", count(*rows, "row"), list(columns));
    let isolated = format!("{} in clusters of fewer than {MIN_DISCLOSED_COUNT}", count(*isolated_rows, "row"));
    let mut set_aside = Vec::new();
    let mut sentences = Vec::new();
    if *is_clamped {
        sentences.push(format!("For {extreme}, the fit used a less extreme one."));
    } else if *rows > 0 {
        set_aside.push(extreme);
    }
    set_aside.extend((*isolated_rows > 0).then_some(isolated));
    if !set_aside.is_empty() {
        sentences.push(format!("The fit set aside {}. `foldwise predict` {outcome}.", set_aside.join(", and ")));
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// The sentences on rows that were set aside, and on clusters too small to describe.
pub fn list_cluster_caveats(summary: &ClusterSummary) -> Vec<String> {
    let small_count = summary.clusters.iter().filter(|cluster| !is_disclosable(cluster.rows)).count();
    let small = format!(
        "{} of the clusters {} fewer than {MIN_DISCLOSED_COUNT} rows, and so no profile. A saved model holds every \
         centre, which discloses those rows.",
        small_count,
        if small_count == 1 { "has" } else { "have" }
    );
    let extremes = describe_extremes(&summary.extremes, "still gives every row its nearest cluster");
    extremes.into_iter().chain((small_count > 0 && summary.basis.is_some()).then_some(small)).collect()
}

pub fn describe_reduce_extremes(summary: &ReduceSummary) -> Option<String> {
    describe_extremes(&summary.extremes, "still gives every row its components")
}

pub fn describe_density_extremes(summary: &DensitySummary) -> Option<String> {
    describe_extremes(&summary.extremes, "scores every row")
}

/// Why there are so many components.
pub fn describe_component_count(summary: &ReduceSummary) -> String {
    let Some(basis) = summary.basis else { return summary.format_1_reason.clone().unwrap_or_default() };
    let describe_source = |is_given: bool, default: &'static str| {
        if is_given { "The number was given with `--components`." } else { default }
    };
    match basis {
        ReduceBasis::Pca { is_given } => describe_source(is_given, match &summary.curve {
            Some(curve) if curve.rank == 0 => {
                "No component is larger than shuffled columns give, so only the largest is kept. `--components` keeps more."
            }
            Some(curve) if !curve.thresholds.is_empty() => "The next component is no larger than shuffled columns give.",
            _ => "Each further component is no larger than noise would make it.",
        })
        .into(),
        ReduceBasis::Ica { is_given, is_rank_deficient, has_converged } => {
            let source = describe_source(is_given, "There is one for each direction in which the rows vary.");
            let warning = " They did not converge, as happens when some sources are nearly normal. Fewer `--components` may.";
            [if is_rank_deficient { "The rows vary in no more directions." } else { source }, if has_converged { "" } else { warning }].concat()
        }
        ReduceBasis::Sparse { is_given, mean_atom_count } => format!(
            "{} A row uses {} of them on average.",
            describe_source(is_given, "There are two for each feature, as far as the rows allow and at most 64."),
            number((10.0 * mean_atom_count).round() / 10.0)
        ),
        ReduceBasis::Umap { is_given, stored_row_count } => format!(
            "{} The model file holds the {} that were mapped, and places others among them. Only nearness in the map has \
             meaning.",
            describe_source(is_given, "Two can be drawn."),
            count(stored_row_count, "distinct row")
        ),
    }
}

/// The density in a sentence.
pub fn describe_density(summary: &DensitySummary) -> String {
    let columns = if summary.covariance.as_deref() == Some("full") { "correlated" } else { "independent" };
    match (summary.bandwidth, summary.components.unwrap_or(1)) {
        _ if summary.marginals.is_empty() => "Each column's levels, taken by themselves.".into(),
        (Some(bandwidth), _) => format!("A normal bump on every row, {} standard deviations wide.", number(bandwidth)),
        (None, 1) => format!("One normal distribution with {columns} columns."),
        (None, components) => {
            format!("A mixture of {}, each with {columns} columns.", count(components, "normal distribution"))
        }
    }
}

/// The threshold to suggest: that of the highest 1% of the scores, or of the fewest rows above that.
pub fn select_review_threshold(outliers: &OutlierSummary) -> Option<OutlierThreshold> {
    outliers.thresholds.iter().copied().rfind(|threshold| threshold.fraction >= REVIEWED_FRACTION)
}

/// How to read `outlier_score`, and which columns drive the highest scores.
pub fn describe_outliers(outliers: &OutlierSummary) -> String {
    let mut text = "A typical row has an outlier score of 0, and higher is more unusual.".to_owned();
    if let Some(OutlierThreshold { score, fraction, rows }) = select_review_threshold(outliers) {
        text += &format!(" The top {:.0}%, about {}, score above {score}.", 100.0 * fraction, count(rows, "row"));
    }
    let names: Vec<&str> = outliers.columns.iter().take(3).map(|column| column.column.as_str()).collect();
    if !names.is_empty() {
        text += &format!(" The highest scores come mostly from {}.", list(&names));
    }
    text
}
