//! Parallel maps over blocks of rows, for work with results per row, such as predictions.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{Block, Matrix};
use crate::{Result, pool};

/// The fewest values, read or written, that amortise waking another thread.
const MIN_VALUES_PER_TASK: usize = 1 << 15;

/// The rows per task. A few rows with many features still make several tasks.
fn compute_task_rows(x: Matrix<'_>, outputs_per_row: usize) -> usize {
    let shape = Block::new(x).shape();
    let min_rows = MIN_VALUES_PER_TASK / (shape.cells_per_row() + outputs_per_row) + 1;
    shape.compute_block_size().min((shape.row_count / 8).max(min_rows).next_multiple_of(32))
}

/// Fills the row-major `outputs` in parallel. `fill` gets a block of `x`, the index of its first row, and its outputs.
pub fn map_blocks<T: Send>(
    x: Matrix<'_>,
    outputs: &mut [T],
    fill: impl Fn(Matrix<'_>, usize, &mut [T]) + Sync,
) -> Result<()> {
    let outputs_per_row = (outputs.len() / x.row_count().max(1)).max(1);
    let task_rows = compute_task_rows(x, outputs_per_row);
    let tasks = x.iter_tiles(task_rows).zip(outputs.chunks_mut(task_rows * outputs_per_row));
    pool::share(tasks, |((first_row, x), outputs)| fill(x, first_row, outputs))
}

/// As [`map_blocks`], where `fill` returns whether its rows were finite. Fails if any were not.
pub(crate) fn map_finite<T: Send>(
    x: Matrix<'_>,
    outputs: &mut [T],
    fill: impl Fn(Matrix<'_>, usize, &mut [T]) -> bool + Sync,
) -> Result<()> {
    let is_finite = AtomicBool::new(true);
    map_blocks(x, outputs, |x, first_row, outputs| {
        is_finite.fetch_and(fill(x, first_row, outputs), Ordering::Relaxed);
    })?;
    if is_finite.into_inner() { Ok(()) } else { Err(x.explain_not_finite()) }
}

/// The result of `compute` for each block of `rows`, computed in parallel and returned in row order.
pub(crate) fn collect_blocks<T: Send + Default>(
    rows: Block<'_>,
    compute: impl Fn(Block<'_>) -> T + Sync,
) -> Result<Vec<T>> {
    let task_rows = compute_task_rows(rows.x, 1);
    let mut results: Vec<T> = rows.x.iter_tiles(task_rows).map(|_| T::default()).collect();
    pool::share(rows.x.iter_tiles(task_rows).zip(&mut results), |((first_row, x), result)| {
        *result = compute(rows.slice(first_row..first_row + x.row_count()))
    })?;
    Ok(results)
}
