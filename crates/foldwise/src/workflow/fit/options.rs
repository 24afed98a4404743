//! The options of `fit`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::capacity::{Capacity, FamilySet};
use super::cost::ClassCost;
use super::family::FamilyName;
use crate::data::Source;
use crate::model::{Task, WeightKind};
use crate::table::{ReadOptions, Table};
use crate::workflow::Shared;
use crate::{Error, Result};

const MAX_FOLD_COUNT: u16 = 100;

/// The options of `fit`. Only the target is needed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
#[non_exhaustive]
pub struct FitOptions {
    /// The column to predict
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub target: String,
    /// The type of the target (default: a class if it is categorical or has two values)
    #[cfg_attr(feature = "cli", arg(long))]
    pub task: Option<Task>,
    /// The loss of a regression: gaussian, poisson, gamma, tweedie or tweedie:POWER (default: squared error, through
    /// a log link if that validates better)
    #[cfg_attr(feature = "cli", arg(long))]
    pub family: Option<FamilyName>,
    /// Predict this quantile of the target, such as 0.9, instead of its mean
    #[cfg_attr(feature = "cli", arg(long, value_name = "FRACTION", allow_negative_numbers = true))]
    pub quantile: Option<f64>,
    /// A column that multiplies the prediction, such as the years that a policy was in force
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub exposure: Option<String>,
    /// A column that is added to the prediction on the link's scale
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub offset: Option<String>,
    /// Missing this class costs N and any other 1; it moves the predicted class and not the probabilities
    #[cfg_attr(feature = "cli", arg(long, value_name = "CLASS=N", allow_hyphen_values = true))]
    pub cost: Vec<ClassCost>,
    /// The prediction, or the second class's probability, never falls as this column rises
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub increasing: Vec<String>,
    /// The prediction, or the second class's probability, never rises as this column rises
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub decreasing: Vec<String>,
    /// The kind of model: auto; any of additive, trees, network and text, joined by commas; or one of linear, poly,
    /// poly:N, splines, pairs and kernel
    #[cfg_attr(feature = "cli", arg(long, default_value_t, value_name = "KIND"))]
    pub features: Capacity,
    /// The penalty on the coefficients
    #[cfg_attr(feature = "cli", arg(long, value_enum, default_value_t))]
    pub penalty: PenaltyName,
    /// How the capacity and the penalty's strength are chosen
    #[cfg_attr(feature = "cli", arg(long, value_enum, default_value_t, value_name = "RULE"))]
    pub select: Select,
    /// The fraction of the rows held out to test on
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().test_fraction, value_name = "FRACTION"))]
    pub test_fraction: f64,
    /// The number of cross-validation folds
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().folds, value_name = "N"))]
    pub folds: u16,
    /// How rows are split without --group or --time
    #[cfg_attr(feature = "cli", arg(long, value_enum, default_value_t, value_name = "MODE"))]
    pub split: SplitMode,
    /// Keep rows with the same value in this column on one side of every split
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub group: Option<String>,
    /// Test on rows that come later by this column, and forecast the series that it orders
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub time: Option<String>,
    /// What the values of --weight mean (default: inferred from the table)
    #[cfg_attr(feature = "cli", arg(long, value_name = "KIND"))]
    pub weight_kind: Option<WeightKind>,
    /// Skip or shorten stages of the search to finish in about this time; results then depend on the machine
    #[cfg_attr(feature = "cli", arg(long, value_name = "SECONDS"))]
    pub time_limit: Option<f64>,
    /// More rows, with no target, to learn features from. Read them with [`Self::reading_unlabelled`].
    #[cfg_attr(feature = "cli", arg(skip))]
    #[serde(skip)]
    pub unlabelled: Option<Arc<Table>>,
    /// The options of every command that learns.
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub shared: Shared,
}

impl Default for FitOptions {
    fn default() -> Self {
        Self::new("")
    }
}

impl FitOptions {
    /// The default options for predicting this column.
    pub fn new(target: &str) -> Self {
        Self {
            target: target.into(),
            task: None,
            family: None,
            quantile: None,
            exposure: None,
            offset: None,
            cost: Vec::new(),
            increasing: Vec::new(),
            decreasing: Vec::new(),
            features: Capacity::Auto,
            penalty: PenaltyName::Ridge,
            select: Select::Cv,
            test_fraction: 0.2,
            folds: 5,
            split: SplitMode::Auto,
            group: None,
            time: None,
            weight_kind: None,
            time_limit: None,
            unlabelled: None,
            shared: Shared::default(),
        }
    }

    /// How to read [`Self::unlabelled`], so that its columns have the kinds of those in `labelled`.
    pub fn reading_unlabelled(&self, labelled: Source<'_>) -> ReadOptions {
        ReadOptions { expected: labelled.columns().to_vec(), ..self.shared.read.for_another_table() }
    }

    fn needs_parameter_count(&self) -> bool {
        matches!(self.select, Select::Aic | Select::Bic | Select::Gcv)
    }

    pub(super) fn has_constraints(&self) -> bool {
        !(self.increasing.is_empty() && self.decreasing.is_empty())
    }

    /// The first given option that only a regression has.
    pub(super) fn find_regression_option(&self) -> Option<&'static str> {
        let options = [
            ("--family", self.family.is_some()),
            ("--quantile", self.quantile.is_some()),
            ("--exposure", self.exposure.is_some()),
        ];
        options.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }

    /// The families that the search tries. A penalty or a criterion that only linear terms have asks for those alone.
    pub(super) fn get_families(&self) -> FamilySet {
        match self.features {
            Capacity::Families(families) => families,
            Capacity::Auto if self.penalty == PenaltyName::Ridge && !self.needs_parameter_count() => FamilySet::ALL,
            _ => FamilySet::ADDITIVE,
        }
    }

    /// Fails on options that no table could satisfy.
    pub fn check(&self) -> Result<()> {
        let Self { test_fraction, folds, .. } = self;
        Err(Error::Options(match () {
            _ if !(*test_fraction > 0.0 && *test_fraction < 1.0) => {
                format!("`--test-fraction` must be above 0 and below 1, not {test_fraction}")
            }
            _ if !(2..=MAX_FOLD_COUNT).contains(folds) => {
                format!("`--folds` must be from 2 to {MAX_FOLD_COUNT}, not {folds}")
            }
            _ if self.split == SplitMode::Random && (self.group.is_some() || self.time.is_some()) => {
                "`--split random` cannot go with `--group` or `--time`".into()
            }
            _ if let Some(limit) = self.time_limit.filter(|limit| !(*limit > 0.0 && limit.is_finite())) => {
                format!("`--time-limit` must be a positive number of seconds, not {limit}")
            }
            _ if matches!(self.features, Capacity::Families(_)) && self.needs_parameter_count() => {
                "trees, networks and text have no count of parameters, so `--select` must be cv, one-se or holdout"
                    .into()
            }
            _ if self.weight_kind.is_some() && self.shared.weight.is_none() => {
                "`--weight-kind` needs `--weight`".into()
            }
            _ if let (Some(option), Some(Task::Classification)) = (self.find_regression_option(), self.task) => {
                format!("`{option}` is for regression, so it cannot go with `--task classification`")
            }
            _ if let Some(quantile) = self.quantile.filter(|quantile| !(*quantile > 0.0 && *quantile < 1.0)) => {
                format!("`--quantile` must be above 0 and below 1, such as 0.9, not {quantile}")
            }
            _ if self.quantile.is_some() && self.family.is_some() => {
                "`--quantile` and `--family` each choose the loss. Give one of them.".into()
            }
            _ if let Some(cost) = self.cost.iter().find(|cost| !(cost.cost > 0.0 && cost.cost.is_finite())) => {
                format!("`--cost` of {:?} must be a number above 0, not {}", cost.class, cost.cost)
            }
            _ if let Some(column) = self.increasing.iter().find(|column| self.decreasing.contains(column)) => {
                format!("{column:?} cannot be both `--increasing` and `--decreasing`")
            }
            _ if self.has_constraints() && !self.features.supports_constraints() => {
                format!(
                    "`--features {}` cannot guarantee `--increasing` or `--decreasing`. Use auto, additive or trees.",
                    self.features
                )
            }
            _ if self.shared.read.drop.contains(&self.target) => {
                format!("`--drop` leaves out the target, {:?}", self.target)
            }
            _ => return Ok(()),
        }))
    }
}

/// The values of `--split`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SplitMode {
    /// By group or by time if the rows are dependent, and otherwise at random
    #[default]
    Auto,
    /// At random, with only exact duplicates kept together
    Random,
}

/// The values of `--penalty`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PenaltyName {
    /// Shrinks every coefficient
    #[default]
    Ridge,
    /// Sets some coefficients to 0
    Lasso,
    /// Half of each
    ElasticNet,
    /// Least squares or maximum likelihood
    None,
}

impl PenaltyName {
    /// The fraction of the penalty that is on the L1 norm.
    pub(super) fn l1_ratio(self) -> f64 {
        match self {
            Self::Lasso => 1.0,
            Self::ElasticNet => 0.5,
            Self::Ridge | Self::None => 0.0,
        }
    }
}

/// The values of `--select`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Select {
    /// The lowest cross-validated loss
    #[default]
    Cv,
    /// The simplest model within one standard error of that
    OneSe,
    /// The lowest loss on one validation set
    Holdout,
    /// Akaike's information criterion
    Aic,
    /// The Bayesian information criterion
    Bic,
    /// Generalised cross-validation
    Gcv,
}
