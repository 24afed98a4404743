//! Basis functions of one variable, from which splines and tensor products are built.

use serde::{Deserialize, Serialize};

use crate::invariant::{Validation, check_index, check_that};

const MAX_DEGREE: usize = 100;

/// A basis of functions of one variable. Each function is 0 where the variable is missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    /// The variable's index.
    pub variable: usize,
    /// The functions.
    pub basis: Basis,
}

/// The functions of an [`Axis`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// Piecewise linear between knots, and constant outside them.
    Knots {
        /// Two or more ascending values.
        knots: Vec<f64>,
        /// Each function's value at each knot.
        functions: Vec<Vec<f64>>,
    },
    /// Each function's value at each level.
    Levels(Vec<Vec<f64>>),
    /// Chebyshev polynomials of degree 1 and up. They span the monomials, and are well conditioned.
    Polynomials {
        /// The midpoint of the domain.
        #[serde(rename = "centre")]
        center: f64,
        /// Half the length of the domain.
        radius: f64,
        /// The highest degree.
        degree: usize,
    },
}

/// The position of a value between two adjacent knots.
#[derive(Clone, Copy)]
pub(crate) struct KnotPosition {
    /// The index of the left knot.
    pub interval: usize,
    /// The interpolation weight of the right knot, in [0, 1].
    pub fraction: f64,
}

/// Locates `value` among two or more ascending `knots`. A value outside them is clamped.
#[inline]
pub(crate) fn locate_value(knots: &[f64], value: f64) -> KnotPosition {
    let interval = knots[1..knots.len() - 1].partition_point(|&knot| knot <= value);
    let fraction = (value - knots[interval]) / (knots[interval + 1] - knots[interval]);
    KnotPosition { interval, fraction: fraction.clamp(0.0, 1.0) }
}

pub(crate) fn validate_knots(knots: &[f64]) -> Validation {
    check_that(knots.len() >= 2 && knots.is_sorted_by(|a, b| a < b), "knots", "must be two or more ascending values")
}

impl Axis {
    pub(crate) fn validate(&self, variable_count: usize) -> Validation {
        check_index("variable", self.variable, "variables", variable_count)?;
        match &self.basis {
            Basis::Knots { knots, functions } => {
                validate_knots(knots)?;
                let has_all_values = functions.iter().all(|function| function.len() == knots.len());
                check_that(has_all_values, "functions", "must have one value per knot")
            }
            Basis::Levels(_) => Ok(()),
            Basis::Polynomials { radius, degree, .. } => {
                check_that(*radius > 0.0, "radius", "must be positive")?;
                check_that(*degree <= MAX_DEGREE, "degree", "must be at most 100")
            }
        }
    }
}

impl Basis {
    pub(crate) fn function_count(&self) -> usize {
        match self {
            Self::Knots { functions, .. } | Self::Levels(functions) => functions.len(),
            Self::Polynomials { degree, .. } => *degree,
        }
    }

    /// A copy with only the first `function_count` functions.
    pub(crate) fn truncate(&self, function_count: usize) -> Self {
        match *self {
            Self::Knots { ref knots, ref functions } => {
                Self::Knots { knots: knots.clone(), functions: functions[..function_count].to_vec() }
            }
            Self::Levels(ref functions) => Self::Levels(functions[..function_count].to_vec()),
            Self::Polynomials { center, radius, .. } => Self::Polynomials { center, radius, degree: function_count },
        }
    }

    /// As [`Self::evaluate`] for one value, into one element of `output` per function.
    #[inline]
    pub(crate) fn evaluate_value(&self, value: f64, output: &mut [f64]) {
        match self {
            _ if value.is_nan() => output.fill(0.0),
            Self::Knots { knots, functions } => {
                let KnotPosition { interval, fraction } = locate_value(knots, value);
                for (output, function) in output.iter_mut().zip(functions) {
                    *output = function[interval] + fraction * (function[interval + 1] - function[interval]);
                }
            }
            Self::Levels(functions) => {
                for (output, function) in output.iter_mut().zip(functions) {
                    *output = function.get(value as usize).copied().unwrap_or(0.0);
                }
            }
            Self::Polynomials { .. } => output.copy_from_slice(&self.evaluate(&[value], output.len())),
        }
    }

    /// Evaluates the first `function_count` functions at `values`, as one column per function.
    pub(crate) fn evaluate(&self, values: &[f64], function_count: usize) -> Vec<f64> {
        let mut columns = Vec::with_capacity(function_count * values.len());
        if function_count == 0 {
            return columns;
        }
        match self {
            Self::Knots { knots, functions } => {
                let missing = KnotPosition { interval: knots.len() - 1, fraction: 0.0 };
                let locate = |&value: &f64| if value.is_nan() { missing } else { locate_value(knots, value) };
                let positions: Vec<KnotPosition> = values.iter().map(locate).collect();
                for function in &functions[..function_count] {
                    // Each interval's left value and increment, followed by zeros for a missing value.
                    let segments: Vec<[f64; 2]> =
                        function.array_windows().map(|[left, right]| [*left, right - left]).chain([[0.0; 2]]).collect();
                    columns.extend(positions.iter().map(|position| {
                        let [left, increment] = segments[position.interval];
                        left + position.fraction * increment
                    }));
                }
            }
            Self::Levels(functions) => {
                let levels: Vec<usize> =
                    values.iter().map(|&level| if level.is_nan() { usize::MAX } else { level as usize }).collect();
                for function in &functions[..function_count] {
                    columns.extend(levels.iter().map(|&level| function.get(level).unwrap_or(&0.0)));
                }
            }
            Self::Polynomials { center, radius, .. } => {
                let row_count = values.len();
                columns.extend(values.iter().map(|value| (value - center) / radius));
                for index in row_count..function_count * row_count {
                    let second_previous = if index < 2 * row_count { 1.0 } else { columns[index - 2 * row_count] };
                    columns.push(2.0 * columns[index % row_count] * columns[index - row_count] - second_previous);
                }
                for value in columns.iter_mut().filter(|value| value.is_nan()) {
                    *value = 0.0;
                }
            }
        }
        columns
    }
}
