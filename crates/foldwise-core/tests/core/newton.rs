//! The Newton solver reaches the optimum, checked by gradients in scalar arithmetic.

use foldwise_core::loss::{Link, Loss, Objective};
use foldwise_core::rows::{Matrix, Memory, OwnedSparse, Split};
use foldwise_core::supervised::glm::{Glm, NewtonSolver, Problem, QuadraticPenalty};
use foldwise_core::supervised::{ElasticNet, Linear};
use foldwise_core::{Limits, random};
use rand::RngExt;

use crate::support::assert_close;

const FEATURE_COUNT: usize = 8;

/// The derivative of a row's loss in one output, from the row's raw predictions, the output's index and the target.
type Derivative = fn(&[f64], usize, f64) -> f64;

fn list_objectives() -> [(Objective, Derivative); 8] {
    let softmax: Derivative = |raw, output, y| {
        raw[output].exp() / raw.iter().map(|value| value.exp()).sum::<f64>() - f64::from(y == output as f64)
    };
    [
        (Loss::Squared.into(), |raw, _, y| raw[0] - y),
        (Objective { loss: Loss::Squared, link: Link::Log }, |raw, _, y| (raw[0].exp() - y) * raw[0].exp()),
        (Loss::Poisson.into(), |raw, _, y| raw[0].exp() - y),
        (Loss::Gamma.into(), |raw, _, y| 1.0 - y / raw[0].exp()),
        (Loss::Tweedie { power: 1.5 }.into(), |raw, _, y| (raw[0].exp() - y) / raw[0].exp().sqrt()),
        (Loss::Binomial.into(), |raw, _, y| 1.0 / (1.0 + (-raw[0]).exp()) - y),
        (Loss::from_class_count(3).into(), softmax),
        (Loss::from_class_count(9).into(), softmax),
    ]
}

struct Dataset {
    dense: Vec<f64>,
    sparse: OwnedSparse,
    targets: Vec<f64>,
    weights: Vec<f64>,
    folds: Vec<u16>,
}

impl Dataset {
    /// Three unscaled features, and five one-hot levels of which the last is rare.
    fn new(objective: Objective, row_count: usize) -> Self {
        let mut generator = random::generator(row_count as u64);
        let mut dense = Vec::new();
        let mut sparse = OwnedSparse::new(5, row_count);
        let mut targets = Vec::new();
        for row in 0..row_count {
            let [a, b, c, noise]: [f64; 4] = generator.random();
            dense.extend([1e4 + a, 1e3 * b, 1e-2 * c]);
            let level = if row % (row_count / 30) == 7 { 4 } else { generator.random_range(0..4) };
            sparse.push_row((&[level], &[1.0]));
            let score = (a - b + c + 0.2 * f64::from(level) + 4.0 * noise + 1.0).rem_euclid(4.0) / 4.0;
            targets.push(match objective.class_count() {
                Some(class_count) => (score.powf(1.0 + a) * class_count as f64).floor(),
                None => (1.0 + 5.0 * score * (1.0 + b)).floor(),
            });
        }
        let weights = (0..row_count).map(|row| (row % 3) as f64).collect();
        Self { dense, sparse, targets, weights, folds: (0..row_count).map(|row| (row % 4) as u16).collect() }
    }

    fn x(&self) -> Matrix<'_> {
        Matrix::row_major(&self.dense, self.targets.len(), 3).with_sparse(self.sparse.view())
    }

    fn as_memory(&self) -> Memory<'_> {
        Memory::new(self.x()).with_targets(&self.targets).unwrap().with_weights(&self.weights).unwrap()
    }

    /// The infinity norm of the gradient of the penalised mean loss, with each feature scaled to a range of 1.
    fn compute_gradient_norm(&self, derivative: Derivative, linear: &Linear, problem: &Problem) -> f64 {
        let x = self.x();
        let raw_predictions = linear.predict(x).unwrap();
        let rows = (0..x.row_count()).filter(|&row| problem.split.train.contains(&self.folds[row]));
        let total_weight: f64 = rows.clone().map(|row| self.weights[row]).sum();
        let mut norm = 0.0;
        for output in 0..linear.output_count() {
            // The intercept's derivative comes last.
            let mut gradient = [0.0; FEATURE_COUNT + 1];
            for row in rows.clone() {
                let row_predictions = &raw_predictions[row * linear.output_count()..][..linear.output_count()];
                let factor = self.weights[row] / total_weight * derivative(row_predictions, output, self.targets[row]);
                gradient[FEATURE_COUNT] += factor;
                for (feature, sum) in gradient[..FEATURE_COUNT].iter_mut().enumerate() {
                    *sum += factor * (x.get(row, feature) - if feature == 0 { 1e4 } else { 0.0 });
                }
            }
            let ranges = [1.0, 1e3, 1e-2, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0];
            let coefficients = linear.output_coefficients(output).iter().chain(&[0.0]);
            for ((sum, coefficient), range) in gradient.iter().zip(coefficients).zip(ranges) {
                norm = f64::max(norm, (sum + problem.strength * coefficient).abs() / range);
            }
        }
        norm
    }
}

#[test]
fn every_fold_and_strength_of_a_batch_reaches_its_optimum() {
    let create_problems =
        |strength| Split::k_fold(4).into_iter().map(move |split| Problem { split, strength, warm_start: None });
    let problems: Vec<Problem> = [1e-7, 1e-4, 0.1].into_iter().flat_map(create_problems).collect();
    let penalty = QuadraticPenalty::ridge(FEATURE_COUNT);
    for (objective, derivative) in list_objectives() {
        for row_count in [900, 30_000] {
            let dataset = Dataset::new(objective, row_count);
            let rows = dataset.as_memory().with_folds(&dataset.folds).unwrap();
            let solutions = NewtonSolver::new(objective, &penalty, Limits::default()).solve(&rows, &problems).unwrap();
            for (problem, solution) in problems.iter().zip(solutions) {
                let norm = dataset.compute_gradient_norm(derivative, &solution.linear, problem);
                let stop = solution.stop;
                assert!(stop.converged() && norm < 2e-6, "{objective:?}, {row_count} rows: {stop:?}, {norm}");
            }
        }
    }
}

#[test]
fn a_feature_that_the_subsample_misses_is_still_fitted() {
    let row_count = 200_000;
    let x: Vec<f64> = (0..row_count).map(|row| f64::from((100..104).contains(&row))).collect();
    let y: Vec<f64> =
        (0..row_count).map(|row| f64::from(if x[row] > 0.0 { row != 100 } else { row % 2 == 0 })).collect();
    let rows = Memory::new(Matrix::row_major(&x, row_count, 1)).with_targets(&y).unwrap();
    let model = Glm::new(Loss::Binomial).fit(&rows).unwrap();
    assert!((model.linear.coefficients[0] - 3f64.ln()).abs() < 1e-5, "{model:?}");
}

#[test]
fn fit_uses_the_rows_of_every_fold() {
    let dataset = Dataset::new(Loss::Poisson.into(), 900);
    let rows = dataset.as_memory();
    let folded_rows = rows.with_folds(&dataset.folds).unwrap();
    let glm = Glm::new(Loss::Poisson).with_strength(1e-3);
    let expected = glm.fit(&rows).unwrap().linear;
    assert_eq!(glm.fit(&folded_rows).unwrap().linear, expected);
    assert_close(&glm.fit_in_memory(&folded_rows).unwrap().linear.coefficients, &expected.coefficients, 1e-9);
    let lasso = ElasticNet::default().with_strength(1e-3);
    assert_eq!(lasso.fit(&folded_rows).unwrap().linear, lasso.fit(&rows).unwrap().linear);
}

#[test]
fn invalid_problems_are_refused_by_name() {
    let dataset = Dataset::new(Loss::Squared.into(), 900);
    let rows = dataset.as_memory();
    let message = Glm::new(Loss::Pinball { quantile: 0.5 }).fit(&rows).unwrap_err().to_string();
    assert!(message.starts_with("the Newton solver does not support the pinball loss"), "{message}");
    let glm = Glm::new(Loss::Poisson);
    assert_eq!(glm.fit(&Memory::new(dataset.x())).unwrap_err().to_string(), "y has 0 values per row; expected 1");
    let warm_start = Some(Linear { coefficients: vec![0.0], intercepts: vec![0.0] });
    let error = glm.solve(&rows, &[Problem { split: Split::train_on_all(1), strength: 1.0, warm_start }]).unwrap_err();
    assert_eq!(error.to_string(), "warm_start has shape (1, 1); expected (1, 8)");
}
