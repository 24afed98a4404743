//! A saved model: a fitted learner, and optionally the summary of the command that made it.

mod clusters;
mod component;
mod conformal;
mod density;
mod explain;
mod export;
mod extrapolation;
mod format;
mod histogram;
mod inference;
mod input_check;
mod outliers;
mod policy;
mod predict;
mod predictor;
mod serving;
mod summary;

use std::path::Path;

use foldwise_core::unsupervised::Centres;

pub use clusters::Reducer;
pub use component::{
    CategoricalTerm, Component, ComponentSum, KernelTerm, LearnedTerm, LinearTerm, NetworkTerm, SplineTerm, TensorTerm,
    TextTerm, TreesTerm,
};
pub use conformal::ConformalModel;
pub use density::{Density, ValueGrid};
pub use export::{Export, ExportFormat, ExportOptions, SqlDialect};
pub use extrapolation::Extrapolation;
pub use format::FORMAT;
pub use histogram::Histogram;
pub use inference::Pipeline;
pub use input_check::{InputCheck, UnseenLevels};
pub use policy::{ActionModel, Policy};
pub use predict::PredictOptions;
pub use predictor::{MAX_CLASSES, PredictionBounds, Predictor};
pub use serving::{RowPrediction, RowPredictor};
pub use summary::*;

pub(crate) use component::convert_linear_model;
pub(crate) use conformal::compute_residual_scales;
pub(crate) use density::level_features;
pub(crate) use inference::TablePredictor;
pub(crate) use outliers::OutlierInput;
pub(crate) use predictor::apply_inverse_link;

use crate::data::Variable;
use crate::table::{ReadOptions, replace_file};
use crate::{Error, Result};

/// The result of a learning command. It is immutable, so threads can share it.
#[derive(Clone, Debug)]
pub struct Model {
    learner: Learner,
    summary: Option<Summary>,
}

/// The fitted learner inside a [`Model`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Learner {
    /// From `fit`.
    Predictor(Box<Predictor>),
    /// From `cluster`.
    Clusters(Box<Pipeline<Centres>>),
    /// From `reduce`.
    Reducer(Box<Pipeline<Reducer>>),
    /// From `density`.
    Density(Box<Pipeline<Density>>),
    /// From `policy`.
    Policy(Box<Policy>),
}

impl Learner {
    pub(crate) fn as_table_predictor(&self) -> &dyn TablePredictor {
        match self {
            Self::Predictor(predictor) => predictor.as_ref(),
            Self::Clusters(pipeline) => pipeline.as_ref(),
            Self::Reducer(pipeline) => pipeline.as_ref(),
            Self::Density(pipeline) => pipeline.as_ref(),
            Self::Policy(policy) => policy.as_ref(),
        }
    }
}

impl Model {
    pub(crate) fn new(learner: Learner, summary: Summary) -> Self {
        Self { learner, summary: Some(summary) }
    }

    /// Reads a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        Self::from_json(&name, &std::fs::read(path).map_err(|cause| Error::io(&name, cause))?)
    }

    /// Reads the bytes of a model file, which messages call `name`. No code is run.
    pub fn from_json(name: &str, bytes: &[u8]) -> Result<Self> {
        let (learner, summary) = format::read_model(bytes).map_err(|message| Error::file(name, message))?;
        Ok(Self { learner, summary })
    }

    /// The text of the model file.
    pub fn to_json(&self) -> String {
        format::write_model(&self.learner, self.summary.as_ref())
    }

    /// Fails if the extension of `path` is that of a table, under which a model would be mistaken for predictions.
    pub fn check_path(path: &Path) -> Result<()> {
        const TABLE_EXTENSIONS: [&str; 8] = ["csv", "tsv", "tab", "parquet", "pq", "xlsx", "xlsm", "xls"];
        let name = path.to_string_lossy().to_ascii_lowercase();
        let extension = name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.').map(|(_, extension)| extension);
        if extension.is_some_and(|extension| TABLE_EXTENSIONS.contains(&extension)) {
            return Err(Error::Options(format!(
                "{} names a table, but a model would be saved there. Name the model as in \"model.fw\". For a table of \
                 each row's results, use `--predictions` or `predict`.",
                path.display()
            )));
        }
        Ok(())
    }

    /// Writes the model file atomically. See [`Self::check_path`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::check_path(path.as_ref())?;
        replace_file(path.as_ref(), |file| file.write_all(self.to_json().as_bytes()))
    }

    /// The variables that the model reads from a table.
    pub fn variables(&self) -> &[Variable] {
        self.learner.as_table_predictor().variables()
    }

    /// The fitted learner.
    pub fn learner(&self) -> &Learner {
        &self.learner
    }

    /// The learner of a model from `fit`. Fails for any other model.
    pub fn predictor(&self) -> Result<&Predictor> {
        let Learner::Predictor(predictor) = &self.learner else {
            return Err(Error::file("the model", "a model from `fit` is required, and this one has no target"));
        };
        Ok(predictor)
    }

    /// What the command found. Fails if the model file had no readable summary.
    pub fn summary(&self) -> Result<&Summary> {
        let message = "the file has no summary that this version can read. The model can still predict.";
        self.summary.as_ref().ok_or_else(|| Error::file("the model", message))
    }

    /// The summary of a model from `fit`, such as its test scores. Fails for any other model.
    pub fn fit_summary(&self) -> Result<&FitSummary> {
        let Summary::Fit(summary) = self.summary()? else {
            return Err(Error::file("the model", "the summary is not from `fit`"));
        };
        Ok(summary)
    }

    /// `options`, extended to read this model's columns as they were read in training.
    pub fn read_options(&self, options: &ReadOptions) -> ReadOptions {
        let mut options = options.clone();
        Variable::add_expected_columns(self.variables(), &mut options);
        options
    }
}
