//! Turning rows into columns with shuffles, which compilers do not find by themselves.

use super::Real;

/// The side of the squares that [`Transposer`] turns: as many numbers as 32 bytes hold.
#[inline(always)]
pub(super) const fn side<T>() -> usize {
    32 / size_of::<T>()
}

/// The instructions that transpose a small square, where the processor has them.
#[derive(Clone, Copy)]
pub(super) struct Transposer(#[cfg(target_arch = "x86_64")] Option<pulp::x86::V3>);

impl Transposer {
    #[inline(always)]
    pub fn new() -> Self {
        Self(
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new(),
        )
    }

    /// Copies a square whose lines start `from_step` apart into one whose lines start `to_step` apart, transposed.
    #[inline(always)]
    pub fn square<T: Real>(self, from: &[T], from_step: usize, to: &mut [T], to_step: usize) {
        let side = side::<T>();
        let (from, to) = (&from[..(side - 1) * from_step + side], &mut to[..(side - 1) * to_step + side]);
        #[cfg(target_arch = "x86_64")]
        if let Some(pulp::x86::V3 { avx, .. }) = self.0 {
            use std::arch::x86_64::{__m256, __m256d};
            let mut lines: [__m256; 8] = bytemuck::Zeroable::zeroed();
            for i in 0..side {
                lines[i] = bytemuck::pod_read_unaligned(bytemuck::cast_slice(&from[i * from_step..][..side]));
            }
            // Each round interleaves pieces twice as long as the last.
            if side == 8 {
                for i in [0, 2, 4, 6] {
                    let (a, b) = (lines[i], lines[i + 1]);
                    (lines[i], lines[i + 1]) = (avx._mm256_unpacklo_ps(a, b), avx._mm256_unpackhi_ps(a, b));
                }
                lines.swap(1, 2);
                lines.swap(5, 6);
            }
            let mut lines: [__m256d; 8] = bytemuck::cast(lines);
            for i in (0..side / 2).map(|pair| 2 * pair) {
                let (a, b) = (lines[i], lines[i + 1]);
                (lines[i], lines[i + 1]) = (avx._mm256_unpacklo_pd(a, b), avx._mm256_unpackhi_pd(a, b));
            }
            for i in 0..side / 2 {
                let (a, b) = (lines[i], lines[i + side / 2]);
                let (low, high) = (avx._mm256_permute2f128_pd::<0x20>(a, b), avx._mm256_permute2f128_pd::<0x31>(a, b));
                to[i * to_step..][..side].copy_from_slice(bytemuck::cast_slice(&[low]));
                to[(i + side / 2) * to_step..][..side].copy_from_slice(bytemuck::cast_slice(&[high]));
            }
            return;
        }
        for i in 0..side {
            (0..side).for_each(|j| to[j * to_step + i] = from[i * from_step + j]);
        }
    }
}
