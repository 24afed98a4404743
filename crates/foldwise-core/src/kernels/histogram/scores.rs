//! The best split score of a cumulative histogram of packed words, in `f32`.

use crate::kernels::dispatch;

/// Scores the splits of one node. A word holds, from its high bits down, a signed gradient, a Hessian and a count.
#[derive(Clone, Copy)]
pub(crate) struct PackedScorer {
    pub count_bits: u32,
    /// 0 if the Hessian is the count.
    pub hessian_bits: u32,
    pub total_count: i32,
    pub total_hessian: i32,
    pub min_count: i32,
    pub min_hessian: i32,
    pub l2_penalty: f32,
    /// The node's gradient divided by `total_hessian + 2 * l2_penalty`.
    pub mean_gradient: f32,
}

impl PackedScorer {
    /// The maximum of `(left_gradient - mean_gradient * left)^2 / (left * right)` over the valid splits, or 0. `left`
    /// and `right` are the penalised Hessians. `added` is the count, Hessian and gradient that join each left side.
    pub fn find_max_score(&self, cumulative: &[u64], added: [i32; 3]) -> f32 {
        // Loading halves makes the compiler fill its vectors with 32-bit lanes.
        let halves = bytemuck::cast_slice(cumulative);
        if self.hessian_bits == 0 {
            dispatch!(|_| self.scan::<true>(halves, added))
        } else {
            dispatch!(|_| self.scan::<false>(halves, added))
        }
    }

    #[inline(always)]
    fn scan<const HAS_UNIT_HESSIAN: bool>(self, cumulative: &[[u32; 2]], added: [i32; 3]) -> f32 {
        const LOW: usize = cfg!(target_endian = "big") as usize;
        let [added_count, added_hessian, added_gradient] = added;
        // The remainders tell the compiler that the shifts are in range.
        let count_bits = self.count_bits % 32;
        let high_hessian_bits = (self.count_bits + self.hessian_bits) % 32;
        let count_mask = (1u32 << count_bits) - 1;
        let hessian_mask = (1u32 << (self.hessian_bits % 32)) - 1;
        let valid_counts = ValidRange::new(self.min_count, self.total_count, added_count);
        let valid_hessians = ValidRange::new(self.min_hessian, self.total_hessian, added_hessian);
        let present_hessian = self.total_hessian - added_hessian;
        let left_base = added_hessian as f32 + self.l2_penalty;
        // Non-negative floats order as their bits do, and an integer maximum vectorises.
        let mut max_bits = 0;
        for halves in cumulative {
            let (low, high) = (halves[LOW], halves[1 - LOW]);
            let (gradient, hessian, is_valid) = if HAS_UNIT_HESSIAN {
                (high as i32, low as i32, true)
            } else {
                let hessian = (low >> count_bits | high << ((32 - count_bits) % 32)) & hessian_mask;
                (high as i32 >> high_hessian_bits, hessian as i32, valid_counts.contains((low & count_mask) as i32))
            };
            let left = hessian as f32 + left_base;
            let right = present_hessian.wrapping_sub(hessian) as f32 + self.l2_penalty;
            let deviation = left.mul_add(-self.mean_gradient, gradient.wrapping_add(added_gradient) as f32);
            let score = deviation * deviation / (left * right);
            max_bits = max_bits.max(score.to_bits() as i32 & -i32::from(is_valid & valid_hessians.contains(hessian)));
        }
        f32::from_bits(max_bits as u32)
    }
}

/// The left sums that leave a minimum on both sides, tested with one addition and one signed comparison.
#[derive(Clone, Copy)]
struct ValidRange {
    shift: i32,
    end: i32,
}

impl ValidRange {
    /// `total` must be at least `2 * minimum`.
    #[inline(always)]
    fn new(minimum: i32, total: i32, added: i32) -> Self {
        Self { shift: i32::MIN.wrapping_sub(minimum - added), end: i32::MIN + (total - 2 * minimum) + 1 }
    }

    #[inline(always)]
    fn contains(self, sum: i32) -> bool {
        sum.wrapping_add(self.shift) < self.end
    }
}
