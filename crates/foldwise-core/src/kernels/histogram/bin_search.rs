//! Branch-free search of a value's bin among sorted thresholds.

use crate::kernels::dispatch;

/// The bin of a missing value. Other values have lower bins.
pub(crate) const MISSING_BIN: u8 = 255;
const SIGN_BIT: u64 = 1 << 63;
/// The number of independent searches that hide each other's load latency.
const BATCH_SIZE: usize = 8;

/// An integer that sorts as `value` does, with both zeros equal.
#[inline(always)]
pub(crate) fn encode_sort_key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    bits ^ ((bits.cast_signed() >> 63).cast_unsigned() | SIGN_BIT)
}

/// The inverse of [`encode_sort_key`].
pub(crate) fn decode_sort_key(key: u64) -> f64 {
    f64::from_bits(if key & SIGN_BIT == 0 { !key } else { key ^ SIGN_BIT })
}

/// Up to 254 ascending thresholds as an implicit binary search tree (the Eytzinger layout).
#[derive(Clone, Debug)]
pub(crate) struct ThresholdTable {
    keys: Box<[u64; 256]>,
    depth: u32,
}

impl ThresholdTable {
    pub const MAX_THRESHOLD_COUNT: usize = MISSING_BIN as usize - 1;

    pub fn new(thresholds: &[f64]) -> Self {
        let depth = match thresholds.len() {
            0..4 => 2,
            4..32 => 5,
            _ => 8,
        };
        let mut keys = Box::new([u64::MAX; 256]);
        for (rank, &threshold) in (1usize..).zip(thresholds) {
            keys[((1 << depth) + rank) >> (rank.trailing_zeros() + 1)] = encode_sort_key(threshold);
        }
        Self { keys, depth }
    }

    /// Writes the number of thresholds below each value, or [`MISSING_BIN`] for NaN. `N` must be a multiple of 8.
    pub fn find_bins<const N: usize>(&self, values: &[f64; N], bins: &mut [u8; N]) {
        dispatch!(|_| {
            let mut keys = [0; N];
            for (key, &value) in keys.iter_mut().zip(values) {
                *key = encode_sort_key(value);
            }
            match self.depth {
                2 => self.search::<2>(&keys, bins),
                5 => self.search::<5>(&keys, bins),
                _ => self.search::<8>(&keys, bins),
            }
            for (bin, value) in bins.iter_mut().zip(values) {
                *bin = if value.is_nan() { MISSING_BIN } else { *bin };
            }
        })
    }

    /// Compiled without wide instructions, since gathers are slower here than scalar loads.
    #[inline(never)]
    fn search<const DEPTH: usize>(&self, keys: &[u64], bins: &mut [u8]) {
        let table = &*self.keys;
        for (keys, bins) in keys.as_chunks::<BATCH_SIZE>().0.iter().zip(bins.as_chunks_mut::<BATCH_SIZE>().0) {
            let mut nodes = [1usize; BATCH_SIZE];
            for _ in 0..DEPTH {
                for (node, &key) in nodes.iter_mut().zip(keys) {
                    *node = 2 * *node + usize::from(table[*node % 256] < key);
                }
            }
            for (bin, node) in bins.iter_mut().zip(nodes) {
                *bin = (node - (1 << DEPTH)) as u8;
            }
        }
    }
}
