//! SIMD loops of the tree learner.

mod accumulate;
mod bin_search;
mod fixed_point;
mod partition;
mod routing;
mod scores;

pub(crate) use accumulate::{LANE_COUNT, accumulate_histograms, allocate_words, gather_words};
pub(crate) use bin_search::{MISSING_BIN, ThresholdTable, decode_sort_key, encode_sort_key};
pub(crate) use fixed_point::{add_by_label, convert_to_float, round_stochastically, round_to_integer};
pub(crate) use partition::partition_rows;
pub(crate) use routing::{BinColumn, RoutingStep, TILE_ROWS, route_rows};
pub(crate) use scores::PackedScorer;
