//! What cells mean, and what kind their column gets.

use foldwise::table::{DateOrder, DecimalMark, Kind, ReadOptions, Table};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{assert_says, cells, expecting, read, refusal, show, try_read};

/// A file whose column `x` has these cells, which `|` separates.
fn file(cells: &str) -> String {
    cells.split('|').fold("key\tx\n".to_owned(), |file, cell| format!("{file}k\t{cell}\n"))
}

fn column_of(table: &Table) -> String {
    cells(table, 1).join(" ")
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (cells, expected) in cases {
        assert_eq!(column_of(&read(file(cells))), *expected, "{cells}");
    }
}

#[test]
fn numbers_are_read_as_people_write_them() {
    check(&[
        ("1|-2.5|+3|.5|-.5|5.|1e3|1.5E-2|-0.0", "1 -2.5 3 0.5 -0.5 5 1000 0.015 0"),
        ("1,5|2|-0,25|1.234,5|1.234", "1.5 2 -0.25 1234.5 1234"),
        ("1,234.5|1,234|12,34,567", "1234.5 1234 1234567"),
        ("1,338|69|2", "1338 69 2"),
        ("1.338|69|2", "1.338 69 2"),
        ("1 234,5|1\u{a0}000|1\u{202f}000|1'000|1’000", "1234.5 1000 1000 1000 1000"),
        ("$1,200|-$3,000|($4,000)|$-5,000", "1200 -3000 -4000 -5000"),
        ("12,50 €|€3", "12.5 3"),
        ("7%|12.3 %|0.5", "0.07 0.123 0.5"),
        ("(1.5)|2.5-|−3.5|１２．５", "-1.5 -2.5 -3.5 12.5"),
        ("12 kg|3.5 kg", "12 3.5"),
        ("1|NA|-|..|***|#N/A|#DIV/0!|None|?|n/a||NaN|2", "1 _ _ _ _ _ _ _ _ _ _ _ 2"),
        ("1|inf|-Infinity|2", "1 _ _ 2"),
    ]);
}

#[test]
fn codes_and_words_stay_levels() {
    check(&[
        ("08123|10001", "'08123' '10001'"),
        ("DE|NA|FR", "'DE' 'NA' 'FR'"),
        ("male|NA|female|N/A", "'male' _ 'female' _"),
        ("YES|NO|NA", "'YES' 'NO' _"),
        ("Gas|None| Gas |Gas\u{a0}", "'Gas' 'None' 'Gas' 'Gas'"),
        ("+|-", "'+' '-'"),
        ("true|false", "'true' 'false'"),
        ("Ko\u{308}ln|Köln", "'Köln' 'Köln'"),
        ("1.2.10|1.10.2", "'1.2.10' '1.10.2'"),
        ("1 star|2 stars", "'1 star' '2 stars'"),
        ("$5|€6", "'$5' '€6'"),
        ("18.00.00|19.00.00", "'18.00.00' '19.00.00'"),
    ]);
}

#[test]
fn dates_are_read_in_their_common_spellings() {
    let spellings =
        "2024-01-31|2024/1/31|31.01.2024|31.01.24|31 Jan 2024|31-JAN-24|January 31st, 2024|Wed, 31 Jan 2024";
    check(&[
        (spellings, &["2024-01-31"; 8].join(" ")),
        ("31/01/2024|03/04/2025", "2024-01-31 2025-04-03"),
        ("1/31/24|3/4/25", "2024-01-31 2025-03-04"),
        ("2024-03|Apr 2024|NA", "2024-03-01 2024-04-01 _"),
        ("2024-01-31T00:30:00+01:00|2024-01-31 06:00:01.25Z", "2024-01-31 00:30:00 2024-01-31 06:00:01.25"),
        ("1/31/2024 12:05 AM|1/31/2024 1:05:09 pm", "2024-01-31 00:05:00 2024-01-31 13:05:09"),
        ("1969-12-31 23:59:59|9999-12-31", "1969-12-31 23:59:59 9999-12-31"),
    ]);
}

#[test]
fn an_ambiguous_column_names_the_option_that_settles_it() {
    let (numbers, dates) = (file("1,234|2,500"), file("03/04/2025|05/06/2025"));
    assert_says(&refusal(&numbers), &["line 2", "column \"x\"", "1,234", "--decimal"]);
    assert_says(&refusal(&dates), &["line 2", "column \"x\"", "03/04/2025", "--dates"]);
    assert_says(&refusal(file("1.5|2,5")), &["line 3", "different decimal marks"]);
    assert_says(&refusal(file("31/01/2025|01/31/2025")), &["line 3", "different orders"]);
    assert_says(&refusal("a;b\nx;1.234\ny;2.500\n"), &["column \"b\"", "--decimal"]);

    let settled = |file: &str, options| column_of(&try_read(file, &options).unwrap());
    let default = ReadOptions::default;
    assert_eq!(settled(&numbers, ReadOptions { decimal: Some(DecimalMark::Comma), ..default() }), "1.234 2.5");
    assert_eq!(settled(&numbers, ReadOptions { decimal: Some(DecimalMark::Point), ..default() }), "1234 2500");
    assert_eq!(
        settled(&dates, ReadOptions { dates: Some(DateOrder::MonthFirst), ..default() }),
        "2025-03-04 2025-05-06"
    );
    assert!(try_read(&dates, &ReadOptions { drop: vec!["x".into()], ..default() }).is_ok());
}

#[test]
fn other_columns_settle_an_ambiguous_one() {
    assert_eq!(show(&read("a;b\n1,5;1.234\n2,5;2.500\n")), "a: 1.5 2.5 | b: 1234 2500");
    assert_eq!(show(&read("a,b\n31/01/2025,03/04/2025\n")), "a: 2025-01-31 | b: 2025-04-03");
}

#[test]
fn a_stray_word_is_reported_wherever_it_stands() {
    for position in [0, 1, 99, 5000, 99_999] {
        let cell = |row: usize| if row == position { "oops".to_owned() } else { format!("{row}.5") };
        let table = read((0..100_000).fold("x,y\n".to_owned(), |file, row| file + &cell(row) + ",7\n"));
        assert_eq!((table.rows(), table.columns()[0].kind), (100_000, Kind::Numbers));
        assert_eq!(cells(&table, 0)[position], "_");
        assert_says(&table.notes().concat(), &["\"x\"", "\"oops\"", &format!("line {}.", position + 2)]);
    }
}

#[test]
fn the_last_rows_count_as_much_as_the_first() {
    let late =
        |early: &str, late: &str| cells(&read(format!("k;x\n{}k;{late}\n", format!("k;{early}\n").repeat(150_000))), 1);
    assert_eq!(late("1.234", "2,5")[0], "1234");
    assert_eq!(late("12", "007")[0], "'12'");
    assert_eq!(late("", "word")[150_000], "'word'");
    assert_eq!(late("03/04/2025", "12/31/2025")[0], "2025-03-04");
    assert_eq!(late("NA", "DE")[0], "'NA'");
}

#[test]
fn many_words_among_numbers_make_levels_and_a_note() {
    let mixed = file("12|13|14|22-23|65+");
    assert_says(&read(&mixed).notes().concat(), &["\"x\"", "22-23", "--numeric"]);
    let forced = try_read(&mixed, &ReadOptions { numeric: vec!["x".into()], ..ReadOptions::default() }).unwrap();
    assert_eq!(column_of(&forced), "12 13 14 _ _");
}

#[test]
fn options_name_columns_or_suggest_the_nearest() {
    let text = "price,size,\"a,b\"\n1,2,3\n";
    let options =
        ReadOptions { drop: vec!["a,b".into()], categorical: vec!["price,Size".into()], ..ReadOptions::default() };
    assert_eq!(show(&try_read(text, &options).unwrap()), "price: '1' | size: '2'");
    let misspelt = try_read(text, &ReadOptions { drop: vec!["prise".into()], ..ReadOptions::default() });
    assert_says(&misspelt.unwrap_err().to_string(), &["--drop", "Did you mean \"price\"?"]);
    assert_says(&read(text).find("sise").unwrap_err().to_string(), &["Did you mean \"size\"?"]);
}

#[test]
fn a_model_fixes_its_columns_and_the_rest_stay_exact() {
    let mut options = expecting(&[("grade", Kind::Levels), ("x", Kind::Numbers), ("country", Kind::Levels)]);
    let text = "X,grade,country,when,code\n007,1.0,NA,03/04/2025, 1.50\n";
    let read_so = |options: &ReadOptions| show(&try_read(text, options).unwrap());
    assert_eq!(read_so(&options), "x: 7 | grade: '1' | country: _ | when: '03/04/2025' | code: ' 1.50'");
    options.na_is_level.push("country".into());
    assert_says(&read_so(&options), &["country: 'NA'"]);
    let words = try_read("x,grade\nlow,1\nhigh,2\n", &options).unwrap_err().to_string();
    assert_says(&words, &["line 2", "column \"x\"", "needs numbers"]);
}

fn spelling(longest: usize) -> impl Strategy<Value = String> {
    let digits = proptest::string::string_regex(&format!("[0-9]{{1,{longest}}}")).unwrap();
    (any::<bool>(), digits, any::<prop::sample::Index>()).prop_map(|(is_negative, mut text, place)| {
        let place = place.index(text.len() + 2);
        if place <= text.len() {
            text.insert(place, '.');
        }
        if is_negative { format!("-{text}") } else { text }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn numbers_round_as_the_standard_library_does(texts in (1..26usize).prop_flat_map(|longest| prop::collection::vec(spelling(longest), 2000))) {
        // Ties and near ties between two floats.
        let hard = ["0.5", "9007199254740993", "9007199254740993.01", "4503599627370496.5", "4503599627370497.5", "0.30000000000000004"];
        let texts: Vec<&str> = hard.into_iter().chain(texts.iter().map(String::as_str)).collect();
        let table = read(format!("x\n{}\n", texts.join("\n")));
        for (text, cell) in texts.iter().zip(cells(&table, 0)) {
            prop_assert_eq!(cell, (text.parse::<f64>().unwrap() + 0.0).to_string(), "{}", text);
        }
    }

    #[test]
    fn the_fast_path_takes_nothing_but_numbers(texts in prop::collection::vec("[0-9]{0,9}[-./:a ]?[0-9]{0,9}[-./:a]?[0-9]{0,3}", 1000)) {
        let options = ReadOptions { numeric: vec!["x".into()], decimal: Some(DecimalMark::Point), ..ReadOptions::default() };
        let table = try_read(file(&format!("0.5|{}|0.5", texts.join("|"))), &options).unwrap();
        for (text, cell) in texts.iter().zip(&cells(&table, 1)[1..]) {
            // A space may separate thousands and a minus may trail, which the standard library does not know.
            if !text.contains(' ') && !text.ends_with('-') {
                prop_assert_eq!(cell, &text.parse::<f64>().map_or("_".to_owned(), |value| (value + 0.0).to_string()), "{}", text);
            }
        }
    }
}
