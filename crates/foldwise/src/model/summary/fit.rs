//! The summary of `fit`. Its size does not grow with the rows.

use foldwise_core::loss::Objective;
use serde::{Deserialize, Serialize};

use super::{Checks, ConstraintSummary, Finding, ForecastSummary, Scores, TableSummary};
use crate::model::PredictionBounds;

/// The summary of `fit`. Curves and error parts are in units of mean squared error, mean deviance or log loss.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FitSummary {
    /// Regression or classification.
    pub task: Task,
    /// The target's column.
    pub target: String,
    /// The classes, if there are any.
    pub classes: Vec<String>,
    /// How the table was read.
    #[serde(flatten)]
    pub table: TableSummary,
    /// How the rows were split.
    pub split: SplitSummary,
    /// The selected model.
    pub chosen: ChosenModel,
    /// The scores on rows that neither model selection nor fitting read.
    pub test: Scores,
    /// If dependent rows changed the split, the scores that a random split gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub random_split: Option<Scores>,
    /// What limits the model.
    pub verdict: Verdict,
    /// Reasons to doubt the scores.
    pub findings: Vec<Finding>,
    /// Decisions that the search made.
    #[serde(default)]
    pub decisions: Vec<Decision>,
    /// The candidates in the order tried. `size` is their effective number of parameters.
    pub capacity_curve: Vec<CurvePoint>,
    /// The selected candidate at each penalty strength, which is `size`.
    pub penalty_curve: Vec<CurvePoint>,
    /// The selected candidate on fewer training rows, whose number is `size`.
    pub learning_curve: Vec<CurvePoint>,
    /// An estimated decomposition of the test loss.
    pub error_parts: ErrorParts,
    /// The saved model's terms, most important first.
    pub importance: Vec<Importance>,
    /// Each column's importance in all terms together, most important first.
    #[serde(default)]
    pub column_importance: Vec<Importance>,
    /// The most influential words of each text column.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub text_effects: Vec<TextEffect>,
    /// The members of the model, unless it is additive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blend: Option<BlendSummary>,
    /// The monotone constraints, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub constraints: Option<ConstraintSummary>,
    /// How the model forecasts, if `--time` orders one or more series.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast: Option<ForecastSummary>,
    /// The main effects of the most important variables.
    pub effects: Vec<Effect>,
    /// The most important pairwise interactions.
    pub pairs: Vec<PairEffect>,
    /// The joint effect of each pair of a latitude and a longitude.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub maps: Vec<LocationEffect>,
    /// An additive model under a log link, as a product of multipliers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rating_table: Option<RatingTable>,
    /// A linear model's coefficients in the columns' own units. Empty for other models.
    pub coefficients: Vec<Coefficient>,
    /// Diagnostic plots of the test predictions.
    #[serde(flatten)]
    pub checks: Checks,
    /// The arguments after `foldwise fit TABLE` that reproduce this model.
    pub options: Vec<String>,
    /// The sentences of a format-1 file, which lacks the data that they were rendered from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format_1_text: Option<Format1Text>,
}

/// A family of models.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ModelFamily {
    /// A sum of terms that can be plotted.
    Additive,
    /// A linear model of n-grams and of the other columns.
    Text,
    /// Gradient-boosted trees.
    Trees,
    /// Gradient-boosted trees that start from the additive model.
    ResidualTrees,
    /// A multilayer perceptron.
    Network,
}

/// One family's part in a blend.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BlendMember {
    /// The family.
    pub family: ModelFamily,
    /// The multiplier of its raw predictions. For classes, the weights add up to the inverse temperature.
    pub weight: f64,
}

/// A model that has trees, a network or text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BlendSummary {
    /// Its members.
    pub members: Vec<BlendMember>,
    /// The fraction of its raw prediction's variance that main effects and pairs explain.
    pub plotted_fraction: f64,
    /// The scores of the additive model alone, on the same test rows.
    pub additive_test: Option<Scores>,
}

/// The most influential words of a text column. Each occurs in at least ten distinct texts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextEffect {
    /// The column.
    pub column: String,
    /// Most influential first.
    pub terms: Vec<InfluentialTerm>,
}

/// What one word adds to the prediction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InfluentialTerm {
    /// The word, in lower case.
    pub term: String,
    /// The class whose odds `effect` raises, in classification.
    pub class: Option<String>,
    /// The effect of a text that has only this word.
    pub effect: f64,
    /// The fraction of the distinct texts that have it.
    pub row_fraction: f64,
}

/// The sentences that a format-1 summary stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each field is named after its key in `--json`")]
pub struct Format1Text {
    pub description: String,
    pub method: String,
    pub advice: String,
}

/// The type of the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Task {
    /// A number
    Regression,
    /// A class
    Classification,
}

/// How the rows were split.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SplitSummary {
    /// The number of rows that the model was selected on.
    pub train: usize,
    /// The number of rows that were scored.
    pub test: usize,
    /// The number of rows with no target.
    pub unlabelled: usize,
    /// The number of cross-validation folds.
    pub folds: usize,
    /// Which rows shared a fold.
    #[serde(default)]
    pub strategy: SplitStrategy,
    /// Where the test rows came from.
    #[serde(default)]
    pub test_source: TestSource,
}

/// Which rows share a fold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SplitStrategy {
    /// Only duplicates. Classes are stratified.
    #[default]
    Random,
    /// Rows with one value of this column.
    Group(String),
    /// Near-copies.
    NearDuplicates,
    /// Rows with one value of this column, with later rows in later folds.
    Time(String),
    /// Rows of one group. The test rows are also later than every training row.
    GroupAndTime {
        /// The column of groups.
        group: String,
        /// The column of times.
        time: String,
    },
}

/// Where the test rows come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TestSource {
    /// One held-out fraction of the table.
    #[default]
    Holdout,
    /// A second table.
    SecondTable,
    /// Each row in turn, with the whole search repeated on the others.
    NestedCv {
        /// The number of outer folds.
        fold_count: u16,
        /// The number of random partitions into those folds.
        repeat_count: usize,
    },
}

/// The selected model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChosenModel {
    /// The capacity that was built: "linear", "poly:N", "splines", "pairs", "kernel", "label-spreading",
    /// "sparse-codes", "text", "trees", "residual-trees", "network" or "blend".
    pub features: String,
    /// "ridge", "lasso", "elastic-net" or "none".
    pub penalty: String,
    /// The weight of the penalty against the mean loss.
    pub strength: f64,
    /// The loss and the link.
    pub objective: Objective,
    /// The selection criterion, as `--select` names it.
    pub select: String,
    /// The effective number of parameters. Each leaf value, network weight and n-gram weight counts as one.
    pub parameters: f64,
    /// Whether the final fit met its tolerance.
    pub converged: bool,
    /// Whether each term has its own smoothing parameters.
    #[serde(default)]
    pub has_tuned_terms: bool,
    /// The number of terms of each nonlinear kind.
    #[serde(default)]
    pub terms: TermCounts,
    /// The range that predictions are clamped to.
    #[serde(default)]
    pub bounds: PredictionBounds,
}

/// The number of nonlinear terms in a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TermCounts {
    /// Splines of one variable.
    pub splines: usize,
    /// Interactions of two variables.
    pub pairs: usize,
    /// Interactions of three variables.
    pub triples: usize,
    /// Kernel expansions.
    pub kernels: usize,
}

/// The meaning of a weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WeightKind {
    /// The number of independent observations that the row aggregates
    Count,
    /// The relative importance of one observation, such as a survey weight
    Sampling,
}

/// The estimator of the coefficients' covariance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CovarianceType {
    /// The inverse Fisher information.
    ModelBased,
    /// The sandwich estimator, HC1.
    Sandwich,
    /// The sandwich estimator over groups or blocks of time, CR1.
    ClusterRobust,
}

/// A decision of `fit` that the user may want to override.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Decision {
    /// The weights in `column` were inferred to be of this `kind`.
    InferredWeights { column: String, kind: WeightKind },
    /// The standard errors are of this type.
    StandardErrors(CovarianceType),
    /// The data supports no term of the `requested` capacity.
    CapacityNotBuilt { requested: String },
    /// These columns vary only by rounding error, and were left out.
    NearlyConstant(Vec<String>),
    /// The additive terms and the network give the rarest levels of these columns no effect of their own.
    CutLevels(Vec<String>),
    /// The summary leaves out the levels of these columns that have too few rows to disclose.
    WithheldLevels(Vec<String>),
    /// Predictions are at most `ceiling`, which is below the largest target.
    CappedPredictions { ceiling: f64 },
    /// Trees, networks and text were fitted to `row_fraction` of the rows. Further trees then read other rows in parts,
    /// up to `streamed_fraction`.
    SampledMembers { row_fraction: f64, streamed_fraction: Option<f64> },
    /// The forecast was fitted to this fraction of the rows.
    SampledForecast { row_fraction: f64 },
    /// What became of `row_count` unlabelled rows.
    UnlabelledRows { row_count: usize, usage: UnlabelledUsage },
}

/// What the search did with the unlabelled rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum UnlabelledUsage {
    /// `--features` fixes the model.
    NotSearched,
    /// Fewer than `min_row_count` of them vary.
    TooFew { min_row_count: usize },
    /// Their features did not clearly lower the validation loss.
    Rejected,
    /// A graph of `stored_row_count` of them removed the fraction `gain` of the validation loss.
    Graph { gain: f64, stored_row_count: usize },
    /// A dictionary learned from them removed the fraction `gain` of the validation loss.
    Dictionary { gain: f64 },
}

/// What limits a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// More capacity would help.
    Underfit,
    /// More rows would help.
    Overfit,
    /// Only better columns would help much.
    Balanced,
    /// It is no better than a constant.
    NoSignal,
}

/// The mean losses of one model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CurvePoint {
    /// The model's name on the capacity curve. Empty on other curves.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub label: String,
    /// Its position on the curve's horizontal axis.
    pub size: f64,
    /// The loss on the rows that it was fitted to.
    pub train: f64,
    /// The loss on held-out rows.
    pub validation: f64,
    /// Whether it is the one chosen.
    pub chosen: bool,
}

/// Three parts that add up to the test loss.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ErrorParts {
    /// Estimation error, which more rows would remove.
    pub variance: f64,
    /// Approximation error, which more capacity would remove.
    pub bias: f64,
    /// The lowest asymptotic loss of any model tried.
    pub floor: f64,
}

/// How much one term moves the predictions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Importance {
    /// The term's variables: one, two or three. A term that cannot be plotted has none.
    pub columns: Vec<String>,
    /// The standard deviation of the term over the rows, in the effect's unit.
    pub size: f64,
}

/// The points at which an effect is evaluated.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EffectGrid {
    /// Ascending numbers, between which the effect is about linear.
    Numbers(Vec<f64>),
    /// The same for days since 1970.
    Dates(Vec<f64>),
    /// Levels: all of them, or the most frequent.
    Levels(Vec<String>),
}

/// What one variable adds to the prediction, measured from its average over the rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Effect {
    /// The variable.
    pub column: String,
    /// The points of the curves.
    pub at: EffectGrid,
    /// The fraction of the rows nearest to each point.
    #[serde(rename = "shares")]
    pub row_fractions: Vec<f64>,
    /// One curve, or one for each of the classes that the variable moves most.
    pub curves: Vec<EffectCurve>,
}

/// An effect on one output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EffectCurve {
    /// The class whose odds it raises, in classification.
    pub class: Option<String>,
    /// The effect at each point.
    pub values: Vec<f64>,
    /// Half the width of its 95% band at each point. Empty for a blend.
    pub margins: Vec<f64>,
    /// The effect of a missing number, if training saw any.
    pub missing: Option<f64>,
}

/// What two variables add together, beyond their own effects.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PairEffect {
    /// The two variables.
    pub columns: [String; 2],
    /// Each variable's points.
    pub at: [EffectGrid; 2],
    /// The class that the pair moves most, in classification.
    pub class: Option<String>,
    /// The effect, as a list for each point of the first variable.
    pub values: Vec<Vec<f64>>,
    /// The fraction of the rows nearest to each cell.
    #[serde(rename = "shares")]
    pub row_fractions: Vec<Vec<f64>>,
}

/// The partial dependence of the raw prediction on a location, measured from its average over the rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocationEffect {
    /// The longitude's column and the latitude's.
    pub columns: [String; 2],
    /// The class that the location moves most, in classification.
    pub class: Option<String>,
    /// Disjoint cells that have enough rows.
    pub cells: Vec<MapCell>,
}

impl LocationEffect {
    /// The length of a degree of longitude at `latitude`, relative to a degree of latitude.
    pub(crate) fn compute_longitude_scale(latitude: f64) -> f64 {
        latitude.to_radians().cos().max(0.1)
    }
}

/// A rectangle on a map.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MapCell {
    /// Its western and eastern edges.
    pub longitude: (f64, f64),
    /// Its southern and northern edges.
    pub latitude: (f64, f64),
    /// The effect, averaged over the locations of its rows.
    pub value: f64,
}

/// `prediction = base * exposure * product of one multiplier from each factor`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RatingTable {
    /// The prediction per unit of exposure where every multiplier is 1.
    pub base: f64,
    /// One for each term, most important first.
    pub factors: Vec<RatingFactor>,
}

/// The multipliers of one term. That of a single variable is 1 at its most frequent level or near its median.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RatingFactor {
    /// The term's variables.
    pub columns: Vec<String>,
    /// Each variable's points.
    pub at: Vec<EffectGrid>,
    /// One for each combination of points, with the last variable's changing fastest.
    pub multipliers: Vec<f64>,
    /// The multiplier where a number is missing or a level is unseen.
    pub missing: f64,
}

/// One coefficient of a linear model. Only an unpenalised fit has standard errors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Coefficient {
    /// Such as "(intercept)", "age", "age is missing" or "island = Dream".
    pub term: String,
    /// The class whose odds it raises, in classification.
    pub class: Option<String>,
    /// The change in the effect's unit per unit of the column.
    pub estimate: f64,
    /// Its standard error.
    pub standard_error: Option<f64>,
    /// Its 95% interval.
    pub interval: Option<(f64, f64)>,
    /// The two-sided p-value for a coefficient of 0.
    pub p_value: Option<f64>,
}
