//! Histograms of packed integer words, for up to eight features at a time.

use crate::kernels::dispatch;
use crate::kernels::vectors::prefetch;

/// The number of features whose bins share one `u64` per row.
pub(crate) const LANE_COUNT: usize = 8;
/// 256 bins and one cache line, so that equal bins of different features do not alias in the store buffer.
const PADDED_BIN_COUNT: usize = 264;
/// The bins of fewer rows than this are mostly in the L2 or L3 cache, and need a shorter prefetch distance.
const MIN_UNCACHED_ROWS: usize = 1 << 17;

/// Allocates `count` zeros in huge pages where possible, since scattered reads would otherwise miss the TLB.
pub(crate) fn allocate_words(count: usize) -> Vec<u64> {
    let words = vec![0; count];
    #[cfg(target_os = "linux")]
    crate::kernels::pages::prefer_huge(words.as_ptr(), count);
    words
}

/// Sets `gathered[i]` to `words[rows[i]]`.
pub(crate) fn gather_words(words: &[u64], rows: &[u32], gathered: &mut [u64]) {
    for (word, &row) in gathered.iter_mut().zip(rows) {
        *word = words[row as usize];
    }
}

/// Adds `words[i]` to the bin of row `rows[i]` (of row `i` without `rows`) for each of the byte `lanes` of `bins`.
/// `visit` receives each position in `lanes` with its 256 per-bin sums.
pub(crate) fn accumulate_histograms(
    bins: &[u64],
    rows: Option<&[u32]>,
    words: &[u64],
    lanes: &[u8],
    visit: &mut dyn FnMut(usize, &[u64]),
) {
    let accumulate = match lanes.len() {
        1 => accumulate_lanes::<1>,
        2 => accumulate_lanes::<2>,
        3 => accumulate_lanes::<3>,
        4 => accumulate_lanes::<4>,
        5 => accumulate_lanes::<5>,
        6 => accumulate_lanes::<6>,
        7 => accumulate_lanes::<7>,
        _ => accumulate_lanes::<LANE_COUNT>,
    };
    accumulate(bins, rows, words, lanes, visit);
}

fn accumulate_lanes<const N: usize>(
    bins: &[u64],
    rows: Option<&[u32]>,
    words: &[u64],
    lanes: &[u8],
    visit: &mut dyn FnMut(usize, &[u64]),
) {
    let mut sums = [[0u64; PADDED_BIN_COUNT]; N];
    let shifts: [u32; N] = std::array::from_fn(|index| 8 * u32::from(lanes[index]));
    if N == LANE_COUNT {
        dispatch!(|_| add_rows(&mut sums, bins, rows, words, std::array::from_fn(|lane| 8 * lane as u32)));
    } else {
        dispatch!(|_| add_rows(&mut sums, bins, rows, words, shifts));
    }
    for (index, sums) in sums.iter().enumerate() {
        visit(index, &sums[..256]);
    }
}

#[inline(always)]
fn add_rows<const N: usize>(
    sums: &mut [[u64; PADDED_BIN_COUNT]; N],
    bins: &[u64],
    rows: Option<&[u32]>,
    words: &[u64],
    shifts: [u32; N],
) {
    let Some(rows) = rows else {
        for (&row_bins, &word) in bins.iter().zip(words) {
            add_row(sums, row_bins, word, shifts);
        }
        return;
    };
    let prefetch_distance = if bins.len() >= MIN_UNCACHED_ROWS { 64 } else { 16 };
    let later_rows = rows.get(prefetch_distance..).unwrap_or_default();
    for ((&row, &word), &later_row) in rows.iter().zip(words).zip(later_rows) {
        prefetch(&bins[0], later_row as usize);
        add_row(sums, bins[row as usize], word, shifts);
    }
    for (&row, &word) in rows[later_rows.len()..].iter().zip(&words[later_rows.len()..]) {
        add_row(sums, bins[row as usize], word, shifts);
    }
}

#[inline(always)]
fn add_row<const N: usize>(sums: &mut [[u64; PADDED_BIN_COUNT]; N], row_bins: u64, word: u64, shifts: [u32; N]) {
    for lane in 0..N {
        let sum = &mut sums[lane][usize::from((row_bins >> shifts[lane]) as u8)];
        *sum = sum.wrapping_add(word);
    }
}
