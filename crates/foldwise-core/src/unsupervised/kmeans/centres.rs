//! Centres in the form that measures distances to a given kind of rows fastest.

use crate::kernels::{Lanes, Nearest, Panel, Real, View, dispatch, dot_with, fill_distances, find_nearest};
use crate::rows::{Dense, Matrix};

/// How many rows are laid out in lanes at once.
const TILE_ROWS: usize = 128;

/// Centres that are ready for rows of one precision and one split into dense and sparse features.
pub(super) enum Prepared {
    Single(Vec<f32>),
    Double(Vec<f64>),
    Sparse(SparseCentres),
}

pub(super) struct SparseCentres {
    /// The centres' dense features, a row for each centre.
    dense: Vec<f64>,
    /// Their sparse features times -2, a column for each centre.
    sparse: Panel,
    /// The sum of the squares of each centre's sparse features.
    squares: Vec<f64>,
}

impl Prepared {
    /// `centres` holds each centre in turn, as wide as `x`.
    pub fn new(centres: &[f64], x: Matrix<'_>) -> Self {
        match (x.sparse(), x.dense()) {
            (None, Dense::F32(_)) => Self::Single(centres.iter().map(|&value| value as f32).collect()),
            (None, Dense::F64(_)) => Self::Double(centres.to_vec()),
            (Some(sparse), _) => {
                let parts: Vec<_> =
                    centres.chunks_exact(x.feature_count()).map(|all| all.split_at(x.dense_count())).collect();
                Self::Sparse(SparseCentres {
                    dense: parts.iter().flat_map(|(dense, _)| *dense).copied().collect(),
                    sparse: Panel::from_fn(sparse.column_count(), parts.len(), |column, centre| {
                        -2.0 * parts[centre].1[column]
                    }),
                    squares: parts.iter().map(|(_, sparse)| crate::kernels::dot(sparse, sparse)).collect(),
                })
            }
        }
    }

    /// Each row's nearest centre and its squared distance from it, which is not finite unless the row is.
    pub fn assign(&self, x: Matrix<'_>) -> (Vec<u32>, Vec<f64>) {
        match self {
            Self::Single(centres) => assign_dense(centres, x),
            Self::Double(centres) => assign_dense(centres, x),
            Self::Sparse(centres) => {
                let mut nearest = (Vec::with_capacity(x.row_count()), Vec::with_capacity(x.row_count()));
                centres.each_tile(x, &mut |_, table| {
                    for distances in (0..table.rows()).map(|row| table.row(row)) {
                        let (mut label, mut least) = (0, f64::INFINITY);
                        for (centre, &distance) in (0..).zip(distances) {
                            label = std::hint::select_unpredictable(distance < least, centre, label);
                            least = if distance < least { distance } else { least };
                        }
                        nearest.0.push(label);
                        nearest.1.push(least);
                    }
                });
                nearest
            }
        }
    }

    /// Hands `visit` each row in turn, with its squared distances to all centres.
    pub fn visit_rows(&self, x: Matrix<'_>, visit: &mut dyn FnMut(usize, &mut [f64])) {
        match self {
            Self::Single(centres) => visit_dense(centres, centres.len() / x.feature_count(), x, visit),
            Self::Double(centres) => visit_dense(centres, centres.len() / x.feature_count(), x, visit),
            Self::Sparse(centres) => centres.each_tile(x, &mut |first, table| {
                (0..table.rows()).for_each(|row| visit(first + row, table.row_mut(row)))
            }),
        }
    }
}

impl SparseCentres {
    /// Hands `visit` some rows' squared distances to all centres at a time, with the first one's position.
    fn each_tile(&self, x: Matrix<'_>, visit: &mut dyn FnMut(usize, &mut Panel)) {
        let (count, stride) = (self.squares.len(), self.sparse.stride());
        let mut table = Panel::zeros(0, count);
        for (first, tile) in x.iter_tiles(TILE_ROWS) {
            let entries = tile.sparse().expect("these centres were prepared for sparse rows");
            table.set_rows(tile.row_count());
            table.padded_mut().fill(0.0);
            if tile.dense_count() > 0 {
                let mut keep = |row: usize, distances: &mut [f64]| table.row_mut(row).copy_from_slice(distances);
                visit_dense(&self.dense, count, tile.without_sparse(), &mut keep);
            }
            entries.add_products(0..tile.row_count(), self.sparse.padded(), stride, table.padded_mut());
            dispatch!(|simd| for row in 0..tile.row_count() {
                let values = entries.row(row).1;
                let own = dot_with(simd, values, values);
                for (distance, squares) in table.row_mut(row).iter_mut().zip(&self.squares) {
                    // What is left of a row's distance from itself is rounding.
                    let sum = *distance + (own + squares);
                    *distance = if sum < 1e-14 * own { 0.0 } else { sum };
                }
            });
            visit(first, &mut table);
        }
    }
}

fn assign_dense<T: Real>(centres: &[T], x: Matrix<'_>) -> (Vec<u32>, Vec<f64>) {
    let centres = View::row_major(centres, centres.len() / x.feature_count(), x.feature_count());
    let (mut labels, mut distances) = (Vec::with_capacity(x.row_count()), Vec::with_capacity(x.row_count()));
    let (mut lanes, mut tile_labels) = (Lanes::new(), [0; TILE_ROWS]);
    let [mut first, mut second] = [[T::default(); TILE_ROWS]; 2];
    for (_, tile) in x.iter_tiles(TILE_ROWS) {
        tile.load_lanes(&mut lanes);
        let nearest =
            Nearest { labels: &mut tile_labels[..lanes.padded_rows()], first: &mut first, second: &mut second };
        find_nearest(&lanes, 0, centres, nearest);
        labels.extend_from_slice(&tile_labels[..tile.row_count()]);
        distances.extend(first[..tile.row_count()].iter().map(|&distance| distance.into()));
    }
    (labels, distances)
}

fn visit_dense<T: Real>(centres: &[T], count: usize, x: Matrix<'_>, visit: &mut dyn FnMut(usize, &mut [f64])) {
    let (mut lanes, mut table, mut distances) = (Lanes::new(), Vec::new(), vec![0.0; count]);
    for (start, tile) in x.iter_tiles(TILE_ROWS) {
        tile.load_lanes(&mut lanes);
        table.resize(count * lanes.padded_rows(), T::default());
        fill_distances(&lanes, View::row_major(centres, count, x.feature_count()), &mut table);
        for row in 0..tile.row_count() {
            for (to, of_centre) in distances.iter_mut().zip(table.chunks_exact(lanes.padded_rows())) {
                *to = of_centre[row].into();
            }
            visit(start + row, &mut distances);
        }
    }
}
