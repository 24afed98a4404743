//! Products of the features.

use crate::kernels::{Panel, Real, all_finite, dispatch};
use crate::rows::{Block, Matrix, Sparse, Tile, map_finite};
use crate::{Error, Result, pool};

const SPARSE_TASK_ROWS: usize = 256;

/// All products of `lowest` to `highest` features, ordered by degree and then as in a dictionary.
#[derive(Clone, Copy, Debug)]
pub struct Polynomial {
    /// The lowest degree. 0 means the same as 1.
    pub lowest: usize,
    /// The highest degree.
    pub highest: usize,
    /// Whether a product takes each feature at most once.
    pub distinct: bool,
    /// Whether a column of ones comes first.
    pub constant: bool,
}

/// Where the products of one degree stand.
struct Degree {
    /// For each feature, how many products begin with an earlier one; and last, how many there are.
    before: Vec<usize>,
    /// How many products of lower degrees there are, with the constant.
    first: usize,
}

impl Polynomial {
    /// The most products, those below the lowest degree included.
    pub const WIDEST: usize = i32::MAX as usize;

    /// The degrees from 0 up. Products that begin with a feature are that feature times a tail of the degree below.
    fn degrees(&self, features: usize) -> Result<Vec<Degree>> {
        let mut degrees = vec![Degree { before: vec![0; features + 1], first: 0 }];
        let (mut first, mut count) = (1, 1);
        for _ in 0..if self.distinct { self.highest.min(features) } else { self.highest } {
            let (below, mut before) = (&degrees[degrees.len() - 1].before, vec![0]);
            (0..features).for_each(|i| before.push(before[i] + count - below[i + usize::from(self.distinct)]));
            count = before[features];
            degrees.push(Degree { before, first });
            first += count;
            if first > Self::WIDEST {
                return Err(Error::TooWide { width: first, limit: Self::WIDEST, method: "polynomial features" });
            }
        }
        Ok(degrees)
    }

    /// The places, among all degrees' products, of those that are kept beside the constant.
    fn kept(&self, degrees: &[Degree]) -> std::ops::Range<usize> {
        let last = &degrees[degrees.len() - 1];
        let end = (last.first + last.before[last.before.len() - 1]).max(1);
        degrees.get(self.lowest.max(1)).map_or(end, |degree| degree.first)..end
    }

    /// The number of products of this many features.
    pub fn width(&self, features: usize) -> Result<usize> {
        Ok(usize::from(self.constant) + self.kept(&self.degrees(features)?).len())
    }

    /// Writes the products of each row of the dense `x` in turn. Fails on NaN or infinity.
    pub fn expand<T: Real>(&self, x: Matrix<'_>, outputs: &mut [T]) -> Result<()> {
        let (degrees, width) = (self.degrees(x.feature_count())?, self.width(x.feature_count())?);
        let (kept, origin) = (self.kept(&degrees), vec![0.0; x.feature_count()]);
        map_finite(x, outputs, |x, _, outputs| {
            let (mut tile, mut products) = (Panel::<T>::zeros(0, x.feature_count()), vec![T::rounded(1.0); kept.end]);
            let (tiles, mut finite) = (outputs.chunks_mut(Tile::MAX_ROWS * width.max(1)), true);
            for (picks, outputs) in Block::new(x).find_active_rows().chunks(Tile::MAX_ROWS).zip(tiles) {
                x.load(picks, &origin, &mut tile, 0);
                finite &= all_finite(tile.padded());
                dispatch!(|_| for (row, outputs) in outputs.chunks_exact_mut(width).enumerate() {
                    self.multiply(&degrees, tile.row(row), &mut products);
                    outputs[0] = products[0];
                    outputs[usize::from(self.constant)..].copy_from_slice(&products[kept.clone()]);
                })
            }
            finite
        })
    }

    #[inline(always)]
    fn multiply<T: Real>(&self, degrees: &[Degree], values: &[T], products: &mut [T]) {
        let Some(higher) = degrees.get(1..).filter(|higher| !higher.is_empty()) else { return };
        products[1..][..values.len()].copy_from_slice(values);
        for (below, degree) in higher.iter().zip(&higher[1..]) {
            let (lower, products) = products.split_at_mut(degree.first);
            for (feature, &value) in values.iter().enumerate() {
                let tail = &lower[below.first + below.before[feature + usize::from(self.distinct)]..];
                products[degree.before[feature]..].iter_mut().zip(tail).for_each(|(to, &other)| *to = value * other);
            }
        }
    }

    /// Where each sparse row's products start among all rows', and last how many there are. Fails on NaN or infinity.
    pub fn sparse_starts(&self, x: Sparse<'_>) -> Result<Vec<usize>> {
        Matrix::from(x).check_all_finite()?;
        let (mut starts, mut counts) = (vec![0], Vec::new());
        for stored in (0..x.row_count()).map(|row| x.row(row).0.len()) {
            counts.resize(counts.len().max(stored + 1), None);
            let count = counts[stored].map_or_else(|| self.width(stored), Ok)?;
            starts.push(starts[starts.len() - 1] + *counts[stored].insert(count));
        }
        Ok(starts)
    }

    /// Writes the columns and the values of the products that stand at [`Self::sparse_starts`].
    pub fn expand_sparse(
        &self,
        x: Sparse<'_>,
        starts: &[usize],
        mut columns: &mut [u32],
        mut values: &mut [f64],
    ) -> Result<()> {
        let degrees = self.degrees(x.column_count())?;
        let tasks = (0..x.row_count()).step_by(SPARSE_TASK_ROWS).map(|first| {
            let rows = first..x.row_count().min(first + SPARSE_TASK_ROWS);
            let count = starts[rows.end] - starts[first];
            (x.slice(rows), columns.split_off_mut(..count).zip(values.split_off_mut(..count)))
        });
        pool::share(tasks, |(x, outputs)| {
            let (columns, values) = outputs.expect("there is room for every product");
            self.multiply_sparse(&degrees, x, columns.iter_mut().zip(values))
        })
    }

    fn multiply_sparse<'a>(
        &self,
        degrees: &[Degree],
        x: Sparse<'_>,
        mut outputs: impl Iterator<Item = (&'a mut u32, &'a mut f64)>,
    ) {
        let (skipped, step) = (self.kept(degrees).start - usize::from(self.constant), usize::from(self.distinct));
        let mut write = |products: &[(usize, f64)], first: usize| {
            for (&(place, product), (column, value)) in products.iter().zip(&mut outputs) {
                (*column, *value) = ((first + place) as u32, product);
            }
        };
        // The row's products of one degree: each one's place within that degree, and its value.
        let (mut lower, mut products) = (Vec::new(), Vec::new());
        for (columns, values) in (0..x.row_count()).map(|row| x.row(row)) {
            lower.clear();
            lower.push((0, 1.0));
            write(&lower[..usize::from(self.constant)], 0);
            for (power, (below, degree)) in (1..).zip(degrees.iter().zip(&degrees[1..])) {
                let mut tails = &lower[..];
                for (&column, value) in columns.iter().zip(values) {
                    let (start, tail) = (degree.before[column as usize], below.before[column as usize + step]);
                    tails = &tails[tails.iter().take_while(|(place, _)| *place < tail).count()..];
                    products.extend(tails.iter().map(|(place, other)| (start + place - tail, value * other)));
                }
                if power >= self.lowest {
                    write(&products, degree.first - skipped);
                }
                std::mem::swap(&mut lower, &mut products);
                products.clear();
            }
        }
    }
}
