//! Finding the table within a text file.

use std::io::Write;

use encoding_rs::{SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
use flate2::{Compression, write::GzEncoder};
use foldwise::table::ReadOptions;

use super::{assert_says, cells, read, refusal, show, try_read};

const HEADER: &str = "name,size,price\n";
const ROWS: &str = "ant,1,2.5\nbee,3,4.5\ncat,5,6.5\n";
const CLEAN: &str = "name: 'ant' 'bee' 'cat' | size: 1 3 5 | price: 2.5 4.5 6.5";

#[test]
fn text_above_the_table_is_skipped_and_reported() {
    let tops = [
        "Animals\n",
        "Animals, by size\n\n",
        "Animals,,\n,,\n",
        "# made on Monday, by hand, twice\n#\n",
        "Exported,2024-01-31\nRows,3\n\n",
        "Source:,census,\n",
        "who,measures,measures\n",
        "```csv\n",
        &"# note\n".repeat(500),
    ];
    for top in tops {
        let table = read(format!("{top}{HEADER}{ROWS}"));
        assert_eq!(show(&table), CLEAN, "{top}");
        assert_says(&table.notes().concat(), &[&format!("above line {}", top.lines().count() + 1)]);
    }
}

#[test]
fn text_below_the_table_is_skipped_and_reported() {
    let bottoms = [
        "Source: census\n",
        "\nCounted by hand,,\n",
        ",,\n,,\nProvisional,,\n",
        "Total,9,13.5\n",
        "Total,9,13.5\n\n* rounded\n",
        "# end\n",
    ];
    for bottom in bottoms {
        let table = read(format!("{HEADER}{ROWS}{bottom}"));
        assert_eq!(show(&table), CLEAN, "{bottom}");
        assert_says(&table.notes().concat(), &["Skipped"]);
    }
}

#[test]
fn rows_that_only_resemble_a_footer_are_kept() {
    for last in ["dog,,\n", "a big dog,NA,NA\n", "\ndog,7,8.5\n", "Total,1,1\nTotal,2,2\n"] {
        assert_eq!(read(format!("{HEADER}{ROWS}{last}")).rows(), 3 + last.trim().lines().count(), "{last}");
    }
    assert_eq!(read("review,label\ngood,yes\nbad,no\nNote that it broke,\n").rows(), 3);
    assert_eq!(read("x\n1\n2\n\n3\n").rows(), 3);
    assert_eq!(read(format!("{HEADER}{ROWS}dog,,\n").replace('\n', "\r\r\n")).rows(), 4);
}

#[test]
fn other_things_within_the_table_are_skipped() {
    for inside in [",(cm),$\n", ",,\n", "\n", "  \n", "# a comment\n"] {
        assert_eq!(show(&read(format!("{HEADER}{inside}{ROWS}"))), CLEAN, "{inside}");
    }
    assert_eq!(read(format!("{HEADER}{ROWS}{HEADER}{ROWS}")).rows(), 6);
    assert_eq!(show(&read(format!("sep=;\n{HEADER}{ROWS}").replace(',', ";"))), CLEAN);
    assert_eq!(show(&read(format!("{HEADER}{ROWS}").replace('\n', ",,\n"))), CLEAN);
    assert_eq!(show(&read(format!("{HEADER}{}", ROWS.replace('\n', ",\n")))), CLEAN);
}

#[test]
fn names_are_found_or_made() {
    let cases = [
        ("1,2\n3,4\n", "column_1: 1 3 | column_2: 2 4"),
        ("ant,1.5\nbee,2.5\n", "column_1: 'ant' 'bee' | column_2: 1.5 2.5"),
        ("red,big\nblue,big\nred,small\n", "column_1: 'red' 'blue' 'red' | column_2: 'big' 'big' 'small'"),
        ("colour,size\nred,big\nblue,big\n", "colour: 'red' 'blue' | size: 'big' 'big'"),
        ("land,2019,2020\nChad,1.5,2.5\nPeru,3.5,4.5\n", "land: 'Chad' 'Peru' | 2019: 1.5 3.5 | 2020: 2.5 4.5"),
        ("0,1\n5,6\n7,8\n", "0: 5 7 | 1: 6 8"),
        (" x ,x,x_2,\n1,2,3,4\n", "x: 1 | x_3: 2 | x_2: 3 | column_4: 4"),
        (",name\n0,ant\n1,bee\n", "column_1: 0 1 | name: 'ant' 'bee'"),
        ("\"x\",\"y\"\n\"a\",1,2\n\"b\",3,4\n", "column_1: 'a' 'b' | x: 1 3 | y: 2 4"),
        ("# x,y\n1,2\n3,4\n", "x: 1 3 | y: 2 4"),
        ("#,name\n1,ant\n2,bee\n", "#: 1 2 | name: 'ant' 'bee'"),
        ("colour,n\n#ff0000,1\n#00ff00,2\n", "colour: '#ff0000' '#00ff00' | n: 1 2"),
        ("\"net\nprice\",n\n1,2\n", "net price: 1 | n: 2"),
        ("x\n#ff0000\n#00ff00\n\x1a", "x: '#ff0000' '#00ff00'"),
        ("x\n1,5\n2,5\n", "x: 1.5 2.5"),
        ("1,5;2,5\n3,5;4,5\n", "column_1: 1.5 3.5 | column_2: 2.5 4.5"),
        ("x\n\"\"\n1\n", "x: _ 1"),
        ("part,n\n5\" pipe,1\n \"a, b\",2\n", "part: '5\" pipe' 'a, b' | n: 1 2"),
    ];
    for (text, expected) in cases {
        assert_eq!(show(&read(text)), expected);
    }
}

#[test]
fn options_override_the_layout() {
    let with = |text: &str, options| show(&try_read(text, &options).unwrap());
    let default = ReadOptions::default;
    assert_eq!(with("5,6\n1,2\n", ReadOptions { header: Some(1), ..default() }), "5: 1 | 6: 2");
    assert_eq!(
        with("a,b\nc,d\n", ReadOptions { header: Some(0), ..default() }),
        "column_1: 'a' 'c' | column_2: 'b' 'd'"
    );
    assert_eq!(with("a:b\n1:2\n", ReadOptions { delimiter: Some(":".into()), ..default() }), "a: 1 | b: 2");
    let polish =
        try_read(b"city\n\xa3\xf3d\x9f\n", &ReadOptions { encoding: Some("windows-1250".into()), ..default() });
    assert_eq!(show(&polish.unwrap()), "city: 'Łódź'");
}

#[test]
fn legacy_encodings_are_found_even_on_the_last_row() {
    for (encoding, city) in
        [(WINDOWS_1252, "Besançon"), (WINDOWS_1251, "Нижний Новгород"), (SHIFT_JIS, "東京都のみなと区")]
    {
        let text = format!("city,n\n{}{city},2\n", "Paris,1\n".repeat(100_000));
        let table = read(encoding.encode(&text).0);
        assert_eq!(cells(&table, 0)[100_000], format!("'{city}'"));
        assert_says(&table.notes()[0], &[encoding.name()]);
    }
}

#[test]
fn damage_is_refused_with_its_line() {
    let rows = ROWS.repeat(40_000);
    assert_says(&refusal(format!("{HEADER}{rows}dog,7\n{ROWS}")), &["line 120002", "2 cells", "3 columns"]);
    assert_says(&refusal(format!("{HEADER}dog,7,8,9\n{rows}")), &["line 2", "4 cells"]);
    assert_says(&refusal(format!("{HEADER}{ROWS}dog,7")), &["line 5", "2 cells"]);
    assert_says(&refusal(format!("{HEADER}{ROWS}do")), &["line 5", "1 cell"]);
    assert_says(&refusal("a,b\n1,2,3\n"), &["line 2", "3 cells"]);
    assert_says(&refusal("a,b,c\n1,2\n3,4\n"), &["line 2", "2 cells"]);
    assert_says(&refusal(format!("{HEADER}{ROWS}\"dog,7,8\n{ROWS}")), &["line 5", "never closed"]);
    assert_says(&refusal(format!("{HEADER}\"dog,7,8\n\"eel,7,8\n{ROWS}")), &["line 2", "quote"]);
    assert_says(&refusal(""), &["empty"]);
    assert_says(&refusal("\n \n"), &["empty"]);
    assert_says(&refusal(HEADER), &["no rows"]);
    assert_says(&refusal(Vec::from_iter((0..=255u8).cycle().take(9000))), &["not a table"]);

    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(format!("{HEADER}{rows}").as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    assert_says(&refusal(&packed[..packed.len() - 20]), &["cut short"]);
}

#[test]
fn python_encoding_names_are_accepted_and_invalid_bytes_are_not() {
    let read_as =
        |bytes: &[u8], name: &str| try_read(bytes, &ReadOptions { encoding: Some(name.into()), ..Default::default() });
    let cases: [(&[u8], &str); 6] = [
        (b"x\n\xe9\n", "latin-1"),
        (b"x\n\xe9\n", "iso8859_15"),
        (b"x\n\x8e\n", "mac_roman"),
        (b"\xef\xbb\xbfx\n\xc3\xa9\n", "utf-8-sig"),
        (b"x\n\xc3\xa9\n", "UTF_8"),
        (b"x\0\n\0\xe9\0\n\0", "utf_16_le"),
    ];
    for (bytes, name) in cases {
        assert_eq!(show(&read_as(bytes, name).unwrap()), "x: 'é'", "{name}");
    }
    for (name, canonical) in [("utf-8", "UTF-8"), ("cp932", "Shift_JIS")] {
        assert_says(&read_as(b"x\na\nb\xe9\n", name).unwrap_err().to_string(), &["line 3", canonical, "--encoding"]);
    }
    assert_says(&refusal(b"\xef\xbb\xbfx\na\nb\xe9\n"), &["line 3", "UTF-8"]);
}
