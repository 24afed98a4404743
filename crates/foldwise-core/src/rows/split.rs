//! Partitions of folds into a training set and a held-out set.

use serde::{Deserialize, Serialize};

/// The folds to train on, and the folds to score on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// The folds to train on.
    pub train: Vec<u16>,
    /// The folds to score on.
    pub held_out: Vec<u16>,
}

impl Split {
    /// A fold index that the gradient and Hessian passes read as "all folds".
    pub(crate) const EVERY_FOLD: u16 = u16::MAX;

    /// Trains on all rows where the number of folds is unknown.
    pub(crate) fn train_on_every_fold() -> Self {
        Self { train: vec![Self::EVERY_FOLD], held_out: Vec::new() }
    }

    /// Trains on all of `fold_count` folds, and holds none out.
    pub fn train_on_all(fold_count: u16) -> Self {
        Self { train: (0..fold_count).collect(), held_out: Vec::new() }
    }

    /// One more than the largest fold index in `splits`, and at least 1.
    pub fn count_folds(splits: &[Self]) -> usize {
        let folds = splits.iter().flat_map(|split| split.train.iter().chain(&split.held_out));
        folds.max().map_or(1, |&last| usize::from(last) + 1)
    }

    /// K-fold cross-validation: each fold is held out from all the others.
    pub fn k_fold(fold_count: u16) -> Vec<Self> {
        let hold_out =
            |fold| Self { train: (0..fold_count).filter(|&other| other != fold).collect(), held_out: vec![fold] };
        (0..fold_count).map(hold_out).collect()
    }

    /// Forward chaining: each fold but the first is held out from the folds before it.
    pub fn forward_chaining(fold_count: u16) -> Vec<Self> {
        (1..fold_count).map(|fold| Self { train: (0..fold).collect(), held_out: vec![fold] }).collect()
    }
}
