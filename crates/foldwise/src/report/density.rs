//! The report of `density`.

use super::axis::Axis;
use super::figure::{Bar, Bars, Figure, Grid};
use super::grid::{Lattice, counts};
use super::page::{Answer, Origin, Page, Section};
use super::plot::{Plot, series};
use super::structure_text::{describe_density, describe_density_extremes, describe_outliers, select_review_threshold};
use super::words::interval;
use crate::model::{DensityCandidate, DensityGrid, DensitySummary, MarginalDensity, OutlierSummary};
use crate::privacy::MIN_DISCLOSED_COUNT;
use crate::wording::{count, grouped, number, percent};

/// The shares of the drawn density that the contours enclose.
const ENCLOSED: [f64; 3] = [0.5, 0.8, 0.95];

pub fn page(summary: &DensitySummary) -> Page {
    let score = summary.test.log_density;
    let fit = format!(
        "The mean log density of {} that played no part in choosing the model is {} (95% interval {}). Taking each \
         column by itself, and numbers as normal, gives {}.",
        count(summary.split.test, "row"),
        number(score.value),
        interval(&score),
        number(score.baseline)
    );
    let trust = if score.low > score.baseline {
        Answer::tested_on(summary.split.test, fit)
    } else {
        Answer::new("Little structure beyond each column's spread", fit)
    };
    let (result, next) = match &summary.outliers {
        Some(outliers) => (
            Answer::new(
                select_review_threshold(outliers).map_or_else(
                    || "Too few rows for a threshold".into(),
                    |threshold| {
                        format!(
                            "Rows that score above {} are the most unusual {:.0}%",
                            threshold.score,
                            100.0 * threshold.fraction
                        )
                    },
                ),
                describe_outliers(outliers),
            ),
            "`--predictions` writes each row's outlier_score, and `foldwise predict --explain` the columns behind it. \
             `foldwise sample` draws new rows.",
        ),
        None => (
            Answer::new("The lowest densities are the most unusual", describe_density(summary)),
            "`foldwise predict` writes each row's log_density. `foldwise sample` draws new rows.",
        ),
    };
    let answers =
        [result.and(describe_density_extremes(summary)), trust, Answer::new("Review the most unusual rows", next)];
    let overview = summary.contours.iter().map(contours).chain((summary.curve.len() > 1).then(|| candidates(summary)));
    let sections = [
        Section::new("Unusual rows", "", summary.outliers.iter().flat_map(draw_outliers)),
        Section::new("The model", describe_density(summary), overview),
        Section::new(
            "Each column by itself",
            "The line should follow the bars.",
            summary.marginals.iter().map(marginal),
        ),
    ];
    let origin = Origin { command: "density", options: &summary.options, table: &summary.table };
    Page::new("How the rows are spread".into(), origin, answers, sections)
}

fn draw_outliers(OutlierSummary { thresholds, columns }: &OutlierSummary) -> [Figure; 2] {
    let rows =
        thresholds.iter().map(|of| [of.score.to_string(), format!("{}%", 100.0 * of.fraction), grouped(of.rows)]);
    let bars = columns.iter().map(|of| Bar::new(&of.column, of.fraction, percent(of.fraction)));
    [
        Figure::new("Thresholds", Grid::new("r", ["outlier_score above", "of the table", "rows"], rows))
            .caption("The score ranks rows. It does not say how many of them are wrong."),
        Figure::new("What makes the top rows unusual", Bars::new(bars))
            .caption("Each column's mean part in the highest scores."),
    ]
}

fn contours(DensityGrid { view, densities }: &DensityGrid) -> Figure {
    let mut plot = counts(&view.grid, [&view.axes[0], &view.axes[1]], |_, _| "grey".into());
    let mut descending = densities.concat();
    descending.sort_by(|a, b| b.total_cmp(a));
    for (index, share) in ENCLOSED.into_iter().enumerate() {
        let mut left = share * descending.iter().sum::<f64>();
        let level = descending.iter().find(|&&density| {
            left -= density;
            left <= 0.0
        });
        let segments =
            level.map(|&level| Lattice::of_values(&view.grid, densities).contour(densities, level)).unwrap_or_default();
        if !segments.is_empty() {
            plot.segments(&series(index), segments).named(percent(share));
        }
    }
    Figure::new("Contours", plot)
        .caption(format!("From the inside out, each encloses this share of the density in view. Grey cells hold at least {MIN_DISCLOSED_COUNT} rows."))
}

fn candidates(summary: &DensitySummary) -> Figure {
    let (all, across) = (&summary.curve, if summary.bandwidth.is_some() { "bandwidth" } else { "components" });
    let point = |candidate: &DensityCandidate| (candidate.size, candidate.validation);
    let sizes = all.iter().map(|candidate| candidate.size);
    let x = if summary.bandwidth.is_some() { Axis::fitting(across, sizes) } else { Axis::whole(across, sizes) };
    let mut plot = Plot::new(x, Axis::linear("mean log density", all.iter().map(|candidate| candidate.validation)));
    for (index, (label, name)) in
        [("full", "full covariances"), ("diag", "diagonal covariances"), ("kde", "kernel density")]
            .into_iter()
            .enumerate()
    {
        let mut points: Vec<_> = all.iter().filter(|candidate| candidate.label == label).map(point).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        if !points.is_empty() {
            plot.line(&series(index), points.clone()).named(name).dots(&series(index), points);
        }
    }
    plot.dots("chosen", all.iter().filter(|candidate| candidate.chosen).map(point)).named("chosen");
    Figure::new("How it was chosen", plot).caption("On held-out training rows. Higher is better.")
}

fn marginal(MarginalDensity { column, range: (low, high), model, observed }: &MarginalDensity) -> Figure {
    let locate = |position: f64, bins: &[f64]| low + (high - low) * position / bins.len() as f64;
    let heights = model.iter().chain(observed).map(|density| 1.05 * density).chain([0.0]);
    let mut plot = Plot::new(Axis::exact(column, [*low, *high]), Axis::exact("density", heights).bare());
    let bars = observed
        .iter()
        .enumerate()
        .map(|(bin, &density)| [(locate(bin as f64, observed), 0.0), (locate(bin as f64 + 1.0, observed), density)]);
    plot.boxes("grey", 0.55, bars).named("rows");
    plot.line("s0", model.iter().enumerate().map(|(bin, &density)| (locate(bin as f64 + 0.5, model), density)))
        .named("model");
    Figure::new(column, plot)
}
