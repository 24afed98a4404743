//! A table that spills to disk changes no bit of any result.

use foldwise::table::{Chunk, ReadOptions, Table};
use foldwise::workflow::{
    Capacity, ClusterOptions, DenoiseOptions, DensityMethod, DensityOptions, EvaluateOptions, PredictOptions,
    ReduceOptions, cluster, denoise, density, fit, inspect, reduce,
};

use super::{batch, local, predicting};

/// More than any sample holds, so that the learners' passes read the file.
const ROWS: usize = 70_000;

fn spilled(options: &ReadOptions) -> Table {
    let table = local(&batch(ROWS), &ReadOptions { memory: Some(1 << 20), ..options.clone() });
    assert!(table.is_spilled());
    table
}

#[track_caller]
fn assert_same<R: PartialEq>(options: &ReadOptions, run: impl Fn(&Table) -> R) {
    assert!(run(&spilled(options)) == run(&local(&batch(ROWS), options)));
}

fn json(value: impl serde::Serialize) -> String {
    serde_json::to_string(&value).unwrap()
}

/// As text, in which a missing number equals itself.
fn cells(table: Table) -> String {
    format!("{:?}", (0..table.chunks()).map(|index| table.chunk(index).unwrap().into_owned()).collect::<Vec<Chunk>>())
}

#[test]
fn fit_predict_and_evaluate() {
    for options in [predicting("y", Capacity::Auto), predicting("class", Capacity::Linear)] {
        let model = fit((&local(&batch(ROWS), &options.shared.read)).into(), &options).unwrap();
        assert!(fit((&spilled(&options.shared.read)).into(), &options).unwrap().to_json() == model.to_json());
        let (predicting, scoring) = (PredictOptions::default(), EvaluateOptions::default());
        assert_same(&predicting.reading(&model), |table| cells(model.predict(table, &predicting).unwrap()));
        assert_same(&scoring.reading(&model).unwrap(), |table| {
            json(foldwise::workflow::evaluate(&model, table.into(), &scoring).unwrap())
        });
    }
}

#[test]
fn commands_without_a_target() {
    let all = ReadOptions::default();
    let few = ReadOptions { drop: vec!["day,shop,class,w,y".into()], ..ReadOptions::default() };
    assert_same(&all, |table| json(inspect(table.into(), &all).unwrap()));
    assert_same(&few, |table| {
        cluster(table.into(), &ClusterOptions { k: Some(3), ..ClusterOptions::default() }).unwrap().to_json()
    });
    assert_same(&all, |table| reduce(table.into(), &ReduceOptions::default()).unwrap().to_json());
    assert_same(&few, |table| density(table.into(), &DensityOptions::default()).unwrap().to_json());
    assert_same(&all, |table| cells(denoise(table.into(), &DenoiseOptions::default()).unwrap().clean(table).unwrap()));
}

#[test]
fn a_method_that_needs_all_rows_says_how_much_memory() {
    let options = DensityOptions { method: DensityMethod::Kde, ..DensityOptions::default() };
    let few = ReadOptions { drop: vec!["day,shop,class,w,y".into()], ..ReadOptions::default() };
    let message = density((&spilled(&few)).into(), &options).unwrap_err().to_string();
    assert!(message.contains("needs all 70") && message.contains("Give `--memory"), "{message}");
}
