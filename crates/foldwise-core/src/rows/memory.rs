//! The driver for rows in memory, and the deterministic parallel reduction that all drivers use.

use std::ops::Range;

use super::{Block, Matrix, OwnedBlock, Pass, Rows, Shape};
use crate::kernels::{all_finite, dispatch};
use crate::{Error, Result, pool, random};

/// The most leaves of a reduction tree, and so the most threads that a pass can use.
const MAX_LEAVES: usize = 256;

/// Rows in the caller's memory, read in place.
///
/// ```
/// use foldwise_core::rows::{Matrix, Memory, Moments};
///
/// let x = Matrix::row_major(&[1.0, 2.0, 6.0], 3, 1);
/// let rows = Memory::new(x).with_weights(&[2.0, 1.0, 1.0])?;
/// assert_eq!(Moments::from_rows(&rows)?.mean(0), 2.5);
/// # Ok::<(), foldwise_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Memory<'a>(Block<'a>);

impl<'a> Memory<'a> {
    /// Rows with features only.
    pub fn new(x: Matrix<'a>) -> Self {
        Self(Block::new(x))
    }

    /// Adds finite, row-major targets: one or more per row.
    pub fn with_targets(self, targets: &'a [f64]) -> Result<Self> {
        self.validate_values("y", targets, self.count_per_row(targets))?;
        Ok(Self(Block { targets, ..self.0 }))
    }

    /// Adds a finite weight of at least 0 for each row. A weight of 2 counts the row twice.
    pub fn with_weights(self, weights: &'a [f64]) -> Result<Self> {
        self.validate_values("sample_weight", weights, 1)?;
        // Without an early exit, the first scan vectorises.
        if dispatch!(|_| weights.iter().fold(false, |has_negative, &weight| has_negative | (weight < 0.0)))
            && let Some(row) = weights.iter().position(|&weight| weight < 0.0)
        {
            return Err(Error::NegativeWeight { row, value: weights[row] });
        }
        Ok(Self(Block { weights, ..self.0 }))
    }

    /// Adds finite offsets to the raw predictions: row-major, with one per output.
    pub fn with_offsets(self, offsets: &'a [f64]) -> Result<Self> {
        self.validate_values("offsets", offsets, self.count_per_row(offsets))?;
        Ok(Self(Block { offsets, ..self.0 }))
    }

    /// Adds a fold for each row.
    pub fn with_folds(self, folds: &'a [u16]) -> Result<Self> {
        self.validate_length("folds", folds.len(), 1)?;
        Ok(Self(Block { folds, ..self.0 }))
    }

    /// All rows as one block.
    pub fn block(&self) -> Block<'a> {
        self.0
    }

    fn count_per_row(&self, values: &[f64]) -> usize {
        (values.len() / self.0.row_count().max(1)).max(1)
    }

    fn validate_length(&self, input: &str, length: usize, per_row: usize) -> Result<()> {
        if length == self.0.row_count() * per_row {
            return Ok(());
        }
        Err(Error::Shape(format!("{input} has {length} values, but X has {} rows", self.0.row_count())))
    }

    fn validate_values(&self, input: &'static str, values: &[f64], per_row: usize) -> Result<()> {
        self.validate_length(input, values.len(), per_row)?;
        if all_finite(values) {
            return Ok(());
        }
        Matrix::row_major(values, self.0.row_count(), per_row).check_finite(input, |_| true)
    }
}

/// Takes a block's targets, weights, offsets and folds without validating them.
impl<'a> From<Block<'a>> for Memory<'a> {
    fn from(block: Block<'a>) -> Self {
        Self(block)
    }
}

impl Rows for Memory<'_> {
    fn shape(&self) -> Shape {
        self.0.shape()
    }

    fn run<P: Pass>(&self, pass: &P) -> Result<P::Statistics> {
        let shape = self.shape();
        let block_size = shape.compute_block_size();
        let aggregate = |blocks: Range<usize>| {
            let mut statistics = pass.empty(shape);
            for start in blocks.map(|block| block * block_size) {
                pool::checkpoint()?;
                pass.add(&mut statistics, self.0.slice(start..shape.row_count.min(start + block_size)));
            }
            Ok(statistics)
        };
        let merge = |earlier: &mut P::Statistics, later| pass.merge(earlier, later);
        fold_in_order(shape.row_count.div_ceil(block_size), pass.grain(shape).div_ceil(block_size), &aggregate, &merge)
    }

    fn sample(&self, limit: usize) -> Result<OwnedBlock> {
        let mut row_indices: Vec<u32> = sample_stratified(self.0.row_count(), limit).map(|row| row as u32).collect();
        if row_indices.iter().any(|&row| self.0.weight(row as usize) == 0.0) {
            let active_rows = self.0.find_active_rows();
            row_indices = sample_stratified(active_rows.len(), limit).map(|index| active_rows[index]).collect();
        }
        Ok(self.0.gather(&row_indices))
    }

    fn explain_not_finite(&self) -> Error {
        self.0.x.check_finite("X", |row| self.0.weight(row) > 0.0).err().unwrap_or(Error::Overflow)
    }
}

/// One index from each of at most `limit` equal ranges of `0..count`. Its position in the range is pseudorandom, so
/// periodic rows do not alias.
fn sample_stratified(count: usize, limit: usize) -> impl Iterator<Item = usize> {
    let sample_size = limit.min(count);
    (0..sample_size).map(move |stratum| {
        let start = stratum * count / sample_size;
        let end = (stratum + 1) * count / sample_size;
        start + random::mix(0, stratum as u64) as usize % (end - start)
    })
}

/// Splits `0..count` into ranges of at least about `grain`, runs `aggregate` on them in parallel, and merges adjacent
/// results. The reduction tree depends only on `count` and `grain`, so the thread count never changes the result.
pub fn fold_in_order<S: Send, E: Send>(
    count: usize,
    grain: usize,
    aggregate: &(dyn Fn(Range<usize>) -> Result<S, E> + Sync),
    merge: &(dyn Fn(&mut S, S) + Sync),
) -> Result<S, E> {
    reduce_range(0..count, grain.max(count / MAX_LEAVES).max(1), aggregate, merge)
}

fn reduce_range<S: Send, E: Send>(
    range: Range<usize>,
    grain: usize,
    aggregate: &(dyn Fn(Range<usize>) -> Result<S, E> + Sync),
    merge: &(dyn Fn(&mut S, S) + Sync),
) -> Result<S, E> {
    if range.len() < 2 * grain {
        return aggregate(range);
    }
    let middle = range.start.midpoint(range.end);
    let create_task = |half| move || reduce_range(half, grain, aggregate, merge);
    let (earlier, later) =
        pool::install(|| rayon::join(create_task(range.start..middle), create_task(middle..range.end)));
    let mut earlier = earlier?;
    merge(&mut earlier, later?);
    Ok(earlier)
}
