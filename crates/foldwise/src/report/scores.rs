//! A model's scores as a table and as the first answer. The reports of `fit` and `evaluate` share them.

use foldwise_core::loss::Objective;

use super::figure::{Figure, Grid};
use super::page::Answer;
use super::words::interval;
use crate::model::{Checks, Evaluation, FitSummary, Score, Scores};
use crate::wording::{format_amount, percent, rough};

/// The scored rows of a fit or of an evaluation.
#[derive(Clone, Copy)]
pub struct TestResults<'a> {
    pub target: &'a str,
    pub classes: &'a [String],
    pub objective: Objective,
    pub scores: &'a Scores,
    pub checks: &'a Checks,
}

impl<'a> From<&'a FitSummary> for TestResults<'a> {
    fn from(FitSummary { target, classes, chosen, test, checks, .. }: &'a FitSummary) -> Self {
        Self { target, classes, objective: chosen.objective, scores: test, checks }
    }
}

impl<'a> From<&'a Evaluation> for TestResults<'a> {
    fn from(Evaluation { target, classes, objective, test, checks, .. }: &'a Evaluation) -> Self {
        Self { target, classes, objective: *objective, scores: test, checks }
    }
}

/// A value of the score that [`Scores::list_scores`] calls `name`.
pub fn format_score(name: &str, value: f64) -> String {
    match name {
        "MAE / mean" | "coverage" => format!("{:.*}%", if value < 0.01 { 3 } else { 1 }, 100.0 * value),
        // These are near 0 only by chance, where more digits mean nothing.
        "deviance explained" | "Gini" if value.abs() < 1.0 => format!("{value:.4}"),
        _ => format_amount(value),
    }
}

/// A further column of a table of scores.
pub struct ScoreColumn {
    title: &'static str,
    /// Each value after the name of its score.
    values: Vec<(&'static str, f64)>,
}

impl ScoreColumn {
    pub fn from_fit_test(evaluation: &Evaluation) -> Option<Self> {
        let scores = evaluation.fit_test.as_ref()?.list_scores();
        Some(Self { title: "at fit", values: scores.into_iter().map(|(name, score)| (name, score.value)).collect() })
    }

    pub fn from_naive_forecast(summary: &FitSummary) -> Option<Self> {
        let naive = summary.forecast.as_ref()?.naive.filter(|_| summary.test.rmse.is_some())?;
        let mut values = vec![("RMSE", naive.rmse), ("MAE", naive.mae)];
        if let Scores { mae: Some(mae), wape: Some(wape), .. } = summary.test
            && mae.value > 0.0
        {
            values.push(("MAE / mean", wape.value * naive.mae / mae.value));
        }
        Some(Self { title: "naive", values })
    }
}

/// The header and rows of a table of scores.
pub fn tabulate_scores(scores: &Scores, other: Option<ScoreColumn>) -> (Vec<String>, Vec<Vec<String>>) {
    let build_row = |(name, score): (&str, Score)| {
        let format = |value: f64| format_score(name, value);
        // A constant explains 0, but for the small difference between the training and the test rows' means.
        let baseline = match name {
            "R²" | "deviance explained" => format!("{:.2}", (100.0 * score.baseline).round() / 100.0 + 0.0),
            _ => format(score.baseline),
        };
        let format_other = |other: &ScoreColumn| {
            let found = other.values.iter().find(|(other_name, _)| *other_name == name);
            found.map(|&(_, value)| format(value)).unwrap_or_default()
        };
        let cells =
            [name.into(), format(score.value), format!("{} to {}", format(score.low), format(score.high)), baseline];
        cells.into_iter().chain(other.iter().map(format_other)).collect()
    };
    let header = ["", "model", "95% interval", "constant"].into_iter().chain(other.iter().map(|other| other.title));
    (header.map(String::from).collect(), scores.list_scores().into_iter().map(build_row).collect())
}

/// The rule by which a classifier with costs decides.
pub fn describe_decision_rule(checks: &Checks) -> Option<String> {
    let decision = checks.decision.as_ref()?;
    let rule = match decision.threshold {
        Some(threshold) => format!("{:?} above a probability of {}%", decision.class, rough(100.0 * threshold)),
        None => "the class of the lowest expected cost".into(),
    };
    Some(format!("The model predicts {rule}. Precision and recall are for {:?}.", decision.class))
}

pub fn build_score_figure(results: TestResults<'_>, other: Option<ScoreColumn>) -> Figure {
    let (header, rows) = tabulate_scores(results.scores, other);
    let direction = match results.scores {
        Scores { deviance: Some(_), .. } => "Lower is better, except for deviance explained, Gini and R².",
        Scores { pinball: Some(_), .. } => "A lower pinball loss is better. Coverage should equal the quantile.",
        Scores { expected_cost: Some(_), .. } => "Higher is better, except for log loss and expected cost.",
        Scores { log_loss: Some(_), .. } => "Higher is better, except for log loss.",
        _ => "Lower is better, except for R².",
    };
    let rule = describe_decision_rule(results.checks).unwrap_or_default();
    Figure::new("Test scores", Grid::new("lr", header, rows))
        .caption(format!("{direction} The constant is a guess that ignores every column. {rule}"))
        .double_width()
}

fn format_percent_interval(score: Score) -> String {
    format!("{} to {}", percent(score.low), percent(score.high))
}

fn describe_mean_error(results: TestResults<'_>, error: Score) -> Answer {
    let Scores { r2, wape, .. } = *results.scores;
    let relative = wape.map(|wape| format!(" ({})", percent(wape.value))).unwrap_or_default();
    let mut detail = format!(
        "The average miss in {} is {} (95% interval){}. A guess that ignores every column misses by {}.",
        results.target,
        interval(&error),
        wape.map(|wape| format!(", or {} of its mean", format_percent_interval(wape))).unwrap_or_default(),
        format_amount(error.baseline),
    );
    detail.extend(
        r2.filter(|r2| r2.value > 0.0).map(|r2| format!(" The model explains {} of the variation.", percent(r2.value))),
    );
    Answer::new(format!("Off by {}{relative} on average", format_amount(error.value)), detail)
}

fn describe_rates(results: TestResults<'_>, gini: Score) -> Answer {
    let mut detail = format!("Its Gini is {:.2} to {:.2} (95% interval), where chance gives 0.", gini.low, gini.high);
    detail.extend(
        results
            .scores
            .deviance_explained
            .filter(|score| score.value > 0.0)
            .map(|score| format!(" It explains {} of the deviance of a constant rate.", percent(score.value))),
    );
    let answer = Answer::new(format!("It ranks rows with a Gini of {:.2}", gini.value), detail);
    let [lowest, .., highest] = results.checks.lift[..] else { return answer };
    answer.and([format!(
        "The rate of {} was {} in the {} of rows that it rated highest, and {} in the {} that it rated lowest.",
        results.target,
        format_amount(highest.observed),
        percent(highest.exposure_fraction),
        format_amount(lowest.observed),
        percent(lowest.exposure_fraction),
    )])
}

fn describe_quantile(results: TestResults<'_>, pinball: Score, coverage: Score) -> Answer {
    let quantile = results.objective.quantile().unwrap_or(0.5);
    let detail = format!(
        "The aim is {}, and the 95% interval is {}. Its pinball loss is {}, against {} for one constant quantile.",
        percent(quantile),
        format_percent_interval(coverage),
        format_amount(pinball.value),
        format_amount(pinball.baseline),
    );
    Answer::new(format!("{} of test rows are at or below it", percent(coverage.value)), detail)
        .caution_if(quantile < coverage.low - 0.01 || quantile > coverage.high + 0.01)
}

fn describe_cost(results: TestResults<'_>, cost: Score) -> Answer {
    let class = results.checks.decision.as_ref().map_or("", |decision| &decision.class);
    let mut detail = format!(
        "Expect {} (95% interval), against {} for the cheapest constant decision.",
        interval(&cost),
        format_amount(cost.baseline)
    );
    let Scores { precision, recall, .. } = *results.scores;
    detail.extend(recall.map(|recall| format!(" It finds {} of the rows that are {class:?}.", percent(recall.value))));
    detail
        .extend(precision.map(|score| format!(" It is right about {} of those that it flags.", percent(score.value))));
    Answer::new(format!("Mistakes cost {} per row", format_amount(cost.value)), detail)
}

fn describe_accuracy(accuracy: Score, auc: Option<Score>) -> Answer {
    // Where one class is rare, a high accuracy says nothing of the model.
    if let Some(auc) = auc.filter(|auc| accuracy.low <= accuracy.baseline && auc.low > 0.5) {
        let detail = format!(
            "Chance gives 0.5, and a perfect order 1. Use its probabilities: its likeliest class is right for {} of test \
             rows, and always guessing the commonest gets {}.",
            percent(accuracy.value),
            percent(accuracy.baseline),
        );
        return Answer::new(format!("It ranks rows with an AUC of {:.2}", auc.value), detail);
    }
    let mut detail = format!(
        "Expect {} (95% interval). Always guessing the commonest class gets {}.",
        format_percent_interval(accuracy),
        percent(accuracy.baseline),
    );
    detail.extend(auc.map(|auc| format!(" It ranks rows with an AUC of {:.2}, where chance gives 0.5.", auc.value)));
    Answer::new(format!("Right for {} of test rows", percent(accuracy.value)), detail)
}

/// The answer to "How good is it?".
pub fn describe_quality(results: TestResults<'_>) -> Answer {
    /// Above this relative error, noise hides a model's worth from the mean error, as it does for insurance claims.
    const MAX_INFORMATIVE_WAPE: f64 = 0.5;
    match *results.scores {
        Scores { pinball: Some(pinball), coverage: Some(coverage), .. } => {
            describe_quantile(results, pinball, coverage)
        }
        Scores { gini: Some(gini), wape: Some(wape), .. } if wape.value > MAX_INFORMATIVE_WAPE => {
            describe_rates(results, gini)
        }
        Scores { mae: Some(error), .. } => describe_mean_error(results, error),
        Scores { expected_cost: Some(cost), .. } => describe_cost(results, cost),
        Scores { accuracy: Some(accuracy), auc, .. } => describe_accuracy(accuracy, auc),
        _ => Answer::new("Not measured", format!("No row has a value of {}, so there are no scores.", results.target)),
    }
}
