//! Tests of the numerical engine, in one binary so that it links once.

mod kernels;
mod least_squares;
mod linalg;
mod loss;
mod newton;
mod offsets;
mod other_learning;
mod outliers;
mod quantile;
mod rows;
mod stats;
mod structure;
mod support;
mod tuner;
