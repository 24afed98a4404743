//! Expressions as SQL, with one scalar for each of their elements.

use std::fmt::Write;

use foldhash::HashMap;
use foldwise_core::supervised::tree::Ensemble;

use super::dialect::Syntax;
use super::query::{Query, Scalar};
use super::tree_arrays::write_tree_walk;
use super::trees::{TreeFeatures, write_tree};
use crate::model::export::SqlDialect;
use crate::model::export::expression::{
    Comparison, Expression, Keys, LookupTable, Operation, UnaryFunction, compute_slopes,
};
use crate::model::export::program::Program;

/// A deeper value becomes a column, since SQLite's parser allows about 15 levels.
const MAX_DEPTH: usize = 10;
/// The operands of one `+` chain or function. Engines limit an expression tree's height to 1,000.
const MAX_CHAIN_LENGTH: usize = 24;
/// A larger lookup is a join, since a `CASE` tests its keys one by one.
const MAX_CASE_KEYS: usize = 48;
/// A sum is cut off once its terms have made this many columns, so that those can be dropped.
const MAX_COLUMNS_PER_PARTIAL_SUM: usize = 300;
const MAX_DUCKDB_PRODUCT_COUNT: usize = 1000;
const TERM_SEPARATOR: &str = "\n      + ";

pub struct SqlWriter {
    pub query: Query,
    syntax: Syntax,
    /// The qualified name of each input.
    cells: Vec<String>,
    /// By address.
    use_counts: HashMap<usize, usize>,
    shared: HashMap<usize, Vec<Scalar>>,
}

/// The element `index` of an operand that may be broadcast.
fn get_element(operand: &[Scalar], index: usize) -> &Scalar {
    &operand[index.min(operand.len() - 1)]
}

impl SqlWriter {
    pub fn new(program: &Program, query: Query, syntax: Syntax, cells: Vec<String>) -> Self {
        let mut use_counts = HashMap::default();
        let mut pending: Vec<&Expression> = program.outputs.iter().map(|output| &output.value).collect();
        while let Some(expression) = pending.pop() {
            let count = use_counts.entry(expression.get_address()).or_insert(0);
            *count += 1;
            if *count == 1 {
                pending.extend(&expression.operands);
            }
        }
        Self { query, syntax, cells, use_counts, shared: HashMap::default() }
    }

    pub fn write_expression(&mut self, expression: &Expression) -> Vec<Scalar> {
        let address = expression.get_address();
        if let Some(values) = self.shared.get(&address) {
            return values.clone();
        }
        let values = self.write_operation(expression);
        if self.use_counts[&address] == 1 {
            return values.into_iter().map(|value| self.limit_depth(value)).collect();
        }
        let values = self.materialize_all(values);
        self.shared.insert(address, values.clone());
        values
    }

    fn limit_depth(&mut self, value: Scalar) -> Scalar {
        if value.depth >= MAX_DEPTH { self.query.materialize(value) } else { value }
    }

    fn materialize_all(&mut self, values: Vec<Scalar>) -> Vec<Scalar> {
        values.into_iter().map(|value| self.query.materialize(value)).collect()
    }

    /// An operand whose SQL may be repeated.
    fn write_repeated(&mut self, operand: &Expression, is_repeated: bool) -> Vec<Scalar> {
        let values = self.write_expression(operand);
        if is_repeated { self.materialize_all(values) } else { values }
    }

    fn write_operation(&mut self, expression: &Expression) -> Vec<Scalar> {
        let syntax = self.syntax;
        let operands = &expression.operands;
        let width = expression.width;
        match &expression.operation {
            Operation::Constant(values) => {
                values.iter().map(|&value| Scalar::from_literal(syntax.format_number(value))).collect()
            }
            Operation::Input(index, form) => vec![self.query.read_table(syntax.read_input(&self.cells[*index], *form))],
            Operation::Written(sql) => vec![Scalar::from_literal(sql.clone())],
            Operation::Unary(function) => self.write_elementwise(expression, |operands| match function {
                UnaryFunction::Abs => format!("abs({})", operands[0]),
                UnaryFunction::Cos => format!("cos({})", operands[0]),
                UnaryFunction::Exp => format!("exp({})", operands[0]),
                UnaryFunction::Floor => syntax.format_floor(operands[0]),
                UnaryFunction::Ln => format!("ln({})", operands[0]),
                UnaryFunction::Sqrt => format!("sqrt({})", operands[0]),
            }),
            Operation::Binary(function) => {
                self.write_elementwise(expression, |operands| syntax.format_binary(*function, operands[0], operands[1]))
            }
            Operation::Select(comparison) => self.write_elementwise(expression, |operands| {
                let condition = match comparison {
                    Comparison::Less => format!("{} < {}", operands[0], operands[1]),
                    Comparison::Equal if operands[0] == operands[1] => format!("{} IS NOT NULL", operands[0]),
                    Comparison::Equal => format!("{} = {}", operands[0], operands[1]),
                };
                format!("CASE WHEN {condition} THEN {} ELSE {} END", operands[2], operands[3])
            }),
            Operation::Coalesce => {
                self.write_elementwise(expression, |operands| format!("coalesce({})", operands.join(", ")))
            }
            Operation::Sum => self.write_sum(operands, width),
            Operation::Concatenate => operands.iter().flat_map(|operand| self.write_expression(operand)).collect(),
            Operation::Gather(indices) => {
                let values = self.write_repeated(&operands[0], true);
                indices.iter().map(|&index| values[index].clone()).collect()
            }
            Operation::MatMul(weights) => self.write_matmul(&operands[0], weights, width),
            Operation::RowMax => {
                let values = self.write_expression(&operands[0]);
                vec![self.write_max(values)]
            }
            Operation::ArgMax => {
                let indices: Vec<String> =
                    (0..operands[0].width).map(|index| syntax.format_number(index as f64)).collect();
                let values = self.write_repeated(&operands[0], true);
                let max = self.write_max(values.clone());
                let max = self.query.materialize(max);
                let sql = format_case(&max.sql, values.iter().map(|value| &value.sql).zip(&indices), None);
                vec![Scalar::compose(sql, values.iter().chain([&max]))]
            }
            Operation::Lookup(table) => {
                let key = self.write_repeated(&operands[0], true).remove(0);
                self.write_lookup(key, table)
            }
            Operation::Interpolate { knots, values } => {
                let position = self.write_repeated(&operands[0], true).remove(0);
                self.write_interpolation(&position, knots, values)
            }
            Operation::Trees(ensemble) => {
                let features = self.write_repeated(&operands[0], true);
                self.write_trees(features, ensemble)
            }
        }
    }

    /// A column that holds `values` as one array, between the dialect's `opening` and `closing`.
    fn write_array(&mut self, values: &[Scalar], opening: &str, closing: &str) -> Scalar {
        let elements: Vec<&str> = values.iter().map(|value| value.sql.as_str()).collect();
        self.query.materialize(Scalar::compose(format!("{opening}{}{closing}", elements.join(", ")), values))
    }

    fn write_trees(&mut self, features: Vec<Scalar>, ensemble: &Ensemble) -> Vec<Scalar> {
        let syntax = self.syntax;
        let outputs = 0..ensemble.output_count();
        if syntax.0 == SqlDialect::Spark {
            let features = self.write_array(&features, "array(", ")");
            let sums = self.query.materialize(Scalar::compose(write_tree_walk(ensemble, &features.sql), [&features]));
            return outputs.map(|output| Scalar::compose(format!("{}[{output}]", sums.sql), [&sums])).collect();
        }
        let features = TreeFeatures::new(features, ensemble, &mut self.query);
        let write_output = |output: usize| {
            let trees = ensemble.trees().iter().filter(|tree| tree.outputs().contains(&output));
            let mut terms: Vec<Scalar> = trees.map(|tree| write_tree(syntax, tree, output, &features)).collect();
            // DuckDB plans one expression in time quadratic in its size.
            if syntax.0 == SqlDialect::Duckdb {
                let sums = terms
                    .chunks(MAX_CHAIN_LENGTH)
                    .map(|group| self.add_terms(group.to_vec(), TERM_SEPARATOR))
                    .collect();
                terms = self.materialize_all(sums);
            }
            self.add_terms(terms, TERM_SEPARATOR)
        };
        outputs.map(write_output).collect()
    }

    fn write_matmul(&mut self, operand: &Expression, weights: &[f64], width: usize) -> Vec<Scalar> {
        let iter_column = |column: usize| weights[column..].iter().step_by(width);
        // DuckDB takes 0.1 ms to plan each product, but parses a list from text at once.
        if self.syntax.0 == SqlDialect::Duckdb && weights.len() > MAX_DUCKDB_PRODUCT_COUNT {
            let values = self.write_expression(operand);
            let list = self.write_array(&values, "[", "]");
            let write_column = |column: usize| {
                let weights: Vec<String> = iter_column(column).map(|weight| format!("{weight:e}")).collect();
                Scalar::compose(
                    format!("list_dot_product({}, CAST('[{}]' AS DOUBLE[]))", list.sql, weights.join(",")),
                    [&list],
                )
            };
            return (0..width).map(write_column).collect();
        }
        let values = self.write_repeated(operand, width > 1);
        (0..width).map(|column| self.write_dot_product(&values, iter_column(column))).collect()
    }

    fn write_elementwise(&mut self, expression: &Expression, format: impl Fn(&[&str]) -> String) -> Vec<Scalar> {
        let write_operand = |operand: &Expression| self.write_repeated(operand, operand.width < expression.width);
        let operands: Vec<Vec<Scalar>> = expression.operands.iter().map(write_operand).collect();
        let write_element = |index: usize| {
            let elements = operands.iter().map(|operand| get_element(operand, index));
            Scalar::compose(format(&Vec::from_iter(elements.clone().map(|element| element.sql.as_str()))), elements)
        };
        (0..expression.width).map(write_element).collect()
    }

    /// Combines one or more `values` in short groups, then those groups, and so on.
    fn reduce_in_groups(&mut self, mut values: Vec<Scalar>, function: &str, separator: &str) -> Scalar {
        while values.len() > 1 {
            let combine = |group: &[Scalar]| match group {
                [value] => value.clone(),
                _ => {
                    let operands: Vec<&str> = group.iter().map(|value| value.sql.as_str()).collect();
                    self.limit_depth(Scalar::compose(format!("{function}({})", operands.join(separator)), group))
                }
            };
            values = values.chunks(MAX_CHAIN_LENGTH).map(combine).collect();
        }
        values.remove(0)
    }

    fn write_max(&mut self, values: Vec<Scalar>) -> Scalar {
        self.reduce_in_groups(values, self.syntax.get_max_function(), ", ")
    }

    fn add_terms(&mut self, terms: Vec<Scalar>, separator: &str) -> Scalar {
        if terms.is_empty() {
            Scalar::from_literal(self.syntax.format_number(0.0))
        } else {
            self.reduce_in_groups(terms, "", separator)
        }
    }

    fn write_dot_product<'a>(&mut self, values: &[Scalar], weights: impl Iterator<Item = &'a f64>) -> Scalar {
        let multiply = |(value, &weight): (&Scalar, &f64)| match weight {
            1.0 => value.clone(),
            _ if value.depth > 0 => Scalar::compose(format!("{} * {weight:e}", value.sql), [value]),
            _ => Scalar::compose(
                format!("{} * {}", value.sql, self.syntax.format_operand(format!("{weight:e}"), &value.sql)),
                [value],
            ),
        };
        let terms: Vec<Scalar> =
            values.iter().zip(weights).filter(|(_, weight)| **weight != 0.0).map(multiply).collect();
        match &terms[..] {
            [term] => Scalar::compose(format!("({})", term.sql), [term]),
            _ => self.add_terms(terms, " + "),
        }
    }

    fn write_sum(&mut self, operands: &[Expression], width: usize) -> Vec<Scalar> {
        let mut terms: Vec<Vec<Scalar>> = Vec::new();
        let mut first_column = self.query.column_count();
        for (index, operand) in operands.iter().enumerate() {
            terms.push(self.write_repeated(operand, operand.width < width));
            if index + 1 == operands.len() || self.query.column_count() - first_column > MAX_COLUMNS_PER_PARTIAL_SUM {
                let add_element = |index| {
                    self.add_terms(terms.iter().map(|term| get_element(term, index).clone()).collect(), TERM_SEPARATOR)
                };
                let sums = (0..width).map(add_element).collect();
                terms = vec![self.materialize_all(sums)];
                self.query.start_after(&terms[0]);
                first_column = self.query.column_count();
            }
        }
        terms.remove(0)
    }

    fn write_lookup(&mut self, key: Scalar, table: &LookupTable) -> Vec<Scalar> {
        let format_all = |values: &[f64]| Vec::from_iter(values.iter().map(|&value| self.syntax.format_number(value)));
        let keys = match &table.keys {
            Keys::Numbers(numbers) => format_all(numbers),
            Keys::Texts(texts) => texts.iter().map(|text| self.syntax.quote_text(text)).collect(),
        };
        let values = format_all(&table.values);
        let defaults = format_all(&table.defaults);
        let width = defaults.len();
        if keys.len() > MAX_CASE_KEYS {
            let rows =
                keys.into_iter().zip(values.chunks(width)).map(|(key, values)| [&[key], values].concat()).collect();
            return self.query.join_rows(key, rows, &defaults);
        }
        let write_element = |(index, default): (usize, &String)| {
            let arms = keys.iter().zip(values[index..].iter().step_by(width));
            Scalar::compose(format_case(&key.sql, arms, Some(default)), [&key])
        };
        defaults.iter().enumerate().map(write_element).collect()
    }

    fn write_interpolation(&self, position: &Scalar, knots: &[f64], values: &[f64]) -> Vec<Scalar> {
        let width = values.len() / knots.len();
        let slopes = compute_slopes(knots, values);
        let write_element = |element: usize| {
            let format_line = |interval: usize| {
                let index = interval * width + element;
                let [value, slope] = [values[index], slopes[index]]
                    .map(|number| self.syntax.format_operand(format!("{number:e}"), &position.sql));
                format!("{value} + {slope} * ({} - {:e})", position.sql, knots[interval])
            };
            let last_line = format_line(knots.len() - 2);
            let mut arms = String::new();
            for interval in 0..knots.len() - 2 {
                _ = write!(arms, " WHEN {} < {:e} THEN {}", position.sql, knots[interval + 1], format_line(interval));
            }
            let sql =
                if arms.is_empty() { format!("({last_line})") } else { format!("CASE{arms} ELSE {last_line} END") };
            Scalar { depth: 2, ..Scalar::compose(sql, [position]) }
        };
        (0..width).map(write_element).collect()
    }
}

/// The result of the first of `arms` whose key equals `subject`.
pub fn format_case<'a>(
    subject: &str,
    arms: impl Iterator<Item = (&'a String, &'a String)>,
    default: Option<&String>,
) -> String {
    let mut sql = format!("CASE {subject}");
    for (key, result) in arms {
        _ = write!(sql, " WHEN {key} THEN {result}");
    }
    if let Some(default) = default {
        _ = write!(sql, " ELSE {default}");
    }
    sql + " END"
}
