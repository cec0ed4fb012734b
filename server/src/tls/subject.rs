//! The name in a client's certificate, written as Java writes it, since that is what users' files hold.

use std::fmt;

use x509_parser::parse_x509_certificate;
use x509_parser::x509::AttributeTypeAndValue;

const KEYWORDS: [(&str, &str); 12] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.4", "SURNAME"),
    ("2.5.4.5", "SERIALNUMBER"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
    ("1.2.840.113549.1.9.1", "EMAILADDRESS"),
];

/// The subject of a verified certificate, such as `CN=shop, O="Tea, Ltd", C=GB`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClientName(String);

/// How a client came.
#[derive(Clone, Debug, Default)]
pub(crate) enum Privacy {
    #[default]
    Plain,
    /// With the name in its certificate, if it showed one.
    Tls(Option<Box<ClientName>>),
}

impl ClientName {
    /// A name without the spaces beside its commas, which tools and people set as they like.
    pub(crate) fn comparable(name: &str) -> String {
        let (mut quoted, mut escaped) = (false, false);
        let parts = name.split(|symbol| {
            quoted ^= symbol == '"' && !escaped;
            escaped = symbol == '\\' && !escaped;
            symbol == ',' && !quoted
        });
        parts.map(str::trim).collect::<Vec<_>>().join(",")
    }

    pub(super) fn of(certificate: &[u8]) -> Option<Self> {
        let (_, certificate) = parse_x509_certificate(certificate).ok()?;
        let parts = certificate.subject().iter();
        let mut parts: Vec<_> =
            parts.map(|part| part.iter().map(attribute).collect::<Vec<_>>().join(" + ")).collect();
        parts.reverse();
        Some(Self(parts.join(", ")))
    }
}

impl fmt::Display for ClientName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> String {
    let oid = attribute.attr_type().to_id_string();
    let known = KEYWORDS.iter().find(|(it, _)| *it == oid);
    let keyword = known.map_or_else(|| format!("OID.{oid}"), |(_, keyword)| (*keyword).to_owned());
    match attribute.as_str() {
        // Quoted, so that one value never reads as several.
        Ok(text) if text.contains([',', '+', '=', '"', '<', '>', '#', ';', '\\']) || text.trim() != text => {
            format!("{keyword}=\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
        }
        Ok(text) => format!("{keyword}={text}"),
        Err(_) => format!(
            "{keyword}=#{}",
            attribute.as_slice().iter().map(|byte| format!("{byte:02x}")).collect::<String>()
        ),
    }
}
