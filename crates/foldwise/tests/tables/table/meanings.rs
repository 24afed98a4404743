//! Columns are read as their author meant them: codes, sentinels, integer dates, times and roles.

use foldwise::data::Role;
use foldwise::table::{Kind, LevelMatching, ReadOptions, Table};
use foldwise::workflow::inspect;

use super::{assert_says, cells, read, try_read};

/// A file whose second column has these cells, which `|` separates, each `repeat_count` times.
fn make_file(name: &str, cells: &str, repeat_count: usize) -> String {
    let rows: String = cells.split('|').map(|cell| format!("1.5\t{cell}\n")).collect();
    format!("other\t{name}\n{}", rows.repeat(repeat_count))
}

/// The first occurrence of each of `texts`, as it was read.
fn read_cells(name: &str, texts: &str) -> String {
    cells(&read(make_file(name, texts, 10)), 1)[..texts.split('|').count()].join(" ")
}

fn get_role(table: &Table) -> Role {
    inspect(table.into(), &ReadOptions::default()).unwrap().columns[1].role
}

fn join_integers(integers: impl Iterator<Item = i64>) -> String {
    integers.map(|integer| integer.to_string()).collect::<Vec<_>>().join("|")
}

#[test]
fn large_integers_are_exact_codes_unless_they_are_rare_amounts() {
    assert_eq!(read_cells("x", "9007199254740992|9007199254740993"), "'9007199254740992' '9007199254740993'");
    assert_eq!(read_cells("x", "-9223372036854775807|5"), "'-9223372036854775807' '5'");
    assert_eq!(read_cells("x", "9007199254740992.0|9007199254740993.0"), "'9007199254740992' '9007199254740993'");
    assert_eq!(read_cells("x", "9100000000000000.0|2.5e16"), "9100000000000000 25000000000000000");
    assert_eq!(read_cells("x", "1e18|2e18"), "1000000000000000000 2000000000000000000");
    let amounts = join_integers((1..30).chain([10i64.pow(17)]));
    assert_eq!(read(make_file("gdp", &amounts, 1)).columns()[1].kind, Kind::Numbers);
    assert_eq!(read(make_file("user_id", &amounts, 1)).columns()[1].kind, Kind::Levels);
}

#[test]
fn case_distinguishes_codes_but_not_words() {
    let sensitive = ["AA|Aa|aa", "AABb|aabb|AaBb", "A/A|A/a|a/a", "mW|MW", "a|A", "aB3x|Ab3X", "a|b|c|d|e|A|B|C|D|E"];
    let insensitive =
        ["Paris|PARIS|paris", "M|m|F|f", "NY|ny|Ny|CA", "x|X", "no|No|NO", "iPhone|IPHONE|iphone", "AA|aa|AAA"];
    for (lists, matching) in [(sensitive, LevelMatching::CaseSensitive), (insensitive, LevelMatching::Value)] {
        for levels in lists {
            assert_eq!(read(make_file("x", levels, 10)).columns()[1].format.level_matching, matching, "{levels}");
        }
    }
    let table = read(make_file("x", "AA|Aa|aa", 10));
    assert_eq!(inspect((&table).into(), &ReadOptions::default()).unwrap().columns[1].distinct, Some(3));
}

#[test]
fn level_names_keep_their_meaning() {
    assert_eq!(read_cells("x", "NA|EMEA|APAC"), "'NA' 'EMEA' 'APAC'");
    assert_eq!(read_cells("x", "NA|HIGH|LOW"), "_ 'HIGH' 'LOW'");
    assert_eq!(read_cells("x", "1.0|2.1-beta|rc"), "'1.0' '2.1-beta' 'rc'");
}

#[test]
fn sentinels_are_missing_only_outside_the_other_values() {
    let cases = [
        ("x", "20.5|35|-999", "20.5 35 _"),
        ("x", "-5|12|-999|-9999", "-5 12 _ _"),
        ("income", "0|52000|-999", "0 52000 _"),
        ("x", "1|3|5|98|99", "1 3 5 _ _"),
        ("x", "-2|44|-200", "-2 44 _"),
        ("x", "-1500|800|-999", "-1500 800 -999"),
        ("x", "-700|-20|-999", "-700 -20 -999"),
        ("x", "0|-100|-200|-300|-400|-500", "0 -100 -200 -300 -400 -500"),
        ("x", "0|41310|99999", "0 41310 99999"),
        ("x", "0|999", "0 999"),
        ("price", "5|10|99", "5 10 99"),
        ("class", "1|2|99", "1 2 99"),
    ];
    for (name, texts, expected) in cases {
        assert_eq!(read_cells(name, texts), expected);
    }
    assert_eq!(cells(&read(format!("t,nox\n{}", "1,2\n9,1479\n-200,-200\n".repeat(10))), 1)[2], "_");
    let file = make_file("x", "20.5|35|-999", 10);
    assert_says(&read(&file).notes().concat(), &["-999", "\"x\"", "10 cells", "--numeric"]);
    let literal = try_read(&file, &ReadOptions { numeric: vec!["x".into()], ..ReadOptions::default() }).unwrap();
    assert_eq!(cells(&literal, 1)[2], "-999");
}

#[test]
fn a_late_decimal_comma_and_a_late_sentinel_both_count() {
    let table = read(format!("k;x\n{}k;2,5\nk;-999\n", "k;1\nk;7\n".repeat(100_000)));
    assert_eq!(cells(&table, 1)[199_999..], ["7", "2.5", "_"]);
}

#[test]
fn integers_that_encode_dates_are_dates() {
    let cases = [
        ("x", "20240131|19991231|0|99991231", "2024-01-31 1999-12-31 _ 9999-12-31"),
        ("x", "20240131|20240132", "20240131 20240132"),
        ("order_id", "20240101|20240102", "20240101 20240102"),
        ("timestamp", "1706659200|1706659201.5", "2024-01-31 2024-01-31 00:00:01.5"),
        ("createdAt", "1706659200000|1706659200250", "2024-01-31 2024-01-31 00:00:00.25"),
        ("ts", "1706659200000000000|1706659260000000000", "2024-01-31 2024-01-31 00:01:00"),
        ("population", "1406659200|1306659200", "1406659200 1306659200"),
        ("x", "2024Q1|2024-Q3|2024-01-01/2024-01-07", "2024-01-01 2024-07-01 2024-01-01"),
    ];
    for (name, texts, expected) in cases {
        assert_eq!(read_cells(name, texts), expected);
    }
}

#[test]
fn times_and_durations_are_seconds() {
    assert_eq!(read_cells("x", "00:00|9:05|13:45:30.5|12:30 AM|1:00 pm"), "0 32700 49530.5 1800 46800");
    assert_eq!(read_cells("x", "36:15:00|-0:01:30|1 days 00:00:10|-1 days +23:00:00"), "130500 -90 86410 -3600");
    assert_eq!(read_cells("x", "3:1|1:100|59:30"), "'3:1' '1:100' '59:30'");
    assert_eq!(read("site,00:00,00:30\na,1.5,2.5\nb,3.5,1.5\n").columns()[2].name, "00:30");
}

#[test]
fn names_tell_codes_and_classes_from_quantities() {
    let roles = [
        (Role::Categorical, &["class", "Label", "product_category", "zip", "ZIP5", "postal code", "store_id"][..]),
        (Role::Numeric, &["rating", "class_size", "num_class", "label_count", "lines_of_code", "zip_population"]),
    ];
    for (role, names) in roles {
        for name in names {
            assert_eq!(get_role(&read(make_file(name, "3|1|4|2", 10))), role, "{name}");
        }
    }
    assert_eq!(get_role(&read(make_file("zip", &join_integers(10_000..11_000), 3))), Role::Categorical);
    assert_eq!(
        get_role(&read(make_file("label", &join_integers((0..200).map(|row| 200 / (row + 1))), 1))),
        Role::Numeric
    );
}

#[test]
fn only_row_numbers_are_identifiers() {
    let cases = [
        ("dose", 70, Role::Numeric),
        ("nitrogen", 70, Role::Numeric),
        ("dose", 700, Role::Numeric),
        ("No.", 70, Role::Identifier),
        ("", 70, Role::Identifier),
        ("counter", 700, Role::Identifier),
    ];
    for (name, row_count, role) in cases {
        assert_eq!(get_role(&read(make_file(name, &join_integers(0..row_count), 1))), role, "{name}");
    }
    assert_eq!(get_role(&read(make_file("__index_level_0__", "1|5|7", 10))), Role::Identifier);
}
