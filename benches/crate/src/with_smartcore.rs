//! The jobs in smartcore.

use ndarray::Array2;
use smartcore::cluster::kmeans::{KMeans, KMeansParameters};
use smartcore::decomposition::pca::{PCA, PCAParameters};
use smartcore::linalg::basic::arrays::Array as _;
use smartcore::linalg::basic::matrix::DenseMatrix;
use smartcore::linear::elastic_net::{ElasticNet, ElasticNetParameters};
use smartcore::linear::lasso::{Lasso, LassoParameters};
use smartcore::linear::linear_regression::{LinearRegression, LinearRegressionParameters, LinearRegressionSolverName};
use smartcore::linear::logistic_regression::{LogisticRegression, LogisticRegressionParameters};
use smartcore::linear::ridge_regression::{RidgeRegression, RidgeRegressionParameters};

use crate::data::{COMPONENTS, Data, Found, GROUPS, Job, STRENGTH};
use crate::{Outcome, TOO_SLOW, run};

pub fn race(data: &Data) -> Outcome {
    let (rows, width) = data.x.dim();
    let (x, y) = (&DenseMatrix::new(rows, width, data.x.t().flatten().to_vec(), true)?, &data.y.to_vec());
    let classes: Vec<u32> = y.iter().map(|&class| class as u32).collect();
    let (strength, l1_ratio) = (data.summed_strength(), data.job.l1_ratio());
    // Its L1 and L2 penalties weigh against the whole mean squared error, not half of it.
    let (l1, l2) = (2.0 * STRENGTH * l1_ratio, STRENGTH * (1.0 - l1_ratio));
    match data.job {
        Job::LeastSquares => run(
            || LinearRegression::fit(x, y, LinearRegressionParameters { solver: LinearRegressionSolverName::QR }),
            |model| model.predict(x).unwrap(),
            |model, _| Found::linear(model.coefficients().iterator(0), &[*model.intercept()]),
        ),
        Job::Ridge => run(
            || {
                RidgeRegression::fit(
                    x,
                    y,
                    RidgeRegressionParameters::default().with_alpha(strength).with_normalize(false),
                )
            },
            |model| model.predict(x).unwrap(),
            |model, _| Found::linear(model.coefficients().iterator(0), &[*model.intercept()]),
        ),
        Job::Lasso => run(
            || Lasso::fit(x, y, LassoParameters::default().with_alpha(l1).with_normalize(false)),
            |model| model.predict(x).unwrap(),
            |model, _| Found::linear(model.coefficients().iterator(0), &[*model.intercept()]),
        ),
        Job::ElasticNet if width > rows => Err(TOO_SLOW.into()),
        Job::ElasticNet => {
            let settings = ElasticNetParameters::default().with_alpha(l1 + l2).with_l1_ratio(l1 / (l1 + l2));
            run(
                || ElasticNet::fit(x, y, settings.clone().with_normalize(false)),
                |model| model.predict(x).unwrap(),
                |model, _| Found::linear(model.coefficients().iterator(0), &[*model.intercept()]),
            )
        }
        Job::Logistic | Job::Multinomial => run(
            || LogisticRegression::fit(x, &classes, LogisticRegressionParameters::default().with_alpha(strength)),
            |model| model.predict(x).unwrap(),
            |model, _| {
                let intercepts: Vec<f64> = model.intercept().iter().copied().collect();
                Found::linear(model.coefficients().iterator(0), &intercepts)
            },
        ),
        Job::Pca => run(
            || PCA::fit(x, PCAParameters::default().with_n_components(COMPONENTS)),
            |model| model.transform(x).unwrap(),
            |_, scores| Found::Scores(Array2::from_shape_fn((rows, COMPONENTS), |cell| *scores.get(cell))),
        ),
        Job::KMeans => run(
            || KMeans::<_, u32, _, Vec<u32>>::fit(x, KMeansParameters::default().with_k(GROUPS)),
            |model| model.predict(x).unwrap(),
            |_, labels| Found::Labels(labels.into_iter().map(|label| label as usize).collect()),
        ),
        Job::Mixture => Err("has none".into()),
    }
}
