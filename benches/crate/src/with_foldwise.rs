//! The jobs in foldwise.

use foldwise_core::rows::Memory;
use foldwise_core::supervised::glm::{Glm, GlmModel};
use foldwise_core::supervised::{ElasticNet, LeastSquares, Linear};
use foldwise_core::unsupervised::{Components, GaussianMixture, KMeans, Pca};
use ndarray::Array2;

use crate::data::{COMPONENTS, Data, Found, GROUPS, Job, STRENGTH};
use crate::{Outcome, run};

pub fn race(data: &Data) -> Outcome {
    let (x, objective) = (data.matrix(), data.job.objective());
    let (unlabelled, rows) = (Memory::new(x), Memory::new(x).with_targets(data.y.as_slice().unwrap())?);
    let linear = |fit: &dyn Fn() -> foldwise_core::Result<Linear>| {
        let predict = |linear: &Linear| GlmModel::new(objective, linear.clone()).predict(x).unwrap();
        run(fit, predict, |linear, _| Found::Linear(linear.clone()))
    };
    match data.job {
        Job::LeastSquares | Job::Ridge => {
            let settings = LeastSquares::default().with_ridge(data.summed_strength());
            linear(&|| Ok(settings.fit_in_memory(&rows)?.linear().clone()))
        }
        Job::Lasso | Job::ElasticNet => {
            let settings = ElasticNet::default().with_l1_ratio(data.job.l1_ratio());
            linear(&|| Ok(settings.with_strength(STRENGTH).fit(&rows)?.linear))
        }
        Job::Logistic | Job::Multinomial => {
            linear(&|| Ok(Glm::new(objective).with_strength(STRENGTH).fit_in_memory(&rows)?.linear))
        }
        Job::Pca => run(
            || Pca::default().with_components(Components::Count(COMPONENTS)).fit(&unlabelled),
            |model| model.transform(x).unwrap(),
            |_, scores| Found::Scores(Array2::from_shape_vec((x.row_count(), COMPONENTS), scores).unwrap()),
        ),
        Job::KMeans => run(
            || KMeans::new(GROUPS).fit(&unlabelled),
            |model| model.centres.predict(x).unwrap(),
            |_, labels| Found::Labels(labels.into_iter().map(|label| label as usize).collect()),
        ),
        Job::Mixture => run(
            || GaussianMixture::new(GROUPS).fit(&unlabelled),
            |model| model.predict(x).unwrap(),
            |model, _| Found::Mixture(model.mixture.clone()),
        ),
    }
}
