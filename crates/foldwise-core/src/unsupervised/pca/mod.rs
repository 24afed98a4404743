//! Principal components, by whichever route is cheapest for the table's shape.

mod axes;
mod krylov;
mod model;
mod rank;
mod tall;
mod wide;

pub use axes::Axes;
use faer::{Mat, MatRef};
pub use krylov::ScatterTimes;
pub use model::PcaModel;
pub use rank::{Components, Noise, noise_levels};
pub use tall::RotatedProducts;
pub use wide::AllRows;

use crate::learner::{define_setters, implement_fit};
use crate::rows::{CrossProducts, Rows, Shape};
use crate::{Error, Limits, Result, Stop, pool};

/// Products of rows lose the components whose variance is below this share of the largest.
const FAINT: f64 = 1e-10;
/// Whoever accepts residuals this large wants a quick sketch of the axes, and no more.
const ROUGH: f64 = 1e-2;

/// Principal component analysis: the orthogonal axes along which the centred rows vary most.
///
/// ```
/// use foldwise_core::rows::{Matrix, Memory};
/// use foldwise_core::unsupervised::Pca;
///
/// let x = Matrix::row_major(&[0.0, 0.0, 3.0, 4.0, 6.0, 8.0], 3, 2);
/// let model = Pca::default().fit(&Memory::new(x))?;
/// assert!((model.variances()[0] - 25.0).abs() < 1e-12);
/// # Ok::<(), foldwise_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Pca {
    /// How many components to keep; all by default.
    pub components: Components,
    /// Whether `transform` scales each component to unit variance.
    pub whiten: bool,
    /// For the iterative route, which finds a few components of a wide table: the most passes, and the largest
    /// residual as a share of a component's variance. By default 10 and 1e-4.
    pub limits: Option<Limits>,
    /// Decides where the iterative route begins.
    pub seed: u64,
}

define_setters!(Pca {
    with_components(components: Components),
    with_whiten(whiten: bool),
    with_limits(limits: Option<Limits>),
    with_seed(seed: u64),
});
implement_fit!(Pca, impl Rows => PcaModel);

/// Leading axes of the centred rows.
struct Decomposition {
    mean: Vec<f64>,
    weight: f64,
    /// The weighted sum of squared distances from the mean.
    total: f64,
    /// The weighted sum of squares along each known axis, descending.
    squares: Vec<f64>,
    /// A column for each component to keep.
    axes: Mat<f64>,
    stop: Stop,
}

impl Pca {
    /// Fails on NaN or infinity, and when asked for more components than there are rows or features.
    pub fn fit(&self, rows: &impl Rows) -> Result<PcaModel> {
        let shape = rows.shape();
        let size = shape.row_count.min(shape.feature_count());
        if size == 0 {
            return Err(Error::NoRows);
        }
        self.components.check(shape)?;
        pool::stage("finding principal components");
        if let Components::Count(count @ 1..) = self.components
            && (size > CrossProducts::MAX_FEATURES || iterating_is_cheaper(shape, count, self.limits()))
        {
            let found = krylov::decompose(rows, count, self.limits(), self.seed)?;
            let rough = self.limits().tolerance >= ROUGH;
            if rough || size > CrossProducts::MAX_FEATURES || found.squares[count - 1] > FAINT * found.squares[0] {
                return Ok(PcaModel::new(found, size, self.whiten));
            }
        }
        let route = if shape.row_count < shape.feature_count() { wide::decompose } else { tall::decompose };
        Ok(PcaModel::new(route(rows, self.components)?, size, self.whiten))
    }

    fn limits(&self) -> Limits {
        self.limits.unwrap_or(Limits { max_iterations: 10, tolerance: 1e-4 })
    }
}

fn iterating_is_cheaper(shape: Shape, count: usize, limits: Limits) -> bool {
    let [rows, width, cells, block] =
        [shape.row_count, shape.feature_count(), shape.cells_per_row(), krylov::block_size(count)].map(|n| n as f64);
    let size = rows.min(width);
    let direct = rows * if rows < width { rows * width } else { cells * cells } + 20.0 * size.powi(3);
    let pass = 4.0 * rows * cells * (block + 8.0) + 40.0 * width * block * block + 20.0 * (3.0 * block).powi(3);
    5.0 * block < size && f64::from(limits.max_iterations.min(16)) * 0.7 * pass < direct
}

/// The eigenvalues of a positive semidefinite matrix, descending, and a column for each one's vector.
/// Only the lower triangle is read.
fn eigen(matrix: MatRef<'_, f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let (values, vectors) = crate::linalg::compute_eigendecomposition(matrix)?;
    Ok((values.iter().rev().map(|value| value.max(0.0)).collect(), vectors.reverse_cols().to_owned()))
}

/// The squared singular values, descending, and a column for each one's right vector.
fn singular(matrix: MatRef<'_, f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let found = matrix.thin_svd().map_err(|_| Error::Decomposition("singular value decomposition"))?;
    Ok((found.S().column_vector().iter().map(|value| value * value).collect(), found.V().to_owned()))
}
