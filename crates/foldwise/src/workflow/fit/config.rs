//! The settings and thresholds of the model search.

use super::capacity::{Capacity, FamilySet};
use super::deadline::Deadline;
use super::ensemble::EnsembleConfig;
use super::options::{FitOptions, PenaltyName, Select};

/// Everything that steers the search. [`Default`] holds the thresholds that `fit` uses.
#[derive(Clone, Debug)]
pub struct SearchConfig {
    pub capacity: Capacity,
    pub families: FamilySet,
    pub deadline: Deadline,
    /// The bytes of `--memory`, if it is given.
    pub memory_limit: Option<u64>,
    pub penalty: PenaltyName,
    pub select: Select,
    /// Whether a regression under squared error may use a log link.
    pub allows_log_link: bool,
    pub seed: u64,
    pub budget: SearchBudget,
    pub acceptance: AcceptanceConfig,
    pub smoothing: SmoothingConfig,
    pub screening: ScreeningConfig,
    pub kernel: KernelConfig,
    pub unlabelled: UnlabelledConfig,
    pub extrapolation: ExtrapolationConfig,
    pub ensemble: EnsembleConfig,
}

/// Limits on the search's cost.
#[derive(Clone, Copy, Debug)]
pub struct SearchBudget {
    /// The most cells in a candidate's design matrix.
    pub max_design_cells: usize,
    /// The most features of all splines, interactions and kernels together.
    pub max_smooth_features: usize,
    /// The most rounds of marginal-likelihood tuning per candidate.
    pub max_tuning_rounds: usize,
    pub max_interaction_rounds: usize,
    /// The most variables whose pairs are score-tested at all, by their leading product.
    pub max_prescreened_variables: usize,
    /// Whether to try the costly candidates that seldom win: kernels, and one shared penalty on a wide table.
    pub tries_costly_candidates: bool,
    pub max_polynomial_degree: usize,
    pub max_polynomial_features: usize,
}

impl SearchBudget {
    pub const FULL: Self = Self {
        max_design_cells: 12 << 20,
        max_smooth_features: 700,
        max_tuning_rounds: 2,
        max_interaction_rounds: 4,
        max_prescreened_variables: 400,
        tries_costly_candidates: true,
        max_polynomial_degree: 12,
        max_polynomial_features: 2000,
    };

    /// For auxiliary models, which need no precision.
    pub const REDUCED: Self = Self {
        max_smooth_features: 120,
        max_tuning_rounds: 1,
        max_interaction_rounds: 1,
        max_prescreened_variables: 20,
        tries_costly_candidates: false,
        ..Self::FULL
    };
}

/// What a larger model must gain to replace a simpler one. Gains are fractions of the loss.
#[derive(Clone, Copy, Debug)]
pub struct AcceptanceConfig {
    /// In nats, summed over the training rows.
    pub min_log_likelihood_gain: f64,
    pub min_gain: f64,
    /// Kernel features cannot be plotted.
    pub min_kernel_gain: f64,
    /// Where trees or a network would share the log link, which costs them accuracy on a target that does not need it.
    pub min_shared_log_link_gain: f64,
    /// Several representations are tried, and labels are few.
    pub min_unlabelled_gain: f64,
}

/// The priors and the sizes of terms.
#[derive(Clone, Copy, Debug)]
pub struct SmoothingConfig {
    /// A feature stays while its prior variance exceeds this multiple of its sampling variance.
    pub min_signal_to_noise: f64,
    /// A spline's prior variance starts at no less than this multiple of its sampling variance.
    pub min_initial_signal_to_noise: f64,
    /// Multiplies a regression's tuned penalty, because real noise is heteroscedastic and heavy-tailed.
    pub regression_penalty_factor: f64,
    pub max_spline_count: usize,
    pub max_term_features: usize,
    /// A variable with more levels waits for the final fit, unless it can remove `min_high_cardinality_gain`.
    pub high_cardinality_level_count: usize,
    pub min_high_cardinality_gain: f64,
}

/// The score tests that propose terms.
#[derive(Clone, Copy, Debug)]
pub struct ScreeningConfig {
    /// The number of leading basis functions that represent a variable.
    pub function_count: usize,
    /// A term is tried if its gain exceeds this fraction of the expected maximum under the null hypothesis.
    pub min_fraction_of_null_gain: f64,
    /// The most variables that are tested in pairs.
    pub max_interacting_variables: usize,
    /// The most pairs that are extended to triples.
    pub max_extended_pairs: usize,
    pub max_terms_per_round: usize,
    /// A round of interactions that removes less than this fraction of the loss is the last.
    pub min_round_gain: f64,
    /// Of two numbers whose ranks have a higher squared correlation, only the stronger interacts.
    pub max_squared_rank_correlation: f64,
    /// A table is wide if it has more numbers than half its rows, clamped to this range.
    pub wide_table_range: (usize, usize),
}

/// The Nyström features.
#[derive(Clone, Copy, Debug)]
pub struct KernelConfig {
    /// Kernels are tried if interactions removed this fraction of the loss.
    pub min_interaction_gain: f64,
    pub max_variables: usize,
    pub max_centers: usize,
    /// A center is a mean of at least this many rows, so that it discloses none.
    pub min_rows_per_center: usize,
    /// The total variance of the coordinates. A larger value narrows the kernel.
    pub total_variance: f64,
}

/// The features learned from unlabelled rows.
#[derive(Clone, Copy, Debug)]
pub struct UnlabelledConfig {
    pub min_row_count: usize,
    /// A graph's rows are stored in the model file.
    pub max_row_count: usize,
    pub max_cells: usize,
    pub max_eigenfunctions: usize,
    pub max_atoms: usize,
    /// A rarer level is not an input.
    pub min_level_frequency: f64,
    /// The prior variance of the roughest eigenfunction over the smoothest's. It sets label spreading's alpha.
    pub min_prior_ratio: f64,
}

/// How far a searched model extrapolates. Horizons are multiples of the training range.
#[derive(Clone, Copy, Debug)]
pub struct ExtrapolationConfig {
    /// An effect is linear if a line explains this fraction of its variance.
    pub min_linear_r2: f64,
    /// A linear effect's spline is dropped if its Wald statistic is below this.
    pub min_spline_statistic: f64,
    /// For a linear effect, or a trend in time.
    pub input_horizon: f64,
    /// The same under a log link, where a linear effect grows exponentially.
    pub log_link_input_horizon: f64,
    pub log_link_time_horizon: f64,
    /// For the prediction, against the target's range.
    pub output_horizon: f64,
    /// The fraction of the held-out loss that a ceiling must remove in a log-link model with no interactions.
    pub min_ceiling_gain: f64,
    /// The fraction of the held-out loss that a lower, safer ceiling may cost.
    pub max_ceiling_cost: f64,
}

impl Default for SearchConfig {
    fn default() -> Self {
        Self {
            capacity: Capacity::Additive,
            families: FamilySet::ADDITIVE,
            deadline: Deadline::start(None),
            memory_limit: None,
            ensemble: EnsembleConfig::default(),
            penalty: PenaltyName::Ridge,
            select: Select::Cv,
            allows_log_link: false,
            seed: 0,
            budget: SearchBudget::FULL,
            acceptance: AcceptanceConfig {
                min_log_likelihood_gain: 1.5,
                min_gain: 0.001,
                min_kernel_gain: 0.02,
                min_shared_log_link_gain: 0.08,
                min_unlabelled_gain: 0.08,
            },
            smoothing: SmoothingConfig {
                min_signal_to_noise: 0.15,
                min_initial_signal_to_noise: 10.0,
                regression_penalty_factor: 1.6,
                max_spline_count: 100,
                max_term_features: 160,
                high_cardinality_level_count: 400,
                min_high_cardinality_gain: 0.01,
            },
            screening: ScreeningConfig {
                function_count: 6,
                min_fraction_of_null_gain: 0.6,
                max_interacting_variables: 40,
                max_extended_pairs: 10,
                max_terms_per_round: 8,
                min_round_gain: 0.004,
                max_squared_rank_correlation: 0.97,
                wide_table_range: (60, 600),
            },
            kernel: KernelConfig {
                min_interaction_gain: 0.05,
                max_variables: 12,
                max_centers: 200,
                min_rows_per_center: 3,
                total_variance: 1.5,
            },
            unlabelled: UnlabelledConfig {
                min_row_count: 50,
                max_row_count: 6000,
                max_cells: 1 << 20,
                max_eigenfunctions: 92,
                max_atoms: 48,
                min_level_frequency: 0.02,
                min_prior_ratio: 0.01,
            },
            extrapolation: ExtrapolationConfig {
                min_linear_r2: 0.97,
                min_spline_statistic: 8.0,
                input_horizon: 2.0,
                log_link_input_horizon: 0.5,
                log_link_time_horizon: 1.0,
                output_horizon: 2.0,
                min_ceiling_gain: 0.05,
                max_ceiling_cost: 0.01,
            },
        }
    }
}

impl SearchConfig {
    pub fn from_options(options: &FitOptions) -> Self {
        Self {
            capacity: options.features,
            families: options.get_families(),
            deadline: Deadline::start(options.time_limit),
            memory_limit: options.shared.read.memory,
            // Without a place in the blend, the additive model only chooses the link and gives a reference.
            budget: if options.get_families().additive { SearchBudget::FULL } else { SearchBudget::REDUCED },
            penalty: options.penalty,
            select: options.select,
            allows_log_link: options.find_regression_option().is_none() && options.offset.is_none(),
            seed: options.shared.seed,
            ..Self::default()
        }
    }

    /// Whether trees are tried on `row_count` training rows. The additive stages then leave costly terms to them.
    pub fn defers_to_ensemble(&self, row_count: usize) -> bool {
        self.families.trees && row_count >= self.ensemble.min_deferring_row_count
    }

    /// Whether work that holds `byte_count` bytes should run one part at a time. That changes no result.
    pub fn is_memory_short(&self, byte_count: usize) -> bool {
        self.memory_limit.is_some_and(|limit| byte_count as u64 > limit / 2)
    }

    /// Whether some trees start from the additive model.
    pub fn has_residual_trees(&self, output_count: usize) -> bool {
        self.families.trees && self.families.additive && output_count <= self.ensemble.trees.max_residual_output_count
    }

    /// The settings of a search that may take `fraction` of the remaining time.
    pub fn take_time(&self, fraction: f64) -> Self {
        Self { deadline: self.deadline.take_fraction(fraction), ..self.clone() }
    }

    /// The default search under [`SearchBudget::REDUCED`].
    pub fn reduced(seed: u64) -> Self {
        Self { budget: SearchBudget::REDUCED, seed, ..Self::default() }
    }
}
