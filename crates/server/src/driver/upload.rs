//! PUT. The driver is told that the stage is cloud storage with a signed URL, which is ours.

use std::collections::HashMap;
use std::io::{self, Read, Seek};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use snowmelt::{ErrorKind, Upload};
use tokio::io::AsyncWriteExt;

use super::answer::Requester;
use crate::access::{Digest, digest, secret};
use crate::failure::{Failure, Result, blocking_if};
use crate::net::body::Pieces;
use crate::net::query_string;
use crate::server::Shared;

const URL_LIFE: Duration = Duration::from_secs(3600);
const URLS_KEPT: usize = 10_000;
/// A driver sends this to ask that no file be replaced, if the URL says that it may.
pub const ONLY_IF_NEW: &str = "x-goog-if-generation-match";
const GZIP: [u8; 2] = [0x1f, 0x8b];

/// By the digest of each URL's secret.
#[derive(Default)]
pub struct Uploads(Mutex<HashMap<Digest, (Upload, Instant)>>);

impl Uploads {
    fn issue(&self, upload: &Upload) -> String {
        let secret = secret();
        let mut open = self.0.lock();
        if open.len() >= URLS_KEPT {
            let oldest = open.iter().min_by_key(|(_, (_, issued))| *issued).map(|(key, _)| *key);
            oldest.map(|key| open.remove(&key));
        }
        open.insert(digest(&secret), (upload.clone(), Instant::now()));
        secret
    }

    fn find(&self, secret: &str) -> Result<Upload> {
        let found = self.0.lock().get(&digest(secret)).cloned();
        let fresh = found.filter(|(_, issued)| issued.elapsed() < URL_LIFE);
        fresh.map(|(upload, _)| upload).ok_or_else(|| Failure::not_found("No upload has this URL."))
    }
}

fn file_name(upload: &Upload) -> &str {
    upload.path().rsplit(['/', '\\']).next().unwrap_or_default()
}

/// A driver's request does not name the file that it brings, so one URL is for one name.
fn check_one_file(upload: &Upload) -> Result<()> {
    match upload.path().contains(['*', '?', '[']) {
        true => Err(Failure::unsupported("a wildcard in PUT from this driver")),
        false => Ok(()),
    }
}

pub fn instructions(upload: &Upload, requester: &Requester) -> Result<Value> {
    if !requester.driver.names_each_file && !requester.driver.is_own {
        check_one_file(upload)?;
    }
    // Without a URL, a driver would turn to Google's own host.
    let base = &requester.base_url;
    let secret = requester.shared.uploads.issue(upload);
    let url = format!(
        "{base}/uploads/{secret}?X-Goog-SignedHeaders=host%3B{ONLY_IF_NEW}%3Bx-goog-meta-sfc-digest"
    );
    Ok(json!({
        "command": "UPLOAD", "src_locations": [upload.path()], "parallel": 4, "threshold": i32::MAX,
        "autoCompress": upload.compresses(), "overwrite": upload.overwrites(),
        "sourceCompression": "auto_detect", "encryptionMaterial": null, "statementTypeId": 0x7102,
        "stageInfo": stage_info(&url),
    }))
}

pub fn stage_info(url: &str) -> Value {
    json!({
        "locationType": "GCS",
        "location": "snowmelt/stage/",
        "path": "stage/",
        "region": "local",
        "creds": {},
        "isClientSideEncrypted": false,
        "presignedUrl": url,
    })
}

#[derive(Deserialize)]
struct Named {
    name: Option<String>,
}

pub async fn receive(
    State(shared): State<Arc<Shared>>,
    Path(secret): Path<String>,
    request: Request,
) -> Result<StatusCode> {
    let upload = shared.uploads.find(&secret)?;
    let mut name = match query_string(request.uri())? {
        Named { name: Some(name) }
            if std::path::Path::new(&name).file_name() == Some(name.as_ref()) =>
        {
            name
        }
        Named { name: Some(_) } => {
            return Err(Failure::malformed("A file's name has no directory."));
        }
        Named { name: None } => check_one_file(&upload).map(|()| file_name(&upload).to_owned())?,
    };
    // One that asks reports the file as skipped. Any other shows only the status of a failure.
    let exists = match request.headers().contains_key(ONLY_IF_NEW) {
        true => StatusCode::PRECONDITION_FAILED,
        false => StatusCode::CONFLICT,
    };
    let mut pieces = Pieces::new(request, shared.settings.limits.upload_bytes)?;
    let unwritable =
        |cause: io::Error| Failure::internal(format!("Cannot take the file: {cause}."));
    // It has no name, so nothing is left of it if the upload fails.
    let spool = tempfile::tempfile_in(&shared.settings.directory).map_err(unwritable)?;
    let mut spool = tokio::fs::File::from_std(spool);
    while let Some(piece) = pieces.next().await? {
        spool.write_all(&piece).await.map_err(unwritable)?;
    }
    spool.flush().await.map_err(unwritable)?;
    let mut file = spool.into_std().await;
    blocking_if(true, move || {
        let mut start = Vec::new();
        let read = file.rewind().and_then(|()| (&mut file).take(2).read_to_end(&mut start));
        read.map_err(unwritable)?;
        // The driver has compressed it, and reports it under this name.
        if upload.compresses() && start == GZIP && !name.ends_with(".gz") {
            name += ".gz";
        }
        upload.store(&name, start.chain(file)).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Failure::from(error).with_status(exists),
            _ => error.into(),
        })
    })
    .await
    .inspect_err(|failure| tracing::warn!(error = ?failure.message, "refused an upload"))?;
    Ok(StatusCode::OK)
}
