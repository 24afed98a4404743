//! Exact Shapley values of a product of functions of different variables.
//!
//! With `f_j` a row's factors and `m_j` their means, factor `i` gets
//! `(f_i - m_i) * integral from 0 to 1 of product over j != i of (m_j + (f_j - m_j) t) dt`.
//! The integrand is a polynomial, so quadrature is exact.

use foldwise_core::stats::{QuadraturePoint, compute_gauss_legendre_rule};

use super::Contributions;

/// A function of one variable.
pub struct ProductFactor<'a> {
    pub variable: usize,
    /// Its value in each row.
    pub values: &'a [f64],
    /// Its mean over the reference rows.
    pub mean: f64,
}

/// Scratch space for products of up to some number of factors.
pub struct ProductExplainer {
    rule: Vec<QuadraturePoint>,
    row_count: usize,
    /// For each factor, the product of those before it.
    prefixes: Vec<f64>,
    running_products: Vec<f64>,
}

impl ProductExplainer {
    pub fn new(max_factor_count: usize, row_count: usize) -> Self {
        Self {
            rule: compute_gauss_legendre_rule(max_factor_count.div_ceil(2)),
            row_count,
            prefixes: vec![0.0; max_factor_count * row_count],
            running_products: vec![0.0; row_count],
        }
    }

    /// Adds the contributions of `coefficient` times the product of `factors`.
    pub fn add_product(&mut self, coefficient: f64, factors: &[ProductFactor<'_>], contributions: &mut Contributions) {
        contributions.base_value += coefficient * factors.iter().map(|factor| factor.mean).product::<f64>();
        for &QuadraturePoint { position, weight } in &self.rule {
            self.running_products.fill(coefficient * weight);
            for (factor, prefixes) in factors.iter().zip(self.prefixes.chunks_exact_mut(self.row_count)) {
                for ((product, prefix), value) in self.running_products.iter_mut().zip(prefixes).zip(factor.values) {
                    *prefix = *product;
                    *product *= factor.mean + (value - factor.mean) * position;
                }
            }
            self.running_products.fill(1.0);
            for (factor, prefixes) in factors.iter().zip(self.prefixes.chunks_exact(self.row_count)).rev() {
                let rows = contributions.by_variable[factor.variable].iter_mut().zip(&mut self.running_products);
                for (((contribution, suffix), prefix), value) in rows.zip(prefixes).zip(factor.values) {
                    *contribution += (value - factor.mean) * prefix * *suffix;
                    *suffix *= factor.mean + (value - factor.mean) * position;
                }
            }
        }
    }
}
