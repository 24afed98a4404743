//! The `f32` kernels of the multilayer perceptron.
//!
//! Activations are stored unit by unit, with the rows of a batch across the SIMD lanes. A parameter is then always a
//! broadcast scalar, so a layer of any width fills the lanes and the backward pass needs no transposed weights.

mod activation;
mod matmul;
mod optimizer;
mod periodic;
mod tile;
mod vector;

pub(crate) use activation::{apply_identity, apply_logistic, apply_relu, apply_silu, apply_tanh};
pub(crate) use matmul::{LeftOperand, RightOperand, StoreMode, matmul};
pub(crate) use optimizer::{AdamStep, ParameterChunk, SgdStep, compute_squared_norm, update_average};
pub use periodic::{CosineTerm, PERIODIC_OUTPUT_COUNT};
pub(crate) use periodic::{add_periodic_gradient, embed_periodic};
pub(crate) use tile::{ActivationTile, AlignedBuffer, LINE_LENGTH, allocate_zeros, compute_stride};
