//! Just enough of an MQTT 3.1.1 client to measure any broker at QoS 1.

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::dial::Target;
use super::{ClientError, ClientOptions, Result};
use crate::mqtt::codec::{self, Connect, MAX_PACKET_BYTES, Packet, Publish, Qos, Reason};
use crate::mqtt::codec::{SubscribeOptions, Version};
use crate::net::{Output, Stream};

const SCHEMES: [(&str, u16); 2] = [("mqtt", 1883), ("mqtt+ssl", 8883)];
const VERSION: Version = Version::V3_1_1;
const READ_BYTES: usize = 64 << 10;

/// A connection with no task and no time limits of its own: it reads and writes only while it is awaited. It
/// either publishes or subscribes.
pub struct MqttClient {
    stream: Stream,
    input: BytesMut,
    output: Output,
    published: u64,
    confirmed: u64,
}

impl std::fmt::Debug for MqttClient {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("MqttClient").field("published", &self.published).finish_non_exhaustive()
    }
}

impl MqttClient {
    /// How many publishes may be unconfirmed.
    pub const MAX_UNCONFIRMED: usize = u16::MAX as usize;

    /// Connects to `mqtt://host:port` or `mqtt+ssl://host:port` with the login and the TLS of `options`. Unless
    /// `persistent`, the client ID's session is discarded.
    pub async fn connect(
        url: &str,
        client_id: &str,
        persistent: bool,
        options: &ClientOptions,
    ) -> Result<Self> {
        let target = Target::parse(url, &SCHEMES)?;
        let failed = |cause: String| target.failed(cause);
        let stream = target.dial(&options.tls).await?;
        let mut client =
            Self { stream, input: BytesMut::new(), output: Output::default(), published: 0, confirmed: 0 };
        client.queue(&Packet::Connect(Box::new(Connect {
            version: VERSION,
            client_id: client_id.to_owned(),
            clean_start: !persistent,
            keep_alive: 0,
            will: None,
            user_name: options.user.clone(),
            password: options.password.clone().map(Into::into),
            properties: codec::Properties::default(),
        })))?;
        match client.next().await {
            Ok(Packet::ConnAck { reason: Reason::SUCCESS, .. }) => Ok(client),
            Ok(Packet::ConnAck { reason: Reason::BAD_CREDENTIALS | Reason::NOT_AUTHORIZED, .. }) => {
                Err(failed("it wants a login".to_owned()))
            }
            Ok(Packet::ConnAck { reason, .. }) => Err(failed(format!("it refused with {:#04x}", reason.0))),
            _ => {
                Err(failed("it did not answer in MQTT: it may be full, or speak another protocol".to_owned()))
            }
        }
    }

    /// Subscribes at QoS 1.
    pub async fn subscribe(&mut self, filter: &str) -> Result<()> {
        let options = SubscribeOptions { qos: Qos::AtLeastOnce, ..SubscribeOptions::default() };
        self.queue(&Packet::Subscribe {
            id: 1,
            subscription_id: None,
            filters: vec![(filter.into(), options)],
        })?;
        match self.next().await? {
            Packet::SubAck(1, reasons) if reasons == [Reason::granted(options.qos)] => Ok(()),
            _ => Err(ClientError::disconnected("the broker did not grant a subscription at QoS 1")),
        }
    }

    /// Queues a message at QoS 1. It leaves while [`Self::confirmation`] waits.
    pub fn publish(&mut self, topic: &str, payload: Bytes) -> Result<()> {
        if self.published - self.confirmed >= Self::MAX_UNCONFIRMED as u64 {
            return Err(ClientError::Invalid("every packet identifier is in use".to_owned()));
        }
        let (topic, id) = (topic.to_owned(), packet_id(self.published));
        self.queue(&Packet::Publish(Publish {
            topic,
            payload,
            qos: Qos::AtLeastOnce,
            id,
            ..Publish::default()
        }))?;
        self.published += 1;
        Ok(())
    }

    /// Waits for the PUBACK of the oldest unconfirmed message.
    pub async fn confirmation(&mut self) -> Result<()> {
        if !matches!(self.next().await?, Packet::PubAck(id, _) if id == packet_id(self.confirmed)) {
            return Err(ClientError::disconnected("the broker did not confirm messages in their order"));
        }
        self.confirmed += 1;
        Ok(())
    }

    /// The next message's payload. Its PUBACK leaves with the next wait. Cancelling this loses nothing.
    pub async fn receive(&mut self) -> Result<Bytes> {
        let Packet::Publish(Publish { payload, qos: Qos::AtLeastOnce, id, .. }) = self.next().await? else {
            return Err(ClientError::disconnected("the broker sent something other than a message at QoS 1"));
        };
        self.queue(&Packet::PubAck(id, Reason::SUCCESS))?;
        Ok(payload)
    }

    /// Says goodbye.
    pub async fn close(mut self) -> Result<()> {
        self.queue(&Packet::Disconnect(Reason::SUCCESS, Box::default()))?;
        self.stream.write_all_buf(&mut self.output).await.map_err(ClientError::disconnected)?;
        self.stream.flush().await.map_err(ClientError::disconnected)
    }

    fn queue(&mut self, packet: &Packet) -> Result<()> {
        codec::encode(packet, VERSION, MAX_PACKET_BYTES, &mut self.output)
            .map_err(|cause| ClientError::Invalid(cause.to_string()))
    }

    /// Writes while it reads, since a broker may read no more until it has been read from.
    async fn next(&mut self) -> Result<Packet> {
        loop {
            let found = codec::decode(&self.input, VERSION, MAX_PACKET_BYTES);
            if let Some((packet, length)) = found.map_err(ClientError::disconnected)? {
                self.input.advance(length);
                return Ok(packet);
            }
            self.input.reserve(READ_BYTES);
            let (mut reader, mut writer) = tokio::io::split(&mut self.stream);
            let write = async {
                writer.write_all_buf(&mut self.output).await?;
                writer.flush().await?;
                std::future::pending().await
            };
            let moved = tokio::select! {
                biased;
                failed = write => failed,
                read = reader.read_buf(&mut self.input) => read,
            };
            if moved.map_err(ClientError::disconnected)? == 0 {
                return Err(ClientError::disconnected("the broker closed it; its log may say why"));
            }
        }
    }
}

fn packet_id(number: u64) -> u16 {
    (number % u64::from(u16::MAX)) as u16 + 1
}
