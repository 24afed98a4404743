//! A weighted sum of the additive model and the ensemble's members.

use std::sync::Arc;

use foldwise_core::kernels::add_scaled;
use foldwise_core::random::mix;
use foldwise_core::rows::Split;
use rayon::prelude::*;

use super::data::{EnsembleData, Predictions, ScoredRows};
use super::member::{FitJob, Member, MemberFit, Tuning, is_numerical_failure};
use super::streaming::continue_on_other_rows;
use super::weights::{BlendWeights, fit_blend_weights};
use crate::Result;
use crate::data::add_offsets;
use crate::model::{BlendMember, ComponentSum, ModelFamily};
use crate::workflow::fit::validation::{
    BlendFit, BuiltCapacity, CvPlan, CvResult, CvScores, FittedModel, LearningPoint, ModelDescription, ModelSpec,
    TrainingData, TunedModel,
};

/// The learning curve's smaller fits use these fractions of a split's training rows.
const LEARNING_CURVE_DIVISORS: [usize; 2] = [16, 4];
const MIN_LEARNING_CURVE_ROWS: usize = 30;
/// The selection bias of a member's weight, or of its hyperparameter in one split, in nats over the validation rows.
const SELECTION_BIAS_PER_PARAMETER: f64 = 0.5;

/// Selects among validated members, and fits their weights.
pub struct BlendSpec {
    pub data: Arc<EnsembleData>,
    pub members: Vec<Arc<Member>>,
}

impl BlendSpec {
    fn fit_weights(&self, members: &[Arc<Member>]) -> BlendWeights {
        let additive = self.data.config.families.additive.then_some(&self.data.additive_predictions);
        let predictions = members.iter().map(|member| &member.predictions).chain(additive);
        fit_blend_weights(&self.data, &predictions.map(|predictions| &predictions.validation[..]).collect::<Vec<_>>())
    }
}

impl ModelSpec for BlendSpec {
    fn cross_validate(self: Box<Self>, _: &TrainingData<'_>) -> Result<CvResult> {
        let config = &self.data.config.ensemble;
        let mut members = self.members.clone();
        let mut best = self.fit_weights(&members);
        while members.len() > 1 {
            let fit_without =
                |index: usize| (index, self.fit_weights(&[&members[..index], &members[index + 1..]].concat()));
            let reduced = (0..members.len()).into_par_iter().map(fit_without);
            let Some((index, reduced)) = reduced.min_by(|a, b| a.1.loss.total_cmp(&b.1.loss)) else { break };
            // On few rows, final fits are cheap, and averaging them gains more than validation can show.
            let is_kept = match self.data.search_row_count < config.repeated_fit_row_count {
                true => best.weights[index] >= config.min_member_weight,
                false => best.loss < (1.0 - config.min_member_gain) * reduced.loss,
            };
            if is_kept {
                break;
            }
            members.remove(index);
            best = reduced;
        }
        let additive_weight = best.weights.get(members.len()).copied().unwrap_or(0.0);
        let members = best.weights.into_iter().zip(members).collect();
        Ok(Blend { data: self.data, additive_weight, members }.into_result(true))
    }
}

/// `raw prediction = constant + sum(weight * (member - constant))`.
pub struct Blend {
    pub data: Arc<EnsembleData>,
    pub additive_weight: f64,
    pub members: Vec<(f64, Arc<Member>)>,
}

impl Blend {
    fn get_constant_weight(&self) -> f64 {
        1.0 - self.additive_weight - self.members.iter().map(|(weight, _)| weight).sum::<f64>()
    }

    fn combine_predictions<'a>(
        &self,
        rows: &ScoredRows,
        additive: &[f64],
        members: impl Iterator<Item = &'a [f64]>,
    ) -> Vec<f64> {
        let constant: Vec<f64> = self.data.constant.iter().map(|value| self.get_constant_weight() * value).collect();
        let mut raw_predictions = constant.repeat(additive.len() / constant.len());
        let offset_count = rows.offsets.len().min(raw_predictions.len());
        add_scaled(&mut raw_predictions[..offset_count], self.get_constant_weight(), &rows.offsets[..offset_count]);
        add_scaled(&mut raw_predictions, self.additive_weight, additive);
        for ((weight, _), predictions) in self.members.iter().zip(members) {
            add_scaled(&mut raw_predictions, *weight, predictions);
        }
        raw_predictions
    }

    fn compute_predictions(&self) -> Predictions {
        let combine = |rows: &ScoredRows, get: fn(&Predictions) -> &[f64]| {
            let members = self.members.iter().map(|(_, member)| get(&member.predictions));
            self.combine_predictions(rows, get(&self.data.additive_predictions), members)
        };
        Predictions {
            validation: combine(&self.data.validation, |predictions| &predictions.validation),
            training: combine(&self.data.training_subset, |predictions| &predictions.training),
        }
    }

    fn get_capacity(&self) -> BuiltCapacity {
        match &self.members[..] {
            [(_, member)] if self.additive_weight == 0.0 => BuiltCapacity::Single(member.learner.get_family()),
            _ => BuiltCapacity::Blend,
        }
    }

    pub fn into_result(self, is_selectable: bool) -> CvResult {
        let predictions = self.compute_predictions();
        let mut result = self.data.score_predictions(&predictions);
        if is_selectable {
            result.out_of_fold = self.data.merge_out_of_fold(&predictions.validation).into();
        }
        let row_ratio = self.data.search_row_count as f64 / self.data.validation.rows.len() as f64;
        let parameter_count = self.members.len() * (1 + self.data.splits.len());
        result.score.selection_bias += SELECTION_BIAS_PER_PARAMETER
            * row_ratio
            * parameter_count as f64
            * self.data.compute_noise_ratio(&predictions.validation);
        result.score.parameter_count +=
            self.members.iter().map(|(_, member)| member.count_parameters() as f64).sum::<f64>();
        result.description.capacity = self.get_capacity();
        CvResult { model: Arc::new(self), is_selectable, ..result }
    }

    /// How often `member` is fitted to `row_count` rows. With 0, its earlier fits stand in.
    fn count_refits(&self, member: &Member, row_count: usize, is_last_split: bool) -> u64 {
        let config = &self.data.config;
        let row_ratio = row_count as f64 / member.fits[0].row_count as f64;
        let has_time = config.deadline.has_time_for(member.fit_duration.mul_f64(row_ratio * self.members.len() as f64));
        let is_needed = is_last_split || row_ratio.recip() < config.ensemble.min_reused_row_fraction;
        let is_repeated = is_last_split
            && member.learner.get_family() != ModelFamily::Text
            && row_count < config.ensemble.repeated_fit_row_count;
        u64::from(has_time && is_needed) * (1 + u64::from(is_repeated))
    }

    /// The sum for a split whose additive model is `additive`. `refits` holds each member's fits to it and to the
    /// splits before it.
    fn assemble_sum(&self, additive: &ComponentSum, refits: &[Vec<&MemberFit>]) -> Result<ComponentSum> {
        let intercepts = self.data.constant.iter().map(|value| self.get_constant_weight() * value).collect();
        let mut sum = ComponentSum { intercepts, components: Vec::new() };
        let residual_weights = self.members.iter().filter(|(_, member)| member.starts_from_additive());
        sum.add_scaled(additive, self.additive_weight + residual_weights.map(|(weight, _)| weight).sum::<f64>())?;
        let mut weighted_fits = Vec::new();
        for ((weight, member), refits) in self.members.iter().zip(refits) {
            let mut fits: Vec<&MemberFit> = member.fits.iter().chain(refits.iter().copied()).collect();
            if member.learner.get_family() == ModelFamily::Text {
                // A convex fit has no variance from its seed to average out.
                fits.drain(..fits.len() - 1);
            }
            let get_weight = |fit: &MemberFit| (fit.row_count as f64).powf(self.data.config.ensemble.fit_weight_power);
            let total_weight: f64 = fits.iter().map(|fit| get_weight(fit)).sum();
            weighted_fits.extend(fits.iter().map(|&fit| (weight * get_weight(fit) / total_weight, fit)));
        }
        // Merged trees keep the first one's target statistics, which must be those of the most rows.
        weighted_fits.sort_by_key(|(_, fit)| std::cmp::Reverse(fit.row_count));
        for (weight, fit) in weighted_fits {
            sum.add_scaled(&fit.sum, weight)?;
        }
        sum.merge_trees()?;
        Ok(sum)
    }

    fn describe_members(&self) -> Vec<BlendMember> {
        let additive = (self.additive_weight > 0.0).then_some((ModelFamily::Additive, self.additive_weight));
        let members = self.members.iter().map(|(weight, member)| (member.learner.get_family(), *weight));
        let mut descriptions: Vec<BlendMember> = Vec::new();
        for (family, weight) in additive.into_iter().chain(members) {
            match descriptions.iter_mut().find(|description| description.family == family) {
                Some(description) => description.weight += weight,
                None => descriptions.push(BlendMember { family, weight }),
            }
        }
        descriptions
    }

    /// The losses on the first split when the members are fitted to its first `row_count` training rows. The additive
    /// model is not refitted, so the curve omits its variance.
    fn compute_learning_point(&self, row_count: usize) -> Result<[f64; 2]> {
        let data = &*self.data;
        let split = &data.splits[0];
        let subset_rows = &data.training_subset.rows[..row_count.min(data.training_subset.rows.len())];
        let job = FitJob {
            training_rows: &split.training_rows[..row_count],
            tuning: Tuning::Validate(split),
            additive_predictions: &split.additive_predictions,
            seed: data.config.seed,
        };
        let fit_member = |(_, member): &(f64, Arc<Member>)| {
            let fit = member.learner.fit(data, &job)?;
            Ok([member.predict_rows(data, &fit, split, subset_rows)?, fit.validation_predictions])
        };
        let predictions: Vec<[Vec<f64>; 2]> = self.members.par_iter().map(fit_member).collect::<Result<_>>()?;
        let parts = [
            (&data.training_subset, &data.additive_predictions.training),
            (&data.validation, &data.additive_predictions.validation),
        ];
        Ok(std::array::from_fn(|part| {
            let (rows, additive) = parts[part];
            let length = predictions[0][part].len();
            let raw_predictions =
                self.combine_predictions(rows, &additive[..length], predictions.iter().map(|member| &member[part][..]));
            rows.compute_loss(data.objective, 0..length / data.output_count(), &raw_predictions)
        }))
    }
}

impl TunedModel for Blend {
    fn revalidate(&self, data: &TrainingData<'_>, plans: &[CvPlan]) -> Result<Vec<CvScores>> {
        self.data.additive.model.revalidate(data, plans)
    }

    fn compute_learning_curve(&self, _: &TrainingData<'_>, own: &CvResult) -> Result<Vec<LearningPoint>> {
        let full_row_count = self.data.splits[0].training_rows.len();
        let ratio = own.score.validation_loss / self.data.compute_split_loss(0, &self.compute_predictions().validation);
        let has_time =
            self.members.iter().all(|(_, member)| self.data.config.deadline.has_time_for(member.fit_duration));
        let row_counts = LEARNING_CURVE_DIVISORS
            .into_par_iter()
            .with_min_len(self.data.fits_per_task)
            .map(|divisor| full_row_count / divisor);
        let compute_point = |row_count: usize| {
            let [training_loss, validation_loss] = self.compute_learning_point(row_count)?;
            Ok(LearningPoint { row_count, training_loss, validation_loss: ratio * validation_loss })
        };
        let mut points: Vec<LearningPoint> = row_counts
            .filter(|&row_count| has_time && row_count >= MIN_LEARNING_CURVE_ROWS)
            .map(compute_point)
            .filter(|point| !point.as_ref().is_err_and(is_numerical_failure))
            .collect::<Result<_>>()?;
        points.push(LearningPoint::from_candidate(own, full_row_count));
        Ok(points)
    }

    /// Each of `splits` must train on all training rows, and on all rows of the splits before it.
    fn fit_components(&self, data: &TrainingData<'_>, splits: &[Split]) -> Result<Vec<FittedModel>> {
        // A blend's learning curve does not refit the additive model.
        self.data.additive.model.release_cache();
        let additive_fits = self.data.additive.model.fit_components(data, splits)?;
        let refit_split = |(index, (split, additive)): (usize, (&Split, &FittedModel))| {
            let rows = self.data.list_training_rows(split);
            let needs_offsets = self.members.iter().any(|(_, member)| member.starts_from_additive());
            let offsets =
                needs_offsets.then(|| additive.sum.compute_raw_predictions(&self.data.sample.frame)).transpose()?;
            let offsets =
                offsets.map(|raw_predictions| add_offsets(raw_predictions, &self.data.sample.metadata.offsets));
            let refit = |(member_index, (_, member)): (usize, &(f64, Arc<Member>))| {
                let seed = mix(mix(!self.data.config.seed, index as u64), member_index as u64);
                let repeats = 0..self.count_refits(member, rows.len(), index + 1 == splits.len());
                let fit_repeat =
                    |repeat| member.refit(&self.data, &rows, offsets.as_deref().unwrap_or(&[]), mix(seed, repeat));
                repeats
                    .into_par_iter()
                    .map(fit_repeat)
                    .filter(|fit| !fit.as_ref().is_err_and(is_numerical_failure))
                    .collect::<Result<Vec<_>>>()
            };
            self.members.par_iter().with_min_len(self.data.fits_per_task).enumerate().map(refit).collect()
        };
        let refits: Vec<Vec<Vec<MemberFit>>> = splits
            .par_iter()
            .with_min_len(self.data.fits_per_task)
            .zip(&additive_fits)
            .enumerate()
            .map(refit_split)
            .collect::<Result<_>>()?;
        let assemble = |(index, additive): (usize, FittedModel)| {
            let list_refits = |member: usize| refits[..=index].iter().flat_map(|fits| &fits[member]).collect();
            let member_refits: Vec<Vec<&MemberFit>> = (0..self.members.len()).map(list_refits).collect();
            let member_row_counts = self
                .members
                .iter()
                .zip(&member_refits)
                .map(|((_, member), refits)| refits.last().map_or(member.fits[0].row_count, |fit| fit.row_count));
            Ok(FittedModel {
                sum: self.assemble_sum(&additive.sum, &member_refits)?,
                blend: Some(BlendFit {
                    members: self.describe_members(),
                    row_fraction: self.data.sampled_fraction * member_row_counts.min().unwrap_or(0) as f64
                        / self.data.list_training_rows(&splits[index]).len() as f64,
                    streamed_fraction: None,
                    additive_sum: additive.sum.clone(),
                }),
                description: ModelDescription { capacity: self.get_capacity(), ..additive.description },
                ..additive
            })
        };
        let mut fits: Vec<FittedModel> = additive_fits
            .into_par_iter()
            .with_min_len(self.data.fits_per_task)
            .enumerate()
            .map(assemble)
            .collect::<Result<_>>()?;
        drop(refits);
        continue_on_other_rows(&self.data, data.all_rows, splits, &mut fits)?;
        Ok(fits)
    }

    fn release_cache(&self) {}
}
