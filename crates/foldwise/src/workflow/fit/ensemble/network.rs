//! A multilayer perceptron as a member of the ensemble.

use std::sync::Arc;

use foldwise_core::rows::{Block, View};
use foldwise_core::supervised::network::{CategoricalFeature, Network, Trainer};

use super::data::{EnsembleData, gather_rows};
use super::member::{FitJob, Learner, MemberFit, Tuning};
use crate::Result;
use crate::data::add_offsets;
use crate::model::{Component, ComponentSum, ModelFamily, NetworkTerm};

/// Validation may stall for this fraction of the schedule, while the learning rate is high.
const MAX_STALE_FRACTION: f64 = 0.4;
/// If validation is best after this fraction of the schedule, a final fit runs all of it.
const MIN_COMPLETE_FRACTION: f64 = 0.75;

/// Its hyperparameter is the fraction of the schedule after which training stops.
pub struct NetworkLearner {
    /// On a large table, fewer epochs are run.
    pub epoch_count: usize,
}

/// The features, targets and weights of some rows.
struct NetworkRows {
    columns: Vec<f64>,
    targets: Vec<f64>,
    weights: Vec<f64>,
    offsets: Vec<f64>,
}

impl NetworkRows {
    fn new(data: &EnsembleData, variables: &[usize], rows: &[u32]) -> Self {
        let gather_column = |&variable: &usize| gather_rows(&data.sample.frame.values[variable], rows, 1);
        Self {
            columns: variables.iter().flat_map(gather_column).collect(),
            targets: gather_rows(&data.sample.metadata.targets, rows, 1),
            weights: gather_rows(&data.sample.metadata.weights, rows, 1),
            offsets: gather_rows(&data.sample.metadata.offsets, rows, 1),
        }
    }

    fn as_block(&self) -> Block<'_> {
        let features = View::column_major(&self.columns, self.targets.len(), self.columns.len() / self.targets.len());
        Block { targets: &self.targets, weights: &self.weights, offsets: &self.offsets, ..Block::new(features.into()) }
    }
}

impl NetworkLearner {
    fn choose_settings(&self, data: &EnsembleData, variables: &[usize], job: &FitJob<'_>) -> Network {
        let config = &data.config.ensemble.network;
        let to_categorical = |(index, &variable): (usize, &usize)| {
            Some(CategoricalFeature { index, level_count: data.variables[variable].level_count()? })
        };
        let max_row_visits = config.max_pilot_row_visits * self.epoch_count / config.pilot_epoch_count;
        let mut settings = Network::for_table(data.objective, job.training_rows.len())
            .with_categorical_features(variables.iter().enumerate().filter_map(to_categorical).collect())
            .with_max_epoch_count(self.epoch_count.min(max_row_visits.div_ceil(data.splits[0].training_rows.len())))
            .with_seed(job.seed);
        settings.averaging_epochs = Some((settings.max_epoch_count as f64 / 24.0).min(1.0));
        if variables.len() > config.max_embedded_variables {
            settings.cosine_count = 0;
        }
        settings.max_stale_epoch_count =
            settings.max_stale_epoch_count.max((settings.max_epoch_count as f64 * MAX_STALE_FRACTION) as usize);
        if let Tuning::Fixed(_) = job.tuning {
            settings.max_stale_epoch_count = settings.max_epoch_count;
        }
        settings
    }
}

impl Learner for NetworkLearner {
    fn get_family(&self) -> ModelFamily {
        ModelFamily::Network
    }

    fn fit(&self, data: &EnsembleData, job: &FitJob<'_>) -> Result<MemberFit> {
        let variables = data.list_free_variables();
        let settings = self.choose_settings(data, &variables, job);
        let validation = job.get_validation_rows().map(|rows| NetworkRows::new(data, &variables, rows));
        let mut trainer = Trainer::new(
            &settings,
            NetworkRows::new(data, &variables, job.training_rows).as_block(),
            validation.as_ref().map(NetworkRows::as_block),
        )?;
        let last_fraction = match job.tuning {
            Tuning::Fixed(fraction) if fraction < MIN_COMPLETE_FRACTION => fraction,
            Tuning::Fixed(_) | Tuning::Validate(_) => 1.0,
        };
        let (mut best_fraction, mut best_loss) = (0.0, f64::INFINITY);
        while let Some(epoch) = trainer.run_epoch()? {
            let fraction = epoch.epoch_count as f64 / settings.max_epoch_count as f64;
            if let Some(loss) = epoch.validation_metric.filter(|&loss| loss < best_loss) {
                (best_fraction, best_loss) = (fraction, loss);
            }
            if fraction >= last_fraction || !job.is_in_time(data) {
                break;
            }
        }
        let network = trainer.export_model()?;
        let validation_predictions = validation
            .map(|rows| network.predict_raw(rows.as_block().x).map(|values| add_offsets(values, &rows.offsets)))
            .transpose()?;
        let term = NetworkTerm { variables, network: Arc::new(network) };
        Ok(MemberFit {
            sum: ComponentSum {
                intercepts: vec![0.0; data.output_count()],
                components: vec![Component::Network(term)],
            },
            validation_predictions: validation_predictions.unwrap_or_default(),
            hyperparameter: best_fraction,
            row_count: job.training_rows.len(),
        })
    }

    fn rescale_hyperparameter(&self, _: &EnsembleData, fraction: f64, _: f64) -> f64 {
        fraction
    }
}
