//! A copy of the features, column by column, for learners that are wider than they are tall.

use rayon::prelude::*;

use crate::kernels::{Panel, add_product, add_scaled, dot};
use crate::rows::{Dense, Matrix, Memory, OwnedBlock, OwnedSparse, Rows};
use crate::{Result, pool};

/// The side of the squares that are transposed: small enough to stay in the cache.
const STRIPE: usize = 64;

enum Store {
    /// A row for each column.
    Dense(Panel),
    Sparse(OwnedSparse),
}

/// Each feature's values, less its origin.
pub(super) struct Columns {
    store: Store,
    origin: Vec<f64>,
}

/// A row for each column, with its `cell` in each picked row less its origin.
fn by_column(picks: &[u32], origin: &[f64], cell: impl Fn(usize, usize) -> f64 + Sync) -> Panel {
    let mut panel = Panel::zeros(origin.len(), picks.len());
    let stride = panel.stride();
    let fill = |(stripe, values): (usize, &mut [f64])| {
        for (first, picks) in (0..).step_by(STRIPE).zip(picks.chunks(STRIPE)) {
            for (column, values) in (stripe * STRIPE..).zip(values.chunks_exact_mut(stride)) {
                let shift = origin[column];
                values[first..].iter_mut().zip(picks).for_each(|(to, &pick)| *to = cell(pick as usize, column) - shift);
            }
        }
    };
    pool::install(|| panel.padded_mut().par_chunks_mut(STRIPE * stride).enumerate().for_each(fill));
    panel
}

impl Columns {
    /// The columns of the rows with a positive weight, and those rows without their features. Dense columns are
    /// measured from a point amid them if `shifted`. Fails on NaN and infinity.
    pub fn of(rows: &Memory<'_>, shifted: bool) -> Result<(Self, OwnedBlock)> {
        let (block, mut origin) = (rows.block(), rows.origin()?.dense);
        let (x, picks) = (block.x, block.find_active_rows());
        origin.truncate(if shifted { x.feature_count() } else { 0 });
        origin.resize(x.feature_count(), 0.0);
        let store = match x.sparse().filter(|_| x.dense_count() == 0) {
            Some(sparse) => Store::Sparse(sparse.transposed(&picks)),
            None => Store::Dense(match (x.dense(), x.sparse()) {
                (Dense::F64(view), None) => by_column(&picks, &origin, |row, column| view.get(row, column)),
                (Dense::F32(view), None) => by_column(&picks, &origin, |row, column| view.get(row, column).into()),
                _ => by_column(&picks, &origin, |row, column| x.get(row, column)),
            }),
        };
        let columns = Self { store, origin };
        if !columns.squares().iter().all(|square| square.is_finite()) {
            return Err(rows.explain_not_finite());
        }
        Ok((columns, block.without_features().gather(&picks)))
    }

    /// No columns yet, stored as these are.
    pub fn empty(&self) -> Self {
        let store = match self.store {
            Store::Dense(_) => Store::Dense(Panel::zeros(0, self.length())),
            Store::Sparse(_) => Store::Sparse(OwnedSparse::new(self.length(), 0)),
        };
        Self { store, origin: Vec::new() }
    }

    /// Appends a column of `from`, with each value multiplied by its row's factor.
    pub fn push_scaled(&mut self, from: &Self, column: usize, factors: &[f64]) {
        match (&mut self.store, &from.store) {
            (Store::Dense(to), Store::Dense(from)) => {
                to.set_rows(to.rows() + 1);
                let scaled = from.row(column).iter().zip(factors).map(|(value, factor)| value * factor);
                to.row_mut(to.rows() - 1).iter_mut().zip(scaled).for_each(|(to, value)| *to = value);
            }
            (Store::Sparse(to), Store::Sparse(from)) => {
                let (rows, values) = from.view().row(column);
                let entries = rows.iter().zip(values).filter(|(row, _)| factors[**row as usize] != 0.0);
                entries.for_each(|(&row, value)| to.push(row, value * factors[row as usize]));
                to.end_row();
            }
            _ => unreachable!("`empty` keeps the kind of store"),
        }
        self.origin.push(from.origin[column]);
    }

    /// The columns as the rows of a matrix.
    pub fn transposed(&self) -> Matrix<'_> {
        match &self.store {
            Store::Dense(panel) => panel.view().into(),
            Store::Sparse(sparse) => sparse.view().into(),
        }
    }

    /// What each column is measured from.
    pub fn origin(&self) -> &[f64] {
        &self.origin
    }

    /// The number of values in each column.
    pub fn length(&self) -> usize {
        self.transposed().feature_count()
    }

    /// Each column's sum of squares.
    pub fn squares(&self) -> Vec<f64> {
        (0..self.origin.len()).map(|column| self.square(column)).collect()
    }

    /// One column's sum of squares.
    pub fn square(&self, column: usize) -> f64 {
        let values = match &self.store {
            Store::Dense(panel) => panel.row(column),
            Store::Sparse(sparse) => sparse.view().row(column).1,
        };
        dot(values, values)
    }

    /// One column's product with `vector`.
    pub fn dot(&self, column: usize, vector: &[f64]) -> f64 {
        match &self.store {
            Store::Dense(panel) => dot(panel.row(column), vector),
            Store::Sparse(sparse) => {
                let (rows, values) = sparse.view().row(column);
                rows.iter().zip(values).map(|(&row, value)| value * vector[row as usize]).sum()
            }
        }
    }

    /// Adds `scale` times one column to `sums`.
    pub fn add_to(&self, column: usize, scale: f64, sums: &mut [f64]) {
        match &self.store {
            Store::Dense(panel) => add_scaled(sums, scale, panel.row(column)),
            Store::Sparse(sparse) => {
                let (rows, values) = sparse.view().row(column);
                rows.iter().zip(values).for_each(|(&row, value)| sums[row as usize] += scale * value);
            }
        }
    }

    /// Every column's product with each column of `vectors`.
    pub fn products(&self, vectors: &Panel) -> Panel {
        let mut products = Panel::zeros(self.origin.len(), vectors.width());
        match &self.store {
            Store::Dense(panel) => add_product(&mut products, panel.view(), vectors),
            Store::Sparse(sparse) => sparse.view().add_products(
                0..self.origin.len(),
                vectors.padded(),
                vectors.stride(),
                products.padded_mut(),
            ),
        }
        products
    }
}
