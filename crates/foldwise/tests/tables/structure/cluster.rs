use foldwise::core::random::Generator;
use rand::RngExt;

use super::{blob, blobs, column};
use crate::support::{Folder, csv, normal, number};

#[test]
fn it_finds_the_clusters_and_what_sets_each_apart() {
    let folder = Folder::with(&blobs(600));
    let summary = folder.summary("cluster in.csv -o model.fw");
    assert_eq!((&summary["k"], number(&summary["stability"])), (&3.into(), 1.0));
    let labels = column(&folder.output("predict model.fw in.csv"), 0);
    assert!(labels.iter().enumerate().all(|(row, &label)| label == labels[row % 3]));
    let strongest = &summary["clusters"][labels[0] as usize]["traits"][0];
    assert_eq!(strongest["column"], "b");
    assert!(number(&strongest["value"]).abs() < 300.0 && (number(&strongest["overall"]) - 6667.0).abs() < 200.0);
    assert_eq!(folder.summary("show model.fw"), summary);
}

#[test]
fn gaps_and_an_unrelated_category_make_no_clusters_of_their_own() {
    let folder = Folder::with(&csv("a,b,c,colour", 900, 0, |row, random| {
        let mut cells = blob(row, random).map(|value| value.to_string());
        cells.get_mut(random.random_range(0..12)).into_iter().for_each(String::clear);
        format!("{},{}", cells.join(","), ["red", "green"][random.random_range(0..2)])
    }));
    let summary = folder.summary("cluster in.csv -o model.fw");
    assert_eq!(summary["k"], 3);
    let labels = column(&folder.output("predict model.fw in.csv"), 0);
    assert!((0..3).all(|first| labels[first..].iter().step_by(3).all(|&label| label == labels[first])));
    let notes = summary["notes"].to_string();
    assert!(notes.contains("categorical levels of \\\"colour") && notes.contains("missing numbers in"), "{notes}");
}

#[test]
fn independent_ratings_and_levels_are_one_cluster() {
    let ratings =
        csv("a,b", 2000, 0, |_, random| format!("{},{}", random.random_range(1..6), random.random_range(1..6)));
    let levels = csv("a,b,c", 900, 0, |_, random| {
        format!("k{},k{},{}", random.random_range(0..3), random.random_range(0..4), normal(random))
    });
    for table in [ratings, levels] {
        assert_eq!(Folder::with(&table).summary("cluster in.csv")["k"], 1);
    }
}

#[test]
fn levels_that_go_together_are_clusters() {
    let table = csv("a,b,c,d", 900, 0, |row, random| {
        [(); 4]
            .map(|()| format!("k{}", if random.random_bool(0.03) { random.random_range(0..3) } else { row % 3 }))
            .join(",")
    });
    assert_eq!(Folder::with(&table).summary("cluster in.csv")["k"], 3);
}

#[test]
fn a_weight_of_two_counts_the_row_twice() {
    let weighted =
        csv("a,b,w", 90, 0, |row, random| format!("{},{},{}", blob(row, random)[0], normal(random), row % 4));
    let copies = weighted.lines().skip(1).zip(0..).map(|(line, row)| format!("{line}\n").repeat(row % 4));
    let repeated =
        Folder::with(&format!("a,b,w\n{}", copies.collect::<String>())).summary("cluster in.csv -k 2 --drop w");
    let weighted = Folder::with(&weighted).summary("cluster in.csv -k 2 --weight w");
    assert!((number(&weighted["inertia"]) / number(&repeated["inertia"]) - 1.0).abs() < 1e-9);
}

#[test]
fn unscaled_inertia_is_in_the_columns_own_units() {
    let summary = Folder::with("x,y\n0,0.5\n0,2.5\n50,1\n54,1\n").summary("cluster in.csv -k 2 --no-scale");
    assert!((number(&summary["inertia"]) - 10.0).abs() < 1e-9);
}

#[test]
fn more_clusters_than_distinct_rows_are_refused() {
    let folder = Folder::with(&csv("x,y", 50, 0, |row, _| format!("{}.5,1.{}", row % 3, row % 3)));
    assert!(folder.refusal("cluster in.csv -k 4").contains("3 distinct rows"));
    assert_eq!(folder.summary("cluster in.csv")["k"], 3);
    folder.run("cluster in.csv -k 0").code(2);
}

/// Three clusters in the columns `a` and `b`, and the `extra_cells` of each row.
fn make_table(extra_header: &str, seed: u64, mut extra_cells: impl FnMut(usize, &mut Generator) -> String) -> String {
    csv(&format!("a,b,{extra_header}"), 600, seed, |row, random| {
        let [a, b] = [[0.0, 0.0], [6.0, 0.0], [0.0, 6.0]][row % 3].map(|center| center + normal(random));
        format!("{a:.2},{b:.2},{}", extra_cells(row, random))
    })
}

/// The fraction of the rows whose label is that of most rows of their planted cluster.
fn compute_agreement(labels: &[f64]) -> f64 {
    let count_label =
        |first: usize, label: f64| labels[first..].iter().step_by(3).filter(|&&other| other == label).count();
    let count_majority = |first| [0.0, 1.0, 2.0].map(|label| count_label(first, label)).into_iter().max().unwrap();
    (0..3).map(count_majority).sum::<usize>() as f64 / labels.len() as f64
}

#[test]
fn extreme_rows_are_counted_and_assigned_but_shape_no_cluster() {
    let directory = Folder::with(&make_table("salary", 0, |row, random| {
        if row < 3 { 10f64.powi(6 + row as i32) } else { 50_000.0 + 9000.0 * normal(random) }.to_string()
    }));
    let summary = directory.summary("cluster in.csv --predictions out.csv");
    assert_eq!((&summary["k"], &summary["extremes"]["rows"]), (&3.into(), &3.into()));
    let labels = column(&directory.read("out.csv"), 0);
    assert!(compute_agreement(&labels) > 0.98 && labels.len() == 600);
    for (label, cluster) in summary["clusters"].as_array().unwrap().iter().enumerate() {
        assert_eq!(cluster["rows"], labels.iter().filter(|&&other| other == label as f64).count());
    }
}

#[test]
fn an_isolated_row_within_every_range_is_no_cluster() {
    let directory = Folder::with(&csv("a,b", 300, 0, |row, random| {
        let center = if row == 0 { [100.0, 100.0] } else { [[0.0, 0.0], [100.0, 0.0], [0.0, 100.0]][row % 3] };
        center.map(|center| (center + normal(random)).to_string()).join(",")
    }));
    assert_eq!(directory.summary("cluster in.csv")["k"], 3);
    let summary = directory.summary("cluster in.csv -k 4");
    assert!(summary["clusters"].as_array().unwrap().iter().all(|cluster| number(&cluster["rows"]) >= 5.0));
}

#[test]
fn a_small_distant_cluster_is_not_set_aside() {
    let table = csv("a,b", 600, 0, |row, random| {
        format!("{},{}", normal(random) + if row < 15 { 40.0 } else { 0.0 }, normal(random))
    });
    let summary = Folder::with(&table).summary("cluster in.csv -k 2");
    assert_eq!((&summary["extremes"]["rows"], &summary["clusters"][1]["rows"]), (&0.into(), &15.into()));
}

#[test]
fn unrelated_flags_hide_no_clusters_however_they_are_written() {
    for (seed, texts) in (0..).zip([["0", "1"], ["n", "y"], ["1", "2"]]) {
        let directory = Folder::with(&make_table("c,d,e,f,g", seed, |_, random| {
            [(); 5].map(|()| texts[random.random_range(0..2)]).join(",")
        }));
        assert_eq!(directory.summary("cluster in.csv --predictions out.csv")["k"], 3, "{texts:?}");
        assert!(compute_agreement(&column(&directory.read("out.csv"), 0)) > 0.98, "{texts:?}");
    }
}

#[test]
fn ratings_are_one_cluster_whatever_their_step() {
    for step in [10.0, 0.5, 25.0, 1.0 / 3.0] {
        let table = csv("a,b", 2000, 0, |row, random| {
            let offset = if row == 0 { 0.4 } else { 0.0 };
            [(); 2].map(|()| format!("{:.2}", step * (f64::from(random.random_range(1..6)) + offset))).join(",")
        });
        assert_eq!(Folder::with(&table).summary("cluster in.csv")["k"], 1, "step {step}");
    }
}

#[test]
fn one_cloud_gets_the_segmentation_that_its_k_reproduces() {
    let directory = Folder::with(&csv("a,b,c", 1000, 0, |_, random| {
        let factor = normal(random);
        [(); 3].map(|()| (factor + 0.3 * normal(random)).to_string()).join(",")
    }));
    let summary = directory.summary("cluster in.csv");
    let segmentation = &summary["segmentation"];
    assert!(summary["basis"] == "no_separation" && number(&segmentation["stability"]) >= 0.8);
    assert_eq!(
        directory.summary(&format!("cluster in.csv -k {}", segmentation["k"]))["clusters"],
        segmentation["clusters"]
    );
}

#[test]
fn a_profile_names_what_separates_a_cluster_from_its_nearest() {
    // The first two clusters differ from the third in `a` and `b`, and from each other in `c` alone.
    let directory = Folder::with(&csv("a,b,c", 600, 0, |row, random| {
        let center = [[0.0, 0.0, -5.0], [0.0, 0.0, 5.0], [30.0, 30.0, 0.0]][row % 3];
        center.map(|center| (center + normal(random)).to_string()).join(",")
    }));
    let summary = directory.summary("cluster in.csv -k 3 --predictions out.csv");
    let labels = column(&directory.read("out.csv"), 0);
    let profile = &summary["clusters"][labels[0] as usize];
    let contrasts = profile["contrasts"].as_array().unwrap();
    assert!(number(&profile["nearest"]) == labels[1] && contrasts.len() == 1 && contrasts[0]["column"] == "c");
    assert!((number(&contrasts[0]["value"]) + 5.0).abs() < 0.3 && (number(&contrasts[0]["overall"]) - 5.0).abs() < 0.3);
}
