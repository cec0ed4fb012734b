//! The flags that name the files of TLS, which mean the same for the broker and for its clients.

use std::path::PathBuf;

use cairn_server::config::TlsConfig;

#[derive(clap::Args)]
pub(crate) struct TlsArgs {
    /// This side's private key and certificates, in PEM or PKCS#12
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    tls_key: Option<PathBuf>,
    /// Its certificates, if they are in a file of their own
    #[arg(long, value_name = "FILE", help_heading = "TLS", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// The password of a PKCS#12 key file. Other users of this machine can see a flag, but not the variable
    #[arg(long, value_name = "PASSWORD", help_heading = "TLS", allow_hyphen_values = true)]
    #[arg(env = "CAIRNMQ_TLS_KEY_PASSWORD", hide_env_values = true)]
    tls_key_password: Option<String>,
    /// Whom to trust: the other side's certificates or their authorities', in PEM or PKCS#12
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    tls_ca: Option<PathBuf>,
    /// The password of that file, if it is PKCS#12
    #[arg(long, value_name = "PASSWORD", help_heading = "TLS", allow_hyphen_values = true)]
    #[arg(env = "CAIRNMQ_TLS_CA_PASSWORD", hide_env_values = true)]
    tls_ca_password: Option<String>,
}

impl TlsArgs {
    /// `config`, with what the flags say in place of what it says.
    pub(crate) fn over(&self, mut config: TlsConfig) -> TlsConfig {
        config.key_store = self.tls_key.clone().or(config.key_store);
        config.certificate = self.tls_certificate.clone().or(config.certificate);
        config.key_store_password = self.tls_key_password.clone().or(config.key_store_password);
        config.trust_store = self.tls_ca.clone().or(config.trust_store);
        config.trust_store_password = self.tls_ca_password.clone().or(config.trust_store_password);
        config
    }
}
