//! An accurate inverse square root of the features' cross-products.
//!
//! Cross-products square the condition number, so they resolve only the directions in which the features vary well.
//! Each further pass measures the remaining directions alone, until what is left of them is the data's own rounding.

use faer::{Mat, MatRef};

use super::{Design, LeastSquares, NormalProducts};
use crate::Result;
use crate::kernels::add_scaled;
use crate::linalg::{matmul, split_by_rank};
use crate::rows::Rows;

/// The least share of a sum of squares that is still known to about eight digits.
const RESOLVED: f64 = 1e-8;
const MOST_PASSES: usize = 6;

/// With `G` the cross-products plus the ridge, `basis' G basis` is the identity and `basis basis'` is `G`'s
/// pseudo-inverse.
pub(in crate::supervised) struct Whitener {
    pub basis: Mat<f64>,
    /// Orthonormal combinations of the features that never vary, constant features apart.
    pub null: Mat<f64>,
}

impl Whitener {
    pub fn from_design(design: &Design<'_, impl Rows>) -> Result<Self> {
        let LeastSquares { ridge, precision, .. } = design.settings;
        let width = design.moments.feature_count();
        let rounding = |i: usize| {
            let size = design.moments.cross_product(i, i, false);
            (precision * size.sqrt()).max(8.0 * f64::EPSILON * size.max(design.rounded_square(i)).sqrt())
        };
        let roundings: Vec<f64> = (0..width).map(rounding).collect();
        let noise = |direction: &[f64]| direction.iter().zip(&roundings).map(|(a, b)| a.abs() * b).sum::<f64>();

        let gram = design.gram()?;
        let handicaps = handicaps(&gram);
        let floor = |i: usize| RESOLVED * handicaps[i] * (design.rounded_square(i) + ridge) + roundings[i].powi(2);
        let (mut basis, weak) = split_by_rank(gram.as_ref(), &(0..width).map(floor).collect::<Vec<_>>())?;
        let varies = |&column: &usize| (0..width).any(|i| weak[(i, column)] != 0.0 && design.rounded_square(i) > 0.0);
        let mut weak = picked_columns(weak.as_ref(), &(0..weak.ncols()).filter(varies).collect::<Vec<_>>());
        let mut null = Mat::zeros(width, 0);

        for _ in 0..MOST_PASSES {
            if weak.ncols() == 0 {
                break;
            }
            let (crossed, measured) = multiply_by_gram(design, &weak)?;
            let overlaps = matmul(basis.transpose(), crossed.as_ref());
            weak -= matmul(basis.as_ref(), overlaps.as_ref());
            let explained = matmul(overlaps.transpose(), overlaps.as_ref());
            let left = &measured - &explained;
            let doubt = |j: usize| RESOLVED * measured[(j, j)] + 1e-5 * explained[(j, j)];
            let noise_square = |j: usize| noise(weak.col_as_slice(j)).powi(2);
            let (absent, open): (Vec<usize>, Vec<usize>) =
                (0..weak.ncols()).partition(|&j| left[(j, j)] + doubt(j) <= noise_square(j));
            append_columns(&mut null, &picked_columns(weak.as_ref(), &absent));
            let floors: Vec<f64> = open.iter().map(|&j| doubt(j) + noise_square(j)).collect();
            let left = Mat::from_fn(open.len(), open.len(), |i, j| left[(open[i], open[j])]);
            let (found, rest) = split_by_rank(left.as_ref(), &floors)?;
            let open = picked_columns(weak.as_ref(), &open);
            append_columns(&mut basis, &matmul(open.as_ref(), found.as_ref()));
            weak = matmul(open.as_ref(), rest.as_ref());
        }
        append_columns(&mut null, &weak);
        if null.ncols() > 0 {
            // A speck of a tiny column in a dependency among huge ones would dominate the coefficients' norm.
            let deviations: Vec<f64> = row_squares(&basis).into_iter().map(f64::sqrt).collect();
            for column in 0..null.ncols() {
                let direction = null.col_as_slice_mut(column);
                let noise = noise(direction);
                let specks = direction.iter_mut().zip(&deviations).filter(|(value, size)| value.abs() < noise * **size);
                specks.for_each(|(value, _)| *value = 0.0);
            }
            orthonormalise(&mut null)?;
            // Twice, since what is left can be far smaller than what is taken away.
            for _ in 0..2 {
                let overlaps = matmul(null.transpose(), basis.as_ref());
                basis -= matmul(null.as_ref(), overlaps.as_ref());
            }
        }
        Ok(Self { basis, null })
    }

    /// The diagonal of the pseudo-inverse.
    pub fn variances(&self) -> Vec<f64> {
        row_squares(&self.basis)
    }
}

fn row_squares(matrix: &Mat<f64>) -> Vec<f64> {
    let mut sums = vec![0.0; matrix.nrows()];
    for column in 0..matrix.ncols() {
        sums.iter_mut().zip(matrix.col_as_slice(column)).for_each(|(sum, value)| *sum += value * value);
    }
    sums
}

/// Factors from 1 to 1000 that let larger columns be taken first. Were a large column expressed through a tiny one,
/// the huge share that this needs would swamp the rest of the dependency.
fn handicaps(gram: &Mat<f64>) -> Vec<f64> {
    let logs: Vec<f64> = gram.diagonal().column_vector().iter().map(|square| square.log10()).collect();
    let varying = || logs.iter().copied().filter(|log| log.is_finite());
    let (largest, least) = (varying().fold(f64::MIN, f64::max), varying().fold(f64::MAX, f64::min));
    logs.iter().map(|log| 1e3f64.powf(((largest - log) / (largest - least).max(3.0)).clamp(0.0, 1.0))).collect()
}

fn picked_columns(matrix: MatRef<'_, f64>, picks: &[usize]) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), picks.len(), |i, j| matrix[(i, picks[j])])
}

fn append_columns(matrix: &mut Mat<f64>, more: &Mat<f64>) {
    let known = matrix.ncols();
    matrix.resize_with(more.nrows(), known + more.ncols(), |i, j| more[(i, j - known)]);
}

/// `G directions` and `directions' G directions`, from the rows themselves.
fn multiply_by_gram(design: &Design<'_, impl Rows>, directions: &Mat<f64>) -> Result<(Mat<f64>, Mat<f64>)> {
    let pass = NormalProducts::new(design.centres(), design.rows.shape(), directions.as_ref(), design.folds);
    let (mut crossed, mut gram) =
        pass.run(design.rows, design.settings.intercept.then_some(design.moments.total_weight()))?;
    let ridge = faer::Scale(design.settings.ridge);
    crossed += ridge * directions;
    gram += ridge * matmul(directions.transpose(), directions.as_ref());
    Ok((crossed, gram))
}

/// Gram-Schmidt, twice over. Unlike reflections, it keeps unrelated groups of features exactly apart.
fn orthonormalise(columns: &mut Mat<f64>) -> Result<()> {
    for index in 0..columns.ncols() {
        crate::pool::checkpoint()?;
        let mut column = columns.col_as_slice(index).to_vec();
        for earlier in (0..index).chain(0..index).map(|earlier| columns.col_as_slice(earlier)) {
            let overlap = crate::kernels::dot(earlier, &column);
            if overlap != 0.0 {
                add_scaled(&mut column, -overlap, earlier);
            }
        }
        let norm = faer::ColRef::from_slice(&column).norm_l2().max(f64::MIN_POSITIVE);
        columns.col_as_slice_mut(index).iter_mut().zip(column).for_each(|(to, value)| *to = value / norm);
    }
    Ok(())
}
