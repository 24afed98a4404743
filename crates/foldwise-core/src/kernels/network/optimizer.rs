//! Optimizer steps, each fused into one pass over the parameters.

use super::vector::{Vector, as_vectors, as_vectors_mut};
use crate::kernels::{dispatch, dot_with};

/// The parameters and moments of an inactive unit decay geometrically. Flushing them at this magnitude keeps them and
/// their squares from becoming subnormal, which slows x86 processors a hundredfold.
const FLUSH_LIMIT: f32 = 1e-18;

/// Parallel slices whose common length is a multiple of the lane count.
pub(crate) struct ParameterChunk<'a> {
    pub parameters: &'a mut [f32],
    /// Adam's first moments, or SGD's velocities.
    pub first_moments: &'a mut [f32],
    pub second_moments: &'a mut [f32],
}

pub(crate) struct AdamStep {
    /// The learning rate times the bias correction.
    pub step_size: f32,
    /// `1 - beta_1`, which keeps its digits in `f32`.
    pub first_moment_rate: f32,
    /// `1 - beta_2`.
    pub second_moment_rate: f32,
    pub epsilon: f32,
    /// Adds `l2_factor * parameter` to the gradient.
    pub l2_factor: f32,
    /// Multiplies the parameter: decoupled weight decay.
    pub decay_factor: f32,
}

impl AdamStep {
    pub fn apply(&self, chunk: &mut ParameterChunk<'_>, gradients: &[f32]) {
        let Self { step_size, first_moment_rate, second_moment_rate, epsilon, l2_factor, decay_factor } = *self;
        let beta_1 = 1.0 - first_moment_rate;
        let beta_2 = 1.0 - second_moment_rate;
        dispatch!(|simd| {
            let parameters = as_vectors_mut(simd, chunk.parameters).iter_mut().zip(as_vectors(simd, gradients));
            let moments = as_vectors_mut(simd, chunk.first_moments).iter_mut();
            let moments = moments.zip(as_vectors_mut(simd, chunk.second_moments));
            for ((parameter, &gradient), (first_moment, second_moment)) in parameters.zip(moments) {
                let value = Vector::new(simd, *parameter);
                let gradient = value.mul_add(value.broadcast(l2_factor), Vector::new(simd, gradient));
                let first =
                    Vector::new(simd, *first_moment).mul_add(value.broadcast(beta_1), gradient * first_moment_rate);
                let square =
                    (gradient * second_moment_rate).mul_add(gradient, value.broadcast(FLUSH_LIMIT * FLUSH_LIMIT));
                let second = Vector::new(simd, *second_moment).mul_add(value.broadcast(beta_2), square);
                let update = first * -step_size / (second.sqrt() + epsilon);
                *parameter = value.mul_add(value.broadcast(decay_factor), update).flush_to_zero(FLUSH_LIMIT).lanes;
                *first_moment = first.flush_to_zero(FLUSH_LIMIT).lanes;
                *second_moment = second.lanes;
            }
        })
    }
}

pub(crate) struct SgdStep {
    pub learning_rate: f32,
    pub momentum: f32,
    pub nesterov: bool,
    /// As in [`AdamStep`].
    pub l2_factor: f32,
    pub decay_factor: f32,
}

impl SgdStep {
    pub fn apply(&self, chunk: &mut ParameterChunk<'_>, gradients: &[f32]) {
        let Self { learning_rate, momentum, nesterov, l2_factor, decay_factor } = *self;
        dispatch!(|simd| {
            let parameters = as_vectors_mut(simd, chunk.parameters).iter_mut().zip(as_vectors(simd, gradients));
            for ((parameter, &gradient), stored_velocity) in parameters.zip(as_vectors_mut(simd, chunk.first_moments)) {
                let value = Vector::new(simd, *parameter);
                let descent = value.mul_add(value.broadcast(l2_factor), Vector::new(simd, gradient)) * -learning_rate;
                let velocity = Vector::new(simd, *stored_velocity).mul_add(value.broadcast(momentum), descent);
                let update = if nesterov { velocity.mul_add(value.broadcast(momentum), descent) } else { velocity };
                *parameter = value.mul_add(value.broadcast(decay_factor), update).flush_to_zero(FLUSH_LIMIT).lanes;
                *stored_velocity = velocity.flush_to_zero(FLUSH_LIMIT).lanes;
            }
        })
    }
}

/// Moves each of `averages` the fraction `rate` of the way to its parameter.
pub(crate) fn update_average(averages: &mut [f32], parameters: &[f32], rate: f32) {
    if rate >= 1.0 {
        return averages.copy_from_slice(parameters);
    }
    dispatch!(|simd| for (stored, &parameter) in
        as_vectors_mut(simd, averages).iter_mut().zip(as_vectors(simd, parameters))
    {
        let average = Vector::new(simd, *stored);
        let change = Vector::new(simd, parameter) - average;
        *stored = change.mul_add(average.broadcast(rate), average).flush_to_zero(FLUSH_LIMIT).lanes;
    })
}

pub(crate) fn compute_squared_norm(values: &[f32]) -> f32 {
    dispatch!(|simd| dot_with(simd, values, values))
}
