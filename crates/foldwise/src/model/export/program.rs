//! A predictor as expressions of its input columns.

use foldwise_core::loss::Link;

use super::components::lower_component;
use super::expression::{Expression, Operation, UnaryFunction};
use super::variables::{Input, Variables};
use crate::Result;
use crate::model::{Predictor, TablePredictor};
use crate::table::Value;

/// `exp` of this and of its negative are normal numbers, with room for a sum over classes.
const MAX_OUTPUT_EXPONENT: f64 = 700.0;
/// The range to which `predict` clamps an exponent.
const EXPONENT_RANGE: (f64, f64) = (-708.0, 709.0);

pub struct Program {
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
}

/// One column of `predict`.
pub struct Output {
    pub name: String,
    /// A number, or an index into `labels` if there are any.
    pub value: Expression,
    pub labels: Vec<Value<'static>>,
}

impl Program {
    pub fn new(predictor: &Predictor) -> Result<Self> {
        let mut variables = Variables::new(&predictor.variables)?;
        let output_count = predictor.sum.output_count();
        let mut terms = vec![Expression::from(predictor.sum.intercepts.clone())];
        for component in &predictor.sum.components {
            terms.push(lower_component(component, &mut variables, output_count)?);
        }
        let offset_indices = (0..predictor.variables.len()).filter(|&index| predictor.variables[index].is_offset());
        let offsets: Vec<Expression> = offset_indices.map(|index| variables.get_value(index)).collect::<Result<_>>()?;
        terms.extend(offsets.iter().cloned());
        let predictions = apply_inverse_link(predictor.objective.link, &Expression::sum(terms));
        // `predict` refuses a row without a valid offset. A query cannot, so that row's result is missing.
        let predictions =
            offsets.iter().fold(predictions, |values, offset| offset.is_present().select(values, f64::NAN));
        let columns = predictor.list_output_columns(None)?;
        let mut outputs: Vec<Output> = Vec::new();
        let mut add_output =
            |value, labels| outputs.push(Output { name: columns[outputs.len()].name.clone(), value, labels });
        if let Some(class_count) = predictor.objective.class_count() {
            let classes = predictor.target.decode_levels(0..class_count);
            let labels = (0..class_count).map(|class| Value::from_cells(&classes, class, &columns[0])).collect();
            let scores = match &predictor.class_costs[..] {
                [] => predictions.clone(),
                costs => &predictions * costs.to_vec(),
            };
            add_output(scores.transform(1, Operation::ArgMax), labels);
            for class in 0..class_count {
                add_output(predictions.gather(vec![class]), Vec::new());
            }
        } else {
            let bounds = (predictor.bounds.min.unwrap_or(f64::MIN), predictor.bounds.max.unwrap_or(f64::MAX));
            add_output(predictions.clamp(bounds), Vec::new());
        }
        Ok(Self { inputs: variables.into_inputs(), outputs })
    }
}

/// The prediction, or the probability of each class.
fn apply_inverse_link(link: Link, raw_predictions: &Expression) -> Expression {
    match link {
        Link::Identity => raw_predictions.clone(),
        Link::Log => raw_predictions.clamp(EXPONENT_RANGE).apply(UnaryFunction::Exp),
        Link::Logit => (raw_predictions * vec![-1.0, 1.0]).sigmoid_within(MAX_OUTPUT_EXPONENT),
        Link::Softmax => {
            let odds =
                (raw_predictions - raw_predictions.transform(1, Operation::RowMax)).exp_within(MAX_OUTPUT_EXPONENT);
            &odds / odds.sum_elements()
        }
    }
}
