//! The objects of one bucket. Any runtime, or none, can await these calls.

use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::try_join_all;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{Error as Fault, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use snowmelt_types::{Error, ErrorKind, Result};

use crate::{Task, on_network, own_error, root_cause, unavailable};

/// What one request carries. Each can be repeated by itself, and has a time limit of its own.
const PIECE_BYTES: u64 = 8 << 20;
const HEADS_AT_ONCE: usize = 16;
/// S3 allows 10,000.
const MOST_PARTS: u64 = 9_000;

/// How to reach a bucket.
#[derive(Clone, Default)]
pub struct Access {
    /// `None` for Amazon's own.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub identity: Identity,
    pub encryption: Option<Encryption>,
}

#[derive(Clone, Default)]
pub enum Identity {
    /// Requests are unsigned.
    #[default]
    Anonymous,
    Keys {
        id: String,
        secret: String,
        token: Option<String>,
    },
    /// That of this machine, if the operator lends it, and else none.
    Machine,
}

/// How the store is to encrypt what is written.
#[derive(Clone)]
pub enum Encryption {
    OwnKey,
    Kms { key: Option<String> },
}

pub(crate) trait Store: ObjectStore + PaginatedListStore {}
impl<T: ObjectStore + PaginatedListStore> Store for T {}

/// Making a store may take a request, to learn the bucket's region.
#[async_trait]
pub(crate) trait Connect: Send + Sync {
    async fn store(&self) -> Result<Arc<dyn Store>>;
}

#[derive(Clone)]
pub struct Bucket {
    /// Such as `s3://name`.
    pub(crate) url: String,
    pub(crate) identity: Identity,
    pub(crate) connect: Arc<dyn Connect>,
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

fn within<'a>(xml: &'a str, tag: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0)
}

impl Bucket {
    /// Of a store's answer, only the code and the message are kept: the rest repeats the request's headers.
    fn failed(&self, action: &str, key: &str, fault: &Fault) -> Error {
        let what = format!("Could not {action} '{}/{key}'", self.url);
        if let Some(own) = own_error(fault) {
            return own.context(what);
        }
        let full = root_cause(fault);
        let cause = match (fault, within(&full, "Code")) {
            (Fault::Precondition { .. }, _) => "it changed while it was read".into(),
            (_, Some(code)) => format!("{code}: {}", within(&full, "Message").unwrap_or_default()),
            (_, None) => full.split(['<', '{']).next().unwrap_or_default().into(),
        };
        let problem = format!("{what}: {}.", cause.trim_end_matches([' ', ':', '.']));
        let (secrets, hint) = match &self.identity {
            Identity::Keys { id, secret, token } => {
                (Vec::from_iter([id, secret].into_iter().chain(token)), None)
            }
            Identity::Anonymous => (
                Vec::new(),
                Some(
                    "The request was unsigned. Give CREDENTIALS, or use an integration under --cloud-identity.",
                ),
            ),
            Identity::Machine => (Vec::new(), None),
        };
        let error = unavailable(problem, secrets);
        match (fault, hint.filter(|_| full.contains("403"))) {
            (Fault::NotFound { .. }, _) => Error::new(ErrorKind::NotFound, error.message()),
            (_, Some(hint)) => error.with_hint(hint),
            (_, None) => error,
        }
    }

    fn request<T: Send + 'static, F>(
        &self,
        action: &'static str,
        key: &str,
        work: impl FnOnce(Arc<dyn Store>) -> F + Send + 'static,
    ) -> Task<T>
    where
        F: Future<Output = Result<T, Fault>> + Send,
    {
        let (bucket, key) = (self.clone(), key.to_owned());
        on_network(async move {
            work(bucket.connect.store().await?)
                .await
                .map_err(|fault| bucket.failed(action, &key, &fault))
        })
    }

    /// The objects whose keys start with these characters, in no order.
    pub async fn list(&self, prefix: &str) -> Result<Vec<ObjectMeta>> {
        let start = prefix.to_owned();
        let listed = self.request("list", prefix, async move |store| {
            let (mut found, mut page_token) = (Vec::new(), None);
            loop {
                let options = PaginatedListOptions { page_token, ..Default::default() };
                let page = store
                    .list_paginated(Some(&*start).filter(|it| !it.is_empty()), options)
                    .await?;
                found.extend(page.result.objects);
                page_token = page.page_token;
                if page_token.is_none() {
                    return Ok(found);
                }
            }
        });
        // The marker of a folder is listed without its closing slash, just as an empty file of that name would be.
        let mut objects = listed.await?;
        let above = |object: &ObjectMeta| {
            let key = object.location.as_ref();
            Vec::from_iter(key.match_indices('/').map(|(end, _)| key[..end].to_owned()))
        };
        let folders = HashSet::<_>::from_iter(objects.iter().flat_map(above));
        objects.retain(|it| {
            it.location.as_ref().starts_with(prefix)
                && (it.size > 0 || !folders.contains(it.location.as_ref()))
        });
        // Spark and Hive leave a _SUCCESS in every folder that they write.
        let (mut objects, doubtful): (Vec<_>, Vec<_>) = objects
            .into_iter()
            .partition(|it| it.size > 0 || it.location.filename() == Some("_SUCCESS"));
        for some in doubtful.chunks(HEADS_AT_ONCE) {
            objects.extend(
                try_join_all(some.iter().map(|it| self.head(it.location.clone())))
                    .await?
                    .into_iter()
                    .flatten(),
            );
        }
        Ok(objects)
    }

    pub async fn head(&self, key: Key) -> Result<Option<ObjectMeta>> {
        let name = key.to_string();
        let found = self.request("read", &name, async move |store| match store.head(&key).await {
            Err(Fault::NotFound { .. }) => Ok(None),
            found => found.map(Some),
        });
        found.await
    }

    /// The bytes of an object that was listed, a little ahead of whoever takes them. It fails if the object changes.
    pub fn read(
        &self,
        key: Key,
        range: Range<u64>,
        e_tag: Option<String>,
    ) -> BoxStream<'static, Result<Bytes>> {
        let bucket = self.clone();
        let pieces = stream::iter(range.clone().step_by(PIECE_BYTES as usize)).map(move |start| {
            let piece = start..range.end.min(start + PIECE_BYTES);
            let options = GetOptions {
                if_match: e_tag.clone(),
                range: Some(piece.into()),
                ..Default::default()
            };
            let own = key.clone();
            bucket.request("read", key.as_ref(), async move |store| {
                store.get_opts(&own, options).await?.bytes().await
            })
        });
        pieces.buffered(2).boxed()
    }

    /// The object appears whole, or not at all.
    pub async fn upload(&self, key: Key, mut file: File, size: u64) -> Result<()> {
        let part_bytes = PIECE_BYTES.max(size.div_ceil(MOST_PARTS));
        let mut next_part = move || {
            let mut part = Vec::new();
            let read =
                tokio::task::block_in_place(|| (&mut file).take(part_bytes).read_to_end(&mut part));
            read.map(|_| part)
                .map_err(|cause| Fault::Generic { store: "file", source: cause.into() })
        };
        let name = key.to_string();
        let sent = self.request("write", &name, async move |store| {
            if size <= part_bytes {
                return store.put(&key, next_part()?.into()).await.map(drop);
            }
            let mut upload = store.put_multipart(&key).await?;
            let send = async {
                for _ in 0..size.div_ceil(part_bytes) {
                    upload.put_part(next_part()?.into()).await?;
                }
                upload.complete().await.map(drop)
            };
            let sent = send.await;
            if sent.is_err() {
                // The first error says more than a second would.
                upload.abort().await.ok();
            }
            sent
        });
        sent.await
    }

    /// It is no error if the object is not there.
    pub async fn delete(&self, key: Key) -> Result<()> {
        let name = key.to_string();
        let deleted =
            self.request("remove", &name, async move |store| match store.delete(&key).await {
                Err(Fault::NotFound { .. }) => Ok(()),
                other => other,
            });
        deleted.await
    }
}
