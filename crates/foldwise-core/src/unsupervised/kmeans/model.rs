//! Fitted clusters.

use serde::{Deserialize, Serialize};

use super::centres::Prepared;
use crate::kernels::{Real, sum};
use crate::learner::implement_predict;
use crate::rows::{Block, Matrix, Memory, Rows, collect_blocks, map_finite};
use crate::{Result, Stop};

/// Centres, which claim the rows nearest to them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Centres {
    /// The number of features.
    pub width: usize,
    /// Each centre in turn.
    pub values: Vec<f64>,
}

/// The result of [`KMeans::fit`](super::KMeans::fit).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KMeansModel {
    /// The clusters' centres. Unless the start was given, the heaviest cluster comes first.
    pub centres: Centres,
    /// Each cluster's weight. It is 0 only if there are fewer distinct rows than clusters.
    pub weights: Vec<f64>,
    /// The weighted sum of squared distances from the rows to their centres.
    pub inertia: f64,
    /// Why the passes over all rows ended.
    pub stop: Stop,
}

implement_predict!(KMeansModel.centres => u32);

impl Centres {
    /// The number of centres.
    pub fn count(&self) -> usize {
        self.values.len() / self.width.max(1)
    }

    /// One centre.
    pub fn centre(&self, cluster: usize) -> &[f64] {
        &self.values[cluster * self.width..][..self.width]
    }

    /// Each row's nearest centre. Fails on NaN or infinity.
    pub fn predict(&self, x: Matrix<'_>) -> Result<Vec<u32>> {
        let mut labels = vec![0; x.row_count()];
        self.predict_into(x, &[], &mut labels).map(|()| labels)
    }

    /// As [`Self::predict`], into the caller's memory. If there are `weights`, a row of weight 0 may hold anything.
    pub fn predict_into(&self, x: Matrix<'_>, weights: &[f64], labels: &mut [u32]) -> Result<()> {
        self.map(x, labels, |prepared, x, first, labels| {
            let (nearest, distances) = prepared.assign(x);
            labels.copy_from_slice(&nearest);
            let absent = |row: usize| weights.get(first + row) == Some(&0.0);
            distances.iter().enumerate().all(|(row, distance)| distance.is_finite() || absent(row))
        })
    }

    /// Each row's nearest centre and its squared distance from it, on this thread. `gaps` lists rows with the
    /// features that they lack, which `x` must hold as 0, and which then play no part.
    pub fn nearest_despite_gaps(&self, x: Matrix<'_>, gaps: &[(u32, Vec<usize>)]) -> Result<(Vec<u32>, Vec<f64>)> {
        x.check_feature_count(self.width)?;
        let prepared = Prepared::new(&self.values, x);
        let (mut labels, mut distances) = prepared.assign(x);
        if !gaps.is_empty() {
            let lacking = Block::new(x).gather(&gaps.iter().map(|gap| gap.0).collect::<Vec<_>>());
            Prepared::new(&self.values, lacking.block().x).visit_rows(lacking.block().x, &mut |index, squares| {
                let (row, features) = &gaps[index];
                for (square, centre) in squares.iter_mut().zip(self.values.chunks_exact(self.width)) {
                    features.iter().for_each(|&feature| *square -= centre[feature].powi(2));
                }
                let nearest =
                    (1..squares.len()).fold(0, |best, other| if squares[other] < squares[best] { other } else { best });
                (labels[*row as usize], distances[*row as usize]) = (nearest as u32, squares[nearest].max(0.0));
            });
        }
        if distances.iter().sum::<f64>().is_finite() { Ok((labels, distances)) } else { Err(x.explain_not_finite()) }
    }

    /// Fills `distances` with each row's distances to all centres in turn. Fails on NaN or infinity.
    pub fn distances_into<T: Real>(&self, x: Matrix<'_>, distances: &mut [T]) -> Result<()> {
        self.map(x, distances, |prepared, x, _, distances| {
            let mut finite = true;
            prepared.visit_rows(x, &mut |row, squares| {
                finite &= squares[0].is_finite();
                let distances = &mut distances[row * squares.len()..];
                crate::kernels::dispatch!(|_| for (to, square) in distances.iter_mut().zip(squares) {
                    *to = T::rounded(square.sqrt());
                });
            });
            finite
        })
    }

    /// The weighted sum of squared distances from `rows` to their nearest centres.
    pub fn inertia(&self, rows: &Memory<'_>) -> Result<f64> {
        rows.block().x.check_feature_count(self.width)?;
        let prepared = Prepared::new(&self.values, rows.block().x);
        let errors = collect_blocks(rows.block(), |block| {
            let mut squares = prepared.assign(block.x).1;
            // A row of weight 0 may hold anything.
            let weighted = squares.iter_mut().zip(block.weights);
            weighted.for_each(|(square, &weight)| *square = if weight > 0.0 { weight * *square } else { 0.0 });
            sum(&squares)
        })?;
        Some(sum(&errors)).filter(|inertia| inertia.is_finite()).ok_or_else(|| rows.explain_not_finite())
    }

    /// `fill` says whether its rows were finite.
    fn map<T: Send>(
        &self,
        x: Matrix<'_>,
        outputs: &mut [T],
        fill: impl Fn(&Prepared, Matrix<'_>, usize, &mut [T]) -> bool + Sync,
    ) -> Result<()> {
        x.check_feature_count(self.width)?;
        let prepared = Prepared::new(&self.values, x);
        map_finite(x, outputs, |x, first, outputs| fill(&prepared, x, first, outputs))
    }
}
