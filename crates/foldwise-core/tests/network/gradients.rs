//! The kernels against the scalar reference, and gradients against its finite differences.

use foldwise_core::loss::Loss;
use foldwise_core::rows::{Block, Sparse};
use foldwise_core::supervised::network::{Activation, Network, NetworkModel, Optimizer, Schedule, Trainer};
use proptest::prelude::*;

use crate::reference;
use crate::support::{Table, assert_close, create_random_model, create_settings, draw_normals, list_objectives};

const ACTIVATIONS: [Activation; 5] =
    [Activation::Identity, Activation::Logistic, Activation::Tanh, Activation::Relu, Activation::Silu];

/// Compares the derivative by every parameter with a central difference of the reference's loss.
fn assert_gradient(settings: &Network, block: Block<'_>) {
    let model = create_random_model(settings, block);
    let parameters = model.parts().flatten_parameters();
    let mut settings = settings.clone().with_l2_penalty(3.0);
    settings.standardize = false;
    let mut trainer = Trainer::from_model(&settings, model.clone(), block, None).unwrap();
    let actual = trainer.compute_loss_gradient(&parameters).unwrap();

    let mut network = model.into_parts();
    let mut compute_objective = |index: usize, value: f32| {
        let mut moved_parameters = parameters.clone();
        moved_parameters[index] = value;
        network.assign_parameters(&moved_parameters).unwrap();
        let weights = network.layers.iter().flat_map(|layer| &layer.weights);
        let squared_norm: f64 = weights.map(|&weight| f64::from(weight).powi(2)).sum();
        reference::compute_mean_loss(&network, block) + 1.5 * squared_norm / block.total_weight()
    };
    assert_close(&[actual.loss], &[compute_objective(0, parameters[0])], 1e-5);
    let compute_difference = |(index, parameter): (usize, &f32)| {
        let [lower, upper] = [parameter - 1e-6, parameter + 1e-6];
        (compute_objective(index, upper) - compute_objective(index, lower)) / f64::from(upper - lower)
    };
    let expected: Vec<f64> = parameters.iter().enumerate().map(compute_difference).collect();
    assert_close(&Vec::from_iter(actual.gradient.into_iter().map(f64::from)), &expected, 2e-5);
}

#[test]
fn gradients_match_finite_differences_for_every_loss_and_activation() {
    for (objective, activation) in list_objectives().into_iter().zip(ACTIVATIONS.into_iter().cycle()) {
        // More rows than one tile holds, and no multiple of the lane count.
        let mut table = Table::simulate(objective, 139, 0);
        table.weights = (0..139).map(|row| f64::from(row % 4)).collect();
        table.offsets = draw_normals(1, 139 * objective.output_count()).iter().map(|draw| 0.3 * draw).collect();
        let settings = create_settings(objective, 139).with_hidden_layer_sizes(vec![9, 7]).with_activation(activation);
        assert_gradient(&settings, table.block());
    }
}

#[test]
fn gradients_match_finite_differences_with_sparse_features_and_shards() {
    let table = Table::simulate(Loss::Squared.into(), 300, 0);
    let starts: Vec<usize> = (0..=300).collect();
    let columns: Vec<u32> = (0..300).map(|row| row % 11).collect();
    let values = draw_normals(2, 300);
    let x = table.x().with_sparse(Sparse::new(11, &starts, &columns, &values).unwrap());
    for (hidden_layer_sizes, batch_size) in [(vec![], 300), (vec![5], 200), (vec![3, 2], 100)] {
        let settings = create_settings(Loss::Squared.into(), 300).with_hidden_layer_sizes(hidden_layer_sizes);
        assert_gradient(&settings.with_batch_size(batch_size), Block { x, ..table.block() });
    }
}

#[test]
fn a_gate_descends_the_gradient_of_scaling_its_weights() {
    let table = Table::simulate(Loss::Squared.into(), 50, 0);
    let mut settings = create_settings(Loss::Squared.into(), 50)
        .with_optimizer(Optimizer::Sgd { momentum: 0.0, nesterov: false })
        .with_schedule(Schedule::Constant)
        .with_learning_rate(0.1)
        .with_batch_size(50);
    let model = create_random_model(&settings, table.block());
    settings.standardize = false;
    settings.weight_decay = 0.0;
    let take_step = |gate_learning_rate_factor| {
        let mut settings = settings.clone();
        settings.gate_learning_rate_factor = gate_learning_rate_factor;
        let mut trainer = Trainer::from_model(&settings, model.clone(), table.block(), None).unwrap();
        trainer.run_epoch().unwrap();
        trainer.export_model().unwrap()
    };
    let get_weights =
        |model: &NetworkModel| Vec::from_iter(model.parts().layers[0].weights.iter().map(|&weight| f64::from(weight)));
    let initial = get_weights(&model);
    let mut expected = get_weights(&take_step(None));
    for (weights, initial) in expected.chunks_mut(37).zip(initial.chunks(37)) {
        // By the chain rule, the gate's gradient is the dot product of its weights and their gradients.
        let gate =
            1.0 + 20.0 * weights.iter().zip(initial).map(|(after, before)| before * (after - before)).sum::<f64>();
        for weight in weights {
            *weight *= gate;
        }
    }
    assert_close(&get_weights(&take_step(Some(20.0))), &expected, 1e-5);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn predictions_match_the_reference(
        hidden_layer_sizes in prop::collection::vec(1..140_usize, 0..3),
        activation in prop::sample::select(&ACTIVATIONS),
        objective in prop::sample::select(list_objectives()),
        row_count in 1..300_usize,
    ) {
        let settings = create_settings(objective, 50).with_hidden_layer_sizes(hidden_layer_sizes).with_activation(activation);
        let model = create_random_model(&settings, Table::simulate(objective, 50, 0).block());
        let table = Table::simulate(objective, row_count, 1);
        let actual = model.predict_raw(table.x()).unwrap();
        assert_close(&actual, &reference::predict_raw(model.parts(), table.x()), 2e-5);
        let last_row = model.predict_raw(table.x().slice(row_count - 1..row_count)).unwrap();
        prop_assert!(actual.ends_with(&last_row));
    }
}
