//! How `fit` chose: losses against capacity, rows and penalty.

use super::axis::Axis;
use super::figure::Figure;
use super::fit_text::get_loss_name;
use super::page::Section;
use super::plot::Plot;
use crate::model::{CurvePoint, FitSummary};

/// Losses above this multiple of the chosen one run off the plot, which keeps the bottom of the curve legible.
const CEILING: f64 = 50.0;

fn losses(points: &[CurvePoint], across: &str, loss: &str) -> Plot {
    // A squared error is plotted as its root, which is in the target's units.
    let (loss, convert): (_, fn(f64) -> f64) =
        if loss == "mean squared error" { ("RMSE", f64::sqrt) } else { (loss, std::convert::identity) };
    let convert_point = |point: &CurvePoint| CurvePoint {
        train: convert(point.train),
        validation: convert(point.validation),
        ..point.clone()
    };
    let points: Vec<CurvePoint> = points.iter().map(convert_point).collect();
    let mut sorted: Vec<&CurvePoint> = points.iter().filter(|_| points.len() > 1).collect();
    sorted.sort_by(|a, b| a.size.total_cmp(&b.size));
    let chosen = sorted.iter().find(|point| point.chosen).map(|point| (point.size, point.validation));
    let ceiling = chosen.map_or(f64::MAX, |(_, loss)| convert(CEILING) * loss);
    let heights = sorted.iter().flat_map(|point| [point.train, point.validation]).map(|loss| loss.min(ceiling));
    let mut plot = Plot::new(Axis::fitting(across, sorted.iter().map(|point| point.size)), Axis::linear(loss, heights));
    let held_out = sorted.iter().map(|point| (point.size, point.validation));
    plot.line("s0", held_out.clone()).named("held-out rows").dots("s0", held_out.filter(|_| points.len() <= 12));
    plot.line("s1", sorted.iter().map(|point| (point.size, point.train))).named("training rows");
    plot.dots("chosen", chosen).named("chosen");
    plot
}

pub fn section(summary: &FitSummary, error_parts: Figure) -> Section {
    let mut tried: Vec<&CurvePoint> = summary.capacity_curve.iter().collect();
    tried.sort_by(|a, b| a.size.total_cmp(&b.size));
    let name = |point: &&CurvePoint| format!("{}{}", point.label, if point.chosen { " (chosen)" } else { "" });
    let tried = tried.iter().map(name).collect::<Vec<_>>().join("; ");
    let loss_name = get_loss_name(summary.chosen.objective);
    let figures = [
        Figure::new("Capacity", losses(&summary.capacity_curve, "parameters", loss_name))
            .caption(format!("From the left: {tried}.")),
        Figure::new("Learning curve", losses(&summary.learning_curve, "rows fitted to", loss_name))
            .caption("If the lines are still far apart on the right, more rows would help."),
        Figure::new("Penalty", losses(&summary.penalty_curve, "strength", loss_name))
            .caption("A stronger penalty gives a simpler model."),
        error_parts,
    ];
    let introduction = "Lower is better. A model can always fit its own rows more closely, so the held-out line is the one \
                        that counts. The test rows play no part here.";
    Section::new("How it was chosen", introduction, figures)
}
