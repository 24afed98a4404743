//! Workbooks, built here from their XML.

use std::io::{Cursor, Write};

use foldwise::table::ReadOptions;
use zip::{ZipWriter, write::SimpleFileOptions};

use super::{assert_says, read, refusal, show, try_read};

/// `|` separates cells. Text starts with `'`, a date with `@`, a duration with `~`, a boolean with `?`, an
/// error with `#` and a formula without a value with `=`.
fn sheet(rows: &[&str]) -> String {
    let cell = |row: usize, (cell, column): (&str, char)| {
        let (kind, content) = match cell.split_at_checked(1) {
            None => return String::new(),
            Some(("'", text)) => (r#"t="inlineStr""#, format!("<is><t>{text}</t></is>")),
            Some(("@", days)) => (r#"s="1""#, format!("<v>{days}</v>")),
            Some(("~", days)) => (r#"s="2""#, format!("<v>{days}</v>")),
            Some(("=", formula)) => ("", format!("<f>{formula}</f><v/>")),
            Some(("?", flag)) => (r#"t="b""#, format!("<v>{flag}</v>")),
            Some(("#", _)) => (r#"t="e""#, format!("<v>{cell}</v>")),
            Some(_) => ("", format!("<v>{cell}</v>")),
        };
        format!(r#"<c r="{column}{row}" {kind}>{content}</c>"#)
    };
    let row = |(cells, row): (&&str, usize)| {
        format!(
            r#"<row r="{row}">{}</row>"#,
            cells.split('|').zip('A'..).map(|pair| cell(row, pair)).collect::<String>()
        )
    };
    rows.iter().zip(1..).map(row).collect()
}

fn workbook(sheets: &[(&str, String)]) -> Vec<u8> {
    const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, text: &str| {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    };
    let (mut entries, mut links) = (String::new(), String::new());
    for (name, rows) in sheets {
        let state = if *name == "hidden" { "hidden" } else { "visible" };
        entries += &format!(r#"<sheet name="{name}" state="{state}" r:id="{name}"/>"#);
        links += &format!(r#"<Relationship Id="{name}" Type="{RELATIONS}/worksheet" Target="worksheets/{name}.xml"/>"#);
        add(&format!("xl/worksheets/{name}.xml"), &format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"));
    }
    let main = format!(r#"<Relationship Id="main" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/>"#);
    add("_rels/.rels", &format!("<Relationships>{main}</Relationships>"));
    add("xl/workbook.xml", &format!(r#"<workbook xmlns:r="{RELATIONS}"><sheets>{entries}</sheets></workbook>"#));
    add("xl/_rels/workbook.xml.rels", &format!("<Relationships>{links}</Relationships>"));
    add(
        "xl/styles.xml",
        r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/><xf numFmtId="46"/></cellXfs></styleSheet>"#,
    );
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_sheet_reads_like_its_csv_twin() {
    let rows = [
        "'Report",
        "",
        "|'name|'stored|'typed|'day|'flag",
        "|'two\nlines|1.234|'1,5|@45322|?1",
        "|'a, \"b\"|#N/A|'2,5|@45322.5",
        "",
        "|'Source: us",
    ];
    let table = read(workbook(&[("data", sheet(&rows))]));
    assert_eq!(
        show(&table),
        "name: 'two\nlines' 'a, \"b\"' | stored: 1.234 _ | typed: 1.5 2.5 | day: 2024-01-31 2024-01-31 12:00:00 | flag: 'true' _"
    );
    assert_eq!(table.place(1), "row 5");
}

#[test]
fn the_first_sheet_with_a_table_is_read_unless_another_is_named() {
    let bytes = workbook(&[
        ("cover", sheet(&["'Read me"])),
        ("early", sheet(&["'a|'b", "1|2"])),
        ("later", sheet(&["'c|'d", "3|4"])),
    ]);
    let named = |name: &str| try_read(&bytes, &ReadOptions { sheet: Some(name.into()), ..ReadOptions::default() });
    assert_eq!(show(&read(&bytes)), "a: 1 | b: 2");
    assert_says(&read(&bytes).notes()[0], &["\"early\"", "--sheet", "\"later\""]);
    assert_eq!([show(&named("Later").unwrap()), show(&named("3").unwrap())], ["c: 3 | d: 4"; 2]);
    assert_says(&named("latre").unwrap_err().to_string(), &["Did you mean \"later\"?"]);
}

#[test]
fn crafted_and_damaged_workbooks_are_refused() {
    assert_says(&refusal(workbook(&[("bomb", " ".repeat(65 << 20))])), &["unpacks to more than"]);
    let far = sheet(&["'a|'b", "1|2"]) + r#"<row r="2000000"><c r="A2000000"><v>1</v></c></row>"#;
    assert_says(&refusal(workbook(&[("far", far)])), &["xlsx"]);
    assert_says(&refusal(&workbook(&[("data", sheet(&["1"]))])[..300]), &["cannot be read as an xlsx workbook"]);
    assert_says(&refusal(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"), &["Save it as xlsx"]);
}

#[test]
fn a_sheet_number_counts_only_visible_sheets() {
    let bytes = workbook(&[("first", sheet(&["'a|'b", "1|2"])), ("hidden", sheet(&["'c|'d", "3|4"]))]);
    let read_sheet = |name: &str| try_read(&bytes, &ReadOptions { sheet: Some(name.into()), ..ReadOptions::default() });
    assert_says(&read_sheet("2").unwrap_err().to_string(), &["no sheet \"2\""]);
    assert_eq!(show(&read_sheet("hidden").unwrap()), "c: 3 | d: 4");
}

#[test]
fn merged_cells_and_uncached_formulas_are_reported() {
    let rows = sheet(&["'region|'x|'y", "'north|1|2", "|3", "|5|=A1", "'south|7|8"]);
    let merges = r#"</sheetData><mergeCells><mergeCell ref="A2:A4"/><mergeCell ref="B3:C3"/></mergeCells><sheetData>"#;
    let table = read(workbook(&[("data", rows + merges)]));
    assert_eq!(show(&table), "region: 'north' 'north' 'north' 'south' | x: 1 3 5 7 | y: 2 _ _ 8");
    assert_says(&table.notes().concat(), &["1 formula", "C4", "A2:A4", "B3:C3"]);
}

#[test]
fn times_and_durations_are_seconds() {
    let table = read(workbook(&[("data", sheet(&["'start|'length", "@0.5|~1.5", "@0.25|~-0.125"]))]));
    assert_eq!(show(&table), "start: 43200 21600 | length: 129600 -10800");
}
