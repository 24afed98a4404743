//! The settings of the ensemble's stages.

/// Gains are fractions of the validation loss.
#[derive(Clone, Copy, Debug)]
pub struct EnsembleConfig {
    /// What a blend must gain over the additive model.
    pub min_blend_gain: f64,
    /// An additive model whose loss is below this fraction of the target's variance leaves nothing to gain.
    pub exact_loss_fraction: f64,
    /// What a member must add to the blend, to repay its final fits.
    pub min_member_gain: f64,
    /// On few rows, a member needs only this weight.
    pub min_member_weight: f64,
    /// Splits are validated until they hold out this many rows.
    pub min_validation_rows: usize,
    pub max_validation_rows: usize,
    /// From this many training rows, one split is validated.
    pub single_split_row_count: usize,
    /// An earlier fit stands in for a final one if it has this fraction of its rows.
    pub min_reused_row_fraction: f64,
    /// A member averages its fits, with weights proportional to this power of their row counts.
    pub fit_weight_power: f64,
    /// From this many training rows, the additive stages leave costly terms to the other families.
    pub min_deferring_row_count: usize,
    /// They then run this many rounds of interactions, up to each number of outputs. With more, they run none.
    pub interaction_rounds_by_outputs: [(usize, usize); 2],
    /// They then fit splines only if the variables times the outputs are at most this.
    pub max_deferring_spline_count: usize,
    /// They then also give only this many levels of a classification's categories an effect.
    pub max_deferring_level_count: usize,
    /// Final fits to fewer rows than this are repeated with other seeds.
    pub repeated_fit_row_count: usize,
    pub trees: TreeConfig,
    pub crosses: CrossConfig,
    pub network: NetworkConfig,
    pub text: TextConfig,
}

#[derive(Clone, Copy, Debug)]
pub struct TreeConfig {
    /// With fewer training rows, `--features auto` tries no trees.
    pub min_row_count: usize,
    pub learning_rate: f64,
    pub multiclass_learning_rate: f64,
    pub max_iteration_count: usize,
    /// Limits the iterations times the outputs.
    pub max_output_iterations: usize,
    pub max_stale_iteration_count: usize,
    pub rows_per_leaf: usize,
    pub leaf_count_range: (usize, usize),
    pub min_leaf_size: usize,
    pub l2_penalty: f64,
    pub multiclass_l2_penalty: f64,
    /// The fraction of the rows that a tree reads: the second up to `full_fraction_row_count` rows, then less.
    pub row_fraction_range: (f64, f64),
    pub full_fraction_row_count: usize,
    pub node_feature_fraction: f64,
    /// With more outputs, no trees start from the additive model, which then has no interactions.
    pub max_residual_output_count: usize,
    /// A fit is abandoned once its projected loss exceeds the additive model's by this factor.
    pub max_projected_loss_ratio: f64,
    /// A variable with more levels is read only through its target statistics.
    pub max_native_level_count: usize,
    /// A final fit's iteration count grows as this power of its rows.
    pub iteration_growth_power: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct CrossConfig {
    /// A variable with this many levels gets target statistics.
    pub min_level_count: usize,
    pub max_crossed_variables: usize,
    pub max_cross_count: usize,
    /// The log-likelihood, in nats, that a cross must gain on the additive model's residuals.
    pub min_gain: f64,
    /// The same where at least two of its variables are large categories, whose crosses seldom hurt.
    pub min_large_category_gain: f64,
    /// The weight of the overall mean in a shrunken mean, in rows.
    pub prior_weight: f64,
    /// Only the most frequent classes get a statistic.
    pub max_class_count: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct NetworkConfig {
    /// With fewer training rows, `--features auto` tries no network.
    pub min_row_count: usize,
    pub pilot_epoch_count: usize,
    /// The pilot's gain in the blend from which each epoch count is used, ascending.
    pub epoch_counts_by_gain: [(f64, usize); 2],
    /// Limits the epochs times the rows of the pilot. Longer schedules get proportionally more.
    pub max_pilot_row_visits: usize,
    /// With more variables, numbers get no periodic embedding.
    pub max_embedded_variables: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct TextConfig {
    /// An n-gram must occur in this many training rows.
    pub min_document_count: usize,
    /// The most weights of one text variable. The rarest n-grams are dropped first.
    pub max_weight_count: usize,
    /// The first ridge penalty tried, against the summed loss, and the ratio between successive ones.
    pub max_penalty: f64,
    pub penalty_ratio: f64,
    pub max_penalty_count: usize,
    /// The scale of the other variables' features beside the n-grams.
    pub variable_scale: f64,
    /// The rows added to an n-gram's class counts, in proportion to the classes' sizes.
    pub count_smoothing: f64,
}

impl TreeConfig {
    pub fn get_row_fraction(&self, row_count: usize) -> f64 {
        let (min, max) = self.row_fraction_range;
        (max * (self.full_fraction_row_count as f64 / row_count as f64).cbrt()).clamp(min, max)
    }
}

impl EnsembleConfig {
    pub fn get_interaction_round_count(&self, output_count: usize) -> usize {
        let limit =
            self.interaction_rounds_by_outputs.iter().find(|(max_output_count, _)| output_count <= *max_output_count);
        limit.map_or(0, |&(_, round_count)| round_count)
    }
}

impl Default for EnsembleConfig {
    fn default() -> Self {
        Self {
            min_blend_gain: 0.005,
            exact_loss_fraction: 1e-7,
            min_member_gain: 0.001,
            min_member_weight: 0.05,
            min_validation_rows: 3000,
            max_validation_rows: 24_000,
            single_split_row_count: 60_000,
            min_reused_row_fraction: 0.85,
            fit_weight_power: 3.0,
            min_deferring_row_count: 2000,
            interaction_rounds_by_outputs: [(1, 3), (10, 1)],
            max_deferring_spline_count: 300,
            max_deferring_level_count: 1000,
            repeated_fit_row_count: 8000,
            trees: TreeConfig {
                min_row_count: 200,
                learning_rate: 0.06,
                multiclass_learning_rate: 0.15,
                max_iteration_count: 1500,
                max_output_iterations: 14_000,
                max_stale_iteration_count: 30,
                rows_per_leaf: 250,
                leaf_count_range: (24, 96),
                min_leaf_size: 4,
                l2_penalty: 3.0,
                multiclass_l2_penalty: 0.5,
                row_fraction_range: (0.5, 0.8),
                full_fraction_row_count: 25_000,
                node_feature_fraction: 0.5,
                max_residual_output_count: 10,
                max_projected_loss_ratio: 1.3,
                max_native_level_count: 48,
                iteration_growth_power: 0.6,
            },
            crosses: CrossConfig {
                min_level_count: 17,
                max_crossed_variables: 16,
                max_cross_count: 24,
                min_gain: 5.0,
                min_large_category_gain: 0.5,
                prior_weight: 3.0,
                max_class_count: 8,
            },
            network: NetworkConfig {
                min_row_count: 500,
                pilot_epoch_count: 8,
                epoch_counts_by_gain: [(0.01, 24), (0.08, 48)],
                max_pilot_row_visits: 300_000,
                max_embedded_variables: 100,
            },
            text: TextConfig {
                min_document_count: 2,
                max_weight_count: 1 << 20,
                max_penalty: 3.0,
                penalty_ratio: 0.3,
                max_penalty_count: 7,
                variable_scale: 0.5,
                count_smoothing: 2.0,
            },
        }
    }
}
