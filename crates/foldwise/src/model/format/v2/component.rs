//! How format 2 stores components.

use foldwise_core::unsupervised::GraphFunctionsData;
use serde::{Deserialize, Serialize};

use super::network::StoredNetwork;
use super::trees::StoredTrees;
use crate::features::{Axis, Basis, Factor, Feature, KeyIndex, Landmarks, LearnedFeatures, LearnedMethod};
use crate::model::format::packed::{PackedArray, PackedIntegers, pack_rows, unpack_rows};
use crate::model::{
    CategoricalTerm, Component, ComponentSum, KernelTerm, LearnedTerm, LinearTerm, SplineTerm, TensorTerm, TextTerm,
};

#[derive(Serialize, Deserialize)]
pub struct StoredSum {
    intercepts: Vec<f64>,
    components: Vec<StoredComponent>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredComponent {
    Linear { variable: usize, center: f64, range: Option<(f64, f64)>, slopes: Vec<f64>, missing_values: Vec<f64> },
    Spline { variable: usize, knots: Vec<f64>, values: PackedArray },
    Categorical { variable: usize, values: PackedArray },
    Tensor { axes: Vec<StoredAxis>, products: Vec<Vec<Factor>>, coefficients: PackedArray },
    Kernel { axes: Vec<StoredAxis>, coordinates: Vec<(Factor, f64)>, centers: Vec<Vec<f64>>, weights: Vec<PackedArray> },
    Learned { inputs: Vec<Feature>, method: StoredMethod, coefficients: PackedArray },
    Trees(StoredTrees),
    Network(StoredNetwork),
    Text { variable: usize, grams: PackedIntegers, inverse_frequencies: PackedArray, weights: PackedArray },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredAxis {
    PiecewiseLinear { variable: usize, knots: Vec<f64>, functions: Vec<PackedArray> },
    Levels { variable: usize, functions: Vec<PackedArray> },
    Chebyshev { variable: usize, center: f64, radius: f64, degree: usize },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredMethod {
    Graph { feature_count: usize, rows: PackedArray, eigenvalues: PackedArray, values: PackedArray },
    Dictionary { atoms: PackedArray, threshold: f64 },
}

impl From<&ComponentSum> for StoredSum {
    fn from(sum: &ComponentSum) -> Self {
        Self { intercepts: sum.intercepts.clone(), components: sum.components.iter().map(store_component).collect() }
    }
}

impl StoredSum {
    pub fn restore(self) -> Result<ComponentSum, String> {
        let components = self.components.into_iter().map(restore_component).collect::<Result<_, _>>()?;
        Ok(ComponentSum { intercepts: self.intercepts, components })
    }
}

fn store_component(component: &Component) -> StoredComponent {
    let store_axes = |axes: Vec<Axis>| axes.into_iter().map(store_axis).collect();
    match component.clone() {
        Component::Trees(term) => StoredComponent::Trees((&term).into()),
        Component::Network(term) => StoredComponent::Network((&term).into()),
        Component::Text(TextTerm { variable, grams, inverse_frequencies, weights }) => StoredComponent::Text {
            variable,
            grams: PackedIntegers(grams.keys().to_vec()),
            inverse_frequencies: PackedArray::from_singles(&inverse_frequencies),
            weights: PackedArray::from_singles(&weights),
        },
        Component::Linear(LinearTerm { variable, center, range, slopes, missing_values }) => {
            StoredComponent::Linear { variable, center, range, slopes, missing_values }
        }
        Component::Spline(SplineTerm { variable, knots, values }) => {
            StoredComponent::Spline { variable, knots, values: PackedArray(values) }
        }
        Component::Categorical(CategoricalTerm { variable, values }) => {
            StoredComponent::Categorical { variable, values: PackedArray(values) }
        }
        Component::Tensor(TensorTerm { axes, products, coefficients }) => {
            StoredComponent::Tensor { axes: store_axes(axes), products, coefficients: PackedArray(coefficients) }
        }
        Component::Kernel(KernelTerm { axes, landmarks: Landmarks { coordinates, centers, projections } }) => {
            StoredComponent::Kernel { axes: store_axes(axes), coordinates, centers, weights: pack_rows(&projections) }
        }
        Component::Learned(LearnedTerm { features: LearnedFeatures { inputs, method }, coefficients }) => {
            StoredComponent::Learned { inputs, method: store_method(method), coefficients: PackedArray(coefficients) }
        }
    }
}

fn restore_component(stored: StoredComponent) -> Result<Component, String> {
    let restore_axes = |axes: Vec<StoredAxis>| axes.into_iter().map(restore_axis).collect();
    Ok(match stored {
        StoredComponent::Trees(trees) => Component::Trees(trees.restore()?),
        StoredComponent::Network(network) => Component::Network(network.restore()?),
        StoredComponent::Text { variable, grams, inverse_frequencies, weights } => Component::Text(TextTerm {
            variable,
            grams: KeyIndex::new(grams.0),
            inverse_frequencies: inverse_frequencies.to_singles(),
            weights: weights.to_singles(),
        }),
        StoredComponent::Linear { variable, center, range, slopes, missing_values } => {
            Component::Linear(LinearTerm { variable, center, range, slopes, missing_values })
        }
        StoredComponent::Spline { variable, knots, values } => {
            Component::Spline(SplineTerm { variable, knots, values: values.0 })
        }
        StoredComponent::Categorical { variable, values } => {
            Component::Categorical(CategoricalTerm { variable, values: values.0 })
        }
        StoredComponent::Tensor { axes, products, coefficients } => {
            Component::Tensor(TensorTerm { axes: restore_axes(axes), products, coefficients: coefficients.0 })
        }
        StoredComponent::Kernel { axes, coordinates, centers, weights } => {
            let landmarks = Landmarks { coordinates, centers, projections: unpack_rows(weights) };
            Component::Kernel(KernelTerm { axes: restore_axes(axes), landmarks })
        }
        StoredComponent::Learned { inputs, method, coefficients } => {
            let features = LearnedFeatures { inputs, method: restore_method(method)? };
            Component::Learned(LearnedTerm { features, coefficients: coefficients.0 })
        }
    })
}

fn store_axis(Axis { variable, basis }: Axis) -> StoredAxis {
    match basis {
        Basis::Knots { knots, functions } => {
            StoredAxis::PiecewiseLinear { variable, knots, functions: pack_rows(&functions) }
        }
        Basis::Levels(functions) => StoredAxis::Levels { variable, functions: pack_rows(&functions) },
        Basis::Polynomials { center, radius, degree } => StoredAxis::Chebyshev { variable, center, radius, degree },
    }
}

fn restore_axis(stored: StoredAxis) -> Axis {
    match stored {
        StoredAxis::PiecewiseLinear { variable, knots, functions } => {
            Axis { variable, basis: Basis::Knots { knots, functions: unpack_rows(functions) } }
        }
        StoredAxis::Levels { variable, functions } => Axis { variable, basis: Basis::Levels(unpack_rows(functions)) },
        StoredAxis::Chebyshev { variable, center, radius, degree } => {
            Axis { variable, basis: Basis::Polynomials { center, radius, degree } }
        }
    }
}

fn store_method(method: LearnedMethod) -> StoredMethod {
    match method {
        LearnedMethod::Graph(functions) => {
            let GraphFunctionsData { width, rows, smoothness, values } = functions.data();
            StoredMethod::Graph {
                feature_count: *width,
                rows: PackedArray::from_singles(rows),
                eigenvalues: smoothness.into(),
                values: PackedArray::from_singles(values),
            }
        }
        LearnedMethod::Atoms { atoms, threshold } => StoredMethod::Dictionary { atoms: PackedArray(atoms), threshold },
    }
}

fn restore_method(stored: StoredMethod) -> Result<LearnedMethod, String> {
    match stored {
        StoredMethod::Graph { feature_count, rows, eigenvalues, values } => {
            let data = GraphFunctionsData {
                width: feature_count,
                rows: rows.to_singles(),
                smoothness: eigenvalues.0,
                values: values.to_singles(),
            };
            data.try_into().map(LearnedMethod::Graph).map_err(|cause| format!("`graph` is inconsistent: {cause}"))
        }
        StoredMethod::Dictionary { atoms, threshold } => Ok(LearnedMethod::Atoms { atoms: atoms.0, threshold }),
    }
}
