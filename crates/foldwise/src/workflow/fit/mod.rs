//! `fit`: split the rows, search on the training rows, test, diagnose, and refit to all rows.

mod assemble;
mod bounds;
mod capacity;
mod config;
mod cost;
mod deadline;
mod dependence;
mod diagnostics;
mod ensemble;
mod family;
mod forecast;
mod gam;
mod intervals;
mod options;
mod prepare;
mod search;
mod summary;
mod testing;
mod tweedie;
mod validation;

use foldwise_core::loss::Objective;
use foldwise_core::pool;

pub use capacity::{Capacity, FamilySet};
pub use cost::ClassCost;
pub use family::FamilyName;
pub use options::{FitOptions, PenaltyName, Select, SplitMode};
pub(super) use validation::BuiltCapacity;

use super::EvaluateOptions;
use crate::Result;
use crate::data::{Sample, Source, SplitSizes, Variable};
use crate::model::{ComponentSum, Model, SplitStrategy, TestSource};
use crate::table::{ReadOptions, Table};
use assemble::{AssembledModel, Experiment, SecondTable, assemble_model, join_if};
use config::SearchConfig;
use dependence::{DetectedDependence, detect_groups, detect_time_dependence};
use forecast::{Forecast, SeriesRows, test_on_later_rows};
use prepare::{PreparedTable, SplitRule};
use search::{run_additive_stages, run_ensemble_stages, run_search};
use testing::{MIN_HOLDOUT_TABLE_SIZE, plan_nested_cv, test_search};
use validation::{FitData, TrainingData};

/// The most rows on which two whole searches run at once.
const MAX_CONCURRENT_ROW_COUNT: usize = 10_000;

/// Learns to predict `options.target`. The scores come from rows that the search did not read, and the returned model
/// is fitted to all labelled rows.
pub fn fit(source: Source<'_>, options: &FitOptions) -> Result<Model> {
    let config = SearchConfig::from_options(options);
    pool::install(|| fit_table(&prepare_table(source, options, &config)?, &config, None))
        .map(AssembledModel::into_model)
}

/// As [`fit`], but trains on all of `source` and tests on a second table, which the model never learns from.
/// `read_test` must read that table with the options that it is given.
pub fn fit_and_test(
    source: Source<'_>,
    read_test: impl FnOnce(&ReadOptions) -> Result<Table>,
    options: &FitOptions,
) -> Result<Model> {
    let config = SearchConfig::from_options(options);
    let table = pool::install(|| prepare_table(source, options, &config))?;
    let read = options.shared.read.for_another_table();
    let mut evaluate_options =
        EvaluateOptions { weight: options.shared.weight.clone(), group: options.group.clone(), read };
    let test = read_test(
        &evaluate_options.get_read_options(&[&table.variables[..], &table.auxiliary_variables].concat(), &table.target),
    )?;
    evaluate_options.group.take_if(|group| test.find(group).is_err());
    evaluate_options.weight.take_if(|weight| test.find(weight).is_err());
    pool::install(|| {
        fit_table(&table, &config, Some(SecondTable { source: (&test).into(), options: &evaluate_options }))
    })
    .map(AssembledModel::into_model)
}

/// Validates the table, and chooses the Tweedie power if it is open.
fn prepare_table<'a>(source: Source<'a>, options: &'a FitOptions, config: &SearchConfig) -> Result<PreparedTable<'a>> {
    let mut table = PreparedTable::new(source, options, config)?;
    if prepare::choose_family(options, table.target_profile()) == Some(FamilyName::Tweedie(None)) {
        let split = table.split_rows(&table.requested_split, options.test_fraction)?;
        table.objective = tweedie::choose_objective(&split.data, config.seed)?;
    }
    Ok(table)
}

/// Splits the rows under `rule`, and decides where the test rows come from.
fn design_experiment<'a>(
    table: &PreparedTable<'a>,
    rule: &SplitRule,
    has_second_table: bool,
) -> Result<Experiment<'a>> {
    let test_fraction = table.options.test_fraction;
    let mut split = table.split_rows(rule, if has_second_table { 0.0 } else { test_fraction })?;
    let data = &split.data;
    let is_small = data.table.is_none() && data.sample.count_distinct_rows() < MIN_HOLDOUT_TABLE_SIZE;
    let test_source = if has_second_table {
        TestSource::SecondTable
    } else if is_small && data.time_column.is_none() && test_fraction == FitOptions::default().test_fraction {
        split.data = split.data.resplit(SplitSizes { test_fraction: 0.0, fold_count: table.options.folds });
        plan_nested_cv(&split.data)
    } else {
        TestSource::Holdout
    };
    Ok(Experiment {
        training_row_count: split.data.training_row_count(),
        split,
        rule: rule.clone(),
        test_source,
        test: None,
        dependence: None,
        forecast: None,
        forecast_test: None,
    })
}

fn fit_table(
    table: &PreparedTable<'_>,
    config: &SearchConfig,
    second_table: Option<SecondTable<'_>>,
) -> Result<AssembledModel> {
    let experiment = design_experiment(table, &table.requested_split, second_table.is_some())?;
    let is_automatic = table.options.split == SplitMode::Auto
        && experiment.rule.strategy == SplitStrategy::Random
        && !experiment.split.is_expanded;
    if !is_automatic {
        return fit_experiment(table, config, experiment, second_table);
    }
    let data = TrainingData::new(&experiment.split.data, config);
    let (rule, finding) = match detect_groups(table, &data)? {
        Some(DetectedDependence { rule: Some(rule), finding }) => (rule, finding),
        unhandled => {
            let mut history = run_additive_stages(&data)?;
            let Some(DetectedDependence { rule: Some(rule), finding }) =
                detect_time_dependence(table, &data, history.selected())?
            else {
                run_ensemble_stages(&data, &mut history)?;
                let finding = unhandled.map(|detected| detected.finding);
                return assemble_model(table, &experiment, &data, &history, second_table, finding);
            };
            (rule, finding)
        }
    };
    let score_random_split = || {
        let score =
            || test_search(&experiment.split.data, &table.target, &config.take_time(0.3), experiment.test_source);
        second_table.is_none().then(score).transpose()
    };
    let fit_strict_split = || {
        let experiment =
            Experiment { dependence: Some(finding), ..design_experiment(table, &rule, second_table.is_some())? };
        fit_experiment(table, config, experiment, second_table)
    };
    // One search of a small table leaves threads idle.
    let is_concurrent =
        data.all_rows.sample.population_size() <= MAX_CONCURRENT_ROW_COUNT && table.options.time_limit.is_none();
    let (random_split, model) = join_if(is_concurrent, score_random_split, fit_strict_split);
    let mut model = model?;
    model.summary.random_split = random_split?.map(|result| result.scores);
    Ok(model)
}

fn fit_experiment<'a>(
    table: &PreparedTable<'a>,
    config: &SearchConfig,
    mut experiment: Experiment<'a>,
    second_table: Option<SecondTable<'_>>,
) -> Result<AssembledModel> {
    // The latest rows differ from the others, so knots, ranges and capacity are all learned again with them.
    if experiment.split.data.time_column.is_some() && experiment.test_source == TestSource::Holdout {
        let (result, forecast_test) = test_on_later_rows(table, &experiment.split.data, &config.take_time(0.45))?;
        experiment = Experiment {
            test: Some(result),
            forecast_test,
            split: table.split_rows(&experiment.rule, 0.0)?,
            ..experiment
        };
    }
    let config = &config.take_time(1.0);
    if let Some(rows) = SeriesRows::draw(table, &experiment.split.data)? {
        let forecast = Forecast::fit(rows, config)?;
        experiment.split.data = forecast.build_search_data(config.seed)?;
        experiment.forecast = Some(forecast);
    }
    let data = TrainingData::new(&experiment.split.data, config);
    assemble_model(table, &experiment, &data, &run_search(&data)?, second_table, None)
}

/// The result of [`fit_auxiliary_model`].
pub(super) struct AuxiliaryModel {
    pub sum: ComponentSum,
    pub capacity: BuiltCapacity,
}

/// Runs a reduced search, with trees, on rows in memory, and fits its model to all of them.
pub(super) fn fit_auxiliary_model(
    variables: &[Variable],
    objective: Objective,
    sample: Sample,
    seed: u64,
) -> Result<AuxiliaryModel> {
    let all_rows = FitData::from_sample(variables.to_vec(), objective, sample, FitOptions::default().folds);
    let config =
        SearchConfig { families: FamilySet { trees: true, ..FamilySet::ADDITIVE }, ..SearchConfig::reduced(seed) };
    let data = TrainingData::new(&all_rows, &config);
    if !data.can_search() {
        return Ok(AuxiliaryModel { sum: data.fit_constant(), capacity: BuiltCapacity::Linear });
    }
    let history = run_search(&data)?;
    let fit = history.selected().model.fit_components(&data, &[all_rows.splitter.get_full_split()])?.remove(0);
    Ok(AuxiliaryModel { sum: fit.sum, capacity: fit.description.capacity })
}
