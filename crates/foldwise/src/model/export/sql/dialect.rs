//! What differs between the engines' SQL.

use crate::model::export::SqlDialect::{self, Duckdb, Postgres, Spark, Sqlite};
use crate::model::export::expression::{BinaryFunction, InputForm};
use crate::table::Value;
use crate::{Error, Result};

/// The end of a timestamp's text that has an offset. It has no backslash, which some engines would have to escape.
const OFFSET_PATTERN: &str = ":[0-9.]+ ?(Z|UTC|[+-][0-9:]+)$";

#[derive(Clone, Copy)]
pub struct Syntax(pub SqlDialect);

impl Syntax {
    pub fn get_engine_name(self) -> &'static str {
        match self.0 {
            Duckdb => "DuckDB",
            Sqlite => "SQLite",
            Postgres => "PostgreSQL",
            Spark => "Spark",
        }
    }

    /// The most columns of one `SELECT`.
    pub fn get_max_column_count(self) -> usize {
        match self.0 {
            Postgres => 1600,
            Sqlite => 2000,
            Duckdb | Spark => usize::MAX,
        }
    }

    /// The clause that stops the planner from copying a subquery's expressions into each of their uses.
    pub fn get_inlining_barrier(self) -> &'static str {
        match self.0 {
            Postgres => " OFFSET 0",
            Sqlite => " LIMIT -1 OFFSET 0",
            Duckdb | Spark => "",
        }
    }

    /// Whether a `LEFT JOIN` to a small table may change the order of the rows.
    pub fn reorders_joined_rows(self) -> bool {
        matches!(self.0, Duckdb | Postgres)
    }

    fn get_double_type(self) -> &'static str {
        match self.0 {
            Duckdb | Spark => "DOUBLE",
            Sqlite => "REAL",
            Postgres => "float8",
        }
    }

    pub fn quote_identifier(self, name: &str) -> Result<String> {
        // Spark substitutes variables before it parses, and an identifier has no escape for them.
        if name.is_empty() || name.contains('\0') || (self.0 == Spark && name.contains("${")) {
            return Err(Error::Options(format!("{name:?} cannot be a name in {}", self.get_engine_name())));
        }
        let quote = if self.0 == Spark { "`" } else { "\"" };
        Ok(format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2))))
    }

    /// A literal whose meaning depends on no setting. Control characters are written as codes.
    pub fn quote_text(self, text: &str) -> String {
        let mut literal = String::from(if self.0 == Postgres && text.contains('\\') { "E'" } else { "'" });
        let opening = literal.clone();
        for character in text.chars() {
            let code = u32::from(character);
            match (character, self.0) {
                ('\'' | '\\' | '$', Spark) => literal += &format!("\\u{code:04X}"),
                ('\'', _) | ('\\', Postgres) => literal.extend([character; 2]),
                (_, Sqlite) if character.is_ascii_control() => literal += &format!("' || char({code}) || '"),
                _ if character.is_ascii_control() => literal += &format!("' || chr({code}) || {opening}"),
                _ => literal.push(character),
            }
        }
        if text.contains(|character: char| character.is_ascii_control()) {
            format!("({literal}')")
        } else {
            literal + "'"
        }
    }

    /// A double with every bit, or NULL for NaN. Without an exponent, most engines would read a decimal.
    pub fn format_number(self, value: f64) -> String {
        match self.0 {
            _ if value.is_nan() => format!("CAST(NULL AS {})", self.get_double_type()),
            Postgres => format!("{value:e}::float8"),
            Duckdb | Sqlite | Spark => format!("{value:e}"),
        }
    }

    pub fn format_value(self, value: &Value<'_>) -> String {
        match value {
            Value::Missing => "NULL".into(),
            Value::Number(value) => self.format_number(*value),
            Value::Integer(value) => value.to_string(),
            Value::Boolean(value) => value.to_string().to_uppercase(),
            Value::Text(text) => self.quote_text(text),
        }
    }

    /// A `literal` operand beside `column`, for expressions that have very many distinct ones. SQLite hoists constant
    /// operands in time quadratic in their number, so there it is made to depend on the column.
    pub fn format_operand(self, literal: String, column: &str) -> String {
        if self.0 == Sqlite { format!("ifnull({literal}, {column})") } else { literal }
    }

    pub fn format_floor(self, argument: &str) -> String {
        // Spark's `floor` gives an integer, on which arithmetic can overflow.
        if self.0 == Spark { format!("double(floor({argument}))") } else { format!("floor({argument})") }
    }

    pub fn format_binary(self, function: BinaryFunction, left: &str, right: &str) -> String {
        match function {
            BinaryFunction::Add => format!("({left} + {right})"),
            BinaryFunction::Subtract => format!("({left} - {right})"),
            BinaryFunction::Multiply => format!("({left} * {right})"),
            BinaryFunction::Divide => format!("({left} / {right})"),
            BinaryFunction::Max => format!("{}({left}, {right})", self.get_max_function()),
            BinaryFunction::Min => format!("{}({left}, {right})", if self.0 == Sqlite { "min" } else { "least" }),
        }
    }

    pub fn get_max_function(self) -> &'static str {
        if self.0 == Sqlite { "max" } else { "greatest" }
    }

    fn cast_to_text(self, cell: &str) -> String {
        format!("CAST({cell} AS {})", if self.0 == Spark { "STRING" } else { "TEXT" })
    }

    fn cast_to_double(self, value: &str) -> String {
        format!("CAST({value} AS {})", self.get_double_type())
    }

    fn read_trimmed_text(self, cell: &str) -> String {
        let function = if matches!(self.0, Postgres | Spark) { "btrim" } else { "trim" };
        let text = format!("replace({}, '\u{a0}', ' ')", self.cast_to_text(cell));
        format!("coalesce({function}({text}, {}), '')", self.quote_text(" \t\r\n"))
    }

    /// Reads `form` from the column `cell`.
    pub fn read_input(self, cell: &str, form: InputForm) -> String {
        match form {
            // SQLite casts any text to a number, and `''` or `NA` to 0.
            InputForm::Number if self.0 == Sqlite => {
                format!("CASE WHEN {cell} = {0} THEN {0} END", self.cast_to_double(cell))
            }
            InputForm::Number => self.cast_to_double(cell),
            InputForm::Level { is_lowercased, max_length } => {
                let text = self.read_trimmed_text(cell);
                let text = max_length.map_or_else(|| text.clone(), |length| format!("substr({text}, 1, {length})"));
                if is_lowercased { format!("lower({text})") } else { text }
            }
            InputForm::Length => self.cast_to_double(&format!("length({})", self.read_trimmed_text(cell))),
            InputForm::LocalTime => self.read_local_time(cell),
            InputForm::Instant => self.read_instant(cell),
            InputForm::TimeOfDay => {
                self.read_local_time(&format!("('1970-01-01 ' || nullif({}, ''))", self.cast_to_text(cell)))
            }
        }
    }

    fn read_local_time(self, cell: &str) -> String {
        let text = format!("nullif({}, '')", self.cast_to_text(cell));
        self.cast_to_double(&match self.0 {
            // A cast would apply the offset.
            Duckdb => format!(
                "epoch_us(CAST(regexp_replace({text}, '(:[0-9.]+) ?(Z|UTC|[+-][0-9:]+)$', '\\1') AS TIMESTAMP))"
            ),
            Sqlite => format_sqlite_microseconds(
                &format!("substr({cell}, 1, CASE WHEN substr({cell}, 17, 1) = ':' THEN 19 ELSE 16 END)"),
                cell,
            ),
            Postgres => format!("extract(epoch FROM CAST({text} AS timestamp)) * 1000000"),
            Spark => format!(
                "timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01 00:00:00', CAST({text} AS TIMESTAMP_NTZ))"
            ),
        })
    }

    fn read_instant(self, cell: &str) -> String {
        let text = self.cast_to_text(cell);
        let (has_offset, microseconds) = match self.0 {
            Duckdb => (
                format!("regexp_matches({text}, '{OFFSET_PATTERN}')"),
                format!("epoch_us(CAST({text} AS TIMESTAMPTZ))"),
            ),
            Sqlite => (format!("substr({cell}, 17) GLOB '*[Z+-]*'"), format_sqlite_microseconds(cell, cell)),
            Postgres => (
                format!("{text} ~ '{OFFSET_PATTERN}'"),
                format!("extract(epoch FROM CAST({text} AS timestamptz)) * 1000000"),
            ),
            Spark => (
                format!("typeof({cell}) = 'timestamp' OR {text} RLIKE '{OFFSET_PATTERN}'"),
                format!("unix_micros(CAST({cell} AS TIMESTAMP))"),
            ),
        };
        format!("CASE WHEN {has_offset} THEN {} END", self.cast_to_double(&microseconds))
    }
}

/// SQLite keeps only milliseconds, so the fraction is read from the text of `cell`.
fn format_sqlite_microseconds(timestamp: &str, cell: &str) -> String {
    let fraction = format!("CASE WHEN substr({cell}, 20, 1) = '.' THEN CAST(substr({cell}, 20, 7) AS REAL) ELSE 0 END");
    let seconds = format!(
        "CASE WHEN substr({cell}, 20, 1) = '.' THEN substr({timestamp}, 1, 19) || ltrim(substr({timestamp}, 21), '0123456789') ELSE {timestamp} END"
    );
    format!("strftime('%s', {seconds}) * 1e6 + round(1e6 * {fraction})")
}
