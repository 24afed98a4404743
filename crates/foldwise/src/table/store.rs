//! Cuts runs of rows into equal chunks, and keeps them in memory or, past the budget, on disk.

use std::borrow::Cow;
use std::ops::Range;

use arrow_buffer::{Buffer, ScalarBuffer};
use foldhash::HashMap;
use foldwise_core::pool;
use memmap2::MmapMut;
use rayon::prelude::*;

use super::spill::{Extent, SpillFile};
use super::{Cells, Chunk, Kind, Levels};
use crate::{Error, Result};

/// Values are copied into slabs of this many bytes. A slab takes 4 page faults where the heap would take 2048.
const SLAB_BYTES: usize = 8 << 20;

/// The rows in a chunk of a table with this many columns: about a megabyte, and a multiple of 256.
pub fn chunk_rows(columns: usize) -> usize {
    ((1 << 20) / 8 / 256 / columns.max(1)).clamp(1, 256) * 256
}

/// A table's chunks. All are held in memory, or else all are spilled.
#[derive(Debug)]
pub(super) struct Store {
    pub rows: usize,
    pub chunk_rows: usize,
    held: Vec<Chunk>,
    spilled: Vec<Extent>,
    file: Option<SpillFile>,
}

impl Store {
    pub fn chunks(&self) -> usize {
        self.held.len() + self.spilled.len()
    }

    pub fn is_spilled(&self) -> bool {
        self.file.is_some()
    }

    pub fn chunk(&self, index: usize) -> Result<Cow<'_, Chunk>> {
        match &self.file {
            Some(file) => file.read(self.spilled[index]).map(Cow::Owned),
            None => Ok(Cow::Borrowed(&self.held[index])),
        }
    }

    /// Moves the held chunks to disk too. They would save a scan little, and the learners need the room.
    fn spill(&mut self) -> Result<()> {
        let file = self.file.insert(SpillFile::new()?);
        self.spilled =
            std::mem::take(&mut self.held).into_par_iter().map(|chunk| file.write(&chunk)).collect::<Result<_>>()?;
        Ok(())
    }
}

/// Whether chunks may point into the runs of rows that they are cut from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Runs {
    /// The runs are long or belong to the caller, so a copy would be wasted.
    Shared,
    /// The runs are about a chunk long, so sharing them would keep most rows twice.
    Copied,
}

/// Fills a [`Store`] from runs of rows of any length.
pub(super) struct StoreBuilder {
    store: Store,
    kinds: Vec<Kind>,
    runs: Runs,
    /// The bytes that may still be held in memory.
    room: usize,
    waiting: Vec<Chunk>,
    /// The rows of the first waiting run that are stored already.
    used: usize,
}

/// The rows of one chunk, as ranges of runs.
type Parts<'a> = Vec<(&'a Chunk, Range<usize>)>;

impl StoreBuilder {
    pub fn new(kinds: Vec<Kind>, chunk_rows: usize, room: u64, runs: Runs) -> Self {
        let store = Store { rows: 0, chunk_rows, held: Vec::new(), spilled: Vec::new(), file: None };
        Self { store, kinds, runs, room: room.try_into().unwrap_or(usize::MAX), waiting: Vec::new(), used: 0 }
    }

    pub fn push(&mut self, runs: impl IntoIterator<Item = Chunk>) -> Result<()> {
        self.waiting.extend(runs);
        let has_slabs = self.runs == Runs::Copied && !self.store.is_spilled() && self.waiting_bytes() < 4 * SLAB_BYTES;
        let step = self.store.chunk_rows * if has_slabs { self.chunks_per_slab() } else { 1 };
        self.store_rows(self.waiting_rows() / step * step)
    }

    pub fn finish(mut self) -> Result<Store> {
        self.store_rows(self.waiting_rows())?;
        Ok(self.store)
    }

    fn waiting_rows(&self) -> usize {
        self.waiting.iter().map(|run| run.rows).sum::<usize>() - self.used
    }

    fn waiting_bytes(&self) -> usize {
        self.waiting.iter().flat_map(|run| &run.columns).map(Cells::bytes).sum()
    }

    fn value_columns(&self) -> usize {
        self.kinds.iter().filter(|&&kind| kind != Kind::Levels).count()
    }

    fn chunks_per_slab(&self) -> usize {
        (SLAB_BYTES / (8 * self.value_columns() * self.store.chunk_rows).max(1 << 19)).max(1)
    }

    fn store_rows(&mut self, rows: usize) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        pool::checkpoint()?;
        let bytes = self.waiting_bytes() as f64 * rows as f64 / (self.waiting_rows() + self.used) as f64;
        match self.room.checked_sub(bytes as usize) {
            _ if self.store.is_spilled() => {}
            Some(room) => self.room = room,
            None => self.store.spill()?,
        }
        let (chunks, whole_runs, used) = cut(&self.waiting, self.used, rows, self.store.chunk_rows);
        let join = |parts| join(parts, &self.kinds, |column| join_values(parts, column));
        if let Some(file) = &self.store.file {
            let extents: Result<Vec<_>> = chunks.par_iter().map(|parts| file.write(&join(parts))).collect();
            self.store.spilled.extend(extents?);
        } else if self.runs == Runs::Shared || self.waiting.len() == 1 {
            self.store.held.par_extend(chunks.par_iter().map(join));
        } else {
            let slabs = chunks.par_chunks(self.chunks_per_slab()).map(|chunks| self.join_in_slab(chunks));
            let slabs: Vec<_> = slabs.collect::<Result<_>>()?;
            self.store.held.extend(slabs.into_iter().flatten());
        }
        self.waiting.drain(..whole_runs);
        self.used = used;
        self.store.rows += rows;
        Ok(())
    }

    fn join_in_slab(&self, chunks: &[Parts<'_>]) -> Result<Vec<Chunk>> {
        const HUGE_PAGE: usize = 2 << 20;
        let chunk_values = (self.value_columns() * self.store.chunk_rows).max(1);
        let bytes = 8 * chunk_values * chunks.len();
        let mut slab = MmapMut::map_anon(if bytes < HUGE_PAGE { bytes } else { bytes.next_multiple_of(HUGE_PAGE) })
            .map_err(|cause| Error::io("memory for the table", cause))?;
        // Only advice: without huge pages the slab works all the same.
        #[cfg(target_os = "linux")]
        let _ = slab.advise(memmap2::Advice::HugePage);
        let spaces = bytemuck::cast_slice_mut::<u8, f64>(&mut slab).par_chunks_mut(chunk_values);
        spaces.zip(chunks).for_each(|(mut space, parts)| {
            for values in (0..self.kinds.len()).flat_map(|column| value_slices(parts, column)) {
                let (filled, rest) = space.split_at_mut(values.len());
                filled.copy_from_slice(values);
                space = rest;
            }
        });
        let slab = Buffer::from(bytes::Bytes::from_owner(slab));
        let point_into_slab = |(index, parts): (usize, &Parts<'_>)| {
            let (rows, mut end) = (rows_in(parts), index * chunk_values);
            join(parts, &self.kinds, |_| {
                end += rows;
                ScalarBuffer::new(slab.clone(), end - rows, rows)
            })
        };
        Ok(chunks.par_iter().enumerate().map(point_into_slab).collect())
    }
}

/// Divides `rows` rows into chunks. Also gives the runs that this uses up, and the rows that it uses of the next.
fn cut(runs: &[Chunk], mut used: usize, rows: usize, chunk_rows: usize) -> (Vec<Parts<'_>>, usize, usize) {
    let (mut chunks, mut run) = (Vec::new(), 0);
    for start in (0..rows).step_by(chunk_rows) {
        let (mut parts, mut wanted) = (Vec::new(), chunk_rows.min(rows - start));
        while wanted > 0 {
            let taken = wanted.min(runs[run].rows - used);
            parts.push((&runs[run], used..used + taken));
            wanted -= taken;
            (run, used) = if used + taken == runs[run].rows { (run + 1, 0) } else { (run, used + taken) };
        }
        chunks.push(parts);
    }
    (chunks, run, used)
}

fn rows_in(parts: &Parts<'_>) -> usize {
    parts.iter().map(|(_, rows)| rows.len()).sum()
}

fn join(parts: &Parts<'_>, kinds: &[Kind], mut values: impl FnMut(usize) -> ScalarBuffer<f64>) -> Chunk {
    let cells = |(column, &kind)| match kind {
        Kind::Levels => Cells::Levels(join_levels(parts, column)),
        kind => Cells::from_values(kind, values(column)),
    };
    Chunk { rows: rows_in(parts), columns: kinds.iter().enumerate().map(cells).collect() }
}

fn value_slices<'a>(parts: &Parts<'a>, column: usize) -> impl Iterator<Item = &'a [f64]> {
    parts.iter().filter_map(move |(run, rows)| Some(&run.columns[column].values()?[rows.clone()]))
}

fn join_values(parts: &Parts<'_>, column: usize) -> ScalarBuffer<f64> {
    if let [(run, rows)] = &parts[..]
        && let Some(values) = run.columns[column].values()
    {
        return values.slice(rows.start, rows.len());
    }
    value_slices(parts, column).collect::<Vec<_>>().concat().into()
}

/// Names come in order of first use, so a chunk is the same however its rows arrived.
fn join_levels(parts: &Parts<'_>, column: usize) -> Levels {
    let mut joined = Levels { codes: Vec::with_capacity(rows_in(parts)), names: Vec::new() };
    let names = parts.iter().filter_map(|(run, rows)| Some(run.columns[column].levels()?.names.len().min(rows.len())));
    let mut known = HashMap::<&str, u32>::with_capacity_and_hasher(names.sum(), Default::default());
    for (run, rows) in parts {
        let Some(levels) = run.columns[column].levels() else { continue };
        let mut new_codes = vec![Levels::MISSING; levels.names.len()];
        joined.codes.extend(levels.codes[rows.clone()].iter().map(|&code| {
            let Some(new_code) = new_codes.get_mut(code as usize) else { return Levels::MISSING };
            if *new_code == Levels::MISSING {
                let name = &levels.names[code as usize];
                *new_code = *known.entry(name).or_insert_with(|| {
                    joined.names.push(name.clone());
                    joined.names.len() as u32 - 1
                });
            }
            *new_code
        }));
    }
    joined
}
