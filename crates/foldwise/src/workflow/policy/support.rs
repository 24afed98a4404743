//! Where a log cannot bear out a policy's estimated value.

use foldwise_core::reinforcement::{HeldOutLog, Judgement};
use foldwise_core::stats::ClusteredSample;

use super::log::{FEWEST_TRIES, Log};
use crate::data::Variable;
use crate::model::{PolicyWarning, Support, SupportGap};
use crate::privacy::{is_disclosable, mask_value};
use crate::table::{Kind, format_date};
use crate::wording::number;

const SHOWN_GAPS: usize = 3;
/// With fewer effective rows, an interval's own width is uncertain.
const FEWEST_EFFECTIVE_ROWS: f64 = 30.0;
/// A condition marks out a gap if it holds this much more often inside it than outside.
const LEAST_CONTRAST: f64 = 0.5;

/// The support for taking `chosen` in the test rows, and the warnings that it calls for.
pub fn assess(
    log: &Log,
    chosen: &[usize],
    judgement: &Judgement,
    clusters: &ClusteredSample,
) -> (Support, Vec<PolicyWarning>) {
    let (names, importances) = (log.action.level_names(), &judgement.importances);
    let share = |marks: &[bool]| clusters.compute_mean(&marks.iter().map(|&mark| f64::from(mark)).collect::<Vec<_>>());
    let inside = |action| -> Vec<bool> {
        chosen.iter().zip(&judgement.unsupported).map(|(&taken, &bare)| bare && taken == action).collect()
    };
    let mut shares: Vec<(usize, f64)> = (0..names.len()).map(|action| (action, share(&inside(action)))).collect();
    shares.retain(|(_, share)| *share > 0.0);
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    let gap = |(action, share): (usize, f64)| SupportGap {
        action: names[action].clone(),
        share,
        mostly: mark_out(log, &inside(action)),
    };
    let weighted =
        || importances.iter().zip(&log.test.metadata.weights).map(|(importance, weight)| importance * weight);
    let support = Support {
        matched_rows: importances.iter().filter(|&&importance| importance > 0.0).count(),
        effective_rows: weighted().sum::<f64>().powi(2)
            / weighted().map(|weight| weight * weight).sum::<f64>().max(f64::MIN_POSITIVE),
        unsupported: share(&judgement.unsupported),
        gaps: shares.into_iter().take(SHOWN_GAPS).map(gap).collect(),
    };

    let min_probability = HeldOutLog::least_chance(names.len());
    let notable_gaps = support.gaps.iter().filter(|gap| gap.share >= 0.005);
    let mut warnings: Vec<_> =
        notable_gaps.map(|gap| PolicyWarning::Unsupported { gap: gap.clone(), min_probability }).collect();
    if support.effective_rows < FEWEST_EFFECTIVE_ROWS {
        warnings.push(PolicyWarning::FewEffectiveRows(support.effective_rows));
    }
    // Right propensities make the importances average 1 wherever the log tried the policy's action.
    let excess: Vec<f64> = importances
        .iter()
        .zip(&judgement.unsupported)
        .map(|(importance, &bare)| if bare { 0.0 } else { importance - 1.0 })
        .collect();
    if clusters.compute_mean(&excess).abs() > f64::max(0.1, 2.0 * clusters.compute_uncertainty(&excess).margin) {
        warnings.push(PolicyWarning::InconsistentPropensities(1.0 + clusters.compute_mean(&excess)));
    }
    let rare_actions =
        names.iter().enumerate().filter(|(action, _)| log.is_disclosed[*action] && !log.candidates.contains(action));
    let actions: Vec<String> = rare_actions.map(|(_, name)| name.clone()).collect();
    if log.candidates.len() < names.len() {
        warnings.push(PolicyWarning::RareActions { actions, min_row_count: FEWEST_TRIES });
    }
    (support, warnings)
}

/// The condition on one variable that best tells the test rows `inside` from the others.
fn mark_out(log: &Log, inside: &[bool]) -> Option<String> {
    let within = inside.iter().filter(|&&inside| inside).count();
    if !is_disclosable(within) {
        return None;
    }
    let (for_it, against) = (1.0 / within as f64, -1.0 / (inside.len() - within).max(1) as f64);
    let votes: Vec<f64> = inside.iter().map(|&inside| if inside { for_it } else { against }).collect();
    let conditions = log
        .variables
        .iter()
        .zip(&log.test.frame.values)
        .filter_map(|(variable, values)| best_condition(variable, values, &votes));
    conditions
        .filter(|(contrast, _)| *contrast >= LEAST_CONTRAST)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, words)| words)
}

/// The level or the threshold whose rows have the highest sum of `votes`, which sum to 0 over all rows.
fn best_condition(variable: &Variable, values: &[f64], votes: &[f64]) -> Option<(f64, String)> {
    let mut cells: Vec<(f64, f64)> =
        values.iter().copied().zip(votes.iter().copied()).filter(|cell| !cell.0.is_nan()).collect();
    cells.sort_by(|a, b| a.0.total_cmp(&b.0));
    let by_value =
        cells.chunk_by(|a, b| a.0 == b.0).map(|equal| (equal[0].0, equal.iter().map(|cell| cell.1).sum::<f64>()));
    let name = variable.name();
    let sorted: Vec<f64> = cells.iter().map(|cell| cell.0).collect();
    if variable.level_count().is_some() {
        let (level, contrast) = by_value.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let row_count = sorted.iter().filter(|&&value| value == level).count();
        return is_disclosable(row_count)
            .then(|| (contrast, format!("{name} is {:?}", variable.level_names()[level as usize])));
    }
    let running = by_value.scan(0.0, |sum: &mut f64, (value, votes)| {
        *sum += votes;
        Some((value, *sum))
    });
    let (threshold, contrast) = running.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
    let threshold = mask_value(&sorted, threshold)?;
    let threshold = if variable.column.kind == Kind::Dates { format_date(threshold) } else { number(threshold) };
    Some((contrast.abs(), format!("{name} is {} {threshold}", if contrast > 0.0 { "at most" } else { "above" })))
}
