//! A density of one or two columns at a time, on grids that a report can draw.

use foldwise_core::rows::Matrix;

use crate::Result;
use crate::model::{Density, DensityGrid, MarginalDensity};
use crate::workflow::space::Space;
use crate::workflow::view::{Binning, MAX_BIN_COUNT, build_plane_view, compute_axis_range, find_bin, iter_midpoints};

const SHOWN_COLUMNS: usize = 12;

/// The density of the numbers `features` at `places`, which hold their values in turn. Both are in their own units.
fn densities(space: &Space<'_>, density: &Density, features: &[usize], places: &[f64]) -> Result<Vec<f64>> {
    let numbers = space.encoding.list_numbers();
    let own = features.iter().map(|&feature| numbers[feature]);
    let scaled: Vec<f64> =
        places.iter().zip(own.clone().cycle()).map(|(value, of)| (value - of.center) / of.scale).collect();
    let logs = density
        .marginal_log_densities(features, Matrix::row_major(&scaled, places.len() / features.len(), features.len()))?;
    let volume: f64 = own.map(|number| number.scale).product();
    Ok(logs.into_iter().map(|log| log.exp() / volume).collect())
}

pub(super) fn marginals(space: &Space<'_>, density: &Density) -> Result<Vec<MarginalDensity>> {
    let frame = space.smoothed(space.sample.frame.clone());
    let marginal = |(feature, variable): (usize, usize)| {
        let values = &frame.values[variable];
        let range = compute_axis_range(values.iter().copied());
        let rows = values.iter().zip(&space.sample.metadata.weights).filter(|(value, _)| !value.is_nan());
        let (bins, weights): (Vec<[usize; 1]>, Vec<f64>) =
            rows.clone().filter_map(|(&value, &weight)| Some(([find_bin(value, range)?], weight))).unzip();
        let binning = Binning::new(&bins);
        let area = rows.map(|(_, weight)| weight).sum::<f64>() * (range.1 - range.0) / binning.bin_count as f64;
        let mut observed = vec![0.0; binning.bin_count];
        for (cell, weight) in bins.into_iter().map(|bin| binning.find_cell(bin)).zip(weights) {
            observed[cell] += if binning.counts[cell] > 0 { weight / area } else { 0.0 };
        }
        let model = densities(space, density, &[feature], &iter_midpoints(range).collect::<Vec<_>>())?;
        Ok(MarginalDensity { column: space.encoding.variables[variable].name(), range, model, observed })
    };
    space
        .encoding
        .list_numbers()
        .iter()
        .map(|number| number.variable)
        .enumerate()
        .take(SHOWN_COLUMNS)
        .map(marginal)
        .collect()
}

pub(super) fn contours(space: &Space<'_>, density: &Density) -> Result<Option<DensityGrid>> {
    let [across, upwards, ..] = space.encoding.list_numbers()[..] else { return Ok(None) };
    let [x, y] = [across, upwards].map(|number| &space.sample.frame.values[number.variable]);
    let points: Vec<[f64; 2]> = x.iter().zip(y.iter()).map(|(&x, &y)| [x, y]).collect();
    let view = build_plane_view(
        [across, upwards].map(|number| space.encoding.variables[number.variable].name()),
        &points,
        &[],
    );
    let places: Vec<f64> =
        iter_midpoints(view.grid.y).flat_map(|y| iter_midpoints(view.grid.x).flat_map(move |x| [x, y])).collect();
    let densities = densities(space, density, &[0, 1], &places)?.chunks(MAX_BIN_COUNT).map(<[f64]>::to_vec).collect();
    Ok(Some(DensityGrid { view, densities }))
}
