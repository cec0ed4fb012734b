//! From a broker's URL to a stream of bytes, with or without TLS.

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::{ClientError, Result};
use crate::address::Address;
use crate::config::TlsConfig;
use crate::net::Stream;
use crate::tls;

/// Connects to any port of a broker, with TLS if `secure`, for a protocol that the caller speaks itself.
pub async fn open_stream(
    host: &str,
    port: u16,
    secure: bool,
    keys: &TlsConfig,
) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>> {
    Target { host, port, secure }.dial(keys).await
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Target<'a> {
    pub(super) host: &'a str,
    pub(super) port: u16,
    pub(super) secure: bool,
}

impl<'a> Target<'a> {
    /// Takes each scheme with its default port, the plainest with and without TLS first.
    pub(super) fn parse(url: &'a str, schemes: &[(&str, u16)]) -> Result<Self> {
        let wrong = |cause: &str| ClientError::Invalid(format!("the broker's URL is wrong: {cause}"));
        let address = Address::parse(url).map_err(|cause| wrong(&cause.to_string()))?;
        let Some((scheme, port)) = schemes.iter().find(|(it, _)| it.eq_ignore_ascii_case(address.scheme))
        else {
            return Err(wrong(&format!(
                "only {}://host:port and {}://host:port are supported",
                schemes[0].0, schemes[1].0
            )));
        };
        if !address.query.is_empty() {
            return Err(wrong("it takes no options; remove the ? and what follows"));
        }
        Ok(Self { host: address.host, port: address.port.unwrap_or(*port), secure: scheme.ends_with("ssl") })
    }

    pub(super) async fn dial(&self, keys: &TlsConfig) -> Result<Stream> {
        // Whoever names a certificate believes that the password travels in private.
        if !self.secure && (keys.key_store.is_some() || keys.trust_store.is_some()) {
            return Err(ClientError::Invalid(
                "files for TLS are given, but the broker's URL has no TLS. Use ssl://, mqtt+ssl:// or https://".into(),
            ));
        }
        let stream = TcpStream::connect((self.host, self.port)).await.map_err(|cause| self.failed(cause))?;
        stream.set_nodelay(true).map_err(|cause| self.failed(cause))?;
        if !self.secure {
            return Ok(Box::new(stream));
        }
        let secured = tls::connect(Box::new(stream), self.host, keys).await;
        secured.map_err(|cause| ClientError::Tls { address: self.address(), cause: cause.to_string() })
    }

    pub(super) fn failed(&self, cause: impl ToString) -> ClientError {
        ClientError::Connect { address: self.address(), cause: cause.to_string() }
    }

    fn address(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}
