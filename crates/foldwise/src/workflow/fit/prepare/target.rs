//! Validates the target column, and chooses the loss.

use foldwise_core::loss::{Link, Loss, Objective};

use crate::data::{ColumnProfile, InvalidCell, Profile, Role, Source, Variable};
use crate::model::{MAX_CLASSES, Task};
use crate::table::Kind;
use crate::wording::{count, list};
use crate::workflow::fit::{FamilyName, FitOptions};
use crate::{Error, Result};

/// The fewest labelled rows that leave some to train, validate and test on.
const MIN_ROW_COUNT: usize = 8;
/// Larger integers are more likely to be rounded amounts than counts.
const MAX_IMPLIED_COUNT: f64 = 1000.0;

pub fn validate_target(
    source: Source<'_>,
    profile: &mut Profile,
    index: usize,
    options: &FitOptions,
) -> Result<(Variable, Objective)> {
    // Integer weights may be counts, and a few rows then stand for many.
    let weights = source.weight_column().map(|column| profile.columns[column].numbers);
    let mean_count = weights.filter(|weights| weights.is_integer).map_or(1.0, |weights| weights.mean);
    let column = &mut profile.columns[index];
    let name = column.column.name.clone();
    let labelled_count = ((source.row_count() - column.missing_count) as f64 * mean_count).round() as usize;
    let fail = |message: String| Err(source.error(message));
    let looks_categorical =
        options.find_regression_option().is_none() && (column.levels.len() == 2 || column.role == Role::Categorical);
    let default_task =
        if column.column.kind == Kind::Levels || looks_categorical { Task::Classification } else { Task::Regression };
    let task = options.task.unwrap_or(default_task);
    match column.column.kind {
        _ if labelled_count == 0 => return fail(format!("the target {name:?} is empty in every row")),
        _ if labelled_count < MIN_ROW_COUNT => {
            return fail(format!(
                "too few rows: {} with a target, and at least {MIN_ROW_COUNT} are needed",
                count(labelled_count, "row")
            ));
        }
        _ if column.levels.len() == 1 => {
            let value = &column.levels[0].0;
            return fail(format!(
                "the target {name:?} is constant ({value:?} in every row), so there is nothing to learn"
            ));
        }
        Kind::Dates => {
            return fail(format!(
                "the target {name:?} holds dates. Predict a number instead, such as days from a start."
            ));
        }
        Kind::Levels if task == Task::Regression || options.find_regression_option().is_some() => {
            let example = &column.levels[0].0;
            return fail(format!(
                "regression needs numbers, and the target {name:?} holds text such as {example:?}. `--numeric {name}` counts such cells as missing."
            ));
        }
        Kind::Levels | Kind::Numbers => {}
    }
    if task == Task::Classification {
        let class_count = column.levels.len();
        if !column.has_all_levels || class_count > MAX_CLASSES {
            return fail(format!(
                "the target {name:?} has more than {MAX_CLASSES} classes, which is the limit. Is it an identifier, or a number?"
            ));
        }
        if 2 * class_count > labelled_count {
            return fail(format!(
                "too few rows: the target {name:?} has {class_count} classes in {labelled_count} rows. Is it an identifier, or a number?"
            ));
        }
        column.role = Role::Categorical;
        return Ok((Variable::levels(column, class_count, false), Loss::from_class_count(class_count).into()));
    }
    column.role = Role::Numeric;
    let family = choose_family(options, column);
    let loss = options.quantile.map_or(family.map_or(Loss::Squared, Loss::from), |quantile| Loss::Pinball { quantile });
    let mut objective = Objective::from(loss);
    if options.exposure.is_some() {
        objective.link = Link::Log;
    }
    let is_valid = |target: f64| objective.is_valid_target(target) && (options.exposure.is_none() || target >= 0.0);
    if !is_valid(column.numbers.min) {
        let (min, requirement) = if is_valid(0.0) { (0.0, "of 0 or more") } else { (f64::MIN_POSITIVE, "above 0") };
        let (option, value) = match options.family.filter(|_| !objective.is_valid_target(column.numbers.min)) {
            Some(family) => ("--family", format!(" {family}")),
            None => ("--exposure", String::new()),
        };
        source.check_cells(index, InvalidCell::Below(min), |target| {
            let sign = if target < 0.0 { "negative" } else { "not positive" };
            format!("{target} is {sign}, and `{option}{value}` needs targets {requirement}. Correct the cell, or leave out `{option}`.")
        })?;
    }
    Ok((Variable::number(&column.column), objective))
}

/// The requested family. With an exposure and no loss, counts get the Poisson family and amounts the Tweedie family.
pub fn choose_family(options: &FitOptions, target: &ColumnProfile) -> Option<FamilyName> {
    let implied = if target.numbers.is_integer && target.numbers.max <= MAX_IMPLIED_COUNT {
        FamilyName::Poisson
    } else {
        FamilyName::Tweedie(None)
    };
    options.family.or((options.exposure.is_some() && options.quantile.is_none()).then_some(implied))
}

/// The cost of missing each class of `target`, or none without `--cost`.
pub fn list_class_costs(options: &FitOptions, target: &Variable) -> Result<Vec<f64>> {
    let name = &target.column.name;
    let mut costs = vec![None; if options.cost.is_empty() { 0 } else { target.level_count().unwrap_or(0) }];
    for given in &options.cost {
        let class = &given.class;
        let Some(index) = target.find_level(class) else {
            return Err(Error::Options(match &target.level_names()[..] {
                [] => format!(
                    "`--cost` is for classes, and {name:?} is predicted as a number. Add `--task classification` if it holds classes."
                ),
                classes => {
                    format!("`--cost` names the class {class:?}, but the classes of {name:?} are {}", list(classes))
                }
            }));
        };
        if costs[index].replace(given.cost).is_some() {
            return Err(Error::Options(format!("`--cost` names the class {class:?} twice")));
        }
    }
    Ok(costs.into_iter().map(|cost| cost.unwrap_or(1.0)).collect())
}
