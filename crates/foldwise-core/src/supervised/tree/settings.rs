//! The hyperparameters of gradient boosting.

use super::Binning;
use super::binning::FeatureBins;
use super::quantization::MAX_SKETCH_SIZE;
use crate::learner::define_setters;
use crate::loss::{Loss, Objective};
use crate::{Error, Result};

/// The direction in which the raw prediction may change as a feature increases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Monotonicity {
    /// Either direction.
    #[default]
    Unconstrained,
    /// It never decreases.
    Increasing,
    /// It never increases.
    Decreasing,
}

impl Monotonicity {
    /// 0, 1 or -1.
    pub fn sign(self) -> f64 {
        match self {
            Self::Unconstrained => 0.0,
            Self::Increasing => 1.0,
            Self::Decreasing => -1.0,
        }
    }
}

/// How an iteration fits several outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MultiOutput {
    /// One tree per output.
    #[default]
    TreePerOutput,
    /// One tree whose leaves hold a value per output. Splits are scored on a random projection of the gradients.
    VectorLeaves {
        /// The dimension of the projection, from 1 to 9. Sizes 1, 3, 5, 7 and 9 take 1 to 5 words per bin.
        sketch_size: usize,
    },
}

/// Stops when none of the last `iteration_count` losses is more than `tolerance` below the loss before them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EarlyStopping {
    /// At least 1.
    pub iteration_count: usize,
    /// In units of the mean loss. At least 0.
    pub tolerance: f64,
}

impl EarlyStopping {
    /// Whether training stops after this sequence of losses.
    pub fn should_stop(self, losses: &[f64]) -> bool {
        let Some(reference) = losses.len().checked_sub(self.iteration_count.saturating_add(1)) else { return false };
        !losses[reference + 1..].iter().any(|&loss| loss < losses[reference] - self.tolerance)
    }
}

/// Gradient-boosted trees with histogram splits and leaf-wise growth (Friedman 2001; Ke et al. 2017).
///
/// Each tree minimises `sum(g * v + h * v^2 / 2) + l2_penalty * sum(leaf_value^2) / 2`, where `g` and `h` are a row's
/// weighted gradient and Hessian and `v` is its leaf's value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GradientBoosting {
    /// Default squared error.
    pub objective: Objective,
    /// Multiplier on each tree's leaf values. Positive. Default 0.1.
    pub learning_rate: f64,
    /// Default 100.
    pub max_iteration_count: usize,
    /// At least 2. Default 31.
    pub max_leaf_count: usize,
    /// The most splits from the root to a leaf. At least 1. Default unlimited.
    pub max_depth: usize,
    /// The fewest rows in a leaf, whatever their weights. At least 1. Default 20.
    pub min_leaf_size: usize,
    /// The least sum of Hessians in a leaf. It is multiplied by the mean weight if that is below 1. Default 0.001.
    pub min_leaf_hessian: f64,
    /// At least 0. Default 0.
    pub l2_penalty: f64,
    /// The probability that a row trains an iteration's trees, in (0, 1]. Default 1.
    pub row_fraction: f64,
    /// The fraction of the features that a tree may use, in (0, 1]. Default 1.
    pub tree_feature_fraction: f64,
    /// The fraction of a tree's features that a node may use, in (0, 1]. Default 1.
    pub node_feature_fraction: f64,
    /// The standard deviation of the noise on the logarithm of each feature's best gain in a node. Default 0.
    pub split_noise: f64,
    /// Whether a node tries one random threshold per numeric feature instead of all. Default false.
    pub has_random_thresholds: bool,
    /// Levels are ordered by `gradient / (hessian + category_smoothing)`, and those with fewer effective rows than
    /// this stay on the right of a split. Default 10.
    pub category_smoothing: f64,
    /// One entry per feature, or empty. Requires one output. Default empty.
    pub monotonicity: Vec<Monotonicity>,
    /// Groups of features: the features on a path from the root lie within one group. Unlisted features form one
    /// more group. Default none, so all features interact.
    pub interaction_groups: Vec<Vec<usize>>,
    /// Default one tree per output.
    pub multi_output: MultiOutput,
    /// Whether to start from the best constant, added to the offsets, or from the offsets alone. Default true.
    pub fits_intercept: bool,
    /// Monitors the validation loss, or the training loss if there are no validation rows. Default none.
    pub early_stopping: Option<EarlyStopping>,
    /// Whether to record the training loss even if early stopping does not need it. Default false.
    pub records_training_loss: bool,
    /// Used by [`Self::fit`]; a [`Booster`](super::Booster) is given its bins.
    pub binning: Binning,
    /// If false, training in memory stays on the calling thread. The result is the same. Default true.
    pub is_parallel: bool,
    /// Default 0.
    pub seed: u64,
}

impl Default for GradientBoosting {
    fn default() -> Self {
        Self {
            objective: Loss::Squared.into(),
            learning_rate: 0.1,
            max_iteration_count: 100,
            max_leaf_count: 31,
            max_depth: usize::MAX,
            min_leaf_size: 20,
            min_leaf_hessian: 1e-3,
            l2_penalty: 0.0,
            row_fraction: 1.0,
            tree_feature_fraction: 1.0,
            node_feature_fraction: 1.0,
            split_noise: 0.0,
            has_random_thresholds: false,
            category_smoothing: 10.0,
            monotonicity: Vec::new(),
            interaction_groups: Vec::new(),
            multi_output: MultiOutput::TreePerOutput,
            fits_intercept: true,
            early_stopping: None,
            records_training_loss: false,
            binning: Binning::default(),
            is_parallel: true,
            seed: 0,
        }
    }
}

define_setters!(GradientBoosting {
    with_objective(objective: Objective),
    with_learning_rate(learning_rate: f64),
    with_max_iteration_count(max_iteration_count: usize),
    with_max_leaf_count(max_leaf_count: usize),
    with_max_depth(max_depth: usize),
    with_min_leaf_size(min_leaf_size: usize),
    with_min_leaf_hessian(min_leaf_hessian: f64),
    with_l2_penalty(l2_penalty: f64),
    with_row_fraction(row_fraction: f64),
    with_tree_feature_fraction(tree_feature_fraction: f64),
    with_node_feature_fraction(node_feature_fraction: f64),
    with_split_noise(split_noise: f64),
    with_random_thresholds(has_random_thresholds: bool),
    with_category_smoothing(category_smoothing: f64),
    with_monotonicity(monotonicity: Vec<Monotonicity>),
    with_interaction_groups(interaction_groups: Vec<Vec<usize>>),
    with_multi_output(multi_output: MultiOutput),
    with_intercept(fits_intercept: bool),
    with_early_stopping(early_stopping: Option<EarlyStopping>),
    with_training_loss(records_training_loss: bool),
    with_binning(binning: Binning),
    with_parallelism(is_parallel: bool),
    with_seed(seed: u64),
});

impl GradientBoosting {
    pub(super) fn get_monotonicity(&self, feature: usize) -> Monotonicity {
        self.monotonicity.get(feature).copied().unwrap_or_default()
    }

    pub(super) fn validate(&self, features: &[FeatureBins]) -> Result<()> {
        self.objective.validate_unconstrained()?;
        let is_positive = self.learning_rate > 0.0 && self.learning_rate.is_finite();
        Error::unless(is_positive, "learning_rate", "finite and positive", self.learning_rate)?;
        Error::unless(self.max_leaf_count >= 2, "max_leaf_count", "at least 2", self.max_leaf_count)?;
        let stopping = self.early_stopping.unwrap_or(EarlyStopping { iteration_count: 1, tolerance: 0.0 });
        for (name, count) in [
            ("max_depth", self.max_depth),
            ("min_leaf_size", self.min_leaf_size),
            ("early_stopping.iteration_count", stopping.iteration_count),
        ] {
            Error::unless(count >= 1, name, "at least 1", count)?;
        }
        for (name, value) in [
            ("min_leaf_hessian", self.min_leaf_hessian),
            ("l2_penalty", self.l2_penalty),
            ("split_noise", self.split_noise),
            ("category_smoothing", self.category_smoothing),
            ("early_stopping.tolerance", stopping.tolerance),
        ] {
            Error::unless(value >= 0.0 && value.is_finite(), name, "finite and at least 0", value)?;
        }
        for (name, fraction) in [
            ("row_fraction", self.row_fraction),
            ("tree_feature_fraction", self.tree_feature_fraction),
            ("node_feature_fraction", self.node_feature_fraction),
        ] {
            Error::unless(fraction > 0.0 && fraction <= 1.0, name, "above 0 and at most 1", fraction)?;
        }
        if let MultiOutput::VectorLeaves { sketch_size } = self.multi_output {
            Error::unless((1..=MAX_SKETCH_SIZE).contains(&sketch_size), "sketch_size", "from 1 to 9", sketch_size)?;
        }
        for &feature in self.interaction_groups.iter().flatten() {
            Error::unless(feature < features.len(), "interaction_groups", "feature indices of X", feature)?;
        }
        self.validate_monotonicity(features)
    }

    fn validate_monotonicity(&self, features: &[FeatureBins]) -> Result<()> {
        let length = self.monotonicity.len();
        if length != 0 && length != features.len() {
            return Err(Error::Shape(format!("monotonicity has {length} entries; expected {}", features.len())));
        }
        for (feature, bins) in features.iter().enumerate() {
            if self.get_monotonicity(feature) == Monotonicity::Unconstrained {
                continue;
            }
            if self.objective.output_count() > 1 {
                return Err(Error::Shape(
                    "monotonic constraints are not supported for multiclass classification".into(),
                ));
            }
            if let FeatureBins::Categorical(_) = bins {
                return Err(Error::Shape(format!("categorical feature {feature} cannot have a monotonic constraint")));
            }
        }
        Ok(())
    }
}
