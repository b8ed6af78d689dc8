use snowmelt_types::ErrorKind::{Invalid, NotFound, Unsupported};
use tempfile::TempDir;

use super::{Load, Options, QUOTED, TEXT, format};
use crate::{FileFormat, FileReader, OptionValue};

#[test]
fn spellings_of_one_format_are_equal() {
    let same: &[(Options, Options)] = &[
        (&[], &[("TYPE", "csv"), ("ENCODING", "utf-8"), ("COMPRESSION", "AUTO")]),
        (&[("FIELD_DELIMITER", "\t")], &[("FIELD_DELIMITER", "0x09")]),
        (&[("FIELD_DELIMITER", "\t")], &[("FIELD_DELIMITER", r"\011")]),
        (&[("FIELD_DELIMITER", "¢")], &[("FIELD_DELIMITER", "\u{C2}\u{A2}")]),
        (&[("RECORD_DELIMITER", "\r\n")], &[("RECORD_DELIMITER", r"\r\n")]),
        (&[QUOTED], &[(QUOTED.0, "0x22")]),
        (&[("TYPE", "PARQUET")], &[("COMPRESSION", "SNAPPY"), ("TYPE", "parquet")]),
    ];
    for (one, other) in same {
        assert_eq!(format(one).unwrap(), format(other).unwrap(), "{other:?}");
    }
}

#[test]
fn bad_options_are_refused_by_name() {
    let refused: &[(Options, _, &str)] = &[
        (&[("TYPE", "JSON")], Unsupported, "TYPE = 'JSON'"),
        (&[("TYPE", "EXCEL")], Invalid, "expected CSV or PARQUET"),
        (&[("SKIP_HEADERS", "1")], Invalid, "SKIP_HEADERS is not an option of TYPE = CSV"),
        (&[("TYPE", "PARQUET"), ("SKIP_HEADER", "1")], Invalid, "not an option of TYPE = PARQUET"),
        (&[("SKIP_HEADER", "-1")], Invalid, "for SKIP_HEADER"),
        (&[("TRIM_SPACE", "maybe")], Invalid, "TRUE or FALSE"),
        (&[("COMPRESSION", "ZSTD")], Unsupported, "COMPRESSION = 'ZSTD'"),
        (&[("DATE_FORMAT", "DD/MM/YYYY")], Unsupported, "DATE_FORMAT"),
        (&[("ENCODING", "LATIN1")], Unsupported, "ENCODING"),
        (&[("FIELD_DELIMITER", "")], Invalid, "1 to 20 characters"),
        (&[("ESCAPE", "ab")], Invalid, "one ASCII character"),
        (&[("FIELD_DELIMITER", "\"!"), QUOTED], Invalid, "must differ"),
        (&[("FIELD_DELIMITER", "\n")], Invalid, "must differ"),
        (&[("FIELD_DELIMITER", "\\")], Invalid, "ESCAPE_UNENCLOSED_FIELD must differ"),
    ];
    for (options, kind, message) in refused {
        let error = format(options).unwrap_err();
        assert!(error.kind() == *kind && error.message().contains(message), "{options:?}: {error}");
    }
}

#[test]
fn null_if_takes_a_list_that_replaces_the_default() {
    let load = |words: &[&str]| {
        let words = words.iter().map(|word| OptionValue::Text(word.to_string())).collect();
        let format = FileFormat::from_options(&[("NULL_IF".into(), OptionValue::List(words))]);
        Load { format: format.unwrap(), ..Load::new(&[], &[TEXT; 4]) }
    };
    assert_eq!(load(&["NA", "-"]).rows(r"NA,-,na,\N"), [r"∅|∅|na|\N"]);
    assert_eq!(load(&[]).rows(r"NA,-,,\N"), [r"NA|-|∅|\N"]);
}

#[test]
fn a_path_that_is_no_file_is_named() {
    let (directory, load) = (TempDir::new().unwrap(), Load::new(&[], &[TEXT]));
    for (name, kind) in [("missing.csv", NotFound), ("", Invalid)] {
        let path = directory.path().join(name);
        let opened = FileReader::open(&path, &load.format, load.column_match, load.targets.clone());
        let error = opened.err().unwrap();
        assert_eq!(error.kind(), kind);
        assert!(error.message().contains(path.to_str().unwrap()), "{error}");
    }
}
