//! A program as an ONNX model of standard operators.

mod graph;
mod operations;
mod protobuf;
mod text;
mod trees;

use prost::Message;

use super::find_unused_prefix;
use super::program::{Output, Program};
use crate::table::Value;
use crate::{Error, Result};
use graph::{GraphBuilder, ML_DOMAIN};
use operations::OnnxWriter;
use protobuf::{DataType, ModelProto, Node, OperatorSet, Tensor, ValueInfo};

/// These are the versions of ONNX 1.15, the first with operators that split texts.
const IR_VERSION: i64 = 9;
const OPERATOR_SETS: [(&str, i64); 2] = [("", 20), (ML_DOMAIN, 4)];

pub fn write_model(program: &Program) -> Result<Vec<u8>> {
    if program.inputs.is_empty() {
        return Err(Error::file("the model", "it reads no column, and an ONNX graph needs an input"));
    }
    let output_names = program.outputs.iter().map(|output| output.name.as_str());
    let names: Vec<&str> = program.inputs.iter().map(|input| input.name.as_str()).chain(output_names).collect();
    let mut builder = GraphBuilder::new(find_unused_prefix("foldwise_", &names));
    for input in &program.inputs {
        let mut name = input.name.clone();
        // Inputs and outputs share one namespace.
        if program.outputs.iter().any(|output| output.name == name) {
            while names.contains(&name.as_str()) {
                name += "_input";
            }
        }
        builder
            .graph
            .input
            .push(ValueInfo::from_column(&name, if input.is_text { DataType::String } else { DataType::Double }));
    }
    let mut writer = OnnxWriter::new(builder);
    for output in &program.outputs {
        let value = writer.write_rows(&output.value)?;
        add_output(&mut writer.builder, output, value);
    }
    let model = ModelProto {
        ir_version: IR_VERSION,
        producer_name: "foldwise".into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph: writer.builder.graph,
        opset_import: OPERATOR_SETS.map(|(domain, version)| OperatorSet { domain: domain.into(), version }).into(),
    };
    let bytes = model.encode_to_vec();
    if i32::try_from(bytes.len()).is_err() {
        return Err(super::refuse_part("a model above the 2 GB limit of an ONNX file", "additive"));
    }
    Ok(bytes)
}

fn add_output(builder: &mut GraphBuilder, output: &Output, mut value: String) {
    let mut data_type = DataType::Double;
    if !output.labels.is_empty() {
        let labels;
        (data_type, labels) = encode_labels(&output.labels);
        let labels = builder.add_constant(labels);
        let indices = builder.cast(&value, DataType::Int64);
        value = builder.apply("Gather", &[&labels, &indices]);
    }
    let node =
        Node { input: vec![value], output: vec![output.name.clone()], op_type: "Identity".into(), ..Node::default() };
    builder.graph.node.push(node);
    builder.graph.output.push(ValueInfo::from_column(&output.name, data_type));
}

/// A vector of the one type that all `labels` have, or else of their texts.
fn encode_labels(labels: &[Value<'_>]) -> (DataType, Tensor) {
    let get_integer = |label: &Value<'_>| if let Value::Integer(value) = label { Some(*value) } else { None };
    let get_boolean =
        |label: &Value<'_>| if let Value::Boolean(value) = label { Some([u8::from(*value)]) } else { None };
    if let Some(integers) = labels.iter().map(get_integer).collect::<Option<Vec<_>>>() {
        (DataType::Int64, Tensor::from_integers(integers))
    } else if let Some(booleans) = labels.iter().map(get_boolean).collect::<Option<Vec<_>>>() {
        (DataType::Bool, Tensor::from_elements(DataType::Bool, booleans.into_iter()))
    } else if let Some(numbers) = labels.iter().map(Value::as_number).collect::<Option<Vec<_>>>() {
        (DataType::Double, Tensor::from_doubles(&numbers))
    } else {
        (DataType::String, Tensor::from_texts(labels.iter().map(ToString::to_string).collect()))
    }
}
