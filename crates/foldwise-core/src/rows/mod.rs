//! Rows of features, and the passes that aggregate them.

mod affine;
mod block;
mod cross_products;
mod map;
mod matrix;
mod memory;
mod moments;
mod pass;
mod shape;
mod sparse;
mod split;
mod tile;

pub(crate) use affine::Affine;
pub use block::{Block, OwnedBlock};
#[doc(hidden)]
pub use cross_products::CrossProducts;
#[doc(hidden)]
pub use map::map_blocks;
pub(crate) use map::{collect_blocks, map_finite};
pub use matrix::{Dense, Matrix};
pub use memory::Memory;
#[doc(hidden)]
pub use memory::fold_in_order;
#[doc(hidden)]
pub use moments::MomentsPass;
pub use moments::{FoldMoments, Moments};
pub use pass::{Origin, Pass, Rows};
pub use shape::Shape;
pub use sparse::{OwnedSparse, Sparse};
pub use split::Split;
#[doc(hidden)]
pub use tile::Tile;

#[doc(inline)]
pub use crate::kernels::{Panel, Real, View};
