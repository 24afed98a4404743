//! Scans over a table: column profiles and roles, variables, row keys, folds and samples.
//!
//! A `Profile` assigns each column a [`Role`]. Predictive columns become [`Variable`]s, which a `Reader` extracts from
//! any table by column name. A `RowMetadataBuilder` computes each row's target, weight, key and fold.

mod calendar;
mod duplicates;
mod frame;
mod profile;
pub(crate) mod remote;
mod role;
mod row_metadata;
mod sample;
mod source;
mod splitter;
mod variable;
mod weights;

pub use calendar::{Calendar, Holidays};
pub use role::{ColumnSummary, Role};
pub use source::Source;
pub use variable::{Reading, Variable};

pub(crate) use calendar::{MONTH_NAMES, WEEKDAY_NAMES, to_datetime, to_day_index};
pub(crate) use duplicates::{CORRELATION_ALLOWANCE, DuplicateScan, Duplicates};
pub(crate) use frame::{Frame, add_offsets};
pub(crate) use profile::{ColumnProfile, NumberProfile, Profile, ProfileScan};
pub(crate) use role::is_entity_name;
pub(crate) use row_metadata::{RowMetadata, RowMetadataBuilder, SplitBy, compute_time_key};
pub(crate) use sample::{Sample, SampleScan, compute_key_limit};
pub(crate) use source::{InvalidCell, InvalidCellScan, Scan};
pub(crate) use splitter::{SplitSizes, Splitter};
pub(crate) use variable::{Conversion, MAX_LEVELS, Reader, sort_present_values};
pub(crate) use weights::WeightScan;
