//! How many patterns the columns share.

use foldwise_core::pool;
use foldwise_core::random::{generator, mix};
use foldwise_core::rows::OwnedBlock;
use foldwise_core::unsupervised::{Components, Noise, Pca, PcaModel, noise_levels};
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::space::Space;
use crate::Result;
use crate::data::NumberProfile;
use crate::features::{Encoding, ScaledNumber};
use crate::model::RankCurve;

/// The most components that a curve shows, unless more than half of those are kept.
const SHOWN: usize = 30;
/// The most rows in the permutation test, and in the estimate of the noise floor.
const MAX_PERMUTED_ROW_COUNT: usize = 4096;
const MAX_NOISE_ROW_COUNT: usize = 16_384;
/// Large tables get fewer permutations, since their null spectra vary less.
const PERMUTED_CELL_BUDGET: usize = 1 << 19;
/// A component must exceed its null's mean by this many standard deviations, and by this fraction.
const NULL_DEVIATIONS: f64 = 3.0;
const MIN_RELATIVE_EXCESS: f64 = 0.05;

/// `encoding`, which standardises the numbers in `sample`, changed so that each has about the same noise.
/// Standardising alone leaves a noisy column looking like a pattern of its own. The noise is taken as equal in the
/// columns' own units, as from one instrument, unless an estimate for each column explains the rows better.
pub(super) fn equal_noise(encoding: &Encoding, sample: &OwnedBlock) -> Result<Encoding> {
    let numbers = encoding.list_numbers();
    let own_units: Vec<f64> = numbers.iter().map(|number| number.scale.recip()).collect();
    let estimate = || -> Result<_> {
        let levels = noise_levels(&sample.as_memory())?.map_or_else(|| residual_levels(sample), Ok)?;
        Ok((misfit(sample, &levels, numbers.len())?, levels))
    };
    let (own_misfit, estimated) = pool::install(|| rayon::join(|| misfit(sample, &own_units, 0), estimate));
    let (estimated_misfit, estimated) = estimated?;
    let is_alike = own_misfit? <= estimated_misfit;
    let rescale = |(number, level): (ScaledNumber, f64)| ScaledNumber { scale: number.scale * level, ..number }.into();
    let dense = numbers.into_iter().zip(if is_alike { own_units } else { estimated }).map(rescale).collect();
    Ok(Encoding { dense, ..encoding.clone() })
}

/// The standard deviation of what the components leave of each standardised feature.
fn residual_levels(sample: &OwnedBlock) -> Result<Vec<f64>> {
    let pca = above_noise().fit(&sample.as_memory())?;
    let variance = pca.total_variance / pca.width() as f64;
    let level = |feature: usize| {
        let parts = pca.variances().iter().enumerate().map(|(axis, own)| own * pca.axis(axis)[feature].powi(2));
        (variance - parts.sum::<f64>()).max(1e-3 * variance).sqrt()
    };
    Ok((0..pca.width()).map(level).collect())
}

/// Akaike's criterion per row, for the components above noise that has these `levels`, of which so many were `fitted`.
fn misfit(sample: &OwnedBlock, levels: &[f64], fitted: usize) -> Result<f64> {
    let mut rescaled = sample.clone();
    for row in 0..rescaled.dense.rows() {
        rescaled.dense.row_mut(row).iter_mut().zip(levels).for_each(|(value, level)| *value /= level);
    }
    let pca = above_noise().fit(&rescaled.as_memory())?;
    let (kept, rest) = pca.spectrum.split_at(Noise::of(&pca.spectrum, pca.weight, pca.width()).rank);
    let across = (pca.width() - kept.len()) as f64;
    let noise = (rest.iter().sum::<f64>() / across).max(1e-13 * pca.spectrum[0]);
    let volume = kept.iter().map(|variance| variance.ln()).chain(levels.iter().map(|level| 2.0 * level.ln()));
    let parameters = kept.len() * pca.width() - kept.len() * kept.len().saturating_sub(1) / 2 + fitted;
    Ok(volume.sum::<f64>() + across * noise.ln() + 2.0 * parameters as f64 / sample.dense.rows() as f64)
}

/// The settings that keep the components above the noise.
pub(super) fn above_noise() -> Pca {
    Pca::default().with_components(Components::AboveNoise)
}

/// The spectrum beside the threshold of Gavish and Donoho. `pca` must know its whole spectrum.
pub(super) fn compute_noise_curve(pca: &PcaModel) -> RankCurve {
    let Noise { rank, threshold } = Noise::of(&pca.spectrum, pca.weight, pca.width());
    let shares = list_variance_fractions(pca, SHOWN.max(2 * rank));
    RankCurve { rank, shares, threshold: threshold / pca.total_variance.max(f64::MIN_POSITIVE), thresholds: Vec::new() }
}

fn list_variance_fractions(pca: &PcaModel, max_count: usize) -> Vec<f64> {
    let total = pca.total_variance.max(f64::MIN_POSITIVE);
    pca.spectrum.iter().take(max_count).map(|variance| variance / total).collect()
}

/// The number of components that are more than unrelated columns would give.
///
/// A permutation test decides whether there are any. It undercounts beside a dominant component, which leaves the
/// others less variance than shuffled columns have. So standardised numbers may raise the count by their noise floor.
pub(super) fn select_rank(space: &Space<'_>, seed: u64) -> Result<RankCurve> {
    let encoding = &space.encoding;
    let curve = run_parallel_analysis(space, seed)?;
    if curve.rank == 0 || !space.scaled || !encoding.one_hot.is_empty() {
        return Ok(curve);
    }
    let rows = space.sample.select_rows(MAX_NOISE_ROW_COUNT, |_| true);
    let rescaled = equal_noise(encoding, &encoding.encode_rows(&rows.frame, &rows.metadata))?;
    let noise_curve =
        compute_noise_curve(&above_noise().fit(&rescaled.encode_rows(&rows.frame, &rows.metadata).as_memory())?);
    Ok(if noise_curve.rank > curve.rank { noise_curve } else { curve })
}

/// Parallel analysis (Horn 1965) with permutations: leading components count while each exceeds the component of the
/// same index after every variable is shuffled. That null keeps each column's distribution, and its indicators together.
fn run_parallel_analysis(space: &Space<'_>, seed: u64) -> Result<RankCurve> {
    pool::stage("testing the components against shuffled columns");
    let encoding = &space.encoding;
    let rows = space.sample.select_rows(MAX_PERMUTED_ROW_COUNT, |_| true);
    let max_rank = rows.row_count().min(encoding.feature_count());
    let streams: Vec<u64> = (0..encoding.variables.len()).map(|variable| mix(seed, space.stream(variable))).collect();
    let permutation_count = (PERMUTED_CELL_BUDGET / (rows.row_count() * encoding.feature_count())).clamp(4, 20);
    let mut component_count = SHOWN.min(max_rank);
    loop {
        // Index 0 is the table itself.
        let compute_spectrum = |index: usize| {
            let mut frame = rows.frame.slice(0..rows.row_count());
            if index > 0 {
                // Equal columns have equal streams, and must still be shuffled apart.
                let mut order: Vec<usize> = (0..streams.len()).collect();
                order.sort_by_key(|&variable| streams[variable]);
                let mut random = generator(mix(streams[order[0]], index as u64));
                for variable in order {
                    frame.values[variable].to_mut().shuffle(&mut random);
                }
            }
            let settings = Pca::default().with_components(Components::Count(component_count)).with_seed(seed);
            let pca = settings.fit(&encoding.encode_rows(&frame, &rows.metadata).as_memory())?;
            Ok(list_variance_fractions(&pca, component_count))
        };
        let mut spectra: Vec<Vec<f64>> =
            pool::install(|| (0..=permutation_count).into_par_iter().map(compute_spectrum).collect::<Result<_>>())?;
        let shares = spectra.remove(0);
        let compute_threshold = |component: usize| {
            let null = NumberProfile::from_values(&Vec::from_iter(spectra.iter().map(|shares| shares[component])));
            null.mean + (NULL_DEVIATIONS * null.std_dev()).max(MIN_RELATIVE_EXCESS * null.mean) + 1e-12
        };
        let thresholds: Vec<f64> = (0..component_count).map(compute_threshold).collect();
        let rank = shares.iter().zip(&thresholds).take_while(|(share, threshold)| share > threshold).count();
        if rank < component_count || component_count == max_rank {
            return Ok(RankCurve { rank, threshold: thresholds[rank.min(component_count - 1)], shares, thresholds });
        }
        component_count = (4 * component_count).min(max_rank);
    }
}
