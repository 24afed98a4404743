//! A set of hashed keys that maps each to its index.

use std::sync::OnceLock;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// Hashes in the order of the arrays that they index. The values that were hashed are not stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeyIndex {
    keys: Vec<u32>,
    #[serde(skip)]
    indices: OnceLock<HashMap<u32, u32>>,
}

impl KeyIndex {
    pub(crate) fn new(keys: Vec<u32>) -> Self {
        Self { keys, indices: OnceLock::new() }
    }

    /// The hashes.
    pub fn keys(&self) -> &[u32] {
        &self.keys
    }

    pub(crate) fn find_index(&self, key: u32) -> Option<usize> {
        let indices = self.indices.get_or_init(|| self.keys.iter().copied().zip(0..).collect());
        indices.get(&key).map(|&index| index as usize)
    }
}
