//! A table whose rows stay on a cluster, as the driver sees it.

pub mod message;

use std::fmt::Debug;

use arrow_schema::SchemaRef;
use foldwise_core::pool;

use super::Scan;
use crate::table::{MAX_READ_COUNT, PartReport, PartsPlan, ReadOptions, Table};
use crate::{Error, Result};
use message::{PackRequest, Partial, ScanRequest, decode, encode};

/// What holds a table's partitions and runs work on them. Answers may come back in any order.
pub trait Cluster: Debug + Send + Sync {
    /// Runs a [`Packer`](crate::distributed::Packer) on each partition, keeps its blocks in place of any earlier ones, and returns its reports.
    fn pack(&self, request: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// Gives each kept block to one [`Task`](crate::distributed::Task), and returns the tasks' answers. Further tasks may merge them first.
    fn scan(&self, request: &[u8]) -> Result<Vec<Vec<u8>>>;
}

/// A table that a [`Cluster`] holds.
#[derive(Debug)]
pub struct RemoteTable {
    cluster: Box<dyn Cluster>,
    outline: Table,
    /// The position of each partition's first row, and then the number of rows.
    starts: Vec<usize>,
}

impl RemoteTable {
    /// Has the cluster read its batches, which have this schema, as [`Table::from_arrow`] would read them all.
    pub fn read(name: &str, schema: SchemaRef, cluster: Box<dyn Cluster>, options: &ReadOptions) -> Result<Self> {
        pool::stage("reading the table");
        let plan = PartsPlan::new(name, schema, options)?;
        let pack = |readings| -> Result<_> {
            let request = encode(&PackRequest { name: name.to_owned(), options: options.clone(), readings })?;
            let mut reports: Vec<PartReport> = Vec::new();
            for report in cluster.pack(&request)? {
                let (partition, report): (usize, _) = decode(&report)?;
                reports.resize_with(reports.len().max(partition + 1), PartReport::default);
                reports[partition] = report;
            }
            let mut starts = vec![0];
            reports.iter().for_each(|report| starts.push(starts[starts.len() - 1] + report.rows));
            Ok((plan.decide(reports)?, starts))
        };
        let ((mut outline, mut unsettled), mut starts) = pack(None)?;
        for _ in 1..MAX_READ_COUNT {
            if unsettled.is_some() {
                ((outline, unsettled), starts) = pack(unsettled)?;
            }
        }
        match (Self { cluster, outline, starts }) {
            table if table.rows() == 0 => Err(Error::file(name, "the table has column names but no rows")),
            table if unsettled.is_some() => Err(table.changed()),
            table => Ok(table),
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// The name, columns and notes, without the rows.
    pub(super) fn outline(&self) -> &Table {
        &self.outline
    }

    pub(super) fn scan<S: Scan>(&self, scan: &S) -> Result<S::Output> {
        let answers = self.ask(S::NAME, encode(scan)?)?;
        let total = Partial::merged(scan, answers.iter().map(Vec::as_slice))?;
        if total.rows == self.rows() { Ok(total.output) } else { Err(self.changed()) }
    }

    fn ask(&self, name: &str, scan: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        pool::checkpoint()?;
        self.cluster.scan(&encode(&ScanRequest { name: name.to_owned(), scan, starts: self.starts.clone() })?)
    }

    fn changed(&self) -> Error {
        Error::file(
            self.outline.name(),
            "the rows changed while they were being read. Save them first, and use the copy.",
        )
    }
}
