//! Simulated rows, and training helpers.

use foldwise_core::loss::{Link, Loss, Objective};
use foldwise_core::random;
use foldwise_core::rows::{Block, Matrix};
use foldwise_core::supervised::network::{CategoricalFeature, Initialization, Network, NetworkModel, Trainer};
use rand::RngExt;
use rand_distr::StandardNormal;

/// Two numbers, of which the second is sometimes missing, a binary feature, and a level index.
pub const FEATURE_COUNT: usize = 4;
pub const LEVEL_COUNT: usize = 5;

pub fn list_objectives() -> Vec<Objective> {
    let losses = [
        Loss::Squared,
        Loss::Poisson,
        Loss::Gamma,
        Loss::Tweedie { power: 1.5 },
        Loss::Pinball { quantile: 0.8 },
        Loss::Binomial,
        Loss::Multinomial { class_count: 3 },
    ];
    let log_link = Objective { loss: Loss::Squared, link: Link::Log };
    losses.into_iter().map(Objective::from).chain([log_link]).collect()
}

pub fn draw_normals(seed: u64, count: usize) -> Vec<f64> {
    random::generator(seed).sample_iter(StandardNormal).take(count).collect()
}

#[derive(Clone)]
pub struct Table {
    pub features: Vec<f64>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    pub offsets: Vec<f64>,
}

impl Table {
    /// Rows whose targets are valid for `objective`, and an almost noiseless nonlinear function of all features.
    pub fn simulate(objective: Objective, row_count: usize, seed: u64) -> Self {
        let mut table = Self { features: Vec::new(), targets: Vec::new(), weights: Vec::new(), offsets: Vec::new() };
        for (row, draws) in draw_normals(seed, 4 * row_count).as_chunks().0.iter().enumerate() {
            let [first, second, third, noise] = *draws;
            let is_missing = row % 7 == 3;
            let level = row % LEVEL_COUNT;
            let flag = f64::from(third > 0.0);
            table.features.extend([first, if is_missing { f64::NAN } else { second }, flag, level as f64]);
            let interaction = if is_missing { 1.0 } else { (2.0 * flag - 1.0) * second.tanh() };
            let score = 0.5 * ((2.0 * first).sin() + interaction + [0.0, 1.0, -1.0, 0.5, -0.5][level]) + 0.03 * noise;
            table.targets.push(match objective.class_count() {
                Some(class_count) => (score + 0.5 * class_count as f64).floor().clamp(0.0, class_count as f64 - 1.0),
                None => score.exp(),
            });
        }
        table
    }

    pub fn x(&self) -> Matrix<'_> {
        Matrix::row_major(&self.features, self.features.len() / FEATURE_COUNT, FEATURE_COUNT)
    }

    pub fn block(&self) -> Block<'_> {
        Block { targets: &self.targets, weights: &self.weights, offsets: &self.offsets, ..Block::new(self.x()) }
    }
}

/// The preset for a simulated [`Table`], with small layers.
pub fn create_settings(objective: Objective, row_count: usize) -> Network {
    Network::for_table(objective, row_count)
        .with_hidden_layer_sizes(vec![37, 21])
        .with_categorical_features(vec![CategoricalFeature { index: 3, level_count: LEVEL_COUNT }])
}

pub fn train_model(settings: &Network, training: Block<'_>, validation: Option<Block<'_>>) -> NetworkModel {
    let mut trainer = Trainer::new(settings, training, validation).unwrap();
    while trainer.run_epoch().unwrap().is_some() {}
    trainer.export_model().unwrap()
}

/// An untrained model in which no parameter is 0.
pub fn create_random_model(settings: &Network, training: Block<'_>) -> NetworkModel {
    let mut settings = settings.clone().with_max_epoch_count(0);
    settings.initialization = Initialization::Glorot;
    let mut network = train_model(&settings, training, None).into_parts();
    let mut parameters = network.flatten_parameters();
    for (parameter, noise) in parameters.iter_mut().zip(random::generator(1).sample_iter::<f32, _>(StandardNormal)) {
        *parameter += 0.1 * noise;
    }
    network.assign_parameters(&parameters).unwrap();
    network.try_into().unwrap()
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= tolerance * (1.0 + expected.abs()), "[{index}]: {actual} != {expected}");
    }
}
