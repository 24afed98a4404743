//! The traits that all learners and their models share.

use crate::Result;
use crate::rows::Matrix;

/// A learner: a struct of settings that fits an immutable model to all of `data`, whatever its folds.
///
/// `Data` is any [`Rows`](crate::rows::Rows) for a learner that works in passes, and
/// [`Memory`](crate::rows::Memory) or [`Matrix`] for one that needs all rows at once. A learner with other inputs
/// has a struct for them. Every learner also has `fit` as an inherent method, so only generic code needs this trait.
///
/// ```
/// use foldwise_core::rows::{Matrix, Memory};
/// use foldwise_core::supervised::{ElasticNet, LeastSquares};
/// use foldwise_core::{Fit, Predict, Result};
///
/// fn extrapolate<L: for<'a> Fit<Memory<'a>, Model: Predict<Output = f64>>>(learner: L) -> Result<f64> {
///     let rows = Memory::new(Matrix::row_major(&[-1.0, 1.0], 2, 1)).with_targets(&[-2.0, 2.0])?;
///     Ok(learner.fit(&rows)?.predict(Matrix::row_major(&[10.0], 1, 1))?[0])
/// }
///
/// assert!((extrapolate(LeastSquares::default())? - 20.0).abs() < 1e-9);
/// assert!((extrapolate(ElasticNet::default().with_strength(0.5))? - 15.0).abs() < 1e-9);
/// # Ok::<(), foldwise_core::Error>(())
/// ```
pub trait Fit<Data> {
    /// The fitted model.
    type Model;

    /// Fails on invalid settings or data. An iterative fit that does not converge succeeds, and its model's
    /// [`Stop`](crate::Stop) says so.
    fn fit(&self, data: &Data) -> Result<Self::Model>;
}

/// A fitted model that predicts from features.
pub trait Predict {
    /// `f64` for means and probabilities, and `u32` for cluster indices.
    type Output;

    /// The row-major predictions for `x`, equally many per row. Fails if `x` has the wrong number of features, or
    /// values that the model cannot take.
    fn predict(&self, x: Matrix<'_>) -> Result<Vec<Self::Output>>;
}

/// Implements [`Fit`] by the learner's inherent `fit`.
macro_rules! implement_fit {
    ($learner:ty, impl Rows => $model:ty) => {
        impl<R: $crate::rows::Rows> $crate::Fit<R> for $learner {
            type Model = $model;

            fn fit(&self, data: &R) -> $crate::Result<$model> {
                <$learner>::fit(self, data)
            }
        }
    };
    ($learner:ty, $data:ident => $model:ty) => {
        impl $crate::Fit<$data<'_>> for $learner {
            type Model = $model;

            fn fit(&self, data: &$data<'_>) -> $crate::Result<$model> {
                <$learner>::fit(self, data)
            }
        }
    };
}
pub(crate) use implement_fit;

/// Implements [`Predict`] by the inherent `predict` of the model, or of its `field`.
macro_rules! implement_predict {
    ($model:ident $(.$field:ident)? => $output:ty) => {
        impl $crate::Predict for $model {
            type Output = $output;

            fn predict(&self, x: $crate::rows::Matrix<'_>) -> $crate::Result<Vec<$output>> {
                self$(.$field)?.predict(x)
            }
        }
    };
}
pub(crate) use implement_predict;

/// Defines chainable setters, since other crates cannot build a `#[non_exhaustive]` struct with a literal.
macro_rules! define_setters {
    ($settings:ty { $($setter:ident($field:ident: $type:ty)),+ $(,)? }) => {
        impl $settings {
            $(
                #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
                #[must_use]
                pub fn $setter(mut self, $field: $type) -> Self {
                    self.$field = $field;
                    self
                }
            )+
        }
    };
}
pub(crate) use define_setters;
