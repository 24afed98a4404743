//! The `foldwise` command: arguments in, terminal output out.

mod allocator;
mod arguments;
mod commands;
mod export;
mod keywords;
mod progress;
mod screen;

use std::ffi::OsString;
use std::io::Write;

use clap::builder::Styles;
use clap::{CommandFactory, Parser};
use foldwise_core::pool;

use crate::Error;
use crate::report::escape::{escape_controls, escape_controls_with, needs_escape};
use arguments::Arguments;
pub use keywords::parse_keywords;
pub use screen::describe;

const BAD_INPUT: u8 = 1;
const BAD_USAGE: u8 = 2;

/// Runs the command line `words`, which start with the program's name, and returns its exit status.
pub fn run(words: impl IntoIterator<Item = OsString>) -> u8 {
    let words = Vec::from_iter(words);
    let arguments = match Arguments::try_parse_from(&words) {
        Ok(arguments) => arguments,
        Err(usage) => {
            // Nothing more can be said if printing fails.
            _ = print_usage(&usage, &words);
            return if usage.use_stderr() { BAD_USAGE } else { 0 };
        }
    };
    pool::set_threads(arguments.threads.map(usize::from));
    let shown = !arguments.quiet && !arguments.command.streams_to_terminal();
    let outcome = progress::showing(shown, || commands::run(&arguments)).and_then(|text| {
        let text = if arguments.json { escape_json(&text) } else { text };
        let mut output = anstream::stdout().lock();
        output
            .write_all(text.as_bytes())
            .and_then(|()| output.flush())
            .map_err(|cause| Error::io("standard output", cause))
    });
    match outcome {
        Err(error) if !error.is_closed_pipe() => {
            _ = writeln!(anstream::stderr(), "{}", screen::error(&error));
            if matches!(error, Error::Options(_)) { BAD_USAGE } else { BAD_INPUT }
        }
        _ => 0,
    }
}

/// Prints clap's help or error. An error quotes `words` verbatim, so it is escaped if any of them needs that.
fn print_usage(usage: &clap::Error, words: &[OsString]) -> std::io::Result<()> {
    if !usage.use_stderr() || !words.iter().any(|word| word.to_string_lossy().contains(needs_escape)) {
        return usage.print();
    }
    // Without styles, every escape sequence in the message is the user's.
    let plain_usage = Arguments::command().styles(Styles::plain()).try_get_matches_from(words).err();
    let message = plain_usage.map_or_else(|| usage.to_string(), |usage| usage.render().ansi().to_string());
    message.lines().try_for_each(|line| writeln!(anstream::stderr(), "{}", escape_controls(line)))
}

/// Escapes the control characters that JSON allows unescaped in a string. The parsed value is unchanged.
fn escape_json(json: &str) -> String {
    let format_escape = |character| format!(r"\u{:04x}", u32::from(character));
    json.lines().map(|line| escape_controls_with(line, format_escape) + "\n").collect()
}
