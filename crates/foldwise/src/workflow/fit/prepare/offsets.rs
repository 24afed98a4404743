//! The columns of `--exposure` and `--offset`.

use foldwise_core::loss::Objective;

use crate::data::{Reading, Source, Variable};
use crate::table::Kind;
use crate::workflow::fit::FitOptions;
use crate::{Error, Result};

/// The validated offset variables.
pub fn list_offset_variables(source: Source<'_>, options: &FitOptions, objective: Objective) -> Result<Vec<Variable>> {
    let given = [("--exposure", &options.exposure, Reading::Exposure), ("--offset", &options.offset, Reading::Offset)];
    let mut variables = Vec::new();
    for (option, name, reading) in given {
        let Some(name) = name else { continue };
        let index = source.find(name)?;
        let column = source.columns()[index].clone();
        if index == source.find(&options.target)? {
            return Err(source.error(format!("{name:?} cannot be both the target and `{option}`")));
        }
        if column.kind != Kind::Numbers {
            let contents = if column.kind == Kind::Dates { "dates" } else { "text" };
            return Err(source.error(format!("`{option}` needs numbers, and {name:?} holds {contents}")));
        }
        if objective.output_count() > 1 {
            let class_count = objective.output_count();
            return Err(Error::Options(format!(
                "`{option}` needs a number or two classes to predict, not {class_count} classes"
            )));
        }
        variables.push(Variable { column, reading });
    }
    Variable::validate_offsets(&variables, source)?;
    Ok(variables)
}
