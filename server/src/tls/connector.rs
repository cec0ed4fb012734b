//! The client's side of a handshake.

use std::io;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig, Error};
use tokio_rustls::TlsConnector;

use super::stream::Secured;
use super::{TlsError, files, suites, trust};
use crate::config::TlsConfig;
use crate::net::Stream;

/// Reads the files, and shakes hands with `host`. The caller bounds the time.
pub(crate) async fn connect(stream: Stream, host: &str, keys: &TlsConfig) -> Result<Stream, TlsError> {
    let provider = suites::provider(&[]);
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|cause| TlsError(cause.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust::in_brokers(keys, &provider)?));
    let config = match files::identity(keys, &provider)? {
        Some(identity) => builder.with_client_cert_resolver(identity),
        None => builder.with_no_client_auth(),
    };
    let name = ServerName::try_from(host.to_owned())
        .map_err(|_| TlsError(format!("{host:?} is not a name that a certificate can hold")))?;
    let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await.map_err(explain)?;
    Ok(Box::new(Secured(stream.into())))
}

fn explain(error: io::Error) -> TlsError {
    TlsError(match error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        Some(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            "its certificate is not trusted. Name that certificate, or its authority's, with --tls-ca".into()
        }
        Some(Error::InvalidMessage(_)) => "it does not speak TLS on this port".into(),
        _ => format!("the TLS handshake failed: {error}"),
    })
}
