//! The `foldwise` command.

fn main() -> std::process::ExitCode {
    foldwise::cli::run(std::env::args_os()).into()
}
