//! `<sslContext>`: the keys of the connectors that speak TLS.

use std::path::{Path, PathBuf};

use super::cursor::Element;
use crate::config::{Severity, TlsConfig, value};

pub(super) fn read(wrapper: &mut Element, config: &mut TlsConfig) {
    let read = wrapper.child("sslContext", |context| {
        config.key_store = file(context, "keyStore");
        config.key_store_password = password(context, "keyStorePassword");
        config.trust_store = file(context, "trustStore");
        config.trust_store_password = password(context, "trustStorePassword");
        config.revocations = file(context, "crlPath");
        let key_password = context.hidden("keyStoreKeyPassword");
        if key_password.is_some() && key_password != config.key_store_password {
            let text = "keyStoreKeyPassword has no effect: keyStorePassword opens a PKCS#12 file and its key";
            context.say(Severity::Warning, text.to_owned());
        }
        super::wiring::refuse(context, &["SSLContext", "keyManagers", "secureRandom", "trustManagers"]);
        context.no_effect(&["keyStoreType", "trustStoreType"], "a file's content shows its type");
        context
            .no_effect(&["protocol"], "a connector's transport.enabledProtocols picks the versions of TLS");
        context.no_effect(
            &["keyStoreAlgorithm", "provider", "secureRandomAlgorithm", "trustStoreAlgorithm"],
            "it concerns the JVM",
        );
    });
    wrapper.one_of([read]);
}

fn password(context: &mut Element, attribute: &'static str) -> Option<String> {
    let password = context.hidden(attribute)?;
    if password.starts_with("ENC(") && password.ends_with(')') {
        let advice = "Use a ${placeholder} that the environment fills";
        context.say(
            Severity::Error,
            format!("{attribute} is encrypted with Jasypt, which is not supported. {advice}"),
        );
    }
    Some(password)
}

/// As in ActiveMQ: a `file:` URL, a path, or else a name on the class path, which is the configuration's folder.
fn file(context: &mut Element, attribute: &'static str) -> Option<PathBuf> {
    let text = context.attribute(attribute, value::word)?;
    if let Some(path) = text.strip_prefix("file:") {
        return Some(path.strip_prefix("//").filter(|rest| rest.starts_with('/')).unwrap_or(path).into());
    }
    let on_class_path = text.strip_prefix("classpath:").map(|name| name.trim_start_matches('/'));
    if on_class_path.is_none() && Path::new(&text).exists() {
        return Some(text.into());
    }
    let folder = context.reading.placeholders.borrow().expand("${activemq.conf}").unwrap_or_default();
    Some(Path::new(&folder).join(on_class_path.unwrap_or(&text)))
}
