//! Request bodies, read within a limit.

use std::io::Read;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::extract::Request;
use axum::http::{StatusCode, header};
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use futures::{Stream, StreamExt};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::failure::{Failure, Result, blocking_if};
use crate::settings::SILENCE;

const DRAINING: Duration = Duration::from_secs(10);
/// Less is parsed sooner than a thread is found for it.
const SMALL_BYTES: usize = 4 << 10;

fn too_large(limit: usize) -> Failure {
    let problem = format!("The request is larger than the limit of {limit} bytes.");
    Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "390413", "54000", problem)
}

/// A body, a piece at a time.
pub struct Pieces {
    stream: BodyDataStream,
    read: usize,
    limit: usize,
}

impl Pieces {
    pub fn new(request: Request, limit: usize) -> Result<Self> {
        let length = request.headers().get(header::CONTENT_LENGTH);
        let length = length.and_then(|it| it.to_str().ok()?.parse::<u64>().ok());
        if length.is_some_and(|length| length > limit as u64) {
            return Err(too_large(limit));
        }
        Ok(Self { stream: request.into_body().into_data_stream(), read: 0, limit })
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let stalled = |_| Failure::malformed("The request's body stopped arriving.");
        let piece = timeout(SILENCE, self.stream.next()).await.map_err(stalled)?.transpose();
        let piece = piece.map_err(|_| Failure::malformed("The request's body was cut short."))?;
        self.read += piece.as_ref().map_or(0, Bytes::len);
        if self.read > self.limit { Err(too_large(self.limit)) } else { Ok(piece) }
    }
}

/// The limit holds both before and after decompression.
pub async fn bytes(request: Request, limit: usize) -> Result<Vec<u8>> {
    let encoding = request.headers().get(header::CONTENT_ENCODING);
    let packing = match encoding.map(|it| it.as_bytes().to_ascii_lowercase()).as_deref() {
        None | Some(b"" | b"identity") => None,
        Some(b"gzip") => Some(Packing::Gzip),
        Some(b"zstd") => Some(Packing::Zstd),
        Some(_) => {
            let refusal = Failure::unsupported("a Content-Encoding other than gzip or zstd");
            return Err(refusal.with_status(StatusCode::UNSUPPORTED_MEDIA_TYPE));
        }
    };
    let mut pieces = Pieces::new(request, limit)?;
    let mut bytes = Vec::new();
    while let Some(piece) = pieces.next().await? {
        bytes.extend_from_slice(&piece);
    }
    match packing {
        Some(packing) => {
            blocking_if(bytes.len() > SMALL_BYTES, move || unpack(packing, &bytes, limit)).await
        }
        None => Ok(bytes),
    }
}

pub async fn json<T: DeserializeOwned + Send + 'static>(
    request: Request,
    limit: usize,
) -> Result<T> {
    let bytes = bytes(request, limit).await?;
    blocking_if(bytes.len() > SMALL_BYTES, move || parsed(&bytes)).await
}

pub fn parsed<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|cause| Failure::malformed(format!("The request is not valid: {cause}.")))
}

#[derive(Clone, Copy)]
enum Packing {
    Gzip,
    Zstd,
}

fn unpack(packing: Packing, bytes: &[u8], limit: usize) -> Result<Vec<u8>> {
    let (mut plain, most) = (Vec::new(), limit as u64 + 1);
    let (name, read) = match packing {
        Packing::Gzip => ("gzip", MultiGzDecoder::new(bytes).take(most).read_to_end(&mut plain)),
        Packing::Zstd => {
            ("zstd", zstd::Decoder::new(bytes).and_then(|it| it.take(most).read_to_end(&mut plain)))
        }
    };
    read.map_err(|cause| Failure::malformed(format!("The request is not valid {name}: {cause}.")))?;
    if plain.len() > limit { Err(too_large(limit)) } else { Ok(plain) }
}

/// A body whose rest is discarded when it is dropped. Closing the connection instead would hide the
/// refusal from a client that is still sending, and drivers resend after that without end.
pub fn draining(body: Body) -> Body {
    Body::from_stream(Draining(Some(body.into_data_stream())))
}

struct Draining(Option<BodyDataStream>);

impl Stream for Draining {
    type Item = Result<Bytes, axum::Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(stream) = &mut self.0 else { return Poll::Ready(None) };
        let next = std::task::ready!(stream.poll_next_unpin(context));
        if !matches!(next, Some(Ok(_))) {
            self.0 = None;
        }
        Poll::Ready(next)
    }
}

impl Drop for Draining {
    fn drop(&mut self) {
        if let (Some(mut rest), Ok(runtime)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move {
                timeout(DRAINING, async { while let Some(Ok(_)) = rest.next().await {} }).await
            });
        }
    }
}
