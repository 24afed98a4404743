//! `exp` and `ln` without branches or calls, so that a loop over them vectorises. Both are within 2 ulp.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

/// `ln 2` in two parts. The first has so few bits that its product with an exponent is exact.
const LN_2: (f64, f64) = (0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10);
/// Adding this rounds a small number to a whole one, which then stands in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[index]);
    }
    sum
}

/// `e^x`, with `x` held between -708 and 709 so that the result is a normal number. NaN stays NaN.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    const TAYLOR: [f64; 13] = {
        let (mut terms, mut power) = ([1.0; 13], 1);
        while power < 13 {
            terms[power] = terms[power - 1] / power as f64;
            power += 1;
        }
        terms
    };
    let x = x.clamp(-708.0, 709.0);
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let exponent = rounded - ROUNDER;
    let rest = exponent.mul_add(-LN_2.1, exponent.mul_add(-LN_2.0, x));
    polynomial(rest, TAYLOR) * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52)
}

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    const ATANH: [f64; 10] = {
        let (mut terms, mut index) = ([0.0; 10], 0);
        while index < 10 {
            terms[index] = 2.0 / (2 * index + 1) as f64;
            index += 1;
        }
        terms
    };
    // Split into a power of two and a factor between sqrt(1/2) and sqrt(2).
    let moved = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = f64::from_bits((moved >> 52) | ROUNDER.to_bits()) - (ROUNDER + 1023.0);
    let factor = f64::from_bits((moved & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    let ratio = (factor - 1.0) / (factor + 1.0);
    exponent.mul_add(LN_2.0, ratio.mul_add(polynomial(ratio * ratio, ATANH), exponent * LN_2.1))
}

/// `base^power` to about four digits, for a positive, normal `base`, held within the range of `f32`.
#[inline(always)]
pub(crate) fn rough_power(base: f32, power: f32) -> f32 {
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    let bits = base.to_bits();
    let rest = f32::from_bits(bits & 0x007f_ffff | 1f32.to_bits()) - 1.0;
    let log_rest = rest * (1.438_548 + rest * (-0.678_091 + rest * (0.323_650 - 0.084_297 * rest)));
    let log = (power * (((bits >> 23) as i32 - 127) as f32 + log_rest)).clamp(-60.0, 60.0);
    let rounded = log + ROUNDER;
    let rest = log - (rounded - ROUNDER);
    let power_of_rest = 1.0 + rest * (0.693_283 + rest * (0.242_211 + 0.055_009 * rest));
    f32::from_bits(power_of_rest.to_bits().wrapping_add(rounded.to_bits() << 23))
}

/// Replaces each value by its [`exp`].
pub fn exp_in_place(values: &mut [f64]) {
    super::dispatch!(|_| values.iter_mut().for_each(|value| *value = exp(*value)))
}
