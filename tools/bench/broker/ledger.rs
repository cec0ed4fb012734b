//! Makes message bodies that can be checked without keeping them, and checks what comes back.
//!
//! A body is its writer, its number among that writer's messages, and filler that depends on both.

use anyhow::{Result, bail, ensure};
use bytes::{Buf, BufMut, Bytes};

use crate::bench::load::noise;

/// The writer and the number.
pub(super) const HEADER_BYTES: usize = 12;
const FILLER_STARTS: usize = 65_521;

/// The bodies of one run.
pub(super) struct Bodies {
    size: usize,
    noise: Vec<u8>,
}

impl Bodies {
    /// Bodies of `size` bytes, at least [`HEADER_BYTES`].
    pub(super) fn new(size: usize) -> Self {
        Self { size, noise: noise(size + FILLER_STARTS) }
    }

    pub(super) fn make(&self, writer: u32, number: u64) -> Bytes {
        let mut body = Vec::with_capacity(self.size);
        body.put_u32(writer);
        body.put_u64(number);
        body.put_slice(self.filler(writer, number));
        body.into()
    }

    fn filler(&self, writer: u32, number: u64) -> &[u8] {
        let start = (number.wrapping_add(u64::from(writer) * 7919) % FILLER_STARTS as u64) as usize;
        &self.noise[start..start + self.size - HEADER_BYTES]
    }
}

/// How many messages each writer has sent, and how many of them have come back.
pub(super) struct Ledger {
    pub(super) sent: Vec<u64>,
    received: Vec<u64>,
}

impl Ledger {
    pub(super) fn new(writers: usize) -> Self {
        Self { sent: vec![0; writers], received: vec![0; writers] }
    }

    pub(super) fn verified(&self) -> u64 {
        self.received.iter().sum()
    }

    pub(super) fn outstanding(&self) -> u64 {
        self.sent.iter().sum::<u64>() - self.verified()
    }

    /// Accepts only the next message of one of the writers, unchanged.
    pub(super) fn check(&mut self, bodies: &Bodies, mut body: &[u8]) -> Result<()> {
        let (arrived, size) = (body.len(), bodies.size);
        ensure!(arrived == size, "a message of {arrived} bytes arrived, but all that were sent had {size}");
        let (writer, number) = (body.get_u32(), body.get_u64());
        let name = format_args!("message {number} of writer {writer}");
        if self.sent.get(writer as usize).is_none_or(|&sent| number >= sent) {
            bail!("{name} arrived, but was never sent");
        }
        ensure!(body == bodies.filler(writer, number), "{name} arrived damaged");
        let next = &mut self.received[writer as usize];
        ensure!(number >= *next, "{name} arrived twice");
        ensure!(number == *next, "{name} arrived before message {next}, which is lost or out of order");
        *next += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is said about these deliveries, after two writers sent two messages each.
    fn verdict(deliveries: impl Fn(&Bodies) -> Vec<Bytes>) -> Result<u64, String> {
        let (bodies, mut ledger) = (Bodies::new(100), Ledger::new(2));
        ledger.sent = vec![2, 2];
        let checked = deliveries(&bodies).iter().try_for_each(|body| ledger.check(&bodies, body));
        checked.map(|()| ledger.outstanding()).map_err(|error| error.to_string())
    }

    fn verdict_on(order: &[(u32, u64)]) -> Result<u64, String> {
        verdict(|bodies| order.iter().map(|&(writer, number)| bodies.make(writer, number)).collect())
    }

    #[test]
    fn writers_may_interleave() {
        assert_eq!(verdict_on(&[(1, 0), (0, 0), (0, 1), (1, 1)]), Ok(0));
    }

    #[test]
    fn a_missing_last_message_stays_outstanding() {
        assert_eq!(verdict_on(&[(1, 0), (0, 0), (0, 1)]), Ok(1));
    }

    #[test]
    fn repeats_gaps_and_strangers_are_named() {
        assert_eq!(verdict_on(&[(0, 0), (0, 0)]).unwrap_err(), "message 0 of writer 0 arrived twice");
        assert!(verdict_on(&[(1, 1)]).unwrap_err().contains("before message 0"));
        assert!(verdict_on(&[(0, 2)]).unwrap_err().contains("never sent"));
        assert!(verdict_on(&[(9, 0)]).unwrap_err().contains("never sent"));
    }

    #[test]
    fn a_changed_or_cut_body_is_noticed() {
        let flipped = |bodies: &Bodies| {
            let mut body = bodies.make(0, 0).to_vec();
            body[99] ^= 1;
            vec![body.into()]
        };
        assert!(verdict(flipped).unwrap_err().contains("damaged"));
        assert!(verdict(|bodies| vec![bodies.make(0, 0).slice(..3)]).unwrap_err().contains("3 bytes"));
    }
}
