//! Shifting and scaling each column. NaN is a missing value here.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::kernels::{Real, View, dispatch};
use crate::rows::Matrix;
use crate::{Error, Result, pool};

/// The numbers that one task rescales.
const TASK: usize = 1 << 15;
/// Narrow rows are joined into runs of at least this many numbers.
const SHORTEST_RUN: usize = 256;

/// Writes `(x - before) * factors + after` in the memory order of `x`. NaN passes through; infinity fails.
pub fn rescale<'a, T: Real>(x: View<'a, T>, [before, factors, after]: [&[f64]; 3], outputs: &mut [T]) -> Result<()>
where
    Matrix<'a>: From<View<'a, T>>,
{
    [before, factors, after].iter().try_for_each(|values| Matrix::from(x).check_feature_count(values.len()))?;
    let by_column = x.is_column_major();
    let joined = if x.row_step == x.width { SHORTEST_RUN.div_ceil(x.width.max(1)).min(x.rows) } else { 1 };
    let (run, step) = if by_column { (x.rows, x.column_step) } else { (joined * x.width, joined * x.row_step) };
    let [before, factors, after] = [before, factors, after].map(|row| row.repeat(if by_column { 1 } else { joined }));
    let infinite = AtomicBool::new(false);
    pool::share(outputs.chunks_mut(TASK).enumerate(), |(task, mut outputs)| {
        let (mut line, mut start) = (task * TASK / run, task * TASK % run);
        while let Some(part) = outputs.split_off_mut(..outputs.len().min(run - start)).filter(|part| !part.is_empty()) {
            let values = &x.values[line * step + start..][..part.len()];
            let any_infinite = dispatch!(|_| {
                let cells = part.iter_mut().zip(values);
                if by_column {
                    let (before, factor, after) = (before[line], factors[line], after[line]);
                    cells.for_each(|(to, &value)| *to = T::rounded((value.into() - before) * factor + after));
                } else {
                    let changes = before[start..].iter().zip(&factors[start..]).zip(&after[start..]);
                    for ((to, &value), ((before, factor), after)) in cells.zip(changes) {
                        *to = T::rounded((value.into() - before) * factor + after);
                    }
                }
                values.iter().fold(false, |any, &value| any | value.into().is_infinite())
            });
            if any_infinite {
                infinite.store(true, Ordering::Relaxed);
            }
            (line, start) = (line + 1, 0);
        }
    })?;
    if infinite.into_inner() { Err(explain_infinite(x.into())) } else { Ok(()) }
}

/// Names the first infinity in `x`, passing over NaN.
pub fn explain_infinite(x: Matrix<'_>) -> Error {
    x.check_cells("X", |_, value| value.is_infinite()).err().unwrap_or(Error::Overflow)
}
