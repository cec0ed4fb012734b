//! Bad input costs its own connection and one log line, and no other client notices.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};

use cairn_broker::Destination;

use crate::harness::{Broker, PATIENCE, connect, drain};

/// A signed 32-bit length, then content.
fn frame(length: i32, content: &[u8]) -> Vec<u8> {
    [&length.to_be_bytes(), content].concat()
}

/// The broker's greeting is also a valid answer to it.
fn greet(socket: &mut TcpStream) {
    let mut length = [0; 4];
    socket.read_exact(&mut length).unwrap();
    let mut greeting = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut greeting).unwrap();
    socket.write_all(&frame(i32::from_be_bytes(length), &greeting)).unwrap();
}

fn open(broker: &Broker) -> TcpStream {
    let socket = TcpStream::connect(broker.address()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// Waits for the broker to hang up, and returns the one line that it logged about this client.
fn await_hang_up(broker: &mut Broker, client: &str, mut socket: TcpStream) -> String {
    if let Err(error) = io::copy(&mut socket, &mut io::sink()) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection stayed open");
    }
    let names_client = |line: &&str| {
        line.split_once(client).is_some_and(|(_, rest)| !rest.starts_with(|next: char| next.is_ascii_digit()))
    };
    let lines = broker.process().watch_log(|log| {
        let lines: Vec<_> = log.lines().filter(names_client).map(str::to_owned).collect();
        (!lines.is_empty()).then_some(lines)
    });
    let [line] = lines.expect("the broker ended").try_into().expect("one line about the client");
    line
}

#[tokio::test]
async fn each_bad_frame_closes_its_connection_while_a_good_client_carries_on() {
    let mut broker = Broker::started();
    let queue = Destination::queue("orders");
    let good = connect(&broker, None).await;
    let mut producer = good.producer(queue.clone()).await.unwrap();
    let mut sent = Vec::new();

    let inputs = [
        ("empty", frame(0, b"")),
        ("negative length", frame(-1, b"x")),
        ("lowest length", frame(i32::MIN, b"x")),
        ("oversized", frame(i32::MAX, b"x")),
        ("unknown command", frame(8, &[0xEE; 8])),
        ("message of nonsense", frame(9, &[28, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF])),
        ("cut off", frame(50 << 20, &[28; 100])),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
    ];
    for (name, input) in inputs {
        for greeted in [false, true] {
            println!("{name}, greeted: {greeted}");
            let mut socket = open(&broker);
            let client = socket.local_addr().unwrap().to_string();
            if greeted {
                greet(&mut socket);
            }
            socket.write_all(&input).unwrap();
            if name == "cut off" {
                // The broker may have hung up already.
                let _ = socket.shutdown(Shutdown::Write);
            }
            await_hang_up(&mut broker, &client, socket);

            let message = producer.text(name);
            producer.send(message).await.unwrap().await.unwrap();
            sent.push(name);
        }
    }
    assert_eq!(drain(&broker, &queue).await, sent);
}

#[test]
fn a_frame_over_the_configured_limit_is_refused_by_the_name_of_that_limit() {
    let mut broker = Broker::configured("");
    broker.configure("", "tcp://127.0.0.1:0?wireFormat.maxFrameSize=65536");
    broker.start();
    let mut socket = open(&broker);
    let client = socket.local_addr().unwrap().to_string();
    greet(&mut socket);

    socket.write_all(&frame(65_537, &[28])).unwrap();

    assert!(await_hang_up(&mut broker, &client, socket).contains("maxFrameSize"));
}

#[test]
fn a_client_that_stays_silent_is_dropped() {
    let mut broker = Broker::configured("");
    broker.configure("", "tcp://127.0.0.1:0?wireFormat.maxInactivityDurationInitalDelay=200");
    broker.start();
    let socket = open(&broker);
    let client = socket.local_addr().unwrap().to_string();

    await_hang_up(&mut broker, &client, socket);

    assert!(broker.process().is_running());
}
