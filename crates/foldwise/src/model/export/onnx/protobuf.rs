//! The messages of `onnx.proto` that an export needs, with their field numbers.

use prost::Message;

#[derive(Message)]
pub struct ModelProto {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(string, tag = "3")]
    pub producer_version: String,
    #[prost(message, required, tag = "7")]
    pub graph: Graph,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OperatorSet>,
}

#[derive(Message)]
pub struct OperatorSet {
    #[prost(string, required, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<ValueInfo>,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub output: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub attribute: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
}

#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int64, optional, tag = "3")]
    i: Option<i64>,
    #[prost(string, optional, tag = "4")]
    s: Option<String>,
    #[prost(message, optional, tag = "5")]
    t: Option<Tensor>,
    #[prost(float, repeated, tag = "7")]
    floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    ints: Vec<i64>,
    #[prost(string, repeated, tag = "9")]
    strings: Vec<String>,
    /// An `AttributeType`.
    #[prost(int32, tag = "20")]
    attribute_type: i32,
}

impl Attribute {
    fn new(name: &str, attribute_type: i32) -> Self {
        Self { name: name.to_owned(), attribute_type, ..Self::default() }
    }

    pub fn from_integer(name: &str, value: i64) -> Self {
        Self { i: Some(value), ..Self::new(name, 2) }
    }

    pub fn from_text(name: &str, value: &str) -> Self {
        Self { s: Some(value.to_owned()), ..Self::new(name, 3) }
    }

    pub fn from_tensor(name: &str, value: Tensor) -> Self {
        Self { t: Some(value), ..Self::new(name, 4) }
    }

    pub fn from_floats(name: &str, floats: Vec<f32>) -> Self {
        Self { floats, ..Self::new(name, 6) }
    }

    pub fn from_integers(name: &str, ints: Vec<i64>) -> Self {
        Self { ints, ..Self::new(name, 7) }
    }

    pub fn from_texts(name: &str, strings: Vec<String>) -> Self {
        Self { strings, ..Self::new(name, 8) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum DataType {
    Float = 1,
    Int64 = 7,
    String = 8,
    Bool = 9,
    Double = 11,
}

#[derive(Message)]
pub struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    data_type: i32,
    #[prost(string, repeated, tag = "6")]
    string_data: Vec<String>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "vec", tag = "9")]
    raw_data: Vec<u8>,
}

impl Tensor {
    /// A vector of little-endian elements.
    pub fn from_elements<const SIZE: usize>(data_type: DataType, elements: impl Iterator<Item = [u8; SIZE]>) -> Self {
        let raw_data: Vec<u8> = elements.flatten().collect();
        Self { dims: vec![(raw_data.len() / SIZE) as i64], data_type: data_type as i32, raw_data, ..Self::default() }
    }

    pub fn from_doubles(values: &[f64]) -> Self {
        Self::from_elements(DataType::Double, values.iter().map(|value| value.to_le_bytes()))
    }

    pub fn from_integers(values: impl IntoIterator<Item = i64>) -> Self {
        Self::from_elements(DataType::Int64, values.into_iter().map(i64::to_le_bytes))
    }

    pub fn from_texts(string_data: Vec<String>) -> Self {
        Self {
            dims: vec![string_data.len() as i64],
            data_type: DataType::String as i32,
            string_data,
            ..Self::default()
        }
    }

    /// The same vector as a row-major matrix.
    pub fn into_matrix(self, column_count: usize) -> Self {
        Self { dims: vec![self.dims[0] / column_count as i64, column_count as i64], ..self }
    }
}

#[derive(Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    value_type: Type,
}

#[derive(Message)]
struct Type {
    #[prost(message, required, tag = "1")]
    tensor_type: TensorType,
}

#[derive(Message)]
struct TensorType {
    #[prost(int32, tag = "1")]
    elem_type: i32,
    #[prost(message, required, tag = "2")]
    shape: Shape,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    dim: Vec<Dimension>,
}

#[derive(Message)]
struct Dimension {
    #[prost(int64, optional, tag = "1")]
    dim_value: Option<i64>,
    #[prost(string, optional, tag = "2")]
    dim_param: Option<String>,
}

impl ValueInfo {
    /// A tensor of the shape `[rows, 1]`.
    pub fn from_column(name: &str, data_type: DataType) -> Self {
        let rows = Dimension { dim_value: None, dim_param: Some("rows".into()) };
        let shape = Shape { dim: vec![rows, Dimension { dim_value: Some(1), dim_param: None }] };
        Self {
            name: name.to_owned(),
            value_type: Type { tensor_type: TensorType { elem_type: data_type as i32, shape } },
        }
    }
}
