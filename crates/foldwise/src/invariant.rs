//! Checks of the sizes and indices in a loaded model, so that no edited file can cause a panic.

use std::fmt::{self, Display};

/// A violated invariant, and the path of the field that violates it.
#[derive(Debug)]
pub struct Violation {
    path: String,
    problem: String,
}

pub type Validation = Result<(), Violation>;

impl Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}` {}", self.path, self.problem)
    }
}

impl Violation {
    pub fn new(field: &str, problem: impl Display) -> Self {
        Self { path: field.to_owned(), problem: problem.to_string() }
    }

    /// Prefixes the path with the field that contains it.
    pub fn nest_in(self, parent: impl Display) -> Self {
        Self { path: format!("{parent}.{}", self.path), ..self }
    }
}

pub fn check_that(condition: bool, field: &str, requirement: &str) -> Validation {
    if condition { Ok(()) } else { Err(Violation::new(field, requirement)) }
}

pub fn check_index(field: &str, index: usize, collection: &str, length: usize) -> Validation {
    if index < length {
        return Ok(());
    }
    Err(Violation::new(field, format_args!("is {index}, but `{collection}` has length {length}")))
}

pub fn check_length(field: &str, length: usize, expected: usize) -> Validation {
    if length == expected {
        return Ok(());
    }
    Err(Violation::new(field, format_args!("has length {length}; expected {expected}")))
}

/// Validates each element of the array `field`.
pub fn check_each<T>(field: &str, elements: &[T], validate: impl Fn(&T) -> Validation) -> Validation {
    for (index, element) in elements.iter().enumerate() {
        validate(element).map_err(|violation| violation.nest_in(format_args!("{field}[{index}]")))?;
    }
    Ok(())
}
