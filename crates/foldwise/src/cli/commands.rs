//! Each command's files: what is read, what is written and what is printed.

use std::path::Path;

use clap::CommandFactory;
use foldwise_core::pool;
use serde::Serialize;

use super::arguments::{Arguments, Command, Learning, Report, TableOutput};
use super::screen;
use crate::model::InputCheck;
use crate::model::{Model, Summary};
use crate::report::{render_evaluation_json, render_json, save_evaluation_html, save_html};
use crate::table::{ReadOptions, Table, TableWriter, is_standard_output, refuse_overwriting};
use crate::workflow::{self, DenoiseOptions, ImputeOptions, PredictOptions, SampleOptions, Sampler};
use crate::{Error, Result};

/// Does the work, and returns what to print.
pub fn run(arguments: &Arguments) -> Result<String> {
    if arguments.json && arguments.command.prints_table() {
        return Err(Error::Options(
            "`--json` needs `-o` or `--predictions` to name a file, since the table would go to standard output too"
                .into(),
        ));
    }
    match &arguments.command {
        Command::Inspect { input, options } => {
            let summary = workflow::inspect((&read(&input.table, options)?).into(), options)?;
            Ok(arguments.present(&summary, screen::inspection))
        }
        Command::Fit { files, test, unlabelled, options } => {
            options.check()?;
            if options.shared.read.memory.is_some() {
                super::allocator::release_large_blocks();
            }
            arguments.learn(
                files,
                &[test.as_slice(), unlabelled.as_slice()].concat(),
                &options.shared.reading(),
                |table| {
                    let unlabelled = unlabelled
                        .as_ref()
                        .map(|path| read(path, &options.reading_unlabelled(table.into())))
                        .transpose()?;
                    let options = &workflow::FitOptions { unlabelled: unlabelled.map(Into::into), ..*options.clone() };
                    match test {
                        Some(test) => workflow::fit_and_test(table.into(), |reading| read(test, reading), options),
                        None => workflow::fit(table.into(), options),
                    }
                },
            )
        }
        Command::Predict { saved, input, output, options } => {
            arguments.predict(&saved.model, &input.table, output, options)
        }
        Command::Evaluate { saved, input, report, options } => {
            report.check(None, &[&saved.model, &input.table])?;
            let model = Model::load(&saved.model)?;
            let table = read(&input.table, &options.reading(&model)?)?;
            let evaluation = workflow::evaluate(&model, (&table).into(), options)?;
            report.page.iter().try_for_each(|path| save_evaluation_html(&evaluation, path))?;
            Ok(arguments.present(&render_evaluation_json(&evaluation), |_| screen::evaluation(&evaluation)))
        }
        Command::Export(export) => export.run(arguments.json),
        Command::Show { saved, report } => {
            report.check(None, &[&saved.model])?;
            let model = Model::load(&saved.model)?;
            report.write(model.summary()?)?;
            Ok(arguments.present_summary(model.summary()?))
        }
        Command::Cluster { files, options } => {
            arguments.learn(files, &[], &options.shared.reading(), |table| workflow::cluster(table.into(), options))
        }
        Command::Reduce { files, options } => {
            arguments.learn(files, &[], &options.shared.reading(), |table| workflow::reduce(table.into(), options))
        }
        Command::Density { files, options } => {
            arguments.learn(files, &[], &options.shared.reading(), |table| workflow::density(table.into(), options))
        }
        Command::Sample { saved, output, options } => arguments.sample(&saved.model, output, options),
        Command::Denoise { input, output, report, options } => arguments.denoise(&input.table, output, report, options),
        Command::Impute { input, output, report, options } => arguments.impute(&input.table, output, report, options),
        Command::Policy { files, options } => {
            options.check()?;
            arguments.learn(files, &[], &options.shared.reading(), |table| workflow::policy(table.into(), options))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "foldwise", &mut script);
            Ok(String::from_utf8_lossy(&script).into_owned())
        }
    }
}

fn read(path: &Path, options: &ReadOptions) -> Result<Table> {
    pool::stage("reading the table");
    Table::read(path, options)
}

#[derive(Serialize)]
struct Written<'a> {
    rows: usize,
    columns: Vec<&'a str>,
    notes: &'a [String],
    #[serde(flatten)]
    check: Option<InputCheck>,
}

impl Report {
    /// Fails if the page or one of the command's other outputs would replace an input, or another output.
    fn check<'a>(&'a self, other_outputs: impl IntoIterator<Item = &'a Path>, inputs: &[&Path]) -> Result<()> {
        refuse_overwriting(&Vec::from_iter(other_outputs.into_iter().chain(self.page.as_deref())), inputs)
    }

    fn write(&self, summary: &Summary) -> Result<()> {
        self.page.iter().try_for_each(|path| save_html(summary, path))
    }
}

impl Arguments {
    fn present<T: Serialize>(&self, result: &T, screen: impl FnOnce(&T) -> String) -> String {
        match (self.json, self.quiet) {
            (true, _) => serde_json::to_string(result).expect("a summary has only maps with text keys") + "\n",
            (_, true) => String::new(),
            _ => screen(result),
        }
    }

    fn present_summary(&self, summary: &Summary) -> String {
        self.present(&render_json(summary), |_| screen::summary(summary))
    }

    /// Reads the table, learns from it, and saves and presents the model.
    fn learn(
        &self,
        files: &Learning,
        other_inputs: &[std::path::PathBuf],
        options: &ReadOptions,
        learn: impl FnOnce(&Table) -> Result<Model>,
    ) -> Result<String> {
        let inputs: Vec<&Path> = other_inputs.iter().chain([&files.input.table]).map(AsRef::as_ref).collect();
        let predictions_path = files.predictions.as_deref().filter(|path| !is_standard_output(path));
        files.report.check(files.output.as_deref().into_iter().chain(predictions_path), &inputs)?;
        files.output.as_deref().map(Model::check_path).transpose()?;
        TableWriter::check_path(predictions_path)?;
        let table = read(&files.input.table, options)?;
        table.check_kept_columns(&files.keep)?;
        let model = learn(&table)?;
        files.output.iter().try_for_each(|path| model.save(path))?;
        files.report.write(model.summary()?)?;
        if files.predictions.is_some() {
            let options =
                PredictOptions { keep: files.keep.clone(), read: options.clone(), ..PredictOptions::default() };
            // A file is read again, since `predict` keeps the empty rows that learning skips. A pipe cannot be.
            let path = &files.input.table;
            let table = if !is_standard_output(path) && (path.is_file() || path.is_dir()) {
                drop(table);
                read(path, &options.reading(&model))?
            } else {
                table
            };
            model.stream_predictions(&table, &options)?.save(predictions_path)?;
        }
        Ok(self.present_beside(model.summary()?))
    }

    fn sample(&self, saved: &Path, output: &TableOutput, options: &SampleOptions) -> Result<String> {
        refuse_overwriting(output.path().as_slice(), &[saved])?;
        let model = Model::load(saved)?;
        let sampler = Sampler::new(&model)?;
        let columns = sampler.list_columns();
        let mut writer = TableWriter::create(output.path(), &columns)?;
        sampler.sample_in_parts(options, |chunks| writer.write(&chunks))?;
        writer.finish()?;
        let names = columns.iter().map(|column| column.name.as_str()).collect();
        Ok(self.present(&Written { rows: options.rows, columns: names, notes: &[], check: None }, |_| String::new()))
    }

    fn denoise(&self, input: &Path, output: &TableOutput, report: &Report, options: &DenoiseOptions) -> Result<String> {
        report.check(output.path(), &[input])?;
        let table = read(input, &options.reading())?;
        let denoiser = workflow::denoise((&table).into(), options)?;
        denoiser.stream_cleaned(&table)?.save(output.path())?;
        report.write(denoiser.summary())?;
        Ok(self.present_beside(denoiser.summary()))
    }

    fn impute(&self, input: &Path, output: &TableOutput, report: &Report, options: &ImputeOptions) -> Result<String> {
        report.check(output.path(), &[input])?;
        let table = read(input, &options.reading())?;
        let imputation = workflow::impute((&table).into(), options)?;
        imputation.stream_filled(&table)?.save(output.path())?;
        report.write(imputation.summary())?;
        Ok(self.present_beside(imputation.summary()))
    }

    /// Presents the summary of a command that may also have written a table.
    fn present_beside(&self, summary: &Summary) -> String {
        let text = self.present_summary(summary);
        if !self.command.prints_table() {
            return text;
        }
        // Standard output holds the table.
        anstream::eprint!("{text}");
        String::new()
    }

    fn predict(&self, saved: &Path, input: &Path, output: &TableOutput, options: &PredictOptions) -> Result<String> {
        refuse_overwriting(output.path().as_slice(), &[saved, input])?;
        let model = Model::load(saved)?;
        let table = read(input, &options.reading(&model))?;
        let predictions = model.stream_predictions(&table, options)?;
        predictions.save(output.path())?;
        let check = model.check_input(&table)?;
        let notes = [table.notes(), &check.to_notes()].concat();
        if !self.quiet && !self.json {
            anstream::eprint!("{}", screen::notes(&notes));
        }
        let written =
            Written { rows: table.rows(), columns: predictions.column_names(), notes: &notes, check: Some(check) };
        Ok(self.present(&written, |_| String::new()))
    }
}
