//! The bumps that a kernel density is made of.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use rand::RngExt;
use rand_distr::{Beta, Gamma, StandardNormal};
use serde::{Deserialize, Serialize};
use statrs::function::gamma::ln_gamma;

use crate::kernels::exp;
use crate::random::Generator;

/// The shape of the bump on each row, as a function of the distance `r` in bandwidths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kernel {
    /// `exp(-r^2 / 2)`.
    #[default]
    Gaussian,
    /// `exp(-r)`.
    Exponential,
    /// 1 while `r < 1`.
    Tophat,
    /// `1 - r^2` while `r < 1`.
    Epanechnikov,
    /// `1 - r` while `r < 1`.
    Linear,
    /// `cos(pi r / 2)` while `r < 1`.
    Cosine,
}

impl Kernel {
    /// Whether the bump never reaches zero. Its heights are then taken relative to a peak, so that none underflows.
    #[inline(always)]
    pub(super) fn is_endless(self) -> bool {
        matches!(self, Self::Gaussian | Self::Exponential)
    }

    /// The log height of an endless bump at a squared distance.
    #[inline(always)]
    pub(super) fn exponent(self, square: f64) -> f64 {
        if self == Self::Gaussian { -0.5 * square } else { -square.sqrt() }
    }

    /// The height at a squared distance. That of an endless bump is divided by `e` to the power `peak`.
    #[inline(always)]
    pub(super) fn height(self, square: f64, peak: f64) -> f64 {
        match self {
            Self::Gaussian | Self::Exponential => exp(self.exponent(square) - peak),
            _ if square >= 1.0 => 0.0,
            Self::Tophat => 1.0,
            Self::Epanechnikov => 1.0 - square,
            Self::Linear => 1.0 - square.sqrt(),
            Self::Cosine => (FRAC_PI_2 * square.sqrt()).cos(),
        }
    }

    /// The log of the volume under the bump in `width` dimensions.
    pub(super) fn log_volume(self, width: usize) -> f64 {
        let width = width as f64;
        let ball = 0.5 * width * PI.ln() - ln_gamma(0.5 * width + 1.0);
        match self {
            Self::Gaussian => 0.5 * width * TAU.ln(),
            Self::Exponential => ball + ln_gamma(width + 1.0),
            Self::Tophat => ball,
            Self::Epanechnikov => ball + (2.0 / (width + 2.0)).ln(),
            Self::Linear => ball - (width + 1.0).ln(),
            Self::Cosine => {
                // The sine's series about the rim, integrated term by term over the shells.
                let (mut term, mut sum) = (FRAC_PI_2 / (width + 1.0), 0.0);
                for power in (2..40).step_by(2).map(f64::from) {
                    sum += term;
                    term *= -FRAC_PI_2.powi(2) / ((width + power) * (width + power + 1.0));
                }
                ball + sum.ln()
            }
        }
    }

    /// Fills `offset` with a draw from the bump.
    pub(super) fn draw(self, offset: &mut [f64], random: &mut Generator) {
        offset.fill_with(|| random.sample(StandardNormal));
        let width = offset.len() as f64;
        let beta = |a, b, random: &mut Generator| random.sample(Beta::new(a, b).expect("the width is positive"));
        let radius: f64 = match self {
            Self::Gaussian => return,
            Self::Exponential => random.sample(Gamma::new(width, 1.0).expect("the width is positive")),
            Self::Tophat => beta(width, 1.0, random),
            Self::Epanechnikov => beta(0.5 * width, 2.0, random).sqrt(),
            Self::Linear => beta(width, 2.0, random),
            Self::Cosine => loop {
                let radius = beta(width, 2.0, random);
                if random.random::<f64>() * FRAC_PI_2 * (1.0 - radius) <= (FRAC_PI_2 * radius).cos() {
                    break radius;
                }
            },
        };
        let scale = radius / crate::kernels::dot(offset, offset).sqrt();
        offset.iter_mut().for_each(|value| *value *= scale);
    }
}
