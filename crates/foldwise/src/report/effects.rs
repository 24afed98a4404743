//! What each column, and each pair of columns, adds to a prediction.

use super::axis::{Axis, extent};
use super::constraints::describe_direction;
use super::effect_scale::EffectScale;
use super::figure::{Bar, Bars, Cell, Figure, Grid};
use super::grid::{Lattice, cells};
use super::page::Section;
use super::plot::{Plot, Point, series};
use crate::model::{Effect, EffectCurve, EffectGrid, FitSummary, InfluentialTerm, PairEffect, TextEffect};
use crate::table::format_date;
use crate::wording::{format_value, percent};

/// The share of a plot's height that shows where the rows are.
const STRIP: f64 = 0.14;
const MOST_TICKS: usize = 6;
/// More letters of classes' names would be chopped up in a table of the usual width.
const MOST_HEADER_LETTERS: usize = 24;

pub fn singles(summary: &FitSummary) -> Section {
    // Every scale reaches the largest term's size, so that a small effect looks small.
    let reach = summary.importance.first().map_or(0.0, |term| term.size);
    let scale = &EffectScale::new(summary);
    let class = if let [_, class] = &summary.classes[..] { Some(class) } else { None };
    let quantity = scale.describe_quantity(class);
    let plot_curves = |effect: &Effect, at: &[f64], x: Axis| {
        curves(effect, at, x, scale, reach).append_caption(describe_direction(summary, &effect.column))
    };
    let figure = |effect: &Effect| match (&effect.at, &effect.curves[..]) {
        (EffectGrid::Numbers(at), _) => plot_curves(effect, at, Axis::exact(&effect.column, at.iter().copied())),
        (EffectGrid::Dates(at), _) => plot_curves(effect, at, Axis::dates(&effect.column, at.iter().copied())),
        (EffectGrid::Levels(names), [curve]) => {
            levels(effect, names, curve, scale, reach).caption(format!("Share of the rows, and change in {quantity}."))
        }
        (EffectGrid::Levels(names), _) => {
            let most =
                if effect.curves.len() < summary.classes.len() { ", for the classes that it moves most" } else { "" };
            let legend =
                if summary.blend.is_none() { " One in brackets is within its 95% margin of none." } else { "" };
            levels_by_class(effect, names, scale, reach).caption(format!("Change in {quantity}{most}.{legend}"))
        }
    };
    let bands = if summary.blend.is_some() {
        ", in the closest additive approximation of the blend"
    } else {
        ", with its 95% band"
    };
    let introduction = format!(
        "How each changes {quantity}, compared with an average row{bands}.{} Grey shows where the rows are. These are \
         associations: changing a column need not change {}.",
        if scale.is_multiplicative() { " The changes multiply." } else { "" },
        summary.target
    );
    Section::new("What each column does", introduction, summary.effects.iter().map(figure))
}

fn curves(effect: &Effect, at: &[f64], x: Axis, scale: &EffectScale, reach: f64) -> Figure {
    let shifted = |curve: &EffectCurve, side: f64| -> Vec<Point> {
        at.iter()
            .zip(&curve.values)
            .zip(curve.margins.iter().chain(std::iter::repeat(&0.0)))
            .map(|((&x, value), margin)| (x, value + side * margin))
            .collect()
    };
    let (low, high) = extent(effect.curves.iter().flat_map(|curve| &curve.values).copied().chain([-reach, reach]));
    let room = 0.25 * (high - low);
    let edges = effect.curves.iter().flat_map(|curve| [shifted(curve, -1.0), shifted(curve, 1.0)]).flatten();
    let (low, high) = extent(edges.map(|(_, y)| y.max(low - room).min(high + room)).chain([low, high]));
    let strip = STRIP * (high - low);
    let floor = low - 1.1 * strip;
    let class = if let [curve] = &effect.curves[..] { curve.class.as_ref() } else { None };
    let mut plot = Plot::new(x, scale.build_axis(class, [floor, high + 0.3 * strip]));
    plot.boxes(
        "grey",
        0.55,
        spread(at, &effect.row_fractions).map(|(from, to, height)| [(from, floor), (to, floor + strip * height)]),
    );
    plot.line("guide", [at.first(), at.last()].into_iter().flatten().map(|&x| (x, 0.0)));
    for (index, curve) in effect.curves.iter().enumerate() {
        plot.band(&series(index), shifted(curve, -1.0), shifted(curve, 1.0)).line(&series(index), shifted(curve, 0.0));
        if let (Some(class), true) = (&curve.class, effect.curves.len() > 1) {
            plot.named(class);
        }
    }
    let missing: Vec<String> =
        effect.curves.iter().filter_map(|curve| Some(scale.format_effect(curve.missing?))).collect();
    let caption =
        if missing.is_empty() { String::new() } else { format!("A missing value gives {}.", missing.join(", ")) };
    Figure::new(&effect.column, plot).caption(caption)
}

/// A histogram of the rows: each bar's two ends, and its height from 0 to 1.
fn spread(at: &[f64], shares: &[f64]) -> impl Iterator<Item = (f64, f64, f64)> {
    const BINS: usize = 24;
    let (low, high) = extent(at.iter().copied());
    let (width, mut bins) = ((high - low) / BINS as f64, [0.0; BINS]);
    for (index, (&place, share)) in at.iter().zip(shares).enumerate() {
        // A place stands for the rows nearer to it than to its neighbours.
        let [from, to] = [index.wrapping_sub(1), index + 1].map(|next| (at.get(next).unwrap_or(&place) + place) / 2.0);
        let [first, last] = [from, to].map(|end| (((end - low) / width) as usize).min(BINS - 1));
        (first..=last).for_each(|bin| bins[bin] += share / (last + 1 - first) as f64);
    }
    let tallest = bins.into_iter().fold(f64::MIN_POSITIVE, f64::max);
    (0..BINS).map(move |bin| (low + bin as f64 * width, low + (bin + 1) as f64 * width, bins[bin] / tallest))
}

fn levels(effect: &Effect, names: &[String], curve: &EffectCurve, scale: &EffectScale, reach: f64) -> Figure {
    let bar = |(index, ((name, share), &value)): (usize, ((&String, &f64), &f64))| Bar {
        interval: curve.margins.get(index).map(|margin| (value - margin, value + margin)),
        ..Bar::new(format!("{name} ({})", percent(*share)), value, scale.format_effect(value))
    };
    let bars = names.iter().zip(&effect.row_fractions).zip(&curve.values).enumerate().map(bar);
    Figure::new(&effect.column, Bars::around(0.0, [-reach, reach], bars))
}

fn levels_by_class(effect: &Effect, names: &[String], scale: &EffectScale, reach: f64) -> Figure {
    let largest = effect.curves.iter().flat_map(|curve| &curve.values).fold(reach, |most, value| most.max(value.abs()));
    let row = |(index, (name, share)): (usize, (&String, &f64))| {
        let cell = move |curve: &EffectCurve| {
            let value = *curve.values.get(index)?;
            let is_uncertain = curve.margins.get(index).is_some_and(|&margin| margin > value.abs());
            let text = scale.format_effect(value);
            Some(Cell::shaded(if is_uncertain { format!("({text})") } else { text }, value / largest))
        };
        std::iter::once(format!("{name} ({})", percent(*share)).into()).chain(effect.curves.iter().filter_map(cell))
    };
    let header = std::iter::once("").chain(effect.curves.iter().filter_map(|curve| curve.class.as_deref()));
    let is_crowded = header.clone().map(|class| class.chars().count()).sum::<usize>() > MOST_HEADER_LETTERS;
    let figure = Figure::new(
        &effect.column,
        Grid::new("ls", header, names.iter().zip(&effect.row_fractions).enumerate().map(row)),
    );
    if is_crowded { figure.wide() } else { figure }
}

pub fn build_text_section(summary: &FitSummary) -> Section {
    let scale = EffectScale::new(summary);
    let build_figure = |effect: &TextEffect| {
        let to_bar = |term: &InfluentialTerm| {
            let class = term.class.as_ref().filter(|_| summary.classes.len() > 2).map(|class| format!(" → {class}"));
            let label = format!("{} ({}){}", term.term, percent(term.row_fraction), class.unwrap_or_default());
            Bar::new(label, term.effect, scale.format_effect(term.effect))
        };
        Figure::new(&effect.column, Bars::around(0.0, [], effect.terms.iter().map(to_bar)))
    };
    let class = if let [_, class] = &summary.classes[..] { Some(class) } else { None };
    let introduction = format!(
        "The change in {} for a text of that word alone, and the fraction of the texts that have the word.",
        scale.describe_quantity(class)
    );
    Section::new("The most influential words", introduction, summary.text_effects.iter().map(build_figure))
}

pub fn pairs(summary: &FitSummary) -> Section {
    let is_mapped =
        |pair: &PairEffect| summary.maps.iter().any(|map| map.columns.iter().all(|name| pair.columns.contains(name)));
    let introduction =
        "What two columns do together, beyond their own effects. Blank cells have no rows, or next to no effect.";
    Section::new(
        "What pairs of columns do",
        introduction,
        summary.pairs.iter().filter(|pair| !is_mapped(pair)).map(|pair| heat_map(pair, &EffectScale::new(summary))),
    )
}

fn cell_axis(title: &str, places: &EffectGrid) -> Axis {
    let thinned = |values: &[f64], spell: fn(f64) -> String| {
        let every = values.len().div_ceil(MOST_TICKS);
        values
            .iter()
            .enumerate()
            .map(|(index, &value)| if index % every == 0 { spell(value) } else { String::new() })
            .collect()
    };
    let names: Vec<String> = match places {
        EffectGrid::Numbers(values) => thinned(values, format_value),
        EffectGrid::Dates(days) => thinned(days, |days| format_date(days.floor())),
        EffectGrid::Levels(names) => names.clone(),
    };
    Axis::cells(title, &names)
}

fn heat_map(pair: &PairEffect, scale: &EffectScale) -> Figure {
    let mut plot = Plot::new(cell_axis(&pair.columns[0], &pair.at[0]), cell_axis(&pair.columns[1], &pair.at[1]));
    let seen = || {
        cells(&pair.values)
            .zip(cells(&pair.row_fractions))
            .filter(|(_, (.., share))| *share > 0.0)
            .map(|(cell, _)| cell)
    };
    let largest = seen().fold(0.0, |most: f64, (.., value)| most.max(value.abs()));
    for (ink, sign, verb) in [("s0", 1.0, "raises"), ("s1", -1.0, "lowers")] {
        let side = || seen().filter(|(.., value)| sign * value > 0.02 * largest);
        Lattice::UNIT
            .shade(&mut plot, side().map(|(up, across, value)| (across, up, ink.into(), value.abs() / largest)));
        if let Some(most) = side().map(|(.., value)| value.abs()).reduce(f64::max) {
            plot.named(format!("{verb}, to {}", scale.format_effect(sign * most)));
        }
    }
    // Grey print tells no hues apart, so the cells that lower the prediction most are also marked.
    let lowering = seen().filter(|(.., value)| -value > 0.3 * largest);
    plot.segments("ink", lowering.map(|(up, across, _)| [0.3, 0.7].map(|end| (across as f64 + end, up as f64 + 0.5))));
    Figure::new(pair.columns.join(" × "), plot)
        .caption(format!("Change in {}.", scale.describe_quantity(pair.class.as_ref())))
}
