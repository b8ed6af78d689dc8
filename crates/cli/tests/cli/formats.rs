use serde_json::json;

use crate::process::Scratch;

fn printed(format: &str, sql: &str) -> String {
    Scratch::new().run(&["run", "--format", format, "-c", sql]).exits(0).stdout
}

/// A directory whose `load.sql` fills `t (n)` with the numbers below `count`, in two statements.
fn with_numbers(count: usize) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("n.csv", (0..count).map(|n| format!("{n}\n")).collect::<String>());
    scratch.write("load.sql", "CREATE TABLE t (n INT); COPY INTO t FROM 'file://n.csv'");
    scratch
}

#[test]
fn json_keeps_every_digit_and_repeated_names() {
    let sql = r#"SELECT 123456789012345678901234567890.12345678 a, -0.5 a, 1e300::FLOAT b,
        'NaN'::FLOAT c, '-inf'::FLOAT d, TRUE e, NULL f, '7' g, 'x"\n' h, '2030-01-07'::DATE "i""""#;
    let columns = r#"["A","A","B","C","D","E","F","G","H","i\""]"#;
    let row = r#"123456789012345678901234567890.12345678,-0.5,1e+300,"NaN","-inf",true,null,"7","x\"\n","2030-01-07""#;
    assert_eq!(printed("json", sql), format!("{{\"columns\":{columns},\"rows\":[[{row}]]}}\n"));
}

#[test]
fn a_json_error_has_its_place() {
    let sql = "SELECT 1;\nSELECT * FROM missing";
    let done = Scratch::new().run(&["run", "--format=json", "-c", sql]).exits(1);
    let error = &done.answers()[1]["error"];
    assert_eq!(
        json!([error["code"], error["script"], error["line"], error["column"]]),
        json!(["002003", "<command 1>", 2, 15])
    );
}

#[test]
fn a_query_that_fails_midway_is_still_one_line_of_json() {
    let scratch = with_numbers(100_000);
    // The narrow rows are held back. The wide ones are already on their way out when it fails.
    for width in [1, 300] {
        let sql = format!("SELECT '{}', 1 / (n - 99999) FROM t; SELECT 5", "x".repeat(width));
        let done = scratch.run(&["run", "--format=json", "--keep-going", "load.sql", "-c", &sql]);
        let answers = done.exits(1).answers();
        assert_eq!(answers.len(), 4);
        assert_eq!(answers[2]["error"]["code"], "100051");
        assert!(width > 1 || answers[2].get("rows").is_none());
        assert_eq!(answers[3]["rows"], json!([[5]]));
    }
}

#[test]
fn every_format_prints_all_of_a_long_answer() {
    let scratch = with_numbers(20_001);
    let sql = format!("SELECT n, '{}' FROM t", "x".repeat(500));
    let run = |format| scratch.run(&["run", "--format", format, "load.sql", "-c", &sql]).exits(0);
    assert_eq!(run("json").rows()[2].as_array().unwrap().len(), 20_001);
    for format in ["csv", "table"] {
        let is_row = |line: &&str| line.contains("xxx") && line.contains(char::is_numeric);
        assert_eq!(run(format).stdout.lines().filter(is_row).count(), 20_001, "{format}");
    }
}

#[test]
fn csv_quotes_what_it_must_and_tells_null_from_empty() {
    let sql = r#"SELECT NULL a, '' b, 'x,y' "c,", 'say "hi"' d, 'l1\nl2' e, 'r\r' f, 1.50::NUMBER(3,2) g"#;
    let expected = "A,B,\"c,\",D,E,F,G\n,\"\",\"x,y\",\"say \"\"hi\"\"\",\"l1\nl2\",\"r\r\",1.50\n";
    assert_eq!(printed("csv", sql), expected);
    assert_eq!(printed("csv", "SELECT 1 a WHERE FALSE"), "A\n");
}

#[test]
fn a_table_aligns_numbers_and_wide_characters() {
    let expected = "\
┌──────┬────────┐
│ NAME │ AMOUNT │
╞══════╪════════╡
│ 雪   │      1 │
│ NULL │     20 │
└──────┴────────┘
";
    let sql = "SELECT '雪' name, 1 amount UNION ALL SELECT NULL, 20 ORDER BY 2";
    assert_eq!(printed("table", sql), expected);
}

#[test]
fn a_single_wide_row_is_turned_on_its_side() {
    let long = "x".repeat(120);
    let table = printed("table", &format!("SELECT '{long}' a, 2 b"));
    let rows: Vec<_> = table.lines().filter(|line| line.starts_with('│')).collect();
    assert_eq!(rows, [format!("│ A │ {long} │"), format!("│ B │ {:120} │", "2")]);
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let nasty = "\u{1b}[2J\r\u{7}\u{9b}\u{202e}";
    let spelt = r"\u{1b}[2J\r\u{7}\u{9b}\u{202e}";
    let sql =
        format!("SELECT '{nasty}' \"{nasty}\"; SELECT '{nasty}' \"status\"; SELECT '{nasty}'::INT");
    let done = Scratch::new().run(&["run", "-c", &sql]).exits(1).says(spelt);
    assert_eq!(done.stdout.matches(spelt).count(), 3);
    assert!(!(done.stdout + &done.stderr).contains(|c: char| c.is_control() && c != '\n'));
}

#[test]
fn text_stays_text_in_a_spreadsheet_and_plain_csv_is_unchanged() {
    let sql =
        r#"SELECT '=1+1' "=h", ' +2' b, '-3' c, -3 d, '@A1' e, 'a"b' f, NULL g, '-inf'::FLOAT h"#;
    let header = r#""'=h","B","C","D","E","F","G","H""#;
    let row = r#""'=1+1","' +2","'-3",-3,"'@A1","a""b",,"'-inf""#;
    assert_eq!(printed("spreadsheet", sql), format!("\u{feff}{header}\n{row}\n"));
    assert_eq!(printed("csv", sql), "=h,B,C,D,E,F,G,H\n=1+1, +2,-3,-3,@A1,\"a\"\"b\",,-inf\n");
}
