//! From a table and options to a checked log, split into rows to learn from and rows to judge on.

use foldwise_core::pool;

use super::PolicyOptions;
use crate::Result;
use crate::data::{InvalidCell, Profile, Reader, Role, RowMetadataBuilder, Sample, Source, SplitSizes, Variable};
use crate::privacy::{is_disclosable, round_range_outward};
use crate::table::Kind;
use crate::wording::count;
use crate::workflow::options::find_named;

const MOST_ACTIONS: usize = 100;
const FEWEST_ROWS: usize = 40;
/// An action with fewer training rows than this is never chosen.
pub const FEWEST_TRIES: usize = 10;
const FOLDS: u16 = 5;
/// The most cells that are read into the samples.
const MOST_CELLS: usize = 1 << 23;
/// The most actions times squared features, which bounds the memory of the propensity model's Hessian.
const MOST_PRODUCTS: usize = 1 << 23;

/// The samples carry the context's variables, then the reward, then any propensity. Their targets are the actions.
pub struct Log {
    pub profile: Profile,
    pub action: Variable,
    pub action_count: usize,
    /// For each action, whether it has enough rows for a summary to name it.
    pub is_disclosed: Vec<bool>,
    /// The actions that were tried often enough to choose among.
    pub candidates: Vec<usize>,
    pub variables: Vec<Variable>,
    /// A range that covers every reward.
    pub range: (f64, f64),
    pub train: Sample,
    pub test: Sample,
}

pub fn actions(sample: &Sample) -> Vec<usize> {
    sample.metadata.targets.iter().map(|&action| action as usize).collect()
}

impl Log {
    pub fn read(source: Source<'_>, options: &PolicyOptions) -> Result<Self> {
        pool::stage("looking at the columns");
        let (action_column, reward) = (source.find(&options.action)?, source.find(&options.reward)?);
        let propensity = find_named(source, options.propensity.as_ref())?;
        let reserved: Vec<usize> =
            [Some(action_column), Some(reward), propensity, source.weight_column()].into_iter().flatten().collect();
        if (1..reserved.len()).any(|place| reserved[..place].contains(&reserved[place])) {
            return Err(source.error("the action, the reward, the propensity and the weight must be different columns"));
        }
        if source.row_count() < FEWEST_ROWS {
            let rows = count(source.row_count(), "row");
            return Err(
                source.error(format!("too few rows: the log has {rows}, and at least {FEWEST_ROWS} are needed"))
            );
        }
        let mut profile = Profile::compute(source, &options.shared.read)?;
        let action = settle_action(source, &mut profile, action_column)?;
        require_numbers(source, &mut profile, reward, "reward")?;
        if let Some(column) = propensity {
            require_numbers(source, &mut profile, column, "propensity")?;
            let explain = |value: f64| {
                format!("{value} is no propensity: the action was taken, so its probability is above 0 and at most 1")
            };
            source.check_cells(column, InvalidCell::Below(1e-12), explain)?;
            source.check_cells(column, InvalidCell::Above(1.0), explain)?;
        }
        // A log with no context still shows which action is best overall.
        let is_context = |column: usize| !reserved.contains(&column) && profile.columns[column].role.is_predictive();
        let features = if (0..profile.columns.len()).any(is_context) {
            profile.select_features(source, &reserved)?
        } else {
            Vec::new()
        };
        let variables = Variable::from_columns(&profile, &features);

        let strata: Vec<usize> = profile.columns[action_column].levels.iter().map(|(_, rows)| *rows).collect();
        let width: usize = variables.iter().map(|variable| variable.level_count().unwrap_or(1)).sum();
        let most = (MOST_PRODUCTS / strata.len()).isqrt();
        if width > most {
            let actions = count(strata.len(), "action");
            let cause = format!("the columns expand to {width} features, and the limit for {actions} is {most}");
            return Err(source.error(format!("{cause}. Leave some out with `--drop`.")));
        }
        let keyed = [profile.sort_by_contents(&features), vec![action_column, reward]].concat();
        let mut metadata_builder =
            RowMetadataBuilder::new(source, keyed, options.shared.seed).with_target(&action, source)?;
        let (_, splitter) = metadata_builder.assign_folds(
            source,
            &strata,
            SplitSizes { test_fraction: options.test_fraction, fold_count: FOLDS },
        )?;
        let outcomes =
            [Some(reward), propensity].into_iter().flatten().map(|column| Variable::number(&source.columns()[column]));
        let reader = Reader::new(&variables.iter().cloned().chain(outcomes).collect::<Vec<_>>(), source)?;
        let sample =
            Sample::draw(source, &reader, &metadata_builder, MOST_CELLS / (reader.variable_count() + strata.len()))?;
        let part = |test: bool| {
            sample.select_rows(usize::MAX, |row| (sample.metadata.folds[row] == splitter.test_fold()) == test)
        };
        let (train, test) = (part(false), part(true));

        let mut tries = vec![0; strata.len()];
        actions(&train).into_iter().for_each(|action| tries[action] += 1);
        let candidates: Vec<usize> = (0..tries.len()).filter(|&action| tries[action] >= FEWEST_TRIES).collect();
        if candidates.is_empty() || test.row_count() < 2 || splitter.fold_count() < 2 {
            let cause = format!(
                "too few rows: some action needs {FEWEST_TRIES} distinct rows to learn from, and more to test on"
            );
            return Err(source.error(cause));
        }
        // An interval for an action without support ends at this range.
        let range = round_range_outward((profile.columns[reward].numbers.min, profile.columns[reward].numbers.max));
        let is_disclosed = strata.iter().map(|&row_count| is_disclosable(row_count)).collect();
        Ok(Self {
            profile,
            action,
            action_count: strata.len(),
            is_disclosed,
            candidates,
            variables,
            range,
            train,
            test,
        })
    }

    pub fn rewards<'a>(&self, sample: &'a Sample) -> &'a [f64] {
        &sample.frame.values[self.variables.len()]
    }

    pub fn propensities<'a>(&self, sample: &'a Sample) -> Option<&'a [f64]> {
        sample.frame.values.get(self.variables.len() + 1).map(|values| &values[..])
    }
}

fn settle_action(source: Source<'_>, profile: &mut Profile, index: usize) -> Result<Variable> {
    source
        .check_cells(index, InvalidCell::Missing, |_| "the action is missing. Fill it in, or remove the row.".into())?;
    let column = &mut profile.columns[index];
    let name = &column.column.name;
    Err(source.error(match column.levels.len() {
        _ if column.column.kind == Kind::Dates => {
            format!("the action {name:?} holds dates. Add `--categorical {name}` if each is an action.")
        }
        1 => format!(
            "the log always takes the action {:?}, so it cannot show what another would earn",
            column.levels[0].0
        ),
        actions @ 2..=MOST_ACTIONS if column.has_all_levels => {
            column.role = Role::Categorical;
            return Ok(Variable::levels(column, actions, false));
        }
        _ => format!(
            "{name:?} holds more than {MOST_ACTIONS} different actions, which is the limit. Group them into fewer."
        ),
    }))
}

fn require_numbers(source: Source<'_>, profile: &mut Profile, index: usize, what: &str) -> Result<()> {
    let column = &mut profile.columns[index];
    if column.column.kind != Kind::Numbers {
        let name = &column.column.name;
        let example = column.levels.iter().map(|(text, _)| text).find(|text| !text.parse().is_ok_and(f64::is_finite));
        let example = example.map_or_else(String::new, |text| format!(", such as {text:?}"));
        return Err(
            source.error(format!("the {what} must be a finite number, and {name:?} holds something else{example}"))
        );
    }
    column.role = Role::Numeric;
    source.check_cells(index, InvalidCell::Missing, |_| {
        format!("the {what} is missing or not finite. Correct the cell, or remove the row.")
    })
}
