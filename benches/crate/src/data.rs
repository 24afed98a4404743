//! The jobs, their rows, and the loss of an answer.

use foldwise_core::loss::{Loss, Objective};
use foldwise_core::random;
use foldwise_core::rows::Matrix;
use foldwise_core::supervised::Linear;
use foldwise_core::unsupervised::Mixture;
use ndarray::{Array1, Array2, Axis, s};
use rand::RngExt;
use rand_distr::{Gumbel, StandardNormal};

/// The penalty's weight against the mean loss.
pub const STRENGTH: f64 = 0.02;
/// Of classes, clusters and mixture components.
pub const GROUPS: usize = 5;
/// Of PCA.
pub const COMPONENTS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    LeastSquares,
    Ridge,
    Lasso,
    ElasticNet,
    Logistic,
    Multinomial,
    Pca,
    KMeans,
    Mixture,
}

impl Job {
    pub const ALL: [Self; 9] = {
        use Job::*;
        [LeastSquares, Ridge, Lasso, ElasticNet, Logistic, Multinomial, Pca, KMeans, Mixture]
    };

    pub fn objective(self) -> Objective {
        Objective::from(match self {
            Self::Logistic => Loss::Binomial,
            Self::Multinomial => Loss::Multinomial { class_count: GROUPS },
            _ => Loss::Squared,
        })
    }

    pub fn l1_ratio(self) -> f64 {
        match self {
            Self::Lasso => 1.0,
            Self::ElasticNet => 0.5,
            _ => 0.0,
        }
    }
}

/// An answer, whoever found it.
pub enum Found {
    Linear(Linear),
    Scores(Array2<f64>),
    Labels(Vec<usize>),
    Mixture(Mixture),
}

impl Found {
    pub fn linear<'a>(coefficients: impl IntoIterator<Item = &'a f64>, intercepts: &[f64]) -> Self {
        Self::Linear(Linear {
            coefficients: coefficients.into_iter().copied().collect(),
            intercepts: intercepts.into(),
        })
    }
}

pub struct Data {
    pub job: Job,
    pub x: Array2<f64>,
    pub y: Array1<f64>,
}

impl Data {
    /// Correlated normal columns, in overlapping groups where there is no target. The columns and a least-squares
    /// target are centred, because some peers' intercepts are right only then.
    pub fn new(job: Job, rows: usize, width: usize) -> Self {
        let mut generator = random::generator(0);
        let mut normal = |shape| Array2::<f64>::from_shape_simple_fn(shape, || generator.sample(StandardNormal));
        let independent = normal((rows, width + 1));
        let mut x = &independent.slice(s![.., 1..]) + 0.5 * &independent.slice(s![.., ..width]);
        let directions = normal((GROUPS, width)) / (width as f64).sqrt();
        if matches!(job, Job::Pca | Job::KMeans | Job::Mixture) {
            x += &(4.0 * directions.select(Axis(0), &(0..rows).map(|row| row % GROUPS).collect::<Vec<_>>()));
        }
        x -= &x.mean_axis(Axis(0)).unwrap();
        let gumbel = Gumbel::new(0.0, 1.0).unwrap();
        let mut y = x.dot(&directions.t()).map_axis(Axis(1), |scores| match job.objective().class_count() {
            Some(classes) => {
                let draws = (0..classes).map(|class| (class, scores[class] + generator.sample(gumbel)));
                draws.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0 as f64
            }
            None => scores[0] + generator.sample::<f64, _>(StandardNormal),
        });
        if job.objective().is_least_squares() {
            y -= y.mean().unwrap();
        }
        Self { job, x, y }
    }

    pub fn matrix(&self) -> Matrix<'_> {
        Matrix::row_major(self.x.as_slice().unwrap(), self.x.nrows(), self.x.ncols())
    }

    /// The penalty's weight against the summed loss.
    pub fn summed_strength(&self) -> f64 {
        if self.job == Job::LeastSquares { 0.0 } else { STRENGTH * self.y.len() as f64 }
    }

    /// Per row: the penalised loss, the squares that components or centres leave, or the negative log density.
    pub fn loss(&self, found: &Found) -> f64 {
        let squares = |rows: &Array2<f64>| rows.var_axis(Axis(0), 0.0).sum() * rows.nrows() as f64;
        let mut each_row = vec![0.0; self.y.len()];
        let total = match found {
            Found::Linear(linear) => {
                let by_row = linear.predict(self.matrix()).unwrap();
                let by_row = Array2::from_shape_vec((self.y.len(), linear.output_count()), by_row).unwrap();
                let mut outputs = by_row.t().flatten().to_vec();
                self.job.objective().compute_losses_and_gradients(
                    &mut outputs,
                    self.y.as_slice().unwrap(),
                    &mut each_row,
                );
                let l1_ratio = self.job.l1_ratio();
                let penalty = |slope: &f64| l1_ratio * slope.abs() + (1.0 - l1_ratio) / 2.0 * slope * slope;
                each_row.iter().sum::<f64>()
                    + self.summed_strength() * linear.coefficients.iter().map(penalty).sum::<f64>()
            }
            Found::Scores(scores) => squares(&self.x) - squares(scores),
            Found::Labels(labels) => {
                let members = |group| (0..labels.len()).filter(|&row| labels[row] == group).collect::<Vec<_>>();
                let groups = (0..GROUPS).map(members).filter(|rows| !rows.is_empty());
                groups.map(|rows| squares(&self.x.select(Axis(0), &rows))).sum()
            }
            Found::Mixture(mixture) => {
                mixture.whitened().unwrap().log_densities_into(self.matrix(), &mut each_row).unwrap();
                -each_row.iter().sum::<f64>()
            }
        };
        total / self.y.len() as f64
    }
}
