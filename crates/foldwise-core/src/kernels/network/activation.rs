//! Activation functions. Each replaces a tile's values in place and, in training, also writes their derivatives.

use super::ActivationTile;
use super::vector::{Vector, as_vectors_mut};
use crate::kernels::dispatch;

macro_rules! define_activation {
    ($name:ident, |$input:ident| $value_and_derivative:expr) => {
        pub(crate) fn $name(tile: &mut ActivationTile, derivatives: Option<&mut ActivationTile>, lane_count: usize) {
            let units = tile.values_mut().as_chunks_mut::<{ ActivationTile::STRIDE }>().0;
            dispatch!(|simd| match derivatives {
                Some(derivatives) => {
                    for (index, unit) in units.iter_mut().enumerate() {
                        let derivatives = as_vectors_mut(simd, derivatives.unit_mut(index, lane_count));
                        for (value, derivative) in as_vectors_mut(simd, unit).iter_mut().zip(derivatives) {
                            let $input = Vector::new(simd, *value);
                            let result = $value_and_derivative;
                            *value = result.0.lanes;
                            *derivative = result.1.lanes;
                        }
                    }
                }
                None => {
                    for unit in units {
                        for value in as_vectors_mut(simd, &mut unit[..lane_count]) {
                            let $input = Vector::new(simd, *value);
                            *value = $value_and_derivative.0.lanes;
                        }
                    }
                }
            })
        }
    };
}

define_activation!(apply_identity, |input| (input, input.broadcast(1.0)));

define_activation!(apply_relu, |input| {
    let zero = input.broadcast(0.0);
    (input.select_at_most(0.0, zero, input), input.select_at_most(0.0, zero, input.broadcast(1.0)))
});

define_activation!(apply_logistic, |input| {
    let value = input.sigmoid();
    (value, value - value * value)
});

define_activation!(apply_tanh, |input| {
    let value = (input * 2.0).sigmoid() * 2.0 - 1.0;
    (value, input.broadcast(1.0) - value * value)
});

define_activation!(apply_silu, |input| {
    let sigmoid = input.sigmoid();
    let value = input * sigmoid;
    (value, value.mul_add(input.broadcast(1.0) - sigmoid, sigmoid))
});
