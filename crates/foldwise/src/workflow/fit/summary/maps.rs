//! The joint effect of a latitude and a longitude, by partial dependence (Friedman 2001).

use std::collections::BTreeMap;

use foldwise_core::stats::argmax;

use super::get_output_class;
use crate::Result;
use crate::data::{Frame, Reading, Variable, sort_present_values};
use crate::model::{ComponentSum, LocationEffect, MapCell};
use crate::privacy::{compute_masked_quantile, is_disclosable};
use crate::table::{Kind, NameHints};

const MAX_MAP_COUNT: usize = 2;
/// The most rows that are assigned to cells.
const MAX_ROW_COUNT: usize = 16_384;
/// The cells along the longer side of the coarsest grid, and the number of times that a cell may be quartered.
const COARSE_CELL_COUNT: f64 = 10.0;
const MAX_DEPTH: u32 = 2;
/// A cell with fewer rows is not quartered.
const MIN_SPLIT_ROW_COUNT: usize = 24;
/// The rows whose predictions are averaged at each cell.
const BACKGROUND_ROW_COUNT: usize = 12;
/// The fraction of the rows at each end of a coordinate that does not stretch the map.
const TRIMMED_FRACTION: f64 = 0.002;

/// The indices of each longitude and latitude whose names are otherwise equal, such as `pickup_lon` and `pickup_lat`.
fn find_coordinate_pairs(variables: &[Variable]) -> Vec<[usize; 2]> {
    let list_matches = |vocabulary: &str| -> Vec<(usize, String)> {
        let get_stem = |(index, Variable { column, reading }): (usize, &Variable)| {
            let stem = NameHints::new(&column.name).remove_word(vocabulary)? + &column.name.replace(is_not_digit, "");
            (*reading == Reading::Number && column.kind == Kind::Numbers).then_some((index, stem))
        };
        variables.iter().enumerate().filter_map(get_stem).collect()
    };
    let latitudes = list_matches("lat latitude latitud");
    let find_partner = |(longitude, stem): (usize, String)| {
        latitudes.iter().find(|(_, other)| *other == stem).map(|&(latitude, _)| [longitude, latitude])
    };
    list_matches("lon lng long longitude longitud").into_iter().filter_map(find_partner).collect()
}

fn is_not_digit(character: char) -> bool {
    !character.is_ascii_digit()
}

/// A cell and the indices of its rows.
struct Region {
    origin: [f64; 2],
    size: [f64; 2],
    rows: Vec<usize>,
}

impl Region {
    /// The disclosable cells of `size` on a grid from `origin`.
    fn split(&self, size: [f64; 2], coordinates: [&[f64]; 2]) -> Vec<Self> {
        let mut cells: BTreeMap<[usize; 2], Vec<usize>> = BTreeMap::new();
        for &row in &self.rows {
            let index = [0, 1].map(|axis| ((coordinates[axis][row] - self.origin[axis]) / size[axis]) as usize);
            cells.entry(index).or_default().push(row);
        }
        let to_region = |(index, rows): ([usize; 2], Vec<usize>)| Self {
            origin: [0, 1].map(|axis| self.origin[axis] + index[axis] as f64 * size[axis]),
            size,
            rows,
        };
        cells.into_iter().filter(|(_, rows)| is_disclosable(rows.len())).map(to_region).collect()
    }
}

/// A quadtree of cells that are about square on the ground. `None` unless the coordinates are degrees that vary.
fn divide_map(coordinates: [&[f64]; 2]) -> Option<Vec<Region>> {
    let find_range = |values: &[f64], limit: f64| {
        let sorted = sort_present_values(values);
        let low = compute_masked_quantile(&sorted, TRIMMED_FRACTION)?;
        let high = compute_masked_quantile(&sorted, 1.0 - TRIMMED_FRACTION)?;
        (-limit <= low && low < high && high <= limit).then_some(low..=high)
    };
    let ranges = [find_range(coordinates[0], 360.0)?, find_range(coordinates[1], 90.0)?];
    let spans = ranges.each_ref().map(|range| range.end() - range.start());
    let aspect = LocationEffect::compute_longitude_scale(ranges[1].start().midpoint(*ranges[1].end()));
    // The margin keeps the largest coordinates inside the last cell.
    let side = 1.001 * (spans[0] * aspect).max(spans[1]) / COARSE_CELL_COUNT;
    let is_inside = |&row: &usize| (0..2).all(|axis| ranges[axis].contains(&coordinates[axis][row]));
    let rows = (0..coordinates[0].len()).filter(is_inside).collect();
    let whole = Region { origin: ranges.each_ref().map(|range| *range.start()), size: spans, rows };
    let mut regions = whole.split([side / aspect, side], coordinates);
    for _ in 0..MAX_DEPTH {
        let refine = |region: Region| match region.rows.len() {
            ..MIN_SPLIT_ROW_COUNT => vec![region],
            _ => region.split(region.size.map(|size| 0.5 * size), coordinates),
        };
        regions = regions.into_iter().flat_map(refine).collect();
    }
    (regions.len() > 1).then_some(regions)
}

fn compute_partial_dependence(
    sum: &ComponentSum,
    rows: &Frame<'_>,
    pair: [usize; 2],
    regions: &[Region],
) -> Result<Vec<Vec<f64>>> {
    let background: Vec<usize> =
        (0..BACKGROUND_ROW_COUNT).map(|index| index * rows.row_count / BACKGROUND_ROW_COUNT).collect();
    let mut grid = rows.gather(&background.repeat(regions.len()));
    for variable in pair {
        let locations = regions.iter().flat_map(|region| region.rows.iter().cycle().take(BACKGROUND_ROW_COUNT));
        grid.values[variable] = locations.map(|&row| rows.values[variable][row]).collect();
    }
    let output_count = sum.output_count();
    let raw_predictions = sum.compute_raw_predictions(&grid)?;
    let average_output = |output: usize| {
        let average = |cell: &[f64]| cell[output..].iter().step_by(output_count).sum::<f64>() / background.len() as f64;
        raw_predictions.chunks_exact(background.len() * output_count).map(average).collect()
    };
    Ok((0..output_count).map(average_output).collect())
}

/// A map for each pair of coordinates that moves the prediction.
pub fn list_maps(
    variables: &[Variable],
    target: &Variable,
    sum: &ComponentSum,
    rows: &Frame<'_>,
) -> Result<Vec<LocationEffect>> {
    let rows = rows.slice(0..rows.row_count.min(MAX_ROW_COUNT));
    let mut maps = Vec::new();
    for pair in find_coordinate_pairs(variables).into_iter().take(MAX_MAP_COUNT) {
        let Some(regions) = divide_map(pair.map(|variable| &rows.values[variable][..])) else { continue };
        let row_count: usize = regions.iter().map(|region| region.rows.len()).sum();
        let average = |values: &mut dyn Iterator<Item = f64>| -> f64 {
            values.zip(&regions).map(|(value, region)| value * region.rows.len() as f64 / row_count as f64).sum()
        };
        let mut outputs = compute_partial_dependence(sum, &rows, pair, &regions)?;
        let is_constant = outputs.iter().all(|values| values.iter().all(|&value| value == values[0]));
        for values in &mut outputs {
            let mean = average(&mut values.iter().copied());
            values.iter_mut().for_each(|value| *value -= mean);
        }
        let variances: Vec<f64> =
            outputs.iter().map(|values| average(&mut values.iter().map(|value| value * value))).collect();
        let output = argmax(&variances);
        let to_cell = |(Region { origin, size, .. }, &value): (&Region, &f64)| MapCell {
            longitude: (origin[0], origin[0] + size[0]),
            latitude: (origin[1], origin[1] + size[1]),
            value,
        };
        maps.extend((!is_constant).then(|| LocationEffect {
            columns: pair.map(|variable| variables[variable].name()),
            class: get_output_class(target, output),
            cells: regions.iter().zip(&outputs[output]).map(to_cell).collect(),
        }));
    }
    Ok(maps)
}
