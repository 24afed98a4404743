//! Seeded simulations of what `fit` promises. The test suite runs them with fewer replicates.

pub mod coefficients;
pub mod dependence;
pub mod populations;
pub mod replicates;
pub mod simulation;

use foldwise::core::pool;
use rayon::prelude::*;

/// The results of `run` for the seeds `0..count`.
pub fn map_seeds<T: Send>(count: u64, run: impl Fn(u64) -> T + Sync) -> Vec<T> {
    pool::install(|| (0..count).into_par_iter().map(&run).collect())
}

pub fn compute_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// The fraction of `items` that satisfy `predicate`.
pub fn compute_rate<T>(items: &[T], predicate: impl Fn(&T) -> bool) -> f64 {
    compute_mean(items.iter().map(|item| f64::from(predicate(item))))
}
