//! The effect of a location, as a map.

use foldwise_core::stats::{QuantileMethod, compute_quantile};

use super::axis::{Axis, extent};
use super::effect_scale::EffectScale;
use super::figure::Figure;
use super::grid::shade_boxes;
use super::page::Section;
use super::plot::{Plot, Point};
use crate::model::{FitSummary, LocationEffect, MapCell};

/// A map whose width over its height is outside this range is padded to it.
const ASPECT_RATIOS: (f64, f64) = (1.15, 2.5);
/// Full colour stands for this quantile of the cells' absolute effects, so that a few cells do not fade the others.
const FULL_COLOUR_QUANTILE: f64 = 0.95;

fn get_corners(cell: &MapCell) -> [Point; 2] {
    [(cell.longitude.0, cell.latitude.0), (cell.longitude.1, cell.latitude.1)]
}

fn plot_map(map: &LocationEffect, scale: &EffectScale) -> Figure {
    let corners = || map.cells.iter().flat_map(get_corners);
    let (west, east) = extent(corners().map(|corner| corner.0));
    let (south, north) = extent(corners().map(|corner| corner.1));
    let true_ratio = (east - west) * LocationEffect::compute_longitude_scale(south.midpoint(north)) / (north - south);
    let ratio = true_ratio.clamp(ASPECT_RATIOS.0, ASPECT_RATIOS.1);
    let pad = |low: f64, high: f64, factor: f64| {
        [-0.5, 0.5].map(|side| low.midpoint(high) + side * factor.max(1.0) * (high - low))
    };
    let x = Axis::linear(&map.columns[0], pad(west, east, ratio / true_ratio));
    let y = Axis::linear(&map.columns[1], pad(south, north, true_ratio / ratio));
    let mut plot = Plot::new(x, y).with_aspect_ratio(ratio);
    let mut sizes: Vec<f64> = map.cells.iter().map(|cell| cell.value.abs()).collect();
    sizes.sort_by(f64::total_cmp);
    let full_size = compute_quantile(&sizes, FULL_COLOUR_QUANTILE, QuantileMethod::Nearest).max(f64::MIN_POSITIVE);
    for (ink, sign) in [("s0", 1.0), ("s1", -1.0)] {
        let cells = || map.cells.iter().filter(|cell| sign * cell.value > 0.0);
        shade_boxes(
            &mut plot,
            cells().map(|cell| (get_corners(cell), ink.into(), (cell.value.abs() / full_size).min(1.0))),
        );
        if let Some(largest) = cells().map(|cell| cell.value.abs()).reduce(f64::max) {
            let suffix = if largest > full_size { " or beyond" } else { "" };
            plot.named(scale.format_effect(sign * largest.min(full_size)) + suffix);
        }
    }
    // Grey print tells no hues apart, so the cells that lower the prediction most are also marked.
    let mark = |cell: &MapCell| {
        let (west, east) = cell.longitude;
        [0.35, 0.65].map(|end| (west + end * (east - west), cell.latitude.0.midpoint(cell.latitude.1)))
    };
    plot.segments("ink", map.cells.iter().filter(|cell| cell.value < -0.5 * full_size).map(mark));
    Figure::new(format!("{} and {}", map.columns[1], map.columns[0]), plot)
        .caption(format!("Change in {}. Blank areas have too few rows.", scale.describe_quantity(map.class.as_ref())))
        .wide()
}

pub fn build_section(summary: &FitSummary) -> Section {
    let scale = EffectScale::new(summary);
    let introduction = "The whole effect of moving a row to each place, compared with an average place. Its other columns \
                        are held still.";
    Section::new("What the location does", introduction, summary.maps.iter().map(|map| plot_map(map, &scale)))
}
