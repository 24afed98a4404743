//! What a user can say about how a table is read.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use super::Column;

/// How to read a table. The defaults work everything out from the table itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[cfg_attr(feature = "cli", command(next_help_heading = "Reading the table"))]
#[serde(default)]
pub struct ReadOptions {
    /// Leave out these columns
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub drop: Vec<String>,
    /// Read these columns as plain numbers, with no codes, dates or sentinels; other text counts as missing
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub numeric: Vec<String>,
    /// Read these columns as levels, even if they hold numbers or dates
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub categorical: Vec<String>,
    /// Read these columns as free text
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub text: Vec<String>,
    /// The sheet of a workbook, by name or number among the visible sheets (default: the first)
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub sheet: Option<String>,
    /// The line that holds the column names, or 0 if none does
    #[cfg_attr(feature = "cli", arg(long, value_name = "LINE"))]
    pub header: Option<usize>,
    /// The character between cells, or "tab"
    #[cfg_attr(feature = "cli", arg(long, value_name = "CHAR"))]
    pub delimiter: Option<String>,
    /// The decimal mark, where 1,234 could be read either way
    #[cfg_attr(feature = "cli", arg(long, value_name = "MARK"))]
    pub decimal: Option<DecimalMark>,
    /// The order in dates, where 03/04/2025 could be read either way
    #[cfg_attr(feature = "cli", arg(long, value_name = "ORDER"))]
    pub dates: Option<DateOrder>,
    /// The text encoding, such as windows-1250
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub encoding: Option<String>,
    /// The memory to stay within, such as 512M or 4G; a larger table streams from disk (default: half of what there is)
    #[cfg_attr(feature = "cli", arg(long, value_name = "SIZE", value_parser = parse_size))]
    pub memory: Option<u64>,
    /// The columns that a model needs. Those that the table has get these names, kinds and formats, whatever they hold and
    /// whatever their letter case. Unless this is empty, every other column is read as its exact text.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub expected: Vec<Column>,
    /// The `expected` columns in which the model knows `NA` as a level. In the others it is a missing cell.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub na_is_level: Vec<String>,
    /// The column of weights, in which no number is a sentinel.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub weight_column: Option<String>,
    /// What the table is read for.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub purpose: Purpose,
}

/// What a table is read for, which decides whether a row of CSV or xlsx with no values is a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Such rows are skipped.
    #[default]
    Learn,
    /// They are kept, except at the end of the table.
    Rewrite,
    /// They are kept, and only the `expected` columns are parsed.
    Predict,
}

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum DecimalMark {
    /// 1,234.5
    #[cfg_attr(feature = "cli", value(alias = "."))]
    #[serde(alias = ".")]
    Point,
    /// 1.234,5
    #[cfg_attr(feature = "cli", value(alias = ","))]
    #[serde(alias = ",")]
    Comma,
}

/// The order of day and month in a date that ends with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    /// 31/12/2025
    DayFirst,
    /// 12/31/2025
    MonthFirst,
}

impl ReadOptions {
    /// The options that say how files are written, without those that name this table's columns.
    pub(crate) fn for_another_table(&self) -> Self {
        Self { drop: Vec::new(), numeric: Vec::new(), categorical: Vec::new(), text: Vec::new(), ..self.clone() }
    }

    /// The bytes to stay within: `memory`, or half of what the machine and the process's cgroup allow.
    pub fn budget(&self) -> u64 {
        static DEFAULT: OnceLock<u64> = OnceLock::new();
        self.memory.unwrap_or_else(|| *DEFAULT.get_or_init(|| find_memory_limit().map_or(u64::MAX, |limit| limit / 2)))
    }
}

fn find_memory_limit() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let pid = Pid::from_u32(std::process::id());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let limits = system.process(pid).and_then(Process::cgroup_limits).or_else(|| system.cgroup_limits());
    Some(limits.map_or(system.total_memory(), |limits| limits.total_memory))
}

/// Reads a size such as `512M`, `1.5G` or `4GiB` as bytes, in powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T"].iter().position(|&known| known == unit.trim_end_matches(['B', 'I']));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => Ok((number * 1024f64.powi(power as i32)) as u64),
        _ => Err(format!("{text:?} is not a size such as 512M or 4G")),
    }
}
