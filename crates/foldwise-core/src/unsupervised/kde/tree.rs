//! A k-d tree that is implicit in the order of its rows: a node's children are the two halves of its rows.

use std::ops::Range;

/// Where a run of rows splits, or `None` for a leaf. All leaves but the last hold exactly `leaf` rows.
#[inline(always)]
pub(super) fn middle(rows: &Range<usize>, leaf: usize) -> Option<usize> {
    (rows.len() > leaf).then(|| rows.start + rows.len().div_ceil(leaf).div_ceil(2) * leaf)
}

/// The order of the rows in `values` that makes them a tree.
pub(super) fn order(values: &[f64], width: usize, leaf: usize) -> Vec<u32> {
    let mut keyed: Vec<(f32, u32)> = (0..(values.len() / width) as u32).map(|row| (0.0, row)).collect();
    split(values, width, leaf, &mut keyed);
    keyed.into_iter().map(|(_, row)| row).collect()
}

fn split(values: &[f64], width: usize, leaf: usize, rows: &mut [(f32, u32)]) {
    let Some(middle) = middle(&(0..rows.len()), leaf) else { return };
    let cell = |row: u32, column: usize| values[row as usize * width + column];
    // A few rows are enough to tell which column is the broadest.
    let few = || rows.iter().step_by(rows.len().div_ceil(24)).map(|&(_, row)| row);
    let breadth = |column| {
        let (low, high) = few()
            .fold((f64::MAX, f64::MIN), |(low, high), row| (low.min(cell(row, column)), high.max(cell(row, column))));
        (high - low, column)
    };
    let column = (0..width).map(breadth).max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, column)| column);
    let origin = cell(rows[0].1, column);
    rows.iter_mut().for_each(|(key, row)| *key = (cell(*row, column) - origin) as f32);
    rows.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
    let is_large = rows.len() > 4096;
    let (low, high) = rows.split_at_mut(middle);
    let (mut low, mut high) = (|| split(values, width, leaf, low), || split(values, width, leaf, high));
    if is_large {
        crate::pool::install(|| rayon::join(low, high))
    } else {
        (low(), high())
    };
}

/// Each node's lowest and then highest value in every column. Nodes stand in the order of a walk that takes a node
/// before its children, so a node's second child follows it by twice the number of leaves in its first.
pub(super) fn boxes(values: &[f64], width: usize, leaf: usize) -> Vec<f64> {
    fn fill(values: &[f64], width: usize, leaf: usize, boxes: &mut [f64]) {
        let (own, children) = boxes.split_at_mut(2 * width);
        let (lows, highs) = own.split_at_mut(width);
        lows.fill(f64::INFINITY);
        highs.fill(f64::NEG_INFINITY);
        let mut cover = |corners: &[f64]| {
            for corner in corners.chunks_exact(width) {
                for ((low, high), &value) in lows.iter_mut().zip(&mut *highs).zip(corner) {
                    (*low, *high) = (low.min(value), high.max(value));
                }
            }
        };
        let Some(middle) = middle(&(0..values.len() / width), leaf) else { return cover(values) };
        let (halves, children) =
            (values.split_at(middle * width), children.split_at_mut((2 * middle / leaf - 1) * 2 * width));
        for (half, child) in [(halves.0, children.0), (halves.1, children.1)] {
            fill(half, width, leaf, child);
            cover(&child[..2 * width]);
        }
    }
    let mut boxes = vec![0.0; (2 * (values.len() / width).div_ceil(leaf) - 1) * 2 * width];
    fill(values, width, leaf, &mut boxes);
    boxes
}
