//! Affine maps of the features, for predictions and projections.

use super::{Dense, Matrix, Tile, map_finite};
use crate::Result;
use crate::kernels::{Panel, Real, add_matrix_times_vector, all_finite, dispatch};

/// Up to this many outputs, one in-place matrix-vector product per output is faster than copying rows into tiles.
const MAX_IN_PLACE_OUTPUTS: usize = 4;
const IN_PLACE_ROWS: usize = 1024;

/// The map `intercepts + coefficients * (x - origin)`.
pub(crate) struct Affine<'a> {
    /// The shift of each dense feature, or empty for zeros.
    origin: &'a [f64],
    intercepts: &'a [f64],
    /// A row per output.
    coefficients: &'a [f64],
    /// `None` if the rows are read in place.
    tiled: Option<TiledMap>,
}

/// The same map in the form that a [`Tile`] multiplies.
struct TiledMap {
    origin: Vec<f64>,
    coefficients: Panel,
}

impl<'a> Affine<'a> {
    /// A map for rows with the features of `x`.
    pub fn new(x: Matrix<'_>, origin: &'a [f64], intercepts: &'a [f64], coefficients: &'a [f64]) -> Self {
        let max_in_place_outputs = if x.sparse().is_some() { 1 } else { MAX_IN_PLACE_OUTPUTS };
        let tiled = (intercepts.len() > max_in_place_outputs).then(|| TiledMap {
            origin: if origin.is_empty() { vec![0.0; x.dense_count()] } else { origin.to_vec() },
            coefficients: Tile::build_coefficients(intercepts, coefficients, x.feature_count()),
        });
        Self { origin, intercepts, coefficients, tiled }
    }

    /// Fills the row-major `results` in parallel. `convert` gets the row-major outputs of some rows, and those rows'
    /// results. Fails on NaN or infinity.
    pub fn map<T: Send>(
        &self,
        x: Matrix<'_>,
        results: &mut [T],
        convert: impl Fn(&mut [f64], &mut [T]) + Sync,
    ) -> Result<()> {
        let results_per_row = results.len() / x.row_count().max(1);
        map_finite(x, results, |x, _, results| {
            self.visit_outputs(x, &mut |first_row, outputs| {
                let row_count = outputs.len() / self.intercepts.len();
                convert(outputs, &mut results[first_row * results_per_row..][..row_count * results_per_row])
            })
        })
    }

    /// Fills the row-major `results` with the outputs. Fails on NaN or infinity.
    pub fn write<T: Real>(&self, x: Matrix<'_>, results: &mut [T]) -> Result<()> {
        self.map(x, results, |outputs, results| {
            dispatch!(|_| for (result, &output) in results.iter_mut().zip(&*outputs) {
                *result = T::rounded(output);
            })
        })
    }

    /// Calls `visit` with the index of a first row and the row-major outputs from there, a tile at a time. Returns
    /// whether all outputs were finite.
    pub fn visit_outputs(&self, x: Matrix<'_>, visit: &mut dyn FnMut(usize, &mut [f64])) -> bool {
        let output_count = self.intercepts.len();
        let mut outputs = Vec::new();
        let mut is_finite = true;
        let mut emit = |first_row: usize, outputs: &mut [f64]| {
            is_finite &= all_finite(outputs);
            visit(first_row, outputs)
        };
        if let Some(tiled) = &self.tiled {
            let all_rows = Vec::from_iter(0..x.row_count() as u32);
            let mut tile = Tile::new(x, &tiled.origin, 0);
            let mut products = Panel::zeros(0, output_count);
            for row_indices in all_rows.chunks(Tile::MAX_ROWS) {
                tile.load(row_indices);
                tile.multiply(&tiled.coefficients, &mut products);
                outputs.resize(row_indices.len() * output_count, 0.0);
                products.copy_to(&mut outputs);
                emit(row_indices[0] as usize, &mut outputs);
            }
            return is_finite;
        }
        let mut column = Vec::new();
        for (first_row, x) in x.iter_tiles(IN_PLACE_ROWS) {
            if output_count == 1 {
                self.multiply_in_place(x, 0, &mut outputs);
            } else {
                outputs.resize(x.row_count() * output_count, 0.0);
                for output in 0..output_count {
                    self.multiply_in_place(x, output, &mut column);
                    for (row, &value) in outputs.chunks_exact_mut(output_count).zip(&column) {
                        row[output] = value;
                    }
                }
            }
            emit(first_row, &mut outputs);
        }
        is_finite
    }

    /// Sets `values` to one output of each row.
    fn multiply_in_place(&self, x: Matrix<'_>, output: usize, values: &mut Vec<f64>) {
        let coefficients = &self.coefficients[output * x.feature_count()..][..x.feature_count()];
        let (dense_coefficients, sparse_coefficients) = coefficients.split_at(x.dense_count());
        values.clear();
        values.resize(x.row_count(), self.intercepts[output]);
        match x.dense() {
            Dense::F64(view) => add_matrix_times_vector(values, view, self.origin, dense_coefficients),
            Dense::F32(view) => add_matrix_times_vector(values, view, self.origin, dense_coefficients),
        }
        if let Some(sparse) = x.sparse() {
            sparse.add_products(0..x.row_count(), sparse_coefficients, 1, values);
        }
    }
}
