//! Where the rows stand before the layout moves them.

use rand::RngExt;

use crate::kernels::{Panel, dot};
use crate::neighbours::{Graph, compute_smoothest_functions};
use crate::rows::Memory;
use crate::unsupervised::{Components, Pca};
use crate::{Result, random};

/// The side of the cube that the start fills.
const SIDE: f64 = 10.0;
/// A function repeats another that explains this share of its variance.
const REPEATING: f64 = 0.93;
const SPARE_FUNCTIONS: usize = 8;
/// A start needs only rough functions.
const TOLERANCE: f64 = 0.05;

/// The leading principal components, and random places where the rows have too few.
pub(super) fn principal(rows: &Panel, components: usize, seed: u64) -> Result<Panel> {
    let count = components.min(rows.rows()).min(rows.width());
    let x = rows.view().into();
    let scores = Pca { components: Components::Count(count), ..Pca::default() }.fit(&Memory::new(x))?.transform(x)?;
    let score = |row, axis| if axis < count { scores[row * count + axis] } else { 0.0 };
    Ok(spread_out(Panel::from_fn(rows.rows(), components, score), seed))
}

/// The smoothest functions on a connected graph but the constant.
pub(super) fn spectral(graph: &Graph, rows: &Panel, components: usize, seed: u64) -> Result<Panel> {
    if graph.rows() <= 2 * (components + SPARE_FUNCTIONS) {
        return principal(rows, components, seed);
    }
    let start =
        |functions: &Panel, picks: &[usize]| spread_out(functions.transposed().picked(picks).transposed(), seed);
    let (_, functions) = compute_smoothest_functions(graph, components + 1, TOLERANCE, seed)?;
    if components == 1 || !repeats_first(&functions, 2) {
        return Ok(start(&functions, &(1..=components).collect::<Vec<_>>()));
    }
    // On a long sheet the next functions are overtones of the first, which would fold the sheet. Those that run
    // across it take their place, and the start gets the sheet's proportions.
    let (values, functions) = compute_smoothest_functions(graph, components + SPARE_FUNCTIONS, TOLERANCE, seed)?;
    let mut picks: Vec<usize> = (1..values.len()).collect();
    picks[1..].sort_by_cached_key(|&function| repeats_first(&functions, function));
    let length = ((1.0 - values[picks[1]]) / (1.0 - values[1]).max(1e-12)).clamp(1.0, 16.0).sqrt();
    let mut places = start(&functions, &picks[..components]);
    (0..places.rows()).for_each(|row| places.row_mut(row)[0] *= length);
    Ok(places)
}

/// Whether a function is nearly constant within narrow bands of the first that varies.
fn repeats_first(functions: &Panel, function: usize) -> bool {
    let mut order: Vec<usize> = (0..functions.rows()).collect();
    order.sort_by(|&a, &b| functions.row(a)[1].total_cmp(&functions.row(b)[1]));
    let values: Vec<f64> = order.into_iter().map(|row| functions.row(row)[function]).collect();
    let scatter = |values: &[f64]| dot(values, values) - values.iter().sum::<f64>().powi(2) / values.len() as f64;
    values.chunks((values.len() / 32).max(8)).map(scatter).sum::<f64>() < (1.0 - REPEATING) * scatter(&values)
}

/// Stretches each coordinate over the cube and parts equal places. A constant coordinate becomes random.
pub(super) fn spread_out(mut places: Panel, seed: u64) -> Panel {
    let mut generator = random::generator(seed);
    for column in places.as_faer_mut().col_iter_mut() {
        let (low, high) = (column.as_ref().min().unwrap_or(0.0), column.as_ref().max().unwrap_or(0.0));
        for value in column.iter_mut() {
            let chance: f64 = generator.random();
            *value = SIDE * if high > low { (*value - low) / (high - low) + 1e-4 * chance } else { chance };
        }
    }
    places
}
