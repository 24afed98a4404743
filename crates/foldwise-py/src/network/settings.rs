//! scikit-learn's parameters as the engine's settings.

use foldwise_core::loss::{Loss, Objective};
use foldwise_core::supervised::network::{Activation, Network, Optimizer, Schedule, ValidationMetric};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// What prediction needs beside the coefficients, as a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Architecture {
    activation: String,
    out_activation: String,
    output_count: usize,
}

fn reject_value<T>(name: &str, value: &str) -> PyResult<T> {
    Err(PyValueError::new_err(format!("{name} has the unknown value {value:?}")))
}

impl Architecture {
    pub fn parse_activation(&self) -> PyResult<Activation> {
        match self.activation.as_str() {
            "identity" => Ok(Activation::Identity),
            "logistic" => Ok(Activation::Logistic),
            "tanh" => Ok(Activation::Tanh),
            "relu" => Ok(Activation::Relu),
            other => reject_value("activation", other),
        }
    }

    pub fn parse_objective(&self) -> PyResult<Objective> {
        let loss = match self.out_activation.as_str() {
            "identity" => Loss::Squared,
            "exp" => Loss::Poisson,
            "logistic" => Loss::Binomial,
            "softmax" => Loss::Multinomial { class_count: self.output_count },
            other => return reject_value("out_activation_", other),
        };
        Ok(loss.into())
    }
}

/// The training parameters under scikit-learn's names, as a dictionary. Python has checked the strings.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    hidden_layer_sizes: Vec<usize>,
    solver: String,
    alpha: f64,
    batch_size: usize,
    learning_rate: String,
    learning_rate_init: f64,
    power_t: f64,
    max_iter: usize,
    shuffle: bool,
    tol: f64,
    momentum: f64,
    nesterovs_momentum: bool,
    beta_1: f64,
    beta_2: f64,
    epsilon: f64,
    n_iter_no_change: usize,
    averaging_epochs: Option<f64>,
    seed: u64,
}

impl Settings {
    pub fn to_network(&self, architecture: &Architecture) -> PyResult<Network> {
        let objective = architecture.parse_objective()?;
        let optimizer = match self.solver.as_str() {
            "sgd" => Optimizer::Sgd { momentum: self.momentum, nesterov: self.nesterovs_momentum },
            _ => Optimizer::Adam { beta_1: self.beta_1, beta_2: self.beta_2, epsilon: self.epsilon },
        };
        let schedule = match (self.solver.as_str(), self.learning_rate.as_str()) {
            ("sgd", "invscaling") => Schedule::InverseScaling { power: self.power_t },
            ("sgd", "adaptive") => Schedule::ReduceOnPlateau,
            _ => Schedule::Constant,
        };
        let mut network = Network::default()
            .with_objective(objective)
            .with_hidden_layer_sizes(self.hidden_layer_sizes.clone())
            .with_activation(architecture.parse_activation()?)
            .with_optimizer(optimizer)
            .with_learning_rate(self.learning_rate_init)
            .with_schedule(schedule)
            .with_l2_penalty(self.alpha)
            .with_batch_size(self.batch_size)
            .with_max_epoch_count(self.max_iter)
            .with_seed(self.seed);
        network.shuffle = self.shuffle;
        network.averaging_epochs = self.averaging_epochs;
        network.tolerance = self.tol;
        network.max_stale_epoch_count = self.n_iter_no_change;
        network.validation_metric = match objective.class_count() {
            Some(_) => ValidationMetric::ErrorRate,
            None => ValidationMetric::UnexplainedVariance,
        };
        Ok(network)
    }
}
