//! Synthetic tables, and the held-out loss.

use foldwise_core::random;
use rand::RngExt;
use rand_distr::{Gumbel, StandardNormal};

/// Row-major features with their targets.
pub struct Table {
    pub feature_count: usize,
    /// `None` for regression.
    pub class_count: Option<usize>,
    pub cells: Vec<f32>,
    pub targets: Vec<f64>,
}

impl Table {
    /// Normal features that share one factor. Each output sums four waves and four products of features, and noise.
    pub fn generate(row_count: usize, feature_count: usize, class_count: Option<usize>, seed: u64) -> Self {
        let mut rng = random::generator(seed);
        let gumbel = Gumbel::new(0.0, 1.0).expect("the scale is positive");
        let mut table = Self { feature_count, class_count, cells: Vec::new(), targets: Vec::new() };
        for _ in 0..row_count {
            let factor: f32 = rng.sample(StandardNormal);
            let row: Vec<f32> =
                (0..feature_count).map(|_| 0.5 * factor + rng.sample::<f32, _>(StandardNormal)).collect();
            let compute_score = |output: usize| -> f64 {
                let get_cell = |index: usize| f64::from(row[(5 * output + index) % feature_count]);
                (0..4).map(|term| get_cell(term).cos() + 0.4 * get_cell(term + 1) * get_cell(2 * term + 3)).sum()
            };
            table.targets.push(match class_count {
                None => compute_score(0) + rng.sample::<f64, _>(StandardNormal),
                Some(count) => {
                    let scores = (0..count).map(|class| (class, compute_score(class) + rng.sample(gumbel)));
                    scores.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0.0, |(class, _)| class as f64)
                }
            });
            table.cells.extend(row);
        }
        table
    }

    pub fn row_count(&self) -> usize {
        self.targets.len()
    }

    /// The mean squared error or log loss. Two classes may have only the probability of class 1.
    pub fn compute_loss(&self, predictions: &[f64]) -> f64 {
        let rows = predictions.chunks(predictions.len() / self.row_count()).zip(&self.targets);
        let losses = rows.map(|(row, &target)| match (self.class_count, row) {
            (None, _) => (row[0] - target).powi(2),
            (_, [probability]) => -(1.0 - target - probability).abs().ln(),
            _ => -row[target as usize].ln(),
        });
        losses.sum::<f64>() / self.row_count() as f64
    }
}
