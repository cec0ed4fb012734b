//! What a supervisor or a load balancer asks. It needs no login, so it tells nothing else.

use axum::extract::State;
use axum::http::StatusCode;
use futures_util::FutureExt;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{ApiError, ApiResult, AppState, Json, Routes};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(ready))
}

#[derive(Serialize, ToSchema)]
struct Health {
    /// Always `ok`.
    status: &'static str,
}

/// Whether the broker is alive
///
/// 503 once its store has failed.
#[utoipa::path(get, path = "/health", tag = "health", responses((status = 200, description = "Alive", body = Health)))]
async fn health(State(state): State<AppState>) -> ApiResult<Json<Health>> {
    if state.broker.failed().now_or_never().is_some() {
        let message = "the store has failed; the broker's log says why";
        return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "failed", message));
    }
    Ok(Json(Health { status: "ok" }))
}

/// Whether the broker takes clients
///
/// 503 while it stops. A full store leaves it ready, since only consumers can make room.
#[utoipa::path(get, path = "/ready", tag = "health", responses((status = 200, description = "Ready", body = Health)))]
async fn ready(state: State<AppState>) -> ApiResult<Json<Health>> {
    if *state.stopped.borrow() {
        return Err(ApiError::stopping());
    }
    health(state).await
}
