//! The command line. What shapes a result is in the workflows' own options; here are only paths and output.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand};

use super::export::ExportArguments;
use crate::table::{ReadOptions, is_standard_output};
use crate::workflow::{
    ClusterOptions, DenoiseOptions, DensityOptions, EvaluateOptions, FitOptions, ImputeOptions, PolicyOptions,
    PredictOptions, ReduceOptions, SampleOptions,
};

/// Classical machine learning that chooses its own capacity and tells the truth about its error
#[derive(Parser)]
#[command(name = "foldwise", version, max_term_width = 100)]
#[command(after_help = "Example:\n  foldwise fit houses.csv --target price -o houses.fw --report houses.html")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object
    #[arg(long, global = true, help_heading = "Every command")]
    pub json: bool,
    /// Print only errors, tables and JSON
    #[arg(long, short, global = true, help_heading = "Every command")]
    pub quiet: bool,
    /// The number of threads, which never changes a result (default: one per core)
    #[arg(long, global = true, env = "FOLDWISE_THREADS", value_name = "N", help_heading = "Every command")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Taken by every command, and used by those that make random choices
    #[arg(long, global = true, hide = true)]
    seed: Option<u64>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show how a table is read
    #[command(after_help = "Example:\n  foldwise inspect houses.xlsx --sheet 2024")]
    Inspect {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        options: ReadOptions,
    },
    /// Learn to predict a column, and test how well that works
    #[command(after_help = "Example:\n  foldwise fit houses.csv --target price -o houses.fw --report houses.html")]
    Fit {
        #[command(flatten)]
        files: Learning,
        /// Test on this table, and train on all of the first
        #[arg(long, value_name = "FILE", conflicts_with = "test_fraction")]
        test: Option<PathBuf>,
        /// More rows, with no target, which are used if validation says that they help
        #[arg(long, value_name = "FILE")]
        unlabelled: Option<PathBuf>,
        #[command(flatten)]
        options: Box<FitOptions>,
    },
    /// Apply a saved model to a table
    #[command(
        after_help = "Example:\n  foldwise predict houses.fw new.csv --interval 0.9 --keep address -o prices.csv"
    )]
    Predict {
        #[command(flatten)]
        saved: Saved,
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        output: TableOutput,
        #[command(flatten)]
        options: PredictOptions,
    },
    /// Score a saved model on new rows, and measure their drift
    #[command(after_help = "Example:\n  foldwise evaluate houses.fw sold-since.csv --report check.html")]
    Evaluate {
        #[command(flatten)]
        saved: Saved,
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        report: Report,
        #[command(flatten)]
        options: EvaluateOptions,
    },
    /// Write a saved model as a SQL query or an ONNX graph, which needs no foldwise
    #[command(
        after_help = "Example:\n  foldwise export houses.fw --format sql --dialect postgres --table houses --keep id"
    )]
    Export(ExportArguments),
    /// Show a saved model's summary again
    #[command(after_help = "Example:\n  foldwise show houses.fw --report houses.html")]
    Show {
        #[command(flatten)]
        saved: Saved,
        #[command(flatten)]
        report: Report,
    },
    /// Find groups of similar rows, and how many there are
    #[command(after_help = "Example:\n  foldwise cluster customers.csv --predictions segments.csv --keep all")]
    Cluster {
        #[command(flatten)]
        files: Learning,
        #[command(flatten)]
        options: ClusterOptions,
    },
    /// Find a few components that stand for many columns
    #[command(after_help = "Example:\n  foldwise reduce survey.csv -o factors.fw")]
    Reduce {
        #[command(flatten)]
        files: Learning,
        #[command(flatten)]
        options: ReduceOptions,
    },
    /// Learn how likely each row is, to find odd rows or to draw new ones
    #[command(after_help = "Example:\n  foldwise density payments.csv -o usual.fw --predictions scores.csv --keep all")]
    Density {
        #[command(flatten)]
        files: Learning,
        #[command(flatten)]
        options: DensityOptions,
    },
    /// Draw new rows from a saved density
    #[command(after_help = "Example:\n  foldwise sample usual.fw -n 1000 -o synthetic.csv")]
    Sample {
        #[command(flatten)]
        saved: Saved,
        #[command(flatten)]
        output: TableOutput,
        #[command(flatten)]
        options: SampleOptions,
    },
    /// Write a table again, less the noise in its numeric columns
    #[command(after_help = "Example:\n  foldwise denoise sensors.csv -o clean.csv")]
    Denoise {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        output: TableOutput,
        #[command(flatten)]
        report: Report,
        #[command(flatten)]
        options: DenoiseOptions,
    },
    /// Fill a table's empty cells from its other cells, and measure how well that works
    #[command(after_help = "Example:\n  foldwise impute survey.csv -o filled.csv")]
    Impute {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        output: TableOutput,
        #[command(flatten)]
        report: Report,
        #[command(flatten)]
        options: ImputeOptions,
    },
    /// Learn from a log which action to take, and estimate what that would earn
    #[command(after_help = "Example:\n  foldwise policy offers.csv --action offer --reward spend -o offers.fw")]
    Policy {
        #[command(flatten)]
        files: Learning,
        #[command(flatten)]
        options: PolicyOptions,
    },
    /// Print a script that completes these commands in a shell
    #[command(after_help = "Example:\n  source <(foldwise completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Input {
    /// CSV or TSV (also gzipped), Parquet, a directory of Parquet files, xlsx, or - for standard input
    pub table: PathBuf,
}

#[derive(Args)]
pub struct Saved {
    /// A model file
    pub model: PathBuf,
}

/// The files of a command that learns a model.
#[derive(Args)]
pub struct Learning {
    #[command(flatten)]
    pub input: Input,
    /// Save the model here
    #[arg(short, long, value_name = "MODEL")]
    pub output: Option<PathBuf>,
    /// Also write what `predict` gives for the input here, as CSV, TSV or Parquet by its extension
    #[arg(long, value_name = "TABLE")]
    pub predictions: Option<PathBuf>,
    /// Copy this input column to the predictions, or every column with "all"
    #[arg(long, value_name = "COL", requires = "predictions")]
    pub keep: Vec<String>,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct Report {
    /// Write a report here, as one HTML file
    #[arg(long = "report", value_name = "PAGE")]
    pub page: Option<PathBuf>,
}

#[derive(Args)]
pub struct TableOutput {
    /// Write the table here, as CSV, TSV or Parquet by its extension (default: standard output)
    #[arg(short, long, value_name = "TABLE")]
    pub output: Option<PathBuf>,
}

impl TableOutput {
    /// The file to write, or `None` for standard output.
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| !is_standard_output(path))
    }
}

impl Command {
    /// Whether this command writes a table to standard output.
    pub fn prints_table(&self) -> bool {
        match self {
            Self::Predict { output, .. }
            | Self::Sample { output, .. }
            | Self::Denoise { output, .. }
            | Self::Impute { output, .. } => output.path().is_none(),
            Self::Fit { files, .. }
            | Self::Cluster { files, .. }
            | Self::Reduce { files, .. }
            | Self::Density { files, .. }
            | Self::Policy { files, .. } => files.predictions.as_deref().is_some_and(is_standard_output),
            _ => false,
        }
    }

    /// Whether rows go to the terminal while the work runs, where progress would get among them.
    pub fn streams_to_terminal(&self) -> bool {
        self.prints_table() && std::io::stdout().is_terminal()
    }
}
