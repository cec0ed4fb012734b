//! Reads keys and certificates from PEM, DER and PKCS#12, whatever the file is called.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error as Pkcs12Error;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{PemObject, SectionKind};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use x509_parser::parse_x509_certificate;

use super::TlsError;
use crate::config::TlsConfig;

const MAX_FILE_BYTES: u64 = 16 << 20;
const JKS: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const JCEKS: [u8; 4] = [0xce; 4];

/// One file, and what messages call it.
pub(super) struct Source<'a> {
    role: &'static str,
    path: &'a Path,
}

#[derive(Default)]
pub(super) struct Contents {
    keys: Vec<PrivateKeyDer<'static>>,
    pub(super) certificates: Vec<CertificateDer<'static>>,
}

/// This side's key with its chain of certificates, if a key store is given.
pub(super) fn identity(
    config: &TlsConfig,
    provider: &CryptoProvider,
) -> Result<Option<Arc<SingleCertAndKey>>, TlsError> {
    let Some(path) = &config.key_store else { return Ok(None) };
    let source = Source::new("key store", path);
    let password = config.key_store_password.as_deref();
    let Contents { keys, mut certificates } = source.contents(password)?;
    if let Some(path) = &config.certificate {
        certificates = Source::new("certificate file", path).certificates(password)?;
    }
    let key = match <[_; 1]>::try_from(keys) {
        Ok([key]) => key,
        Err(keys) if keys.is_empty() => {
            return Err(source.fault("it holds no private key. Name the file that does"));
        }
        Err(_) => return Err(source.fault("it holds several private keys. Make a file with only one")),
    };
    let key = provider.key_provider.load_private_key(key).map_err(|_| {
        source.fault("its kind of key is not supported. Use RSA of 2048 to 4096 bits, EC on P-256 or P-384, or Ed25519")
    })?;
    if certificates.is_empty() {
        return Err(source.fault("it holds no certificate. Append that to it, or pass --tls-certificate"));
    }
    let public_key = key.public_key();
    let is_for_key = |der: &CertificateDer| {
        parse_x509_certificate(der).is_ok_and(|(_, it)| Some(it.public_key().raw) == public_key.as_deref())
    };
    let own = certificates.iter().position(is_for_key).ok_or_else(|| {
        source
            .fault("its key does not match the certificate. Use the certificate that was issued for this key")
    })?;
    let chain = chain(certificates.remove(own), certificates);
    if let Ok((_, own)) = parse_x509_certificate(&chain[0])
        && !own.validity().is_valid()
    {
        let (from, to) = (own.validity().not_before, own.validity().not_after);
        tracing::warn!(
            "the certificate of {path:?} is valid only from {from} to {to}, so peers will refuse it"
        );
    }
    Ok(Some(Arc::new(CertifiedKey::new(chain, key).into())))
}

/// `own`, then each one's issuers. A key store may hold them in any order, among unrelated ones.
fn chain(
    own: CertificateDer<'static>,
    mut others: Vec<CertificateDer<'static>>,
) -> Vec<CertificateDer<'static>> {
    let names = |der: &CertificateDer| {
        let (_, it) = parse_x509_certificate(der).ok()?;
        Some((it.subject().as_raw().to_vec(), it.issuer().as_raw().to_vec()))
    };
    let mut chain = vec![own];
    let mut next = 0;
    while let Some(certificate) = chain.get(next) {
        if let Some((_, issuer)) = names(certificate).filter(|(subject, issuer)| subject != issuer) {
            chain.extend(others.extract_if(.., |it| names(it).is_some_and(|(subject, _)| subject == issuer)));
        }
        next += 1;
    }
    chain
}

impl<'a> Source<'a> {
    pub(super) fn new(role: &'static str, path: &'a Path) -> Self {
        Self { role, path }
    }

    pub(super) fn fault(&self, cause: impl std::fmt::Display) -> TlsError {
        TlsError(format!("cannot use the {} {:?}: {cause}", self.role, self.path))
    }

    /// At least one.
    pub(super) fn certificates(
        &self,
        password: Option<&str>,
    ) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let certificates = self.contents(password)?.certificates;
        if certificates.is_empty() {
            return Err(self.fault("it holds no certificate. Name the file that does"));
        }
        Ok(certificates)
    }

    /// At least one.
    pub(super) fn revocations(&self) -> Result<Vec<CertificateRevocationListDer<'static>>, TlsError> {
        let bytes = self.read()?;
        let Some(text) = pem_text(&bytes) else { return Ok(vec![bytes.into()]) };
        let lists =
            CertificateRevocationListDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
        lists
            .ok()
            .filter(|lists| !lists.is_empty())
            .ok_or_else(|| self.fault("it holds no whole X509 CRL block"))
    }

    fn contents(&self, password: Option<&str>) -> Result<Contents, TlsError> {
        let bytes = self.read()?;
        if bytes.starts_with(&JKS) || bytes.starts_with(&JCEKS) {
            let kind = if bytes.starts_with(&JKS) { "JKS" } else { "JCEKS" };
            let new = self.path.with_added_extension("p12");
            return Err(self.fault(format!(
                "it is in Java's {kind} format. Convert it, and name the new file instead:\n  keytool -importkeystore \
                 -srckeystore {} -srcstoretype {kind} -destkeystore {} -deststoretype PKCS12",
                for_shell(self.path),
                for_shell(&new)
            )));
        }
        if let Some(text) = pem_text(&bytes) {
            return self.pem(&text);
        }
        if parse_x509_certificate(&bytes).is_ok() {
            return Ok(Contents { keys: Vec::new(), certificates: vec![bytes.into()] });
        }
        self.pkcs12(&bytes, password)
    }

    fn read(&self) -> Result<Vec<u8>, TlsError> {
        let mut bytes = Vec::new();
        File::open(self.path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| {
                self.fault(format!("{cause}. Check the path, and that this user may read it"))
            })?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(self.fault("it is larger than 16 MiB, the limit for such a file"));
        }
        Ok(bytes)
    }

    fn pem(&self, text: &str) -> Result<Contents, TlsError> {
        if text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
            return Err(self.fault(format!(
                "its key is encrypted PEM. Put it in a PKCS#12 file, and name that instead:\n  openssl pkcs12 -export \
                 -inkey {} -in CERTIFICATE.pem -out keys.p12",
                for_shell(self.path)
            )));
        }
        let mut contents = Contents::default();
        for section in <(SectionKind, Vec<u8>)>::pem_slice_iter(text.as_bytes()) {
            // The parser's own error quotes the file, which may be a key.
            match section
                .map_err(|_| self.fault("a PEM block in it is damaged or cut short. Copy it anew"))?
            {
                (SectionKind::Certificate, der) => contents.certificates.push(der.into()),
                (kind, der) => contents.keys.extend(PrivateKeyDer::from_pem(kind, der)),
            }
        }
        Ok(contents)
    }

    fn pkcs12(&self, bytes: &[u8], password: Option<&str>) -> Result<Contents, TlsError> {
        let archive = Pkcs12Archive::from_pkcs12(bytes, password.unwrap_or_default()).map_err(|cause| {
            self.fault(match cause {
                Pkcs12Error::MacError(_) if password.is_none() => {
                    "it needs a password, and none is given".into()
                }
                Pkcs12Error::MacError(_) => "the password is wrong, or the file is damaged".into(),
                Pkcs12Error::DerError(_) => "it is neither PEM nor PKCS#12, or it is damaged".into(),
                cause => {
                    format!("it cannot be read as PKCS#12 ({cause}). Export it anew with openssl or keytool")
                }
            })
        })?;
        let key = |der: &[u8]| PrivatePkcs8KeyDer::from(der.to_vec()).into();
        Ok(Contents {
            keys: archive.keys.iter().map(|bag| key(bag.key.as_der())).collect(),
            certificates: archive.certs.iter().map(|bag| bag.cert.as_der().to_vec().into()).collect(),
        })
    }
}

/// The text, if it is PEM: with or without a byte order mark, indented or not.
fn pem_text(bytes: &[u8]) -> Option<String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let lines = || text.lines().map(|line| line.trim().trim_start_matches('\u{feff}'));
    text.contains("-----BEGIN ").then(|| lines().flat_map(|line| [line, "\n"]).collect())
}

fn for_shell(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
