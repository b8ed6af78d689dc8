//! GET. As for PUT, the driver is told that the stage is cloud storage, with a signed URL for each file.

use std::io::{self, Seek};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use snowmelt::Download;
use tokio_util::io::ReaderStream;

use super::answer::Requester;
use super::upload::stage_info;
use crate::access::digest;
use crate::failure::{Failure, Result, blocking_if};
use crate::jobs::{Job, Outcome};
use crate::server::Shared;

const PIECE_BYTES: usize = 256 << 10;

pub fn instructions(job: &Job, download: &Download, requester: &Requester) -> Value {
    job.promise();
    let url = format!("{}/downloads/{}/{}", requester.base_url, job.id, job.page_key);
    let names = Vec::from_iter(download.names());
    json!({
        "command": "DOWNLOAD",
        "src_locations": names,
        "presignedUrls": Vec::from_iter((0..names.len()).map(|index| format!("{url}/{index}"))),
        "localLocation": download.directory(),
        "parallel": 4,
        "threshold": i32::MAX,
        "overwrite": true,
        "encryptionMaterial": [],
        "statementTypeId": 0x7101,
        "stageInfo": stage_info(&url),
    })
}

pub async fn send(
    State(shared): State<Arc<Shared>>,
    Path((id, key, index)): Path<(String, String, usize)>,
) -> Result<Response> {
    let unknown = || Failure::not_found("No download has this URL.");
    let job = shared
        .jobs
        .find(&id)
        .filter(|job| digest(&key) == digest(&job.page_key))
        .ok_or_else(unknown)?;
    // A copy, so that a file which cannot be read is a failure, and not a short answer.
    let (copy, size) = blocking_if(true, move || {
        let Some(Ok(Outcome::Download(download))) = job.ended().map(|it| &it.outcome) else {
            return Err(unknown());
        };
        let unwritable =
            |cause: io::Error| Failure::internal(format!("Cannot send the file: {cause}."));
        let mut copy = tempfile::tempfile_in(&shared.settings.directory).map_err(unwritable)?;
        download.copy(index, &mut copy)?;
        let size = copy.stream_position().map_err(unwritable)?;
        copy.rewind().map(|()| (copy, size)).map_err(unwritable)
    })
    .await?;
    let pieces = ReaderStream::with_capacity(tokio::fs::File::from_std(copy), PIECE_BYTES);
    Ok(([(header::CONTENT_LENGTH, size)], Body::from_stream(pieces)).into_response())
}
