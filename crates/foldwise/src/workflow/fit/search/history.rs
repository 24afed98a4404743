//! The candidates that a search has tried, and the one selected.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use crate::Result;
use crate::model::ModelFamily;
use crate::workflow::fit::capacity::Capacity;
use crate::workflow::fit::ensemble::{Blend, EnsembleData, Member};
use crate::workflow::fit::gam::TunedGam;
use crate::workflow::fit::validation::{CvResult, SelectionCriterion, TrainingData};

pub struct SearchHistory {
    /// In the order tried.
    pub candidates: Vec<CvResult>,
    pub selected_index: usize,
    criterion: SelectionCriterion,
    /// Whether the user fixed the capacity, so that only the largest one built competes.
    is_capacity_forced: bool,
    /// The index of the best additive candidate.
    additive_index: usize,
    ensemble_data: OnceLock<Arc<EnsembleData>>,
}

impl SearchHistory {
    pub(super) fn new(data: &TrainingData<'_>) -> Self {
        let is_capacity_forced = matches!(data.config.capacity, Capacity::Splines | Capacity::Pairs | Capacity::Kernel);
        Self {
            candidates: Vec::new(),
            selected_index: 0,
            criterion: data.criterion,
            is_capacity_forced,
            additive_index: 0,
            ensemble_data: OnceLock::new(),
        }
    }

    pub fn selected(&self) -> &CvResult {
        &self.candidates[self.selected_index]
    }

    /// The best additive candidate.
    pub fn get_additive(&self) -> &CvResult {
        &self.candidates[self.additive_index]
    }

    /// What the ensemble's stages share. It is built on first use.
    pub(super) fn get_ensemble_data(&self, data: &TrainingData<'_>) -> Result<Arc<EnsembleData>> {
        let shared = match self.ensemble_data.get() {
            Some(shared) => shared.clone(),
            None => Arc::new(EnsembleData::new(data, self.get_additive())?),
        };
        Ok(self.ensemble_data.get_or_init(|| shared).clone())
    }

    /// The validated members of the ensemble. A network replaces its pilot.
    pub(super) fn list_members(&self) -> Vec<Arc<Member>> {
        let unblended = self.candidates.iter().filter(|candidate| !candidate.is_selectable);
        let blends = unblended.filter_map(|candidate| (candidate.model.as_ref() as &dyn Any).downcast_ref::<Blend>());
        let mut members: Vec<Arc<Member>> = blends.map(|blend| blend.members[0].1.clone()).collect();
        if let [.., pilot, _] = &members[..]
            && pilot.learner.get_family() == ModelFamily::Network
        {
            members.remove(members.len() - 2);
        }
        members
    }

    /// The criterion's estimate of a candidate's loss.
    pub fn estimate_loss(&self, candidate: &CvResult) -> f64 {
        self.criterion.estimate_loss(&candidate.score)
    }

    /// The lowest estimated loss of the candidates that satisfy `predicate`.
    pub fn find_min_loss(&self, predicate: impl Fn(&CvResult) -> bool) -> f64 {
        let candidates = self.candidates.iter().filter(|candidate| predicate(candidate));
        candidates.map(|candidate| self.estimate_loss(candidate)).fold(f64::INFINITY, f64::min)
    }

    /// The model of the candidate at `index`, if that is a GAM.
    pub(super) fn get_gam(&self, index: usize) -> Option<&TunedGam> {
        (self.candidates.get(index)?.model.as_ref() as &dyn Any).downcast_ref()
    }

    pub(super) fn add_candidate(&mut self, candidate: CvResult) {
        let is_blend_forced = self.ensemble_data.get().is_some_and(|shared| !shared.config.families.additive);
        self.candidates.push(candidate);
        let iter_selectable = || (0..self.candidates.len()).filter(|&index| self.candidates[index].is_selectable);
        let get_capacity = |index: usize| self.candidates[index].description.capacity;
        let required_capacity =
            iter_selectable().map(get_capacity).max().filter(|_| self.is_capacity_forced || is_blend_forced);
        // An ensemble competes with the additive model that was selected, and does not reopen that choice.
        let is_settled = |index: usize| {
            self.ensemble_data.get().is_some() && index != self.additive_index && get_capacity(index).is_additive()
        };
        let eligible: Vec<usize> = iter_selectable()
            .filter(|&index| required_capacity.map_or(!is_settled(index), |required| get_capacity(index) == required))
            .collect();
        let scores: Vec<_> = eligible.iter().map(|&index| self.candidates[index].score.clone()).collect();
        self.selected_index = eligible[self.criterion.select_model(&scores)];
        if self.ensemble_data.get().is_none() {
            self.additive_index = self.selected_index;
        }
        for (index, candidate) in self.candidates.iter().enumerate() {
            if index != self.additive_index {
                candidate.model.release_cache();
            }
        }
    }
}
