//! The periodic embedding of one numeric feature: `output[j] = sum over k of weight[k][j] * cos(2 pi (frequency[k] *
//! input + phase[k]))`.

use std::f32::consts::TAU;

use bytemuck::{Pod, Zeroable};
use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::ActivationTile;
use super::vector::{Vector, as_vectors, as_vectors_mut};
use crate::kernels::dispatch;

/// The number of outputs that a feature's cosines are mixed down to.
pub const PERIODIC_OUTPUT_COUNT: usize = 3;

// Least-squares fits of cos(2 pi x) and sin(2 pi x) / x in x^2, at Chebyshev nodes of [-0.5, 0.5]. The error is < 1e-6.
const COSINE: [f32; 6] = [0.999_999_2, -19.738_981, 64.928_66, -85.2716, 58.790_38, -21.070_906];
#[allow(clippy::approx_constant, reason = "the fitted coefficient differs from 2 pi")]
const SINE: [f32; 6] = [6.283_182_6, -41.341_42, 81.596_14, -76.579_67, 41.203_682, -12.268_762];

/// One term of a periodic embedding: `weights * cos(2 pi (frequency * input + phase))`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[repr(C)]
pub struct CosineTerm {
    /// In turns per unit of the input.
    pub frequency: f32,
    /// In turns.
    pub phase: f32,
    /// The cosine's coefficient in each output.
    pub weights: [f32; PERIODIC_OUTPUT_COUNT],
}

// SAFETY: the struct is `repr(C)` and holds only `f32`, so it has no padding and every bit pattern is valid.
#[allow(unsafe_code, reason = "the parameter vector is viewed as terms in place")]
unsafe impl Pod for CosineTerm {}
// SAFETY: as for `Pod`.
#[allow(unsafe_code, reason = "`Pod` requires it")]
unsafe impl Zeroable for CosineTerm {}

impl CosineTerm {
    /// The angle in turns, reduced to `[-0.5, 0.5]`.
    #[inline(always)]
    fn compute_angle<S: Simd>(&self, input: Vector<S>) -> Vector<S> {
        input.mul_add(input.broadcast(self.frequency), input.broadcast(self.phase)).subtract_nearest_integer()
    }
}

/// Writes the embedding of `inputs` to the consecutive units `outputs` of a tile.
pub(crate) fn embed_periodic(cosines: &[CosineTerm], inputs: &[f32], outputs: &mut [f32]) {
    let outputs = &mut outputs.as_chunks_mut::<{ ActivationTile::STRIDE }>().0[..PERIODIC_OUTPUT_COUNT];
    dispatch!(|simd| for (index, &input) in as_vectors(simd, inputs).iter().enumerate() {
        let mut sums = [Vector::splat(simd, 0.0); PERIODIC_OUTPUT_COUNT];
        for cosine in cosines {
            let angle = cosine.compute_angle(Vector::new(simd, input));
            let value = (angle * angle).evaluate_polynomial(COSINE);
            for (sum, &weight) in sums.iter_mut().zip(&cosine.weights) {
                *sum = value.mul_add(value.broadcast(weight), *sum);
            }
        }
        for (output, sum) in outputs.iter_mut().zip(sums) {
            as_vectors_mut(simd, output)[index] = sum.lanes;
        }
    })
}

/// Adds the parameters' gradients, given the gradients `deltas` by the output units. Recomputing the cosines is
/// faster than caching them.
pub(crate) fn add_periodic_gradient(
    cosines: &[CosineTerm],
    inputs: &[f32],
    deltas: &[f32],
    gradients: &mut [CosineTerm],
) {
    let deltas = &deltas.as_chunks::<{ ActivationTile::STRIDE }>().0[..PERIODIC_OUTPUT_COUNT];
    let inputs = &inputs[..inputs.len().min(ActivationTile::MAX_ROW_COUNT)];
    dispatch!(|simd| for (cosine, gradient) in cosines.iter().zip(gradients) {
        let zero = Vector::splat(simd, 0.0);
        let mut weight_sums = [zero; PERIODIC_OUTPUT_COUNT];
        let mut frequency_sum = zero;
        let mut phase_sum = zero;
        for (index, &input) in as_vectors(simd, inputs).iter().enumerate() {
            let input = Vector::new(simd, input);
            let angle = cosine.compute_angle(input);
            let value = (angle * angle).evaluate_polynomial(COSINE);
            let mut value_delta = zero;
            for output in 0..PERIODIC_OUTPUT_COUNT {
                let delta = Vector::new(simd, as_vectors(simd, &deltas[output])[index]);
                weight_sums[output] = delta.mul_add(value, weight_sums[output]);
                value_delta = delta.mul_add(delta.broadcast(cosine.weights[output]), value_delta);
            }
            let angle_delta = (angle * angle).evaluate_polynomial(SINE) * (angle * value_delta);
            frequency_sum = angle_delta.mul_add(input, frequency_sum);
            phase_sum = phase_sum + angle_delta;
        }
        gradient.frequency -= TAU * frequency_sum.sum();
        gradient.phase -= TAU * phase_sum.sum();
        for (weight_gradient, sum) in gradient.weights.iter_mut().zip(weight_sums) {
            *weight_gradient += sum.sum();
        }
    })
}
