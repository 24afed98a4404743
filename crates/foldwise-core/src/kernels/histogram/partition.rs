//! Branch-free partition of row indices by one feature's bin.

use pulp::Arch;

use crate::kernels::instructions;

/// Tells whether a row goes left.
#[derive(Clone, Copy)]
struct RowTest<'a> {
    row_bytes: &'a [[u8; 8]],
    byte_index: usize,
    goes_left: &'a [bool; 256],
}

impl RowTest<'_> {
    #[inline(always)]
    fn evaluate(self, row: u32) -> usize {
        usize::from(self.goes_left[usize::from(self.row_bytes[row as usize][self.byte_index % 8])])
    }
}

/// Writes the rows whose bin in byte `lane` of `bins` `goes_left` to the front of `output` in order, and the others to
/// its back in reverse order. Returns the number of left rows.
pub(crate) fn partition_rows(
    bins: &[u64],
    lane: usize,
    goes_left: &[bool; 256],
    rows: &[u32],
    output: &mut [u32],
) -> usize {
    let byte_index = if cfg!(target_endian = "little") { lane } else { 7 - lane };
    let test = RowTest { row_bytes: bytemuck::cast_slice(bins), byte_index, goes_left };
    let (done_count, mut left_count) = match instructions() {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(simd) => avx2::partition_batches(*simd, test, rows, output),
        #[cfg(target_arch = "x86_64")]
        Arch::V3(simd) => avx2::partition_batches(simd, test, rows, output),
        _ => (0, 0),
    };
    for (&row, later_count) in rows[done_count..].iter().zip((0..rows.len() - done_count).rev()) {
        output[left_count] = row;
        output[left_count + later_count] = row;
        left_count += test.evaluate(row);
    }
    left_count
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use bytemuck::cast;
    use pulp::x86::V3;

    use super::RowTest;
    use crate::kernels::dispatch;
    use crate::kernels::vectors::prefetch;

    const PREFETCH_DISTANCE: usize = 128;
    /// Fewer rows than this stay in the L2 cache, where prefetching only costs instructions.
    const MIN_PREFETCHED_ROWS: usize = 1 << 17;

    /// For each mask of left lanes: those lanes in order, and then the others in reverse order.
    static PERMUTATIONS: [[u8; 8]; 256] = {
        let mut permutations = [[0; 8]; 256];
        let mut index = 0;
        while index < 256 * 8 {
            let (mask, lane) = (index / 8, index % 8);
            let earlier_left_count = (mask & ((1usize << lane) - 1)).count_ones() as usize;
            let position = if mask >> lane & 1 == 1 { earlier_left_count } else { 7 - (lane - earlier_left_count) };
            permutations[mask][position] = lane as u8;
            index += 1;
        }
        permutations
    };

    /// Partitions all but the last few rows, and returns how many it took and how many of those went left.
    pub fn partition_batches(simd: V3, test: RowTest<'_>, rows: &[u32], output: &mut [u32]) -> (usize, usize) {
        dispatch!(
            simd,
            _,
            if test.row_bytes.len() >= MIN_PREFETCHED_ROWS {
                permute_batches::<true>(simd, test, rows, output)
            } else {
                permute_batches::<false>(simd, test, rows, output)
            }
        )
    }

    #[inline(always)]
    #[allow(unsafe_code, reason = "one vector comparison replaces eight bounds checks")]
    fn permute_batches<const PREFETCHES: bool>(
        simd: V3,
        test: RowTest<'_>,
        rows: &[u32],
        output: &mut [u32],
    ) -> (usize, usize) {
        // Each batch is stored whole at both ends of the unwritten range, which must have room for both.
        let batches = rows[..rows.len().saturating_sub(8)].as_chunks::<8>().0;
        let Some(first_row) = test.row_bytes.first() else { return (0, 0) };
        let first_bin = test.row_bytes.as_flattened()[test.byte_index % 8..].as_ptr();
        let last_row = simd.splat_u32x8(u32::try_from(test.row_bytes.len() - 1).unwrap_or(u32::MAX));
        let mut left_count = 0;
        let mut right_start = rows.len();
        for (index, batch) in batches.iter().enumerate() {
            if PREFETCHES && let Some(later_rows) = batches.get(index + PREFETCH_DISTANCE / 8) {
                for &row in later_rows {
                    prefetch(first_row, row as usize);
                }
            }
            let is_in_range = simd.cmp_le_u32x8(cast(*batch), last_row);
            assert!(simd.avx2._mm256_movemask_epi8(cast(is_in_range)) == -1, "`rows` must be indices of `bins`");
            let mut mask = 0;
            for row in batch.iter().rev() {
                // SAFETY: `row` is at most `last_row`, so the byte lies within `row_bytes`. The volatile read of the
                // reference keeps the compiler from extracting `row` from the vector, which is slower.
                let bin = unsafe { *first_bin.add(8 * std::ptr::read_volatile(row) as usize) };
                mask = 2 * mask + usize::from(test.goes_left[usize::from(bin)]);
            }
            let permutation = simd.avx2._mm256_cvtepu8_epi32(cast([u64::from_le_bytes(PERMUTATIONS[mask % 256]), 0]));
            let sorted: [u32; 8] = cast(simd.avx2._mm256_permutevar8x32_epi32(cast(*batch), permutation));
            right_start -= 8;
            let unwritten = &mut output[left_count..left_count + right_start + 8];
            unwritten[..8].copy_from_slice(&sorted);
            unwritten[right_start..].copy_from_slice(&sorted);
            left_count += mask.count_ones() as usize;
        }
        (8 * batches.len(), left_count)
    }
}
