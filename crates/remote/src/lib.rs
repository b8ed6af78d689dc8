//! Reaching other machines: which hosts SQL may name, the threads that wait for them, and S3.
//!
//! The invariant: no request leaves for a host that the [`HostPolicy`] refuses, whether SQL named it, a
//! redirect or a catalog's answer. Nor does any secret get into an error.
//!
//! This crate is internal; programs use `snowmelt`.

mod bucket;
mod hosts;
#[cfg(feature = "s3")]
mod http;
#[cfg(feature = "s3")]
mod s3;
mod threads;

use snowmelt_types::{Error, ErrorKind};

pub use self::bucket::{Access, Bucket, Encryption, Identity};
pub use self::hosts::HostPolicy;
pub use self::threads::{Task, on_network};

/// What an engine has for its requests.
pub struct Network {
    pub hosts: HostPolicy,
    /// Whether the operator lets SQL use this machine's own identity in the cloud.
    pub lends_identity: bool,
    #[cfg(feature = "s3")]
    s3: s3::Clients,
}

impl Network {
    pub fn new(hosts: HostPolicy, lends_identity: bool) -> Self {
        Self {
            hosts,
            lends_identity,
            #[cfg(feature = "s3")]
            s3: s3::Clients::default(),
        }
    }

    #[cfg(not(feature = "s3"))]
    pub fn bucket(
        self: &std::sync::Arc<Self>,
        _name: &str,
        _access: Access,
    ) -> snowmelt_types::Result<Bucket> {
        Err(lacks_feature("S3", "s3"))
    }
}

/// For a connector that this program was built without.
pub fn lacks_feature(what: &str, feature: &str) -> Error {
    Error::unsupported(format_args!("{what}, in this build"))
        .with_hint(format!("Turn on the feature `{feature}` of the snowmelt crate."))
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |it| it.source()).last().unwrap_or(error).to_string()
}

/// An error of ours that a library has wrapped, such as the refusal of a host.
pub fn own_error(error: &(dyn std::error::Error + 'static)) -> Option<Error> {
    std::iter::successors(Some(error), |it| it.source()).find_map(|it| it.downcast_ref().cloned())
}

/// Another machine failed, in words that hold none of `secrets`.
pub fn unavailable<'a>(problem: String, secrets: impl IntoIterator<Item = &'a String>) -> Error {
    const MAX_BYTES: usize = 600;
    let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
    let problem = secrets.fold(problem, |text, secret| text.replace(secret, "********"));
    Error::new(ErrorKind::Unavailable, &problem[..problem.floor_char_boundary(MAX_BYTES)])
}
