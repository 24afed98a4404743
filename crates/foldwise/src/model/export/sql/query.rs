//! A query as a chain of common table expressions, each of which adds columns to those of the one before.
//!
//! SQL has no local variables, so a value that is used twice becomes a column. A stage passes on only the columns that a
//! later one reads.

use std::fmt::Write;

use foldhash::HashMap;

use super::dialect::Syntax;
use crate::{Error, Result};

/// SQLite joins at most 64 tables, and PostgreSQL plans few joins best.
const MAX_JOINS_PER_STAGE: usize = 8;

/// The SQL of one value per row.
#[derive(Clone, Default)]
pub struct Scalar {
    pub sql: String,
    /// The columns that it reads, possibly repeated.
    pub columns: Vec<usize>,
    /// How deeply its parentheses and `CASE`s nest. A column or a literal has depth 0.
    pub depth: usize,
}

impl Scalar {
    pub fn from_literal(sql: String) -> Self {
        Self { sql, ..Self::default() }
    }

    /// `sql` must contain `operands` at one more level of nesting.
    pub fn compose<'a>(sql: String, operands: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut scalar = Self { sql, columns: Vec::new(), depth: 1 };
        for operand in operands {
            scalar.columns.extend(&operand.columns);
            scalar.depth = scalar.depth.max(operand.depth + 1);
        }
        scalar.columns.sort_unstable();
        scalar.columns.dedup();
        scalar
    }
}

struct Column {
    value: Scalar,
    stage: usize,
    /// The join that `value` reads, and the index of the field.
    field: Option<(usize, usize)>,
}

/// A table of constants, joined on its first field.
struct Join {
    key: Scalar,
    stage: usize,
    rows: Vec<Vec<String>>,
}

pub struct Query {
    syntax: Syntax,
    /// Starts the name of each common table expression.
    prefix: String,
    columns: Vec<Column>,
    indices_by_sql: HashMap<String, usize>,
    joins: Vec<Join>,
    /// New columns come no earlier than this stage. Only stage 0 reads the table.
    min_stage: usize,
}

fn refer_to_column(index: usize) -> Scalar {
    Scalar { sql: format!("v{index}"), columns: vec![index], depth: 0 }
}

impl Query {
    pub fn new(syntax: Syntax, prefix: String) -> Self {
        Self {
            syntax,
            prefix,
            columns: Vec::new(),
            indices_by_sql: HashMap::default(),
            joins: Vec::new(),
            min_stage: 1,
        }
    }

    pub fn column_count(&self) -> usize {
        self.columns.len()
    }

    pub fn has_joins(&self) -> bool {
        !self.joins.is_empty()
    }

    /// The first stage that can compute `value`.
    fn find_stage(&self, value: &Scalar) -> usize {
        value.columns.iter().map(|&column| self.columns[column].stage + 1).fold(self.min_stage, usize::max)
    }

    fn add_column(&mut self, column: Column) -> Scalar {
        let index = *self.indices_by_sql.entry(column.value.sql.clone()).or_insert(self.columns.len());
        if index == self.columns.len() {
            self.columns.push(column);
        }
        refer_to_column(index)
    }

    /// A column of the first stage, whose `sql` reads the table as `t`.
    pub fn read_table(&mut self, sql: String) -> Scalar {
        self.add_column(Column { value: Scalar::from_literal(sql), stage: 0, field: None })
    }

    /// `value` as a column, unless it is one or a literal.
    pub fn materialize(&mut self, value: Scalar) -> Scalar {
        if value.depth == 0 {
            value
        } else {
            self.add_column(Column { stage: self.find_stage(&value), value, field: None })
        }
    }

    /// Puts all new columns after `values`, so that the columns that only those read can be dropped first.
    pub fn start_after(&mut self, values: &[Scalar]) {
        self.min_stage = values.iter().map(|value| self.find_stage(value)).fold(self.min_stage, usize::max);
    }

    /// The other fields of the one of `rows` whose first field equals `key`, or else `defaults`.
    pub fn join_rows(&mut self, key: Scalar, rows: Vec<Vec<String>>, defaults: &[String]) -> Vec<Scalar> {
        let mut stage = self.find_stage(&key);
        while self.joins.iter().filter(|join| join.stage == stage).count() >= MAX_JOINS_PER_STAGE {
            stage += 1;
        }
        let join = self.joins.len();
        let mut add_field = |(field, default): (usize, &String)| {
            let value = Scalar::compose(format!("coalesce(j{join}.f{field}, {default})"), [&key]);
            self.add_column(Column { value, stage, field: Some((join, field)) })
        };
        let fields = (1..).zip(defaults).map(&mut add_field).collect();
        self.joins.push(Join { key, stage, rows });
        fields
    }

    /// The statement that selects `outputs`, each under its quoted name, from `table`.
    pub fn render(&self, table: &str, outputs: &[(Scalar, String)], order: Option<Scalar>) -> Result<String> {
        let results = || outputs.iter().map(|(value, _)| value).chain(&order);
        let stage_count =
            results().flat_map(|value| &value.columns).map(|&index| self.columns[index].stage + 1).fold(1, usize::max);
        // For each column, the last stage that reads it. An unused column has 0.
        let mut last_readers = vec![0; self.columns.len()];
        for &index in results().flat_map(|value| &value.columns) {
            last_readers[index] = stage_count;
        }
        for (index, column) in self.columns.iter().enumerate().rev() {
            if last_readers[index] > 0 {
                for &operand in &column.value.columns {
                    last_readers[operand] = last_readers[operand].max(column.stage);
                }
            }
        }
        let mut definitions = Vec::new();
        let mut source = format!("{table} AS t");
        for stage in 0..stage_count {
            let is_live = |&index: &usize| (self.columns[index].stage..last_readers[index]).contains(&stage);
            let live: Vec<usize> = (0..self.columns.len()).filter(is_live).collect();
            if live.iter().any(|&index| self.columns[index].stage == stage) {
                let body = self.render_stage(stage, &live, &source, &mut definitions)?;
                source = format!("{}stage_{stage}", self.prefix);
                definitions.push(format!("{source} AS (\n{body}\n)"));
            }
        }
        let mut statement =
            if definitions.is_empty() { String::new() } else { format!("WITH {}\n", definitions.join(",\n")) };
        let items: Vec<String> = outputs.iter().map(|(value, name)| format!("{} AS {name}", value.sql)).collect();
        _ = write!(statement, "SELECT\n  {}\nFROM {source}", items.join(",\n  "));
        if let Some(order) = order {
            // A bare name could mean one of the outputs.
            _ = write!(statement, "\nORDER BY {source}.{}", order.sql);
        }
        Ok(statement + "\n")
    }

    /// The `SELECT` of the `live` columns. The tables that it joins are appended to `definitions`.
    fn render_stage(
        &self,
        stage: usize,
        live: &[usize],
        source: &str,
        definitions: &mut Vec<String>,
    ) -> Result<String> {
        let max_count = self.syntax.get_max_column_count();
        if live.len() > max_count {
            return Err(Error::file(
                "the model",
                format!(
                    "its query needs {} columns at once, and {} allows {max_count}. Use `--dialect duckdb` or `--format onnx`, or fit to fewer columns.",
                    live.len(),
                    self.syntax.get_engine_name()
                ),
            ));
        }
        let (new, passed): (Vec<usize>, Vec<usize>) =
            live.iter().partition(|&&index| self.columns[index].stage == stage);
        let passed: Vec<String> = passed.into_iter().map(|index| refer_to_column(index).sql).collect();
        let mut lines = Vec::from_iter((!passed.is_empty()).then(|| passed.join(", ")));
        lines.extend(new.iter().map(|&index| format!("{} AS v{index}", self.columns[index].value.sql)));
        let mut body = format!("  SELECT\n    {}\n  FROM {source}", lines.join(",\n    "));
        let fields: Vec<(usize, usize)> = new.iter().filter_map(|&index| self.columns[index].field).collect();
        for fields in fields.chunk_by(|a, b| a.0 == b.0) {
            let index = fields[0].0;
            let Join { key, rows, .. } = &self.joins[index];
            let select_fields = |get: &dyn Fn(usize) -> String| {
                Vec::from_iter(std::iter::once(0).chain(fields.iter().map(|(_, field)| *field)).map(get)).join(", ")
            };
            let rows: Vec<String> =
                rows.iter().map(|row| format!("({})", select_fields(&|field| row[field].clone()))).collect();
            let name = format!("{}lookup_{index}", self.prefix);
            let header = select_fields(&|field| format!("f{field}"));
            definitions.push(format!("{name}({header}) AS (VALUES\n  {}\n)", rows.join(",\n  ")));
            _ = write!(body, "\n  LEFT JOIN {name} AS j{index} ON j{index}.f0 = {}", key.sql);
        }
        Ok(body + self.syntax.get_inlining_barrier())
    }
}
