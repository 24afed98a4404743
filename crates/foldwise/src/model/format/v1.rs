//! Converts a format-1 file, in which a supervised model is an encoding and a linear model of its features.

use foldwise_core::loss::{Loss, Objective};
use foldwise_core::supervised::Linear;
use foldwise_core::unsupervised::Centres;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::data::Variable;
use crate::features::Encoding;
use crate::invariant::{Violation, check_index, check_that};
use crate::model::{
    ActionModel, ComponentSum, ConformalModel, Density, Histogram, Learner, Pipeline, Policy, PredictionBounds,
    Predictor, Reducer, Summary, convert_linear_model,
};

#[derive(Deserialize)]
struct Document {
    encoding: Encoding,
    learner: StoredLearner,
    #[serde(default)]
    summary: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredLearner {
    Predictor(Box<StoredPredictor>),
    Clusters(Centres),
    Reducer(Reducer),
    Density(Density),
    Policy { action: Variable, rewards: Linear, candidates: Vec<usize> },
}

#[derive(Deserialize)]
struct StoredPredictor {
    target: Variable,
    family: Family,
    linear: Linear,
    ceiling: Option<f64>,
    baseline: Vec<f64>,
    noise: Option<Noise>,
    spreads: Vec<Spread>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Family {
    Gaussian,
    Poisson,
    Gamma,
    Binomial,
    Multinomial(usize),
}

#[derive(Deserialize)]
struct Noise {
    encoding: Encoding,
    linear: Linear,
    errors: Vec<f64>,
    non_negative: bool,
}

#[derive(Deserialize)]
struct Spread {
    cuts: Vec<f64>,
    levels: bool,
    shares: Vec<f64>,
    rows: usize,
}

pub fn read_document(bytes: &[u8]) -> Result<(Learner, Option<Summary>), String> {
    let Document { encoding, learner, summary } = serde_json::from_slice(bytes).map_err(|cause| cause.to_string())?;
    let learner = convert_learner(encoding, learner, &summary).map_err(|violation| violation.to_string())?;
    let summary = convert_summary(summary, &learner);
    Ok((learner, summary))
}

fn convert_learner(encoding: Encoding, stored: StoredLearner, summary: &Value) -> Result<Learner, Violation> {
    Ok(match stored {
        StoredLearner::Predictor(stored) => {
            Learner::Predictor(Box::new(convert_predictor(encoding, *stored, summary)?))
        }
        StoredLearner::Clusters(learner) => Learner::Clusters(Box::new(Pipeline { encoding, learner })),
        StoredLearner::Reducer(learner) => Learner::Reducer(Box::new(Pipeline { encoding, learner })),
        StoredLearner::Density(learner) => Learner::Density(Box::new(Pipeline { encoding, learner })),
        StoredLearner::Policy { action, rewards, candidates } => {
            let convert_action = |action: usize| {
                check_index("candidates", action, "rewards.intercepts", rewards.output_count())?;
                let coefficients = rewards.output_coefficients(action).to_vec();
                let linear = Linear { coefficients, intercepts: vec![rewards.intercepts[action]] };
                Ok(ActionModel { action, reward: convert_sum(&encoding, &linear, 1)? })
            };
            let candidates = candidates.into_iter().map(convert_action).collect::<Result<_, Violation>>()?;
            Learner::Policy(Box::new(Policy { variables: encoding.variables, action, candidates }))
        }
    })
}

fn convert_sum(encoding: &Encoding, linear: &Linear, output_count: usize) -> Result<ComponentSum, Violation> {
    encoding.validate().map_err(|violation| violation.nest_in("encoding"))?;
    let has_shape = output_count > 0 && linear.has_shape(output_count, encoding.feature_count());
    check_that(has_shape, "linear", "must have one coefficient per feature and output")?;
    Ok(convert_linear_model(encoding, linear))
}

fn convert_predictor(encoding: Encoding, stored: StoredPredictor, summary: &Value) -> Result<Predictor, Violation> {
    let fitted = Objective::from(match stored.family {
        Family::Gaussian => Loss::Squared,
        Family::Poisson => Loss::Poisson,
        Family::Gamma => Loss::Gamma,
        Family::Binomial => Loss::Binomial,
        Family::Multinomial(class_count) => Loss::Multinomial { class_count },
    });
    // Format 1 stored squared error under a log link as the Poisson family. Only the summary tells them apart.
    let is_log_link = fitted.loss == Loss::Poisson && summary["loss"] == "mean squared error";
    let objective = if is_log_link { Objective { loss: Loss::Squared, ..fitted } } else { fitted };
    let convert_noise = |noise: Noise| {
        check_that(
            noise.encoding.variables == encoding.variables,
            "noise.encoding",
            "must have the model's variables",
        )?;
        Ok(ConformalModel {
            log_scale: convert_sum(&noise.encoding, &noise.linear, 1)
                .map_err(|violation| violation.nest_in("noise"))?,
            residuals: noise.errors,
            is_non_negative: noise.non_negative,
            zero_threshold: None,
            max_center: stored.ceiling,
            term_deviations: vec![0.0; encoding.variables.len()],
        })
    };
    let convert_spread = |spread: Spread| Histogram {
        edges: spread.cuts,
        is_categorical: spread.levels,
        fractions: spread.shares,
        row_count: spread.rows,
    };
    Ok(Predictor {
        sum: convert_sum(&encoding, &stored.linear, objective.output_count())?,
        conformal: stored.noise.map(convert_noise).transpose()?,
        variables: encoding.variables,
        target: stored.target,
        objective,
        bounds: PredictionBounds { min: None, max: stored.ceiling },
        baseline: stored.baseline,
        class_costs: Vec::new(),
        time_column: None,
        histograms: stored.spreads.into_iter().map(convert_spread).collect(),
        prediction_histograms: Vec::new(),
    })
}

/// Moves the stored sentences to the fields that keep them, since format 1 lacks the data to render them again.
fn convert_summary(mut summary: Value, learner: &Learner) -> Option<Summary> {
    if let Learner::Predictor(predictor) = learner {
        let text = json!({
            "description": summary["chosen"]["description"],
            "method": summary["split"]["method"],
            "advice": summary["advice"],
        });
        summary.as_object_mut()?.insert("format_1_text".into(), text);
        let chosen = summary.get_mut("chosen")?.as_object_mut()?;
        chosen.insert("objective".into(), json!(predictor.objective));
        chosen.insert("bounds".into(), json!(predictor.bounds));
        for finding in summary.get_mut("findings")?.as_array_mut()? {
            let evidence = json!({ "text": finding["message"] });
            finding.as_object_mut()?.insert("evidence".into(), evidence);
        }
    }
    if let Learner::Policy(_) = learner {
        for warning in summary.get_mut("warnings")?.as_array_mut()? {
            *warning = json!({ "text": warning });
        }
    }
    serde_json::from_value(summary).ok()
}
