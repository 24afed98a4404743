//! `foldwise policy`.

use foldwise::core::random::Generator;
use rand::RngExt;

use super::{Folder, cells, csv, normal, number};

const ACTIONS: [&str; 3] = ["call", "mail", "wait"];
const COMMAND: &str = "policy in.csv --action action --reward reward";

fn mean_reward(action: usize, x: f64, y: f64) -> f64 {
    (2.0 * y).sin() + [x, 0.5 * x * x - 0.5, -0.5 * x][action]
}

/// A log whose actions follow `y`, which also moves the reward, so that plain means mislead.
fn confounded(rows: usize, seed: u64) -> String {
    csv("x,y,action,reward,chance", rows, seed, |_, generator| {
        let (x, y) = (normal(generator), normal(generator));
        let odds = [(0.6 * y).exp(), 1.0, (-0.6 * y).exp()];
        let (total, draw) = (odds.iter().sum::<f64>(), generator.random::<f64>());
        let action = usize::from(draw * total > odds[0]) + usize::from(draw * total > odds[0] + odds[1]);
        let reward = mean_reward(action, x, y) + normal(generator);
        format!("{x},{y},{},{reward},{}", ACTIONS[action], odds[action] / total)
    })
}

/// The true mean reward of the policy saved in `policy.fw`.
fn true_value(folder: &Folder, reward: impl Fn(&str, f64, f64) -> f64) -> f64 {
    let context = |_, generator: &mut Generator| format!("{:.3},{:.3}", normal(generator), normal(generator));
    folder.write("new.csv", &csv("x,y", 20_000, 999, context));
    let chosen = folder.output("predict policy.fw new.csv --keep x --keep y");
    cells(&chosen).iter().map(|row| reward(row[2], row[0].parse().unwrap(), row[1].parse().unwrap())).sum::<f64>()
        / 20_000.0
}

#[test]
fn the_interval_covers_the_true_value() {
    for propensities in ["--propensity chance", "--drop chance"] {
        let (mut covered, mut values, mut widths) = (0, 0.0, 0.0);
        for seed in 0..60 {
            let folder = Folder::with(&confounded(2000, seed));
            let summary = folder.summary(&format!("{COMMAND} {propensities} -o policy.fw"));
            let truth = true_value(&folder, |name, x, y| {
                mean_reward(ACTIONS.iter().position(|&known| known == name).unwrap(), x, y)
            });
            let [low, high] = ["low", "high"].map(|end| number(&summary["value"][end]));
            covered += usize::from((low..=high).contains(&truth));
            (values, widths) = (values + truth / 60.0, widths + (high - low) / 60.0);
        }
        // The best policy earns 0.63, and the log 0.
        assert!(covered >= 54 && values > 0.55 && widths < 0.45, "{propensities}: {covered} {values} {widths}");
    }
}

#[test]
fn it_says_where_the_log_never_tried_the_policys_action() {
    // Calls look ever better as x grows, but above 0.5, where they backfire, none was made.
    let reward = |action: &str, x: f64, _| {
        if action == "wait" {
            0.0
        } else if x < 0.5 {
            x + 1.0
        } else {
            -1.0
        }
    };
    let folder = Folder::with(&csv("x,y,action,reward", 6000, 0, |_, generator| {
        let (x, y) = (normal(generator), normal(generator));
        let action = if x < 0.5 && generator.random() { "call" } else { "wait" };
        format!("{x},{y},{action},{}", reward(action, x, y) + 0.1 * normal(generator))
    }));
    let summary = folder.summary(&format!("{COMMAND} -o policy.fw"));
    let gap = &summary["support"]["gaps"][0];
    assert_eq!(gap["action"], "call");
    assert!(gap["mostly"].as_str().unwrap().starts_with("x is above 0."), "{gap}");
    assert!(
        (number(&summary["value"]["low"])..number(&summary["value"]["high"])).contains(&true_value(&folder, reward))
    );
    assert!(folder.output("show policy.fw").contains("The log cannot support the estimate"));
}

#[test]
fn an_action_hardly_seen_is_never_chosen_and_no_context_is_needed() {
    let folder = Folder::with(&csv("action,reward", 400, 0, |row, generator| match row {
        0 => "3,100".into(),
        _ => format!("{},{}", row % 2, (row % 2) as f64 + normal(generator)),
    }));
    let summary = folder.summary(COMMAND);
    assert!(number(&summary["actions"][1]["chosen"]) > 0.999);
    assert!(summary["warnings"][0].as_str().unwrap().contains("never takes the rarest action"));
    assert_eq!(summary["actions"].as_array().unwrap().len(), 2);
}

#[test]
fn propensities_that_do_not_fit_are_called_out() {
    let log = csv("x,action,reward,chance", 2000, 0, |row, generator| {
        format!("{},{},{},0.1", normal(generator), row % 2, normal(generator))
    });
    let summary = Folder::with(&log).summary(&format!("{COMMAND} --propensity chance"));
    assert!(summary["warnings"][0].as_str().unwrap().starts_with("The propensities do not fit"));
}

#[test]
fn bad_cells_are_refused_by_place() {
    for (line, cause) in [
        ("1,1,call,,0.5", "line 102, column \"reward\""),
        ("1,1,call,inf,0.5", "line 102, column \"reward\""),
        ("1,1,,1,0.5", "line 102, column \"action\""),
        ("1,1,call,1,0", "line 102, column \"chance\": 0 is no propensity"),
        ("1,1,call,1,1.5", "1.5 is no propensity"),
    ] {
        let message = Folder::with(&(confounded(100, 0) + line)).refusal(&format!("{COMMAND} --propensity chance"));
        assert!(message.contains(cause), "{line}: {message}");
    }
}
