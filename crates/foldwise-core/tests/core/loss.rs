//! Each loss against scikit-learn's figures, finite differences and its optimality conditions.

use foldwise_core::loss::{Link, Loss, Objective};
use foldwise_core::rows::{Block, Matrix};

use crate::support::{assert_close, generate_uniform};

const LOG_SQUARED: Objective = Objective { loss: Loss::Squared, link: Link::Log };
const LOG_PINBALL: Objective = Objective { loss: Loss::Pinball { quantile: 0.9 }, link: Link::Log };
/// More than one tile of the multinomial loop, and not a multiple of a vector.
const ROW_COUNT: usize = 301;

fn list_objectives() -> Vec<Objective> {
    let losses = [
        Loss::Squared,
        Loss::Poisson,
        Loss::Gamma,
        Loss::Tweedie { power: 1.3 },
        Loss::Tweedie { power: 3.0 },
        Loss::Pinball { quantile: 0.3 },
        Loss::Binomial,
        Loss::Multinomial { class_count: 4 },
    ];
    losses.into_iter().map(Objective::from).chain([LOG_SQUARED, LOG_PINBALL]).collect()
}

/// Valid targets, with zeros where the loss allows them.
fn generate_targets(objective: Objective) -> Vec<f64> {
    let to_target = |uniform: f64| match objective.class_count() {
        Some(class_count) => ((0.5 + 0.5 * uniform).powi(2) * class_count as f64).floor(),
        None if uniform < -0.7 && objective.is_valid_target(0.0) => 0.0,
        None => (2.0 * uniform).exp(),
    };
    generate_uniform(1, ROW_COUNT).into_iter().map(to_target).collect()
}

/// The losses and gradients at output-major `raw_predictions`.
fn evaluate(objective: Objective, raw_predictions: &[f64], targets: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let mut losses = vec![0.0; targets.len()];
    let mut gradients = raw_predictions.to_vec();
    objective.compute_losses_and_gradients(&mut gradients, targets, &mut losses);
    (losses, gradients)
}

fn compute_mean_loss(objective: Objective, raw_predictions: &[f64], targets: &[f64], weights: &[f64]) -> f64 {
    let (losses, _) = evaluate(objective, raw_predictions, targets);
    losses.iter().zip(weights).map(|(loss, weight)| loss * weight).sum::<f64>() / weights.iter().sum::<f64>()
}

fn shift_output(raw_predictions: &[f64], output: usize, step: f64) -> Vec<f64> {
    let shift = |(index, value)| value + if index / ROW_COUNT == output { step } else { 0.0 };
    raw_predictions.iter().enumerate().map(shift).collect()
}

fn transpose(values: &[f64], column_count: usize) -> Vec<f64> {
    (0..column_count).flat_map(|column| values[column..].iter().step_by(column_count)).copied().collect()
}

#[test]
fn mean_losses_match_scikit_learn() {
    // Half of `mean_tweedie_deviance`, `mean_pinball_loss` and `log_loss`, with these weights.
    let weights = [1.0, 2.0, 0.5, 3.0];
    let predictions = [1.0, 1.5, 4.0, 3.0];
    let positive = [0.5, 2.0, 7.0, 1.25];
    let with_zeros = [0.0, 2.0, 0.0, 1.25];
    let cases = [
        (Loss::Squared.into(), positive, 1.1105769230769231),
        (LOG_SQUARED, positive, 1.1105769230769231),
        (Loss::Poisson.into(), positive, 0.4199695680344623),
        (Loss::Poisson.into(), with_zeros, 0.7873416191892305),
        (Loss::Gamma.into(), positive, 0.19323815698723668),
        (Loss::Tweedie { power: 1.5 }.into(), positive, 0.27743659791765374),
        (Loss::Tweedie { power: 1.3 }.into(), with_zeros, 0.7661200041176238),
        (Loss::Tweedie { power: 3.0 }.into(), positive, 0.11291971916971917),
        (Loss::Pinball { quantile: 0.9 }.into(), positive, 0.43461538461538457),
        (LOG_PINBALL, positive, 0.43461538461538457),
        (Loss::Binomial.into(), [1.0, 0.0, 0.0, 1.0], 0.6451528950585612),
    ];
    for (objective, targets, expected) in cases {
        let raw_predictions = if objective.link == Link::Identity { predictions } else { predictions.map(f64::ln) };
        assert_close(&[compute_mean_loss(objective, &raw_predictions, &targets, &weights)], &[expected], 1e-13);
    }
    let raw_predictions = [1.0, 1.5, 4.0, 3.0, 2.0, 0.5, 1.0, 1.0, 0.25, 3.0, 2.0, 6.0].map(f64::ln);
    let loss = compute_mean_loss(Loss::from_class_count(3).into(), &raw_predictions, &[0.0, 2.0, 1.0, 2.0], &weights);
    assert_close(&[loss], &[0.7239597214921933], 1e-13);
}

#[test]
fn derivatives_match_finite_differences() {
    const STEP: f64 = 1e-6;
    for objective in list_objectives() {
        let output_count = objective.output_count();
        let targets = generate_targets(objective);
        let raw_predictions = generate_uniform(2, ROW_COUNT * output_count);
        let mut gradients = vec![0.0; raw_predictions.len()];
        let mut hessians = gradients.clone();
        objective.compute_gradients_and_hessians(&raw_predictions, &targets, &mut gradients, &mut hessians);
        assert_eq!(gradients, evaluate(objective, &raw_predictions, &targets).1);
        assert_eq!(hessians.iter().all(|&hessian| hessian == 1.0), objective.has_constant_hessian());
        let mut predictions = transpose(&raw_predictions, ROW_COUNT);
        objective.apply_inverse_link(&mut predictions);
        // These use the expected Hessian, which is exact where the target equals the prediction.
        let is_expected = objective == LOG_SQUARED || objective.variance_power() > Some(2.0);
        let hessian_targets = if is_expected { &predictions } else { &targets };
        for output in 0..output_count {
            let shifted = [STEP, -STEP].map(|step| shift_output(&raw_predictions, output, step));
            let losses = shifted.each_ref().map(|values| evaluate(objective, values, &targets).0);
            let slopes = shifted.each_ref().map(|values| evaluate(objective, values, hessian_targets).1);
            for (row, &target) in targets.iter().enumerate() {
                let index = output * ROW_COUNT + row;
                let gradient = (losses[0][row] - losses[1][row]) / (2.0 * STEP);
                let hessian = (slopes[0][index] - slopes[1][index]) / (2.0 * STEP);
                assert!((gradients[index] - gradient).abs() < 1e-7, "{objective:?}, row {row}");
                assert!(objective.needs_line_search() || (hessians[index] - hessian).abs() < 1e-7, "{objective:?}");
                assert!(hessians[index] > 0.0);
                let row_hessian = objective.compute_hessian(predictions[row * output_count + output], target);
                assert_close(&[row_hessian], &[hessians[index]], 1e-13);
            }
        }
    }
}

#[test]
fn the_constant_minimises_the_weighted_loss_with_offsets() {
    let weights: Vec<f64> = (0..ROW_COUNT).map(|row| (row % 4) as f64).collect();
    for objective in list_objectives() {
        let output_count = objective.output_count();
        let targets = generate_targets(objective);
        // Wide offsets make class probabilities saturate.
        for scale in [0.0, 1.0, if objective.class_count().is_some() { 30.0 } else { 3.0 }] {
            let offsets: Vec<f64> =
                generate_uniform(3, ROW_COUNT * output_count).iter().map(|u| scale * (u + 0.5)).collect();
            let rows = Block {
                targets: &targets,
                weights: &weights,
                offsets: if scale == 0.0 { &[] } else { &offsets },
                ..Block::new(Matrix::row_major(&[], ROW_COUNT, 0))
            };
            let constant = objective.compute_constant(rows);
            let row_major: Vec<f64> = offsets.iter().zip(constant.iter().cycle()).map(|(a, b)| a + b).collect();
            let raw_predictions = transpose(&row_major, output_count);
            let minimum = compute_mean_loss(objective, &raw_predictions, &targets, &weights);
            for (output, step) in (0..output_count).flat_map(|output| [(output, 1e-5), (output, -1e-5)]) {
                let loss =
                    compute_mean_loss(objective, &shift_output(&raw_predictions, output, step), &targets, &weights);
                assert!(loss >= minimum * (1.0 - 1e-14), "{objective:?} with offsets of scale {scale}");
            }
            if output_count == 1 {
                assert_close(&[objective.compute_line_search_step(&offsets, &targets, &weights)], &constant, 1e-9);
            }
        }
    }
}

#[test]
fn the_constant_is_finite_where_the_minimiser_is_not() {
    for objective in list_objectives().into_iter().filter(|objective| objective.is_valid_target(0.0)) {
        for offsets in [Vec::new(), generate_uniform(4, 10 * objective.output_count())] {
            let rows = Block { targets: &[0.0; 10], offsets: &offsets, ..Block::new(Matrix::row_major(&[], 10, 0)) };
            assert!(objective.compute_constant(rows).iter().all(|value| value.abs() < 10.0), "{objective:?}");
        }
    }
}

#[test]
fn extreme_log_odds_keep_their_digits() {
    let objective = Objective::from(Loss::Binomial);
    let (losses, gradients) = evaluate(objective, &[50.0, 50.0], &[1.0, 0.0]);
    assert_close(&losses, &[f64::exp(-50.0), 50.0], 1e-14);
    assert_close(&gradients, &[-f64::exp(-50.0), 1.0], 1e-14);
    let mut probabilities = [0.0; 2];
    objective.write_predictions(&[50.0], &mut probabilities);
    assert_close(&probabilities, &[f64::exp(-50.0), 1.0], 1e-14);
}

#[test]
fn invalid_parameters_links_and_targets_are_named() {
    let get_message = |loss, link| Objective::new(loss, link).unwrap_err().to_string();
    assert_eq!(get_message(Loss::Poisson, Link::Identity), "the poisson loss does not support the identity link");
    for power in [0.5, 1.0, 2.0, f64::NAN, f64::INFINITY] {
        assert!(get_message(Loss::Tweedie { power }, Link::Log).contains("Tweedie power"));
    }
    for quantile in [0.0, 1.0, f64::NAN] {
        assert!(get_message(Loss::Pinball { quantile }, Link::Identity).starts_with("quantile must be"));
    }
    assert!(get_message(Loss::Multinomial { class_count: 1 }, Link::Softmax).starts_with("class_count must be"));
    let cases = [
        (Loss::Squared, f64::INFINITY),
        (Loss::Poisson, -1.0),
        (Loss::Gamma, 0.0),
        (Loss::Tweedie { power: 1.5 }, -1.0),
        (Loss::Tweedie { power: 3.0 }, 0.0),
        (Loss::Binomial, 2.0),
        (Loss::Multinomial { class_count: 3 }, 3.0),
        (Loss::Multinomial { class_count: 3 }, 0.5),
    ];
    for (loss, target) in cases {
        let message = Objective::from(loss).validate_targets(&[1.0, target]).unwrap_err().to_string();
        assert!(message.starts_with(&format!("y holds {target}, but")), "{message}");
    }
}

#[test]
fn objectives_round_trip_through_json() {
    assert_eq!(serde_json::to_string(&LOG_PINBALL).unwrap(), r#"{"loss":{"pinball":{"quantile":0.9}},"link":"log"}"#);
    for objective in list_objectives() {
        assert_eq!(serde_json::from_str::<Objective>(&serde_json::to_string(&objective).unwrap()).unwrap(), objective);
    }
}
