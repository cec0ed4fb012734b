//! Why a client's call failed.

use crate::openwire::codec::Exception;

/// Why a client's call failed. Text that came from the broker is printed with its control characters escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The caller asked for something that cannot be done. Nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// No broker answered at the address.
    #[error("cannot connect to {address}: {cause}")]
    #[non_exhaustive]
    Connect {
        /// The host and port.
        address: String,
        /// What went wrong.
        cause: String,
    },
    /// The broker was reached, but TLS could not be set up with it.
    #[error("cannot connect to {address}: {cause}")]
    #[non_exhaustive]
    Tls {
        /// The host and port.
        address: String,
        /// What went wrong.
        cause: String,
    },
    /// The broker said no. If that was to something unconfirmed, the connection has ended with this error.
    #[error("the broker refused: {} ({})", printable(message), printable(class))]
    #[non_exhaustive]
    Refused {
        /// The Java exception that it named, such as `javax.jms.InvalidClientIDException`.
        class: String,
        /// Its reason.
        message: String,
    },
    /// The connection has ended. What was unconfirmed may or may not have taken effect.
    #[error("the connection to the broker ended: {0}")]
    Disconnected(String),
    /// A body is not of the kind that was asked for, is damaged, or is too large.
    #[error("{0}")]
    Body(String),
}

impl ClientError {
    pub(super) fn refused(exception: Option<Exception>) -> Self {
        let Exception { class, message } =
            exception.unwrap_or_else(|| Exception { class: "no exception".into(), message: None });
        Self::Refused {
            class: class.to_string(),
            message: message.as_deref().unwrap_or("no reason").to_owned(),
        }
    }

    pub(super) fn disconnected(cause: impl ToString) -> Self {
        Self::Disconnected(cause.to_string())
    }

    pub(super) fn closed() -> Self {
        Self::disconnected("the client closed it")
    }
}

pub(super) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}
