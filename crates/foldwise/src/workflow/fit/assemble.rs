//! From a finished search to the saved model and its summary.

use foldwise_core::pool;
use foldwise_core::supervised::tree::Monotonicity;

use super::bounds::{compute_range_bounds, mask_bounds};
use super::capacity::Capacity;
use super::config::SearchConfig;
use super::dependence::{find_autocorrelation, find_shared_groups};
use super::diagnostics::findings::{Leak, find_duplicates, find_identifiers, find_leaks, find_rare_classes};
use super::diagnostics::{describe_learning_curve, describe_penalty_path, diagnose_model};
use super::forecast::{Forecast, ForecastTest, test_on_later_rows};
use super::intervals::{SavedModelFacts, calibrate_intervals};
use super::prepare::{PreparedTable, SplitRule, SplitTable};
use super::search::{SearchHistory, run_search};
use super::summary::{ErrorAssumptions, TermSummary, list_coefficients, summarise_terms};
use super::testing::{
    build_predictor, list_validation_predictions, list_validation_residuals, score_holdout, test_search,
};
use super::validation::{BlendFit, BuiltCapacity, CvResult, FittedModel, TrainingData, to_reported_loss};
use crate::Result;
use crate::data::{NumberProfile, Source, SplitSizes};
use crate::features::LearnedMethod;
use crate::model::{
    BlendSummary, ChosenModel, ConstraintSummary, Decision, Evidence, Finding, FindingKind, FitSummary, Learner, Model,
    Predictor, SplitStrategy, SplitSummary, Summary, TableSummary, Task, TestSource, UnlabelledUsage,
};
use crate::wording::keyword;
use crate::workflow::drift::record_distributions;
use crate::workflow::evaluate::{EvaluateOptions, evaluate_predictor};
use crate::workflow::options::command_words;
use crate::workflow::scoring::HoldoutResult;

/// How the rows are split and tested.
pub struct Experiment<'a> {
    pub split: SplitTable<'a>,
    pub rule: SplitRule,
    pub test_source: TestSource,
    /// The number of rows that the tested model was selected on.
    pub training_row_count: usize,
    /// The scores of an earlier search, if `split` has no test rows because the saved model needed its own.
    pub test: Option<HoldoutResult>,
    /// The dependence that changed the split.
    pub dependence: Option<Finding>,
    /// The trend that the rows of `split` have as an offset, and the test of an earlier one.
    pub forecast: Option<Forecast>,
    pub forecast_test: Option<ForecastTest>,
}

/// Runs both tasks, at once if `is_concurrent`.
pub fn join_if<A: Send, B: Send>(
    is_concurrent: bool,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    if is_concurrent { rayon::join(first, second) } else { (first(), second()) }
}

/// The table of `--test`.
#[derive(Clone, Copy)]
pub struct SecondTable<'a> {
    pub source: Source<'a>,
    pub options: &'a EvaluateOptions,
}

pub struct AssembledModel {
    pub predictor: Predictor,
    pub summary: FitSummary,
}

impl AssembledModel {
    pub fn into_model(self) -> Model {
        Model::new(Learner::Predictor(self.predictor.into()), Summary::Fit(self.summary.into()))
    }
}

pub fn assemble_model(
    table: &PreparedTable<'_>,
    experiment: &Experiment<'_>,
    data: &TrainingData<'_>,
    history: &SearchHistory,
    second_table: Option<SecondTable<'_>>,
    unhandled_dependence: Option<Finding>,
) -> Result<AssembledModel> {
    pool::stage("fitting to all rows");
    let all_rows = data.all_rows;
    let selected = history.selected();
    let test_split = (all_rows.test_row_count() > 0).then(|| all_rows.splitter.get_test_split());
    let splits: Vec<_> = test_split.into_iter().chain([all_rows.splitter.get_full_split()]).collect();
    let fits = selected.model.fit_components(data, &splits)?;
    let saved_fit = &fits[fits.len() - 1];
    let tested = build_predictor(data, &table.target, selected, &fits[0], NumberProfile::from_values(data.targets()));
    let mut saved = build_predictor(data, &table.target, selected, saved_fit, table.target_profile().numbers);
    record_distributions(&mut saved, &all_rows.sample.frame, &list_validation_predictions(data, selected))?;
    let forecast = experiment.forecast.as_ref();
    let complete = |mut predictor: Predictor| {
        if let Some(forecast) = forecast {
            forecast.complete_predictor(&mut predictor);
        }
        predictor
    };
    let mut saved = complete(saved);

    pool::stage("testing");
    let (test, test_findings) = run_test(table, experiment, data, selected, &tested, &saved, second_table)?;

    pool::stage("diagnosing");
    let diagnose = || -> Result<_> {
        let learning_curve = selected.model.compute_learning_curve(data, selected)?;
        let diagnosis = diagnose_model(data, history, &learning_curve, &test, experiment.test_source)?;
        Ok((describe_learning_curve(data, selected, &learning_curve), diagnosis))
    };
    let summarise = || -> Result<TermSummary> {
        let terms = match forecast {
            Some(forecast) => summarise_terms(forecast.get_rows(), &table.target, &forecast.complete_fit(saved_fit))?,
            None => summarise_terms(all_rows, &table.target, saved_fit)?,
        };
        if table.objective.class_count().is_none() {
            let mut conformal = calibrate_intervals(data, selected, &tested, collect_saved_facts(table, data, &terms))?;
            if let Some(forecast) = forecast {
                forecast.widen_intervals(
                    &mut conformal,
                    &list_validation_residuals(data, selected),
                    experiment.forecast_test,
                );
            }
            saved.conformal = Some(conformal);
        }
        Ok(terms)
    };
    let list_findings = || collect_findings(table, experiment, data, history.get_additive(), second_table.is_some());
    let is_concurrent =
        !data.config.is_memory_short(all_rows.estimate_ensemble_row_bytes() * all_rows.sample.row_count());
    let (diagnosis, (terms, findings)) =
        join_if(is_concurrent, diagnose, || join_if(is_concurrent, summarise, list_findings));
    let (learning_curve, diagnosis) = diagnosis?;
    let terms = terms?;
    let assumptions = ErrorAssumptions {
        weight_kind: experiment.split.weight_kind,
        has_copies: experiment.split.duplicates.is_beyond_chance,
    };
    let (coefficients, covariance_type) = match saved_fit.blend.is_some() || forecast.is_some() {
        true => (Vec::new(), None),
        false => list_coefficients(all_rows, &table.profile, &table.target, &saved_fit.linear_fit, assumptions)?,
    };
    let mut blend = None;
    if let Some(BlendFit { members, additive_sum, .. }) = &fits[0].blend {
        let has_own_test =
            second_table.is_some() || (experiment.test.is_none() && experiment.test_source == TestSource::Holdout);
        let additive = complete(Predictor { sum: additive_sum.clone(), ..tested.clone() });
        let score_additive =
            || run_test(table, experiment, data, history.get_additive(), &additive, &additive, second_table);
        let additive_test = has_own_test.then(score_additive).transpose()?.map(|(result, _)| result.scores);
        blend =
            Some(BlendSummary { members: members.clone(), plotted_fraction: terms.plotted_fraction, additive_test });
    }
    let mut decisions = list_decisions(table, experiment, history, saved_fit);
    decisions.extend(covariance_type.map(Decision::StandardErrors));
    let ceiling = saved.bounds.max.filter(|&max| max < table.target_profile().numbers.max);
    decisions.extend(ceiling.map(|ceiling| Decision::CappedPredictions { ceiling }));

    let classes = table.target.level_names();
    let summary = FitSummary {
        task: if classes.is_empty() { Task::Regression } else { Task::Classification },
        target: table.target.column.name.clone(),
        classes,
        table: TableSummary::new(table.source, &table.profile),
        split: SplitSummary {
            train: experiment.training_row_count,
            test: test.row_count,
            unlabelled: table.count_unlabelled_rows(),
            folds: all_rows.splitter.fold_count().into(),
            strategy: experiment.rule.strategy.clone(),
            test_source: experiment.test_source,
        },
        chosen: ChosenModel {
            features: saved_fit
                .blend
                .as_ref()
                .map_or(saved_fit.description, |_| selected.description)
                .capacity
                .to_string(),
            penalty: keyword(table.options.penalty),
            strength: saved_fit.linear_fit.strength,
            objective: saved.objective,
            select: keyword(table.options.select),
            parameters: selected.score.parameter_count,
            converged: saved_fit.has_converged,
            has_tuned_terms: saved_fit.description.has_tuned_terms,
            terms: saved_fit.description.terms,
            bounds: mask_bounds(saved.bounds, table.target_profile().numbers),
        },
        test: test.scores,
        random_split: None,
        verdict: diagnosis.verdict,
        findings: findings?.into_iter().chain(unhandled_dependence).chain(test_findings).collect(),
        decisions,
        capacity_curve: diagnosis.capacity_curve,
        penalty_curve: describe_penalty_path(data, saved_fit),
        learning_curve,
        error_parts: diagnosis.error_parts,
        importance: terms.importance,
        column_importance: terms.column_importance,
        text_effects: terms.text_effects,
        blend,
        constraints: summarise_constraints(table, data, selected)?,
        forecast: forecast.map(|forecast| forecast.summarise(experiment.forecast_test)),
        effects: terms.effects,
        pairs: terms.pairs,
        maps: terms.maps,
        rating_table: terms.rating_table,
        coefficients,
        checks: test.checks,
        options: command_words(table.options),
        format_1_text: None,
    };
    Ok(AssembledModel { predictor: saved, summary })
}

/// Repeats the search without the constraints, to measure their cost.
fn summarise_constraints(
    table: &PreparedTable<'_>,
    data: &TrainingData<'_>,
    selected: &CvResult,
) -> Result<Option<ConstraintSummary>> {
    if !table.options.has_constraints() {
        return Ok(None);
    }
    let mut unconstrained = data.all_rows.clone();
    for traits in &mut unconstrained.traits {
        traits.monotonicity = Monotonicity::Unconstrained;
    }
    let history = run_search(&TrainingData::new(&unconstrained, data.config))?;
    let get_loss = |result: &CvResult| to_reported_loss(data.objective(), result.score.validation_loss);
    Ok(Some(ConstraintSummary {
        increasing: table.options.increasing.clone(),
        decreasing: table.options.decreasing.clone(),
        validation_loss: get_loss(selected),
        unconstrained_validation_loss: get_loss(history.selected()),
    }))
}

/// The test scores, and any findings on the second table.
fn run_test(
    table: &PreparedTable<'_>,
    experiment: &Experiment<'_>,
    data: &TrainingData<'_>,
    selected: &CvResult,
    tested: &Predictor,
    saved: &Predictor,
    second_table: Option<SecondTable<'_>>,
) -> Result<(HoldoutResult, Vec<Finding>)> {
    let reference_residuals = list_validation_residuals(data, selected);
    if let Some(SecondTable { source, options }) = second_table {
        let (evaluation, result) = evaluate_predictor(saved, source, options, reference_residuals)?;
        return Ok((result, evaluation.findings));
    }
    let result = match &experiment.test {
        Some(result) => result.clone(),
        None if experiment.test_source == TestSource::Holdout => {
            score_holdout(data.all_rows, tested, reference_residuals)?
        }
        None => test_search(data.all_rows, &table.target, data.config, experiment.test_source)?,
    };
    Ok((result, Vec::new()))
}

fn collect_saved_facts(table: &PreparedTable<'_>, data: &TrainingData<'_>, terms: &TermSummary) -> SavedModelFacts {
    let targets = table.target_profile().numbers;
    // The residuals already include the effect of values that were missing in training.
    let get_deviation =
        |(&deviation, values): (&f64, &[f64])| if values.iter().any(|value| value.is_nan()) { 0.0 } else { deviation };
    SavedModelFacts {
        max_center: compute_range_bounds(data, targets).max,
        is_non_negative: targets.min >= 0.0,
        term_deviations: terms
            .variable_deviations
            .iter()
            .zip(data.sample.frame.values.iter().map(AsRef::as_ref))
            .map(get_deviation)
            .collect(),
    }
}

/// Scores the whole search without the named columns.
fn test_without_columns(
    table: &PreparedTable<'_>,
    experiment: &Experiment<'_>,
    config: &SearchConfig,
    columns: &[String],
    has_second_table: bool,
) -> Result<HoldoutResult> {
    if experiment.split.data.time_column.is_some() {
        let reduced = table.split_rows(&experiment.rule, table.options.test_fraction)?.data.without_columns(columns);
        return Ok(test_on_later_rows(table, &reduced, config)?.0);
    }
    let reduced = experiment.split.data.without_columns(columns);
    let sizes = SplitSizes { test_fraction: table.options.test_fraction, fold_count: table.options.folds };
    match has_second_table {
        true => test_search(&reduced.resplit(sizes), &table.target, config, TestSource::Holdout),
        false => test_search(&reduced, &table.target, config, experiment.test_source),
    }
}

/// The most serious finding comes first.
fn collect_findings(
    table: &PreparedTable<'_>,
    experiment: &Experiment<'_>,
    data: &TrainingData<'_>,
    selected: &CvResult,
    has_second_table: bool,
) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let leaks = match &experiment.forecast {
        // The search's rows have their latest times capped.
        Some(forecast) => find_leaks(&TrainingData::with_max_rows(forecast.get_rows(), data.config, data.row_count())),
        None => find_leaks(data),
    };
    for Leak { mechanism, columns } in leaks {
        let scores =
            test_without_columns(table, experiment, &data.config.take_time(0.5), &columns, has_second_table)?.scores;
        let evidence =
            Evidence::Leak { target: table.target.column.name.clone(), mechanism, scores_without: Box::new(scores) };
        findings.push(Finding::new(FindingKind::Leak, columns, evidence));
    }
    findings.extend(experiment.dependence.clone());
    if experiment.rule.strategy == SplitStrategy::Random {
        findings.extend(find_shared_groups(table, data, selected)?);
    }
    let is_reported = findings.iter().any(|finding| finding.kind == FindingKind::SerialDependence);
    if !experiment.split.is_expanded && !is_reported {
        findings.extend(find_autocorrelation(data, selected, &experiment.rule.strategy)?);
    }
    findings.extend(find_duplicates(experiment.split.duplicates, &table.requested_split.strategy));
    findings.extend(find_rare_classes(table, &experiment.split));
    findings.extend(find_identifiers(table, &experiment.rule.strategy));
    Ok(findings)
}

fn list_decisions(
    table: &PreparedTable<'_>,
    experiment: &Experiment<'_>,
    history: &SearchHistory,
    fit: &FittedModel,
) -> Vec<Decision> {
    let options = table.options;
    let mut decisions = table.decisions.clone();
    if let (Some(column), Some(kind), None) =
        (options.shared.weight.clone(), experiment.split.weight_kind, options.weight_kind)
    {
        decisions.push(Decision::InferredWeights { column, kind });
    }
    if let Some(blend) = fit.blend.as_ref().filter(|blend| blend.row_fraction < 1.0) {
        decisions.push(Decision::SampledMembers {
            row_fraction: blend.row_fraction,
            streamed_fraction: blend.streamed_fraction,
        });
    }
    if let Some(row_fraction) =
        experiment.forecast.as_ref().map(Forecast::get_row_fraction).filter(|&fraction| fraction < 1.0)
    {
        decisions.push(Decision::SampledForecast { row_fraction });
    }
    let withheld: Vec<String> = (table.profile.columns.iter())
        .filter(|column| column.has_rare_levels() && column.column.name != table.target.column.name)
        .map(|column| column.column.name.clone())
        .collect();
    if !withheld.is_empty() {
        decisions.push(Decision::WithheldLevels(withheld));
    }
    let requested = options.features.to_string();
    let is_fixed = !options.features.is_searched() && options.features != Capacity::Poly(None);
    if is_fixed && requested != fit.description.capacity.to_string() {
        decisions.push(Decision::CapacityNotBuilt { requested });
    }
    if experiment.split.data.unlabelled.is_some() {
        let supervised_loss =
            history.find_min_loss(|candidate| candidate.description.capacity < BuiltCapacity::LabelSpreading);
        let gain = 1.0 - history.estimate_loss(history.get_additive()) / supervised_loss;
        let learned = fit
            .linear_fit
            .encoding
            .learned
            .as_ref()
            .filter(|_| history.get_additive().description.capacity >= BuiltCapacity::LabelSpreading);
        let usage = match learned.map(|learned| &learned.method) {
            Some(LearnedMethod::Graph(functions)) => {
                UnlabelledUsage::Graph { gain, stored_row_count: functions.data().rows.len() / functions.width() }
            }
            Some(LearnedMethod::Atoms { .. }) => UnlabelledUsage::Dictionary { gain },
            None => UnlabelledUsage::Rejected,
        };
        decisions.push(Decision::UnlabelledRows { row_count: table.count_unlabelled_rows(), usage });
    }
    decisions
}
