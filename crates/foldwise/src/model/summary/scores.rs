//! A model's scores on held-out rows.

use serde::{Deserialize, Serialize};

/// A score with its 95% interval, beside a constant prediction's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The score on these rows.
    pub value: f64,
    /// The lower end of its interval.
    pub low: f64,
    /// The upper end of its interval.
    pub high: f64,
    /// The score of the training rows' best constant: their mean, rate, quantile or class frequencies.
    pub baseline: f64,
}

/// The scores that suit the task. One that the rows cannot define, such as AUC with one class, is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "these are the usual names")]
#[non_exhaustive]
pub struct Scores {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rmse: Option<Score>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mae: Option<Score>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r2: Option<Score>,
    /// The weighted absolute percentage error: the MAE as a fraction of the mean target, if no target is negative.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wape: Option<Score>,
    /// The mean Poisson, Gamma or Tweedie deviance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deviance: Option<Score>,
    /// The fraction of the deviance of the scored rows' best constant rate that the model removes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deviance_explained: Option<Score>,
    /// Twice the area between the diagonal and the Lorenz curve of targets against exposure, by predicted rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gini: Option<Score>,
    /// The mean pinball loss of a quantile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinball: Option<Score>,
    /// The fraction of the targets that are at most their predicted quantile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Score>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_loss: Option<Score>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<Score>,
    /// One-vs-rest, averaged over the classes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auc: Option<Score>,
    /// The mean cost per row of the predicted classes, under the model's class costs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_cost: Option<Score>,
    /// For the class that costs most to miss, as are the next two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<Score>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recall: Option<Score>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub average_precision: Option<Score>,
}

impl Scores {
    /// Each score that is present, with its display name. The first is the loss.
    pub fn list_scores(&self) -> Vec<(&'static str, Score)> {
        let all = [
            ("deviance", self.deviance),
            ("deviance explained", self.deviance_explained),
            ("Gini", self.gini),
            ("pinball loss", self.pinball),
            ("coverage", self.coverage),
            ("RMSE", self.rmse),
            ("MAE", self.mae),
            ("R²", self.r2),
            ("MAE / mean", self.wape),
            ("log loss", self.log_loss),
            ("accuracy", self.accuracy),
            ("AUC", self.auc),
            ("expected cost", self.expected_cost),
            ("precision", self.precision),
            ("recall", self.recall),
            ("average precision", self.average_precision),
        ];
        all.into_iter().filter_map(|(name, score)| Some((name, score?))).collect()
    }
}

/// A two-dimensional histogram.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CountGrid {
    /// The horizontal range.
    pub x: (f64, f64),
    /// The vertical range.
    pub y: (f64, f64),
    /// The counts, row-major from the lowest `y`. Values outside the ranges, and cells of too few rows to disclose, are left out.
    pub counts: Vec<Vec<u32>>,
}

/// Rows with about the same predicted probability.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CalibrationBin {
    /// Their mean predicted probability.
    pub predicted: f64,
    /// The observed frequency.
    pub observed: f64,
    /// The lower end of that frequency's 95% interval.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// The number of rows.
    pub rows: usize,
}

/// A one-vs-rest ROC curve.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RocCurve {
    /// The class.
    pub class: String,
    /// The area under the curve.
    pub auc: f64,
    /// False and true positive rates, from (0, 0) to (1, 1).
    pub points: Vec<(f64, f64)>,
}

/// Rows with about the same predicted rate, which is the prediction per unit of exposure.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LiftBin {
    /// Their summed predictions over their summed exposure.
    pub predicted: f64,
    /// Their summed targets over their summed exposure.
    pub observed: f64,
    /// The lower end of the observed rate's 95% interval.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// Their fraction of all exposure.
    pub exposure_fraction: f64,
    /// The number of rows.
    pub rows: usize,
}

/// The results of predicting the class that costs most to miss at each threshold on its probability.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DecisionCurve {
    /// That class.
    pub class: String,
    /// The model's own threshold. With more than two classes it depends on the row.
    pub threshold: Option<f64>,
    /// In ascending order of the threshold.
    pub points: Vec<ThresholdPoint>,
}

/// The scores at one threshold.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "these are the usual names")]
pub struct ThresholdPoint {
    pub threshold: f64,
    pub expected_cost: f64,
    pub precision: f64,
    pub recall: f64,
    /// The fraction of the rows above the threshold.
    pub flagged_fraction: f64,
}

/// Mean targets and predictions over time. For two classes, they are the second's frequency and probability.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timeline {
    /// The time column.
    pub column: String,
    /// Whether times are days since 1970, and not plain numbers.
    pub is_date: bool,
    /// In order of time.
    pub buckets: Vec<TimeBucket>,
}

/// The rows of consecutive times.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TimeBucket {
    /// Their mean time.
    pub time: f64,
    /// Their mean target.
    pub actual: f64,
    /// Their mean prediction.
    pub predicted: f64,
    /// The number of rows.
    pub rows: usize,
}

/// Diagnostic plots of predictions against targets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checks {
    /// Targets against predictions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted_actual: Option<CountGrid>,
    /// Residuals against predictions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub residuals: Option<CountGrid>,
    /// For two classes, the probability of the second. For more, that of the predicted class.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calibration: Vec<CalibrationBin>,
    /// For two classes, the second's curve. For more, those of the most frequent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roc: Vec<RocCurve>,
    /// For each actual class, the number of rows given each predicted class.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub confusion: Vec<Vec<usize>>,
    /// For a Poisson, Gamma or Tweedie model, from the lowest predicted rate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lift: Vec<LiftBin>,
    /// For a classifier with class costs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<DecisionCurve>,
    /// For a model with a time column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
}
