//! Appends nodes and constants to a graph. A value is known by its name.

use super::protobuf::{Attribute, DataType, Graph, Node, Tensor};

pub const ML_DOMAIN: &str = "ai.onnx.ml";

pub struct GraphBuilder {
    pub graph: Graph,
    /// Starts every generated name, and no input's or output's.
    prefix: String,
}

impl GraphBuilder {
    pub fn new(prefix: String) -> Self {
        Self { graph: Graph { name: "foldwise".into(), ..Graph::default() }, prefix }
    }

    fn generate_name(&self) -> String {
        format!("{}{}", self.prefix, self.graph.node.len() + self.graph.initializer.len())
    }

    /// Returns the name of the node's first output.
    pub fn add_node(&mut self, operator: &str, inputs: &[&str], attribute: Vec<Attribute>) -> String {
        let name = self.generate_name();
        let mut output = vec![name.clone()];
        output.extend((operator == "StringSplit").then(|| format!("{name}_counts")));
        let domain = if matches!(operator, "LabelEncoder" | "TreeEnsembleRegressor") { ML_DOMAIN } else { "" }.into();
        let input = inputs.iter().map(|&input| input.to_owned()).collect();
        self.graph.node.push(Node { input, output, name: String::new(), op_type: operator.into(), attribute, domain });
        name
    }

    /// Names the last node, so that a runtime's error message explains itself.
    pub fn describe_last_node(&mut self, description: String) {
        if let Some(node) = self.graph.node.last_mut() {
            node.name = format!("{description} ({})", node.output[0]);
        }
    }

    pub fn apply(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.add_node(operator, inputs, Vec::new())
    }

    pub fn add_constant(&mut self, mut tensor: Tensor) -> String {
        let name = self.generate_name();
        tensor.name.clone_from(&name);
        self.graph.initializer.push(tensor);
        name
    }

    /// Applies an operator whose second input is a constant.
    pub fn apply_constant(
        &mut self,
        operator: &str,
        input: &str,
        constant: Tensor,
        attributes: Vec<Attribute>,
    ) -> String {
        let constant = self.add_constant(constant);
        self.add_node(operator, &[input, &constant], attributes)
    }

    /// A row-major matrix of doubles. A large one is stored in single precision if that loses nothing.
    pub fn add_matrix(&mut self, values: &[f64], column_count: usize) -> String {
        if values.len() < 64 || values.iter().any(|&value| f64::from(value as f32) != value) {
            return self.add_constant(Tensor::from_doubles(values).into_matrix(column_count));
        }
        let singles = Tensor::from_elements(DataType::Float, values.iter().map(|&value| (value as f32).to_le_bytes()));
        let singles = self.add_constant(singles.into_matrix(column_count));
        self.cast(&singles, DataType::Double)
    }

    pub fn cast(&mut self, input: &str, data_type: DataType) -> String {
        self.add_node("Cast", &[input], vec![Attribute::from_integer("to", data_type as i64)])
    }

    pub fn reshape<const RANK: usize>(&mut self, input: &str, shape: [i64; RANK]) -> String {
        self.apply_constant("Reshape", input, Tensor::from_integers(shape), Vec::new())
    }

    pub fn concatenate(&mut self, inputs: &[&str], axis: i64) -> String {
        self.add_node("Concat", inputs, vec![Attribute::from_integer("axis", axis)])
    }

    pub fn gather_columns(&mut self, input: &str, indices: &[usize]) -> String {
        let indices = Tensor::from_integers(indices.iter().map(|&index| index as i64));
        self.apply_constant("Gather", input, indices, vec![Attribute::from_integer("axis", 1)])
    }

    /// The rows of a constant matrix at `indices`, which has the shape `[rows, 1]`.
    pub fn gather_rows(&mut self, values: &[f64], column_count: usize, indices: &str) -> String {
        let matrix = self.add_matrix(values, column_count);
        let indices = self.reshape(indices, [-1]);
        self.apply("Gather", &[&matrix, &indices])
    }
}
