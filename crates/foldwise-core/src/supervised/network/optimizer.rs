//! The parameters under training, and the step that updates them.

use rayon::prelude::*;

use super::gradient::BatchGradient;
use super::layout::{ParameterKind, ParameterLayout};
use super::{Network, Optimizer};
use crate::kernels::network::{
    AdamStep, AlignedBuffer, ParameterChunk, SgdStep, allocate_zeros, compute_squared_norm, update_average,
};

/// The number of parameters that are updated together, so that their passes stay in the L1 cache.
const CHUNK_LENGTH: usize = 1024;

/// Padded vectors of equal length.
pub(super) struct OptimizerBuffers {
    pub parameters: AlignedBuffer,
    pub first_moments: AlignedBuffer,
    pub second_moments: AlignedBuffer,
    /// The moving average of `parameters`, if there is one.
    averages: Option<AlignedBuffer>,
}

/// What changes from step to step.
pub(super) struct StepSettings {
    /// Counted from 1.
    pub step_number: u64,
    pub learning_rate: f64,
    /// The coefficient of half the weights' squared norm in the batch's objective.
    pub l2_factor: f64,
    /// The weight of this step in the moving average.
    pub averaging_rate: f64,
}

struct ChunkUpdate<'a> {
    kind: ParameterKind,
    start: usize,
    values: ParameterChunk<'a>,
    averages: Option<&'a mut [f32]>,
    squared_norm: f32,
}

impl OptimizerBuffers {
    pub fn new(parameters: AlignedBuffer, has_average: bool) -> Self {
        Self {
            first_moments: allocate_zeros(parameters.len()),
            second_moments: allocate_zeros(parameters.len()),
            averages: has_average.then(|| parameters.clone()),
            parameters,
        }
    }

    /// The parameters to validate and export.
    pub fn output_parameters(&self) -> &AlignedBuffer {
        self.averages.as_ref().unwrap_or(&self.parameters)
    }

    /// Descends `gradient`, and returns the L2 penalty before the step.
    pub fn apply_step(
        &mut self,
        settings: &Network,
        layout: &ParameterLayout,
        gradient: &BatchGradient,
        step: &StepSettings,
    ) -> f64 {
        let bias_correction = match settings.optimizer {
            Optimizer::Adam { beta_1, beta_2, .. } => {
                let step_number = step.step_number as f64;
                (1.0 - beta_2.powf(step_number)).sqrt() / (1.0 - beta_1.powf(step_number))
            }
            Optimizer::Sgd { .. } => 1.0,
        };
        let update_chunk = |buffer: &mut [f32; CHUNK_LENGTH], chunk: &mut ChunkUpdate<'_>| {
            let gradients = gradient.sum_shards(chunk.start, &mut buffer[..chunk.values.parameters.len()]);
            chunk.apply(settings, step, bias_correction, gradients);
        };
        let mut chunks = self.split_chunks(layout);
        if gradient.is_parallel() {
            // Each thread keeps one range, whose moments then stay in its cache. No value depends on the ranges.
            let chunks_per_thread = chunks.len().div_ceil(rayon::current_num_threads());
            chunks
                .par_iter_mut()
                .with_min_len(chunks_per_thread / 2 + 1)
                .for_each_init(|| [0.0; CHUNK_LENGTH], update_chunk);
        } else {
            let mut buffer = [0.0; CHUNK_LENGTH];
            for chunk in &mut chunks {
                update_chunk(&mut buffer, chunk);
            }
        }
        0.5 * step.l2_factor * chunks.iter().map(|chunk| f64::from(chunk.squared_norm)).sum::<f64>()
    }

    fn split_chunks(&mut self, layout: &ParameterLayout) -> Vec<ChunkUpdate<'_>> {
        let mut remainders = [&mut self.parameters[..], &mut self.first_moments, &mut self.second_moments];
        let mut remaining_averages = self.averages.as_deref_mut();
        let mut chunks = Vec::with_capacity(layout.length() / CHUNK_LENGTH + layout.groups.len());
        for group in &layout.groups {
            for start in group.range.clone().step_by(CHUNK_LENGTH) {
                let length = CHUNK_LENGTH.min(group.range.end - start);
                let [parameters, first_moments, second_moments] = remainders
                    .each_mut()
                    .map(|remainder| remainder.split_off_mut(..length).expect("the groups cover the buffers"));
                chunks.push(ChunkUpdate {
                    kind: group.kind,
                    start,
                    values: ParameterChunk { parameters, first_moments, second_moments },
                    averages: remaining_averages.as_mut().and_then(|remainder| remainder.split_off_mut(..length)),
                    squared_norm: 0.0,
                });
            }
        }
        chunks
    }
}

impl ChunkUpdate<'_> {
    fn apply(&mut self, settings: &Network, step: &StepSettings, bias_correction: f64, gradients: &[f32]) {
        let mut learning_rate = step.learning_rate;
        if self.kind == ParameterKind::Gate {
            learning_rate *= settings.gate_learning_rate_factor.unwrap_or(1.0);
        }
        let l2_factor = if self.kind == ParameterKind::Weight { step.l2_factor as f32 } else { 0.0 };
        if l2_factor > 0.0 {
            self.squared_norm = compute_squared_norm(self.values.parameters);
        }
        let is_decayed = matches!(self.kind, ParameterKind::Weight | ParameterKind::LevelVector);
        let decay_factor = if is_decayed { (1.0 - learning_rate * settings.weight_decay).max(0.0) as f32 } else { 1.0 };
        match settings.optimizer {
            Optimizer::Adam { beta_1, beta_2, epsilon } => AdamStep {
                step_size: (learning_rate * bias_correction) as f32,
                first_moment_rate: (1.0 - beta_1) as f32,
                second_moment_rate: (1.0 - beta_2) as f32,
                epsilon: epsilon as f32,
                l2_factor,
                decay_factor,
            }
            .apply(&mut self.values, gradients),
            Optimizer::Sgd { momentum, nesterov } => SgdStep {
                learning_rate: learning_rate as f32,
                momentum: momentum as f32,
                nesterov,
                l2_factor,
                decay_factor,
            }
            .apply(&mut self.values, gradients),
        }
        if let Some(averages) = &mut self.averages {
            update_average(averages, self.values.parameters, step.averaging_rate as f32);
        }
    }
}
