//! Variables to a design matrix.

use faer::Mat;
use foldwise_core::pool;
use foldwise_core::rows::{Matrix, OwnedBlock, OwnedSparse, Panel, View};
use serde::{Deserialize, Serialize};

use super::{Axis, Landmarks, LearnedFeatures};
use crate::Result;
use crate::data::{Frame, RowMetadata, Variable};
use crate::invariant::{Validation, check_each, check_index, check_that};

/// The most features that a table may expand to.
pub const MAX_FEATURES: usize = foldwise_core::rows::CrossProducts::MAX_FEATURES;

/// The columns of a design matrix: dense features, followed by sparse one-hot levels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Encoding {
    /// The variables that are read from the table.
    pub variables: Vec<Variable>,
    /// The dense features.
    pub dense: Vec<Feature>,
    /// The groups of sparse features.
    pub one_hot: Vec<OneHot>,
    /// The bases that [`Feature::Product`] indexes.
    pub axes: Vec<Axis>,
    /// The kernel that [`Feature::Kernel`] indexes.
    pub landmarks: Option<Landmarks>,
    /// The representation that [`Feature::Learned`] indexes.
    #[serde(default)]
    pub learned: Option<LearnedFeatures>,
}

/// One dense feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Feature {
    /// `(value - center) / scale`, with the value clamped to `range` if there is one. It is 0 where missing.
    Number {
        variable: usize,
        #[serde(rename = "centre")]
        center: f64,
        scale: f64,
        #[serde(rename = "within")]
        range: Option<(f64, f64)>,
    },
    /// 1 where the variable is missing, else 0.
    Missing { variable: usize },
    /// `value` where the variable has this level, else 0.
    Level {
        variable: usize,
        level: usize,
        #[serde(rename = "height")]
        value: f64,
    },
    /// A product of basis functions of different variables.
    Product(Vec<Factor>),
    /// The index of one of the landmarks' projections.
    Kernel(usize),
    /// The index of one of the features learned from unlabelled rows.
    Learned(usize),
}

/// The index of an axis, and of one of its functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Factor(pub usize, pub usize);

impl Factor {
    pub(crate) fn validate(self, axes: &[Axis]) -> Validation {
        check_index("axis", self.0, "axes", axes.len())?;
        check_index("function", self.1, "functions", axes[self.0].basis.function_count())
    }
}

/// One sparse indicator per level of a variable. An unseen level sets none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OneHot {
    /// The variable's index.
    pub variable: usize,
    /// The number of its levels.
    #[serde(rename = "levels")]
    pub level_count: usize,
    /// The reference level, which has no feature.
    pub reference: Option<usize>,
}

impl OneHot {
    /// The levels that have a feature, in order.
    pub(crate) fn iter_encoded_levels(self) -> impl Iterator<Item = usize> {
        (0..self.level_count).filter(move |&level| Some(level) != self.reference)
    }

    /// The number of features.
    pub fn feature_count(self) -> usize {
        self.level_count - usize::from(self.reference.is_some())
    }
}

/// Clamps `value` to a range. Unlike `f64::clamp` it cannot panic, so a loop over it vectorises.
#[inline]
pub(crate) fn clamp_value(value: f64, (low, high): (f64, f64)) -> f64 {
    let value = if value < low { low } else { value };
    if value > high { high } else { value }
}

/// The values of the basis functions of some axes in the rows of a frame.
pub(crate) struct BasisColumns {
    row_count: usize,
    columns: Vec<Vec<f64>>,
}

impl BasisColumns {
    /// Evaluates as many functions of each axis as `function_counts` gives.
    pub fn new(axes: &[Axis], function_counts: impl IntoIterator<Item = usize>, frame: &Frame<'_>) -> Self {
        let evaluate = |(axis, count): (&Axis, usize)| axis.basis.evaluate(&frame.values[axis.variable], count);
        Self { row_count: frame.row_count, columns: axes.iter().zip(function_counts).map(evaluate).collect() }
    }

    pub fn get_column(&self, Factor(axis, function): Factor) -> &[f64] {
        &self.columns[axis][function * self.row_count..][..self.row_count]
    }

    /// Appends the elementwise product of one or more `factors`.
    pub fn append_product(&self, factors: &[Factor], output: &mut Vec<f64>) {
        let start = output.len();
        output.extend_from_slice(self.get_column(factors[0]));
        for &factor in &factors[1..] {
            for (product, value) in output[start..].iter_mut().zip(self.get_column(factor)) {
                *product *= value;
            }
        }
    }
}

/// For each of `axis_count` axes, the number of leading functions that `factors` refer to.
pub(crate) fn count_used_functions(factors: impl Iterator<Item = Factor>, axis_count: usize) -> Vec<usize> {
    let mut counts = vec![0; axis_count];
    for Factor(axis, function) in factors {
        counts[axis] = counts[axis].max(function + 1);
    }
    counts
}

impl Encoding {
    /// The number of features.
    pub fn feature_count(&self) -> usize {
        self.dense.len() + self.one_hot.iter().map(|one_hot| one_hot.feature_count()).sum::<usize>()
    }

    /// The number of rows to encode at once: enough for the kernels, and few enough for the cache.
    fn get_block_row_count(&self) -> usize {
        if self.dense.len() <= 96 { 1024 } else { 512 }
    }

    fn iter_factors(&self) -> impl Iterator<Item = Factor> {
        let products = self
            .dense
            .iter()
            .filter_map(|feature| if let Feature::Product(factors) = feature { Some(factors) } else { None });
        let coordinates = self.landmarks.iter().flat_map(|landmarks| &landmarks.coordinates);
        products.flatten().copied().chain(coordinates.map(|(factor, _)| *factor))
    }

    /// Sets the axes, without the basis functions and kernel projections that no feature uses.
    pub(crate) fn with_axes<'a>(mut self, axes: impl ExactSizeIterator<Item = &'a Axis>) -> Self {
        let last_projection = self
            .dense
            .iter()
            .filter_map(|feature| if let Feature::Kernel(index) = feature { Some(*index) } else { None })
            .max();
        self.landmarks = self.landmarks.take().zip(last_projection).map(|(mut landmarks, last)| {
            landmarks.projections.truncate(last + 1);
            landmarks
        });
        let function_counts = count_used_functions(self.iter_factors(), axes.len());
        let truncate =
            |(axis, count): (&Axis, usize)| Axis { variable: axis.variable, basis: axis.basis.truncate(count) };
        Self { axes: axes.zip(function_counts).map(truncate).collect(), ..self }
    }

    /// The indices of the variables that each feature depends on. Kernel and learned features list none.
    pub(crate) fn list_feature_variables(&self) -> Vec<Vec<usize>> {
        let dense = self.dense.iter().map(|feature| match feature {
            Feature::Number { variable, .. } | Feature::Missing { variable } | Feature::Level { variable, .. } => {
                vec![*variable]
            }
            Feature::Product(factors) => factors.iter().map(|factor| self.axes[factor.0].variable).collect(),
            Feature::Kernel(_) | Feature::Learned(_) => Vec::new(),
        });
        let sparse = self.one_hot.iter().flat_map(|one_hot| vec![vec![one_hot.variable]; one_hot.feature_count()]);
        dense.chain(sparse).collect()
    }

    /// The dense features of all rows of `frame`, column-major.
    pub(crate) fn compute_dense_columns(&self, frame: &Frame<'_>) -> Vec<f64> {
        let bases = BasisColumns::new(&self.axes, count_used_functions(self.iter_factors(), self.axes.len()), frame);
        let kernel_features = self.landmarks.as_ref().map_or_else(Mat::new, |landmarks| {
            landmarks.compute_features(frame.row_count, |factor| bases.get_column(factor))
        });
        let learned_features = self.learned.as_ref().map(|learned| learned.compute_features(frame)).unwrap_or_default();
        let learned_count = self.learned.as_ref().map_or(1, LearnedFeatures::feature_count);
        let mut columns = Vec::with_capacity(frame.row_count * self.dense.len());
        for feature in &self.dense {
            match *feature {
                Feature::Number { variable, center, scale, range } => {
                    let range = range.unwrap_or((f64::MIN, f64::MAX));
                    let inverse_scale = scale.recip();
                    columns.extend(frame.values[variable].iter().map(|&value| {
                        if value.is_nan() { 0.0 } else { (clamp_value(value, range) - center) * inverse_scale }
                    }));
                }
                Feature::Missing { variable } => {
                    columns.extend(frame.values[variable].iter().map(|value| f64::from(value.is_nan())));
                }
                Feature::Level { variable, level, value } => {
                    let indicate = |&index: &f64| if index == level as f64 { value } else { 0.0 };
                    columns.extend(frame.values[variable].iter().map(indicate));
                }
                Feature::Product(ref factors) => bases.append_product(factors, &mut columns),
                Feature::Kernel(index) => columns.extend_from_slice(kernel_features.col_as_slice(index)),
                Feature::Learned(index) => columns.extend(learned_features.iter().skip(index).step_by(learned_count)),
            }
        }
        columns
    }

    fn compute_sparse_rows(&self, frame: &Frame<'_>) -> OwnedSparse {
        let mut sparse =
            OwnedSparse::new(self.feature_count() - self.dense.len(), frame.row_count * self.one_hot.len());
        let columns: Vec<&[f64]> = self.one_hot.iter().map(|one_hot| &frame.values[one_hot.variable][..]).collect();
        for row in 0..frame.row_count {
            let mut first_feature = 0;
            for (one_hot, levels) in self.one_hot.iter().zip(&columns) {
                let level = levels[row] as u32 as usize;
                let reference = one_hot.reference.unwrap_or(usize::MAX);
                if !levels[row].is_nan() && level != reference {
                    sparse.push((first_feature + level - usize::from(level > reference)) as u32, 1.0);
                }
                first_feature += one_hot.feature_count();
            }
            sparse.end_row();
        }
        sparse
    }

    /// Encodes `frame` one block at a time, and passes each block to `visit` with the index of its first row.
    pub(crate) fn for_each_block(
        &self,
        frame: &Frame<'_>,
        mut visit: impl FnMut(Matrix<'_>, usize) -> Result<()>,
    ) -> Result<()> {
        let block_row_count = self.get_block_row_count();
        for start in (0..frame.row_count).step_by(block_row_count) {
            pool::checkpoint()?;
            let block = frame.slice(start..frame.row_count.min(start + block_row_count));
            let dense = self.compute_dense_columns(&block);
            let sparse = self.compute_sparse_rows(&block);
            let x = Matrix::from(View::column_major(&dense, block.row_count, self.dense.len()));
            visit(x.with_sparse(sparse.view()), start)?;
        }
        Ok(())
    }

    /// Encodes all of `frame` at once, for rows that are read many times.
    pub(crate) fn encode_rows(&self, frame: &Frame<'_>, metadata: &RowMetadata) -> OwnedBlock {
        const TILE_ROW_COUNT: usize = 128;
        let dense_count = self.dense.len();
        let origin = vec![0.0; dense_count];
        let dense = Panel::stacked(frame.row_count, dense_count, TILE_ROW_COUNT, |rows| {
            let indices: Vec<u32> = (0..rows.len() as u32).collect();
            let columns = self.compute_dense_columns(&frame.slice(rows));
            let mut tile = Panel::zeros(0, dense_count);
            Matrix::from(View::column_major(&columns, indices.len(), dense_count))
                .load(&indices, &origin, &mut tile, 0);
            tile
        });
        OwnedBlock {
            dense,
            sparse: Some(self.compute_sparse_rows(frame)),
            targets: metadata.targets.clone(),
            weights: metadata.weights.clone(),
            offsets: metadata.offsets.clone(),
            folds: metadata.folds.clone(),
        }
    }

    pub(crate) fn validate(&self) -> Validation {
        let check_variable = |variable: usize| check_index("variable", variable, "variables", self.variables.len());
        check_each("axes", &self.axes, |axis| axis.validate(self.variables.len()))?;
        if let Some(learned) = &self.learned {
            learned.validate(self.variables.len()).map_err(|violation| violation.nest_in("learned"))?;
        }
        if let Some(landmarks) = &self.landmarks {
            check_each("coordinates", &landmarks.coordinates, |(factor, _)| factor.validate(&self.axes))
                .and_then(|()| landmarks.validate())
                .map_err(|violation| violation.nest_in("landmarks"))?;
        }
        check_each("dense", &self.dense, |feature| match *feature {
            Feature::Number { variable, scale, .. } => {
                check_variable(variable)?;
                check_that(scale > 0.0, "scale", "must be positive")
            }
            Feature::Missing { variable } | Feature::Level { variable, .. } => check_variable(variable),
            Feature::Product(ref factors) => {
                check_that(!factors.is_empty(), "product", "must have a factor")?;
                check_each("product", factors, |factor| factor.validate(&self.axes))
            }
            Feature::Learned(index) => {
                let feature_count = self.learned.as_ref().map_or(0, LearnedFeatures::feature_count);
                check_index("learned", index, "learned", feature_count)
            }
            Feature::Kernel(index) => {
                let feature_count = self.landmarks.as_ref().map_or(0, |landmarks| landmarks.projections.len());
                check_index("kernel", index, "landmarks.mixtures", feature_count)
            }
        })?;
        check_each("one_hot", &self.one_hot, |one_hot| {
            check_variable(one_hot.variable)?;
            let has_levels = self.variables[one_hot.variable].level_count() == Some(one_hot.level_count);
            check_that(has_levels, "levels", "must equal the variable's level count")?;
            one_hot.reference.map_or(Ok(()), |level| check_index("reference", level, "levels", one_hot.level_count))
        })
    }
}
