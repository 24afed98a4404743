//! The columns of `--increasing` and `--decreasing`.

use foldwise_core::loss::Objective;
use foldwise_core::supervised::tree::Monotonicity;

use crate::data::{Profile, Role, Source};
use crate::table::Kind;
use crate::workflow::fit::FitOptions;
use crate::{Error, Result};

/// Each column's constraint. `reserved` lists the columns that are not features.
pub fn list_constraints(
    source: Source<'_>,
    profile: &mut Profile,
    options: &FitOptions,
    objective: Objective,
    reserved: &[usize],
) -> Result<Vec<Monotonicity>> {
    let mut constraints = vec![Monotonicity::Unconstrained; profile.columns.len()];
    let given = [
        ("--increasing", &options.increasing, Monotonicity::Increasing),
        ("--decreasing", &options.decreasing, Monotonicity::Decreasing),
    ];
    for (option, names, monotonicity) in given {
        for name in names {
            let index = source.find(name)?;
            let column = &mut profile.columns[index];
            let cause = match column.role {
                _ if objective.output_count() > 1 => {
                    let class_count = objective.output_count();
                    return Err(Error::Options(format!(
                        "`{option}` needs a number or two classes to predict, not {class_count} classes"
                    )));
                }
                _ if reserved.contains(&index) => "is not a feature",
                _ if options.shared.read.drop.contains(name) => "is left out by `--drop`",
                _ if column.column.kind == Kind::Levels || options.shared.read.categorical.contains(name) => {
                    "is categorical, so its values have no order"
                }
                role => {
                    // The option says that its numbers are quantities, whatever they look like.
                    if column.column.kind == Kind::Numbers && matches!(role, Role::Categorical | Role::Identifier) {
                        column.role = Role::Numeric;
                    }
                    constraints[index] = monotonicity;
                    continue;
                }
            };
            return Err(source
                .error(format!("`{option}` needs a column of numbers or dates to learn from, and {name:?} {cause}")));
        }
    }
    Ok(constraints)
}
