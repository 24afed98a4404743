//! Distributions of rows for which the default split is right, and no finding is due.

use std::f64::consts::TAU;

use rand_distr::{Gamma, StudentT};

use super::simulation::Simulation;

pub struct Population {
    pub name: &'static str,
    /// Takes a seed and a row count.
    pub draw: fn(u64, usize) -> Simulation,
}

fn draw_features(seed: u64, row_count: usize) -> Simulation {
    Simulation::new(seed, row_count, 4)
}

fn add_normal_target(table: Simulation) -> Simulation {
    table.with_numbers("y", |x, random| x[0] + 0.5 * x[1] + random.draw_normal())
}

/// Replaces each feature by `transform` of its index and its row.
fn transform_features(table: Simulation, transform: fn(usize, &[f64]) -> f64) -> Simulation {
    (0..4)
        .fold(table, |table, index| table.with_numbers(&format!("z{index}"), |x, _| transform(index, x)))
        .without_column("x0")
        .without_column("x1")
        .without_column("x2")
        .without_column("x3")
}

/// Populations whose targets or sampling test the intervals.
pub const TARGET_POPULATIONS: [Population; 9] = [
    Population { name: "normal", draw: |seed, row_count| add_normal_target(draw_features(seed, row_count)) },
    Population {
        name: "skewed",
        draw: |seed, row_count| {
            draw_features(seed, row_count).with_numbers("y", |x, random| (0.5 * x[0] + random.draw_normal()).exp())
        },
    },
    Population {
        name: "heavy-tailed",
        draw: |seed, row_count| {
            draw_features(seed, row_count)
                .with_numbers("y", |x, random| x[0] + random.draw(StudentT::new(4.0).unwrap()))
        },
    },
    Population {
        name: "zero-inflated",
        draw: |seed, row_count| {
            draw_features(seed, row_count).with_numbers("y", |x, random| {
                random.draw_bernoulli(x[0] - 2.0) * (5.0 + 0.5 * x[1] + 0.7 * random.draw_normal()).exp()
            })
        },
    },
    Population {
        name: "weighted",
        draw: |seed, row_count| {
            add_normal_target(draw_features(seed, row_count))
                .with_numbers("weight", |x, random| 1000.0 * (0.3 * x[1] + 0.6 * random.draw_normal()).exp())
        },
    },
    Population {
        name: "grouped",
        draw: |seed, row_count| {
            let table = draw_features(seed, row_count).with_group_effects("effect", 5);
            let table = table.with_numbers("y", |x, random| x[0] + x[4] + 0.5 * random.draw_normal());
            table.without_column("effect").with_group_indices("group", 5)
        },
    },
    Population {
        name: "binary",
        draw: |seed, row_count| {
            draw_features(seed, row_count)
                .with_numbers("y", |x, random| random.draw_bernoulli(1.5 * x[0] - x[1]))
                .into_levels()
        },
    },
    Population {
        name: "imbalanced",
        draw: |seed, row_count| {
            draw_features(seed, row_count)
                .with_numbers("y", |x, random| random.draw_bernoulli(1.5 * x[0] - 3.2))
                .into_levels()
        },
    },
    Population {
        name: "multiclass",
        draw: |seed, row_count| {
            let table = draw_features(seed, row_count);
            table.with_numbers("y", |x, random| random.draw_class(&[0.0, 1.5 * x[0], 1.5 * x[1]])).into_levels()
        },
    },
];

/// Populations whose features could be mistaken for dependence.
pub const FEATURE_POPULATIONS: [Population; 6] = [
    Population {
        name: "mixture",
        draw: |seed, row_count| {
            // The 30 centers are the same for every seed.
            let centers = Simulation::new(u64::MAX, 30, 4).columns;
            let mut table =
                Simulation::new(seed, row_count, 0).with_numbers("center", |_, random| random.draw_index(30));
            for column in centers {
                table = table
                    .with_numbers(&column.name, |x, random| column.values[x[0] as usize] + 0.3 * random.draw_normal());
            }
            add_normal_target(table.without_column("center"))
        },
    },
    Population {
        name: "rounded",
        draw: |seed, row_count| {
            let round = |index: usize, x: &[f64]| (x[index] * [10.0, 5.0, 1.0, 1.0][index]).round() / 5.0;
            transform_features(draw_features(seed, row_count), round)
                .with_numbers("y", |x, random| (x[0] + x[1] + random.draw_normal()).round())
        },
    },
    Population {
        name: "collinear",
        draw: |seed, row_count| {
            add_normal_target(transform_features(draw_features(seed, row_count), |index, x| {
                x[0] + 0.2 * index as f64 * x[0].tanh()
            }))
        },
    },
    Population {
        name: "sparse",
        draw: |seed, row_count| {
            add_normal_target(transform_features(draw_features(seed, row_count), |index, x| x[index].max(0.0).powi(2)))
        },
    },
    Population {
        name: "amounts",
        draw: |seed, row_count| {
            let add_amount = |table: Simulation, name| {
                table.with_numbers(name, |_, random| random.draw(Gamma::new(0.5, 1.0).unwrap()))
            };
            add_normal_target(["x0", "x1"].into_iter().fold(Simulation::new(seed, row_count, 0), add_amount))
        },
    },
    Population {
        name: "seasonal",
        draw: |seed, row_count| {
            let table = Simulation::new(seed, row_count, 2)
                .with_numbers("day", |_, random| random.draw_index(1461))
                .into_dates();
            table.with_numbers("y", |x, random| {
                x[0] + (TAU * x[2] / 365.25).sin() + f64::from(x[2] % 7.0 < 2.0) + 0.001 * x[2] + random.draw_normal()
            })
        },
    },
];
