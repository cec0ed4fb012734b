//! The HTTP request that opens a WebSocket, and its answer.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::tungstenite::handshake::machine::TryParse;
use tokio_tungstenite::tungstenite::handshake::server::{Request, create_response, write_response};
use tokio_tungstenite::tungstenite::http::header::{HOST, ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use tokio_tungstenite::tungstenite::http::{HeaderValue, StatusCode};

use super::stream::WebSocket;
use super::{Settings, Subprotocol};
use crate::net::{End, Rewound, Stream};

/// Browsers send the cookies of every port of a host.
const MAX_REQUEST_BYTES: usize = 32 << 10;
/// Of the names that a client offers, the first in this list is chosen.
const SUBPROTOCOLS: [(&str, Subprotocol); 6] = [
    ("v12.stomp", Subprotocol::Stomp),
    ("v11.stomp", Subprotocol::Stomp),
    ("v10.stomp", Subprotocol::Stomp),
    ("stomp", Subprotocol::Stomp),
    ("mqtt", Subprotocol::Mqtt),
    ("mqttv3.1", Subprotocol::Mqtt),
];

enum Failure {
    HungUp,
    Refused(StatusCode, String),
}

/// Answers a client's request. The caller limits the time.
pub(crate) async fn accept(mut stream: Stream, settings: &Settings) -> Result<(Subprotocol, Stream), End> {
    let mut input = Vec::new();
    match read_request(&mut stream, &mut input).await.and_then(|request| answer(&request, settings)) {
        Ok((subprotocol, response)) => {
            stream.write_all(&response).await.and(stream.flush().await).map_err(|_| End::Quietly)?;
            if !input.is_empty() {
                stream = Box::new(Rewound { start: input.into(), rest: stream });
            }
            Ok((subprotocol, Box::new(WebSocket::new(stream, subprotocol, settings.max_message_bytes).await)))
        }
        Err(Failure::HungUp) => Err(End::Quietly),
        Err(Failure::Refused(status, reason)) => {
            let response = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\nSec-WebSocket-Version: 13\r\n\
                 Content-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n\
                 Content-Length: {}\r\n\r\n{reason}\n",
                reason.len() + 1
            );
            // The log has the reason, whether or not the client stays to read it.
            let _ = stream.write_all(response.as_bytes()).await.and(stream.shutdown().await);
            Err(End::Fault(reason))
        }
    }
}

/// Leaves what follows the request in `input`.
async fn read_request(stream: &mut Stream, input: &mut Vec<u8>) -> Result<Request, Failure> {
    while input.len() < MAX_REQUEST_BYTES {
        input.reserve(1 << 10);
        let (known, room) = (input.len(), MAX_REQUEST_BYTES - input.len());
        if !matches!((&mut *stream).take(room as u64).read_buf(input).await, Ok(1..)) {
            return Err(Failure::HungUp);
        }
        // A request that trickles in is parsed once for each line, and the parser limits the lines.
        if known > 0 && !input[known..].contains(&b'\n') {
            continue;
        }
        if let Some((length, request)) = Request::try_parse(input).map_err(not_a_handshake)? {
            input.drain(..length);
            return Ok(request);
        }
    }
    let reason = format!("the HTTP request is longer than {MAX_REQUEST_BYTES} bytes");
    Err(Failure::Refused(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, reason))
}

fn answer(request: &Request, settings: &Settings) -> Result<(Subprotocol, Vec<u8>), Failure> {
    let mut response = create_response(request).map_err(not_a_handshake)?;
    let headers = request.headers();
    let host = headers.get(HOST).map_or("", text);
    if let Some(origin) =
        headers.get_all(ORIGIN).iter().map(text).find(|it| !settings.origins.allow(it, host))
    {
        let reason = format!(
            "pages of {:?} may not connect. If they should, add that site to allowedOrigins in the connector's URI",
            shortened(origin)
        );
        return Err(Failure::Refused(StatusCode::FORBIDDEN, reason));
    }

    let offers = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter().flat_map(|list| text(list).split(','));
    let offers: Vec<_> = offers.map(str::trim).filter(|name| !name.is_empty()).collect();
    let subprotocol = match SUBPROTOCOLS.iter().find(|(name, _)| offers.contains(name)) {
        Some((name, subprotocol)) => {
            response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(name));
            *subprotocol
        }
        // As in ActiveMQ.
        None if offers.is_empty() => Subprotocol::Stomp,
        None => {
            let served = SUBPROTOCOLS.map(|(name, _)| name).join(", ");
            let reason =
                format!("the subprotocol {:?} is not served. Use one of {served}", shortened(offers[0]));
            return Err(Failure::Refused(StatusCode::BAD_REQUEST, reason));
        }
    };
    let mut bytes = Vec::new();
    write_response(&mut bytes, &response).map_err(not_a_handshake)?;
    Ok((subprotocol, bytes))
}

fn not_a_handshake(cause: impl std::fmt::Display) -> Failure {
    let reason =
        format!("this port serves MQTT and STOMP over WebSocket, and the request opens none ({cause})");
    Failure::Refused(StatusCode::BAD_REQUEST, reason)
}

fn text(value: &HeaderValue) -> &str {
    value.to_str().unwrap_or("(not ASCII)")
}

fn shortened(text: &str) -> String {
    text.chars().take(200).collect()
}
