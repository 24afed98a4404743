//! What `cluster`, `reduce`, `density` and `denoise` found. No summary holds a row or grows with the rows.

use serde::{Deserialize, Serialize};

use super::{CountGrid, Score, TableSummary};

/// The adjusted Rand index from which a segmentation counts as stable.
pub(crate) const STABLE_AGREEMENT: f64 = 0.8;

/// The summary of `cluster`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterSummary {
    /// The number of clusters.
    pub k: usize,
    /// The weighted sum of squared distances from the rows to their centres, after any scaling.
    pub inertia: f64,
    /// The share of the variance that lies between the clusters.
    pub explained: f64,
    /// How the table was read, and what was done with its levels and gaps.
    #[serde(flatten)]
    pub table: TableSummary,
    /// The evidence for `k`. A format-1 file has `format_1_reason` instead.
    #[serde(default)]
    pub basis: Option<ClusterBasis>,
    /// The sentence in which a format-1 file gave that evidence.
    #[serde(default, rename = "reason", skip_serializing_if = "Option::is_none")]
    pub format_1_reason: Option<String>,
    /// The rows that did not shape the centres. `predict` assigns them all the same.
    #[serde(default)]
    pub extremes: ExtremeRows,
    /// If there are no separated clusters, the most useful division of the rows.
    #[serde(default)]
    pub segmentation: Option<Segmentation>,
    /// For 1, 2 and more clusters, the share of a sample's variance left within them. Empty if `-k` was given.
    pub curve: Vec<f64>,
    /// The mean adjusted Rand index between these clusters and those of fresh runs: 1 is the same, and 0 is chance.
    pub stability: f64,
    /// The number of those runs, each on four fifths of a sample.
    pub restarts: usize,
    /// Each cluster, in the order of the numbers that `predict` writes, which start at 0 with the largest.
    pub clusters: Vec<ClusterProfile>,
    /// Where the rows and the clusters lie.
    pub view: PlaneView,
    /// The words after `foldwise cluster TABLE` that make this model again.
    pub options: Vec<String>,
}

/// What decided the number of clusters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClusterBasis {
    /// `-k`.
    Given,
    /// The inertia of the numeric columns bends there, and their density dips between the clusters.
    DensityDips,
    /// The only column has that many levels.
    Levels,
    /// The levels are associated with other columns, more than under a permutation.
    Association,
    /// Nothing separates any clusters, so there is one.
    NoSeparation,
}

/// The rows whose values a fit did not take as they are.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ExtremeRows {
    /// The number of rows with a value far outside the range of the rest of its column.
    pub rows: usize,
    /// Those columns.
    pub columns: Vec<String>,
    /// Whether the rows were so many that their values were clamped. Otherwise they were set aside.
    pub is_clamped: bool,
    /// The number of further rows that were set aside, since they formed clusters too small to disclose.
    pub isolated_rows: usize,
}

/// The clusters that `-k` would give, for rows that have no separated ones. The fields are as in [`ClusterSummary`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "see `ClusterSummary`")]
pub struct Segmentation {
    pub k: usize,
    pub explained: f64,
    pub stability: f64,
    pub clusters: Vec<ClusterProfile>,
    pub view: PlaneView,
}

/// One cluster. One of too few rows to disclose has no traits or contrasts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterProfile {
    /// The number of its rows.
    pub rows: usize,
    /// Its share of the weight.
    pub share: f64,
    /// The rows that it has in common with its match in a fresh run, over the rows in either.
    pub stability: f64,
    /// The few things that set it apart most, strongest first.
    pub traits: Vec<Trait>,
    /// The cluster whose centre is nearest.
    #[serde(default)]
    pub nearest: Option<usize>,
    /// The few things that distinguish it from that one, strongest first.
    #[serde(default)]
    pub contrasts: Vec<Trait>,
}

/// How a cluster differs in one column from the whole table, or from its nearest cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trait {
    /// The column.
    pub column: String,
    /// The level, if the column is categorical.
    pub level: Option<String>,
    /// The cluster's mean in the column's own unit, or the level's share in it.
    pub value: f64,
    /// The same for the rows that it is compared with.
    pub overall: f64,
    /// The difference in standard deviations of the whole table.
    pub deviations: f64,
}

/// A sample of the rows, counted on a grid over two directions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlaneView {
    /// What runs across and what runs upwards: columns in their own units, or components.
    pub axes: [String; 2],
    /// The counts.
    pub grid: CountGrid,
    /// Laid out like the counts, the cluster with most rows in each cell. Empty where there are no clusters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<Vec<Option<u32>>>,
    /// Each cluster's centre.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub centres: Vec<[f64; 2]>,
}

/// The summary of `reduce`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReduceSummary {
    /// As `--method` names it.
    pub method: String,
    /// The number of components.
    pub components: usize,
    /// The share of the variance that each explains, where the method has such a thing.
    pub explained: Vec<f64>,
    /// How the table was read, and what was done with its levels and gaps.
    #[serde(flatten)]
    pub table: TableSummary,
    /// What decided the number of components. A format-1 file has `format_1_reason` instead.
    #[serde(default)]
    pub basis: Option<ReduceBasis>,
    /// The sentence in which a format-1 file said that.
    #[serde(default, rename = "reason", skip_serializing_if = "Option::is_none")]
    pub format_1_reason: Option<String>,
    /// The rows that did not shape the components.
    #[serde(default)]
    pub extremes: ExtremeRows,
    /// The curve that chose the number, unless `--components` did.
    pub curve: Option<RankCurve>,
    /// For each of the first components, its largest loadings.
    pub loadings: Vec<Vec<Loading>>,
    /// The rows on the first two components.
    pub view: PlaneView,
    /// The words after `foldwise reduce TABLE` that make this model again.
    pub options: Vec<String>,
}

/// What each method of `reduce` found besides its components. `is_given` is whether `--components` set their number.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum ReduceBasis {
    /// Principal components, whose number is otherwise that of the curve.
    Pca { is_given: bool },
    /// Independent components. They are fewer than were given if `is_rank_deficient`.
    Ica { is_given: bool, is_rank_deficient: bool, has_converged: bool },
    /// Sparse codes, with the mean number of atoms that a row uses.
    Sparse { is_given: bool, mean_atom_count: f64 },
    /// A map, with the number of distinct rows that the model file holds.
    Umap { is_given: bool, stored_row_count: usize },
}

/// The first components' variances beside the most that noise would give.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankCurve {
    /// How many stand above the threshold.
    pub rank: usize,
    /// Each one's share of the variance, descending. Under one threshold, columns are first scaled to equal noise.
    pub shares: Vec<f64>,
    /// The share that the first component beyond `rank` did not pass.
    pub threshold: f64,
    /// Under a permutation test, each component's own threshold. Otherwise empty, and all have `threshold`.
    #[serde(default)]
    pub thresholds: Vec<f64>,
}

/// One feature's part in a component.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loading {
    /// Such as "age" or "island = Dream".
    pub term: String,
    /// Its weight in the component.
    pub loading: f64,
}

/// The summary of `density`. Densities are in the columns' own units, and a date's unit is a day.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DensitySummary {
    /// "mixture" or "kde".
    pub method: String,
    /// A mixture's number of components.
    pub components: Option<usize>,
    /// A mixture's covariances: "full" or "diag".
    pub covariance: Option<String>,
    /// A kernel density's bandwidth, in standard deviations of each column.
    pub bandwidth: Option<f64>,
    /// The rows that did not shape the density.
    #[serde(default)]
    pub extremes: ExtremeRows,
    /// The table's outlier scores. A model from a format-1 file has none.
    #[serde(default)]
    pub outliers: Option<OutlierSummary>,
    /// How the table was read, and what was done with its levels and gaps.
    #[serde(flatten)]
    pub table: TableSummary,
    /// How many rows chose the model, and how many only scored it.
    pub split: HeldOutSplit,
    /// The score of the chosen settings on the test rows, when fitted to the training rows alone.
    pub test: DensityScores,
    /// Every candidate's score on held-out training rows.
    pub curve: Vec<DensityCandidate>,
    /// The density of each of the first numeric columns by itself.
    pub marginals: Vec<MarginalDensity>,
    /// The joint density of the first two numeric columns, if there are two.
    pub contours: Option<DensityGrid>,
    /// The words after `foldwise density TABLE` that make this model again.
    pub options: Vec<String>,
}

/// The distribution of `outlier_score` in a sample of the table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutlierSummary {
    /// The scores that the highest 10%, 5%, 1% and 0.1% of the rows exceed, as far as those are enough rows to disclose.
    pub thresholds: Vec<OutlierThreshold>,
    /// The columns that contribute most to the highest scores, strongest first.
    pub columns: Vec<OutlierColumn>,
}

/// A cut-off for `outlier_score`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OutlierThreshold {
    /// The score.
    pub score: f64,
    /// The fraction of the table's rows that exceed it.
    pub fraction: f64,
    /// Their approximate number.
    pub rows: usize,
}

/// One column's part in the highest outlier scores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutlierColumn {
    /// The column.
    pub column: String,
    /// Its mean fraction of such a row's positive contributions.
    pub fraction: f64,
}

/// How the rows were divided. A large table's are a sample.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HeldOutSplit {
    /// The rows that settings were chosen on.
    pub train: usize,
    /// The rows that only scored them.
    pub test: usize,
}

/// A density's score on rows that it had not seen.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DensityScores {
    /// The mean log density. The baseline takes every column by itself, and numbers as normal.
    pub log_density: Score,
}

/// One model that was tried.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DensityCandidate {
    /// "full", "diag" or "kde".
    pub label: String,
    /// Its number of components, or its bandwidth.
    pub size: f64,
    /// The mean log density of held-out rows. For a kernel density it is of their numbers alone.
    pub validation: f64,
    /// Whether it is the one chosen.
    pub chosen: bool,
}

/// The density of one column, beside the rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MarginalDensity {
    /// The column.
    pub column: String,
    /// The range, which is cut into equal bins.
    pub range: (f64, f64),
    /// The model's density in the middle of each bin.
    pub model: Vec<f64>,
    /// A sample's density in as many bins, or in fewer. It is 0 in a bin of too few rows to disclose.
    pub observed: Vec<f64>,
}

/// The joint density of two columns, beside the rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DensityGrid {
    /// The two columns, and a sample's counts.
    #[serde(flatten)]
    pub view: PlaneView,
    /// The model's density in the middle of each cell of a grid over the counts' ranges, row-major from the lowest `y`.
    pub densities: Vec<Vec<f64>>,
}

/// The summary of `denoise`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DenoiseSummary {
    /// The number of patterns that the columns share. With none, the table comes back unchanged.
    pub components: usize,
    /// The share of a typical column's variance that was removed as noise.
    pub removed: f64,
    /// How the table was read, and what was done with its levels and gaps.
    #[serde(flatten)]
    pub table: TableSummary,
    /// The curve that chose the number of patterns.
    pub curve: RankCurve,
    /// How each numeric column changed.
    pub changes: Vec<ColumnChange>,
    /// The words after `foldwise denoise TABLE` that do this again.
    pub options: Vec<String>,
}

/// How much `denoise` changed one column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnChange {
    /// The column.
    pub column: String,
    /// The root mean square of the changes, in the column's own unit.
    pub change: f64,
    /// Their mean square as a share of the column's variance.
    pub share: f64,
}
