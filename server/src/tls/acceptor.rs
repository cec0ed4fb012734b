//! The listener's side of a handshake.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::{AlertDescription, CertificateError, Error, ServerConfig};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::stream::Secured;
use super::{ClientName, TlsError, files, suites, trust};
use crate::config::{TlsConfig, TlsOptions};
use crate::net::{End, Stream};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) struct Acceptor(Arc<ServerConfig>);

impl Acceptor {
    /// Reads the files, once.
    pub(crate) fn new(keys: &TlsConfig, options: &TlsOptions) -> Result<Self, TlsError> {
        let provider = suites::provider(&options.enabled_cipher_suites);
        let identity = files::identity(keys, &provider)?.ok_or_else(|| {
            TlsError("it speaks TLS, but has no key. Pass --tls-key, or give <sslContext> a keyStore".into())
        })?;
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&suites::protocols(&options.enabled_protocols))
            .map_err(|_| TlsError("none of its enabledCipherSuites goes with its enabledProtocols".into()))?;
        let builder = if options.need_client_auth || options.want_client_auth {
            builder.with_client_cert_verifier(Arc::new(trust::in_clients(
                keys,
                options.need_client_auth,
                &provider,
            )?))
        } else {
            builder.with_no_client_auth()
        };
        Ok(Self(Arc::new(builder.with_cert_resolver(identity))))
    }

    /// Returns the name in the client's certificate too, if it showed one.
    pub(crate) async fn accept(&self, stream: Stream) -> Result<(Stream, Option<ClientName>), End> {
        let too_slow =
            |_| End::Fault(format!("it did not finish its TLS handshake within {HANDSHAKE_TIMEOUT:?}"));
        let handshake = TlsAcceptor::from(self.0.clone()).accept(stream);
        let stream = timeout(HANDSHAKE_TIMEOUT, handshake).await.map_err(too_slow)?.map_err(explain)?;
        let name = stream.get_ref().1.peer_certificates().and_then(|chain| ClientName::of(chain.first()?));
        Ok((Box::new(Secured(stream.into())), name))
    }
}

fn explain(error: io::Error) -> End {
    use AlertDescription::{BadCertificate, CertificateUnknown, UnknownCA};
    // Anything else is a client that hung up, as health checks do.
    let Some(cause) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) else {
        return End::Quietly;
    };
    End::Fault(match cause {
        Error::InvalidMessage(_) => "it does not speak TLS, which this port needs".into(),
        Error::NoCertificatesPresented => "it showed no certificate, and needClientAuth is set".into(),
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "neither its certificate nor that one's authority is in the trust store".into()
        }
        Error::AlertReceived(BadCertificate | CertificateUnknown | UnknownCA) => {
            "it does not accept the broker's certificate. Check its trust store, and the host name that it uses".into()
        }
        Error::PeerIncompatible(how) => format!("it has no version or cipher suite of TLS in common with this port ({how:?})"),
        cause => format!("its TLS handshake failed: {cause}"),
    })
}
