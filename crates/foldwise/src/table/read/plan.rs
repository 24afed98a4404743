//! Decides how each column is parsed, from the options, a model's stored formats and the evidence.

use super::column::{NumberParser, Parser};
use super::conventions::{self, Conflict, DecimalPoint};
use super::evidence::{Evidence, Example};
use super::inference::{self, Interpretation};
use crate::table::cell::zone::Zone;
use crate::table::names::{NameIndex, make_unique};
use crate::table::{Column, ColumnFormat, DateOrder, DecimalMark, Kind, LevelMatching, Notation, ReadOptions};
use crate::table::{Purpose, TimeZone, ValueType};

/// What a source declares about a column before any cell is read.
#[derive(Clone, Debug, Default)]
pub struct Header {
    /// Normalised, but possibly empty or repeated.
    pub name: String,
    /// The kind of a typed column.
    pub kind: Option<Kind>,
    pub point: DecimalPoint,
    pub notation: Option<Notation>,
    pub time_zone: Option<String>,
    pub value_type: Option<ValueType>,
    /// Whether the type is an integer, or a decimal of scale 0.
    pub is_integer: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Request<'a> {
    Infer,
    /// By `--numeric` or `--categorical`.
    Forced(Kind),
    /// By a model. `is_forced` if an option names the same kind.
    Expected {
        column: &'a Column,
        is_forced: bool,
    },
    Exact,
    /// Not parsed, unless a model expects it.
    Unused,
    Drop,
}

/// A cell that makes a column unreadable.
pub struct CellError {
    pub column: usize,
    pub row: usize,
    pub message: String,
}

/// How to parse every column.
pub struct Decision {
    pub parsers: Vec<Parser>,
    pub formats: Vec<ColumnFormat>,
    /// The first error. It is valid only if the evidence was collected with `parsers`.
    pub error: Option<CellError>,
}

pub struct Plan<'a> {
    pub names: Vec<String>,
    pub headers: Vec<Header>,
    requests: Vec<Request<'a>>,
    weight_column: Option<usize>,
    options: &'a ReadOptions,
}

/// What the table's columns establish together.
struct TableConventions {
    mark: Option<DecimalMark>,
    order: Option<DateOrder>,
    sentinels: Vec<f64>,
}

impl<'a> Plan<'a> {
    pub fn new(headers: Vec<Header>, options: &'a ReadOptions) -> Result<Self, String> {
        let source_names = make_unique(&headers.iter().map(|header| header.name.clone()).collect::<Vec<_>>());
        let index = NameIndex::new(source_names.iter().map(String::as_str));
        let mut names = source_names.clone();
        let default_request = match options.purpose {
            Purpose::Predict => Request::Unused,
            _ if options.expected.is_empty() => Request::Infer,
            _ => Request::Exact,
        };
        let mut requests = vec![default_request; names.len()];
        let lists = [
            ("numeric", &options.numeric, Request::Forced(Kind::Numbers)),
            ("categorical", &options.categorical, Request::Forced(Kind::Levels)),
            ("text", &options.text, Request::Forced(Kind::Levels)),
            ("drop", &options.drop, Request::Drop),
        ];
        for (option, list, request) in lists {
            for name in list {
                // A name may itself contain commas, so it is a list only if no column has it.
                let parts: Vec<_> =
                    if index.get(name).is_some() { vec![name.as_str()] } else { name.split(',').collect() };
                for part in parts {
                    let column = index.find(part).map_err(|message| format!("--{option}: {message}"))?;
                    if request == Request::Forced(Kind::Levels) && requests[column] == Request::Forced(Kind::Numbers) {
                        return Err(format!("column {part:?} cannot be both --numeric and --{option}"));
                    }
                    requests[column] = request;
                }
            }
        }
        let (exact_matches, others): (Vec<_>, _) =
            options.expected.iter().partition(|column| index.exact(&column.name).is_some());
        for expected in exact_matches.into_iter().chain(others) {
            let Some(column) = index.get(&expected.name) else { continue };
            if !matches!(requests[column], Request::Drop | Request::Expected { .. }) {
                Zone::resolve(&expected.format.time_zone)?;
                let is_forced = requests[column] == Request::Forced(expected.kind);
                requests[column] = Request::Expected { column: expected, is_forced };
                names[column].clone_from(&expected.name);
            }
        }
        let weight_column = options.weight_column.as_ref().and_then(|name| index.get(name));
        Ok(Self { names, headers, requests, weight_column, options })
    }

    /// Whether no option or model names the column's kind.
    pub fn is_inferred(&self, column: usize) -> bool {
        self.requests[column] == Request::Infer
    }

    /// Whether `--numeric` or `--categorical` names the column.
    pub fn is_forced(&self, column: usize) -> bool {
        matches!(self.requests[column], Request::Forced(_) | Request::Expected { is_forced: true, .. })
    }

    pub fn decide(&self, evidence: &[Evidence]) -> Decision {
        let interpretations: Vec<_> =
            evidence.iter().enumerate().map(|(column, evidence)| self.interpret(column, evidence)).collect();
        let table = self.find_table_conventions(&interpretations, evidence);
        let mut decision = Decision { parsers: Vec::new(), formats: Vec::new(), error: None };
        for (column, (interpretation, evidence)) in interpretations.into_iter().zip(evidence).enumerate() {
            let mut format = self.get_stored_format(column).cloned().unwrap_or_default();
            let mut conflict = None;
            let parser = match (interpretation, self.requests[column]) {
                (Some(interpretation), _) => {
                    let parser;
                    (parser, conflict) = self.build_parser(column, interpretation, evidence, &table);
                    if self.get_stored_format(column).is_none() {
                        format = self.describe_format(column, interpretation, &parser, evidence);
                    }
                    parser
                }
                (None, Request::Drop | Request::Unused) => Parser::Dropped,
                (None, Request::Exact) => Parser::Exact,
                (None, _) => Parser::Blank,
            };
            let error = self.check_unit(column, evidence).or_else(|| self.check_kind(column, evidence)).or(conflict);
            if let (None, Some(Conflict { row, message })) = (&decision.error, error) {
                decision.error = Some(CellError { column, row, message });
            }
            decision.parsers.push(parser);
            decision.formats.push(format);
        }
        decision
    }

    fn may_have_sentinels(&self, column: usize) -> bool {
        self.is_inferred(column) && self.weight_column != Some(column)
    }

    fn get_stored_format(&self, column: usize) -> Option<&'a ColumnFormat> {
        match self.requests[column] {
            Request::Expected { column, .. } => Some(&column.format),
            _ => None,
        }
    }

    /// The column's kind and notation, or `None` if it is not parsed.
    fn interpret(&self, column: usize, evidence: &Evidence) -> Option<Interpretation> {
        let header = &self.headers[column];
        match self.requests[column] {
            Request::Expected { column, .. } => {
                Some(Interpretation { kind: column.kind, notation: column.format.notation })
            }
            Request::Forced(kind) => Some(inference::infer_forced(kind, header, evidence)),
            Request::Drop | Request::Unused | Request::Exact => None,
            Request::Infer if header.kind.is_none() && header.name.is_empty() && evidence.is_blank() => None,
            Request::Infer => Some(inference::infer(header, evidence)),
        }
    }

    fn find_table_conventions(&self, kinds: &[Option<Interpretation>], evidence: &[Evidence]) -> TableConventions {
        let columns_of = |kind| (0..kinds.len()).filter(move |&column| kinds[column].is_some_and(|of| of.kind == kind));
        let text_numbers =
            columns_of(Kind::Numbers).filter(|&column| self.headers[column].point != DecimalPoint::Certain);
        let mut sentinels: Vec<f64> = columns_of(Kind::Numbers)
            .filter(|&column| self.may_have_sentinels(column))
            .flat_map(|column| inference::infer_sentinels(&self.headers[column], &evidence[column], &[]))
            .collect();
        sentinels.sort_by(f64::total_cmp);
        sentinels.dedup();
        TableConventions {
            mark: conventions::find_unanimous(text_numbers.map(|column| &evidence[column].marks)).or_else(|| {
                conventions::find_unanimous(columns_of(Kind::Numbers).map(|column| &evidence[column].marks))
            }),
            order: conventions::find_unanimous(columns_of(Kind::Dates).map(|column| &evidence[column].orders)),
            sentinels,
        }
    }

    /// On a conflict the parser has the first convention, so that the remaining evidence can still be collected.
    fn build_parser(
        &self,
        column: usize,
        Interpretation { kind, notation }: Interpretation,
        evidence: &Evidence,
        table: &TableConventions,
    ) -> (Parser, Option<Conflict>) {
        let header = &self.headers[column];
        let stored = self.get_stored_format(column);
        match kind {
            Kind::Numbers if notation.is_some() => {
                let accepts_numbers =
                    notation == Some(Notation::Duration) && (stored.is_some() || header.kind.is_some());
                (Parser::Clock { accepts_numbers }, None)
            }
            Kind::Numbers => {
                let trained_mark = stored.and_then(|format| format.decimal_mark);
                let mark =
                    conventions::choose_mark(evidence, header.point, self.options.decimal, table.mark, trained_mark);
                let sentinels = match stored {
                    Some(format) => format.sentinels.clone(),
                    None if self.may_have_sentinels(column) => {
                        inference::infer_sentinels(header, evidence, &table.sentinels)
                    }
                    None => Vec::new(),
                };
                let parser = NumberParser {
                    mark: *mark.as_ref().unwrap_or(&DecimalMark::Point),
                    accepts_units: evidence.has_unit() || stored.is_some_and(|format| format.unit.is_some()),
                    accepts_booleans: stored.is_some_and(|format| format.level_matching != LevelMatching::Text),
                    sentinels,
                };
                (Parser::Numbers(parser), mark.err())
            }
            Kind::Dates => {
                let fallback = table.order.or(stored.and_then(|format| format.date_order));
                let order = conventions::choose_order(evidence, self.options.dates, fallback);
                let time_zone = match (stored, header.time_zone.as_deref()) {
                    (Some(format), _) => format.time_zone.clone(),
                    (None, Some("UTC" | "Etc/UTC" | "GMT" | "Z" | "+00:00")) => TimeZone::Utc,
                    (None, Some(name)) => TimeZone::Named(name.to_owned()),
                    (None, None) if notation.is_some_and(|notation| notation != Notation::Yyyymmdd) => TimeZone::Utc,
                    (None, None) => TimeZone::Local,
                };
                (
                    Parser::Dates { order: *order.as_ref().unwrap_or(&DateOrder::DayFirst), time_zone, notation },
                    order.err(),
                )
            }
            Kind::Levels if stored.is_some() => {
                let na_is_level = self.options.na_is_level.contains(&self.names[column]);
                (Parser::Levels { na_is_level, keeps_zero_fraction: false }, None)
            }
            Kind::Levels => {
                let keeps_zero_fraction = evidence.words.count > 0;
                (Parser::Levels { na_is_level: evidence.is_na_a_level(), keeps_zero_fraction }, None)
            }
        }
    }

    /// What a model must store to read the column in the same way. It omits what every source agrees on, so that a
    /// table gives the same model as CSV and as Arrow.
    fn describe_format(&self, column: usize, of: Interpretation, parser: &Parser, evidence: &Evidence) -> ColumnFormat {
        let header = &self.headers[column];
        let mut format = ColumnFormat {
            notation: of.notation,
            level_matching: LevelMatching::Value,
            value_type: inference::infer_value_type(of, header, evidence),
            ..ColumnFormat::default()
        };
        match parser {
            Parser::Numbers(parser) => {
                let unit = if parser.accepts_units { &evidence.units } else { &evidence.signs };
                format.unit = unit.get_only_text().map(str::to_owned);
                format.sentinels.clone_from(&parser.sentinels);
                let needs_mark = parser.mark == DecimalMark::Comma
                    || evidence.has_ambiguous_comma
                    || (header.point == DecimalPoint::Doubtful && evidence.marks.is_relevant());
                format.decimal_mark = needs_mark.then_some(parser.mark);
            }
            Parser::Dates { order, time_zone, .. } => {
                format.date_order = evidence.orders.is_relevant().then_some(*order);
                format.time_zone = time_zone.clone();
            }
            Parser::Levels { .. } if evidence.letter_case.is_case_sensitive() => {
                format.level_matching = LevelMatching::CaseSensitive;
            }
            _ => {}
        }
        format
    }

    /// Finds a cell whose unit differs from the one in training.
    fn check_unit(&self, column: usize, evidence: &Evidence) -> Option<Conflict> {
        let expected = self.get_stored_format(column)?.unit.as_deref()?;
        let others = [&evidence.units, &evidence.signs].map(|units| units.find_other_than(expected));
        let Example { row, text } = others.into_iter().flatten().min_by_key(|example| example.row)?;
        let message = format!(
            "the unit is {text:?}, but the model was trained on {expected:?}. Convert the column to {expected:?}."
        );
        Some(Conflict { row: *row, message })
    }

    /// Finds a column whose cells are mostly not of the requested kind.
    fn check_kind(&self, column: usize, evidence: &Evidence) -> Option<Conflict> {
        let Example { row, text } = evidence.unparsed.first.get()?;
        let unparsed_count = evidence.unparsed.count.saturating_sub(evidence.infinite_count);
        let parsed_count = evidence.count_present().saturating_sub(unparsed_count);
        let requirement = match self.requests[column] {
            Request::Forced(_) => "--numeric asks for numbers",
            Request::Expected { column, .. } => match (column.kind, column.format.notation) {
                (Kind::Dates, Some(Notation::Yyyymmdd)) => "the model needs dates, such as 20250331,",
                (Kind::Dates, Some(_)) => "the model needs dates, or Unix timestamps in the unit used in training,",
                (Kind::Dates, None) => "the model needs dates, such as 2025-03-31,",
                (_, Some(_)) => "the model needs times, such as 13:45:00,",
                (_, None) => "the model needs numbers",
            },
            _ => return None,
        };
        let message = if unparsed_count > 0 && parsed_count == 0 {
            format!("{requirement} here, but the column holds only cells like {text:?}.")
        } else if unparsed_count <= parsed_count || self.is_forced(column) {
            return None;
        } else if matches!(self.requests[column], Request::Expected { column, .. } if column.kind == Kind::Numbers) {
            let name = &self.names[column];
            format!(
                "{requirement} here, but most cells are like {text:?}. Correct them, or add --numeric {name:?} to read \
                 them as missing."
            )
        } else {
            format!("{requirement} here, but most cells are like {text:?}.")
        };
        Some(Conflict { row: *row, message })
    }
}
