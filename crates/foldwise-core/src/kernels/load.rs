//! Copying picked rows of either order and precision into a panel.

use super::vectors::prefetch;
use super::{Panel, Real, View};

/// Rows are read in bursts, which the processor is slow to follow, so they are asked for this far ahead.
const BYTES_AHEAD: usize = 16 << 10;

/// Copies the picked rows, less `origin`, into a row of `into` each, from the column `offset` on.
#[inline(always)]
pub(crate) fn load_shifted<F: Real, T: Real>(
    from: View<'_, F>,
    picks: &[u32],
    origin: &[f64],
    into: &mut Panel<T>,
    offset: usize,
) {
    let (stride, origin) = (into.stride(), &origin[..from.width]);
    if from.column_step == 1 {
        return match from.width {
            8.. => load_rows::<F, T, 8>(from, picks, origin, into, offset),
            4.. => load_rows::<F, T, 4>(from, picks, origin, into, offset),
            2.. => load_rows::<F, T, 2>(from, picks, origin, into, offset),
            1 => load_rows::<F, T, 1>(from, picks, origin, into, offset),
            0 => {}
        };
    }
    // Four columns at a time turn scattered single stores into one vector store.
    let column = |index: usize| &from.values[index * from.column_step..][..from.rows];
    let end = picks.last().map_or(0, |&last| last as usize + 1);
    let (fours, rest) = origin.as_chunks::<4>();
    // Consecutive rows are also loaded as vectors, in squares of four by four.
    let first_row = picks.first().map_or(0, |&pick| pick as usize);
    let squared = picks.iter().zip(first_row..).take_while(|&(&pick, row)| pick as usize == row).count() / 4 * 4;
    for (first, shifts) in (0..).step_by(4).zip(fours) {
        let columns = [column(first), column(first + 1), column(first + 2), column(first + 3)];
        // The processor cannot follow so many short runs by itself, so the next rows are asked for now.
        for column in columns.iter().filter(|_| from.width > 16) {
            (end..end + picks.len()).step_by(64 / size_of::<F>()).for_each(|row| prefetch(&column[0], row));
        }
        let (in_squares, singly) = into.padded_mut().split_at_mut(squared * stride);
        let runs = columns.map(|column| column[first_row..][..squared].as_chunks::<4>().0);
        for (square, rows) in in_squares.chunks_exact_mut(4 * stride).enumerate() {
            let values = [runs[0][square], runs[1][square], runs[2][square], runs[3][square]];
            for row in 0..4 {
                let shifted: [T; 4] = std::array::from_fn(|i| T::rounded(values[i][row].into() - shifts[i]));
                rows[row * stride + offset + first..][..4].copy_from_slice(&shifted);
            }
        }
        for (row, &pick) in singly.chunks_exact_mut(stride).zip(&picks[squared..]) {
            let shifted: [T; 4] = std::array::from_fn(|i| T::rounded(columns[i][pick as usize].into() - shifts[i]));
            row[offset + first..][..4].copy_from_slice(&shifted);
        }
    }
    for (index, shift) in (4 * fours.len()..).zip(rest) {
        for (row, &pick) in into.padded_mut().chunks_exact_mut(stride).zip(picks) {
            row[offset + index] = T::rounded(column(index)[pick as usize].into() - shift);
        }
    }
}

/// Copies `RUN` numbers at a time. A row's last run overlaps the one before it, which spares a loop over the rest.
#[inline(always)]
fn load_rows<F: Real, T: Real, const RUN: usize>(
    from: View<'_, F>,
    picks: &[u32],
    origin: &[f64],
    into: &mut Panel<T>,
    offset: usize,
) {
    let (stride, last) = (into.stride(), from.width - RUN);
    for (row, &pick) in into.padded_mut().chunks_exact_mut(stride).zip(picks) {
        let (row, values) =
            (&mut row[offset..][..from.width], &from.values[pick as usize * from.row_step..][..from.width]);
        let mut start = 0;
        loop {
            let (values, shifts, mut shifted) = (&values[start..][..RUN], &origin[start..][..RUN], [T::default(); RUN]);
            prefetch(&values[0], BYTES_AHEAD / size_of::<F>());
            for (index, to) in shifted.iter_mut().enumerate() {
                *to = T::rounded(values[index].into() - shifts[index]);
            }
            row[start..][..RUN].copy_from_slice(&shifted);
            if start == last {
                break;
            }
            start = last.min(start + RUN);
        }
    }
}
