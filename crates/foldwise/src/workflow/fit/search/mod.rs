//! The model search: a list of stages, run by one loop with one acceptance rule.

mod blend;
mod history;
mod interactions;
mod kernel;
mod linear;
mod network;
mod polynomial;
mod splines;
mod text;
mod trees;
mod unlabelled;

use foldwise_core::pool;
use rayon::prelude::*;

pub use history::SearchHistory;

use super::capacity::FamilySet;
use super::validation::{ModelSpec, TrainingData, to_reported_error};
use crate::Result;
use crate::data::NumberProfile;
use crate::wording::number;

/// To add a stage, implement [`SearchStage`] in a new file and list it here.
const ADDITIVE_STAGES: &[&dyn SearchStage] = &[
    &linear::LinearStage,
    &polynomial::PolynomialStage,
    &splines::SplineStage,
    &interactions::InteractionStage,
    &kernel::KernelStage,
    &unlabelled::UnlabelledStage,
];
const ENSEMBLE_STAGES: &[&dyn SearchStage] =
    &[&text::TextStage, &trees::TreeStage, &network::NetworkStage, &blend::BlendStage];

type Proposals = Vec<Box<dyn ModelSpec>>;

trait SearchStage: Sync {
    /// What the progress display shows.
    fn get_progress_label(&self) -> &'static str;

    /// Whether `--time-limit` may skip it, once there is a model of a requested family.
    fn is_optional(&self) -> bool {
        true
    }

    /// The candidates to cross-validate next, simplest first. The stage is called again until it proposes none.
    /// `round` counts its earlier calls.
    fn propose_candidates(&self, data: &TrainingData<'_>, history: &SearchHistory, round: usize) -> Result<Proposals>;
}

fn to_proposals<Spec: ModelSpec + 'static>(specs: impl IntoIterator<Item = Spec>) -> Proposals {
    specs.into_iter().map(|spec| Box::new(spec) as Box<dyn ModelSpec>).collect()
}

fn run_stages(
    stages: &[&dyn SearchStage],
    data: &TrainingData<'_>,
    history: &mut SearchHistory,
    has_time: impl Fn(&SearchHistory) -> bool,
) -> Result<()> {
    for stage in stages {
        for round in 0.. {
            if stage.is_optional() && !has_time(history) {
                break;
            }
            let proposals = stage.propose_candidates(data, history, round)?;
            if proposals.is_empty() {
                break;
            }
            pool::stage(describe_progress(stage.get_progress_label(), data, history));
            let results: Vec<_> =
                proposals.into_par_iter().map(|spec| spec.cross_validate(data)).collect::<Result<_>>()?;
            for result in results {
                history.add_candidate(result);
            }
        }
    }
    Ok(())
}

fn describe_progress(label: &str, data: &TrainingData<'_>, history: &SearchHistory) -> String {
    let losses = history.candidates.iter().map(|candidate| candidate.score.validation_loss);
    let Some(best_loss) = losses.reduce(f64::min) else { return label.to_owned() };
    let name = if data.objective().is_least_squares() { "RMSE" } else { "loss" };
    format!("{label}; best validation {name} {}", number(to_reported_error(data.objective(), best_loss)))
}

pub fn run_additive_stages(data: &TrainingData<'_>) -> Result<SearchHistory> {
    let deadline = data.config.deadline;
    let is_last = data.config.families == FamilySet::ADDITIVE;
    let mut history = SearchHistory::new(data);
    run_stages(ADDITIVE_STAGES, data, &mut history, |history| {
        history.candidates.is_empty()
            || if is_last { deadline.allows_validation() } else { deadline.allows_additive_stage() }
    })?;
    Ok(history)
}

pub fn run_ensemble_stages(data: &TrainingData<'_>, history: &mut SearchHistory) -> Result<()> {
    let target_variance = NumberProfile::from_values(data.targets()).std_dev().powi(2);
    let is_exact = data.objective().is_least_squares()
        && !data.has_offsets()
        && history.selected().score.validation_loss < data.config.ensemble.exact_loss_fraction * target_variance;
    if is_exact && data.config.families.additive {
        return Ok(());
    }
    run_stages(ENSEMBLE_STAGES, data, history, |history| {
        data.config.deadline.allows_validation()
            || (!data.config.families.additive && history.list_members().is_empty())
    })
}

/// Runs every stage on the training rows.
pub fn run_search(data: &TrainingData<'_>) -> Result<SearchHistory> {
    let mut history = run_additive_stages(data)?;
    run_ensemble_stages(data, &mut history)?;
    Ok(history)
}
