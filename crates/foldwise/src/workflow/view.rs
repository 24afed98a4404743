//! Histograms of one or two dimensions, in which no cell describes fewer rows than may be disclosed.

use crate::model::{CountGrid, PlaneView};
use crate::privacy::{TAIL_LENGTH, compute_masked_range, is_disclosable, suppress_count};

/// The bins along each axis, at the finest resolution. Every other resolution divides it.
pub(super) const MAX_BIN_COUNT: usize = 48;
const BIN_COUNTS: [usize; 7] = [MAX_BIN_COUNT, 24, 16, 12, 8, 6, 4];
/// Bins are widened until this fraction of the rows lies in those that are shown.
const MIN_SHOWN_FRACTION: f64 = 0.8;

/// The values' masked range with a margin, narrowed where a long tail would squeeze the rest into a corner.
pub(super) fn compute_axis_range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let mut values: Vec<f64> = values.filter(|value| value.is_finite()).collect();
    let count = values.len();
    let tail_length = TAIL_LENGTH + count / 200;
    if count > 2 * tail_length {
        values.select_nth_unstable_by(tail_length, f64::total_cmp);
        values[tail_length..].select_nth_unstable_by(count - 2 * tail_length, f64::total_cmp);
        values.drain(tail_length..count - tail_length);
    }
    values.sort_unstable_by(f64::total_cmp);
    let Some((min, max)) = compute_masked_range(&values) else { return (-1.0, 1.0) };
    let (low, high) = compute_masked_range(&values[count / 200..values.len() - count / 200]).unwrap_or((min, max));
    let extension = if high > low { 0.5 * (high - low) } else { f64::INFINITY };
    let (low, high) = (min.max(low - extension), max.min(high + extension));
    let margin = if high > low { (0.05 + 10.0 / count as f64) * (high - low) } else { f64::max(1.0, 1e-6 * low.abs()) };
    (low - margin, high + margin)
}

/// The index of a value's bin at the finest resolution, unless it is missing or out of range.
pub(super) fn find_bin(value: f64, (low, high): (f64, f64)) -> Option<usize> {
    let index = ((value - low) / (high - low) * MAX_BIN_COUNT as f64) as usize;
    (low..=high).contains(&value).then_some(index.min(MAX_BIN_COUNT - 1))
}

/// The midpoint of each bin at the finest resolution.
pub(super) fn iter_midpoints((low, high): (f64, f64)) -> impl Iterator<Item = f64> {
    (0..MAX_BIN_COUNT).map(move |bin| low + (bin as f64 + 0.5) * (high - low) / MAX_BIN_COUNT as f64)
}

/// A histogram whose small cells are suppressed.
pub(super) struct Binning<const DIMENSION: usize> {
    /// The bins along each axis.
    pub bin_count: usize,
    /// Each cell's rows, with the first axis varying fastest.
    pub counts: Vec<usize>,
}

impl<const DIMENSION: usize> Binning<DIMENSION> {
    /// The finest histogram that shows most rows. `bins` has each row's results of [`find_bin`].
    pub fn new(bins: &[[usize; DIMENSION]]) -> Self {
        let count_rows = |bin_count: usize| {
            let mut binning = Self { bin_count, counts: vec![0; bin_count.pow(DIMENSION as u32)] };
            for &row in bins {
                let cell = binning.find_cell(row);
                binning.counts[cell] += 1;
            }
            Self { bin_count, counts: binning.counts.into_iter().map(suppress_count).collect() }
        };
        let shows_most =
            |binning: &Self| binning.counts.iter().sum::<usize>() as f64 >= MIN_SHOWN_FRACTION * bins.len() as f64;
        BIN_COUNTS
            .into_iter()
            .map(count_rows)
            .find(shows_most)
            .unwrap_or_else(|| count_rows(BIN_COUNTS[BIN_COUNTS.len() - 1]))
    }

    /// The index of the cell of a row with these finest bins.
    pub fn find_cell(&self, bins: [usize; DIMENSION]) -> usize {
        bins.iter().rev().fold(0, |cell, bin| cell * self.bin_count + bin * self.bin_count / MAX_BIN_COUNT)
    }
}

/// The indices of the `points` within the ranges, and their finest bins.
fn locate_points(points: &[[f64; 2]], x: (f64, f64), y: (f64, f64)) -> (Vec<usize>, Vec<[usize; 2]>) {
    let locate_point = |(row, point): (usize, &[f64; 2])| Some((row, [find_bin(point[0], x)?, find_bin(point[1], y)?]));
    points.iter().enumerate().filter_map(locate_point).unzip()
}

impl Binning<2> {
    fn to_grid(&self, x: (f64, f64), y: (f64, f64)) -> CountGrid {
        let counts = self.counts.chunks(self.bin_count).map(|row| row.iter().map(|&count| count as u32).collect());
        CountGrid { x, y, counts: counts.collect() }
    }
}

/// Counts `points` on a grid over these ranges.
pub(super) fn count_points(points: &[[f64; 2]], x: (f64, f64), y: (f64, f64)) -> CountGrid {
    Binning::new(&locate_points(points, x, y).1).to_grid(x, y)
}

/// Counts `points` on a grid. `labels` holds each one's cluster, or is empty.
pub(super) fn build_plane_view(axes: [String; 2], points: &[[f64; 2]], labels: &[u32]) -> PlaneView {
    let [x, y] = [0, 1].map(|axis| compute_axis_range(points.iter().map(|point| point[axis])));
    let (rows, bins) = locate_points(points, x, y);
    let binning = Binning::new(&bins);
    let mut clusters = Vec::new();
    if !labels.is_empty() {
        let mut labels_by_cell = vec![Vec::new(); binning.counts.len()];
        for (&row, &bins) in rows.iter().zip(&bins) {
            labels_by_cell[binning.find_cell(bins)].push(labels[row]);
        }
        let find_mode = |labels: &mut Vec<u32>| {
            labels.sort_unstable();
            let mode = labels.chunk_by(|a, b| a == b).max_by_key(|run| run.len())?[0];
            is_disclosable(labels.len()).then_some(mode)
        };
        clusters =
            labels_by_cell.chunks_mut(binning.bin_count).map(|row| row.iter_mut().map(find_mode).collect()).collect();
    }
    PlaneView { axes, grid: binning.to_grid(x, y), clusters, centres: Vec::new() }
}

/// The first two of each row's `width` numbers, with 0 for one that is not there.
pub(super) fn to_points(values: &[f64], width: usize) -> Vec<[f64; 2]> {
    values.chunks_exact(width).map(|row| [row[0], row.get(1).copied().unwrap_or(0.0)]).collect()
}

/// The names of the first two of `width` components.
pub(super) fn name_component_axes(width: usize) -> [String; 2] {
    [1, 2].map(|index| if index <= width { format!("component {index}") } else { String::new() })
}
