//! Values on a grid of cells, as shades or as contours.

use std::collections::BTreeMap;

use super::axis::Axis;
use super::plot::{Plot, Point, series};
use crate::model::{CountGrid, PlaneView};

const SHADES: f64 = 10.0;

/// Equal cells over two ranges.
#[derive(Clone, Copy)]
pub struct Lattice {
    start: Point,
    step: Point,
}

impl Lattice {
    /// The cells of two [`Axis::cells`].
    pub const UNIT: Self = Self { start: (0.0, 0.0), step: (1.0, 1.0) };

    pub fn of(grid: &CountGrid) -> Self {
        Self::of_values(grid, &grid.counts)
    }

    /// The cells of `values`, which cover the ranges of `grid`.
    pub fn of_values<T>(grid: &CountGrid, values: &[Vec<T>]) -> Self {
        let (across, up) = (values.first().map_or(1, Vec::len) as f64, values.len() as f64);
        Self { start: (grid.x.0, grid.y.0), step: ((grid.x.1 - grid.x.0) / across, (grid.y.1 - grid.y.0) / up) }
    }

    fn point(self, across: f64, up: f64) -> Point {
        (self.start.0 + across * self.step.0, self.start.1 + up * self.step.1)
    }

    /// Fills cells, each given as its steps across and up, its ink, and a strength from 0 to 1.
    pub fn shade(self, plot: &mut Plot, cells: impl IntoIterator<Item = (usize, usize, String, f64)>) {
        let to_box = |(across, up, ink, strength): (usize, usize, String, f64)| {
            ([0.0, 1.0].map(|side| self.point(across as f64 + side, up as f64 + side)), ink, strength)
        };
        shade_boxes(plot, cells.into_iter().map(to_box));
    }

    /// Where values at the middles of the cells cross `level`, by marching squares.
    pub fn contour(self, values: &[Vec<f64>], level: f64) -> Vec<[Point; 2]> {
        const CORNERS: [(usize, usize); 5] = [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)];
        let mut segments = Vec::new();
        for (across, up, _) in cells(values) {
            let corner = |(right, above): (usize, usize)| {
                let value = *values.get(up + above)?.get(across + right)?;
                Some(((across + right) as f64 + 0.5, (up + above) as f64 + 0.5, value - level))
            };
            let corners: Vec<_> = CORNERS.into_iter().map(corner).collect::<Option<_>>().unwrap_or_default();
            let crossing = |edge: &[(f64, f64, f64)]| {
                let ((x, y, here), (next_x, next_y, there)) = (edge[0], edge[1]);
                let share = here / (here - there);
                ((here < 0.0) != (there < 0.0)).then(|| self.point(x + share * (next_x - x), y + share * (next_y - y)))
            };
            let crossings: Vec<Point> = corners.windows(2).filter_map(crossing).collect();
            segments.extend_from_slice(crossings.as_chunks().0);
        }
        segments
    }
}

/// Fills rectangles, each given as two opposite corners, its ink, and a strength from 0 to 1.
pub fn shade_boxes(plot: &mut Plot, boxes: impl IntoIterator<Item = ([Point; 2], String, f64)>) {
    // One path for each ink and shade keeps the page small.
    let mut groups: BTreeMap<(String, u8), Vec<[Point; 2]>> = BTreeMap::new();
    for (corners, ink, strength) in boxes.into_iter().filter(|(.., strength)| *strength > 0.0) {
        groups.entry((ink, (SHADES * strength).ceil() as u8)).or_default().push(corners);
    }
    for ((ink, shade), corners) in groups {
        plot.boxes(&ink, f64::from(shade) / SHADES, corners);
    }
}

/// Each value, after its position in its list and that list's position.
pub fn cells<T: Copy>(lists: &[Vec<T>]) -> impl Iterator<Item = (usize, usize, T)> {
    lists
        .iter()
        .enumerate()
        .flat_map(|(outer, list)| list.iter().enumerate().map(move |(inner, &value)| (inner, outer, value)))
}

/// Cells that are stronger where more rows lie. `ink` is asked for each cell's steps across and up.
pub fn counts(grid: &CountGrid, [x, y]: [&str; 2], ink: impl Fn(usize, usize) -> String) -> Plot {
    let mut plot = Plot::new(Axis::exact(x, [grid.x.0, grid.x.1]), Axis::exact(y, [grid.y.0, grid.y.1]));
    let most = f64::from(cells(&grid.counts).map(|(.., rows)| rows).max().unwrap_or(1));
    // A small cell must still show beside a cell of thousands.
    let strength = |rows: u32| 0.2 + 0.8 * (f64::from(rows) / most).sqrt();
    let filled = cells(&grid.counts).filter(|&(.., rows)| rows > 0);
    Lattice::of(grid).shade(&mut plot, filled.map(|(across, up, rows)| (across, up, ink(across, up), strength(rows))));
    plot
}

/// The rows in two dimensions, with any clusters' colours and numbers.
pub fn view(view: &PlaneView) -> Plot {
    let cluster = |across: usize, up: usize| *view.clusters.get(up)?.get(across)?;
    let ink = |across, up| series(cluster(across, up).unwrap_or(0) as usize);
    let mut plot = counts(&view.grid, [&view.axes[0], &view.axes[1]], ink);
    for (index, &[x, y]) in view.centres.iter().enumerate().take(super::structure::SHOWN_CLUSTERS) {
        plot.label((x, y), index.to_string());
    }
    plot
}
