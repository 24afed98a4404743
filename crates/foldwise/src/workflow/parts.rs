//! Making a table a few chunks at a time, so that it need not fit in memory.

use foldwise_core::pool;
use rayon::prelude::*;

use crate::Result;
use crate::table::Chunk;

/// How many chunks are made before they are handed on, which bounds the memory.
const CHUNKS_AT_ONCE: usize = 16;

/// Makes `count` chunks in parallel, and hands them to `take` in order.
pub(super) fn in_parts(
    count: usize,
    make: impl Fn(usize) -> Result<Chunk> + Sync,
    mut take: impl FnMut(Vec<Chunk>) -> Result<()>,
) -> Result<()> {
    if count == 1 {
        return take(vec![make(0)?]);
    }
    for first in (0..count).step_by(CHUNKS_AT_ONCE) {
        pool::checkpoint()?;
        let indices = first..count.min(first + CHUNKS_AT_ONCE);
        take(pool::install(|| indices.into_par_iter().map(&make).collect::<Result<_>>())?)?;
    }
    Ok(())
}

/// All the chunks that `make` hands on.
pub(super) fn gathered(
    make: impl FnOnce(&mut dyn FnMut(Vec<Chunk>) -> Result<()>) -> Result<()>,
) -> Result<Vec<Chunk>> {
    let mut all = Vec::new();
    make(&mut |chunks| {
        all.extend(chunks);
        Ok(())
    })?;
    Ok(all)
}
