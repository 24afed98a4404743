//! Each component as an expression with one element per output.

use std::collections::BTreeMap;

use foldwise_core::supervised::tree::{Condition, Ensemble};

use super::expression::{BinaryFunction, Expression, Operation};
use super::variables::Variables;
use super::{FEATURES_WITHOUT_TEXT, network, refuse_part, statistics};
use crate::Result;
use crate::features::{Axis, Basis, Factor, Feature, LearnedMethod};
use crate::model::{Component, KernelTerm, LearnedTerm, TensorTerm, TreesTerm};

/// `exp` of this and of its negative can be multiplied by any weight without overflow or underflow.
pub const MAX_INNER_EXPONENT: f64 = 200.0;

pub fn lower_component(
    component: &Component,
    variables: &mut Variables<'_>,
    output_count: usize,
) -> Result<Expression> {
    Ok(match component {
        Component::Linear(term) => {
            let value = variables.get_value(term.variable)?.clamp(term.range.unwrap_or((f64::MIN, f64::MAX)));
            ((value - term.center) * term.slopes.clone()).fill_missing(term.missing_values.clone())
        }
        Component::Spline(term) => {
            variables.get_value(term.variable)?.interpolate(term.knots.clone(), term.values.clone()).fill_missing(0.0)
        }
        Component::Categorical(term) => {
            variables.get_value(term.variable)?.look_up_index(term.values.clone(), output_count)
        }
        Component::Tensor(term) => lower_tensor(term, variables, output_count)?,
        Component::Kernel(term) => lower_kernel(term, variables, output_count)?,
        Component::Learned(term) => lower_learned(term, variables, output_count)?,
        Component::Trees(term) => lower_trees(term, variables)?,
        Component::Network(term) => network::lower_network(term, variables)?,
        Component::Text(term) => {
            let name = &variables.definitions[term.variable].column.name;
            let part = format!("the text component of column {name:?}, which hashes Unicode words and n-grams,");
            return Err(refuse_part(part, FEATURES_WITHOUT_TEXT));
        }
    })
}

/// The functions of some axes, side by side.
struct Bases {
    values: Expression,
    /// The index in `values` of each axis's first function.
    starts: Vec<usize>,
}

impl Bases {
    fn new(axes: &[Axis], variables: &mut Variables<'_>) -> Result<Self> {
        let mut parts = Vec::new();
        let mut starts = vec![0];
        for axis in axes {
            starts.push(starts[starts.len() - 1] + axis.basis.function_count());
            if axis.basis.function_count() > 0 {
                parts.push(lower_basis(&axis.basis, &variables.get_value(axis.variable)?));
            }
        }
        Ok(Self { values: Expression::concatenate(parts), starts })
    }

    fn gather(&self, factors: impl Iterator<Item = Factor>) -> Expression {
        self.values.gather(factors.map(|Factor(axis, function)| self.starts[axis] + function).collect())
    }
}

/// Every function's value at each of `point_count` knots or levels in turn.
fn transpose_functions(functions: &[Vec<f64>], point_count: usize) -> Vec<f64> {
    let iter_point = |point: usize| functions.iter().map(move |function| function.get(point).copied().unwrap_or(0.0));
    (0..point_count).flat_map(iter_point).collect()
}

fn lower_basis(basis: &Basis, value: &Expression) -> Expression {
    match basis {
        Basis::Knots { knots, functions } => {
            value.interpolate(knots.clone(), transpose_functions(functions, knots.len())).fill_missing(0.0)
        }
        Basis::Levels(functions) => {
            let level_count = functions.iter().map(Vec::len).max().unwrap_or(0);
            value.look_up_index(transpose_functions(functions, level_count), functions.len())
        }
        &Basis::Polynomials { center, radius, degree } => {
            let mut polynomials = vec![Expression::from(1.0), (value - center) / radius];
            for index in 2..=degree {
                polynomials.push(&polynomials[1] * 2.0 * &polynomials[index - 1] - &polynomials[index - 2]);
            }
            Expression::concatenate(polynomials.split_off(1)).fill_missing(0.0)
        }
    }
}

fn lower_tensor(term: &TensorTerm, variables: &mut Variables<'_>, output_count: usize) -> Result<Expression> {
    let bases = Bases::new(&term.axes, variables)?;
    let mut indices_by_length: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (index, factors) in term.products.iter().enumerate() {
        indices_by_length.entry(factors.len()).or_default().push(index);
    }
    let sums = indices_by_length.into_iter().map(|(length, indices)| {
        let gather_factor = |position: usize| bases.gather(indices.iter().map(|&index| term.products[index][position]));
        let products = (1..length).fold(gather_factor(0), |products, position| products * gather_factor(position));
        products.matmul(output_count, |row, output| term.coefficients[output * term.products.len() + indices[row]])
    });
    Ok(sums.reduce(|total, sum| total + sum).unwrap_or_else(|| 0.0.into()))
}

fn lower_kernel(term: &KernelTerm, variables: &mut Variables<'_>, output_count: usize) -> Result<Expression> {
    let landmarks = &term.landmarks;
    if landmarks.coordinates.is_empty() || landmarks.centers.is_empty() {
        return Ok(Vec::from_iter(landmarks.projections.iter().map(|weights| weights.iter().sum::<f64>())).into());
    }
    let (factors, scales): (Vec<Factor>, Vec<f64>) = landmarks.coordinates.iter().copied().unzip();
    let point = Bases::new(&term.axes, variables)?.gather(factors.into_iter()) * scales;
    let center_norms: Vec<f64> =
        landmarks.centers.iter().map(|center| center.iter().map(|value| value * value).sum()).collect();
    let products = point.matmul(center_norms.len(), |coordinate, center| 2.0 * landmarks.centers[center][coordinate]);
    let kernel = (products - center_norms - (&point * &point).sum_elements()).exp_within(MAX_INNER_EXPONENT);
    Ok(kernel.matmul(output_count, |center, output| landmarks.projections[output][center]))
}

fn lower_learned(term: &LearnedTerm, variables: &mut Variables<'_>, output_count: usize) -> Result<Expression> {
    let LearnedMethod::Atoms { atoms, threshold } = &term.features.method else {
        return Err(refuse_part("the neighbour graph of the unlabelled rows, which searches those rows,", "pairs"));
    };
    let lower_input = |input: &Feature| match *input {
        Feature::Number { variable, center, scale, range } => {
            let value = variables.get_value(variable)?.clamp(range.unwrap_or((f64::MIN, f64::MAX)));
            Ok(((value - center) / scale).fill_missing(0.0))
        }
        Feature::Level { variable, level, value } => {
            Ok(variables.get_value(variable)?.is_equal(level as f64).select(value, 0.0))
        }
        _ => unreachable!("validation allows only numbers and levels"),
    };
    let inputs = Expression::concatenate(term.features.inputs.iter().map(lower_input).collect::<Result<_>>()?);
    let feature_count = term.features.feature_count();
    let projections = inputs.matmul(feature_count / 2, |input, atom| atoms[atom * inputs.width + input]);
    let [positive, negative] = [0, 1].map(|side| {
        let codes = (&projections * [1.0, -1.0][side] - *threshold).combine(BinaryFunction::Max, 0.0);
        codes.matmul(output_count, |atom, output| term.coefficients[output * feature_count + 2 * atom + side])
    });
    Ok(positive + negative)
}

fn lower_trees(term: &TreesTerm, variables: &mut Variables<'_>) -> Result<Expression> {
    let ensemble = &term.ensemble;
    let mut features: Vec<Expression> =
        term.variables.iter().map(|&index| variables.get_value(index)).collect::<Result<_>>()?;
    features.extend(statistics::lower_statistics(&term.statistics, variables)?);
    let intercepts = Expression::from(ensemble.intercepts().to_vec());
    if ensemble.trees().is_empty() {
        return Ok(intercepts);
    }
    Ok(Expression::concatenate(features)
        .transform(ensemble.output_count(), Operation::Trees(shorten_level_sets(ensemble)?))
        + intercepts)
}

/// The same trees, in which no set has over half of all possible levels. The levels that do not occur share one side.
fn shorten_level_sets(ensemble: &Ensemble) -> Result<Ensemble> {
    let mut trees = ensemble.trees().to_vec();
    for split in trees.iter_mut().flat_map(|tree| &mut tree.splits) {
        if let Condition::InLevels(levels) = &mut split.condition
            && levels.iter().count() > usize::from(u8::MAX / 2)
        {
            **levels = (0..u8::MAX).filter(|&level| !levels.contains(level)).collect();
            split.children.reverse();
            split.is_missing_left = !split.is_missing_left;
        }
    }
    Ok(Ensemble::new(ensemble.feature_count(), ensemble.intercepts().to_vec(), trees)?)
}
