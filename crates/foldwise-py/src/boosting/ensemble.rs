//! Fitted trees.

use foldwise_core::rows::{Matrix, Memory};
use foldwise_core::supervised::tree::{Child, Condition, Ensemble, LevelSet, Tree, TreeSplit};
use numpy::{PyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::LossArgument;
use crate::arrays::{Array1, Array2, Features, Floats, filled, values};
use crate::work::{raise, run_shared};

/// A threshold (infinite for all values), or the bit set of some levels.
#[derive(FromPyObject, IntoPyObject)]
enum StoredCondition {
    Threshold(f64),
    Levels([u8; 32]),
}

/// The feature, the condition, whether missing values go left, and the children, with leaf `i` as `-1 - i`.
#[derive(FromPyObject, IntoPyObject)]
struct StoredSplit(u32, StoredCondition, bool, i32, i32);

/// A [`Tree`] as built-in Python values, with its fields in order.
#[derive(FromPyObject, IntoPyObject)]
pub struct StoredTree(usize, Vec<StoredSplit>, Vec<f64>, Vec<f64>);

impl From<&Tree> for StoredTree {
    fn from(tree: &Tree) -> Self {
        let store_split = |split: &TreeSplit| {
            let condition = match &split.condition {
                Condition::AtMost(threshold) => StoredCondition::Threshold(*threshold),
                Condition::NotMissing => StoredCondition::Threshold(f64::INFINITY),
                Condition::InLevels(levels) => StoredCondition::Levels(levels.to_bytes()),
            };
            let [left, right] = split.children.map(|child| match child {
                Child::Split(index) => index.cast_signed(),
                Child::Leaf(index) => !index.cast_signed(),
            });
            StoredSplit(split.feature, condition, split.is_missing_left, left, right)
        };
        let splits = tree.splits.iter().map(store_split).collect();
        Self(tree.first_output, splits, tree.leaf_values.clone(), tree.leaf_weights.clone())
    }
}

impl From<StoredTree> for Tree {
    fn from(StoredTree(first_output, splits, leaf_values, leaf_weights): StoredTree) -> Self {
        let restore_split = |StoredSplit(feature, condition, is_missing_left, left, right)| {
            let condition = match condition {
                StoredCondition::Threshold(f64::INFINITY) => Condition::NotMissing,
                StoredCondition::Threshold(threshold) => Condition::AtMost(threshold),
                StoredCondition::Levels(bytes) => Condition::InLevels(Box::new(LevelSet::from_bytes(bytes))),
            };
            let restore_child =
                |code: i32| u32::try_from(code).map_or(Child::Leaf(!code.cast_unsigned()), Child::Split);
            TreeSplit { feature, condition, is_missing_left, children: [left, right].map(restore_child) }
        };
        Self { first_output, splits: splits.into_iter().map(restore_split).collect(), leaf_values, leaf_weights }
    }
}

/// Fitted trees. They live on this side so that predicting a few rows need not convert them.
#[pyclass(frozen, module = "foldwise._native")]
pub struct TreeEnsemble(pub(super) Ensemble);

impl TreeEnsemble {
    fn count_operations(&self, x: Matrix<'_>) -> usize {
        x.row_count().saturating_mul(8 * self.0.trees().len() + x.feature_count())
    }
}

#[pymethods]
impl TreeEnsemble {
    /// An ensemble from the result of [`Self::export_parts`].
    #[new]
    fn new(feature_count: usize, intercepts: Vec<f64>, trees: Vec<StoredTree>) -> PyResult<Self> {
        Ensemble::new(feature_count, intercepts, trees.into_iter().map(Tree::from).collect()).map(Self).map_err(raise)
    }

    fn export_parts(&self) -> (usize, Vec<f64>, Vec<StoredTree>) {
        (self.0.feature_count(), self.0.intercepts().into(), self.0.trees().iter().map(StoredTree::from).collect())
    }

    /// The trees `start..end`, with the intercepts if `start` is 0.
    fn select_trees(&self, start: usize, end: usize) -> PyResult<Self> {
        let mut selected = self.0.select_trees(start..end).map_err(raise)?;
        if start == 0 {
            let intercepts = Ensemble::new(self.0.feature_count(), self.0.intercepts().into(), Vec::new());
            selected = intercepts.and_then(|intercepts| intercepts.concatenate(selected)).map_err(raise)?;
        }
        Ok(Self(selected))
    }

    fn concatenate(&self, other: &Self) -> PyResult<Self> {
        self.0.clone().concatenate(other.0.clone()).map(Self).map_err(raise)
    }

    /// One column per output, added to any `offsets`.
    fn predict_raw<'py>(
        &self,
        py: Python<'py>,
        x: Features<'py>,
        offsets: Option<Floats<'py>>,
    ) -> PyResult<Array2<'py>> {
        let x = x.matrix()?;
        let offsets = offsets.as_ref().map(values).transpose()?;
        filled(py, [x.row_count(), self.0.output_count()], self.count_operations(x), |raw_predictions| {
            match offsets {
                Some(offsets) => {
                    let rows = Memory::new(x).with_offsets(offsets)?;
                    rows.block().shape().validate_offsets(self.0.output_count())?;
                    raw_predictions.copy_from_slice(offsets);
                }
                None => raw_predictions.fill(0.0),
            }
            self.0.add_raw_predictions(x, raw_predictions)
        })
    }

    /// The flattened array of shape (rows, outputs, features + 1).
    fn compute_contributions<'py>(&self, py: Python<'py>, x: Features<'py>) -> PyResult<Array1<'py>> {
        let x = x.matrix()?;
        let operations = self.count_operations(x).saturating_mul(100);
        Ok(PyArray1::from_vec(py, run_shared(py, operations, || self.0.compute_contributions(x))?))
    }
}

/// A column of means or quantiles, or each class's probability.
#[pyfunction]
pub fn apply_inverse_link<'py>(
    py: Python<'py>,
    raw_predictions: PyReadonlyArray2<'py, f64>,
    loss: LossArgument,
) -> PyResult<Array2<'py>> {
    let objective = loss.parse_objective()?;
    let (row_count, width, expected) =
        (raw_predictions.shape()[0], raw_predictions.shape()[1], objective.output_count());
    if width != expected {
        return Err(PyValueError::new_err(format!("raw_predictions has {width} columns; expected {expected}")));
    }
    let raw_predictions = values(&raw_predictions)?;
    filled(py, [row_count, objective.class_count().unwrap_or(1)], raw_predictions.len(), |predictions| {
        objective.write_predictions(raw_predictions, predictions);
        Ok(())
    })
}
