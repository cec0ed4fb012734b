//! Handshakes between the two sides, with files made for each test.

use std::fs;
use std::path::PathBuf;

use p12_keystore::{Certificate, EncryptionAlgorithm, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

use super::{Acceptor, connect};
use crate::config::{ConnectorConfig, Severity, TlsConfig};
use crate::net::End;

const PASSWORD: &str = "s3cret-störe";

/// A key and its certificate, which is for `localhost`.
pub(crate) struct Party {
    issuer: Issuer<'static, KeyPair>,
    certificate: rcgen::Certificate,
    folder: TempDir,
}

impl Party {
    pub(crate) fn new(name: &str, signer: Option<&Self>) -> Self {
        Self::with(name, signer, |_| {})
    }

    fn authority(name: &str, signer: Option<&Self>) -> Self {
        Self::with(name, signer, |it| it.is_ca = IsCa::Ca(BasicConstraints::Unconstrained))
    }

    fn with(name: &str, signer: Option<&Self>, change: impl FnOnce(&mut CertificateParams)) -> Self {
        let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        change(&mut params);
        let key = KeyPair::generate().unwrap();
        let certificate = match signer {
            Some(signer) => params.signed_by(&key, &signer.issuer),
            None => params.self_signed(&key),
        };
        Self {
            issuer: Issuer::new(params, key),
            certificate: certificate.unwrap(),
            folder: TempDir::new().unwrap(),
        }
    }

    fn file(&self, bytes: impl AsRef<[u8]>) -> Option<PathBuf> {
        let path = self.folder.path().join(fs::read_dir(&self.folder).unwrap().count().to_string());
        fs::write(&path, bytes).unwrap();
        Some(path)
    }

    fn pem(&self) -> String {
        self.issuer.key().serialize_pem() + &self.certificate.pem()
    }

    fn pkcs12(&self, algorithm: EncryptionAlgorithm) -> Vec<u8> {
        let key = PrivateKey::from_der(&self.issuer.key().serialize_der()).unwrap();
        let chain = PrivateKeyChain::new("1", key, [Certificate::from_der(self.certificate.der()).unwrap()]);
        let mut store = KeyStore::new();
        store.add_entry("broker", KeyStoreEntry::PrivateKeyChain(chain));
        store.writer(PASSWORD).encryption_algorithm(algorithm).write().unwrap()
    }

    pub(crate) fn trusting(&self, others: &[&Self]) -> TlsConfig {
        let trusted: String = others.iter().map(|it| it.certificate.pem()).collect();
        TlsConfig {
            key_store: self.file(self.pem()),
            trust_store: self.file(trusted),
            ..TlsConfig::default()
        }
    }

    /// For a client with no certificate of its own.
    pub(crate) fn trusted(&self) -> TlsConfig {
        TlsConfig { trust_store: self.file(self.certificate.pem()), ..TlsConfig::default() }
    }
}

fn acceptor(keys: &TlsConfig, query: &str) -> Result<Acceptor, String> {
    let (connector, _) = ConnectorConfig::from_uri(&format!("ssl://localhost:0?{query}")).unwrap();
    Acceptor::new(keys, &connector.tls.unwrap()).map_err(|error| error.to_string())
}

/// The name that the broker sees, or what both sides say.
async fn meet(
    broker: &TlsConfig,
    query: &str,
    host: &str,
    client: &TlsConfig,
) -> Result<Option<String>, String> {
    let (near, far) = duplex(1 << 16);
    let acceptor = acceptor(broker, query).unwrap();
    match tokio::join!(acceptor.accept(Box::new(far)), connect(Box::new(near), host, client)) {
        (Ok((mut far, name)), Ok(mut near)) => {
            near.write_all(b"hello").await.unwrap();
            // A peer that goes without TLS's goodbye has merely hung up.
            drop(near);
            let mut heard = String::new();
            far.read_to_string(&mut heard).await.unwrap();
            assert_eq!(heard, "hello");
            Ok(name.map(|name| name.to_string()))
        }
        (far, near) => Err(format!("{:?} {:?}", far.err(), near.err())),
    }
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(outcome: Result<T, String>, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.contains(cause) && !error.contains("s3cret"), "{cause:?} is not in {error}");
}

#[tokio::test]
async fn a_key_is_read_however_it_was_saved() {
    let broker = Party::new("broker", None);
    let utf16: Vec<u8> =
        format!("\u{feff}{}", broker.pem()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        format!("\u{feff}{}", broker.pem().replace('\n', "\r\n")).into_bytes(),
        format!("Bag Attributes\n{}", broker.pem().replace('\n', "\n   ")).into_bytes(),
        utf16,
        broker.pkcs12(EncryptionAlgorithm::PbeWithHmacSha256AndAes256),
        broker.pkcs12(EncryptionAlgorithm::PbeWithShaAnd3KeyTripleDesCbc),
    ] {
        let key_store_password = Some(PASSWORD.to_owned());
        let keys = TlsConfig { key_store: broker.file(bytes), key_store_password, ..TlsConfig::default() };
        assert_eq!(meet(&keys, "", "localhost", &broker.trusted()).await, Ok(None));
        assert!(!format!("{keys:?}").contains("s3cret"));
    }
}

#[tokio::test]
async fn a_client_checks_the_chain_and_the_host_name() {
    let root = Party::authority("root", None);
    let middle = Party::authority("middle", Some(&root));
    let (broker, stranger) = (Party::new("broker", Some(&middle)), Party::authority("root", None));
    let keys = TlsConfig {
        key_store: broker.file(broker.issuer.key().serialize_pem()),
        certificate: broker.file(middle.certificate.pem() + &broker.certificate.pem()),
        ..TlsConfig::default()
    };
    assert_eq!(meet(&keys, "", "localhost", &root.trusted()).await, Ok(None));
    assert_says(meet(&keys, "", "other.example", &root.trusted()).await, "not valid for name");
    assert_says(meet(&keys, "", "localhost", &stranger.trusted()).await, "BadSignature");
    assert_says(meet(&keys, "", "localhost", &TlsConfig::default()).await, "--tls-ca");
}

#[test]
fn a_file_that_cannot_be_used_says_what_to_do() {
    let (broker, other) = (Party::new("broker", None), Party::new("other", None));
    let (key, pkcs12) =
        (broker.issuer.key().serialize_pem(), broker.pkcs12(EncryptionAlgorithm::PbeWithHmacSha256AndAes256));
    for (key_store, cause) in [
        (None, "Pass --tls-key"),
        (Some("absent.p12".into()), "Check the path"),
        (broker.file(&pkcs12), "the password is wrong"),
        (broker.file(&pkcs12[..100]), "neither PEM nor PKCS#12"),
        (broker.file(""), "neither PEM nor PKCS#12"),
        (broker.file(b"\xfe\xed\xfe\xed\0\0\0\x02"), "keytool -importkeystore -srckeystore '/"),
        (broker.file(&key), "--tls-certificate"),
        (broker.file(&key[..100]), "cut short"),
        (broker.file(key.replace("PRIVATE", "ENCRYPTED PRIVATE")), "openssl pkcs12 -export"),
        (broker.file(broker.certificate.pem()), "no private key"),
        (broker.file(broker.pem() + &other.pem()), "several private keys"),
        (broker.file(key.clone() + &other.certificate.pem()), "does not match"),
    ] {
        let keys = TlsConfig { key_store, key_store_password: Some("s3cret".into()), ..TlsConfig::default() };
        assert_says(acceptor(&keys, ""), cause);
    }
    let keys = TlsConfig { key_store: broker.file(broker.pem()), ..TlsConfig::default() };
    assert_says(acceptor(&keys, "needClientAuth=true"), "trustStore");
}

#[tokio::test]
async fn a_client_certificate_must_be_listed_or_signed_by_a_listed_authority() {
    let (broker, root, listed) =
        (Party::new("broker", None), Party::authority("root", None), Party::new("listed", None));
    let expired = Party::with("expired", None, |it| it.not_after = date_time_ymd(2001, 1, 1));
    let keys = broker.trusting(&[&root, &listed, &expired]);
    let signed = Party::with("shop", Some(&root), |it| {
        it.distinguished_name.push(DnType::OrganizationName, "Tea, Ltd")
    });
    for query in ["needClientAuth=true", "transport.wantClientAuth=true&transport.enabledProtocols=TLSv1.2"] {
        let name = async |client: &Party| meet(&keys, query, "localhost", &client.trusting(&[&broker])).await;
        assert_eq!(name(&signed).await.unwrap().unwrap(), "O=\"Tea, Ltd\", CN=shop");
        assert_eq!(name(&listed).await.unwrap().unwrap(), "CN=listed");
        assert_says(name(&expired).await, "Expired");
        assert_says(name(&Party::new("listed", None)).await, "trust store");
        assert_says(name(&Party::new("admin", Some(&listed))).await, "trust store");
    }
    assert_says(
        meet(&keys, "needClientAuth=true", "localhost", &broker.trusted()).await,
        "showed no certificate",
    );
    assert_eq!(meet(&keys, "wantClientAuth=true", "localhost", &broker.trusted()).await, Ok(None));
}

#[tokio::test]
async fn a_revoked_certificate_is_refused() {
    let (broker, root) = (Party::new("broker", None), Party::authority("root", None));
    let numbered =
        |number: u64| Party::with("shop", Some(&root), |it| it.serial_number = Some(number.into()));
    let (good, revoked, then) = (numbered(1), numbered(2), date_time_ymd(2020, 1, 1));
    let list = rcgen::CertificateRevocationListParams {
        this_update: then,
        next_update: date_time_ymd(2099, 1, 1),
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: vec![rcgen::RevokedCertParams {
            serial_number: 2.into(),
            revocation_time: then,
            reason_code: None,
            invalidity_date: None,
        }],
        key_identifier_method: rcgen::KeyIdMethod::Sha256,
    };
    let revocations = root.file(list.signed_by(&root.issuer).unwrap().pem().unwrap());
    let keys = TlsConfig { revocations, ..broker.trusting(&[&root, &revoked]) };
    assert!(meet(&keys, "needClientAuth=true", "localhost", &good.trusting(&[&broker])).await.is_ok());
    assert_says(
        meet(&keys, "needClientAuth=true", "localhost", &revoked.trusting(&[&broker])).await,
        "Revoked",
    );
}

#[tokio::test]
async fn versions_and_cipher_suites_are_applied_or_reported() {
    let broker = Party::new("broker", None);
    let keys = broker.trusting(&[]);
    // It needs an RSA key, which this broker lacks.
    let for_rsa = "enabledCipherSuites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256";
    assert_says(meet(&keys, for_rsa, "localhost", &broker.trusted()).await, "in common");
    assert_says(
        acceptor(&keys, "enabledProtocols=TLSv1.2&enabledCipherSuites=TLS_AES_128_GCM_SHA256"),
        "goes with",
    );
    for uri in ["ssl://host:1?transport.enabledProtocols=TLSv1.1,TLSv1.2", "tcp://host:1?needClientAuth=true"]
    {
        let (_, notices) = ConnectorConfig::from_uri(uri).unwrap();
        assert!(matches!(&notices[..], [only] if only.severity == Severity::Warning), "{uri}");
    }
}

#[tokio::test]
async fn a_client_without_tls_is_named_as_such() {
    let (mut near, far) = duplex(1 << 10);
    near.write_all(b"CONNECT\n\n\0").await.unwrap();
    let broker = Party::new("broker", None);
    let outcome = acceptor(&broker.trusting(&[]), "").unwrap().accept(Box::new(far)).await;
    assert!(matches!(outcome, Err(End::Fault(reason)) if reason.contains("does not speak TLS")));
}
