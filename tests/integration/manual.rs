//! The SQL of the README and the manual runs, a page at a time, each on a new database.
//!
//! A comment that starts `<!-- given` has statements that the page's examples need. A `csv` block after
//! an example is its last answer.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::support::{Database, files, run};

/// Each block of these kinds, with its opening line.
fn blocks(page: &str) -> Vec<(&str, String)> {
    let (mut lines, mut blocks) = (page.lines(), Vec::new());
    while let Some(kind) = lines.find(|line| ["```sql", "```csv", "<!-- given"].contains(line)) {
        let body = lines.by_ref().take_while(|line| !["```", "-->"].contains(line));
        blocks.push((kind, Vec::from_iter(body).join("\n")));
    }
    blocks
}

#[tokio::test(flavor = "multi_thread")]
async fn the_examples_run_and_answer_as_shown() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut pages = files(&root.join("docs"));
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    let mut answers_checked = 0;
    for page in pages.into_iter().chain([root.join("README.md")]) {
        println!("-- {}", page.display());
        let (database, directory) = (Database::new().await, TempDir::new().unwrap());
        let (mut session, mut last) = (database.engine.session(), String::new());
        session.set_base_directory(directory.path());
        for (kind, text) in blocks(&fs::read_to_string(&page).unwrap()) {
            if kind == "```csv" {
                assert_eq!(last, text, "in {}", page.display());
                answers_checked += 1;
                continue;
            }
            let answer = run(&mut session, &text).await;
            let names = answer.columns().iter().map(|column| Some(column.name().to_owned()));
            let lines = [names.collect()].into_iter().chain(answer.to_text().unwrap());
            let line = |row: Vec<Option<String>>| {
                Vec::from_iter(row.into_iter().map(Option::unwrap_or_default)).join(",")
            };
            last = Vec::from_iter(lines.map(line)).join("\n");
        }
        database.engine.close().await.unwrap();
    }
    assert!(answers_checked >= 5);
}
