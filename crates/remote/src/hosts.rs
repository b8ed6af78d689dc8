//! Which hosts SQL may reach. A host is judged by the name that is asked for, not by what that resolves to.

use std::sync::Arc;

use snowmelt_types::{Error, ErrorKind, Result};
use url::{Host, Url};

/// Without a list, any host will do.
#[derive(Clone, Debug, Default)]
pub struct HostPolicy(Option<Arc<[Rule]>>);

#[derive(Debug)]
struct Rule {
    /// In its normal form. With a dot before it, it stands for every name below.
    host: String,
    port: Option<u16>,
}

/// So that `0x7f.1` is `127.0.0.1`, and capitals do not count.
fn normal(host: &str) -> Option<String> {
    let bracketed = host.parse::<std::net::Ipv6Addr>().map(|address| format!("[{address}]"));
    Host::parse(bracketed.as_deref().unwrap_or(host)).ok().map(|host| host.to_string())
}

impl Rule {
    fn parse(text: &str) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (text, None),
        };
        let host = match host.strip_prefix("*.") {
            Some(domain) => format!(".{}", normal(domain)?),
            None => normal(host)?,
        };
        (!host.contains('*')).then_some(Self { host, port })
    }

    fn admits(&self, host: &str, port: u16) -> bool {
        let is_named =
            host == self.host || self.host.starts_with('.') && host.ends_with(&self.host);
        is_named && self.port.is_none_or(|own| own == port)
    }
}

impl HostPolicy {
    pub fn new(allowed: Option<Vec<String>>) -> Result<Self> {
        let rule = |text: String| {
            Rule::parse(&text).ok_or_else(|| {
                Error::invalid(format!(
                    "'{text}' is not a host such as db.example.com, 10.0.0.7:9000 or *.example.com."
                ))
            })
        };
        allowed.map(|all| all.into_iter().map(rule).collect()).transpose().map(Self)
    }

    pub fn check(&self, host: &str, port: u16) -> Result<()> {
        let is_listed = |rules: &Arc<[Rule]>| {
            normal(host).is_some_and(|host| rules.iter().any(|it| it.admits(&host, port)))
        };
        if self.0.as_ref().is_none_or(is_listed) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Denied,
            format!("'{host}:{port}' is not among the hosts that SQL may reach."),
        )
        .with_hint("A server's operator names them with --allow-host."))
    }

    /// The error never quotes the URL, which may hold a password.
    pub fn check_url(&self, url: &str) -> Result<()> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        match url.as_ref().and_then(|url| url.host_str().zip(url.port_or_known_default())) {
            Some((host, port)) => self.check(host, port),
            None => Err(Error::invalid(
                "An address has to be a URL that starts with http:// or https://.",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_judged_as_a_client_would_read_it() {
        let rules = ["Store.example:9000", "*.lake.example", "127.0.0.1", "[::1]:80"];
        let hosts = HostPolicy::new(Some(rules.map(String::from).into())).unwrap();
        for url in [
            "http://store.example:9000/b",
            "https://a.b.LAKE.example",
            "http://0x7f.1:1",
            "http://[0::1]",
        ] {
            assert_eq!(hosts.check_url(url), Ok(()), "{url}");
        }
        for url in [
            "http://store.example",
            "http://store.example:9000@other.example",
            "https://lake.example",
            "https://otherlake.example",
            "https://a.lake.example.other.example",
            "http://[::1]:81",
            "file:///etc",
        ] {
            assert!(hosts.check_url(url).is_err(), "{url}");
        }
        assert_eq!(hosts.check("::1", 80), Ok(()));
        for rule in ["", "*", "http://store.example", "store.example:port", "a.*.example"] {
            assert!(HostPolicy::new(Some(vec![rule.into()])).is_err(), "{rule}");
        }
    }
}
