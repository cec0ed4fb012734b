//! Tells a client's protocol from its first bytes, for `auto://`.

use tokio::io::AsyncReadExt;

use super::service::Language;
use crate::net::{End, Rewound, Stream};

/// How each kind of client starts. The session that a sign leads to checks the rest.
const SIGNS: [(&[u8], Result<Language, &str>); 9] = [
    // The high byte of the length of a greeting.
    (b"\0", Ok(Language::OpenWire)),
    (b"\x10", Ok(Language::Mqtt)),
    (b"CONNECT", Ok(Language::Stomp)),
    (b"STOMP", Ok(Language::Stomp)),
    (b"\n", Ok(Language::Stomp)),
    (b"\r\n", Ok(Language::Stomp)),
    (b"AMQP", Err("it speaks AMQP, which CairnMQ does not serve. Use an OpenWire, MQTT or STOMP client")),
    (b"GET ", Err("it speaks HTTP. A WebSocket client needs a ws:// connector")),
    (b"\x16\x03", Err("it speaks TLS, and this connector does not. It needs an auto+ssl:// connector")),
];

/// Returns the stream as it was before.
pub(super) async fn detect(mut stream: Stream) -> Result<(Language, Stream), End> {
    let mut start = Vec::with_capacity(8);
    loop {
        // Health checks connect and hang up.
        if !matches!(stream.read_buf(&mut start).await, Ok(1..)) {
            return Err(End::Quietly);
        }
        if let Some(language) = recognize(&start)? {
            return Ok((language, Box::new(Rewound { start: start.into(), rest: stream })));
        }
    }
}

/// `None` until there are enough bytes to tell.
fn recognize(start: &[u8]) -> Result<Option<Language>, End> {
    match SIGNS.iter().find(|(sign, _)| start.starts_with(sign)) {
        Some((_, outcome)) => outcome.map(Some).map_err(|reason| End::Fault(reason.to_owned())),
        None if SIGNS.iter().any(|(sign, _)| sign.starts_with(start)) => Ok(None),
        None => Err(End::Fault(format!(
            "it starts with \"{}\", which is not OpenWire, MQTT or STOMP",
            start.escape_ascii()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_trickle_in_are_waited_for_and_never_mistaken() {
        for (sign, outcome) in SIGNS {
            assert!((1..sign.len()).all(|length| recognize(&sign[..length]) == Ok(None)), "{sign:?}");
            assert_eq!(recognize(sign).ok().flatten(), outcome.ok());
        }
        assert!(matches!(recognize(b"CONX"), Err(End::Fault(reason)) if reason.contains("CONX")));
    }
}
