use foldwise::core::random::generator;
use rand::RngExt;

use super::{column, mean};
use crate::support::{Folder, cells, csv, normal, number};

const WIDTH: usize = 16;

fn unit(column: usize) -> f64 {
    10f64.powi(column as i32 % 4)
}

/// Three patterns in columns of unlike units, with noise and this share of gaps; a name; and an unrelated year.
fn planted(noise: f64, gaps: f64) -> String {
    let mut random = generator(1);
    let loadings: Vec<[f64; 3]> = (0..WIDTH).map(|_| [(); 3].map(|()| normal(&mut random))).collect();
    let header: Vec<String> = (0..WIDTH).map(|column| format!("x{column}")).collect();
    csv(&format!("{},name,year", header.join(",")), 1500, 0, |row, random| {
        let scores = [(); 3].map(|()| normal(random));
        let cell = |column: usize| {
            let signal: f64 = loadings[column].iter().zip(scores).map(|(loading, score)| loading * score).sum();
            let value = unit(column) * (50.0 + signal + noise * normal(random));
            if random.random::<f64>() < gaps { String::new() } else { value.to_string() }
        };
        format!("{},n{row},{}", (0..WIDTH).map(cell).collect::<Vec<_>>().join(","), 2000 + row % 7)
    })
}

#[test]
fn reduce_finds_the_rank_and_scores_have_the_variances_that_it_reports() {
    let folder = Folder::with(&planted(0.4, 0.0));
    let summary = folder.summary("reduce in.csv --drop year -o model.fw");
    assert_eq!(summary["components"], 3);
    let scores = folder.output("predict model.fw in.csv");
    assert!(scores.starts_with("component_1,component_2,component_3\n"));
    for component in 0..3 {
        let variance = mean(column(&scores, component).iter().map(|score| score * score));
        assert!((variance / WIDTH as f64 - number(&summary["explained"][component])).abs() < 1e-9);
    }
    assert_eq!(folder.summary("reduce in.csv --components 5")["explained"].as_array().unwrap().len(), 5);
    assert!(folder.refusal("reduce in.csv --components 50").contains("17 features"));
}

#[test]
fn denoise_comes_nearer_the_truth_fills_gaps_and_copies_the_rest() {
    let truth = planted(0.0, 0.0);
    for gaps in [0.0, 0.1] {
        let noisy = planted(0.4, gaps);
        let cleaned = Folder::with(&noisy).output("denoise in.csv");
        assert_eq!(cleaned.lines().next(), noisy.lines().next());
        let error = |index| {
            mean(
                column(&cleaned, index).iter().zip(column(&truth, index)).map(|(a, b)| ((a - b) / unit(index)).powi(2)),
            )
        };
        // Three patterns in sixteen columns keep three sixteenths of the noise.
        assert!(mean((0..WIDTH).map(error)) < 0.4 * 0.4 * (3.0 / 16.0) * 1.5, "gaps {gaps}");
        assert!(cells(&cleaned).iter().zip(cells(&noisy)).all(|(new, old)| new[WIDTH..] == old[WIDTH..]));
    }
}

#[test]
fn denoise_leaves_unrelated_columns_as_they_are() {
    let table = csv("a,b,c", 500, 0, |_, random| [(); 3].map(|()| normal(random).to_string()).join(","));
    let folder = Folder::with(&table);
    assert_eq!(folder.summary("denoise in.csv -o out.csv")["components"], 0);
    assert_eq!(column(&folder.output("denoise in.csv"), 1), column(&table, 1));
}

#[test]
fn denoise_copies_a_flag_among_measurements() {
    let text = csv("a,b,c,flag", 300, 0, |_, random| {
        let shared = 3.0 * normal(random);
        let [a, b, c] = [(); 3].map(|()| shared + normal(random));
        format!("{a},{b},{c},{}", u8::from(shared > 0.0))
    });
    let cleaned = Folder::with(&text).output("denoise in.csv");
    assert!(column(&cleaned, 3) == column(&text, 3) && column(&cleaned, 0) != column(&text, 0));
}

#[test]
fn independent_columns_have_rank_zero_whatever_their_kind_or_scale() {
    for seed in 0..6 {
        let directory = Folder::with(&csv("a,b,c,d,e,f,g,h", 1500, seed, |_, random| {
            let levels = [2, 2, 3, 3, 5, 9].map(|level_count| format!("k{}", random.random_range(0..level_count)));
            format!("{},{},{}", levels.join(","), 100.0 * normal(random), normal(random).exp())
        }));
        for options in ["", " --no-scale", " --drop g --drop h"] {
            assert_eq!(directory.summary(&format!("reduce in.csv{options}"))["curve"]["rank"], 0, "{seed}{options}");
        }
    }
}

#[test]
fn associated_levels_and_numbers_have_their_planted_rank() {
    let directory = Folder::with(&csv("a,b,c,d,e,f,g,h,i", 1500, 0, |_, random| {
        let factors = [normal(random), normal(random)];
        let numbers = [0, 0, 0, 1, 1].map(|factor| (factors[factor] + 0.5 * normal(random)).to_string());
        let levels =
            [factors[0], factors[1], normal(random), normal(random)].map(|value| if value > 0.0 { "hi" } else { "lo" });
        format!("{},{}", numbers.join(","), levels.join(","))
    }));
    assert_eq!(directory.summary("reduce in.csv")["components"], 2);
}
