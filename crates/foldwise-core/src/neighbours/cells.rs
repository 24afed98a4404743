//! Splits rows into small, compact cells.

use crate::kernels::{Panel, add_scaled, dot, mean_row, squared_distance};
use crate::rows::Matrix;

/// The rows in a full cell.
pub(super) const CELL_ROWS: usize = 256;
/// About how many numbers choose a split's direction.
const SAMPLED_CELLS: usize = 1 << 16;
const DIRECTION_STEPS: usize = 4;
/// The largest ratio between neighbouring squared distances within a cell.
const WIDEST_LEAP: f64 = 1e3;
/// A leap after fewer rows than this is chance.
const FEWEST_SET_APART: usize = 4;

/// Rows that lie close together.
pub(super) struct Cell {
    pub members: Vec<u32>,
    pub centre: Vec<f64>,
    /// The distance from the centre to the farthest member.
    pub radius: f64,
    /// A column for each member: its offset from the centre, in radii. Offsets keep `f32` accurate however far
    /// from the origin the cell lies.
    pub offsets: Panel<f32>,
    /// Half of each offset's squared length.
    pub half_squares: Vec<f32>,
}

impl Cell {
    fn new(rows: &Panel, members: &[u32]) -> Self {
        let centre = mean(rows, members);
        let row = |member: usize| rows.row(members[member] as usize);
        let squares: Vec<f64> = (0..members.len()).map(|member| squared_distance(row(member), &centre)).collect();
        let radius = squares.iter().copied().fold(0.0, f64::max).sqrt();
        let shrink = 1.0 / Self::unit_for(radius);
        let member_rows: Vec<&[f64]> = (0..members.len()).map(row).collect();
        let mut offsets = Panel::zeros(rows.width(), members.len());
        for (column, centre) in centre.iter().enumerate() {
            let cells = offsets.row_mut(column).iter_mut().zip(&member_rows);
            cells.for_each(|(offset, row)| *offset = ((row[column] - centre) * shrink) as f32);
        }
        let half_squares = squares.iter().map(|square| (0.5 * square * shrink * shrink) as f32).collect();
        Self { members: members.to_vec(), centre, radius, offsets, half_squares }
    }

    fn unit_for(radius: f64) -> f64 {
        if radius > 0.0 { radius } else { 1.0 }
    }

    /// The length that [`Self::offsets`] are measured in.
    pub fn unit(&self) -> f64 {
        Self::unit_for(self.radius)
    }
}

fn mean(rows: &Panel, members: &[u32]) -> Vec<f64> {
    mean_row(members.iter().map(|&member| rows.row(member as usize)))
}

/// A direction along which the members spread widely: a few steps of two-means on a sample.
fn wide_direction(rows: &Panel, members: &[u32]) -> Vec<f64> {
    let sampled = (SAMPLED_CELLS / rows.width().max(1)).clamp(32, CELL_ROWS);
    let sample: Vec<u32> = members.iter().copied().step_by(members.len() / sampled).collect();
    let centre = mean(rows, &sample);
    let mut offsets = Panel::zeros(0, rows.width());
    Matrix::from(rows.view()).load(&sample, &centre, &mut offsets, 0);
    let offsets = || (0..sample.len()).map(|row| offsets.row(row));
    let farthest = offsets().max_by_key(|offset| dot(offset, offset).to_bits());
    let mut direction = farthest.unwrap_or_default().to_vec();
    for _ in 0..DIRECTION_STEPS {
        let mut next = vec![0.0; rows.width()];
        offsets().for_each(|offset| add_scaled(&mut next, dot(offset, &direction).signum(), offset));
        direction = next;
    }
    direction
}

/// One cell, unless some members lie so far out that `f32` offsets could not tell the others apart.
fn cells_of_one_scale(rows: &Panel, members: &mut [u32]) -> Vec<Cell> {
    let middle = rows.row(members[members.len() / 2] as usize);
    let square = |member: &u32| squared_distance(rows.row(*member as usize), middle);
    let mut ranked: Vec<(f64, u32)> = members.iter().map(|member| (square(member), *member)).collect();
    ranked.sort_by_key(|(square, _)| square.to_bits());
    members.iter_mut().zip(&ranked).for_each(|(member, (_, row))| *member = *row);
    let squares: Vec<f64> = ranked.iter().map(|(square, _)| *square).collect();
    let is_leap = |&place: &usize| squares[place - 1] > 0.0 && squares[place] > WIDEST_LEAP * squares[place - 1];
    match (FEWEST_SET_APART..members.len()).rev().find(is_leap) {
        Some(leap) => {
            let (near, far) = members.split_at_mut(leap);
            [near, far].into_iter().flat_map(|part| cells_of_one_scale(rows, part)).collect()
        }
        None => vec![Cell::new(rows, members)],
    }
}

/// Halves `members` until each part fits a cell.
pub(super) fn split(rows: &Panel, members: &mut [u32]) -> Vec<Cell> {
    if members.len() <= CELL_ROWS {
        return cells_of_one_scale(rows, members);
    }
    let direction = wide_direction(rows, members);
    let mut places: Vec<(f64, u32)> =
        members.iter().map(|&member| (dot(rows.row(member as usize), &direction), member)).collect();
    let middle = match members.len().div_ceil(CELL_ROWS) {
        2 => (members.len() / 2).next_multiple_of(16),
        cells => cells / 2 * CELL_ROWS,
    };
    places.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    members.iter_mut().zip(places).for_each(|(member, place)| *member = place.1);
    let (low, high) = members.split_at_mut(middle);
    let (mut cells, high) = rayon::join(|| split(rows, low), || split(rows, high));
    cells.extend(high);
    cells
}
