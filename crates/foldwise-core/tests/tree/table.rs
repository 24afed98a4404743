//! Seeded tables for the tests.

use foldwise_core::loss::Loss;
use foldwise_core::random::generator;
use foldwise_core::rows::{Block, Matrix, Memory};
use foldwise_core::supervised::tree::{Binning, GradientBoosting};
use rand::RngExt;

pub const LOSSES: [Loss; 7] = [
    Loss::Squared,
    Loss::Poisson,
    Loss::Gamma,
    Loss::Tweedie { power: 1.5 },
    Loss::Pinball { quantile: 0.7 },
    Loss::Binomial,
    Loss::Multinomial { class_count: 6 },
];

/// The column of [`Table::generate`] that holds level codes.
pub const CATEGORICAL_FEATURE: usize = 3;

#[derive(Clone, Default)]
pub struct Table {
    pub cells: Vec<f64>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    pub offsets: Vec<f64>,
    pub folds: Vec<u16>,
}

impl Table {
    pub fn new(cells: Vec<f64>, targets: Vec<f64>) -> Self {
        Self { cells, targets, ..Self::default() }
    }

    /// At least four columns: continuous, partly missing, few-valued, categorical, and then noise.
    pub fn generate(row_count: usize, feature_count: usize, loss: Loss, seed: u64) -> Self {
        let mut rng = generator(seed);
        let mut table = Self::default();
        for _ in 0..row_count {
            let mut row: Vec<f64> = (0..feature_count).map(|_| rng.random_range(-2.0..2.0)).collect();
            row[2] = row[2].round();
            row[CATEGORICAL_FEATURE] = f64::from(rng.random_range(0..12u8) * 20);
            let mut signal = (2.0 * row[0]).sin() + 0.5 * row[1] * row[2] + row[CATEGORICAL_FEATURE].sin();
            for feature in [1, CATEGORICAL_FEATURE] {
                if rng.random_bool(0.1) {
                    row[feature] = f64::NAN;
                    signal += 0.5;
                }
            }
            let noisy: f64 = signal + rng.random_range(-0.5..0.5);
            table.targets.push(match loss {
                Loss::Poisson | Loss::Tweedie { .. } => noisy.exp().floor(),
                Loss::Gamma => noisy.exp(),
                Loss::Binomial => f64::from(noisy > 0.0),
                Loss::Multinomial { class_count } => (2.0 * noisy + 3.0).floor().clamp(0.0, class_count as f64 - 1.0),
                _ => noisy,
            });
            table.cells.extend(row);
        }
        table
    }

    pub fn x(&self) -> Matrix<'_> {
        Matrix::row_major(&self.cells, self.targets.len(), self.cells.len() / self.targets.len())
    }

    pub fn block(&self) -> Block<'_> {
        let Self { targets, weights, offsets, folds, .. } = self;
        Block { targets, weights, offsets, folds, ..Block::new(self.x()) }
    }

    pub fn rows(&self) -> Memory<'_> {
        self.block().into()
    }
}

/// A few small trees for a table from [`Table::generate`].
pub fn create_settings(loss: Loss) -> GradientBoosting {
    GradientBoosting::default()
        .with_objective(loss.into())
        .with_max_iteration_count(4)
        .with_max_leaf_count(12)
        .with_l2_penalty(0.5)
        .with_binning(Binning::default().with_categorical_features(vec![CATEGORICAL_FEATURE]))
}

/// One unshrunk split on rows of any count.
pub fn create_stump_settings() -> GradientBoosting {
    GradientBoosting::default()
        .with_max_iteration_count(1)
        .with_max_leaf_count(2)
        .with_min_leaf_size(1)
        .with_learning_rate(1.0)
}

pub fn draw_uniform(count: usize, range: std::ops::Range<f64>, seed: u64) -> Vec<f64> {
    let mut rng = generator(seed);
    (0..count).map(|_| rng.random_range(range.clone())).collect()
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= tolerance, "entry {index} is {actual}; expected {expected}");
    }
}
