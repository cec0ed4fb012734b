//! The client's socket: the greetings, then one task that reads, writes and keeps the connection alive.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use cairn_broker::{Properties, Value};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::timeout;

use super::channel::Channel;
use super::error::printable;
use super::{ClientError, Result};
use crate::net::{Output, Stream};
use crate::openwire::codec::{
    Command, DecodeError, Decoder, Frame, Outcome, SIZE_PREFIX_BYTES, WireFormat, next_frame,
};

const READ_BYTES: usize = 128 << 10;
/// The most that a frame can state. The broker has a limit of its own on what it accepts, and so passes on.
const MAX_FRAME_BYTES: usize = i32::MAX as usize;
const HUNG_UP: &str = "the broker closed it; its log may say why";

/// A socket whose greetings have been exchanged.
pub(super) struct Socket {
    stream: Stream,
    input: BytesMut,
    pub(super) format: WireFormat,
    pub(super) provider: String,
}

impl Socket {
    pub(super) async fn greet(mut stream: Stream) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let offer = WireFormat { max_frame_size: MAX_FRAME_BYTES, ..WireFormat::default() };
        let mut output = Output::default();
        offer.write_greeting(&mut output);
        send(&mut stream, &mut output).await?;

        let mut input = BytesMut::new();
        loop {
            let found =
                next_frame(&input, WireFormat::MAX_GREETING_BYTES).map_err(|_| DecodeError::NotOpenWire)?;
            if let Some(greeting) = found {
                let format = offer.negotiate(&WireFormat::read_greeting(greeting)?);
                let provider = provider_in(greeting).unwrap_or_else(|| "unknown".to_owned());
                input.advance(SIZE_PREFIX_BYTES + greeting.len());
                return Ok(Self { stream, input, format, provider });
            }
            if !fill(&mut stream, &mut input).await? {
                return Err("it hung up without a greeting: it may be full, or speak another protocol".into());
            }
        }
    }

    /// Serves the channel until the connection ends, then fails it with the cause.
    pub(super) async fn serve(self, channel: Arc<Channel>) {
        let (reader, writer) = tokio::io::split(self.stream);
        let Err(cause) = tokio::select! {
            // Answers that arrived before a write failed still count.
            biased;
            end = read_frames(reader, self.input, &channel) => end,
            end = write_frames(writer, &channel) => end,
        };
        channel.fail(cause);
    }
}

fn provider_in(greeting: &[u8]) -> Option<String> {
    /// After the type, the magic, the version, a flag and a length.
    const OPTIONS_OFFSET: usize = 1 + 8 + 4 + 1 + 4;
    let options = Properties::from_encoded(Bytes::copy_from_slice(greeting.get(OPTIONS_OFFSET..)?));
    let text = |name| match options.get(name).ok()??.value() {
        Ok(Value::String(text)) => Some(printable(&text)),
        _ => None,
    };
    let name = text("ProviderName")?;
    Some(text("ProviderVersion").map_or_else(|| name.clone(), |version| format!("{name} {version}")))
}

async fn send(writer: &mut (impl AsyncWrite + Unpin), output: &mut Output) -> std::io::Result<()> {
    writer.write_all_buf(output).await?;
    writer.flush().await
}

/// Returns false at the end of the stream.
async fn fill(reader: &mut (impl AsyncRead + Unpin), input: &mut BytesMut) -> std::io::Result<bool> {
    input.reserve(READ_BYTES);
    Ok(reader.read_buf(input).await? > 0)
}

async fn read_frames(
    mut reader: ReadHalf<Stream>,
    mut input: BytesMut,
    channel: &Channel,
) -> Result<Infallible> {
    let mut decoder = Decoder::new(&channel.format);
    // Twice the agreed time, since ActiveMQ itself may be late with a keep-alive.
    let patience = match channel.format.max_inactivity {
        Duration::ZERO => Duration::MAX,
        silence => silence * 2 + channel.format.initial_delay,
    };
    loop {
        while let Some(bytes) = next_frame(&input, MAX_FRAME_BYTES).map_err(ClientError::disconnected)? {
            let frame = decoder.decode(bytes).map_err(ClientError::disconnected)?;
            input.advance(SIZE_PREFIX_BYTES + bytes.len());
            obey(frame, channel).await?;
        }
        match timeout(patience, fill(&mut reader, &mut input)).await {
            Ok(Ok(true)) => {}
            Ok(Ok(false)) => return Err(ClientError::disconnected(HUNG_UP)),
            Ok(Err(cause)) => return Err(ClientError::disconnected(cause)),
            Err(_) => {
                return Err(ClientError::Disconnected(format!("the broker was silent for {patience:?}")));
            }
        }
    }
}

async fn obey(frame: Frame, channel: &Channel) -> Result<()> {
    match frame.command {
        Command::Response { request, outcome: Outcome::Failed(exception) } => {
            channel.answer(request, Err(ClientError::refused(exception)));
        }
        Command::Response { request, .. } => channel.answer(request, Ok(())),
        Command::MessageDispatch { consumer, envelope: Some(envelope) } => {
            // The broker takes back what it sent to a consumer that has closed meanwhile.
            if let Some(inbox) = channel.inbox(consumer.value) {
                let _ = inbox.send(envelope).await;
            }
        }
        Command::ConsumerControl { consumer, close: true, .. } => channel.remove_consumer(consumer.value),
        // Going on would hide that something unconfirmed was lost.
        Command::ConnectionError { error, .. } => return Err(ClientError::refused(error)),
        Command::Shutdown => return Err(ClientError::disconnected("the broker is shutting down")),
        Command::KeepAlive if frame.response_required => channel.tell(Command::KeepAlive)?,
        // The rest is for failover clients and other brokers.
        _ => {}
    }
    Ok(())
}

async fn write_frames(mut writer: WriteHalf<Stream>, channel: &Channel) -> Result<Infallible> {
    let keep_alive = match channel.format.max_inactivity {
        Duration::ZERO => Duration::MAX,
        silence => silence / 3,
    };
    let mut output = Output::default();
    loop {
        match timeout(keep_alive, channel.take_queue(&mut output)).await {
            Ok(()) => send(&mut writer, &mut output).await.map_err(ClientError::disconnected)?,
            Err(_) => channel.tell(Command::KeepAlive)?,
        }
    }
}
