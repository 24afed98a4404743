//! SIMD loops, compiled for AVX-512, AVX2 and NEON and chosen at run time.

mod distances;
mod elementary;
pub mod histogram;
mod lanes;
mod load;
mod matrix_vector;
pub(crate) mod network;
mod normals;
#[cfg(target_os = "linux")]
mod pages;
mod panel;
mod product;
mod real;
mod transpose;
mod vectors;
mod view;

pub(crate) use distances::{Nearest, fill_distances, fill_distances_with, find_nearest};
pub(crate) use elementary::rough_power;
pub use elementary::{exp, exp_in_place, ln};
pub(crate) use lanes::Lanes;
pub(crate) use load::load_shifted;
pub(crate) use matrix_vector::add_matrix_times_vector;
pub(crate) use normals::{add_moments, share_out, whitened_squares};
pub use panel::Panel;
pub use product::{add_gram, add_product};
pub use real::Real;
pub(crate) use real::{dispatch, instructions, once};
pub use vectors::{add_scaled, dot};
pub(crate) use vectors::{
    add_scaled_inline, add_scaled_vectors, all_finite, dot_with, mean_row, squared_distance, sum,
};
pub use view::View;
