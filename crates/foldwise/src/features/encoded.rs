//! A table or a sample as `Rows` that any learner can read.

use std::borrow::{Borrow, Cow};
use std::marker::PhantomData;

use foldwise_core::rows::{Block, OwnedBlock, Pass, Rows, Shape, fold_in_order};
use serde::{Deserialize, Serialize};

use super::Encoding;
use crate::Result;
use crate::data::{Frame, Reader, RowMetadata, RowMetadataBuilder, Sample, Scan, Source};
use crate::table::Chunk;

/// The most cells to cache, so that a small table is encoded once and not in every pass.
const MAX_CACHED_CELLS: usize = 12 << 20;
const SAMPLE_CHUNK_ROW_COUNT: usize = 2048;

/// The rows of a table under an encoding. Unless they are few, blocks are encoded during each pass.
pub struct EncodedRows<'a> {
    encoding: &'a Encoding,
    sample: &'a Sample,
    min_target: f64,
    storage: Storage<'a>,
}

enum Storage<'a> {
    Cached(OwnedBlock),
    Sample,
    Table { source: Source<'a>, metadata_builder: &'a RowMetadataBuilder, reader: Reader },
}

impl<'a> EncodedRows<'a> {
    /// All rows of `source`. `sample` must be drawn with `metadata_builder`, and start with the encoding's variables.
    pub fn from_table(
        source: Source<'a>,
        encoding: &'a Encoding,
        metadata_builder: &'a RowMetadataBuilder,
        sample: &'a Sample,
    ) -> Result<Self> {
        if sample.is_complete() {
            return Ok(Self::from_sample(encoding, sample));
        }
        let storage = Storage::Table { source, metadata_builder, reader: Reader::new(&encoding.variables, source)? };
        Ok(Self { encoding, sample, min_target: f64::MIN, storage })
    }

    /// The rows of `sample` alone.
    pub fn from_sample(encoding: &'a Encoding, sample: &'a Sample) -> Self {
        let cell_count = sample.row_count() * (encoding.dense.len() + 2 * encoding.one_hot.len());
        let storage = if cell_count <= MAX_CACHED_CELLS {
            Storage::Cached(encoding.encode_rows(&sample.frame, &sample.metadata))
        } else {
            Storage::Sample
        };
        Self { encoding, sample, min_target: f64::MIN, storage }
    }

    /// Raises every target below `min_target` to it.
    pub fn with_min_target(mut self, min_target: f64) -> Self {
        if let Storage::Cached(block) = &mut self.storage {
            clamp_targets(&mut block.targets, min_target);
        }
        Self { min_target, ..self }
    }

    fn run_on_sample<P: Pass>(&self, pass: &P) -> Result<P::Statistics> {
        let row_count = self.sample.row_count();
        let add_chunks = |chunks: std::ops::Range<usize>| {
            let rows = chunks.start * SAMPLE_CHUNK_ROW_COUNT..row_count.min(chunks.end * SAMPLE_CHUNK_ROW_COUNT);
            let mut metadata = self.sample.metadata.gather(&rows.clone().collect::<Vec<_>>());
            clamp_targets(&mut metadata.targets, self.min_target);
            let mut statistics = pass.empty(self.shape());
            let frame = self.sample.frame.slice(rows.clone());
            add_frame(pass, &mut statistics, self.encoding, &frame, &metadata, rows.start)?;
            Ok(statistics)
        };
        let grain = pass.grain(self.shape()).div_ceil(SAMPLE_CHUNK_ROW_COUNT);
        let merge = |earlier: &mut P::Statistics, later| pass.merge(earlier, later);
        fold_in_order(row_count.div_ceil(SAMPLE_CHUNK_ROW_COUNT), grain, &add_chunks, &merge)
    }
}

/// Raises every target below `min_target` to it.
pub(crate) fn clamp_targets(targets: &mut [f64], min_target: f64) {
    for target in targets {
        *target = target.max(min_target);
    }
}

fn add_frame<P: Pass>(
    pass: &P,
    statistics: &mut P::Statistics,
    encoding: &Encoding,
    frame: &Frame<'_>,
    metadata: &RowMetadata,
    first_row: usize,
) -> Result<()> {
    let is_unweighted = metadata.weights.iter().all(|&weight| weight == 1.0);
    encoding.for_each_block(frame, |x, start| {
        let rows = start..start + x.row_count();
        let block = Block {
            targets: metadata.targets.get(rows.clone()).unwrap_or_default(),
            weights: if is_unweighted { &[] } else { &metadata.weights[rows.clone()] },
            offsets: metadata.offsets.get(rows.clone()).unwrap_or_default(),
            folds: &metadata.folds[rows],
            first_row: first_row + start,
            ..Block::new(x)
        };
        pass.add(statistics, block);
        Ok(())
    })
}

/// A pass as a scan. The driver holds the pass by reference, and an executor by value.
#[derive(Serialize, Deserialize)]
pub(crate) struct EncodedPass<'a, P, Holder = P> {
    reader: Cow<'a, Reader>,
    metadata_builder: Cow<'a, RowMetadataBuilder>,
    encoding: Cow<'a, Encoding>,
    min_target: f64,
    shape: Shape,
    pass: Holder,
    pass_type: PhantomData<P>,
}

impl<P: Pass, Holder: Borrow<P> + Serialize + Sync> Scan for EncodedPass<'_, P, Holder> {
    const NAME: &'static str = P::NAME;
    type Output = P::Statistics;

    fn empty(&self) -> P::Statistics {
        self.pass.borrow().empty(self.shape)
    }

    fn add(&self, statistics: &mut P::Statistics, chunk: &Chunk, first_row: usize) -> Result<()> {
        let mut metadata = self.metadata_builder.build(chunk, first_row);
        clamp_targets(&mut metadata.targets, self.min_target);
        add_frame(self.pass.borrow(), statistics, &self.encoding, &self.reader.read(chunk), &metadata, first_row)
    }

    fn merge(&self, earlier: &mut P::Statistics, later: P::Statistics) {
        self.pass.borrow().merge(earlier, later);
    }

    fn grain(&self) -> usize {
        self.pass.borrow().grain(self.shape)
    }
}

impl Rows for EncodedRows<'_> {
    fn shape(&self) -> Shape {
        let row_count = match &self.storage {
            Storage::Cached(_) | Storage::Sample => self.sample.row_count(),
            Storage::Table { source, .. } => source.row_count() + source.zero_weight_count(),
        };
        Shape {
            row_count,
            dense_count: self.encoding.dense.len(),
            sparse_count: self.encoding.feature_count() - self.encoding.dense.len(),
            stored_per_row: self.encoding.one_hot.len(),
            target_count: usize::from(!self.sample.metadata.targets.is_empty()),
            offset_count: usize::from(!self.sample.metadata.offsets.is_empty()),
        }
    }

    fn run<P: Pass>(&self, pass: &P) -> foldwise_core::Result<P::Statistics> {
        let statistics = match &self.storage {
            Storage::Cached(block) => return block.as_memory().run(pass),
            Storage::Sample => self.run_on_sample(pass),
            Storage::Table { source, metadata_builder, reader } => source.scan(&EncodedPass::<P, &P> {
                reader: Cow::Borrowed(reader),
                metadata_builder: Cow::Borrowed(metadata_builder),
                encoding: Cow::Borrowed(self.encoding),
                min_target: self.min_target,
                shape: self.shape(),
                pass,
                pass_type: PhantomData,
            }),
        };
        statistics.map_err(|error| match error {
            crate::Error::Core(error) => error,
            error => foldwise_core::Error::Driver(error.into()),
        })
    }

    fn sample(&self, limit: usize) -> foldwise_core::Result<OwnedBlock> {
        let max_row_count = (MAX_CACHED_CELLS / self.shape().cells_per_row()).max(256).min(limit);
        let rows: Vec<usize> = (0..self.sample.row_count().min(max_row_count)).collect();
        let mut metadata = self.sample.metadata.gather(&rows);
        clamp_targets(&mut metadata.targets, self.min_target);
        Ok(self.encoding.encode_rows(&self.sample.frame.slice(0..rows.len()), &metadata))
    }
}
