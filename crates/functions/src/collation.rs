//! Collations. Text with one is compared, grouped and sorted by a key, whose bytes order as it does.
//!
//! A function that would ignore a collation under which different texts are equal is refused.

use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, Strength};
use icu_collator::preferences::CollationCaseFirst;
use icu_collator::{Collator, CollatorBorrowed, CollatorPreferences};
use icu_locale_core::Locale;
use snowmelt_types::{ColumnType, Error, Result};

use crate::batch::Batch;
use crate::kernel::kernel;
use crate::{Typed, cast};

const BINARY: ColumnType = ColumnType::Binary { max_length: None };
/// Those that choose between the same two things stand together.
const SPECIFIERS: [&[&str]; 6] = [
    &["cs", "ci"],
    &["as", "ai"],
    &["ps", "pi"],
    &["fl", "fu"],
    &["upper", "lower"],
    &["trim", "ltrim", "rtrim"],
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collation {
    name: Arc<str>,
    /// One that an expression names prevails over a column's.
    is_explicit: bool,
}

/// `text COLLATE 'name'`. The empty name takes a collation away.
pub fn collate(text: Typed, name: &str) -> Result<Typed> {
    if text.column_type.is_some() && !text.is_untyped() {
        return Err(Error::invalid("Only text can have a collation."));
    }
    let text = if text.is_text() { text } else { cast(text, ColumnType::TEXT)? };
    let collation = Collation::of_column(name)?;
    Ok(text.collated(collation.map(|it| Collation { is_explicit: true, ..it })))
}

impl Collation {
    /// `None` for the empty name.
    pub fn of_column(name: &str) -> Result<Option<Self>> {
        let collation = Self { name: name.to_lowercase().into(), is_explicit: false };
        (!name.is_empty()).then(|| collation.rules().map(|_| collation)).transpose()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The one under which some values meet.
    pub fn common<'a>(values: impl IntoIterator<Item = &'a Typed>) -> Result<Option<Self>> {
        let mut all = Vec::from_iter(values.into_iter().filter_map(|it| it.collation.as_ref()));
        if all.iter().any(|it| it.is_explicit) {
            all.retain(|it| it.is_explicit);
        }
        match all.iter().find(|other| other.name != all[0].name) {
            Some(other) => {
                let names = format!("'{}' and '{}'", all[0].name, other.name);
                Err(Error::invalid(format!("Incompatible collations: {names}"))
                    .with_code("002322", "42846"))
            }
            None => Ok(all.first().map(|first| Self::clone(first))),
        }
    }

    pub(crate) fn key(&self, text: Typed) -> Result<Typed> {
        kernel("COLLATION_KEY", BINARY, [text])
            .never_fails_if(true)
            .run_with(self.rules()?, |batch, rules| rules.keys(&batch.expanded(0)?))
    }

    pub(crate) fn rules(&self) -> Result<Rules> {
        let unknown = || Error::invalid(format!("Unknown collation '{}'.", self.name));
        let mut words = Vec::from_iter(self.name.split('-'));
        let is_specifier = |word| SPECIFIERS.iter().any(|choices| choices.contains(&word));
        // In first place, these three are Czech, Assamese and Pashto.
        let has_locale = !is_specifier(words[0]) || ["cs", "as", "ps"].contains(&words[0]);
        let locale = has_locale.then(|| words.remove(0)).filter(|it| !["utf8", "bin"].contains(it));
        let count = |choices: &[&str]| words.iter().filter(|word| choices.contains(word)).count();
        let counts = SPECIFIERS.map(count);
        if counts.iter().any(|count| *count > 1) || counts.iter().sum::<usize>() < words.len() {
            return Err(unknown());
        }
        let has = |word| words.contains(&word);
        let collator = match locale {
            Some(locale) => {
                let is_language = (2..=3).contains(&locale.find('_').unwrap_or(locale.len()));
                let locale = locale.replace('_', "-").parse().ok().filter(|_| is_language);
                Some(collator(locale.ok_or_else(unknown)?, &words)?)
            }
            None if counts[..4].contains(&1) => Some(collator(Locale::UNKNOWN, &words)?),
            None => None,
        };
        Ok(Rules {
            name: self.name.clone(),
            collator,
            convert: match (has("upper"), has("lower")) {
                (true, _) => Some(str::to_uppercase),
                (_, true) => Some(str::to_lowercase),
                _ => None,
            },
            trims: [has("trim") || has("ltrim"), has("trim") || has("rtrim")],
            ignores_case: has("ci") || has("upper") || has("lower"),
            ignores_more: has("ai") || has("pi") || counts[5] > 0,
        })
    }
}

fn collator(locale: Locale, words: &[&str]) -> Result<CollatorBorrowed<'static>> {
    let has = |word| words.contains(&word);
    let mut preferences = CollatorPreferences::from(locale);
    let mut options = CollatorOptions::default();
    options.strength = Some(match (has("ai"), has("ci")) {
        (true, _) => Strength::Primary,
        (_, true) => Strength::Secondary,
        _ => Strength::Tertiary,
    });
    options.case_level = (has("ai") && !has("ci")).then_some(CaseLevel::On);
    if has("pi") || has("ps") {
        options.alternate_handling = Some(if has("pi") {
            AlternateHandling::Shifted
        } else {
            AlternateHandling::NonIgnorable
        });
    }
    if has("fu") || has("fl") {
        preferences.case_first =
            Some(if has("fu") { CollationCaseFirst::Upper } else { CollationCaseFirst::Lower });
    }
    Collator::try_new(preferences, options).map_err(Error::internal)
}

pub struct Rules {
    name: Arc<str>,
    collator: Option<CollatorBorrowed<'static>>,
    convert: Option<fn(&str) -> String>,
    /// At the start, and at the end.
    trims: [bool; 2],
    ignores_case: bool,
    /// Accents, punctuation or spaces.
    ignores_more: bool,
}

impl Rules {
    pub fn keys(&self, texts: &ArrayRef) -> Result<ArrayRef> {
        let batch = Batch::new(vec![texts.clone()], texts.len(), BINARY);
        let text = batch.texts(0);
        let mut key = Vec::new();
        batch.map_text(|row, out| {
            let text = if self.trims[0] { text(row).trim_start_matches(' ') } else { text(row) };
            let text = if self.trims[1] { text.trim_end_matches(' ') } else { text };
            let converted = self.convert.map(|convert| convert(text));
            let text = converted.as_deref().unwrap_or(text);
            let Some(collator) = &self.collator else { return out.push(text) };
            key.clear();
            let Ok(()) = collator.write_sort_key_to(text, &mut key);
            out.push(&key)
        })
    }

    fn refusal(&self, function: &str) -> Error {
        Error::unsupported(format_args!("{function} of text with the collation '{}'", self.name))
            .with_hint("COLLATE '' after a value takes its collation away.")
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}'", self.name)
    }
}

/// Refuses values of which different texts can be equal.
pub fn require_exact(function: &str, values: &[Typed]) -> Result<()> {
    match Collation::common(values)?.map(|it| it.rules()).transpose()? {
        Some(rules) if rules.ignores_case || rules.ignores_more => Err(rules.refusal(function)),
        _ => Ok(()),
    }
}

/// A text and what is sought in it, in the form in which they can be compared byte for byte.
pub fn for_search(function: &str, texts: [Typed; 2]) -> Result<[Typed; 2]> {
    let Some(rules) = Collation::common(&texts)?.map(|it| it.rules()).transpose()? else {
        return Ok(texts);
    };
    if rules.ignores_more {
        return Err(rules.refusal(function));
    }
    let fold = |text: Typed| {
        let text = cast(text, ColumnType::TEXT)?.collated(None);
        if !rules.ignores_case {
            return Ok(text);
        }
        // A character stays one character, so that positions stay.
        kernel("FOLD_CASE", ColumnType::TEXT, [text]).run(|batch| {
            let text = batch.texts(0);
            let fold = |one: char| one.to_lowercase().next().unwrap_or(one);
            batch.map_text(|row, out| out.push_chars(text(row).chars().map(fold)))
        })
    };
    let [text, sought] = texts;
    Ok([fold(text)?, fold(sought)?])
}

/// The arguments of a scalar function, which may look for one text in another.
pub fn for_call(function: &str, mut args: Vec<Typed>) -> Result<Vec<Typed>> {
    if args.iter().all(|arg| arg.collation.is_none()) {
        return Ok(args);
    }
    match (function, &mut args[..]) {
        ("CONTAINS" | "STARTSWITH" | "ENDSWITH" | "POSITION" | "CHARINDEX", [one, other, ..]) => {
            [*one, *other] = for_search(function, [one.clone(), other.clone()])?;
        }
        ("REPLACE" | "SPLIT" | "SPLIT_PART" | "TRANSLATE" | "EDITDISTANCE", args) => {
            require_exact(function, args)?;
        }
        (_, args) if function.starts_with("REGEXP") || function.starts_with("STRTOK") => {
            require_exact(function, args)?;
        }
        _ => {}
    }
    Ok(args)
}
