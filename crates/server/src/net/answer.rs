//! An answer waits for its client within the memory limit, however slowly that reads.

use std::sync::Arc;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};

use crate::failure::Failure;
use crate::server::Shared;

/// A socket takes this much at once.
const SMALL_BYTES: u64 = 32 << 10;

pub async fn spooled(State(shared): State<Arc<Shared>>, response: Response) -> Response {
    if response.body().size_hint().exact().is_none_or(|bytes| bytes <= SMALL_BYTES) {
        return response;
    }
    let (head, body) = response.into_parts();
    match to_bytes(body, usize::MAX).await {
        Ok(bytes) => Response::from_parts(head, Body::from(shared.engine.memory().keep(bytes))),
        Err(cause) => Failure::internal(cause).into_response(),
    }
}
