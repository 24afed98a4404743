//! Gradient-boosted trees as a member of the ensemble.

use std::sync::Arc;

use foldwise_core::rows::{Block, Matrix, View};
use foldwise_core::supervised::tree::{
    BinnedMatrix, BinnedRows, Binning, Booster, EarlyStopping, GradientBoosting, Monotonicity, MultiOutput,
};

use super::crosses::select_crosses;
use super::data::{EnsembleData, gather_rows};
use super::member::{FitJob, Learner, MemberFit, Tuning};
use super::statistics::{Cross, StatisticsEncoder};
use crate::Result;
use crate::data::{Calendar, Reading};
use crate::features::TargetStatistics;
use crate::model::{Component, ComponentSum, ModelFamily, TreesTerm};

/// On a small table, scanning the bins takes most of the time.
const ROWS_PER_BIN: usize = 24;
const MIN_BIN_COUNT: usize = 64;
const MIN_ROWS_PER_LEAF: usize = 25;
/// A loss is projected from this many iterations on.
const MIN_PROJECTED_ITERATIONS: usize = 30;
const MAX_GAIN_RATIO: f64 = 0.8;
/// The deadline is checked after this many iterations.
const ITERATIONS_PER_CHECK: usize = 10;
/// The dimension in which splits are scored for several classes.
const MAX_SKETCH_SIZE: usize = 5;
/// The most rows of one fit that stays on one thread, while other fits use the others.
const MAX_SERIAL_ROW_COUNT: usize = 40_000;

/// The features that all fits of trees share.
pub struct TreeInputs {
    variables: Vec<usize>,
    /// Those variables, for all rows.
    bins: Option<BinnedMatrix>,
    crosses: Vec<Cross>,
}

impl TreeInputs {
    pub fn new(data: &EnsembleData) -> Result<Self> {
        let is_native = |&index: &usize| {
            data.variables[index].level_count().unwrap_or(0) <= data.config.ensemble.trees.max_native_level_count
        };
        let variables: Vec<usize> = data.ordered_variables.iter().copied().filter(is_native).collect();
        let binning = choose_binning(data, &variables);
        let columns = data.sample.frame.concatenate_columns(&variables);
        let bins = bin_columns(&binning, &columns, data.sample.row_count(), &data.splits[0].training_rows)?;
        Ok(Self { variables, bins, crosses: select_crosses(data) })
    }
}

/// The binning of features that start with `variables`.
pub(super) fn choose_binning(data: &EnsembleData, variables: &[usize]) -> Binning {
    let is_categorical = |&feature: &usize| match &data.variables[variables[feature]].reading {
        Reading::Levels { names, missing } => names.len() + usize::from(*missing) > 2,
        reading => matches!(reading, Reading::Calendar(Calendar::Weekday) | Reading::Holiday(_)),
    };
    let mut binning = Binning::default();
    binning.max_bin_count =
        (data.splits[0].training_rows.len() / ROWS_PER_BIN).clamp(MIN_BIN_COUNT, binning.max_bin_count);
    binning.categorical_features = (0..variables.len()).filter(is_categorical).collect();
    binning
}

/// Bins column-major values by the quantiles of `training_rows`. `None` if there is no column.
pub(super) fn bin_columns(
    binning: &Binning,
    columns: &[f64],
    row_count: usize,
    training_rows: &[u32],
) -> Result<Option<BinnedMatrix>> {
    if columns.is_empty() {
        return Ok(None);
    }
    let features: Matrix<'_> = View::column_major(columns, row_count, columns.len() / row_count).into();
    Ok(Some(BinnedMatrix::new(&binning.fit_rows(Block::new(features), training_rows)?, features)?))
}

/// The limit of the losses, if the gain from each doubling of the iterations keeps falling by the same ratio.
fn project_loss(losses: &[f64]) -> f64 {
    if losses.len() <= MIN_PROJECTED_ITERATIONS {
        return 0.0;
    }
    let [quarter, half, last] = [4, 2, 1].map(|divisor| losses[(losses.len() - 1) / divisor]);
    let ratio = ((half - last) / (quarter - half)).clamp(0.0, MAX_GAIN_RATIO);
    last - (half - last) * ratio / (1.0 - ratio)
}

/// The settings of trees on `row_count` rows, but for when they stop.
pub(super) fn choose_growth_settings(data: &EnsembleData, row_count: usize, seed: u64) -> GradientBoosting {
    let config = &data.config.ensemble.trees;
    let (min_leaf_count, max_leaf_count) = config.leaf_count_range;
    let min_leaf_count = min_leaf_count.min(row_count / MIN_ROWS_PER_LEAF).max(2);
    let mut settings = GradientBoosting::default()
        .with_objective(data.objective)
        .with_learning_rate(config.learning_rate)
        .with_max_leaf_count((row_count / config.rows_per_leaf).clamp(min_leaf_count, max_leaf_count))
        .with_min_leaf_size(config.min_leaf_size)
        .with_l2_penalty(config.l2_penalty)
        .with_row_fraction(config.get_row_fraction(row_count))
        .with_node_feature_fraction(config.node_feature_fraction)
        .with_parallelism(row_count > MAX_SERIAL_ROW_COUNT)
        .with_seed(seed);
    if data.output_count() > 1 {
        settings.learning_rate = config.multiclass_learning_rate;
        settings.l2_penalty = config.multiclass_l2_penalty;
        settings.multi_output = MultiOutput::VectorLeaves { sketch_size: data.output_count().min(MAX_SKETCH_SIZE) };
    }
    let penalty_unit = data.get_penalty_unit(data.objective);
    settings.l2_penalty *= penalty_unit;
    settings.min_leaf_hessian *= penalty_unit;
    settings
}

/// The constraints on `variables` and on the features of `statistics`, or none if no variable has one.
pub(super) fn list_constraints(
    data: &EnsembleData,
    variables: &[usize],
    statistics: &[TargetStatistics],
) -> Vec<Monotonicity> {
    if !data.traits.iter().any(|traits| traits.is_constrained()) {
        return Vec::new();
    }
    let free_features =
        statistics.iter().flat_map(|statistics| vec![Monotonicity::Unconstrained; statistics.feature_count()]);
    variables.iter().map(|&index| data.traits[index].monotonicity).chain(free_features).collect()
}

pub struct TreeLearner {
    pub inputs: Arc<TreeInputs>,
    pub starts_from_additive: bool,
}

impl TreeLearner {
    fn choose_settings(&self, data: &EnsembleData, job: &FitJob<'_>) -> GradientBoosting {
        let config = &data.config.ensemble.trees;
        let row_count = job.training_rows.len();
        let settings = choose_growth_settings(data, row_count, job.seed)
            // The additive model is smooth, and so is most of what it misses.
            .with_random_thresholds(self.starts_from_additive)
            .with_intercept(!self.starts_from_additive);
        match job.tuning {
            Tuning::Fixed(iteration_count) => settings.with_max_iteration_count(iteration_count.ceil() as usize),
            Tuning::Validate(_) => {
                let max_count = (config.max_output_iterations / data.output_count()).min(row_count + row_count / 2);
                let stopping = EarlyStopping { iteration_count: config.max_stale_iteration_count, tolerance: 0.0 };
                settings
                    .with_max_iteration_count(config.max_iteration_count.min(max_count))
                    .with_early_stopping(Some(stopping))
            }
        }
    }
}

impl Learner for TreeLearner {
    fn get_family(&self) -> ModelFamily {
        if self.starts_from_additive { ModelFamily::ResidualTrees } else { ModelFamily::Trees }
    }

    fn fit(&self, data: &EnsembleData, job: &FitJob<'_>) -> Result<MemberFit> {
        let encoder = StatisticsEncoder::new(data, job.training_rows, job.seed);
        let mut bins = self.inputs.bins.clone();
        let mut statistics = Vec::new();
        // Eight features share a word of bins, and a few crosses at a time bound the memory.
        for crosses in self.inputs.crosses.chunks(4) {
            let mut columns = Vec::new();
            statistics.extend(crosses.iter().map(|cross| encoder.encode_cross(cross, &mut columns)));
            let more = bin_columns(&Binning::default(), &columns, data.sample.row_count(), job.training_rows)?;
            bins = match (bins, more) {
                (Some(bins), Some(more)) => Some(bins.concatenate_features(&more)?),
                (bins, more) => bins.or(more),
            };
        }
        let bins = bins.expect("every variable is read directly or through its target statistics");
        let select_rows = |rows: &[u32]| BinnedRows {
            bins: bins.select_rows(rows),
            targets: gather_rows(&data.sample.metadata.targets, rows, 1),
            weights: if data.has_equal_weights() {
                Vec::new()
            } else {
                gather_rows(&data.sample.metadata.weights, rows, 1)
            },
            offsets: match self.starts_from_additive {
                true => gather_rows(job.additive_predictions, rows, data.output_count()),
                false => gather_rows(&data.sample.metadata.offsets, rows, 1),
            },
        };
        let settings = self.choose_settings(data, job).with_monotonicity(list_constraints(
            data,
            &self.inputs.variables,
            &statistics,
        ));
        let mut booster =
            Booster::new(&settings, select_rows(job.training_rows), job.get_validation_rows().map(select_rows))?;
        let max_loss = match job.tuning {
            Tuning::Validate(split) if data.config.families.additive => {
                Some(data.config.ensemble.trees.max_projected_loss_ratio * split.additive_loss)
            }
            Tuning::Validate(_) | Tuning::Fixed(_) => None,
        };
        while !booster.is_finished() {
            booster.advance(ITERATIONS_PER_CHECK)?;
            if !job.is_in_time(data)
                || max_loss.is_some_and(|max_loss| project_loss(&booster.history().validation) > max_loss)
            {
                break;
            }
        }
        let model = booster.into_model();
        let term = TreesTerm {
            variables: self.inputs.variables.clone(),
            statistics: statistics.into(),
            ensemble: Arc::new(model.ensemble),
        };
        Ok(MemberFit {
            sum: ComponentSum { intercepts: vec![0.0; data.output_count()], components: vec![Component::Trees(term)] },
            validation_predictions: model.validation_raw_predictions,
            hyperparameter: model.iteration_count as f64,
            row_count: job.training_rows.len(),
        })
    }

    fn rescale_hyperparameter(&self, data: &EnsembleData, iteration_count: f64, row_ratio: f64) -> f64 {
        iteration_count * row_ratio.powf(data.config.ensemble.trees.iteration_growth_power)
    }
}
