//! Dense factorisations and products, whose bits never depend on the thread count.

mod cholesky;
mod decompositions;
mod product;

pub use cholesky::Cholesky;
pub use decompositions::{compute_eigendecomposition, compute_nearest_orthogonal, split_by_rank};
pub use product::matmul;
