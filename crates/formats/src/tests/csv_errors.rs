//! CSV files that do not load, and what the user is told.

use snowmelt_types::{ColumnType, ErrorKind};

use super::csv::gzip;
use super::{INT, Load, Options, QUOTED, TEXT};
use crate::{BATCH_ROWS, ColumnMatch};

#[test]
fn an_error_names_the_place_and_the_likely_cure() {
    let cases: &[(Options, &[u8], &[&str])] = &[
        // Values
        (&[], b"1,a\nx,b", &["line 2, column A, value 'x'"]),
        (&[], b"id,name\n1,a", &["line 1, column A", "SKIP_HEADER"]),
        (&[("SKIP_HEADER", "2")], b"\n\n1,a\r\nNA,b", &["line 4, column A", "NULL_IF = ('NA')"]),
        (&[], b"\"1\",a", &["line 1, column A", "FIELD_OPTIONALLY_ENCLOSED_BY"]),
        (&[], b"1,a\n2,toolong\nx,b", &["line 2, column B, value 'toolong'"]),
        (&[], b"1,a\n2,\xE9\n3,b", &["line 2, column B, value '\\xE9'", "not valid UTF-8"]),
        (&[], b"1,\xC3\n2,\xA9", &["line 1, column B", "not valid UTF-8"]),
        (&[], b"1,a\n,b", &["line 2, column A", "NOT NULL"]),
        (&[], b"99999999999999999999,a", &["line 1, column A"]),
        // Lines inside fields count
        (&[QUOTED], b"1,\"a\n\nb\"\n2,a\\\r\nb\nx,c", &["line 6, column A"]),
        (&[QUOTED], b"1,\"a\rb\"\rx,c", &["line 3, column A"]),
        // Records
        (&[], b"1,a\n2,b,c\n", &["line 2: expected 2 fields, found 3 in '2,b,c'", "MISMATCH"]),
        (&[], b"x,a\n2,b,c\n", &["line 1, column A"]),
        (&[], b"1;a", &["found 1", "FIELD_DELIMITER = ';'"]),
        (&[], b"1,\"a,b\"", &["found 3", "FIELD_OPTIONALLY_ENCLOSED_BY"]),
        (&[], b"1,a\\\n2,b", &["line 1", "ESCAPE_UNENCLOSED_FIELD = NONE"]),
        (&[], b"1,a\n\n2,b", &["line 2 is blank", "SKIP_BLANK_LINES"]),
        (&[QUOTED], b"1,a\n2,\"b\n3,c", &["line 2, column B", "never closed"]),
        (&[QUOTED], b"1,\"a\"b", &["line 1, column B", "text follows the closing quote"]),
        (&[QUOTED], b"1,a,\"", &["line 1, field 3", "never closed"]),
        // Files
        (&[("SKIP_HEADER", "1")], b"", &["the file is empty"]),
        (&[("SKIP_HEADER", "2")], b"a\n", &["ends before its header"]),
        (&[("SKIP_HEADER", "1"), ("RECORD_DELIMITER", "\r\n")], b"a,b\n1,a\n", &["has no end"]),
        (&[], b"\xFF\xFE1\0,\0", &["UTF-16"]),
        (&[], b"PAR1\x15\0", &["TYPE = PARQUET"]),
        (&[], b"PK\x03\x04", &["ZIP"]),
        (&[("COMPRESSION", "GZIP")], b"1,a", &["is not compressed with gzip"]),
    ];
    for (options, text, parts) in cases {
        let types = [INT, ColumnType::Varchar { max_length: Some(5) }];
        let error = Load::new(options, &types).not_null(0).fails(text, parts);
        assert_eq!(error.kind(), ErrorKind::Data, "{error}");
    }
}

#[test]
fn lines_are_counted_across_batches() {
    let text = "1\n".repeat(BATCH_ROWS + 9) + "x\n1\ny\n";
    Load::new(&[], &[INT])
        .fails(text, &[&format!("line {}, column A, value 'x'", BATCH_ROWS + 10)]);
}

#[test]
fn a_long_value_is_cut_short_in_the_message() {
    let error = Load::new(&[], &[INT]).fails("x".repeat(100_000), &["xxx...'"]);
    assert!(error.message().len() < 600, "{} bytes", error.message().len());
}

#[test]
fn an_endless_record_is_refused() {
    let load = Load::new(&[QUOTED], &[TEXT]);
    load.fails(format!("a\n\"{}", "x".repeat(33 << 20)), &["line 2", "longer than 32 MB", "quote"]);
    load.fails(",".repeat(200_000), &["line 1", "over 100000 fields"]);
}

#[test]
fn damaged_gzip_never_loads_in_part() {
    let (load, whole) = (Load::new(&[], &[INT]), gzip("1\n22\n333\n"));
    for length in 2..whole.len() {
        load.fails(&whole[..length], &["cut short or damaged"]);
    }
    let mut wrong_checksum = whole.clone();
    wrong_checksum[whole.len() - 6] ^= 1;
    load.fails(wrong_checksum, &["cut short or damaged"]);
    load.fails(gzip(&whole), &["gzip twice"]);
    Load::new(&[("COMPRESSION", "NONE")], &[INT]).fails(whole, &["is compressed with gzip"]);
}

#[test]
fn a_header_that_does_not_fit_is_explained() {
    let by_name = |matching| Load::new(&[("PARSE_HEADER", "TRUE")], &[INT, INT]).matching(matching);
    let load = by_name(ColumnMatch::CaseInsensitive);
    load.fails("a,b,A\n1,2,3", &["line 1", "column A twice, as fields 1 and 3"]);
    load.fails("x,y\n1,2", &["none of its fields", "'x, y'"]);
    load.fails("a;b\n1;2", &["FIELD_DELIMITER = ';'"]);
    load.fails("\"a\",b\n1,2", &["column A in quotes"]);
    load.fails("b,x,a\n1,2,3\n1,2", &["line 3: expected 3 fields"]);
    load.fails("b,a\n1,x", &["line 2, column A"]);
    load.fails("", &["the file is empty"]);
    load.not_null(1).fails("a\n1", &["NOT NULL column B"]);
    by_name(ColumnMatch::CaseSensitive).fails("a,b\n1,2", &["CASE_INSENSITIVE"]);
    by_name(ColumnMatch::ByPosition).fails("a,b", &["need each other"]);
    Load::new(&[], &[INT]).matching(ColumnMatch::CaseSensitive).fails("A", &["need each other"]);
}
