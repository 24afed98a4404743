//! The jobs in linfa.

use foldwise_core::unsupervised::{Covariance, Mixture};
use linfa::prelude::{Dataset, DatasetBase, Fit as _, Predict};
use linfa_clustering::{GaussianMixtureModel, KMeans, KMeansAlgorithm};
use linfa_elasticnet::ElasticNet;
use linfa_linear::LinearRegression;
use linfa_logistic::{LogisticRegression, MultiLogisticRegression};
use linfa_older::prelude::{Fit as OlderFit, Predict as OlderPredict};
use linfa_reduction::Pca;

use crate::data::{COMPONENTS, Data, Found, GROUPS, Job, STRENGTH};
use crate::{Outcome, TOO_SLOW, run};

pub fn race(data: &Data) -> Outcome {
    let (x, strength) = (&data.x, data.summed_strength());
    let amounts = linfa_older::Dataset::new(x.clone(), data.y.clone());
    let classes = Dataset::new(x.clone(), data.y.mapv(|class| class as usize));
    let unlabelled = DatasetBase::from(x.clone());
    match data.job {
        Job::Ridge if x.len() > 1_000_000 => Err(TOO_SLOW.into()),
        Job::LeastSquares => run(
            || OlderFit::fit(&LinearRegression::new(), &amounts),
            |model| OlderPredict::predict(model, x),
            |model, _| Found::linear(model.params(), &[model.intercept()]),
        ),
        Job::Ridge | Job::Lasso | Job::ElasticNet => run(
            || OlderFit::fit(&ElasticNet::params().penalty(STRENGTH).l1_ratio(data.job.l1_ratio()), &amounts),
            |model| OlderPredict::predict(model, x),
            |model, _| Found::linear(model.hyperplane(), &[model.intercept()]),
        ),
        Job::Logistic => run(
            || LogisticRegression::new().alpha(strength).fit(&classes),
            |model| model.predict_probabilities(x),
            |model, _| {
                let sign = if model.labels().pos.class == 1 { 1.0 } else { -1.0 };
                Found::linear(&(model.params() * sign), &[model.intercept() * sign])
            },
        ),
        Job::Multinomial => run(
            || MultiLogisticRegression::new().alpha(strength).fit(&classes),
            |model| model.predict_probabilities(x),
            |model, _| Found::linear(model.params().t(), &model.intercept().to_vec()),
        ),
        Job::Pca => run(
            || Pca::params(COMPONENTS).fit(&unlabelled),
            |model| Predict::predict(model, x),
            |_, scores| Found::Scores(scores),
        ),
        // Its fastest setting: the default is the best of ten runs of Lloyd's algorithm.
        Job::KMeans => run(
            || KMeans::params(GROUPS).n_runs(1).algorithm(KMeansAlgorithm::Hamerly).fit(&unlabelled),
            |model| Predict::predict(model, x),
            |_, labels| Found::Labels(labels.to_vec()),
        ),
        Job::Mixture => run(
            || GaussianMixtureModel::params(GROUPS).fit(&unlabelled),
            |model| Predict::predict(model, x),
            |model, _| {
                Found::Mixture(Mixture {
                    form: Covariance::Full,
                    weights: model.weights().to_vec(),
                    means: model.means().flatten().to_vec(),
                    covariances: model.covariances().flatten().to_vec(),
                })
            },
        ),
    }
}
