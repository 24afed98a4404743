//! Learners that need no target.

mod dictionary;
mod graph_functions;
mod ica;
mod impute;
mod kde;
mod kmeans;
mod mixture;
mod outliers;
mod pca;
mod umap;

pub use kde::{Accuracy, Bandwidth, Kernel, KernelDensity, KernelDensityModel};
pub use kmeans::{Centres, ClusterCount, ClusterSums, KMeans, KMeansModel, MOST_CLUSTERS, Stability, Start};
pub use mixture::{ComponentMoments, Covariance, FirstShares, GaussianMixture, Guess, Mixture, MixtureModel, Whitened};
pub use outliers::{MixedColumns, OutlierEnsemble, OutlierExplanation, OutlierMember, OutlierModel};
pub use pca::{AllRows, Axes, Components, Noise, Pca, PcaModel, RotatedProducts, ScatterTimes, noise_levels};

/// Some columns of rows that stand one after another.
fn pick_columns(values: &[f64], width: usize, columns: &[usize]) -> Vec<f64> {
    values.chunks_exact(width).flat_map(|row| columns.iter().map(move |&column| row[column])).collect()
}
pub use dictionary::{CodeMoments, CodeSums, Coder, Coding, Dictionary, DictionaryLearning};
pub use graph_functions::{GraphFunctions, GraphFunctionsData, LaplacianEigenmap};
pub use ica::{Contrast, ContrastSums, FastIca, IcaModel};
pub use impute::{ExpectedProducts, Imputer, ImputerModel, PosteriorCorrection};
pub use umap::{Curve, Umap, UmapModel, UmapStart};
