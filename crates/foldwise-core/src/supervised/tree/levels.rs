//! Sets of the levels of a categorical feature.

use serde::{Deserialize, Serialize};

use crate::kernels::histogram::MISSING_BIN;

/// A set of level codes, which are the integers from 0 to 254.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LevelSet([u8; 32]);

impl LevelSet {
    /// The level code that `value` is, or `None` if it counts as missing.
    #[inline(always)]
    pub fn parse_level(value: f64) -> Option<u8> {
        let level = value as u8;
        (f64::from(level) == value && level != MISSING_BIN).then_some(level)
    }

    /// Whether `level` is in the set.
    #[inline(always)]
    pub fn contains(&self, level: u8) -> bool {
        self.0[usize::from(level / 8)] >> (level % 8) & 1 == 1
    }

    /// The levels in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u8> {
        (0..MISSING_BIN).filter(|&level| self.contains(level))
    }

    pub(super) fn insert(&mut self, level: u8) {
        self.0[usize::from(level / 8)] |= 1 << (level % 8);
    }

    /// The bit set, with level `i` in bit `i % 8` of byte `i / 8`.
    pub fn to_bytes(self) -> [u8; 32] {
        self.0
    }

    /// The inverse of [`Self::to_bytes`].
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

impl FromIterator<u8> for LevelSet {
    fn from_iter<I: IntoIterator<Item = u8>>(levels: I) -> Self {
        let mut set = Self::default();
        for level in levels {
            set.insert(level);
        }
        set
    }
}
