//! Coverage of the coefficient intervals of `--features linear --penalty none`.

use foldwise::model::{CovarianceType, Decision};
use rand_distr::{Gamma, Poisson, StudentT};
use serde_json::json;

use super::map_seeds;
use super::simulation::{Random, Simulation};

/// The coefficient of `x0` in every design. That of `x1` is 0.
const SLOPE: f64 = 0.5;
const ROW_COUNT: usize = 600;

pub struct Design {
    pub name: &'static str,
    pub family: Option<&'static str>,
    pub expected_covariance: CovarianceType,
    pub draw: fn(u64) -> Simulation,
}

pub struct CoefficientResult {
    pub covariance: CovarianceType,
    /// The fraction of the two slopes that lie in their intervals.
    pub coverage: f64,
}

fn draw_target(seed: u64, compute: fn(&[f64], &mut Random<'_>) -> f64) -> Simulation {
    Simulation::new(seed, ROW_COUNT, 2).with_numbers("y", compute)
}

fn draw_poisson(mean: f64, random: &mut Random<'_>) -> f64 {
    random.draw(Poisson::new(mean.max(1e-9)).unwrap())
}

pub const DESIGNS: [Design; 11] = [
    Design {
        name: "normal",
        family: None,
        expected_covariance: CovarianceType::ModelBased,
        draw: |seed| draw_target(seed, |x, random| SLOPE * x[0] + random.draw_normal()),
    },
    Design {
        name: "heavy-tailed",
        family: None,
        expected_covariance: CovarianceType::ModelBased,
        draw: |seed| draw_target(seed, |x, random| SLOPE * x[0] + random.draw(StudentT::new(3.0).unwrap())),
    },
    Design {
        name: "heteroscedastic",
        family: None,
        expected_covariance: CovarianceType::Sandwich,
        draw: |seed| draw_target(seed, |x, random| SLOPE * x[0] + (0.2 + x[1].abs()) * random.draw_normal()),
    },
    Design {
        name: "Poisson",
        family: Some("poisson"),
        expected_covariance: CovarianceType::ModelBased,
        draw: |seed| draw_target(seed, |x, random| draw_poisson((1.0 + SLOPE * x[0]).exp(), random)),
    },
    Design {
        name: "zero-inflated Poisson",
        family: Some("poisson"),
        expected_covariance: CovarianceType::Sandwich,
        draw: |seed| {
            draw_target(seed, |x, random| {
                random.draw_bernoulli(-1.0) * draw_poisson((2.0 + SLOPE * x[0]).exp(), random)
            })
        },
    },
    Design {
        name: "Gamma",
        family: Some("gamma"),
        expected_covariance: CovarianceType::ModelBased,
        draw: |seed| draw_target(seed, |x, random| (SLOPE * x[0]).exp() * random.draw(Gamma::new(2.0, 1.0).unwrap())),
    },
    Design {
        name: "imbalanced",
        family: None,
        expected_covariance: CovarianceType::ModelBased,
        draw: |seed| draw_target(seed, |x, random| random.draw_bernoulli(SLOPE * x[0] - 2.5)).into_levels(),
    },
    Design {
        name: "multiclass",
        family: None,
        expected_covariance: CovarianceType::ModelBased,
        draw: |seed| {
            draw_target(seed, |x, random| random.draw_class(&[SLOPE * x[0], 0.0, -SLOPE * x[0]])).into_levels()
        },
    },
    Design {
        name: "weighted",
        family: None,
        expected_covariance: CovarianceType::Sandwich,
        draw: |seed| {
            draw_target(seed, |x, random| SLOPE * x[0] + random.draw_normal())
                .with_numbers("weight", |_, random| (1000.0 * (0.7 * random.draw_normal()).exp()).ceil())
        },
    },
    Design {
        name: "grouped",
        family: None,
        expected_covariance: CovarianceType::ClusterRobust,
        draw: |seed| {
            let table =
                Simulation::new(seed, ROW_COUNT, 1).with_group_effects("x1", 10).with_group_effects("effect", 10);
            let table = table.with_numbers("y", |x, random| SLOPE * x[0] + x[2] + random.draw_normal());
            table.without_column("effect").with_group_indices("group", 10)
        },
    },
    Design {
        name: "autocorrelated",
        family: None,
        expected_covariance: CovarianceType::ClusterRobust,
        draw: |seed| {
            let table = Simulation::new(seed, ROW_COUNT, 2).with_autoregression(0.7, 1);
            let table = table.with_group_effects("error", 1).with_autoregression(0.7, 1);
            table.with_numbers("y", |x, _| SLOPE * x[0] + x[2]).without_column("error").with_group_indices("time", 1)
        },
    },
];

pub fn run_design(design: &Design, count: u64) -> Vec<CoefficientResult> {
    map_seeds(count, |seed| {
        let table = (design.draw)(seed);
        let time = table.find_values("time").map(|_| "time");
        let options = json!({"features": "linear", "penalty": "none", "family": design.family, "time": time});
        let summary = table.fit_summary(&options);
        let covers = |index: usize, truth: f64| {
            f64::from(summary.coefficients[index].interval.is_some_and(|(low, high)| (low..=high).contains(&truth)))
        };
        let covariance = summary.decisions.iter().find_map(|decision| match decision {
            Decision::StandardErrors(covariance) => Some(*covariance),
            _ => None,
        });
        CoefficientResult { covariance: covariance.unwrap(), coverage: covers(1, SLOPE).midpoint(covers(2, 0.0)) }
    })
}
