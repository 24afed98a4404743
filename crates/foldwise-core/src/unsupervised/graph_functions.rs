//! The smoothest functions on a graph of neighbouring rows, as features for any row.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::kernels::{View, add_scaled};
use crate::learner::{define_setters, implement_fit};
use crate::neighbours::{Graph, Index, Metric, Thoroughness, compute_smoothest_functions};
use crate::rows::Matrix;
use crate::{Error, Result};

/// The neighbours of a row in the graph, with itself, and those that a new row takes its values from.
const GRAPH_NEIGHBOURS: usize = 8;
const LENDING_NEIGHBOURS: usize = 4;
const TOLERANCE: f64 = 0.004;

/// Laplacian eigenfunctions (Belkin and Niyogi, 2004). Label spreading multiplies the labels by `(1 - alpha * S)^-1`,
/// which is diagonal in these functions. So a ridge regression on them spreads labels along the graph, although the
/// functions themselves have read none and can be validated like any other features.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "GraphFunctionsData", into = "GraphFunctionsData")]
pub struct GraphFunctions {
    saved: Arc<GraphFunctionsData>,
    index: Arc<Index>,
}

/// The arrays that define [`GraphFunctions`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct GraphFunctionsData {
    /// The number of features.
    pub width: usize,
    /// Each row's features in turn.
    pub rows: Vec<f32>,
    /// Each function's eigenvalue.
    pub smoothness: Vec<f64>,
    /// Each row's value of every function in turn.
    pub values: Vec<f32>,
}

impl TryFrom<GraphFunctionsData> for GraphFunctions {
    type Error = Error;

    fn try_from(saved: GraphFunctionsData) -> Result<Self> {
        let rows = saved.rows.len().checked_div(saved.width).unwrap_or(0);
        if saved.smoothness.is_empty()
            || rows * saved.width != saved.rows.len()
            || rows * saved.smoothness.len() != saved.values.len()
        {
            return Err(Error::Shape("the graph's rows and functions do not match".into()));
        }
        let index = Index::new(View::row_major(&saved.rows, rows, saved.width).into(), Metric::Euclidean)?;
        Ok(Self { saved: saved.into(), index: index.into() })
    }
}

impl From<GraphFunctions> for GraphFunctionsData {
    fn from(functions: GraphFunctions) -> Self {
        Arc::unwrap_or_clone(functions.saved)
    }
}

impl PartialEq for GraphFunctions {
    fn eq(&self, other: &Self) -> bool {
        self.saved == other.saved
    }
}

impl std::fmt::Debug for GraphFunctions {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("GraphFunctions").field("smoothness", &self.saved.smoothness).finish_non_exhaustive()
    }
}

/// Laplacian eigenmaps: the smoothest functions on the neighbour graph of some rows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LaplacianEigenmap {
    /// The number of functions: from 1 to the number of rows.
    pub function_count: usize,
    /// Seeds the eigensolver. Default 0.
    pub seed: u64,
}

define_setters!(LaplacianEigenmap {
    with_function_count(function_count: usize),
    with_seed(seed: u64),
});
implement_fit!(LaplacianEigenmap, Matrix => GraphFunctions);

impl LaplacianEigenmap {
    /// The defaults for `function_count` functions.
    pub fn new(function_count: usize) -> Self {
        Self { function_count, seed: 0 }
    }

    /// The smoothest functions on the rows of `x`, each with a mean square of 1. The model keeps the rows.
    pub fn fit(&self, &x: &Matrix<'_>) -> Result<GraphFunctions> {
        let Self { function_count: count, seed } = *self;
        Error::unless(
            (1..=x.row_count()).contains(&count),
            "the number of functions",
            "from 1 to the number of rows",
            count,
        )?;
        let nearest = Index::new(x, Metric::Euclidean)?.among_themselves(GRAPH_NEIGHBOURS)?;
        let edges =
            |row| nearest.of(row).0[1..].iter().zip(1u8..).map(|(&other, rank)| (other, f32::from(rank).recip()));
        let graph = Graph::new((0..x.row_count()).map(edges)).symmetric(|one, other| one + other);
        let (smoothness, functions) = compute_smoothest_functions(&graph, count, TOLERANCE, seed)?;
        let scales: Vec<f64> =
            functions.as_faer().col_iter().map(|column| (x.row_count() as f64).sqrt() / column.norm_l2()).collect();
        let values =
            functions.to_vec().iter().zip(scales.iter().cycle()).map(|(value, scale)| (value * scale) as f32).collect();
        let rows = x.to_panel()?.to_vec().into_iter().map(|value| value as f32).collect();
        GraphFunctionsData { width: x.feature_count(), rows, smoothness, values }.try_into()
    }
}

impl GraphFunctions {
    /// The arrays that `try_from` rebuilds these functions from.
    pub fn data(&self) -> &GraphFunctionsData {
        &self.saved
    }

    /// The number of features that a row must have.
    pub fn width(&self) -> usize {
        self.saved.width
    }

    /// Each function's eigenvalue, descending from 1 for one that is constant on every piece of the graph.
    pub fn smoothness(&self) -> &[f64] {
        &self.saved.smoothness
    }

    /// Each row's value of every function in turn: the mean of its nearest rows' values, weighted by their rank.
    pub fn transform(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        let (nearest, count) =
            (self.index.search(x, LENDING_NEIGHBOURS, Thoroughness::Bounded)?, self.smoothness().len());
        let total: f64 = (1..=nearest.count).map(|rank| (rank as f64).recip()).sum();
        let mut values = vec![0.0; x.row_count() * count];
        for (values, lenders) in values.chunks_exact_mut(count).zip(nearest.rows.chunks_exact(nearest.count)) {
            for (&lender, rank) in lenders.iter().zip(1u8..) {
                let lent: Vec<f64> =
                    self.saved.values[lender as usize * count..][..count].iter().map(|&value| value.into()).collect();
                add_scaled(values, (total * f64::from(rank)).recip(), &lent);
            }
        }
        Ok(values)
    }
}
