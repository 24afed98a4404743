//! Tests of the multilayer perceptron.

mod contributions;
mod gradients;
mod inputs;
mod reference;
mod support;
mod training;
