//! `/openapi.json`: the handlers' own descriptions, and what all of them have in common.

use axum::Router;
use axum::http::header;
use axum::routing::get;
use bytes::Bytes;
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, ResponseBuilder};
use utoipa::{PartialSchema, ToSchema};

use super::{ApiError, AppState};

const LOGIN: &str = "login";

/// A login is optional in the description, because a broker without users checks none.
pub(super) fn require_login(description: &mut OpenApi) {
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Basic));
    description.components.get_or_insert_default().add_security_scheme(LOGIN, scheme);
    for operation in operations(description) {
        let basic = SecurityRequirement::new(LOGIN, [""; 0]);
        operation.security = Some(vec![basic, SecurityRequirement::default()]);
    }
}

pub(super) fn route(mut description: OpenApi) -> Router<AppState> {
    description.info = Info::new("CairnMQ", env!("CARGO_PKG_VERSION"));
    description.info.description = Some("Times and durations are in milliseconds.".to_owned());
    description
        .components
        .get_or_insert_default()
        .schemas
        .insert(ApiError::name().into(), ApiError::schema());
    for operation in operations(&mut description) {
        for (status, meaning) in
            [("4XX", "The request is refused"), ("5XX", "The broker is full or stopping")]
        {
            let error = Content::new(Some(Ref::from_schema_name(ApiError::name())));
            let response = ResponseBuilder::new().description(meaning).content("application/json", error);
            operation.responses.responses.insert(status.to_owned(), response.into());
        }
    }
    let json = Bytes::from(description.to_json().expect("a description has only text as keys"));
    let answer = move || std::future::ready(([(header::CONTENT_TYPE, "application/json")], json.clone()));
    Router::new().route("/openapi.json", get(answer))
}

fn operations(description: &mut OpenApi) -> impl Iterator<Item = &mut Operation> {
    let paths = description.paths.paths.values_mut();
    paths.flat_map(|path| [&mut path.get, &mut path.put, &mut path.post, &mut path.delete]).flatten()
}
