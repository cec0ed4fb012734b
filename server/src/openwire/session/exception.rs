//! Refusals as the exceptions that a Java client throws.
//!
//! Invariant: the class is always one of the names here, never one from the wire. They say `javax`, which
//! Jakarta clients translate and older ones need.

use cairn_broker::{Refusal, RefusalKind, Text};

use crate::openwire::codec::Exception;

/// A reason may quote a client's text, and must still fit in a frame.
const MAX_REASON_BYTES: usize = 4096;

const XA_RBROLLBACK: i32 = 100;
const XAER_RMERR: i32 = -3;
const XAER_NOTA: i32 = -4;
const XAER_PROTO: i32 = -6;
const XAER_RMFAIL: i32 = -7;

pub(super) fn jms(refusal: &Refusal) -> Exception {
    let class = match refusal.kind {
        RefusalKind::IllegalState | RefusalKind::UnknownTransaction => "javax.jms.IllegalStateException",
        // As from ActiveMQ. The client turns it into a `JMSSecurityException`.
        RefusalKind::Forbidden => "java.lang.SecurityException",
        RefusalKind::InvalidClientId => "javax.jms.InvalidClientIDException",
        RefusalKind::InvalidDestination => "javax.jms.InvalidDestinationException",
        RefusalKind::InvalidSelector => "javax.jms.InvalidSelectorException",
        RefusalKind::NoSpace => "javax.jms.ResourceAllocationException",
        RefusalKind::RolledBack => "javax.jms.TransactionRolledBackException",
        _ => "javax.jms.JMSException",
    };
    Exception { class: class.into(), message: Some(shortened(&refusal.reason)) }
}

pub(super) fn xa(refusal: &Refusal) -> Exception {
    let code = match refusal.kind {
        RefusalKind::RolledBack => XA_RBROLLBACK,
        RefusalKind::UnknownTransaction => XAER_NOTA,
        RefusalKind::IllegalState => XAER_PROTO,
        RefusalKind::Stopping => XAER_RMFAIL,
        _ => XAER_RMERR,
    };
    // The client takes the code from the end of the message.
    let message = format!("{} xaErrorCode:{code}", shortened(&refusal.reason));
    Exception { class: "javax.transaction.xa.XAException".into(), message: Some(message.into()) }
}

pub(super) fn shortened(text: &str) -> Text {
    if text.len() <= MAX_REASON_BYTES {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(MAX_REASON_BYTES)]).into()
}
