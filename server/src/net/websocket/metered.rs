//! Watches the bytes below the WebSocket library, which shows a message only once it holds all of it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::net::Stream;

/// How much a client that has not been answered yet can make the server hold.
const STRANGER_BYTES: usize = 128 << 10;

pub(super) struct Metered {
    stream: Stream,
    /// Whether anything was read since this was last cleared.
    pub(super) heard: bool,
    /// How much more may be read. `None` is no limit.
    pub(super) allowance: Option<usize>,
}

impl Metered {
    pub(super) fn new(stream: Stream) -> Self {
        Self { stream, heard: false, allowance: Some(STRANGER_BYTES) }
    }
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // It may be a good client that does not wait for its answer. The connection reads again after writing
        // that, and its time limit ends any other.
        if self.allowance == Some(0) {
            return Poll::Pending;
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.heard = true;
        self.allowance = self.allowance.map(|left| left.saturating_sub(buffer.filled().len() - before));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
