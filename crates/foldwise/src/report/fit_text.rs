//! The sentences that describe a fit. The terminal, `--json` and the HTML report share them.

use foldwise_core::loss::{Link, Objective};

use super::findings::{describe_finding, describe_scores};
use crate::data::Role;
use crate::model::{
    BlendSummary, CovarianceType, Decision, Finding, FindingKind, FitSummary, Importance, ModelFamily, SplitStrategy,
    TableSummary, TestSource, UnlabelledUsage, Verdict, WeightKind,
};
use crate::privacy::MIN_DISCLOSED_COUNT;
use crate::wording::{count, format_value, list, number, percent};

/// The loss as `--family` names it.
pub fn get_family_name(objective: Objective) -> &'static str {
    if objective.variance_power() == Some(0.0) { "gaussian" } else { objective.loss_name() }
}

/// The unit of the curves and of the error parts.
pub fn get_loss_name(objective: Objective) -> &'static str {
    match objective.variance_power() {
        _ if objective.class_count().is_some() => "log loss",
        _ if objective.quantile().is_some() => "pinball loss",
        Some(0.0) => "mean squared error",
        _ => "mean deviance",
    }
}

/// The unit in which terms add up.
pub fn describe_effect_unit(summary: &FitSummary) -> String {
    match summary.chosen.objective.link {
        Link::Identity => summary.target.clone(),
        Link::Log => format!("log of {}", summary.target),
        Link::Logit | Link::Softmax => "log odds".into(),
    }
}

/// Such as "age", "age × dose" or "(kernel features)".
pub fn name_term(summary: &FitSummary, term: &Importance) -> String {
    match &*summary.chosen.features {
        _ if !term.columns.is_empty() => term.columns.join(" × "),
        _ if summary.blend.is_some() => "(other interactions)".into(),
        "label-spreading" | "sparse-codes" => "(learned features)".into(),
        _ => "(kernel features)".into(),
    }
}

fn capitalise(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}

pub fn get_member_name(family: ModelFamily) -> &'static str {
    match family {
        ModelFamily::Additive => "an additive model",
        ModelFamily::Text => "a linear model of the text",
        ModelFamily::Trees => "boosted trees",
        ModelFamily::ResidualTrees => "the additive model corrected by trees",
        ModelFamily::Network => "a neural network",
    }
}

fn describe_blend(blend: &BlendSummary) -> String {
    let total_weight: f64 = blend.members.iter().map(|member| member.weight).sum();
    let mut members = blend.members.clone();
    members.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let parts: Vec<String> = members
        .iter()
        .map(|member| format!("{} ({})", get_member_name(member.family), percent(member.weight / total_weight)))
        .collect();
    let composition = match &parts[..] {
        [earlier @ .., last] if !earlier.is_empty() => format!("a blend of {} and {last}", earlier.join(", ")),
        _ => members.first().map_or("a constant", |member| get_member_name(member.family)).to_owned(),
    };
    format!(
        "{composition}. Its plotted effects and pairs explain {} of its variation.",
        percent(blend.plotted_fraction)
    )
}

/// The model, and for a blend also the additive model's score.
#[cfg(feature = "cli")]
pub fn describe_model_and_alternative(summary: &FitSummary) -> String {
    let description = describe_model(summary);
    let Some(scores) = summary.blend.as_ref().and_then(|blend| blend.additive_test.as_ref()) else {
        return description;
    };
    let [blended, additive] = [&summary.test, scores].map(describe_scores);
    format!(
        "{description} It gives {blended}, and its additive model alone {additive}; `--features additive` fits only such a model."
    )
}

fn get_option<'a>(summary: &'a FitSummary, name: &str) -> Option<&'a str> {
    summary.options.iter().skip_while(|word| *word != name).nth(1).map(String::as_str)
}

pub fn describe_model(summary: &FitSummary) -> String {
    if let Some(text) = &summary.format_1_text {
        return text.description.clone();
    }
    let chosen = &summary.chosen;
    let family = match (chosen.objective.link, get_family_name(chosen.objective)) {
        (Link::Logit, _) => "Logistic regression".into(),
        (Link::Softmax, _) => "Multinomial logistic regression".into(),
        _ if let Some(quantile) = chosen.objective.quantile() => format!("Regression for the {quantile} quantile"),
        (_, "tweedie") if let Some(power) = chosen.objective.variance_power() => {
            format!("Tweedie regression of power {}", format_value(power))
        }
        (Link::Log, "gaussian") => "Regression through a log link".into(),
        (Link::Identity, "gaussian") => "Regression".into(),
        (Link::Identity | Link::Log, name) => format!("{} regression", capitalise(name)),
    };
    if let Some(blend) = &summary.blend {
        let task = if summary.classes.is_empty() { &family } else { "Classification" };
        return format!("{task}, by {}", describe_blend(blend));
    }
    let counts = [(chosen.terms.splines, "curve"), (chosen.terms.pairs, "pair"), (chosen.terms.triples, "triple")];
    let terms: Vec<String> =
        counts.iter().filter(|(size, _)| *size > 0).map(|(size, noun)| count(*size, noun)).collect();
    let shape = match chosen.features.strip_prefix("poly:") {
        Some(degree) => format!("a polynomial of degree {degree}"),
        None if chosen.features == "pairs" && terms.is_empty() => "with products of columns".into(),
        None if terms.is_empty() => "linear in the columns".into(),
        None => format!("with {}", terms.join(", ")),
    };
    let unplotted = match &*chosen.features {
        "label-spreading" => " and label-spreading features, which cannot be plotted",
        "sparse-codes" => " and sparse codes, which cannot be plotted",
        "kernel" => " and kernel features, which cannot be plotted",
        _ => "",
    };
    let penalty = match &*chosen.penalty {
        "none" => "No penalty".into(),
        "ridge" if chosen.has_tuned_terms => "A ridge penalty tuned for each term".into(),
        name => format!("{} penalty of strength {}", capitalise(&name.replace('-', " ")), number(chosen.strength)),
    };
    let criterion = match &*chosen.select {
        _ if chosen.penalty == "none"
            && !chosen.has_tuned_terms
            && !summary.options.iter().any(|word| word == "poly") =>
        {
            String::new()
        }
        "cv" => format!("; chosen by {}-fold cross-validation", summary.split.folds),
        "one-se" => "; chosen by the one-standard-error rule".into(),
        "holdout" => "; chosen by a validation set".into(),
        name => format!("; chosen by {}", name.to_uppercase()),
    };
    let parameters = count(chosen.parameters.round() as usize, "parameter");
    let convergence = if chosen.converged { "" } else { " The fit stopped short of its tolerance." };
    format!("{family}, {shape}{unplotted}. {penalty} (about {parameters}){criterion}.{convergence}")
}

/// Completes "held out ...".
pub fn describe_split_method(summary: &FitSummary) -> String {
    if let Some(text) = &summary.format_1_text {
        return text.method.clone();
    }
    let method = match &summary.split.strategy {
        SplitStrategy::Group(column) => format!("as whole groups of {column:?}"),
        SplitStrategy::NearDuplicates => "with near-copies kept together".into(),
        SplitStrategy::Time(column) => format!("as the latest by {column:?}"),
        SplitStrategy::GroupAndTime { group, time } => {
            format!("as the latest by {time:?} of unseen groups of {group:?}")
        }
        SplitStrategy::Random if summary.classes.is_empty() => "at random".into(),
        SplitStrategy::Random => "at random within each class".into(),
    };
    match summary.split.test_source {
        TestSource::Holdout => method,
        TestSource::SecondTable => "in a second table".into(),
        TestSource::NestedCv { fold_count, repeat_count: 1 } => {
            format!("{method}, in turn, by {fold_count}-fold cross-validation of the whole search")
        }
        TestSource::NestedCv { fold_count, repeat_count } => {
            format!(
                "{method}, in turn, by {repeat_count} repeats of {fold_count}-fold cross-validation of the whole search"
            )
        }
    }
}

/// The score that a random split would have given, if dependent rows changed the split.
pub fn describe_random_split(summary: &FitSummary) -> Option<String> {
    let scores = describe_scores(summary.random_split.as_ref()?);
    Some(format!("The rows are dependent, so this split is stricter than a random one, which gives {scores}."))
}

pub fn is_column_used(summary: &FitSummary, name: &String) -> bool {
    summary.column_importance.iter().any(|importance| importance.columns.contains(name))
}

/// The columns that enter the prediction as they are.
pub fn describe_offsets(summary: &FitSummary) -> Option<String> {
    let exposure = get_option(summary, "--exposure").map(|name| format!("The prediction is a rate times {name:?}."));
    let offset = get_option(summary, "--offset")
        .map(|name| format!("{name:?} is added to the predicted {}.", describe_effect_unit(summary)));
    exposure.into_iter().chain(offset).reduce(|first, second| format!("{first} {second}"))
}

/// The columns that the model does not read, each group with its reason.
pub fn describe_omitted_columns(summary: &FitSummary) -> Option<String> {
    let is_omitted = |name: &&String| {
        let has_other_use = ["--target", "--weight", "--group", "--time", "--exposure", "--offset"]
            .iter()
            .any(|option| get_option(summary, option) == Some(name));
        !has_other_use && !is_column_used(summary, name)
    };
    let list_columns = |role: Role| -> Vec<&String> {
        let columns = summary.table.columns.iter().filter(|column| column.role == role);
        columns.map(|column| &column.name).filter(is_omitted).collect()
    };
    let nearly_constant = summary.decisions.iter().flat_map(|decision| match decision {
        Decision::NearlyConstant(columns) => &columns[..],
        _ => &[],
    });
    let dropped = summary.options.array_windows().filter(|[option, _]| option == "--drop").map(|[_, name]| name);
    let groups = [
        (list_columns(Role::Identifier), "as identifying rows"),
        (list_columns(Role::Text), "as unused text"),
        (list_columns(Role::Constant).into_iter().chain(nearly_constant).collect(), "as constant"),
        (list_columns(Role::Empty), "as empty"),
        (dropped.collect(), "by `--drop`"),
    ];
    let groups = groups.iter().filter(|(names, _)| !names.is_empty());
    let parts: Vec<String> = groups.map(|(names, reason)| format!("{}, {reason}", list(names))).collect();
    (!parts.is_empty()).then(|| parts.join("; ") + ".")
}

/// The next step, and the text and identifiers that the model leaves out.
pub fn describe_advice(summary: &FitSummary) -> String {
    let advice = describe_next_step(summary);
    let unused_columns =
        summary.table.columns.iter().filter(|column| matches!(column.role, Role::Text | Role::Identifier));
    let unused_names: Vec<&String> =
        unused_columns.map(|column| &column.name).filter(|name| !is_column_used(summary, name)).collect();
    let has_leak = summary.findings.iter().any(|finding| finding.kind == FindingKind::Leak);
    if unused_names.is_empty() || has_leak || summary.format_1_text.is_some() {
        return advice;
    }
    format!("{advice} The model leaves out {}.", list(&unused_names))
}

pub fn describe_next_step(summary: &FitSummary) -> String {
    if let Some(text) = &summary.format_1_text {
        return text.advice.clone();
    }
    let leaks = summary.findings.iter().filter(|finding| finding.kind == FindingKind::Leak);
    let leaking_columns: Vec<&String> = leaks.flat_map(|finding| &finding.columns).collect();
    if !leaking_columns.is_empty() {
        let columns = list(&leaking_columns);
        return format!(
            "Check for a leak first: if {columns} will not be known when you predict, fit again with `--drop`."
        );
    }
    let parts = summary.error_parts;
    let total = (parts.variance + parts.bias + parts.floor).max(f64::MIN_POSITIVE);
    match summary.verdict {
        Verdict::NoSignal => "No model beat a constant by more than chance; look for better columns.".into(),
        Verdict::Underfit => {
            let capacity = if get_option(summary, "--features").is_some() { "auto" } else { "kernel" };
            format!(
                "More capacity could remove about {} of the loss; try `--features {capacity}`.",
                percent(parts.bias / total)
            )
        }
        Verdict::Overfit => {
            let alternative = if summary.chosen.penalty == "none" { ", or allow a penalty" } else { "" };
            format!(
                "About {} of the loss comes from having few rows; get more rows{alternative}.",
                percent(parts.variance / total)
            )
        }
        Verdict::Balanced if get_option(summary, "--features") == Some("additive") => {
            "More rows or additive terms would gain little; `--features auto` also tries trees, a network and text."
                .into()
        }
        Verdict::Balanced => "More rows or capacity would gain little; to do better, look for better columns.".into(),
    }
}

fn describe_decision(summary: &FitSummary, decision: &Decision) -> Option<String> {
    Some(match decision {
        Decision::InferredWeights { column, kind: WeightKind::Count } => {
            format!("{column:?} is read as counts of identical rows. `--weight-kind sampling` overrides that.")
        }
        Decision::InferredWeights { column, kind: WeightKind::Sampling } => {
            format!(
                "{column:?} is read as sampling weights, so each row is one observation. `--weight-kind count` overrides that."
            )
        }
        Decision::StandardErrors(CovarianceType::ModelBased) => return None,
        Decision::StandardErrors(CovarianceType::Sandwich) => {
            "Standard errors are sandwich estimates (HC1), since the model's own variance does not hold for these rows."
                .into()
        }
        Decision::StandardErrors(CovarianceType::ClusterRobust) => {
            "Standard errors are cluster-robust, since rows are dependent.".into()
        }
        Decision::CapacityNotBuilt { requested } => {
            format!(
                "The rows support no term that `--features {requested}` adds, so the model is `{}`.",
                summary.chosen.features
            )
        }
        Decision::NearlyConstant(columns) => {
            format!("Left out {}, which is constant apart from rounding.", list(columns))
        }
        Decision::CutLevels(columns) if get_option(summary, "--features").is_none() || summary.blend.is_some() => {
            format!(
                "The rarest levels of {} have no additive effect of their own. Only trees tell them apart.",
                list(columns)
            )
        }
        Decision::CutLevels(columns) => {
            format!("The rarest levels of {} count as unseen. `--features auto` uses every level.", list(columns))
        }
        Decision::CappedPredictions { ceiling } => {
            format!(
                "Predictions are capped at {}, above which the log link overshot on held-out rows.",
                number(*ceiling)
            )
        }
        Decision::WithheldLevels(columns) => format!(
            "Levels of {} with fewer than {MIN_DISCLOSED_COUNT} rows are not shown. A saved model names those that it uses.",
            list(columns)
        ),
        Decision::SampledMembers { row_fraction, streamed_fraction: Some(streamed_fraction) } => format!(
            "The blend's members were fitted to {} of the rows, which is what `--memory` allows. Its trees then \
             continued on further parts, up to {} of the rows.",
            percent(*row_fraction),
            percent(*streamed_fraction)
        ),
        Decision::SampledMembers { row_fraction, streamed_fraction: None } => format!(
            "Trees, networks and text were fitted to {} of the rows, which is what `--memory` and `--time-limit` allow.",
            percent(*row_fraction)
        ),
        Decision::SampledForecast { row_fraction } => {
            format!(
                "The forecast was fitted to {} of the rows, which is what `--memory` allows.",
                percent(*row_fraction)
            )
        }
        Decision::UnlabelledRows { row_count, usage } => {
            let rows = count(*row_count, "unlabelled row");
            match *usage {
                UnlabelledUsage::NotSearched => {
                    format!("The {rows} played no part, since `--features` fixes the model.")
                }
                UnlabelledUsage::TooFew { min_row_count } => {
                    format!("The {rows} played no part: at least {min_row_count} are needed.")
                }
                UnlabelledUsage::Rejected => {
                    format!("The {rows} were tried and left out: they did not clearly lower the validation loss.")
                }
                UnlabelledUsage::Graph { gain, stored_row_count } => format!(
                    "Spreading the labels along a graph of the {rows} lowered the validation loss by {}. The model file holds {}.",
                    percent(gain),
                    count(stored_row_count, "such row")
                ),
                UnlabelledUsage::Dictionary { gain } => {
                    format!("Sparse codes learned from the {rows} lowered the validation loss by {}.", percent(gain))
                }
            }
        }
    })
}

/// The table's summary, with a note for each of the fit's decisions and for a ceiling inside the targets' range.
pub fn annotate_table(summary: &FitSummary) -> TableSummary {
    let mut table = summary.table.clone();
    table.notes.extend(summary.decisions.iter().filter_map(|decision| describe_decision(summary, decision)));
    // Format 1 has no decisions, and its ranges are not masked.
    let target_range =
        table.columns.iter().find(|column| column.name == summary.target).and_then(|column| column.range);
    if let Some((ceiling, (_, max_target))) = summary.chosen.bounds.max.zip(target_range)
        && ceiling < max_target
        && summary.format_1_text.is_some()
    {
        table.notes.extend(describe_decision(summary, &Decision::CappedPredictions { ceiling }));
    }
    table
}

pub fn describe_fit_finding(summary: &FitSummary, finding: &Finding) -> String {
    let loss_name = get_loss_name(summary.chosen.objective);
    describe_finding(finding, if loss_name == "mean squared error" { "RMSE" } else { loss_name })
}
