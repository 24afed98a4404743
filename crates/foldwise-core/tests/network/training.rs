//! What training learns, when it stops, and that it repeats.

use foldwise_core::loss::Loss;
use foldwise_core::rows::Memory;
use foldwise_core::supervised::network::{Network, Optimizer, Schedule, Trainer};
use foldwise_core::{Error, Fit, Predict, pool};

use crate::reference::compute_mean_loss;
use crate::support::{Table, assert_close, create_settings, draw_normals, list_objectives, train_model};

#[test]
fn the_preset_learns_under_every_loss() {
    for objective in list_objectives() {
        let training = Table::simulate(objective, 2000, 0);
        let test = Table::simulate(objective, 500, 1);
        let settings = create_settings(objective, 2000);
        let [constant_loss, trained_loss] = [0, 40].map(|epoch_count| {
            let model = train_model(&settings.clone().with_max_epoch_count(epoch_count), training.block(), None);
            compute_mean_loss(model.parts(), test.block())
        });
        assert!(trained_loss < 0.2 * constant_loss, "{objective:?}: {trained_loss} against {constant_loss}");
    }
}

#[test]
fn the_pinball_loss_gives_its_quantile() {
    let objective = Loss::Pinball { quantile: 0.9 }.into();
    let mut table = Table::simulate(objective, 6000, 0);
    table.targets = draw_normals(5, 6000);
    let block = table.block();
    let model = train_model(&create_settings(objective, 4000), block.slice(0..4000), Some(block.slice(4000..6000)));
    let mean = model.predict(table.x()).unwrap().iter().sum::<f64>() / 6000.0;
    assert!((mean - 1.2816).abs() < 0.07, "{mean}");
}

#[test]
fn weights_move_the_fit_to_the_weighted_mean() {
    let mut table = Table::simulate(Loss::Squared.into(), 2000, 0);
    table.features.fill(1.0);
    table.targets = (0..2000).map(|row| f64::from(row % 2)).collect();
    table.weights = table.targets.iter().map(|target| 1.0 + 3.0 * target).collect();
    let settings = Network::default().with_schedule(Schedule::Cosine { warmup_fraction: 0.0 }).with_max_epoch_count(20);
    let model = Fit::fit(&settings, &Memory::from(table.block())).unwrap();
    assert_close(&Predict::predict(&model, table.x().slice(0..1)).unwrap(), &[0.8], 0.01);
}

#[test]
fn an_exposure_offset_leaves_the_rate_to_learn() {
    let objective = Loss::Poisson.into();
    let rates = Table::simulate(objective, 2000, 0);
    let mut table = rates.clone();
    table.offsets = draw_normals(3, 2000).iter().map(|draw| 10.0 + 0.5 * draw).collect();
    table.targets = rates.targets.iter().zip(&table.offsets).map(|(rate, offset)| rate * offset.exp()).collect();
    let model = train_model(&create_settings(objective, 2000), table.block(), None);
    assert!(compute_mean_loss(model.parts(), rates.block()) < 0.005);
}

#[test]
fn the_preset_is_invariant_to_the_units_of_features_and_targets() {
    let table = Table::simulate(Loss::Squared.into(), 300, 0);
    let settings = create_settings(Loss::Squared.into(), 300).with_max_epoch_count(5);
    let expected = train_model(&settings, table.block(), None).predict(table.x()).unwrap();
    for (scale, shift) in [(1e-60, 0.0), (1e60, 0.0), (1.0, 1e9)] {
        let mut converted = table.clone();
        for value in converted.features.iter_mut().step_by(4).chain(&mut converted.targets) {
            *value = *value * scale + shift;
        }
        let predictions = train_model(&settings, converted.block(), None).predict(converted.x()).unwrap();
        assert_close(&Vec::from_iter(predictions.iter().map(|value| (value - shift) / scale)), &expected, 1e-3);
    }
}

#[test]
fn early_stopping_exports_the_best_epoch() {
    let mut table = Table::simulate(Loss::Squared.into(), 400, 0);
    table.targets = draw_normals(7, 400);
    let validation = table.block().slice(200..400);
    let mut settings = create_settings(Loss::Squared.into(), 200).with_max_epoch_count(500);
    settings.max_stale_epoch_count = 4;
    let mut trainer = Trainer::new(&settings, table.block().slice(0..200), Some(validation)).unwrap();
    let epochs = std::iter::from_fn(|| trainer.run_epoch().unwrap());
    let losses: Vec<f64> = epochs.map(|epoch| epoch.validation_metric.unwrap()).collect();
    let best_loss = losses.iter().copied().fold(f64::INFINITY, f64::min);
    assert!(trainer.has_converged());
    assert_eq!(losses[losses.len() - 6], best_loss);
    assert_close(&[compute_mean_loss(trainer.export_model().unwrap().parts(), validation)], &[best_loss], 1e-6);
}

#[test]
fn the_cosine_schedule_warms_up_and_decays() {
    let table = Table::simulate(Loss::Squared.into(), 20, 0);
    let settings = create_settings(Loss::Squared.into(), 20)
        .with_schedule(Schedule::Cosine { warmup_fraction: 0.4 })
        .with_learning_rate(0.01)
        .with_max_epoch_count(5);
    let mut trainer = Trainer::new(&settings, table.block(), None).unwrap();
    let rates: Vec<f64> =
        std::iter::from_fn(|| trainer.run_epoch().unwrap()).map(|epoch| epoch.learning_rate).collect();
    assert_close(&rates, &[0.0025, 0.0075, 0.009_330_127, 0.005, 0.000_669_873], 1e-9);
}

#[test]
fn averaging_and_weight_decay_follow_their_formulas() {
    // Constant targets give a gradient of 0, so each step only multiplies the weights by 1 - 0.1 * 2.
    let mut table = Table::simulate(Loss::Squared.into(), 20, 0);
    table.targets.fill(7.0);
    let mut settings =
        create_settings(Loss::Squared.into(), 20).with_schedule(Schedule::Constant).with_learning_rate(0.1);
    settings.weight_decay = 2.0;
    settings.averaging_epochs = Some(2.0);
    let [initial, averaged] =
        [0, 3].map(|count| train_model(&settings.clone().with_max_epoch_count(count), table.block(), None));
    let ratio = averaged.parts().layers[0].weights[0] / initial.parts().layers[0].weights[0];
    assert_close(&[ratio.into()], &[0.25 * 0.8 + 0.25 * 0.64 + 0.5 * 0.512], 1e-6);
    assert_eq!(averaged.predict(table.x()).unwrap(), table.targets);
}

#[test]
fn a_restored_trainer_continues_exactly() {
    let table = Table::simulate(Loss::Binomial.into(), 500, 0);
    let mut settings = Network::default().with_objective(Loss::Binomial.into()).with_max_epoch_count(1);
    settings.allow_missing_values = true;
    let mut first = Trainer::new(&settings, table.block(), None).unwrap();
    first.run_epoch().unwrap();
    let mut second = Trainer::from_model(&settings, first.export_model().unwrap(), table.block(), None).unwrap();
    second.restore_state(&first.export_state()).unwrap();
    second.run_epoch().unwrap();
    assert_eq!(second.export_model().unwrap(), train_model(&settings.with_max_epoch_count(2), table.block(), None));
}

#[test]
fn the_thread_count_changes_no_bit() {
    let objective = Loss::Multinomial { class_count: 3 }.into();
    let table = Table::simulate(objective, 5000, 0);
    let settings = create_settings(objective, 5000).with_batch_size(700).with_max_epoch_count(2);
    let results = [1, 2, 5].map(|thread_count| {
        pool::set_threads(Some(thread_count));
        let model = train_model(&settings, table.block(), None);
        (model.predict(table.x()).unwrap(), model)
    });
    pool::set_threads(None);
    assert!(results[0] == results[1] && results[0] == results[2]);
}

#[test]
fn divergence_is_an_error() {
    let table = Table::simulate(Loss::Squared.into(), 500, 0);
    let settings = create_settings(Loss::Squared.into(), 500)
        .with_optimizer(Optimizer::Sgd { momentum: 0.9, nesterov: true })
        .with_learning_rate(5.0);
    assert!(matches!(settings.fit(&Memory::from(table.block())), Err(Error::Diverged { .. })));
}

#[test]
fn cancelling_ends_training() {
    let table = Table::simulate(Loss::Squared.into(), 500, 0);
    let mut settings = create_settings(Loss::Squared.into(), 500).with_max_epoch_count(1_000_000);
    settings.max_stale_epoch_count = usize::MAX;
    let result = pool::watch(|| settings.fit(&Memory::from(table.block())), |_| false);
    assert!(matches!(result, Err(Error::Cancelled)));
}
