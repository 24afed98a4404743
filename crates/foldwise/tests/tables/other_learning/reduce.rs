//! The methods of `foldwise reduce` besides principal components.

use rand::RngExt;

use super::{Folder, cells, csv, normal};

fn components(folder: &Folder, options: &str) -> Vec<Vec<f64>> {
    folder.output(&format!("reduce in.csv {options} -o model.fw"));
    let text = folder.output("predict model.fw in.csv");
    cells(&text).iter().map(|row| row.iter().map(|cell| cell.parse().unwrap()).collect()).collect()
}

#[test]
fn ica_unmixes_two_waves() {
    let sources = |row: usize| [2f64.sqrt() * (0.1 * row as f64).sin(), (0.037 * row as f64 + 1.0).sin().signum()];
    let folder = Folder::with(&csv("left,right", 2000, 0, |row, _| {
        let [sine, square] = sources(row);
        format!("{},{}", sine + 0.8 * square, 100.0 * (0.5 * sine - square))
    }));
    let found = components(&folder, "--method ica");
    for source in 0..2 {
        let likeness =
            |component: usize| (0..2000).map(|row| found[row][component] * sources(row)[source]).sum::<f64>().abs();
        assert!(likeness(0).max(likeness(1)) > 0.99 * 2000.0);
    }
}

#[test]
fn sparse_codes_find_more_lines_than_there_are_columns() {
    let folder = Folder::with(&csv("x,y", 900, 0, |row, generator| {
        let (angle, length) =
            ((row % 3) as f64 * 1.047, if generator.random() { 1.0 } else { -1.0 } * (1.0 + generator.random::<f64>()));
        format!("{},{}", length * angle.cos(), length * angle.sin())
    }));
    let codes = components(&folder, "--method sparse --components 3");
    let used = |row: usize| codes[row].iter().map(|code| code.abs() > 0.1).collect::<Vec<_>>();
    assert!((0..900).all(|row| used(row) == used(row % 3) && used(row) != used((row + 1) % 3)));
}

#[test]
fn a_map_keeps_groups_together_and_says_that_it_holds_rows() {
    let folder = Folder::with(&csv("x,y,z", 300, 0, |row, generator| {
        [0, 1, 2].map(|axis| (normal(generator) + 12.0 * f64::from(axis == row % 3)).to_string()).join(",")
    }));
    let places = components(&folder, "--method umap");
    let distance = |a: usize, b: usize| (places[a][0] - places[b][0]).hypot(places[a][1] - places[b][1]);
    let nearest = |row: usize| {
        (0..300).filter(|&other| other != row).min_by(|&a, &b| distance(row, a).total_cmp(&distance(row, b)))
    };
    assert!((0..300).all(|row| nearest(row).unwrap() % 3 == row % 3));
    assert!(folder.summary("show model.fw")["reason"].as_str().unwrap().contains("holds the 300 distinct rows"));
}
