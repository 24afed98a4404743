//! Everything that can go wrong with a table, a model or a file.

use std::io;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, worded for the person who has to fix it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A learner failed, or the work was cancelled.
    #[error(transparent)]
    Core(#[from] foldwise_core::Error),
    /// The system could not read or write a file.
    #[error("{file}: {}", describe(.cause))]
    Io {
        /// The file, as the user named it.
        file: String,
        /// What the system reported.
        cause: io::Error,
    },
    /// The options are wrong, whatever the table holds.
    #[error("{0}")]
    Options(String),
    /// Something is wrong with a file or table as a whole.
    #[error("{file}: {message}")]
    File {
        /// The file or table, as the user named it.
        file: String,
        /// The cause, and what to do.
        message: String,
    },
    /// Something is wrong with one row.
    #[error("{file}, {place}: {message}")]
    Row {
        /// The file or table, as the user named it.
        file: String,
        /// Such as "line 1042" or "row 17".
        place: String,
        /// The cause, and what to do.
        message: String,
    },
    /// Something is wrong with one cell.
    #[error("{file}, {place}, column {column:?}: {message}")]
    Cell {
        /// The file or table, as the user named it.
        file: String,
        /// Such as "line 1042" or "row 17".
        place: String,
        /// The column's name.
        column: String,
        /// The cause, and what to do.
        message: String,
    },
}

impl Error {
    /// The system could not read or write `file`.
    pub fn io(file: impl ToString, cause: io::Error) -> Self {
        Self::Io { file: file.to_string(), cause }
    }

    /// Reads "file: message".
    pub fn file(file: impl ToString, message: impl ToString) -> Self {
        Self::File { file: file.to_string(), message: message.to_string() }
    }

    /// Reads "file, line 3: message".
    pub fn row(file: impl ToString, place: impl ToString, message: impl ToString) -> Self {
        Self::Row { file: file.to_string(), place: place.to_string(), message: message.to_string() }
    }

    /// Reads "file, line 3, column "price": message".
    pub fn cell(file: impl ToString, place: impl ToString, column: impl ToString, message: impl ToString) -> Self {
        Self::Cell {
            file: file.to_string(),
            place: place.to_string(),
            column: column.to_string(),
            message: message.to_string(),
        }
    }

    /// Whether the reader of the output has left, as `head` does. That deserves no message.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::BrokenPipe)
    }
}

fn describe(cause: &io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::NotFound => "no such file or folder".to_owned(),
        io::ErrorKind::UnexpectedEof => "the file is cut short".to_owned(),
        io::ErrorKind::StorageFull => "the disk is full (no space left on the device)".to_owned(),
        _ => cause.to_string(),
    }
}
