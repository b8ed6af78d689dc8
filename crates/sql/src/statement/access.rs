//! The options that say how to reach an outside system, and keeping their secrets out of sight.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The options whose values another system is shown. They have to be kept as they are.
pub const KEPT_SECRETS: [&str; 5] =
    ["AWS_KEY_ID", "AWS_SECRET_KEY", "AWS_TOKEN", "BEARER_TOKEN", "OAUTH_CLIENT_SECRET"];
/// Those that we never send, among them AWS's own names for the keys.
pub const UNUSED_SECRETS: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_SAS_TOKEN",
    "MASTER_KEY",
];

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

/// As in `https://user:password@host/`.
pub fn has_login(url: &str) -> bool {
    url.split('/').nth(2).is_some_and(|host| host.contains('@'))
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
