//! The options that say how to reach an outside system, and keeping their secrets out of sight.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::HIDDEN;

/// The options whose values another system is shown. They have to be kept as they are.
pub const KEPT_SECRETS: [&str; 5] =
    ["AWS_KEY_ID", "AWS_SECRET_KEY", "AWS_TOKEN", "BEARER_TOKEN", "OAUTH_CLIENT_SECRET"];
/// Those that we never send.
const UNUSED_SECRETS: [&str; 3] = ["AWS_SESSION_TOKEN", "AZURE_SAS_TOKEN", "MASTER_KEY"];

/// An option within another is named by both, as in `CREDENTIALS.AWS_KEY_ID`. It never prints a value.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccessOptions(pub BTreeMap<String, String>);

fn last_part(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

pub fn is_kept_secret(name: &str) -> bool {
    KEPT_SECRETS.contains(&last_part(name))
}

pub fn is_unused_secret(name: &str) -> bool {
    UNUSED_SECRETS.contains(&last_part(name))
}

/// A definition as it may be shown, with no value for any option that is secret. That needs no parse, and so
/// holds in the strings of a procedure too.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let names = [&KEPT_SECRETS[..], &UNUSED_SECRETS].concat().join("|");
        let gap = r"(?:\s|/\*.*?\*/|(?:--|//)[^\n]*\n)*";
        // The password of anything but a secret is more likely a column.
        let option = format!(r#"(?:{names}|\bSECRET\s[^;]*?\bPASSWORD)"?{gap}={gap}"#);
        // A quote ends the value, unless more of a value follows it.
        let quoted = r"(?:[^'\\]|\\+[^'\\]|[\\']+[^\s\\',;)$])+";
        Regex::new(&format!(
            r#"(?is)({option}[\\']*'){quoted}|({option}\$\$)(?:[^$]|\$[^$])+|({option}")[^"]+"#
        ))
        .expect("it is valid")
    });
    // Without one of these, such a name is a column's.
    static CLAUSE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)CREDENTIALS|ENCRYPTION|AUTHENTICATION|\bSECRET\b").expect("it is valid")
    });
    if CLAUSE.is_match(text) {
        SECRET.replace_all(text, format!("${{1}}${{2}}${{3}}{HIDDEN}"))
    } else {
        text.into()
    }
}

impl AccessOptions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The texts of a list, such as `('a', 'b')`.
    pub fn list(&self, name: &str) -> Vec<&str> {
        let list = self.get(name).unwrap_or_default();
        let items = list.strip_prefix("('").and_then(|it| it.strip_suffix("')")).unwrap_or(list);
        items.split("', '").filter(|item| !["", "()"].contains(item)).collect()
    }

    /// Those within an option, by their own names.
    #[must_use]
    pub fn within(&self, outer: &str) -> Self {
        let inner = self.0.iter().filter_map(|(name, value)| {
            Some((name.strip_prefix(outer)?.strip_prefix('.')?.into(), value.clone()))
        });
        Self(inner.collect())
    }

    /// An option that is written again loses all that was within it.
    pub fn overlay(&mut self, written: &Self) {
        let outer = |name: &'_ str| name.split('.').next().map(String::from);
        self.0.retain(|name, _| written.0.keys().all(|new| outer(new) != outer(name)));
        self.0.extend(written.0.clone());
    }
}

impl fmt::Debug for AccessOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}
