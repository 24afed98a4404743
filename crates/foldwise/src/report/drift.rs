//! Drift as sentences, as a table and as plots.

use super::figure::{Bar, Bars, Figure, Grid, LONGEST_PART};
use super::page::Section;
use super::words::abridge;
use crate::model::{DistributionShift, Drift, EffectGrid};
use crate::privacy::MIN_DISCLOSED_COUNT;
use crate::table::format_date;
use crate::wording::{count, format_value, grouped, percent};

/// The columns that are plotted even if they have not drifted, and the most that are plotted.
const MIN_PLOT_COUNT: usize = 2;
const MAX_PLOT_COUNT: usize = 23;

pub fn has_drifted(drift: &Drift) -> bool {
    drift.prediction.iter().chain(&drift.columns).any(|shift| shift.has_drifted)
}

pub fn describe_drift(drift: &Drift) -> String {
    let drifted_count = drift.columns.iter().filter(|shift| shift.has_drifted).count();
    let columns = match (drifted_count, drift.columns.len()) {
        (_, 0) if drift.prediction.is_none() => {
            return format!(
                "Not measured, since that needs {MIN_DISCLOSED_COUNT} rows and a column other than the model's time."
            );
        }
        (0, _) => "No column has drifted".into(),
        (_, total) => {
            let verb = if drifted_count == 1 { "has" } else { "have" };
            format!("{} of {} {verb} drifted", grouped(drifted_count), count(total, "column"))
        }
    };
    let predictions = match (drift.prediction.as_ref().map(|shift| shift.has_drifted), drifted_count) {
        (None, _) => "",
        (Some(false), 0) => ", and nor have the predictions",
        (Some(false), _) => ", but the predictions have not",
        (Some(true), 0) => ", but the predictions have",
        (Some(true), _) => ", and so have the predictions",
    };
    format!("{columns}{predictions}.")
}

/// One bin's label, and its fractions of the training and of the new rows.
struct Bin {
    label: String,
    training: f64,
    current: f64,
}

/// The bins that have any rows.
fn list_bins(shift: &DistributionShift) -> Vec<Bin> {
    let label_intervals = |edges: &[f64], format_edge: fn(f64) -> String| {
        let edges: Vec<String> = edges.iter().map(|&edge| format_edge(edge)).collect();
        let last = edges.last().map_or_else(|| "any value".into(), |edge| format!("over {edge}"));
        let first = edges.first().map(|edge| format!("up to {edge}"));
        let inner = edges.array_windows().map(|[low, high]| format!("{low} to {high}"));
        first.into_iter().chain(inner).chain([last, "missing".into()]).collect()
    };
    let labels: Vec<String> = match &shift.bins {
        EffectGrid::Numbers(edges) => label_intervals(edges, format_value),
        EffectGrid::Dates(edges) => label_intervals(edges, |days| format_date(days.floor())),
        EffectGrid::Levels(names) => {
            let names = names.iter().map(|name| abridge(name, LONGEST_PART));
            names.chain(["other levels".into(), "unseen or missing".into()]).collect()
        }
    };
    let fractions = shift.training.iter().zip(&shift.current);
    let bins = labels.into_iter().zip(fractions).map(|(label, (&training, &current))| Bin { label, training, current });
    bins.filter(|bin| bin.training + bin.current > 0.0).collect()
}

/// The header and rows of a table of the predictions and of up to `max_column_count` columns.
pub fn tabulate_drift(drift: &Drift, max_column_count: usize) -> (Vec<String>, Vec<Vec<String>>) {
    let build_row = |name: String, shift: &DistributionShift| {
        let bins = list_bins(shift);
        let largest_gain = bins.iter().max_by(|a, b| (a.current - a.training).total_cmp(&(b.current - b.training)));
        let describe = |bin: &Bin| format!("yes ({}: {} → {})", bin.label, percent(bin.training), percent(bin.current));
        let change = largest_gain.filter(|_| shift.has_drifted).map(describe);
        vec![
            name,
            percent(shift.distance),
            change.unwrap_or_else(|| if shift.has_drifted { "yes" } else { "no" }.into()),
        ]
    };
    let prediction = drift.prediction.iter().map(|shift| build_row(format!("({})", shift.name), shift));
    let columns = drift.columns.iter().take(max_column_count).map(|shift| build_row(shift.name.clone(), shift));
    (["", "rows moved", "drifted"].map(String::from).into(), prediction.chain(columns).collect())
}

fn plot_shift(shift: &DistributionShift) -> Figure {
    let to_bar = |bin: Bin| Bar {
        reference: Some(bin.training),
        ..Bar::new(bin.label, bin.current, format!("{} → {}", percent(bin.training), percent(bin.current)))
    };
    let status = if shift.has_drifted { "Drifted" } else { "No drift" };
    Figure::new(&shift.name, Bars::new(list_bins(shift).into_iter().map(to_bar)))
        .caption(format!("{status}: {} of the rows moved.", percent(shift.distance)))
}

pub fn build_sections(drift: &Drift) -> [Section; 2] {
    let (header, rows) = tabulate_drift(drift, usize::MAX);
    let table = Figure::new("", Grid::new("lrl", header, rows)).wide().caption(
        "\"Rows moved\" is the share of the rows that would have to change bins to match training. Drift means over 10%, \
         and more than chance explains. The bin that grew most is in brackets.",
    );
    let columns =
        drift.columns.iter().enumerate().filter(|(index, shift)| shift.has_drifted || *index < MIN_PLOT_COUNT);
    let plotted = drift.prediction.iter().chain(columns.map(|(_, shift)| shift).take(MAX_PLOT_COUNT));
    let introduction = "Bars show the share of the new rows in each bin, and marks show that of the training rows.";
    [
        Section::new("Training rows against new rows", introduction, plotted.map(plot_shift)),
        Section::new("Drift by column", describe_drift(drift), [table]),
    ]
}
