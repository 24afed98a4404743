//! Statistics that several learners and workflows share.

mod argmax;
mod clustered;
mod criteria;
mod intervals;
mod quadrature;
mod quantile;
mod roc;
mod standard_errors;

pub use argmax::argmax;
pub use clustered::{ClusteredSample, Tail, Uncertainty};
pub use criteria::{InformationCriterion, compute_gcv};
pub use intervals::{WaldTest, compute_critical_value, compute_wilson_interval};
pub use quadrature::{QuadraturePoint, compute_gauss_legendre_rule};
pub use quantile::{QuantileMethod, compute_quantile, compute_weighted_quantile, select_trimmed_range};
pub use roc::RocCurve;
pub use standard_errors::Covariance;
pub(crate) use standard_errors::express_unshifted;
