//! The versions and cipher suites that CairnMQ has, under the names that Java gives them.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion, version};

const PROTOCOLS: [(&str, &SupportedProtocolVersion); 2] =
    [("TLSv1.3", &version::TLS13), ("TLSv1.2", &version::TLS12)];

pub(crate) fn protocol_names() -> impl Iterator<Item = String> {
    PROTOCOLS.iter().map(|(name, _)| (*name).to_owned())
}

pub(crate) fn cipher_suite_names() -> impl Iterator<Item = String> {
    ring::DEFAULT_CIPHER_SUITES.iter().map(standard_name)
}

/// All of them, if none is named.
pub(super) fn protocols(enabled: &[String]) -> Vec<&'static SupportedProtocolVersion> {
    PROTOCOLS.iter().filter(|(name, _)| allows(enabled, name)).map(|(_, version)| *version).collect()
}

/// With all cipher suites, if none is named.
pub(super) fn provider(enabled: &[String]) -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but the alternative is a large C build"
    )]
    let mut provider = ring::default_provider();
    provider.cipher_suites.retain(|suite| allows(enabled, &standard_name(suite)));
    Arc::new(provider)
}

fn allows(enabled: &[String], name: &str) -> bool {
    enabled.is_empty() || enabled.iter().any(|it| it == name)
}

fn standard_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}
