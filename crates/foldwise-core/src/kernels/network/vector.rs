//! A SIMD vector of `f32` with arithmetic operators, so that a kernel reads as its formula.

use std::f32::consts::LOG2_E;
use std::ops::{Add, Div, Mul, Sub};

use pulp::Simd;

/// Adding this to a number below 2^22 in magnitude rounds it to an integer, which is then in the low mantissa bits.
const ROUNDING_BIAS: f32 = 1.5 * (1 << 23) as f32;

#[derive(Clone, Copy)]
pub(super) struct Vector<S: Simd> {
    simd: S,
    pub lanes: S::f32s,
}

macro_rules! implement_operator {
    ($($operator:ident $method:ident $instruction:ident),+) => {$(
        impl<S: Simd> $operator for Vector<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::new(self.simd, self.simd.$instruction(self.lanes, other.lanes))
            }
        }

        impl<S: Simd> $operator<f32> for Vector<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self::splat(self.simd, other))
            }
        }
    )+};
}
implement_operator!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);

impl<S: Simd> Vector<S> {
    #[inline(always)]
    pub fn new(simd: S, lanes: S::f32s) -> Self {
        Self { simd, lanes }
    }

    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self::new(simd, simd.splat_f32s(value))
    }

    /// A vector with `value` in every lane, for the same instruction set as `self`.
    #[inline(always)]
    pub fn broadcast(self, value: f32) -> Self {
        Self::splat(self.simd, value)
    }

    /// `self * factor + term`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self::new(self.simd, self.simd.mul_add_e_f32s(self.lanes, factor.lanes, term.lanes))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self::new(self.simd, self.simd.sqrt_f32s(self.lanes))
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.simd.reduce_sum_f32s(self.lanes)
    }

    /// `if_true` in the lanes where `self <= limit`, and `if_false` in the others, which include NaN.
    #[inline(always)]
    pub fn select_at_most(self, limit: f32, if_true: Self, if_false: Self) -> Self {
        let mask = self.simd.less_than_or_equal_f32s(self.lanes, self.broadcast(limit).lanes);
        Self::new(self.simd, self.simd.select_f32s(mask, if_true.lanes, if_false.lanes))
    }

    /// Replaces the lanes of magnitude at most `limit` with 0.
    #[inline(always)]
    pub fn flush_to_zero(self, limit: f32) -> Self {
        Self::new(self.simd, self.simd.abs_f32s(self.lanes)).select_at_most(limit, self.broadcast(0.0), self)
    }

    /// Clamps to `[-limit, limit]`. NaN propagates, since x86 returns the second operand if either is NaN.
    #[inline(always)]
    pub fn clamp_magnitude(self, limit: f32) -> Self {
        let lanes = self.simd.max_f32s(self.broadcast(-limit).lanes, self.lanes);
        Self::new(self.simd, self.simd.min_f32s(self.broadcast(limit).lanes, lanes))
    }

    /// The signed distance from the nearest integer.
    #[inline(always)]
    pub fn subtract_nearest_integer(self) -> Self {
        self - (self + ROUNDING_BIAS - ROUNDING_BIAS)
    }

    /// Horner's rule, with `coefficients` in ascending order of degree.
    #[inline(always)]
    pub fn evaluate_polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        let mut sum = self.broadcast(coefficients[N - 1]);
        for degree in (0..N - 1).rev() {
            sum = sum.mul_add(self, self.broadcast(coefficients[degree]));
        }
        sum
    }

    /// `1 / (1 + exp(-self))`, to an absolute error of about 1e-7. It saturates at `2^-40`, so that no subnormal
    /// number enters a later product.
    #[inline(always)]
    pub fn sigmoid(self) -> Self {
        // A least-squares fit of 2^x at Chebyshev nodes of [-0.5, 0.5].
        #[allow(clippy::approx_constant, reason = "the fitted coefficient differs from ln 2")]
        const EXP2: [f32; 6] = [1.0, 0.693_146_9, 0.240_222_38, 0.055_508_93, 0.009_671_703, 0.001_321_867_5];
        let simd = self.simd;
        let exponent = (self * -LOG2_E).clamp_magnitude(40.0);
        let rounded = exponent + (ROUNDING_BIAS + 127.0);
        let fraction = exponent - (rounded - (ROUNDING_BIAS + 127.0));
        let power_bits = simd.wrapping_dyn_shl_u32s(simd.transmute_u32s_f32s(rounded.lanes), simd.splat_u32s(23));
        let power = Self::new(simd, simd.transmute_f32s_u32s(power_bits));
        let one = self.broadcast(1.0);
        one / fraction.evaluate_polynomial(EXP2).mul_add(power, one)
    }
}

/// The SIMD vectors of `values`, whose length is a multiple of the lane count.
#[inline(always)]
pub(super) fn as_vectors<S: Simd>(_: S, values: &[f32]) -> &[S::f32s] {
    S::as_simd_f32s(values).0
}

/// As [`as_vectors`], mutably.
#[inline(always)]
pub(super) fn as_vectors_mut<S: Simd>(_: S, values: &mut [f32]) -> &mut [S::f32s] {
    S::as_mut_simd_f32s(values).0
}
