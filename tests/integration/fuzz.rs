//! Feeds our own parsers mutations of the statements and documents in `sql/`. None may panic or hang.
//!
//! An input that gets an answer not seen before joins those that are mutated. `FUZZ_SECONDS=600` runs
//! for that long, and not for a fixed number of inputs.

use std::collections::HashSet;
use std::panic::catch_unwind;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use snowmelt::arrow::array::StringArray;
use snowmelt_functions::{parse_json, to_text};
use snowmelt_sql::{Source, Splitter, parse};

use crate::support::{setting, slt_files};

const LONGEST: usize = 1 << 16;
/// Far longer than any input of that size should take.
const HANG: Duration = Duration::from_secs(20);

#[rustfmt::skip]
const ODDITIES: &[&str] = &[
    "'", "\"", "$$", "--", "//", "/*", "*/", ";", "(", ")", "[", "]", "{", "}", ",", ":", "::", ":=", "=>", "\\",
    "\\u", "\\ud800", "\\x", "@", "%", "?", "$", ".", "-", "1e999", "0x", "99999999999999999999999999999999999999999",
    "\0", "\n", "\r", "\u{feff}", "é", "ß", "İ", "𝄞", " BEGIN ", " END ", " AS ", "file://", "null", "NaN",
];

fn statements() -> Vec<String> {
    let records = slt_files().into_iter().flat_map(|file| {
        let text = fs::read_to_string(file).unwrap();
        let sql = text.split("\n\n").map(|record| {
            let lines = record.lines().filter(|line| !line.starts_with('#')).skip(1);
            Vec::from_iter(lines.take_while(|line| *line != "----")).join("\n")
        });
        Vec::from_iter(sql)
    });
    records.filter(|sql| !sql.is_empty()).collect()
}

/// A few characters, or a few words.
fn span(rng: &mut StdRng, text: &str) -> std::ops::Range<usize> {
    let start = text.floor_char_boundary(rng.random_range(0..=text.len()));
    let most = *[1, 4, 40, 400].choose(rng).unwrap();
    let end = text.floor_char_boundary(start + rng.random_range(0..=most));
    if rng.random() {
        return start..end;
    }
    let to_space = |at: usize| text[at..].find(' ').map_or(text.len(), |gap| at + gap);
    to_space(start)..to_space(end)
}

fn mutate(rng: &mut StdRng, corpus: &[String]) -> String {
    let mut text = corpus.choose(rng).unwrap().clone();
    for _ in 0..rng.random_range(1..=3) {
        let (place, other) = (span(rng, &text), corpus.choose(rng).unwrap());
        let replacement = match rng.random_range(0..40) {
            0 => text[place.clone()].repeat(rng.random_range(2..2000)),
            1..8 => String::new(),
            8..12 => char::from(rng.random_range(0..128)).into(),
            12..22 => (*ODDITIES.choose(rng).unwrap()).into(),
            _ => other[span(rng, other)].into(),
        };
        text.replace_range(place, &replacement);
        text.truncate(text.floor_char_boundary(LONGEST));
    }
    text
}

/// `target` gives its answer, of which only the outline counts.
fn fuzz(mut corpus: Vec<String>, target: fn(&str) -> String) {
    let ((inputs, received), (answer, answers)) = (mpsc::channel::<String>(), mpsc::channel());
    // With the stack that a runtime's thread has.
    thread::spawn(move || {
        received.iter().try_for_each(|it| answer.send(catch_unwind(|| target(&it)).ok()))
    });
    let (mut rng, mut seen) = (StdRng::seed_from_u64(setting("FIRST_SEED", 0)), HashSet::new());
    let (end, mut count) = (Instant::now() + Duration::from_secs(setting("FUZZ_SECONDS", 0)), 0);
    while count < 3000 || Instant::now() < end {
        let batch = Vec::from_iter((0..100).map(|_| mutate(&mut rng, &corpus)));
        batch.iter().for_each(|input| inputs.send(input.clone()).unwrap());
        for input in batch {
            let answer =
                answers.recv_timeout(HANG).unwrap_or_else(|_| panic!("a hang on {input:?}"));
            let answer = answer.unwrap_or_else(|| panic!("a panic on {input:?}"));
            let mut is_quoted = false;
            let outline = answer.chars().filter(|c| {
                is_quoted ^= matches!(c, '\'' | '"');
                !is_quoted && !c.is_numeric()
            });
            if input.len() < 1000
                && seen.len() < 100_000
                && seen.insert(String::from_iter(outline.take(80)))
            {
                corpus.push(input);
            }
            count += 1;
        }
    }
    println!("{count} inputs, {} kinds of answer", seen.len());
    assert!(seen.len() > 20);
}

#[test]
fn the_statement_parser() {
    fuzz(statements(), |text| match parse(&Source::new(text)) {
        Ok(parsed) if text.len() < 1000 => format!("{:.200}", format!("{:?}", parsed.statement)),
        Ok(_) => String::new(),
        Err(error) => error.message().into(),
    });
}

#[test]
fn the_script_splitter() {
    fn split<'a>(pieces: impl Iterator<Item = &'a str>) -> Vec<Source> {
        let mut splitter = Splitter::new();
        pieces.for_each(|piece| splitter.push(piece));
        std::iter::from_fn(|| splitter.finish()).collect()
    }
    let scripts = statements().chunks(3).map(|some| some.join(";\n")).collect();
    fuzz(scripts, |text| {
        let whole = split([text].into_iter());
        assert_eq!(whole, split(text.split_inclusive([' ', '-', '$', '\''])));
        assert!(whole.iter().take(20).all(|statement| text.contains(&statement.text)));
        whole.iter().flat_map(|statement| statement.text.chars().take(2)).collect()
    });
}

#[test]
fn the_json_parser() {
    let statements = statements();
    let strings = statements.iter().flat_map(|sql| sql.split('\'').skip(1).step_by(2));
    let documents = strings.filter(|text| text.starts_with(['{', '['])).map(String::from);
    fuzz(documents.collect(), |text| match parse_json(&StringArray::from(vec![text])) {
        Ok(value) => to_text(&value).unwrap().value(0).into(),
        Err(error) => error.message().into(),
    });
}
