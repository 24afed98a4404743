//! A Cholesky factor that features join and leave in quadratic time.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltRegularization, cholesky_in_place, cholesky_in_place_scratch};
use faer::{Mat, Par};

use crate::kernels::{add_scaled_inline, dispatch, dot_with};

/// Each diagonal entry is raised by this share. A step along dependent features is then long but finite, and ends
/// where one of them reaches zero.
const LIFT: f64 = 1e-12;

/// The factor of `gram + diag(ridges)`, restricted to its members.
#[derive(Default)]
pub(super) struct Factor {
    members: Vec<usize>,
    ridges: Vec<f64>,
    /// The lower triangle's columns, each from its diagonal down.
    columns: Vec<Vec<f64>>,
}

impl Factor {
    /// Factors all `members` at once.
    pub fn new(gram: &Mat<f64>, ridges: &[f64], members: Vec<usize>) -> Self {
        let size = members.len();
        let roots: Vec<f64> = members.iter().map(|&member| (gram[(member, member)] + ridges[member]).sqrt()).collect();
        let inverses: Vec<f64> = roots.iter().map(|root| root.recip()).collect();
        let mut lower = Mat::zeros(size, size);
        for (j, &member) in members.iter().enumerate() {
            let (from, to) = (gram.col_as_slice(member), lower.col_as_slice_mut(j));
            (j + 1..size).for_each(|i| to[i] = from[members[i]] * inverses[i] * inverses[j]);
            to[j] = 1.0 + LIFT;
        }
        let lift = LltRegularization { dynamic_regularization_delta: LIFT, dynamic_regularization_epsilon: 0.5 * LIFT };
        let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default()));
        if cholesky_in_place(lower.as_mut(), lift, Par::Seq, MemStack::new(&mut scratch), Default::default()).is_err() {
            return Self::default();
        }
        let column = |j: usize| lower.col_as_slice(j)[j..].iter().zip(&roots[j..]).map(|(a, b)| a * b).collect();
        let ridges = members.iter().map(|&member| ridges[member]).collect();
        Self { columns: (0..size).map(column).collect(), members, ridges }
    }

    pub fn members(&self) -> &[usize] {
        &self.members
    }

    /// Whether the members were factored with these ridges.
    pub fn has_ridges(&self, ridges: &[f64]) -> bool {
        self.members.iter().zip(&self.ridges).all(|(&member, &ridge)| ridges[member] == ridge)
    }

    pub fn insert(&mut self, gram: &Mat<f64>, feature: usize, ridge: f64) {
        let products = gram.col_as_slice(feature);
        let mut row: Vec<f64> = self.members.iter().map(|&member| products[member]).collect();
        self.solve_lower(&mut row);
        let diagonal = products[feature] + ridge;
        let pivot = (diagonal - crate::kernels::dot(&row, &row)).max(0.0) + LIFT * diagonal;
        self.columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        self.columns.push(vec![pivot.sqrt()]);
        self.members.push(feature);
        self.ridges.push(ridge);
    }

    /// Removes the member at `place`, and rotates its column into the later ones.
    pub fn remove(&mut self, place: usize) {
        self.members.remove(place);
        self.ridges.remove(place);
        let mut spare = self.columns.remove(place);
        let (earlier, later) = self.columns.split_at_mut(place);
        earlier.iter_mut().enumerate().for_each(|(j, column)| _ = column.remove(place - j));
        dispatch!(|_| for (skipped, column) in (1..).zip(later) {
            let spare = &mut spare[skipped..];
            let inverse = (column[0] * column[0] + spare[0] * spare[0]).sqrt().recip();
            let (cosine, sine) = (column[0] * inverse, spare[0] * inverse);
            for (kept, spare) in column.iter_mut().zip(spare) {
                (*kept, *spare) = (cosine * *kept + sine * *spare, cosine * *spare - sine * *kept);
            }
        })
    }

    fn solve_lower(&self, vector: &mut [f64]) {
        dispatch!(|_| for (j, column) in self.columns.iter().enumerate() {
            let (done, rest) = vector.split_at_mut(j + 1);
            done[j] /= column[0];
            add_scaled_inline(rest, -done[j], &column[1..]);
        })
    }

    /// Multiplies `vector`, which has a number for each member, by the inverse.
    pub fn solve(&self, vector: &mut [f64]) {
        self.solve_lower(vector);
        dispatch!(|simd| for (j, column) in self.columns.iter().enumerate().rev() {
            vector[j] = (vector[j] - dot_with(simd, &column[1..], &vector[j + 1..])) / column[0];
        })
    }
}
