//! The smoothest functions on a graph, by subspace iteration with Chebyshev filters.

use faer::Mat;
use rand::RngExt;

use super::Graph;
use crate::kernels::{Panel, add_scaled};
use crate::linalg::{compute_eigendecomposition, matmul};
use crate::{Result, random};

const FILTER_ROUNDS: usize = 12;
const FILTER_DEGREE: usize = 20;
/// Damping eigenvalues only below this would let the highest swamp the others in rounding.
const LEAST_CUT: f64 = 0.4;

/// The `count` highest eigenvalues of a random walk on a symmetric graph, and a column for each one's function.
/// The graph must have at least `count` rows. `tolerance` bounds the residuals, as a share of the values' range.
pub(crate) fn compute_smoothest_functions(
    graph: &Graph,
    count: usize,
    tolerance: f64,
    seed: u64,
) -> Result<(Vec<f64>, Panel)> {
    let (rows, width) = (graph.rows(), (count + 4).next_multiple_of(8).min(graph.rows()));
    let (degrees, graph) = (graph.degrees(), graph.clone().normalised());
    let mut generator = random::generator(seed);
    let mut basis = Panel::from_fn(rows, width, |_, _| generator.random_range(-1.0..1.0));
    let (mut image, mut values) = (basis.clone(), vec![0.9; width]);
    for _ in 0..FILTER_ROUNDS {
        apply_filter(&graph, &mut basis, f64::max(values[width - 1], LEAST_CUT))?;
        let orthonormal = basis.as_faer().qr().compute_thin_Q();
        basis.as_faer_mut().copy_from(&orthonormal);
        graph.multiply(&basis, 1.0, 0.0, &mut image)?;
        let (ascending, rotation) =
            compute_eigendecomposition(matmul(orthonormal.transpose(), image.as_faer()).as_ref())?;
        values = ascending.into_iter().rev().collect();
        let [vectors, images] = [&basis, &image].map(|panel| matmul(panel.as_faer(), rotation.reverse_cols()));
        basis.as_faer_mut().copy_from(&vectors);
        let residuals = Mat::from_fn(rows, count, |i, j| images[(i, j)] - values[j] * vectors[(i, j)]);
        if residuals.norm_l2() < tolerance * (values[0] - values[width - 1]) {
            break;
        }
    }
    values.truncate(count);
    Ok((values, Panel::from_fn(rows, count, |row, column| basis.row(row)[column] / degrees[row].sqrt())))
}

/// Applies the Chebyshev polynomial that stays small for eigenvalues from -1 to `cut`.
fn apply_filter(graph: &Graph, basis: &mut Panel, cut: f64) -> Result<()> {
    let (middle, half_width) = ((cut - 1.0) / 2.0, (cut + 1.0) / 2.0);
    let mut earlier = Panel::zeros(basis.rows(), basis.width());
    for degree in 0..FILTER_DEGREE {
        let scale = if degree == 0 { 1.0 } else { 2.0 } / half_width;
        graph.multiply(basis, scale, -1.0, &mut earlier)?;
        add_scaled(earlier.padded_mut(), -scale * middle, basis.padded());
        std::mem::swap(basis, &mut earlier);
    }
    Ok(())
}
