//! `evaluate`: a saved model's scores on labelled rows, and the drift of all rows.

use foldwise_core::pool;
use serde::{Deserialize, Serialize};

use super::drift::measure_drift;
use super::options::{command_words, find_named};
use super::scoring::{Dependence, HoldoutEvaluator, HoldoutResult, SamplingModel};
use crate::Result;
use crate::data::{ColumnProfile, Profile, Reader, Reading, RowMetadataBuilder, Sample, Source, SplitBy, Variable};
use crate::model::{Checks, Evaluation, Evidence, Finding, FindingKind, MAX_CLASSES, Model, Predictor, Scores, Task};
use crate::table::{Column, Kind, ReadOptions};
use crate::wording::list;

const DRIFT_ROW_COUNT: usize = 10_000;

/// The options of `evaluate`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
#[non_exhaustive]
pub struct EvaluateOptions {
    /// A column of weights; a weight of 2 counts the row twice
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub weight: Option<String>,
    /// Widen the intervals for rows that share a value of this column
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub group: Option<String>,
    /// How the table is read.
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub read: ReadOptions,
}

impl EvaluateOptions {
    /// How to read a table for `model`, so that its columns are as in training.
    pub fn reading(&self, model: &Model) -> Result<ReadOptions> {
        Ok(self.get_read_options(model.variables(), &model.predictor()?.target))
    }

    pub(super) fn get_read_options(&self, variables: &[Variable], target: &Variable) -> ReadOptions {
        let mut read = self.read.clone();
        Variable::add_expected_columns(variables.iter().chain([target]), &mut read);
        read.expected.extend(self.weight.clone().map(|name| Column::new(name, Kind::Numbers)));
        read
    }
}

/// Scores a model from `fit` on the rows that have a target, and measures the drift of all rows. The table need not
/// have the target's column. Read it with [`EvaluateOptions::reading`].
pub fn evaluate(model: &Model, source: Source<'_>, options: &EvaluateOptions) -> Result<Evaluation> {
    let (evaluation, _) = pool::install(|| evaluate_rows(model.predictor()?, source, options, Vec::new()))?;
    Ok(Evaluation { fit_test: model.fit_summary().ok().map(|summary| summary.test.clone()), ..evaluation })
}

/// As [`evaluate`], but fails if no row has a target. `reference_residuals` is as in [`SamplingModel`].
pub(super) fn evaluate_predictor(
    predictor: &Predictor,
    source: Source<'_>,
    options: &EvaluateOptions,
    reference_residuals: Vec<f64>,
) -> Result<(Evaluation, HoldoutResult)> {
    let target_name = &predictor.target.column.name;
    source.find(target_name)?;
    let (evaluation, result) = evaluate_rows(predictor, source, options, reference_residuals)?;
    Ok((evaluation, result.ok_or_else(|| source.error(format!("no row has a value of {target_name:?} to score on")))?))
}

/// The model's target, with any classes that only `profile` has. Omitting their rows would bias the scores.
fn extend_target(predictor: &Predictor, profile: &ColumnProfile, source: Source<'_>) -> Result<Variable> {
    let mut target = predictor.target.clone();
    if let Reading::Levels { names, .. } = &mut target.reading {
        let unseen_classes = predictor.target.find_unseen_levels(profile);
        if !profile.has_all_levels || unseen_classes.len() > MAX_CLASSES {
            let column = &profile.column.name;
            return Err(source.error(format!("column {column:?} does not hold the model's classes, {}", list(names))));
        }
        names.extend(unseen_classes);
    }
    Ok(target)
}

/// Which rows depend on each other: those of one group, or else those of close times.
fn find_dependence(
    predictor: &Predictor,
    source: Source<'_>,
    options: &EvaluateOptions,
) -> Result<(SplitBy, Dependence)> {
    Ok(match (find_named(source, options.group.as_ref())?, predictor.find_time_variable()) {
        (Some(column), _) => (SplitBy::Group(vec![column]), Dependence::Grouped),
        (None, Some(variable)) => {
            (SplitBy::Time(source.find(&predictor.variables[variable].column.name)?), Dependence::Chronological)
        }
        (None, None) => (SplitBy::Contents, Dependence::Independent),
    })
}

fn evaluate_rows(
    predictor: &Predictor,
    source: Source<'_>,
    options: &EvaluateOptions,
    reference_residuals: Vec<f64>,
) -> Result<(Evaluation, Option<HoldoutResult>)> {
    pool::stage("scoring");
    let source = source.with_weights(options.weight.as_deref())?;
    let reader = Reader::new(&predictor.variables, source)?;
    if source.row_count() == 0 {
        return Err(source.error("the table has no rows to evaluate"));
    }
    Variable::validate_offsets(&predictor.variables, source)?;
    let profile = Profile::compute(source, &options.read)?;
    let (split_by, dependence) = find_dependence(predictor, source, options)?;
    let target_name = &predictor.target.column.name;
    let target_column = source.find(target_name).ok();
    let labelled_count = target_column.map_or(0, |column| source.row_count() - profile.columns[column].missing_count);
    let target = match target_column {
        Some(column) => extend_target(predictor, &profile.columns[column], source)?,
        None => predictor.target.clone(),
    };
    let key_columns = (0..reader.variable_count()).map(|index| reader.column_index(index)).chain(target_column);
    let mut all_rows = RowMetadataBuilder::new(source, key_columns.collect(), 0).with_split_by(split_by);
    let classes = target.level_names();
    let mut result = None;
    let mut labelled_rows = None;
    if labelled_count > 0 {
        let builder = labelled_rows.insert(all_rows.clone().with_target(&target, source)?);
        builder.choose_keys(source)?;
        let rows =
            source.scan(&HoldoutEvaluator::new(source, builder, predictor, 0, labelled_count, classes.len())?)?;
        let model = SamplingModel { reference_residuals, ..dependence.into() };
        result = (!rows.is_empty()).then(|| HoldoutResult::new(&rows, &classes, &predictor.baseline, &model));
    }
    match labelled_rows.filter(|_| labelled_count == source.row_count()) {
        Some(builder) => all_rows = builder,
        None => _ = all_rows.choose_keys(source)?,
    }
    let (drift, drift_findings) =
        measure_drift(predictor, &Sample::draw(source, &reader, &all_rows, DRIFT_ROW_COUNT)?.frame)?;
    let unseen_classes = classes[predictor.target.level_count().unwrap_or(0)..].to_vec();
    let class_finding = (!unseen_classes.is_empty()).then(|| {
        Finding::new(FindingKind::RareClass, vec![target_name.clone()], Evidence::UnseenClasses(unseen_classes))
    });
    let evaluation = Evaluation {
        task: if classes.is_empty() { Task::Regression } else { Task::Classification },
        target: target_name.clone(),
        objective: predictor.objective,
        rows: source.row_count(),
        scored: result.as_ref().map_or(0, |result| result.row_count),
        classes,
        test: result.as_ref().map_or_else(Scores::default, |result| result.scores.clone()),
        fit_test: None,
        checks: result.as_ref().map_or_else(Checks::default, |result| result.checks.clone()),
        drift,
        findings: class_finding.into_iter().chain(drift_findings).collect(),
        notes: profile.collect_notes(source),
        options: command_words(options),
    };
    Ok((evaluation, result))
}
