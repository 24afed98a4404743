//! One spelling for vector arithmetic on `f32` and `f64`, and the choice of instruction set.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};
use std::sync::LazyLock;

use bytemuck::Pod;
use pulp::{Arch, Simd};

/// The widest instructions that this processor has. `FOLDWISE_SIMD=avx2` holds back AVX-512.
pub(crate) fn instructions() -> Arch {
    static CHOSEN: LazyLock<Arch> = LazyLock::new(|| {
        #[cfg(target_arch = "x86_64")]
        if std::env::var_os("FOLDWISE_SIMD").is_some_and(|name| name == "avx2") {
            return pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3);
        }
        Arch::new()
    });
    *CHOSEN
}

/// Makes a closure `FnOnce` only. Any other is called through a shim, which is compiled without the wide instructions.
#[inline(always)]
pub(crate) fn once<R>(body: impl FnOnce() -> R) -> impl FnOnce() -> R {
    body
}

/// Compiles `body` once per instruction set and runs the widest. Everything that the body calls must be
/// `#[inline(always)]`; plain loops over slices in it are then vectorised too.
macro_rules! dispatch {
    (|$simd:pat_param| $body:expr) => {
        match $crate::kernels::instructions() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(token) => $crate::kernels::dispatch!(token, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(token) => $crate::kernels::dispatch!(token, $simd, $body),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon(token) => $crate::kernels::dispatch!(token, $simd, $body),
            _ => $crate::kernels::dispatch!(pulp::Scalar, $simd, $body),
        }
    };
    ($token:expr, $simd:pat_param, $body:expr) => {
        pulp::Simd::vectorize(
            $token,
            $crate::kernels::once(
                #[inline(always)]
                || {
                    let $simd = $token;
                    $body
                },
            ),
        )
    };
}
pub(crate) use dispatch;

/// `f32` or `f64`, with the vector operations that kernels need.
#[allow(missing_docs, reason = "each operation is the lane-wise one of its name")]
pub trait Real:
    Pod
    + Debug
    + Default
    + PartialOrd
    + Send
    + Sync
    + Into<f64>
    + AddAssign
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// One register of these numbers.
    type Vector<S: Simd>: Pod;

    /// The nearest number of this type.
    fn rounded(value: f64) -> Self;
    /// The whole vectors in `values`, and the numbers left over.
    fn vectors<S: Simd>(values: &[Self]) -> (&[Self::Vector<S>], &[Self]);
    fn vectors_mut<S: Simd>(values: &mut [Self]) -> (&mut [Self::Vector<S>], &mut [Self]);
    /// A vector from fewer numbers than it has lanes, filled with zeros.
    fn partial<S: Simd>(simd: S, values: &[Self]) -> Self::Vector<S>;
    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn plus<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn minus<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn times<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn least<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn most<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// The first choice where `a < b`, and the second elsewhere.
    fn if_less<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        choices: [Self::Vector<S>; 2],
    ) -> Self::Vector<S>;
    /// `a * b + c`.
    fn fused<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
    /// The sum of the lanes.
    fn total<S: Simd>(simd: S, a: Self::Vector<S>) -> Self;

    /// How many numbers a vector holds.
    #[inline(always)]
    fn lanes<S: Simd>() -> usize {
        size_of::<Self::Vector<S>>() / size_of::<Self>()
    }
}

macro_rules! real {
    ($real:ty, $vector:ident, $split:ident, $split_mut:ident, $partial:ident, $splat:ident, $fused:ident, $sum:ident,
     $less:ident, $select:ident, $($operation:ident: $name:ident),+) => {
        impl Real for $real {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn rounded(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn vectors<S: Simd>(values: &[Self]) -> (&[S::$vector], &[Self]) {
                S::$split(values)
            }
            #[inline(always)]
            fn vectors_mut<S: Simd>(values: &mut [Self]) -> (&mut [S::$vector], &mut [Self]) {
                S::$split_mut(values)
            }
            #[inline(always)]
            fn partial<S: Simd>(simd: S, values: &[Self]) -> S::$vector {
                simd.$partial(values)
            }
            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }
            $(
                #[inline(always)]
                fn $operation<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                    simd.$name(a, b)
                }
            )+
            #[inline(always)]
            fn if_less<S: Simd>(simd: S, a: S::$vector, b: S::$vector, choices: [S::$vector; 2]) -> S::$vector {
                simd.$select(simd.$less(a, b), choices[0], choices[1])
            }
            #[inline(always)]
            fn fused<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$fused(a, b, c)
            }
            #[inline(always)]
            fn total<S: Simd>(simd: S, a: S::$vector) -> Self {
                simd.$sum(a)
            }
        }
    };
}

real!(
    f32, f32s, as_simd_f32s, as_mut_simd_f32s, partial_load_f32s, splat_f32s, mul_add_e_f32s, reduce_sum_f32s,
    less_than_f32s, select_f32s,
    plus: add_f32s, minus: sub_f32s, times: mul_f32s, least: min_f32s, most: max_f32s
);
real!(
    f64, f64s, as_simd_f64s, as_mut_simd_f64s, partial_load_f64s, splat_f64s, mul_add_e_f64s, reduce_sum_f64s,
    less_than_f64s, select_f64s,
    plus: add_f64s, minus: sub_f64s, times: mul_f64s, least: min_f64s, most: max_f64s
);
