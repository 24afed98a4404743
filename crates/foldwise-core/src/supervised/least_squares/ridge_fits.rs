//! Ridge regression at several strengths on rows in memory, by whichever route suits their shape.

use std::sync::Arc;

use rayon::prelude::*;

use super::row_space::{DualFit, Kernel};
use super::{LeastSquares, RidgePath, RowSpace, check_ridge};
use crate::rows::Split;
use crate::rows::{Memory, Rows};
use crate::supervised::Linear;
use crate::{Result, pool};

/// Up to this many ridges, factoring wide rows' inner products for each is cheaper than one eigendecomposition.
const MOST_FACTORED: usize = 12;

/// The fits of [`LeastSquares`] at each of some ridges, and their exact leave-one-out errors.
pub struct RidgeFits(Route);

enum Route {
    /// On the rows themselves or, where they are wide, on their rotation.
    Path(Box<RidgePath>, Option<Arc<RowSpace>>),
    Dual(Box<Kernel>, Vec<DualFit>),
}

fn fitted_rows<'a>(space: &'a Option<Arc<RowSpace>>, rows: &Memory<'a>) -> Memory<'a> {
    space.as_deref().map_or(*rows, RowSpace::rows)
}

impl RidgeFits {
    /// Reads the rows as `settings` would, whose own ridge is not used.
    pub fn of(settings: &LeastSquares, rows: &Memory<'_>, ridges: &[f64]) -> Result<Self> {
        ridges.iter().copied().try_for_each(check_ridge)?;
        rows.shape().validate_offsets(rows.shape().target_count)?;
        let mut space = None;
        if RowSpace::repays(rows.shape()) {
            let kernel = Kernel::of(rows, settings.intercept)?;
            if ridges.len() <= MOST_FACTORED && ridges.iter().all(|&ridge| kernel.keeps_digits(ridge)) {
                let fit = |&ridge: &f64| pool::checkpoint().map(|()| kernel.ridge(ridge, settings.intercept, true));
                let fits = pool::install(|| ridges.par_iter().map(fit).collect::<Result<_>>())?;
                return Ok(Self(Route::Dual(kernel.into(), fits)));
            }
            space = Some(Arc::new(RowSpace::new(kernel)?));
        }
        Ok(Self(Route::Path(RidgePath::of(settings, &fitted_rows(&space, rows), ridges)?.into(), space)))
    }

    /// For each split, the fits on its training folds and each one's R² on its held-out folds.
    pub fn of_splits(
        settings: &LeastSquares,
        rows: &Memory<'_>,
        splits: &[Split],
        ridges: &[f64],
    ) -> Result<Vec<(Self, Vec<f64>)>> {
        let is_wide = RowSpace::repays(rows.shape());
        let space = is_wide.then(|| RowSpace::of(rows, settings.intercept).map(Arc::new)).transpose()?;
        let paths = RidgePath::of_splits(settings, &fitted_rows(&space, rows), splits, ridges)?;
        Ok(paths.into_iter().map(|(path, scores)| (Self(Route::Path(path.into(), space.clone())), scores)).collect())
    }

    /// The fit at the ridge with this index.
    pub fn linear(&self, index: usize) -> Linear {
        match &self.0 {
            Route::Path(path, None) => path.linear(index),
            Route::Path(path, Some(space)) => space.restore(&path.linear(index)),
            Route::Dual(kernel, fits) => kernel.linear(&fits[index]),
        }
    }

    /// The weighted sums of the fitted `rows`' squared leave-one-out errors, for each target and then each ridge.
    pub fn left_out_squares(&self, rows: &Memory<'_>) -> Result<Vec<f64>> {
        match &self.0 {
            Route::Path(path, space) => {
                let rows = fitted_rows(space, rows);
                rows.run(&path.left_out(rows.shape()))
            }
            Route::Dual(kernel, fits) => {
                let rows = kernel.rest();
                let square = |fit: &DualFit, target, row| rows.weight(row) * fit.left_out_error(row, target).powi(2);
                let total = |fit: &DualFit, target| (0..rows.row_count()).map(|row| square(fit, target, row)).sum();
                Ok((0..rows.shape().target_count)
                    .flat_map(|target| fits.iter().map(move |fit| total(fit, target)))
                    .collect())
            }
        }
    }

    /// Writes those errors for each of the fitted `rows` in turn, which must all have a positive weight.
    pub fn write_left_out(&self, rows: &Memory<'_>, errors: &mut [f64]) -> Result<()> {
        match &self.0 {
            Route::Path(path, space) => {
                let rows = fitted_rows(space, rows);
                path.left_out(rows.shape()).write(rows.block(), errors)
            }
            Route::Dual(_, fits) => {
                let targets = rows.shape().target_count;
                for (index, errors) in errors.chunks_exact_mut(fits.len().max(1)).enumerate() {
                    let pairs = errors.iter_mut().zip(fits);
                    pairs.for_each(|(error, fit)| *error = fit.left_out_error(index / targets, index % targets));
                }
                Ok(())
            }
        }
    }
}
