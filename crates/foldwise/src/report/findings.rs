//! The sentences of findings and warnings.

use super::scores::format_score;
use crate::model::{Evidence, Finding, LeakMechanism, PolicyWarning, Score, Scores};
use crate::wording::{count, list, number, percent};

/// The loss and the most readable other score, such as "RMSE 1.20 and R² 0.43".
pub fn describe_scores(scores: &Scores) -> String {
    let is_shown = |&(index, (name, _)): &(usize, (&str, Score))| {
        index == 0 || ["deviance explained", "coverage", "R²", "AUC"].contains(&name)
    };
    let shown = scores.list_scores().into_iter().enumerate().filter(is_shown).take(2);
    shown
        .map(|(_, (name, score))| format!("{name} {}", format_score(name, score.value)))
        .collect::<Vec<_>>()
        .join(" and ")
}

/// Whether the finding describes a hazard that the split has already removed.
pub fn is_handled(finding: &Finding) -> bool {
    matches!(
        finding.evidence,
        Evidence::Identifiers
            | Evidence::Duplicates { share_a_fold: true, .. }
            | Evidence::NearDuplicates { share_a_fold: true, .. }
            | Evidence::RepeatedEntities { .. }
            | Evidence::TimeDependence { .. }
    )
}

/// `metric` names the finding's losses, such as "RMSE".
pub fn describe_finding(finding: &Finding, metric: &str) -> String {
    let columns = list(&finding.columns);
    let each_column = if finding.columns.len() > 1 { format!("Each of {columns}") } else { columns.clone() };
    let compare_losses = |loss: f64| {
        format!(
            "the cross-validated {metric} is {}, against {}",
            number(finding.strict_loss.unwrap_or(f64::NAN)),
            number(loss)
        )
    };
    const OVERRIDE: &str = "`--split random` overrides that.";
    match &finding.evidence {
        Evidence::Identifiers => {
            format!(
                "{each_column} only numbers or names the rows, so it was left out. `--numeric` or `--categorical` keeps such a column."
            )
        }
        Evidence::Leak { target, mechanism, scores_without } => {
            let cause = match mechanism {
                LeakMechanism::SingleColumn => format!("{each_column} alone all but gives {target:?} away"),
                LeakMechanism::Formula => format!("{target:?} is an exact function of {columns}"),
                LeakMechanism::FilledForOneClass => format!("{each_column} is filled for only one class of {target:?}"),
            };
            format!(
                "{cause}. If that is derived from the target, or not known when you predict, the test error means nothing: \
                 fit again with `--drop`. Without it, the scores are {}.",
                describe_scores(scores_without)
            )
        }
        Evidence::Duplicates { fraction, share_a_fold } => {
            let handling = match share_a_fold {
                true => "Copies were kept on one side of every split, so the test error is still honest.",
                false => {
                    "Copies in different groups can fall on both sides of a split, which makes the test error too low."
                }
            };
            format!("About {} of the rows are copies of other rows. {handling}", percent(*fraction))
        }
        Evidence::NearDuplicates { fraction, is_exact_in_columns, share_a_fold } => {
            let relation = if *is_exact_in_columns { "equal" } else { "nearly equal" };
            let handling = match share_a_fold {
                true => format!("They were kept on one side of every split. {OVERRIDE}"),
                false => {
                    "The table is too large to group them, so the test error is too low. Fit again with `--group`."
                        .into()
                }
            };
            format!(
                "At least {} of the rows are {relation} to another row in {columns}, with related targets. {handling}",
                percent(*fraction)
            )
        }
        Evidence::RepeatedEntities { group_count } => format!(
            "{columns} identifies {} of related rows. Each was kept on one side of every split, so the scores are for new ones. {OVERRIDE}",
            count(*group_count, "group")
        ),
        Evidence::SharedGroups { group_count, loss } => format!(
            "{columns} looks like {} of related rows, which fall on both sides of the split. With each kept on one side, {}. \
             If the model is for new ones, fit again with `--group`.",
            count(*group_count, "group"),
            compare_losses(*loss)
        ),
        Evidence::TimeDependence { correlation } => format!(
            "Forecast errors are correlated along {columns} (correlation {correlation:.2}), and later rows are clearly harder \
             to predict, so the model was validated and tested on later rows. {OVERRIDE}"
        ),
        Evidence::Autocorrelation { correlation, loss: None } => format!(
            "The errors of neighbouring rows are related (correlation {correlation:.2}). The test is already on the future; \
             recent values of the target would make useful columns."
        ),
        Evidence::Autocorrelation { correlation, loss: Some(loss) } => format!(
            "The errors of neighbouring rows are related (correlation {correlation:.2}), so a random split is optimistic. \
             Predicting later rows from earlier ones, {}. If the rows are in order of time, fit again with `--time`.",
            compare_losses(*loss)
        ),
        Evidence::Drift { fraction } => format!(
            "The new rows differ from the training rows in {columns}, where up to {} of them lie elsewhere. An error \
             measured on one kind of row says little about the other; train on rows like those that you will predict.",
            percent(*fraction)
        ),
        Evidence::PredictionDrift { fraction } => format!(
            "The predictions for the new rows are distributed differently from those for the training rows: {} of them lie \
             elsewhere.",
            percent(*fraction)
        ),
        Evidence::RareClasses { classes, max_row_count } => {
            let rows = count(*max_row_count, "row");
            let statement = match classes.len() {
                1 => format!("Class {} has only {rows}", list(classes)),
                _ => format!("Classes {} have at most {rows} each", list(classes)),
            };
            format!("{statement}, too few to learn or test well. Get more such rows, or merge classes.")
        }
        Evidence::UnseenClasses(classes) => {
            format!("The model has never seen {}, so it gets every such row wrong.", list(classes))
        }
        Evidence::Text(text) => text.clone(),
    }
}

pub fn describe_policy_warning(warning: &PolicyWarning) -> String {
    match warning {
        PolicyWarning::Unsupported { gap, min_probability } => format!(
            "The log cannot support the estimate for {} of the rows{}: the policy takes {:?} there, and the log did so less \
             than {} of the time. The interval allows any reward for them. Try that action there to narrow it.",
            percent(gap.share),
            gap.mostly.as_ref().map_or_else(String::new, |condition| format!(", mostly where {condition}")),
            gap.action,
            percent(*min_probability),
        ),
        PolicyWarning::FewEffectiveRows(size) => format!(
            "The test rows that took the policy's action are worth only {}, so the interval may be too narrow.",
            count(size.round() as usize, "row")
        ),
        PolicyWarning::InconsistentPropensities(mean) => format!(
            "The propensities do not fit the log, which cannot support the estimate: weights that should average 1 average \
             {}. A propensity is the probability of the action that its row took.",
            number(*mean)
        ),
        PolicyWarning::RareActions { actions, min_row_count } => {
            format!(
                "The policy never takes {}: fewer than {min_row_count} training rows show what it earns.",
                if actions.is_empty() { "the rarest action".into() } else { list(actions) }
            )
        }
        PolicyWarning::Text(text) => text.clone(),
    }
}
