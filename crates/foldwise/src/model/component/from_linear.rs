//! Converts a linear model of encoded features to components.

use std::collections::BTreeMap;

use foldwise_core::kernels::add_scaled;
use foldwise_core::supervised::Linear;

use super::{CategoricalTerm, Component, ComponentSum, KernelTerm, LearnedTerm, LinearTerm, SplineTerm, TensorTerm};
use crate::features::{Axis, Basis, Encoding, Factor, Feature, Landmarks, count_used_functions};

/// One feature's coefficient for each output.
type Coefficients = Vec<f64>;

/// The same function as `linear` applied to the features of a valid `encoding`.
pub(crate) fn convert_linear_model(encoding: &Encoding, linear: &Linear) -> ComponentSum {
    let output_count = linear.output_count();
    let get_coefficients = |feature: usize| -> Coefficients {
        (0..output_count).map(|output| linear.output_coefficients(output)[feature]).collect()
    };
    let mut builder = SumBuilder { encoding, output_count, terms: CollectedTerms::default() };
    for (index, feature) in encoding.dense.iter().enumerate() {
        builder.add_feature(feature, get_coefficients(index));
    }
    let levels = encoding.one_hot.iter().flat_map(|one_hot| {
        one_hot.iter_encoded_levels().map(|level| Feature::Level { variable: one_hot.variable, level, value: 1.0 })
    });
    for (index, feature) in (encoding.dense.len()..).zip(levels) {
        builder.add_feature(&feature, get_coefficients(index));
    }
    ComponentSum { intercepts: linear.intercepts.clone(), components: builder.build_components() }
}

struct SumBuilder<'a> {
    encoding: &'a Encoding,
    output_count: usize,
    terms: CollectedTerms,
}

#[derive(Default)]
struct CollectedTerms {
    /// By variable.
    linear: BTreeMap<usize, Vec<LinearTerm>>,
    /// By axis.
    splines: BTreeMap<usize, SplineTerm>,
    /// By variable.
    categorical: BTreeMap<usize, Vec<f64>>,
    /// By their axes.
    products: BTreeMap<Vec<usize>, Vec<(Vec<Factor>, Coefficients)>>,
    kernel: Vec<(usize, Coefficients)>,
    learned: Vec<(usize, Coefficients)>,
}

impl SumBuilder<'_> {
    fn add_feature(&mut self, feature: &Feature, coefficients: Coefficients) {
        let output_count = self.output_count;
        match *feature {
            Feature::Number { variable, center, scale, range } => {
                let slopes = coefficients.iter().map(|coefficient| coefficient / scale).collect();
                let term = LinearTerm { variable, center, range, slopes, missing_values: vec![0.0; output_count] };
                self.terms.linear.entry(variable).or_default().push(term);
            }
            Feature::Missing { variable } => {
                let terms = self.terms.linear.entry(variable).or_default();
                if terms.is_empty() {
                    let zeros = vec![0.0; output_count];
                    terms.push(LinearTerm {
                        variable,
                        center: 0.0,
                        range: None,
                        slopes: zeros.clone(),
                        missing_values: zeros,
                    });
                }
                add_scaled(&mut terms[0].missing_values, 1.0, &coefficients);
            }
            Feature::Level { variable, level, value } => self.add_level(variable, level, value, &coefficients),
            Feature::Product(ref factors) => self.add_product(factors, coefficients),
            Feature::Kernel(index) => self.terms.kernel.push((index, coefficients)),
            Feature::Learned(index) => self.terms.learned.push((index, coefficients)),
        }
    }

    fn add_level(&mut self, variable: usize, level: usize, value: f64, coefficients: &[f64]) {
        let values = self.terms.categorical.entry(variable).or_insert_with(|| {
            vec![0.0; self.encoding.variables[variable].level_count().unwrap_or(0) * self.output_count]
        });
        if let Some(level_values) = values.chunks_exact_mut(self.output_count).nth(level) {
            add_scaled(level_values, value, coefficients);
        }
    }

    fn add_product(&mut self, factors: &[Factor], coefficients: Coefficients) {
        let Factor(axis, function) = factors[0];
        let Axis { variable, ref basis } = self.encoding.axes[axis];
        match basis {
            Basis::Knots { knots, functions } if factors.len() == 1 => {
                let term = self.terms.splines.entry(axis).or_insert_with(|| SplineTerm {
                    variable,
                    knots: knots.clone(),
                    values: vec![0.0; knots.len() * self.output_count],
                });
                for (knot_values, &value) in term.values.chunks_exact_mut(self.output_count).zip(&functions[function]) {
                    add_scaled(knot_values, value, &coefficients);
                }
            }
            Basis::Levels(functions) if factors.len() == 1 => {
                for (level, &value) in functions[function].iter().enumerate() {
                    self.add_level(variable, level, value, &coefficients);
                }
            }
            Basis::Knots { .. } | Basis::Levels(_) | Basis::Polynomials { .. } => {
                let axes = factors.iter().map(|factor| factor.0).collect();
                self.terms.products.entry(axes).or_default().push((factors.to_vec(), coefficients));
            }
        }
    }

    /// Copies the axes that `factors` use, and renumbers the factors to index the copies.
    fn extract_axes(&self, mut factors: Vec<&mut Factor>) -> Vec<Axis> {
        let mut indices: Vec<usize> = factors.iter().map(|factor| factor.0).collect();
        indices.sort_unstable();
        indices.dedup();
        for factor in &mut factors {
            factor.0 = indices.partition_point(|&index| index < factor.0);
        }
        let function_counts = count_used_functions(factors.into_iter().map(|factor| *factor), indices.len());
        let copy_axis = |(index, function_count): (usize, usize)| {
            let axis = &self.encoding.axes[index];
            Axis { variable: axis.variable, basis: axis.basis.truncate(function_count) }
        };
        indices.into_iter().zip(function_counts).map(copy_axis).collect()
    }

    fn build_tensor(&self, features: &[(Vec<Factor>, Coefficients)]) -> TensorTerm {
        let mut products: Vec<Vec<Factor>> = features.iter().map(|(factors, _)| factors.clone()).collect();
        let axes = self.extract_axes(products.iter_mut().flatten().collect());
        let iter_output = |output: usize| features.iter().map(move |(_, coefficients)| coefficients[output]);
        TensorTerm { axes, products, coefficients: (0..self.output_count).flat_map(iter_output).collect() }
    }

    fn build_kernel(&self) -> Option<KernelTerm> {
        let landmarks = self.encoding.landmarks.as_ref().filter(|_| !self.terms.kernel.is_empty())?;
        let mut projections = vec![vec![0.0; landmarks.centers.len()]; self.output_count];
        for (index, coefficients) in &self.terms.kernel {
            for (weights, &coefficient) in projections.iter_mut().zip(coefficients) {
                add_scaled(weights, coefficient, &landmarks.projections[*index]);
            }
        }
        let mut coordinates = landmarks.coordinates.clone();
        let axes = self.extract_axes(coordinates.iter_mut().map(|(factor, _)| factor).collect());
        Some(KernelTerm { axes, landmarks: Landmarks { coordinates, centers: landmarks.centers.clone(), projections } })
    }

    fn build_learned(&self) -> Option<LearnedTerm> {
        let features = self.encoding.learned.clone().filter(|_| !self.terms.learned.is_empty())?;
        let feature_count = features.feature_count();
        let mut coefficients = vec![0.0; self.output_count * feature_count];
        for (index, feature_coefficients) in &self.terms.learned {
            for (output, coefficient) in feature_coefficients.iter().enumerate() {
                coefficients[output * feature_count + index] += coefficient;
            }
        }
        Some(LearnedTerm { features, coefficients })
    }

    fn build_components(self) -> Vec<Component> {
        let tensors = self.terms.products.values().map(|features| Component::Tensor(self.build_tensor(features)));
        let multivariate: Vec<Component> = tensors
            .chain(self.build_kernel().map(Component::Kernel))
            .chain(self.build_learned().map(Component::Learned))
            .collect();
        let CollectedTerms { linear, splines, categorical, .. } = self.terms;
        let to_categorical = |(variable, values)| Component::Categorical(CategoricalTerm { variable, values });
        (linear.into_values().flatten().map(Component::Linear))
            .chain(splines.into_values().map(Component::Spline))
            .chain(categorical.into_iter().map(to_categorical))
            .chain(multivariate)
            .collect()
    }
}
