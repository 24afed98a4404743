//! The schedule that `--time-limit` imposes.

use std::time::{Duration, Instant};

/// The fractions of the limit at which the additive stages, validation and the final fits must end.
const ADDITIVE_FRACTION: f64 = 0.25;
const VALIDATION_FRACTION: f64 = 0.6;
const FINAL_FIT_FRACTION: f64 = 0.85;

/// A time limit, if there is one, and its start.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    start: Instant,
    limit_seconds: Option<f64>,
}

impl Deadline {
    pub fn start(limit_seconds: Option<f64>) -> Self {
        Self { start: Instant::now(), limit_seconds }
    }

    /// A deadline for a part of the work that may take `fraction` of the remaining time.
    pub fn take_fraction(self, fraction: f64) -> Self {
        Self::start(self.limit_seconds.map(|limit| fraction * (limit - self.start.elapsed().as_secs_f64())))
    }

    fn is_before(self, fraction: f64, margin: Duration) -> bool {
        self.limit_seconds.is_none_or(|limit| (self.start.elapsed() + margin).as_secs_f64() < fraction * limit)
    }

    /// Whether the additive search may go on, if other families are to follow it.
    pub fn allows_additive_stage(self) -> bool {
        self.is_before(ADDITIVE_FRACTION, Duration::ZERO)
    }

    pub fn allows_validation(self) -> bool {
        self.is_before(VALIDATION_FRACTION, Duration::ZERO)
    }

    /// Whether a final fit that takes `duration` would end in time.
    pub fn has_time_for(self, duration: Duration) -> bool {
        self.is_before(FINAL_FIT_FRACTION, duration)
    }
}
