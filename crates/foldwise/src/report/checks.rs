//! Test predictions against the truth.

use std::cmp::Reverse;

use super::axis::Axis;
use super::figure::{Bar, Bars, Cell, Figure, Grid, LONGEST_PART};
use super::grid::{Lattice, cells, counts};
use super::page::Section;
use super::plot::{Plot, series};
use super::scores::TestResults;
use super::words::abridge;
use crate::model::{CalibrationBin, CountGrid, DecisionCurve, LiftBin, RocCurve, ThresholdPoint, Timeline};
use crate::wording::{count, grouped, percent};

/// More classes than this are drawn as a heat map instead of a table.
const TABLED_CLASSES: usize = 6;
const DRAWN_CLASSES: usize = 50;
const SHOWN_MISTAKES: usize = 12;
const DIAGONAL: [(f64, f64); 2] = [(0.0, 0.0), (1.0, 1.0)];

pub fn build_section(results: TestResults<'_>) -> Section {
    let TestResults { target, classes, checks, .. } = results;
    let mut figures = Vec::new();
    figures.extend(checks.timeline.as_ref().map(|timeline| plot_timeline(timeline, results)));
    figures.push(plot_lift(&checks.lift, target));
    figures.extend(checks.decision.iter().flat_map(plot_decision_curves));
    let predicted = format!("predicted {target}");
    let actual = format!("actual {target}");
    let line_meaning = match results.objective.quantile() {
        Some(quantile) => format!("{} of the rows should lie below the line.", percent(quantile)),
        None => "Perfect predictions would lie on the line.".into(),
    };
    let with_guide = |grid: &CountGrid, upwards: &str, slope: f64| {
        let mut plot = counts(grid, [&predicted, upwards], |_, _| series(0));
        plot.line("guide", [grid.x.0, grid.x.1].map(|x| (x, slope * x)));
        plot
    };
    figures.extend(checks.predicted_actual.iter().map(|grid| {
        Figure::new("Predicted against actual", with_guide(grid, &actual, 1.0))
            .caption(format!("Stronger cells hold more rows. {line_meaning}"))
    }));
    figures.extend(checks.residuals.iter().map(|grid| {
        Figure::new("Residuals", with_guide(grid, "actual less predicted", 0.0))
            .caption("A bend means a missed pattern. A funnel means that some predictions are surer than others.")
    }));
    if !checks.confusion.is_empty() {
        figures.extend([calibration(&checks.calibration, classes), roc(&checks.roc)]);
        if classes.len() <= TABLED_CLASSES {
            figures.push(confusion_table(&checks.confusion, classes));
        } else {
            figures.extend([mistakes(&checks.confusion, classes), confusion_map(&checks.confusion, classes)]);
        }
    }
    Section::new("Predictions against the truth", "On the test rows.", figures)
}

fn plot_timeline(timeline: &Timeline, results: TestResults<'_>) -> Figure {
    let buckets = &timeline.buckets;
    let times = buckets.iter().map(|bucket| bucket.time);
    let x = if timeline.is_date { Axis::dates(&timeline.column, times) } else { Axis::exact(&timeline.column, times) };
    let title = match results.classes {
        [_, second, ..] => format!("share that is {second}"),
        _ => results.target.into(),
    };
    let mut plot =
        Plot::new(x, Axis::linear(&title, buckets.iter().flat_map(|bucket| [bucket.actual, bucket.predicted])));
    plot.line("s0", buckets.iter().map(|bucket| (bucket.time, bucket.actual))).named("actual");
    plot.line("s1", buckets.iter().map(|bucket| (bucket.time, bucket.predicted))).named("predicted");
    let bucket_size = buckets.get(buckets.len() / 2).map_or(0, |bucket| bucket.rows);
    Figure::new("Over time", plot)
        .caption(format!("Each point is the mean of about {}.", count(bucket_size, "row")))
        .double_width()
}

fn plot_lift(bins: &[LiftBin], target: &str) -> Figure {
    let mut end = 0.0;
    let get_center = |bin: &LiftBin| {
        end += 100.0 * bin.exposure_fraction;
        end - 50.0 * bin.exposure_fraction
    };
    let centers: Vec<f64> = bins.iter().map(get_center).collect();
    let points = || centers.iter().copied().zip(bins);
    let rates = bins.iter().flat_map(|bin| [bin.predicted, bin.low, bin.high.min(2.0 * bin.observed), 0.0]);
    let mut plot = Plot::new(
        Axis::exact("percentile of the predicted rate", [0.0, 100.0]),
        Axis::linear(&format!("rate of {target}"), rates),
    );
    plot.line("s1", points().map(|(x, bin)| (x, bin.predicted))).named("predicted");
    plot.segments("s0", points().map(|(x, bin)| [(x, bin.low), (x, bin.high)]));
    plot.dots("s0", points().map(|(x, bin)| (x, bin.observed))).named("observed");
    Figure::new("Lift", plot).caption(
        "A steeper rise separates the rows better. The predictions are right where the 95% bars reach the line. Rates and \
         percentiles are by exposure, if the model has one.",
    )
}

fn plot_decision_curves(curve: &DecisionCurve) -> [Figure; 2] {
    /// Below this threshold, a linear axis would hide the neighbourhood of the decision.
    const MIN_LINEAR_THRESHOLD: f64 = 0.1;
    let title = format!("threshold on the probability of {}", abridge(&curve.class, LONGEST_PART));
    let list_points = |get_value: fn(&ThresholdPoint) -> f64| {
        curve.points.iter().map(move |point| (point.threshold, get_value(point)))
    };
    let start_plot = |y_title: &str, max: f64| {
        let x = match curve.threshold.filter(|&threshold| threshold < MIN_LINEAR_THRESHOLD) {
            Some(threshold) => Axis::fitting(&title, [0.1 * threshold, 1.0]),
            None => Axis::exact(&title, [0.0, 1.0]),
        };
        let mut plot = Plot::new(x, Axis::linear(y_title, [0.0, max]));
        if let Some(threshold) = curve.threshold.filter(|_| !curve.points.is_empty()) {
            plot.line("guide", [(threshold, 0.0), (threshold, max)]).named("the model's threshold");
        }
        plot
    };
    let max_cost = curve.points.iter().map(|point| point.expected_cost).fold(0.0, f64::max);
    let mut cost_plot = start_plot("cost per row", max_cost);
    cost_plot.line("s0", list_points(|point| point.expected_cost));
    let mut rate_plot = start_plot("share", 1.0);
    rate_plot.line("s0", list_points(|point| point.precision)).named("precision");
    rate_plot.line("s1", list_points(|point| point.recall)).named("recall");
    [
        Figure::new("Expected cost", cost_plot)
            .caption("With calibrated probabilities, the cost is lowest near the model's threshold."),
        Figure::new("Precision and recall", rate_plot)
            .caption("Precision is the share of flagged rows that are right. Recall is the share of the class found."),
    ]
}

fn unit_square(x: &str, y: &str) -> Plot {
    let mut plot = Plot::new(Axis::linear(x, [0.0, 1.0]), Axis::linear(y, [0.0, 1.0]));
    plot.line("guide", DIAGONAL);
    plot
}

fn calibration(bins: &[CalibrationBin], classes: &[String]) -> Figure {
    let of = if let [_, second] = classes { second } else { "the predicted class" };
    let mut plot = unit_square(&format!("probability given to {of}"), "share that came true");
    plot.segments("s0", bins.iter().map(|bin| [(bin.predicted, bin.low), (bin.predicted, bin.high)]));
    plot.dots("s0", bins.iter().map(|bin| (bin.predicted, bin.observed)));
    Figure::new("Calibration", plot).caption("The probabilities mean what they say where the 95% bars reach the line.")
}

fn roc(curves: &[RocCurve]) -> Figure {
    let mut plot = unit_square("false alarms, as a share of the other rows", "share of the class found");
    for (index, curve) in curves.iter().enumerate() {
        plot.line(&series(index), curve.points.iter().copied()).named(format!("AUC {:.2}: {}", curve.auc, curve.class));
    }
    Figure::new("ROC curve", plot).caption("Nearer the top left is better, and the diagonal is chance.")
}

fn total(counts: &[usize]) -> f64 {
    counts.iter().map(|&rows| rows as f64).sum::<f64>().max(1.0)
}

fn confusion_table(confusion: &[Vec<usize>], classes: &[String]) -> Figure {
    let row = |(class, counts): (&String, &Vec<usize>)| {
        let cells = counts.iter().map(|&rows| Cell::shaded(grouped(rows), rows as f64 / total(counts)));
        std::iter::once(class.clone().into()).chain(cells).collect::<Vec<_>>()
    };
    let header = std::iter::once("actual").chain(classes.iter().map(String::as_str));
    Figure::new("Confusion matrix", Grid::new("ls", header, classes.iter().zip(confusion).map(row)))
        .caption("Each row is an actual class, and each column a predicted one.")
}

fn mistakes(confusion: &[Vec<usize>], classes: &[String]) -> Figure {
    let mut wrong: Vec<_> =
        cells(confusion).filter(|&(predicted, actual, rows)| predicted != actual && rows > 0).collect();
    wrong.sort_by_key(|&(.., rows)| Reverse(rows));
    let bar = |&(predicted, actual, rows): &(usize, usize, usize)| {
        Some(Bar::new(
            format!(
                "{} taken for {}",
                abridge(classes.get(actual)?, LONGEST_PART),
                abridge(classes.get(predicted)?, LONGEST_PART)
            ),
            rows as f64,
            grouped(rows),
        ))
    };
    Figure::new("Commonest mistakes", Bars::new(wrong.iter().take(SHOWN_MISTAKES).filter_map(bar)))
        .caption("In test rows.")
}

fn confusion_map(confusion: &[Vec<usize>], classes: &[String]) -> Figure {
    let mut drawn: Vec<usize> = (0..confusion.len().min(classes.len())).collect();
    drawn.sort_by_cached_key(|&class| Reverse(total(&confusion[class]) as u64));
    drawn.truncate(DRAWN_CLASSES);
    drawn.sort_unstable();
    let every = drawn.len().div_ceil(6);
    let numbers: Vec<String> =
        (1..=drawn.len()).map(|rank| if rank % every == 0 { rank.to_string() } else { String::new() }).collect();
    let names: Vec<String> =
        drawn.iter().enumerate().rev().map(|(rank, &class)| format!("{}. {}", rank + 1, classes[class])).collect();
    let mut plot =
        Plot::new(Axis::cells("number of the predicted class", &numbers), Axis::cells("actual class", &names));
    let shares = |&actual: &usize| {
        let (counts, all) = (&confusion[actual], total(&confusion[actual]));
        drawn.iter().map(|&predicted| counts.get(predicted).map_or(0.0, |&rows| rows as f64 / all)).collect()
    };
    let shares: Vec<Vec<f64>> = drawn.iter().rev().map(shares).collect();
    Lattice::UNIT.shade(&mut plot, cells(&shares).map(|(across, up, share)| (across, up, series(0), share)));
    let scope = if drawn.len() < classes.len() {
        format!(" These are the {DRAWN_CLASSES} commonest classes.")
    } else {
        String::new()
    };
    let caption = format!("The share of each actual class given each prediction; full colour is all of it.{scope}");
    Figure::new("Confusion matrix", plot).caption(caption).wide()
}
