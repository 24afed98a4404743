//! Levels and ISO 8601 timestamps from string tensors of the shape `[rows, 1]`.

use super::graph::GraphBuilder;
use super::protobuf::{Attribute, DataType, Tensor};
use crate::model::export::dates::compute_days;
use crate::model::export::expression::{Expression, Operation};

const DATE_PATTERN: &str = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])";
const TIME_PATTERN: &str = r"[012]?\d:[0-5]\d(:[0-5]\d(\.\d+)?)?";

/// String operations on a column that has one more row at its end, so that it is never empty, and so that each split
/// has at least as many fields as that row's.
struct TextColumn<'a> {
    builder: &'a mut GraphBuilder,
}

impl TextColumn<'_> {
    fn add_text(&mut self, text: &str) -> String {
        self.builder.add_constant(Tensor::from_texts(vec![text.to_owned()]).into_matrix(1))
    }

    /// Appends the row `last_text` to `input`, and trims all rows.
    fn open(&mut self, input: &str, last_text: &str) -> String {
        let last_row = self.add_text(last_text);
        let texts = self.builder.concatenate(&[input, &last_row], 0);
        let trimmed = self.builder.add_node("StringSplit", &[&texts], vec![Attribute::from_integer("maxsplit", 0)]);
        self.builder.reshape(&trimmed, [-1, 1])
    }

    /// Removes the appended row.
    fn close(&mut self, values: &str) -> String {
        let [starts, ends] = [0, -1].map(|index| self.builder.add_constant(Tensor::from_integers([index])));
        self.builder.apply("Slice", &[values, &starts, &ends])
    }

    fn append(&mut self, texts: &str, suffix: &str) -> String {
        let suffix = self.add_text(suffix);
        self.builder.apply("StringConcat", &[texts, &suffix])
    }

    fn test_pattern(&mut self, texts: &str, pattern: &str) -> String {
        self.builder.add_node("RegexFullMatch", &[texts], vec![Attribute::from_text("pattern", pattern)])
    }

    /// The first fields between `delimiter`s, of each text followed by `suffix`, which supplies the absent ones.
    fn split<const COUNT: usize>(&mut self, texts: &str, suffix: &str, delimiter: &str) -> [String; COUNT] {
        let texts = self.append(texts, suffix);
        let texts = self.builder.reshape(&texts, [-1]);
        let fields =
            self.builder.add_node("StringSplit", &[&texts], vec![Attribute::from_text("delimiter", delimiter)]);
        std::array::from_fn(|index| self.builder.gather_columns(&fields, &[index]))
    }

    fn read_number(&mut self, values: &str) -> Expression {
        let numbers = self.builder.cast(values, DataType::Double);
        Expression::new(1, Operation::Written(self.close(&numbers)), Vec::new())
    }

    /// Makes the run fail with `requirement` in its message if `is_valid` is false in any row.
    fn require(&mut self, texts: &str, is_valid: &str, requirement: String) -> String {
        let is_invalid = self.builder.apply("Not", &[is_valid]);
        let indices = self.builder.cast(&is_invalid, DataType::Int64);
        let checked =
            self.builder.add_node("GatherElements", &[texts, &indices], vec![Attribute::from_integer("axis", 1)]);
        self.builder.describe_last_node(requirement);
        checked
    }
}

pub fn read_level(builder: &mut GraphBuilder, input: &str, is_lowercased: bool) -> String {
    let mut column = TextColumn { builder };
    let mut texts = column.open(input, "x");
    if is_lowercased {
        // The default locale is absent from many systems. The lookup has the spellings that differ outside ASCII.
        let attributes = vec![Attribute::from_text("case_change_action", "LOWER"), Attribute::from_text("locale", "C")];
        let vector = column.builder.reshape(&texts, [-1]);
        let lowercase = column.builder.add_node("StringNormalizer", &[&vector], attributes);
        texts = column.builder.reshape(&lowercase, [-1, 1]);
    }
    column.close(&texts)
}

/// A timestamp's microseconds, as in `InputForm`.
pub struct Timestamp {
    pub local_time: Expression,
    pub instant: Expression,
}

/// Reads dates with an optional time and offset, or if `is_time_only` times. The empty text is missing, and any other
/// is an error.
pub fn read_timestamp(builder: &mut GraphBuilder, input: &str, is_time_only: bool) -> Timestamp {
    let mut column = TextColumn { builder };
    let (pattern, example) = match is_time_only {
        true => (format!("({TIME_PATTERN})?"), "13:45:00"),
        false => (format!(r"({DATE_PATTERN}([T ]{TIME_PATTERN}(Z|[+-]\d\d(:\d\d)?)?)?)?"), "2025-03-31 13:45:00"),
    };
    let texts = column.open(input, example);
    let is_valid = column.test_pattern(&texts, &pattern);
    let texts = column.require(&texts, &is_valid, format!("{input:?} must be empty or ISO 8601, such as {example}"));
    let is_present = column.test_pattern(&texts, ".+");
    let has_offset = column.test_pattern(&texts, ".*:.*[Z+-].*");
    let placeholder = column.add_text(example);
    let mut texts = column.builder.apply("Where", &[&is_present, &texts, &placeholder]);
    if is_time_only {
        let date = column.add_text("1970-01-01 ");
        texts = column.builder.apply("StringConcat", &[&date, &texts]);
    }
    // Whichever of `T` and a space separates the time, the other split leaves it empty.
    let [start, time_after_t] = column.split(&texts, "T", "T");
    let [date, time_after_space] = column.split(&start, " ", " ");
    let time = column.builder.apply("StringConcat", &[&time_after_t, &time_after_space]);
    let zero = column.add_text("0");
    let time = column.builder.apply("StringConcat", &[&zero, &time]);
    let [time] = column.split(&time, "Z", "Z");
    let [time, offset_east] = column.split(&time, "+0", "+");
    let [time, offset_west] = column.split(&time, "-0", "-");

    let [year, month, day] = column.split(&date, "-", "-").map(|field| column.read_number(&field));
    let mut read_microseconds = |clock: &str| {
        let [hours, minutes, seconds] = column.split(clock, ":0:0", ":").map(|field| column.read_number(&field));
        ((hours * 3600.0 + minutes * 60.0 + seconds) * 1e6).round()
    };
    let local_time = compute_days(&year, &month, &day) * 86_400e6 + read_microseconds(&time);
    let instant = &local_time - read_microseconds(&offset_east) + read_microseconds(&offset_west);
    Timestamp {
        local_time: column.read_number(&is_present).is_equal(1.0).select(local_time, f64::NAN),
        instant: column.read_number(&has_offset).is_equal(1.0).select(instant, f64::NAN),
    }
}
