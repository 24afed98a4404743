//! `fit` on simulated tables whose truth is known.

mod bounds;
mod capacity;
mod command;
mod coverage;
mod dependence;
mod diagnosis;
mod ensemble;
mod findings;
mod monitoring;
#[path = "../../../examples/calibration/study/mod.rs"]
mod study;
mod weights;

use foldwise::model::{FindingKind, FitSummary, Model};
use serde_json::{Value, json};
use study::simulation::{Simulation, predict_columns};
use study::{compute_mean, compute_rate, map_seeds};

impl Simulation {
    fn predict_means(&self, model: &Model) -> Vec<f64> {
        predict_columns(model, &self.to_table(), None).remove(0)
    }

    fn compute_rmse(&self, model: &Model) -> f64 {
        let predictions = self.predict_means(model);
        compute_mean(predictions.iter().zip(self.targets()).map(|(prediction, y)| (prediction - y).powi(2))).sqrt()
    }

    /// Whether each row's target is inside its 90% prediction interval.
    fn check_intervals(&self, model: &Model) -> Vec<bool> {
        let columns = predict_columns(model, &self.to_table(), Some(0.9));
        self.targets().iter().enumerate().map(|(row, y)| (columns[1][row]..=columns[2][row]).contains(y)).collect()
    }
}

/// The options that limit the search to the GAM.
fn make_additive_options() -> Value {
    json!({"features": "additive"})
}

/// Three features, of which `x0` has the slope 1, and noise of variance 1.
fn draw_linear_table(seed: u64, row_count: usize) -> Simulation {
    Simulation::new(seed, row_count, 3).with_numbers("y", |x, random| x[0] + random.draw_normal())
}

fn list_finding_kinds(summary: &FitSummary) -> Vec<FindingKind> {
    summary.findings.iter().map(|finding| finding.kind).collect()
}

fn render_report(model: &Model) -> String {
    foldwise::report::render_html(model.summary().unwrap())
}
