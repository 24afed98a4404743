//! Random tables, saved in random dialects and read with piece borders anywhere.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use foldwise::table::ReadOptions;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{cells, chunks, try_read};

#[derive(Clone, Debug)]
pub struct Dialect {
    delimiter: &'static str,
    line_end: &'static str,
    encoding: &'static str,
    pub title: &'static str,
    pub footer: &'static str,
    quotes_all: bool,
    pub has_decimal_comma: bool,
    has_last_line_end: bool,
    is_gzipped: bool,
}

prop_compose! {
    pub fn dialect()(
        delimiter in select(&[",", ";", "\t", "|"][..]),
        line_end in select(&["\n", "\r\n", "\r"][..]),
        encoding in select(&["utf-8", "utf-8 with a mark", "utf-16le", "utf-16be"][..]),
        title in select(&["", "Report", "# a note"][..]),
        footer in select(&["", "Source: us"][..]),
        [quotes_all, has_decimal_comma, has_last_line_end, is_gzipped] in any::<[bool; 4]>(),
    ) -> Dialect {
        Dialect { delimiter, line_end, encoding, title, footer, quotes_all, has_decimal_comma, has_last_line_end, is_gzipped }
    }
}

impl Dialect {
    pub fn line(&self, cells: &[String]) -> String {
        let spell = |cell: &String| {
            let needs_quotes = self.quotes_all || cell.contains(self.delimiter) || cell.contains(['"', '\n']);
            if needs_quotes { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell.clone() }
        };
        cells.iter().map(spell).collect::<Vec<_>>().join(self.delimiter)
    }

    fn number(&self, value: Option<f64>) -> String {
        value.map_or(String::new(), |value| {
            value.to_string().replace('.', if self.has_decimal_comma { "," } else { "." })
        })
    }

    pub fn encode(&self, lines: &[String]) -> Vec<u8> {
        let text = lines.join(self.line_end) + if self.has_last_line_end { self.line_end } else { "" };
        let marked = format!("\u{feff}{text}");
        let bytes = match self.encoding {
            "utf-8" => text.into_bytes(),
            "utf-16le" => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "utf-16be" => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => marked.into_bytes(),
        };
        if !self.is_gzipped {
            return bytes;
        }
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(&bytes).unwrap();
        packed.finish().unwrap()
    }
}

fn row() -> impl Strategy<Value = (String, Option<f64>, i32)> {
    let decimal = prop_oneof![(-99_999..99_999).prop_map(|cents| f64::from(cents) / 100.0), -1e9..1e9];
    ("[w-z][a-cé梁 ,;|\t\"\n#]{0,40}[w-z]", prop::option::weighted(0.9, decimal), any::<i32>())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(2), failure_persistence: None, max_shrink_iters: 200, ..ProptestConfig::default() })]

    /// The budget sets the length of the pieces that threads read, down to 64 bytes, and makes the table spill.
    #[test]
    fn a_table_reads_back_from_any_dialect(
        dialect in dialect(),
        rows in prop::collection::vec(row(), 1..60),
        repeats in select(&[1, 100][..]),
        memory in 8_000..200_000u64,
    ) {
        let first = [("wax".to_owned(), Some(0.5), 1)];
        let rows: Vec<_> = first.iter().chain(rows.iter().cycle().take(repeats * rows.len())).collect();
        let mut lines = Vec::from_iter([dialect.title.to_owned()].into_iter().filter(|title| !title.is_empty()));
        lines.push(dialect.line(&["text", "decimal", "whole"].map(String::from)));
        let top = lines.len();
        lines.extend(rows.iter().map(|(text, decimal, whole)| dialect.line(&[text.clone(), dialect.number(*decimal), whole.to_string()])));
        let last_line = 1 + lines[..top + rows.len() - 1].iter().map(|line| line.split('\n').count()).sum::<usize>();
        lines.extend([dialect.footer.to_owned()].into_iter().filter(|footer| !footer.is_empty()));
        let bytes = dialect.encode(&lines);

        let table = try_read(&bytes, &ReadOptions { memory: Some(memory), ..ReadOptions::default() }).unwrap();
        prop_assert_eq!(cells(&table, 0), Vec::from_iter(rows.iter().map(|row| format!("'{}'", row.0))));
        prop_assert_eq!(cells(&table, 1), Vec::from_iter(rows.iter().map(|row| row.1.map_or("_".into(), |value| value.to_string()))));
        prop_assert_eq!(cells(&table, 2), Vec::from_iter(rows.iter().map(|row| row.2.to_string())));
        prop_assert_eq!(table.place(rows.len() - 1), format!("line {last_line}"));
    }
}

#[test]
fn chunks_are_the_same_held_or_spilled() {
    let row = |row: i32| {
        let gap = if row % 7 == 0 { String::new() } else { (f64::from(row) / 100.0).to_string() };
        format!(
            "{gap},{},level {},{},2024-01-{:02}\n",
            f64::from(row).sqrt(),
            row / 1000,
            i64::from(row) << 20,
            row % 28 + 1
        )
    };
    let text: String = ["a,b,c,d,e\n".to_owned()].into_iter().chain((0..400_000).map(row)).collect();
    let within = |memory| try_read(&text, &ReadOptions { memory: Some(memory), ..ReadOptions::default() }).unwrap();
    let (held, spilled) = (within(1 << 30), within(20 << 20));
    assert_eq!((held.is_spilled(), spilled.is_spilled()), (false, true));
    assert_eq!((held.rows(), held.chunk_rows(), held.chunks()), (400_000, 26_112, 16));
    assert_eq!(cells(&held, 1)[399_999], 399_999f64.sqrt().to_string());
    // NaN differs from itself, but prints alike.
    assert!(format!("{:?}", chunks(&held)) == format!("{:?}", chunks(&spilled)));
}
