//! Reads a request's body before its handler runs, within limits of size, time and memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{ApiError, ApiResult};

pub(super) const MAX_BODY_BYTES: usize = 16 << 20;
/// For the bodies of all requests that are not answered yet.
const BUDGET_BYTES: usize = 256 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// One permit for each byte.
#[derive(Clone)]
pub(super) struct Budget(Arc<Semaphore>);

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES)))
    }
}

pub(super) async fn read_body(
    State(Budget(budget)): State<Budget>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    let (parts, body) = request.into_parts();
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let reserve = |bytes: usize| {
        let busy = |_| ApiError::busy("too many large requests are under way; try again");
        budget.try_acquire_many(bytes as u32).map_err(busy)
    };
    let (mut content, mut reserved) = (Vec::new(), reserve(0)?);
    let reading = async {
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let chunk =
                chunk.map_err(|cause| ApiError::bad_request(format!("the body is broken: {cause}")))?;
            if content.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(too_large());
            }
            reserved.merge(reserve(chunk.len())?);
            content.extend_from_slice(&chunk);
        }
        Ok(())
    };
    timeout(BODY_TIMEOUT, reading).await.map_err(|_| {
        let message = format!("the body did not arrive within {BODY_TIMEOUT:?}");
        ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", message)
    })??;
    // It may become a message's body, whose spare capacity no limit would count.
    content.shrink_to_fit();
    Ok(next.run(Request::from_parts(parts, Body::from(content))).await)
}

fn too_large() -> ApiError {
    let message = format!("a request's body may have {} MiB at most", MAX_BODY_BYTES >> 20);
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
}
