//! Memory, passes and any number of threads give the same trees.

use std::sync::atomic::{AtomicUsize, Ordering};

use foldwise_core::loss::{Loss, Objective};
use foldwise_core::rows::{OwnedBlock, Pass, Rows, Shape, Split};
use foldwise_core::supervised::tree::{
    BinnedRows, Booster, EarlyStopping, GradientBoosting, Monotonicity, MultiOutput,
};
use foldwise_core::{Result, pool};

use crate::table::{LOSSES, Table, assert_close, create_settings, draw_uniform};

/// Runs each pass as a cluster would: serialised, on uneven partitions, whose statistics come back serialised.
struct MockCluster<'a> {
    table: &'a Table,
    pass_count: AtomicUsize,
}

impl<'a> MockCluster<'a> {
    fn new(table: &'a Table) -> Self {
        Self { table, pass_count: AtomicUsize::new(0) }
    }
}

fn round_trip<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_slice(&serde_json::to_vec(value).unwrap()).unwrap()
}

impl Rows for MockCluster<'_> {
    fn shape(&self) -> Shape {
        self.table.block().shape()
    }

    fn run<P: Pass>(&self, pass: &P) -> Result<P::Statistics> {
        self.pass_count.fetch_add(1, Ordering::Relaxed);
        let (remote_pass, row_count) = (round_trip(pass), self.shape().row_count);
        let mut total = pass.empty(self.shape());
        for rows in [0..3, 3..3, 3..row_count / 3, row_count / 3..row_count] {
            let mut statistics = remote_pass.empty(self.shape());
            remote_pass.add(&mut statistics, self.table.block().slice(rows));
            pass.merge(&mut total, round_trip(&statistics));
        }
        Ok(total)
    }

    fn sample(&self, limit: usize) -> Result<OwnedBlock> {
        self.table.rows().sample(limit)
    }
}

fn add_sampling(settings: GradientBoosting) -> GradientBoosting {
    settings
        .with_row_fraction(0.7)
        .with_tree_feature_fraction(0.8)
        .with_node_feature_fraction(0.6)
        .with_split_noise(0.3)
}

#[test]
fn passes_give_the_trees_of_memory() {
    for (seed, loss) in (0..).zip(LOSSES) {
        let mut table = Table::generate(900, 10, loss, seed);
        let settings = create_settings(loss).with_max_iteration_count(2);
        assert_eq!(settings.fit_in_passes(&MockCluster::new(&table)).unwrap(), settings.fit(&table.rows()).unwrap());

        table.weights = draw_uniform(900, -0.5..3.0, seed).iter().map(|weight| weight.max(0.0)).collect();
        table.offsets = draw_uniform(900 * Objective::from(loss).output_count(), -0.3..0.3, seed);
        let settings =
            add_sampling(create_settings(loss)).with_multi_output(MultiOutput::VectorLeaves { sketch_size: 4 });
        assert_eq!(settings.fit_in_passes(&table.rows()).unwrap(), settings.fit(&table.rows()).unwrap(), "{loss:?}");
    }
}

#[test]
fn wide_histograms_agree_between_backends_and_threads() {
    let table = Table::generate(140_000, 4, Loss::Binomial, 0);
    let settings = create_settings(Loss::Binomial).with_max_iteration_count(2).with_max_leaf_count(6);
    let expected = settings.clone().with_parallelism(false).fit(&table.rows()).unwrap();
    assert_eq!(settings.fit(&table.rows()).unwrap(), expected);
    assert_eq!(settings.fit_in_passes(&table.rows()).unwrap(), expected);
}

#[test]
fn passes_validate_on_held_out_folds() {
    let mut table = Table::generate(1000, 5, Loss::Squared, 3);
    table.folds = (0..1000).map(|row| row % 4).collect();
    let mut monotonicity = vec![Monotonicity::Unconstrained; 5];
    monotonicity[0] = Monotonicity::Increasing;
    let stopping = EarlyStopping { iteration_count: 2, tolerance: 0.0 };
    let settings = create_settings(Loss::Squared).with_early_stopping(Some(stopping)).with_monotonicity(monotonicity);
    let binner = settings.binning.fit(table.block()).unwrap();
    let rows = BinnedRows::new(&binner, table.block()).unwrap();
    let select_folds =
        |folds: &[u32]| rows.select_rows(&(0..1000).filter(|row| folds.contains(&(row % 4))).collect::<Vec<_>>());
    let expected = Booster::new(&settings, select_folds(&[0, 1]), Some(select_folds(&[3]))).unwrap().finish().unwrap();

    let cluster = MockCluster::new(&table);
    let split = Split { train: vec![0, 1], held_out: vec![3] };
    let model = Booster::from_rows(&settings, &cluster, binner, Some(split)).unwrap().finish().unwrap();
    assert_eq!(model.ensemble, expected.ensemble);
    assert_close(&model.history.validation, &expected.history.validation, 1e-12);
}

#[test]
fn a_tree_takes_fewer_passes_than_it_has_leaves() {
    let table = Table::generate(4000, 4, Loss::Squared, 0);
    let cluster = MockCluster::new(&table);
    let settings = create_settings(Loss::Squared).with_max_iteration_count(1).with_max_leaf_count(64);
    assert_eq!(settings.fit_in_passes(&cluster).unwrap().ensemble.trees()[0].leaf_weights.len(), 64);
    assert!(cluster.pass_count.into_inner() <= 24);
}

#[test]
fn thread_count_changes_no_bit() {
    let cases =
        [(Loss::Squared, 70_000, 5), (Loss::Binomial, 5000, 21), (Loss::Multinomial { class_count: 6 }, 3000, 9)];
    for (loss, row_count, feature_count) in cases {
        let table = Table::generate(row_count, feature_count, loss, 0);
        let settings = add_sampling(create_settings(loss)).with_training_loss(true);
        let expected = settings.clone().with_parallelism(false).fit(&table.rows()).unwrap();
        for thread_count in [2, 3, 7] {
            pool::set_threads(Some(thread_count));
            assert_eq!(settings.fit(&table.rows()).unwrap(), expected);
        }
    }
    pool::set_threads(None);
}
