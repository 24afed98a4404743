//! Rows laid across the lanes of vectors, so that work on each row needs no sum over lanes.

use aligned_vec::{AVec, ConstAlign};
use pulp::Simd;

use super::transpose::{Transposer, side};
use super::{Real, View, dispatch};

const STRIP_BYTES: usize = 128;

/// Rows in strips of [`Self::STRIP`]. A strip holds its first column, then its second, and so on.
/// The last strip is filled up with copies of the last row.
#[derive(Clone, Debug)]
pub(crate) struct Lanes<T> {
    values: AVec<T, ConstAlign<STRIP_BYTES>>,
    rows: usize,
    width: usize,
}

impl<T: Real> Lanes<T> {
    /// Two of the widest vectors.
    pub const STRIP: usize = STRIP_BYTES / size_of::<T>();

    /// No rows yet.
    pub fn new() -> Self {
        Self { values: AVec::new(STRIP_BYTES), rows: 0, width: 0 }
    }

    /// A copy of `rows` rows, one after another in `values`.
    pub fn of(values: &[T], rows: usize, width: usize) -> Self {
        let mut lanes = Self::new();
        lanes.resize(rows, width);
        dispatch!(|_| lanes.load_dense(View::row_major(&values[..rows * width], rows, width)));
        lanes
    }

    fn resize(&mut self, rows: usize, width: usize) {
        (self.rows, self.width) = (rows, width);
        self.values.resize(self.padded_rows() * width, T::default());
    }

    /// Replaces the rows with those of `view`, followed by zeros up to `width` columns.
    pub fn load<F: Real>(&mut self, view: View<'_, F>, width: usize) {
        self.resize(view.rows, width);
        dispatch!(|_| self.load_dense(view));
        if width > view.width {
            for strip in self.values.chunks_exact_mut(Self::STRIP * width) {
                strip[Self::STRIP * view.width..].fill(T::default());
            }
        }
    }

    /// Sets one value of a row below [`Self::padded_rows`].
    #[inline(always)]
    pub fn set(&mut self, row: usize, column: usize, value: T) {
        let lane = row % Self::STRIP;
        self.values[(row - lane) * self.width + column * Self::STRIP + lane] = value;
    }

    #[inline(always)]
    #[allow(clippy::chunks_exact_to_as_chunks, reason = "`STRIP` depends on `T`, so it cannot be a const argument")]
    fn load_dense<F: Real>(&mut self, view: View<'_, F>) {
        let transposer = Transposer::new();
        for (index, strip) in self.values.chunks_exact_mut(Self::STRIP * self.width.max(1)).enumerate() {
            let (first, strip) = (index * Self::STRIP, &mut strip[..Self::STRIP * view.width]);
            if first + Self::STRIP > view.rows {
                for (column, lanes) in strip.chunks_exact_mut(Self::STRIP).enumerate() {
                    for (lane, to) in lanes.iter_mut().enumerate() {
                        *to = T::rounded(view.get((first + lane).min(view.rows - 1), column).into());
                    }
                }
            } else if view.row_step == 1 {
                for (column, lanes) in strip.chunks_exact_mut(Self::STRIP).enumerate() {
                    let from = &view.values[column * view.column_step + first..][..Self::STRIP];
                    lanes.iter_mut().zip(from).for_each(|(to, &value)| *to = T::rounded(value.into()));
                }
            } else if size_of::<F>() == size_of::<T>() && view.width >= side::<T>() {
                let (from, side): (&[T], _) =
                    (bytemuck::cast_slice(&view.values[first * view.row_step..]), side::<T>());
                for lane in (0..Self::STRIP).step_by(side) {
                    // The last square overlaps the one before it.
                    for column in (0..view.width).step_by(side).map(|column| column.min(view.width - side)) {
                        let to = &mut strip[column * Self::STRIP + lane..];
                        transposer.square(&from[lane * view.row_step + column..], view.row_step, to, Self::STRIP);
                    }
                }
            } else {
                for lane in (0..Self::STRIP).step_by(8) {
                    let rows: [&[F]; 8] =
                        std::array::from_fn(|i| &view.values[(first + lane + i) * view.row_step..][..view.width]);
                    for (column, lanes) in (0..view.width).zip(strip.chunks_exact_mut(Self::STRIP)) {
                        let gathered: [T; 8] = std::array::from_fn(|i| T::rounded(rows[i][column].into()));
                        lanes[lane..lane + 8].copy_from_slice(&gathered);
                    }
                }
            }
        }
    }

    /// The number of rows, counting the copies that fill the last strip.
    #[inline(always)]
    pub fn padded_rows(&self) -> usize {
        self.rows.next_multiple_of(Self::STRIP)
    }

    /// The number of columns.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// The strip that begins with the row `first`.
    #[inline(always)]
    pub fn strip(&self, first: usize) -> &[T] {
        &self.values[first * self.width..][..Self::STRIP * self.width]
    }

    /// How many rows two vectors hold. Kernels take that many at a time.
    #[inline(always)]
    pub fn pair_rows<S: Simd>() -> usize {
        2 * T::lanes::<S>()
    }

    /// For each column, the two vectors that begin with the row `first`.
    #[inline(always)]
    pub fn pairs<S: Simd>(&self, first: usize) -> impl Iterator<Item = [T::Vector<S>; 2]> {
        let lane = first % Self::STRIP;
        let (vectors, at) = (T::vectors::<S>(self.strip(first - lane)).0, lane / T::lanes::<S>());
        vectors.chunks_exact(Self::STRIP / T::lanes::<S>()).map(move |column| [column[at], column[at + 1]])
    }
}

/// Writes two vectors to the start of `values`.
#[inline(always)]
pub(crate) fn store_pair<T: Real, S: Simd>(values: &mut [T], pair: [T::Vector<S>; 2]) {
    values[..2 * T::lanes::<S>()].copy_from_slice(bytemuck::cast_slice(&pair));
}
