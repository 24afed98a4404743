//! Expressions as ONNX nodes. Each value is a tensor of doubles in the shape `[rows, width]`, or `[1, width]` if it is
//! constant.

use foldhash::HashMap;

use super::graph::GraphBuilder;
use super::protobuf::{Attribute, DataType, Tensor};
use super::text::{Timestamp, read_level, read_timestamp};
use super::trees::write_trees;
use crate::model::export::expression::{
    BinaryFunction, Comparison, Expression, InputForm, Keys, LookupTable, Operation, UnaryFunction, compute_slopes,
};
use crate::model::export::{FEATURES_WITHOUT_TEXT, refuse_part};
use crate::{Error, Result};

#[derive(Clone)]
struct WrittenValue {
    name: String,
    is_constant: bool,
}

pub struct OnnxWriter {
    pub builder: GraphBuilder,
    /// By address. Keeping the expression keeps its address from being reused.
    written: HashMap<usize, (Expression, WrittenValue)>,
    /// By input.
    timestamps: HashMap<usize, Timestamp>,
}

impl OnnxWriter {
    /// The graph must have its inputs, of which there is at least one.
    pub fn new(builder: GraphBuilder) -> Self {
        Self { builder, written: HashMap::default(), timestamps: HashMap::default() }
    }

    /// The name of a tensor with every row, even if `expression` is constant.
    pub fn write_rows(&mut self, expression: &Expression) -> Result<String> {
        let WrittenValue { name, is_constant } = self.write_expression(expression)?;
        if !is_constant {
            return Ok(name);
        }
        let input = self.builder.graph.input[0].name.clone();
        let shape = self.builder.apply("Shape", &[&input]);
        Ok(self.builder.apply("Expand", &[&name, &shape]))
    }

    fn write_expression(&mut self, expression: &Expression) -> Result<WrittenValue> {
        if let Some((_, value)) = self.written.get(&expression.get_address()) {
            return Ok(value.clone());
        }
        let needs_rows = matches!(expression.operation, Operation::Concatenate);
        let mut is_constant =
            !needs_rows && !matches!(expression.operation, Operation::Input(..) | Operation::Written(_));
        let mut operands = Vec::new();
        for operand in &expression.operands {
            let value = self.write_expression(operand)?;
            is_constant &= value.is_constant;
            operands.push(if needs_rows { self.write_rows(operand)? } else { value.name });
        }
        let name = self.write_operation(expression, &Vec::from_iter(operands.iter().map(String::as_str)))?;
        let value = WrittenValue { name, is_constant };
        self.written.insert(expression.get_address(), (expression.clone(), value.clone()));
        Ok(value)
    }

    fn write_operation(&mut self, expression: &Expression, operands: &[&str]) -> Result<String> {
        let builder = &mut self.builder;
        Ok(match &expression.operation {
            Operation::Constant(values) => builder.add_matrix(values, expression.width),
            Operation::Input(index, form) => self.read_input(*index, *form)?,
            Operation::Written(name) => name.clone(),
            Operation::Unary(function) => builder.apply(get_unary_operator(*function), operands),
            Operation::Binary(function) => builder.apply(get_binary_operator(*function), operands),
            Operation::Sum => builder.apply("Sum", operands),
            Operation::Select(comparison) => {
                let operator = match comparison {
                    Comparison::Less => "Less",
                    Comparison::Equal => "Equal",
                };
                let condition = builder.apply(operator, &operands[..2]);
                builder.apply("Where", &[&condition, operands[2], operands[3]])
            }
            Operation::Coalesce => {
                let is_missing = builder.apply("IsNaN", &operands[..1]);
                builder.apply("Where", &[&is_missing, operands[1], operands[0]])
            }
            Operation::Concatenate => builder.concatenate(operands, 1),
            Operation::Gather(indices) => builder.gather_columns(operands[0], indices),
            Operation::MatMul(weights) => {
                let weights = builder.add_matrix(weights, expression.width);
                builder.apply("MatMul", &[operands[0], &weights])
            }
            Operation::RowMax => {
                builder.apply_constant("ReduceMax", operands[0], Tensor::from_integers([1]), Vec::new())
            }
            Operation::ArgMax => {
                let indices = builder.add_node("ArgMax", operands, vec![Attribute::from_integer("axis", 1)]);
                builder.cast(&indices, DataType::Double)
            }
            Operation::Lookup(table) => write_lookup(builder, operands[0], table),
            Operation::Interpolate { knots, values } => write_interpolation(builder, operands[0], knots, values),
            Operation::Trees(ensemble) => write_trees(builder, operands[0], ensemble),
        })
    }

    fn read_input(&mut self, index: usize, form: InputForm) -> Result<String> {
        let input = self.builder.graph.input[index].name.clone();
        match form {
            InputForm::Number => Ok(input),
            InputForm::Level { is_lowercased, max_length: None } => {
                Ok(read_level(&mut self.builder, &input, is_lowercased))
            }
            InputForm::Level { max_length: Some(length), .. } => Err(Error::file(
                "the model",
                format!(
                    "column {input:?} has levels that are matched by their first {length} characters, which ONNX cannot do. Shorten them, or fit again with `--drop {input:?}`."
                ),
            )),
            InputForm::Length => Err(refuse_part(
                format_args!("the text length of column {input:?}, for which ONNX has no operator,"),
                FEATURES_WITHOUT_TEXT,
            )),
            InputForm::LocalTime | InputForm::Instant | InputForm::TimeOfDay => {
                let read = || read_timestamp(&mut self.builder, &input, form == InputForm::TimeOfDay);
                let timestamp = self.timestamps.entry(index).or_insert_with(read);
                let value = if form == InputForm::Instant { &timestamp.instant } else { &timestamp.local_time }.clone();
                self.write_rows(&value)
            }
        }
    }
}

fn get_unary_operator(function: UnaryFunction) -> &'static str {
    match function {
        UnaryFunction::Abs => "Abs",
        UnaryFunction::Cos => "Cos",
        UnaryFunction::Exp => "Exp",
        UnaryFunction::Floor => "Floor",
        UnaryFunction::Ln => "Log",
        UnaryFunction::Sqrt => "Sqrt",
    }
}

fn get_binary_operator(function: BinaryFunction) -> &'static str {
    match function {
        BinaryFunction::Add => "Add",
        BinaryFunction::Subtract => "Sub",
        BinaryFunction::Multiply => "Mul",
        BinaryFunction::Divide => "Div",
        BinaryFunction::Max => "Max",
        BinaryFunction::Min => "Min",
    }
}

fn write_lookup(builder: &mut GraphBuilder, key: &str, table: &LookupTable) -> String {
    let width = table.defaults.len();
    let key_count = (table.values.len() / width) as i64;
    let keys = match &table.keys {
        Keys::Numbers(numbers) => Attribute::from_tensor("keys_tensor", Tensor::from_doubles(numbers)),
        Keys::Texts(texts) => Attribute::from_texts("keys_strings", texts.clone()),
    };
    let attributes = vec![
        keys,
        Attribute::from_integers("values_int64s", (0..key_count).collect()),
        Attribute::from_integer("default_int64", key_count),
    ];
    let indices = builder.add_node("LabelEncoder", &[key], attributes);
    builder.gather_rows(&[&table.values[..], &table.defaults].concat(), width, &indices)
}

fn write_interpolation(builder: &mut GraphBuilder, position: &str, knots: &[f64], values: &[f64]) -> String {
    let width = values.len() / knots.len();
    let right_ends = Tensor::from_doubles(&[&knots[1..knots.len() - 1], &[f64::INFINITY]].concat());
    let is_past = builder.apply_constant("GreaterOrEqual", position, right_ends, Vec::new());
    let is_past = builder.cast(&is_past, DataType::Int64);
    let intervals = builder.apply_constant("ReduceSum", &is_past, Tensor::from_integers([1]), Vec::new());
    let left_knots = builder.gather_rows(knots, 1, &intervals);
    let left_values = builder.gather_rows(values, width, &intervals);
    let slopes = builder.gather_rows(&compute_slopes(knots, values), width, &intervals);
    let distances = builder.apply("Sub", &[position, &left_knots]);
    let increments = builder.apply("Mul", &[&distances, &slopes]);
    builder.apply("Add", &[&left_values, &increments])
}
