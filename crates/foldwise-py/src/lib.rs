//! Converts between Python objects and the foldwise crates. Each area has a file here and a stub in
//! `python/foldwise/_native/`.

mod arrays;
mod boosting;
mod linear;
mod network;
mod other_learning;
mod predictions;
mod preprocessing;
mod quantile;
mod structure;
mod work;
mod workflow;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::boosting::{TreeEnsemble, TreeTrainer, apply_inverse_link, should_stop_early};
    #[pymodule_export]
    use crate::linear::{ElasticNetRows, RidgeFits, generalised_linear, least_squares, linear_inference};
    #[pymodule_export]
    use crate::network::{NetworkTrainer, predict_network};
    #[pymodule_export]
    use crate::other_learning::{
        commands::{impute, policy},
        impute::{fill_missing, fit_imputer},
        neighbours::{
            fit_procrustes, fit_umap, nearest_rows, place_in_umap, predict_spread, spread_labels, umap_curve,
        },
        rewards::{bandit_choose, bandit_coefficients, bandit_learn, fit_lspi, new_bandit},
        sources::{fit_dictionary, fit_ica, sparse_codes},
    };
    #[pymodule_export]
    use crate::predictions::{linear_classes, linear_means, linear_score};
    #[pymodule_export]
    use crate::preprocessing::{
        check_finite, column_spreads, polynomial_features, polynomial_width, rescale, sparse_polynomial_features,
    };
    #[pymodule_export]
    use crate::quantile::fit_quantile_regression;
    #[pymodule_export]
    use crate::structure::{
        kde::DensityTree,
        kmeans::{centre_distances, fit_kmeans, inertia, nearest_centres},
        mixture::{draw_from_mixture, fit_mixture, likeliest_components, mixture_parameters, score_mixture},
        pca::{apply_axes, fit_pca, pca_log_densities},
    };
    #[pymodule_export]
    use crate::work::set_threads;
    #[pymodule_export]
    use crate::workflow::distributed::{Packer, Task};
    #[pymodule_export]
    use crate::workflow::serving::RowPredictor;
    #[pymodule_export]
    use crate::workflow::{cluster, denoise, density, fit, inspect, model::SavedModel, reduce, run_command};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
