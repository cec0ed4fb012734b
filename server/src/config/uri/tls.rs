//! The options of a connector's URI that concern TLS.

use crate::config::{ConnectorConfig, Notice, Severity, value};
use crate::tls;

/// Each also with the prefix `transport.`.
pub(super) const OPTIONS: [&str; 5] =
    ["needClientAuth", "wantClientAuth", "enabledProtocols", "enabledCipherSuites", "verifyHostName"];

/// Applies one of [`OPTIONS`], or says why not.
pub(super) fn apply(connector: &mut ConnectorConfig, name: &str, text: &str) -> Option<Notice> {
    let Some(options) = &mut connector.tls else {
        let text = format!("the option {name} has no effect: {}:// has no TLS", connector.protocol.scheme());
        return Some(Notice::new(Severity::Warning, text));
    };
    let error =
        |cause: &dyn std::fmt::Display| Notice::new(Severity::Error, format!("{name}={text:?}: {cause}"));
    let (chosen, known): (_, Vec<_>) = match name {
        "enabledProtocols" => (&mut options.enabled_protocols, tls::protocol_names().collect()),
        "enabledCipherSuites" => (&mut options.enabled_cipher_suites, tls::cipher_suite_names().collect()),
        _ => {
            match (name, value::boolean(text)) {
                (_, Err(cause)) => return Some(error(&cause)),
                ("needClientAuth", Ok(need)) => options.need_client_auth = need,
                ("wantClientAuth", Ok(want)) => options.want_client_auth = want,
                (_, Ok(false)) => {}
                (_, Ok(true)) => {
                    return Some(error(
                        &"CairnMQ does not compare a client's certificate with its address. \
                                        Remove it if a trusted certificate is enough",
                    ));
                }
            }
            return None;
        }
    };
    let mut absent = Vec::new();
    chosen.clear();
    for wanted in text.split(',').map(str::trim) {
        match known.iter().find(|name| name.eq_ignore_ascii_case(wanted)) {
            Some(name) => chosen.push(name.clone()),
            None => absent.push(wanted.escape_debug().to_string()),
        }
    }
    if chosen.is_empty() {
        return Some(error(&format!("CairnMQ has none of these. It has {}", known.join(", "))));
    }
    let text = format!("{name}: CairnMQ lacks {}, and offers only {}", absent.join(", "), chosen.join(", "));
    (!absent.is_empty()).then(|| Notice::new(Severity::Warning, text))
}
