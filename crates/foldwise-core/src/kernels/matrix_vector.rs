//! A matrix times one vector, with the matrix read in place in either order and precision.

use pulp::Simd;

use super::{Real, View, dispatch};

const MOST_LANES: usize = 16;

/// Adds `(matrix - origin) * vector` to `sums`. `origin` is taken from each row, unless it is empty.
/// A row's result does not depend on the rows around it.
pub(crate) fn add_matrix_times_vector<F: Real, T: Real>(
    sums: &mut [T],
    matrix: View<'_, F>,
    origin: &[T],
    vector: &[T],
) {
    let (sums, vector) = (&mut sums[..matrix.rows], &vector[..matrix.width]);
    if matrix.is_column_major() || matrix.width <= 1 && matrix.row_step <= 1 {
        dispatch!(|_| add_by_columns(sums, matrix, origin, vector))
    } else if matrix.row_step == matrix.width && matrix.width < 8 {
        match matrix.width {
            2 => add_narrow::<F, T, 2>(sums, matrix.values, origin, vector),
            3 => add_narrow::<F, T, 3>(sums, matrix.values, origin, vector),
            4 => add_narrow::<F, T, 4>(sums, matrix.values, origin, vector),
            5 => add_narrow::<F, T, 5>(sums, matrix.values, origin, vector),
            6 => add_narrow::<F, T, 6>(sums, matrix.values, origin, vector),
            _ => add_narrow::<F, T, 7>(sums, matrix.values, origin, vector),
        }
    } else if origin.is_empty() {
        dispatch!(|simd| add_by_rows::<F, T, _, false>(simd, sums, matrix, vector, vector))
    } else {
        dispatch!(|simd| add_by_rows::<F, T, _, true>(simd, sums, matrix, origin, vector))
    }
}

/// With the width known, the compiler shuffles several rows into the lanes of a vector.
fn add_narrow<F: Real, T: Real, const WIDTH: usize>(sums: &mut [T], values: &[F], origin: &[T], vector: &[T]) {
    let terms: [(T, T); WIDTH] = std::array::from_fn(|i| (origin.get(i).copied().unwrap_or_default(), vector[i]));
    dispatch!(|_| {
        for (sum, row) in sums.iter_mut().zip(values.as_chunks::<WIDTH>().0) {
            let mut total = *sum;
            for (&value, (shift, factor)) in row.iter().zip(terms) {
                total += (T::rounded(value.into()) - shift) * factor;
            }
            *sum = total;
        }
    })
}

#[inline(always)]
fn add_by_rows<F: Real, T: Real, S: Simd, const SHIFTED: bool>(
    simd: S,
    sums: &mut [T],
    matrix: View<'_, F>,
    origin: &[T],
    vector: &[T],
) {
    let ((factors, last_factors), (shifts, last_shifts)) =
        (T::vectors::<S>(vector), T::vectors::<S>(&origin[..vector.len()]));
    let ones = [T::rounded(1.0); MOST_LANES];
    let last = [last_factors, last_shifts, &ones[..last_factors.len()]];
    let row = Row::<T, S> {
        factors,
        shifts,
        last: [T::partial(simd, last[0]), T::partial(simd, last[1]), T::partial(simd, last[2])],
        has_last: !last_factors.is_empty(),
    };
    // Four rows at a time hide the latency of each one's additions.
    let (fours, rest) = sums.as_chunks_mut::<4>();
    for (index, sums) in fours.iter_mut().enumerate() {
        row.add::<F, 4, SHIFTED>(simd, sums, &matrix.values[4 * index * matrix.row_step..], matrix.row_step);
    }
    for (index, sum) in (4 * fours.len()..).zip(rest) {
        row.add::<F, 1, SHIFTED>(simd, std::array::from_mut(sum), &matrix.values[index * matrix.row_step..], 0);
    }
}

/// What each row is multiplied with.
struct Row<'a, T: Real, S: Simd> {
    factors: &'a [T::Vector<S>],
    shifts: &'a [T::Vector<S>],
    /// The factors and shifts that do not fill a vector, and a 1 in each lane that they use.
    last: [T::Vector<S>; 3],
    has_last: bool,
}

impl<T: Real, S: Simd> Row<'_, T, S> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges are unrolled into registers")]
    fn add<F: Real, const ROWS: usize, const SHIFTED: bool>(
        &self,
        simd: S,
        sums: &mut [T; ROWS],
        values: &[F],
        step: usize,
    ) {
        let (lanes, zero) = (T::lanes::<S>(), T::splat(simd, T::default()));
        let (mut totals, whole) = ([zero; ROWS], self.factors.len() * lanes);
        let mut rows = [&values[..0]; ROWS];
        for i in 0..ROWS {
            rows[i] = &values[i * step..][..whole];
        }
        for (index, (&factor, &shift)) in self.factors.iter().zip(self.shifts).enumerate() {
            for i in 0..ROWS {
                let cells = converted::<F, T, S>(&rows[i][index * lanes..][..lanes]);
                let cells = if SHIFTED { T::minus(simd, cells, shift) } else { cells };
                totals[i] = T::fused(simd, cells, factor, totals[i]);
            }
        }
        if self.has_last {
            let [factor, shift, used] = self.last;
            for i in 0..ROWS {
                // A whole vector runs on into the next row, whose lanes are then cleared.
                let rest = &values[i * step + whole..];
                let cells = match rest.get(..lanes) {
                    Some(cells) => converted::<F, T, S>(cells),
                    None => converted::<F, T, S>(&filled_up(rest)[..lanes]),
                };
                let cells = T::if_less(simd, zero, used, [cells, zero]);
                let cells = if SHIFTED { T::minus(simd, cells, shift) } else { cells };
                totals[i] = T::fused(simd, cells, factor, totals[i]);
            }
        }
        for i in 0..ROWS {
            sums[i] += T::total(simd, totals[i]);
        }
    }
}

#[cold]
fn filled_up<F: Real>(values: &[F]) -> [F; MOST_LANES] {
    std::array::from_fn(|index| values.get(index).copied().unwrap_or_default())
}

/// One vector of `T` from as many numbers of `F`.
#[inline(always)]
fn converted<F: Real, T: Real, S: Simd>(values: &[F]) -> T::Vector<S> {
    let mut lanes = [T::default(); MOST_LANES];
    for index in 0..T::lanes::<S>() {
        lanes[index] = T::rounded(values[index].into());
    }
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&lanes[..T::lanes::<S>()]))
}

#[inline(always)]
fn add_by_columns<F: Real, T: Real>(sums: &mut [T], matrix: View<'_, F>, origin: &[T], vector: &[T]) {
    let mut first = 0;
    while first < matrix.width {
        // Several columns at a time, so that the sums are loaded and stored less often.
        first += match matrix.width - first {
            4.. => add_columns::<F, T, 4>(sums, matrix, origin, vector, first),
            _ => add_columns::<F, T, 1>(sums, matrix, origin, vector, first),
        };
    }
}

#[inline(always)]
fn add_columns<F: Real, T: Real, const COLUMNS: usize>(
    sums: &mut [T],
    matrix: View<'_, F>,
    origin: &[T],
    vector: &[T],
    first: usize,
) -> usize {
    let mut columns = [(&matrix.values[..0], T::default(), T::default()); COLUMNS];
    for (index, column) in (first..).zip(&mut columns) {
        let values = &matrix.values[index * matrix.column_step..][..sums.len()];
        *column = (values, origin.get(index).copied().unwrap_or_default(), vector[index]);
    }
    for (row, sum) in sums.iter_mut().enumerate() {
        let mut total = *sum;
        for (values, shift, factor) in columns {
            total += (T::rounded(values[row].into()) - shift) * factor;
        }
        *sum = total;
    }
    COLUMNS
}
