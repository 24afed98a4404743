//! The multilayer perceptron.

mod coefficients;
mod settings;

use foldwise_core::supervised::network::{Trainer, TrainingState};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::arrays::{Array1, Array2, Features, Floats, filled, values};
use crate::work::{raise, run};
use coefficients::{Coefficients, ExportedCoefficients, export_coefficients};
use settings::{Architecture, Settings};

/// A [`TrainingState`] as a dictionary of numbers and arrays.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct StateItems<Moments> {
    step_count: u64,
    visited_row_count: u64,
    reduction_count: u32,
    best_metric: Option<f64>,
    stale_epoch_count: usize,
    first_moments: Moments,
    second_moments: Moments,
}

/// What [`NetworkTrainer::train`] returns, as a dictionary.
#[derive(Default, IntoPyObject)]
pub struct History {
    losses: Vec<f64>,
    validation_metrics: Vec<f64>,
    has_converged: bool,
}

/// A network under training, with a copy of its rows.
#[pyclass(module = "foldwise._native")]
pub struct NetworkTrainer {
    trainer: Trainer,
    /// The approximate cost of one epoch.
    operation_count: usize,
    max_epoch_count: usize,
}

#[pymethods]
impl NetworkTrainer {
    /// `weights` holds those of the training rows and of the validation rows, which are both rows of `x`. Training
    /// starts from `start`, if given.
    #[new]
    fn new<'py>(
        py: Python<'py>,
        x: Features<'py>,
        y: Floats<'py>,
        weights: [Option<Floats<'py>>; 2],
        architecture: Architecture,
        settings: Settings,
        start: Option<Coefficients<'py>>,
    ) -> PyResult<Self> {
        let [training_weights, validation_weights] = &weights;
        let training = x.rows(Some(&y), training_weights.as_ref())?.block();
        let validation = validation_weights.as_ref().map(|weights| x.rows(Some(&y), Some(weights))).transpose()?;
        let validation = validation.map(|rows| rows.block());
        let settings = settings.to_network(&architecture)?;
        let start = start.map(|start| start.to_model(&architecture, training.x)).transpose()?;
        let first_layer_size = settings.hidden_layer_sizes.first().copied().unwrap_or(1);
        let unit_count = settings.hidden_layer_sizes.iter().fold(1_usize, |sum, &size| sum.saturating_add(size));
        let operation_count = (x.cells().saturating_mul(first_layer_size))
            .saturating_add(training.row_count().saturating_mul(unit_count.saturating_pow(2)) / 8);
        let trainer = run(py, x.cells(), || match start {
            Some(model) => Trainer::from_model(&settings, model, training, validation),
            None => Trainer::new(&settings, training, validation),
        })?;
        Ok(Self { trainer, operation_count, max_epoch_count: settings.max_epoch_count })
    }

    /// Runs all epochs.
    fn train(&mut self, py: Python<'_>) -> PyResult<History> {
        let trainer = &mut self.trainer;
        run(py, self.operation_count.saturating_mul(self.max_epoch_count), || {
            let mut history = History::default();
            while let Some(epoch) = trainer.run_epoch()? {
                history.losses.push(epoch.training_loss);
                history.validation_metrics.extend(epoch.validation_metric);
            }
            Ok(History { has_converged: trainer.has_converged(), ..history })
        })
    }

    /// The full-batch objective and its gradient at flattened parameters.
    fn compute_loss_gradient<'py>(
        &mut self,
        py: Python<'py>,
        parameters: PyReadonlyArray1<'py, f32>,
    ) -> PyResult<(f64, Array1<'py, f32>)> {
        let parameters = values(&parameters)?;
        let trainer = &mut self.trainer;
        let result = run(py, self.operation_count, || trainer.compute_loss_gradient(parameters))?;
        Ok((result.loss, PyArray1::from_vec(py, result.gradient)))
    }

    /// The flattened parameters.
    fn get_parameters<'py>(&self, py: Python<'py>) -> PyResult<Array1<'py, f32>> {
        Ok(PyArray1::from_vec(py, self.trainer.export_model().map_err(raise)?.parts().flatten_parameters()))
    }

    fn set_parameters(&mut self, parameters: PyReadonlyArray1<'_, f32>) -> PyResult<()> {
        self.trainer.set_parameters(values(&parameters)?).map_err(raise)
    }

    fn export_coefficients<'py>(&self, py: Python<'py>) -> PyResult<ExportedCoefficients<'py>> {
        export_coefficients(py, self.trainer.export_model().map_err(raise)?.parts())
    }

    fn export_state<'py>(&self, py: Python<'py>) -> StateItems<Array1<'py, f32>> {
        let state = self.trainer.export_state();
        StateItems {
            step_count: state.step_count,
            visited_row_count: state.visited_row_count,
            reduction_count: state.reduction_count,
            best_metric: state.best_metric,
            stale_epoch_count: state.stale_epoch_count,
            first_moments: PyArray1::from_vec(py, state.first_moments),
            second_moments: PyArray1::from_vec(py, state.second_moments),
        }
    }

    fn restore_state(&mut self, items: StateItems<PyReadonlyArray1<'_, f32>>) -> PyResult<()> {
        let state = TrainingState {
            step_count: items.step_count,
            visited_row_count: items.visited_row_count,
            reduction_count: items.reduction_count,
            best_metric: items.best_metric,
            stale_epoch_count: items.stale_epoch_count,
            first_moments: values(&items.first_moments)?.to_vec(),
            second_moments: values(&items.second_moments)?.to_vec(),
        };
        self.trainer.restore_state(&state).map_err(raise)
    }
}

/// One column per output: the raw predictions if `is_raw`, and otherwise their inverse link.
#[pyfunction]
pub fn predict_network<'py>(
    py: Python<'py>,
    x: Features<'py>,
    architecture: Architecture,
    coefficients: Coefficients<'py>,
    is_raw: bool,
) -> PyResult<Array2<'py>> {
    let x = x.matrix()?;
    let model = coefficients.to_model(&architecture, x)?;
    let network = model.parts();
    let weight_count: usize = network.layers.iter().map(|layer| layer.weights.len()).sum();
    filled(py, [x.row_count(), network.output_count()], x.row_count().saturating_mul(weight_count) / 8, |predictions| {
        model.predict_raw_into(x, predictions)?;
        if !is_raw {
            network.objective.apply_inverse_link(predictions);
        }
        Ok(())
    })
}
