//! Components of several variables.

use std::cell::RefCell;

use faer::{MatMut, MatRef};
use foldwise_core::kernels::{dot, exp_in_place};
use foldwise_core::linalg::matmul;
use serde::{Deserialize, Serialize};

use crate::data::Frame;
use crate::features::{Axis, BasisColumns, Factor, Landmarks, LearnedFeatures};
use crate::invariant::{Validation, check_each, check_length, check_that};

pub fn evaluate_axes(axes: &[Axis], frame: &Frame<'_>) -> BasisColumns {
    BasisColumns::new(axes, axes.iter().map(|axis| axis.basis.function_count()), frame)
}

/// The values of the basis functions of some axes in one row.
struct RowBases<'a> {
    values: &'a [f64],
    /// The distance in `values` between the first functions of two axes.
    stride: usize,
}

impl RowBases<'_> {
    #[inline]
    fn get_value(&self, Factor(axis, function): Factor) -> f64 {
        self.values[axis * self.stride + function]
    }
}

/// Evaluates `axes` in the only row of `frame`. Allocating for each term would cost more than evaluating it.
fn with_row_bases(axes: &[Axis], frame: &Frame<'_>, read: impl FnOnce(&RowBases<'_>)) {
    thread_local! {
        static VALUES: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
    }
    VALUES.with_borrow_mut(|values| {
        let stride = axes.iter().map(|axis| axis.basis.function_count()).max().unwrap_or(0);
        values.resize(values.len().max(axes.len() * stride), 0.0);
        for (index, Axis { variable, basis }) in axes.iter().enumerate() {
            basis.evaluate_value(frame.values[*variable][0], &mut values[index * stride..][..basis.function_count()]);
        }
        read(&RowBases { values, stride });
    });
}

fn add_matrix(values: MatRef<'_, f64>, raw_predictions: &mut [f64]) {
    let mut sums = MatMut::from_row_major_slice_mut(raw_predictions, values.nrows(), values.ncols());
    sums += values;
}

/// Adds `features` times the output-major `coefficients`.
fn add_product(features: MatRef<'_, f64>, coefficients: &[f64], output_count: usize, raw_predictions: &mut [f64]) {
    let coefficients = MatRef::from_column_major_slice(coefficients, features.ncols(), output_count);
    add_matrix(matmul(features, coefficients).as_ref(), raw_predictions);
}

/// A linear combination of products of basis functions. It is 0 where any of its variables is missing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TensorTerm {
    /// One basis per variable.
    pub axes: Vec<Axis>,
    /// The factors of each product.
    pub products: Vec<Vec<Factor>>,
    /// Each product's coefficient, for each output in turn.
    pub coefficients: Vec<f64>,
}

impl TensorTerm {
    pub(super) fn add_to(&self, frame: &Frame<'_>, output_count: usize, raw_predictions: &mut [f64]) {
        if frame.row_count == 1 {
            return with_row_bases(&self.axes, frame, |bases| self.add_to_row(bases, raw_predictions));
        }
        let bases = evaluate_axes(&self.axes, frame);
        let mut columns = Vec::with_capacity(self.products.len() * frame.row_count);
        for factors in &self.products {
            bases.append_product(factors, &mut columns);
        }
        let features = MatRef::from_column_major_slice(&columns, frame.row_count, self.products.len());
        add_product(features, &self.coefficients, output_count, raw_predictions);
    }

    /// For one row, preparing a matrix product costs more than computing it.
    fn add_to_row(&self, bases: &RowBases<'_>, raw_predictions: &mut [f64]) {
        let iter_products = || {
            self.products.iter().map(|factors| factors.iter().map(|&factor| bases.get_value(factor)).product::<f64>())
        };
        if let [raw_prediction] = raw_predictions {
            *raw_prediction += iter_products()
                .zip(&self.coefficients)
                .map(|(product, coefficient)| product * coefficient)
                .sum::<f64>();
            return;
        }
        for (index, product) in iter_products().enumerate() {
            let coefficients = self.coefficients[index..].iter().step_by(self.products.len());
            for (raw_prediction, coefficient) in raw_predictions.iter_mut().zip(coefficients) {
                *raw_prediction += product * coefficient;
            }
        }
    }

    pub(super) fn validate(&self, variable_count: usize, output_count: usize) -> Validation {
        check_each("axes", &self.axes, |axis| axis.validate(variable_count))?;
        check_each("products", &self.products, |factors| {
            check_that(!factors.is_empty(), "factors", "must not be empty")?;
            factors.iter().try_for_each(|factor| factor.validate(&self.axes))
        })?;
        check_length("coefficients", self.coefficients.len(), self.products.len() * output_count)
    }
}

/// A weighted sum of RBF kernels around some centers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KernelTerm {
    /// The bases that map variables to the kernel's coordinates.
    pub axes: Vec<Axis>,
    /// The centers, with one projection per output.
    pub landmarks: Landmarks,
}

impl KernelTerm {
    pub(super) fn add_to(&self, frame: &Frame<'_>, _: usize, raw_predictions: &mut [f64]) {
        if frame.row_count == 1 {
            return with_row_bases(&self.axes, frame, |bases| self.add_to_row(bases, raw_predictions));
        }
        let bases = evaluate_axes(&self.axes, frame);
        let values = self.landmarks.compute_features(frame.row_count, |factor| bases.get_column(factor));
        add_matrix(values.as_ref(), raw_predictions);
    }

    /// For one row, preparing the matrix products costs more than computing them.
    fn add_to_row(&self, bases: &RowBases<'_>, raw_predictions: &mut [f64]) {
        let Landmarks { coordinates, centers, projections } = &self.landmarks;
        let point: Vec<f64> = coordinates.iter().map(|&(factor, scale)| bases.get_value(factor) * scale).collect();
        let compute_exponent =
            |center: &Vec<f64>| -point.iter().zip(center).map(|(a, b)| (a - b) * (a - b)).sum::<f64>();
        let mut kernel: Vec<f64> = centers.iter().map(compute_exponent).collect();
        exp_in_place(&mut kernel);
        for (raw_prediction, weights) in raw_predictions.iter_mut().zip(projections) {
            *raw_prediction += dot(&kernel, weights);
        }
    }

    pub(super) fn validate(&self, variable_count: usize, output_count: usize) -> Validation {
        check_each("axes", &self.axes, |axis| axis.validate(variable_count))?;
        check_each("coordinates", &self.landmarks.coordinates, |(factor, _)| factor.validate(&self.axes))?;
        check_length("weights", self.landmarks.projections.len(), output_count)?;
        self.landmarks.validate()
    }
}

/// A linear function of features learned from unlabelled rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LearnedTerm {
    /// The representation.
    pub features: LearnedFeatures,
    /// Each feature's coefficient, for each output in turn.
    pub coefficients: Vec<f64>,
}

impl LearnedTerm {
    pub(super) fn add_to(&self, frame: &Frame<'_>, output_count: usize, raw_predictions: &mut [f64]) {
        let values = self.features.compute_features(frame);
        let features = MatRef::from_row_major_slice(&values, frame.row_count, self.features.feature_count());
        add_product(features, &self.coefficients, output_count, raw_predictions);
    }

    pub(super) fn validate(&self, variable_count: usize, output_count: usize) -> Validation {
        self.features.validate(variable_count)?;
        check_length("coefficients", self.coefficients.len(), self.features.feature_count() * output_count)
    }
}
