//! Running the command in a folder of its own, on tables that a test makes.

use std::fmt::Write;

use foldwise::core::random::{Generator, generator};
use serde_json::Value;
use tempfile::TempDir;

/// A folder in which the command runs.
pub struct Folder(TempDir);

impl Folder {
    /// With `text` in `in.csv`.
    pub fn with(text: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("in.csv", text);
        folder
    }

    pub fn write(&self, name: &str, text: &(impl AsRef<[u8]> + ?Sized)) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    pub fn run(&self, words: &str) -> assert_cmd::assert::Assert {
        assert_cmd::cargo::cargo_bin_cmd!("foldwise").current_dir(self.0.path()).args(words.split(' ')).assert()
    }

    pub fn output(&self, words: &str) -> String {
        String::from_utf8(self.run(words).success().get_output().stdout.clone()).unwrap()
    }

    pub fn summary(&self, words: &str) -> Value {
        serde_json::from_str(&self.output(&format!("{words} --json"))).unwrap()
    }

    pub fn refusal(&self, words: &str) -> String {
        String::from_utf8(self.run(words).code(1).get_output().stderr.clone()).unwrap()
    }
}

pub fn csv(header: &str, rows: usize, seed: u64, mut row: impl FnMut(usize, &mut Generator) -> String) -> String {
    let (mut text, mut generator) = (format!("{header}\n"), generator(seed));
    (0..rows).for_each(|index| writeln!(text, "{}", row(index, &mut generator)).unwrap());
    text
}

pub fn cells(text: &str) -> Vec<Vec<&str>> {
    text.lines().skip(1).map(|line| line.split(',').collect()).collect()
}

pub fn normal(generator: &mut Generator) -> f64 {
    rand::RngExt::sample(generator, rand_distr::StandardNormal)
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}
