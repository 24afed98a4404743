//! Finds the leaves of a tile of rows by applying every split of a tree to all rows, one byte per row.

use pulp::Arch;

use crate::kernels::instructions;

/// The number of rows that are routed together.
pub(crate) const TILE_ROWS: usize = 128;

/// One byte for each row of a tile.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub(crate) struct BinColumn(pub [u8; TILE_ROWS]);

/// A split, as the move of some rows from the label `source` to a label that is higher than all before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RoutingStep {
    pub column: u32,
    /// The index of the bit set of the bins that move, or `u32::MAX` to compare with `threshold`.
    pub set_index: u32,
    pub source: u8,
    pub destination: u8,
    /// A row moves if `bin.wrapping_add(shift) as i8 > threshold`.
    pub shift: u8,
    pub threshold: i8,
}

/// Returns each row's label after `steps`, starting from 0.
#[inline(always)]
pub(crate) fn route_rows(steps: &[RoutingStep], sets: &[[u8; 32]], columns: &[BinColumn]) -> BinColumn {
    match instructions() {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(simd) => route_rows_avx2(*simd, steps, sets, columns),
        #[cfg(target_arch = "x86_64")]
        Arch::V3(simd) => route_rows_avx2(simd, steps, sets, columns),
        _ => route_rows_portably(steps, sets, columns),
    }
}

fn route_rows_portably(steps: &[RoutingStep], sets: &[[u8; 32]], columns: &[BinColumn]) -> BinColumn {
    let mut labels = [0; TILE_ROWS];
    for step in steps {
        let bins = &columns[step.column as usize].0;
        let moves = match sets.get(step.set_index as usize) {
            Some(set) => bins.map(|bin| set[usize::from(bin / 8)] >> (bin % 8) & 1 == 1),
            None => bins.map(|bin| bin.wrapping_add(step.shift).cast_signed() > step.threshold),
        };
        for (label, moves) in labels.iter_mut().zip(moves) {
            *label = if moves & (*label == step.source) { step.destination } else { *label };
        }
    }
    BinColumn(labels)
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn route_rows_avx2(simd: pulp::x86::V3, steps: &[RoutingStep], sets: &[[u8; 32]], columns: &[BinColumn]) -> BinColumn {
    use std::arch::x86_64::{__m128i, __m256i};

    use bytemuck::cast;

    const VECTOR_COUNT: usize = TILE_ROWS / 32;
    let pulp::x86::V3 { avx, avx2, .. } = simd;
    let mut labels = [avx._mm256_setzero_si256(); VECTOR_COUNT];
    for step in steps {
        let mut moves: [__m256i; VECTOR_COUNT] = cast(columns[step.column as usize].0);
        if let Some(&set) = sets.get(step.set_index as usize) {
            let [low_bytes, high_bytes]: [__m128i; 2] = cast(set);
            let low_bytes = avx2._mm256_broadcastsi128_si256(low_bytes);
            let high_bytes = avx2._mm256_broadcastsi128_si256(high_bytes);
            let bit_masks = avx._mm256_set1_epi64x(0x8040_2010_0804_0201_u64.cast_signed());
            let low_nibble = avx._mm256_set1_epi8(15);
            for bins in &mut moves {
                let byte_indices = avx2._mm256_and_si256(avx2._mm256_srli_epi16::<3>(*bins), low_nibble);
                let bytes = avx2._mm256_blendv_epi8(
                    avx2._mm256_shuffle_epi8(low_bytes, byte_indices),
                    avx2._mm256_shuffle_epi8(high_bytes, byte_indices),
                    *bins,
                );
                let masks = avx2._mm256_shuffle_epi8(bit_masks, avx2._mm256_and_si256(*bins, low_nibble));
                *bins = avx2._mm256_cmpeq_epi8(avx2._mm256_and_si256(bytes, masks), masks);
            }
        } else {
            let shift = avx._mm256_set1_epi8(step.shift.cast_signed());
            let threshold = avx._mm256_set1_epi8(step.threshold);
            for bins in &mut moves {
                *bins = avx2._mm256_cmpgt_epi8(avx2._mm256_add_epi8(*bins, shift), threshold);
            }
        }
        let source = avx._mm256_set1_epi8(step.source.cast_signed());
        let destination = avx._mm256_set1_epi8(step.destination.cast_signed());
        for index in 0..VECTOR_COUNT {
            let is_moved = avx2._mm256_and_si256(avx2._mm256_cmpeq_epi8(labels[index], source), moves[index]);
            labels[index] = avx2._mm256_max_epu8(labels[index], avx2._mm256_and_si256(is_moved, destination));
        }
    }
    BinColumn(cast(labels))
}
