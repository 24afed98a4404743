//! The encoders that turn one dense feature into inputs of the first layer.

use serde::{Deserialize, Serialize};

use super::{CosineTerm, PERIODIC_OUTPUT_COUNT};

/// Level indices are held in `f32`, with two more for missing and unknown levels.
pub(super) const MAX_LEVEL_COUNT: usize = (1 << f32::MANTISSA_DIGITS) - 2;

/// How one dense feature becomes consecutive inputs of the first layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FeatureEncoder {
    /// The feature is a number.
    Numeric(NumericEncoder),
    /// The feature is the index of a level.
    Categorical(LevelEncoder),
}

/// Computes `z = (feature - center) * scale` and clips it. Its inputs are `z`; then, if there are `cosines`, the
/// [`PERIODIC_OUTPUT_COUNT`] components of their sum at `z`; and then the missing-value indicator, if there is one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NumericEncoder {
    /// Subtracted from the feature in `f64`.
    pub center: f64,
    /// 0 for a feature that is constant in the standardized training rows.
    pub scale: f64,
    /// Replaces `z` with `z / sqrt(1 + (z / clip_limit)^2)`.
    pub clip_limit: Option<f64>,
    /// The terms of the periodic embedding (Gorishniy et al. 2022).
    pub cosines: Vec<CosineTerm>,
    /// What NaN means.
    pub missing_values: MissingValuePolicy,
}

/// What a [`NumericEncoder`] does with NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MissingValuePolicy {
    /// It is an error.
    Reject,
    /// It gives `z = 0`, which is the feature's center.
    Impute,
    /// It gives `z = 0`, and 1 in an input that is otherwise 0.
    Indicate,
}

/// A learned vector for each level. A level that is unknown, or absent from the training rows, has the zero vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LevelEncoder {
    /// An index from this one up is an unknown level.
    pub level_count: usize,
    /// The length of a vector.
    pub dimension: usize,
    /// Row-major: the vector of each level, and then that of NaN.
    pub vectors: Vec<f32>,
}

impl NumericEncoder {
    /// The encoder whose only input is `feature - center`.
    pub fn from_center(center: f64) -> Self {
        Self { center, scale: 1.0, clip_limit: None, cosines: Vec::new(), missing_values: MissingValuePolicy::Reject }
    }

    pub(super) fn periodic_input_count(&self) -> usize {
        if self.cosines.is_empty() { 0 } else { PERIODIC_OUTPUT_COUNT }
    }
}

impl FeatureEncoder {
    /// The number of inputs that the first layer gets from this feature.
    pub fn input_count(&self) -> usize {
        match self {
            Self::Numeric(encoder) => {
                1 + encoder.periodic_input_count() + usize::from(encoder.missing_values == MissingValuePolicy::Indicate)
            }
            Self::Categorical(encoder) => encoder.dimension,
        }
    }

    pub(super) fn parameters(&self) -> &[f32] {
        match self {
            Self::Numeric(encoder) => bytemuck::cast_slice(&encoder.cosines),
            Self::Categorical(encoder) => &encoder.vectors,
        }
    }

    pub(super) fn parameters_mut(&mut self) -> &mut [f32] {
        match self {
            Self::Numeric(encoder) => bytemuck::cast_slice_mut(&mut encoder.cosines),
            Self::Categorical(encoder) => &mut encoder.vectors,
        }
    }

    /// Describes the first invalid field, beginning with its name.
    pub(super) fn find_defect(&self) -> Option<String> {
        match *self {
            Self::Numeric(NumericEncoder { center, scale, .. }) if !center.is_finite() || !scale.is_finite() => {
                Some(format!("`center` is {center} and `scale` is {scale}; expected finite numbers"))
            }
            Self::Numeric(NumericEncoder { clip_limit: Some(limit), .. }) if !(limit > 0.0 && limit.is_finite()) => {
                Some(format!("`clip_limit` is {limit}; expected a finite number above 0"))
            }
            Self::Numeric(_) => None,
            Self::Categorical(LevelEncoder { level_count, dimension, ref vectors }) => {
                let length = vectors.len();
                let is_valid = level_count <= MAX_LEVEL_COUNT
                    && dimension > 0
                    && (level_count + 1).checked_mul(dimension) == Some(length);
                (!is_valid).then(|| {
                    format!("`vectors` has length {length}, but `level_count` is {level_count} and `dimension` is {dimension}")
                })
            }
        }
    }
}
