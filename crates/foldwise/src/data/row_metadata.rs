//! Each row's target, weight, key and fold.

use foldwise_core::random::mix;
use foldwise_core::rows::{Block, Matrix};
use serde::{Deserialize, Serialize};

use super::variable::hash_cells;
use super::weights::{ZeroWeightCount, get_weights};
use super::{Reader, Source, Splitter, Variable};
use crate::Result;
use crate::table::{Chunk, LevelMatching};

/// Which rows must share a fold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SplitBy {
    /// Duplicate rows.
    Contents,
    /// Rows that are equal in all of these columns.
    Group(Vec<usize>),
    /// Rows that this table, sorted by row key, maps to one unit key. A row that it omits is its own unit.
    Lookup(Vec<(u64, u64)>),
    /// Rows with equal values in this column, with later values in later folds.
    Time(usize),
}

/// Computes [`RowMetadata`] from a row's contents, so that neither the row order nor the driver changes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowMetadataBuilder {
    target_reader: Option<Reader>,
    offset_variables: Vec<Variable>,
    offset_reader: Option<Reader>,
    weight_column: Option<usize>,
    /// The columns that are hashed into a row's key.
    pub(super) key_columns: Vec<usize>,
    /// Set if a row's position is hashed instead, because duplicates arise by chance. Rows of weight 0 have no
    /// position, so it holds their cumulative count up to the end of each chunk that has any.
    pub(super) position_offsets: Option<Vec<ZeroWeightCount>>,
    /// How each of the table's columns matches its levels.
    level_matchings: Vec<LevelMatching>,
    seed: u64,
    pub(super) split_by: SplitBy,
    pub(super) splitter: Option<Splitter>,
    /// A column and a time in it. Test rows before that time, and other rows from it on, count as absent.
    test_start: Option<(usize, f64)>,
}

/// The target, weight, fold and keys of some rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RowMetadata {
    /// Empty if there is no target. It is 0 wherever the weight is 0.
    pub targets: Vec<f64>,
    /// 0 for a row without a target.
    pub weights: Vec<f64>,
    /// Added to the raw predictions. Empty if there is no offset or exposure.
    pub offsets: Vec<f64>,
    pub folds: Vec<u16>,
    /// A hash of each row.
    pub keys: Vec<u64>,
    /// Equal for rows that share a fold. Under [`SplitBy::Time`] it increases with the time.
    pub unit_keys: Vec<u64>,
}

/// An integer that sorts as `time` does. A missing time sorts first, so its row is never held out.
pub fn compute_time_key(time: f64) -> u64 {
    match time {
        _ if time.is_nan() => 0,
        ..0.0 => !time.to_bits(),
        _ => time.to_bits() | 1 << 63,
    }
}

/// The unit key of a row that is its own unit. Hashing again spreads the rows with the lowest keys over all folds.
pub(super) fn derive_unit_key(row_key: u64) -> u64 {
    mix(row_key, 1)
}

impl RowMetadataBuilder {
    /// A builder for rows with no target, all in fold 0.
    pub fn new(source: Source<'_>, key_columns: Vec<usize>, seed: u64) -> Self {
        Self {
            target_reader: None,
            offset_variables: Vec::new(),
            offset_reader: None,
            weight_column: source.weight_column(),
            key_columns,
            position_offsets: None,
            level_matchings: source.columns().iter().map(|column| column.format.level_matching).collect(),
            seed,
            split_by: SplitBy::Contents,
            splitter: None,
            test_start: None,
        }
    }

    pub fn with_target(self, target: &Variable, source: Source<'_>) -> Result<Self> {
        Ok(Self { target_reader: Some(Reader::new(std::slice::from_ref(target), source)?), ..self })
    }

    /// Reads the offsets among `variables`.
    pub fn with_offsets(self, variables: &[Variable], source: Source<'_>) -> Result<Self> {
        let offset_variables: Vec<Variable> =
            variables.iter().filter(|variable| variable.is_offset()).cloned().collect();
        Ok(Self { offset_reader: Some(Reader::new(&offset_variables, source)?), offset_variables, ..self })
    }

    /// Keeps only the test rows from `time` on, by `column`, and only the other rows before it.
    pub fn with_test_start(self, column: usize, time: f64) -> Self {
        Self { test_start: Some((column, time)), ..self }
    }

    pub fn with_split_by(self, split_by: SplitBy) -> Self {
        Self { split_by, ..self }
    }

    /// The metadata of a chunk whose first row has the index `first_row` in the table.
    pub fn build(&self, chunk: &Chunk, first_row: usize) -> RowMetadata {
        let mut weights = match self.weight_column {
            Some(_) => get_weights(chunk, self.weight_column).to_vec(),
            None => vec![1.0; chunk.rows],
        };
        let mut targets =
            self.target_reader.as_ref().map_or_else(Vec::new, |reader| reader.read(chunk).values[0].to_vec());
        for (target, weight) in targets.iter_mut().zip(&mut weights) {
            if target.is_nan() || *weight == 0.0 {
                *target = 0.0;
                *weight = 0.0;
            }
        }
        let keys = match &self.position_offsets {
            Some(offsets) => self.hash_positions(chunk, first_row, offsets),
            None => self.hash_columns(chunk, &self.key_columns),
        };
        let unit_keys: Vec<u64> = match &self.split_by {
            SplitBy::Contents => keys.iter().copied().map(derive_unit_key).collect(),
            SplitBy::Group(columns) => self.hash_columns(chunk, columns),
            SplitBy::Lookup(table) => {
                let find_unit =
                    |&key: &u64| table.binary_search_by_key(&key, |entry| entry.0).map_or(key, |i| table[i].1);
                keys.iter().map(find_unit).map(derive_unit_key).collect()
            }
            SplitBy::Time(column) => {
                let times = chunk.columns[*column].values().map_or(&[][..], |values| &values[..]);
                times.iter().copied().map(compute_time_key).collect()
            }
        };
        let folds = match &self.splitter {
            Some(splitter) => splitter.assign_folds(&unit_keys, &targets),
            None => vec![0; chunk.rows],
        };
        if let (Some((column, start)), Some(splitter)) = (self.test_start, &self.splitter) {
            let times = chunk.columns[column].values().map_or(&[][..], |values| &values[..]);
            for row in (0..times.len()).filter(|&row| (times[row] >= start) != (folds[row] == splitter.test_fold())) {
                targets[row] = 0.0;
                weights[row] = 0.0;
            }
        }
        let sum_offsets = |reader: &Reader| reader.read(chunk).sum_offsets(&self.offset_variables);
        let mut offsets = self.offset_reader.as_ref().map_or_else(Vec::new, sum_offsets);
        // A row of weight 0 is not validated, so its offset may be missing.
        for (offset, _) in offsets.iter_mut().zip(&weights).filter(|(_, weight)| **weight == 0.0) {
            *offset = 0.0;
        }
        RowMetadata { targets, weights, offsets, folds, keys, unit_keys }
    }

    fn hash_columns(&self, chunk: &Chunk, columns: &[usize]) -> Vec<u64> {
        let mut keys = vec![mix(0, self.seed); chunk.rows];
        for &column in columns {
            hash_cells(&mut keys, &chunk.columns[column], self.level_matchings[column]);
        }
        keys
    }

    fn hash_positions(&self, chunk: &Chunk, first_row: usize, offsets: &[ZeroWeightCount]) -> Vec<u64> {
        let earlier_chunks = &offsets[..offsets.partition_point(|offset| offset.first_row < first_row)];
        let mut next_position = first_row - earlier_chunks.last().map_or(0, |offset| offset.count);
        let weights = get_weights(chunk, self.weight_column);
        let hash_next = |row: usize| {
            let position = next_position;
            next_position += usize::from(weights.get(row) != Some(&0.0));
            mix(mix(0, self.seed), position as u64)
        };
        (0..chunk.rows).map(hash_next).collect()
    }
}

impl RowMetadata {
    /// A copy of the rows at these indices.
    pub fn gather(&self, rows: &[usize]) -> Self {
        fn gather_values<T: Copy>(values: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().filter_map(|&row| values.get(row).copied()).collect()
        }
        Self {
            targets: gather_values(&self.targets, rows),
            weights: gather_values(&self.weights, rows),
            offsets: gather_values(&self.offsets, rows),
            folds: gather_values(&self.folds, rows),
            keys: gather_values(&self.keys, rows),
            unit_keys: gather_values(&self.unit_keys, rows),
        }
    }

    /// The rows as a block with no features.
    pub fn as_block(&self) -> Block<'_> {
        let Self { targets, weights, offsets, folds, .. } = self;
        Block { targets, weights, offsets, folds, ..Block::new(Matrix::row_major(&[], weights.len(), 0)) }
    }

    /// The total weight of the rows in `folds`.
    pub fn sum_weights_in(&self, folds: &[u16]) -> f64 {
        self.weights.iter().zip(&self.folds).filter(|(_, fold)| folds.contains(fold)).map(|(weight, _)| weight).sum()
    }

    pub fn append(&mut self, later: Self) {
        self.targets.extend(later.targets);
        self.weights.extend(later.weights);
        self.offsets.extend(later.offsets);
        self.folds.extend(later.folds);
        self.keys.extend(later.keys);
        self.unit_keys.extend(later.unit_keys);
    }
}
