//! The client against a peer that misbehaves on cue.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use cairn_broker::Destination;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::client::{Client, ClientError, ClientOptions, ConsumerOptions, Producer};
use crate::net::Output;
use crate::openwire::codec::{
    Command, Decoder, Encoder, Exception, Frame, Outcome, SIZE_PREFIX_BYTES, WireFormat, next_frame,
};

struct Peer {
    stream: TcpStream,
    input: BytesMut,
    encoder: Encoder,
    decoder: Decoder,
}

impl Peer {
    async fn next_bytes(&mut self) -> Bytes {
        loop {
            if let Some(size) = next_frame(&self.input, usize::MAX).unwrap().map(<[u8]>::len) {
                self.input.advance(SIZE_PREFIX_BYTES);
                return self.input.split_to(size).freeze();
            }
            assert_ne!(self.stream.read_buf(&mut self.input).await.unwrap(), 0, "the client hung up");
        }
    }

    async fn next(&mut self) -> Frame {
        let bytes = self.next_bytes().await;
        self.decoder.decode(&bytes).unwrap()
    }

    async fn say(&mut self, command: Command) {
        let mut output = Output::default();
        self.encoder.encode(&command.into(), &mut output).unwrap();
        self.stream.write_all_buf(&mut output).await.unwrap();
    }

    async fn next_request(&mut self) -> Frame {
        loop {
            let frame = self.next().await;
            if frame.response_required {
                return frame;
            }
        }
    }

    async fn confirm_next(&mut self) -> Command {
        let frame = self.next_request().await;
        self.say(Command::Response { request: frame.id, outcome: Outcome::Done }).await;
        frame.command
    }
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("tcp://{}", listener.local_addr().unwrap());
    (listener, url)
}

async fn connect(format: WireFormat) -> (Peer, Client, Producer) {
    let (listener, url) = listen().await;
    let peer = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        let mut output = Output::default();
        format.write_greeting(&mut output);
        stream.write_all_buf(&mut output).await.unwrap();
        let (encoder, decoder) = (Encoder::new(&format), Decoder::new(&format));
        let mut peer = Peer { stream, input: BytesMut::new(), encoder, decoder };
        WireFormat::read_greeting(&peer.next_bytes().await).unwrap();
        assert!(matches!(peer.confirm_next().await, Command::ConnectionInfo(_)));
        assert!(matches!(peer.confirm_next().await, Command::ProducerInfo { .. }));
        peer
    };
    let client = async {
        let client = Client::connect(&url, &ClientOptions::default()).await.unwrap();
        let producer = client.producer(Destination::queue("orders")).await.unwrap();
        (client, producer)
    };
    let (peer, (client, producer)) = tokio::join!(peer, client);
    (peer, client, producer)
}

fn exception(message: &str) -> Option<Exception> {
    Some(Exception { class: "javax.jms.JMSException".into(), message: Some(message.into()) })
}

#[tokio::test]
async fn each_send_gets_its_own_answer_and_a_hang_up_confirms_none() {
    let (mut peer, _client, mut producer) = connect(WireFormat::default()).await;
    let [first, second, third] = ["1", "2", "3"].map(|text| producer.text(text));
    let (first, second, third) =
        (producer.send(first).await, producer.send(second).await, producer.send(third).await);
    let requests = [peer.next_request().await.id, peer.next_request().await.id, peer.next_request().await.id];

    peer.say(Command::Response { request: requests[1], outcome: Outcome::Done }).await;
    peer.say(Command::Response { request: requests[0], outcome: Outcome::Failed(exception("full\x1b[2J")) })
        .await;
    drop(peer);

    assert!(first.unwrap().await.unwrap_err().to_string().contains("refused: full\\u{1b}[2J"));
    assert_eq!(second.unwrap().await, Ok(()));
    assert!(matches!(third.unwrap().await, Err(ClientError::Disconnected(_))));
}

#[tokio::test]
async fn a_refused_unconfirmed_send_fails_the_connection() {
    let (mut peer, client, mut producer) = connect(WireFormat::default()).await;
    let message = producer.text("lost");
    producer.send_unconfirmed(message).await.unwrap();
    peer.say(Command::ConnectionError { error: exception("no room"), connection: None }).await;
    assert!(client.close().await.unwrap_err().to_string().contains("no room"));
}

#[tokio::test]
async fn an_oversized_message_is_refused_and_the_connection_goes_on() {
    let (mut peer, _client, mut producer) =
        connect(WireFormat { max_frame_size: 1024, ..WireFormat::default() }).await;
    let (mut large, mut small) = (producer.bytes(vec![0; 10_000].into()), producer.text("small"));
    // A name that is new to the marshal cache in the frame that is never sent.
    large.destination = Destination::queue("other");
    small.destination = Destination::queue("other");

    assert!(producer.send(large).await.unwrap_err().to_string().contains("limit of 1024"));
    producer.send(small.clone()).await.unwrap();

    assert!(matches!(peer.confirm_next().await, Command::Message(envelope) if *envelope.message == small));
}

#[tokio::test]
async fn an_idle_client_sends_keep_alives_and_gives_up_on_a_silent_broker() {
    let short = Duration::from_millis(300);
    let format = WireFormat { max_inactivity: short, initial_delay: short, ..WireFormat::default() };
    let (mut peer, client, _producer) = connect(format).await;
    assert_eq!(peer.next().await.command, Command::KeepAlive);
    let error = client.consumer(Destination::queue("orders"), &ConsumerOptions::default()).await.unwrap_err();
    assert!(error.to_string().contains("silent"), "{error}");
}

#[tokio::test]
async fn a_broker_that_stops_reading_holds_the_producer_back() {
    let (peer, _client, mut producer) = connect(WireFormat::default()).await;
    let body = Bytes::from(vec![0; 1 << 20]);
    let mut accepted = 0;
    loop {
        let message = producer.bytes(body.clone());
        match tokio::time::timeout(Duration::from_millis(100), producer.send_unconfirmed(message)).await {
            Ok(sent) => sent.unwrap(),
            Err(_) => break,
        }
        accepted += 1;
        assert!(accepted < 100, "the client queues without bound");
    }
    drop(peer);
    let message = producer.bytes(body);
    assert!(matches!(producer.send_unconfirmed(message).await, Err(ClientError::Disconnected(_))));
}

#[tokio::test]
async fn a_server_of_another_protocol_or_a_mute_one_is_named_as_such() {
    let (listener, url) = listen().await;
    let answer = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await.unwrap();
        stream
    };
    let mut options = ClientOptions::default();
    let (_stream, outcome) = tokio::join!(answer, Client::connect(&url, &options));
    assert!(outcome.unwrap_err().to_string().contains("not an OpenWire greeting"));

    options.timeout = Duration::from_millis(50);
    assert!(Client::connect(&url, &options).await.unwrap_err().to_string().contains("no answer within"));
}

#[test]
fn only_a_simple_url_is_taken() {
    let host_and_port =
        |url| crate::client::Target::parse(url, &crate::client::SCHEMES).map(|it| (it.host, it.port));
    assert_eq!(host_and_port("tcp://localhost"), Ok(("localhost", 61616)));
    for url in [
        "failover:(tcp://localhost:1)",
        "ws://localhost:1",
        "tcp://localhost:1?a=b",
        "tcp://me:secret@localhost",
    ] {
        assert!(
            matches!(host_and_port(url), Err(ClientError::Invalid(text)) if !text.contains("secret")),
            "{url}"
        );
    }
}
