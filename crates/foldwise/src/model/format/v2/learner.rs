//! How format 2 stores each kind of learner.

use foldwise_core::loss::Objective;
use foldwise_core::unsupervised::{
    Centres, Dictionary, IcaModel, Kernel, KernelDensityModel, Mixture, OutlierMember, OutlierModel, PcaModel, Umap,
    UmapModel,
};
use serde::{Deserialize, Serialize};

use super::component::StoredSum;
use crate::data::Variable;
use crate::features::Encoding;
use crate::model::format::packed::PackedArray;
use crate::model::{
    ActionModel, ConformalModel, Density, Histogram, Learner, Pipeline, Policy, PredictionBounds, Predictor, Reducer,
    ValueGrid,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredLearner {
    Predictor(Box<StoredPredictor>),
    Clusters { encoding: Encoding, centers: PackedArray },
    Reducer { encoding: Encoding, method: StoredReducer },
    Density { encoding: Encoding, density: Box<StoredDensity> },
    Policy { variables: Vec<Variable>, action: Variable, candidates: Vec<StoredAction> },
}

#[derive(Serialize, Deserialize)]
pub struct StoredPredictor {
    variables: Vec<Variable>,
    target: Variable,
    objective: Objective,
    raw_prediction: StoredSum,
    min_prediction: Option<f64>,
    max_prediction: Option<f64>,
    baseline: Vec<f64>,
    #[serde(default)]
    class_costs: Vec<f64>,
    time_column: Option<String>,
    conformal: Option<StoredConformal>,
    histograms: Vec<StoredHistogram>,
    #[serde(default)]
    prediction_histograms: Vec<StoredHistogram>,
}

#[derive(Serialize, Deserialize)]
struct StoredConformal {
    log_scale: StoredSum,
    residuals: PackedArray,
    is_non_negative: bool,
    zero_threshold: Option<f64>,
    max_center: Option<f64>,
    term_deviations: PackedArray,
}

#[derive(Serialize, Deserialize)]
struct StoredHistogram {
    edges: Vec<f64>,
    is_categorical: bool,
    fractions: Vec<f64>,
    row_count: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredReducer {
    Pca(PcaModel),
    Ica(IcaModel),
    Sparse { dictionary: Dictionary, alpha: f64 },
    Umap { settings: Umap, rows: PackedArray, embedding: PackedArray },
}

#[derive(Serialize, Deserialize)]
pub struct StoredDensity {
    mixture: Mixture,
    kde: Option<StoredKde>,
    level_probabilities: Vec<Vec<f64>>,
    unseen_level_probability: f64,
    is_integer: Vec<bool>,
    bounds: Vec<(f64, f64)>,
    grids: Vec<Option<ValueGrid>>,
    background_probability: f64,
    outliers: Option<StoredOutliers>,
}

#[derive(Serialize, Deserialize)]
struct StoredOutliers {
    centers: PackedArray,
    scales: PackedArray,
    level_counts: Vec<usize>,
    members: Vec<StoredOutlierMember>,
}

#[derive(Serialize, Deserialize)]
struct StoredOutlierMember {
    intercept: f64,
    multiplier: f64,
    offsets: PackedArray,
    means: PackedArray,
    precisions: PackedArray,
    level_costs: PackedArray,
    expected_terms: PackedArray,
}

#[derive(Serialize, Deserialize)]
struct StoredKde {
    kernel: Kernel,
    bandwidth: f64,
    points: PackedArray,
    weights: PackedArray,
}

#[derive(Serialize, Deserialize)]
pub struct StoredAction {
    action: usize,
    reward: StoredSum,
}

impl From<&Learner> for StoredLearner {
    fn from(learner: &Learner) -> Self {
        match learner {
            Learner::Predictor(predictor) => Self::Predictor(Box::new(store_predictor(predictor))),
            Learner::Clusters(pipeline) => {
                Self::Clusters { encoding: pipeline.encoding.clone(), centers: (&pipeline.learner.values).into() }
            }
            Learner::Reducer(pipeline) => {
                Self::Reducer { encoding: pipeline.encoding.clone(), method: store_reducer(pipeline.learner.clone()) }
            }
            Learner::Density(pipeline) => Self::Density {
                encoding: pipeline.encoding.clone(),
                density: Box::new(store_density(&pipeline.learner)),
            },
            Learner::Policy(policy) => {
                let store = |model: &ActionModel| StoredAction { action: model.action, reward: (&model.reward).into() };
                let candidates = policy.candidates.iter().map(store).collect();
                Self::Policy { variables: policy.variables.clone(), action: policy.action.clone(), candidates }
            }
        }
    }
}

impl StoredLearner {
    pub fn restore(self) -> Result<Learner, String> {
        Ok(match self {
            Self::Predictor(stored) => Learner::Predictor(Box::new(restore_predictor(*stored)?)),
            Self::Clusters { encoding, centers } => {
                // The feature count is computed from fields that must be valid.
                encoding.validate().map_err(|violation| violation.nest_in("encoding").to_string())?;
                let learner = Centres { width: encoding.feature_count(), values: centers.0 };
                Learner::Clusters(Box::new(Pipeline { encoding, learner }))
            }
            Self::Reducer { encoding, method } => {
                Learner::Reducer(Box::new(Pipeline { encoding, learner: restore_reducer(method) }))
            }
            Self::Density { encoding, density } => {
                Learner::Density(Box::new(Pipeline { encoding, learner: restore_density(*density) }))
            }
            Self::Policy { variables, action, candidates } => {
                let restore =
                    |stored: StoredAction| Ok(ActionModel { action: stored.action, reward: stored.reward.restore()? });
                let candidates = candidates.into_iter().map(restore).collect::<Result<_, String>>()?;
                Learner::Policy(Box::new(Policy { variables, action, candidates }))
            }
        })
    }
}

fn store_predictor(predictor: &Predictor) -> StoredPredictor {
    let store_conformal = |conformal: &ConformalModel| StoredConformal {
        log_scale: (&conformal.log_scale).into(),
        residuals: (&conformal.residuals).into(),
        is_non_negative: conformal.is_non_negative,
        zero_threshold: conformal.zero_threshold,
        max_center: conformal.max_center,
        term_deviations: (&conformal.term_deviations).into(),
    };
    let store_histogram = |Histogram { edges, is_categorical, fractions, row_count }| StoredHistogram {
        edges,
        is_categorical,
        fractions,
        row_count,
    };
    StoredPredictor {
        variables: predictor.variables.clone(),
        target: predictor.target.clone(),
        objective: predictor.objective,
        raw_prediction: (&predictor.sum).into(),
        min_prediction: predictor.bounds.min,
        max_prediction: predictor.bounds.max,
        baseline: predictor.baseline.clone(),
        class_costs: predictor.class_costs.clone(),
        time_column: predictor.time_column.clone(),
        conformal: predictor.conformal.as_ref().map(store_conformal),
        histograms: predictor.histograms.iter().cloned().map(store_histogram).collect(),
        prediction_histograms: predictor.prediction_histograms.iter().cloned().map(store_histogram).collect(),
    }
}

fn restore_predictor(stored: StoredPredictor) -> Result<Predictor, String> {
    let restore_conformal = |conformal: StoredConformal| {
        Ok::<_, String>(ConformalModel {
            log_scale: conformal.log_scale.restore()?,
            residuals: conformal.residuals.0,
            is_non_negative: conformal.is_non_negative,
            zero_threshold: conformal.zero_threshold,
            max_center: conformal.max_center,
            term_deviations: conformal.term_deviations.0,
        })
    };
    let restore_histogram = |StoredHistogram { edges, is_categorical, fractions, row_count }| Histogram {
        edges,
        is_categorical,
        fractions,
        row_count,
    };
    Ok(Predictor {
        variables: stored.variables,
        target: stored.target,
        objective: stored.objective,
        sum: stored.raw_prediction.restore()?,
        bounds: PredictionBounds { min: stored.min_prediction, max: stored.max_prediction },
        baseline: stored.baseline,
        class_costs: stored.class_costs,
        time_column: stored.time_column,
        conformal: stored.conformal.map(restore_conformal).transpose()?,
        histograms: stored.histograms.into_iter().map(restore_histogram).collect(),
        prediction_histograms: stored.prediction_histograms.into_iter().map(restore_histogram).collect(),
    })
}

fn store_reducer(reducer: Reducer) -> StoredReducer {
    match reducer {
        Reducer::Pca(pca) => StoredReducer::Pca(pca),
        Reducer::Ica(ica) => StoredReducer::Ica(ica),
        Reducer::Sparse { dictionary, alpha } => StoredReducer::Sparse { dictionary, alpha },
        Reducer::Umap(UmapModel { settings, rows, places }) => {
            StoredReducer::Umap { settings, rows: PackedArray(rows), embedding: PackedArray(places) }
        }
    }
}

fn restore_reducer(stored: StoredReducer) -> Reducer {
    match stored {
        StoredReducer::Pca(pca) => Reducer::Pca(pca),
        StoredReducer::Ica(ica) => Reducer::Ica(ica),
        StoredReducer::Sparse { dictionary, alpha } => Reducer::Sparse { dictionary, alpha },
        StoredReducer::Umap { settings, rows, embedding } => {
            Reducer::Umap(UmapModel { settings, rows: rows.0, places: embedding.0 })
        }
    }
}

fn store_density(density: &Density) -> StoredDensity {
    let store_kde = |kde: &KernelDensityModel| StoredKde {
        kernel: kde.kernel,
        bandwidth: kde.bandwidth,
        points: PackedArray(kde.points().to_vec()),
        weights: PackedArray(kde.weights().to_vec()),
    };
    StoredDensity {
        mixture: density.mixture.clone(),
        kde: density.kde.as_ref().map(store_kde),
        level_probabilities: density.levels.clone(),
        unseen_level_probability: density.unseen,
        is_integer: density.whole.clone(),
        bounds: density.bounds.clone(),
        grids: density.grids.clone(),
        background_probability: density.background,
        outliers: density.outliers.as_ref().map(store_outliers),
    }
}

fn store_outliers(model: &OutlierModel) -> StoredOutliers {
    let store_member = |member: &OutlierMember| StoredOutlierMember {
        intercept: member.intercept,
        multiplier: member.multiplier,
        offsets: (&member.offsets).into(),
        means: (&member.means).into(),
        precisions: (&member.precisions).into(),
        level_costs: (&member.level_costs).into(),
        expected_terms: (&member.expected_terms).into(),
    };
    StoredOutliers {
        centers: (&model.centers).into(),
        scales: (&model.scales).into(),
        level_counts: model.level_counts.clone(),
        members: model.members.iter().map(store_member).collect(),
    }
}

fn restore_outliers(stored: StoredOutliers) -> OutlierModel {
    let restore_member = |member: StoredOutlierMember| OutlierMember {
        intercept: member.intercept,
        multiplier: member.multiplier,
        offsets: member.offsets.0,
        means: member.means.0,
        precisions: member.precisions.0,
        level_costs: member.level_costs.0,
        expected_terms: member.expected_terms.0,
    };
    OutlierModel {
        centers: stored.centers.0,
        scales: stored.scales.0,
        level_counts: stored.level_counts,
        members: stored.members.into_iter().map(restore_member).collect(),
    }
}

fn restore_density(stored: StoredDensity) -> Density {
    Density {
        mixture: stored.mixture,
        kde: stored.kde.map(|kde| KernelDensityModel::new(kde.kernel, kde.bandwidth, kde.points.0, kde.weights.0)),
        levels: stored.level_probabilities,
        unseen: stored.unseen_level_probability,
        whole: stored.is_integer,
        bounds: stored.bounds,
        grids: stored.grids,
        background: stored.background_probability,
        outliers: stored.outliers.map(restore_outliers),
    }
}
