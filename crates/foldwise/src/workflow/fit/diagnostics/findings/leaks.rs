//! Columns from which the target can be read.

use faer::Mat;
use foldwise_core::linalg::{Cholesky, matmul};

use crate::data::{NumberProfile, Reading};
use crate::model::LeakMechanism;
use crate::workflow::fit::validation::TrainingData;

const MIN_ROW_COUNT: usize = 30;
const MAX_ROW_COUNT: usize = 2000;
/// One column is a leak if it leaves less than these fractions of a number's or a class's variation.
const MAX_UNEXPLAINED_NUMBER: f64 = 0.01;
const MAX_UNEXPLAINED_CLASS: f64 = 0.02;
/// A formula leaves less than this fraction of the variance, which allows for rounding.
const MAX_UNEXPLAINED_FORMULA: f64 = 1e-5;
const MAX_FORMULA_ROWS: usize = 600;
const MAX_FORMULA_COLUMNS: usize = 200;
/// A column that is filled for one class must cover this fraction of it, and be this unlikely by chance.
const MIN_FILLED_FRACTION: f64 = 0.1;
const MAX_FILLED_P_VALUE: f64 = 1e-8;

pub struct Leak {
    pub mechanism: LeakMechanism,
    pub columns: Vec<String>,
}

/// Each column is listed under the first mechanism that names it.
pub fn find_leaks(data: &TrainingData<'_>) -> Vec<Leak> {
    if data.row_count() < MIN_ROW_COUNT {
        return Vec::new();
    }
    let single = find_single_columns(data);
    let formula = if single.is_empty() { find_formula(data) } else { Vec::new() };
    let filled = find_filled_for_one_class(data).into_iter().filter(|variable| !single.contains(variable)).collect();
    let mechanisms = [
        (LeakMechanism::SingleColumn, single),
        (LeakMechanism::Formula, formula),
        (LeakMechanism::FilledForOneClass, filled),
    ];
    let to_leak = |(mechanism, variables): (LeakMechanism, Vec<usize>)| {
        let mut columns: Vec<String> =
            variables.iter().map(|&index| data.variables()[index].column.name.clone()).collect();
        columns.dedup();
        (!columns.is_empty()).then_some(Leak { mechanism, columns })
    };
    mechanisms.into_iter().filter_map(to_leak).collect()
}

/// Row indices by ascending value. Ties keep their order, which is random.
fn argsort(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    order
}

/// The difference-based estimate (Rice 1984) of the fraction of the variance of `values` that `order` leaves.
fn estimate_unexplained_variance(order: &[usize], values: &[f64]) -> f64 {
    let squared_differences: f64 = order.array_windows().map(|&[a, b]| (values[a] - values[b]).powi(2)).sum();
    squared_differences / (2.0 * NumberProfile::from_values(values).sum_of_squares)
}

/// The same for levels, from the number of runs. It is NaN if a random order has too few to compare with.
fn estimate_unexplained_levels(order: &[usize], levels: &[f64]) -> f64 {
    let count_changes = |order: &[usize]| {
        order.array_windows().filter(|&&[a, b]| levels[a].to_bits() != levels[b].to_bits()).count() as f64
    };
    let min_changes = count_changes(&argsort(levels));
    let excess_by_chance = count_changes(&Vec::from_iter(0..levels.len())) - min_changes;
    if excess_by_chance < 12.0 { f64::NAN } else { (count_changes(order) - min_changes) / excess_by_chance }
}

fn find_single_columns(data: &TrainingData<'_>) -> Vec<usize> {
    let row_count = data.row_count().min(MAX_ROW_COUNT);
    let targets = &data.targets()[..row_count];
    let get_values = |index: usize| &data.sample.frame.values[index][..row_count];
    let variables = 0..data.variables().len();
    if data.objective().class_count().is_some() {
        return variables
            .filter(|&index| estimate_unexplained_levels(&argsort(get_values(index)), targets) < MAX_UNEXPLAINED_CLASS)
            .collect();
    }
    // A slowly moving series follows from the time, and so from anything that is monotone in it.
    let times = variables.clone().filter(|&index| {
        data.all_rows.traits[index].is_time
            && data.variables()[index].reading == Reading::Number
            && !data.all_rows.traits[index].has_missing
    });
    let unexplained_by_time = times.map(|index| estimate_unexplained_variance(&argsort(get_values(index)), targets));
    let max_unexplained =
        unexplained_by_time.fold(MAX_UNEXPLAINED_NUMBER, |max, unexplained| max.min(0.5 * unexplained));
    let target_order = argsort(targets);
    let is_leak = |&index: &usize| {
        // A table of one column and its precise effect is an experiment. Levels may be bins of the target.
        (data.variables().len() > 1
            && estimate_unexplained_variance(&argsort(get_values(index)), targets) < max_unexplained)
            || (data.variables()[index].level_count().is_some()
                && estimate_unexplained_levels(&target_order, get_values(index)) < MAX_UNEXPLAINED_CLASS)
    };
    variables.filter(is_leak).collect()
}

/// The numbers of which the target is a weighted sum, or a product of powers.
fn find_formula(data: &TrainingData<'_>) -> Vec<usize> {
    if data.objective().class_count().is_some() {
        return Vec::new();
    }
    let row_count = data.row_count().min(MAX_FORMULA_ROWS);
    let fit_transformed = |transform: fn(f64) -> f64| {
        let transform_all =
            |values: &[f64]| values[..row_count].iter().map(|&value| transform(value)).collect::<Vec<f64>>();
        let targets = transform_all(data.targets());
        let numbers = (0..data.variables().len()).filter(|&index| data.variables()[index].reading == Reading::Number);
        // A column may be undefined where the target is, as the logarithm of a factor of 0 is.
        let is_usable = |values: &[f64]| {
            10 * values.iter().zip(&targets).filter(|(value, target)| !value.is_finite() && target.is_finite()).count()
                <= row_count
        };
        let columns = numbers.map(|index| (index, transform_all(&data.sample.frame.values[index])));
        let columns: Vec<(usize, Vec<f64>)> =
            columns.filter(|(_, values)| is_usable(values)).take(MAX_FORMULA_COLUMNS).collect();
        find_exact_linear_terms(&columns, &targets).filter(|variables| variables.len() > 1)
    };
    fit_transformed(|value| value).or_else(|| fit_transformed(f64::ln)).unwrap_or_default()
}

/// The variables with a nonzero coefficient, if least squares on the complete rows fits `targets` exactly.
fn find_exact_linear_terms(columns: &[(usize, Vec<f64>)], targets: &[f64]) -> Option<Vec<usize>> {
    let all_columns: Vec<&[f64]> = columns.iter().map(|(_, values)| &values[..]).chain([targets]).collect();
    let rows: Vec<usize> =
        (0..targets.len()).filter(|&row| all_columns.iter().all(|values| values[row].is_finite())).collect();
    if rows.len() < columns.len() + MIN_ROW_COUNT / 2 {
        return None;
    }
    let mut standardised = Mat::zeros(rows.len(), all_columns.len());
    for (index, values) in all_columns.iter().enumerate() {
        let complete: Vec<f64> = rows.iter().map(|&row| values[row]).collect();
        let profile = NumberProfile::from_values(&complete);
        let norm = profile.sum_of_squares.sqrt().max(f64::MIN_POSITIVE);
        for (cell, value) in standardised.col_as_slice_mut(index).iter_mut().zip(complete) {
            *cell = (value - profile.mean) / norm;
        }
    }
    let correlations = matmul(standardised.transpose(), standardised.as_ref());
    let count = columns.len();
    let target_correlations = &correlations.col_as_slice(count)[..count];
    let mut coefficients = target_correlations.to_vec();
    Cholesky::new(correlations.submatrix(0, 0, count, count).to_owned()).solve(&mut coefficients);
    let unexplained = 1.0 - foldwise_core::kernels::dot(&coefficients, target_correlations);
    let terms =
        columns.iter().zip(&coefficients).filter(|(_, coefficient)| coefficient.powi(2) > MAX_UNEXPLAINED_FORMULA);
    (unexplained < MAX_UNEXPLAINED_FORMULA).then(|| terms.map(|((variable, _), _)| *variable).collect())
}

/// The variables that are missing in every row outside one class.
fn find_filled_for_one_class(data: &TrainingData<'_>) -> Vec<usize> {
    if data.objective().class_count().is_none() {
        return Vec::new();
    }
    let targets = data.targets();
    let is_leak = |&index: &usize| {
        let missing_level = match &data.variables()[index].reading {
            Reading::Levels { names, missing: true } => names.len() as f64,
            _ => f64::NAN,
        };
        let rows = data.sample.frame.values[index].iter().zip(targets);
        let mut filled_classes =
            rows.filter(|(value, _)| !value.is_nan() && **value != missing_level).map(|(_, class)| class);
        let Some(class) = filled_classes.next() else { return false };
        let Some(other_count) = filled_classes.try_fold(0, |count, other| (other == class).then_some(count + 1)) else {
            return false;
        };
        let class_size = targets.iter().filter(|target| *target == class).count() as f64;
        let p_value = (class_size / targets.len() as f64).powi(other_count);
        f64::from(other_count + 1) >= MIN_FILLED_FRACTION * class_size && p_value < MAX_FILLED_P_VALUE
    };
    (0..data.variables().len()).filter(|&index| data.all_rows.traits[index].has_missing).filter(is_leak).collect()
}
