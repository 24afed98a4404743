//! Tables of dependent rows, and how often `--split auto` detects them.

use foldwise::model::SplitStrategy;
use serde_json::json;

use super::simulation::Simulation;
use super::{compute_rate, map_seeds};

/// Entities that are each measured several times. Their targets are independent of their features.
#[derive(Clone, Copy)]
pub struct Entities {
    pub entity_count: usize,
    pub rows_per_entity: usize,
    pub feature_count: usize,
    /// The standard deviation of a feature within an entity, over that between entities.
    pub jitter: f64,
    /// The number of further features that are drawn afresh for each row.
    pub free_feature_count: usize,
    /// The name of a column that identifies the entity.
    pub key: Option<&'static str>,
}

impl Entities {
    pub const DEFAULT: Self = Self {
        entity_count: 80,
        rows_per_entity: 10,
        feature_count: 6,
        jitter: 0.03,
        free_feature_count: 0,
        key: None,
    };

    pub fn draw(&self, seed: u64) -> Simulation {
        let add_column = |table: Simulation, name: &str, jitter: f64| {
            let table = table.with_group_effects("latent", self.rows_per_entity);
            table
                .with_numbers(name, |x, random| x[x.len() - 1] + jitter * random.draw_normal())
                .without_column("latent")
        };
        let mut table = Simulation::new(seed, self.entity_count * self.rows_per_entity, self.free_feature_count);
        for index in 0..self.feature_count {
            table = add_column(table, &format!("m{index}"), self.jitter);
        }
        if let Some(key) = self.key {
            table = table.with_group_indices(key, self.rows_per_entity).into_levels();
        }
        add_column(table, "y", 0.5).shuffle_rows()
    }
}

/// Five rows on each of 300 days, in random order, with a shared AR(1) error that has this `coefficient`.
pub fn draw_panel(seed: u64, coefficient: f64) -> Simulation {
    let table = Simulation::new(seed, 1500, 1).with_group_effects("error", 5).with_autoregression(coefficient, 5);
    let table = table.with_numbers("y", |x, random| x[0] + 0.3 * x[1] + random.draw_normal());
    table.without_column("error").with_group_indices("date", 5).into_dates().shuffle_rows()
}

/// Independent rows from `level_count` levels of the column `name`, each with its own effect and coordinates.
pub fn draw_regions(seed: u64, name: &str, level_count: usize, free_feature_count: usize) -> Simulation {
    let table = Simulation::new(seed, 15 * level_count, free_feature_count).with_group_indices(name, 15).into_levels();
    let table =
        ["latitude", "longitude", "effect"].iter().fold(table, |table, name| table.with_group_effects(name, 15));
    table.with_numbers("y", |x, random| x[x.len() - 1] + random.draw_normal()).without_column("effect").shuffle_rows()
}

/// The fraction of `count` tables whose split is not the random one.
pub fn measure_switch_rate(count: u64, draw: impl Fn(u64) -> Simulation + Sync) -> f64 {
    let strategies = map_seeds(count, |seed| draw(seed).fit_summary(&json!({"features": "linear"})).split.strategy);
    compute_rate(&strategies, |strategy| *strategy != SplitStrategy::Random)
}
