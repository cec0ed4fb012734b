//! An open WebSocket as a stream of bytes.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::{CapacityError, ProtocolError};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::Subprotocol;
use super::metered::Metered;
use super::outgoing::{FRAGMENT_BYTES, Outgoing};
use crate::net::{Stream, Transport};

/// Every connection keeps one, even an idle one.
const READ_BUFFER_BYTES: usize = 8 << 10;

pub(super) struct WebSocket {
    socket: WebSocketStream<Metered>,
    subprotocol: Subprotocol,
    /// The part of the last message that has not been read.
    unread: Bytes,
    outgoing: Outgoing,
    /// Why the server closes, until it has said so.
    close_code: Option<CloseCode>,
    /// The client has closed, so only the answer to that may still be sent.
    client_closed: bool,
}

impl WebSocket {
    pub(super) async fn new(stream: Stream, subprotocol: Subprotocol, max_message_bytes: usize) -> Self {
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .write_buffer_size(FRAGMENT_BYTES)
            // Only the pongs for a client that pings and never reads can come to this.
            .max_write_buffer_size(4 * FRAGMENT_BYTES)
            .max_message_size(Some(max_message_bytes))
            .max_frame_size(Some(max_message_bytes));
        Self {
            socket: WebSocketStream::from_raw_socket(Metered::new(stream), Role::Server, Some(config)).await,
            subprotocol,
            unread: Bytes::new(),
            outgoing: Outgoing::new(subprotocol),
            close_code: Some(CloseCode::Normal),
            client_closed: false,
        }
    }

    fn take_in(&mut self, message: Option<Result<Message, Error>>) -> io::Result<()> {
        let (code, reason) = match message {
            Some(Ok(Message::Text(_))) if self.subprotocol == Subprotocol::Mqtt => (
                CloseCode::Unsupported,
                "MQTT needs binary WebSocket messages, and this one is text".to_owned(),
            ),
            Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                self.unread = message.into_data();
                return Ok(());
            }
            Some(Ok(Message::Ping(_) | Message::Pong(_) | Message::Frame(_))) => return Ok(()),
            None
            | Some(
                Ok(Message::Close(_)) | Err(Error::Protocol(ProtocolError::ResetWithoutClosingHandshake)),
            ) => {
                (self.client_closed, self.close_code) = (true, None);
                return Ok(());
            }
            Some(Err(Error::Io(error))) => return Err(error),
            Some(Err(Error::Capacity(CapacityError::MessageTooLong { max_size, .. }))) => (
                CloseCode::Size,
                format!("a WebSocket message is longer than wireFormat.maxFrameSize, {max_size} bytes"),
            ),
            Some(Err(Error::Utf8(_))) => {
                (CloseCode::Invalid, "a WebSocket text message is not UTF-8".to_owned())
            }
            Some(Err(error)) => (CloseCode::Protocol, error.to_string()),
        };
        self.close_code = Some(code);
        Err(io::Error::new(io::ErrorKind::InvalidData, reason))
    }

    /// Hands every whole message to the library, and is ready once that has room for more.
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.client_closed {
            ready!(self.socket.poll_ready_unpin(cx)).map_err(io::Error::other)?;
            let Some(fragment) = self.outgoing.next_fragment() else { break };
            self.socket.start_send_unpin(Message::Frame(fragment)).map_err(io::Error::other)?;
        }
        Poll::Ready(Ok(()))
    }
}

impl Transport for WebSocket {
    fn take_heard(&mut self) -> bool {
        std::mem::take(&mut self.socket.get_mut().heard)
    }
}

impl AsyncRead for WebSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.unread.is_empty() && !self.client_closed {
            let message = ready!(self.socket.poll_next_unpin(cx));
            self.take_in(message)?;
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for WebSocket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_send(cx))?;
        // A session's first words accept its client or end the connection.
        self.socket.get_mut().allowance = None;
        // Taking little at a time lets the connection see that a slow client still reads.
        let mut taken = 0;
        for slice in slices {
            let piece = &slice[..slice.len().min(FRAGMENT_BYTES - taken)];
            self.outgoing.put(piece);
            taken += piece.len();
        }
        Poll::Ready(Ok(taken))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        self.socket.poll_flush_unpin(cx).map_err(io::Error::other)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        if let Some(code) = self.close_code.take() {
            let close = Message::Close(Some(CloseFrame { code, reason: "".into() }));
            self.socket.start_send_unpin(close).map_err(io::Error::other)?;
        }
        ready!(self.socket.poll_flush_unpin(cx)).map_err(io::Error::other)?;
        Pin::new(self.socket.get_mut()).poll_shutdown(cx)
    }
}
