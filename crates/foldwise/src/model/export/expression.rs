//! The operations that every export format implements.
//!
//! An expression gives each row a vector of numbers. A missing number is NaN in ONNX and NULL in SQL, and it propagates
//! through arithmetic. An operand of width 1 is broadcast.

use std::ops::{Add, Deref, Div, Mul, Neg, Sub};
use std::rc::Rc;

use foldwise_core::supervised::tree::Ensemble;

/// A shared node. A format writes each node once, however often it is used.
#[derive(Clone)]
pub struct Expression(Rc<Node>);

pub struct Node {
    pub width: usize,
    pub operation: Operation,
    pub operands: Vec<Expression>,
}

pub enum Operation {
    Constant(Vec<f64>),
    /// The index of one of the program's inputs, and what is read from it.
    Input(usize, InputForm),
    /// The name of a value that the format has already written.
    Written(String),
    Unary(UnaryFunction),
    Binary(BinaryFunction),
    Sum,
    /// The third operand where the first two compare true, and otherwise, as where either is missing, the fourth.
    Select(Comparison),
    /// The first operand, or the second where that is missing.
    Coalesce,
    Concatenate,
    /// The elements at these indices.
    Gather(Vec<usize>),
    /// The product with a row-major matrix.
    MatMul(Vec<f64>),
    /// The largest element.
    RowMax,
    /// The index of the first largest element.
    ArgMax,
    Lookup(LookupTable),
    /// Linear interpolation of an operand that is within the knots. `values` has a vector for each knot in turn.
    Interpolate {
        knots: Vec<f64>,
        values: Vec<f64>,
    },
    /// The sum of the trees, without the intercepts.
    Trees(Ensemble),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum InputForm {
    /// It may be NaN or infinite.
    Number,
    /// The text without padding, or the empty text if it is missing. Only a lookup can read it.
    Level { is_lowercased: bool, max_length: Option<usize> },
    /// The number of characters of that text.
    Length,
    /// A timestamp's microseconds since 1970, on the clock that it is written in.
    LocalTime,
    /// Its microseconds since 1970 in UTC. It is missing unless the timestamp has a zone or an offset.
    Instant,
    /// A time's microseconds since midnight.
    TimeOfDay,
}

#[derive(Clone, Copy)]
pub enum UnaryFunction {
    Abs,
    Cos,
    Exp,
    Floor,
    Ln,
    Sqrt,
}

#[derive(Clone, Copy)]
pub enum BinaryFunction {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Engines differ on a missing operand of this and the next.
    Max,
    Min,
}

#[derive(Clone, Copy)]
pub enum Comparison {
    Less,
    Equal,
}

/// A vector for each of some distinct keys.
pub struct LookupTable {
    pub keys: Keys,
    /// Each key's vector in turn. No element is missing.
    pub values: Vec<f64>,
    /// The vector of any other key, and of a missing one.
    pub defaults: Vec<f64>,
}

pub enum Keys {
    Numbers(Vec<f64>),
    Texts(Vec<String>),
}

impl Deref for Expression {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl From<Vec<f64>> for Expression {
    fn from(values: Vec<f64>) -> Self {
        Self::new(values.len(), Operation::Constant(values), Vec::new())
    }
}

impl From<f64> for Expression {
    fn from(value: f64) -> Self {
        vec![value].into()
    }
}

impl From<&Expression> for Expression {
    fn from(expression: &Expression) -> Self {
        expression.clone()
    }
}

macro_rules! implement_operator {
    ($($name:ident $method:ident $function:ident),*) => {$(
        impl<T: Into<Expression>> $name<T> for Expression {
            type Output = Expression;

            fn $method(self, right: T) -> Expression {
                self.combine(BinaryFunction::$function, right)
            }
        }

        impl<T: Into<Expression>> $name<T> for &Expression {
            type Output = Expression;

            fn $method(self, right: T) -> Expression {
                self.combine(BinaryFunction::$function, right)
            }
        }
    )*};
}

implement_operator!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);

impl Neg for &Expression {
    type Output = Expression;

    fn neg(self) -> Expression {
        self * -1.0
    }
}

/// A comparison that is yet to select between two values.
pub struct Predicate(Comparison, [Expression; 2]);

impl Predicate {
    pub fn select(self, if_true: impl Into<Expression>, otherwise: impl Into<Expression>) -> Expression {
        let Self(comparison, [left, right]) = self;
        Expression::broadcast(Operation::Select(comparison), vec![left, right, if_true.into(), otherwise.into()])
    }
}

impl Expression {
    pub fn new(width: usize, operation: Operation, operands: Vec<Self>) -> Self {
        Self(Rc::new(Node { width, operation, operands }))
    }

    fn broadcast(operation: Operation, operands: Vec<Self>) -> Self {
        Self::new(operands.iter().map(|operand| operand.width).max().unwrap_or(0), operation, operands)
    }

    /// Identifies the node for as long as it lives.
    pub fn get_address(&self) -> usize {
        Rc::as_ptr(&self.0).addr()
    }

    /// `terms` must not be empty.
    pub fn sum(terms: Vec<Self>) -> Self {
        Self::broadcast(Operation::Sum, terms)
    }

    /// `parts` must not be empty.
    pub fn concatenate(parts: Vec<Self>) -> Self {
        Self::new(parts.iter().map(|part| part.width).sum(), Operation::Concatenate, parts)
    }

    pub fn transform(&self, width: usize, operation: Operation) -> Self {
        Self::new(width, operation, vec![self.clone()])
    }

    pub fn apply(&self, function: UnaryFunction) -> Self {
        self.transform(self.width, Operation::Unary(function))
    }

    pub fn combine(&self, function: BinaryFunction, right: impl Into<Self>) -> Self {
        Self::broadcast(Operation::Binary(function), vec![self.clone(), right.into()])
    }

    pub fn is_below(&self, right: impl Into<Self>) -> Predicate {
        Predicate(Comparison::Less, [self.clone(), right.into()])
    }

    pub fn is_above(&self, right: impl Into<Self>) -> Predicate {
        right.into().is_below(self)
    }

    pub fn is_equal(&self, right: impl Into<Self>) -> Predicate {
        Predicate(Comparison::Equal, [self.clone(), right.into()])
    }

    pub fn is_present(&self) -> Predicate {
        self.is_equal(self)
    }

    pub fn fill_missing(&self, replacement: impl Into<Self>) -> Self {
        Self::broadcast(Operation::Coalesce, vec![self.clone(), replacement.into()])
    }

    /// A missing value stays missing.
    pub fn clamp(&self, (low, high): (f64, f64)) -> Self {
        let capped = if high < f64::MAX { self.is_above(high).select(high, self) } else { self.clone() };
        if low > f64::MIN { self.is_below(low).select(low, capped) } else { capped }
    }

    /// The exponential of a present value that is first clamped to `[-limit, limit]`, since PostgreSQL raises an error
    /// on underflow and on overflow.
    pub fn exp_within(&self, limit: f64) -> Self {
        self.combine(BinaryFunction::Max, -limit).combine(BinaryFunction::Min, limit).apply(UnaryFunction::Exp)
    }

    /// `1 / (1 + exp(-self))`, with the exponent limited as in [`Self::exp_within`].
    pub fn sigmoid_within(&self, limit: f64) -> Self {
        Self::from(1.0) / ((-self).exp_within(limit) + 1.0)
    }

    /// The quotient, rounded down.
    pub fn floor_divide(&self, divisor: f64) -> Self {
        (self / divisor).apply(UnaryFunction::Floor)
    }

    /// The remainder of [`Self::floor_divide`].
    pub fn modulo(&self, divisor: f64) -> Self {
        self - self.floor_divide(divisor) * divisor
    }

    /// The nearest integer.
    pub fn round(&self) -> Self {
        (self + 0.5).apply(UnaryFunction::Floor)
    }

    pub fn gather(&self, indices: Vec<usize>) -> Self {
        self.transform(indices.len(), Operation::Gather(indices))
    }

    /// The product with the matrix whose element in each row and column `get_weight` gives.
    pub fn matmul(&self, column_count: usize, get_weight: impl Fn(usize, usize) -> f64) -> Self {
        let weights =
            (0..self.width * column_count).map(|index| get_weight(index / column_count, index % column_count));
        self.transform(column_count, Operation::MatMul(weights.collect()))
    }

    pub fn sum_elements(&self) -> Self {
        self.matmul(1, |_, _| 1.0)
    }

    pub fn look_up(&self, keys: Keys, values: Vec<f64>, defaults: Vec<f64>) -> Self {
        if values.is_empty() {
            return defaults.into();
        }
        self.transform(defaults.len(), Operation::Lookup(LookupTable { keys, values, defaults }))
    }

    /// The vector of `values` at this index, or zeros if there is none.
    pub fn look_up_index(&self, values: Vec<f64>, width: usize) -> Self {
        let indices = (0..values.len() / width).map(|index| index as f64).collect();
        self.look_up(Keys::Numbers(indices), values, vec![0.0; width])
    }

    /// This number's index among `known`, or `default`.
    pub fn find_index(&self, known: Vec<f64>, default: f64) -> Self {
        let indices = (0..known.len()).map(|index| index as f64).collect();
        self.look_up(Keys::Numbers(known), indices, vec![default])
    }

    /// Linear between two or more `knots`, and constant outside them. `values` has a vector for each knot in turn.
    pub fn interpolate(&self, knots: Vec<f64>, values: Vec<f64>) -> Self {
        let clamped = self.clamp((knots[0], knots[knots.len() - 1]));
        clamped.transform(values.len() / knots.len(), Operation::Interpolate { knots, values })
    }
}

/// For each interval between `knots` in turn, the slope of each element of `values`.
pub fn compute_slopes(knots: &[f64], values: &[f64]) -> Vec<f64> {
    let width = values.len() / knots.len();
    let compute_slope =
        |index: usize| (values[index + width] - values[index]) / (knots[index / width + 1] - knots[index / width]);
    (0..values.len() - width).map(compute_slope).collect()
}
